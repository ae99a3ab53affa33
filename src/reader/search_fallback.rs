//! Suggests or runs a search for a page that is gone or blocked.

use std::sync::Arc;
use std::time::Instant;

use url::Url;

use super::{FetchResult, Reader};
use crate::fetch::{self, Document, DocumentBody, FetchTarget, Request};
use crate::model::notice::{FallbackQuery, Notice, SearchNotice};
use crate::search::{SearchPlan, SearchRequest};
use crate::{ErrorCode, Result, net};

impl Reader {
    /// If the page is gone or blocked, returns `outcome` with a suggested search, or, when the
    /// fallback is enabled, the results of that search instead.
    pub(super) async fn apply_search_fallback(
        &self,
        request: Request,
        outcome: Result<Arc<FetchResult>>,
    ) -> Result<Arc<FetchResult>> {
        let Some((url, query)) = self.get_fallback_query(&request, &outcome).await else {
            return outcome;
        };
        let notice = Notice::from(if request.search_fallback || self.profile().search.fallback {
            let status = outcome.as_ref().map_or(0, |fetch_result| fetch_result.document.status);
            match self.run_fallback_search(request, url, status, &query).await {
                Ok(fetch_result) => return Ok(fetch_result),
                Err(error) => SearchNotice::FallbackFailed { query, error },
            }
        } else {
            SearchNotice::FallbackSuggestion { query, caller: request.caller }
        });
        match outcome {
            Ok(mut fetch_result) => {
                Arc::make_mut(&mut fetch_result).document.notices.push(notice);
                Ok(fetch_result)
            }
            Err(mut error) => {
                error.message = format!("{}. {notice}", error.message);
                Err(error)
            }
        }
    }

    /// Returns the URL and the query for a fallback search. There is none after a policy denial,
    /// and none for a private host, whose name must not reach an engine.
    async fn get_fallback_query(
        &self,
        request: &Request,
        outcome: &Result<Arc<FetchResult>>,
    ) -> Option<(Url, FallbackQuery)> {
        let is_unavailable = match outcome {
            Ok(fetch_result) => matches!(fetch_result.document.status, 403 | 404 | 410 | 429 | 451),
            Err(error) => matches!(error.code, ErrorCode::BotChallenge | ErrorCode::Dns),
        };
        let (true, FetchTarget::Url(url_input)) = (is_unavailable, &request.target) else {
            return None;
        };
        let url = net::parse_url(url_input, &self.profile().limits).ok()?;
        let query = FallbackQuery::from_url(&url)?;
        (!self.is_private_url(&url).await).then_some((url, query))
    }

    async fn run_fallback_search(
        &self,
        request: Request,
        url: Url,
        status: u16,
        query: &FallbackQuery,
    ) -> Result<Arc<FetchResult>> {
        let start_time = Instant::now();
        let plan = SearchPlan::new(&SearchRequest::new(query.to_string()), self.profile())?;
        let search_results = self.searcher.search(&plan).await?;
        if search_results.results.is_empty() {
            return Err(crate::Error::new(ErrorCode::NoMatch, "there are no results"));
        }
        let scan = search_results.scan_for_injection();
        let mut document =
            Document::new("search", url, DocumentBody::Text(search_results.to_markdown()));
        let fallback_notice = SearchNotice::FallbackResults(query.clone()).into();
        document.notices = [fallback_notice].into_iter().chain(search_results.notices).collect();
        (document.status, document.non_rendered_text) = (status, search_results.hidden_text);
        let (subject, profile) = (request.target.to_string(), self.context.profile.clone());
        let build_result = move || {
            Ok(Arc::new(FetchResult {
                scan,
                ..FetchResult::new(request, document, &profile, start_time)
            }))
        };
        let outcome = fetch::run_blocking(build_result).await;
        self.audit_fetch(&subject, &outcome).await;
        outcome
    }
}
