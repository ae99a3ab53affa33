//! The Chrome DevTools Protocol (CDP) over the sandbox's pipes: NUL-terminated JSON messages.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use chromiumoxide_types::{Command, MethodId};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use super::error_log;
use crate::model::error_source::ErrorSource;

/// Large enough for the snapshot of a page at the node limit.
const MAX_MESSAGE_BYTES: u64 = 400 << 20;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CdpError {
    /// The browser exited, or sent a message larger than `MAX_MESSAGE_BYTES`.
    #[error("the CDP connection is closed")]
    Closed,
    /// The command failed, mostly because its frame or node no longer exists.
    #[error("a CDP command failed")]
    CommandFailed,
    #[error("an injected script threw an exception")]
    ScriptException,
    #[error("a CDP response is invalid")]
    InvalidResponse,
}

impl ErrorSource for CdpError {
    fn to_log_text(&self) -> String {
        self.to_string()
    }
}

pub type CdpResult<T> = Result<T, CdpError>;

#[derive(Deserialize)]
pub struct CdpEvent<'a> {
    pub method: &'a str,
    /// Absent for an event of the browser itself.
    #[serde(rename = "sessionId")]
    pub session_id: Option<&'a str>,
    #[serde(borrow)]
    params: &'a RawValue,
}

impl<'a> CdpEvent<'a> {
    pub fn params<T: Deserialize<'a>>(&self) -> Option<T> {
        serde_json::from_str(self.params.get()).map_err(error_log::log_invalid_response::<T>).ok()
    }
}

#[derive(Default)]
struct PendingCommands {
    last_id: u64,
    response_senders: HashMap<u64, (MethodId, oneshot::Sender<Vec<u8>>)>,
    is_closed: bool,
}

/// A CDP connection, addressed to the browser or to one session.
#[derive(Clone)]
pub struct CdpConnection {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    pending_commands: Arc<Mutex<PendingCommands>>,
    session_id: Option<Arc<str>>,
}

impl CdpConnection {
    pub fn new(mut input: impl AsyncWrite + Unpin + Send + 'static) -> Self {
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(message) = queue.recv().await
                && input.write_all(&message).await.is_ok()
            {}
        });
        Self { outgoing, pending_commands: Arc::default(), session_id: None }
    }

    pub fn to_session(&self, session_id: &str) -> Self {
        Self { session_id: Some(session_id.into()), ..self.clone() }
    }

    pub fn get_session_id(&self) -> Option<&str> {
        self.session_id.as_deref()
    }

    /// Dispatches responses and events from `output` in order, until the browser closes it.
    pub async fn dispatch_messages(
        &self,
        output: impl AsyncRead + Unpin,
        mut on_event: impl FnMut(&CdpEvent),
    ) {
        let mut output = BufReader::with_capacity(128 << 10, output);
        loop {
            let mut message = Vec::new();
            let read = (&mut output).take(MAX_MESSAGE_BYTES).read_until(0, &mut message).await;
            if read.is_err() || message.pop() != Some(0) {
                return self.close();
            }
            replace_lone_surrogates(&mut message);
            if let Some((id, members)) = split_response_id(&message) {
                let Some((method, sender)) = self.pending_commands().response_senders.remove(&id)
                else {
                    continue;
                };
                if members.starts_with(br#","error":"#) {
                    error_log::log_command_error(&method, &message);
                }
                let _ = sender.send(message);
            } else if let Ok(event) = serde_json::from_slice(&message) {
                on_event(&event);
            }
        }
    }

    /// Fails all pending and future commands with `CdpError::Closed`.
    pub fn close(&self) {
        *self.pending_commands() =
            PendingCommands { is_closed: true, ..PendingCommands::default() };
    }

    /// Sends `command` immediately, so that commands can be pipelined, and returns the raw
    /// response.
    pub fn send_raw<C: Command>(
        &self,
        command: C,
    ) -> impl Future<Output = CdpResult<Vec<u8>>> + use<C> {
        let (sender, receiver) = oneshot::channel();
        let mut pending = self.pending_commands();
        if !pending.is_closed {
            pending.last_id += 1;
            let id = pending.last_id;
            tracing::trace!(id, method = &*command.identifier(), "CDP command");
            pending.response_senders.insert(id, (command.identifier(), sender));
            let mut message = json!({"id": id, "method": command.identifier(), "params": command});
            if let Some(session_id) = &self.session_id {
                message["sessionId"] = json!(**session_id);
            }
            let _ = self.outgoing.send(format!("{message}\0").into_bytes());
        }
        async { receiver.await.map_err(|_| CdpError::Closed) }
    }

    /// Sends `command` and parses its result as `T`, which should have only the fields in use: the
    /// protocol crate's enums lag behind Chromium's.
    pub fn send_command<T: DeserializeOwned, C: Command>(
        &self,
        command: C,
    ) -> impl Future<Output = CdpResult<T>> + use<T, C> {
        let response = self.send_raw(command);
        async { parse_cdp_result(&response.await?) }
    }

    pub fn execute_command<C: Command>(
        &self,
        command: C,
    ) -> impl Future<Output = CdpResult<()>> + use<C> {
        let response = self.send_command::<IgnoredAny, C>(command);
        async { response.await.map(drop) }
    }

    /// Sends `command` and discards its response.
    pub fn send_without_reply(&self, command: impl Command) {
        drop(self.send_raw(command));
    }

    fn pending_commands(&self) -> std::sync::MutexGuard<'_, PendingCommands> {
        self.pending_commands.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn parse_cdp_result<'a, T: Deserialize<'a>>(response: &'a [u8]) -> CdpResult<T> {
    #[derive(Deserialize)]
    struct CdpResponse<T> {
        result: Option<T>,
    }
    let response: CdpResponse<T> =
        serde_json::from_slice(response).map_err(error_log::log_invalid_response::<T>)?;
    response.result.ok_or(CdpError::CommandFailed)
}

