//! Tests network configurations: upstream proxies, fake-IP DNS, hosts files, IPv6 and IDNs.

use std::time::Duration;

use crate::support::network;
use crate::support::network::{CertificateKind, MockResponse, TestNetwork};
use fumehood::internal::net::{HttpRequest, NetworkPolicy, parse_url};
use fumehood::{ErrorCode, Result};

fn respond_hello(_: &network::MockRequest) -> MockResponse {
    MockResponse::text("hello")
}

fn fetch_body(net: &TestNetwork, input: &str) -> Result<String> {
    let profile = net.load_profile();
    let request = HttpRequest::get(parse_url(input, &profile.limits)?);
    net.block_on(async {
        Ok(NetworkPolicy::new(profile).service_client().send(request).await?.text().into())
    })
}

#[test]
fn authenticated_upstream_proxy_receives_checked_address() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", respond_hello);
        let private_site = net.start_private_site("inside.example.com", respond_hello);
        for (scheme, port) in [("http", 7890), ("socks5", 7891), ("socks5h", 7892)] {
            let proxy =
                net.start_upstream_proxy(&format!("127.0.0.1:{port}"), Some(("me", "p@ss word")));
            net.add_settings(&format!(
                "network.proxy = '{scheme}://me:p%40ss%20word@localhost:{port}'"
            ));
            assert_eq!(fetch_body(net, "https://example.com").unwrap(), "hello");
            assert_eq!(fetch_body(net, "http://example.com").unwrap(), "hello");
            assert_eq!(
                fetch_body(net, "inside.example.com").unwrap_err().code,
                ErrorCode::BlockedUrl
            );
            assert_eq!(
                proxy.requested_authorities(),
                [format!("{}:443", site.ip), format!("{}:80", site.ip)]
            );

            net.add_settings(&format!("network.proxy = '{scheme}://me:wrong@localhost:{port}'"));
            let message = fetch_body(net, "example.com").unwrap_err().message;
            assert!(message.contains("password") && !message.contains("wrong"), "{message}");
        }
        assert!(
            site.requests()
                .iter()
                .all(|request| request.get_header("proxy-authorization").is_none())
        );
        assert_eq!(private_site.connection_count(), 0);
    });
}

#[test]
fn unusable_upstream_proxy_is_never_bypassed() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", respond_hello);
        for (proxy, code) in
            [("127.0.0.1:1", ErrorCode::Network), ("ftp://a", ErrorCode::InvalidSettings)]
        {
            net.add_settings(&format!("network.proxy = '{proxy}'"));
            let error = fetch_body(net, "example.com").unwrap_err();
            assert!(error.code == code && error.message.contains("network.proxy"), "{error}");
        }
        assert_eq!(site.connection_count(), 0);
    });
}

#[test]
fn no_proxy_bypasses_upstream_proxy() {
    network::run_isolated(|net| {
        let proxy = net.start_upstream_proxy("127.0.0.1:7890", None);
        net.start_site("www.example.com", respond_hello);
        let other_site = net.start_site("example.org", respond_hello);
        net.add_settings("network.proxy = '127.0.0.1:7890'");
        for list in ["example.com", ".example.com", "a.test, *.example.com", "EXAMPLE.COM"] {
            net.add_settings(&format!("network.no_proxy = '{list}'"));
            assert_eq!(fetch_body(net, "www.example.com").unwrap(), "hello");
            assert!(proxy.requested_authorities().is_empty(), "{list}");
        }
        assert_eq!(fetch_body(net, "example.org").unwrap(), "hello");
        assert_eq!(proxy.requested_authorities(), [format!("{}:443", other_site.ip)]);
    });
}

