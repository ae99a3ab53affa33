//! Enforces a minimum interval between requests to the same host.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use url::Url;

/// Maps each host to the earliest time of its next request.
#[derive(Default)]
pub struct HostRateLimiter(Mutex<HashMap<String, Instant>>);

impl HostRateLimiter {
    /// Waits until a request to the host of `url` is allowed, then blocks that host for `interval`.
    /// A cancelled wait does not delay other requests.
    pub async fn wait_for_permit(&self, url: &Url, interval: Duration) {
        while let Some(next_permit_time) =
            self.update_next_permit_time(url, |next_permit_time, now| {
                if *next_permit_time > now {
                    return Some(*next_permit_time);
                }
                *next_permit_time = now + interval;
                None
            })
        {
            sleep_until(next_permit_time).await;
        }
    }

    /// Blocks all requests to the host of `url` for `duration`, for example after HTTP 429.
    pub fn start_backoff(&self, url: &Url, duration: Duration) {
        self.update_next_permit_time(url, |next_permit_time, now| {
            *next_permit_time = (*next_permit_time).max(now + duration)
        });
    }

    fn update_next_permit_time<T>(
        &self,
        url: &Url,
        update: impl FnOnce(&mut Instant, Instant) -> T,
    ) -> T {
        let mut permit_times = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        permit_times.retain(|_, next_permit_time| *next_permit_time > now);
        update(permit_times.entry(url.host_str().unwrap_or_default().into()).or_insert(now), now)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn rate_limit_applies_per_host() {
        let (rate_limiter, hour) = (HostRateLimiter::default(), Duration::from_secs(3600));
        let parse_url = |text| Url::parse(text).unwrap();
        let try_acquire =
            |text| rate_limiter.wait_for_permit(&parse_url(text), hour).now_or_never().is_some();
        assert!(try_acquire("https://a.example/1"));
        assert!(!try_acquire("http://a.example/2"));
        assert!(try_acquire("https://b.example/1"));
        rate_limiter.start_backoff(&parse_url("https://c.example"), hour);
        assert!(!try_acquire("https://c.example/1"));
    }
}
