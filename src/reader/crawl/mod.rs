//! Crawls the visible links within a site, breadth first.

mod finished;
mod scope;
mod site_policy;
mod sitemap;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::RemoteHandle;
use url::Url;

use super::{FetchResult, Reader};
use crate::fetch::{Caller, FetchTarget, Request};
use crate::{Error, ErrorCode, Result, net};
use scope::CrawlScope;
use site_policy::SitePolicy;

pub use crate::model::crawl_stats::CrawlStats;
pub use finished::MergedPages;

/// How many URLs may be fetched for each of `max_pages`: duplicates and redirects yield no page.
const MAX_ATTEMPTS_PER_PAGE: usize = 4;

/// The backoff after HTTP status 429.
const RATE_LIMIT_BACKOFF: Duration = Duration::from_secs(5);

/// The parameters of a crawl.
#[derive(Debug, Clone, Default)]
pub struct CrawlRequest {
    /// The request for the start page, and the template for every other page.
    pub start: Request,
    /// The maximum link depth from the start page. Defaults to `crawl.depth`.
    pub depth: Option<usize>,
    /// Defaults to `crawl.max_pages`.
    pub max_pages: Option<usize>,
    /// If not empty, only links that match one of these patterns are followed.
    pub include: Vec<String>,
    /// Links that match one of these patterns are not followed.
    pub exclude: Vec<String>,
    /// Whether the pages in the site's sitemaps count as links of the start page.
    pub sitemap: bool,
}

/// One page that a crawl fetched or failed to fetch.
#[derive(Debug)]
pub struct CrawledPage {
    /// Page-controlled, so a model may see it only inside an envelope.
    pub url: Url,
    /// The number of links between the start page and this page.
    pub depth: usize,
    /// The outcome of the page's fetch.
    pub fetch_result: Result<Arc<FetchResult>>,
}

/// A running crawl. It retains no returned page, and dropping it ends all of its sandboxes.
pub struct Crawler {
    reader: Reader,
    request_template: Request,
    scope: CrawlScope,
    site_policy: Arc<SitePolicy>,
    max_depth: usize,
    max_pages: usize,
    /// The start page, then an error for each sitemap that could not be read completely.
    ready_pages: VecDeque<CrawledPage>,
    frontier: VecDeque<(Url, usize)>,
    /// The running loads in discovery order, so that the order of pages is deterministic.
    running_loads: VecDeque<RemoteHandle<CrawledPage>>,
    remaining_attempts: usize,
    discovered_keys: HashSet<u64>,
    /// Hashes of the final URLs and the texts of the returned pages.
    returned_hashes: HashSet<u64>,
    stats: CrawlStats,
}

impl Reader {
    /// Fetches the start page. Fails if that fetch fails or robots.txt disallows it.
    pub async fn crawl(&self, request: CrawlRequest) -> Result<Crawler> {
        let (context, settings) = (&self.context, &self.profile().crawl);
        let CrawlRequest { start, depth, max_pages, include, exclude, sitemap } = request;
        let page_limit =
            if start.caller == Caller::Model { settings.model_pages } else { usize::MAX };
        let max_pages = max_pages.unwrap_or(settings.max_pages).min(page_limit);
        let (FetchTarget::Url(url_input), 1..) = (&start.target, max_pages) else {
            return Err(Error::new(
                ErrorCode::InvalidArgument,
                "a crawl needs a URL and a page limit of at least 1",
            ));
        };
        self.check_request_for_secrets(&start).await?;
        let url = net::parse_url(url_input, &self.profile().limits)?;
        let mut scope = CrawlScope::new(url.clone(), &include, &exclude)?;
        let mut site_policy = SitePolicy::load(context, &url).await?;
        if !site_policy.is_allowed(&url) {
            return Err(SitePolicy::create_disallowed_error());
        }
        let fetch_result =
            self.fetch_with_rate_limit(start.clone(), &url, site_policy.delay).await?;
        scope.start_url = fetch_result.document.url.clone();
        if scope.start_url.origin() != url.origin() {
            site_policy = SitePolicy::load(context, &scope.start_url).await?;
        }
        let mut crawler = Crawler {
            reader: self.clone(),
            request_template: Request { deadline: None, ..start.clone() },
            scope,
            site_policy: Arc::new(site_policy),
            max_depth: depth.unwrap_or(settings.depth),
            max_pages,
            ready_pages: VecDeque::new(),
            frontier: VecDeque::new(),
            running_loads: VecDeque::new(),
            remaining_attempts: max_pages.saturating_mul(MAX_ATTEMPTS_PER_PAGE),
            discovered_keys: HashSet::from([scope::hash_url(&url)]),
            returned_hashes: HashSet::new(),
            stats: CrawlStats::default(),
        };
        let start_page =
            crawler.process_page(CrawledPage { url, depth: 0, fetch_result: Ok(fetch_result) });
        crawler.ready_pages.push_back(start_page.ok_or_else(SitePolicy::create_disallowed_error)?);
        if sitemap {
            let sitemaps =
                tokio::time::timeout(start.get_remaining_time(), crawler.enqueue_sitemap_pages());
            if sitemaps.await.is_err() {
                crawler.stats.has_sitemap_timeout = true;
            }
        }
        Ok(crawler)
    }

    async fn fetch_with_rate_limit(
        &self,
        request: Request,
        url: &Url,
        delay: Duration,
    ) -> Result<Arc<FetchResult>> {
        let rate_limiter = &self.context.rate_limiter;
        if self.cache.get(&request).is_none() {
            rate_limiter.wait_for_permit(url, delay).await;
        }
        let fetch_result = self.fetch_page(request.clone()).await?;
        if fetch_result.document.status != 429 {
            return Ok(fetch_result);
        }
        rate_limiter.start_backoff(url, RATE_LIMIT_BACKOFF);
        rate_limiter.wait_for_permit(url, delay).await;
        self.fetch_page(Request { allow_stale: false, ..request }).await
    }
}

