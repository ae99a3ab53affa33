//! Queries search engines under the network policy, and merges their results.

mod argument_error;
mod browser;
mod domain_filter;
mod engine;
mod engine_client;
mod engines;
mod hit;
mod json_parser;
mod query;
mod rank_fusion;
#[warn(missing_docs)]
mod request;
mod results;
mod scheduler;

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::Semaphore;
use url::Url;

use crate::config::EngineId;
use crate::fetch::FetchContext;
use crate::fetch::service::ServiceError;
use crate::model::error_source::ErrorSource;
use crate::{Error, ErrorCode, Profile, Result};
use engine_client::EngineClient;
use engines::ENGINES;
use hit::EngineResults;
use query::EngineQuery;

pub use request::{MAX_QUERIES, Recency, SearchPlan, SearchRequest};
pub use results::{DirectAnswer, EngineStatus, MergedResults, SearchResult};

/// The outcome of sending a test query to one engine.
#[derive(Debug, Clone)]
pub struct HealthCheck {
    pub engine: &'static str,
    pub error: Option<ServiceError>,
    pub detail: String,
}

/// Runs searches, and keeps each engine's backoff state between them.
pub struct Searcher {
    profile: Arc<Profile>,
    context: Arc<FetchContext>,
    /// Shared with fetches, so that `limits.parallel` bounds all browsers.
    browser_permits: Arc<Semaphore>,
    clients: Vec<EngineClient>,
}

impl Searcher {
    pub fn new(context: Arc<FetchContext>, browser_permits: Arc<Semaphore>) -> Self {
        let clients = ENGINES.iter().map(EngineClient::new).collect();
        Self { profile: context.profile.clone(), context, browser_permits, clients }
    }

    /// Runs every query in `plan`. Returns an error only if all engines failed for all queries.
    pub async fn search(&self, plan: &SearchPlan) -> Result<MergedResults> {
        let mut clients = self.select_clients();
        // A single-site engine outside the domain filter would only occupy a concurrency slot.
        clients.retain(|client| {
            (client.engine.get_result_host)(&self.profile)
                .is_none_or(|host| plan.domain_filter.allows_host(&host))
        });
        if clients.is_empty() {
            let message = "no search engine is enabled for this query; check the domain filter, \
                           `search.engines` and `search.exclude`";
            return Err(Error::new(ErrorCode::InvalidSettings, message));
        }
        let queries =
            plan.queries.iter().map(|text| EngineQuery { text, plan, profile: &self.profile });
        let outcomes = join_all(queries.map(|query| self.run_in_batches(&clients, query))).await;
        self.merge_outcomes(plan, outcomes)
    }

    /// Sends a test query to each enabled engine.
    pub async fn check_engines(&self) -> Result<Vec<HealthCheck>> {
        let request = SearchRequest { num_results: Some(1), ..SearchRequest::new("python") };
        let plan = SearchPlan::new(&request, &self.profile)?;
        let query = EngineQuery { text: &plan.queries[0], plan: &plan, profile: &self.profile };
        let checks = self.select_clients().into_iter().map(async |client| {
            let mut result = match client.get_config_error(&self.profile) {
                Some(error) => Err(error),
                None => client.run_query(&self.context, &self.browser_permits, &query).await,
            };
            if let Some(fallback) = client.get_browser_fallback(&result) {
                result = fallback.run_query(&self.context, &self.browser_permits, &query).await;
            }
            let detail = match &result {
                Ok(result) if result.is_empty() => "returned no results".into(),
                Ok(_) => "returned results".into(),
                Err(error) => client.describe_error(error),
            };
            HealthCheck { engine: client.engine.service.id, error: result.err(), detail }
        });
        Ok(join_all(checks).await)
    }

    /// Returns the clients of the enabled engines, in priority order.
    fn select_clients(&self) -> Vec<&EngineClient> {
        let settings = &self.profile.search;
        let find_index = |ids: &[EngineId], id| ids.iter().position(|entry| entry.as_str() == id);
        let clients = self
            .clients
            .iter()
            .filter(|entry| find_index(&settings.exclude, entry.engine.service.id).is_none());
        if let Some(configured_ids) = &settings.engines {
            let mut clients: Vec<_> = clients
                .filter(|entry| find_index(configured_ids, entry.engine.service.id).is_some())
                .collect();
            clients.sort_by_key(|client| find_index(configured_ids, client.engine.service.id));
            return clients;
        }
        let mut clients: Vec<_> =
            clients.filter(|client| client.get_config_error(&self.profile).is_none()).collect();
        // `exa` and `exa_mcp` share one index, so rank fusion would count its results twice.
        if clients.iter().any(|client| client.engine.service.id == "exa") {
            clients.retain(|client| client.engine.service.id != "exa_mcp");
        }
        clients
    }

    /// Returns whether `client` ranks as a general engine. All engines in `search.engines` do.
    fn is_general(&self, client: &EngineClient) -> bool {
        client.engine.is_general || self.profile.search.engines.is_some()
    }

    /// Sends `query` to `client`, and drops the results that the filters or the network policy
    /// reject.
    async fn query_engine(
        &self,
        client: &EngineClient,
        query: EngineQuery<'_>,
    ) -> std::result::Result<EngineResults, ServiceError> {
        let (engine, start_time) = (client.engine.service.id, std::time::Instant::now());
        tracing::debug!(engine, "engine query started");
        let mut results = client
            .run_query(&self.context, &self.browser_permits, &query)
            .await
            .inspect_err(|error| {
                tracing::warn!(engine, error = error.to_log_text(), "engine query failed");
            })?;
        let (hit_count, elapsed_ms) = (results.hits.len(), start_time.elapsed().as_millis());
        tracing::info!(engine, hit_count, elapsed_ms, "engine query finished");
        if !client.engine.filters_by_date {
            let min_date = query.format_start_time("%F").and_then(|day| hit::parse_date(&day));
            results.hits.retain(|hit| hit.date.is_none() || hit.date >= min_date);
        }
        let is_allowed = |url: &Url| {
            url.host_str().is_some_and(|host| query.plan.domain_filter.allows_host(host))
                && self.context.network_policy.is_url_allowed(url)
        };
        results.filter_and_sanitize(
            query.plan.result_count.max(rank_fusion::FUSION_DEPTH),
            &self.profile.keys.get_all(),
            is_allowed,
        );
        Ok(results)
    }
}
