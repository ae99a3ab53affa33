//! Parses and matches the entries of host allowlists and denylists.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// `example.org`, `*.example.org`, `.example.org`, an IP address or a CIDR range. All but a range
/// may have a `:PORT`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    pattern: HostPattern,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum HostPattern {
    Exact(String),
    Wildcard(String),
    /// `.example.org`. Programs disagree on whether that includes `example.org`, so it has the safe
    /// meaning: included in a denylist, and excluded in an allowlist.
    Suffix(String),
    Range(IpNet),
}

impl HostRule {
    /// Returns whether the rule matches `name` on `port`, exactly or by wildcard.
    pub fn matches_name(&self, name: &str, port: u16) -> bool {
        self.matches_port(port)
            && match &self.pattern {
                HostPattern::Exact(rule_name) => rule_name == name,
                HostPattern::Wildcard(parent) | HostPattern::Suffix(parent) => {
                    is_subdomain(name, parent)
                }
                HostPattern::Range(_) => false,
            }
    }

    /// Like [`matches_name`](Self::matches_name), but an exact name also matches its subdomains.
    pub fn matches_name_or_subdomain(&self, name: &str, port: u16) -> bool {
        self.matches_name(name, port)
            || self.matches_port(port)
                && matches!(&self.pattern, HostPattern::Exact(rule_name) if is_subdomain(name, rule_name))
    }

    /// Like [`Self::matches_name_or_subdomain`], but `.example.org` also matches `example.org`.
    pub fn denies_name(&self, name: &str, port: u16) -> bool {
        self.matches_name_or_subdomain(name, port)
            || self.matches_port(port)
                && matches!(&self.pattern, HostPattern::Suffix(apex) if apex == name)
    }

    pub fn contains(&self, ip: IpAddr, port: u16) -> bool {
        self.get_ip_range(port).is_some_and(|range| range.contains(&ip))
    }

    /// Returns the rule's IP range, if it is an IP address or CIDR rule that matches `port`.
    pub fn get_ip_range(&self, port: u16) -> Option<IpNet> {
        match self.pattern {
            HostPattern::Range(range) if self.matches_port(port) => Some(range),
            _ => None,
        }
    }

    fn matches_port(&self, port: u16) -> bool {
        self.port.is_none_or(|rule_port| rule_port == port)
    }

    fn parse(text: &str) -> Option<Self> {
        if let Ok(range) = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            return Some(Self { pattern: HostPattern::Range(unmap_ipv4(range)), port: None });
        }
        if text.contains("://") {
            return Self::parse_origin(text);
        }
        let text = text.trim_suffix('/');
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => {
                (host, Some(port.parse::<NonZeroU16>().ok()?.get()))
            }
            _ => (text, None),
        };
        let parent = host.strip_prefix("*.").or_else(|| host.strip_prefix('.'));
        let pattern = match (Host::parse(parent.unwrap_or(host)).ok()?, parent) {
            (Host::Domain(name), None) => HostPattern::Exact(validate_domain_name(&name)?),
            (Host::Domain(name), Some(_)) if host.starts_with('.') => {
                HostPattern::Suffix(validate_domain_name(&name)?)
            }
            (Host::Domain(name), Some(_)) => HostPattern::Wildcard(validate_domain_name(&name)?),
            // A URL parser reads `192.168.` as 192.0.0.168, but in a host list it means a prefix.
            (Host::Ipv4(ip), None) if ip.is_loopback() || !is_address_prefix(host) => {
                HostPattern::Range(IpAddr::from(ip).into())
            }
            (Host::Ipv6(ip), None) => HostPattern::Range(IpAddr::from(ip).to_canonical().into()),
            _ => return None,
        };
        Some(Self { pattern, port })
    }

    /// Parses an origin such as `http://localhost:3000/`. Rejects a path, which would imply a
    /// narrower rule than is enforced.
    fn parse_origin(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok().filter(|url| url.path() == "/" && url.query().is_none())?;
        let authority = text.split_once("://")?.1;
        Self::parse(authority).filter(|_| url.username().is_empty())
    }
}

/// Hosts are matched by their IPv4 address, so `::ffff:10.0.0.0/104` must become `10.0.0.0/8`.
fn unmap_ipv4(range: IpNet) -> IpNet {
    match (range.addr().to_canonical(), range.prefix_len().checked_sub(96)) {
        (IpAddr::V4(ip), Some(prefix_length)) => {
            IpNet::new(ip.into(), prefix_length).unwrap_or(range)
        }
        _ => range,
    }
}

/// Whether `host` is one to three octets, as in `10` or `192.168.`.
fn is_address_prefix(host: &str) -> bool {
    let octets: Vec<_> = host.trim_end_matches('.').split('.').collect();
    octets.len() < 4 && octets.iter().all(|octet| octet.parse::<u8>().is_ok())
}

fn validate_domain_name(name: &str) -> Option<String> {
    let name = name.trim_suffix('.');
    let is_label_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    name.split('.')
        .all(|label| !label.is_empty() && label.bytes().all(is_label_byte))
        .then(|| name.into())
}

fn is_subdomain(name: &str, parent: &str) -> bool {
    name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(input: &str) -> Result<Self, String> {
        Self::parse(input.trim()).ok_or_else(|| {
            format!(
                "{input:?} is not a host; write example.org, *.example.org, wiki.lan:8080, \
                 an IP address, or a range such as 10.0.0.0/8, with one host per entry and no path"
            )
        })
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(input: String) -> Result<Self, String> {
        input.parse()
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.pattern, self.port) {
            (HostPattern::Exact(name), _) => write!(f, "{name}")?,
            (HostPattern::Wildcard(parent), _) => write!(f, "*.{parent}")?,
            (HostPattern::Suffix(apex), _) => write!(f, ".{apex}")?,
            (HostPattern::Range(range), None) => write!(f, "{range}")?,
            (HostPattern::Range(IpNet::V4(network)), Some(_)) => write!(f, "{}", network.addr())?,
            (HostPattern::Range(IpNet::V6(network)), Some(_)) => write!(f, "[{}]", network.addr())?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}
