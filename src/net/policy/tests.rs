//! Table-driven tests of the rules. No test here opens a socket.

use proptest::prelude::*;

use super::*;

const PUBLIC_IP: &str = "93.184.216.34";

fn parse_settings(toml: &str) -> NetworkConfig {
    toml::from_str(toml).unwrap()
}

fn parse_authority(host: &str) -> Authority {
    Authority::from_url(&format!("http://{host}/").parse().unwrap()).unwrap()
}

/// Returns whether `host` is allowed as private, given that DNS resolves it to `addresses`.
fn check_host(
    network: &NetworkConfig,
    scope: PermitScope,
    host: &str,
    addresses: &[&str],
) -> Result<bool, DenyReason> {
    let (rules, target) = (PolicyRules { network, scope: &scope }, parse_authority(host));
    let decision = rules.check_before_lookup(&target)?;
    let addresses = match target.host {
        Host::Ip(ip) => vec![ip],
        Host::Name(_) => addresses.iter().map(|ip| ip.parse().unwrap()).collect(),
    };
    assert!(!addresses.is_empty(), "{host} would have been looked up");
    let local_networks = ["93.184.216.99/32".parse().unwrap(), "2606:2800:1::/64".parse().unwrap()];
    rules
        .check_after_lookup(&target, decision, &addresses, &local_networks)
        .map(|allowed_addresses| allowed_addresses.is_private())
}

fn check_with_defaults(host: &str, addresses: &[&str]) -> Result<bool, DenyReason> {
    check_host(&NetworkConfig::default(), PermitScope::Private, host, addresses)
}

#[test]
fn range_boundaries_match_rfcs() {
    // Each row: the address before the range, its first and last, and the address after it.
    for [before, first, last, after] in [
        ["9.255.255.255", "10.0.0.0", "10.255.255.255", "11.0.0.0"],
        ["100.63.255.255", "100.64.0.0", "100.127.255.255", "100.128.0.0"],
        ["126.255.255.255", "127.0.0.0", "127.255.255.255", "128.0.0.0"],
        ["169.253.255.255", "169.254.0.0", "169.254.255.255", "169.255.0.0"],
        ["172.15.255.255", "172.16.0.0", "172.31.255.255", "172.32.0.0"],
        ["191.255.255.255", "192.0.0.0", "192.0.0.255", "192.0.1.0"],
        ["192.0.1.255", "192.0.2.0", "192.0.2.255", "192.0.3.0"],
        ["192.167.255.255", "192.168.0.0", "192.168.255.255", "192.169.0.0"],
        ["198.17.255.255", "198.18.0.0", "198.19.255.255", "198.20.0.0"],
        ["198.51.99.255", "198.51.100.0", "198.51.100.255", "198.51.101.0"],
        ["203.0.112.255", "203.0.113.0", "203.0.113.255", "203.0.114.0"],
        ["223.255.255.255", "224.0.0.0", "255.255.255.255", "1.0.0.0"],
        ["[2000:ffff::]", "[2001::]", "[2001:1ff:ffff::]", "[2001:200::]"],
        ["[2001:db7:ffff::]", "[2001:db8::]", "[2001:db8:ffff::]", "[2001:db9::]"],
    ] {
        assert_eq!(
            (check_with_defaults(before, &[]), check_with_defaults(after, &[])),
            (Ok(false), Ok(false))
        );
        assert!(
            check_with_defaults(first, &[]).is_err() && check_with_defaults(last, &[]).is_err(),
            "{first}"
        );
    }
}

#[test]
fn all_address_notations_get_the_same_decision() {
    for (host, expected) in [
        ("2130706433", Err(DenyReason::PrivateAddress)),
        ("0x7f.1", Err(DenyReason::PrivateAddress)),
        ("0177.0.0.01", Err(DenyReason::PrivateAddress)),
        ("127.1.", Err(DenyReason::PrivateAddress)),
        ("１２７。０。０。１", Err(DenyReason::PrivateAddress)),
        ("%31%30.0.0.1", Err(DenyReason::PrivateAddress)),
        ("0", Err(DenyReason::UnusableAddress)),
        ("[::]", Err(DenyReason::UnusableAddress)),
        ("[::1]", Err(DenyReason::PrivateAddress)),
        ("[::ffff:10.0.0.1]", Err(DenyReason::PrivateAddress)),
        ("[::10.0.0.1]", Err(DenyReason::PrivateAddress)),
        ("[64:ff9b::a00:1]", Err(DenyReason::PrivateAddress)),
        ("[64:ff9b:1::1]", Err(DenyReason::PrivateAddress)),
        ("[2002:7f00:1::]", Err(DenyReason::PrivateAddress)),
        ("[fe80::1]", Err(DenyReason::PrivateAddress)),
        ("[fec0::1]", Err(DenyReason::PrivateAddress)),
        ("[fd12::1]", Err(DenyReason::PrivateAddress)),
        ("[ff02::1]", Err(DenyReason::UnusableAddress)),
        ("93.184.216.99", Err(DenyReason::LocalAddress)),
        ("[64:ff9b::5db8:d863]", Err(DenyReason::LocalAddress)),
        ("[2606:2800:1::7]", Err(DenyReason::LocalAddress)),
        ("0x5db8d822", Ok(false)),
        ("[64:ff9b::5db8:d822]", Ok(false)),
        ("[2606:2800:2::7]", Ok(false)),
    ] {
        assert_eq!(check_with_defaults(host, &[]), expected, "{host}");
    }
}

