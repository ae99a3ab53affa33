//! Downloads site metadata files, such as robots.txt and sitemaps, with a browser fallback.

use url::Url;

use super::{Caller, ContentMode, FetchContext, LoadTarget, LoadedContent, Request, page};
use crate::net::{self, HttpClient};
use crate::{ErrorCode, Result};

/// A complete response, of any status. The site controls all of it.
pub struct SiteFile {
    /// The final URL, after redirects.
    pub url: Url,
    pub status: u16,
    pub body: Vec<u8>,
}

/// Downloads `url` with `client`, or with the browser if the site serves only browsers: it may need
/// a cipher suite, a cookie or a `User-Agent` that `client` lacks.
///
/// The browser authorizes its URL afresh, which could open `allow_private`, so it is used only for
/// the origin of `site_url`, whose pages it loads anyway. It never retries a denial.
pub async fn download_site_file(
    context: &FetchContext,
    client: &HttpClient,
    site_url: &Url,
    url: Url,
    max_bytes: u64,
) -> Result<SiteFile> {
    let result = client.send(net::HttpRequest::get(url.clone()).max_bytes(max_bytes)).await;
    let result = result.map(|response| SiteFile {
        url: response.url,
        status: response.status,
        body: response.body,
    });
    if url.origin() != site_url.origin() {
        return result;
    }
    match result {
        Ok(file) if matches!(file.status, 403 | 406) => {
            Ok(download_with_browser(context, url).await.unwrap_or(file))
        }
        Err(error)
            if matches!(error.code, ErrorCode::Tls | ErrorCode::Network)
                && !net::is_truncation_error(&error) =>
        {
            download_with_browser(context, url).await
        }
        result => result,
    }
}

async fn download_with_browser(context: &FetchContext, url: Url) -> Result<SiteFile> {
    // The source goes to a parser and never to a model, so `page.allow_source` does not apply.
    let request =
        Request { mode: ContentMode::Raw, caller: Caller::User, ..Request::url(url.as_str()) };
    match Box::pin(page::fetch_page(context, &request, LoadTarget::Url(url))).await? {
        LoadedContent::Bytes(download) => {
            Ok(SiteFile { url: download.url, status: download.status, body: download.bytes })
        }
        LoadedContent::Page(document) if document.is_partial() && document.status < 300 => {
            Err(net::build_truncation_error())
        }
        LoadedContent::Page(document) => {
            let body = document.source.unwrap_or_default().into_bytes();
            Ok(SiteFile { url: document.url, status: document.status, body })
        }
    }
}
