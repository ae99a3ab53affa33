//! Runs a search, and adds excerpts of the top results.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use url::Url;

use super::search_response::SearchResponse;
use super::{FetchResult, Reader};
use crate::fetch::{self, Request};
use crate::model::notice::{ExcerptError, Notice, SearchNotice};
use crate::search::{MergedResults, SearchPlan, SearchRequest};
use crate::{Error, ErrorCode, Result, extract};

const MAX_EXCERPT_CHARS: usize = 2000;
/// The timeout for all excerpts together, including queue time.
const EXCERPTS_TIMEOUT: Duration = Duration::from_secs(9);
/// The timeout of one excerpt's page, after which its partial content is used.
const EXCERPT_PAGE_TIMEOUT: Duration = Duration::from_secs(6);
const MIN_HOST_INTERVAL: Duration = Duration::from_secs(1);

impl Reader {
    /// Runs the search. Fails only if `request` is invalid or every engine fails.
    pub async fn search(&self, request: &SearchRequest) -> Result<SearchResponse> {
        self.search_with_timeout(request, Duration::MAX).await
    }

    /// [`search`](Self::search) that omits the excerpts that are not ready after `timeout`.
    pub async fn search_with_timeout(
        &self,
        request: &SearchRequest,
        timeout: Duration,
    ) -> Result<SearchResponse> {
        let start_time = Instant::now();
        let plan = SearchPlan::new(request, self.profile())?;
        self.deny_outbound_secrets(
            "search",
            &[&request.queries[..], &request.domain_filter].concat(),
        )
        .await?;
        super::check_free_descriptors()?;
        let search = tokio::time::timeout(timeout, self.searcher.search(&plan));
        let mut search_results = search.await.map_err(|_| {
            let seconds = timeout.as_secs_f64();
            let message = format!("the search exceeded the call's timeout of {seconds} s; retry");
            Error::new(ErrorCode::Timeout, message)
        })??;
        let excerpt_timeout = timeout.saturating_sub(start_time.elapsed()).min(EXCERPTS_TIMEOUT);
        self.add_excerpts(&mut search_results, plan.inline_count, excerpt_timeout).await;
        let max_bytes = request.max_bytes;
        let response = fetch::run_blocking(move || {
            SearchResponse::new(plan.queries, search_results, max_bytes, start_time)
        })
        .await?;
        let subject = format!("search: {}", response.queries.join("; "));
        self.audit_findings(&subject, &response.scan, &response.merged.hidden_text).await;
        Ok(response)
    }

    async fn add_excerpts(
        &self,
        search_results: &mut MergedResults,
        result_count: usize,
        timeout: Duration,
    ) {
        let top_results = search_results.results.iter().take(result_count);
        let fetches = top_results
            .map(|result| tokio::time::timeout(timeout, self.fetch_result_page(&result.url)));
        let outcomes = join_all(fetches).await;
        for ((number, result), fetch_result) in (1..).zip(&mut search_results.results).zip(outcomes)
        {
            match fetch_result.unwrap_or(Err(ExcerptError::Fetch(ErrorCode::Timeout))) {
                Ok(fetch_result) => {
                    result.excerpt = Some(create_excerpt(fetch_result.text.expose_untrusted()));
                    search_results.hidden_text.extend(fetch_result.iter_withheld_text().cloned());
                    search_results.notices.extend(build_excerpt_notice(number, &fetch_result));
                }
                Err(cause) => {
                    let notice = SearchNotice::MissingExcerpt { result_number: number, cause };
                    search_results.notices.push(notice.into());
                }
            }
        }
    }

    /// Fetches the page of a search result.
    async fn fetch_result_page(
        &self,
        url: &Url,
    ) -> std::result::Result<Arc<FetchResult>, ExcerptError> {
        // An engine supplied `url`, so `network.allow_private` must not apply to it.
        if self.is_private_url(url).await {
            return Err(ExcerptError::PrivateHost);
        }
        let request = Request { timeout: Some(EXCERPT_PAGE_TIMEOUT), ..Request::url(url.as_str()) };
        if self.cache.get(&request).is_none() {
            self.context.rate_limiter.wait_for_permit(url, MIN_HOST_INTERVAL).await;
        }
        let fetch_result =
            self.fetch_page(request).await.map_err(|error| ExcerptError::Fetch(error.code))?;
        match fetch_result.document.status {
            status @ 400.. => Err(ExcerptError::HttpStatus(status)),
            _ if fetch_result.text.expose_untrusted().trim().is_empty() => {
                Err(ExcerptError::NoVisibleText)
            }
            _ => Ok(fetch_result),
        }
    }

    /// Whether `url` is allowed only through `network.allow_private`, or would be if its host
    /// resolved.
    pub(super) async fn is_private_url(&self, url: &Url) -> bool {
        let rules = &self.profile().network.allow_private;
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let port = url.port_or_known_default().unwrap_or_default();
        rules.iter().any(|rule| rule.matches_name(host, port))
            || !rules.is_empty()
                && self
                    .context
                    .network_policy
                    .authorize_url(url)
                    .await
                    .is_ok_and(|permit| permit.allows_private_hosts())
    }
}

fn build_excerpt_notice(result_number: usize, fetch_result: &FetchResult) -> Option<Notice> {
    let notice = match fetch_result.get_cache_age() {
        Some(age) => SearchNotice::CachedExcerpt { result_number, age_seconds: age.as_secs() },
        None if fetch_result.document.is_partial() => {
            SearchNotice::PartialExcerpt { result_number }
        }
        None => return None,
    };
    Some(notice.into())
}

fn create_excerpt(text: &str) -> String {
    let Ok(part) = extract::get_chunk(text, 0, Some(MAX_EXCERPT_CHARS), None) else {
        return String::new();
    };
    let ellipsis = if part.next_offset.is_some() { "\n\n…" } else { "" };
    format!("{}{ellipsis}", part.text.trim())
}
