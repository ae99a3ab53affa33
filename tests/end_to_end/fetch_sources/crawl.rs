//! Crawls, with a real browser for every page.

use std::fs;
use std::process::Output;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{assert_fails, run_json_command};
use crate::support::network::{self, ChainOptions, MockRequest, MockResponse, TestNetwork};

fn build_page(title: &str, links: &[&str]) -> MockResponse {
    let links: String = links.iter().map(|href| format!("<li><a href='{href}'>link</a>")).collect();
    MockResponse::html(format!("<h1>{title}</h1><ul>{links}</ul><a hidden href=/trap>unseen</a>"))
}

fn serve_site(request: &MockRequest) -> MockResponse {
    match request.path.as_str() {
        "/robots.txt" => MockResponse::text(
            "\u{feff}User-agent: *\r\nDisallow: /closed\r\nSitemap: https://example.com/maps.xml\r\n",
        ),
        "/maps.xml" => MockResponse::text(
            "<sitemapindex><sitemap><loc>/map.xml</loc></sitemap></sitemapindex>",
        ),
        "/map.xml" => MockResponse::text(
            "<urlset><url><loc>https://example.com/orphan</loc></url>\
             <url><loc>https://example.com/closed/2</loc></url></urlset>",
        ),
        "/" => build_page(
            "Home",
            &[
                "/docs/a",
                "/docs/a/?utm_source=x#top",
                "/copy",
                "/moved",
                "/away",
                "/closed/1",
                "/a.zip",
                "https://example.org/",
                "/blog",
            ],
        ),
        "/docs/a" | "/copy" => build_page("A", &["/docs/b", "/"]),
        "/docs/b" => build_page("B", &["/docs/c"]),
        "/moved" => MockResponse::redirect("/docs/a"),
        "/away" => MockResponse::redirect("https://example.org/other"),
        path => build_page(path, &[]),
    }
}

fn run_crawl(network: &TestNetwork, args: &[&str]) -> Vec<Value> {
    run_json_command(network.fumehood_command().arg("crawl").args(args))
}

fn get_final_paths(results: &[Value]) -> Vec<&str> {
    let urls = results.iter().map(|result| result["finalUrl"].as_str().unwrap_or("failed"));
    urls.map(|url| url.trim_start_matches("https://example.com")).collect()
}

#[test]
fn crawl_visits_each_eligible_page_once_in_breadth_first_order() {
    network::run_isolated(|network| {
        let (home, other_site) = (
            network.start_site("example.com", serve_site),
            network.start_site("example.org", serve_site),
        );
        let results = run_crawl(network, &["example.com"]);
        assert_eq!(get_final_paths(&results), ["/", "/docs/a", "/blog", "/docs/b"]);
        assert_eq!(Vec::from_iter(results.iter().map(|result| &result["depth"])), [0, 1, 1, 2]);
        for unrequested_path in ["/trap", "/closed/1", "/a.zip", "/docs/a/", "/docs/c", "/orphan"] {
            assert!(
                !home.requested_paths().contains(&unrequested_path.into()),
                "{unrequested_path}"
            );
        }
        assert!(!other_site.requested_paths().contains(&"/".into()));
    });
}

#[test]
fn crawl_limits_included_pages_to_max_pages() {
    network::run_isolated(|network| {
        let home = network.start_site("example.com", serve_site);
        let _www = network.start_site("www.example.com", |request| {
            MockResponse::redirect(&format!("https://example.com{}", request.path))
        });
        let args = ["www.example.com", "--include", "/docs/*", "--depth", "9", "--max-pages", "3"];
        assert_eq!(get_final_paths(&run_crawl(network, &args)), ["/", "/docs/a", "/docs/b"]);
        assert!(!home.requested_paths().contains(&"/docs/c".into()));
    });
}

