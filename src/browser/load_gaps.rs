//! What a page lacks at the end of its load.

use super::Tab;
use super::pending_request::ResourceKind;
use super::request_tracker::{FailedRequest, FailureCause};
use crate::ErrorCode;
use crate::model::notice::LoadGap;

/// The state in which the last wait left the page.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct WaitOutcome {
    pub pending_request_count: usize,
    pub is_still_loading: bool,
    pub needs_webgl: bool,
    pub has_short_text: bool,
    pub refresh_seconds: Option<u64>,
}

impl Tab {
    pub fn list_load_gaps(&self) -> Vec<LoadGap> {
        let tab_state = self.state();
        let (requests, outcome) = (&tab_state.requests, tab_state.wait_outcome);
        let failed = || requests.failed.values();
        let transient: Vec<_> = failed().filter(|failure| self.is_transient(failure)).collect();
        let (request_count, blocked_count) =
            (transient.len(), tab_state.request_guard.blocked_count);
        let is_essential = outcome.has_short_text
            || transient
                .iter()
                .any(|failure| failure.is_same_site || failure.kind == ResourceKind::Stylesheet);
        let stylesheet_count = failed()
            .filter(|failure| failure.kind == ResourceKind::Stylesheet && failure.url.has_host())
            .count();
        let pending_images = requests
            .pending
            .values()
            .filter(|request| request.kind == ResourceKind::Image && !request.is_background);
        let image_count = tab_state.aborted_image_count + pending_images.count();
        let pending_count = outcome.pending_request_count;
        let gaps = [
            tab_state
                .response
                .as_ref()
                .is_some_and(|response| response.is_truncated)
                .then_some(LoadGap::TruncatedBody),
            tab_state.is_navigation_blocked.then_some(LoadGap::TooManyNavigations),
            self.proxy.get_report().is_over_limit.then_some(LoadGap::TrafficLimit),
            (request_count > 0).then_some(LoadGap::FailedRequests { request_count, is_essential }),
            (pending_count > 0)
                .then_some(LoadGap::PendingRequests { request_count: pending_count }),
            (stylesheet_count > 0).then_some(LoadGap::MissingStylesheets { stylesheet_count }),
            (image_count > 0).then_some(LoadGap::MissingImages { image_count }),
            outcome.is_still_loading.then_some(LoadGap::StillLoading),
            outcome.needs_webgl.then_some(LoadGap::NeedsWebGl),
            outcome.refresh_seconds.map(|seconds| LoadGap::PendingRefresh {
                seconds,
                is_stub: outcome.has_short_text,
            }),
            (blocked_count > 0)
                .then_some(LoadGap::BlockedRequests { request_count: blocked_count }),
        ];
        gaps.into_iter().flatten().collect()
    }

    /// Whether another fetch might get the resource. A name that does not resolve and a host that
    /// the settings deny fail every time, as they do for a person with the same network.
    fn is_transient(&self, failure: &FailedRequest) -> bool {
        let is_permanent = || {
            let error = self.proxy.get_failure(&failure.url);
            error.is_some_and(|error| matches!(error.code, ErrorCode::Dns | ErrorCode::BlockedUrl))
        };
        // What fails inside another site's frame is mostly advertising.
        (failure.kind == ResourceKind::FrameDocument || !failure.is_in_third_party_frame)
            && match failure.cause {
                FailureCause::ClientError => false,
                FailureCause::Transient => true,
                FailureCause::NoResponse => failure.url.has_host() && !is_permanent(),
            }
    }
}
