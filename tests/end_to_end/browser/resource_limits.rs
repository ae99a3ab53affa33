//! A page that exhausts a resource ends by its deadline, with partial text or a specific error.

use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use flate2::write::GzEncoder;

use super::{INTRO_HTML, assert_content, build_page, fetch_json, serve_pages};
use crate::support::command;
use crate::support::network::{self, MockResponse, MockServer, TestNetwork};

const SHORT_TIMEOUT_ARGS: &[&str] = &["--timeout", "12"];

#[test]
fn fetch_returns_text_parsed_before_infinite_loop() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| match request.path.as_str() {
            "/after" => build_page("<p style=color:#fff>white</p><script>for (;;);</script>"),
            _ => build_page("<script>setInterval(() => { for (;;); })</script>"),
        });
        for path in ["/after", "/timer"] {
            let result = fetch_json(net, &site.url(path), SHORT_TIMEOUT_ARGS);
            assert_content(&result, &["High water"], &["white"]);
            assert_eq!(result["partial"], true);
        }
    });
}

#[test]
fn fetch_times_out_on_infinite_loop_before_any_text() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |_| {
            MockResponse::html("<script>for (;;);</script><p>Never parsed")
        });
        let error = &fetch_json(net, &site.url("/before"), SHORT_TIMEOUT_ARGS)["error"];
        assert!(
            error["code"] == "timeout" && error["message"].as_str().unwrap().contains("--timeout"),
            "{error}"
        );
    });
}

fn serve_unbounded_responses(net: &TestNetwork) -> MockServer {
    net.start_site("example.com", |request| match request.path.as_str() {
        "/drip" => MockResponse::stream("text/html", |connection| {
            connection.write_all(INTRO_HTML.as_bytes())?;
            loop {
                connection.write_all(b"<p>drip")?;
                connection.flush()?;
                sleep(Duration::from_millis(500));
            }
        }),
        "/flood" => MockResponse::stream("text/html", |connection| {
            loop {
                connection.write_all(&[b'a'; 1 << 16])?
            }
        }),
        "/bomb" => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            (0..100).for_each(|_| encoder.write_all(&[b'a'; 1 << 20]).unwrap());
            MockResponse::html(encoder.finish().unwrap()).header("Content-Encoding", "gzip")
        }
        _ => MockResponse::hang(),
    })
}

#[test]
fn fetch_truncates_endless_body_at_deadline() {
    network::run_isolated(|net| {
        let site = serve_unbounded_responses(net);
        let result = fetch_json(net, &site.url("/drip"), SHORT_TIMEOUT_ARGS);
        assert_content(&result, &["High water", "drip"], &[]);
        assert_eq!(result["partial"], true);
    });
}

#[test]
fn fetch_times_out_without_response() {
    network::run_isolated(|net| {
        let site = serve_unbounded_responses(net);
        assert_eq!(
            fetch_json(net, &site.url("/silent"), &["--timeout", "4"])["error"]["code"],
            "timeout"
        );
    });
}

#[test]
fn fetch_rejects_body_above_size_limit() {
    network::run_isolated(|net| {
        let site = serve_unbounded_responses(net);
        net.add_settings("[limits]\ndocument_mb = 2");
        for path in ["/flood", "/bomb"] {
            let error = &fetch_json(net, &site.url(path), &[])["error"];
            assert!(
                error["code"] == "too_large"
                    && error["message"].as_str().unwrap().contains("document_mb"),
                "{error}"
            );
        }
    });
}

#[test]
fn navigation_loops_stop_at_redirect_limit() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| match request.path.as_str() {
            "/redirect" => MockResponse::redirect("/redirect"),
            _ => build_page("<script>onload = () => location.reload()</script>"),
        });
        assert_eq!(fetch_json(net, &site.url("/redirect"), &[])["error"]["code"], "too_large");
        let result = fetch_json(net, &site.url("/reload"), &[]);
        assert_content(&result, &["High water"], &[]);
        assert_eq!(result["partial"], true);
        assert!(site.requested_paths().len() <= 2 * 12, "{:?}", site.requested_paths());
    });
}

#[test]
fn fetch_returns_text_despite_resource_flooding() {
    network::run_isolated(|net| {
        let scripts = [
            "for (let i = 0; i < 100; i++) { alert(i); confirm(i); prompt(i); open('/popup'); } print()",
            "for (let i = 0; i < 200; i++) document.body.appendChild(document.createElement('iframe'))",
            "for (let i = 0; i < 200; i++) new Worker(URL.createObjectURL(new Blob([''])))",
            "try { for (let i = 0; ; i++) localStorage[i] = 'x'.repeat(1e5) } catch {}",
            "const canvas = document.body.appendChild(document.createElement('canvas')); canvas.width = canvas.height = 60000;
             canvas.getContext('2d').fillRect(0, 0, 6e4, 6e4); document.body.style.height = '30000000px'",
            "for (let i = 0; i < 100; i++) debugger",
        ];
        let pages = scripts.map(|script| format!("<script>{script}</script><p>After the storm"));
        for url in serve_pages(net, &pages.each_ref().map(String::as_str)) {
            assert_content(
                &fetch_json(net, &url, &["--timeout", "90"]),
                &["High water", "After the storm"],
                &[],
            );
        }
    });
}

#[test]
fn oversized_page_fails_without_affecting_batch() {
    network::run_isolated(|net| {
        net.add_settings("[limits]\nnodes = 20000\ncell_memory_mb = 400");
        let urls = serve_pages(
            net,
            &[
                "<script>document.body.innerHTML = '<i hidden>a</i>'.repeat(30000)</script>",
                "<script>document.body.attachShadow({mode: 'closed'}).innerHTML = '<i hidden>a</i>'.repeat(15000)</script>",
                "<script>for (const all = []; ; ) all.push(new Uint8Array(1 << 24).fill(1))</script>",
                "<script>let inner = document.createElement('b');
                 for (let i = 0; i < 200; i++) {
                   const chain = document.createElement('div');
                   chain.innerHTML = '<div>'.repeat(498) + '<p>';
                   chain.querySelector('p').append(inner);
                   inner = chain;
                 }
                 document.body.append(inner)</script>",
                &format!("{}Deep down", "<div>".repeat(3000)),
            ],
        );
        let arguments =
            [vec!["fetch", "--json", "--timeout", "60"], urls.iter().map(String::as_str).collect()]
                .concat();
        let results =
            command::run_command(net.fumehood_command(), &arguments, "").parse_json_lines();
        for (result, limit) in
            results.iter().zip(["limits.nodes", "limits.nodes", "cell_memory_mb"])
        {
            assert!(
                result["error"]["message"].as_str().is_some_and(|message| message.contains(limit)),
                "{result}"
            );
        }
        assert!(
            ["browser_crashed", "too_large"]
                .iter()
                .any(|code| results[3]["error"]["code"] == *code),
            "{}",
            results[3]
        );
        assert_content(&results[4], &["Deep down"], &[]);
    });
}
