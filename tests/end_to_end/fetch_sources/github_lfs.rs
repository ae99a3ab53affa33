//! Files stored in Git LFS.

use serde_json::json;

use super::github::{fetch_repository_path, fetch_with_token};
use super::{assert_content, assert_fails, mock_github};
use crate::support::network::{self, MockResponse, MockServer, TestNetwork};

const CONTENT: &str = "port,height\nBrest,7.1\n";

fn format_pointer(size: usize) -> String {
    format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {size}\n",
        "4d".repeat(32)
    )
}

/// Serves acme/tide with LFS pointers, and returns the web site and the object store. Without
/// `download_url`, the batch API fails and only `/raw/` URLs lead to the object.
fn serve_lfs(
    network: &TestNetwork,
    download_url: Option<&'static str>,
) -> (MockServer, MockServer) {
    let directory = mock_github::create_repository(network);
    let [exact, longer, huge] = [CONTENT.len(), CONTENT.len() + 1, 26 << 20].map(format_pointer);
    mock_github::commit_files(
        &directory,
        &[("tides.csv", &exact), ("README.md", &exact), ("cut.csv", &longer), ("huge.csv", &huge)],
    );
    network
        .start_site("api.github.com", move |request| mock_github::serve_api(&directory, request));
    let site = mock_github::serve_git(network, move |request| {
        match (request.path.as_str(), download_url) {
            ("/acme/tide.git/info/lfs/objects/batch", Some(url)) => {
                let mut object = request.parse_json()["objects"][0].take();
                object["actions"] =
                    json!({"download": {"href": url, "header": {"Authorization": "RemoteAuth x"}}});
                Some(MockResponse::json(json!({"objects": [object]})))
            }
            ("/acme/tide/raw/main/tides.csv", None) => {
                Some(MockResponse::redirect("https://store.example.com/4d"))
            }
            _ => None,
        }
    });
    (site, network.start_site("store.example.com", |_| MockResponse::text(CONTENT)))
}

#[test]
fn pointer_is_replaced_by_object_through_api_and_git() {
    network::run_isolated(|network| {
        serve_lfs(network, Some("https://store.example.com/4d"));
        for path in ["/blob/main/tides.csv", "/tree/main/tides.csv", ""] {
            assert_content(&fetch_repository_path(network, path), &["Brest,7.1"], &["sha256"]);
        }
    });
}

#[test]
fn raw_url_is_used_if_batch_api_fails() {
    network::run_isolated(|network| {
        serve_lfs(network, None);
        assert_content(
            &fetch_repository_path(network, "/blob/main/tides.csv"),
            &["Brest,7.1"],
            &["sha256"],
        );
    });
}

#[test]
fn unavailable_readme_makes_directory_partial() {
    network::run_isolated(|network| {
        serve_lfs(network, None);
        let result = fetch_repository_path(network, "");
        assert_content(&result, &["The README is missing", "lib.rs"], &["sha256"]);
        assert_eq!(result["partial"], true);
    });
}

#[test]
fn object_store_never_receives_token() {
    network::run_isolated(|network| {
        let (site, store) = serve_lfs(network, Some("https://store.example.com/4d"));
        network.add_settings("github.private_repositories = ['acme/tide']");
        assert_content(&fetch_with_token(network, "tide/blob/main/tides.csv"), &["Brest,7.1"], &[]);
        assert_eq!(mock_github::count_authenticated_requests(&site), 1);
        assert_eq!(store.requests()[0].get_header("authorization"), Some("RemoteAuth x"));
    });
}

#[test]
fn object_over_size_limit_is_not_downloaded() {
    network::run_isolated(|network| {
        let (_site, store) = serve_lfs(network, Some("https://store.example.com/4d"));
        assert_fails(
            &fetch_repository_path(network, "/blob/main/huge.csv"),
            "too_large",
            "`limits.document_mb`",
        );
        assert_eq!(store.connection_count(), 0);
    });
}

#[test]
fn truncated_object_is_an_error() {
    network::run_isolated(|network| {
        serve_lfs(network, Some("https://store.example.com/4d"));
        assert_fails(&fetch_repository_path(network, "/blob/main/cut.csv"), "network", "Git LFS");
    });
}

#[test]
fn download_url_cannot_reach_private_endpoint() {
    network::run_isolated(|network| {
        serve_lfs(network, Some("https://searx.example.com/4d"));
        let private =
            network.start_private_site("searx.example.com", |_| MockResponse::text(CONTENT));
        network.add_settings("endpoints.searxng = 'https://searx.example.com'");
        let result = fetch_repository_path(network, "/blob/main/tides.csv");
        assert_fails(&result, "blocked_url", "Git LFS");
        assert!(!result.to_string().contains("searx"), "{result}");
        assert_eq!(private.connection_count(), 0);
    });
}