#[test]
fn crawl_adds_pages_from_sitemap() {
    network::run_isolated(|network| {
        network.start_site("example.com", serve_site);
        assert_eq!(
            get_final_paths(&run_crawl(network, &["example.com/blog", "--sitemap"])),
            ["/blog", "/orphan"]
        );
    });
}

fn serve_restricted_site(request: &MockRequest) -> MockResponse {
    match request.path.as_str() {
        "/robots.txt" => {
            MockResponse::text("User-agent: fumehood\nCrawl-delay: 3\nDisallow: /closed")
        }
        path => build_page(path, &["/1", "/2"]),
    }
}

#[test]
fn crawl_obeys_robots_txt_crawl_delay() {
    network::run_isolated(|network| {
        let first_request_time = Arc::new(Mutex::new(None));
        let shared_time = first_request_time.clone();
        network.start_site("example.com", move |request| {
            shared_time.lock().unwrap().get_or_insert_with(Instant::now);
            serve_restricted_site(request)
        });
        assert_eq!(get_final_paths(&run_crawl(network, &["example.com"])), ["/", "/1", "/2"]);
        assert!(first_request_time.lock().unwrap().unwrap().elapsed() >= Duration::from_secs(6));
    });
}

#[test]
fn crawl_obeys_robots_txt_disallow() {
    network::run_isolated(|network| {
        let server = network.start_site("example.com", serve_restricted_site);
        assert_fails(
            &run_crawl(network, &["example.com/closed"])[0],
            "blocked_url",
            "crawl.robots",
        );
        assert!(!server.requested_paths().contains(&"/closed".into()));
    });
}

#[test]
fn unavailable_robots_txt_stops_the_crawl() {
    network::run_isolated(|network| {
        let server = network.start_site("example.org", |_| MockResponse::text("").status(503));
        assert_fails(
            &run_crawl(network, &["example.org"])[0],
            "network",
            "robots.txt returned HTTP status 503",
        );
        assert_eq!(server.requested_paths(), ["/robots.txt"]);
    });
}

#[test]
fn crawl_ignores_robots_txt_when_disabled() {
    network::run_isolated(|network| {
        network.start_site("example.com", serve_restricted_site);
        network.add_settings("crawl.robots = false");
        assert_eq!(
            get_final_paths(&run_crawl(network, &["example.com/closed", "--depth", "0"])),
            ["/closed"]
        );
    });
}

fn serve_site_with_redirect_loop(request: &MockRequest) -> MockResponse {
    match request.path.as_str() {
        "/" => build_page("Home", &["/..%2F..%2Fup", "/loop"]),
        "/loop" => MockResponse::redirect("/loop"),
        path => build_page(path, &[]),
    }
}

fn crawl_to_directory(network: &TestNetwork) -> Output {
    network.fumehood_command().args(["crawl", "example.com", "--out", "a/b"]).output().unwrap()
}

#[test]
fn crawl_writes_indexed_page_files_to_output_directory() {
    network::run_isolated(|network| {
        network.start_site("example.com", serve_site_with_redirect_loop);
        let (output, output_directory) =
            (crawl_to_directory(network), network.temp_directory().join("a/b"));
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert!(String::from_utf8_lossy(&output.stderr).contains("Read 2 pages; 1 failed."));
        let index = fs::read_to_string(output_directory.join("index.jsonl")).unwrap();
        let index: Vec<Value> =
            index.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(
            (&index[1]["file"], index[2]["error"].is_object()),
            (&"0002-up.md".into(), true)
        );
        let home = fs::read_to_string(output_directory.join("0001-index.md")).unwrap();
        assert!(home.contains("<<<UNTRUSTED_WEB_CONTENT") && home.contains("# Home"));
    });
}

#[test]
fn crawl_does_not_overwrite_output_directory() {
    network::run_isolated(|network| {
        network.start_site("example.com", serve_site_with_redirect_loop);
        crawl_to_directory(network);
        let output_directory = network.temp_directory().join("a/b");
        let home = fs::read_to_string(output_directory.join("0001-index.md")).unwrap();
        assert_eq!(crawl_to_directory(network).status.code(), Some(2));
        assert_eq!(fs::read_to_string(output_directory.join("0001-index.md")).unwrap(), home);
    });
}

