//! Tests the egress proxy with the requests that a sandboxed program would send.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use crate::support::network;
use crate::support::network::{MockRequest, MockResponse, TestNetwork};
use fumehood::ErrorCode;
use fumehood::internal::net::{EgressProxy, NetworkPolicy};

/// The proxy of a sandbox that was authorized for one URL.
struct ProxyFixture {
    proxy: EgressProxy,
    address: SocketAddr,
    _runtime: tokio::runtime::Runtime,
}

impl ProxyFixture {
    fn new(net: &TestNetwork, url: &str) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let proxy = runtime.block_on(async {
            NetworkPolicy::new(net.load_profile())
                .authorize_url(&url.parse().unwrap())
                .await
                .unwrap()
                .start_proxy(listener)
        });
        Self { proxy, address, _runtime: runtime }
    }

    fn connect(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn send_raw(&self, request: &str) -> String {
        let mut response = Vec::new();
        let _ = self.connect(request).read_to_end(&mut response);
        String::from_utf8_lossy(&response).into_owned()
    }

    fn send_get(&self, url: &str) -> String {
        self.send_raw(&format!("GET {url} HTTP/1.1\r\nConnection: close\r\n\r\n"))
    }

    /// Sends a CONNECT request, and returns its status and the stream.
    fn open_tunnel(&self, authority: &str) -> (u16, TcpStream) {
        let mut stream = self.connect(&format!("CONNECT {authority} HTTP/1.1\r\n\r\n"));
        let (mut head, mut byte) = (String::new(), [0]);
        while !head.ends_with("\r\n\r\n") {
            stream.read_exact(&mut byte).unwrap();
            head.push(byte[0].into());
        }
        (head[9..12].parse().unwrap(), stream)
    }

    fn get_error_code(&self, url: &str) -> Option<ErrorCode> {
        self.proxy.get_failure(&url.parse().unwrap()).map(|error| error.code)
    }
}

fn respond_hello(_: &MockRequest) -> MockResponse {
    MockResponse::text("hello")
}

#[test]
fn denied_request_receives_no_page_content() {
    network::run_isolated(|net| {
        net.start_site("example.com", respond_hello);
        let private_site = net.start_private_site("inside.example.com", respond_hello);
        let fixture = ProxyFixture::new(net, "http://example.com/");
        assert!(fixture.send_get("http://example.com/").ends_with("hello"));
        assert_eq!(fixture.open_tunnel("example.com:443").0, 200);

        assert_eq!(fixture.send_get("http://inside.example.com/"), "");
        assert_eq!(fixture.open_tunnel("inside.example.com:443").0, 403);
        assert_eq!(fixture.open_tunnel(&format!("[::ffff:{}]:80", private_site.ip)).0, 403);
        assert_eq!(fixture.open_tunnel("unknown.example.com:443").0, 502);
        assert_eq!(private_site.connection_count(), 0);
    });
}

#[test]
fn proxy_reports_denials() {
    network::run_isolated(|net| {
        net.start_site("example.com", respond_hello);
        let private_site = net.start_private_site("inside.example.com", respond_hello);
        let fixture = ProxyFixture::new(net, "http://example.com/");
        fixture.send_get("http://example.com/");
        fixture.send_get("http://inside.example.com/");
        let mapped_ipv4 = format!("[::ffff:{}]:80", private_site.ip);
        for authority in
            ["example.com:443", "inside.example.com:443", &mapped_ipv4, "unknown.example.com:443"]
        {
            fixture.open_tunnel(authority);
        }
        assert_eq!(fixture.get_error_code("http://example.com/"), None);
        assert_eq!(
            fixture.get_error_code("http://inside.example.com/"),
            Some(ErrorCode::BlockedUrl)
        );
        assert_eq!(fixture.get_error_code("https://unknown.example.com/"), Some(ErrorCode::Dns));
        let report = fixture.proxy.get_report();
        assert_eq!((report.connection_count, report.denied_count), (2, 3));
    });
}

#[test]
fn denied_name_is_never_resolved() {
    network::run_isolated(|net| {
        net.add_settings("network.deny_domains = ['denied.example.com']");
        net.start_site("example.com", respond_hello);
        let fixture = ProxyFixture::new(net, "http://example.com/");
        for name in ["a.denied.example.com", "nas.lan", "printer.local", "router"] {
            assert_eq!(fixture.open_tunnel(&format!("{name}:443")).0, 403, "{name}");
        }
        let queried_names = net.queried_names();
        assert!(
            !queried_names.is_empty() && queried_names.iter().all(|name| name == "example.com"),
            "{queried_names:?}"
        );
    });
}

