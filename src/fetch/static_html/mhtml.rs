//! Unpacks MHTML: a page and its resources in one MIME message.

use std::collections::HashMap;

use mailparse::{MailHeaderMap, ParsedMail};
use url::Url;

use crate::fetch::Download;
use crate::model::notice::MarkupNotice;
use crate::{Error, ErrorCode, Result, extract};

pub const MEDIA_TYPE: &str = "multipart/related";

const MAX_HEADER_BYTES: usize = 64 << 10;

pub struct MhtmlArchive {
    /// The root part, without its transfer encoding.
    pub page: Download,
    /// The URL against which the archive's own references resolve.
    pub saved_url: Url,
    /// The CSS parts, by `Content-Location` and by `cid:` URL.
    pub stylesheets: HashMap<Url, String>,
    /// A notice for each kind of content that `page` lacks.
    pub omission_notices: Vec<MarkupNotice>,
}

/// Whether `bytes` start with the headers of a multipart or HTML MIME message.
pub fn has_mime_headers(bytes: &[u8]) -> bool {
    let header_bytes = strip_preamble(&bytes[..bytes.len().min(MAX_HEADER_BYTES)]);
    let Ok((headers, _)) = mailparse::parse_headers(header_bytes) else { return false };
    let is_field_name =
        |name: &[u8]| name.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'<');
    let content_type = headers.get_first_value("Content-Type").unwrap_or_default();
    let media_type = mailparse::parse_content_type(&content_type).mimetype;
    headers.iter().all(|header| is_field_name(header.get_key_raw()))
        && (media_type.starts_with("multipart/") || media_type == "text/html")
}

/// Returns the archive `bytes` with CRLF line endings, the only ones that Chromium accepts.
pub fn normalize_line_endings(bytes: &[u8]) -> Vec<u8> {
    let bytes = strip_preamble(bytes);
    let lines = || bytes.split_inclusive(|&byte| byte == b'\n');
    let declares_binary =
        |line: &[u8]| line.trim_ascii().eq_ignore_ascii_case(b"content-transfer-encoding: binary");
    // In a CRLF archive, an LF in a binary part is data.
    if lines().next().is_some_and(|line| line.ends_with(b"\r\n")) && lines().any(declares_binary) {
        return bytes.into();
    }
    let mut normalized = Vec::with_capacity(bytes.len());
    for line in lines() {
        match line.strip_suffix(b"\n").filter(|content| !content.ends_with(b"\r")) {
            Some(content) => normalized.extend(content.iter().chain(b"\r\n")),
            None => normalized.extend(line),
        }
    }
    normalized
}

fn strip_preamble(bytes: &[u8]) -> &[u8] {
    bytes.trim_prefix("\u{feff}".as_bytes()).trim_ascii_start()
}

impl MhtmlArchive {
    /// Returns `None` if `download` is not a MIME message.
    pub fn parse(download: &Download) -> Result<Option<Self>> {
        if !has_mime_headers(&download.bytes) {
            return Ok(None);
        }
        let bytes = strip_preamble(&download.bytes);
        let message = mailparse::parse_mail(bytes).map_err(|_| create_error("is malformed"))?;
        let is_page = |part: &&ParsedMail| {
            matches!(part.ctype.mimetype.as_str(), "text/html" | "application/xhtml+xml")
        };
        let pages: Vec<_> = message.parts().filter(is_page).collect();
        let start_id = message.ctype.params.get("start");
        let root = pages.iter().find(|part| {
            start_id.is_some() && part.headers.get_first_value("Content-ID").as_ref() == start_id
        });
        let root = root.or(pages.first()).ok_or_else(|| create_error("has no HTML part"))?;

        // An explicit base URL takes precedence over the one in the archive.
        let saved_url = get_urls(root, &download.url).next().filter(|url| url.has_host());
        let url = saved_url.clone().filter(|_| download.url.scheme() == "file");
        let page = Download {
            url: url.unwrap_or_else(|| download.url.clone()),
            content_type: root.headers.get_first_value("Content-Type").unwrap_or_default(),
            bytes: decode_body(root)?,
            ..download.clone()
        };
        let saved_url = saved_url.unwrap_or_else(|| download.url.clone());
        let mut stylesheets = HashMap::new();
        for part in message.parts().filter(|part| part.ctype.mimetype == "text/css") {
            let css = extract::decode_html(&decode_body(part)?);
            stylesheets.extend(get_urls(part, &saved_url).map(|url| (url, css.clone())));
        }

        let mut omission_notices = Vec::new();
        if pages.len() > 1 {
            omission_notices.push(MarkupNotice::UnreadArchiveFrames);
        }
        let terminator = message.ctype.params.get("boundary").map(|text| format!("--{text}--"));
        if terminator.is_some_and(|text| memchr::memmem::rfind(bytes, text.as_bytes()).is_none()) {
            omission_notices.push(MarkupNotice::TruncatedArchive);
        }
        Ok(Some(Self { page, saved_url, stylesheets, omission_notices }))
    }
}

/// Returns the URLs by which a page can refer to `part`.
fn get_urls(part: &ParsedMail, base_url: &Url) -> impl Iterator<Item = Url> {
    let content_id = part.headers.get_first_value("Content-ID");
    let content_id = content_id.map(|id| format!("cid:{}", id.trim_matches(['<', '>', ' '])));
    let location = part.headers.get_first_value("Content-Location");
    location.into_iter().chain(content_id).filter_map(|reference| base_url.join(&reference).ok())
}

fn decode_body(part: &ParsedMail) -> Result<Vec<u8>> {
    part.get_body_raw().map_err(|_| create_error("has a part with invalid transfer encoding"))
}

fn create_error(cause: &str) -> Error {
    let message = format!("the MHTML archive {cause}; save the page again");
    Error::new(ErrorCode::UnsupportedContent, message)
}
