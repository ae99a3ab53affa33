//! Search tests, run against mock servers in the test network.

mod arguments;
mod backoff;
mod contracts;
mod fallback;
mod fetching;
mod merging;
mod scheduling;
mod security;
mod services;

use crate::support::network;
use crate::support::network::{MockResponse, MockServer, TestNetwork};
use fumehood::reader::{SearchRequest, SearchResponse};
use fumehood::{Reader, Result};
use serde_json::{Value, json};

const API_KEY: &str = "k3y-0f-the-test";

/// Engines that accept the response format of [`build_results_json`].
const COMPATIBLE_ENGINES: [&str; 4] = ["perplexity", "tinyfish", "tavily", "valyu"];

/// Starts a mock server for engine `id`, and configures its endpoint and API key.
fn mock_engine(net: &TestNetwork, id: &str, handler: impl network::RequestHandler) -> MockServer {
    let server = net.start_site(&format!("{}.example.net", id.replace('_', "-")), handler);
    net.add_settings(&format!("endpoints.{id} = '{}'", server.url("")));
    if fumehood::internal::config::services::list_keyed_services().any(|(service, _)| service == id)
    {
        net.add_settings(&format!("keys.{id} = '{API_KEY}'"));
    }
    server
}

/// Enables one mock engine per element of `url_lists`, each returning those URLs.
fn mock_engines(net: &TestNetwork, url_lists: &[&[&str]]) -> Vec<MockServer> {
    enable_engines(net, &COMPATIBLE_ENGINES[..url_lists.len()]);
    let start_server = |(id, urls): (&&str, &&[&str])| {
        let body = build_results_json(urls);
        mock_engine(net, id, move |_| MockResponse::json(&body))
    };
    COMPATIBLE_ENGINES.iter().zip(url_lists).map(start_server).collect()
}

fn enable_engines(net: &TestNetwork, ids: &[&str]) {
    // A long `grace_seconds` keeps an engine from timing out on a loaded machine.
    net.add_settings(&format!("search = {{ engines = {ids:?}, grace_seconds = 15 }}"));
}

fn build_results_json(urls: &[&str]) -> Value {
    json!({"results": urls.iter().map(|url| json!({"url": url, "title": "A"})).collect::<Value>()})
}

fn create_reader(net: &TestNetwork) -> Reader {
    Reader::new((*net.load_profile()).clone())
}

fn build_default_request() -> SearchRequest {
    SearchRequest::new("tides")
}

fn run_search(net: &TestNetwork, request: &SearchRequest) -> Result<SearchResponse> {
    net.block_on(create_reader(net).search(request))
}

fn get_urls(response: &SearchResponse) -> Vec<&str> {
    response.merged.results.iter().map(|result| result.url.as_str()).collect()
}

fn get_engine_statuses(response: &SearchResponse) -> Value {
    json!(response.merged.engines)
}

/// Runs `command` with `--json`, and returns its exit status and parsed output.
fn run_json_command(command: &mut std::process::Command) -> (i32, Value) {
    let output = command.arg("--json").output().unwrap();
    let json = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (output.status.code().unwrap(), json)
}
