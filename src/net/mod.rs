//! Authorizes, resolves and opens every outbound connection.
//!
//! [`NetworkPolicy`] authorizes the requested URL and issues a [`NetworkPermit`]. Both a sandbox
//! and the [`HttpClient`] use a permit through an [`EgressProxy`], so all traffic takes one code
//! path.

mod aia;
mod authority;
mod body;
mod client;
mod connect;
mod connection_control;
mod deny_reason;
mod dns;
mod forwarder;
mod ip_ranges;
mod permit;
mod policy;
mod proxy;
mod request;
mod tls;
mod traffic_stats;
mod upstream;
mod url_error;
mod url_input;

use std::sync::{Arc, OnceLock};

use rustls::client::WebPkiServerVerifier;
use url::Url;

use crate::{Profile, Result};
use authority::Authority;
use permit::ProxyMode;
use policy::{PermitScope, PolicyRules};
use upstream::UpstreamProxies;

pub use body::{build_truncation_error, is_truncation_error};
pub use client::HttpClient;
pub use dns::list_name_servers;
pub use permit::NetworkPermit;
#[doc(hidden)]
pub use proxy::format_request_authority;
pub use proxy::{EgressProxy, WEBSOCKET_PROXY_IP};
pub use request::{HttpRequest, HttpResponse};
pub use tls::{build_ca_bundle_pem, load_extra_ca_certificates};
pub use traffic_stats::{DeniedHost, NetworkReport};
pub use url_input::parse_url;

#[derive(Clone)]
pub struct NetworkPolicy {
    context: Arc<NetworkContext>,
    service_client: Arc<OnceLock<HttpClient>>,
}

/// The state shared by all permits of a [`NetworkPolicy`]. Each part is initialized on first use.
struct NetworkContext {
    profile: Arc<Profile>,
    upstream_proxies: OnceLock<Result<UpstreamProxies>>,
    verifier: OnceLock<Result<Arc<WebPkiServerVerifier>>>,
}

impl NetworkContext {
    fn upstream_proxies(&self) -> Result<&UpstreamProxies> {
        let upstream_proxies =
            self.upstream_proxies.get_or_init(|| UpstreamProxies::new(&self.profile.network));
        upstream_proxies.as_ref().map_err(Clone::clone)
    }

    fn build_tls_config(&self) -> Result<rustls::ClientConfig> {
        tls::build_config(self.get_verifier()?)
    }

    fn get_verifier(&self) -> Result<Arc<WebPkiServerVerifier>> {
        self.verifier.get_or_init(|| tls::build_verifier(&self.profile.network)).clone()
    }
}

impl NetworkPolicy {
    pub fn new(profile: Arc<Profile>) -> Self {
        let context = NetworkContext {
            profile,
            upstream_proxies: OnceLock::new(),
            verifier: OnceLock::new(),
        };
        Self { context: Arc::new(context), service_client: Arc::default() }
    }

    /// Whether the rules allow a request for `url`, as far as can be determined without a DNS
    /// lookup.
    pub fn is_url_allowed(&self, url: &Url) -> bool {
        let rules =
            PolicyRules { network: &self.context.profile.network, scope: &PermitScope::Private };
        self.validate_authority(url).is_ok_and(|target| rules.check_before_lookup(&target).is_ok())
    }

    /// Authorizes the `url` that the user requested, and returns the permit for the sandbox that
    /// will load it. The permit covers `allow_private` only if `url` is itself on such a host.
    pub async fn authorize_url(&self, url: &Url) -> Result<NetworkPermit> {
        let target = self.validate_authority(url)?;
        let proxy_mode =
            if url.scheme() == "http" { ProxyMode::PlainHttp } else { ProxyMode::Tunnel };
        let permit = self.create_permit(PermitScope::Private);
        let route = permit.select_route(&target, proxy_mode).await?;
        Ok(if route.is_private() { permit } else { permit.into_public() })
    }

    /// Returns `host:port` of the upstream proxy for HTTPS, without its credentials, if there is
    /// one.
    pub fn get_upstream_proxy_address(&self) -> Result<Option<String>> {
        Ok(self.context.upstream_proxies()?.get_https_proxy_address())
    }

    /// Returns a permit that denies every connection.
    pub fn create_deny_all_permit(&self) -> NetworkPermit {
        self.create_permit(PermitScope::DenyAll)
    }

    /// Returns the permit for a program that uses the service at `url`. It covers public hosts, and
    /// the host of `url` even if it is private, provided that the user set it under `[endpoints]`.
    pub fn create_service_permit(&self, url: &Url) -> NetworkPermit {
        let service_authority = Authority::from_url(url).ok();
        let endpoints = self
            .list_configured_endpoints()
            .filter(|endpoint| Some(endpoint) == service_authority.as_ref());
        self.create_permit(PermitScope::Endpoints(endpoints.collect()))
    }

    /// Returns the client for external services. For a site's own files, use
    /// [`NetworkPermit::create_client`].
    pub fn service_client(&self) -> &HttpClient {
        self.service_client.get_or_init(|| {
            let scope = PermitScope::Endpoints(self.list_configured_endpoints().collect());
            HttpClient::new(NetworkPermit::without_dns_cache(self.context.clone(), scope))
        })
    }

    fn create_permit(&self, scope: PermitScope) -> NetworkPermit {
        NetworkPermit::new(self.context.clone(), scope)
    }

    fn validate_authority(&self, url: &Url) -> Result<Authority> {
        url_input::validate_url(url, &self.context.profile.limits)?;
        Authority::from_url(url)
    }

    fn list_configured_endpoints(&self) -> impl Iterator<Item = Authority> {
        self.context
            .profile
            .endpoints
            .iter_configured_urls()
            .filter_map(|url| Authority::from_url(url).ok())
    }
}

/// Returns a proptest configuration with a fixed seed, so that failures are reproducible.
#[cfg(test)]
pub(crate) fn build_proptest_config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
