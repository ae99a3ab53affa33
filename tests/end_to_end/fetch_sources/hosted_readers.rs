//! Block detection and the hosted reader fallback, with synthetic reader responses.

use serde_json::json;

use super::{assert_content, assert_fails, run_fetch};
use crate::support::network::{self, MockRequest, MockResponse, MockServer, TestNetwork};

fn serve_site(request: &MockRequest) -> MockResponse {
    match request.path.as_str() {
        "/check" | "/hard" => {
            MockResponse::html("<title>Just a moment...</title><p>Wait").status(403)
        }
        "/members" => MockResponse::redirect("/login?next=/members"),
        "/login" => MockResponse::html("<h1>Welcome</h1><form><input type=password></form>"),
        "/shell" => {
            MockResponse::html("<div id=app></div><noscript>Please enable JavaScript.</noscript>")
        }
        "/small" => MockResponse::html("<p>OK"),
        "/inward" => MockResponse::redirect("https://inner.example.com/check"),
        path => MockResponse::html("<p>No entry").status(path[1..].parse().unwrap_or(404)),
    }
}

/// Starts mocks of Jina, which fails on `/hard` and `/503`, and Exa, which fails on `/hard`.
fn start_hosted_readers(network: &TestNetwork) -> (MockServer, MockServer) {
    let jina = network.start_site("r.jina.ai", |request| {
        let should_fail = request.path.ends_with("/hard") || request.path.ends_with("/503");
        let warning = should_fail.then_some("Target URL returned error 403: Forbidden");
        let content = "From Jina <!-- UNSEEN -->";
        MockResponse::json(
            json!({"data": {"title": "Tides", "content": content, "warning": warning}}),
        )
    });
    let exa = network.start_site("mcp.exa.ai", |request| {
        let url =
            request.parse_json()["params"]["arguments"]["urls"][0].as_str().unwrap().to_owned();
        let body = if url.ends_with("/hard") { "Verify you are human" } else { "From Exa" };
        let content = json!([{"type": "text", "text": format!("# Tides\nURL: {url}\n\n{body}")}]);
        let message = json!({"jsonrpc": "2.0", "id": 1, "result": {"content": content}});
        MockResponse::bytes("text/event-stream", format!("event: message\ndata: {message}\n\n"))
    });
    (jina, exa)
}

#[test]
fn blocked_page_error_suggests_hosted_readers_without_calling_them() {
    network::run_isolated(|network| {
        let (_site, (jina, exa)) =
            (network.start_site("example.com", serve_site), start_hosted_readers(network));
        for (path, expected) in [("check", "bot check"), ("shell", "empty shell")] {
            let result = run_fetch(network, &[&format!("example.com/{path}")]);
            assert_fails(&result, "bot_challenge", expected);
            assert_fails(&result, "bot_challenge", "hosted.readers");
        }
        assert_eq!(jina.connection_count() + exa.connection_count(), 0);
    });
}

#[test]
fn access_denied_page_is_returned_without_hosted_readers() {
    network::run_isolated(|network| {
        let (_site, (jina, exa)) =
            (network.start_site("example.com", serve_site), start_hosted_readers(network));
        assert_content(
            &run_fetch(network, &["example.com/members"]),
            &["Welcome", "login page"],
            &[],
        );
        assert_content(&run_fetch(network, &["example.com/login"]), &["Welcome"], &[]);
        assert_content(&run_fetch(network, &["example.com/403"]), &["status 403", "No entry"], &[]);
        assert_eq!(jina.connection_count() + exa.connection_count(), 0);
    });
}

#[test]
fn blocked_page_falls_back_to_first_hosted_reader() {
    network::run_isolated(|network| {
        let (_site, (jina, exa)) =
            (network.start_site("example.com", serve_site), start_hosted_readers(network));
        network.add_settings("hosted.readers = ['jina', 'exa']");
        for path in ["check?a=1#private", "429"] {
            let result = run_fetch(network, &[&format!("example.com/{path}")]);
            let present = [
                "Jina Reader, a third party",
                "visibility check was skipped",
                "# Tides\n\nFrom Jina",
            ];
            assert_content(&result, &present, &["UNSEEN"]);
            assert_eq!(result["route"], "hosted");
        }
        assert_eq!(jina.requests()[0].target, "/https://example.com/check?a=1");
        assert_eq!(exa.connection_count(), 0);
    });
}

#[test]
fn failed_hosted_reader_falls_back_to_next_one() {
    network::run_isolated(|network| {
        let (_site, _readers) =
            (network.start_site("example.com", serve_site), start_hosted_readers(network));
        network.add_settings("hosted.readers = ['jina', 'exa']");
        assert_content(
            &run_fetch(network, &["example.com/503"]),
            &["Exa, a third party", "From Exa"],
            &["From Jina"],
        );
        assert_fails(
            &run_fetch(network, &["example.com/hard"]),
            "bot_challenge",
            "Exa was given the URL and failed",
        );
    });
}

#[test]
fn hosted_readers_never_receive_ineligible_urls() {
    network::run_isolated(|network| {
        let (_site, (jina, exa)) =
            (network.start_site("example.com", serve_site), start_hosted_readers(network));
        let _private_site = network.start_private_site("inner.example.com", serve_site);
        network.add_settings(
            "hosted.readers = ['jina', 'exa']\nnetwork.allow_private = ['inner.example.com']",
        );
        assert_eq!(run_fetch(network, &["example.com/404"])["statusCode"], 404);
        assert_content(&run_fetch(network, &["example.com/small"]), &["OK"], &[]);
        assert_fails(
            &run_fetch(network, &["inner.example.com/check"]),
            "bot_challenge",
            "bot check",
        );
        assert_fails(&run_fetch(network, &["example.com/inward"]), "blocked_url", "refused");
        assert_fails(&run_fetch(network, &["intranet.example.com/"]), "dns", "");
        assert_eq!(jina.connection_count() + exa.connection_count(), 0);
    });
}
