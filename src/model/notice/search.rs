//! Notices about a search, its excerpts, and the search for an unavailable page.

use std::fmt;

use super::FallbackQuery;
use crate::model::caller::Caller;
use crate::model::error::{Error, ErrorCode};

/// A notice about a search. Queries and results are numbered from 1.
#[derive(Debug, Clone)]
pub enum SearchNotice {
    /// The ID and the first error of each engine that failed.
    FailedEngines(Vec<(&'static str, Error)>),
    OnlySpecialisedEngines {
        engine_ids: Vec<&'static str>,
    },
    EmptyQuery {
        query_number: usize,
    },
    FailedQuery {
        query_number: usize,
    },
    UnverifiedDates,
    NoResults,
    OmittedResults,
    MissingExcerpt {
        result_number: usize,
        cause: ExcerptError,
    },
    CachedExcerpt {
        result_number: usize,
        age_seconds: u64,
    },
    PartialExcerpt {
        result_number: usize,
    },
    FallbackSuggestion {
        query: FallbackQuery,
        caller: Caller,
    },
    FallbackResults(FallbackQuery),
    FallbackFailed {
        query: FallbackQuery,
        error: Error,
    },
}

impl SearchNotice {
    pub(super) fn to_text(&self) -> String {
        match self {
            Self::FailedEngines(errors) => {
                format!("No results from {}.", Self::format_engine_errors(errors))
            }
            Self::OnlySpecialisedEngines { engine_ids } => format!(
                "The general engines failed, so only specialised ones were searched ({}), not the \
                 whole web.",
                engine_ids.join(", ")
            ),
            Self::EmptyQuery { query_number } => {
                format!("Query {query_number} returned no results.")
            }
            Self::FailedQuery { query_number } => {
                format!("Every engine failed for query {query_number}.")
            }
            Self::UnverifiedDates => {
                "Not every engine filters by date: undated results may be older.".into()
            }
            Self::NoResults => "Nothing was found; try other words, or fewer filters.".into(),
            Self::OmittedResults => {
                "The last results were omitted to fit the output size limit.".into()
            }
            Self::MissingExcerpt { result_number, cause } => {
                format!("Result {result_number} was not read: {cause}.")
            }
            Self::CachedExcerpt { result_number, age_seconds } => format!(
                "The excerpt of result {result_number} is from a cached copy, loaded \
                 {age_seconds} s ago."
            ),
            Self::PartialExcerpt { result_number } => {
                format!("The excerpt of result {result_number} is from a partial load.")
            }
            Self::FallbackSuggestion { query, caller } => match caller {
                Caller::User => format!(
                    "To look for it, add --search-fallback, or run: fumehood search \"{query}\""
                ),
                Caller::Model => format!(
                    "To look for it, search for \"{query}\", or retry with searchFallback=true."
                ),
            },
            Self::FallbackResults(query) => {
                format!("The page is gone or blocked. These are search results for \"{query}\".")
            }
            Self::FallbackFailed { query, error } => {
                format!("A search for \"{query}\" failed: {error}.")
            }
        }
    }

    /// Formats the ID and the error of each engine as a comma-separated list.
    pub fn format_engine_errors(errors: &[(&'static str, Error)]) -> String {
        errors.iter().map(|(id, error)| format!("{id} ({error})")).collect::<Vec<_>>().join(", ")
    }
}

/// Why the page of a search result has no excerpt.
#[derive(Debug, Clone, Copy)]
pub enum ExcerptError {
    PrivateHost,
    HttpStatus(u16),
    NoVisibleText,
    Fetch(ErrorCode),
}

impl fmt::Display for ExcerptError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PrivateHost => formatter.write_str("its host is private"),
            Self::HttpStatus(status) => write!(formatter, "HTTP status {status}"),
            Self::NoVisibleText => formatter.write_str("it has no visible text"),
            Self::Fetch(code) => formatter.write_str(&code.to_name()),
        }
    }
}
