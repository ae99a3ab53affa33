//! The request and response types of the HTTP client.

use std::time::Duration;

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use url::Url;

use crate::{Error, ErrorCode, Result};

/// Does not implement `Debug`, because it may contain an API key.
#[derive(Clone)]
#[must_use]
pub struct HttpRequest {
    pub(super) method: Method,
    pub(super) url: Url,
    headers: Vec<(&'static str, String)>,
    pub(super) body: Option<Vec<u8>>,
    pub(super) max_bytes: Option<u64>,
    pub(super) timeout: Option<Duration>,
    pub(super) skips_body: bool,
    /// False for the download of an issuer's certificate, so that such downloads never nest.
    pub(super) downloads_issuers: bool,
    is_same_origin_only: bool,
}

impl HttpRequest {
    pub fn get(url: Url) -> Self {
        Self {
            method: Method::GET,
            url,
            headers: Vec::new(),
            body: None,
            max_bytes: None,
            timeout: None,
            skips_body: false,
            downloads_issuers: true,
            is_same_origin_only: false,
        }
    }

    pub fn post(url: Url, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { method: Method::POST, body: Some(body.into()), ..Self::get(url) }
            .header("content-type", content_type)
    }

    pub fn post_json(url: Url, body: &serde_json::Value) -> Self {
        Self::post(url, "application/json", body.to_string())
    }

    /// Sets a header. Only `Accept`, `Accept-Language` and `User-Agent` follow a cross-origin
    /// redirect.
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Sets the maximum size of the body after decompression. Default: `limits.document_mb`.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// Closes the connection after the response headers. Unlike with `HEAD`, the server responds as
    /// it would to the full request.
    pub fn skip_body(self) -> Self {
        Self { skips_body: true, ..self }
    }

    /// Sets the timeout for the whole request, including redirects and the body. Default:
    /// `limits.page_seconds`.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Makes a cross-origin redirect an error. Use it if the URL contains an API key, which a
    /// redirect might copy.
    pub fn same_origin_only(self) -> Self {
        Self { is_same_origin_only: true, ..self }
    }

    pub(super) fn build_header_map(&self) -> Result<HeaderMap> {
        let mut map = HeaderMap::new();
        for (name, value) in &self.headers {
            let pair = HeaderName::try_from(*name).ok().zip(value.trim().parse().ok());
            let (name, value): (_, HeaderValue) = pair.ok_or_else(|| {
                let message =
                    format!("the value for the {name} header contains a control character");
                Error::new(ErrorCode::InvalidSettings, message)
            })?;
            map.insert(name, value);
        }
        Ok(map)
    }

    /// Converts this request to the one that a redirect with `status` to `location` requires.
    pub(super) fn apply_redirect(&mut self, status: StatusCode, location: Url) -> Result<()> {
        if !matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
            (self.method, self.body) = (Method::GET, None);
            self.headers.retain(|(name, _)| header::CONTENT_TYPE != *name);
        }
        if location.origin() != self.url.origin() {
            if self.is_same_origin_only || self.body.is_some() {
                let message = "the service redirected to another origin, where this request may \
                               not follow; set its new URL under [endpoints]";
                return Err(Error::new(ErrorCode::Network, message));
            }
            let safe_headers = [header::ACCEPT, header::ACCEPT_LANGUAGE, header::USER_AGENT];
            self.headers
                .retain(|(name, _)| safe_headers.iter().any(|safe_header| safe_header == name));
        }
        self.url = location;
        Ok(())
    }
}

/// An HTTP response of any status. All of it is untrusted.
#[derive(Debug, Clone)]
pub struct HttpResponse {
    pub status: u16,
    /// The final URL, after redirects.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl HttpResponse {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Decodes the body as UTF-8.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        encoding_rs::UTF_8.decode(&self.body).0
    }
}
