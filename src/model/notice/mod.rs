//! The notices that precede the envelope of a result.
//!
//! A model reads them as trusted text, so no variant has a `String` field. They carry numbers,
//! enums and `&'static str`, and three types whose text a site does not control: an
//! [`Error`](super::error::Error), a [`FallbackQuery`], and the path of a saved clone.

mod crawl;
mod fallback_query;
mod github;
mod load_gap;
mod page;
mod pdf;
mod result;
mod search;
mod source;

use std::fmt;

use super::caller::Caller;

pub use crawl::CrawlNotice;
pub use fallback_query::FallbackQuery;
pub use github::GitHubNotice;
pub use load_gap::LoadGap;
pub use page::PageNotice;
pub use pdf::{DAMAGED_FILE_MESSAGE, PageNumbers, PdfNotice};
pub use result::{CallTimeout, ResultNotice};
pub use search::{ExcerptError, SearchNotice};
pub use source::{HostedNotice, MarkupNotice, VideoNotice};

/// One line about a result, grouped by the stage that reports it.
#[derive(Debug, Clone)]
pub enum Notice {
    Result(ResultNotice),
    Page(PageNotice),
    LoadGap(LoadGap, Caller),
    Markup(MarkupNotice),
    Pdf(PdfNotice),
    GitHub(GitHubNotice),
    Video(VideoNotice),
    Hosted(HostedNotice),
    Search(SearchNotice),
    Crawl(CrawlNotice),
}

impl Notice {
    /// Whether a deadline, a limit or an error left out content. A result is `partial` if and only
    /// if this is true of one of its notices.
    pub fn implies_partial(&self) -> bool {
        match self {
            Self::Result(notice) => notice.implies_partial(),
            Self::Page(notice) => notice.implies_partial(),
            Self::LoadGap(gap, _) => gap.implies_partial(),
            Self::Markup(notice) => notice.implies_partial(),
            Self::Pdf(notice) => notice.to_error().is_some(),
            Self::GitHub(notice) => notice.implies_partial(),
            Self::Video(notice) => notice.implies_partial(),
            Self::Hosted(notice) => notice.implies_partial(),
            Self::Search(_) => false,
            Self::Crawl(notice) => notice.implies_partial(),
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match self {
            Self::LoadGap(gap, caller) => gap.to_text(*caller),
            Self::Result(notice) => notice.to_text(),
            Self::Page(notice) => notice.to_text(),
            Self::Markup(notice) => notice.to_text(),
            Self::Pdf(notice) => notice.to_text(),
            Self::GitHub(notice) => notice.to_text(),
            Self::Video(notice) => notice.to_text(),
            Self::Hosted(notice) => notice.to_text(),
            Self::Search(notice) => notice.to_text(),
            Self::Crawl(notice) => notice.to_text(),
        })
    }
}

macro_rules! impl_from_group {
    ($($variant:ident($group:ty)),* $(,)?) => {$(
        impl From<$group> for Notice {
            fn from(notice: $group) -> Self {
                Self::$variant(notice)
            }
        }
    )*};
}

impl_from_group!(
    Result(ResultNotice),
    Page(PageNotice),
    Markup(MarkupNotice),
    Pdf(PdfNotice),
    GitHub(GitHubNotice),
    Video(VideoNotice),
    Hosted(HostedNotice),
    Search(SearchNotice),
    Crawl(CrawlNotice),
);

fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