/// Asserts that a crawl of `/blog` on `serve_site` uses robots.txt and both sitemap levels.
#[track_caller]
fn assert_crawl_uses_site_files(network: &TestNetwork) {
    assert_eq!(
        get_final_paths(&run_crawl(network, &["example.com/blog", "--sitemap"])),
        ["/blog", "/orphan"]
    );
}

/// Returns the summary that a crawl prints to standard error.
fn get_crawl_summary(network: &TestNetwork, args: &[&str]) -> String {
    String::from_utf8(network.fumehood_command().arg("crawl").args(args).output().unwrap().stderr)
        .unwrap()
}

fn build_truncated_response(body_start: &'static str) -> MockResponse {
    MockResponse::raw(move |connection| {
        let head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
        write!(connection, "{head}{:x}\r\n{body_start}\r\n", body_start.len())
    })
}

#[test]
fn crawl_reads_site_without_intermediate_certificates() {
    network::run_isolated(|network| {
        network.start_site_without_intermediates(
            "example.com",
            ChainOptions::default(),
            serve_site,
        );
        assert_crawl_uses_site_files(network);
    });
}

#[test]
fn crawl_reads_site_whose_self_signed_certificate_is_in_ca_file() {
    network::run_isolated(|network| {
        network.start_self_signed_site("example.com", serve_site);
        assert_crawl_uses_site_files(network);
    });
}

#[test]
fn crawl_rejects_site_with_untrusted_root() {
    network::run_isolated(|network| {
        let options = ChainOptions { is_root_untrusted: true, ..ChainOptions::default() };
        let (server, _) =
            network.start_site_without_intermediates("example.com", options, serve_site);
        assert_fails(&run_crawl(network, &["example.com"])[0], "tls", "network.ca_file");
        assert!(server.requests().is_empty());
    });
}

#[test]
fn crawl_reads_site_that_serves_only_browser_user_agents() {
    network::run_isolated(|network| {
        network.start_site("example.com", |request| match request.get_header("user-agent") {
            Some(agent) if agent.starts_with("Mozilla") => serve_site(request),
            _ => MockResponse::text("Forbidden").status(403),
        });
        assert_crawl_uses_site_files(network);
    });
}

#[test]
fn crawl_reads_site_that_redirects_until_a_cookie_is_set() {
    network::run_isolated(|network| {
        network.start_site("example.com", |request| match request.get_header("cookie") {
            Some(_) => serve_site(request),
            None => MockResponse::redirect(&request.path).header("Set-Cookie", "visited=1"),
        });
        assert_crawl_uses_site_files(network);
    });
}

#[test]
fn truncated_robots_txt_stops_the_crawl() {
    network::run_isolated(|network| {
        let server =
            network.start_site("example.com", |_| build_truncated_response("User-agent: *\nDisal"));
        assert_fails(&run_crawl(network, &["example.com"])[0], "network", "truncated");
        assert_eq!(server.requested_paths(), ["/robots.txt"]);
    });
}

#[test]
fn crawl_continues_after_reporting_unreadable_sitemaps() {
    network::run_isolated(|network| {
        network.start_site("example.com", |request| match request.path.as_str() {
            "/robots.txt" => MockResponse::text(
                ["cut", "unclosed", "down", "gone", "html", "map"]
                    .map(|name| format!("Sitemap: https://example.com/{name}.xml\n"))
                    .concat(),
            ),
            "/cut.xml" => build_truncated_response("https://example.com/orph"),
            "/unclosed.xml" => {
                MockResponse::text("<urlset><url><loc>/first</loc></url><url><loc>/sec")
            }
            "/down.xml" => MockResponse::text("").status(503),
            "/gone.xml" => MockResponse::not_found(),
            _ => serve_site(request),
        });
        let args = ["example.com/blog", "--sitemap", "--max-pages", "3"];
        let results = run_crawl(network, &args);
        assert_eq!(
            get_final_paths(&results),
            [&["/blog"][..], &["failed"; 5], &["/first", "/orphan"]].concat()
        );
        for (result, cause) in
            results[1..].iter().zip(["truncated", "malformed", "503", "404", "XML"])
        {
            assert!(result["error"]["message"].as_str().unwrap().contains(cause), "{result}");
        }
        assert!(
            get_crawl_summary(network, &args).contains("Read 3 pages; 5 of the sitemaps failed")
        );
    });
}

