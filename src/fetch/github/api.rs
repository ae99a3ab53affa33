//! A client for GitHub's REST API, scoped to one repository.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use url::Url;

use super::GitHubResource;
use super::token::TokenAuthorization;
use crate::fetch::FetchContext;
use crate::fetch::service::parse_retry_delay;
use crate::net::{HttpRequest, HttpResponse};
use crate::{Error, ErrorCode, Result};

pub const JSON_MEDIA_TYPE: &str = "application/vnd.github+json";

/// Each page has up to 100 items.
const MAX_PAGE_COUNT: usize = 100;

pub struct GitHubApi<'a> {
    pub context: &'a FetchContext,
    pub resource: &'a GitHubResource,
    pub authorization: OnceCell<Result<Option<TokenAuthorization>>>,
    is_token_rejected: AtomicBool,
}

/// The items of a paginated list, and the error that truncated it, if any.
pub struct PaginatedList<T> {
    pub items: Vec<T>,
    pub truncation_error: Option<Error>,
}

impl<'a> GitHubApi<'a> {
    pub fn new(context: &'a FetchContext, resource: &'a GitHubResource) -> Self {
        Self { context, resource, authorization: OnceCell::new(), is_token_rejected: false.into() }
    }

    pub fn is_token_rejected(&self) -> bool {
        self.is_token_rejected.load(Ordering::Relaxed)
    }

    /// Makes all later API requests anonymous.
    pub fn mark_token_rejected(&self) {
        self.is_token_rejected.store(true, Ordering::Relaxed);
    }

    /// Returns the API URL of `path` under the repository. Each segment is percent-encoded.
    pub fn build_api_url(&self, path: &[&str]) -> Result<Url> {
        let segments = [&["repos", &self.resource.owner, &self.resource.name], path].concat();
        self.context.profile.endpoints.build_url("github_api", &segments)
    }

    /// Returns the web URL of `path` under the repository.
    pub fn build_web_url(&self, path: &str) -> Result<Url> {
        let mut segments = vec![self.resource.owner.as_str(), &self.resource.name];
        segments.extend(path.split('/').filter(|segment| !segment.is_empty()));
        self.context.profile.endpoints.build_url("github", &segments)
    }

    /// Returns the repository's git URL.
    pub fn get_remote_url(&self) -> Result<Url> {
        let mut url = self.build_web_url("")?;
        url.set_path(&format!("{}.git", url.path()));
        Ok(url)
    }

    /// Returns `None` if GitHub reports the resource as missing, as it also does for a private one.
    pub async fn get_response(&self, url: Url, accept: &str) -> Result<Option<HttpResponse>> {
        let response = match self.get_authenticated(&url, accept).await? {
            Some(response) => response,
            None => self.send_get(url, accept, None).await?,
        };
        check_rate_limit(&response, self.context.profile.keys.get("github").is_some())?;
        match response.status {
            200 => Ok(Some(response)),
            404 | 409 | 410 | 422 => Ok(None),
            status => Err(Error::new(
                ErrorCode::Network,
                format!("GitHub's API returned HTTP {status}; retry later"),
            )),
        }
    }

    /// Returns the response to a request with the token, or `None` if it must be sent without.
    async fn get_authenticated(&self, url: &Url, accept: &str) -> Result<Option<HttpResponse>> {
        let Some(authorization) = self.get_authorization().await? else { return Ok(None) };
        if *url == self.build_api_url(&[])? {
            return Ok(Some(authorization.repository_response.clone()));
        }
        let response = self.send_get(url.clone(), accept, Some(&authorization.token)).await?;
        if response.url != *url
            && !authorization.covers_redirect(&response.url)
            && !self.context.profile.github.allows_all_private()
        {
            return Ok(None);
        }
        check_rate_limit(&response, true)?;
        if matches!(response.status, 401 | 403) {
            self.mark_token_rejected();
            return Ok(None);
        }
        Ok(Some(response))
    }

    pub async fn send_get(
        &self,
        url: Url,
        accept: &str,
        token: Option<&str>,
    ) -> Result<HttpResponse> {
        let mut request = HttpRequest::get(url)
            .header("accept", accept)
            .header("x-github-api-version", "2022-11-28");
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        self.context.network_policy.service_client().send(request).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self, url: Url) -> Result<Option<T>> {
        self.get_response(url, JSON_MEDIA_TYPE).await?.as_ref().map(parse_json).transpose()
    }

    pub async fn get_list<T: DeserializeOwned>(&self, path: &[&str]) -> PaginatedList<T> {
        let mut items = Vec::new();
        let truncation_error = self.fetch_all_pages(path, &mut items).await.err();
        PaginatedList { items, truncation_error }
    }

    async fn fetch_all_pages<T: DeserializeOwned>(
        &self,
        path: &[&str],
        items: &mut Vec<T>,
    ) -> Result<()> {
        let mut url = self.build_api_url(path)?;
        url.query_pairs_mut().append_pair("per_page", "100");
        let origin = url.origin();
        for _ in 0..MAX_PAGE_COUNT {
            let build_not_found_error =
                || Error::new(ErrorCode::NoMatch, "GitHub's API did not find the list");
            let response =
                self.get_response(url, JSON_MEDIA_TYPE).await?.ok_or_else(build_not_found_error)?;
            items.extend(parse_json::<Vec<T>>(&response)?);
            let Some(next_url) = get_next_page_url(&response) else { return Ok(()) };
            // The token is sent with every page request, so `next_url` must have the same origin.
            url = Some(next_url)
                .filter(|next_url| next_url.origin() == origin)
                .ok_or_else(build_unrecognized_response_error)?;
        }
        Err(Error::new(
            ErrorCode::TooLarge,
            format!("the list has more than {MAX_PAGE_COUNT} pages"),
        ))
    }
}

/// Fails with [`ErrorCode::RateLimited`] if `response` reports a primary or secondary rate limit.
pub fn check_rate_limit(response: &HttpResponse, has_token: bool) -> Result<()> {
    if !matches!(response.status, 403 | 429) {
        return Ok(());
    }
    let delay = parse_retry_delay(response);
    let body = response.text().to_lowercase();
    let mentions_limit = body.contains("rate limit") || body.contains("abuse detection");
    if response.status == 403 && delay.is_none() && !mentions_limit {
        return Ok(());
    }
    let minutes = delay.map_or(1, |delay| delay.as_secs().div_ceil(60).max(1));
    let remedy = match has_token {
        true => "",
        false => ", or set GITHUB_TOKEN, which raises it from 60 requests an hour to 5,000",
    };
    let message = format!("GitHub's API rate limit is exceeded; retry in {minutes} min{remedy}");
    Err(Error::new(ErrorCode::RateLimited, message))
}

fn parse_json<T: DeserializeOwned>(response: &HttpResponse) -> Result<T> {
    serde_json::from_slice(&response.body)
        .map_err(|source| build_unrecognized_response_error().with_source(source))
}

pub fn build_unrecognized_response_error() -> Error {
    Error::new(
        ErrorCode::Network,
        "GitHub's response has an unexpected format; check `endpoints.github_api`",
    )
}

fn get_next_page_url(response: &HttpResponse) -> Option<Url> {
    let links = response.get_header("link")?.split('<').filter_map(|link| link.split_once('>'));
    let (target, _) =
        links.into_iter().find(|(_, parameters)| parameters.contains("rel=\"next\""))?;
    response.url.join(target).ok()
}
