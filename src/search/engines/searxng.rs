//! The user's SearXNG instance: its JSON API, or its HTML page if JSON is disabled (the default).

use dom_query::Selection;
use serde_json::{Value, json};

use super::html::parse_html;
use crate::config::services;
use crate::fetch::service::ServiceError;
use crate::net::HttpResponse;
use crate::search::engine::{EngineSpec, RequestFormat, ResponseFormat};
use crate::search::hit::{
    EngineAnswer, EngineResults, SearchHit, TextField, parse_date, parse_http_url,
};
use crate::search::json_parser::{JsonMapping, MAX_ITEMS, mark_failed_if};
use crate::search::query::EngineQuery;

/// A word with one of these prefixes selects engines, a language or a timeout, or redirects to
/// another site.
const COMMAND_PREFIXES: &[char] = &['!', ':', '<'];

const HTML: EngineSpec = EngineSpec {
    service: &services::SEARXNG,
    path: "/search",
    // SearXNG's bot limiter requires these headers.
    headers: &[("accept", "text/html, application/json"), ("accept-language", "*")],
    request_format: RequestFormat::Query(|query| build_fields(query, None)),
    response_format: ResponseFormat::Custom(parse_results_page),
    ..EngineSpec::DEFAULT
};

pub const JSON: EngineSpec = EngineSpec {
    request_format: RequestFormat::Query(|query| build_fields(query, Some("json"))),
    response_format: ResponseFormat::Json(JsonMapping {
        snippet: "content",
        date: "publishedDate",
        answer: "answers.0.answer|answers.0",
        answer_url: "answers.0.url",
        transform_body: |body| mark_failed_if(body["unresponsive_engines"].get(0).is_some(), body),
        ..JsonMapping::DEFAULT
    }),
    format_fallback: Some(&HTML),
    ..HTML
};

fn build_fields(query: &EngineQuery, format: Option<&str>) -> Value {
    json!({"q": query.format_with_quoted_commands(COMMAND_PREFIXES, 2000), "format": format,
        "time_range": query.get_recency_name(), "language": query.get_language()})
}

fn parse_results_page(
    response: &HttpResponse,
    _: &EngineQuery,
) -> Result<EngineResults, ServiceError> {
    if let Some(error) = ServiceError::from_status(response, false) {
        return Err(error);
    }
    let page = parse_html(response)?;
    let results = page.select("#urls article.result");
    let hits: Vec<SearchHit> =
        results.iter().take(MAX_ITEMS).filter_map(|element| parse_hit(&element)).collect();
    let answer = page.select_single("#answers .answer");
    if hits.is_empty() && !answer.exists() {
        if page.select("#engines_msg .response-error").exists() {
            return Err(ServiceError::ReportedFailure);
        }
        if !page.select(".dialog-error-block").exists() {
            return Err(ServiceError::UnrecognisedResponse);
        }
    }
    let link = answer.select("a.answer-url");
    let source_url = link.attr("href").and_then(|href| parse_http_url(&href));
    link.remove();
    Ok(EngineResults {
        hits,
        answer: Some(EngineAnswer { text: TextField::from_text(&answer.text()), source_url }),
    })
}

fn parse_hit(result: &Selection) -> Option<SearchHit> {
    let link = result.select_single("h3 > a");
    let published = result.select_single("time.published_date").attr("datetime");
    Some(SearchHit {
        url: parse_http_url(&link.attr("href")?)?,
        title: TextField::from_text(&link.text()),
        snippet: TextField::from_text(
            &result.select_single("p.content:not(.empty_element)").text(),
        ),
        date: published.and_then(|published| parse_date(&published)),
    })
}
