//! Fallbacks and notices for the limits of GitHub's API.

use serde_json::{Value, json};

use super::github::{fetch_repository_path, fetch_with_token};
use super::{assert_content, assert_fails, mock_github};
use crate::support::network::{self, MockResponse};

const PAGE: &str = "<h1>Tide is late</h1><p>It arrives at seven.</p>
    <details class=minimized-comment><summary>Marked as spam</summary>SPAM</details>";

#[test]
fn web_page_is_read_past_primary_and_secondary_rate_limits() {
    network::run_isolated(|network| {
        let site = network.start_site("github.com", |_| MockResponse::html(PAGE));
        let _api =
            network.start_site("api.github.com", |request| match request.path.split('/').nth(3) {
                Some("secondary") => MockResponse::json(
                    json!({"message": "You have exceeded a secondary rate limit."}),
                )
                .status(403),
                Some("delayed") => MockResponse::json("{}").status(429).header("Retry-After", "90"),
                _ => mock_github::build_rate_limit_response(),
            });
        for path in ["tide/issues/1", "secondary/pull/2", "delayed/blob/main/a.rs"] {
            let result = fetch_with_token(network, path);
            assert_content(&result, &["arrives at seven", "web page was read instead"], &["SPAM"]);
            assert_eq!(result["route"], "page");
        }
        assert_content(
            &fetch_repository_path(network, "/issues/1"),
            &["arrives at seven", "set GITHUB_TOKEN"],
            &[],
        );
        assert_eq!(mock_github::count_authenticated_requests(&site), 0);
    });
}

#[test]
fn other_api_errors_do_not_load_web_page() {
    network::run_isolated(|network| {
        let site = network.start_site("github.com", |_| MockResponse::html(PAGE));
        let _api = network.start_site("api.github.com", |_| MockResponse::json("{}").status(403));
        assert_fails(&fetch_repository_path(network, "/issues/1"), "network", "403");
        assert_eq!(site.connection_count(), 0);
    });
}

#[test]
fn incomplete_thread_is_reported_as_partial() {
    network::run_isolated(|network| {
        let _api = network.start_site("api.github.com", |request| {
            MockResponse::json(match request.path.trim_start_matches("/repos/acme/tide") {
                "/issues/1" => json!({"title": "Bug", "comments": 1}),
                "/issues/2" | "/issues/3" => json!({"title": "Bug", "comments": 2}),
                "/issues/4" => json!({"title": "Fix", "comments": 0, "pull_request": {}}),
                "/issues/1/comments" | "/issues/2/comments" => json!([{"body": "First"}]),
                "/issues/3/comments" => {
                    return MockResponse::json(json!([{"body": "First"}]))
                        .header("Link", "</gone>; rel=\"next\"");
                }
                "/pulls/4" => json!({"changed_files": 3001}),
                "/pulls/4/files" => json!([{"filename": "data.csv", "changes": 90000}]),
                "/gone" => return MockResponse::not_found(),
                _ => json!([]),
            })
        });
        assert_eq!(fetch_repository_path(network, "/issues/1")["partial"], false);
        for (path, notices) in [
            ("/issues/2", &["comments are missing: GitHub's API returned 1 of 2"][..]),
            ("/issues/3", &["comments are missing: GitHub's API did not find"]),
            ("/pull/4", &["returned 1 of 3001", "omits the diff"]),
        ] {
            let result = fetch_repository_path(network, path);
            assert_content(&result, notices, &[]);
            assert_eq!(result["partial"], true, "{path}");
        }
    });
}

#[test]
fn shortened_file_list_is_reported() {
    network::run_isolated(|network| {
        let create_entries = |prefix: &str, count: usize| -> Vec<Value> {
            (0..count)
                .map(|index| json!({"path": format!("{prefix}{index}"), "type": "file"}))
                .collect()
        };
        let _api = network.start_site("api.github.com", move |request| {
            let directory = json!({"path": "src", "type": "dir"});
            MockResponse::json(match request.path.trim_start_matches("/repos/acme/") {
                "small/contents" => json!(create_entries("", 999)),
                "wide/contents" => json!(create_entries("", 1000)),
                "deep/contents" => json!([directory]),
                "deep/git/trees/HEAD" => {
                    json!({"tree": ([vec![directory], create_entries("src/", 500)].concat())})
                }
                _ => json!({"tree": [], "truncated": true}),
            })
        });
        network.add_settings("github.clone = false");
        let [small, wide, deep] =
            ["small", "wide", "deep"].map(|name| fetch_with_token(network, name));
        assert_content(&small, &["998"], &["file list"]);
        assert_content(&wide, &["The file list is incomplete"], &[]);
        assert_content(&deep, &["stops at depth 1, which omits 500 entries"], &[]);
        assert_eq!([small, wide].map(|result| result["partial"] == true), [false, true]);
    });
}
