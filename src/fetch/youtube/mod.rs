//! Fetches the metadata, chapters, transcript and frames of a YouTube video.

pub mod captions;
mod metadata;
mod video_id;
mod ytdlp;

use std::time::{Duration, Instant};

use url::Url;

use super::video::{self, Ffmpeg, FrameRequest, format_timestamp};
use super::{Document, DocumentBody, FetchContext, Request, subprocess};
use crate::model::notice::VideoNotice;
use crate::model::tree::HiddenText;
use crate::{Error, ErrorCode, Result, net};
use metadata::VideoMetadata;
use ytdlp::YtDlp;

pub use video_id::VideoId;
pub use ytdlp::build_ytdlp_spec;

/// With a timestamp, the transcript extends this many seconds before and after the time range.
const TRANSCRIPT_CONTEXT_SECONDS: f64 = 30.0;

/// The fraction of the timeout that is reserved for oEmbed, in case yt-dlp times out.
const OEMBED_TIMEOUT_FRACTION: f64 = 0.1;

pub async fn fetch_video(
    context: &FetchContext,
    request: &Request,
    video_id: &VideoId,
    frame_request: Option<FrameRequest>,
) -> Result<Document> {
    let timeout = request.get_timeout(context.profile.limits.youtube_seconds);
    let mut video_fetch = VideoFetch {
        context,
        document: Document::new("youtube", video_id.to_url(), DocumentBody::Text(String::new())),
        deadline: Instant::now() + timeout.mul_f64(1.0 - OEMBED_TIMEOUT_FRACTION),
    };
    let mut blocks = match video_fetch.fetch_with_ytdlp(request, frame_request).await {
        Ok(blocks) => blocks,
        // oEmbed cannot supply frames, and a policy denial has no fallback.
        Err(error) if frame_request.is_some() || error.code == ErrorCode::BlockedUrl => {
            return Err(error);
        }
        Err(error) if error.code == ErrorCode::SandboxUnavailable => return Err(error),
        Err(error) => {
            let remaining_time =
                video_fetch.get_remaining_time() + timeout.mul_f64(OEMBED_TIMEOUT_FRACTION);
            video_fetch.fetch_with_oembed(error, remaining_time).await?
        }
    };
    blocks.retain(|block| !block.is_empty());
    Ok(Document { body: DocumentBody::Text(blocks.join("\n\n")), ..video_fetch.document })
}

struct VideoFetch<'a> {
    context: &'a FetchContext,
    document: Document,
    deadline: Instant,
}