#[test]
fn dns_rebinding_cannot_move_a_host() {
    network::run_isolated(|net| {
        let public_site = net.start_site("example.com", respond_hello);
        let private_site = net.start_private_site("inside.example.com", respond_hello);
        net.set_dns_sequence("example.com", &[public_site.ip, private_site.ip]);
        let fixture = ProxyFixture::new(net, "http://example.com/");
        for _ in 0..3 {
            assert!(fixture.send_get("http://example.com/").ends_with("hello"));
        }
        assert_eq!((public_site.connection_count(), private_site.connection_count()), (3, 0));

        // Control: the DNS record did change, so the next fetch is denied.
        let url = "http://example.com/".parse().unwrap();
        let next_permit = net.block_on(NetworkPolicy::new(net.load_profile()).authorize_url(&url));
        assert_eq!(next_permit.err().unwrap().code, ErrorCode::BlockedUrl);
    });
}

#[test]
fn allow_private_requires_a_permit_for_a_private_url() {
    network::run_isolated(|net| {
        net.add_settings("network.allow_private = ['wiki.lan']");
        net.start_site("example.com", respond_hello);
        let wiki = net.start_private_site("wiki.lan", respond_hello);
        let unlisted_site = net.start_private_site("other.lan", respond_hello);
        assert_eq!(ProxyFixture::new(net, "http://example.com/").send_get("http://wiki.lan/"), "");
        assert_eq!(wiki.connection_count(), 0);

        let fixture = ProxyFixture::new(net, "http://wiki.lan/");
        assert!(fixture.send_get("http://wiki.lan/").ends_with("hello"));
        assert!(fixture.send_get("http://example.com/").ends_with("hello"));
        assert_eq!(
            (fixture.send_get("http://other.lan/"), unlisted_site.connection_count()),
            (String::new(), 0)
        );
    });
}

#[test]
fn each_pipelined_request_is_authorized_by_its_own_url() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", respond_hello);
        let private_site = net.start_private_site("inside.example.com", respond_hello);
        let responses = ProxyFixture::new(net, "http://example.com/").send_raw(
            "GET http://example.com/a HTTP/1.1\r\nHost: inside.example.com\r\n\r\n\
             GET http://example.com/b HTTP/1.1\r\n\r\n\
             GET http://inside.example.com/c HTTP/1.1\r\nHost: example.com\r\n\r\n",
        );
        assert_eq!(responses.matches("hello").count(), 2);
        assert_eq!(site.requested_paths(), ["/a", "/b"]);
        assert_eq!(site.requests()[0].get_header("host"), Some("example.com"));
        assert_eq!((site.connection_count(), private_site.connection_count()), (1, 0));
    });
}

#[test]
fn public_address_of_local_interface_is_denied() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", respond_hello);
        let fixture = ProxyFixture::new(net, "http://example.com/");
        assert_eq!(fixture.open_tunnel("example.com:443").0, 200);
        net.run_ip(&format!("address add {}/32 dev lo", site.ip));
        assert_eq!(fixture.open_tunnel("example.com:443").0, 403);
    });
}

#[test]
fn traffic_stops_at_its_limit() {
    network::run_isolated(|net| {
        net.add_settings("limits.cell_traffic_mb = 1");
        net.start_site("example.com", |_| MockResponse::text(vec![b'x'; 700_000]));
        let fixture = ProxyFixture::new(net, "http://example.com/");
        assert!(fixture.send_get("http://example.com/").len() > 700_000);
        assert!(fixture.send_get("http://example.com/").len() < 400_000);
        assert_eq!(fixture.get_error_code("http://example.com/"), Some(ErrorCode::TooLarge));
    });
}

#[test]
fn dropping_the_proxy_closes_its_tunnels() {
    network::run_isolated(|net| {
        net.start_site("example.com", respond_hello);
        let fixture = ProxyFixture::new(net, "http://example.com/");
        let (_, mut tunnel) = fixture.open_tunnel("example.com:80");
        tunnel.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        assert!(tunnel.read(&mut [0; 999]).unwrap() > 0);
        drop(fixture.proxy);
        assert_eq!(tunnel.read(&mut [0; 999]).unwrap(), 0);
    });
}
