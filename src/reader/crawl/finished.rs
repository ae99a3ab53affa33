//! Runs a crawl until a timeout, and merges the start of every page into one result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout_at;

use super::{CrawlRequest, CrawledPage};
use crate::fetch::{Document, DocumentBody, Request};
use crate::injection::{self, ScanResult};
use crate::model::notice::{CrawlNotice, Notice};
use crate::model::tree::HiddenCount;
use crate::reader::{DEADLINE_GRACE, FetchResult, Reader, is_near_deadline, truncate_text};
use crate::{Error, ErrorCode, Profile, Result, extract};

/// The prefix of each page's heading line. It is escaped where it occurs in page text.
const PAGE_HEADING_PREFIX: &str = "=== Page";
/// The typical size of the envelope and its notices.
const ENVELOPE_OVERHEAD_BYTES: usize = 700;
/// The typical size of the lines around one page, excluding its URL.
const HEADING_OVERHEAD_BYTES: usize = 110;
const MAX_URL_BYTES: usize = 500;

/// The pages and notices of a finished crawl.
pub struct FinishedCrawl {
    start_request: Request,
    /// The first page succeeded; the others may have failed.
    pages: Vec<CrawledPage>,
    notices: Vec<Notice>,
    pub has_timed_out: bool,
    start_time: Instant,
}

/// The pages of a crawl as one result.
pub struct MergedPages {
    pub fetch_result: Arc<FetchResult>,
    /// Whether any page was cut to fit the size limit.
    pub is_truncated: bool,
}

impl Reader {
    /// Crawls until `timeout`, and returns the pages read so far. Fails if the start page fails.
    pub async fn crawl_with_timeout(
        &self,
        mut request: CrawlRequest,
        timeout: Duration,
    ) -> Result<FinishedCrawl> {
        let (start_time, profile, start_request) =
            (Instant::now(), self.profile(), request.start.clone());
        let deadline = start_time + timeout;
        request.start.deadline = Some(deadline);
        let (mut notices, max_pages) = (Vec::new(), profile.crawl.model_pages);
        if request.max_pages > Some(max_pages) {
            notices.push(CrawlNotice::PageLimit { max_pages });
        }
        let first_request = request.start.clone();
        let mut crawler =
            match timeout_at((deadline + DEADLINE_GRACE).into(), self.crawl(request)).await {
                Ok(Ok(crawler)) => crawler,
                Ok(Err(error))
                    if error.code != ErrorCode::Timeout
                        || !is_near_deadline(&first_request, timeout) =>
                {
                    return Err(error);
                }
                _ => {
                    let message =
                        "the start page timed out; try web_fetch, or raise `mcp.crawl_seconds`";
                    return Err(Error::new(ErrorCode::Timeout, message));
                }
            };
        let mut pages = Vec::from_iter(crawler.next().await);
        let has_timed_out = loop {
            match timeout_at(deadline.into(), crawler.next()).await {
                Ok(Some(page)) => pages.push(page),
                Ok(None) => break Instant::now() >= deadline,
                Err(_) => break true,
            }
        };
        pages.extend(crawler.take_finished_pages());
        notices.push(CrawlNotice::Summary(crawler.stats()));
        if has_timed_out {
            notices.push(CrawlNotice::Timeout { bypasses_cache: start_request.no_cache });
        }
        let cache_ages: Vec<_> = pages.iter().filter_map(get_cache_age).collect();
        if let Some(oldest) = cache_ages.iter().max() {
            let (page_count, max_age_seconds) = (cache_ages.len(), oldest.as_secs());
            notices.push(CrawlNotice::CachedPages { page_count, max_age_seconds });
        }
        let notices = notices.into_iter().map(Notice::Crawl).collect();
        Ok(FinishedCrawl { start_request, pages, notices, has_timed_out, start_time })
    }
}

impl FinishedCrawl {
    /// Returns the number of pages, including those that failed.
    pub fn count_pages(&self) -> usize {
        self.pages.len()
    }

    pub fn has_cached_pages(&self) -> bool {
        self.pages.iter().any(|page| get_cache_age(page).is_some())
    }