#[test]
fn no_proxy_does_not_bypass_network_policy() {
    network::run_isolated(|net| {
        let proxy = net.start_upstream_proxy("127.0.0.1:7890", None);
        net.start_site("www.example.com", respond_hello);
        net.start_private_site("inside.example.com", respond_hello);
        net.add_settings("network.proxy = '127.0.0.1:7890'");
        for list in ["example.com", ".example.com", "a.test, *.example.com", "EXAMPLE.COM"] {
            net.add_settings(&format!("network.no_proxy = '{list}'"));
            assert_eq!(fetch_body(net, "www.example.com").unwrap(), "hello");
            assert_eq!(
                fetch_body(net, "inside.example.com").unwrap_err().code,
                ErrorCode::BlockedUrl
            );
            assert!(proxy.requested_authorities().is_empty(), "{list}");
        }
    });
}

#[test]
fn proxy_only_dns_requires_proxy_resolves_names() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", respond_hello);
        let private_site = net.start_private_site("nas.lan", respond_hello);
        net.set_dns_records("example.com", &[]);
        let proxy = net.start_upstream_proxy("10.9.9.9:3128", Some(("me", "secret")));
        proxy.add_host("example.com", site.ip);
        proxy.add_host("nas.lan", private_site.ip);
        net.add_settings("network.proxy = 'http://me:secret@10.9.9.9:3128'");
        assert!(
            fetch_body(net, "example.com").unwrap_err().message.contains("proxy_resolves_names")
        );

        let query_count = net.queried_names().len();
        net.add_settings("network.proxy_resolves_names = true");
        for scheme in ["http", "socks5"] {
            net.add_settings(&format!("network.proxy = '{scheme}://me:secret@10.9.9.9:3128'"));
            assert_eq!(fetch_body(net, "https://example.com").unwrap(), "hello");
            assert_eq!(fetch_body(net, "http://example.com").unwrap(), "hello");
            for denied_host in ["nas.lan", &private_site.ip.to_string()] {
                assert_eq!(fetch_body(net, denied_host).unwrap_err().code, ErrorCode::BlockedUrl);
            }
        }
        assert_eq!((net.queried_names().len(), private_site.connection_count()), (query_count, 0));
    });
}

#[test]
fn fake_ip_address_is_denied_unless_enabled() {
    network::run_isolated(|net| {
        for (name, ip) in [("a.example.com", "198.18.0.7"), ("b.example.com", "fdfe:dcba:9876::7")]
        {
            net.start_site_at(name, ip.parse().unwrap(), CertificateKind::Valid, respond_hello);
            net.add_settings("network.fake_ip = false");
            assert!(
                fetch_body(net, name).unwrap_err().message.contains("`network.fake_ip = true`")
            );
            net.add_settings("network.fake_ip = true");
            assert_eq!(fetch_body(net, name).unwrap(), "hello");
        }
        assert_eq!(fetch_body(net, "http://198.18.0.7").unwrap_err().code, ErrorCode::BlockedUrl);
    });
}

#[test]
fn hosts_file_resolves_names_without_dns() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", respond_hello);
        net.add_to_hosts_file(&format!("{} Pinned.example.org # a note", site.ip));
        assert_eq!(fetch_body(net, "http://pinned.example.org").unwrap(), "hello");
        assert_eq!(net.queried_names(), [""; 0]);
    });
}

#[test]
fn private_address_from_hosts_file_is_denied_unless_allowed() {
    network::run_isolated(|net| {
        let private_site = net.start_private_site("inside.example.com", respond_hello);
        net.add_to_hosts_file(&format!("{} dev.example.org nas", private_site.ip));
        assert_eq!(
            fetch_body(net, "http://dev.example.org").unwrap_err().code,
            ErrorCode::BlockedUrl
        );
        net.add_settings("endpoints.searxng = 'http://nas'");
        assert_eq!(fetch_body(net, "http://nas").unwrap(), "hello");
        assert_eq!(net.queried_names(), [""; 0]);
    });
}

