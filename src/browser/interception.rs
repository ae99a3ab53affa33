//! An intercepted request, and the response to the main frame's own.

use base64::prelude::{BASE64_STANDARD, Engine};
use chromiumoxide_cdp::cdp::browser_protocol::fetch::{FulfillRequestParams, HeaderEntry};
use serde::Deserialize;

use super::page_type::get_page_type;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InterceptedRequest {
    pub request_id: String,
    pub request: RequestSummary,
    pub frame_id: String,
    pub resource_type: String,
    /// Both are absent while the request has not been sent.
    pub response_status_code: Option<u16>,
    pub response_error_reason: Option<String>,
    #[serde(default)]
    pub response_headers: Vec<HeaderEntry>,
}

#[derive(Debug, Deserialize)]
pub struct RequestSummary {
    pub url: String,
    pub method: String,
}

/// The URL, status and headers of a response. All are site-controlled.
#[derive(Debug, Clone, Default)]
pub struct ResponseHead {
    pub url: String,
    pub status: u16,
    pub headers: Vec<(String, String)>,
}

#[derive(Debug, Clone, Default)]
pub struct DocumentResponse {
    pub head: ResponseHead,
    pub body: Vec<u8>,
    /// The deadline passed, or the connection failed, before the end of the body.
    pub is_truncated: bool,
}

impl ResponseHead {
    pub fn header(&self, name: &str) -> Option<&str> {
        let entry = self.headers.iter().rev().find(|(key, _)| key.eq_ignore_ascii_case(name));
        entry.map(|(_, value)| value.as_str())
    }

    /// Returns the values of all headers called `name`, joined by commas.
    pub fn join_headers(&self, name: &str) -> String {
        let matches = self.headers.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        matches.map(|(_, value)| value.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Returns the `Content-Type` that a browser applies, with its parameters: the last of a list.
    pub fn get_content_type(&self) -> String {
        let (list, mut is_quoted) = (self.join_headers("content-type"), false);
        let entries = list.split(|character| {
            is_quoted ^= character == '"';
            character == ',' && !is_quoted
        });
        let is_valid = |entry: &&str| {
            entry.split(';').next().is_some_and(|essence| essence.contains('/')) && *entry != "*/*"
        };
        entries.map(str::trim).filter(is_valid).last().unwrap_or_default().to_owned()
    }

    /// `Transfer-Encoding` overrides the header (RFC 9112, section 6.3).
    pub(super) fn get_content_length(&self) -> Option<u64> {
        let length = self.header("content-length")?.trim().parse().ok();
        length.filter(|_| self.header("transfer-encoding").is_none())
    }

    pub(super) fn media_type(&self) -> String {
        let content_type = self.get_content_type();
        content_type.split([';', ' ', '\t']).next().unwrap_or_default().to_ascii_lowercase()
    }
}

impl DocumentResponse {
    /// Whether this is rendered, rather than returned as text or parsed as a document.
    pub fn is_page(&self) -> bool {
        get_page_type(&self.head.media_type(), &self.head.url, &self.body).is_some()
    }

    /// Whether this is HTML that ends with `</html>`, which a truncated transfer would not.
    pub(super) fn has_closing_html_tag(&self) -> bool {
        let end = self.body.trim_ascii_end().last_chunk::<7>();
        self.head.media_type() == "text/html"
            && end.is_some_and(|end| end.eq_ignore_ascii_case(b"</html>"))
    }

    /// Builds the command that renders this response: decoded, inline and with a page media type.
    pub(super) fn to_fulfill_params(&self, request_id: String) -> FulfillRequestParams {
        let (content_type, media_type) = (self.head.get_content_type(), self.head.media_type());
        let parameters = content_type.find(';').map_or("", |index| &content_type[index..]);
        let content_type = get_page_type(&media_type, &self.head.url, &self.body)
            .filter(|page_type| *page_type != media_type)
            .map(|page_type| format!("{page_type}{parameters}"));
        let removed_names =
            ["content-encoding", "content-length", "content-disposition", "transfer-encoding"];
        let retained_headers = self.head.headers.iter().filter(|(name, _)| {
            let name = name.to_ascii_lowercase();
            !removed_names.contains(&name.as_str())
                && (content_type.is_none() || name != "content-type")
        });
        let mut headers: Vec<_> =
            retained_headers.map(|(name, value)| HeaderEntry::new(name, value)).collect();
        headers.extend(content_type.map(|value| HeaderEntry::new("content-type", value)));
        FulfillRequestParams {
            response_headers: Some(headers),
            response_phrase: Some("OK".into()),
            body: Some(BASE64_STANDARD.encode(&self.body).into()),
            ..FulfillRequestParams::new(request_id, self.head.status)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn media_type_is_the_last_valid_entry_of_a_list() {
        for (header, expected) in [
            ("Text/HTML; charset=gbk", "text/html"),
            ("text/plain, text/html", "text/html"),
            ("text/html, */*, junk", "text/html"),
            ("text/html; name=\"a, text/plain\"", "text/html"),
            ("", ""),
        ] {
            let headers = vec![("Content-Type".into(), header.into())];
            assert_eq!(
                ResponseHead { headers, ..ResponseHead::default() }.media_type(),
                expected,
                "{header}"
            );
        }
    }
}
