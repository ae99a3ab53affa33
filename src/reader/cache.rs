//! Caches models' recent fetch results in memory, so that all parts of a page come from one copy.
//!
//! A fresh entry serves any equal request. A stale entry only continues a read that began on it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use headers::{CacheControl, Header, HeaderValue};
use lru::LruCache;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{FetchResult, View};
use crate::config::{self, Limits};
use crate::fetch::Request;

/// The estimated size of a `FetchResult`, excluding its text and images.
const ENTRY_OVERHEAD_BYTES: usize = 4096;
const ITEM_OVERHEAD_BYTES: usize = 128;

pub(super) struct FetchCache {
    lifetime: Duration,
    capacity_bytes: usize,
    store: Mutex<CacheStore>,
}

struct CacheStore {
    entries: LruCache<Request, CacheEntry>,
    total_bytes: usize,
}

struct CacheEntry {
    copy: CachedCopy,
    /// The age at which the entry becomes stale.
    max_age: Duration,
    size_bytes: usize,
    _expiry_guard: DropGuard,
}

#[derive(Clone)]
pub(super) struct CachedCopy {
    pub fetch_result: Arc<FetchResult>,
    /// The view of the call that loaded `fetch_result`.
    pub view: View,
    /// Whether this copy replaced one with different text, whose offsets may still be in use.
    pub has_changed: bool,
}

impl FetchCache {
    pub fn new(settings: &config::CacheConfig) -> Self {
        Self {
            lifetime: Duration::try_from_secs_f64(settings.ttl_seconds).unwrap_or_default(),
            capacity_bytes: Limits::megabytes_to_bytes(settings.size_mb) as usize,
            store: Mutex::new(CacheStore { entries: LruCache::unbounded(), total_bytes: 0 }),
        }
    }

    /// Returns the result for `request` if it is fresh, or if `request.allow_stale` is set. An
    /// error page or a partial result is never returned.
    pub fn get(&self, request: &Request) -> Option<Arc<FetchResult>> {
        self.get_copy(request)
            .map(|copy| copy.fetch_result)
            .filter(|fetch_result| is_reusable(fetch_result))
    }

    pub fn get_copy(&self, request: &Request) -> Option<CachedCopy> {
        let mut store = self.lock_store();
        let CacheEntry { copy, max_age, .. } = store.entries.get(&build_cache_key(request))?;
        // The expiry timer stops while the machine is suspended, so the age is checked here too.
        let max_age = if request.allow_stale { self.lifetime } else { *max_age };
        let is_usable = !request.no_cache
            && copy.fetch_result.get_cache_age().is_some_and(|age| age < max_age)
            && request
                .screenshot
                .is_none_or(|screenshot| Some(screenshot) == copy.fetch_result.request.screenshot);
        is_usable.then(|| copy.clone())
    }

    /// Stores a copy of `fetch_result`, which was loaded for `view`. Any older copy is removed,
    /// even if this one does not fit.
    pub fn put(self: &Arc<Self>, fetch_result: &FetchResult, view: View) {
        let (key, size_bytes) =
            (build_cache_key(&fetch_result.request), estimate_size(fetch_result));
        if size_bytes > self.capacity_bytes || self.lifetime.is_zero() {
            self.lock_store().remove(&key);
            return;
        }
        let max_age = get_max_age(fetch_result).min(self.lifetime);
        let fetch_result =
            Arc::new(FetchResult { cached_at: Some(SystemTime::now()), ..fetch_result.clone() });
        let mut store = self.lock_store();
        let has_changed = store
            .remove(&key)
            .is_some_and(|previous_copy| previous_copy.fetch_result.text != fetch_result.text);
        let copy = CachedCopy { fetch_result, view, has_changed };
        let _expiry_guard = self.schedule_expiry(key.clone());
        store.entries.put(key, CacheEntry { copy, max_age, size_bytes, _expiry_guard });
        store.total_bytes += size_bytes;
        tracing::debug!(
            size_bytes,
            ?max_age,
            total_bytes = store.total_bytes,
            "cache entry stored"
        );
        while store.total_bytes > self.capacity_bytes
            && let Some((_, oldest)) = store.entries.pop_lru()
        {
            tracing::debug!(size_bytes = oldest.size_bytes, "cache entry evicted");
            store.total_bytes -= oldest.size_bytes;
        }
    }

