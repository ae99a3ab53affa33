//! Engines that require an API key, and differ only in their request and response fields.

use serde_json::json;

use crate::config::services;
use crate::fetch::service::ServiceError::{
    Blocked, KeyRejected, QuotaExceeded, RateLimited, ReportedFailure,
};
use crate::search::engine::{AuthScheme, EngineSpec, RequestFormat, ResponseFormat};
use crate::search::json_parser::ErrorPattern::{Contains, NotEquals, Status};
use crate::search::json_parser::{JsonMapping, ResultMarkup};
use crate::search::query::join_with_commas;

const BEARER_DEFAULTS: EngineSpec =
    EngineSpec { auth: AuthScheme::Bearer, path: "/search", ..EngineSpec::DEFAULT };

pub const TAVILY: EngineSpec = EngineSpec {
    service: &services::TAVILY,
    request_format: RequestFormat::Json(|query| {
        json!({"query": query.truncate_text(399), "max_results": query.get_count(20), "include_answer": true,
            "time_range": query.get_recency_name(),
            "include_domains": query.get_included_domains(), "exclude_domains": query.get_excluded_domains()})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        success_marker: "query",
        snippet: "content",
        date: "published_date",
        answer: "answer",
        error_patterns: &[Status(432, Some(QuotaExceeded)), Status(433, Some(QuotaExceeded))],
        ..JsonMapping::DEFAULT
    }),
    ..BEARER_DEFAULTS
};

pub const BRAVE: EngineSpec = EngineSpec {
    service: &services::BRAVE,
    path: "/res/v1/web/search",
    auth: AuthScheme::Header("x-subscription-token"),
    request_format: RequestFormat::Query(|query| {
        // Brave accepts at most 50 words, including operators.
        let max_words = 50 - query.plan.domain_filter.format_operators().matches(' ').count();
        let words: Vec<_> = query.text.split(' ').take(max_words).collect();
        json!({"q": query.append_site_operators(&words.join(" "), 400), "count": query.get_count(20),
            "text_decorations": false, "freshness": query.map_recency(["pd", "pw", "pm", "py"]),
            "country": query.get_supported_country()})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "web.results",
        success_marker: "query|type",
        snippet: "description",
        date: "page_age",
        markup: ResultMarkup::Html,
        error_patterns: &[Contains("error.code", "subscription_token_invalid", Some(KeyRejected))],
        ..JsonMapping::DEFAULT
    }),
    ..EngineSpec::DEFAULT
};

pub const EXA_MAPPING: JsonMapping = JsonMapping {
    success_marker: "requestId",
    snippet: "highlights|summary|text",
    date: "publishedDate",
    ..JsonMapping::DEFAULT
};

pub const EXA: EngineSpec = EngineSpec {
    service: &services::EXA,
    auth: AuthScheme::Header("x-api-key"),
    request_format: RequestFormat::Json(|query| {
        json!({"query": query.text, "numResults": query.get_count(100), "contents": {"highlights": true},
            "startPublishedDate": query.format_start_time("%FT%TZ"),
            "includeDomains": query.get_included_domains(), "excludeDomains": query.get_excluded_domains()})
    }),
    response_format: ResponseFormat::Json(EXA_MAPPING),
    ..BEARER_DEFAULTS
};

pub const PERPLEXITY: EngineSpec = EngineSpec {
    service: &services::PERPLEXITY,
    request_format: RequestFormat::Json(|query| {
        let excluded = query.get_excluded_if_no_included().iter().map(|name| format!("-{name}"));
        let domains: Vec<_> =
            query.get_included_domains().iter().cloned().chain(excluded).collect();
        json!({"query": query.text, "max_results": query.get_count(20), "max_tokens_per_page": 256,
            "search_recency_filter": query.get_recency_name(), "search_domain_filter": domains,
            "search_language_filter": [query.get_language()]})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        success_marker: "id",
        date: "date|last_updated",
        ..JsonMapping::DEFAULT
    }),
    ..BEARER_DEFAULTS
};

pub const JINA: EngineSpec = EngineSpec {
    service: &services::JINA,
    path: "/",
    // Without this header, Jina fetches every result page and charges for each.
    headers: &[("x-respond-with", "no-content")],
    request_format: RequestFormat::Query(|query| {
        json!({"q": query.text, "num": query.get_count(20), "site": query.get_included_domains(),
            "gl": query.get_country(), "hl": query.get_language()})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "data",
        snippet: "description",
        error_patterns: &[Contains("message", "no search results available", None)],
        ..JsonMapping::DEFAULT
    }),
    filters_by_date: false,
    ..BEARER_DEFAULTS
};

