//! A site sees an ordinary desktop browser.

use super::{assert_content, build_page, fetch_json, serve_pages};
use crate::support::network::{self, MockResponse};

const REPORT_SCRIPT: &str =
    "navigator.userAgentData.getHighEntropyValues(['fullVersionList']).then((hints) =>
    fetch('/report', {method: 'POST', body: navigator.userAgent + JSON.stringify(hints)}));";

#[test]
fn no_header_or_script_names_a_headless_browser() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| match request.path.as_str() {
            "/" => build_page(&format!(
                "<script>{REPORT_SCRIPT} new Worker('/dedicated'); new SharedWorker('/shared');
                navigator.serviceWorker.register('/service')</script>"
            ))
            .header("Accept-CH", "Sec-CH-UA-Full-Version-List"),
            _ => MockResponse::bytes("text/javascript", REPORT_SCRIPT),
        });
        fetch_json(net, &site.url("/"), &["--actions", r#"[{"type":"wait","ms":3000}]"#]);
        let requests = site.requests();
        assert_eq!(site.requested_paths().iter().filter(|path| *path == "/report").count(), 4);
        assert!(
            requests
                .iter()
                .any(|request| request.get_header("sec-ch-ua-full-version-list").is_some())
        );
        for request in requests {
            let text = format!("{:?} {}", request.headers, String::from_utf8_lossy(&request.body));
            assert!(
                text.contains("Chrome/") && !text.contains("Headless"),
                "{}: {text}",
                request.path
            );
        }
    });
}

#[test]
fn media_queries_report_a_mouse() {
    network::run_isolated(|net| {
        let body = "<style>.mouse{display:none} @media (hover:hover) and (pointer:fine) and (any-hover:hover) {
            .mouse{display:block} .touch{display:none} }</style><p class=mouse>Click here<p class=touch>Tap here";
        assert_content(
            &fetch_json(net, &serve_pages(net, &[body])[0], &[]),
            &["Click here"],
            &["Tap here"],
        );
    });
}
