//! What an idle page still waits for, as its frames report it.

use serde::Deserialize;

use super::script_function::ScriptFunction;
use super::{ScriptArgument, Tab, bot_check};

/// Work that may still change the page, from the least to the most certain to end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum PendingWork {
    #[default]
    None,
    /// Intervals, polling, workers and open connections.
    Endless,
    /// One-shot timers, animations and requests.
    Finite,
}

/// Evidence that content is missing, from the weakest to the strongest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Placeholder {
    #[default]
    None,
    /// A spinner, or words about loading, which may be decoration or content.
    Ambiguous,
    /// Next to no visible text, or little beside much hidden text.
    Sparse,
    /// Words such as "Loading…", or a splash screen.
    Explicit,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RefreshDirective {
    pub delay_seconds: u64,
    pub is_reload: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct PageState {
    pub pending_work: PendingWork,
    /// Detected only if work is pending or a request has failed.
    pub placeholder: Placeholder,
    /// Script is waiting for the body of a response.
    pub is_reading_body: bool,
    pub awaits_load_event: bool,
    pub needs_webgl: bool,
    pub refresh: Option<RefreshDirective>,
    title: String,
    /// The visible text, and the URLs of the images, if the text is short.
    short_text: Option<String>,
    image_urls: Vec<String>,
}

impl PageState {
    pub fn has_short_text(&self) -> bool {
        self.short_text.is_some()
    }

    pub fn is_bot_check(&self) -> bool {
        self.short_text.as_ref().is_some_and(|text| {
            bot_check::is_bot_check(&self.title, text)
                || self.image_urls.iter().any(|url| bot_check::is_vendor_image(url))
        })
    }

    /// Whether waiting longer is likely to replace a placeholder with content.
    pub fn is_worth_waiting(&self) -> bool {
        match self.placeholder {
            Placeholder::None => false,
            Placeholder::Ambiguous => self.pending_work == PendingWork::Finite,
            _ => self.pending_work > PendingWork::None,
        }
    }

    /// Whether the page, read now, lacks content. A small page with a clock does not.
    pub fn is_incomplete(&self, has_failed_requests: bool) -> bool {
        match self.placeholder {
            Placeholder::None | Placeholder::Ambiguous => false,
            Placeholder::Explicit => has_failed_requests || self.pending_work > PendingWork::None,
            Placeholder::Sparse => self.pending_work == PendingWork::Finite,
        }
    }
}

impl Tab {
    /// Merges the states of all frames with what the requests show.
    pub(super) async fn get_page_state(&self) -> PageState {
        let (network_work, has_failed_requests, refresh_header) = {
            let tab_state = self.state();
            let requests = tab_state.requests.pending.values();
            let network_work =
                requests.filter(|request| request.kind.affects_text()).map(|request| {
                    if request.is_background { PendingWork::Endless } else { PendingWork::Finite }
                });
            let header =
                tab_state.response.as_ref().and_then(|response| response.head.header("refresh"));
            let has_failed_requests = !tab_state.requests.failed.is_empty();
            (
                network_work.max().unwrap_or_default(),
                has_failed_requests,
                ScriptArgument::from_value(header),
            )
        };
        let is_suspect = network_work > PendingWork::None || has_failed_requests;
        let arguments = [ScriptArgument::from_value(is_suspect), refresh_header];
        let mut frames = self
            .call_in_frames::<PageState>(ScriptFunction::GetPageState, &arguments)
            .await
            .into_iter();
        let mut state = frames.next().unwrap_or_default();
        state.pending_work = state.pending_work.max(network_work);
        for frame in frames {
            if frame.short_text.as_ref().is_none_or(|text| text.len() >= 32)
                && state.placeholder == Placeholder::Sparse
                && frame.placeholder == Placeholder::None
            {
                state.placeholder = Placeholder::None;
            }
            if frame.placeholder == Placeholder::Explicit || state.is_bot_check() {
                state.placeholder = state.placeholder.max(frame.placeholder);
                state.pending_work = state.pending_work.max(frame.pending_work);
            }
        }
        state
    }
}
