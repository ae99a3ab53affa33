//! The state of the tab, maintained from CDP events.

use std::collections::BTreeMap;
use std::sync::Arc;

use chromiumoxide_cdp::cdp::browser_protocol::emulation::SetUserAgentOverrideParams;
use chromiumoxide_cdp::cdp::browser_protocol::page::HandleJavaScriptDialogParams;
use serde::Deserialize;
use tokio::io::AsyncRead;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::cdp::{CdpConnection, CdpEvent};
use super::interception::{DocumentResponse, InterceptedRequest};
use super::load_gaps::WaitOutcome;
use super::load_wait::ExtraWait;
use super::net_log::NetLogExport;
use super::pending_request::ResourceKind;
use super::read_only::RequestGuard;
use super::request_tracker::RequestTracker;
use super::user_agent;
use crate::Error;

#[derive(Default)]
pub struct TabState {
    session: Option<CdpConnection>,
    pub main_frame: String,
    /// Applied to each shared worker and service worker when it starts.
    user_agent_override: Option<SetUserAgentOverrideParams>,
    /// The ID of each frame's current document, by frame ID.
    pub frame_documents: BTreeMap<String, u64>,
    document_count: u64,
    /// When the current document finished parsing. `loaded_at` is when it finished loading.
    pub parsed_at: Option<Instant>,
    pub loaded_at: Option<Instant>,
    /// When the current document was last clicked, typed in or scrolled.
    pub last_interaction: Option<Instant>,
    pub requests: RequestTracker,
    pub aborted_image_count: usize,
    /// The main frame's responses, redirects included, since the load began or the caller acted.
    pub navigation_count: usize,
    pub(super) request_guard: RequestGuard,
    pub(super) exhausted_waits: Vec<ExtraWait>,
    pub(super) wait_outcome: WaitOutcome,
    pub(super) net_log: NetLogExport,
    /// The response of the current document. `pending_response` is about to replace it.
    pub response: Option<Arc<DocumentResponse>>,
    pub pending_response: Option<Arc<DocumentResponse>>,
    /// Set if the load ends without a page.
    pub load_outcome: Option<LoadOutcome>,
    /// A navigation was blocked because the page exceeded `limits.redirects`.
    pub is_navigation_blocked: bool,
    /// A saved page requested a style sheet that was not served.
    pub has_blocked_stylesheet: bool,
    /// The body of a non-page response is being read.
    pub is_downloading: bool,
    pub is_paused: bool,
    pub is_closed: bool,
}

#[derive(Clone)]
pub enum LoadOutcome {
    Download(Arc<DocumentResponse>),
    /// The URL that failed, and Chromium's net error name.
    Failed(String, String),
    Rejected(Error),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FrameEvent {
    frame_id: String,
}

#[derive(Deserialize)]
struct FrameNavigatedEvent {
    frame: NavigatedFrame,
}

#[derive(Deserialize)]
struct NavigatedFrame {
    id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TargetAttachmentEvent<'a> {
    session_id: &'a str,
    #[serde(default)]
    waiting_for_debugger: bool,
}

#[derive(Deserialize)]
struct DialogOpeningEvent<'a> {
    r#type: &'a str,
}

