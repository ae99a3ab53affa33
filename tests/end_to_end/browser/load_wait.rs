use std::thread::sleep;
use std::time::Duration;

use super::{assert_content, build_page, fetch_json, serve_pages};
use crate::support::network::{self, MockResponse};

#[test]
fn fetch_runs_only_timers_within_lookahead() {
    network::run_isolated(|net| {
        let urls = serve_pages(net, &["<script>
            const say = (text) => document.body.append(` ${text} `);
            setTimeout(say, 900, 'soon');
            setTimeout(say, 25000, 'late');
            setTimeout(() => setTimeout(say, 400, 'chained'), 400);
            requestAnimationFrame(() => requestIdleCallback(() => say('idle')));
            let ticks = 0;
            setInterval(() => ++ticks == 5 && say('ticked'), 100);
            new Worker(URL.createObjectURL(new Blob(['postMessage(`worked`)']))).onmessage = (event) => say(event.data);
            </script>"]);
        let result = fetch_json(net, &urls[0], &[]);
        assert_content(&result, &["soon", "chained", "idle", "ticked", "worked"], &["late"]);
        assert_eq!(result["partial"], false);
    });
}

#[test]
fn fetch_waits_only_for_finite_requests() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| match request.path.as_str() {
            "/first" | "/second" => MockResponse::text(format!("from{}", &request.path[1..])).delay(Duration::from_millis(600)),
            "/poll" => MockResponse::text("same"),
            "/events" => MockResponse::stream("text/event-stream", |connection| loop {
                connection.write_all(b"data: streamed\n\n")?;
                connection.flush()?;
                sleep(Duration::from_millis(100));
            }),
            _ => build_page("<p id=news></p><script>
                new EventSource('/events').onmessage = (event) => news.textContent = event.data;
                (function poll() { fetch('/poll').then(() => setTimeout(poll, 50)) })();
                const get = async (path) => document.body.append(` ${await (await fetch(path)).text()} `);
                get('/first').then(() => setTimeout(get, 200, '/second'));
                </script>"),
        });
        let result = fetch_json(net, &site.url("/"), &[]);
        assert_content(&result, &["fromfirst", "fromsecond", "streamed"], &[]);
        assert_eq!(result["partial"], false);
    });
}

#[test]
fn fetch_follows_navigations_to_final_page() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| match request.path.as_str() {
            "/" => MockResponse::redirect("/script"),
            "/script" => build_page("<script>setTimeout(() => location = '/meta', 300)</script>"),
            "/meta" => build_page("<meta http-equiv=refresh content='0; url=/end'>"),
            _ => MockResponse::html("<p>The end of the road").status(410),
        });
        let result = fetch_json(net, &site.url("/"), &[]);
        assert_content(&result, &["The end of the road"], &["High water"]);
        assert_eq!(
            (&result["finalUrl"], &result["statusCode"]),
            (&site.url("/end").into(), &410.into())
        );
    });
}

fn build_navigating_page(url: &str) -> String {
    format!(
        "<script>location = '{url}'</script><p>Stayed<p id=x>secret<script>x.hidden = true</script>"
    )
}

#[test]
fn fetch_returns_previous_page_after_failed_navigation() {
    network::run_isolated(|net| {
        let urls = serve_pages(net, &[&build_navigating_page("https://gone.example.org/")]);
        assert_content(
            &fetch_json(net, &urls[0], &[]),
            &["Stayed", "read without that navigation"],
            &["secret"],
        );
    });
}

#[test]
fn fetch_fails_on_navigation_to_blocked_url() {
    network::run_isolated(|net| {
        let private = net.start_private_site("inside.example.net", |_| build_page(""));
        let urls = serve_pages(net, &[&build_navigating_page(&private.url("/"))]);
        assert_eq!(fetch_json(net, &urls[0], &[])["error"]["code"], "blocked_url");
    });
}

#[test]
fn saved_page_cannot_navigate() {
    network::run_isolated(|net| {
        let saved = net.temp_directory().join("saved.html");
        std::fs::write(&saved, build_navigating_page("https://example.com/")).unwrap();
        assert_content(&fetch_json(net, saved.to_str().unwrap(), &[]), &["Stayed"], &["secret"]);
    });
}