#[test]
fn client_connects_with_one_working_address_family() {
    network::run_isolated(|net| {
        let ipv6_site = net.start_site_at(
            "six.example.com",
            net.allocate_public_ipv6(),
            CertificateKind::Valid,
            respond_hello,
        );
        assert_eq!(fetch_body(net, "six.example.com").unwrap(), "hello");
        assert_eq!(fetch_body(net, &format!("http://[{}]", ipv6_site.ip)).unwrap(), "hello");
        net.set_dns_records("six.example.com", &[net.allocate_public_ip(), ipv6_site.ip]);
        assert_eq!(fetch_body(net, "six.example.com").unwrap(), "hello");

        let ipv4_site = net.start_site("four.example.com", respond_hello);
        net.set_dns_records("four.example.com", &[net.allocate_public_ipv6(), ipv4_site.ip]);
        assert_eq!(fetch_body(net, "four.example.com").unwrap(), "hello");
        net.drop_aaaa_queries();
        assert_eq!(fetch_body(net, "four.example.com").unwrap(), "hello");
    });
}

#[test]
fn client_fetches_internationalized_domain_name() {
    network::run_isolated(|net| {
        net.start_site("xn--fsqu00a.xn--fiqs8s", respond_hello);
        assert_eq!(fetch_body(net, "例子。中国/路径").unwrap(), "hello");
    });
}

#[test]
fn unicode_deny_list_entry_matches_punycode_host() {
    network::run_isolated(|net| {
        net.start_site("xn--fsqu00a.xn--fiqs8s", respond_hello);
        assert_eq!(fetch_body(net, "XN--FSQU00A.xn--fiqs8s").unwrap(), "hello");
        net.add_settings("network.deny_domains = ['例子.中国']");
        assert_eq!(
            fetch_body(net, "XN--FSQU00A.xn--fiqs8s").unwrap_err().code,
            ErrorCode::BlockedUrl
        );
    });
}

#[test]
fn ca_file_is_parsed_in_every_encoding() {
    network::run_isolated(|net| {
        use rustls::pki_types::{CertificateDer, pem::PemObject};
        net.start_site("example.com", respond_hello);
        let pem = std::fs::read_to_string(net.ca_file()).unwrap();
        let utf16 = format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for contents in [
            CertificateDer::from_pem_slice(pem.as_bytes()).unwrap().to_vec(),
            format!("\u{feff}{}", pem.replace('\n', " \r\n  ")).into_bytes(),
            utf16,
        ] {
            std::fs::write(net.ca_file(), contents).unwrap();
            assert_eq!(fetch_body(net, "example.com").unwrap(), "hello");
        }
        std::fs::write(net.ca_file(), "not a certificate").unwrap();
        assert_eq!(fetch_body(net, "example.com").unwrap_err().code, ErrorCode::InvalidSettings);
    });
}

#[test]
fn dns_queries_only_the_first_name_server_while_it_responds() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", respond_hello);
        let vpn = net.start_name_server("10.8.0.1");
        vpn.set_records("vpn.example.com", vec![vec![site.ip]]);
        vpn.set_delay(Duration::from_millis(50));
        net.set_resolv_conf("nameserver 10.8.0.1\nnameserver 127.0.0.53\n");
        for _ in 0..9 {
            assert_eq!(fetch_body(net, "http://vpn.example.com").unwrap(), "hello");
        }
        assert_eq!(fetch_body(net, "example.com").unwrap_err().code, ErrorCode::Dns);
        assert_eq!(net.queried_names(), [""; 0]);
    });
}

#[test]
fn dns_fails_over_after_timeout_servfail_or_closed_port() {
    network::run_isolated(|net| {
        net.start_site("example.com", respond_hello);
        net.start_name_server("10.8.0.1").drop_all_queries();
        net.start_name_server("10.8.0.2").return_servfail();
        for first_server in ["10.8.0.1", "10.8.0.2", "10.8.0.3"] {
            let config = format!("options timeout:1 attempts:1\nnameserver {first_server}\n");
            net.set_resolv_conf(&config);
            let error = fetch_body(net, "example.com").unwrap_err();
            assert!(error.message.contains("/etc/resolv.conf"), "{first_server}: {error}");
            net.set_resolv_conf(&format!("{config}nameserver 127.0.0.53\n"));
            assert_eq!(fetch_body(net, "example.com").unwrap(), "hello", "{first_server}");
        }
    });
}

