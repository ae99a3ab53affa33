//! `Reader`, the library's entry point for fetching, crawling and searching.

mod cache;
mod crawl;
mod doctor;
mod fetch_log;
mod fetch_result;
mod json;
mod local_input;
mod paging;
mod response;
mod search;
mod search_fallback;
mod search_response;
mod secret_filter;
mod shared_load;

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tracing::Instrument;

use crate::fetch::{self, FetchContext};
use crate::model::error::catch_panic;
use crate::search::Searcher;
use crate::{Error, ErrorCode, Profile, Result};
use cache::FetchCache;
use shared_load::{LoadResult, PendingLoads};

pub use crate::model::untrusted_text::UntrustedText;
pub use crate::search::{Recency, SearchRequest};
pub use crawl::{CrawlRequest, CrawlStats, CrawledPage, Crawler};
pub use fetch_result::FetchResult;
pub use response::{FetchResponse, View};
pub use search_response::SearchResponse;

// The types in requests and results that the front ends name.
pub(crate) use crate::audit::{AuditEvent, AuditLog, AuditRecord};
pub(crate) use crate::browser::Action;
pub(crate) use crate::document::pdf::PageRanges;
pub(crate) use crate::fetch::{
    Caller, ContentMode, EncodedImage, FetchTarget, ImageFormat, Request, ScreenshotOptions,
};
pub(crate) use crate::injection::{Finding, FindingSource, ScanResult, Severity};
pub(crate) use crate::net::DeniedHost;
pub(crate) use crate::search::MAX_QUERIES;

// The operations that only the front ends use.
pub(crate) use crate::fetch::local_file::build_read_error;
pub(crate) use crate::fetch::run_blocking;
pub(crate) use crate::sandbox::wait_for_all_sandboxes;
pub(crate) use crawl::MergedPages;
pub(crate) use doctor::{CheckState, Diagnosis, DoctorCheck, build_apparmor_profile};
pub(crate) use json::ModelCrawlJson;
pub(crate) use local_input::{
    decode_hidden_messages, parse_local_html, read_local_input, sanitize_and_scan,
    strip_unsafe_characters, to_single_line,
};
pub(crate) use response::{build_error_json, truncate_text, wrap_flagged_spans};

/// The file descriptors needed for one sandbox and the first connections of its page.
const MIN_FREE_DESCRIPTORS: usize = 64;
/// How long extraction and scanning may continue after a request's `deadline`.
pub(crate) const DEADLINE_GRACE: Duration = Duration::from_secs(5);
/// How long before its deadline a route may stop loading, to process what it has.
const MAX_ROUTE_RESERVE: Duration = Duration::from_secs(8);

/// Fetches pages, at most `limits.parallel` at a time. Clones share all state.
#[derive(Clone)]
pub struct Reader {
    context: Arc<FetchContext>,
    fetch_permits: Arc<Semaphore>,
    cache: Arc<FetchCache>,
    pending_loads: Arc<PendingLoads>,
    searcher: Arc<Searcher>,
}

impl Reader {
    /// Creates a reader with the settings in `profile`. It starts no process until the first fetch.
    pub fn new(profile: Profile) -> Self {
        let fetch_permits =
            Semaphore::new(profile.limits.parallel.clamp(1, Semaphore::MAX_PERMITS));
        let fetch_permits = Arc::new(fetch_permits);
        let cache = Arc::new(FetchCache::new(&profile.cache));
        let context = Arc::new(FetchContext::new(Arc::new(profile)));
        let searcher = Arc::new(Searcher::new(context.clone(), fetch_permits.clone()));
        Self { context, fetch_permits, cache, pending_loads: Arc::default(), searcher }
    }

    /// Keeps `browser_count` unused browsers running, until none is requested for `idle_timeout`.
    pub(crate) fn enable_prelaunch(&self, browser_count: usize, idle_timeout: Duration) {
        self.context.browser_pool.enable_prelaunch(browser_count, idle_timeout);
    }

    /// Returns the settings that the reader was created with.
    pub fn profile(&self) -> &Profile {
        &self.context.profile
    }

    /// Fetches, extracts, sanitizes and scans the target of `request`. Dropping the future cancels
    /// the request, and ends its sandbox unless an equal request shares the load.
    pub async fn fetch(&self, request: Request) -> Result<Arc<FetchResult>> {
        self.fetch_for_view(request, None).await
    }

