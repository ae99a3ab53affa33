//! The merged results of all queries, with the status of each engine.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use serde::Serialize;
use url::Url;

use super::rank_fusion::{RankedList, fuse_rankings};
use super::scheduler::EngineOutcome;
use super::{SearchPlan, Searcher};
use crate::model::notice::{Notice, SearchNotice};
use crate::model::tree::HiddenText;
use crate::{Error, ErrorCode, Result};

/// With this weight, a specialised engine's first result scores like a general engine's third.
const SPECIALISED_WEIGHT: f64 = 0.84;

/// Results that are sanitized, but not yet scanned or wrapped in the envelope.
#[derive(Debug, Clone)]
pub struct MergedResults {
    /// Sorted by descending score.
    pub results: Vec<SearchResult>,
    pub answer: Option<DirectAnswer>,
    /// The status of each engine that was queried, or was skipped because of a backoff.
    pub engines: BTreeMap<&'static str, EngineStatus>,
    pub notices: Vec<Notice>,
    /// Hidden text, which is scanned but never output.
    pub hidden_text: Vec<HiddenText>,
}

#[derive(Debug, Clone, Serialize)]
pub struct SearchResult {
    pub url: Url,
    pub title: String,
    pub snippet: String,
    pub date: Option<Date>,
    pub engines: Vec<&'static str>,
    /// The start of the page, as Markdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct DirectAnswer {
    pub text: String,
    pub url: Option<Url>,
    pub engine: &'static str,
}

/// Ordered by precedence: over several queries, an engine's minimum status is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineStatus {
    Ok,
    Empty,
    Blocked,
    Failed,
}

impl EngineOutcome<'_> {
    fn get_status(&self) -> EngineStatus {
        match &self.result {
            Ok(engine_results) if engine_results.is_empty() => EngineStatus::Empty,
            Ok(_) => EngineStatus::Ok,
            Err(error) if error.is_blocked() => EngineStatus::Blocked,
            Err(_) => EngineStatus::Failed,
        }
    }
}

impl Searcher {
    /// Merges `outcomes_by_query`, which lists each query's outcomes in engine priority order.
    pub(super) fn merge_outcomes(
        &self,
        plan: &SearchPlan,
        outcomes_by_query: Vec<Vec<EngineOutcome>>,
    ) -> Result<MergedResults> {
        let outcomes = || outcomes_by_query.iter().flatten();
        let successes =
            || outcomes().filter_map(|entry| Some((entry.client, entry.result.as_ref().ok()?)));
        if successes().next().is_none() {
            return Err(build_search_error(outcomes()));
        }
        let mut hidden_text = Vec::new();
        let answer = successes().find_map(|(client, engine_results)| {
            let answer = engine_results.answer.clone()?;
            hidden_text.extend(answer.text.hidden_messages);
            Some(DirectAnswer {
                text: answer.text.text,
                url: answer.source_url,
                engine: client.engine.service.id,
            })
        });
        let lists = successes().map(|(client, engine_results)| RankedList {
            engine: client.engine.service.id,
            weight: if self.is_general(client) { 1.0 } else { SPECIALISED_WEIGHT },
            hits: &engine_results.hits,
        });
        let results = fuse_rankings(lists).into_iter().take(plan.result_count).map(|merged| {
            let (hit, engines) = (merged.hit, merged.engines);
            hidden_text
                .extend(hit.title.hidden_messages.into_iter().chain(hit.snippet.hidden_messages));
            let (title, snippet) = (hit.title.text, hit.snippet.text);
            SearchResult { url: hit.url, title, snippet, date: hit.date, engines, excerpt: None }
        });
        let results: Vec<_> = results.collect();
        let mut engines = BTreeMap::new();
        for outcome in outcomes() {
            let status =
                engines.entry(outcome.client.engine.service.id).or_insert(EngineStatus::Failed);
            *status = outcome.get_status().min(*status);
        }
        let mut notices = build_notices(&outcomes_by_query);
        let is_date_unverified = |result: &SearchResult| {
            let mut clients = self
                .clients
                .iter()
                .filter(|entry| result.engines.contains(&entry.engine.service.id));
            result.date.is_none() && !clients.any(|client| client.engine.filters_by_date)
        };
        if plan.recency.is_some() && results.iter().any(is_date_unverified) {
            notices.push(SearchNotice::UnverifiedDates.into());
        }
        if results.is_empty() && answer.is_none() {
            notices.push(SearchNotice::NoResults.into());
        }
        Ok(MergedResults { results, answer, engines, notices, hidden_text })
    }
}