/// Updates `tab_state` from CDP events until the browser closes `output`.
pub async fn run_event_loop(
    browser_session: CdpConnection,
    output: impl AsyncRead + Unpin,
    tab_state: Arc<watch::Sender<TabState>>,
    request_sender: mpsc::UnboundedSender<InterceptedRequest>,
) {
    let on_event = |event: &CdpEvent| match event.method {
        "Fetch.requestPaused" => {
            if let Some(intercepted) = event.params() {
                let _ = request_sender.send(intercepted);
            }
        }
        "Target.attachedToTarget" => {
            if let Some(TargetAttachmentEvent { session_id, waiting_for_debugger: true }) =
                event.params()
                && let Some(user_agent) = &tab_state.borrow().user_agent_override
            {
                user_agent::configure_worker(&browser_session.to_session(session_id), user_agent);
            }
        }
        "Inspector.targetCrashed" | "Target.detachedFromTarget" => {
            let detached_session_id =
                event.params::<TargetAttachmentEvent>().map(|attachment| attachment.session_id);
            let session_id = detached_session_id.or(event.session_id);
            if tab_state
                .borrow()
                .session
                .as_ref()
                .is_some_and(|session| session.get_session_id() == session_id)
            {
                tab_state.send_modify(|tab_state| tab_state.is_closed = true);
                browser_session.close();
            }
        }
        _ => drop(tab_state.send_if_modified(|tab_state| tab_state.handle_event(event).is_some())),
    };
    browser_session.dispatch_messages(output, on_event).await;
    tab_state.send_modify(|tab_state| (tab_state.is_closed, tab_state.session) = (true, None));
}

impl TabState {
    pub fn attach_session(
        &mut self,
        main_frame: String,
        session: CdpConnection,
        identity: SetUserAgentOverrideParams,
    ) {
        (self.main_frame, self.session, self.user_agent_override) =
            (main_frame, Some(session), Some(identity));
    }

    /// Returns the ID of the main frame's document, or 0 before the first one.
    pub fn document_id(&self) -> u64 {
        self.frame_documents.get(&self.main_frame).copied().unwrap_or(0)
    }

    /// Returns `None` if `event` does not change the state.
    fn handle_event(&mut self, event: &CdpEvent) -> Option<()> {
        let is_committed = self.document_id() > 0;
        match event.method {
            "Page.frameNavigated" => {
                self.handle_navigation(event.params::<FrameNavigatedEvent>()?.frame.id)
            }
            "Page.frameAttached" => {
                self.frame_documents.entry(event.params::<FrameEvent>()?.frame_id).or_default();
            }
            "Page.frameDetached" => {
                let frame = event.params::<FrameEvent>()?.frame_id;
                self.frame_documents.remove(&frame);
                self.requests.remove_frame(&frame, None);
            }
            "Page.domContentEventFired" if is_committed => self.parsed_at = Some(Instant::now()),
            "Page.loadEventFired" if is_committed => self.finish_loading(),
            "Page.frameStoppedLoading" if is_committed => {
                (event.params::<FrameEvent>()?.frame_id == self.main_frame)
                    .then(|| self.finish_loading())?;
            }
            "Page.javascriptDialogOpening" => {
                let is_before_unload =
                    event.params::<DialogOpeningEvent>()?.r#type == "beforeunload";
                self.session
                    .as_ref()?
                    .send_without_reply(HandleJavaScriptDialogParams::new(is_before_unload));
            }
            "Tracing.dataCollected" | "Tracing.tracingComplete" => {
                self.net_log.handle_event(event)?
            }
            "Debugger.paused" => self.is_paused = true,
            "Debugger.resumed" => self.is_paused = false,
            _ => {
                let failure = self.requests.handle_event(event, &self.main_frame)?;
                self.load_outcome = self.load_outcome.take().or(failure);
            }
        }
        Some(())
    }

    fn handle_navigation(&mut self, frame: String) {
        if frame == self.main_frame {
            // The initial `about:blank` document has no response.
            let Some(response) = self.pending_response.take().or(self.response.take()) else {
                return;
            };
            (self.response, self.parsed_at, self.loaded_at) = (Some(response), None, None);
            (self.last_interaction, self.aborted_image_count) = (None, 0);
            self.wait_outcome = WaitOutcome::default();
            self.exhausted_waits.clear();
            self.frame_documents.clear();
            self.requests.clear_page();
        } else {
            self.requests.remove_frame(&frame, Some(ResourceKind::FrameDocument));
        }
        self.document_count += 1;
        self.frame_documents.insert(frame, self.document_count);
    }

    fn finish_loading(&mut self) {
        self.parsed_at.get_or_insert_with(Instant::now);
        self.loaded_at.get_or_insert_with(Instant::now);
    }
}
