//! What the clients of third-party services share: search engines, hosted readers and GitHub.

mod error;
pub mod exa_mcp;

use dom_query::Document;

use crate::net::HttpResponse;
use crate::{Result, extract};

pub use error::{ServiceError, parse_retry_delay, to_bounded_duration};

/// Parses the body of `response` as HTML. Fails if it has more than `max_nodes` nodes.
pub fn parse_html_response(response: &HttpResponse, max_nodes: usize) -> Result<Document> {
    extract::parse_dom(&response.text(), max_nodes)
}
