//! Builds a tool's result: its `content` blocks and its `structuredContent` value.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use crate::reader::{EncodedImage, FetchResult, View, truncate_text};
use crate::{Error, Result};

/// The size limit of a response, unless the call sets `maxChars`.
pub(super) const DEFAULT_RESPONSE_BYTES: usize = 40_000;
/// The typical size of a value's JSON members other than its text.
const JSON_OVERHEAD_BYTES: usize = 800;
const MAX_FIT_ATTEMPTS: usize = 8;
const MAX_ERROR_MESSAGE_BYTES: usize = 2_000;

/// The output for one URL or search.
pub(super) struct ToolOutput {
    content: Vec<ContentBlock>,
    pub value: Value,
}

impl ToolOutput {
    /// `value` must be safe for a model to read, with the envelope in `body.content`.
    pub fn new(value: Value) -> Self {
        let text = value["body"]["content"].as_str().unwrap_or_default();
        Self { content: vec![ContentBlock::text(text)], value }
    }

    /// Returns the part of `fetch_result` that `view` selects, in at most `byte_budget` bytes. If
    /// `url` is `None`, the value has no `url` member.
    pub fn from_fetch_result(
        fetch_result: &Arc<FetchResult>,
        url: Option<&str>,
        view: &View,
        byte_budget: Option<usize>,
    ) -> Result<Self> {
        let render = |max_bytes| {
            let response = fetch_result.reply(&View { max_bytes, ..view.clone() })?;
            Ok(json!(response.to_model_json(url)))
        };
        byte_budget
            .map_or_else(
                || render(None),
                |byte_budget| fit_to_budget(byte_budget, |bytes| render(Some(bytes))),
            )
            .map(Self::new)
    }

    pub fn from_error(url: Option<&str>, error: &Error) -> Self {
        let error = Error::new(error.code, truncate_text(&error.message, MAX_ERROR_MESSAGE_BYTES));
        let prefix = url.map(|url| format!("{url}: ")).unwrap_or_default();
        let text = format!("{prefix}{error} [{}]", error.code.to_name());
        let value =
            url.map_or_else(|| json!({"error": error}), |url| json!({"url": url, "error": error}));
        Self { content: vec![ContentBlock::text(text)], value }
    }

    pub fn with_images(mut self, images: &[EncodedImage]) -> Self {
        let to_image_block = |image: &EncodedImage| {
            ContentBlock::image(BASE64_STANDARD.encode(&image.bytes), image.media_type)
        };
        self.content.extend(images.iter().map(to_image_block));
        self
    }

    pub fn into_tool_result(self) -> CallToolResult {
        let is_error = self.has_failed();
        build_tool_result(self.content, self.value, is_error)
    }

    /// Combines `outputs` into one result, which is an error only if all of them failed.
    pub fn merge_into_tool_result(outputs: Vec<Self>) -> CallToolResult {
        let is_error = outputs.iter().all(Self::has_failed);
        let (content, values): (Vec<_>, Vec<_>) =
            outputs.into_iter().map(|output| (output.content, output.value)).unzip();
        build_tool_result(content.concat(), json!({"results": values}), is_error)
    }

    fn has_failed(&self) -> bool {
        self.value.get("error").is_some()
    }
}

fn build_tool_result(content: Vec<ContentBlock>, value: Value, is_error: bool) -> CallToolResult {
    let mut result = CallToolResult::success(content);
    (result.structured_content, result.is_error) = (Some(value), Some(is_error));
    result
}

/// Calls `render` with decreasing text sizes until the serialized value fits in `byte_budget`. In
/// JSON, quotes and newlines take two bytes each.
pub(super) fn fit_to_budget(
    byte_budget: usize,
    render: impl Fn(usize) -> Result<Value>,
) -> Result<Value> {
    let mut text_bytes = (byte_budget - byte_budget / 25).saturating_sub(JSON_OVERHEAD_BYTES);
    let mut value = render(text_bytes)?;
    for _ in 0..MAX_FIT_ATTEMPTS {
        let size = count_json_bytes(&value);
        if size <= byte_budget {
            break;
        }
        let text = &value["body"]["content"];
        let (unescaped_bytes, escaped_bytes) =
            (text.as_str().map_or(0, str::len), count_json_bytes(text));
        let allowed_bytes = escaped_bytes.saturating_sub(size - byte_budget + byte_budget / 100);
        text_bytes = text_bytes.min(unescaped_bytes * allowed_bytes / escaped_bytes);
        value = render(text_bytes)?;
    }
    Ok(value)
}

pub(super) fn count_json_bytes(value: &Value) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// Renders each of `items` within an equal share of `byte_budget`. Bytes that the smaller items
/// leave unused go to the larger ones.
pub(super) fn render_with_shared_budget<T>(
    items: &[T],
    mut byte_budget: Option<usize>,
    get_size: impl Fn(&T) -> usize,
    render: impl Fn(&T, Option<usize>) -> ToolOutput,
) -> Vec<ToolOutput> {
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by_key(|&index| get_size(&items[index]));
    let mut outputs = Vec::new();
    for (rendered_count, index) in order.into_iter().enumerate() {
        let remaining_count = items.len() - rendered_count;
        let output =
            render(&items[index], byte_budget.map(|byte_budget| byte_budget / remaining_count));
        if remaining_count > 1 {
            byte_budget = byte_budget.map(|byte_budget| {
                byte_budget.saturating_sub(count_json_bytes(&output.value) + 64)
            });
        }
        outputs.push((index, output));
    }
    outputs.sort_by_key(|(index, _)| *index);
    outputs.into_iter().map(|(_, output)| output).collect()
}
