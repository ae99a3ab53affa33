//! The `web_search` tool.

use rmcp::model::CallToolResult;

use super::HostOptions;
use super::arguments::merge_singular_and_plural;
use super::tool_output::{DEFAULT_RESPONSE_BYTES, ToolOutput, fit_to_budget};
use super::tools::SearchArguments;
use crate::Result;
use crate::reader::{MAX_QUERIES, Reader, SearchRequest, run_blocking};

pub(super) async fn call_tool(
    reader: &Reader,
    arguments: SearchArguments,
    host_options: HostOptions,
) -> Result<CallToolResult> {
    let request = SearchRequest {
        queries: merge_singular_and_plural(
            ("query", &arguments.query),
            ("queries", &arguments.queries),
            MAX_QUERIES,
        )?,
        num_results: arguments.num_results,
        domain_filter: arguments.domain_filter,
        recency: arguments.recency,
        inline_top_results: arguments.inline_top_results,
        max_bytes: None,
    };
    let timeout = host_options.get_call_timeout(&reader.profile().mcp);
    let full_response = reader.search_with_timeout(&request, timeout).await?;
    run_blocking(move || {
        let render = |max_bytes| Ok(full_response.truncate_to(max_bytes)?.to_model_json());
        let output = ToolOutput::new(fit_to_budget(
            host_options.get_byte_budget(None).unwrap_or(DEFAULT_RESPONSE_BYTES),
            render,
        )?);
        Ok(host_options.add_flagged_spans(output, &full_response.scan)?.into_tool_result())
    })
    .await
}
