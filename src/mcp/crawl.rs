//! The `web_crawl` tool: the start of every page, in one envelope.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lru::LruCache;
use rmcp::model::CallToolResult;
use serde_json::json;

use super::HostOptions;
use super::arguments::create_argument_error;
use super::tool_output::{DEFAULT_RESPONSE_BYTES, ToolOutput, fit_to_budget};
use super::tools::CrawlArguments;
use crate::Result;
use crate::reader::{
    CrawlRequest, MergedPages, ModelCrawlJson, Reader, Request, View, run_blocking, truncate_text,
};

const MAX_UNFINISHED_CRAWLS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// The keys of recent crawls that timed out. Repeating one accepts stale copies of its pages, since
/// it would otherwise never get further on a site that forbids caching.
pub(super) struct UnfinishedCrawls(Mutex<LruCache<u64, ()>>);

impl Default for UnfinishedCrawls {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_UNFINISHED_CRAWLS)))
    }
}

impl UnfinishedCrawls {
    fn lock_keys(&self) -> MutexGuard<'_, LruCache<u64, ()>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn call_tool(
    reader: &Reader,
    unfinished: &UnfinishedCrawls,
    arguments: CrawlArguments,
    host_options: HostOptions,
) -> Result<CallToolResult> {
    let url = arguments.url.ok_or_else(|| create_argument_error("pass the start page as `url`"))?;
    let max_chars = arguments.max_chars.map(NonZeroUsize::get);
    let mut request = CrawlRequest {
        start: Request { mode: arguments.mode, ..Request::url(&url) },
        depth: arguments.depth,
        max_pages: arguments.max_pages,
        include: arguments.include,
        exclude: arguments.exclude,
        sitemap: arguments.sitemap,
    };
    let CrawlRequest { start, depth, max_pages, include, exclude, sitemap } = &request;
    let key = BuildHasherDefault::<DefaultHasher>::new()
        .hash_one((start, depth, max_pages, include, exclude, sitemap));
    request.start.no_cache = arguments.no_cache;
    request.start.allow_stale = unfinished.lock_keys().pop(&key).is_some();
    let max_timeout =
        Duration::try_from_secs_f64(reader.profile().mcp.crawl_seconds).unwrap_or_default();
    let timeout = host_options.timeout().map_or(max_timeout, |timeout| timeout.min(max_timeout));
    let finished_crawl = reader.crawl_with_timeout(request, timeout).await?;
    if finished_crawl.has_timed_out {
        unfinished.lock_keys().put(key, ());
    }
    let reader = reader.clone();
    run_blocking(move || {
        let value = |max_bytes| {
            let MergedPages { fetch_result, is_truncated } =
                finished_crawl.merge_pages(max_chars, max_bytes, reader.profile());
            let response = fetch_result.reply(&View { max_chars, max_bytes, ..View::default() })?;
            let url = truncate_text(&url, DEFAULT_RESPONSE_BYTES / 4);
            let value = json!(ModelCrawlJson::new(
                response.to_model_json(Some(&url)),
                finished_crawl.count_pages(),
                is_truncated,
                finished_crawl.has_cached_pages()
            ));
            Ok(host_options.add_flagged_spans(ToolOutput::new(value), &fetch_result.scan)?.value)
        };
        let value = match host_options.get_byte_budget(max_chars) {
            Some(budget) => fit_to_budget(budget, |max_bytes| value(Some(max_bytes)))?,
            None => value(None)?,
        };
        Ok(ToolOutput::new(value).into_tool_result())
    })
    .await
}
