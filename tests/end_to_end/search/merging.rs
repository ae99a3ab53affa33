//! Merging, ranking and the local filters.

use fumehood::reader::Recency;

use super::*;

#[test]
fn equivalent_urls_merge_into_one_result() {
    network::run_isolated(|net| {
        mock_engines(
            net,
            &[
                &[
                    "http://www.example.org/a(1)/?x=1&y=2&utm_source=s#top",
                    "https://example.org/#/one",
                ],
                &["https://EXAMPLE.org/a%281%29?fbclid=9&y=2&x=1", "https://example.org/#/two"],
                &["https://example.org/a(1)?x=2", "https://example.org:8443/a(1)?x=2"],
            ],
        );
        let response = run_search(net, &build_default_request()).unwrap();
        assert_eq!(get_urls(&response).len(), 5);
        assert_eq!(get_urls(&response)[0], "https://example.org/a%281%29?y=2&x=1");
        assert_eq!(response.merged.results[0].engines, ["perplexity", "tinyfish"]);
    });
}

#[test]
fn results_are_ordered_by_reciprocal_rank_fusion() {
    network::run_isolated(|net| {
        let build_url_list = |host: &str| -> Vec<String> {
            let unique_urls = (1..=6).map(|rank| format!("https://{host}.example/{rank}"));
            unique_urls.chain(["https://both.example/".into()]).collect()
        };
        let (a, b) = (build_url_list("a"), build_url_list("b"));
        let (a, b): (Vec<_>, Vec<_>) = a.iter().zip(&b).map(|(a, b)| (&**a, &**b)).unzip();
        mock_engines(net, &[&a, &b, &["https://c.example/1"; 5]]);
        let response =
            run_search(net, &SearchRequest { num_results: Some(5), ..build_default_request() })
                .unwrap();
        let expected =
            ["both.example/", "a.example/1", "b.example/1", "c.example/1", "a.example/2"];
        assert_eq!(get_urls(&response), expected.map(|url| format!("https://{url}")));
    });
}

#[test]
fn direct_answer_is_chosen_by_engine_priority() {
    network::run_isolated(|net| {
        enable_engines(net, &["tavily", "serper"]);
        let delay = std::time::Duration::from_millis(100);
        mock_engine(net, "tavily", move |_| {
            MockResponse::json(r#"{"answer":"One","results":[]}"#).delay(delay)
        });
        mock_engine(net, "serper", |_| {
            MockResponse::json(r#"{"answerBox":{"snippet":"Two"},"organic":[]}"#)
        });
        let response = run_search(net, &build_default_request()).unwrap();
        assert!(response.content().contains("\nAnswer (tavily):\nOne\n"), "{}", response.content());
    });
}

/// Searches for two valid queries, a duplicate and a query that fails.
fn search_several_queries(net: &TestNetwork) -> (SearchResponse, MockServer) {
    enable_engines(net, &["tinyfish"]);
    let server = mock_engine(net, "tinyfish", |request| {
        match &*request.get_query_parameter("query").unwrap() {
            "ebb" => MockResponse::json(build_results_json(&[
                "https://ebb.example/",
                "https://both.example/",
            ])),
            "flow" => MockResponse::json(build_results_json(&[
                "https://flow.example/",
                "https://both.example/",
            ])),
            _ => MockResponse::not_found(),
        }
    });
    let queries = ["ebb", " ebb\n", "flow", "neap"].map(String::from).into();
    let response = run_search(net, &SearchRequest { queries, ..build_default_request() }).unwrap();
    (response, server)
}

#[test]
fn results_of_distinct_queries_are_merged() {
    network::run_isolated(|net| {
        let (response, server) = search_several_queries(net);
        let expected = ["https://both.example/", "https://ebb.example/", "https://flow.example/"];
        assert_eq!(get_urls(&response), expected);
        assert_eq!(get_engine_statuses(&response), json!({"tinyfish": "ok"}));
        assert_eq!(server.requests().len(), 3);
    });
}

#[test]
fn failed_query_is_named_in_notice() {
    network::run_isolated(|net| {
        let (response, _) = search_several_queries(net);
        assert!(response.content().contains("Every engine failed for query 3."));
    });
}

#[test]
fn domain_filter_is_applied_locally() {
    network::run_isolated(|net| {
        let all_urls = [
            "https://example.org/",
            "https://docs.example.org/",
            "https://x.ads.example.org./",
            "https://notexample.org/",
            "https://example.org.other.example/",
            "https://xn--bcher-kva.example/",
        ];
        mock_engines(net, &[&all_urls]);
        for (filter, expected) in [
            (&["example.org", "-ads.example.org"][..], &all_urls[..2]),
            (&[" https://Example.org/ , - *.ads.example.org", ""], &all_urls[..2]),
            (&["www.example.org"], &all_urls[..1]),
            (&["-example.org"], &all_urls[3..]),
            (&["bücher.example"], &all_urls[5..]),
            (&[".org", "-ads.example.org", "-notexample.org"], &all_urls[..2]),
        ] {
            let domain_filter = filter.iter().map(|name| name.to_string()).collect();
            let response =
                run_search(net, &SearchRequest { domain_filter, ..build_default_request() })
                    .unwrap();
            assert_eq!(get_urls(&response), expected, "{filter:?}");
        }
    });
}

#[test]
fn recency_is_applied_locally_if_engine_lacks_date_filter() {
    network::run_isolated(|net| {
        let body = json!({"data": [
            {"url": "https://old.example/", "date": "2001-02-03"},
            {"url": "https://new.example/", "date": jiff::Timestamp::now()},
            {"url": "https://undated.example/", "date": "last spring"},
        ]});
        mock_engine(net, "jina", move |_| MockResponse::json(&body));
        enable_engines(net, &["jina"]);
        let response = run_search(
            net,
            &SearchRequest { recency: Some(Recency::Day), ..build_default_request() },
        )
        .unwrap();
        assert_eq!(get_urls(&response), ["https://new.example/", "https://undated.example/"]);
        assert!(response.content().contains("undated results may be older"));
        let response = run_search(net, &build_default_request()).unwrap();
        assert!(get_urls(&response).len() == 3 && !response.content().contains("undated results"));
    });
}