fn build_notices(outcomes_by_query: &[Vec<EngineOutcome>]) -> Vec<Notice> {
    let errors = collect_engine_errors(outcomes_by_query.iter().flatten());
    let mut notices = Vec::new();
    if !errors.is_empty() {
        notices.push(SearchNotice::FailedEngines(errors));
    }
    notices.extend(build_specialised_notice(outcomes_by_query));
    for (query_number, outcomes) in
        (1..).zip(outcomes_by_query).filter(|_| outcomes_by_query.len() > 1)
    {
        match outcomes.iter().map(EngineOutcome::get_status).min() {
            Some(EngineStatus::Ok) => {}
            Some(EngineStatus::Empty) => notices.push(SearchNotice::EmptyQuery { query_number }),
            _ => notices.push(SearchNotice::FailedQuery { query_number }),
        }
    }
    notices.into_iter().map(Notice::Search).collect()
}

/// Returns a notice if, for some query, all general engines failed and specialised ones succeeded.
fn build_specialised_notice(outcomes_by_query: &[Vec<EngineOutcome>]) -> Option<SearchNotice> {
    let is_fallback = |outcomes: &&Vec<EngineOutcome>| {
        let mut general_outcomes =
            outcomes.iter().filter(|outcome| outcome.client.engine.is_general).peekable();
        general_outcomes.peek().is_some() && general_outcomes.all(|outcome| outcome.result.is_err())
    };
    let outcomes = outcomes_by_query.iter().filter(is_fallback).flatten();
    let ids: BTreeSet<_> = outcomes
        .filter(|outcome| outcome.result.is_ok())
        .map(|outcome| outcome.client.engine.service.id)
        .collect();
    (!ids.is_empty())
        .then(|| SearchNotice::OnlySpecialisedEngines { engine_ids: Vec::from_iter(ids) })
}

/// Returns the ID and the first error of each engine, with its remedy.
fn collect_engine_errors<'a>(
    outcomes: impl Iterator<Item = &'a EngineOutcome<'a>>,
) -> Vec<(&'static str, Error)> {
    let mut errors_by_engine = BTreeMap::new();
    for outcome in outcomes {
        if let Err(error) = &outcome.result {
            let (id, reason) =
                (outcome.client.engine.service.id, outcome.client.describe_error(error));
            errors_by_engine.entry(id).or_insert(Error::new(error.to_error_code(), reason));
        }
    }
    errors_by_engine.into_iter().collect()
}

/// Returns the error for a search in which every engine failed. Its code is the one that all engine
/// errors share, or `Network` if they differ.
fn build_search_error<'a>(outcomes: impl Iterator<Item = &'a EngineOutcome<'a>> + Clone) -> Error {
    let mut codes =
        outcomes.clone().filter_map(|outcome| Some(outcome.result.as_ref().err()?.to_error_code()));
    let first_code = codes.next().unwrap_or(ErrorCode::InvalidSettings);
    let code = if codes.all(|code| code == first_code) { first_code } else { ErrorCode::Network };
    let remedy = "`fumehood doctor --online` tests each engine";
    let errors = SearchNotice::format_engine_errors(&collect_engine_errors(outcomes));
    Error::new(code, format!("every search engine failed: {errors}; {remedy}"))
}
