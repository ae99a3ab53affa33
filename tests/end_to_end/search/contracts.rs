//! Contract tests: each engine at its built-in URL, checked against `contracts.toml`.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::{Arc, Mutex};

use fumehood::internal::config::services::list_engine_ids;
use fumehood::internal::search::EngineStatus;
use fumehood::reader::Recency;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EngineContract {
    host: String,
    #[serde(rename = "key")]
    key_variable: Option<String>,
    #[serde(rename = "only")]
    included_domain: Option<String>,
    headers: Vec<String>,
    #[serde(rename = "plain")]
    default_request: [String; 2],
    #[serde(rename = "filtered")]
    filtered_request: [String; 2],
    #[serde(rename = "reply")]
    response: String,
    url: Option<String>,
    title: Option<String>,
    snippet: Option<String>,
    answer: Option<String>,
    #[serde(default, rename = "undated")]
    is_undated: bool,
    #[serde(rename = "others")]
    other_responses: Vec<(u16, String, String, String)>,
}

/// A mock engine server that returns the current value of `response`.
struct MockEngine {
    server: MockServer,
    response: Arc<Mutex<(u16, String)>>,
}

fn for_each_engine(check: impl Fn(&TestNetwork, &str, &EngineContract, &MockEngine)) {
    network::run_isolated(|net| {
        let contracts: BTreeMap<String, EngineContract> =
            toml::from_str(include_str!("contracts.toml")).unwrap();
        assert_eq!((contracts.len(), list_engine_ids().count()), (25, 25));
        net.add_settings(
            "endpoints = { searxng = 'https://searx.example.net', npm = 'https://packages.example.net/' }
             search.brightdata_zone = 'serp1'",
        );
        for id in list_engine_ids() {
            let contract = &contracts[id];
            let response = Arc::new(Mutex::new((200, contract.response.clone())));
            let shared_response = response.clone();
            let server = net.start_site(&contract.host, move |_| {
                let (status, body) = shared_response.lock().unwrap().clone();
                MockResponse::text(body).status(status)
            });
            enable_engines(net, &[id]);
            check(net, id, contract, &MockEngine { server, response });
        }
    });
}

/// Runs `request` with the engine's API key configured.
fn search_with_key(
    net: &TestNetwork,
    id: &str,
    contract: &EngineContract,
    request: &SearchRequest,
) -> Result<SearchResponse> {
    let mut profile = (*net.load_profile()).clone();
    if contract.key_variable.is_some() {
        profile.keys = serde_json::from_value(json!({id: API_KEY})).unwrap();
    }
    net.block_on(Reader::new(profile).search(request))
}

/// Returns the last request's request line and body, and its engine-specific headers.
fn get_last_request(mock: &MockEngine) -> ([String; 2], Vec<String>) {
    let request = mock.server.requests().pop().unwrap();
    assert!(request.get_header("user-agent").unwrap().starts_with("fumehood/"));
    assert!(request.get_header("accept-encoding").unwrap().contains("gzip"));
    let common_headers = ["host", "content-length", "accept-encoding", "user-agent"];
    let specific_headers =
        request.headers.iter().filter(|(name, _)| !common_headers.contains(&&**name));
    let mut headers: Vec<_> = specific_headers
        .map(|(name, value)| format!("{name}: {value}").replace(API_KEY, "{key}"))
        .collect();
    headers.sort();
    let line = format!("{} {}", request.method, request.target.replace(API_KEY, "{key}"));
    ([line, String::from_utf8(request.body).unwrap()], headers)
}

/// Runs a successful `fumehood search` with the engine's API key, and returns its JSON output.
fn run_contract_search(net: &TestNetwork, id: &str, contract: &EngineContract) -> Value {
    let mut command = net.fumehood_command();
    command
        .args(["search", "tides"])
        .envs(contract.key_variable.iter().map(|name| (name, API_KEY)));
    let (status, json) = run_json_command(&mut command);
    assert_eq!((status, &json["engines"]), (0, &json!({id: "ok"})), "{json}");
    json
}

