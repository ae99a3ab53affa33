//! Runs the loads that fill the cache. Equal concurrent requests share one load, which ends when
//! the last of them is dropped. A load with actions is never shared.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use url::Url;

use super::{FetchResult, Reader, View, cache};
use crate::fetch::Request;
use crate::{ErrorCode, Result, net};

/// Deadlines that differ by less than this count as equal.
const DEADLINE_TOLERANCE: Duration = Duration::from_millis(500);

type LoadFuture = BoxFuture<'static, LoadResult>;
type LoadsByKey = HashMap<Request, Vec<PendingLoad>>;

#[derive(Clone)]
pub(super) struct LoadResult {
    pub outcome: Result<Arc<FetchResult>>,
    /// The time until the load's deadline when it left the queue.
    pub time_budget: Duration,
}

/// The loads that a new request may join, and whose results may be cached.
#[derive(Default)]
pub(super) struct PendingLoads {
    /// Lock this before the cache, never after it.
    by_key: Mutex<LoadsByKey>,
    next_id: AtomicU64,
}

struct PendingLoad {
    id: u64,
    deadline: Option<Instant>,
    future: WeakShared<LoadFuture>,
}

/// Removes a load from `PendingLoads` when it finishes or is cancelled.
struct LoadRegistration {
    reader: Reader,
    key: Request,
    id: u64,
}

/// Invalidates the cached copies from `hosts` when dropped, so also after an error or cancellation.
struct CacheInvalidation<'a> {
    reader: &'a Reader,
    hosts: Vec<String>,
}

impl Reader {
    pub(super) async fn get_or_share_load(&self, request: Request) -> Result<Arc<FetchResult>> {
        loop {
            let load = {
                let mut loads = self.pending_loads.lock_loads();
                if let Some(fetch_result) = self.cache.get(&request) {
                    tracing::debug!("cache hit");
                    return Ok(fetch_result);
                }
                self.join_or_start_load(&mut loads, &request)
            };
            let LoadResult { outcome, time_budget } = load.await;
            let is_incomplete = match &outcome {
                Ok(fetch_result) => fetch_result.document.is_partial(),
                Err(error) => matches!(error.code, ErrorCode::Timeout | ErrorCode::Busy),
            };
            // Another request's short deadline must not decide this request's result.
            let has_more_time =
                request.get_remaining_time() > time_budget.saturating_add(DEADLINE_TOLERANCE);
            if !(is_incomplete && has_more_time) {
                return outcome;
            }
        }
    }

    fn join_or_start_load(&self, loads: &mut LoadsByKey, request: &Request) -> Shared<LoadFuture> {
        let key = cache::build_cache_key(request);
        let loads = loads.entry(key.clone()).or_default();
        if request.no_cache {
            // Earlier loads continue for their callers, but must not overwrite the newer copy.
            loads.clear();
        }
        let mut joinable = loads.iter().filter(|load| load.ends_by(request.deadline));
        if let Some(future) = joinable.find_map(|load| load.future.upgrade()) {
            tracing::debug!("cache miss; joining a pending load");
            return future;
        }
        tracing::debug!(no_cache = request.no_cache, "cache miss");
        let id = self.pending_loads.next_id.fetch_add(1, Ordering::Relaxed);
        let registration = LoadRegistration { reader: self.clone(), key, id };
        let future = registration.run_load(request.clone()).boxed().shared();
        let deadline = request.deadline;
        loads.extend(future.downgrade().map(|future| PendingLoad { id, deadline, future }));
        future
    }

    /// Performs `request.actions`, and stores the result for calls that continue from `view`.
    pub(super) async fn load_with_actions(
        &self,
        request: Request,
        view: View,
    ) -> Result<Arc<FetchResult>> {
        let mut invalidation = request.has_side_effects().then(|| CacheInvalidation {
            reader: self,
            hosts: Vec::from_iter(self.parse_host(&request)),
        });
        let fetch_result = self.load_page(request).await.outcome?;
        if let Some(invalidation) = &mut invalidation {
            invalidation.hosts.extend(get_host(&fetch_result.document.url));
        }
        self.cache.put(&fetch_result, view);
        Ok(fetch_result)
    }

    fn parse_host(&self, request: &Request) -> Option<String> {
        get_host(&net::parse_url(&request.target.to_string(), &self.profile().limits).ok()?)
    }
}

fn get_host(url: &Url) -> Option<String> {
    url.host_str().map(String::from)
}

impl PendingLoads {
    fn lock_loads(&self) -> MutexGuard<'_, LoadsByKey> {
        self.by_key.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PendingLoad {
    /// A request that joined a load with a later deadline would lose its own partial result.
    fn ends_by(&self, deadline: Option<Instant>) -> bool {
        deadline.is_none_or(|deadline| {
            self.deadline.is_some_and(|load_deadline| {
                load_deadline.duration_since(deadline) < DEADLINE_TOLERANCE
            })
        })
    }
}

impl LoadRegistration {
    async fn run_load(self, request: Request) -> LoadResult {
        let result = self.reader.load_page(request).await;
        let loads = self.reader.pending_loads.lock_loads();
        if let Ok(fetch_result) = &result.outcome
            && loads.get(&self.key).is_some_and(|loads| loads.iter().any(|load| load.id == self.id))
        {
            self.reader.cache.put(fetch_result, View::default());
        }
        result
    }
}

impl Drop for LoadRegistration {
    fn drop(&mut self) {
        let mut by_key = self.reader.pending_loads.lock_loads();
        if let Some(loads) = by_key.get_mut(&self.key) {
            loads.retain(|load| load.id != self.id);
            if loads.is_empty() {
                by_key.remove(&self.key);
            }
        }
    }
}

impl Drop for CacheInvalidation<'_> {
    fn drop(&mut self) {
        let reader = self.reader;
        let is_affected =
            |host: Option<String>| host.is_some_and(|host| self.hosts.contains(&host));
        let mut loads = reader.pending_loads.lock_loads();
        loads.retain(|key, _| !is_affected(reader.parse_host(key)));
        reader.cache.mark_stale(|fetch_result| {
            is_affected(get_host(&fetch_result.document.url))
                || is_affected(reader.parse_host(&fetch_result.request))
        });
    }
}
