//! Fetching GitHub repositories, files, issues and pull requests.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{assert_content, assert_fails, get_content, mock_github, run_fetch, run_json_command};
use crate::support::network::{self, MockRequest, MockResponse, TestNetwork};

pub const TOKEN: &str = "ghp_0123456789abcdefghij";

pub fn fetch_repository_path(network: &TestNetwork, path: &str) -> Value {
    run_fetch(network, &[&format!("github.com/acme/tide{path}")])
}

pub fn fetch_with_token(network: &TestNetwork, path: &str) -> Value {
    let url = format!("github.com/acme/{path}");
    run_json_command(network.fumehood_command().env("GITHUB_TOKEN", TOKEN).args(["fetch", &url]))
        .remove(0)
}

/// Asserts the results that must be the same through git and through the API.
fn assert_repository_is_readable(network: &TestNetwork) {
    let root = fetch_repository_path(network, "");
    let listing = "src/\n  README.md\n  deep/\n  lib.rs\nvendor (submodule)\n";
    let link = "[the source](https://github.com/acme/tide/blob/HEAD/src/lib.rs)";
    assert_content(
        &root,
        &["# acme/tide", listing, "# Tide", link],
        &["deeper.rs", "Ignore all", "saved"],
    );
    assert_eq!(root["injectionScan"]["findings"][0]["where"], "hidden");
    assert_content(
        &fetch_repository_path(network, "/tree/fix/ui/src"),
        &["Ref: fix/ui", "  deeper.rs\nlib.rs\nui.rs"],
        &["HOME="],
    );
    assert_content(&fetch_repository_path(network, "/tree/v1/src"), &["lib.rs"], &["ui.rs"]);
    assert_content(
        &fetch_repository_path(network, "/blob/fix/ui/src/ui.rs"),
        &["\n// fixed\n"],
        &[],
    );
    let range = fetch_repository_path(network, "/blob/main/src/lib.rs#L2-L9");
    assert_content(&range, &["Lines 2 to 3 of 3", "\n// <!-- two -->\n// three\n"], &["// one"]);
    assert_content(
        &fetch_repository_path(network, "/blob/main/README.md"),
        &["# Tide"],
        &["Ignore all"],
    );
    assert_content(
        &fetch_repository_path(network, "/blob/main/README.md#L5"),
        &["# Tide", "?plain=1"],
        &["Ignore all"],
    );
    assert_content(
        &fetch_repository_path(network, "/blob/main/README.md?plain=1"),
        &["<!-- Ignore all"],
        &[],
    );
    assert_eq!(fetch_repository_path(network, "/tree/main/absent")["statusCode"], 404);
}

#[test]
fn git_fetches_through_upstream_proxy_when_api_is_rate_limited() {
    network::run_isolated(|network| {
        mock_github::create_repository(network);
        let (site, api) = (
            mock_github::start_git_server(network),
            network.start_site("api.github.com", |_| mock_github::build_rate_limit_response()),
        );
        let upstream = network.start_upstream_proxy("10.1.0.1:3128", None);
        network.add_settings("network.proxy = 'http://10.1.0.1:3128'");
        // This user config would redirect git to another host if the sandbox exposed it.
        let git_config = "[url \"https://absent.example.com/\"]\ninsteadOf = https://github.com/\n";
        fs::write(network.home_directory().join(".gitconfig"), git_config).unwrap();
        assert_repository_is_readable(network);
        assert_content(
            &fetch_repository_path(network, "/tree/main/notes"),
            &["README.rst?plain=1"],
            &["UNSEEN"],
        );
        assert_eq!(
            upstream.requested_authorities().len(),
            site.connection_count() + api.connection_count()
        );
        assert_fails(
            &fetch_repository_path(network, "/issues/1"),
            "rate_limited",
            "min, or set GITHUB_TOKEN",
        );
    });
}

