//! Parses incoming JSON-RPC messages for both transports, so that every bad one gets a response.

use std::fmt;
use std::sync::LazyLock;

use regex::bytes::Regex;
use rmcp::ErrorData;
use rmcp::model::ClientJsonRpcMessage;
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};

pub(super) const MAX_MESSAGE_BYTES: usize = 4 << 20;

/// Matches an `id` that is the last member of a message, where the TypeScript SDK writes it.
static TRAILING_ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#",\s*"id"\s*:\s*(-?[0-9]+|"[^"\\]*")\s*\}\s*$"#).expect("the pattern is valid")
});

/// Why a message was rejected.
pub(super) struct MessageError {
    /// The request's `id`, or null if it could not be recovered.
    id: Value,
    error: ErrorData,
    /// False for a notification or a response, which JSON-RPC forbids answering.
    pub expects_response: bool,
}

impl MessageError {
    fn new(message: &[u8], error: ErrorData) -> Self {
        Self { id: recover_id(message), error, expects_response: true }
    }

    /// `fragment` holds the start and the end of a message of over `MAX_MESSAGE_BYTES`.
    pub fn from_oversized(fragment: &[u8]) -> Self {
        let text = format!("the message is over {MAX_MESSAGE_BYTES} bytes; shorten its arguments");
        Self::new(fragment, ErrorData::invalid_request(text, None))
    }

    pub fn to_response(&self) -> Value {
        json!({"jsonrpc": "2.0", "id": self.id, "error": self.error})
    }
}

pub(super) fn strip_bom(message: &[u8]) -> &[u8] {
    message.trim_prefix("\u{feff}".as_bytes())
}

pub(super) fn parse_message(message: &[u8]) -> Result<ClientJsonRpcMessage, Box<MessageError>> {
    let value: Value = serde_json::from_slice(message).map_err(|cause| {
        let text = format!(
            "invalid JSON: {cause}; send one JSON object in UTF-8, with no unpaired surrogate \
             (\\ud800 to \\udfff) in a string"
        );
        MessageError::new(message, ErrorData::parse_error(text, None))
    })?;
    serde_json::from_slice(message).map_err(|_| {
        let text = if value.is_array() {
            "batches are not supported; send each request as a separate message"
        } else {
            "invalid request; send an object with `jsonrpc` \"2.0\", a string or integer `id`, a \
             string `method`, and an object as `params` and as `params._meta`"
        };
        let has_member = |name| value.get(name).is_some();
        let is_notification = value["method"].is_string() && !has_member("id");
        let is_response = !has_member("method") && (has_member("result") || has_member("error"));
        let error = MessageError::new(message, ErrorData::invalid_request(text, None));
        Box::new(MessageError { expects_response: !is_notification && !is_response, ..error })
    })
}

/// Returns the `id` of a malformed message, so that the client can fail the matching call.
fn recover_id(message: &[u8]) -> Value {
    let mut id = None;
    // The visitor records `id` even if a syntax error follows it.
    let result = serde_json::Deserializer::from_slice(message).deserialize_map(IdVisitor(&mut id));
    // In a truncated message, a trailing `id` belongs to a nested object.
    let is_truncated = result.is_err_and(|error| error.is_eof());
    let trailing_id = || TRAILING_ID.captures(message).filter(|_| !is_truncated);
    id.or_else(|| serde_json::from_slice(&trailing_id()?[1]).ok())
        .filter(|id| id.is_string() || id.is_number())
        .unwrap_or_default()
}

/// Skips the other members without validating the encoding of their strings.
struct IdVisitor<'a>(&'a mut Option<Value>);

impl<'de> Visitor<'de> for IdVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            if name == "id" {
                *self.0 = Some(members.next_value()?);
                break;
            }
            members.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
