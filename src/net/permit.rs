//! The permission to open connections, held by one sandbox or one HTTP client.

use std::collections::HashMap;
use std::net::{IpAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};

use super::authority::{Authority, Host};
use super::connect::{self, BoxedStream};
use super::dns::DnsResolver;
use super::ip_ranges::list_local_networks;
use super::policy::{AllowedAddresses, HostDecision, PermitScope, PolicyRules};
use super::upstream::UpstreamProxy;
use super::{EgressProxy, HttpClient, NetworkContext};
use crate::config::Limits;
use crate::{Error, ErrorCode, Result};

/// Hosts beyond this count are not cached, but are still resolved and checked for each connection.
const MAX_CACHED_HOSTS: usize = 1024;

type DnsCache = HashMap<String, Vec<IpAddr>>;

#[derive(Clone)]
pub struct NetworkPermit {
    pub(super) context: Arc<NetworkContext>,
    scope: Arc<PermitScope>,
    resolver: DnsResolver,
    /// Pins each host to its first DNS result, so that DNS rebinding cannot move a page's origin to
    /// another machine.
    dns_cache: Option<Arc<Mutex<DnsCache>>>,
}

/// How to connect to a host that the policy allowed.
#[derive(Clone)]
pub(super) enum ConnectionRoute {
    Direct(AllowedAddresses),
    ProxyByAddress(UpstreamProxy, AllowedAddresses),
    ProxyByName(UpstreamProxy),
}

impl ConnectionRoute {
    pub fn is_private(&self) -> bool {
        matches!(self, Self::Direct(allowed_addresses) if allowed_addresses.is_private())
    }
}

/// How a connection will be used, which selects the upstream proxy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProxyMode {
    PlainHttp,
    Tunnel,
}

impl NetworkPermit {
    pub(super) fn new(context: Arc<NetworkContext>, scope: PermitScope) -> Self {
        Self { dns_cache: Some(Arc::default()), ..Self::without_dns_cache(context, scope) }
    }

    /// Creates a permit without DNS pinning, for a client that lives as long as the process and so
    /// must follow DNS changes.
    pub(super) fn without_dns_cache(context: Arc<NetworkContext>, scope: PermitScope) -> Self {
        Self { context, scope: Arc::new(scope), resolver: DnsResolver::default(), dns_cache: None }
    }

    /// Whether this permit covers the hosts in `allow_private`.
    pub fn allows_private_hosts(&self) -> bool {
        *self.scope == PermitScope::Private
    }

    /// Serves a sandbox's HTTP proxy on `listener` until the [`EgressProxy`] is dropped. Must be
    /// called within a Tokio runtime.
    pub fn start_proxy(&self, listener: TcpListener) -> EgressProxy {
        let max_traffic_bytes =
            Limits::megabytes_to_bytes(self.context.profile.limits.sandbox_traffic_mb);
        EgressProxy::start(self.clone(), listener, max_traffic_bytes, None)
    }

    /// Creates an HTTP client with this permit, for a site's own files such as `robots.txt`.
    pub fn create_client(&self) -> HttpClient {
        HttpClient::new(self.clone())
    }

    /// Denies `target` if it is a configured endpoint that is not public, so that no other origin
    /// can redirect to it.
    pub(super) async fn check_redirect(&self, target: &Authority) -> Result<()> {
        if matches!(&*self.scope, PermitScope::Endpoints(endpoints) if endpoints.contains(target)) {
            Self::without_dns_cache(self.context.clone(), PermitScope::Public)
                .select_route(target, ProxyMode::Tunnel)
                .await?;
        }
        Ok(())
    }

    pub(super) async fn connect(
        &self,
        target: &Authority,
        route: &ConnectionRoute,
    ) -> Result<BoxedStream> {
        match route {
            ConnectionRoute::Direct(allowed_addresses) => {
                connect::connect_directly(allowed_addresses).await
            }
            ConnectionRoute::ProxyByAddress(upstream, allowed_addresses) => {
                connect::race_connections(allowed_addresses, |address| {
                    let checked_target =
                        Authority { host: Host::Ip(address.ip()), port: address.port() };
                    async move { upstream.open_tunnel(&checked_target, &self.context).await }
                })
                .await
            }
            ConnectionRoute::ProxyByName(upstream) => {
                upstream.open_tunnel(target, &self.context).await
            }
        }
    }

