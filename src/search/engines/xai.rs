//! xAI's API, in which a model runs a web search and cites its sources.

use serde_json::{Value, json};

use crate::config::services;
use crate::fetch::service::ServiceError::KeyRejected;
use crate::search::engine::{AuthScheme, EngineSpec, RequestFormat, ResponseFormat};
use crate::search::json_parser::ErrorPattern::Contains;
use crate::search::json_parser::{JsonMapping, iter_array};
use crate::search::query::omit_if_too_long;

pub const XAI: EngineSpec = EngineSpec {
    service: &services::XAI,
    path: "/v1/responses",
    auth: AuthScheme::Bearer,
    request_format: RequestFormat::Json(|query| {
        let recency_clause = query
            .get_recency_name()
            .map(|period| format!(" from the past {period}"))
            .unwrap_or_default();
        let input = format!(
            "Search the web and answer briefly, citing pages{recency_clause}: {}",
            query.text
        );
        json!({"model": query.profile.search.xai_model, "input": input, "store": false,
            "tools": [{"type": "web_search", "allowed_domains": omit_if_too_long(5, query.get_included_domains()),
                "excluded_domains": omit_if_too_long(5, query.get_excluded_if_no_included())}]})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        answer: "answer",
        transform_body: extract_citations,
        error_patterns: &[Contains("error", "incorrect api key", Some(KeyRejected))],
        ..JsonMapping::DEFAULT
    }),
    filters_by_date: false,
    ..EngineSpec::DEFAULT
};

fn extract_citations(body: Value) -> Value {
    if !body["output"].is_array() {
        return body;
    }
    let parts = iter_array(&body["output"]).flat_map(|item| iter_array(&item["content"]));
    let parts = parts.filter(|part| part["type"] == "output_text");
    let annotations = parts.clone().flat_map(|part| iter_array(&part["annotations"]));
    let citations =
        annotations.filter(|annotation| annotation["type"] == "url_citation").map(|annotation| {
            // A title may be just the citation's number.
            let title = annotation["title"].as_str().filter(|title| title.parse::<u32>().is_err());
            json!({"url": annotation["url"], "title": title})
        });
    let citations: Vec<Value> = citations.collect();
    // Without citations, the text comes from the model and not from a search, so it is dropped.
    let answer: Vec<_> =
        parts.map(|part| &part["text"]).filter(|_| !citations.is_empty()).collect();
    json!({"results": citations, "answer": answer, "error": body["error"]})
}