#[test]
fn each_engine_receives_expected_request() {
    for_each_engine(|net, id, contract, mock| {
        run_contract_search(net, id, contract);
        assert_eq!(
            get_last_request(mock),
            (contract.default_request.clone(), contract.headers.clone()),
            "{id}"
        );
    });
}

#[test]
fn each_engine_response_is_parsed() {
    for_each_engine(|net, id, contract, _| {
        let json = run_contract_search(net, id, contract);
        let result = json!({
            "url": contract.url.as_deref().unwrap_or("https://example.org/t"),
            "title": contract.title.as_deref().unwrap_or("Tides"),
            "snippet": contract.snippet.as_deref().unwrap_or("High & low"),
            "date": (!contract.is_undated).then_some("2026-03-04"),
            "engines": [id],
        });
        assert_eq!(json["results"], json!([result]));
        assert_eq!(json["answer"]["text"], json!(contract.answer), "{id}");
    });
}

#[test]
fn each_engine_receives_filters_in_its_own_format() {
    for_each_engine(|net, id, contract, mock| {
        net.add_settings("search.region = 'de-de'");
        let included_domain = contract.included_domain.as_deref().unwrap_or("example.org");
        let request = SearchRequest {
            num_results: Some(5),
            domain_filter: vec![included_domain.into(), "-ads.example.org".into()],
            recency: Some(Recency::Week),
            ..build_default_request()
        };
        let get_week_ago = || (Timestamp::now() - SignedDuration::from_hours(7 * 24)).as_second();
        let earliest = get_week_ago();
        search_with_key(net, id, contract, &request).unwrap();
        let placeholder_pattern = regex::Regex::new(r"\{(%[^}]*)\}").unwrap();
        let format_expected_request = |second| {
            let time = Timestamp::from_second(second).unwrap();
            let format_time = |matched: &regex::Captures| time.strftime(&matched[1]).to_string();
            contract
                .filtered_request
                .clone()
                .map(|part| placeholder_pattern.replace(&part, format_time).into_owned())
        };
        let (sent, _) = get_last_request(mock);
        assert!(
            (earliest..=get_week_ago()).any(|second| format_expected_request(second) == sent),
            "{id}: {sent:#?}"
        );
    });
}

