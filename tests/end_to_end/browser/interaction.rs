use super::{assert_complete, assert_content, build_page, fetch_json, serve_pages};
use crate::support::network::{self, MockResponse};

#[test]
fn fetch_performs_actions_before_capture() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| match request.get_query_parameter("q") {
            Some(query) => MockResponse::html(format!("<p>Asked {query} of {} {}", request.get_query_parameter("port").unwrap(), request.get_query_parameter("all").unwrap())),
            None => build_page("<form><input name=q value=old><select name=port><option>Dover<option>Calais</select><input type=checkbox name=all></form>"),
        });
        let actions = r#"[{"type":"fill","selector":"select","value":"Calais"}, {"type":"click","selector":"[name=all]"},
            {"type":"fill","selector":"[name=q]","value":"neap 'tides'"}, {"type":"press","key":"enter"}]"#;
        assert_content(
            &fetch_json(net, &site.url("/"), &["--actions", actions]),
            &["Asked neap 'tides' of Calais on"],
            &[],
        );
        for (actions, code) in [
            (r##"[{"type":"click","selector":"#none"}]"##, "no_match"),
            (r#"[{"type":"fill","selector":"p","value":"x"}]"#, "no_match"),
            (r#"[{"type":"press","key":"Hyper"}]"#, "invalid_argument"),
        ] {
            assert_eq!(
                fetch_json(net, &site.url("/"), &["--actions", actions])["error"]["code"],
                code,
                "{actions}"
            );
        }
    });
}

const TABS: &str = "<div role=tablist><button role=tab aria-selected=true>One</button>
            <button role=tab onclick='if (event.isTrusted) one.hidden = !(two.hidden = false)'>Two</button></div>
            <p id=one>First panel</p><p id=two hidden>Second panel <span style=color:#fff>secret</span></p><p hidden>orphan</p><p>After";

#[test]
fn fetch_reports_count_of_collapsed_sections() {
    network::run_isolated(|net| {
        let urls = serve_pages(net, &[TABS]);
        assert_content(
            &fetch_json(net, &urls[0], &[]),
            &["First panel", "1 tab, accordion or slide"],
            &["Second panel"],
        );
    });
}

#[test]
fn expand_returns_only_visible_text_of_sections() {
    network::run_isolated(|net| {
        let urls = serve_pages(net, &[TABS]);
        assert_content(
            &fetch_json(net, &urls[0], &["--expand"]),
            &["First panel\n\nSecond panel\n\nAfter"],
            &["secret", "orphan", "slide"],
        );
    });
}

fn build_overlay_page(button: &str) -> String {
    format!("<body style=overflow:hidden><p style=margin-top:2000px>Far below</p>
                <div id=wall role=dialog aria-modal=true style='position:fixed;inset:0;background:#fff'>We use cookies {button}</div>")
}

#[test]
fn fetch_dismisses_overlay_with_working_close_button() {
    network::run_isolated(|net| {
        let button = "<button onclick='wall.remove(); document.body.style=``'>Reject all</button>";
        let urls = serve_pages(net, &[&build_overlay_page(button)]);
        assert_content(&fetch_json(net, &urls[0], &[]), &["High water", "Far below"], &[]);
    });
}

#[test]
fn fetch_omits_text_under_undismissable_overlay() {
    network::run_isolated(|net| {
        let urls = serve_pages(
            net,
            &[&build_overlay_page("<button>Close</button>"), &build_overlay_page("")],
        );
        for url in &urls {
            assert_content(
                &fetch_json(net, url, &[]),
                &["We use cookies"],
                &["High water", "Far below"],
            );
        }
    });
}

#[test]
fn fetch_checks_visibility_in_cross_site_frame() {
    network::run_isolated(|net| {
        let other = net.start_site("example.org", |request| {
            let name = &request.path[1..];
            MockResponse::html(format!("<p>plain-{name} <span style=color:#fff>white-{name}</span><p style='margin-top:900px;filter:invert(0.2)'>far-{name}"))
        });
        let frame = |name: &str, style: &str| {
            format!("<iframe src={} style='{style}'></iframe>", other.url(&format!("/{name}")))
        };
        let urls = serve_pages(
            net,
            &[&[
                frame("shown", "margin-top:1500px"),
                frame("faded", "opacity:0"),
                frame("shrunk", "scale:0.1"),
            ]
            .concat()],
        );
        assert_content(
            &fetch_json(net, &urls[0], &[]),
            &["plain-shown", "far-shown"],
            &["white-", "-faded", "-shrunk"],
        );
    });
}

#[test]
fn clicks_do_not_count_as_redirects() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| {
            let number: usize = request.path[1..].parse().unwrap_or(0);
            build_page(&format!("<p>Page {number}.</p><a href=/{}>next</a>", number + 1))
        });
        let actions = format!("[{}]", [r#"{"type":"click","selector":"a"}"#; 14].join(","));
        let result = fetch_json(net, &site.url("/0"), &["--actions", &actions, "--timeout", "90"]);
        assert_complete(&result, &["Page 14."]);
    });
}

#[test]
fn value_that_changes_between_captures_is_read_once() {
    network::run_isolated(|net| {
        let total = "<p>Total: <span id=total>10</span> euros</p>";
        let urls = serve_pages(
            net,
            &[
                &format!(
                    "{total}<div id=box style='position:fixed;inset:0;background:#fff'>Subscribe
                <button onclick=\"box.remove(); total.textContent = 12\">Close</button></div>"
                ),
                &format!(
                    "{total}<button aria-expanded=false onclick=\"total.innerHTML = '<i>12</i>'\">More</button>"
                ),
            ],
        );
        assert_content(&fetch_json(net, &urls[0], &[]), &["Total: 12 euros"], &[]);
        assert_content(&fetch_json(net, &urls[1], &["--expand"]), &["Total: *12* euros"], &[]);
    });
}
