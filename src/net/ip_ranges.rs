//! Classifies IP addresses by range.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum AddressClass {
    Public,
    Loopback,
    Private,
    /// The address pools of fake-IP resolvers.
    FakeIp,
    /// A cloud metadata service, which issues credentials.
    Metadata,
    /// Unspecified, multicast or broadcast, so never the address of a server.
    Unusable,
}

/// The first matching range applies. The source is IANA's special-purpose address registries.
const IP_RANGES: &[(&str, AddressClass)] = &[
    ("169.254.169.254/32", AddressClass::Metadata), // most clouds
    ("169.254.170.0/24", AddressClass::Metadata),   // AWS ECS and EKS
    ("169.254.0.23/32", AddressClass::Metadata),    // Tencent
    ("100.100.100.200/32", AddressClass::Metadata), // Alibaba
    ("168.63.129.16/32", AddressClass::Metadata),   // Azure, in public space
    ("192.0.0.192/32", AddressClass::Metadata),     // Oracle
    ("fd00:ec2::/32", AddressClass::Metadata),      // AWS
    ("fd20:ce::254/128", AddressClass::Metadata),   // Google
    ("0.0.0.0/8", AddressClass::Unusable),          // RFC 1122
    ("10.0.0.0/8", AddressClass::Private),          // RFC 1918
    ("100.64.0.0/10", AddressClass::Private),       // RFC 6598, carrier NAT and Tailscale
    ("127.0.0.0/8", AddressClass::Loopback),        // RFC 1122
    ("169.254.0.0/16", AddressClass::Private),      // RFC 3927, link-local
    ("172.16.0.0/12", AddressClass::Private),       // RFC 1918
    ("192.0.0.0/24", AddressClass::Private),        // RFC 6890
    ("192.0.2.0/24", AddressClass::Private),        // RFC 5737, documentation
    ("192.88.99.0/24", AddressClass::Private),      // RFC 7526, 6to4 relays
    ("192.168.0.0/16", AddressClass::Private),      // RFC 1918
    ("198.18.0.0/15", AddressClass::FakeIp),        // RFC 2544, benchmarking
    ("198.51.100.0/24", AddressClass::Private),     // RFC 5737
    ("203.0.113.0/24", AddressClass::Private),      // RFC 5737
    ("224.0.0.0/4", AddressClass::Unusable),        // RFC 5771, multicast
    ("255.255.255.255/32", AddressClass::Unusable), // RFC 919
    ("240.0.0.0/4", AddressClass::Private),         // RFC 1112, reserved
    ("0.0.0.0/0", AddressClass::Public),
    ("::/128", AddressClass::Unusable),            // RFC 4291
    ("::1/128", AddressClass::Loopback),           // RFC 4291
    ("ff00::/8", AddressClass::Unusable),          // RFC 4291, multicast
    ("fdfe:dcba:9876::/48", AddressClass::FakeIp), // Clash
    ("fc00::/18", AddressClass::FakeIp),           // sing-box
    ("2001:2::/48", AddressClass::FakeIp),         // RFC 5180, benchmarking
    ("2001::/23", AddressClass::Private),          // RFC 2928, with Teredo
    ("2001:db8::/32", AddressClass::Private),      // RFC 3849, documentation
    ("3fff::/20", AddressClass::Private),          // RFC 9637, documentation
    ("2000::/3", AddressClass::Public),            // RFC 4291: the only global unicast space
];

pub(super) fn classify_address(ip: IpAddr) -> AddressClass {
    static PARSED_RANGES: LazyLock<Vec<(IpNet, AddressClass)>> = LazyLock::new(|| {
        let parse = |cidr: &str| cidr.parse().expect("the table contains valid CIDR ranges");
        IP_RANGES.iter().map(|&(cidr, class)| (parse(cidr), class)).collect()
    });
    let ip = unwrap_embedded_ipv4(ip);
    PARSED_RANGES
        .iter()
        .find(|(cidr, _)| cidr.contains(&ip))
        .map_or(AddressClass::Private, |&(_, class)| class)
}

/// Returns the IPv4 address embedded in `ip` (IPv4-mapped, NAT64 or 6to4), or else `ip` itself.
pub(super) fn unwrap_embedded_ipv4(ip: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = ip else { return ip };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => ip,
    }
}

pub(super) const LOOPBACK_ADDRESSES: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Returns the addresses of this machine's interfaces. For IPv6 it returns the whole link, since a
/// home or office network has public addresses there, protected only by the router's firewall.
pub(super) fn list_local_networks() -> nix::Result<Vec<IpNet>> {
    let networks = nix::ifaddrs::getifaddrs()?.filter_map(|interface| {
        let address = interface.address?;
        if let Some(v4) = address.as_sockaddr_in() {
            return Some(IpAddr::from(v4.ip()).into());
        }
        let mask = interface.netmask?.as_sockaddr_in6()?.ip();
        let prefix_length = mask.to_bits().leading_ones().max(64) as u8;
        IpNet::new(address.as_sockaddr_in6()?.ip().into(), prefix_length).ok()
    });
    Ok(networks.collect())
}