#[test]
fn each_response_maps_to_expected_engine_status() {
    for_each_engine(|net, id, contract, mock| {
        let common_cases = [
            (429, "", "blocked", "rate-limited"),
            (200, "<html><p>Sign in to the hotel's network", "failed", "not recognised"),
            (200, r#"{"changed":{"shape":[1]}}"#, "failed", "not recognised"),
            (200, "[]", "failed", "not recognised"),
            (404, "", "failed", "status 404"),
        ];
        let specific_cases =
            contract.other_responses.iter().map(|(a, b, c, d)| (*a, &**b, &**c, &**d));
        for (status, body, expected_status, reason) in specific_cases.chain(common_cases) {
            *mock.response.lock().unwrap() = (status, body.replace("{key}", API_KEY));
            let case = format!("{id} {status} {body}");
            match search_with_key(net, id, contract, &build_default_request()) {
                Ok(search_response) => {
                    assert_eq!(
                        get_engine_statuses(&search_response),
                        json!({id: expected_status}),
                        "{case}"
                    );
                    let is_empty = search_response.merged.engines[id] == EngineStatus::Empty;
                    assert_eq!(search_response.content().contains("Nothing was found"), is_empty);
                }
                Err(error) => {
                    let is_blocked =
                        matches!(&*error.code.to_name(), "rate_limited" | "bot_challenge");
                    assert_eq!(
                        expected_status,
                        if is_blocked { "blocked" } else { "failed" },
                        "{case}: {error}"
                    );
                    assert!(error.message.contains(reason), "{case}: {error}");
                    assert!(
                        error.message.contains(id) && !error.message.contains(API_KEY),
                        "{error}"
                    );
                }
            }
        }
    });
}

fn serve_searxng_without_json(net: &TestNetwork) -> MockServer {
    let page = r#"<div id="answers"><div class="answer"><span>Twice a day.</span>
            <a class="answer-url" href="https://example.org/a">example.org</a></div></div>
            <div id="urls"><article class="result"><h3><a href="https://example.org/t">Tides</a></h3>
            <time class="published_date" datetime="2026-03-04 00:00:00">x</time>
            <p class="content empty_element">This site gave no description.</p></article></div>"#;
    let server = net.start_http_server("127.0.0.1:8080", move |request| {
        match request.get_query_parameter("format") {
            Some(_) => MockResponse::text("Forbidden").status(403),
            None if request.get_query_parameter("q").unwrap() == "tides" => {
                MockResponse::html(page)
            }
            None => MockResponse::html(r#"<div class="dialog-error-block">Sorry!</div>"#),
        }
    });
    net.add_settings("endpoints.searxng = 'http://localhost:8080/sx/search/'");
    enable_engines(net, &["SearXNG"]);
    server
}

#[test]
fn searxng_html_page_is_parsed_if_json_is_disabled() {
    network::run_isolated(|net| {
        serve_searxng_without_json(net);
        let reader = create_reader(net);
        let (non_empty, empty) = net.block_on(async {
            (
                reader.search(&build_default_request()).await,
                reader.search(&SearchRequest::new("zzz")).await,
            )
        });
        let non_empty = json!(non_empty.unwrap());
        let result = json!({"url": "https://example.org/t", "title": "Tides", "snippet": "",
            "date": "2026-03-04", "engines": ["searxng"]});
        assert_eq!(non_empty["results"], json!([result]));
        assert_eq!(non_empty["answer"]["text"], "Twice a day.");
        assert_eq!(get_engine_statuses(&empty.unwrap()), json!({"searxng": "empty"}));
    });
}

#[test]
fn searxng_json_is_not_requested_again_after_rejection() {
    network::run_isolated(|net| {
        let server = serve_searxng_without_json(net);
        let reader = create_reader(net);
        net.block_on(async {
            reader.search(&build_default_request()).await.unwrap();
            reader.search(&SearchRequest::new("zzz")).await.unwrap();
        });
        assert_eq!(server.requested_paths(), ["/sx/search"; 3]);
    });
}

#[test]
fn horizontal_rule_in_exa_text_does_not_start_result() {
    network::run_isolated(|net| {
        let text = "Title: A\nURL: https://a.example/\nText: one\n\n---\n\nTitle: of a chapter\ntwo\
                    \n\n---\n\nTitle: N/A\nURL: https://b.example/\nPublished: N/A";
        let response = json!({"result": {"content": [{"type": "text", "text": text}]}});
        mock_engine(net, "exa_mcp", move |_| {
            MockResponse::text(format!("data: {response}\r\n\r\n"))
        });
        enable_engines(net, &["exa-mcp"]);
        let search_response = run_search(net, &build_default_request()).unwrap();
        assert_eq!(get_urls(&search_response), ["https://a.example/", "https://b.example/"]);
        assert_eq!(search_response.merged.results[1].title, "");
    });
}

#[test]
fn npm_search_ignores_project_npmrc() {
    network::run_isolated(|net| {
        let response = |_: &_| MockResponse::json(json!({"objects": []}));
        let (user_registry, project_registry) =
            (net.start_site("a.example.net", response), net.start_site("b.example.net", response));
        std::fs::write(
            net.home_directory().join(".npmrc"),
            "registry=https://a.example.net/npm/\n",
        )
        .unwrap();
        std::fs::write(net.temp_directory().join(".npmrc"), "registry=https://b.example.net/\n")
            .unwrap();
        std::fs::write(net.temp_directory().join("package.json"), "{}").unwrap();
        let (_, json) =
            run_json_command(net.fumehood_command().args(["search", "tides", "--engine", "npm"]));
        assert_eq!(json["engines"], json!({"npm": "empty"}), "{json}");
        assert_eq!(
            (user_registry.requested_paths(), project_registry.connection_count()),
            (vec!["/npm/-/v1/search".into()], 0)
        );
    });
}

#[test]
fn npm_registry_variable_overrides_user_npmrc() {
    network::run_isolated(|net| {
        let response = |_: &_| MockResponse::json(json!({"objects": []}));
        net.start_site("a.example.net", response);
        let registry = net.start_site("b.example.net", response);
        std::fs::write(
            net.home_directory().join(".npmrc"),
            "registry=https://a.example.net/npm/\n",
        )
        .unwrap();
        let mut command = net.fumehood_command();
        command
            .args(["search", "tides", "-e", "npm"])
            .env("NPM_CONFIG_REGISTRY", registry.url("/"));
        run_json_command(&mut command);
        assert_eq!(registry.requested_paths(), ["/-/v1/search"]);
    });
}

#[test]
fn result_urls_follow_site_settings() {
    network::run_isolated(|net| {
        let pages = json!({"query": {"search": [{"title": "Ebbe und Flut"}]}});
        net.start_site("de.wikipedia.org", move |_| MockResponse::json(&pages));
        net.start_site("api.stackexchange.com", |_| {
            MockResponse::json(json!({"items": [{"question_id": 7}]}))
        });
        enable_engines(net, &["wikipedia", "stack_exchange"]);
        for (site, host) in [
            ("unix", "unix.stackexchange.com"),
            ("ru.stackoverflow", "ru.stackoverflow.com"),
            ("MathOverflow.net", "mathoverflow.net"),
        ] {
            net.add_settings(&format!(
                "[search]\nwikipedia_language = 'DE'\nstackexchange_site = '{site}'"
            ));
            let expected =
                ["https://de.wikipedia.org/wiki/Ebbe_und_Flut", &format!("https://{host}/q/7")];
            assert_eq!(get_urls(&run_search(net, &build_default_request()).unwrap()), expected);
        }
    });
}

#[test]
fn gzip_response_is_decoded_regardless_of_content_encoding() {
    network::run_isolated(|net| {
        mock_engine(net, "stackexchange", |request| {
            let response = br#"{"items":[{"question_id":7}]}"#;
            let encoder = flate2::read::GzEncoder::new(&response[..], Default::default());
            let name = request.get_query_parameter("q").unwrap();
            MockResponse::text(
                std::io::BufReader::new(encoder).bytes().flatten().collect::<Vec<_>>(),
            )
            .header(&name, "gzip")
        });
        enable_engines(net, &["stackexchange"]);
        for header in ["Content-Encoding", "Dropped"] {
            assert_eq!(get_urls(&run_search(net, &SearchRequest::new(header)).unwrap()).len(), 1);
        }
    });
}

/// Responds to JSON requests with status 429 and a header whose name is the query.
fn serve_rate_limited_searxng(net: &TestNetwork) -> MockServer {
    let server =
        mock_engine(net, "searxng", |request| match request.get_query_parameter("format") {
            Some(_) => MockResponse::text("")
                .status(429)
                .header(&request.get_query_parameter("q").unwrap(), "60"),
            None => MockResponse::html("<div class=dialog-error-block>"),
        });
    enable_engines(net, &["searxng"]);
    server
}

#[test]
fn searxng_rate_limit_with_retry_after_skips_html_fallback() {
    network::run_isolated(|net| {
        let server = serve_rate_limited_searxng(net);
        run_search(net, &SearchRequest::new("Retry-After")).unwrap_err();
        assert_eq!(server.requests().len(), 1);
    });
}

#[test]
fn searxng_rate_limit_without_retry_after_falls_back_to_html() {
    network::run_isolated(|net| {
        serve_rate_limited_searxng(net);
        assert_eq!(
            get_engine_statuses(&run_search(net, &build_default_request()).unwrap()),
            json!({"searxng": "empty"})
        );
    });
}
