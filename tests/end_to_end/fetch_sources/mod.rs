//! Command-line tests of the non-browser sources and of crawls, on the test network.

mod crawl;
mod github;
mod github_comments;
mod github_fallback;
mod github_lfs;
mod github_token;
mod hosted_readers;
mod mock_github;
mod networks;
mod video;
mod youtube;

use std::process::Command;

use crate::support::network;
use serde_json::Value;

/// Runs `command` with `--json`, and returns each output line as a JSON value.
#[track_caller]
fn run_json_command(command: &mut Command) -> Vec<Value> {
    let output = command.arg("--json").output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    let stdout = String::from_utf8(output.stdout).unwrap();
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn run_fetch(network: &network::TestNetwork, args: &[&str]) -> Value {
    run_json_command(network.fumehood_command().arg("fetch").args(args)).remove(0)
}

/// Returns the content that a model receives.
#[track_caller]
fn get_content(result: &Value) -> &str {
    result["body"]["content"].as_str().unwrap_or_else(|| panic!("no body: {result}"))
}

#[track_caller]
fn assert_content(result: &Value, present: &[&str], absent: &[&str]) {
    let content = get_content(result);
    for fragment in present {
        assert!(content.contains(fragment), "content is missing {fragment:?}:\n{content}");
    }
    for fragment in absent {
        assert!(
            !content.contains(fragment),
            "content unexpectedly contains {fragment:?}:\n{content}"
        );
    }
}

#[track_caller]
fn assert_fails(result: &Value, code: &str, expected: &str) {
    let message = result["error"]["message"].as_str().unwrap_or_default();
    assert!(result["error"]["code"] == code && message.contains(expected), "{result}");
}

/// Runs `command`, which creates a fixture, and returns its standard output.
#[track_caller]
fn run_fixture_command(command: &mut Command) -> String {
    let output = command.output().expect("a program is missing; scripts/test installs it");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
