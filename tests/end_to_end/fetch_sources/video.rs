//! Frame extraction with the real ffmpeg.

use std::fs;

use serde_json::Value;

use super::{assert_content, assert_fails, run_fetch, run_fixture_command};
use crate::support::network::{
    self, CertificateKind, MockRequest, MockResponse, MockServer, TestNetwork,
};

/// Creates an MP4 with 4 s each of red, green and blue. Its index is at the end, so ffmpeg must
/// seek.
pub fn create_video(network: &TestNetwork) -> Vec<u8> {
    let filter_graph = "color=red:64x36:5:4[a];color=lime:64x36:5:4[b];color=blue:64x36:5:4[c];\
                   [a][b][c]concat=3";
    let args =
        ["-v", "error", "-y", "-filter_complex", filter_graph, "-c:v", "mpeg4", "my film.mp4"];
    run_fixture_command(network.build_command("ffmpeg").args(args));
    fs::read(network.temp_directory().join("my film.mp4")).unwrap()
}

pub fn serve_byte_range(video: &[u8], request: &MockRequest) -> MockResponse {
    let range = request.get_header("range").and_then(|range| range.split(['=', '-']).nth(1));
    let start_offset: usize = range.map_or(0, |start_offset| start_offset.parse().unwrap());
    let content_range = format!("bytes {start_offset}-{}/{}", video.len() - 1, video.len());
    MockResponse::bytes("video/mp4", &video[start_offset..])
        .status(206)
        .header("Content-Range", &content_range)
}