    /// [`fetch`](Self::fetch) for a caller that reads the result in parts, one call for each. A
    /// `view` that continues an earlier call gets that call's copy, and repeats no action.
    pub async fn fetch_for_view(
        &self,
        request: Request,
        view: Option<&View>,
    ) -> Result<Arc<FetchResult>> {
        let request = apply_timeout(request);
        let page_request = Request { search_fallback: false, ..request.clone() };
        let outcome = self.get_or_load(page_request, view).await;
        let remaining_time = request.get_remaining_time();
        timeout(remaining_time, self.apply_search_fallback(request, outcome.clone()))
            .await
            .unwrap_or(outcome)
    }

    /// [`fetch`](Self::fetch) without the search fallback, for URLs that the caller did not supply.
    async fn fetch_page(&self, request: Request) -> Result<Arc<FetchResult>> {
        self.get_or_load(apply_timeout(request), None).await
    }

    /// Waits in the queue, reads the target and writes the audit log, bypassing the cache.
    async fn load_page(&self, request: Request) -> LoadResult {
        let span = fetch_log::create_span(&request, &self.profile().limits);
        self.run_queued_load(request).instrument(span).await
    }

    async fn run_queued_load(&self, request: Request) -> LoadResult {
        let start_time = Instant::now();
        let subject = request.target.to_string();
        let permit = self.acquire_permit(&request).await;
        tracing::debug!(queue_ms = start_time.elapsed().as_millis(), "fetch started");
        let time_budget = request.get_remaining_time();
        let hard_timeout = time_budget.saturating_add(DEADLINE_GRACE);
        let outcome = match permit {
            Ok(_permit) => {
                let load = catch_panic(self.fetch_and_extract(request).boxed());
                timeout(hard_timeout, load).await.unwrap_or_else(|_| {
                    let seconds = time_budget.as_secs_f64();
                    let message =
                        format!("timed out after {seconds:.1} s; retry, or raise the timeout");
                    Err(Error::new(ErrorCode::Timeout, message))
                })
            }
            Err(error) => Err(error),
        };
        fetch_log::log_outcome(&outcome, start_time.elapsed());
        self.audit_fetch(&subject, &outcome).await;
        LoadResult { outcome, time_budget }
    }

    async fn acquire_permit(&self, request: &Request) -> Result<Option<SemaphorePermit<'_>>> {
        let remaining_time = request.get_remaining_time();
        let permit = timeout(remaining_time, self.fetch_permits.acquire()).await.map_err(|_| {
            let (seconds, parallel) =
                (remaining_time.as_secs_f64(), self.profile().limits.parallel);
            let message = format!(
                "not read: timed out after {seconds:.0} s in the fetch queue (`limits.parallel` = \
                 {parallel}); request this URL again, or increase `limits.parallel`"
            );
            Error::new(ErrorCode::Busy, message)
        })?;
        Ok(permit.ok())
    }

    async fn fetch_and_extract(&self, request: Request) -> Result<Arc<FetchResult>> {
        check_free_descriptors()?;
        let _refill_guard = self.context.browser_pool.defer_refill();
        let start_time = Instant::now();
        // A route's future is large, and would otherwise be copied from stack to stack.
        let document = Box::pin(fetch::fetch_document(&self.context, &request)).await?;
        let profile = self.context.profile.clone();
        run_blocking(move || {
            Ok(Arc::new(FetchResult::new(request, document, &profile, start_time)))
        })
        .await
    }
}

/// Converts a model's `timeout`, which includes queue time, to a `deadline`. A user's `timeout`
/// applies to each page separately, from when it leaves the queue.
fn apply_timeout(mut request: Request) -> Request {
    if let Some(timeout) = request.timeout.take_if(|_| request.caller == Caller::Model) {
        request.deadline = Instant::now().checked_add(timeout.min(request.get_remaining_time()));
    }
    request
}

/// Whether so little of the call's `timeout` remains that a route would have stopped loading.
pub(crate) fn is_near_deadline(request: &Request, timeout: Duration) -> bool {
    request.get_remaining_time() <= MAX_ROUTE_RESERVE.min(timeout / 2)
}

/// Fails unless `MIN_FREE_DESCRIPTORS` can be opened. Exhausting them later would look like a site
/// or sandbox failure, or prevent a page's scripts from loading.
fn check_free_descriptors() -> Result<()> {
    let descriptors = File::open("/dev/null").and_then(|file| {
        (0..MIN_FREE_DESCRIPTORS).map(|_| file.try_clone()).collect::<std::io::Result<Vec<_>>>()
    });
    match descriptors.map_err(|cause| cause.raw_os_error()) {
        Err(Some(libc::EMFILE | libc::ENFILE)) => Err(Error::new(
            ErrorCode::Busy,
            "too many files are open; try again, raise `ulimit -n`, or lower `limits.parallel`",
        )),
        _ => Ok(()),
    }
}
