//! A response body that stops early is an error or a partial result, under every framing.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use flate2::write::GzEncoder;
use nix::sys::socket::{setsockopt, sockopt::Linger};
use rustls::{ServerConnection, StreamOwned};
use serde_json::Value;

use super::{INTRO_HTML, assert_complete, assert_content, fetch_json};
use crate::support::network::{self, CertificateKind, MockResponse, TestNetwork};

const LAST_ROW: &str = "kettle,1249";

/// Returns the media type and the complete body for a path that ends in `.csv` or `.html`.
fn build_body(path: &str) -> (&'static str, Vec<u8>) {
    let rows: String = (0..200).map(|index| format!("item{index},{}\n", index * 7919)).collect();
    match path.ends_with(".csv") {
        true => ("text/csv", format!("{rows}{LAST_ROW}").into()),
        false => ("text/html", format!("{INTRO_HTML}<pre>{rows}{LAST_ROW}").into()),
    }
}

/// Responds to `/FRAMING/STATE.EXTENSION`, where `STATE` is `complete` or `truncated`.
fn build_http1_response(path: &str) -> Vec<u8> {
    let (media_type, mut body) = build_body(path);
    let mut head = format!("HTTP/1.1 200 OK\r\nContent-Type: {media_type}\r\n");
    if path.contains("gzip") {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(&body).unwrap();
        body = encoder.finish().unwrap();
        head += "Content-Encoding: gzip\r\n";
    }
    if path.contains("length") {
        head += &format!("Content-Length: {}\r\n", body.len());
    } else if path.contains("chunked") {
        head += "Transfer-Encoding: chunked\r\n";
        body = [format!("{:x}\r\n", body.len()).as_bytes(), &body, b"\r\n0\r\n\r\n"].concat();
    }
    if path.contains("truncated") {
        body.truncate(body.len() - 12);
    }
    [head.as_bytes(), b"\r\n", &body].concat()
}

/// A download is an error. A page is read as far as it goes.
#[track_caller]
fn assert_truncated(result: &Value) {
    if result["url"].as_str().unwrap().ends_with(".csv") {
        assert_eq!(result["error"]["code"], "network", "{result}");
    } else {
        assert_content(result, &["High water", "source was cut off"], &[LAST_ROW]);
        assert_eq!(result["partial"], true, "{result}");
    }
}

fn check_framing(net: &TestNetwork, base_url: &str) {
    for extension in ["csv", "html"] {
        assert_complete(
            &fetch_json(net, &format!("{base_url}/complete.{extension}"), &[]),
            &[LAST_ROW],
        );
        assert_truncated(&fetch_json(net, &format!("{base_url}/truncated.{extension}"), &[]));
    }
}

fn serve_http1(net: &TestNetwork) -> network::MockServer {
    net.start_site("example.com", |request| {
        let response = build_http1_response(&request.path);
        MockResponse::raw(move |connection| connection.write_all(&response))
    })
}

/// Runs `handle` on each TLS connection to `example.com:8443`.
fn serve_tls(
    net: &TestNetwork,
    protocol: &[u8],
    handle: fn(&mut StreamOwned<ServerConnection, TcpStream>) -> std::io::Result<()>,
) {
    let ip = net.allocate_public_ip();
    net.set_dns_records("example.com", &[ip]);
    let mut config =
        Arc::unwrap_or_clone(net.build_tls_config("example.com", CertificateKind::Valid));
    config.alpn_protocols = vec![protocol.into()];
    let (listener, config) = (TcpListener::bind((ip, 8443)).unwrap(), Arc::new(config));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let session = ServerConnection::new(config.clone()).unwrap();
            thread::spawn(move || handle(&mut StreamOwned::new(session, stream)));
        }
    });
}

#[test]
fn fetch_detects_truncated_chunked_body() {
    network::run_isolated(|net| {
        let site = serve_http1(net);
        check_framing(net, &site.url("/chunked"));
        check_framing(net, &site.http_url("/chunked"));
        assert_eq!(site.requests().len(), 8, "each fetch makes one request");
    });
}