/// Returns a response's `id` and its remaining members. Chromium writes `id` first, so a snapshot
/// need not be parsed twice.
fn split_response_id(message: &[u8]) -> Option<(u64, &[u8])> {
    let rest = message.strip_prefix(br#"{"id":"#)?;
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    Some((str::from_utf8(&rest[..digits]).ok()?.parse().ok()?, &rest[digits..]))
}

/// Replaces each escaped lone surrogate, which a Rust string cannot hold, with U+FFFD. UTF-16
/// offsets into the string stay valid.
fn replace_lone_surrogates(message: &mut [u8]) {
    let parse_code_unit = |message: &[u8], offset: usize| {
        let digits = message.get(offset..offset + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut offset = 0;
    while let Some(distance) = message.get(offset..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        offset += distance;
        offset += match parse_code_unit(message, offset) {
            Some(0xD800..=0xDBFF)
                if matches!(parse_code_unit(message, offset + 6), Some(0xDC00..=0xDFFF)) =>
            {
                12
            }
            Some(0xD800..=0xDFFF) => {
                message[offset + 2..offset + 6].copy_from_slice(b"fffd");
                6
            }
            _ => 2,
        };
    }
}

#[cfg(test)]
mod tests {
    use chromiumoxide_cdp::cdp::browser_protocol::page::EnableParams;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn replace_lone_surrogates_matches_lossy_utf16_decoding(
            units in prop::collection::vec(prop_oneof![0xD7F0..0xE010u16, Just(92), Just(117)], 0..12),
        ) {
            let escape = |unit: &u16| match unit {
                92 => "\\\\".to_owned(),
                117 => "ud800".to_owned(),
                _ => format!("\\u{unit:04x}"),
            };
            let to_code_units = |unit: &u16| match unit {
                117 => "ud800".encode_utf16().collect(),
                _ => vec![*unit],
            };
            let mut json = format!("\"{}\"", units.iter().map(escape).collect::<String>()).into_bytes();
            replace_lone_surrogates(&mut json);
            let expected = String::from_utf16_lossy(&units.iter().flat_map(to_code_units).collect::<Vec<_>>());
            prop_assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), expected);
        }
    }

    #[tokio::test]
    async fn dispatch_messages_routes_responses_by_id() {
        let connection = CdpConnection::new(tokio::io::sink());
        let [first, second, third] =
            [(); 3].map(|()| connection.send_command::<u8, _>(EnableParams::default()));
        let output = b"{\"id\":2,\"error\":{}}\0\xff\0{\"method\":\"A.b\",\"params\":{}}\0\
            {\"id\":9,\"result\":0}\0{\"id\":1,\"result\":7}\0{\"id\":3,\"result\":7}";
        let mut events = Vec::new();
        connection
            .dispatch_messages(&output[..], |event| events.push(event.method.to_owned()))
            .await;
        assert_eq!(events, ["A.b"]);
        assert_eq!(first.await, Ok(7));
        assert_eq!(second.await, Err(CdpError::CommandFailed));
        assert_eq!(third.await, Err(CdpError::Closed));
    }
}
