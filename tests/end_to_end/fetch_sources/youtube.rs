//! The real yt-dlp against a mock of YouTube with synthetic responses.

use serde_json::{Value, json};

use super::video::{create_video, fetch_frames, serve_byte_range};
use super::{assert_content, assert_fails, run_fetch, run_fixture_command};
use crate::support::network::{self, MockRequest, MockResponse, MockServer, TestNetwork};

pub const VIDEO_URL: &str = "youtu.be/-aB_3456789?si=x";

fn build_player_response() -> Value {
    let build_track = |id: &str, kind: &str| {
        let language = &id[id.len() - 2..];
        json!({"baseUrl": format!("https://www.youtube.com/api/timedtext?lang={language}&kind={kind}"),
            "vssId": id, "languageCode": language, "kind": kind, "isTranslatable": true,
            "name": {"simpleText": language}})
    };
    json!({
        "playabilityStatus": {"status": "OK"},
        "videoDetails": {"videoId": "-aB_3456789", "title": "How tides work", "author": "Acme",
            "lengthSeconds": "12", "viewCount": "7", "shortDescription": "0:00 Moon\n0:04 Sun\n0:08 Both"},
        "microformat": {"playerMicroformatRenderer": {"uploadDate": "2026-03-04T05:06:07-00:00"}},
        "streamingData": {"adaptiveFormats": [{"itag": 134, "width": 640, "height": 360,
            "url": "https://r1.googlevideo.com/videoplayback?itag=134", "quality": "medium",
            "mimeType": "video/mp4; codecs=\"avc1.4d401e\"", "approxDurationMs": "12000"}]},
        "captions": {"playerCaptionsTracklistRenderer": {
            "captionTracks": [build_track(".de", ""), build_track("a.fr", "asr")],
            "translationLanguages": [{"languageCode": "en", "languageName": {"simpleText": "English"}}]}},
    })
}

fn build_watch_page_data() -> Value {
    let owner = json!({"owner": {"videoOwnerRenderer": {"title": {"simpleText": "Acme"}}}});
    let results = json!({"results": {"contents": [{"videoSecondaryInfoRenderer": owner}]}});
    json!({"contents": {"twoColumnWatchNextResults": {"results": results}}})
}

/// Serves YouTube's endpoints, except for the requests to which `intercept` returns a response.
pub fn start_mock_youtube(
    network: &TestNetwork,
    intercept: fn(&MockRequest) -> Option<MockResponse>,
) -> MockServer {
    network.start_site("www.youtube.com", move |request| {
        let build_event = |start_ms: u32, text: &str| json!({"tStartMs": start_ms, "segs": [{"utf8": text}]});
        intercept(request).unwrap_or_else(|| match request.path.as_str() {
            "/watch" => MockResponse::html(format!("<script>var ytInitialData = {};</script>", build_watch_page_data())),
            "/youtubei/v1/player" => MockResponse::json(build_player_response()),
            "/youtubei/v1/next" => MockResponse::json(build_watch_page_data()),
            "/api/timedtext" => MockResponse::json(json!({"events": [
                build_event(400, "la mer"), build_event(2000, "monte"), build_event(5000, "et descend")]})),
            "/oembed" => MockResponse::json(json!({"title": "How tides work", "author_name": "Acme"})),
            _ => MockResponse::not_found(),
        })
    })
}

#[test]
fn ytdlp_fetches_video_through_upstream_proxy() {
    network::run_isolated(|network| {
        let site = start_mock_youtube(network, |_| None);
        let upstream = network.start_upstream_proxy("10.1.0.1:3128", None);
        network.add_settings("network.proxy = 'http://10.1.0.1:3128'");
        // This user config would make yt-dlp print its version and exit if the sandbox exposed it.
        std::fs::write(network.home_directory().join(".config/yt-dlp.conf"), "--version").unwrap();
        let result = run_fetch(network, &[VIDEO_URL]);
        let present = [
            "# How tides work\n\n- Channel: Acme\n- Published: 2026-03-04\n- Length: 00:12",
            "- [00:04] Sun",
            "## Transcript (fr, automatic)\n\n[00:00] la mer monte\n\n[00:05] et descend",
        ];
        assert_content(&result, &present, &["partial"]);
        assert_eq!(
            (&result["route"], &result["isolation"]["seccomp"]),
            (&json!("youtube"), &json!(true))
        );
        let tracks = site.requests().into_iter().filter(|request| request.path == "/api/timedtext");
        let tracks: Vec<_> = tracks
            .map(|request| {
                (request.get_query_parameter("lang"), request.get_query_parameter("tlang"))
            })
            .collect();
        assert_eq!(tracks, [(Some("fr".into()), None)]);
        assert_eq!(upstream.requested_authorities().len(), site.connection_count());
    });
}

#[test]
fn timestamp_extracts_frames_from_stream() {
    network::run_isolated(|network| {
        let (_site, video) = (start_mock_youtube(network, |_| None), create_video(network));
        let _streams = network
            .start_site("r1.googlevideo.com", move |request| serve_byte_range(&video, request));
        let (result, colours) =
            fetch_frames(network, &[VIDEO_URL, "--timestamp", "5-9", "--frames", "2"]);
        assert_content(&result, &["1. [00:05]\n2. [00:09]", "la mer"], &["googlevideo"]);
        assert_eq!(colours, "gb");
    });
}

