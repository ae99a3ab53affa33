//! The statistics of a crawl.

use std::fmt;

/// The counts of a crawl's pages, and the reasons why it may be incomplete.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CrawlStats {
    /// Pages that were fetched and returned.
    pub fetched_count: usize,
    /// Pages whose fetch failed.
    pub failed_count: usize,
    /// Pages that were omitted as duplicates of another.
    pub duplicate_count: usize,
    /// URLs that robots.txt disallows.
    pub disallowed_count: usize,
    /// Pages that redirected to another site.
    pub offsite_count: usize,
    /// URLs that were discovered but not yet fetched.
    pub pending_count: usize,
    /// More URLs were discovered than `pending_count` includes.
    pub has_overflowed: bool,
    /// A sitemap was requested, and none was found.
    pub is_sitemap_missing: bool,
    /// The deadline passed while the sitemaps were being read.
    pub has_sitemap_timeout: bool,
    /// Sitemaps that could not be read completely. They do not count towards `max_pages`.
    pub sitemap_error_count: usize,
    /// The site has more sitemaps than one crawl reads.
    pub has_unread_sitemaps: bool,
    /// Pages that loaded only in part, so that links on them may be missing.
    pub partial_page_count: usize,
    /// A page at the maximum depth links to a page that was not fetched.
    pub has_deeper_links: bool,
}

impl CrawlStats {
    /// Returns how many results the crawl has returned, including failures.
    pub fn count_returned_results(&self) -> usize {
        self.fetched_count + self.failed_count
    }

    /// Whether pages may be missing that the crawl never learned of, and so cannot list as failed.
    pub fn is_incomplete(&self) -> bool {
        self.has_unread_sitemaps
            || self.has_sitemap_timeout
            || self.sitemap_error_count + self.partial_page_count > 0
    }
}

/// The summary contains no site-controlled text.
impl fmt::Display for CrawlStats {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "Read {} page{}",
            self.fetched_count,
            if self.fetched_count == 1 { "" } else { "s" }
        )?;
        for (count, label) in [
            (self.failed_count, "failed"),
            (self.partial_page_count, "loaded only in part, so links may be missing"),
            (self.sitemap_error_count, "of the sitemaps failed, so pages are missing"),
            (self.duplicate_count, "skipped as duplicates"),
            (self.disallowed_count, "disallowed by robots.txt"),
            (self.offsite_count, "redirected to another site"),
            (if self.has_overflowed { 0 } else { self.pending_count }, "more found but not read"),
        ] {
            if count > 0 {
                write!(formatter, "; {count} {label}")?;
            }
        }
        for (applies, text) in [
            (self.has_overflowed, "many more found but not read"),
            (self.has_deeper_links, "links past the depth limit were not followed"),
            (self.has_unread_sitemaps, "the site has too many sitemaps, so pages are missing"),
            (self.has_sitemap_timeout, "a sitemap timed out, so pages are missing"),
            (self.is_sitemap_missing, "no sitemap found"),
        ] {
            if applies {
                write!(formatter, "; {text}")?;
            }
        }
        write!(formatter, ".")
    }
}
