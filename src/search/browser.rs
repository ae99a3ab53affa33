//! Sends an engine's GET request from a sandboxed browser.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use url::Url;

use crate::fetch::{self, Caller, ContentMode, DocumentBody, FetchContext, Request};
use crate::net::HttpResponse;
use crate::{Profile, Result};

/// Loads `url` once `permits` allows another browser, and returns the page's source as a response.
pub(super) async fn load_page(
    context: &FetchContext,
    permits: &Semaphore,
    endpoint_name: &str,
    url: Url,
    timeout: Duration,
) -> Result<HttpResponse> {
    let _permit = permits.acquire().await;
    let endpoint_context =
        context.profile.endpoints.get(endpoint_name).map(|endpoint| {
            FetchContext::new(Arc::new(allow_endpoint(&context.profile, &endpoint)))
        });
    let context = endpoint_context.as_ref().unwrap_or(context);
    let _refill_guard = context.browser_pool.defer_refill();
    // Only a user's request in raw mode returns the source, and it never uses a hosted reader.
    let request = Request {
        mode: ContentMode::Raw,
        caller: Caller::User,
        timeout: Some(timeout),
        ..Request::url(url)
    };
    let document = Box::pin(fetch::fetch_document(context, &request)).await?;
    let body = match (document.source, document.body) {
        (Some(text), _) | (None, DocumentBody::Text(text)) => text.into_bytes(),
        (None, DocumentBody::Tree(_)) => Vec::new(),
    };
    Ok(HttpResponse {
        status: document.status,
        url: document.url,
        headers: Default::default(),
        body,
    })
}

/// Returns `profile` with `endpoint` as its only private host: the user chose that endpoint.
fn allow_endpoint(profile: &Profile, endpoint: &Url) -> Profile {
    let host = endpoint.host_str().unwrap_or_default();
    let port = endpoint.port_or_known_default().unwrap_or_default();
    let mut profile = profile.clone();
    profile.network.allow_private = format!("{host}:{port}").parse().into_iter().collect();
    profile
}