/// Returns the fetch result, and the first letter of each frame's colour.
pub fn fetch_frames(network: &TestNetwork, args: &[&str]) -> (Value, String) {
    let output_directory = tempfile::tempdir().unwrap();
    let file = output_directory.path().join("frame.jpg");
    let result = run_fetch(network, &[args, &["--screenshot", file.to_str().unwrap()]].concat());
    let mut files: Vec<_> =
        fs::read_dir(&output_directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let get_colour = |file| {
        let pixel = image::open(file).unwrap().to_rgb8()[(32, 18)];
        ['r', 'g', 'b'][pixel.0.iter().position(|level| *level > 200).unwrap()]
    };
    (result, files.iter().map(get_colour).collect())
}

#[test]
fn fetch_extracts_requested_frames_from_local_file() {
    network::run_isolated(|network| {
        create_video(network);
        assert_eq!(fetch_frames(network, &["my film.mp4", "--timestamp", "0:05"]).1, "g");
        assert_eq!(
            fetch_frames(network, &["my film.mp4", "--timestamp", "7-99", "--frames", "2"]).1,
            "gb"
        );
        let (result, colours) = fetch_frames(network, &["my film.mp4", "--frames", "3"]);
        assert_eq!(colours, "rgb");
        assert_content(&result, &["Length: 00:12", "1. [00:02]\n2. [00:06]\n3. [00:10]"], &[]);
        let past_end_result = fetch_frames(network, &["my film.mp4", "--timestamp", "13"]).0;
        assert_fails(&past_end_result, "invalid_argument", "ends at 00:12");
        assert_fails(
            &fetch_frames(network, &["ca.pem", "--frames", "1"]).0,
            "unsupported_content",
            "MP4",
        );
        network.add_settings("youtube.ffmpeg_path = '/nowhere/ffmpeg'");
        assert_fails(
            &fetch_frames(network, &["my film.mp4", "--frames", "1"]).0,
            "missing_program",
            "ffmpeg",
        );
    });
}

#[test]
fn fetch_extracts_frames_through_upstream_proxy() {
    network::run_isolated(|network| {
        let video = create_video(network);
        let site = network
            .start_site("films.example.com", move |request| serve_byte_range(&video, request));
        let upstream = network.start_upstream_proxy("10.1.0.1:3128", None);
        network.add_settings("network.proxy = 'http://10.1.0.1:3128'");
        assert_eq!(fetch_frames(network, &[&site.url("/a.mp4"), "--timestamp", "9"]).1, "b");
        assert_eq!(upstream.requested_authorities().len(), site.connection_count());
        assert_eq!(fetch_frames(network, &[&site.http_url("/a.mp4"), "--timestamp", "1"]).1, "r");
        let redirecting_site = network.start_site("example.com", |_| {
            MockResponse::redirect("https://films.example.com/a.mp4")
        });
        assert_eq!(
            fetch_frames(network, &[&redirecting_site.http_url("/"), "--timestamp", "5"]).1,
            "g"
        );
    });
}

fn fetch_one_frame(network: &TestNetwork, url: &str) -> Value {
    fetch_frames(network, &[url, "--timestamp", "1"]).0
}

/// Starts example.com, which redirects `/NAME` to the video on `NAME.example.com`.
fn start_redirector(network: &TestNetwork) -> MockServer {
    network.start_site("example.com", |request| {
        MockResponse::redirect(&format!("https://{}.example.com/a.mp4", &request.path[1..]))
    })
}

#[test]
fn ffmpeg_rejects_invalid_certificates() {
    network::run_isolated(|network| {
        let video = create_video(network);
        let serve = move |request: &MockRequest| serve_byte_range(&video, request);
        for (name, cert) in
            [("self", CertificateKind::SelfSigned), ("wrong", CertificateKind::WrongName)]
        {
            let name = format!("{name}.example.com");
            let site =
                network.start_site_at(&name, network.allocate_public_ip(), cert, serve.clone());
            assert_fails(&fetch_one_frame(network, &site.url("/a.mp4")), "tls", "network.ca_file");
            assert!(site.requested_paths().is_empty());
        }
        let redirector = start_redirector(network);
        for start_url in [redirector.url("/self"), redirector.http_url("/self")] {
            assert_fails(&fetch_one_frame(network, &start_url), "tls", "network.ca_file");
        }
    });
}

#[test]
fn ffmpeg_cannot_reach_private_host_unless_allowed() {
    network::run_isolated(|network| {
        let video = create_video(network);
        let private_site = network.start_private_site("inner.example.com", move |request| {
            serve_byte_range(&video, request)
        });
        let redirector = start_redirector(network);
        assert_fails(
            &fetch_one_frame(network, &private_site.url("/a.mp4")),
            "blocked_url",
            "--allow-private",
        );
        network.add_settings("network.allow_private = ['inner.example.com']");
        assert_fails(
            &fetch_one_frame(network, &redirector.url("/inner")),
            "blocked_url",
            "refused",
        );
        assert_eq!(private_site.connection_count(), 0);
        assert_content(
            &fetch_one_frame(network, &private_site.url("/a.mp4")),
            &["1. [00:01]"],
            &[],
        );
    });
}

#[test]
fn truncated_video_response_is_a_network_error() {
    network::run_isolated(|network| {
        create_video(network);
        let remux =
            ["-v", "error", "-i", "my film.mp4", "-c", "copy", "-movflags", "faststart", "a.mp4"];
        run_fixture_command(network.build_command("ffmpeg").args(remux));
        let video = fs::read(network.temp_directory().join("a.mp4")).unwrap();
        let site = network.start_site("example.com", move |request| {
            let divisor = if request.path == "/truncated.mp4" { 4 } else { usize::MAX };
            let body = video[..video.len() - video.len() / divisor].to_vec();
            MockResponse::stream("video/mp4", move |connection| connection.write_all(&body))
                .header("Content-Length", &video.len().to_string())
        });
        assert_eq!(fetch_frames(network, &[&site.url("/whole.mp4"), "--timestamp", "11"]).1, "b");
        for url in [site.url("/truncated.mp4"), site.http_url("/truncated.mp4")] {
            assert_fails(
                &fetch_frames(network, &[&url, "--timestamp", "11"]).0,
                "network",
                "truncated",
            );
        }
    });
}
