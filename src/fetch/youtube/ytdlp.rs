//! Runs yt-dlp in a sandbox.

use serde_json::json;
use url::Url;

use super::metadata::{CaptionFile, VideoMetadata};
use crate::config::Limits;
use crate::fetch::subprocess::{self, CompletedProcess};
use crate::fetch::{Document, FetchContext};
use crate::net::NetworkPermit;
use crate::sandbox::{SandboxSpec, find_program};
use crate::{Error, ErrorCode, Profile, Result};

#[rustfmt::skip]
const COMMON_ARGS: &[&str] = &[
    "--ignore-config", "--no-plugin-dirs", "--no-cache-dir", "--no-playlist", "--no-progress",
    "--use-extractors", "youtube", "--socket-timeout", "20", "--extractor-retries", "1",
    "--retries", "1", "--skip-download", "--ignore-no-formats-error",
    // Otherwise yt-dlp does not report why a caption download failed.
    "--abort-on-error",
    // Otherwise yt-dlp trusts its bundled CA certificates instead of the user's.
    "--compat-options", "no-certifi",
];

const UPDATE_HINT: &str = "update it with `pipx install --force 'yt-dlp[default]'`";

/// Maps substrings of yt-dlp's standard error to an error code and message. The first match wins.
const ERROR_PATTERNS: &[(&[&str], ErrorCode, &str)] = &[
    (
        &["http error 429", "rate-limited", "try again later"],
        ErrorCode::RateLimited,
        "YouTube is limiting requests from this IP address (429); retry in an hour",
    ),
    (
        &["not a bot", "captcha"],
        ErrorCode::BotChallenge,
        "YouTube requires a bot check from this IP address; retry later or from another network",
    ),
    (
        &["private video", "video is private", "sign in to", "members-only", "join this channel"],
        ErrorCode::BotChallenge,
        "YouTube shows this video only after signing in, which fumehood never does",
    ),
    (
        &["video unavailable", "is unavailable", "not available", "been removed"],
        ErrorCode::UnsupportedContent,
        "YouTube says that the video is unavailable; check the URL",
    ),
    (
        &["incompleteread", "incomplete read", "bytes, expected", "more expected", "curl: (18)"],
        ErrorCode::Network,
        "YouTube's response was truncated; retry later",
    ),
    (
        &["certificate_verify_failed", "curl: (60)"],
        ErrorCode::Tls,
        "YouTube's certificate is not trusted; for a private CA, set `network.ca_file`",
    ),
];

pub struct YtDlp {
    spec: SandboxSpec,
    permit: NetworkPermit,
    video_url: Url,
}

/// Returns the sandbox spec that runs yt-dlp with the options common to all invocations.
pub fn build_ytdlp_spec(profile: &Profile) -> Result<SandboxSpec> {
    let name = profile.youtube.ytdlp_path.as_deref().unwrap_or("yt-dlp".as_ref());
    let mut spec = subprocess::build_script_spec(name, &profile.limits).ok_or_else(|| {
        let message = "yt-dlp is not installed; run `pipx install 'yt-dlp[default]'`, \
                           or set `youtube.ytdlp_path`";
        Error::new(ErrorCode::MissingProgram, message)
    })?;
    let ca_bundle_path = subprocess::enable_network(&mut spec, profile)?;
    spec.env.push(("SSL_CERT_FILE".into(), ca_bundle_path));
    spec.args.extend(COMMON_ARGS.iter().map(|&arg| arg.into()));
    spec.args.extend(["--proxy".into(), subprocess::get_proxy_url()]);
    // Some videos are served only to a client that can run the player's script.
    for (name, path) in
        ["deno", "node"].into_iter().filter_map(|runtime| Some((runtime, find_program(runtime)?)))
    {
        spec.args.extend(["--js-runtimes".into(), format!("{name}:{}", path.display())]);
        spec.read_only_paths.push(path);
    }
    Ok(spec)
}

impl YtDlp {
    pub fn new(context: &FetchContext, video_url: Url) -> Result<Self> {
        let spec = build_ytdlp_spec(&context.profile)?;
        Ok(Self {
            spec,
            permit: context.network_policy.create_service_permit(&video_url),
            video_url,
        })
    }

    /// Returns the video's metadata, and the cause if YouTube restricted its streams or captions.
    pub async fn fetch_metadata(
        &self,
        document: &mut Document,
    ) -> Result<(VideoMetadata, Option<Error>)> {
        let process =
            self.run_with_args(&["-J", "--", self.video_url.as_str()], &[], document).await?;
        let metadata =
            serde_json::from_slice::<VideoMetadata>(&process.output.untrusted_stdout).ok();
        let metadata = metadata
            .filter(|metadata| !metadata.is_placeholder())
            .ok_or_else(|| self.classify_failure(&process))?;
        let is_restricted =
            !metadata.has_streams() || process.output.untrusted_stderr.contains("PO token");
        Ok((metadata, is_restricted.then(|| self.classify_failure(&process))))
    }

    /// Downloads the caption `file` without requesting the video's metadata again.
    pub async fn download_captions(
        &self,
        file: &CaptionFile,
        document: &mut Document,
    ) -> Result<String> {
        let track = json!({"ext": file.ext, "url": file.url, "impersonate": true});
        let metadata = json!({"id": "video", "title": "video", "formats": [], "extractor": "youtube",
            "subtitles": {"track": [track]}});
        let args = ["--write-subs", "--sub-langs", "track", "-o", "v", "--load-info-json", "-"];
        let process = self.run_with_args(&args, metadata.to_string().as_bytes(), document).await?;
        let max_bytes = Limits::megabytes_to_bytes(self.spec.limits.document_mb);
        let bytes = process.output.tmpfs.read(format!("v.track.{}", file.ext), max_bytes);
        Ok(String::from_utf8_lossy(&bytes.map_err(|_| self.classify_failure(&process))?).into())
    }

    async fn run_with_args(
        &self,
        args: &[&str],
        input: &[u8],
        document: &mut Document,
    ) -> Result<CompletedProcess> {
        let process = subprocess::run_program(&self.spec, args, input, &self.permit).await?;
        subprocess::merge_network_report(&mut document.network, process.get_network_report());
        document.isolation = Some(process.output.isolation);
        Ok(process)
    }

    fn classify_failure(&self, process: &CompletedProcess) -> Error {
        let stderr =
            process.output.untrusted_stderr.to_lowercase().replace("format is not available", "");
        let known_error = ERROR_PATTERNS
            .iter()
            .find(|(patterns, ..)| patterns.iter().any(|pattern| stderr.contains(pattern)));
        let known_error = known_error.map(|&(_, code, message)| Error::new(code, message));
        process.get_connection_error(&self.video_url).or(known_error).unwrap_or_else(|| {
            let network = process.get_network_report();
            if network.connection_count + network.denied_count == 0 {
                let message = format!(
                    "yt-dlp exited with status {} without connecting to YouTube; run `fumehood doctor`",
                    process.output.exit_code
                );
                return Error::new(ErrorCode::MissingProgram, message);
            }
            Error::new(ErrorCode::Network, format!("yt-dlp failed to download from YouTube; {UPDATE_HINT}"))
        })
    }
}
