//! The errors that an [`Error`](super::error::Error) may keep as its source, and their log text.
//!
//! A dependency's error message can quote a URL, a certificate or the input of a parser, so each
//! type has an explicit implementation that selects what is safe to log.

use std::any::Any;
use std::io;

pub(crate) trait ErrorSource: std::error::Error + Any + Send + Sync {
    /// Returns a description without keys, URLs or text that a site controls.
    fn to_log_text(&self) -> String;
}

/// A caught panic. The payload is discarded, because it can quote page text.
#[derive(Debug, thiserror::Error)]
#[error("panic")]
pub(crate) struct Panic;

/// Implements [`ErrorSource`] for types whose `Display` output consists of constants and numbers.
macro_rules! impl_error_source_with_display {
    ($($type:ty),+) => {$(
        impl ErrorSource for $type {
            fn to_log_text(&self) -> String {
                self.to_string()
            }
        }
    )+};
}

impl_error_source_with_display!(Panic, url::ParseError, http::Error, std::num::ParseIntError);

impl ErrorSource for io::Error {
    fn to_log_text(&self) -> String {
        describe_io_error(self)
    }
}

impl ErrorSource for serde_json::Error {
    fn to_log_text(&self) -> String {
        format!(
            "JSON {:?} error at line {}, column {}",
            self.classify(),
            self.line(),
            self.column()
        )
    }
}

impl ErrorSource for hyper::Error {
    fn to_log_text(&self) -> String {
        describe_http_error(self)
    }
}

impl ErrorSource for reqwest::Error {
    fn to_log_text(&self) -> String {
        describe_http_error(self)
    }
}

fn describe_io_error(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(_) => error.to_string(),
        None => error.kind().to_string(),
    }
}

/// Describes the hyper and I/O errors in the source chain of `error`, and omits all others.
fn describe_http_error(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&cause| cause.source()).filter_map(|cause| {
        let hyper_text = cause.downcast_ref::<hyper::Error>().map(ToString::to_string);
        hyper_text.or_else(|| cause.downcast_ref().map(describe_io_error))
    });
    causes.fold("HTTP error".into(), |text, cause| format!("{text}: {cause}"))
}
