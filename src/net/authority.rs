//! A host and port in canonical form, so that the policy treats all notations of a host alike.

use std::fmt;
use std::net::IpAddr;

use url::Url;

use super::url_error::build_invalid_url_error;
use crate::Result;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Authority {
    pub host: Host,
    pub port: u16,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Host {
    /// Lower-case ASCII, without a trailing dot.
    Name(String),
    Ip(IpAddr),
}

impl Authority {
    pub fn from_url(url: &Url) -> Result<Self> {
        let parts = url.host_str().zip(url.port_or_known_default());
        let target = parts.and_then(|(host, port)| Self::new(host, port));
        target.ok_or_else(|| build_invalid_url_error("its host is malformed"))
    }

    /// Parses `host` as a browser does: `0x7f.1` and `2130706433` are IP addresses.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let host = match url::Host::parse(host).ok()? {
            url::Host::Ipv4(ip) => Host::Ip(ip.into()),
            url::Host::Ipv6(ip) => Host::Ip(IpAddr::from(ip).to_canonical()),
            url::Host::Domain(name) => {
                let name = name.trim_suffix('.');
                (name.len() <= 253 && name.split('.').all(is_valid_dns_label)).then_some(())?;
                Host::Name(name.to_owned())
            }
        };
        Some(Self { host, port })
    }
}

fn is_valid_dns_label(label: &str) -> bool {
    (1..=63).contains(&label.len())
        && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "{name}"),
            Self::Ip(IpAddr::V4(ip)) => write!(f, "{ip}"),
            Self::Ip(IpAddr::V6(ip)) => write!(f, "[{ip}]"),
        }
    }
}

impl fmt::Display for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
