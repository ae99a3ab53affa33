//! A browser that has been navigated to its only URL.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use chromiumoxide_cdp::cdp::browser_protocol::fetch::{EnableParams, RequestPattern, RequestStage};
use chromiumoxide_cdp::cdp::browser_protocol::network::ResourceType;
use chromiumoxide_cdp::cdp::browser_protocol::page::{
    AddScriptToEvaluateOnNewDocumentParams, NavigateParams,
};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::cdp::{CdpConnection, CdpError, CdpResult};
use super::interception::DocumentResponse;
use super::interceptor::RequestInterceptor;
use super::launch::{Browser, BrowserConnection};
use super::load_error;
use super::saved_page::{self, SavedPageServer};
use super::script_context::ScriptContextCache;
use super::tab_state::{LoadOutcome, TabState};
use crate::config::Limits;
use crate::net::{EgressProxy, NetworkPermit, NetworkReport};
use crate::sandbox::IsolationReport;
use crate::{Error, ErrorCode};

const BLOCK_NAVIGATION_SCRIPT: &str = include_str!("scripts/main_world/block_navigation.js");

pub enum PageSource {
    Web(Url),
    /// A page that has been read from this path.
    Saved(PathBuf, DocumentResponse),
}

/// Why an operation on the page did not complete.
pub enum PageInterruption {
    Download(Arc<DocumentResponse>),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for PageInterruption {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub type PageResult<T = ()> = std::result::Result<T, PageInterruption>;

/// Dropping the tab terminates its sandbox.
pub struct Tab {
    pub(super) connection: BrowserConnection,
    pub(super) script_contexts: ScriptContextCache,
    pub(super) proxy: Arc<EgressProxy>,
    /// A saved page, all of whose requests are served from disk or blocked.
    is_saved: bool,
    _interception_task: AbortOnDropHandle<()>,
}

impl Browser {
    /// Starts loading `source`. A textual body is read until `page_deadline`, any other until
    /// `download_deadline`.
    pub fn open_page(
        self,
        source: PageSource,
        permit: &NetworkPermit,
        limits: &Limits,
        page_deadline: Instant,
        download_deadline: Instant,
    ) -> Tab {
        let Browser { connection, listener, mut intercepted_requests, trace } = self;
        let is_saved = matches!(source, PageSource::Saved(..));
        let (page_session, tab_state) =
            (connection.page_session.clone(), connection.tab_state.clone());
        let proxy = Arc::new(permit.start_proxy(listener));
        // No document is delivered before the injected scripts are installed.
        let renderer_ready = connection.renderer_ready.clone();
        let (start_url, interception_task) = match source {
            PageSource::Web(url) => {
                let limits = limits.clone();
                let mut interceptor = RequestInterceptor {
                    browser_session: connection.browser_session.clone(),
                    tab_state,
                    proxy: proxy.clone(),
                    permit: permit.clone(),
                    limits,
                    page_deadline,
                    download_deadline,
                    trace,
                    has_uncacheable_redirect: false,
                };
                let interception_task = tokio::spawn(async move {
                    while let Some(request) = intercepted_requests.recv().await {
                        if request.response_status_code.is_some()
                            && renderer_ready.clone().await.is_err()
                        {
                            break;
                        }
                        interceptor.handle_intercepted(request).await;
                    }
                });
                let navigations = RequestPattern::builder().resource_type(ResourceType::Document);
                connection
                    .browser_session
                    .send_without_reply(build_interception(navigations.build()));
                (url.into(), interception_task)
            }
            PageSource::Saved(path, page) => {
                page_session.send_without_reply(AddScriptToEvaluateOnNewDocumentParams::new(
                    BLOCK_NAVIGATION_SCRIPT,
                ));
                let (start_url, max_bytes) = (
                    saved_page::build_virtual_url(&path),
                    Limits::megabytes_to_bytes(limits.document_mb),
                );
                let server = SavedPageServer {
                    session: page_session,
                    tab_state,
                    path,
                    page: Arc::new(page),
                    max_bytes,
                };
                let interception_task = tokio::spawn(async move {
                    while let (Ok(()), Some(request)) =
                        (renderer_ready.clone().await, intercepted_requests.recv().await)
                    {
                        server.handle_request(request).await;
                    }
                });
                connection.page_session.send_without_reply(EnableParams::default());
                (start_url, interception_task)
            }
        };
        connection.page_session.send_without_reply(NavigateParams::new(start_url));
        Tab {
            connection,
            script_contexts: ScriptContextCache::default(),
            proxy,
            is_saved,
            _interception_task: AbortOnDropHandle::new(interception_task),
        }
    }
}

/// Intercepts the requests that match `pattern` before they are sent, and every document's response.
fn build_interception(pattern: RequestPattern) -> EnableParams {
    let responses = RequestPattern::builder()
        .resource_type(ResourceType::Document)
        .request_stage(RequestStage::Response);
    EnableParams { patterns: Some(vec![pattern, responses.build()]), ..Default::default() }
}

impl Tab {
    /// Passes each later request that matches `pattern` to the [`RequestInterceptor`] before it is
    /// sent.
    pub(super) async fn intercept_requests(&self, pattern: RequestPattern) -> CdpResult<()> {
        if self.is_saved {
            Ok(())
        } else {
            self.connection.browser_session.execute_command(build_interception(pattern)).await
        }
    }

    pub(super) fn page_session(&self) -> &CdpConnection {
        &self.connection.page_session
    }

    pub(super) fn state(&self) -> watch::Ref<'_, TabState> {
        self.connection.tab_state.borrow()
    }

    /// Returns the response of the current document.
    pub fn response(&self) -> Option<Arc<DocumentResponse>> {
        self.state().response.clone()
    }

    /// Returns an ID that changes whenever the tab gets a new document.
    pub fn document_id(&self) -> u64 {
        self.state().document_id()
    }

    pub fn list_failed_images(&self) -> HashSet<String> {
        self.state().requests.list_failed_images()
    }

    pub fn has_blocked_stylesheet(&self) -> bool {
        self.state().has_blocked_stylesheet
    }

    pub fn is_downloading(&self) -> bool {
        self.state().is_downloading
    }

    pub fn get_network_report(&self) -> NetworkReport {
        self.proxy.get_report()
    }

    /// Returns the sandbox's isolation layers. Chromium's own sandbox is detected from outside, as
    /// a process with more seccomp filters than the browser, in a nested PID namespace.
    pub fn get_isolation_report(&self) -> IsolationReport {
        let read_confinement = |pid: &u32| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
            let filters: u32 = field("Seccomp_filters:")?.trim().parse().ok()?;
            Some((filters, field("NSpid:")?.split_whitespace().count()))
        };
        let processes = self.connection.sandbox.list_pids();
        let mut confinements = processes.iter().filter_map(read_confinement);
        let chromium_sandbox = confinements.next().is_some_and(|browser| {
            confinements.any(|(filters, depth)| filters > browser.0 && depth > browser.1)
        });
        IsolationReport { chromium_sandbox, ..self.connection.sandbox.isolation }
    }