#[test]
fn dns_applies_search_domains_according_to_ndots() {
    network::run_isolated(|net| {
        net.start_site("wiki.eng", |_| MockResponse::text("absolute"));
        net.start_site("wiki.eng.example.com", |_| MockResponse::text("searched"));
        for (ndots, expected) in [(1, "absolute"), (2, "searched")] {
            net.set_resolv_conf(&format!(
                "nameserver 127.0.0.53\nsearch example.com\noptions ndots:{ndots}\n"
            ));
            assert_eq!(fetch_body(net, "http://wiki.eng").unwrap(), expected);
        }
    });
}

#[test]
fn private_address_from_a_search_domain_is_denied_unless_allowed() {
    network::run_isolated(|net| {
        let private_site = net.start_private_site("wiki.eng.example.com", respond_hello);
        net.set_resolv_conf("nameserver 127.0.0.53\nsearch example.com\n");
        assert_eq!(fetch_body(net, "http://wiki.eng").unwrap_err().code, ErrorCode::BlockedUrl);
        assert_eq!(private_site.connection_count(), 0);
        net.add_settings("endpoints.searxng = 'http://wiki.eng'");
        assert_eq!(fetch_body(net, "http://wiki.eng").unwrap(), "hello");
    });
}

#[test]
fn running_policy_follows_resolver_configuration_changes() {
    network::run_isolated(|net| {
        let [public_ip, vpn_ip, hosts_ip] = ["public", "vpn", "hosts"].map(|label| {
            net.start_site(&format!("{label}.example"), move |_| MockResponse::text(label)).ip
        });
        net.set_dns_records("example.com", &[public_ip]);
        net.start_name_server("10.8.0.1").set_records("example.com", vec![vec![vpn_ip]]);
        let network_policy = NetworkPolicy::new(net.load_profile());
        let fetch_text = async || {
            let url = "http://example.com/".parse().unwrap();
            let client = network_policy.authorize_url(&url).await.unwrap().create_client();
            client.send(HttpRequest::get(url)).await.unwrap().text().into_owned()
        };
        net.block_on(async {
            assert_eq!(fetch_text().await, "public");
            net.set_resolv_conf("nameserver 10.8.0.1\n");
            assert_eq!(fetch_text().await, "vpn");
            net.add_to_hosts_file(&format!("{hosts_ip} example.com"));
            assert_eq!(fetch_text().await, "hosts");
        });
    });
}

#[test]
fn no_proxy_accepts_the_notations_of_other_host_lists() {
    network::run_isolated(|net| {
        let proxy = net.start_upstream_proxy("127.0.0.1:7890", None);
        net.start_site("xn--bcher-kva.example", respond_hello);
        net.add_settings("network.proxy = '127.0.0.1:7890'");
        for (list, is_proxied) in [
            ("Bücher.example.", false),
            ("*.bücher.example", false),
            ("https://bücher.example/", false),
            ("a.test; bücher.example:443", false),
            ("a.test,*", false),
            ("bücher.example:8443", true),
            ("cher-kva.example", true),
        ] {
            net.add_settings(&format!("network.no_proxy = '{list}'"));
            let tunnel_count = proxy.requested_authorities().len();
            assert_eq!(fetch_body(net, "bücher.example").unwrap(), "hello");
            assert_eq!(proxy.requested_authorities().len() > tunnel_count, is_proxied, "{list}");
        }
        net.add_settings("network.no_proxy = '192.168.*'");
        assert_eq!(fetch_body(net, "bücher.example").unwrap_err().code, ErrorCode::InvalidSettings);
    });
}

#[test]
fn plain_http_works_without_any_ca_certificate() {
    network::run_isolated(|net| {
        net.start_site("example.com", respond_hello);
        let empty_directory = net.temp_directory().join("empty");
        std::fs::create_dir(&empty_directory).unwrap();
        network::bind_mount(&empty_directory, "/etc/ssl/certs".as_ref());
        std::fs::write(net.config_file(), "").unwrap();
        assert_eq!(fetch_body(net, "http://example.com").unwrap(), "hello");
        assert_eq!(fetch_body(net, "https://example.com").unwrap_err().code, ErrorCode::Tls);
    });
}