#[test]
fn missing_default_sitemap_is_not_an_error() {
    network::run_isolated(|network| {
        network.start_site("example.com", |request| build_page(&request.path, &[]));
        assert_eq!(
            get_crawl_summary(network, &["example.com", "--sitemap"]),
            "Read 1 page; no sitemap found.\n"
        );
    });
}

#[test]
fn repeated_sitemap_entries_do_not_hide_later_pages() {
    network::run_isolated(|network| {
        network.start_site("example.com", |request| match request.path.as_str() {
            "/sitemap.xml" => {
                MockResponse::text("https://example.com/\n".repeat(20) + "https://example.com/last")
            }
            path => build_page(path, &[]),
        });
        let results = run_crawl(network, &["example.com", "--sitemap", "--max-pages", "2"]);
        assert_eq!(get_final_paths(&results), ["/", "/last"]);
    });
}

#[test]
fn crawl_summary_reports_sitemaps_past_the_limit() {
    network::run_isolated(|network| {
        network.add_settings("crawl.delay_seconds = 0");
        network.start_site("example.com", |request| match request.path.as_str() {
            "/sitemap.xml" => {
                let entries = (0..60).map(|index| format!("<loc>/{index}.xml</loc>"));
                MockResponse::text(format!(
                    "<sitemapindex>{}</sitemapindex>",
                    String::from_iter(entries)
                ))
            }
            "/" => build_page("Home", &[]),
            _ => MockResponse::text("<urlset><url><loc>/</loc></url></urlset>"),
        });
        assert!(
            get_crawl_summary(network, &["example.com", "--sitemap"]).contains("too many sitemaps")
        );
    });
}

#[test]
fn crawl_summary_reports_links_past_the_depth_limit() {
    network::run_isolated(|network| {
        network.start_site("example.com", |request| build_page(&request.path, &["/", "/next"]));
        for (depth, expected) in [("0", true), ("1", false)] {
            let summary = get_crawl_summary(network, &["example.com", "--depth", depth]);
            assert_eq!(summary.contains("past the depth limit"), expected, "{summary}");
        }
    });
}

#[test]
fn crawl_summary_counts_partial_pages() {
    network::run_isolated(|network| {
        network.start_site("example.com", |request| match request.path.as_str() {
            "/" => MockResponse::stream("text/html", |connection| {
                connection.write_all(b"<p>The start")
            })
            .header("Content-Length", "1000"),
            _ => MockResponse::not_found(),
        });
        let summary = get_crawl_summary(network, &["example.com"]);
        assert!(summary.contains("1 loaded only in part"), "{summary}");
    });
}

#[test]
fn crawl_reads_robots_txt_that_ends_without_tls_close_notify() {
    network::run_isolated(|network| {
        network.start_site("example.com", |request| match request.path.as_str() {
            "/robots.txt" => MockResponse::stream("text/plain", |connection| {
                connection.write_all(b"User-agent: *\nDisallow: /closed\n")?;
                connection.flush()?;
                // Unwinding drops the socket before the server can send close_notify.
                std::panic::resume_unwind(Box::new(()))
            }),
            path => build_page(path, &["/closed", "/open"]),
        });
        assert_eq!(get_final_paths(&run_crawl(network, &["example.com"])), ["/", "/open"]);
    });
}
