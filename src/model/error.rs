//! The library's public error type.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use serde::Serialize;

use super::error_source::{ErrorSource, Panic};

/// The category of a failure. The serialized names are part of the `--json` format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// The URL is malformed.
    InvalidUrl,
    /// Another request parameter is invalid.
    InvalidArgument,
    /// A setting is unknown, out of range or missing.
    InvalidSettings,
    /// The network policy or the secret filter denied the request.
    BlockedUrl,
    /// The host name did not resolve.
    Dns,
    /// The TLS handshake or certificate verification failed.
    Tls,
    /// The connection failed, or the response was invalid.
    Network,
    /// The deadline passed.
    Timeout,
    /// The content exceeds a setting in `[limits]`.
    TooLarge,
    /// The site returned a bot check instead of the page.
    BotChallenge,
    /// A rate limit or quota was exceeded.
    RateLimited,
    /// The content has a format that cannot be read.
    UnsupportedContent,
    /// A selector or another selection matched nothing.
    NoMatch,
    /// A required external program is not installed.
    MissingProgram,
    /// Chromium exited or stopped responding.
    BrowserCrashed,
    /// A sandbox layer or the browser is unavailable, so nothing was fetched.
    SandboxUnavailable,
    /// The queue or a local resource is exhausted.
    Busy,
    /// A local file or stream could not be read or written.
    Io,
    /// A bug in fumehood, such as a panic.
    Internal,
}

/// A failure, with its cause and its remedy.
///
/// `message` reaches models outside the envelope, so it contains only fumehood's own text and the
/// caller's arguments: never a redirect target, a header value or a subprocess's output.
///
/// Its [`source`](std::error::Error::source) may contain such text, so never show that to a model.
/// The source is neither serialized nor compared.
#[derive(Clone, Serialize)]
pub struct Error {
    /// The category of the failure.
    pub code: ErrorCode,
    /// The cause and the remedy.
    pub message: String,
    #[serde(skip)]
    source: Option<Arc<dyn ErrorSource>>,
}

/// The result of a fallible operation of this library.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Creates an error from `code` and `message`.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), source: None }
    }

    /// Attaches `source` and logs it, so that it is recorded even if a fallback handles the error.
    #[track_caller]
    pub(crate) fn with_source(self, source: impl ErrorSource) -> Self {
        let location = std::panic::Location::caller();
        tracing::debug!(code = self.code.to_name(), source = source.to_log_text(), %location, "error");
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Returns an error with the same code and source, and with `message`.
    pub(crate) fn with_message(&self, message: impl Into<String>) -> Self {
        Self { code: self.code, message: message.into(), source: self.source.clone() }
    }

    /// Returns the source if its type is `T`.
    pub(crate) fn downcast_source<T: ErrorSource>(&self) -> Option<&T> {
        (self.source.as_deref()? as &dyn Any).downcast_ref()
    }

    /// Returns the code and the source. It omits `message`, which may quote the caller's arguments.
    pub(crate) fn to_log_text(&self) -> String {
        match &self.source {
            Some(source) => format!("{}: {}", self.code.to_name(), source.to_log_text()),
            None => self.code.to_name(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Error").field("code", &self.code).field("message", &self.message))
            .field("source", &self.source.as_ref().map(|source| source.to_log_text()))
            .finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code && self.message == other.message
    }
}

impl Eq for Error {}

impl From<Panic> for Error {
    fn from(panic: Panic) -> Self {
        let message = "fumehood failed because of a bug; try another mode, and report the URL with \
            the output of `--verbose`";
        Self::new(ErrorCode::Internal, message).with_source(panic)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        if error.is_panic() {
            return Panic.into();
        }
        Self::new(ErrorCode::Internal, "a task was cancelled because the runtime is shutting down")
    }
}

/// Runs `future`, and converts a panic in it to an [`ErrorCode::Internal`] error.
pub(crate) fn catch_panic<T>(
    future: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    let future = std::panic::AssertUnwindSafe(future);
    future.catch_unwind().map(|result| result.unwrap_or_else(|_| Err(Panic.into())))
}

impl ErrorCode {
    /// Returns the serialized name, as in `--json` output.
    pub fn to_name(self) -> String {
        let name = serde_json::to_value(self).unwrap_or_default();
        name.as_str().unwrap_or_default().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    fn build_parse_error() -> Error {
        let source = serde_json::from_str::<u8>(r#""page text""#).unwrap_err();
        Error::new(ErrorCode::Network, "the response is malformed").with_source(source)
    }

    #[test]
    fn with_message_keeps_source() {
        let error = build_parse_error().with_message("retry");
        assert!(error.source().unwrap().is::<serde_json::Error>());
    }

    #[test]
    fn formatted_error_omits_source_text() {
        let error = build_parse_error();
        assert!(error.source().unwrap().to_string().contains("page text"));
        let json = serde_json::to_string(&error).unwrap();
        for text in [error.to_string(), format!("{error:?}"), error.to_log_text(), json] {
            assert!(!text.contains("page text"), "{text}");
        }
    }

    #[tokio::test]
    async fn blocking_task_panic_is_internal_error() {
        let join_error = tokio::task::spawn_blocking(|| panic!("page text")).await.unwrap_err();
        let error = Error::from(join_error);
        assert_eq!(error.code.to_name(), "internal");
        assert!(!format!("{error:?}").contains("page text"));
    }

    #[tokio::test]
    async fn catch_panic_returns_internal_error() {
        let result = catch_panic::<()>(async { panic!("page text") }).await;
        assert_eq!(result.unwrap_err().code, ErrorCode::Internal);
    }
}
