//! The network policy's rules. This module does no I/O.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::authority::{Authority, Host};
use super::deny_reason::DenyReason;
use super::ip_ranges::{AddressClass, LOOPBACK_ADDRESSES, classify_address, unwrap_embedded_ipv4};
use crate::config::{HostRule, NetworkConfig};

#[cfg(test)]
mod tests;

/// Suffixes that no public host has (RFC 6761, 6762, 8375, and those that routers and companies
/// use).
const LOCAL_SUFFIXES: &[&str] = &[
    "localhost",
    "local",
    "localdomain",
    "internal",
    "intranet",
    "private",
    "lan",
    "home",
    "home.arpa",
    "corp",
    "svc",
];

const METADATA_NAMES: &[&str] = &[
    "metadata",
    "metadata.goog",
    "metadata.google.internal",
    "metadata.tencentyun.com",
    "instance-data",
    "instance-data.ec2.internal",
];

/// The hosts that a permit covers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum PermitScope {
    DenyAll,
    Public,
    /// Public hosts and those in `allow_private`.
    Private,
    /// Public hosts and these endpoints, which the user configured.
    Endpoints(Vec<Authority>),
}

/// Addresses that the policy allowed. Only this module can construct the type, and the `connect`
/// module accepts no other.
#[derive(Debug, Clone)]
pub(super) struct AllowedAddresses {
    addresses: Vec<SocketAddr>,
    is_private: bool,
}

impl AllowedAddresses {
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    pub fn is_private(&self) -> bool {
        self.is_private
    }
}

/// The decision on a host before its DNS lookup.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum HostDecision {
    /// The host's addresses must be public, or in an allowed private range.
    CheckAddresses,
    /// The user listed the host by name, so its addresses may be private.
    AllowedByName,
    /// The host is denied for this reason, unless it resolves into an allowed private range.
    RequireAllowedRange(DenyReason),
}

pub(super) struct PolicyRules<'a> {
    pub network: &'a NetworkConfig,
    pub scope: &'a PermitScope,
}

