//! Runs ffmpeg on one video in a sandbox.

use std::path::Path;

use url::Url;

use super::timestamps;
use crate::fetch::subprocess::{self, CompletedProcess};
use crate::fetch::{EncodedImage, FetchContext, ImageFormat};
use crate::net::{NetworkPermit, build_truncation_error};
use crate::sandbox::{SandboxSpec, find_program};
use crate::{Error, ErrorCode, Result};

/// Single-file formats only: ffmpeg does not verify certificates for the segments of a playlist.
const ALLOWED_CONTAINERS: &str = "mov,matroska,avi,mpegts,mpeg,ogg,flv,asf,gif";

/// Logged for a truncated response. ffmpeg still exits with 0, and may output a corrupt frame.
const TRUNCATION_MESSAGES: &[&str] = &["Stream ends prematurely", "Connection reset by peer"];

/// The maximum width and height of a frame, unless `limits.image_px` is smaller.
const MAX_FRAME_SIDE_PX: u32 = 1280;

pub struct Ffmpeg {
    spec: SandboxSpec,
    permit: NetworkPermit,
    url: Url,
    input: String,
}

impl Ffmpeg {
    /// Configures ffmpeg for the video at `url`. `headers` are sent with every request.
    pub fn from_url<'a>(
        context: &FetchContext,
        url: &Url,
        headers: impl IntoIterator<Item = (&'a String, &'a String)>,
        permit: NetworkPermit,
    ) -> Result<Self> {
        let mut spec = build_ffmpeg_spec(context)?;
        let ca_bundle_path = subprocess::enable_network(&mut spec, &context.profile)?;
        let header_lines = headers.into_iter().map(|(name, value)| format!("{name}: {value}"));
        let header_lines = header_lines.filter(|line| !line.contains(char::is_control));
        for (option, value) in [
            // ffmpeg ignores the usual proxy variables, and by default accepts any certificate.
            ("-http_proxy", subprocess::get_proxy_url()),
            ("-rw_timeout", "20000000".into()),
            ("-headers", header_lines.map(|line| line + "\r\n").collect()),
        ] {
            spec.args.extend([option.into(), value]);
        }
        // ffmpeg rejects the TLS options for an http URL, so it may not follow a redirect to https.
        let (protocols, tls_args) = match url.scheme() {
            "https" => (
                "http,https,tls,tcp,httpproxy",
                &["-tls_verify", "1", "-ca_file", &ca_bundle_path][..],
            ),
            _ => ("http,tcp", &[][..]),
        };
        spec.args.extend(
            ["-protocol_whitelist", protocols].iter().chain(tls_args).map(|&arg| arg.into()),
        );
        Ok(Self { spec, permit, url: url.clone(), input: url.to_string() })
    }

    /// Configures ffmpeg for the file at the canonical `path`. The sandbox mounts no other user
    /// file and has no network.
    pub fn from_file(context: &FetchContext, path: &Path, url: &Url) -> Result<Self> {
        let mut spec = build_ffmpeg_spec(context)?;
        spec.read_only_paths.push(path.into());
        spec.args.extend(["-protocol_whitelist".into(), "file".into()]);
        let input = format!("file:{}", path.display());
        Ok(Self {
            spec,
            permit: context.network_policy.create_deny_all_permit(),
            url: url.clone(),
            input,
        })
    }

    /// Opens the video, and returns its declared duration in seconds.
    pub async fn probe_duration(&self) -> Result<(Option<f64>, CompletedProcess)> {
        let args = ["-i", &self.input, "-map", "0:V:0", "-c", "copy", "-frames:v", "1"];
        let process = self
            .run_with_args(&[&args[..], &["-map_metadata", "-1", "-f", "null", "-"]].concat())
            .await?;
        let duration_match = process.output.untrusted_stderr.split_once("\n  Duration: ");
        let duration = duration_match
            .and_then(|(_, rest)| timestamps::parse_timestamp(rest.split(',').next()?));
        Ok((duration, process))
    }

    /// Returns the frame at `time` seconds, or `None` if `time` is past the last frame.
    pub async fn extract_frame(
        &self,
        time: f64,
        format: ImageFormat,
    ) -> Result<(Option<EncodedImage>, CompletedProcess)> {
        let max_side_px = MAX_FRAME_SIDE_PX.min(self.spec.limits.image_px);
        // Converting to square pixels first preserves the display aspect ratio.
        let scale_filter = format!(
            "scale=iw*sar:ih,scale='min({max_side_px},iw)':'min({max_side_px},ih)'\
             :force_original_aspect_ratio=decrease,setsar=1"
        );
        let (codec, expected_format) = match format {
            ImageFormat::Png => ("png", image::ImageFormat::Png),
            ImageFormat::Jpeg => ("mjpeg", image::ImageFormat::Jpeg),
        };
        let time = format!("{time:.3}");
        let input_args =
            ["-v", "error", "-ss", &time, "-i", &self.input, "-map", "0:V:0", "-vf", &scale_filter];
        let output_args =
            ["-frames:v", "1", "-c:v", codec, "-q:v", "4", "-f", "image2pipe", "pipe:1"];
        let mut process = self.run_with_args(&[&input_args[..], &output_args].concat()).await?;
        let bytes = std::mem::take(&mut process.output.untrusted_stdout);
        let is_image =
            image::guess_format(&bytes).is_ok_and(|actual_format| actual_format == expected_format);
        Ok((is_image.then(|| EncodedImage { bytes, media_type: format.media_type() }), process))
    }

    async fn run_with_args(&self, args: &[&str]) -> Result<CompletedProcess> {
        let process = subprocess::run_program(&self.spec, args, &[], &self.permit).await?;
        let is_truncated = TRUNCATION_MESSAGES
            .iter()
            .any(|message| process.output.untrusted_stderr.contains(message));
        match process.get_connection_error(&self.url) {
            Some(error) if process.output.exit_code != 0 || error.code == ErrorCode::TooLarge => {
                Err(error)
            }
            _ if is_truncated => Err(build_truncation_error()),
            _ if process.output.exit_code != 0 => Err(classify_failure(&process)),
            _ => Ok(process),
        }
    }
}

