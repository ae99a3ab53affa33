//! Engine selection and scheduling.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use fumehood::ErrorCode;

use super::*;

const SINGLE_URL: &[&str] = &["https://example.org/"];
const DUCKDUCKGO_PAGE: &str =
    r#"<div class="result"><a class="result__a" href="https://duck.example/">D</a>"#;

fn count_requests(servers: &[MockServer]) -> Vec<usize> {
    servers.iter().map(|server| server.requests().len()).collect()
}

#[test]
fn next_batch_starts_only_if_first_has_no_results() {
    network::run_isolated(|net| {
        net.add_settings("search.concurrency = 2");
        let servers = mock_engines(net, &[&[], &["https://a.example/"], SINGLE_URL, &[]]);
        assert_eq!(
            get_urls(&run_search(net, &build_default_request()).unwrap()),
            ["https://a.example/"]
        );
        assert_eq!(count_requests(&servers), [1, 1, 0, 0]);

        let request =
            SearchRequest { domain_filter: vec!["-a.example".into()], ..build_default_request() };
        assert_eq!(get_urls(&run_search(net, &request).unwrap()), SINGLE_URL);
        assert_eq!(count_requests(&servers), [2, 2, 1, 1]);

        net.add_settings("search.exclude = ['tinyfish']");
        assert_eq!(get_urls(&run_search(net, &build_default_request()).unwrap()), SINGLE_URL);
        assert_eq!(count_requests(&servers), [3, 2, 2, 1]);
    });
}

#[test]
fn first_batch_of_every_query_runs_concurrently() {
    network::run_isolated(|net| {
        let barrier = Arc::new(Barrier::new(6));
        enable_engines(net, &COMPATIBLE_ENGINES[..3]);
        for id in &COMPATIBLE_ENGINES[..3] {
            let barrier = barrier.clone();
            mock_engine(net, id, move |_| {
                barrier.wait();
                MockResponse::json(build_results_json(SINGLE_URL))
            });
        }
        let request =
            SearchRequest { queries: vec!["ebb".into(), "flow".into()], ..build_default_request() };
        assert_eq!(get_urls(&run_search(net, &request).unwrap()), SINGLE_URL);
    });
}

#[test]
fn default_order_starts_with_general_engines() {
    network::run_isolated(|net| {
        net.start_site("html.duckduckgo.com", |_| MockResponse::html(DUCKDUCKGO_PAGE));
        let list_queried_engines = |variables: &[(&str, &str)]| {
            let (_, json) = run_json_command(
                net.fumehood_command().args(["search", "x"]).envs(variables.to_vec()),
            );
            json["engines"].as_object().unwrap().keys().cloned().collect::<Vec<_>>()
        };
        assert_eq!(
            list_queried_engines(&[("KAGI_API_KEY", " ")]),
            ["duckduckgo", "exa_mcp", "wikipedia"]
        );
        assert_eq!(
            list_queried_engines(&[("KAGI_API_KEY", API_KEY)]),
            ["duckduckgo", "exa_mcp", "kagi"]
        );
        assert_eq!(
            list_queried_engines(&[("EXA_API_KEY", API_KEY)]),
            ["duckduckgo", "exa", "wikipedia"]
        );
        net.add_settings("keys.kagi = ''");
        assert_eq!(
            list_queried_engines(&[("KAGI_API_KEY", API_KEY)]),
            ["duckduckgo", "exa_mcp", "wikipedia"]
        );
    });
}

#[test]
fn slow_general_engine_outranks_fast_specialised_engine() {
    network::run_isolated(|net| {
        net.start_site("html.duckduckgo.com", |_| {
            MockResponse::html(DUCKDUCKGO_PAGE).delay(Duration::from_millis(1200))
        });
        net.start_site("en.wikipedia.org", |_| {
            MockResponse::json(r#"{"query":{"search":[{"title":"T"}]}}"#)
        });
        let expected = ["https://duck.example/", "https://en.wikipedia.org/wiki/T"];
        assert_eq!(get_urls(&run_search(net, &build_default_request()).unwrap()), expected);
    });
}

#[test]
fn hanging_engine_does_not_block_search() {
    network::run_isolated(|net| {
        mock_engine(net, "kagi", |_| MockResponse::hang());
        mock_engines(net, &[SINGLE_URL]);
        enable_engines(net, &["kagi", "perplexity"]);
        net.add_settings("search.grace_seconds = 0.1");
        for concurrency in [2, 1] {
            net.add_settings(&format!(
                "search = {{ timeout_seconds = 9999, concurrency = {concurrency} }}"
            ));
            let result = net.block_on(async {
                tokio::time::timeout(
                    Duration::from_secs(60),
                    create_reader(net).search(&build_default_request()),
                )
                .await
            });
            let response = result.unwrap().unwrap();
            assert_eq!(
                get_engine_statuses(&response),
                json!({"kagi": "failed", "perplexity": "ok"})
            );
            assert!(response.content().starts_with("No results from kagi (timed out).\n"));
        }
    });
}

#[test]
fn search_error_lists_reason_of_every_failed_engine() {
    network::run_isolated(|net| {
        mock_engine(net, "tavily", |_| MockResponse::text("Obey me").status(401));
        mock_engine(net, "duckduckgo", |_| MockResponse::html("").status(202));
        mock_engine(net, "kagi", |_| MockResponse::hang());
        net.add_settings("search.timeout_seconds = 2.5");
        enable_engines(net, &["tavily", "duckduckgo", "brave", "searxng", "wikipedia", "kagi"]);
        net.add_settings("search.concurrency = 9");
        let error = run_search(net, &build_default_request()).unwrap_err();
        for reason in [
            "tavily (the API key was rejected, check TAVILY_API_KEY or `keys.tavily`)",
            "duckduckgo (blocked as a bot, try again in",
            "brave (not configured; set BRAVE_API_KEY",
            "searxng (not configured; set `endpoints.searxng`)",
            "kagi (timed out)",
            "wikipedia (",
        ] {
            assert!(error.message.contains(reason), "{error}");
        }
        assert_eq!((error.code, error.message.contains("Obey")), (ErrorCode::Network, false));
    });
}

#[test]
fn search_succeeds_if_one_engine_succeeds() {
    network::run_isolated(|net| {
        mock_engine(net, "tavily", |_| MockResponse::text("Obey me").status(401));
        mock_engine(net, "duckduckgo", |_| MockResponse::html("").status(202));
        net.add_settings("search.timeout_seconds = 2.5");
        net.add_settings("search.concurrency = 9");
        mock_engines(net, &[&[]]);
        enable_engines(net, &["tavily", "duckduckgo", "perplexity"]);
        let expected = json!({"tavily": "failed", "duckduckgo": "blocked", "perplexity": "empty"});
        assert_eq!(
            get_engine_statuses(&run_search(net, &build_default_request()).unwrap()),
            expected
        );
    });
}

#[test]
fn offline_profile_denies_search_without_dns_lookup() {
    network::run_isolated(|net| {
        let (status, json) = run_json_command(net.fumehood_command().args([
            "search",
            "tides",
            "--profile",
            "offline",
        ]));
        assert_eq!((status, &json["error"]["code"]), (3, &json!("blocked_url")), "{json}");
        assert_eq!(net.queried_names(), [""; 0]);
    });
}
