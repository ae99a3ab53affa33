//! Content that arrives late is waited for, or the result is partial.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::{assert_complete, assert_content, assert_partial, build_page, fetch_json, serve_pages};
use crate::support::network::{self, MockRequest, MockResponse, TestNetwork};

const PRICE: &str = "1249 euros";
const PLACEHOLDER: &str = "<p id=price>Loading price</p>";

/// Serves `/data` with the price and `/script` with a script that shows it, after `?delay=` ms.
fn serve_price(request: &MockRequest) -> MockResponse {
    let delay = request.get_query_parameter("delay").map_or(0, |delay| delay.parse().unwrap());
    let response = match request.path.as_str() {
        "/data" => MockResponse::text(PRICE).header("Access-Control-Allow-Origin", "*"),
        "/script" => {
            MockResponse::bytes("text/javascript", format!("price.textContent = '{PRICE}'"))
        }
        "/socket" => MockResponse::websocket(request, PRICE),
        "/truncated" => MockResponse::raw(|connection| {
            connection.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nprice.textCon")
        }),
        "/unavailable" => MockResponse::text("").status(503),
        "/stalled" => MockResponse::hang(),
        _ => MockResponse::not_found(),
    };
    response.delay(Duration::from_millis(delay))
}

/// Fetches a page on `example.com` with `body`. That host and `example.org` serve the price.
fn fetch_page(net: &TestNetwork, body: &str, arguments: &[&str]) -> serde_json::Value {
    let body = body.to_owned();
    net.start_site("example.org", serve_price);
    let site = net.start_site("example.com", move |request| match request.path.as_str() {
        "/" => build_page(&body),
        _ => serve_price(request),
    });
    fetch_json(net, &site.url("/"), arguments)
}

fn build_fetch_script(urls: &[&str]) -> String {
    format!(
        "<script>(async () => {{ let text; for (const url of {urls:?}) text = await (await fetch(url)).text();
         price.textContent = text }})()</script>"
    )
}

#[test]
fn fetch_waits_for_slow_data_from_another_site() {
    network::run_isolated(|net| {
        let script = build_fetch_script(&["https://example.org/data?delay=3000"]);
        assert_complete(&fetch_page(net, &format!("<p id=price></p>{script}"), &[]), &[PRICE]);
    });
}

#[test]
fn fetch_follows_four_slow_requests_in_series() {
    network::run_isolated(|net| {
        let urls = [1, 2, 3, 4].map(|step| format!("/data?delay=3000&step={step}"));
        let script = build_fetch_script(&urls.each_ref().map(String::as_str));
        assert_complete(&fetch_page(net, &format!("<p id=price></p>{script}"), &[]), &[PRICE]);
    });
}

#[test]
fn fetch_follows_repeated_requests_while_a_placeholder_shows() {
    network::run_isolated(|net| {
        let script = build_fetch_script(&["https://example.org/data?delay=700"; 6]);
        assert_complete(&fetch_page(net, &format!("{PLACEHOLDER}{script}"), &[]), &[PRICE]);
    });
}

#[test]
fn fetch_does_not_take_different_queries_to_one_url_for_polling() {
    network::run_isolated(|net| {
        let body = "<p id=price></p><script>(async () => { let text;
            for (const body of 'abcdef') text = await (await fetch('/data?delay=200', {method: 'POST', body})).text();
            price.textContent = text })()</script>";
        assert_complete(&fetch_page(net, body, &[]), &[PRICE]);
    });
}

#[test]
fn fetch_waits_for_polled_job() {
    network::run_isolated(|net| {
        let poll_count = AtomicUsize::new(0);
        let site = net.start_site("example.com", move |request| match request.path.as_str() {
            "/job" if poll_count.fetch_add(1, Ordering::SeqCst) < 10 => MockResponse::text(""),
            "/job" => MockResponse::text(PRICE),
            _ => build_page(&format!("{PLACEHOLDER}<script>(async function poll() {{ const text = await (await fetch('/job')).text();
                if (text) price.textContent = text; else setTimeout(poll, 400) }})()</script>")),
        });
        assert_complete(&fetch_json(net, &site.url("/"), &[]), &[PRICE]);
    });
}

#[test]
fn fetch_waits_for_slow_script_from_another_site() {
    network::run_isolated(|net| {
        let body = "<p id=price></p><script>onload = () => document.head.append(Object.assign(
            document.createElement('script'), {src: 'https://example.org/script?delay=3000'}))</script>";
        assert_complete(&fetch_page(net, body, &[]), &[PRICE]);
    });
}

#[test]
fn fetch_waits_for_websocket_message_while_a_placeholder_shows() {
    network::run_isolated(|net| {
        let script = "<script>new WebSocket('wss://example.org/socket?delay=2500').onmessage =
            (event) => price.textContent = event.data</script>";
        assert_complete(&fetch_page(net, &format!("{PLACEHOLDER}{script}"), &[]), &[PRICE]);
    });
}