    /// Runs `work` until it completes, the browser exits, or the load ends without a page.
    pub async fn run_until_interrupted<T>(
        &self,
        work: impl Future<Output = PageResult<T>>,
    ) -> PageResult<T> {
        let mut tab_state = self.connection.tab_state.subscribe();
        let interruption = async {
            drop(tab_state.wait_for(|state| state.is_closed || state.load_outcome.is_some()).await)
        };
        let outcome = tokio::select! {
            biased;
            () = interruption => Err(CdpError::Closed.into()),
            outcome = work => outcome,
        };
        if let Some(error) =
            self.connection.sandbox.get_memory_limit_error().filter(|_| outcome.is_err())
        {
            return Err(error.into());
        }
        let (load_outcome, is_closed) = {
            let tab_state = self.state();
            (tab_state.load_outcome.clone(), tab_state.is_closed)
        };
        Err(match load_outcome {
            Some(LoadOutcome::Download(response)) => PageInterruption::Download(response),
            Some(LoadOutcome::Rejected(error)) => error.into(),
            Some(LoadOutcome::Failed(url, name)) => self.explain_load_failure(&url, &name).into(),
            None if is_closed => CdpError::Closed.into(),
            None => return outcome,
        })
    }

    /// After a failed navigation, reloads the previous page with navigation blocked. Returns
    /// `false` if there was no previous page.
    pub async fn reload_without_navigation(&self) -> bool {
        let Some(response) = self.response() else { return false };
        self.connection.tab_state.send_modify(|tab_state| tab_state.load_outcome = None);
        self.page_session().send_without_reply(AddScriptToEvaluateOnNewDocumentParams::new(
            BLOCK_NAVIGATION_SCRIPT,
        ));
        // The command returns once the browser's error page has been replaced.
        let has_reloaded = self
            .page_session()
            .execute_command(NavigateParams::new(response.head.url.clone()))
            .await
            .is_ok();
        self.wait_until(|state| state.pending_response.is_none() || state.is_closed).await;
        has_reloaded
    }

    /// Prefers the proxy's error for `url`, which is more specific than `net_error`.
    fn explain_load_failure(&self, url: &str, net_error: &str) -> Error {
        let proxy_error = Url::parse(url).ok().and_then(|url| self.proxy.get_failure(&url));
        proxy_error.unwrap_or_else(|| load_error::convert_net_error(net_error))
    }

    /// Waits until the tab's state satisfies `predicate`.
    pub(super) async fn wait_until(&self, predicate: impl FnMut(&TabState) -> bool) {
        drop(self.connection.tab_state.subscribe().wait_for(predicate).await);
    }
}

pub(super) fn invalid_selector_error(selector: &str) -> Error {
    Error::new(
        ErrorCode::InvalidArgument,
        format!("{selector:?} is not a CSS selector; try one like \"main\" or \"#id .class\""),
    )
}
