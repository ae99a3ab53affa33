//! The network policy, rate limiter and browser pool that fetches share.

use std::sync::Arc;

use super::rate_limit::HostRateLimiter;
use crate::Profile;
use crate::browser::BrowserPool;
use crate::net::NetworkPolicy;

/// The state that all requests of one `Reader` share.
pub struct FetchContext {
    pub profile: Arc<Profile>,
    pub network_policy: NetworkPolicy,
    pub rate_limiter: HostRateLimiter,
    pub browser_pool: BrowserPool,
}

impl FetchContext {
    pub fn new(profile: Arc<Profile>) -> Self {
        Self {
            network_policy: NetworkPolicy::new(profile.clone()),
            rate_limiter: HostRateLimiter::default(),
            browser_pool: BrowserPool::new(profile.clone()),
            profile,
        }
    }
}
