//! Rate limits, retries and backoff.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fumehood::internal::fetch::service::parse_retry_delay;
use fumehood::internal::net::HttpResponse;
use jiff::{SignedDuration, Timestamp};

use super::*;

fn search_twice(net: &TestNetwork) -> [SearchResponse; 2] {
    let reader = create_reader(net);
    net.block_on(async {
        [
            reader.search(&build_default_request()).await,
            reader.search(&build_default_request()).await,
        ]
    })
    .map(Result::unwrap)
}

/// Enables two blocked engines, then two working ones. Returns the servers of the first three.
fn serve_blocked_engines(net: &TestNetwork) -> [MockServer; 3] {
    let duckduckgo =
        mock_engine(net, "duckduckgo", |_| MockResponse::html("<form id=challenge-form>"));
    let kagi = mock_engine(net, "kagi", |_| {
        MockResponse::text("").status(429).header("Retry-After", "4000")
    });
    let mut others = mock_engines(net, &[&["https://a.example/"], &["https://b.example/"]]);
    enable_engines(net, &["duckduckgo", "kagi", "perplexity", "tinyfish"]);
    [duckduckgo, kagi, others.remove(0)]
}

#[test]
fn blocked_engine_is_not_queried_during_backoff() {
    network::run_isolated(|net| {
        let servers = serve_blocked_engines(net);
        let [_, second] = search_twice(net);
        assert_eq!(get_engine_statuses(&second)["duckduckgo"], "blocked");
        let backoff_pattern =
            regex::Regex::new(r"kagi \(rate-limited, try again in (39\d\d|4000) s").unwrap();
        assert!(backoff_pattern.is_match(second.content()), "{}", second.content());
        assert_eq!(servers.map(|server| server.requests().len()), [1, 1, 2]);
    });
}

#[test]
fn next_engine_replaces_engine_in_backoff() {
    network::run_isolated(|net| {
        serve_blocked_engines(net);
        let [first, second] = search_twice(net);
        assert_eq!((get_urls(&first).len(), get_urls(&second).len()), (1, 2));
    });
}

#[test]
fn backoff_in_successful_response_applies_to_next_search() {
    network::run_isolated(|net| {
        let response = r#"{"items":[{"question_id":7}],"backoff":600}"#;
        let stack_exchange =
            mock_engine(net, "stackexchange", move |_| MockResponse::json(response));
        mock_engines(net, &[&[]]);
        enable_engines(net, &["stackexchange", "perplexity"]);
        let expected = [json!("ok"), json!("blocked")];
        assert_eq!(
            search_twice(net)
                .map(|search_response| get_engine_statuses(&search_response)["stackexchange"]
                    .clone()),
            expected
        );
        assert_eq!(stack_exchange.requests().len(), 1);
    });
}

#[test]
fn request_is_retried_after_short_retry_after() {
    network::run_isolated(|net| {
        let has_failed = AtomicBool::new(false);
        mock_engine(net, "tavily", move |_| match has_failed.swap(true, Ordering::SeqCst) {
            false => MockResponse::text("").status(429).header("Retry-After", "1"),
            true => MockResponse::json(build_results_json(&["https://example.org/"])),
        });
        enable_engines(net, &["tavily"]);
        let start_time = Instant::now();
        assert_eq!(
            get_urls(&run_search(net, &build_default_request()).unwrap()),
            ["https://example.org/"]
        );
        assert!(start_time.elapsed() >= Duration::from_secs(1));
    });
}

#[test]
fn only_transient_error_is_retried_once() {
    network::run_isolated(|net| {
        for (id, status, expected_attempts) in [("kagi", 503, 2), ("exa", 401, 1), ("jina", 402, 1)]
        {
            let server = mock_engine(net, id, move |_| MockResponse::text("").status(status));
            enable_engines(net, &[id]);
            run_search(net, &build_default_request()).unwrap_err();
            assert_eq!(server.requests().len(), expected_attempts, "{status}");
        }
    });
}

#[test]
fn retry_delay_is_parsed_from_every_header_format() {
    let reset_time = Timestamp::now() + SignedDuration::from_secs(1000);
    let date = reset_time.strftime("%a, %d %b %Y %T GMT").to_string();
    let (seconds, milliseconds) =
        (reset_time.as_second().to_string(), reset_time.as_millisecond().to_string());
    let (remaining, reset) = ("x-ratelimit-remaining", "x-ratelimit-reset");
    let cases: [(&[(&str, &str)], _); 10] = [
        (&[("retry-after", "1000")], Some(1000)),
        (&[("retry-after", &date)], Some(1000)),
        (&[("retry-after-ms", "1000000")], Some(1000)),
        (&[(remaining, "0"), (reset, &seconds)], Some(1000)),
        (&[(reset, &milliseconds)], Some(1000)),
        (&[(remaining, "0, 900"), (reset, "1000, 50000")], Some(1000)),
        (&[(remaining, "7"), (reset, &seconds)], None),
        (&[("retry-after", "-5")], Some(0)),
        (&[("retry-after", "1e300")], Some(86_400)),
        (&[("retry-after", "soon")], None),
    ];
    for (headers, expected) in cases {
        let parse_header =
            |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        let response = HttpResponse {
            status: 429,
            url: "https://example.org/".parse().unwrap(),
            headers: headers
                .iter()
                .map(parse_header)
                .collect::<Vec<(http::HeaderName, _)>>()
                .into_iter()
                .collect(),
            body: Vec::new(),
        };
        let rounded_seconds =
            parse_retry_delay(&response).map(|delay| delay.as_secs().next_multiple_of(100));
        assert_eq!(rounded_seconds, expected, "{headers:?}");
    }
}