pub const FIRECRAWL: EngineSpec = EngineSpec {
    service: &services::FIRECRAWL,
    path: "/v2/search",
    request_format: RequestFormat::Json(|query| {
        json!({"query": query.truncate_text(500), "limit": query.get_count(100), "tbs": query.get_google_tbs(),
            "includeDomains": query.get_included_domains(), "excludeDomains": query.get_excluded_if_no_included(),
            "country": query.get_uppercase_country()})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "data.web",
        success_marker: "success",
        snippet: "description",
        ..JsonMapping::DEFAULT
    }),
    ..BEARER_DEFAULTS
};

pub const KAGI: EngineSpec = EngineSpec {
    service: &services::KAGI,
    path: "/api/v1/search",
    request_format: RequestFormat::Json(|query| {
        json!({"query": query.text, "limit": query.get_count(1024),
            "filters": {"after": query.format_start_time("%F"), "region": query.get_uppercase_country()},
            "lens": {"sites_included": query.get_included_domains(), "sites_excluded": query.get_excluded_domains()}})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "data.search",
        success_marker: "meta",
        date: "time",
        error_patterns: &[Status(403, Some(Blocked))],
        ..JsonMapping::DEFAULT
    }),
    ..BEARER_DEFAULTS
};

pub const MOJEEK: EngineSpec = EngineSpec {
    service: &services::MOJEEK,
    auth: AuthScheme::Parameter("api_key"),
    request_format: RequestFormat::Query(|query| {
        json!({"q": query.text, "fmt": "json", "t": query.get_count(50), "since": query.format_start_time("%Y%m%d"),
            "fi": join_with_commas(query.get_included_domains()), "fe": join_with_commas(query.get_excluded_domains()), "lb": query.get_language()})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "response.results",
        success_marker: "response.status",
        snippet: "desc",
        date: "pdate|timestamp",
        error_patterns: &[
            Contains("response.status", "limit reached", Some(QuotaExceeded)),
            NotEquals("response.status", "ok", Some(ReportedFailure)),
        ],
        ..JsonMapping::DEFAULT
    }),
    ..BEARER_DEFAULTS
};

pub const SEARCH1API: EngineSpec = EngineSpec {
    service: &services::SEARCH1API,
    request_format: RequestFormat::Json(|query| {
        json!({"query": query.text, "max_results": query.get_count(50), "time_range": query.get_recency_name(),
            "include_sites": query.get_included_domains(), "exclude_sites": query.get_excluded_domains(), "language": query.get_language()})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        success_marker: "searchParameters",
        url: "link",
        date: "published_date",
        ..JsonMapping::DEFAULT
    }),
    ..BEARER_DEFAULTS
};

pub const TINYFISH: EngineSpec = EngineSpec {
    service: &services::TINYFISH,
    path: "/",
    auth: AuthScheme::Header("x-api-key"),
    request_format: RequestFormat::Query(|query| {
        let minutes = query.plan.recency.map(|recency| recency.to_duration().as_mins());
        json!({"query": query.text, "recency_minutes": minutes,
            "include_domains": join_with_commas(query.get_included_domains()), "exclude_domains": join_with_commas(query.get_excluded_domains()),
            "location": query.get_uppercase_country(), "language": query.get_language()})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        success_marker: "total_results",
        ..JsonMapping::DEFAULT
    }),
    ..EngineSpec::DEFAULT
};

pub const VALYU: EngineSpec = EngineSpec {
    service: &services::VALYU,
    path: "/v1/search",
    auth: AuthScheme::Header("x-api-key"),
    request_format: RequestFormat::Json(|query| {
        json!({"query": query.text, "max_num_results": query.get_count(20), "search_type": "web",
            "response_length": "short", "start_date": query.format_start_time("%F"),
            "included_sources": query.get_included_domains(), "excluded_sources": query.get_excluded_domains(),
            "country_code": query.get_supported_country()})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        success_marker: "success",
        snippet: "description|content",
        date: "publication_date",
        ..JsonMapping::DEFAULT
    }),
    ..EngineSpec::DEFAULT
};

pub const BOCHA: EngineSpec = EngineSpec {
    service: &services::BOCHA,
    path: "/v1/web-search",
    request_format: RequestFormat::Json(|query| {
        json!({"query": query.text, "count": query.get_prefilter_count(50), "summary": true,
            "freshness": query.map_recency(["oneDay", "oneWeek", "oneMonth", "oneYear"])})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "data.webPages.value",
        success_marker: "code",
        title: "name",
        snippet: "summary|snippet",
        date: "datePublished",
        error_patterns: &[
            Status(403, Some(QuotaExceeded)),
            Contains("code", "401", Some(KeyRejected)),
            Contains("code", "403", Some(QuotaExceeded)),
            Contains("code", "429", Some(RateLimited)),
            NotEquals("code", "200", Some(ReportedFailure)),
        ],
        ..JsonMapping::DEFAULT
    }),
    ..BEARER_DEFAULTS
};