    /// Merges the pages into one result of at most `max_chars` and `max_bytes`. Each page gets an
    /// equal share, and what short pages leave unused goes to the long ones.
    pub fn merge_pages(
        &self,
        max_chars: Option<usize>,
        max_bytes: Option<usize>,
        profile: &Profile,
    ) -> MergedPages {
        let iter_results = || self.pages.iter().filter_map(|page| page.fetch_result.as_ref().ok());
        let heading_bytes: usize = self.pages.iter().map(estimate_heading_bytes).sum();
        let get_page_limit = |budget: usize, measure: fn(&str) -> usize| {
            let sizes = iter_results().map(|page| measure(page.text.expose_untrusted())).collect();
            compute_page_limit(sizes, budget.saturating_sub(heading_bytes))
        };
        let max_chars = max_chars.map(|budget| get_page_limit(budget, |text| text.chars().count()));
        let max_bytes = max_bytes
            .map(|budget| get_page_limit(budget.saturating_sub(ENVELOPE_OVERHEAD_BYTES), str::len));
        let (sections, truncation_flags): (Vec<_>, Vec<_>) = (1..)
            .zip(&self.pages)
            .map(|(number, page)| format_section(number, page, max_chars, max_bytes))
            .unzip();

        let body = DocumentBody::Text(sections.join("\n\n"));
        let mut document = Document::new("crawl", self.pages[0].url.clone(), body);
        document.status = iter_results().next().map_or(0, |first| first.document.status);
        document.notices.clone_from(&self.notices);
        let is_truncated = truncation_flags.contains(&true);
        document.notices.extend(is_truncated.then(|| CrawlNotice::TruncatedPages.into()));
        for page in iter_results() {
            document.network.connection_count += page.document.network.connection_count;
            document.network.transferred_bytes += page.document.network.transferred_bytes;
            document.network.denied_count += page.document.network.denied_count;
        }
        let hidden: Vec<_> =
            iter_results().flat_map(|page| page.document.hidden_text.clone()).collect();
        let fetch_result =
            FetchResult::new(self.start_request.clone(), document, profile, self.start_time);
        let urls: Vec<_> = self.pages.iter().map(|page| page.url.as_str()).collect();
        let url_scan = injection::scan_text(&urls.join("\n\n"), &[]);
        let scan = iter_results().map(|page| &page.scan).fold(url_scan, ScanResult::merge);
        let hidden = HiddenCount::from_runs(&hidden);
        MergedPages {
            fetch_result: Arc::new(FetchResult { scan, hidden, ..fetch_result }),
            is_truncated,
        }
    }
}

fn get_cache_age(page: &CrawledPage) -> Option<Duration> {
    page.fetch_result.as_ref().ok()?.get_cache_age()
}

fn collect_notices(page: &CrawledPage) -> Vec<Notice> {
    let notices =
        page.fetch_result.iter().flat_map(|fetch_result| fetch_result.document.notices.clone());
    notices
        .chain(
            get_cache_age(page)
                .map(|age| CrawlNotice::CachedPage { age_seconds: age.as_secs() }.into()),
        )
        .collect()
}

fn estimate_heading_bytes(page: &CrawledPage) -> usize {
    HEADING_OVERHEAD_BYTES
        + page.url.as_str().len().min(MAX_URL_BYTES)
        + collect_notices(page).iter().map(|notice| notice.to_string().len() + 1).sum::<usize>()
}

/// Returns `page` under its heading, and whether it was truncated.
fn format_section(
    number: usize,
    page: &CrawledPage,
    max_chars: Option<usize>,
    max_bytes: Option<usize>,
) -> (String, bool) {
    let mut lines = vec![format!(
        "{PAGE_HEADING_PREFIX} {number}: <{}>",
        truncate_text(page.url.as_str(), MAX_URL_BYTES)
    )];
    let part = page.fetch_result.as_ref().map_err(Error::clone).and_then(|fetch_result| {
        lines.extend(collect_notices(page).iter().map(Notice::to_string));
        extract::get_chunk(fetch_result.text.expose_untrusted(), 0, max_chars, max_bytes)
    });
    match &part {
        Ok(part) => {
            lines.push(
                format!("\n{}", part.text.trim_end())
                    .replace(PAGE_HEADING_PREFIX, &PAGE_HEADING_PREFIX.replace(' ', "\\ ")),
            );
            lines.extend(
                part.next_offset.map(|next_offset| format!("\n[Cut here: offset={next_offset}]")),
            );
        }
        Err(error) => lines.push(format!("Not read: {}", error.code.to_name())),
    }
    (lines.join("\n"), part.is_ok_and(|part| part.next_offset.is_some()))
}

/// Returns the largest per-page limit at which the sum of the truncated `sizes` fits in `budget`.
fn compute_page_limit(mut sizes: Vec<usize>, mut budget: usize) -> usize {
    sizes.sort_unstable();
    for (index, &size) in sizes.iter().enumerate() {
        let share = budget / (sizes.len() - index);
        if size > share {
            return share;
        }
        budget -= size;
    }
    usize::MAX
}
