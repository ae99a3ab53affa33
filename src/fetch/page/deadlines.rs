//! Divides the timeout of a page load among its phases.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Error, ErrorCode};

/// The maximum part of the timeout that is reserved for analyzing the loaded page.
pub const MAX_ANALYSIS_TIME: Duration = Duration::from_secs(4);

/// The deadlines of one page load, in chronological order.
#[derive(Clone, Copy)]
pub struct Deadlines {
    pub timeout: Duration,
    pub page_source: Instant,
    pub loading: Instant,
    pub pixel_check: Instant,
    pub font_check: Instant,
    pub overall: Instant,
    /// The deadline for a response that is not a page.
    pub download_body: Instant,
}

impl Deadlines {
    pub fn new(timeout: Duration, download_timeout: Duration) -> Self {
        let deadline_after =
            |time: Duration| Instant::now() + time.min(Duration::from_secs(86_400));
        let (overall, analysis_time) =
            (deadline_after(timeout), MAX_ANALYSIS_TIME.min(timeout / 4));
        Self {
            timeout,
            page_source: overall - analysis_time * 3 / 2,
            loading: overall - analysis_time,
            pixel_check: overall - analysis_time / 2,
            font_check: overall - analysis_time / 5,
            overall,
            download_body: deadline_after(download_timeout),
        }
    }

    pub fn timeout_error(&self) -> Error {
        let seconds = (self.timeout.as_secs_f64() * 10.0).round() / 10.0;
        let message = format!(
            "the page showed nothing within {seconds} s; try again, or raise `--timeout` or `limits.page_seconds`"
        );
        Error::new(ErrorCode::Timeout, message)
    }
}
