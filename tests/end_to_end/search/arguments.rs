//! Validation of arguments and settings.

use fumehood::{ErrorCode, Profile};

use super::*;

#[test]
fn invalid_request_is_rejected_before_any_engine_is_queried() {
    network::run_isolated(|net| {
        let servers = mock_engines(net, &[&[]]);
        for (request, remedy) in [
            (json!({"queries": []}), "empty"),
            (json!({"queries": [" \u{200b}\n"]}), "empty"),
            (json!({"queries": ["a", "b", "c", "d", "e"]}), "at most 4"),
            (json!({"queries": ["x".repeat(1001)]}), "1000 characters"),
            (json!({"queries": ["a"], "numResults": 0}), "from 1 to 50"),
            (json!({"queries": ["a"], "numResults": 51}), "from 1 to 50"),
            (json!({"queries": ["a"], "inlineTopResults": 4}), "at most 3"),
            (json!({"queries": ["a"], "domainFilter": ["example.org/docs"]}), "no path"),
            (json!({"queries": ["a"], "domainFilter": ["a.org OR b.org"]}), "not a domain"),
            (json!({"queries": ["a"], "domainFilter": ["-"]}), "not a domain"),
            (json!({"queries": ["a"], "domainFilter": vec!["a.org"; 21]}), "20 names"),
        ] {
            let error = run_search(net, &serde_json::from_value(request).unwrap()).unwrap_err();
            assert!(
                error.code == ErrorCode::InvalidArgument && error.message.contains(remedy),
                "{error}"
            );
        }
        assert_eq!(servers[0].connection_count(), 0);
    });
}

#[test]
fn long_query_is_truncated_to_each_engine_limit() {
    network::run_isolated(|net| {
        let [brave, npm] =
            ["brave", "npm"].map(|id| mock_engine(net, id, |_| MockResponse::not_found()));
        enable_engines(net, &["brave", "npm"]);
        let domain_filter = vec!["a.org".into(), "b.org".into()];
        run_search(
            net,
            &SearchRequest { domain_filter, ..SearchRequest::new("tide ".repeat(200)) },
        )
        .unwrap_err();
        let expected = format!("{}(site:a.org OR site:b.org)", "tide ".repeat(47));
        assert_eq!(brave.requests()[0].get_query_parameter("q").unwrap(), expected);
        assert_eq!(
            npm.requests()[0].get_query_parameter("text").unwrap(),
            "tide ".repeat(13).trim()
        );
    });
}

#[test]
fn invalid_setting_error_names_valid_values() {
    for (setting, remedy) in [
        ("search.engines=duckduckgo,gogle", "choose from searxng"),
        ("search.max_results=0", "from 1 to 50"),
        ("search.concurrency=0", "nonzero"),
        ("search.region=en-US", "as in us-en"),
        ("search.wikipedia_language=other.example/", "such as de"),
        ("keys.tavilly=x", "keys.tavily"),
    ] {
        let error = Profile::load_with_user_file(None, None, &[setting.into()]).unwrap_err();
        assert!(error.message.contains(remedy), "{setting}: {error}");
    }
}

#[test]
fn engine_names_in_settings_are_normalized() {
    let overrides = ["search.engines=DuckDuckGo, hacker-news".into(), "search.region=UK-en".into()];
    let settings = Profile::load_with_user_file(None, None, &overrides).unwrap().search;
    assert_eq!(json!(settings.engines), json!(["duckduckgo", "hackernews"]));
}