#[test]
fn fetch_waits_for_slow_data_after_an_action() {
    network::run_isolated(|net| {
        let body = "<p id=price></p><button onclick=\"fetch('https://example.org/data?delay=3000')
            .then((response) => response.text()).then((text) => price.textContent = text)\">Price</button>";
        let actions = r#"[{"type":"wait","ms":3000}, {"type":"click","selector":"button"}]"#;
        assert_complete(&fetch_page(net, body, &["--actions", actions]), &[PRICE]);
    });
}

#[test]
fn fetch_is_partial_if_data_never_arrives() {
    network::run_isolated(|net| {
        let script = build_fetch_script(&["https://example.org/stalled"]);
        let result = fetch_page(net, &format!("<p id=price></p>{script}"), &[]);
        assert_partial(&result, &["High water", "1 request that could bring text", "--wait-for"]);
    });
}

#[test]
fn fetch_is_partial_if_a_script_is_truncated() {
    network::run_isolated(|net| {
        let result = fetch_page(net, "<script src=https://example.org/truncated></script>", &[]);
        assert_partial(&result, &["High water", "stalled or failed"]);
    });
}

#[test]
fn fetch_is_partial_if_a_script_returns_server_error() {
    network::run_isolated(|net| {
        let result = fetch_page(net, "<script src=/unavailable></script>", &[]);
        assert_partial(&result, &["High water", "stalled or failed"]);
    });
}

#[test]
fn fetch_is_complete_if_a_script_does_not_exist() {
    network::run_isolated(|net| {
        let body = "<script src=/none></script><script src=https://gone.example.net/a></script>";
        assert_complete(&fetch_page(net, body, &[]), &["High water"]);
    });
}

#[test]
fn fetch_aborts_stalled_script_that_blocks_the_parser() {
    network::run_isolated(|net| {
        let body = "<script src=https://example.org/stalled></script><p id=price></p>
            <script>document.write('<script src=https://example.org/script></' + 'script>')</script>";
        assert_partial(&fetch_page(net, body, &[]), &[PRICE, "1 request for scripts"]);
    });
}

