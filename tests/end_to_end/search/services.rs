//! Service-specific behaviour.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

/// Serves a repository search that ignores qualifiers and rejects any token but [`KEY`].
fn serve_github(net: &TestNetwork) -> MockServer {
    enable_engines(net, &["github"]);
    net.add_settings(&format!("keys.github = '{API_KEY}'"));
    net.start_site("api.github.com", |request| {
        let public = json!({"html_url": "https://github.com/acme/public", "private": false});
        let private = json!({"html_url": "https://github.com/acme/private", "private": true});
        match request.get_header("authorization") {
            None => MockResponse::json(json!({"items": [public]})),
            Some(header) if header.ends_with(API_KEY) => {
                MockResponse::json(json!({"items": [public, private]}))
            }
            Some(_) => MockResponse::json(json!({"message": "Bad credentials"})).status(401),
        }
    })
}

#[test]
fn github_search_lists_private_repositories_only_if_all_are_allowed() {
    network::run_isolated(|net| {
        let server = serve_github(net);
        for (patterns, expected_count, expected_query) in [
            ("[]", 1, "is:public tides"),
            ("['acme/other']", 1, "is:public tides"),
            ("['*']", 2, "tides"),
        ] {
            net.add_settings(&format!("github.private_repositories = {patterns}"));
            assert_eq!(
                get_urls(&run_search(net, &build_default_request()).unwrap()).len(),
                expected_count,
                "{patterns}"
            );
            assert_eq!(
                server.requests().pop().unwrap().get_query_parameter("q").unwrap(),
                expected_query
            );
        }
    });
}

#[test]
fn github_query_with_qualifier_is_anonymous() {
    network::run_isolated(|net| {
        let server = serve_github(net);
        for (query, is_authenticated) in [("tides", true), ("tides is:private", false)] {
            run_search(net, &SearchRequest::new(query)).unwrap();
            let request = server.requests().pop().unwrap();
            assert_eq!(request.get_header("authorization").is_some(), is_authenticated, "{query}");
        }
    });
}

#[test]
fn github_search_is_repeated_without_rejected_token() {
    network::run_isolated(|net| {
        serve_github(net);
        net.add_settings("keys.github = 'expired-token'");
        assert_eq!(
            get_urls(&run_search(net, &build_default_request()).unwrap()),
            ["https://github.com/acme/public"]
        );
    });
}

#[test]
fn default_search_queries_npm_without_running_it() {
    network::run_isolated(|net| {
        let (program, marker) =
            (net.temp_directory().join("npm"), net.temp_directory().join("npm-was-run"));
        fs::write(&program, format!("#!/bin/sh\n: > {}\n", marker.display())).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        net.start_site("packages.example.net", |_| MockResponse::json(json!({"objects": []})));
        let settings = "; registry=https://old.example.net\r\nregistry = \"https://packages.example.net/\"\r\n";
        fs::write(net.home_directory().join(".npmrc"), settings).unwrap();
        let (_, json) = run_json_command(
            net.fumehood_command().args(["search", "tides"]).env("PATH", net.temp_directory()),
        );
        assert_eq!((&json["engines"]["npm"], marker.exists()), (&json!("empty"), false), "{json}");
        net.build_command(program).status().unwrap();
        assert!(marker.exists());
    });
}

#[test]
fn contact_is_sent_to_wikipedia_only() {
    network::run_isolated(|net| {
        let servers = ["wikipedia", "hackernews"]
            .map(|id| mock_engine(net, id, |_| MockResponse::not_found()));
        enable_engines(net, &["wikipedia", "hackernews"]);
        net.add_settings("search.contact = ' ann@example.org '");
        run_search(net, &build_default_request()).unwrap_err();
        let product = concat!("fumehood/", env!("CARGO_PKG_VERSION"));
        assert_eq!(
            servers.map(|server| server.requests()[0].get_header("user-agent").unwrap().to_owned()),
            [format!("{product} (ann@example.org)"), product.into()]
        );
    });
}

#[test]
fn wikipedia_never_receives_browser_user_agent() {
    network::run_isolated(|net| {
        let server = mock_engine(net, "wikipedia", |_| MockResponse::not_found());
        enable_engines(net, &["wikipedia"]);
        for (configured, expected) in
            [("Mozilla/5.0", "fumehood/"), ("Tides/1 (a@example.org)", "Tides/1")]
        {
            net.add_settings(&format!("search.user_agent = '{configured}'"));
            run_search(net, &build_default_request()).unwrap_err();
            assert!(
                server
                    .requests()
                    .pop()
                    .unwrap()
                    .get_header("user-agent")
                    .unwrap()
                    .starts_with(expected)
            );
        }
    });
}

#[test]
fn invalid_contact_is_rejected() {
    network::run_isolated(|net| {
        for contact in ["Ann", "a@example.org) Other/1 (", "a@example.org\nCookie: x"] {
            let setting = format!("--set=search.contact={contact}");
            let (_, json) =
                run_json_command(net.fumehood_command().args(["search", "tides", &setting]));
            assert!(
                json["error"]["message"].as_str().unwrap().contains("`search.contact`"),
                "{json}"
            );
        }
    });
}

#[test]
fn rate_limit_error_names_setting_that_raises_limit() {
    network::run_isolated(|net| {
        for (id, setting) in [("exa_mcp", "EXA_API_KEY"), ("wikipedia", "`search.contact`")] {
            mock_engine(net, id, |_| {
                MockResponse::text("").status(429).header("Retry-After", "40000")
            });
            enable_engines(net, &[id]);
            let error = run_search(net, &build_default_request()).unwrap_err();
            assert!(error.message.contains(&format!("{setting} raises the limit")), "{error}");
        }
    });
}

#[test]
fn unsupported_country_is_sent_as_all() {
    network::run_isolated(|net| {
        let [brave, valyu] =
            ["brave", "valyu"].map(|id| mock_engine(net, id, |_| MockResponse::not_found()));
        enable_engines(net, &["brave", "valyu"]);
        for (region, expected) in
            [("uk-en", "GB"), ("za-en", "ZA"), ("cz-cs", "ALL"), ("xa-ar", "ALL")]
        {
            net.add_settings(&format!("search.region = '{region}'"));
            run_search(net, &build_default_request()).unwrap_err();
            assert_eq!(
                brave.requests().pop().unwrap().get_query_parameter("country").unwrap(),
                expected
            );
            assert_eq!(valyu.requests().pop().unwrap().parse_json()["country_code"], expected);
        }
    });
}
