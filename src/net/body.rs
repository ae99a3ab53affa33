//! Reads a response body completely, or fails.
//!
//! Decompression is done here and not by reqwest, which would remove the headers that state how the
//! end of the body is marked.

use std::error::Error as _;
use std::io::{self, Read};

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};

use crate::model::error_source::ErrorSource;
use crate::{Error, ErrorCode, Result};

pub(super) const ACCEPTED_ENCODINGS: &str = "gzip,br";

const BROTLI_BUFFER_BYTES: usize = 32 << 10;

/// Returns the decompressed body, which may have at most `max_bytes`.
pub(super) async fn read_body(mut response: reqwest::Response, max_bytes: u64) -> Result<Vec<u8>> {
    let headers = response.headers();
    let is_framed = headers.contains_key(CONTENT_LENGTH) || headers.contains_key(TRANSFER_ENCODING);
    let encoding = (headers.get(CONTENT_ENCODING))
        .map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_ascii_lowercase())
        .unwrap_or_default();
    let declared_bytes = response.content_length();
    if declared_bytes.is_some_and(|length| length > max_bytes) {
        return Err(build_size_error(max_bytes));
    }
    let mut bytes = Vec::new();
    let is_end_confirmed = loop {
        match response.chunk().await {
            Ok(Some(chunk)) if (bytes.len() + chunk.len()) as u64 > max_bytes => {
                return Err(build_size_error(max_bytes));
            }
            Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
            Ok(None) => break true,
            Err(error) if !is_framed && is_unexpected_eof(&error) => break false,
            Err(error) => return Err(TruncatedBody::Transport(error).into()),
        }
    };
    // A compressed stream marks its own end, so it needs no confirmation from the transport.
    if matches!(encoding.as_str(), "gzip" | "x-gzip" | "br" | "deflate")
        && declared_bytes != Some(0)
    {
        return tokio::task::spawn_blocking(move || decompress_body(&bytes, &encoding, max_bytes))
            .await?;
    }
    let message = match encoding.as_str() {
        _ if !is_end_confirmed => {
            "the connection closed without TLS close_notify, so the response body \
             may be truncated; try again"
        }
        "zstd" | "compress" if !bytes.is_empty() => {
            "the server used a Content-Encoding that was not requested; tell its operator"
        }
        // Browsers ignore other values, such as the `utf-8` that misconfigured servers send.
        _ => return Ok(bytes),
    };
    Err(Error::new(ErrorCode::Network, message))
}

/// Whether the peer closed the connection without TLS `close_notify`.
fn is_unexpected_eof(error: &reqwest::Error) -> bool {
    std::iter::successors(error.source(), |&cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
}

fn decompress_body(bytes: &[u8], encoding: &str, max_bytes: u64) -> Result<Vec<u8>> {
    let decoder: Box<dyn Read> = match encoding {
        "br" => Box::new(brotli_decompressor::Decompressor::new(bytes, BROTLI_BUFFER_BYTES)),
        "deflate" => Box::new(ZlibDecoder::new(bytes)),
        _ => Box::new(MultiGzDecoder::new(bytes)),
    };
    let mut body = Vec::new();
    let result = decoder.take(max_bytes.saturating_add(1)).read_to_end(&mut body);
    match result.map_err(TruncatedBody::Decompression)? as u64 {
        length if length > max_bytes => Err(build_size_error(max_bytes)),
        _ => Ok(body),
    }
}

/// The reason that a body is known to be incomplete.
#[derive(Debug, thiserror::Error)]
enum TruncatedBody {
    #[error("the transfer failed")]
    Transport(#[source] reqwest::Error),
    #[error("decompression failed")]
    Decompression(#[source] io::Error),
    #[error("a sandboxed program received an incomplete body")]
    Sandboxed,
}

impl ErrorSource for TruncatedBody {
    fn to_log_text(&self) -> String {
        match self {
            Self::Transport(source) => format!("{self}: {}", source.to_log_text()),
            Self::Decompression(source) => format!("{self}: {}", source.to_log_text()),
            Self::Sandboxed => self.to_string(),
        }
    }
}

impl From<TruncatedBody> for Error {
    fn from(source: TruncatedBody) -> Self {
        Self::new(ErrorCode::Network, "the response body is truncated or corrupt; try again")
            .with_source(source)
    }
}

/// Whether `error` reports a body that is known to be incomplete.
pub fn is_truncation_error(error: &Error) -> bool {
    error.downcast_source::<TruncatedBody>().is_some()
}

/// Returns the error for an incomplete body that a sandboxed program downloaded.
pub fn build_truncation_error() -> Error {
    TruncatedBody::Sandboxed.into()
}

fn build_size_error(max_bytes: u64) -> Error {
    Error::new(
        ErrorCode::TooLarge,
        format!("the response body exceeds its limit of {max_bytes} bytes"),
    )
}
