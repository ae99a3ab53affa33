//! Decodes plain text, Markdown, JSON and XML, which are returned without conversion.

use encoding_rs::Encoding;

use super::{Document, DocumentBody, Download};
use crate::config::Limits;
use crate::model::notice::{MarkupNotice, Notice};
use crate::{Error, ErrorCode, Result, extract};

pub fn parse_text(download: &Download, limits: &Limits) -> Result<Document> {
    let (text, notice) = decode_with_notice(download, limits)?;
    let document = download.to_document("text", DocumentBody::Text(text));
    Ok(Document { notices: Vec::from_iter(notice), ..document })
}

/// Decodes `download` as a browser does: by byte order mark, then by header, then by content.
pub fn decode_text(download: &Download, limits: &Limits) -> Result<String> {
    Ok(decode_with_notice(download, limits)?.0)
}

/// Returns the result of [`decode_text`], and a notice if some bytes were invalid in the encoding.
pub fn decode_with_notice(
    download: &Download,
    limits: &Limits,
) -> Result<(String, Option<Notice>)> {
    let bytes = &download.bytes;
    if bytes.len() as u64 > Limits::megabytes_to_bytes(limits.document_mb) {
        let max_megabytes = limits.document_mb;
        let message = format!("the text exceeds {max_megabytes} MB; raise `limits.document_mb`");
        return Err(Error::new(ErrorCode::TooLarge, message));
    }
    let declared_encoding =
        parse_charset(&download.content_type).or_else(|| parse_xml_encoding(bytes));
    let (text, encoding, is_malformed) =
        declared_encoding.unwrap_or_else(|| extract::detect_encoding(bytes)).decode(bytes);
    let notice =
        is_malformed.then(|| MarkupNotice::InvalidBytes { encoding: encoding.name() }.into());
    Ok((text.into_owned(), notice))
}

fn parse_charset(content_type: &str) -> Option<&'static Encoding> {
    let media_type: mime::Mime = content_type.trim().parse().ok()?;
    Encoding::for_label_no_replacement(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}

fn parse_xml_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let declaration = bytes.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    let (_, rest) = str::from_utf8(declaration).ok()?.split_once("encoding")?;
    let label = rest.split(['"', '\'']).nth(1)?;
    Some(Encoding::for_label_no_replacement(label.as_bytes())?.output_encoding())
}
