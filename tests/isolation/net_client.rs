//! Tests the HTTP client in the test network.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use crate::support::network;
use crate::support::network::{CertificateKind, ChainOptions, MockResponse, TestNetwork};
use fumehood::internal::net::{HttpRequest, HttpResponse, NetworkPolicy};
use fumehood::{ErrorCode, Result};
use nix::sys::socket::{setsockopt, sockopt};

fn build_get_request(url: &str) -> HttpRequest {
    HttpRequest::get(url.parse().unwrap())
}

fn send_request(net: &TestNetwork, request: HttpRequest) -> Result<HttpResponse> {
    net.block_on(async {
        NetworkPolicy::new(net.load_profile()).service_client().send(request).await
    })
}

fn get_error_code(net: &TestNetwork, request: HttpRequest) -> ErrorCode {
    send_request(net, request).unwrap_err().code
}

/// Redirects to the `to` query parameter, or responds with "hello" if there is none.
fn redirect_or_respond(request: &network::MockRequest) -> MockResponse {
    request
        .get_query_parameter("to")
        .map_or_else(|| MockResponse::text("hello"), |location| MockResponse::redirect(&location))
}

#[test]
fn client_reaches_public_host_over_each_scheme() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", redirect_or_respond);
        for url in [site.url("/a?b=c"), site.http_url("/a?b=c")] {
            assert_eq!(send_request(net, build_get_request(&url)).unwrap().text(), "hello");
        }
        for request in site.requests() {
            assert_eq!(request.target, "/a?b=c");
            assert_eq!(request.get_header("host"), Some("example.com"));
            assert_eq!(request.get_header("proxy-authorization"), None);
        }
    });
}

#[test]
fn redirect_to_private_address_is_denied() {
    network::run_isolated(|net| {
        let (first_site, other_site) = (
            net.start_site("example.com", redirect_or_respond),
            net.start_site("example.org", redirect_or_respond),
        );
        let private_site = net.start_private_site("inside.example.com", redirect_or_respond);
        let build_redirect_request =
            |location: &str| build_get_request(&first_site.url(&format!("/?to={location}")));
        assert_eq!(
            send_request(net, build_redirect_request(&other_site.url("/"))).unwrap().url.as_str(),
            other_site.url("/")
        );
        let ip_url = format!("http://{}/", private_site.ip);
        for location in
            [&private_site.url("/"), &private_site.http_url("/"), &ip_url, "file:///etc/hosts"]
        {
            assert_eq!(
                get_error_code(net, build_redirect_request(location)),
                ErrorCode::BlockedUrl,
                "{location}"
            );
        }
        assert_eq!(private_site.connection_count(), 0);
    });
}

#[test]
fn private_endpoint_is_reachable_only_by_its_own_requests() {
    network::run_isolated(|net| {
        let service = net.start_http_server("127.0.0.1:8080", redirect_or_respond);
        let other_service = net.start_http_server("127.0.0.1:8081", redirect_or_respond);
        let public_site = net.start_site("example.com", redirect_or_respond);
        net.add_settings("endpoints.searxng = 'http://localhost:8080'");

        assert_eq!(
            get_error_code(net, build_get_request("http://localhost:8081/")),
            ErrorCode::BlockedUrl
        );
        assert_eq!(
            get_error_code(net, build_get_request(&public_site.url("/?to=http://localhost:8080/"))),
            ErrorCode::BlockedUrl
        );
        let network_policy = NetworkPolicy::new(net.load_profile());
        let url = "http://localhost:8080/".parse().unwrap();
        assert_eq!(
            net.block_on(network_policy.authorize_url(&url)).err().unwrap().code,
            ErrorCode::BlockedUrl
        );
        assert_eq!(service.connection_count() + other_service.connection_count(), 0);

        assert_eq!(
            send_request(net, build_get_request("http://localhost:8080/?to=/next")).unwrap().text(),
            "hello"
        );
        let service_client = network_policy.create_service_permit(&url).create_client();
        assert_eq!(
            net.block_on(service_client.send(HttpRequest::get(url))).unwrap().text(),
            "hello"
        );
    });
}

#[test]
fn api_keys_follow_only_same_origin_redirects() {
    network::run_isolated(|net| {
        let (service, other_site) = (
            net.start_site("example.com", redirect_or_respond),
            net.start_site("example.org", redirect_or_respond),
        );
        let build_keyed_request = |location: &str| {
            build_get_request(&service.url(&format!("/?to={location}"))).header("x-key", "secret")
        };
        send_request(net, build_keyed_request("/same")).unwrap();
        assert_eq!(service.requests()[1].get_header("x-key"), Some("secret"));

        assert_eq!(
            get_error_code(net, build_keyed_request(&other_site.url("/")).same_origin_only()),
            ErrorCode::Network
        );
        let redirecting_site = net.start_site("example.net", |_| {
            MockResponse::redirect("https://example.org/").status(307)
        });
        let post =
            HttpRequest::post(redirecting_site.url("/").parse().unwrap(), "text/plain", "secret");
        assert_eq!(get_error_code(net, post), ErrorCode::Network);
        assert_eq!(other_site.connection_count(), 0);

        send_request(net, build_keyed_request(&other_site.url("/"))).unwrap();
        assert_eq!(other_site.requests()[0].get_header("x-key"), None);
    });
}