impl Crawler {
    /// Returns the next page or failure. Cancellation-safe: dropping the future loses no page.
    pub async fn next(&mut self) -> Option<CrawledPage> {
        let mut page = self.ready_pages.pop_front();
        while page.is_none() {
            self.start_queued_loads();
            let crawled_page = self.running_loads.front_mut()?.await;
            self.running_loads.pop_front();
            page = self.process_page(crawled_page);
        }
        self.start_queued_loads();
        page
    }

    /// Cancels the running loads, and returns the pages that had finished behind them.
    pub fn take_finished_pages(&mut self) -> Vec<CrawledPage> {
        let mut pages = Vec::new();
        for load in std::mem::take(&mut self.running_loads) {
            match load.now_or_never() {
                Some(crawled_page) => pages.extend(self.process_page(crawled_page)),
                None => self.stats.pending_count += 1,
            }
        }
        pages
    }

    /// Returns the statistics of the crawl so far.
    pub fn stats(&self) -> CrawlStats {
        let pending_count =
            self.stats.pending_count + self.frontier.len() + self.running_loads.len();
        CrawlStats { pending_count, ..self.stats }
    }

    /// Returns the total number of results, estimated from the URLs discovered so far.
    pub fn estimate_result_count(&self) -> usize {
        let page_count =
            self.stats.count_returned_results() + self.frontier.len() + self.running_loads.len();
        self.max_pages.min(page_count) + self.stats.sitemap_error_count
    }

    fn start_queued_loads(&mut self) {
        let max_running = self
            .reader
            .profile()
            .limits
            .parallel
            .min(self.max_pages - self.stats.count_returned_results());
        while self.running_loads.len() < max_running
            && let Some((url, depth)) = self.frontier.pop_front()
        {
            let request = Request {
                target: FetchTarget::Url(url.to_string()),
                ..self.request_template.clone()
            };
            let (reader, delay) = (self.reader.clone(), self.site_policy.delay);
            let (task, handle) = async move {
                let fetch_result = reader.fetch_with_rate_limit(request, &url, delay).await;
                CrawledPage { url, depth, fetch_result }
            }
            .remote_handle();
            tokio::spawn(task);
            self.running_loads.push_back(handle);
        }
    }

    /// Counts `page` in the statistics and enqueues its links. Returns `None` if it is out of
    /// scope, disallowed or a duplicate.
    fn process_page(&mut self, page: CrawledPage) -> Option<CrawledPage> {
        let Ok(fetch_result) = &page.fetch_result else {
            self.stats.failed_count += 1;
            return Some(page);
        };
        let (document, is_success) = (&fetch_result.document, fetch_result.document.status < 400);
        if !self.scope.contains(&document.url) {
            self.stats.offsite_count += 1;
            return None;
        }
        if !self.site_policy.is_allowed(&document.url) {
            self.stats.disallowed_count += 1;
            return None;
        }
        let key = scope::hash_url(&document.url);
        self.discovered_keys.insert(key);
        if is_success && page.depth < self.max_depth {
            document.links.iter().for_each(|link| self.enqueue_link(link, page.depth + 1));
        } else if is_success {
            let mut followed_urls =
                document.links.iter().filter_map(|link| self.scope.resolve_link(link));
            self.stats.has_deeper_links |= followed_urls.any(|url| {
                !self.discovered_keys.contains(&scope::hash_url(&url))
                    && self.site_policy.is_allowed(&url)
            });
        }
        self.stats.partial_page_count += usize::from(document.is_partial());
        let is_new = self.returned_hashes.insert(key)
            && (!is_success
                || self
                    .returned_hashes
                    .insert(scope::compute_hash(fetch_result.text.expose_untrusted())));
        *if is_new { &mut self.stats.fetched_count } else { &mut self.stats.duplicate_count } += 1;
        is_new.then_some(page)
    }

    fn enqueue_link(&mut self, link: &Url, depth: usize) {
        let Some(url) = self.scope.resolve_link(link) else { return };
        let key = scope::hash_url(&url);
        if self.discovered_keys.contains(&key) {
            return;
        }
        // No further URL is stored, so that a site cannot make the crawl's memory grow without
        // bound.
        if self.remaining_attempts == 0 {
            self.stats.has_overflowed = true;
            return;
        }
        self.discovered_keys.insert(key);
        if self.site_policy.is_allowed(&url) {
            self.remaining_attempts -= 1;
            self.frontier.push_back((url, depth));
        } else {
            self.stats.disallowed_count += 1;
        }
    }

    async fn enqueue_sitemap_pages(&mut self) {
        let (site_policy, reader) = (self.site_policy.clone(), self.reader.clone());
        let add_page = |url: Url| {
            self.enqueue_link(&url, 1);
            !self.stats.has_overflowed
        };
        let report = site_policy.read_sitemaps(&reader.context, add_page).await;
        self.stats.is_sitemap_missing = !report.has_pages && report.errors.is_empty();
        self.stats.sitemap_error_count = report.errors.len();
        self.stats.has_unread_sitemaps = report.is_over_limit;
        let errors = report.errors.into_iter();
        self.ready_pages.extend(errors.map(|(url, error)| CrawledPage {
            url,
            depth: 0,
            fetch_result: Err(error),
        }));
    }
}
