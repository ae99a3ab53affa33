//! Searches through Exa's hosted MCP server, which requires no API key.

use serde_json::json;

use super::keyed::EXA_MAPPING;
use crate::config::services;
use crate::fetch::service::ServiceError;
use crate::fetch::service::exa_mcp::{ADVANCED_SEARCH_TOOL, build_tool_request, parse_tool_text};
use crate::net::{HttpRequest, HttpResponse};
use crate::search::engine::{EngineSpec, RequestFormat, ResponseFormat, prune_empty_values};
use crate::search::hit::{EngineResults, SearchHit, TextField, parse_date, parse_http_url};
use crate::search::json_parser::MAX_ITEMS;
use crate::search::query::EngineQuery;

pub(super) const EXA_MCP: EngineSpec = EngineSpec {
    service: &services::EXA_MCP,
    request_format: RequestFormat::Custom(build_search_request),
    response_format: ResponseFormat::Custom(parse_search_response),
    max_concurrency: 2,
    rate_limit_setting: Some("EXA_API_KEY"),
    ..EngineSpec::DEFAULT
};

fn build_search_request(query: &EngineQuery) -> crate::Result<HttpRequest> {
    let count = query.get_count(100);
    if query.plan.domain_filter.is_empty() && query.plan.recency.is_none() {
        let arguments = json!({"query": query.text, "numResults": count});
        return build_tool_request(query.profile, "web_search_exa", arguments);
    }
    let arguments = json!({"query": query.text, "numResults": count, "enableHighlights": true,
        "textMaxCharacters": 500, "startPublishedDate": query.format_start_time("%F"),
        "includeDomains": query.get_included_domains(), "excludeDomains": query.get_excluded_domains()});
    build_tool_request(
        query.profile,
        ADVANCED_SEARCH_TOOL,
        prune_empty_values(arguments).unwrap_or_default(),
    )
}

fn parse_search_response(
    response: &HttpResponse,
    query: &EngineQuery,
) -> Result<EngineResults, ServiceError> {
    let text = parse_tool_text(response)?;
    if text.starts_with("No search results found") {
        return Ok(EngineResults::default());
    }
    if let Ok(body) = serde_json::from_str(&text) {
        return EXA_MAPPING.parse_success_body(body, query);
    }
    let text = format!("\n\n---\n\n{text}");
    let blocks = text.split("\n\n---\n\nTitle: ").skip(1);
    let hits: Vec<SearchHit> = blocks.filter_map(parse_hit).take(MAX_ITEMS).collect();
    if hits.is_empty() {
        Err(ServiceError::UnrecognisedResponse)
    } else {
        Ok(EngineResults { hits, answer: None })
    }
}

fn parse_hit(block: &str) -> Option<SearchHit> {
    let (title, rest) = block.split_once('\n')?;
    let url = parse_http_url(rest.lines().next()?.strip_prefix("URL: ")?)?;
    let sections = ["\nHighlights:", "\nText: "].map(|label| rest.split_once(label));
    let (header, body) =
        sections.into_iter().flatten().min_by_key(|(header, _)| header.len()).unwrap_or((rest, ""));
    Some(SearchHit {
        url,
        title: TextField::from_text(if title == "N/A" { "" } else { title }),
        snippet: TextField::from_text(body),
        date: header.lines().find_map(|line| parse_date(line.strip_prefix("Published: ")?)),
    })
}
