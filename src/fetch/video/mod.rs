//! Extracts frames from a video URL or file.

mod ffmpeg;
mod timestamps;

use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use url::Url;

use super::{
    Document, DocumentBody, Download, FetchContext, ImageFormat, Request, local_file, subprocess,
};
use crate::model::notice::VideoNotice;
use crate::{Error, ErrorCode, Result, net};

pub use crate::model::timestamp::format_timestamp;
pub use ffmpeg::Ffmpeg;
pub use timestamps::{FrameRequest, parse_timestamp};

/// Each frame is extracted in its own sandbox.
const MAX_CONCURRENT_FRAMES: usize = 3;

pub async fn extract_frames_from_url(
    context: &FetchContext,
    request: &Request,
    url: &Url,
    frame_request: FrameRequest,
) -> Result<Document> {
    let permit = context.network_policy.authorize_url(url).await?;
    let mut url = url.clone();
    // ffmpeg checks certificates only if it starts at an https URL.
    if url.scheme() == "http" {
        let timeout = request.get_timeout(context.profile.limits.page_seconds);
        url = permit
            .create_client()
            .send(net::HttpRequest::get(url).skip_body().timeout(timeout))
            .await?
            .url;
    }
    build_frames_document(
        context,
        request,
        &url,
        frame_request,
        Ffmpeg::from_url(context, &url, [], permit)?,
    )
    .await
}

pub async fn extract_frames_from_file(
    context: &FetchContext,
    request: &Request,
    path: &Path,
    frame_request: FrameRequest,
) -> Result<Document> {
    local_file::check_caller(request)?;
    let canonical_path =
        path.canonicalize().map_err(|cause| local_file::build_read_error(path, cause))?;
    if !canonical_path.is_file() {
        let message = "frames need a video that is a regular file, since ffmpeg must seek in it";
        return Err(Error::new(ErrorCode::InvalidArgument, message));
    }
    let url = Download::from_local_file(path, "", Vec::new())?.url;
    build_frames_document(
        context,
        request,
        &url,
        frame_request,
        Ffmpeg::from_file(context, &canonical_path, &url)?,
    )
    .await
}

async fn build_frames_document(
    context: &FetchContext,
    request: &Request,
    url: &Url,
    frame_request: FrameRequest,
    ffmpeg: Ffmpeg,
) -> Result<Document> {
    let timeout = request.get_timeout(context.profile.limits.youtube_seconds);
    subprocess::run_with_timeout(timeout, "youtube_seconds", async {
        let (duration, process) = ffmpeg.probe_duration().await?;
        let mut document = Document::new("video", url.clone(), DocumentBody::Text(String::new()));
        document.network = process.get_network_report();
        let frame_list = add_frames(
            &mut document,
            request,
            &ffmpeg,
            &frame_request.compute_frame_times(duration)?,
        )
        .await?;
        let duration =
            duration.map(|duration| format!("Length: {}\n\n", format_timestamp(duration)));
        let text = format!("# Video\n\n{}{frame_list}", duration.unwrap_or_default());
        Ok(Document { body: DocumentBody::Text(text), ..document })
    })
    .await
}

/// Adds the frames at `times` to `document`, and returns a Markdown list of them.
pub async fn add_frames(
    document: &mut Document,
    request: &Request,
    ffmpeg: &Ffmpeg,
    times: &[f64],
) -> Result<String> {
    let format = request.screenshot.map_or(ImageFormat::Jpeg, |screenshot| screenshot.format);
    let frames: Vec<_> = times.iter().map(|&time| ffmpeg.extract_frame(time, format)).collect();
    let frames: Vec<_> = stream::iter(frames).buffered(MAX_CONCURRENT_FRAMES).try_collect().await?;
    let mut markdown = String::from("## Frames\n\n");
    for (time, (image, process)) in times.iter().zip(frames) {
        subprocess::merge_network_report(&mut document.network, process.get_network_report());
        document.isolation = Some(process.output.isolation);
        match image {
            Some(image) => {
                document.images.push(image);
                markdown += &format!("{}. [{}]\n", document.images.len(), format_timestamp(*time));
            }
            None => document.add_notice(VideoNotice::MissingFrame { seconds: *time }),
        }
    }
    if document.images.is_empty() {
        let message = "the video has no frame at the requested time; give an earlier timestamp";
        return Err(Error::new(ErrorCode::InvalidArgument, message));
    }
    document.add_notice(VideoNotice::UnscannedFrames);
    Ok(markdown)
}
