//! Services that proxy Google's results, and so share its operators and parameters.

use serde_json::json;

use crate::Profile;
use crate::config::services;
use crate::fetch::service::ServiceError::{
    KeyRejected, QuotaExceeded, RateLimited, ReportedFailure,
};
use crate::search::engine::{AuthScheme, EngineSpec, RequestFormat, ResponseFormat, encode_form};
use crate::search::json_parser::ErrorPattern::{Contains, NotEquals};
use crate::search::json_parser::JsonMapping;

const MAX_QUERY_CHARS: usize = 2000;
const ORGANIC_MAPPING: JsonMapping =
    JsonMapping { list: "organic", url: "link|url", ..JsonMapping::DEFAULT };

pub const SERPER: EngineSpec = EngineSpec {
    service: &services::SERPER,
    path: "/search",
    auth: AuthScheme::Header("x-api-key"),
    request_format: RequestFormat::Json(|query| {
        json!({"q": query.format_with_sites(MAX_QUERY_CHARS), "num": query.get_count(100), "tbs": query.get_google_tbs(),
            "gl": query.get_country(), "hl": query.get_language()})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        success_marker: "searchParameters",
        answer: "answerBox.answer|answerBox.snippet|knowledgeGraph.description",
        answer_url: "answerBox.link",
        error_patterns: &[Contains("message", "not enough credits", Some(QuotaExceeded))],
        ..ORGANIC_MAPPING
    }),
    ..EngineSpec::DEFAULT
};

pub const BRIGHTDATA: EngineSpec = EngineSpec {
    service: &services::BRIGHTDATA,
    path: "/request",
    auth: AuthScheme::Bearer,
    request_format: RequestFormat::Json(|query| {
        let encoded_parameters = encode_form(
            json!({"q": query.format_with_sites(MAX_QUERY_CHARS), "brd_json": 1, "tbs": query.get_google_tbs(),
            "gl": query.get_country(), "hl": query.get_language()}),
        );
        json!({"zone": get_brightdata_zone(query.profile), "format": "raw", "data_format": "parsed_light",
            "url": format!("https://www.google.com/search?{encoded_parameters}")})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        success_marker: "general",
        snippet: "description",
        ..ORGANIC_MAPPING
    }),
    ..EngineSpec::DEFAULT
};

pub fn get_brightdata_zone(profile: &Profile) -> Option<String> {
    let zone = profile.search.brightdata_zone.clone();
    let zone = zone.or_else(|| std::env::var("BRIGHTDATA_SERP_ZONE").ok())?;
    Some(zone.trim().to_owned()).filter(|zone| !zone.is_empty())
}

pub const SERPBASE: EngineSpec = EngineSpec {
    service: &services::SERPBASE,
    path: "/google/search",
    auth: AuthScheme::Header("x-api-key"),
    request_format: RequestFormat::Json(
        |query| json!({"q": query.format_with_sites(MAX_QUERY_CHARS), "gl": query.get_country(), "hl": query.get_language()}),
    ),
    response_format: ResponseFormat::Json(JsonMapping {
        success_marker: "status",
        error_patterns: &[
            Contains("status", "1001", Some(KeyRejected)),
            Contains("status", "1020", Some(QuotaExceeded)),
            Contains("status", "1029", Some(RateLimited)),
            NotEquals("status", "0", Some(ReportedFailure)),
        ],
        ..ORGANIC_MAPPING
    }),
    filters_by_date: false,
    ..EngineSpec::DEFAULT
};
