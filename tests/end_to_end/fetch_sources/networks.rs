//! Proxy settings, CA certificates and timeouts apply to git, yt-dlp and ffmpeg.

use std::fs;

use serde_json::Value;

use super::video::{create_video, fetch_frames, serve_byte_range};
use super::youtube::{VIDEO_URL, start_mock_youtube};
use super::{assert_content, assert_fails, mock_github, run_fetch, run_json_command};
use crate::support::network::{self, MockResponse, MockServer, TestNetwork};

/// Fetches a repository, a YouTube video and a frame, with `variables` as the only configuration.
fn fetch_with_each_program(network: &TestNetwork, variables: &[(&str, &str)]) -> [Value; 3] {
    fs::write(network.config_file(), "").unwrap();
    let frame = ["example.com/a.mp4", "--timestamp", "1", "--screenshot", "a.png"];
    [&["github.com/acme/tide"][..], &[VIDEO_URL], &frame].map(|args| {
        run_json_command(
            network.fumehood_command().envs(variables.iter().copied()).arg("fetch").args(args),
        )
        .remove(0)
    })
}

#[test]
fn each_program_times_out_on_unresponsive_server() {
    network::run_isolated(|network| {
        let hosts = ["github.com", "api.github.com", "www.youtube.com", "example.com"];
        let _sites = hosts.map(|host| network.start_site(host, |_| MockResponse::hang()));
        network.add_settings("limits.clone_seconds = 2\nlimits.youtube_seconds = 2");
        assert_fails(
            &run_fetch(network, &["github.com/acme/tide"]),
            "timeout",
            "limits.clone_seconds",
        );
        assert_fails(&run_fetch(network, &[VIDEO_URL]), "timeout", "limits.youtube_seconds");
        let (frame, _) = fetch_frames(network, &["example.com/a.mp4", "--frames", "1"]);
        assert_fails(&frame, "timeout", "limits.youtube_seconds");
    });
}

fn start_sites(network: &TestNetwork) -> [MockServer; 4] {
    let video_bytes = create_video(network);
    mock_github::create_repository(network);
    [
        mock_github::start_git_server(network),
        start_mock_youtube(network, |_| None),
        network.start_site("example.com", move |request| serve_byte_range(&video_bytes, request)),
        network.start_site("api.github.com", |_| mock_github::build_rate_limit_response()),
    ]
}

#[test]
fn each_program_rejects_untrusted_ca() {
    network::run_isolated(|network| {
        let sites = start_sites(network);
        let _upstream = network.start_upstream_proxy("127.0.0.1:1080", Some(("me", "p@ss")));
        let proxy_variable = ("ALL_PROXY", "socks5://me:p%40ss@127.0.0.1:1080");
        for result in fetch_with_each_program(network, &[proxy_variable]) {
            assert_fails(&result, "tls", "network.ca_file");
        }
        assert!(sites.iter().all(|site| site.requested_paths().is_empty()));
    });
}

#[test]
fn each_program_connects_only_through_authenticated_socks_proxy() {
    network::run_isolated(|network| {
        let sites = start_sites(network);
        let upstream = network.start_upstream_proxy("127.0.0.1:1080", Some(("me", "p@ss")));
        let proxy_variable = ("ALL_PROXY", "socks5://me:p%40ss@127.0.0.1:1080");
        let ca_variable = ("SSL_CERT_FILE", "ca.pem");
        let [repository, video, frame] =
            fetch_with_each_program(network, &[proxy_variable, ca_variable]);
        assert_content(&repository, &["# Tide"], &[]);
        assert_content(&video, &["la mer"], &[]);
        assert_content(&frame, &["1. [00:01]"], &[]);
        let count_connections = || sites.iter().map(|site| site.connection_count()).sum::<usize>();
        assert_eq!(count_connections(), upstream.requested_authorities().len());

        let wrong_password_variable = ("ALL_PROXY", "socks5://me:wrong@127.0.0.1:1080");
        for result in fetch_with_each_program(network, &[wrong_password_variable, ca_variable]) {
            assert_fails(&result, "network", "proxy");
        }
        assert_eq!(count_connections(), upstream.requested_authorities().len());
    });
}