impl PolicyRules<'_> {
    /// Applies every rule that needs no DNS lookup, since a lookup itself sends data to the
    /// network.
    pub fn check_before_lookup(&self, target: &Authority) -> Result<HostDecision, DenyReason> {
        if self.network.offline {
            return Err(DenyReason::Offline);
        }
        if *self.scope == PermitScope::DenyAll {
            return Err(DenyReason::NoNetworkAccess);
        }
        if is_denied(&self.network.deny_domains, target) {
            return Err(DenyReason::DenyListed);
        }
        let decision = self.classify_host(target)?;
        if let Host::Ip(ip) = target.host {
            self.check_after_lookup(target, decision, &[ip], &[])?;
        }
        Ok(decision)
    }

    fn classify_host(&self, target: &Authority) -> Result<HostDecision, DenyReason> {
        if matches!(&target.host, Host::Name(name) if METADATA_NAMES.contains(&name.as_str())) {
            return Err(DenyReason::MetadataService);
        }
        if self.is_allowed_by_name(target) {
            return Ok(HostDecision::AllowedByName);
        }
        let is_unlisted = match &self.network.allow_domains {
            Some(rules) => !is_listed(rules, target),
            None => self.network.listed_only,
        };
        let has_ranges =
            self.get_private_rules().iter().any(|rule| rule.get_ip_range(target.port).is_some());
        match &target.host {
            Host::Name(name) if is_local_name(name) => {
                if has_ranges
                    || is_localhost(name)
                        && self.is_in_allowed_range(LOOPBACK_ADDRESSES[0], target.port)
                {
                    Ok(HostDecision::RequireAllowedRange(DenyReason::LocalName))
                } else {
                    Err(DenyReason::LocalName)
                }
            }
            Host::Ip(_) if is_unlisted => {
                Ok(HostDecision::RequireAllowedRange(DenyReason::NotAllowListed))
            }
            Host::Name(_) if is_unlisted => Err(DenyReason::NotAllowListed),
            _ => Ok(HostDecision::CheckAddresses),
        }
    }

    /// Checks the `addresses` of `target`. `local_networks` are the networks of this machine.
    pub fn check_after_lookup(
        &self,
        target: &Authority,
        decision: HostDecision,
        addresses: &[IpAddr],
        local_networks: &[IpNet],
    ) -> Result<AllowedAddresses, DenyReason> {
        let port = target.port;
        let mut usable_addresses = Vec::new();
        let mut overridden_reasons = Vec::new();
        for &ip in addresses {
            let overridable_reason = self.check_address(target, ip, local_networks)?;
            let is_allowed =
                decision == HostDecision::AllowedByName || self.is_in_allowed_range(ip, port);
            match (decision, overridable_reason) {
                (HostDecision::RequireAllowedRange(_), _) if !is_allowed => continue,
                (_, Some(deny_reason)) if !is_allowed => return Err(deny_reason),
                _ => overridden_reasons.extend(overridable_reason),
            }
            usable_addresses.push(SocketAddr::new(ip, port));
        }
        match (decision, overridden_reasons.first()) {
            (HostDecision::RequireAllowedRange(deny_reason), _) if usable_addresses.is_empty() => {
                Err(deny_reason)
            }
            // An attacker's name with one public and one allowed private address would load the
            // attacker's page in a sandbox that can reach the private network.
            (HostDecision::CheckAddresses, Some(&deny_reason))
                if overridden_reasons.len() < usable_addresses.len() =>
            {
                Err(deny_reason)
            }
            _ => Ok(AllowedAddresses {
                addresses: usable_addresses,
                is_private: !overridden_reasons.is_empty(),
            }),
        }
    }

    /// Returns `Err` for an unconditional denial, and `Some` for one that `allow_private` can
    /// override.
    fn check_address(
        &self,
        target: &Authority,
        ip: IpAddr,
        local_networks: &[IpNet],
    ) -> Result<Option<DenyReason>, DenyReason> {
        if is_listed(
            &self.network.deny_domains,
            &Authority { host: Host::Ip(ip), port: target.port },
        ) {
            return Err(DenyReason::DenyListed);
        }
        let is_host_name = matches!(target.host, Host::Name(_));
        let is_local_address = local_networks
            .iter()
            .any(|cidr| cidr.contains(&ip) || cidr.contains(&unwrap_embedded_ipv4(ip)));
        match classify_address(ip) {
            AddressClass::Metadata => Err(DenyReason::MetadataService),
            AddressClass::Unusable => Err(DenyReason::UnusableAddress),
            AddressClass::Loopback | AddressClass::Private => Ok(Some(DenyReason::PrivateAddress)),
            AddressClass::FakeIp if !is_host_name => Ok(Some(DenyReason::PrivateAddress)),
            AddressClass::FakeIp if !self.network.fake_ip => Ok(Some(DenyReason::FakeIp)),
            // A TUN device's IPv6 link is its fake-IP pool, so only its IPv4 address can be
            // distinguished from the pool.
            AddressClass::FakeIp => {
                Ok((is_local_address && ip.is_ipv4()).then_some(DenyReason::LocalAddress))
            }
            AddressClass::Public => Ok(is_local_address.then_some(DenyReason::LocalAddress)),
        }
    }

    fn get_private_rules(&self) -> &[HostRule] {
        if *self.scope == PermitScope::Private { &self.network.allow_private } else { &[] }
    }

    fn is_allowed_by_name(&self, target: &Authority) -> bool {
        match (self.scope, &target.host) {
            (PermitScope::Endpoints(endpoints), _) => endpoints.contains(target),
            (_, Host::Name(name)) => {
                self.get_private_rules().iter().any(|rule| rule.matches_name(name, target.port))
            }
            (_, Host::Ip(_)) => false,
        }
    }

    fn is_in_allowed_range(&self, ip: IpAddr, port: u16) -> bool {
        self.get_private_rules().iter().any(|rule| {
            rule.contains(ip, port)
                || LOOPBACK_ADDRESSES.contains(&ip) && rule.matches_name("localhost", port)
        })
    }
}

fn is_listed(rules: &[HostRule], target: &Authority) -> bool {
    rules.iter().any(|rule| match target.host {
        Host::Name(ref name) => rule.matches_name_or_subdomain(name, target.port),
        Host::Ip(ip) => {
            rule.contains(ip, target.port) || rule.contains(unwrap_embedded_ipv4(ip), target.port)
        }
    })
}

/// Like [`is_listed`], but `.example.org` also matches `example.org`.
pub(super) fn is_denied(rules: &[HostRule], target: &Authority) -> bool {
    match &target.host {
        Host::Name(name) => rules.iter().any(|rule| rule.denies_name(name, target.port)),
        Host::Ip(_) => is_listed(rules, target),
    }
}

fn has_suffix(name: &str, suffix: &str) -> bool {
    name.strip_suffix(suffix).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}

pub(super) fn is_localhost(name: &str) -> bool {
    has_suffix(name, "localhost")
}

/// Whether `name` has meaning only on a private network, as any name without a dot does.
pub(super) fn is_local_name(name: &str) -> bool {
    !name.contains('.') || LOCAL_SUFFIXES.iter().any(|suffix| has_suffix(name, suffix))
}