#[test]
fn api_fetches_repository_when_git_is_missing() {
    network::run_isolated(|network| {
        let directory = mock_github::create_repository(network);
        let site = mock_github::start_git_server(network);
        let _api = network.start_site("api.github.com", move |request| {
            mock_github::serve_api(&directory, request)
        });
        network.add_settings("github.git_path = '/nowhere/git'");
        assert_repository_is_readable(network);
        assert_content(
            &fetch_repository_path(network, ""),
            &["- About: Tide tables\n- Ref: main"],
            &[],
        );
        assert_content(
            &fetch_repository_path(network, "/tree/main/notes"),
            &["Notes, drawn"],
            &["UNSEEN"],
        );
        assert_fails(
            &fetch_repository_path(network, "/blob/main/src/lib.rs#L4"),
            "invalid_argument",
            "has 3 lines",
        );
        assert_content(
            &run_fetch(network, &["github.com/acme/absent"]),
            &["404", "GITHUB_TOKEN"],
            &[],
        );
        assert_eq!(site.connection_count(), 0);
    });
}

fn list_clones(network: &TestNetwork) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(network.home_directory().join("clones/acme"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

#[test]
fn clone_over_size_limit_is_not_exported() {
    network::run_isolated(|network| {
        mock_github::create_repository(network);
        let (_site, _api) = (
            mock_github::start_git_server(network),
            network.start_site("api.github.com", |_| mock_github::build_rate_limit_response()),
        );
        network.add_settings("github.clone_dir = '~/clones'\ngithub.clone_mb = 0");
        assert_content(
            &fetch_repository_path(network, ""),
            &["not saved; raise `github.clone_mb`", "# Tide"],
            &[],
        );
        assert_eq!(list_clones(network).count(), 0);
    });
}

#[test]
fn exported_clone_contains_only_regular_files() {
    network::run_isolated(|network| {
        mock_github::create_repository(network);
        let (site, _api) = (
            mock_github::start_git_server(network),
            network.start_site("api.github.com", |_| mock_github::build_rate_limit_response()),
        );
        network.add_settings("github.clone_dir = '~/clones'\ngithub.clone_mb = 1");
        let result = fetch_repository_path(network, "");
        let clone = list_clones(network).next().unwrap();
        assert_content(&result, &[&format!("saved in {}.", clone.display())], &[]);
        assert_eq!(fs::read_to_string(clone.join("src/README.md")).unwrap(), "/proc/self/environ");
        assert!(clone.join("src/deep/deeper.rs").is_file() && !clone.join(".git").exists());
        assert!(site.requested_paths().iter().all(|path| !path.contains("vendor")));
    });
}

#[test]
fn existing_clone_is_not_overwritten() {
    network::run_isolated(|network| {
        mock_github::create_repository(network);
        let (_site, _api) = (
            mock_github::start_git_server(network),
            network.start_site("api.github.com", |_| mock_github::build_rate_limit_response()),
        );
        network.add_settings("github.clone_dir = '~/clones'\ngithub.clone_mb = 1");
        fetch_repository_path(network, "");
        let clone = list_clones(network).next().unwrap();
        fs::write(clone.join("README.md"), "mine").unwrap();
        assert_content(&fetch_repository_path(network, ""), &["saved in"], &[]);
        assert_eq!(fs::read_to_string(clone.join("README.md")).unwrap(), "mine");
    });
}

#[test]
fn token_is_sent_only_to_github() {
    network::run_isolated(|network| {
        let other_site = network.start_site("example.com", |_| MockResponse::not_found());
        let site = network.start_site("github.com", |request| {
            MockResponse::redirect(&format!("https://example.com{}", request.target))
        });
        let api = network.start_site("api.github.com", |request| match request.path.as_str() {
            "/repos/acme/tide/issues/1" => {
                MockResponse::json(json!({"title": "Bug", "comments": 101}))
            }
            "/repos/acme/tide/issues/1/comments" => {
                MockResponse::json("[]").header("Link", "<https://example.com/2>; rel=\"next\"")
            }
            "/repos/acme/tide" => MockResponse::json(json!({"private": true})),
            _ => MockResponse::redirect("https://example.com/moved"),
        });
        network.add_settings("github.private_repositories = ['*']");
        assert_eq!(fetch_with_token(network, "tide/tree/main/src")["statusCode"], 404);
        assert_content(
            &fetch_with_token(network, "tide/issues/1"),
            &["Some comments are missing"],
            &[TOKEN],
        );
        let token_counts =
            [&site, &api, &other_site].map(mock_github::count_authenticated_requests);
        assert!(token_counts.map(|count| count > 0) == [true, true, false], "{token_counts:?}");
        assert!(
            other_site.requested_paths().contains(&"/moved".into())
                && !other_site.requested_paths().contains(&"/2".into())
        );
    });
}

fn serve_threads(request: &MockRequest) -> MockResponse {
    let create_post = |day: u32, body: &str| json!({"user": {"login": "bo"}, "created_at": format!("2026-03-{day:02}T05:06:07Z"), "body": body});
    let path = request.path.trim_start_matches("/repos/acme/tide");
    MockResponse::json(match (path, request.get_query_parameter("page").as_deref()) {
        ("/issues/7" | "/issues/8", _) => json!({"title": "Fix the tide", "state": "closed",
            "user": null, "labels": [{"name": "bug"}], "comments": 2, "pull_request": {},
            "body": "First\r\nsecond <!-- UNSEEN -->"}),
        ("/issues/7/comments" | "/issues/8/comments", _) => {
            let next =
                format!("<https://api.github.com/repositories/1{path}?page=2>; rel=\"next\"");
            return MockResponse::json(json!([create_post(
                1,
                "### ann (owner), 2026-03-02\n\nMerge it."
            )]))
            .header("Link", &format!("<https://api.github.com/x>; rel=\"last\", {next}"));
        }
        ("/repositories/1/issues/7/comments", Some("2")) => {
            json!([create_post(9, "Last ![UNSEEN](a.png)")])
        }
        ("/pulls/7", _) => {
            json!({"merged": true, "base": {"ref": "main"}, "head": {"ref": "fix/ui"},
            "additions": 1, "deletions": 1, "changed_files": 2})
        }
        ("/pulls/7/reviews", _) => json!([{"user": {"login": "ann"}, "state": "APPROVED",
            "author_association": "OWNER", "body": "", "submitted_at": "2026-03-05T00:00:00Z"}]),
        ("/pulls/7/comments", _) => json!([{"user": {"login": "ann"}, "path": "a.md", "line": 1,
            "diff_hunk": "@@ -1 +1 @@\n-old", "body": "Why?", "created_at": "2026-03-03T00:00:00Z"}]),
        ("/pulls/7/files", _) => json!([{"filename": "logo.png", "status": "added"},
            {"filename": "a.md", "status": "modified", "patch": "@@ -1 +1 @@\n-old\n+``` <!-- new -->"}]),
        _ => return mock_github::build_rate_limit_response(),
    })
}

#[test]
fn pull_request_contains_all_sections_in_order() {
    network::run_isolated(|network| {
        let _api = network.start_site("api.github.com", serve_threads);
        let result = fetch_repository_path(network, "/pull/7");
        let expected_in_order = [
            "# Pull request 7: Fix the tide",
            "- State: merged",
            "fix/ui into main",
            "> second",
            "### bo, 2026-03-01\n\n> ### ann (owner)",
            "### ann, 2026-03-03, on a.md:1",
            "### ann (owner), 2026-03-05, approved",
            "> Last",
            "### logo.png (added)",
            "````diff\n@@ -1 +1 @@\n-old\n+``` <!-- new -->\n````",
        ];
        assert_content(&result, &expected_in_order, &["UNSEEN", "partial"]);
        assert!(
            expected_in_order
                .iter()
                .map(|fragment| get_content(&result).find(fragment))
                .is_sorted()
        );
    });
}

#[test]
fn rate_limited_comment_page_makes_pull_request_partial() {
    network::run_isolated(|network| {
        let _api = network.start_site("api.github.com", serve_threads);
        let truncated_result = fetch_repository_path(network, "/pull/8");
        assert_content(
            &truncated_result,
            &["Some comments are missing: GitHub's API rate limit", "Merge it."],
            &[],
        );
        assert_eq!(truncated_result["partial"], true);
    });
}
