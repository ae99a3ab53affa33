//! Calls a tool of Exa's hosted MCP server, which needs no API key and no handshake.

use serde_json::{Value, json};

use super::error::ServiceError;
use crate::Profile;
use crate::net::{HttpRequest, HttpResponse};

/// The tool that supports filters. The server exposes it only if the URL's `tools` names it.
pub const ADVANCED_SEARCH_TOOL: &str = "web_search_advanced_exa";

/// Builds the request that calls `tool` with `arguments`, adding the Exa API key if one is set.
pub fn build_tool_request(
    profile: &Profile,
    tool: &str,
    arguments: Value,
) -> crate::Result<HttpRequest> {
    let mut url = profile.endpoints.build_url("exa_mcp", &[])?;
    if tool == ADVANCED_SEARCH_TOOL {
        url.query_pairs_mut().append_pair("tools", tool);
    }
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call",
        "params": {"name": tool, "arguments": arguments}});
    let request =
        HttpRequest::post_json(url, &call).header("accept", "application/json, text/event-stream");
    Ok(match profile.keys.get("exa") {
        Some(key) => request.header("x-api-key", key),
        None => request,
    })
}

/// Returns the text of the tool result in `response`, which is JSON or server-sent events.
pub fn parse_tool_text(response: &HttpResponse) -> Result<String, ServiceError> {
    if let Some(error) = ServiceError::from_status(response, response.status == 401) {
        return Err(error);
    }
    let body = response.text().replace("\r\n", "\n");
    let events = body.split("\n\n").map(|event| {
        event.lines().filter_map(|line| line.strip_prefix("data:")).collect::<String>()
    });
    let message = (std::iter::once(body.clone()).chain(events))
        .filter_map(|message| serde_json::from_str::<Value>(&message).ok())
        .find(|message| message.get("result").or(message.get("error")).is_some())
        .ok_or(ServiceError::UnrecognisedResponse)?;
    let parts = message["result"]["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|part| part["text"].as_str());
    let text = parts.collect::<Vec<_>>().join("\n\n---\n\n");
    if message["result"]["isError"] != true && message["error"].is_null() {
        return Ok(text);
    }
    let error_message = message["error"]["message"].as_str().unwrap_or(&text);
    Err(if error_message.contains("rate limit") {
        ServiceError::RateLimited
    } else {
        ServiceError::ReportedFailure
    })
}
