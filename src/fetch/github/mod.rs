//! Fetches GitHub repositories, directories, files, issues and pull requests.

mod api;
mod clone_export;
mod code;
mod contents;
mod git;
mod git_object;
mod lfs;
mod minimized;
mod render;
mod resource;
mod thread;
mod token;

use std::time::Instant;

use url::Url;

use super::{Document, DocumentBody, FetchContext, LoadedContent, Request, subprocess};
use crate::model::notice::GitHubNotice;
use crate::{Error, ErrorCode, Result};
use api::GitHubApi;
use resource::{GitHubResource, GitHubResourceKind};

pub use minimized::withhold_minimized_comments;

/// Returns the resource at `url`, or `None` if the browser must load it. That includes the case in
/// which the profile allows GitHub's web site but not its API.
pub fn parse_resource_url(context: &FetchContext, url: &Url) -> Option<GitHubResource> {
    let profile = &context.profile;
    let api_url = profile.endpoints.get("github_api")?;
    let is_api_allowed =
        profile.endpoints.is_set("github_api") || context.network_policy.is_url_allowed(&api_url);
    GitHubResource::from_url(url, &profile.endpoints.get("github")?)
        .filter(|_| profile.github.enabled && is_api_allowed)
}

pub async fn fetch_resource(
    context: &FetchContext,
    request: &Request,
    url: &Url,
    resource: &GitHubResource,
) -> Result<LoadedContent> {
    let (api, start_time) = (GitHubApi::new(context, resource), Instant::now());
    let empty_document = Document::new("github", url.clone(), DocumentBody::Text(String::new()));
    let timeout = request.get_timeout(context.profile.limits.clone_seconds);
    let fetch_future = subprocess::run_with_timeout(timeout, "clone_seconds", async {
        match &resource.kind {
            GitHubResourceKind::Code(location) => {
                code::fetch_code(&api, location, empty_document.clone()).await
            }
            GitHubResourceKind::Thread(number) => {
                thread::fetch_thread(&api, *number, empty_document.clone()).await
            }
        }
    });
    let mut loaded = match fetch_future.await {
        Ok(Some(loaded)) => loaded,
        Ok(None) => {
            let notice = match api.get_git_credentials() {
                Some(_) => GitHubNotice::NotFoundWithToken,
                None => GitHubNotice::NotFound,
            };
            LoadedContent::Page(Box::new(Document {
                status: 404,
                notices: vec![notice.into()],
                ..empty_document
            }))
        }
        Err(error) if error.code == ErrorCode::RateLimited => {
            let timeout =
                request.timeout.map(|timeout| timeout.saturating_sub(start_time.elapsed()));
            let request = Request { timeout, ..request.clone() };
            LoadedContent::Page(Box::new(fetch_web_page(context, &request, url, error).await?))
        }
        Err(error) => return Err(error),
    };
    if let (true, LoadedContent::Page(document)) = (api.is_token_rejected(), &mut loaded) {
        document.add_notice(GitHubNotice::TokenRejected);
    }
    Ok(loaded)
}

/// Reads `url` in the browser, which has no token and is not subject to the API's rate limit.
/// Returns `rate_limit_error` if that fails too.
async fn fetch_web_page(
    context: &FetchContext,
    request: &Request,
    url: &Url,
    rate_limit_error: Error,
) -> Result<Document> {
    let mut page_url = context.profile.endpoints.build_url("github", &[])?;
    page_url.set_path(url.path());
    page_url.set_query(url.query());
    let cause = match Box::pin(super::load::fetch_page(context, request, &page_url)).await {
        Ok(mut document) if document.status < 400 => {
            document.add_notice(GitHubNotice::WebPageFallback(rate_limit_error));
            return Ok(withhold_minimized_comments(context, document));
        }
        Ok(document) => format!("HTTP status {}", document.status),
        Err(error) => error.message,
    };
    let message = format!("{rate_limit_error}. Reading the web page failed too: {cause}");
    Err(Error::new(ErrorCode::RateLimited, message))
}