fn build_ffmpeg_spec(context: &FetchContext) -> Result<SandboxSpec> {
    let name = context.profile.youtube.ffmpeg_path.as_deref().unwrap_or("ffmpeg".as_ref());
    let program = find_program(name).ok_or_else(|| {
        let message = "frames need ffmpeg; install it, or set `youtube.ffmpeg_path`";
        Error::new(ErrorCode::MissingProgram, message)
    })?;
    let args =
        ["-nostdin", "-hide_banner", "-threads", "2", "-format_whitelist", ALLOWED_CONTAINERS];
    Ok(SandboxSpec {
        args: args.map(Into::into).into(),
        ..subprocess::build_spec(&program, &context.profile.limits)
    })
}

fn classify_failure(process: &CompletedProcess) -> Error {
    let stderr_contains = |fragment: &str| process.output.untrusted_stderr.contains(fragment);
    let (code, message) = if process.get_network_report().denied_count > 0 {
        (
            ErrorCode::BlockedUrl,
            "refused: the video URL leads to a host that the network policy denies",
        )
    } else if stderr_contains("certificate") {
        let message = "the video server's certificate is not trusted; for a private CA, \
                       or an intermediate certificate that the server omits, set `network.ca_file`";
        (ErrorCode::Tls, message)
    } else if stderr_contains("Server returned 404") {
        (ErrorCode::Network, "the video server returned HTTP 404; check the URL")
    } else if stderr_contains("Server returned") {
        (
            ErrorCode::Network,
            "the video server returned an HTTP error; check the URL, or retry later",
        )
    } else if stderr_contains("Permission denied") {
        (ErrorCode::Io, "the sandbox cannot read the video file; make it readable with `chmod a+r`")
    } else {
        let message = "ffmpeg could not decode the input; frames need a YouTube video, or a single \
                       file such as MP4 or WebM on a server that supports range requests";
        (ErrorCode::UnsupportedContent, message)
    };
    Error::new(code, message)
}