/// Starts a host for each kind of failure, and returns its name with the expected error code.
fn start_failing_hosts(net: &TestNetwork) -> [(&'static str, ErrorCode); 7] {
    for (name, cert) in [
        ("self", CertificateKind::SelfSigned),
        ("wrong", CertificateKind::WrongName),
        ("old", CertificateKind::Expired),
    ] {
        net.start_site_at(
            &format!("{name}.example.com"),
            net.allocate_public_ip(),
            cert,
            redirect_or_respond,
        );
    }
    net.set_dns_records("closed.example.com", &[net.allocate_public_ip()]);
    net.start_site("loop.example.com", |_| MockResponse::redirect("/"));
    net.start_site("endless.example.com", |_| {
        MockResponse::stream("text/plain", |connection| {
            loop {
                connection.write_all(&[b'x'; 4096])?
            }
        })
    });
    [
        ("self", ErrorCode::Tls),
        ("wrong", ErrorCode::Tls),
        ("old", ErrorCode::Tls),
        ("unknown", ErrorCode::Dns),
        ("closed", ErrorCode::Network),
        ("loop", ErrorCode::Network),
        ("endless", ErrorCode::TooLarge),
    ]
}

#[test]
fn each_failure_has_its_error_code() {
    network::run_isolated(|net| {
        for (name, expected) in start_failing_hosts(net) {
            let request = build_get_request(&format!("https://{name}.example.com/?key=secret"));
            let error = send_request(net, request.max_bytes(100_000)).unwrap_err();
            assert_eq!(error.code, expected, "{name}: {error}");
        }
        let hanging_site = net.start_site("silent.example.com", |_| MockResponse::hang());
        assert_eq!(
            get_error_code(
                net,
                build_get_request(&hanging_site.url("/")).timeout(Duration::from_millis(50))
            ),
            ErrorCode::Timeout
        );
    });
}

#[test]
fn error_messages_omit_the_url() {
    network::run_isolated(|net| {
        for (name, _) in start_failing_hosts(net) {
            let request = build_get_request(&format!("https://{name}.example.com/?key=secret"));
            let error = send_request(net, request.max_bytes(100_000)).unwrap_err();
            assert!(!error.message.contains("secret") && !error.message.contains("example"));
        }
    });
}

#[test]
fn client_downloads_missing_intermediates_once() {
    network::run_isolated(|net| {
        let (site, issuer_server) =
            net.start_site_without_intermediates("example.com", ChainOptions::default(), |_| {
                MockResponse::text("hello").header("Connection", "close")
            });
        let network_policy = NetworkPolicy::new(net.load_profile());
        net.block_on(async {
            for _ in 0..2 {
                let request =
                    HttpRequest::post(site.url("/").parse().unwrap(), "text/plain", "body");
                assert_eq!(
                    network_policy.service_client().send(request).await.unwrap().text(),
                    "hello"
                );
            }
        });
        assert_eq!(issuer_server.requested_paths(), ["/2", "/1"]);
        assert_eq!(site.requests().len(), 2);
    });
}

#[test]
fn downloaded_intermediates_do_not_bypass_root_name_or_date_checks() {
    network::run_isolated(|net| {
        let default = ChainOptions::default();
        for (name, options, expected) in [
            ("a.example", ChainOptions { is_root_untrusted: true, ..default }, "not trusted"),
            (
                "b.example",
                ChainOptions { leaf_kind: Some(CertificateKind::WrongName), ..default },
                "another name",
            ),
            (
                "c.example",
                ChainOptions { leaf_kind: Some(CertificateKind::Expired), ..default },
                "expired",
            ),
        ] {
            let (site, _) =
                net.start_site_without_intermediates(name, options, redirect_or_respond);
            let error = send_request(net, build_get_request(&site.url("/"))).unwrap_err();
            assert!(
                error.code == ErrorCode::Tls && error.message.contains(expected),
                "{name}: {error}"
            );
            assert!(site.requests().is_empty());
        }
    });
}

#[test]
fn issuer_url_on_a_private_host_is_not_contacted() {
    network::run_isolated(|net| {
        let options = ChainOptions { is_issuer_private: true, ..ChainOptions::default() };
        let (site, issuer_server) =
            net.start_site_without_intermediates("example.com", options, redirect_or_respond);
        net.add_settings("endpoints.searxng = 'http://ca.example.com'");
        assert_eq!(get_error_code(net, build_get_request(&site.url("/"))), ErrorCode::Tls);
        assert_eq!(issuer_server.connection_count(), 0);
        assert_eq!(
            send_request(net, build_get_request(&issuer_server.http_url("/1"))).unwrap().status,
            200
        );
    });
}

const CSV: &str = "name,price\nkettle,1249\n";

/// Returns the headers and the bytes on the wire for `CSV` under the framing called `name`.
fn encode_csv(name: &str) -> (&'static str, Vec<u8>) {
    let (mut encoded, level) = (Vec::new(), flate2::Compression::none());
    let headers = match name {
        "length" => return ("Content-Length: 23", CSV.into()),
        "chunked" => {
            return ("Transfer-Encoding: chunked", format!("17\r\n{CSV}\r\n0\r\n\r\n").into());
        }
        // One uncompressed meta-block of 23 bytes, then an empty last one.
        "br" => {
            return ("Content-Encoding: br", [b"\x0b\x0b\x80", CSV.as_bytes(), b"\x03"].concat());
        }
        "deflate" => {
            flate2::read::ZlibEncoder::new(CSV.as_bytes(), level)
                .read_to_end(&mut encoded)
                .unwrap();
            "Content-Encoding: deflate"
        }
        _ => {
            flate2::read::GzEncoder::new(CSV.as_bytes(), level).read_to_end(&mut encoded).unwrap();
            "Content-Encoding: gzip"
        }
    };
    (headers, encoded)
}

#[test]
fn truncated_body_is_an_error_under_every_framing() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| {
            let (headers, mut body) = encode_csv(&request.path[1..]);
            body.truncate(
                body.len() - request.get_query_parameter("cut").unwrap().parse::<usize>().unwrap(),
            );
            let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\n{headers}\r\n\r\n");
            MockResponse::raw(move |connection| {
                connection.write_all(&[head.as_bytes(), &body].concat())
            })
        });
        for framing in ["length", "chunked", "gzip", "deflate", "br"] {
            for base_url in [site.url("/"), site.http_url("/")] {
                let request = |cut_bytes: usize| {
                    build_get_request(&format!("{base_url}{framing}?cut={cut_bytes}"))
                };
                assert_eq!(
                    send_request(net, request(0)).unwrap().text(),
                    CSV,
                    "{base_url}{framing}"
                );
                for cut_bytes in [1, 5, 11] {
                    let result = send_request(net, request(cut_bytes)).map_err(|error| error.code);
                    assert_eq!(
                        result.err(),
                        Some(ErrorCode::Network),
                        "{base_url}{framing} {cut_bytes}"
                    );
                }
            }
        }
    });
}