    /// Applies the network policy to `target`, and logs the decision.
    pub(super) async fn select_route(
        &self,
        target: &Authority,
        proxy_mode: ProxyMode,
    ) -> Result<ConnectionRoute> {
        let result = self.apply_policy(target, proxy_mode).await;
        match &result {
            Ok(route) => {
                let is_proxied = !matches!(route, ConnectionRoute::Direct(_));
                let is_private = route.is_private();
                tracing::debug!(host = %target, is_private, is_proxied, "host allowed");
            }
            Err(error) if error.code == ErrorCode::BlockedUrl => {
                tracing::info!(host = %target, reason = error.to_log_text(), "host denied");
            }
            Err(error) => tracing::debug!(host = %target, error = error.to_log_text(), "no route"),
        }
        result
    }

    async fn apply_policy(
        &self,
        target: &Authority,
        proxy_mode: ProxyMode,
    ) -> Result<ConnectionRoute> {
        let network = &self.context.profile.network;
        let rules = PolicyRules { network, scope: &self.scope };
        let decision = rules.check_before_lookup(target)?;
        let upstream = self.context.upstream_proxies()?.select_proxy(target, proxy_mode);
        let is_resolved_by_proxy =
            network.proxy_resolves_names && matches!(target.host, Host::Name(_));
        let allowed_addresses = match (&upstream, decision) {
            (Some(upstream), HostDecision::CheckAddresses) if is_resolved_by_proxy => {
                return Ok(ConnectionRoute::ProxyByName(upstream.clone()));
            }
            _ => self.authorize_addresses(&rules, target, decision).await,
        };
        match (upstream, allowed_addresses) {
            (Some(upstream), Ok(allowed_addresses)) if !allowed_addresses.is_private() => {
                Ok(ConnectionRoute::ProxyByAddress(upstream, allowed_addresses))
            }
            (_, Ok(allowed_addresses)) => Ok(ConnectionRoute::Direct(allowed_addresses)),
            (Some(upstream), Err(error)) if error.code == ErrorCode::Dns => match decision {
                HostDecision::AllowedByName if is_resolved_by_proxy => {
                    Ok(ConnectionRoute::ProxyByName(upstream))
                }
                HostDecision::CheckAddresses => Err(suggest_proxy_dns(&error)),
                _ => Err(error),
            },
            (_, Err(error)) => Err(error),
        }
    }

    async fn authorize_addresses(
        &self,
        rules: &PolicyRules<'_>,
        target: &Authority,
        decision: HostDecision,
    ) -> Result<AllowedAddresses> {
        let addresses = match &target.host {
            Host::Ip(ip) => vec![*ip],
            Host::Name(name) => self.resolve_name(name).await?,
        };
        let local_networks = list_local_networks().map_err(|errno| {
            let message = format!(
                "cannot list this machine's IP addresses ({errno}); \
                 allow fumehood to open netlink sockets"
            );
            Error::new(ErrorCode::Network, message)
        })?;
        Ok(rules.check_after_lookup(target, decision, &addresses, &local_networks)?)
    }

    async fn resolve_name(&self, name: &str) -> Result<Vec<IpAddr>> {
        let Some(dns_cache) = &self.dns_cache else {
            return self.resolver.resolve_name(name).await;
        };
        let lock_cache = || dns_cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached_addresses) = lock_cache().get(name) {
            return Ok(cached_addresses.clone());
        }
        let addresses = self.resolver.resolve_name(name).await?;
        let mut dns_cache = lock_cache();
        if dns_cache.len() >= MAX_CACHED_HOSTS {
            return Ok(addresses);
        }
        Ok(dns_cache.entry(name.to_owned()).or_insert(addresses).clone())
    }

    /// Restricts this permit to public hosts, keeping its DNS cache.
    pub(super) fn into_public(self) -> Self {
        Self { scope: Arc::new(PermitScope::Public), ..self }
    }
}

fn suggest_proxy_dns(error: &Error) -> Error {
    let remedy = "or, if only your proxy can resolve names, set `network.proxy_resolves_names`";
    error.with_message(format!("{error}, {remedy}"))
}