impl VideoFetch<'_> {
    fn get_remaining_time(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    async fn fetch_with_ytdlp(
        &mut self,
        request: &Request,
        frame_request: Option<FrameRequest>,
    ) -> Result<Vec<String>> {
        let ytdlp = YtDlp::new(self.context, self.document.url.clone())?;
        let (metadata, access_error) = run_with_youtube_timeout(
            self.get_remaining_time(),
            ytdlp.fetch_metadata(&mut self.document),
        )
        .await?;
        let mut blocks = metadata.to_markdown_blocks();
        if let Some(frame_request) = frame_request {
            blocks.push(
                run_with_youtube_timeout(
                    self.get_remaining_time(),
                    self.extract_frames(request, &metadata, frame_request, &access_error),
                )
                .await?,
            );
        }
        if self.context.profile.youtube.transcripts {
            let time_range = frame_request.and_then(|frame_request| frame_request.time_range);
            match run_with_youtube_timeout(
                self.get_remaining_time(),
                self.fetch_transcript(&ytdlp, &metadata, time_range),
            )
            .await
            {
                Ok(Some(transcript)) => blocks.push(transcript),
                Ok(None) => match access_error {
                    Some(error) => self.document.add_notice(VideoNotice::MissingTranscript(error)),
                    None => self.document.add_notice(VideoNotice::NoCaptions),
                },
                Err(error) => self.document.add_notice(VideoNotice::MissingTranscript(error)),
            }
        }
        Ok(blocks)
    }

    /// Fetches the title and channel from oEmbed after yt-dlp failed with `cause`.
    async fn fetch_with_oembed(
        &mut self,
        cause: Error,
        remaining_time: Duration,
    ) -> Result<Vec<String>> {
        let mut url = self.context.profile.endpoints.build_url("youtube", &["oembed"])?;
        url.query_pairs_mut().append_pair("format", "json");
        url.query_pairs_mut().append_pair("url", self.document.url.as_str());
        let response = match self
            .context
            .network_policy
            .service_client()
            .send(net::HttpRequest::get(url).timeout(remaining_time))
            .await
        {
            // Prefer `cause`, whose message names the relevant setting.
            Err(error) if error.code == cause.code => return Err(cause),
            response => response?,
        };
        if matches!(response.status, 400 | 404) {
            self.document.status = 404;
            self.document.add_notice(VideoNotice::NotFound);
            return Ok(Vec::new());
        }
        let metadata = serde_json::from_slice::<VideoMetadata>(&response.body).ok();
        let Some(metadata) =
            metadata.filter(|metadata| response.is_success() && !metadata.is_placeholder())
        else {
            let message = format!("{cause}. The oEmbed request for the title failed too");
            return Err(cause.with_message(message));
        };
        self.document.add_notice(VideoNotice::MissingTranscript(cause));
        Ok(metadata.to_markdown_blocks())
    }

    async fn fetch_transcript(
        &mut self,
        ytdlp: &YtDlp,
        metadata: &VideoMetadata,
        time_range: Option<(f64, f64)>,
    ) -> Result<Option<String>> {
        let settings = &self.context.profile.youtube;
        let Some(track) = metadata.select_caption_track(&settings.languages) else {
            return Ok(None);
        };
        let file = ytdlp.download_captions(track.file, &mut self.document).await?;
        let lines = captions::parse_captions(&file, track.is_automatic).ok_or_else(|| {
            Error::new(
                ErrorCode::Network,
                "YouTube sent an empty or malformed caption track; retry later",
            )
        })?;
        let (hidden_lines, mut lines): (Vec<_>, Vec<_>) =
            lines.into_iter().partition(|line| line.is_hidden);
        let hidden_lines = hidden_lines.into_iter().map(|line| line.text);
        let hidden_lines =
            hidden_lines.map(|text| HiddenText { text, reason: "opacity".into(), rect: None });
        self.document.hidden_text.extend(hidden_lines);
        let automatic_label = if track.is_automatic { ", automatic" } else { "" };
        let mut heading = format!("## Transcript ({}{automatic_label})", track.language);
        if let Some((first, last)) = time_range {
            let included_range =
                (first - TRANSCRIPT_CONTEXT_SECONDS).max(0.0)..=last + TRANSCRIPT_CONTEXT_SECONDS;
            lines.retain(|line| included_range.contains(&line.start_seconds));
            heading += &format!(
                ", {} to {} only",
                format_timestamp(*included_range.start()),
                format_timestamp(*included_range.end())
            );
        }
        let text = captions::format_transcript(
            &lines,
            &metadata.get_chapter_start_times(),
            settings.timestamps,
        );
        Ok(Some(format!("{heading}\n\n{text}")))
    }

    async fn extract_frames(
        &mut self,
        request: &Request,
        metadata: &VideoMetadata,
        frame_request: FrameRequest,
        access_error: &Option<Error>,
    ) -> Result<String> {
        let (url, stream): (Url, _) = metadata.select_stream().ok_or_else(|| {
            let message = "YouTube has no single-file stream to extract frames from, \
                           as with live streams; retry without `timestamp` and `frames`";
            access_error.clone().unwrap_or(Error::new(ErrorCode::UnsupportedContent, message))
        })?;
        let times = frame_request.compute_frame_times(metadata.duration)?;
        let permit = self.context.network_policy.create_service_permit(&self.document.url);
        let ffmpeg = Ffmpeg::from_url(self.context, &url, &stream.http_headers, permit)?;
        let now = jiff::Timestamp::now().as_duration().as_secs_f64();
        let delay_seconds = stream.available_at.map_or(0.0, |available_at| available_at - now);
        tokio::time::sleep(Duration::try_from_secs_f64(delay_seconds).unwrap_or_default()).await;
        let frame_list = video::add_frames(&mut self.document, request, &ffmpeg, &times).await?;
        Ok(frame_list.trim_end().into())
    }
}

async fn run_with_youtube_timeout<T>(
    remaining_time: Duration,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    subprocess::run_with_timeout(remaining_time, "youtube_seconds", future).await
}