    /// Marks every entry whose result satisfies `predicate` as stale.
    pub fn mark_stale(&self, predicate: impl Fn(&FetchResult) -> bool) {
        for (_, entry) in self.lock_store().entries.iter_mut() {
            if predicate(&entry.copy.fetch_result) {
                entry.max_age = Duration::ZERO;
            }
        }
    }

    /// Starts a timer that removes `key` after `lifetime`, unless the returned guard is dropped.
    /// With only a check on access, an idle server would retain expired pages.
    fn schedule_expiry(self: &Arc<Self>, key: Request) -> DropGuard {
        let (cache, lifetime) = (Arc::downgrade(self), self.lifetime);
        let cancellation = CancellationToken::new();
        tokio::spawn(cancellation.clone().run_until_cancelled_owned(async move {
            tokio::time::sleep(lifetime).await;
            if let Some(cache) = cache.upgrade() {
                cache.lock_store().remove(&key);
            }
        }));
        cancellation.drop_guard()
    }

    fn lock_store(&self) -> MutexGuard<'_, CacheStore> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CacheStore {
    fn remove(&mut self, key: &Request) -> Option<CachedCopy> {
        let entry = self.entries.pop(key)?;
        self.total_bytes -= entry.size_bytes;
        Some(entry.copy)
    }
}

/// Returns `request` without the fields that cannot change the text of a complete result.
pub(super) fn build_cache_key(request: &Request) -> Request {
    Request {
        no_cache: false,
        allow_stale: false,
        timeout: None,
        deadline: None,
        // A screenshot selects the browser route. Actions already do, and their result must stay
        // readable without one.
        screenshot: request.screenshot.filter(|_| request.actions.is_empty()),
        ..request.clone()
    }
}

/// Returns how long `fetch_result` may serve new requests, before `cache.keep_seconds` is applied.
fn get_max_age(fetch_result: &FetchResult) -> Duration {
    if is_reusable(fetch_result) {
        parse_max_age(&fetch_result.document.cache_control)
    } else {
        Duration::ZERO
    }
}

/// Whether `fetch_result` is a complete 2xx response, directly from the site and without actions.
fn is_reusable(fetch_result: &FetchResult) -> bool {
    let document = &fetch_result.document;
    fetch_result.request.actions.is_empty()
        && (200..300).contains(&document.status)
        && !document.is_partial()
        && !document.route.starts_with("hosted")
}

/// Returns the freshness lifetime that a `Cache-Control` value allows: zero if it is malformed.
fn parse_max_age(cache_control: &str) -> Duration {
    // `CacheControl` is case-sensitive and skips a non-ASCII value. Some servers separate with `;`.
    let normalized = cache_control.to_ascii_lowercase().replace(';', ",");
    let value = HeaderValue::try_from(normalized).ok().filter(|value| value.to_str().is_ok());
    let directives = value.and_then(|value| CacheControl::decode(&mut [&value].into_iter()).ok());
    match directives {
        Some(directives) if !directives.no_store() && !directives.no_cache() => {
            directives.max_age().unwrap_or(Duration::MAX)
        }
        _ => Duration::ZERO,
    }
}

fn estimate_size(fetch_result: &FetchResult) -> usize {
    let document = &fetch_result.document;
    let item_sizes = (fetch_result.iter_withheld_text().map(|run| run.text.len()))
        .chain(document.links.iter().map(|link| link.as_str().len()))
        .chain(document.images.iter().map(|image| image.bytes.len()));
    ENTRY_OVERHEAD_BYTES
        + fetch_result.text.count_bytes()
        + item_sizes.map(|bytes| bytes + ITEM_OVERHEAD_BYTES).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_max_age_follows_cache_control_directives() {
        let cases = [
            ("", Duration::MAX),
            ("private, must-revalidate", Duration::MAX),
            ("x-no-store, no-cache=\"set-cookie\"", Duration::MAX),
            ("public, Max-Age=30", Duration::from_secs(30)),
            ("max-age=\"30\"", Duration::from_secs(30)),
            ("max-age=0", Duration::ZERO),
            ("max-age=-1", Duration::ZERO),
            ("max-age=30,NO-STORE", Duration::ZERO),
            ("no-cache , max-age=30", Duration::ZERO),
            ("no-store; max-age=30", Duration::ZERO),
            ("no-store, x=\u{e9}", Duration::ZERO),
        ];
        for (cache_control, expected) in cases {
            assert_eq!(parse_max_age(cache_control), expected, "{cache_control}");
        }
    }
}
