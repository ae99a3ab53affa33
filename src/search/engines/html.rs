//! Parses the results page of an engine that has no JSON API.

use dom_query::Document;

use crate::fetch::service::{ServiceError, parse_html_response};
use crate::net::HttpResponse;

/// Parses the body of `response` as HTML.
pub fn parse_html(response: &HttpResponse) -> Result<Document, ServiceError> {
    const MAX_NODES: usize = 50_000;
    parse_html_response(response, MAX_NODES).map_err(|_| ServiceError::UnrecognisedResponse)
}