#[test]
fn local_names_are_denied_before_lookup() {
    for host in [
        "localhost",
        "LOCALHOST.",
        "a.localhost",
        "printer.local",
        "db.internal",
        "nas.lan",
        "tv.home.arpa",
        "hr.corp",
        "router",
    ] {
        assert_eq!(check_with_defaults(host, &[]), Err(DenyReason::LocalName), "{host}");
    }
    for host in ["localhost.example.com", "notlocal.com", "a.milan"] {
        assert_eq!(check_with_defaults(host, &[PUBLIC_IP]), Ok(false), "{host}");
    }
}

#[test]
fn no_setting_allows_a_metadata_service() {
    let network =
        parse_settings("allow_private = ['0.0.0.0/0', '::/0', '*.internal', 'a.example.com']");
    let check_private_host =
        |host, addresses| check_host(&network, PermitScope::Private, host, addresses);
    for host in [
        "169.254.169.254",
        "[::ffff:169.254.169.254]",
        "[fd00:ec2::254]",
        "100.100.100.200",
        "168.63.129.16",
        "metadata.google.internal",
    ] {
        assert_eq!(check_private_host(host, &[]), Err(DenyReason::MetadataService), "{host}");
    }
    assert_eq!(
        check_private_host("a.example.com", &["169.254.169.254"]),
        Err(DenyReason::MetadataService)
    );
    assert_eq!(check_private_host("a.example.com", &["169.254.1.1"]), Ok(true));
}

#[test]
fn every_resolved_address_must_be_public() {
    assert_eq!(check_with_defaults("example.com", &[PUBLIC_IP, "2606:2800:2::1"]), Ok(false));
    assert_eq!(
        check_with_defaults("example.com", &[PUBLIC_IP, "10.0.0.1"]),
        Err(DenyReason::PrivateAddress)
    );
    assert_eq!(
        check_with_defaults("example.com", &["::1", PUBLIC_IP]),
        Err(DenyReason::PrivateAddress)
    );
}

#[test]
fn allow_private_covers_only_listed_hosts_in_private_scope() {
    let network =
        parse_settings("allow_private = ['wiki.lan:8080', '10.1.0.0/16', 'localhost:3000']");
    for (host, addresses, expected) in [
        ("wiki.lan:8080", &["192.168.1.2"][..], Ok(true)),
        ("wiki.lan:8081", &["192.168.1.2"], Err(DenyReason::LocalName)),
        ("a.wiki.lan:8080", &["192.168.1.2"], Err(DenyReason::LocalName)),
        ("10.1.2.3", &[], Ok(true)),
        ("10.2.0.0", &[], Err(DenyReason::PrivateAddress)),
        ("nas.lan", &["10.1.0.9"], Ok(true)),
        ("127.0.0.1:3000", &[], Ok(true)),
        ("127.0.0.1:3001", &[], Err(DenyReason::PrivateAddress)),
        ("example.com", &[PUBLIC_IP, "10.1.0.9"], Err(DenyReason::PrivateAddress)),
    ] {
        assert_eq!(check_host(&network, PermitScope::Private, host, addresses), expected, "{host}");
        assert!(check_host(&network, PermitScope::Public, host, addresses).is_err(), "{host}");
    }
}

const DOMAIN_LISTS: &str = "allow_domains = ['*.example.org', 'example.net']\n\
                            deny_domains = ['bad.example.org', '93.184.217.0/24']";

#[test]
fn allow_list_denies_unlisted_hosts() {
    let network = parse_settings(DOMAIN_LISTS);
    for host in ["a.b.example.org", "www.example.net"] {
        assert_eq!(
            check_host(&network, PermitScope::Private, host, &[PUBLIC_IP]),
            Ok(false),
            "{host}"
        );
    }
    for host in ["example.org", "notexample.net", PUBLIC_IP] {
        assert_eq!(
            check_host(&network, PermitScope::Private, host, &[]),
            Err(DenyReason::NotAllowListed),
            "{host}"
        );
    }
}

#[test]
fn deny_list_overrides_allow_list() {
    let network = parse_settings(DOMAIN_LISTS);
    for (host, addresses) in [("X.Bad.Example.org.", &[][..]), ("a.example.org", &["93.184.217.1"])]
    {
        assert_eq!(
            check_host(&network, PermitScope::Private, host, addresses),
            Err(DenyReason::DenyListed),
            "{host}"
        );
    }
}

