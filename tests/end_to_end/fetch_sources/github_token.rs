//! Restrictions on the repositories for which the GitHub token is used.

use serde_json::{Value, json};

use super::github::{TOKEN, fetch_with_token};
use super::{assert_content, assert_fails, get_content, mock_github, run_fetch, run_json_command};
use crate::support::network::{self, MockRequest, MockResponse, MockServer, TestNetwork};

/// Paths under a repository, each with text that reading it returns.
const PATHS: [(&str, &str); 5] = [
    ("", "# Tide"),
    ("/tree/main/src", "lib.rs"),
    ("/blob/main/src/lib.rs", "// three"),
    ("/raw/main/README.md", "# Tide"),
    ("/issues/1", "Launch date"),
];

/// Serves acme/tide with these repository properties, to authenticated requests only.
fn serve_repository(network: &TestNetwork, properties: Value) -> (MockServer, MockServer) {
    let directory = mock_github::create_repository(network);
    let is_anonymous = |request: &MockRequest| request.get_header("authorization").is_none();
    let site = mock_github::serve_git(network, move |request| {
        is_anonymous(request).then(MockResponse::not_found)
    });
    let api = network.start_site("api.github.com", move |request| match request.path.as_str() {
        _ if is_anonymous(request) => MockResponse::not_found(),
        "/repos/acme/tide" => MockResponse::json(&properties),
        "/repos/acme/tide/issues/1" => {
            MockResponse::json(json!({"title": "Launch date", "comments": 0}))
        }
        _ => mock_github::serve_api(&directory, request),
    });
    (site, api)
}

#[test]
fn private_repository_is_indistinguishable_from_missing_one() {
    network::run_isolated(|network| {
        let (site, api) =
            serve_repository(network, json!({"private": true, "description": "Secret"}));
        let random_id = regex::Regex::new(r"id=\w+|CANARY-[\w-]+").unwrap();
        for ((path, _), variable) in PATHS.iter().zip(["GITHUB_TOKEN", "GH_TOKEN"].iter().cycle()) {
            let [private, missing] = ["tide", "gone"].map(|name| {
                let url = format!("github.com/acme/{name}{path}");
                let mut result = run_json_command(
                    network.fumehood_command().env(variable, TOKEN).args(["fetch", &url]),
                );
                assert_eq!(result[0]["statusCode"], 404, "{}", result[0]);
                result[0]["timingsMs"].take();
                random_id.replace_all(&result[0].to_string(), "").replace(name, "NAME")
            });
            assert_eq!(private, missing);
        }
        assert_eq!(mock_github::count_authenticated_requests(&site), 0);
        let is_visibility_query = |request: &MockRequest| request.path.split('/').count() == 4;
        assert!(api.requests().iter().all(|request| {
            request.get_header("authorization").is_none() || is_visibility_query(request)
        }));
    });
}

#[test]
fn listed_private_repository_is_read() {
    network::run_isolated(|network| {
        let (site, _api) = serve_repository(network, json!({"private": true}));
        network.add_settings("github.private_repositories = ['Acme/Tide']");
        for (path, expected) in PATHS {
            assert_content(&fetch_with_token(network, &format!("tide{path}")), &[expected], &[]);
        }
        assert!(mock_github::count_authenticated_requests(&site) > 0);
    });
}

#[test]
fn repository_pattern_matches_whole_names_only() {
    network::run_isolated(|network| {
        serve_repository(network, json!({"private": true}));
        for (pattern, status) in
            [("*", 200), ("acme/*", 200), ("acm/*", 404), ("acme/tid", 404), ("other/tide", 404)]
        {
            network.add_settings(&format!("github.private_repositories = ['{pattern}']"));
            assert_eq!(
                fetch_with_token(network, "tide/issues/1")["statusCode"],
                status,
                "{pattern}"
            );
        }
        let result =
            run_fetch(network, &["github.com/a/b", "--set=github.private_repositories=acme"]);
        assert_fails(&result, "invalid_settings", "write OWNER/NAME");
    });
}

#[test]
fn token_is_used_only_if_repository_is_reported_public() {
    network::run_isolated(|network| {
        let _api = network.start_site("api.github.com", |request| {
            MockResponse::json(match request.path.trim_start_matches("/repos/acme/") {
                _ if request.get_header("authorization").is_none() => {
                    return MockResponse::not_found();
                }
                "public" => json!({"private": false, "visibility": "public"}),
                "internal" => json!({"private": false, "visibility": "internal"}),
                "transferred" => json!({"private": true, "full_name": "other/secret"}),
                "unknown" => json!({}),
                _ => json!({"title": "Bug", "comments": 0}),
            })
        });
        network.add_settings("github.private_repositories = ['acme/transferred']");
        for (name, status) in
            [("public", 200), ("internal", 404), ("transferred", 404), ("unknown", 404)]
        {
            assert_eq!(
                fetch_with_token(network, &format!("{name}/issues/1"))["statusCode"],
                status,
                "{name}"
            );
        }
    });
}

#[test]
fn authenticated_redirect_is_followed_only_within_repository() {
    network::run_isolated(|network| {
        let _api = network.start_site("api.github.com", |request| match request.path.as_str() {
            "/repos/acme/tide" => MockResponse::json(json!({"id": 1, "private": false})),
            "/repos/acme/tide/issues/1" => MockResponse::redirect("/repositories/1/issues/1"),
            "/repos/acme/tide/issues/2" => MockResponse::redirect("/repositories/12/issues/1"),
            _ if request.get_header("authorization").is_none() => MockResponse::not_found(),
            _ => MockResponse::json(json!({"title": "Launch date", "comments": 0})),
        });
        assert_content(&fetch_with_token(network, "tide/issues/1"), &["Launch date"], &[]);
        assert_content(&fetch_with_token(network, "tide/issues/2"), &["404"], &["Launch date"]);
    });
}

#[test]
fn api_request_is_repeated_without_rejected_token() {
    network::run_isolated(|network| {
        let _api = network.start_site("api.github.com", |request| {
            match (request.get_header("authorization"), request.path.as_str()) {
                (None, _) => MockResponse::json(json!({"title": "Bug", "comments": 0})),
                (_, "/repos/acme/scoped") => MockResponse::json(json!({"private": false})),
                (_, "/repos/acme/scoped/issues/1") => MockResponse::json("{}").status(403),
                _ => MockResponse::json(json!({"message": "Bad credentials"})).status(401),
            }
        });
        for name in ["expired", "scoped"] {
            let result = fetch_with_token(network, &format!("{name}/issues/1"));
            assert_content(&result, &["Issue 1: Bug", "GitHub rejected the token"], &[TOKEN]);
        }
        assert!(
            !get_content(&run_fetch(network, &["github.com/acme/expired/issues/1"]))
                .contains("token")
        );
    });
}

#[test]
fn clone_is_repeated_without_rejected_token() {
    network::run_isolated(|network| {
        mock_github::create_repository(network);
        let site = mock_github::serve_git(network, |request| {
            request.get_header("authorization").map(|_| MockResponse::text("").status(401))
        });
        let _api =
            network.start_site("api.github.com", |_| mock_github::build_rate_limit_response());
        network.add_settings("github.private_repositories = ['acme/*']");
        assert_content(&fetch_with_token(network, "tide"), &["# Tide", "lib.rs"], &[]);
        assert!(mock_github::count_authenticated_requests(&site) > 0);
    });
}