#[test]
fn fetch_waits_longer_for_blank_page() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |_| build_page("<html style=opacity:0><script>setTimeout(() => document.documentElement.style = '', 4000)</script>"));
        assert_content(&fetch_json(net, &site.url("/"), &[]), &["High water"], &[]);
    });
}

#[test]
fn fetch_ignores_endlessly_retried_image() {
    network::run_isolated(|net| {
        let script = "<img src=https://gone.example.org/a onerror='this.src = `https://gone.example.org/a?${++tries}`; if (tries > 1500) document.body.append(`exhausted`)'><script>tries = 0</script>";
        assert_content(
            &fetch_json(net, &serve_pages(net, &[script])[0], &[]),
            &["High water"],
            &["exhausted"],
        );
    });
}

const LATE_ELEMENT: &str =
    "<script>setTimeout(() => document.body.innerHTML += '<p id=late>Arrived', 3000)</script>";

#[test]
fn wait_for_waits_for_late_element() {
    network::run_isolated(|net| {
        let urls = serve_pages(net, &[LATE_ELEMENT]);
        assert_content(&fetch_json(net, &urls[0], &["--wait-for", "#late"]), &["Arrived"], &[]);
    });
}

#[test]
fn wait_for_reports_selector_that_never_matches() {
    network::run_isolated(|net| {
        let urls = serve_pages(net, &[LATE_ELEMENT]);
        let result = fetch_json(net, &urls[0], &["--wait-for", "#never", "--timeout", "12"]);
        assert_content(&result, &["High water", "Nothing matched"], &[]);
        assert_eq!(result["partial"], true);
    });
}

#[test]
fn wait_for_rejects_invalid_selector() {
    network::run_isolated(|net| {
        let urls = serve_pages(net, &[LATE_ELEMENT]);
        assert_eq!(
            fetch_json(net, &urls[0], &["--wait-for", "p["])["error"]["code"],
            "invalid_argument"
        );
    });
}

#[test]
fn selector_returns_only_visible_matches() {
    network::run_isolated(|net| {
        let urls = serve_pages(
            net,
            &[
                "<div class=a>First <i hidden>secret</i></div><p>Between</p><div class=a>Second</div><div class=a hidden>third</div>",
            ],
        );
        assert_content(
            &fetch_json(net, &urls[0], &["--selector", ".a"]),
            &["First\n\nSecond"],
            &["High water", "Between", "secret", "third"],
        );
        assert_eq!(fetch_json(net, &urls[0], &["--selector", ".b"])["error"]["code"], "no_match");
        assert_eq!(
            fetch_json(net, &urls[0], &["--selector", "')"])["error"]["code"],
            "invalid_argument"
        );
    });
}

#[test]
fn fetch_reads_all_rows_of_virtual_list() {
    network::run_isolated(|net| {
        let urls = serve_pages(net, &[
            "<div id=box style='height:300px;overflow:auto'><div id=list style='height:4500px;position:relative'></div></div><script>
             const rows = Array.from({length: 12}, () => list.appendChild(document.createElement('div')));
             (box.onscroll = () => rows.forEach((row, at) => {
               const number = Math.min(138, Math.floor(box.scrollTop / 30)) + at;
               row.style = `position:absolute;top:${number * 30}px`;
               row.textContent = `Row ${number}.`;
             }))();</script>",
        ]);
        let rows: Vec<_> = (0..150).map(|number| format!("Row {number}.")).collect();
        assert_content(
            &fetch_json(net, &urls[0], &[]),
            &[&format!("day.\n\n{}\n<<<", rows.join("\n\n"))],
            &[],
        );
    });
}

#[test]
fn fetch_truncates_infinite_scroll() {
    network::run_isolated(|net| {
        let urls = serve_pages(net, &[
            "<script>let count = 0;
             const more = () => document.body.insertAdjacentHTML('beforeend', `<p style=height:900px>Post ${count++}.`);
             more(); onscroll = () => scrollY + innerHeight > document.body.scrollHeight - 50 && more();</script>",
        ]);
        assert_content(
            &fetch_json(net, &urls[0], &[]),
            &["Post 0.", "Post 5.", "only its start was read"],
            &[],
        );
    });
}
