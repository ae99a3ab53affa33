//! Parses a JSON response using the paths in an engine's specification.

use serde_json::Value;

use super::hit::{EngineAnswer, EngineResults, SearchHit, TextField, parse_date, parse_http_url};
use super::query::EngineQuery;
use crate::fetch::service::ServiceError;
use crate::net::HttpResponse;

/// The maximum number of list items that are parsed.
pub(super) const MAX_ITEMS: usize = 100;

/// The locations of result fields in a response. In a path, `.` separates keys and `|` separates
/// alternatives, of which the first non-empty one is used.
#[derive(Clone, Copy)]
pub(super) struct JsonMapping {
    pub list: &'static str,
    /// A member whose presence marks a response without `list` as a success with no results.
    pub success_marker: &'static str,
    pub title: &'static str,
    pub url: &'static str,
    pub snippet: &'static str,
    pub date: &'static str,
    pub answer: &'static str,
    pub answer_url: &'static str,
    pub markup: ResultMarkup,
    /// Builds the URL of an item that has no value at `url`.
    pub build_url: fn(&Value, &EngineQuery) -> Option<String>,
    /// Returns whether an item may be shown.
    pub is_item_allowed: fn(&Value, &EngineQuery) -> bool,
    /// Transforms a response into a structure that paths can address.
    pub transform_body: fn(Value) -> Value,
    /// Service-specific error patterns. The first match applies.
    pub error_patterns: &'static [ErrorPattern],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ResultMarkup {
    None,
    HtmlSnippet,
    /// The snippet is HTML, and the title contains HTML entities.
    Html,
}

/// A response pattern and the error that it indicates. `None` indicates an empty result.
pub(super) enum ErrorPattern {
    Status(u16, Option<ServiceError>),
    /// The value at the path contains this text, ignoring case.
    Contains(&'static str, &'static str, Option<ServiceError>),
    /// The path has a value, and it differs from this text.
    NotEquals(&'static str, &'static str, Option<ServiceError>),
}

impl JsonMapping {
    pub const DEFAULT: Self = Self {
        list: "results",
        success_marker: "",
        title: "title",
        url: "url",
        snippet: "snippet",
        date: "date",
        answer: "",
        answer_url: "",
        markup: ResultMarkup::None,
        build_url: |_, _| None,
        is_item_allowed: |_, _| true,
        transform_body: |body| body,
        error_patterns: &[],
    };

    pub fn parse_response(
        &self,
        response: &HttpResponse,
        query: &EngineQuery,
        has_key: bool,
    ) -> Result<EngineResults, ServiceError> {
        let body: Value = serde_json::from_str(&response.text()).unwrap_or_default();
        if let Some(error) = self
            .error_patterns
            .iter()
            .find_map(|pattern| pattern.match_response(response.status, &body))
        {
            return error.clone().map_or_else(|| Ok(EngineResults::default()), Err);
        }
        ServiceError::from_status(response, has_key)
            .map_or_else(|| self.parse_success_body(body, query), Err)
    }

    pub fn parse_success_body(
        &self,
        body: Value,
        query: &EngineQuery,
    ) -> Result<EngineResults, ServiceError> {
        let body = (self.transform_body)(body);
        let has_failed =
            body["success"] == false || body["ok"] == false || is_non_empty(&body["error"]);
        let items = match get_at_path(&body, self.list) {
            Some(Value::Array(items)) if !items.is_empty() => &items[..items.len().min(MAX_ITEMS)],
            _ if has_failed => return Err(ServiceError::ReportedFailure),
            Some(Value::Array(_) | Value::Null) => &[],
            None if self
                .success_marker
                .split('|')
                .any(|path| get_at_path(&body, path).is_some()) =>
            {
                &[]
            }
            _ => return Err(ServiceError::UnrecognisedResponse),
        };
        let items: Vec<_> =
            items.iter().filter(|item| (self.is_item_allowed)(item, query)).collect();
        let hits: Vec<SearchHit> =
            items.iter().filter_map(|item| self.parse_hit(item, query)).collect();
        if hits.is_empty() && !items.is_empty() {
            return Err(ServiceError::UnrecognisedResponse);
        }
        let source_url = get_text(&body, self.answer_url).and_then(|url| parse_http_url(&url));
        let answer = get_text(&body, self.answer).map(|answer_text| EngineAnswer {
            text: TextField::from_text(&answer_text),
            source_url,
        });
        Ok(EngineResults { hits, answer })
    }

    fn parse_hit(&self, item: &Value, query: &EngineQuery) -> Option<SearchHit> {
        let url = get_text(item, self.url).and_then(|url| parse_http_url(&url));
        let url = url.or_else(|| parse_http_url(&(self.build_url)(item, query)?))?;
        let title = get_text(item, self.title).unwrap_or_default();
        let snippet = get_text(item, self.snippet).unwrap_or_default();
        let (title, snippet) = match self.markup {
            ResultMarkup::None => (TextField::from_text(&title), TextField::from_text(&snippet)),
            ResultMarkup::HtmlSnippet => {
                (TextField::from_text(&title), TextField::from_html(&snippet))
            }
            ResultMarkup::Html => {
                (TextField::from_html(&title.replace('<', "&lt;")), TextField::from_html(&snippet))
            }
        };
        let date = self.date.split('|').find_map(|path| parse_date(&get_text(item, path)?));
        Some(SearchHit { url, title, snippet, date })
    }
}

impl ErrorPattern {
    fn match_response(&self, status: u16, body: &Value) -> Option<&Option<ServiceError>> {
        let get_lowercase_text = |path| get_text(body, path).map(|text| text.to_lowercase());
        match self {
            Self::Status(expected_status, error) => (*expected_status == status).then_some(error),
            Self::Contains(path, substring, error) => {
                get_lowercase_text(path)?.contains(substring).then_some(error)
            }
            Self::NotEquals(path, expected, error) => {
                (get_lowercase_text(path)? != *expected).then_some(error)
            }
        }
    }
}

fn get_at_path<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    value.pointer(&format!("/{}", path.replace('.', "/"))).filter(|_| !path.is_empty())
}

fn is_non_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

/// Returns the first non-empty value at `paths` as text: a string, a number, or the joined strings
/// of an array.
pub(super) fn get_text(value: &Value, paths: &str) -> Option<String> {
    paths.split('|').find_map(|path| {
        let text = match get_at_path(value, path)? {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            Value::Array(items) => {
                items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" … ")
            }
            _ => return None,
        };
        (!text.trim().is_empty()).then_some(text)
    })
}

/// Iterates over the elements of `value`, or over nothing if it is not an array.
pub(super) fn iter_array(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

/// If `has_failed`, marks `body` so that an empty result list is parsed as an error.
pub(super) fn mark_failed_if(has_failed: bool, mut body: Value) -> Value {
    if has_failed {
        body["error"] = true.into();
    }
    body
}