#[test]
fn close_delimited_body_is_an_error_after_a_reset() {
    network::run_isolated(|net| {
        let listener = TcpListener::bind((net.allocate_public_ip(), 80)).unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for should_reset in [false, true] {
                let (mut stream, _) = listener.accept().unwrap();
                assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
                stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nkettle,12").unwrap();
                // Lets the response start before the connection ends.
                std::thread::sleep(Duration::from_millis(200));
                let linger = libc::linger { l_onoff: should_reset.into(), l_linger: 0 };
                setsockopt(&stream, sockopt::Linger, &linger).unwrap();
            }
        });
        assert_eq!(send_request(net, build_get_request(&url)).unwrap().text(), "kettle,12");
        assert_eq!(get_error_code(net, build_get_request(&url)), ErrorCode::Network);
    });
}

#[test]
fn max_bytes_applies_after_decompression() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |_| {
            let (zeros, mut body) = (std::io::repeat(0).take(100_000), Vec::new());
            flate2::read::GzEncoder::new(zeros, Default::default()).read_to_end(&mut body).unwrap();
            MockResponse::text(body).header("Content-Encoding", "gzip")
        });
        assert_eq!(
            send_request(net, build_get_request(&site.url("/")).max_bytes(100_000))
                .unwrap()
                .body
                .len(),
            100_000
        );
        assert_eq!(
            get_error_code(net, build_get_request(&site.url("/")).max_bytes(99_999)),
            ErrorCode::TooLarge
        );
    });
}

#[test]
fn malformed_header_lines_are_tolerated_over_https() {
    network::run_isolated(|net| {
        let response =
            b"HTTP/1.1 200 OK\r\nA : b\r\nC: d\r\n e\r\nF G\r\nContent-Length: 2\r\n\r\nok";
        let site = net.start_site("example.com", |_| {
            MockResponse::raw(|connection| connection.write_all(response))
        });
        assert_eq!(send_request(net, build_get_request(&site.url("/"))).unwrap().text(), "ok");
    });
}
