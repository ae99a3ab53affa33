//! One request in flight, and how long it is waited for.

use std::time::Duration;

use tokio::time::Instant;
use url::Url;

/// How long after a load or an interaction the requests that other sites' frames start are still
/// awaited. Advertising never goes idle.
const THIRD_PARTY_FRAME_WINDOW: Duration = Duration::from_millis(2500);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResourceKind {
    MainDocument,
    FrameDocument,
    Script,
    Stylesheet,
    /// `fetch` or `XMLHttpRequest`.
    Data,
    Font,
    Image,
    /// A navigation that a frame has requested, but whose request has not been sent.
    Navigation,
    /// A script between its last byte and its first statement, which may never come.
    Compilation,
    Other,
}

pub(super) struct PendingRequest {
    pub kind: ResourceKind,
    pub url: Url,
    /// Equal for a request and its retries.
    pub fingerprint: u64,
    pub frame: String,
    pub started: Instant,
    /// When the last header or data arrived, or else `started`.
    pub last_progress: Instant,
    pub is_same_site: bool,
    pub is_in_third_party_frame: bool,
    /// Polling or an open stream, which is awaited only while the page shows a placeholder.
    pub is_background: bool,
    /// One of many to the same path, so that the chain may never end.
    pub is_in_loop: bool,
    /// Whether a script may be expected to run once it has arrived.
    pub runs_script: bool,
    pub has_response: bool,
}

/// What the timeouts depend on.
#[derive(Clone, Copy)]
pub(super) struct WaitContext {
    /// The end of the load or the last interaction. `None` while the page loads.
    pub idle_since: Option<Instant>,
    pub is_parsing: bool,
    /// The page shows a placeholder for content that has not arrived.
    pub shows_placeholder: bool,
}

impl ResourceKind {
    /// Converts a `Network.ResourceType`.
    pub fn from_resource_type(resource_type: &str, is_main_frame: bool) -> Self {
        match resource_type {
            "Document" if is_main_frame => Self::MainDocument,
            "Document" => Self::FrameDocument,
            "Script" => Self::Script,
            "Stylesheet" => Self::Stylesheet,
            "XHR" | "Fetch" | "EventSource" => Self::Data,
            "Font" => Self::Font,
            "Image" => Self::Image,
            _ => Self::Other,
        }
    }

    /// Whether the page's text can depend on a resource of this kind.
    pub fn affects_text(self) -> bool {
        self <= Self::Data
    }
}

impl PendingRequest {
    /// Whether this is waited for, and reported if it does not finish.
    pub fn is_relevant(&self, context: WaitContext) -> bool {
        let is_late_third_party = self.is_in_third_party_frame
            && context
                .idle_since
                .is_some_and(|since| self.started > since + THIRD_PARTY_FRAME_WINDOW);
        context.shows_placeholder || !(self.is_background || is_late_third_party)
    }

    /// Returns when to stop waiting. A download that text depends on times out only when idle.
    pub fn get_deadline(&self, context: WaitContext) -> Instant {
        use ResourceKind::*;
        let timeout = Duration::from_millis(match self.kind {
            MainDocument => 3_600_000,
            FrameDocument | Data if context.shows_placeholder => 15_000,
            Script | Stylesheet if self.is_same_site && context.is_parsing => 15_000,
            Script | Stylesheet if self.is_same_site => 10_000,
            Script | Stylesheet | FrameDocument | Data => 5_000,
            Font => 3_000,
            Image => 2_000,
            Navigation => 1_000,
            Compilation => 400,
            Other => 0,
        });
        let is_extended = self.kind.affects_text() && !self.is_background;
        (if is_extended { self.last_progress } else { self.started }) + timeout
    }
}
