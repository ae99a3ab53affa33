//! Fallbacks of a search without API keys when the general engines fail.

use fumehood::ErrorCode;

use super::*;
use crate::support::network::MockRequest;

const RESULTS_PAGE: &str =
    r#"<div class="result"><a class="result__a" href="https://duck.example/">D</a>"#;
const CHALLENGE_PAGE: &str =
    "<form id=challenge-form>Please complete the following challenge</form>";

fn is_from_browser(request: &MockRequest) -> bool {
    request.get_header("user-agent").unwrap().starts_with("Mozilla/")
}

fn challenge_http_client(request: &MockRequest) -> MockResponse {
    if is_from_browser(request) {
        MockResponse::html(RESULTS_PAGE)
    } else {
        MockResponse::html(CHALLENGE_PAGE).status(202)
    }
}

/// Returns the number of searches from the HTTP client, and from the browser.
fn count_searches(server: &MockServer) -> [usize; 2] {
    let requests = server.requests();
    let searches = || requests.iter().filter(|request| request.path == "/html/");
    [false, true]
        .map(|expected| searches().filter(|request| is_from_browser(request) == expected).count())
}

/// Keeps a loaded machine from ending a search early.
fn extend_timeouts(net: &TestNetwork) {
    net.add_settings("search = { timeout_seconds = 200, grace_seconds = 60 }");
}

/// Serves one result from each specialised engine but npm.
fn serve_specialised_engines(net: &TestNetwork) -> [MockServer; 5] {
    [
        ("en.wikipedia.org", json!({"query": {"search": [{"title": "T"}]}})),
        ("api.stackexchange.com", json!({"items": [{"question_id": 7}]})),
        ("hn.algolia.com", json!({"hits": [{"objectID": "7"}]})),
        ("api.github.com", json!({"items": [{"html_url": "https://github.com/acme/tide"}]})),
        ("api.duckduckgo.com", json!({"RelatedTopics": [{"FirstURL": "https://topic.example/"}]})),
    ]
    .map(|(host, body)| net.start_site(host, move |_| MockResponse::json(&body)))
}

#[test]
fn challenged_query_is_repeated_in_browser() {
    network::run_isolated(|net| {
        extend_timeouts(net);
        let server = net.start_site("html.duckduckgo.com", challenge_http_client);
        let request = SearchRequest::new("!g 潮 a&b#c");
        let response = run_search(net, &request).unwrap();
        assert_eq!(get_urls(&response), ["https://duck.example/"]);
        assert_eq!(get_engine_statuses(&response)["duckduckgo"], "ok");
        assert_eq!(server.requests()[1].get_query_parameter("q").unwrap(), "\"!g\" 潮 a&b#c");
    });
}

#[test]
fn challenged_http_client_is_not_used_during_backoff() {
    network::run_isolated(|net| {
        extend_timeouts(net);
        let server = net.start_site("html.duckduckgo.com", challenge_http_client);
        let reader = create_reader(net);
        let request = SearchRequest::new("!g 潮 a&b#c");
        net.block_on(async {
            for _ in 0..2 {
                let response = reader.search(&request).await.unwrap();
                assert_eq!(get_urls(&response), ["https://duck.example/"]);
                assert_eq!(get_engine_statuses(&response)["duckduckgo"], "ok");
            }
        });
        assert_eq!(count_searches(&server), [1, 2]);
    });
}

#[test]
fn browser_result_is_awaited_after_specialised_results() {
    network::run_isolated(|net| {
        net.add_settings("search = { timeout_seconds = 200, grace_seconds = 0 }");
        net.start_site("html.duckduckgo.com", challenge_http_client);
        serve_specialised_engines(net);
        let response = run_search(net, &build_default_request()).unwrap();
        assert!(get_urls(&response).contains(&"https://duck.example/"));
    });
}

#[test]
fn browser_result_is_awaited_after_results_of_a_listed_engine() {
    network::run_isolated(|net| {
        net.add_settings("search = { timeout_seconds = 200, grace_seconds = 0 }");
        net.add_settings("search.engines = ['wikipedia', 'duckduckgo']");
        let duckduckgo = net.start_site("html.duckduckgo.com", |request| {
            challenge_http_client(request).delay(std::time::Duration::from_secs(1))
        });
        // A result that preceded the challenge would end the search, since there is no grace period.
        net.start_site("en.wikipedia.org", move |_| {
            network::wait_until("the browser's query", || count_searches(&duckduckgo)[1] > 0);
            MockResponse::json(json!({"query": {"search": [{"title": "T"}]}}))
        });
        let response = run_search(net, &build_default_request()).unwrap();
        assert!(get_urls(&response).contains(&"https://duck.example/"));
    });
}

