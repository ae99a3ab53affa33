//! Protocol extensions for the MCP host: per-call options and custom methods. A model can set none
//! of them.

use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::{CustomRequest, ErrorCode, JsonObject};
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::create_argument_error;
use super::tool_output::{DEFAULT_RESPONSE_BYTES, ToolOutput};
use crate::Result;
use crate::config::McpConfig;
use crate::reader::{AuditEvent, Reader, ScanResult, View, wrap_flagged_spans};

/// The `fumehood` member of a call's `_meta`.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HostOptions {
    /// An upper limit on the response size, which `maxChars` cannot raise.
    max_bytes: Option<usize>,
    /// Replaces `mcp.call_seconds`, and shortens `mcp.crawl_seconds`.
    timeout_ms: Option<u64>,
    /// Adds `flaggedSpans` to each value, so that the host can run a second classifier on them.
    flagged_spans: bool,
    /// Whether the result has `structuredContent`. Absent: true, since the caller is a program.
    structured_content: Option<bool>,
}

impl HostOptions {
    pub fn from_meta(meta: &JsonObject) -> Result<Self> {
        let options = meta.get("fumehood").map(Self::deserialize).transpose();
        let options =
            options.map_err(|cause| create_argument_error(format!("`_meta.fumehood`: {cause}")))?;
        Ok(options.map_or_else(Self::default, |options| Self {
            structured_content: options.structured_content.or(Some(true)),
            ..options
        }))
    }

    pub fn includes_structured_content(self, settings: &McpConfig) -> bool {
        self.structured_content.unwrap_or(settings.structured_content)
    }

    /// Returns the timeout of a `web_fetch` or `web_search` call.
    pub fn get_call_timeout(self, settings: &McpConfig) -> Duration {
        let default = Duration::try_from_secs_f64(settings.call_seconds).unwrap_or_default();
        self.timeout().unwrap_or(default)
    }

    pub fn timeout(self) -> Option<Duration> {
        self.timeout_ms.map(Duration::from_millis)
    }

    /// Returns the size limit of a response in bytes. The default applies only without `max_chars`.
    pub fn get_byte_budget(self, max_chars: Option<usize>) -> Option<usize> {
        let default_budget = max_chars.is_none().then_some(DEFAULT_RESPONSE_BYTES);
        [default_budget, self.max_bytes].into_iter().flatten().min()
    }

    /// If `flagged_spans` is set, adds to `output` the visible excerpts of the findings below high
    /// severity, in a separate envelope.
    pub fn add_flagged_spans(
        self,
        mut output: ToolOutput,
        scan: &ScanResult,
    ) -> Result<ToolOutput> {
        if self.flagged_spans
            && let Some(spans) = wrap_flagged_spans(scan)?
        {
            output.value["flaggedSpans"] = spans.into();
        }
        Ok(output)
    }
}

#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
enum HostMethod {
    /// Sanitizes, scans and wraps `text`, which was derived from the page at `url`.
    #[serde(rename = "fumehood/seal")]
    WrapText { url: String, text: String, max_bytes: Option<usize> },
    /// Writes an event that only the host can observe to the audit log.
    #[serde(rename = "fumehood/record")]
    Record { event: AuditEvent, url: String, detail: String },
}

pub(super) async fn handle_custom_request(
    reader: &Reader,
    request: CustomRequest,
) -> std::result::Result<Value, ErrorData> {
    if !request.method.starts_with("fumehood/") {
        return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None));
    }
    let to_params_error = |cause: String| ErrorData::invalid_params(cause, None);
    let method =
        serde_json::from_value(json!({"method": request.method, "params": request.params}));
    match method.map_err(|cause| to_params_error(cause.to_string()))? {
        HostMethod::WrapText { url, text, max_bytes } => wrap_text(reader, &url, text, max_bytes)
            .await
            .map_err(|error| to_params_error(error.message)),
        HostMethod::Record { event, url, detail } => {
            reader.record_event(event, &url, &detail).await;
            Ok(json!({}))
        }
    }
}

async fn wrap_text(
    reader: &Reader,
    url: &str,
    text: String,
    byte_budget: Option<usize>,
) -> Result<Value> {
    let fetch_result = reader.import_text(url, text).await?;
    let byte_budget = byte_budget.or(Some(DEFAULT_RESPONSE_BYTES));
    Ok(ToolOutput::from_fetch_result(&fetch_result, None, &View::default(), byte_budget)?.value)
}
