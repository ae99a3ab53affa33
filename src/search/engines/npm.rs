//! Package search in the user's npm registry.

use std::path::PathBuf;
use std::{env, fs};

use serde_json::json;
use url::Url;

use crate::config::services;
use crate::search::engine::{EngineSpec, RequestFormat, ResponseFormat};
use crate::search::hit::parse_http_url;
use crate::search::json_parser::ErrorPattern::Contains;
use crate::search::json_parser::JsonMapping;

pub const NPM: EngineSpec = EngineSpec {
    service: &services::NPM,
    find_configured_base_url: find_configured_registry,
    path: "/-/v1/search",
    request_format: RequestFormat::Query(
        |query| json!({"text": query.truncate_text(64), "size": query.get_count(250)}),
    ),
    response_format: ResponseFormat::Json(JsonMapping {
        list: "objects",
        title: "package.name",
        url: "package.links.npm|package.links.homepage|package.links.repository",
        snippet: "package.description",
        date: "package.date",
        error_patterns: &[Contains("code", "err_text_length", None)],
        ..JsonMapping::DEFAULT
    }),
    is_general: false,
    filters_by_date: false,
    ..EngineSpec::DEFAULT
};

/// Returns the `registry` setting from the environment or the user's `.npmrc`. A project's
/// `.npmrc` is ignored, so that a checkout cannot redirect queries.
fn find_configured_registry() -> Option<Url> {
    let get_variable = |name: &str| env::var(name).or_else(|_| env::var(name.to_uppercase())).ok();
    let registry = get_variable("npm_config_registry").or_else(|| {
        let path = get_variable("npm_config_userconfig").map(PathBuf::from);
        let path = path.or_else(|| Some(env::home_dir()?.join(".npmrc")))?;
        let settings = fs::read_to_string(Some(path).filter(|path| path.is_absolute())?).ok()?;
        let mut entries = settings.lines().filter_map(|line| line.split_once('='));
        let (_, value) = entries.rfind(|(key, _)| key.trim() == "registry")?;
        Some(value.split_whitespace().next()?.trim_matches(['"', '\'']).to_owned())
    })?;
    parse_http_url(&registry)
}
