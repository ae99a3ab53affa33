//! Sanitizes and scans content that the caller supplies instead of a URL to fetch.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::{FetchResult, Reader};
use crate::config::Limits;
use crate::fetch::{
    self, Caller, ContentMode, Document, DocumentBody, Download, FetchTarget, Request, local_file,
    static_html,
};
use crate::injection::{self, ScanResult};
use crate::{Profile, Result, net};

impl Reader {
    /// Sanitizes, scans and audits `text`, which the caller derived from the page at `url`.
    pub async fn import_text(&self, url: &str, text: String) -> Result<Arc<FetchResult>> {
        let profile = self.context.profile.clone();
        let document = Document::new(
            "answer",
            net::parse_url(url, &profile.limits)?,
            DocumentBody::Text(text),
        );
        let request = Request::url(url);
        let build_result =
            move || Ok(Arc::new(FetchResult::new(request, document, &profile, Instant::now())));
        let fetch_result = fetch::run_blocking(build_result).await?;
        self.audit_findings(url, &fetch_result.scan, &fetch_result.document.hidden_text).await;
        Ok(fetch_result)
    }
}

/// Parses the HTML, XHTML or MHTML at `path`, or on standard input if it is `None`, without a
/// browser. Relative links are resolved against `base_url`, which is validated before reading.
pub fn parse_local_html(
    path: Option<&Path>,
    base_url: Option<&str>,
    mode: ContentMode,
    profile: &Profile,
) -> Result<Arc<FetchResult>> {
    let start_time = Instant::now();
    let base_url = base_url.map(|input| net::parse_url(input, &profile.limits)).transpose()?;
    let mut download = read_local_input(path, &profile.limits)?;
    if !download.content_type.contains("html") {
        download.content_type.clear();
    }
    download.url = base_url.unwrap_or(download.url);
    let target = FetchTarget::File(path.unwrap_or(Path::new("-")).into());
    let request = Request { target, mode, caller: Caller::User, ..Request::default() };
    let document = static_html::parse_document(&download, profile, false)?;
    Ok(Arc::new(FetchResult::new(request, document, profile, start_time)))
}

/// Scans `text` and the messages that its invisible characters encode.
pub fn sanitize_and_scan(text: &str) -> ScanResult {
    let sanitized = injection::sanitize_text(text);
    injection::scan_text(&sanitized.text, &sanitized.hidden_messages)
}

/// Returns `text` without control characters and invisible characters.
pub fn strip_unsafe_characters(text: &str) -> String {
    injection::sanitize_text(text).text
}

/// Sanitizes untrusted `text` and collapses its whitespace, for one line of a terminal.
pub fn to_single_line(text: &str) -> String {
    strip_unsafe_characters(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Reads the file at `path`, or standard input if it is `None`, to its end. Rejects binary content.
pub fn read_local_input(path: Option<&Path>, limits: &Limits) -> Result<Download> {
    let (setting, max_mb) = ("document_mb", limits.document_mb);
    let bytes = match path {
        Some(path) => local_file::read_with_limit(File::open(path), path, setting, max_mb),
        None => local_file::read_with_limit(
            Ok(io::stdin().lock()),
            Path::new("standard input"),
            setting,
            max_mb,
        ),
    };
    let path = path.unwrap_or(Path::new("/dev/stdin"));
    let download = Download::from_local_file(path, local_file::guess_media_type(path), bytes?)?;
    local_file::check_is_text(&download)?;
    Ok(download)
}

/// Returns the messages that the invisible characters of `text` encode.
pub fn decode_hidden_messages(text: &str) -> Vec<String> {
    injection::sanitize_text(text).hidden_messages.into_iter().map(|message| message.text).collect()
}