#[test]
fn fetch_detects_truncated_gzip_body_with_content_length() {
    network::run_isolated(|net| check_framing(net, &serve_http1(net).url("/gzip-length")));
}

#[test]
fn fetch_detects_truncated_gzip_body_without_framing() {
    network::run_isolated(|net| {
        let site = serve_http1(net);
        check_framing(net, &site.url("/gzip"));
        check_framing(net, &site.http_url("/gzip"));
    });
}

#[test]
fn fetch_detects_truncated_body_after_script_navigation() {
    network::run_isolated(|net| {
        serve_http1(net);
        let site = net.start_site("example.org", |request| {
            let target = format!("https://example.com/chunked{}", request.path);
            MockResponse::html(format!("<script>location = '{target}'</script>"))
        });
        check_framing(net, &site.url(""));
    });
}

#[test]
fn fetch_detects_connection_reset_under_tls() {
    network::run_isolated(|net| {
        serve_tls(net, b"http/1.1", |stream| {
            let mut request = [0; 4096];
            let length = stream.read(&mut request)?;
            let request = String::from_utf8_lossy(&request[..length]);
            let path = request.split(' ').nth(1).unwrap_or_default();
            stream.write_all(&build_http1_response(path))?;
            stream.flush()?;
            if path.contains("truncated") {
                // A reset discards what the peer has not yet received.
                thread::sleep(Duration::from_millis(200));
                setsockopt(&stream.sock, Linger, &libc::linger { l_onoff: 1, l_linger: 0 })?;
            }
            Ok(())
        });
        check_framing(net, "https://example.com:8443/unframed");
    });
}

/// Writes one HTTP/2 frame on stream `stream_id` (RFC 9113, section 4.1).
fn write_frame(
    output: &mut impl Write,
    [kind, flags, stream_id]: [u8; 3],
    payload: &[u8],
) -> std::io::Result<()> {
    let length = (payload.len() as u32).to_be_bytes();
    output.write_all(&[&length[1..], &[kind, flags, 0, 0, 0, stream_id], payload].concat())?;
    output.flush()
}

/// Responds to the first request of a connection with the CSV file, whatever its path.
fn send_http2_response(
    stream: &mut StreamOwned<ServerConnection, TcpStream>,
    resets_stream: bool,
) -> std::io::Result<()> {
    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const RST_STREAM: u8 = 3;
    const SETTINGS: u8 = 4;
    stream.read_exact(&mut [0; 24])?;
    write_frame(stream, [SETTINGS, 0, 0], &[])?;
    let mut header = [0; 9];
    while header[3] != HEADERS {
        stream.read_exact(&mut header)?;
        stream.read_exact(&mut vec![0; usize::from(u16::from_be_bytes([header[1], header[2]]))])?;
    }
    // In HPACK: `:status: 200`, then `content-type` with a literal value.
    write_frame(stream, [HEADERS, 4, 1], b"\x88\x0f\x10\x08text/csv")?;
    let body = build_body(".csv").1;
    if resets_stream {
        write_frame(stream, [DATA, 0, 1], &body[..body.len() - 2])?;
        thread::sleep(Duration::from_millis(200));
        write_frame(stream, [RST_STREAM, 0, 1], &[0, 0, 0, 2])?;
    } else {
        write_frame(stream, [DATA, 1, 1], &body)?;
    }
    std::io::copy(stream, &mut std::io::sink()).map(drop)
}

#[test]
fn fetch_detects_reset_http2_stream() {
    network::run_isolated(|net| {
        serve_tls(net, b"h2", |stream| send_http2_response(stream, true));
        assert_truncated(&fetch_json(net, "https://example.com:8443/prices.csv", &[]));
    });
}

#[test]
fn fetch_accepts_http2_body_without_content_length() {
    network::run_isolated(|net| {
        serve_tls(net, b"h2", |stream| send_http2_response(stream, false));
        assert_complete(&fetch_json(net, "https://example.com:8443/prices.csv", &[]), &[LAST_ROW]);
    });
}
