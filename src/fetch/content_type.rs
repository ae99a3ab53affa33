//! Classifies a download by its leading bytes and its media type.

use encoding_rs::Encoding;

use super::Download;
pub use crate::browser::starts_like_html;

/// The number of bytes that a browser inspects to distinguish text from binary.
const MAX_SNIFFED_BYTES: usize = 1445;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ContentKind {
    Text,
    /// HTML or SVG that no browser rendered, such as piped input. Web content is always rendered.
    Markup,
    Pdf,
    Image,
    Other,
}

impl ContentKind {
    pub fn from_download(download: &Download) -> Self {
        let media_type = download.get_media_type();
        let leading_bytes = &download.bytes[..download.bytes.len().min(MAX_SNIFFED_BYTES)];
        let is_untyped = media_type.is_empty() || media_type.ends_with("/octet-stream");
        // UTF-16 text contains zero bytes, so the control-character test does not apply to it.
        let is_text = Encoding::for_bom(leading_bytes).is_some()
            || download.content_type.to_ascii_lowercase().contains("utf-16")
            || !leading_bytes.iter().any(|byte| matches!(byte, 0..=6 | 0x10..=0x19 | 0x1c..=0x1f));
        match media_type.as_str() {
            _ if leading_bytes.is_empty() && !media_type.ends_with("pdf") => Self::Text,
            _ if leading_bytes
                .trim_prefix(b"\xef\xbb\xbf")
                .trim_ascii_start()
                .starts_with(b"%PDF-") =>
            {
                Self::Pdf
            }
            "application/pdf" | "application/x-pdf" if !starts_like_html(leading_bytes) => {
                Self::Pdf
            }
            "text/html" | "application/xhtml+xml" | "image/svg+xml" if is_text => Self::Markup,
            _ if !is_text && image::guess_format(leading_bytes).is_ok() => Self::Image,
            _ if !is_text => Self::Other,
            _ if download.url.scheme().starts_with("http") => Self::Text,
            _ if starts_like_html(leading_bytes)
                && (is_untyped || !media_type.starts_with("text/")) =>
            {
                Self::Markup
            }
            _ => Self::Text,
        }
    }
}
