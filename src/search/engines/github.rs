//! GitHub's repository search. With a token it also matches private repositories.

use serde_json::{Value, json};

use crate::config::services;
use crate::fetch::service::ServiceError;
use crate::search::engine::{AuthScheme, EngineSpec, RequestFormat, ResponseFormat};
use crate::search::json_parser::ErrorPattern::Contains;
use crate::search::json_parser::{JsonMapping, mark_failed_if};

pub const GITHUB: EngineSpec = EngineSpec {
    service: &services::GITHUB,
    path: "/search/repositories",
    // A qualifier in the query, such as `is:private`, could override our `is:public`.
    auth: AuthScheme::Optional(|query| {
        query.profile.github.allows_all_private() || !query.text.contains(':')
    }),
    headers: &[("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")],
    request_format: RequestFormat::Query(|query| {
        let visibility = if query.profile.github.allows_all_private() { "" } else { "is:public " };
        let pushed_qualifier = query.format_start_time(" pushed:>=%F").unwrap_or_default();
        let text = query.truncate_text(256 - visibility.len() - pushed_qualifier.len());
        json!({"q": format!("{visibility}{text}{pushed_qualifier}"), "per_page": query.get_count(100)})
    }),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "items",
        title: "full_name",
        url: "html_url",
        snippet: "description",
        date: "pushed_at",
        // Guards against a server that ignores `is:public`.
        is_item_allowed: |item, query| query.profile.github.allows_all_private() || is_public(item),
        // `incomplete_results` means that the search timed out, so an empty list is an error.
        transform_body: |body| mark_failed_if(body["incomplete_results"] == true, body),
        error_patterns: &[Contains("message", "rate limit", Some(ServiceError::RateLimited))],
        ..JsonMapping::DEFAULT
    }),
    get_result_host: |profile| Some(profile.endpoints.get("github")?.host_str()?.into()),
    is_general: false,
    rate_limit_setting: Some("GITHUB_TOKEN"),
    ..EngineSpec::DEFAULT
};

fn is_public(repository: &Value) -> bool {
    repository["private"] != true
        && repository["visibility"].as_str().is_none_or(|visibility| visibility == "public")
}
