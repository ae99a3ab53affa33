//! A pool of single-use browsers, launched on demand or in advance.

use std::collections::VecDeque;
use std::mem::DropGuard;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Browser, find_browser, nss_database};
use crate::{Profile, Result};

/// Delays a pre-launch, so that it does not compete with the response that is being sent.
const PRELAUNCH_DELAY: Duration = Duration::from_millis(20);

type PrelaunchedBrowser = AbortOnDropHandle<Result<Browser>>;

/// Cheap to clone. Dropping the last clone terminates the pre-launched browsers.
#[derive(Clone)]
pub struct BrowserPool {
    factory: Arc<BrowserFactory>,
    idle_browsers: Arc<Mutex<IdleBrowsers>>,
}

struct BrowserFactory {
    profile: Arc<Profile>,
    nss_database: OnceCell<nss_database::NssDatabase>,
}

#[derive(Default)]
struct IdleBrowsers {
    target_count: usize,
    idle_timeout: Duration,
    /// Ordered from the oldest; some may still be starting.
    browsers: VecDeque<PrelaunchedBrowser>,
    eviction_task: Option<AbortOnDropHandle<()>>,
}

impl BrowserFactory {
    async fn launch_browser(self: Arc<Self>) -> Result<Browser> {
        let program = find_browser(&self.profile.page)?;
        let nss_database =
            self.nss_database.get_or_try_init(|| nss_database::build_database(&self.profile));
        Browser::launch(program, nss_database.map_ok(Clone::clone), &self.profile).await
    }

    async fn prelaunch_browser(self: Arc<Self>) -> Result<Browser> {
        tokio::time::sleep(PRELAUNCH_DELAY).await;
        let browser = self.launch_browser().await?;
        browser.warm_up().await?;
        Ok(browser)
    }
}

impl BrowserPool {
    pub fn new(profile: Arc<Profile>) -> Self {
        Self {
            factory: Arc::new(BrowserFactory { profile, nss_database: OnceCell::new() }),
            idle_browsers: Arc::default(),
        }
    }

    /// Keeps `count` browsers pre-launched, and evicts them if none is acquired for `idle_timeout`.
    pub fn enable_prelaunch(&self, count: usize, idle_timeout: Duration) {
        let mut idle_browsers = lock_idle_browsers(&self.idle_browsers);
        (idle_browsers.target_count, idle_browsers.idle_timeout) = (count, idle_timeout);
        drop(idle_browsers);
        self.refill_pool();
    }

    /// Returns a browser that has loaded no page.
    pub async fn acquire_browser(&self) -> Result<Browser> {
        loop {
            let Some(prelaunched) = lock_idle_browsers(&self.idle_browsers).browsers.pop_front()
            else {
                // A browser that was killed during startup has loaded no page, so a retry is safe.
                let launch = || self.factory.clone().launch_browser();
                return launch().or_else(|_| launch()).await;
            };
            if let Ok(Ok(browser)) = prelaunched.await
                && browser.is_alive().await
            {
                return Ok(browser);
            }
        }
    }

    /// Returns a guard that refills the pool on drop, so that no launch competes with a fetch.
    pub fn defer_refill(&self) -> impl Drop + '_ {
        DropGuard::new(self, Self::refill_pool)
    }

    fn refill_pool(&self) {
        let mut idle_browsers = lock_idle_browsers(&self.idle_browsers);
        while idle_browsers.browsers.len() < idle_browsers.target_count {
            idle_browsers.browsers.push_back(AbortOnDropHandle::new(tokio::spawn(
                self.factory.clone().prelaunch_browser(),
            )));
        }
        if idle_browsers.target_count > 0 {
            let eviction = evict_at(
                Instant::now() + idle_browsers.idle_timeout,
                Arc::downgrade(&self.idle_browsers),
            );
            idle_browsers.eviction_task = Some(AbortOnDropHandle::new(tokio::spawn(eviction)));
        }
    }
}

async fn evict_at(deadline: Instant, idle_browsers: Weak<Mutex<IdleBrowsers>>) {
    tokio::time::sleep_until(deadline).await;
    if let Some(idle_browsers) = idle_browsers.upgrade() {
        lock_idle_browsers(&idle_browsers).browsers.clear();
    }
}

fn lock_idle_browsers(idle_browsers: &Mutex<IdleBrowsers>) -> MutexGuard<'_, IdleBrowsers> {
    idle_browsers.lock().unwrap_or_else(PoisonError::into_inner)
}