#[test]
fn fetch_aborts_stalled_stylesheet_that_blocks_rendering() {
    network::run_isolated(|net| {
        net.start_site("example.org", serve_price);
        let site = net.start_site("example.com", |_| {
            MockResponse::html("<head><link rel=stylesheet href=http://example.org/stalled><script>0</script></head>
                <p style=filter:blur(0.1px)>Checked by its pixels")
        });
        let result = fetch_json(net, &site.http_url("/"), &[]);
        assert_partial(&result, &["Checked by its pixels", "1 style sheet did not load"]);
    });
}

#[test]
fn fetch_announces_missing_stylesheet() {
    network::run_isolated(|net| {
        let body =
            "<link rel=stylesheet href=/none><link rel=stylesheet href=https://gone.example.net/a>";
        let expected =
            "2 style sheets did not load, so this may include text that the page normally hides";
        assert_complete(&fetch_page(net, body, &[]), &[expected]);
    });
}

#[test]
fn fetch_runs_load_listener_despite_stalled_image() {
    network::run_isolated(|net| {
        let body = format!(
            "<img src=https://example.org/stalled><script>addEventListener('load', () => document.body.append('{PRICE}'))</script>"
        );
        assert_complete(&fetch_page(net, &body, &[]), &[PRICE]);
    });
}

fn build_splash_screen(style: &str, script: &str) -> String {
    format!(
        "<div id=splash style='position:fixed;inset:0;background:#123;color:#fff;{style}'>
         Welcome to the harbour office of the northern coast</div><script>{script}</script>"
    )
}

#[test]
fn fetch_waits_for_splash_screen_removal() {
    network::run_isolated(|net| {
        let urls = serve_pages(
            net,
            &[
                &build_splash_screen("", "setTimeout(() => splash.remove(), 6000)"),
                &build_splash_screen(
                    "",
                    "let step = 0; setInterval(() => ++step == 100 && splash.remove(), 50)",
                ),
                &(build_splash_screen("animation:fade 1s 5s forwards", "")
                    + "<style>@keyframes fade{to{visibility:hidden}}</style>"),
            ],
        );
        for url in urls {
            assert_complete(&fetch_json(net, &url, &[]), &["High water"]);
        }
    });
}

#[test]
fn fetch_is_partial_if_splash_screen_stays() {
    network::run_isolated(|net| {
        let urls = serve_pages(
            net,
            &[&build_splash_screen("", "setTimeout(() => splash.remove(), 50000)")],
        );
        assert_partial(&fetch_json(net, &urls[0], &[]), &["splash screen", "--wait-for"]);
    });
}

#[test]
fn fetch_does_not_take_content_for_a_placeholder() {
    network::run_isolated(|net| {
        let body = format!(
            "<div style='position:fixed;inset:0;background:#eee'></div><main style=position:relative>
             <h2>Loading data</h2><a href=/docks>Loading docks</a><p>Loading a ship takes a day.
             <table><tr><td>Loading dock</table><p>Coming soon...<p>Loading capacity: 2 kg
             <p>Please wait 30 minutes before you swim.<p><b>Loading</b> starts at dawn. {}</main>
             <script>setInterval(() => {{}}, 1000); setTimeout(() => {{}}, 30000)</script>",
            "The cranes work in pairs. ".repeat(10)
        );
        assert_complete(&fetch_json(net, &serve_pages(net, &[&body])[0], &[]), &["Loading data"]);
    });
}

#[test]
fn fetch_runs_late_timer_behind_each_form_of_indicator() {
    network::run_isolated(|net| {
        let indicators = [
            "<p id=price>Loading.",
            "<h2 id=price>Loading price</h2>",
            "<p id=price>Loading price data, this may take a few seconds",
            "<p id=price>Checking stock…",
            "<p id=price>正在加载",
            "<p id=price aria-busy=true>Price",
        ];
        let script =
            format!("<script>setTimeout(() => price.textContent = '{PRICE}', 4000)</script>");
        let bodies =
            indicators.map(|indicator| format!("<p>{}{indicator}{script}", "Tide. ".repeat(50)));
        for url in serve_pages(net, &bodies.each_ref().map(String::as_str)) {
            assert_complete(&fetch_json(net, &url, &[]), &[PRICE]);
        }
    });
}

/// Sends `chunk` `count` times, half a second apart, and then `end`.
fn stream_slowly(media_type: &str, chunk: String, count: usize, end: String) -> MockResponse {
    MockResponse::stream(media_type, move |connection| {
        for _ in 0..count {
            connection.write_all(chunk.as_bytes())?;
            connection.flush()?;
            std::thread::sleep(Duration::from_millis(500));
        }
        connection.write_all(end.as_bytes())
    })
}

#[test]
fn fetch_waits_for_body_that_the_page_reads_as_a_stream() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| match request.path.as_str() {
            "/rows" => stream_slowly("application/x-ndjson", "row ".into(), 5, PRICE.into()),
            _ => build_page("<script>fetch('/rows').then(async ({body}) => {
                for await (const text of body.pipeThrough(new TextDecoderStream())) document.body.append(text) })</script>"),
        });
        assert_complete(&fetch_json(net, &site.url("/"), &[]), &[PRICE]);
    });
}

#[test]
fn fetch_waits_for_script_that_is_still_downloading() {
    network::run_isolated(|net| {
        net.start_site("example.org", |_| {
            let end = format!("document.body.append('{PRICE}')");
            stream_slowly("text/javascript", "0;".repeat(20_000), 14, end)
        });
        let urls = serve_pages(net, &["<script src=https://example.org/bundle></script>"]);
        assert_complete(&fetch_json(net, &urls[0], &[]), &[PRICE]);
    });
}

#[test]
fn fetch_reports_failure_despite_success_on_the_same_path() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| {
            match request.get_query_parameter("part").as_deref() {
                Some("price") => MockResponse::text("").status(503),
                Some(_) => MockResponse::text("In stock"),
                None => build_page(&format!(
                    "<p id=price></p>{}",
                    build_fetch_script(&["/a?part=price", "/a?part=stock"])
                )),
            }
        });
        assert_partial(&fetch_json(net, &site.url("/"), &[]), &["In stock", "stalled or failed"]);
    });
}

#[test]
fn fetch_only_announces_failed_third_party_script_on_a_long_page() {
    network::run_isolated(|net| {
        let body = format!(
            "<p>{}<script src=https://example.org/unavailable></script>",
            "Tide. ".repeat(300)
        );
        assert_complete(&fetch_page(net, &body, &[]), &["stalled or failed"]);
    });
}

#[test]
fn fetch_reports_unchecked_text_as_unchecked() {
    network::run_isolated(|net| {
        // Frames past the hundredth are not prepared for the visibility check.
        let frames = "<iframe width=60 height=30></iframe>".repeat(100);
        let body = format!("{frames}<iframe srcdoc='{}'></iframe>", "Tide table. ".repeat(30));
        let result = fetch_json(net, &serve_pages(net, &[&body])[0], &["--timeout", "90"]);
        assert_partial(&result, &["300 characters were withheld unchecked"]);
        assert_content(&result, &[], &["Tide table", "not visible to a person"]);
    });
}
