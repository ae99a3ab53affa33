//! A search request, and its validation into a `SearchPlan`.

use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::argument_error::build_argument_error;
use super::domain_filter::DomainFilter;
use crate::config::{MAX_INLINE_RESULTS, MAX_RESULTS};
use crate::{Error, Profile, Result, injection};

pub const MAX_QUERIES: usize = 4;
const MAX_QUERY_CHARS: usize = 1000;

/// The parameters of a search.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SearchRequest {
    /// The queries, whose results are merged.
    pub queries: Vec<String>,
    /// The total result count over all queries. `None` selects `search.max_results`.
    pub num_results: Option<usize>,
    /// The domains to include, each with its subdomains. A leading `-` excludes a domain.
    pub domain_filter: Vec<String>,
    /// The maximum age of a result.
    pub recency: Option<Recency>,
    /// The number of top results that get a page excerpt. 0 selects `search.inline_top_results`.
    pub inline_top_results: usize,
    /// The maximum size of the output text, including the envelope.
    #[serde(skip)]
    pub max_bytes: Option<usize>,
}

impl SearchRequest {
    /// Creates a request for `query` with the default options.
    pub fn new(query: impl Into<String>) -> Self {
        Self { queries: vec![query.into()], ..Self::default() }
    }
}

/// The maximum age of a search result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Recency {
    /// 24 hours.
    Day,
    /// 7 days.
    Week,
    /// 31 days.
    Month,
    /// 366 days.
    Year,
}

impl Recency {
    pub(super) const NAMES: [&str; 4] = ["day", "week", "month", "year"];

    pub(super) fn to_duration(self) -> SignedDuration {
        SignedDuration::from_hours(24 * [1, 7, 31, 366][self as usize])
    }
}

impl FromStr for Recency {
    type Err = Error;

    fn from_str(input: &str) -> Result<Self> {
        let mut variants = Self::NAMES.iter().zip([Self::Day, Self::Week, Self::Month, Self::Year]);
        let matched = variants.find(|(name, _)| name.eq_ignore_ascii_case(input.trim()));
        matched
            .map(|(_, recency)| recency)
            .ok_or_else(|| build_argument_error("recency must be day, week, month or year"))
    }
}

impl TryFrom<String> for Recency {
    type Error = Error;

    fn try_from(input: String) -> Result<Self> {
        input.parse()
    }
}

/// A validated request, with defaults from the configuration applied.
#[derive(Debug, Clone)]
pub struct SearchPlan {
    /// Deduplicated queries, with whitespace collapsed.
    pub queries: Vec<String>,
    pub result_count: usize,
    pub inline_count: usize,
    pub(super) domain_filter: DomainFilter,
    pub(super) recency: Option<Recency>,
    /// The start of the `recency` interval.
    pub(super) start_time: Option<Timestamp>,
}

impl SearchPlan {
    pub fn new(request: &SearchRequest, profile: &Profile) -> Result<Self> {
        let result_count = request.num_results.unwrap_or(profile.search.max_results);
        if !(1..=MAX_RESULTS).contains(&result_count) {
            return Err(build_argument_error(format!(
                "the number of results must be from 1 to {MAX_RESULTS}, not {result_count}"
            )));
        }
        let inline_count = match request.inline_top_results {
            0 => profile.search.inline_top_results,
            requested @ ..=MAX_INLINE_RESULTS => requested,
            _ => {
                return Err(build_argument_error(format!(
                    "at most {MAX_INLINE_RESULTS} results can be inlined"
                )));
            }
        };
        Ok(Self {
            queries: normalize_queries(&request.queries)?,
            result_count,
            inline_count,
            domain_filter: DomainFilter::new(&request.domain_filter)?,
            recency: request.recency,
            start_time: request.recency.map(|recency| Timestamp::now() - recency.to_duration()),
        })
    }
}

fn normalize_queries(input: &[String]) -> Result<Vec<String>> {
    if input.len() > MAX_QUERIES {
        return Err(build_argument_error(format!(
            "a search takes at most {MAX_QUERIES} queries; put the words of one query in one string"
        )));
    }
    let mut queries = Vec::new();
    for query in input {
        if query.chars().nth(MAX_QUERY_CHARS).is_some() {
            return Err(build_argument_error(format!(
                "a query may have {MAX_QUERY_CHARS} characters at most; shorten it to its keywords"
            )));
        }
        let query =
            injection::sanitize_text(query).text.split_whitespace().collect::<Vec<_>>().join(" ");
        if !query.is_empty() && !queries.contains(&query) {
            queries.push(query);
        }
    }
    if queries.is_empty() {
        return Err(build_argument_error("the query is empty; give the words to search for"));
    }
    Ok(queries)
}
