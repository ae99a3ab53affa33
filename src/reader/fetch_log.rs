//! The span of one fetch, and the event for its outcome.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tracing::Span;

use super::FetchResult;
use crate::config::Limits;
use crate::fetch::{FetchTarget, Request};
use crate::{Result, net};

static NEXT_FETCH_ID: AtomicU64 = AtomicU64::new(1);

/// Creates a span with a unique ID and the origin of the target. The other parts of a URL can
/// contain credentials or tokens.
pub(super) fn create_span(request: &Request, limits: &Limits) -> Span {
    let format_origin = || match &request.target {
        FetchTarget::Url(url_input) => net::parse_url(url_input, limits)
            .map_or_else(|_| "invalid".into(), |url| url.origin().ascii_serialization()),
        FetchTarget::File(_) => "file".into(),
    };
    let id = NEXT_FETCH_ID.fetch_add(1, Ordering::Relaxed);
    tracing::info_span!("fetch", id, origin = format_origin())
}

pub(super) fn log_outcome(outcome: &Result<Arc<FetchResult>>, elapsed: Duration) {
    let elapsed_ms = elapsed.as_millis();
    match outcome {
        Ok(fetch_result) => tracing::info!(
            route = fetch_result.document.route,
            status = fetch_result.document.status,
            is_partial = fetch_result.document.is_partial(),
            connection_count = fetch_result.document.network.connection_count,
            denied_count = fetch_result.document.network.denied_count,
            timings = ?fetch_result.document.timings,
            elapsed_ms,
            "fetch finished"
        ),
        Err(error) => tracing::warn!(error = error.to_log_text(), elapsed_ms, "fetch failed"),
    }
}