#[test]
fn browser_is_not_used_if_another_general_engine_has_results() {
    network::run_isolated(|net| {
        let server = net.start_site("html.duckduckgo.com", challenge_http_client);
        mock_engines(net, &[&["https://example.org/"]]);
        enable_engines(net, &["duckduckgo", "perplexity"]);
        assert_eq!(
            get_engine_statuses(&run_search(net, &build_default_request()).unwrap())["duckduckgo"],
            "blocked"
        );
        assert_eq!(count_searches(&server), [1, 0]);
    });
}

#[test]
fn challenged_browser_is_not_used_again_during_backoff() {
    network::run_isolated(|net| {
        extend_timeouts(net);
        let server = net
            .start_site("html.duckduckgo.com", |_| MockResponse::html(CHALLENGE_PAGE).status(202));
        enable_engines(net, &["duckduckgo"]);
        let reader = create_reader(net);
        net.block_on(async {
            for _ in 0..2 {
                assert_eq!(
                    reader.search(&build_default_request()).await.unwrap_err().code,
                    ErrorCode::BotChallenge
                );
            }
        });
        assert_eq!(count_searches(&server), [1, 1]);
    });
}

#[test]
fn browser_reaches_private_endpoint_that_user_configured() {
    network::run_isolated(|net| {
        extend_timeouts(net);
        net.start_http_server("127.0.0.1:8080", challenge_http_client);
        net.add_settings("endpoints.duckduckgo = 'http://127.0.0.1:8080'");
        enable_engines(net, &["duckduckgo"]);
        assert_eq!(
            get_urls(&run_search(net, &build_default_request()).unwrap()),
            ["https://duck.example/"]
        );
    });
}

#[test]
fn missing_browser_is_reported_with_challenge() {
    network::run_isolated(|net| {
        net.start_site("html.duckduckgo.com", challenge_http_client);
        net.add_settings("page.browser = '/nowhere/chromium'");
        enable_engines(net, &["duckduckgo"]);
        let error = run_search(net, &build_default_request()).unwrap_err();
        assert!(
            error.message.contains("blocked as a bot, and the browser fallback failed"),
            "{error}"
        );
    });
}

#[test]
fn all_specialised_engines_are_searched_if_general_ones_fail() {
    network::run_isolated(|net| {
        extend_timeouts(net);
        serve_specialised_engines(net);
        mock_engine(net, "npm", |_| MockResponse::json(json!({"objects": []})));
        let response = run_search(net, &build_default_request()).unwrap();
        assert_eq!(get_urls(&response).len(), 5);
        let notice = "only specialised ones were searched \
            (duckduckgo_instant, github, hackernews, npm, stackexchange, wikipedia)";
        assert!(response.content().contains(notice), "{}", response.content());
    });
}

#[test]
fn specialised_engine_outside_domain_filter_is_not_searched() {
    network::run_isolated(|net| {
        extend_timeouts(net);
        let [wikipedia, stack_exchange, ..] = serve_specialised_engines(net);
        let request = SearchRequest {
            domain_filter: vec!["stackoverflow.com".into()],
            ..build_default_request()
        };
        assert_eq!(
            get_urls(&run_search(net, &request).unwrap()),
            ["https://stackoverflow.com/q/7"]
        );
        assert_eq!([wikipedia, stack_exchange].map(|server| server.requests().len()), [0, 1]);
    });
}

#[test]
fn no_fallback_runs_if_general_engine_has_results() {
    network::run_isolated(|net| {
        let server = net.start_site("html.duckduckgo.com", |_| MockResponse::html(RESULTS_PAGE));
        let specialised = serve_specialised_engines(net);
        let response = run_search(net, &build_default_request()).unwrap();
        assert!(!response.content().contains("specialised"));
        assert!(specialised[1..].iter().all(|server| server.connection_count() == 0));
        assert_eq!(count_searches(&server), [1, 0]);
    });
}
