//! The invariants of each parser, for arbitrary input bytes. No check opens a socket.

use fumehood::internal::browser::{CdpConnection, parse_cdp_result};
use fumehood::internal::config::{HostRule, Limits};
use fumehood::internal::extract::{self, ContentScope, MarkdownOptions};
use fumehood::internal::fetch::captions;
use fumehood::internal::injection::{Envelope, compute_envelope_overhead, scan_text};
use fumehood::internal::model::frame::PreparedFrame;
use fumehood::internal::model::tree::Tree;
use fumehood::internal::net::{format_request_authority, parse_url};
use fumehood::internal::visibility::{
    AnalyzedSnapshot, SnapshotDom, VisibilityAccumulator, select_style_properties,
};
use fumehood::reader::UntrustedText;
use futures_util::FutureExt;
use http::Method;
use url::Url;

/// The proxy extracts the same authority as a URL parser, and forwards it unchanged upstream.
pub fn proxy_request(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let Some((method, target)) = text.trim_end().split_once(' ') else { return };
    let (Ok(method), Ok(uri)) = (method.parse(), target.parse()) else { return };
    let Some(authority) = format_request_authority(&method, &uri) else { return };
    let parse_connect_authority = |connect_target: &str| {
        format_request_authority(&Method::CONNECT, &connect_target.parse().unwrap())
    };
    assert_eq!(parse_connect_authority(&authority).as_ref(), Some(&authority));
    if method != Method::CONNECT {
        let url = Url::parse(target).unwrap();
        let (host, port) = (url.host_str().unwrap(), url.port_or_known_default().unwrap());
        assert_eq!(parse_connect_authority(&format!("{host}:{port}")), Some(authority));
    }
}

/// An accepted URL or host rule survives a round trip through its string form.
pub fn hosts(data: &[u8]) {
    let (text, limits) = (String::from_utf8_lossy(data), Limits::default());
    if let Ok(url) = parse_url(&text, &limits) {
        assert!(matches!(url.scheme(), "http" | "https"));
        assert!(url.username().is_empty() && url.password().is_none());
        assert_eq!(parse_url(url.as_str(), &limits).unwrap().origin(), url.origin());
    }
    if let Ok(rule) = text.parse::<HostRule>() {
        assert_eq!(rule.to_string().parse(), Ok(rule));
    }
}

/// The CDP reader terminates at end of input, and dispatches a valid message after invalid bytes.
pub fn cdp(data: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let _runtime_guard = runtime.enter();
    let output = [data, b"\0{\"method\":\"Last.one\",\"params\":{}}\0"].concat();
    let (connection, mut last_method) = (CdpConnection::new(tokio::io::sink()), String::new());
    connection
        .dispatch_messages(&output[..], |event| last_method = event.method.into())
        .now_or_never()
        .unwrap();
    assert_eq!(last_method, "Last.one");
}

/// Visibility analysis never panics, since a compromised renderer can send an arbitrary snapshot.
pub fn snapshot(data: &[u8]) {
    let prepared_frames = [("main".to_owned(), PreparedFrame::default())];
    let style_properties = select_style_properties(&prepared_frames, false);
    let Some(dom) = parse_cdp_result(data).ok().and_then(|raw_snapshot| {
        SnapshotDom::new(
            raw_snapshot,
            &style_properties,
            "mark",
            &prepared_frames,
            Default::default(),
        )
    }) else {
        return;
    };
    let (mut analyzed_snapshot, mut accumulator) =
        (AnalyzedSnapshot::new(dom), VisibilityAccumulator::default());
    for pixel_query in analyzed_snapshot.collect_pixel_queries(&accumulator) {
        (0..pixel_query.words.len()).for_each(|word_index| {
            analyzed_snapshot.record_legibility(&pixel_query, word_index, word_index % 2 == 0)
        });
    }
    accumulator.add_snapshot(&analyzed_snapshot, false);
    let visible_content = accumulator.finish(false);
    assert_chunks_concatenate(&visible_content.tree, &visible_content.title);
}

/// A caption stays on one line, so it cannot imitate a heading that fumehood generates.
pub fn captions(data: &[u8]) {
    let lines = captions::parse_captions(&String::from_utf8_lossy(data), true).unwrap_or_default();
    assert!(lines.iter().all(|line| !line.text.is_empty() && !line.text.contains(['\n', '\r'])));
    let transcript = captions::format_transcript(&lines, &[10.0], true);
    assert!(transcript.lines().all(|line| line.is_empty() || line.starts_with('[')));
}

/// The first line is the URL and the rest is the body; neither can escape the envelope.
pub fn envelope(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (url, body) = text.split_once('\n').unwrap_or(("", &text));
    let scan = scan_text(body, &[]);
    let envelope = Envelope { url, notices: &[], scan: &scan, body: &UntrustedText::new(body) };
    let wrapped_text = envelope.wrap_content().unwrap().text;
    assert!(wrapped_text.len() <= body.len() + compute_envelope_overhead(url, &[], &scan));
    assert!(!wrapped_text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
    assert_eq!(wrapped_text.matches("UNTRUSTED_WEB_CONTENT").count(), 2);
    assert_eq!(wrapped_text.matches("SANDBOX-CANARY").count(), 1);
    assert_eq!(wrapped_text.matches("SANDBOX INJECTION SCAN").count(), usize::from(scan.triggered));
    let opening_delimiter = wrapped_text.lines().nth(scan.triggered.into()).unwrap();
    assert!(
        opening_delimiter.starts_with("<<<UNTRUSTED")
            && opening_delimiter.matches('"').count() == 2
    );
    assert!(wrapped_text.lines().last().unwrap().starts_with("<<<END_UNTRUSTED"));
}

/// The static hiding rules and the Markdown writer, as `sanitize` uses them.
pub fn html(data: &[u8]) {
    let base = Url::parse("https://example.com/").ok();
    if let Ok(parsed) = extract::parse_html(&extract::decode_html(data), base.as_ref(), 10_000) {
        assert_chunks_concatenate(&parsed.tree, &parsed.title);
    }
}

fn assert_chunks_concatenate(tree: &Tree, title: &str) {
    let markdown =
        extract::render_markdown(tree, ContentScope::Full, title, MarkdownOptions::default());
    let (mut offset, mut joined) = (Some(0), String::new());
    while let Some(start_offset) = offset {
        let chunk = extract::get_chunk(&markdown, start_offset, Some(200), None).unwrap();
        joined += chunk.text;
        offset = chunk.next_offset;
    }
    assert_eq!(joined, markdown);
}
