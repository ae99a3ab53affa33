//! Notices about what a page lacks at the end of its load.

use super::format_count;
use crate::model::caller::Caller;

/// One way in which a page differs from what a person would see.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LoadGap {
    /// The body of the main document is incomplete.
    TruncatedBody,
    /// The page navigated more often in a row than `limits.redirects`, and was stopped.
    TooManyNavigations,
    TrafficLimit,
    /// Scripts, style sheets, frames or data that stalled, were truncated or got a server error.
    FailedRequests {
        request_count: usize,
        /// False if all are other sites' and the page has much text without them.
        is_essential: bool,
    },
    /// Requests that could bring text and were still pending when the wait ended.
    PendingRequests {
        request_count: usize,
    },
    /// Style sheets that did not load, for any reason.
    MissingStylesheets {
        stylesheet_count: usize,
    },
    /// Images that were still loading, which matters only to a screenshot.
    MissingImages {
        image_count: usize,
    },
    /// The page shows a loading indicator or a splash screen, and its work is unfinished.
    StillLoading,
    /// The page asked for WebGL, and draws with it or shows little text without it.
    NeedsWebGl,
    /// The page refreshes to another URL after a longer delay than is waited for.
    PendingRefresh {
        seconds: u64,
        is_stub: bool,
    },
    /// Requests that automatic interaction caused, or that followed it, and that were not sent.
    BlockedRequests {
        request_count: usize,
    },
}

impl LoadGap {
    /// Whether text that a person would see may be missing, so that the result must not be cached.
    pub(super) fn implies_partial(self) -> bool {
        !matches!(
            self,
            Self::MissingStylesheets { .. }
                | Self::MissingImages { .. }
                | Self::BlockedRequests { .. }
                | Self::FailedRequests { is_essential: false, .. }
                | Self::PendingRefresh { is_stub: false, .. }
        )
    }

    /// Returns the text, which names options as `caller` spells them.
    pub(super) fn to_text(self, caller: Caller) -> String {
        let (wait_for, actions) = match caller {
            Caller::User => ("`--wait-for`", "`--actions`"),
            Caller::Model => ("`waitFor`", "`actions`"),
        };
        match self {
            Self::TruncatedBody => "The page's source was cut off, so its end is missing.".into(),
            Self::TooManyNavigations => {
                "The page kept navigating, and was stopped at `limits.redirects`.".into()
            }
            Self::TrafficLimit => {
                "The page's connections were closed at `limits.cell_traffic_mb`.".into()
            }
            Self::FailedRequests { request_count, .. } => format!(
                "{} for scripts, style sheets, frames or data stalled or failed, so text may be missing.",
                format_count(request_count, "request")
            ),
            Self::PendingRequests { request_count } => format!(
                "{} that could bring text had not finished; {wait_for} waits until a selector matches.",
                format_count(request_count, "request")
            ),
            Self::MissingStylesheets { stylesheet_count } => format!(
                "{} did not load, so this may include text that the page normally hides.",
                format_count(stylesheet_count, "style sheet")
            ),
            Self::MissingImages { image_count } => {
                let images = format_count(image_count, "image");
                format!("{images} had not loaded when the screenshot was taken.")
            }
            Self::StillLoading => format!(
                "The page still showed a loading indicator or a splash screen; {wait_for} waits until \
             a selector matches."
            ),
            Self::NeedsWebGl => "The page asked for WebGL, which the sandboxed browser does not \
            provide, so what depends on it is missing."
                .into(),
            Self::PendingRefresh { seconds, .. } => format!(
                "The page moves to another URL after {seconds} s, which was not waited for; \
             {wait_for} waits until a selector matches."
            ),
            Self::BlockedRequests { request_count } => format!(
                "After a dialog was closed or a section expanded, {} that could change state on the \
             site went unsent. Text that depends on that is missing, and a confirmation on the \
             page may be untrue; {actions} are not restricted.",
                format_count(request_count, "request")
            ),
        }
    }
}
