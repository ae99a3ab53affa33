//! Interaction that the caller did not request changes no state on the site.

use super::{assert_complete, assert_content, build_page, fetch_json};
use crate::support::network::{self, MockResponse, MockServer, TestNetwork};

/// Each sends a request to a path under `/change`.
const UNSAFE_REQUESTS: &str =
    "fetch('/change/post', {method: 'POST'}); navigator.sendBeacon('/change/beacon');
    setTimeout(() => fetch('/change/deferred', {method: 'DELETE'}), 500); worker.postMessage(1);
    new WebSocket('wss://example.com/change/new-socket'); socket.send('change'); order.submit();";
const GET_REQUESTS: &str = "fetch('/change/get'); new Image().src = '/change/image';";

/// Serves a page with `body`, and with the socket, worker and form that `UNSAFE_REQUESTS` uses.
fn serve_page(net: &TestNetwork, body: String) -> MockServer {
    net.start_site("example.com", move |request| match request.path.as_str() {
        "/" => build_page(&format!("{body}<form id=order method=post action=/change/form></form><script>
            socket = new WebSocket('wss://example.com/socket');
            socket.onmessage = (event) => event.data == 'change' && fetch('/change/echoed');
            worker = new Worker('/worker')</script>")),
        "/socket" => MockResponse::websocket(request, "hello"),
        "/worker" => MockResponse::bytes("text/javascript", "onmessage = () => {
            fetch('/change/worker', {method: 'PUT'}); new WebSocket('wss://example.com/change/worker-socket') }"),
        _ => MockResponse::text("Loaded later"),
    })
}

fn build_dialog(text: &str, label: &str, script: &str) -> String {
    format!(
        "<div id=box role=dialog style='position:fixed;inset:0;background:#fff'>{text}
         <button id=button onclick=\"box.remove(); {script}\">{label}</button></div>"
    )
}

fn list_changes(site: &MockServer) -> Vec<String> {
    site.requested_paths().into_iter().filter(|path| path.starts_with("/change")).collect()
}

#[test]
fn requested_click_sends_every_kind_of_request() {
    network::run_isolated(|net| {
        let script =
            UNSAFE_REQUESTS.replace("order.submit()", "setTimeout(() => order.submit(), 900)");
        let site = serve_page(net, build_dialog("Release 12", "Reject", &(script + GET_REQUESTS)));
        fetch_json(
            net,
            &site.url("/"),
            &["--actions", r##"[{"type":"click","selector":"#button"}]"##],
        );
        assert_eq!(list_changes(&site).len(), 10, "{:?}", list_changes(&site));
    });
}

#[test]
fn fetch_does_not_answer_a_question() {
    network::run_isolated(|net| {
        let dialogs = build_dialog("Approve release 12", "Reject", "document.write('Rejected')")
            .replace("</div>", "<p>Unsubscribe from all mail?</p><button onclick=\"document.write('Gone')\">OK</button></div>");
        let result = fetch_json(net, &serve_page(net, dialogs).url("/"), &[]);
        assert_content(&result, &["Approve release 12"], &["Rejected", "Gone"]);
    });
}

#[test]
fn closing_a_dialog_sends_no_request() {
    network::run_isolated(|net| {
        let script = format!("{UNSAFE_REQUESTS}{GET_REQUESTS}");
        let site = serve_page(net, build_dialog("You will be unsubscribed.", "OK", &script));
        assert_content(&fetch_json(net, &site.url("/"), &[]), &["High water", "went unsent"], &[]);
        assert_eq!(list_changes(&site), [""; 0]);
    });
}

#[test]
fn pressing_escape_sends_no_request() {
    network::run_isolated(|net| {
        let script = format!(
            "<script>onkeydown = () => {{ box.remove(); {UNSAFE_REQUESTS}{GET_REQUESTS} }}</script>"
        );
        let site = serve_page(net, build_dialog("Release 12", "Approve", "") + &script);
        assert_content(&fetch_json(net, &site.url("/"), &[]), &["High water"], &[]);
        assert_eq!(list_changes(&site), [""; 0]);
    });
}

const LOAD_LATER: &str = "fetch('/later').then((response) => response.text()).then((text) => document.body.append(text));";

#[test]
fn answering_a_cookie_banner_sends_only_safe_requests() {
    network::run_isolated(|net| {
        let script = format!("{UNSAFE_REQUESTS}{LOAD_LATER}");
        let site = serve_page(net, build_dialog("We use cookies.", "Reject all", &script));
        assert_content(&fetch_json(net, &site.url("/"), &[]), &["High water", "Loaded later"], &[]);
        assert_eq!(list_changes(&site), [""; 0]);
    });
}

#[test]
fn expand_sends_only_safe_requests() {
    network::run_isolated(|net| {
        let script = format!(
            "{UNSAFE_REQUESTS}{LOAD_LATER} setTimeout(() => location = '/change/page', 900)"
        );
        let site = serve_page(
            net,
            format!("<button aria-expanded=false onclick=\"{script}\">Details</button>"),
        );
        assert_content(
            &fetch_json(net, &site.url("/"), &["--expand"]),
            &["Loaded later", "went unsent"],
            &[],
        );
        assert_eq!(list_changes(&site), [""; 0]);
    });
}

#[test]
fn page_that_reloads_after_cookie_choice_loads_normally() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| {
            match (request.method.as_str(), request.get_header("cookie")) {
                ("POST", _) => MockResponse::text("Queried"),
                (_, Some(_)) => build_page(
                    "<script>fetch('/query', {method: 'POST'}).then((response) => response.text())
                .then((text) => document.body.append(text))</script>",
                ),
                _ => build_page(&build_dialog(
                    "We use cookies.",
                    "Accept",
                    "document.cookie = 'a=1'; location.reload()",
                )),
            }
        });
        assert_complete(&fetch_json(net, &site.url("/"), &[]), &["Queried"]);
    });
}

#[test]
fn mention_of_cookies_does_not_make_a_confirmation_a_cookie_banner() {
    network::run_isolated(|net| {
        let text = "Leave the mailing list? See our cookie policy.";
        let site = serve_page(net, build_dialog(text, "OK", GET_REQUESTS));
        assert_content(&fetch_json(net, &site.url("/"), &[]), &["Leave the mailing list"], &[]);
        assert_eq!(list_changes(&site), [""; 0]);
    });
}

#[test]
fn request_blocked_on_closing_a_dialog_is_not_sent_on_retry() {
    network::run_isolated(|net| {
        let retry = "<p style=margin-top:3000px>End<script>onscroll = () => window.queued && fetch(queued)</script>";
        let dialog = build_dialog(
            "Noted.",
            "OK",
            "fetch(queued = '/change/queued'); document.body.style = ''",
        );
        let site = serve_page(net, format!("<body style=overflow:hidden>{dialog}{retry}"));
        assert_content(&fetch_json(net, &site.url("/"), &[]), &["End", "went unsent"], &[]);
        assert_eq!(list_changes(&site), [""; 0]);
    });
}
