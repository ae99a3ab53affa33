//! `--verbose` and `FUMEHOOD_LOG`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::command::{CommandOutput, run_command};
use crate::support::network::{self, MockResponse, TestNetwork};

/// Marks every value that must not be logged.
const SECRET: &str = "s3cr3t";

fn build_logging_command(net: &TestNetwork, filter: &str) -> Command {
    let mut command = net.fumehood_command();
    command.env("FUMEHOOD_LOG", filter);
    command
}

/// Fetches a page that has [`SECRET`] in its URL, headers, text, console output and exception.
fn fetch_secret_page(net: &TestNetwork, filter: &str, arguments: &[&str]) -> CommandOutput {
    net.start_site("example.com", |_| {
        let page = format!(
            "<title>{SECRET}</title><p>{SECRET} \x1b[31m text</p><img src='/{SECRET}.png'>\
             <form><input name=matches></form>\
             <script>console.error('{SECRET}'); throw new Error('{SECRET}')</script>"
        );
        MockResponse::html(page).header("set-cookie", &format!("session={SECRET}"))
    });
    let url = format!("https://example.com/{SECRET}?token={SECRET}#{SECRET}");
    run_command(build_logging_command(net, filter), &[&["fetch", &url], arguments].concat(), "")
}

#[track_caller]
fn assert_log_is_safe(log: &str) {
    for line in log.lines() {
        assert!(!line.contains(SECRET), "{line}");
        assert!(line.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{line:?}");
        assert!(line.contains(" fumehood::"), "an event of a dependency: {line}");
    }
}

#[test]
fn fetch_logs_nothing_by_default() {
    network::run_isolated(|net| {
        assert_eq!(fetch_secret_page(net, "", &[]).assert_status(0).stderr, "");
    });
}

#[test]
fn verbose_logs_fetch_stages() {
    network::run_isolated(|net| {
        let output = fetch_secret_page(net, "", &["--verbose", "--json"])
            .assert_status(0)
            .assert_stderr_contains(r#"origin="https://example.com""#)
            .assert_stderr_contains("sandbox started")
            .assert_stderr_contains("host allowed host=example.com:443")
            .assert_stderr_contains(r#"stage finished stage="load""#)
            .assert_stderr_contains(r#"fetch finished route="page" status=200"#);
        assert!(!output.stderr.contains("TRACE"), "{output:?}");
        assert_eq!(output.parse_json()["statusCode"], 200);
    });
}

#[test]
fn trace_log_omits_page_secrets() {
    network::run_isolated(|net| {
        let output = fetch_secret_page(net, "trace", &[]).assert_stderr_contains("CDP command");
        assert!(output.get_body().contains(SECRET));
        assert_log_is_safe(&output.stderr);
    });
}

#[test]
fn trace_log_omits_search_secrets() {
    network::run_isolated(|net| {
        let results = json!({"results": [{"url": "https://example.org/", "title": SECRET}]});
        let engine = net.start_site("engine.example.net", move |_| MockResponse::json(&results));
        net.add_settings("search.engines = ['tavily']");
        net.add_settings(&format!("endpoints.tavily = '{}'", engine.url("")));
        net.add_settings(&format!("keys.tavily = 'api-key-{SECRET}'"));
        let output = run_command(build_logging_command(net, "trace"), &["search", SECRET], "")
            .assert_status(0)
            .assert_stderr_contains(r#"engine query finished engine="tavily" hit_count=1"#);
        assert_log_is_safe(&output.stderr);
    });
}

#[test]
fn script_exception_is_logged_without_its_message() {
    network::run_isolated(|net| {
        // The form's `matches` input shadows the method that the injected script calls.
        let actions = r#"[{"type": "fill", "selector": "form", "value": "tea"}]"#;
        let output = fetch_secret_page(net, "warn", &["--actions", actions])
            .assert_stderr_contains(r#"function="prepareField" class="TypeError""#);
        assert!(!output.stderr.contains("is not a function"), "{output:?}");
    });
}

#[test]
fn cdp_error_is_logged_with_its_method() {
    network::run_isolated(|net| {
        let actions = r#"[{"type": "press", "selector": "p", "key": "Enter"}]"#;
        fetch_secret_page(net, "browser=debug", &["--actions", actions]).assert_stderr_contains(
            r#"method="DOM.focus" code=-32000 reason="Element is not focusable""#,
        );
    });
}

#[test]
fn module_directive_logs_only_that_module() {
    network::run_isolated(|net| {
        let site = net.start_private_site("intranet.example.com", |_| MockResponse::text("tea"));
        let command = build_logging_command(net, "net=info");
        let output = run_command(command, &["fetch", &site.url("/")], "")
            .assert_status(3)
            .assert_stderr_contains("host denied host=intranet.example.com:443");
        assert!(!output.stderr.contains("fetch failed"), "{output:?}");
    });
}

#[test]
fn error_source_appears_only_in_log() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |_| MockResponse::text("tea"));
        let closed_port_url = format!("http://{}:8080/", site.ip);
        let arguments = ["fetch", &closed_port_url, "--verbose", "--json"];
        let output = run_command(net.fumehood_command(), &arguments, "")
            .assert_status(1)
            .assert_stderr_contains("os error 111");
        assert!(!output.stdout.contains("os error"), "{output:?}");
    });
}

#[test]
fn invalid_filter_is_usage_error() {
    network::run_isolated(|net| {
        for filter in ["verbose", "net=loud", "net=", "net", "hyper=trace", "info,\x1b[31m"] {
            let output = run_command(build_logging_command(net, filter), &["scan"], "tea")
                .assert_status(2)
                .assert_stderr_contains("FUMEHOOD_LOG has the invalid directive");
            assert!(!output.stderr.contains('\x1b'), "{output:?}");
        }
        for filter in ["", "DEBUG", "off", "fumehood=info", "warn, fumehood::net=trace,"] {
            run_command(build_logging_command(net, filter), &["scan"], "tea").assert_status(0);
        }
    });
}

#[test]
fn mcp_logs_cache_hit_without_messages() {
    network::run_isolated(|net| {
        net.start_site("example.com", |_| MockResponse::html(format!("<p>{SECRET}")));
        let log_path = net.temp_directory().join("mcp.log");
        let mut command = build_logging_command(net, "trace");
        command.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.stderr(std::fs::File::create(&log_path).unwrap()).spawn().unwrap();
        let mut input = server.stdin.take().unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut send_request = |id: u32, method: &str, params: Value| {
            let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
            writeln!(input, "{request}").unwrap();
            serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()
        };
        let client = json!({"name": SECRET, "version": "1"});
        let params =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        send_request(1, "initialize", params);
        for id in [2, 3] {
            let arguments = json!({"url": format!("https://example.com/?token={SECRET}")});
            let params = json!({"name": "web_fetch", "arguments": arguments});
            let response = send_request(id, "tools/call", params);
            assert_ne!(response["result"]["isError"], true, "{response}");
        }
        drop(input);
        server.wait().unwrap();
        let log = std::fs::read_to_string(log_path).unwrap();
        for event in ["cache miss", "cache hit", r#"tool call finished tool="web_fetch""#] {
            assert!(log.contains(event), "no {event:?} in {log}");
        }
        assert_log_is_safe(&log);
    });
}