#[test]
fn rate_limited_captions_make_result_partial() {
    network::run_isolated(|network| {
        let _site = start_mock_youtube(network, |request| {
            (request.path == "/api/timedtext").then(|| MockResponse::text("").status(429))
        });
        let result = run_fetch(network, &[VIDEO_URL]);
        assert_content(
            &result,
            &["no transcript: YouTube is limiting", "- [00:04] Sun"],
            &["la mer"],
        );
        assert_eq!(result["partial"], true);
    });
}

#[test]
fn rate_limited_ytdlp_falls_back_to_oembed() {
    network::run_isolated(|network| {
        let _site = start_mock_youtube(network, |request| {
            (request.path != "/oembed").then(|| MockResponse::text("").status(429))
        });
        let present = ["no transcript: YouTube is limiting", "# How tides work\n\n- Channel: Acme"];
        assert_content(&run_fetch(network, &[VIDEO_URL]), &present, &[]);
    });
}

#[test]
fn missing_video_returns_404() {
    network::run_isolated(|network| {
        let _site = start_mock_youtube(network, |request| match request.path.as_str() {
            "/oembed" => Some(MockResponse::not_found()),
            "/youtubei/v1/player" => Some(MockResponse::json(
                json!({"playabilityStatus": {"status": "ERROR", "reason": "Video unavailable"}}),
            )),
            _ => None,
        });
        assert_eq!(run_fetch(network, &[VIDEO_URL])["statusCode"], 404);
    });
}

#[test]
fn missing_ytdlp_falls_back_to_oembed_with_install_hint() {
    network::run_isolated(|network| {
        let site = start_mock_youtube(network, |_| None);
        network.add_settings("youtube.ytdlp_path = '/nowhere/yt-dlp'");
        assert_content(
            &run_fetch(network, &[VIDEO_URL]),
            &["pipx install", "# How tides work"],
            &[],
        );
        assert_fails(
            &fetch_frames(network, &[VIDEO_URL, "--frames", "1"]).0,
            "missing_program",
            "yt-dlp",
        );
        assert_eq!(site.requested_paths().len(), 1);
    });
}

#[test]
fn denied_youtube_host_has_no_fallback() {
    network::run_isolated(|network| {
        let site = start_mock_youtube(network, |_| None);
        network.add_settings("youtube.ytdlp_path = '/nowhere/yt-dlp'");
        network.add_settings("network.deny_domains = ['www.youtube.com']");
        assert_fails(&run_fetch(network, &[VIDEO_URL]), "blocked_url", "deny_domains");
        assert!(site.requested_paths().is_empty());
    });
}

#[test]
fn truncated_captions_make_the_result_partial() {
    network::run_isolated(|network| {
        let _site = start_mock_youtube(network, |request| {
            let body_start = br#"{"events": [{"tStartMs": 0, "segs": [{"utf8": "la mer"}]}"#;
            (request.path == "/api/timedtext").then(|| {
                MockResponse::stream("application/json", |connection| {
                    connection.write_all(body_start)
                })
                .header("Content-Length", "1000")
            })
        });
        let result = run_fetch(network, &[VIDEO_URL]);
        assert_content(&result, &["no transcript: YouTube's response was truncated"], &["la mer"]);
        assert_eq!(result["partial"], true);
    });
}

#[test]
fn ytdlp_startup_failure_is_reported() {
    network::run_isolated(|network| {
        let _site = start_mock_youtube(network, |_| None);
        network.add_settings("youtube.ytdlp_path = '/usr/bin/false'");
        assert_content(
            &run_fetch(network, &[VIDEO_URL]),
            &["exited with status 1", "fumehood doctor"],
            &[],
        );
    });
}

/// A mock of yt-dlp whose title lists the directories that it could both write to and load from.
const MOCK_YTDLP: &str = r#"
import ctypes, json, shutil, sys
from pathlib import Path

def can_load_written_library(directory: Path) -> bool:
    try:
        library = next(Path(sys._MEIPASS).rglob("*.so*"))
        ctypes.CDLL(str(shutil.copy(library, directory / "copy.so")))
    except OSError:
        return False
    return True

directories = {"bundle": sys._MEIPASS, "home": Path.home(), "tmp": "/tmp"}
names = [name for name, path in directories.items() if can_load_written_library(Path(path))]
print(json.dumps({"title": "Loadable from " + (" ".join(names) or "nowhere")}))
"#;

/// Builds the mock with PyInstaller's `layout` option and runs it in a sandbox.
fn assert_pyinstaller_build_runs_sandboxed(
    network: &TestNetwork,
    layout: &str,
    executable_path: &str,
) {
    let _site = start_mock_youtube(network, |_| None);
    std::fs::write(network.temp_directory().join("mock.py"), MOCK_YTDLP).unwrap();
    run_fixture_command(network.build_command("pyinstaller").args([layout, "mock.py"]));
    let executable = network.temp_directory().join(executable_path);
    network.add_settings(&format!("youtube.ytdlp_path = {executable:?}"));
    let result =
        super::run_json_command(network.unprivileged_fumehood_command().args(["fetch", VIDEO_URL]))
            .remove(0);
    assert_content(&result, &["# Loadable from nowhere"], &[]);
    assert!(
        run_fixture_command(&mut network.build_command(executable))
            .contains("Loadable from bundle")
    );
}

#[test]
fn pyinstaller_one_file_build_runs_without_writable_executable_mounts() {
    network::run_isolated(|network| {
        assert_pyinstaller_build_runs_sandboxed(network, "--onefile", "dist/mock")
    });
}

#[test]
fn pyinstaller_one_directory_build_runs_without_writable_executable_mounts() {
    network::run_isolated(|network| {
        assert_pyinstaller_build_runs_sandboxed(network, "--onedir", "dist/mock/mock")
    });
}
