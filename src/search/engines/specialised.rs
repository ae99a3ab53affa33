//! Engines that search a single site or content type.

use serde_json::json;

use crate::Profile;
use crate::config::services;
use crate::fetch::service::ServiceError::RateLimited;
use crate::search::engine::{EngineSpec, RequestFormat, ResponseFormat};
use crate::search::hit::parse_http_url;
use crate::search::json_parser::ErrorPattern::Contains;
use crate::search::json_parser::{JsonMapping, ResultMarkup};

const SPECIALISED_DEFAULTS: EngineSpec = EngineSpec { is_general: false, ..EngineSpec::DEFAULT };

pub const WIKIPEDIA: EngineSpec = EngineSpec {
    service: &services::WIKIPEDIA,
    path: "/w/api.php",
    request_format: RequestFormat::Query(|query| {
        json!({"action": "query", "list": "search", "format": "json",
            "srsearch": query.truncate_text(300), "srlimit": query.get_count(500)})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "query.search",
        date: "timestamp",
        markup: ResultMarkup::HtmlSnippet,
        build_url: |item, query| {
            let mut url =
                parse_http_url(&format!("https://{}/wiki", get_wikipedia_host(query.profile)))?;
            let title = item["title"].as_str()?.replace(' ', "_");
            url.path_segments_mut().ok()?.extend(title.split('/'));
            Some(url.into())
        },
        error_patterns: &[Contains("error.code", "ratelimited", Some(RateLimited))],
        ..JsonMapping::DEFAULT
    }),
    get_result_host: |profile| Some(get_wikipedia_host(profile)),
    filters_by_date: false,
    max_concurrency: 3,
    get_user_agent: get_wikimedia_user_agent,
    rate_limit_setting: Some("`search.contact`"),
    ..SPECIALISED_DEFAULTS
};

/// Wikimedia's policy asks for `CLIENT/VERSION (CONTACT)` with the contact details of whoever
/// operates the client, and forbids copying a browser's `User-Agent`.
fn get_wikimedia_user_agent(profile: &Profile) -> Option<String> {
    match profile.search.get_contact() {
        Some(contact) => Some(format!("fumehood/{} ({contact})", env!("CARGO_PKG_VERSION"))),
        None => profile.search.user_agent.clone().filter(|agent| !agent.starts_with("Mozilla/")),
    }
}

fn get_wikipedia_host(profile: &Profile) -> String {
    format!("{}.wikipedia.org", profile.search.wikipedia_language.trim().to_lowercase())
}

pub const STACKEXCHANGE: EngineSpec = EngineSpec {
    service: &services::STACKEXCHANGE,
    path: "/2.3/search/excerpts",
    request_format: RequestFormat::Query(|query| {
        json!({"site": query.profile.search.stackexchange_site.trim().to_lowercase(),
            "order": "desc", "sort": "relevance", "q": query.text, "pagesize": query.get_count(100),
            "fromdate": query.get_start_timestamp()})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "items",
        snippet: "excerpt",
        date: "creation_date",
        markup: ResultMarkup::Html,
        build_url: |item, query| {
            Some(format!(
                "https://{}/q/{}",
                get_stackexchange_host(query.profile),
                item["question_id"].as_u64()?
            ))
        },
        error_patterns: &[Contains("error_name", "throttle_violation", Some(RateLimited))],
        ..JsonMapping::DEFAULT
    }),
    get_result_host: |profile| Some(get_stackexchange_host(profile)),
    ..SPECIALISED_DEFAULTS
};

/// Returns the host for `search.stackexchange_site`, which is a short name (`unix`,
/// `ru.stackoverflow`) or a full host name.
fn get_stackexchange_host(profile: &Profile) -> String {
    let site = profile.search.stackexchange_site.trim().to_lowercase();
    let suffix = match site.rsplit('.').next().unwrap_or_default() {
        "com" | "net" => "",
        "stackoverflow" | "superuser" | "serverfault" | "askubuntu" | "stackapps" => ".com",
        "mathoverflow" => ".net",
        _ => ".stackexchange.com",
    };
    site + suffix
}

pub const HACKERNEWS: EngineSpec = EngineSpec {
    service: &services::HACKERNEWS,
    path: "/api/v1/search",
    request_format: RequestFormat::Query(|query| {
        json!({"tags": "story", "query": query.truncate_text(170),
            "hitsPerPage": query.get_prefilter_count(50),
            "numericFilters": query.get_start_timestamp().map(|start_time| format!("created_at_i>{start_time}"))})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "hits",
        snippet: "story_text",
        date: "created_at_i",
        markup: ResultMarkup::HtmlSnippet,
        build_url: |item, _| {
            let id: u64 = item["objectID"].as_str()?.parse().ok()?;
            Some(format!("https://news.ycombinator.com/item?id={id}"))
        },
        ..JsonMapping::DEFAULT
    }),
    ..SPECIALISED_DEFAULTS
};
