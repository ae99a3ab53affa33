//! Errors of search engines and hosted readers. No variant contains response text, because a
//! service may echo an API key.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use crate::model::error_source::ErrorSource;
use crate::net::HttpResponse;
use crate::{Error, ErrorCode};

const MINUTE: Duration = Duration::from_secs(60);
const MAX_DELAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ServiceError {
    #[error("rate-limited")]
    RateLimited,
    #[error("blocked as a bot")]
    Blocked,
    /// The HTTP client was challenged, and the browser could not load the page.
    #[error("blocked as a bot, and the browser fallback failed: {0}")]
    BrowserFallback(Error),
    #[error("out of credit or quota")]
    QuotaExceeded,
    #[error("the API key was rejected")]
    KeyRejected,
    #[error("HTTP status {0}")]
    HttpStatus(u16),
    #[error("the service reported an error")]
    ReportedFailure,
    #[error("the response was not recognised")]
    UnrecognisedResponse,
    #[error("timed out")]
    Timeout,
    /// Names the setting that the engine requires.
    #[error("not configured; {0}")]
    NotConfigured(String),
    #[error(transparent)]
    Network(#[from] Error),
}

impl ServiceError {
    /// Maps a non-2xx status to its default error. An engine's `ErrorPattern` takes precedence.
    pub fn from_status(response: &HttpResponse, has_key: bool) -> Option<Self> {
        Some(match response.status {
            200..300 => return None,
            401 | 403 if has_key => Self::KeyRejected,
            402 => Self::QuotaExceeded,
            403 => Self::Blocked,
            429 => Self::RateLimited,
            other => Self::HttpStatus(other),
        })
    }

    pub fn is_blocked(&self) -> bool {
        matches!(
            self,
            Self::RateLimited | Self::Blocked | Self::BrowserFallback(_) | Self::QuotaExceeded
        )
    }

    /// Returns the backoff to apply if the response specifies none.
    pub fn get_default_backoff(&self) -> Option<Duration> {
        match self {
            Self::RateLimited => Some(MINUTE),
            Self::Blocked | Self::QuotaExceeded | Self::KeyRejected => Some(10 * MINUTE),
            _ => None,
        }
    }

    pub fn to_error_code(&self) -> ErrorCode {
        match self {
            Self::RateLimited | Self::QuotaExceeded => ErrorCode::RateLimited,
            Self::Blocked | Self::BrowserFallback(_) => ErrorCode::BotChallenge,
            Self::KeyRejected | Self::NotConfigured(_) => ErrorCode::InvalidSettings,
            Self::HttpStatus(_) | Self::ReportedFailure | Self::UnrecognisedResponse => {
                ErrorCode::Network
            }
            Self::Timeout => ErrorCode::Timeout,
            Self::Network(error) => error.code,
        }
    }
}

impl ErrorSource for ServiceError {
    fn to_log_text(&self) -> String {
        match self {
            Self::Network(error) => error.to_log_text(),
            Self::BrowserFallback(error) => format!("browser fallback: {}", error.to_log_text()),
            _ => self.to_string(),
        }
    }
}

impl From<ServiceError> for Error {
    fn from(error: ServiceError) -> Self {
        Self::new(error.to_error_code(), error.to_string()).with_source(error)
    }
}

/// Returns the retry delay that the headers of `response` specify, capped at `MAX_DELAY`.
pub fn parse_retry_delay(response: &HttpResponse) -> Option<Duration> {
    let parse_number = |text: &str| text.trim().parse::<f64>().ok();
    let now = Timestamp::now().as_duration().as_secs_f64();
    let retry_after = response.get_header("retry-after").and_then(|value| {
        let parse_date = || DateTimeParser::new().parse_timestamp(value).ok();
        parse_number(value).or_else(|| Some(parse_date()?.as_second() as f64 - now))
    });
    let parse_retry_after_ms = || Some(parse_number(response.get_header("retry-after-ms")?)? / 1e3);
    // Brave lists several rate limit windows. A reset value is a duration (Brave), or a Unix time
    // in seconds (GitHub) or in milliseconds (Exa).
    let reset = || {
        let remaining = response.get_header("x-ratelimit-remaining").unwrap_or("0").split(',');
        let windows = remaining.zip(response.get_header("x-ratelimit-reset")?.split(','));
        let exhausted = windows.filter(|(remaining, _)| parse_number(remaining) == Some(0.0));
        Some(match exhausted.filter_map(|(_, reset)| parse_number(reset)).reduce(f64::max)? {
            reset @ 1e12.. => reset / 1e3 - now,
            reset @ 1e9.. => reset - now,
            seconds => seconds,
        })
    };
    retry_after.or_else(parse_retry_after_ms).or_else(reset).map(to_bounded_duration)
}

pub fn to_bounded_duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(MAX_DELAY).min(MAX_DELAY)
}
