//! The `web_fetch` tool.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rmcp::model::CallToolResult;

use super::HostOptions;
use super::arguments::{create_argument_error, merge_singular_and_plural};
use super::tool_output::{DEFAULT_RESPONSE_BYTES, ToolOutput, render_with_shared_budget};
use super::tools::FetchArguments;
use crate::model::notice::{CallTimeout, ResultNotice};
use crate::reader::{
    FetchResult, FetchTarget, Reader, Request, ScreenshotOptions, View, is_near_deadline,
    run_blocking, truncate_text,
};
use crate::{Error, ErrorCode, Result};

const MAX_URLS: usize = 10;

/// The URL to display in the result, and the outcome of its fetch.
type UrlOutcome = (String, Result<Arc<FetchResult>>);

pub(super) async fn call_tool(
    reader: &Reader,
    arguments: FetchArguments,
    host_options: HostOptions,
) -> Result<CallToolResult> {
    let url_list = arguments.urls.as_deref().unwrap_or_default();
    let urls = merge_singular_and_plural(("url", &arguments.url), ("urls", url_list), MAX_URLS)?;
    let timeout = host_options.get_call_timeout(&reader.profile().mcp);
    let view = build_view(&arguments);
    let has_view = view != View::default() || arguments.offset.is_some();
    let is_list = arguments.urls.is_some();
    let request =
        Request { deadline: Instant::now().checked_add(timeout), ..build_request(arguments)? };
    let max_url_bytes = DEFAULT_RESPONSE_BYTES / 4 / urls.len();
    let fetches = urls.iter().map(async |url| {
        let url_request = Request { target: FetchTarget::Url(url.clone()), ..request.clone() };
        let outcome = reader.fetch_for_view(url_request, has_view.then_some(&view)).await;
        let outcome = explain_timeout(outcome, &request, timeout, host_options);
        let is_denied = outcome.as_ref().is_err_and(|error| error.code == ErrorCode::BlockedUrl);
        let has_key = is_denied && reader.contains_api_key(url);
        (
            if has_key { "(a URL with a key)".into() } else { truncate_text(url, max_url_bytes) },
            outcome,
        )
    });
    let outcomes: Vec<UrlOutcome> = join_all(fetches).await;
    let includes_images = request.screenshot.is_some()
        || request.timestamp.is_some()
        || request.frame_count.is_some();
    run_blocking(move || {
        let get_size = |(_, outcome): &UrlOutcome| {
            outcome.as_ref().map_or(0, |fetch_result| fetch_result.text.count_bytes())
        };
        let render = |(url, outcome): &UrlOutcome, byte_budget| {
            let output = outcome.clone().and_then(|fetch_result| {
                let images = if includes_images { &fetch_result.document.images[..] } else { &[] };
                let output =
                    ToolOutput::from_fetch_result(&fetch_result, Some(url), &view, byte_budget)?
                        .with_images(images);
                host_options.add_flagged_spans(output, &fetch_result.scan)
            });
            output.unwrap_or_else(|error| ToolOutput::from_error(Some(url), &error))
        };
        let mut outputs = render_with_shared_budget(
            &outcomes,
            host_options.get_byte_budget(view.max_chars),
            get_size,
            render,
        );
        Ok(if is_list {
            ToolOutput::merge_into_tool_result(outputs)
        } else {
            outputs.remove(0).into_tool_result()
        })
    })
    .await
}

/// Names the call's `timeout` and the remedy, if that timeout cut `outcome` short.
fn explain_timeout(
    outcome: Result<Arc<FetchResult>>,
    request: &Request,
    timeout: Duration,
    host_options: HostOptions,
) -> Result<Arc<FetchResult>> {
    if !is_near_deadline(request, timeout) {
        return outcome;
    }
    let timeout = CallTimeout {
        duration: timeout,
        is_set_by_client: host_options.timeout().is_some(),
        has_side_effects: request.has_side_effects(),
    };
    match outcome {
        Ok(mut fetch_result)
            if fetch_result.document.is_partial() && fetch_result.cached_at.is_none() =>
        {
            let notice = ResultNotice::StoppedByTimeout(timeout);
            Arc::make_mut(&mut fetch_result).document.add_notice(notice);
            Ok(fetch_result)
        }
        Err(error) if error.code == ErrorCode::Timeout => {
            Err(Error::new(ErrorCode::Timeout, format!("not read within {timeout}")))
        }
        outcome => outcome,
    }
}

fn build_request(arguments: FetchArguments) -> Result<Request> {
    let full_page = arguments.full_page.unwrap_or(true);
    let screenshot = ScreenshotOptions { full_page, ..ScreenshotOptions::default() };
    let pages = arguments.pages.map(|ranges| ranges.trim_matches(['[', ']']).parse());
    Ok(Request {
        mode: arguments.mode,
        selector: arguments.selector,
        wait_for: arguments.wait_for,
        expand: arguments.expand,
        actions: arguments.actions,
        timestamp: arguments.timestamp,
        frame_count: arguments.frames,
        pages: pages
            .transpose()
            .map_err(|cause| create_argument_error(format!("`pages`: {cause}")))?,
        password: arguments.password,
        search_fallback: arguments.search_fallback,
        screenshot: arguments.screenshot.then_some(screenshot),
        no_cache: arguments.no_cache,
        ..Request::default()
    })
}

fn build_view(arguments: &FetchArguments) -> View {
    View {
        outline: arguments.outline,
        find: arguments.find.clone(),
        offset: arguments.offset.unwrap_or_default(),
        max_chars: arguments.max_chars.map(NonZeroUsize::get),
        max_bytes: None,
    }
}
