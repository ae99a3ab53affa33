//! DuckDuckGo's HTML results page, and its Instant Answer API.

use dom_query::Selection;
use serde_json::{Value, json};
use url::Url;

use super::html::parse_html;
use crate::config::services;
use crate::fetch::service::ServiceError;
use crate::net::HttpResponse;
use crate::search::engine::{EngineSpec, RequestFormat, ResponseFormat};
use crate::search::hit::{
    EngineAnswer, EngineResults, SearchHit, TextField, parse_date, parse_http_url,
};
use crate::search::json_parser::{ErrorPattern, JsonMapping, MAX_ITEMS, get_text, iter_array};
use crate::search::query::EngineQuery;

/// A word with one of these prefixes redirects the search to another site.
const COMMAND_PREFIXES: &[char] = &['!', '\\'];

const BROWSER: EngineSpec = EngineSpec {
    service: &services::DUCKDUCKGO,
    path: "/html/",
    headers: &[("accept", "text/html")],
    request_format: RequestFormat::Browser(|query| build_fields(query, None)),
    response_format: ResponseFormat::Custom(parse_results_page),
    max_concurrency: 2,
    ..EngineSpec::DEFAULT
};

pub const HTML: EngineSpec = EngineSpec {
    request_format: RequestFormat::Form(|query| build_fields(query, Some(""))),
    browser_fallback: Some(&BROWSER),
    ..BROWSER
};

/// `first_page_marker` is the empty field `b` that the form sends for the first page.
fn build_fields(query: &EngineQuery, first_page_marker: Option<&str>) -> Value {
    json!({"q": query.format_with_quoted_commands(COMMAND_PREFIXES, 499), "b": first_page_marker,
        "kl": query.profile.search.region().unwrap_or("wt-wt".into()),
        "df": query.map_recency(["d", "w", "m", "y"])})
}

fn parse_results_page(
    response: &HttpResponse,
    _: &EngineQuery,
) -> Result<EngineResults, ServiceError> {
    let page = parse_html(response)?;
    if response.status == 202 || page.select("#challenge-form, .anomaly-modal__title").exists() {
        return Err(ServiceError::Blocked);
    }
    if let Some(error) = ServiceError::from_status(response, false) {
        return Err(error);
    }
    let results = page.select(".result:not(.result--ad)");
    let hits: Vec<SearchHit> =
        results.iter().take(MAX_ITEMS).filter_map(|element| parse_hit(&element)).collect();
    if hits.is_empty() && !page.select(".no-results, .result--no-result, .result--ad").exists() {
        return Err(ServiceError::UnrecognisedResponse);
    }
    let summary = page.select_single("#zero_click_abstract");
    let links = summary.select("a");
    let source_url = links.attr("href").and_then(|href| resolve_link(&href));
    links.remove();
    Ok(EngineResults {
        hits,
        answer: Some(EngineAnswer { text: TextField::from_text(&summary.text()), source_url }),
    })
}

fn parse_hit(result: &Selection) -> Option<SearchHit> {
    let link = result.select_single("a.result__a");
    let mut spans = result.select(".result__extras__url > span").iter();
    Some(SearchHit {
        url: resolve_link(&link.attr("href")?)?,
        title: TextField::from_text(&link.text()),
        snippet: TextField::from_text(&result.select_single(".result__snippet").text()),
        date: spans.find_map(|span| parse_date(&span.text())),
    })
}

/// Returns the target of `href`, unwrapping a DuckDuckGo redirect. Returns `None` for an ad link.
fn resolve_link(href: &str) -> Option<Url> {
    let is_duckduckgo_path =
        |url: &Url, path| url.host_str() == Some("duckduckgo.com") && url.path() == path;
    let mut url = parse_http_url("https://duckduckgo.com")?.join(href).ok()?;
    if is_duckduckgo_path(&url, "/l/") {
        url = url.query_pairs().find(|(name, _)| name == "uddg")?.1.parse().ok()?;
    }
    parse_http_url(url.as_str()).filter(|url| !is_duckduckgo_path(url, "/y.js"))
}

pub const INSTANT_ANSWER: EngineSpec = EngineSpec {
    service: &services::DUCKDUCKGO_INSTANT,
    path: "/",
    request_format: RequestFormat::Query(|query| {
        json!({"q": query.truncate_text(499), "format": "json", "no_redirect": 1, "no_html": 1,
            "skip_disambig": 1, "t": "fumehood"})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        title: "Heading|Text",
        url: "FirstURL",
        answer: "answer",
        answer_url: "source",
        transform_body: flatten_topics,
        error_patterns: &[ErrorPattern::Status(202, Some(ServiceError::Blocked))],
        ..JsonMapping::DEFAULT
    }),
    is_general: false,
    filters_by_date: false,
    ..EngineSpec::DEFAULT
};

fn flatten_topics(body: Value) -> Value {
    if body.get("RelatedTopics").or(body.get("AbstractText")).is_none() {
        return Value::Null;
    }
    let mut results = Vec::new();
    for (url_key, text_key) in [("AbstractURL", "AbstractText"), ("DefinitionURL", "Definition")] {
        results.push(
            json!({"Heading": body["Heading"], "FirstURL": body[url_key], "snippet": body[text_key]}),
        );
    }
    for topic in iter_array(&body["Results"]).chain(iter_array(&body["RelatedTopics"])) {
        results.extend([topic].into_iter().chain(iter_array(&topic["Topics"])).cloned());
    }
    results.retain(|result| get_text(result, "FirstURL").is_some());
    match get_text(&body, "Answer").filter(|_| body["AnswerType"] != "ip") {
        Some(answer) => json!({"results": results, "answer": answer}),
        None => {
            json!({"results": results, "answer": body["AbstractText"], "source": body["AbstractURL"]})
        }
    }
}
