//! `[network]`: the host allowlists and denylist, CA certificates and upstream proxy.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::HostRule;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkConfig {
    /// Denies every DNS lookup and connection, regardless of the other settings.
    pub offline: bool,
    /// Private hosts that may be requested directly, but never from a public page or its redirects.
    pub allow_private: Vec<HostRule>,
    /// `None` allows any public host. An empty list allows no host.
    pub allow_domains: Option<Vec<HostRule>>,
    /// Treats an unset `allow_domains` as an empty list.
    pub listed_only: bool,
    /// Takes precedence over every allowlist.
    pub deny_domains: Vec<HostRule>,
    /// A PEM file of CA certificates to trust in addition to the system's.
    pub ca_file: Option<PathBuf>,
    /// The upstream proxy's URL. `None` uses the environment; an empty string disables the proxy.
    pub proxy: Option<String>,
    /// Hosts that bypass the upstream proxy, in `NO_PROXY` syntax. `None` uses that variable.
    pub no_proxy: Option<String>,
    /// Delegates DNS resolution to the upstream proxy, which must then block private IP addresses.
    pub proxy_resolves_names: bool,
    /// Allows names to resolve to the fake-IP ranges of Clash, Surge and sing-box.
    pub fake_ip: bool,
}
