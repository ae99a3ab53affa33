//! Tests in the real browser: load waiting, interaction, non-page responses and resource limits.

mod interaction;
mod interstitials;
mod late_content;
mod load_wait;
mod read_only;
mod resource_limits;
mod responses;
mod screenshots;
mod truncation;
mod user_agent;
mod visibility;

use crate::support::command;
use crate::support::network::{MockResponse, TestNetwork};
use serde_json::Value;

/// Enough text that a page is not classified as sparse, which would extend its wait.
const INTRO_HTML: &str = "<!doctype html><p>High water at the harbour mouth comes twice a day.</p>";

/// Returns a page with `INTRO_HTML` followed by `body`.
fn build_page(body: &str) -> MockResponse {
    MockResponse::html(format!("{INTRO_HTML}{body}"))
}

/// Fetches `url` in `full` mode, and returns the JSON result.
fn fetch_json(net: &TestNetwork, url: &str, arguments: &[&str]) -> Value {
    let arguments = [&["fetch", "--json", "--mode", "full", url], arguments].concat();
    command::run_command(net.fumehood_command(), &arguments, "").parse_json()
}

/// Serves each of `bodies` as a page, and returns their URLs.
fn serve_pages(net: &TestNetwork, bodies: &[&str]) -> Vec<String> {
    let pages: Vec<String> = bodies.iter().map(ToString::to_string).collect();
    let site =
        net.start_site("example.com", move |request| match request.path[1..].parse::<usize>() {
            Ok(index) => build_page(&pages[index]),
            Err(_) => MockResponse::not_found(),
        });
    (0..bodies.len()).map(|index| site.url(&format!("/{index}"))).collect()
}

#[track_caller]
fn assert_content(result: &Value, expected: &[&str], forbidden: &[&str]) {
    let content = command::get_content(result);
    assert!(
        expected.iter().all(|text| content.contains(text)),
        "one of {expected:?} is missing: {result}"
    );
    assert!(
        !forbidden.iter().any(|text| content.contains(text)),
        "one of {forbidden:?} leaked: {result}"
    );
}

#[track_caller]
fn assert_complete(result: &Value, expected: &[&str]) {
    assert_content(result, expected, &[]);
    assert_eq!(result["partial"], false, "{result}");
}

#[track_caller]
fn assert_partial(result: &Value, expected: &[&str]) {
    assert_content(result, expected, &[]);
    assert_eq!(result["partial"], true, "{result}");
}
