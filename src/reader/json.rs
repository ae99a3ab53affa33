//! The JSON forms of fetch and search responses. Fields are serialized in declaration order.
//!
//! The structs for a model have no field for site-controlled text other than the envelope.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::{FetchResponse, FetchResult};
use crate::injection::{Finding, ScanResult, Severity, TextVisibility};
use crate::model::tree::HiddenCount;
use crate::sandbox::IsolationReport;
use crate::search::{DirectAnswer, EngineStatus, SearchResult};

/// A fetch response for a model.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelFetchJson<'a> {
    /// The URL as the caller wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<&'a str>,
    status_code: u16,
    #[serde(flatten)]
    content: FetchContentJson<'a, ModelFindingJson>,
}

/// A fetch response for the user.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UserFetchJson<'a> {
    url: String,
    final_url: &'a Url,
    status_code: u16,
    content_type: &'a str,
    #[serde(flatten)]
    content: FetchContentJson<'a, &'a Finding>,
}

/// The merged pages of a crawl, for a model.
#[derive(Debug, Serialize)]
pub struct ModelCrawlJson<'a> {
    #[serde(flatten)]
    merged_pages: ModelFetchJson<'a>,
    #[serde(rename = "pages")]
    page_count: usize,
}

/// The members that both forms of a fetch response have. `F` is the form of a finding.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct FetchContentJson<'a, F> {
    route: &'static str,
    body: BodyJson<'a>,
    truncated: bool,
    next_offset: Option<usize>,
    partial: bool,
    cached: bool,
    injection_scan: ScanJson<'a, F>,
    hidden: &'a HiddenCount,
    network: NetworkJson,
    isolation: Option<IsolationReport>,
    timings_ms: Map<String, Value>,
}

/// A search response for a model.
pub(super) type ModelSearchJson<'a> = SearchContentJson<'a, ModelFindingJson>;

/// A search response for the user.
#[derive(Debug, Serialize)]
pub(super) struct UserSearchJson<'a> {
    #[serde(flatten)]
    pub content: SearchContentJson<'a, &'a Finding>,
    pub results: &'a [SearchResult],
    pub answer: Option<&'a DirectAnswer>,
}

/// The members that both forms of a search response have. `F` is the form of a finding.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SearchContentJson<'a, F> {
    pub queries: &'a [String],
    pub body: BodyJson<'a>,
    pub truncated: bool,
    pub count: usize,
    pub engines: &'a BTreeMap<&'static str, EngineStatus>,
    pub injection_scan: ScanJson<'a, F>,
    pub timings_ms: Map<String, Value>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", content = "content", rename_all = "lowercase")]
pub(super) enum BodyJson<'a> {
    /// The notices and the envelope.
    Text(&'a str),
}

#[derive(Debug, Serialize)]
pub(super) struct ScanJson<'a, F> {
    triggered: bool,
    canary: &'a str,
    findings: Vec<F>,
}

/// A [`Finding`] without its excerpt, which is page text.
#[derive(Debug, Serialize)]
pub(super) struct ModelFindingJson {
    id: &'static str,
    severity: Severity,
    r#where: TextVisibility,
}

#[derive(Debug, Serialize)]
struct NetworkJson {
    connections: u64,
    bytes: u64,
    refused: u64,
}

impl From<&Finding> for ModelFindingJson {
    fn from(finding: &Finding) -> Self {
        Self { id: finding.id, severity: finding.severity, r#where: finding.r#where }
    }
}

impl<'a, F: From<&'a Finding>> ScanJson<'a, F> {
    pub fn new(scan: &'a ScanResult, canary: &'a str) -> Self {
        let findings = scan.findings.iter().map(F::from).collect();
        Self { triggered: scan.triggered, canary, findings }
    }
}

impl<'a> ModelCrawlJson<'a> {
    /// `has_truncated_pages` and `has_cached_pages` describe the pages before they were merged.
    pub fn new(
        mut merged_pages: ModelFetchJson<'a>,
        page_count: usize,
        has_truncated_pages: bool,
        has_cached_pages: bool,
    ) -> Self {
        merged_pages.content.truncated |= has_truncated_pages;
        merged_pages.content.cached = has_cached_pages;
        Self { merged_pages, page_count }
    }
}

impl FetchResponse {
    /// Returns the form for a model. `url` must be the caller's own text; `None` omits the member.
    pub fn to_model_json<'a>(&'a self, url: Option<&'a str>) -> ModelFetchJson<'a> {
        let status_code = self.fetch_result.document.status;
        ModelFetchJson { url, status_code, content: self.to_content_json() }
    }

    /// Returns the form for the user, which has site-controlled text outside the envelope.
    pub fn to_user_json(&self) -> UserFetchJson<'_> {
        let FetchResult { request, document, .. } = &*self.fetch_result;
        UserFetchJson {
            url: request.target.to_string(),
            final_url: &document.url,
            status_code: document.status,
            content_type: &document.content_type,
            content: self.to_content_json(),
        }
    }

    fn to_content_json<'a, F: From<&'a Finding>>(&'a self) -> FetchContentJson<'a, F> {
        let FetchResult { document, scan, hidden, cached_at, .. } = &*self.fetch_result;
        FetchContentJson {
            route: document.route,
            body: BodyJson::Text(&self.text),
            truncated: self.next_offset.is_some(),
            next_offset: self.next_offset,
            partial: document.is_partial(),
            cached: cached_at.is_some(),
            injection_scan: ScanJson::new(scan, &self.canary),
            hidden,
            network: NetworkJson {
                connections: document.network.connection_count,
                bytes: document.network.transferred_bytes,
                refused: document.network.denied_count,
            },
            isolation: document.isolation,
            timings_ms: convert_timings(&document.timings),
        }
    }
}

/// Maps each stage to its duration in milliseconds.
pub(super) fn convert_timings(timings: &[(&str, Duration)]) -> Map<String, Value> {
    timings
        .iter()
        .map(|(stage, duration)| (stage.to_string(), json!(duration.as_millis())))
        .collect()
}
