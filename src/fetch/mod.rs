//! Fetches a URL or file, with one module for each source. Only these modules call the browser, the
//! sandbox and the HTTP client.

mod block_detection;
mod blocking;
mod content_type;
mod context;
mod document;
mod gfm;
mod github;
mod hosted_readers;
mod load;
pub mod local_file;
mod page;
mod pdf;
mod rate_limit;
#[warn(missing_docs)]
mod request;
pub mod service;
mod site_file;
pub mod static_html;
mod subprocess;
mod text;
mod video;
mod youtube;

use url::Url;

use crate::{Result, net};
use load::{fetch_page, parse_loaded_content};

pub use blocking::run_blocking;
pub use context::FetchContext;
pub use document::{Document, DocumentBody, Download, EncodedImage, LoadTarget, LoadedContent};
pub use request::{Caller, ContentMode, FetchTarget, ImageFormat, Request, ScreenshotOptions};
pub(crate) use site_file::download_site_file;
pub(crate) use youtube::build_ytdlp_spec;
pub use youtube::captions;

/// Fetches `request.target` with the module that handles its source.
pub async fn fetch_document(context: &FetchContext, request: &Request) -> Result<Document> {
    match &request.target {
        FetchTarget::Url(url_input) => {
            fetch_url(context, request, net::parse_url(url_input, &context.profile.limits)?).await
        }
        FetchTarget::File(path) => {
            if let Some(frame_request) = video::FrameRequest::from_request(request)? {
                return video::extract_frames_from_file(context, request, path, frame_request)
                    .await;
            }
            let loaded = local_file::load_file(context, request, path).await?;
            parse_loaded_content(context, request, loaded).await
        }
    }
}

/// Tries the site-specific modules first, then the browser, then block detection and fallbacks.
async fn fetch_url(context: &FetchContext, request: &Request, url: Url) -> Result<Document> {
    let frame_request = video::FrameRequest::from_request(request)?;
    // A denied `url` falls through to the generic path, which reports the deny reason.
    if context.network_policy.is_url_allowed(&url)
        && (frame_request.is_some() || !request.needs_browser())
    {
        if let Some(video_id) =
            youtube::VideoId::from_url(&url).filter(|_| context.profile.youtube.enabled)
        {
            return youtube::fetch_video(context, request, &video_id, frame_request).await;
        }
        if let Some(resource) =
            github::parse_resource_url(context, &url).filter(|_| frame_request.is_none())
        {
            let loaded = github::fetch_resource(context, request, &url, &resource).await?;
            return parse_loaded_content(context, request, loaded).await;
        }
    }
    if let Some(frame_request) = frame_request {
        return video::extract_frames_from_url(context, request, &url, frame_request).await;
    }
    let direct_result = fetch_page(context, request, &url).await;
    let direct_result =
        direct_result.map(|document| github::withhold_minimized_comments(context, document));
    hosted_readers::try_hosted_readers(context, request, &url, direct_result).await
}
