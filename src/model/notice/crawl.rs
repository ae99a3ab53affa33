//! Notices about a crawl whose pages are merged into one result.

use crate::model::crawl_stats::CrawlStats;

/// A notice about a crawl, or about one of its pages.
#[derive(Debug, Clone)]
pub enum CrawlNotice {
    PageLimit { max_pages: usize },
    Summary(CrawlStats),
    Timeout { bypasses_cache: bool },
    CachedPages { page_count: usize, max_age_seconds: u64 },
    CachedPage { age_seconds: u64 },
    TruncatedPages,
}

impl CrawlNotice {
    pub(super) fn implies_partial(&self) -> bool {
        match self {
            Self::Summary(stats) => stats.is_incomplete(),
            _ => matches!(self, Self::Timeout { .. }),
        }
    }

    pub(super) fn to_text(&self) -> String {
        match self {
            Self::PageLimit { max_pages } => {
                format!("One crawl reads at most {max_pages} pages (`crawl.model_pages`).")
            }
            Self::Summary(stats) => stats.to_string(),
            Self::Timeout { bypasses_cache } => {
                let condition = if *bypasses_cache { ", without noCache," } else { "" };
                format!("The crawl timed out; repeat the same call{condition} to read more pages.")
            }
            Self::CachedPages { page_count, max_age_seconds } => format!(
                "Pages from cached copies: {page_count}, the oldest loaded {max_age_seconds} s \
                 ago; noCache=true loads them again."
            ),
            Self::CachedPage { age_seconds } => format!("Cached {age_seconds} s ago."),
            Self::TruncatedPages => {
                "To continue a truncated page from the same copy, call web_fetch with its URL \
                 and the given offset."
                    .into()
            }
        }
    }
}