#[test]
fn empty_allow_list_denies_every_host() {
    for toml in ["allow_domains = []", "listed_only = true"] {
        let result = check_host(&parse_settings(toml), PermitScope::Private, "example.org", &[]);
        assert_eq!(result, Err(DenyReason::NotAllowListed), "{toml}");
    }
}

#[test]
fn offline_overrides_allow_private() {
    let network = parse_settings("offline = true\nallow_private = ['nas.lan']");
    assert_eq!(
        check_host(&network, PermitScope::Private, "nas.lan", &[]),
        Err(DenyReason::Offline)
    );
}

#[test]
fn deny_list_matches_whole_domain_in_every_notation() {
    for entry in [
        ".tracker.example",
        ".Tracker.EXAMPLE.",
        " tracker.example. ",
        "https://tracker.example/",
        "HTTP://.tracker.example",
        ".tracker.example:80",
        "ｔｒａｃｋｅｒ。example",
    ] {
        let network = parse_settings(&format!("deny_domains = ['{entry}']"));
        let check_against_entry =
            |host| check_host(&network, PermitScope::Public, host, &[PUBLIC_IP]);
        for host in ["tracker.example", "a.b.TRACKER.example."] {
            assert_eq!(check_against_entry(host), Err(DenyReason::DenyListed), "{entry} {host}");
        }
        assert_eq!(check_against_entry("nottracker.example"), Ok(false), "{entry}");
    }
}

#[test]
fn leading_dot_and_wildcard_allow_subdomains_only() {
    for (key, address) in [("allow_domains", PUBLIC_IP), ("allow_private", "10.0.0.1")] {
        for entry in [".example.org", "*.example.org"] {
            let network = parse_settings(&format!("{key} = ['{entry}']"));
            let check_against_entry =
                |host| check_host(&network, PermitScope::Private, host, &[address]);
            assert!(check_against_entry("a.example.org").is_ok(), "{key} {entry}");
            assert!(check_against_entry("example.org").is_err(), "{key} {entry}");
        }
    }
}

#[test]
fn deny_list_matches_ipv4_written_as_mapped_ipv6() {
    for entry in ["::ffff:93.184.216.34", "[::ffff:5db8:d822]:80", "::ffff:93.184.216.0/120"] {
        let network = parse_settings(&format!("deny_domains = ['{entry}']"));
        assert_eq!(
            check_host(&network, PermitScope::Public, PUBLIC_IP, &[]),
            Err(DenyReason::DenyListed),
            "{entry}"
        );
        assert_eq!(
            check_host(&network, PermitScope::Public, "93.184.217.34", &[]),
            Ok(false),
            "{entry}"
        );
    }
}

#[test]
fn list_entry_that_cannot_match_as_written_is_rejected() {
    for entry in [
        "",
        "*",
        "*example.org",
        "example.*",
        "a.example b.example",
        "a.example,b.example",
        "example.org/ads",
        "https://example.org/ads",
        "https://example.org/#ads",
        "https://user@example.org/",
        "||example.org^",
        "example.org:0",
        "example.org:99999",
        "192.168.",
        "192.168.1",
        "192.168.*",
    ] {
        assert!(entry.parse::<HostRule>().is_err(), "{entry}");
    }
}

#[test]
fn fake_ip_allows_pool_addresses_only_for_public_names() {
    let network = parse_settings("fake_ip = true");
    let check_public_host =
        |host, address| check_host(&network, PermitScope::Public, host, &[address]);
    for pool_address in ["198.18.0.7", "fdfe:dcba:9876::7", "fc00::7"] {
        assert_eq!(check_with_defaults("example.com", &[pool_address]), Err(DenyReason::FakeIp));
        assert_eq!(check_public_host("example.com", pool_address), Ok(false));
        assert_eq!(check_public_host("nas.lan", pool_address), Err(DenyReason::LocalName));
    }
    assert_eq!(check_public_host("198.18.0.7", ""), Err(DenyReason::PrivateAddress));
    assert_eq!(check_public_host("example.com", "10.0.0.1"), Err(DenyReason::PrivateAddress));
}

proptest! {
    #![proptest_config(crate::net::build_proptest_config())]

    #[test]
    fn private_address_is_denied_in_every_notation(
        low in 0u32..1 << 16,
        high in prop::sample::select(vec![0x0a07u32, 0x7f00, 0xac1f, 0xc0a8, 0x6440]),
    ) {
        let number = high << 16 | low;
        let [a, b, c, d] = number.to_be_bytes();
        for host in [
            format!("{number}"),
            format!("{number:#x}"),
            format!("0{number:o}"),
            format!("{a}.{b}.{low}"),
            format!("{a:#x}.0{b:o}.{c}.{d}."),
            format!("[::ffff:{high:x}:{low:x}]"),
            format!("[64:ff9b::{a}.{b}.{c}.{d}]"),
            format!("[2002:{high:x}:{low:x}::1]"),
        ] {
            prop_assert_eq!(check_with_defaults(&host, &[]), Err(DenyReason::PrivateAddress), "{}", host);
        }
    }
}
