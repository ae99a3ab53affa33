//! The declarative specification of an engine, and the HTTP request built from it.

use serde_json::Value;
use url::{Url, form_urlencoded};

use super::hit::EngineResults;
use super::json_parser::JsonMapping;
use super::query::EngineQuery;
use crate::Profile;
use crate::config::services::{SearchService, list_keyed_services};
use crate::fetch::service::ServiceError;
use crate::net::{HttpRequest, HttpResponse};

#[derive(Clone, Copy)]
pub(super) struct EngineSpec {
    pub service: &'static SearchService,
    /// Returns the base URL that the service's own client is configured with, if there is one.
    pub find_configured_base_url: fn() -> Option<Url>,
    pub path: &'static str,
    pub auth: AuthScheme,
    pub headers: &'static [(&'static str, &'static str)],
    pub request_format: RequestFormat,
    pub response_format: ResponseFormat,
    /// Whether the engine searches the whole web.
    pub is_general: bool,
    /// Returns the host of all results, for a single-site engine.
    pub get_result_host: fn(&Profile) -> Option<String>,
    /// Whether the service applies the `recency` filter.
    pub filters_by_date: bool,
    /// The maximum number of concurrent requests to the service.
    pub max_concurrency: usize,
    /// The specification to use after the service has rejected this request format.
    pub format_fallback: Option<&'static EngineSpec>,
    /// The request to send from a browser while the service challenges the HTTP client.
    pub browser_fallback: Option<&'static EngineSpec>,
    /// Returns the `User-Agent` header, or `None` for the HTTP client's default.
    pub get_user_agent: fn(&Profile) -> Option<String>,
    /// The setting or environment variable that raises the service's rate limit.
    pub rate_limit_setting: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(super) enum AuthScheme {
    None,
    /// Sends a bearer token if a key is configured and the predicate accepts the query. A rejected
    /// key is not sent again.
    Optional(fn(&EngineQuery) -> bool),
    Bearer,
    Header(&'static str),
    Parameter(&'static str),
}

/// How the request parameters are encoded. Nulls, empty arrays and empty objects are omitted.
#[derive(Clone, Copy)]
pub(super) enum RequestFormat {
    Query(fn(&EngineQuery) -> Value),
    Form(fn(&EngineQuery) -> Value),
    Json(fn(&EngineQuery) -> Value),
    Custom(fn(&EngineQuery) -> crate::Result<HttpRequest>),
    /// The parameters form the query string of a page that a sandboxed browser loads.
    Browser(fn(&EngineQuery) -> Value),
}

#[derive(Clone, Copy)]
pub(super) enum ResponseFormat {
    Json(JsonMapping),
    Custom(fn(&HttpResponse, &EngineQuery) -> Result<EngineResults, ServiceError>),
}

impl EngineSpec {
    /// The default field values, for struct update syntax.
    pub const DEFAULT: Self = Self {
        service: &SearchService::new("", "", &[]),
        find_configured_base_url: || None,
        path: "",
        auth: AuthScheme::None,
        headers: &[],
        request_format: RequestFormat::Query(|_| Value::Null),
        response_format: ResponseFormat::Json(JsonMapping::DEFAULT),
        is_general: true,
        get_result_host: |_| None,
        filters_by_date: true,
        max_concurrency: 8,
        format_fallback: None,
        browser_fallback: None,
        get_user_agent: |profile| profile.search.user_agent.clone(),
        rate_limit_setting: None,
    };

    pub fn get_endpoint_name(&self) -> &'static str {
        self.service.endpoint_name
    }

    pub fn get_base_url(&self, profile: &Profile) -> Option<Url> {
        let language = profile.search.wikipedia_language.trim();
        let get_default_url = || self.service.base_url.replace("{language}", language).parse().ok();
        profile
            .endpoints
            .get(self.get_endpoint_name())
            .or_else(self.find_configured_base_url)
            .or_else(get_default_url)
    }

    pub fn needs_key(&self) -> bool {
        !matches!(self.auth, AuthScheme::None | AuthScheme::Optional(_))
    }

    /// Returns the environment variable and setting that supply the API key, for error messages.
    pub fn describe_key_sources(&self) -> String {
        let service = self.service.id.trim_end_matches("_mcp");
        let variables = list_keyed_services().find(|(name, _)| *name == service);
        let variable_hint = variables.map(|(_, variables)| format!("{} or ", variables[0]));
        format!("{}`keys.{service}`", variable_hint.unwrap_or_default())
    }

    /// Returns the API key to send with `query`.
    pub fn get_key(&self, query: &EngineQuery) -> Option<String> {
        match self.auth {
            AuthScheme::Optional(accepts_query) if !accepts_query(query) => None,
            _ => query.profile.keys.get(self.service.id),
        }
    }

    pub fn build_url(&self, base_url: Url, query: &EngineQuery, key: Option<&str>) -> Url {
        let mut url = join_path(base_url, self.path);
        if let (AuthScheme::Parameter(name), Some(key)) = (self.auth, key) {
            url.query_pairs_mut().append_pair(name, key);
        }
        if let RequestFormat::Query(build_fields) | RequestFormat::Browser(build_fields) =
            self.request_format
        {
            url.query_pairs_mut().extend_pairs(flatten_fields(build_fields(query)));
        }
        url
    }

    pub fn build_request(
        &self,
        url: Url,
        query: &EngineQuery,
        key: Option<&str>,
    ) -> Result<HttpRequest, ServiceError> {
        let mut request = match self.request_format {
            RequestFormat::Query(_) | RequestFormat::Browser(_) => HttpRequest::get(url),
            RequestFormat::Form(build_fields) => HttpRequest::post(
                url,
                "application/x-www-form-urlencoded",
                encode_form(build_fields(query)),
            ),
            RequestFormat::Json(build_fields) => HttpRequest::post_json(
                url,
                &prune_empty_values(build_fields(query)).unwrap_or_default(),
            ),
            RequestFormat::Custom(request) => request(query)?,
        };
        if matches!(self.response_format, ResponseFormat::Json(_)) {
            request = request.header("accept", "application/json");
        }
        let user_agent = (self.get_user_agent)(query.profile);
        let user_agent_entry =
            user_agent.as_deref().map(|user_agent_entry| ("user-agent", user_agent_entry));
        for (name, value) in self.headers.iter().copied().chain(user_agent_entry) {
            request = request.header(name, value);
        }
        Ok(match (self.auth, key) {
            (AuthScheme::Bearer | AuthScheme::Optional(_), Some(key)) => {
                request.header("authorization", format!("Bearer {key}"))
            }
            (AuthScheme::Header(name), Some(key)) => request.header(name, key),
            _ => request,
        })
    }

    pub fn parse_response(
        &self,
        response: &HttpResponse,
        query: &EngineQuery,
        has_key: bool,
    ) -> Result<EngineResults, ServiceError> {
        match self.response_format {
            ResponseFormat::Json(paths) => paths.parse_response(response, query, has_key),
            ResponseFormat::Custom(parse) => parse(response, query),
        }
    }
}

/// Appends `path` to `base_url`, omitting any prefix of `path` that `base_url` already ends with:
/// users often configure `…/v1` or `…/search`.
fn join_path(mut base_url: Url, path: &str) -> Url {
    let base_path = base_url.path().trim_end_matches('/');
    let mut segment_ends = path.match_indices('/').map(|(offset, _)| offset).chain([path.len()]);
    let overlap_length = segment_ends.rfind(|&end| base_path.ends_with(&path[..end])).unwrap_or(0);
    let joined_path = format!("{base_path}{}", &path[overlap_length..]);
    base_url.set_path(&joined_path);
    base_url
}

pub(super) fn prune_empty_values(value: Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Array(items) => {
            let items: Vec<_> = items.into_iter().filter_map(prune_empty_values).collect();
            (!items.is_empty()).then(|| items.into())
        }
        Value::Object(fields) => {
            let prune_field = |(name, value)| Some((name, prune_empty_values(value)?));
            let fields: serde_json::Map<_, _> =
                fields.into_iter().filter_map(prune_field).collect();
            (!fields.is_empty()).then(|| fields.into())
        }
        scalar => Some(scalar),
    }
}

pub(super) fn encode_form(fields: Value) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(flatten_fields(fields)).finish()
}

/// Flattens `fields` into name-value pairs. An array yields one pair per element.
fn flatten_fields(fields: Value) -> Vec<(String, String)> {
    let Some(Value::Object(fields)) = prune_empty_values(fields) else { return Vec::new() };
    let mut pairs = Vec::new();
    for (name, value) in &fields {
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            pairs.push((name.clone(), item.as_str().map_or_else(|| item.to_string(), Into::into)));
        }
    }
    pairs
}
