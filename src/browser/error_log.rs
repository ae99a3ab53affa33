//! Logs CDP errors and script exceptions.
//!
//! Their messages can quote the page, and a compromised browser can send any text. A string from
//! the browser is therefore logged only if it equals one of the constants here.

use serde::Deserialize;

use super::cdp::CdpError;
use crate::model::error_source::ErrorSource;

const KNOWN_COMMAND_MESSAGES: &[&str] = &[
    "Can only perform operation while paused.",
    "Cannot find context with specified id",
    "Cannot navigate to invalid URL",
    "Could not compute box model.",
    "Could not compute content quads.",
    "Could not find node with given id",
    "Could not find object with given id",
    "Element is not focusable",
    "Execution context was destroyed.",
    "Inspected target navigated or closed",
    "Internal error",
    "Invalid InterceptionId.",
    "Invalid parameters",
    "No frame for given id found",
    "No node with given id found",
    "Node does not have a layout object",
    "Node is detached from document",
    "Node with given id does not belong to the document",
    "Not attached to an active page",
    "Promise was collected",
    "Session with given id not found.",
    "Target crashed",
    "Unable to capture screenshot",
];

const KNOWN_EXCEPTION_CLASSES: &[&str] =
    &["DOMException", "Error", "RangeError", "ReferenceError", "SyntaxError", "TypeError"];

/// The members of `Runtime.ExceptionDetails` that contain no message.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ExceptionDetails {
    /// Zero-based, in the concatenated script.
    line_number: i64,
    exception: Option<ExceptionObject>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExceptionObject {
    class_name: Option<String>,
}

fn redact_unknown_text(text: &str, known_texts: &[&'static str]) -> &'static str {
    known_texts.iter().find(|known_text| **known_text == text).unwrap_or(&"[redacted]")
}

/// Logs the error `response` to the command `method`.
pub(super) fn log_command_error(method: &str, response: &[u8]) {
    #[derive(Default, Deserialize)]
    struct ErrorResponse {
        error: CommandError,
    }
    #[derive(Default, Deserialize)]
    struct CommandError {
        code: i64,
        message: String,
    }
    let ErrorResponse { error } = serde_json::from_slice(response).unwrap_or_default();
    let reason = redact_unknown_text(&error.message, KNOWN_COMMAND_MESSAGES);
    tracing::debug!(method, code = error.code, reason, "CDP command failed");
}

/// Logs that a message from the browser is not a valid `T`.
pub(super) fn log_invalid_response<T>(source: serde_json::Error) -> CdpError {
    let expected_type = std::any::type_name::<T>();
    tracing::debug!(expected_type, source = source.to_log_text(), "invalid CDP message");
    CdpError::InvalidResponse
}

/// Logs an exception from `function` of the isolated world.
pub(super) fn log_script_exception(function: &'static str, details: ExceptionDetails) -> CdpError {
    let class_name = details.exception.and_then(|exception| exception.class_name);
    let class = redact_unknown_text(&class_name.unwrap_or_default(), KNOWN_EXCEPTION_CLASSES);
    tracing::warn!(function, class, line = details.line_number, "script threw an exception");
    CdpError::ScriptException
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redact_unknown_text_keeps_only_exact_matches() {
        let cases = [
            ("Target crashed", "Target crashed"),
            ("Target crashed: page text", "[redacted]"),
            ("page text", "[redacted]"),
        ];
        for (text, expected) in cases {
            assert_eq!(redact_unknown_text(text, KNOWN_COMMAND_MESSAGES), expected);
        }
    }
}
