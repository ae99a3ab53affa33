//! The client for one engine: concurrency limit, retries and backoff.

use std::io::Read;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flate2::read::GzDecoder;
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::browser;
use super::engine::{EngineSpec, RequestFormat};
use super::engines::get_brightdata_zone;
use super::hit::EngineResults;
use super::query::EngineQuery;
use crate::fetch::FetchContext;
use crate::fetch::service::{ServiceError, parse_retry_delay, to_bounded_duration};
use crate::net::HttpResponse;
use crate::{Error, ErrorCode, Profile};

const MAX_RESPONSE_BYTES: u64 = 4 << 20;
/// A request is retried once after a delay up to this long. A longer backoff fails immediately.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
const SERVER_ERROR_BACKOFF: Duration = Duration::from_millis(250);

pub(super) struct EngineClient {
    pub engine: &'static EngineSpec,
    permits: Semaphore,
    backoff: Mutex<Option<(Instant, ServiceError)>>,
    is_format_rejected: AtomicBool,
    is_key_rejected: AtomicBool,
    /// Has a backoff of its own, so the browser is used during the HTTP client's backoff.
    browser_fallback: Option<Box<EngineClient>>,
}

impl EngineClient {
    pub fn new(engine: &'static EngineSpec) -> Self {
        Self {
            engine,
            permits: Semaphore::new(engine.max_concurrency),
            backoff: Mutex::default(),
            is_format_rejected: AtomicBool::new(false),
            is_key_rejected: AtomicBool::new(false),
            browser_fallback: engine.browser_fallback.map(|engine| Box::new(Self::new(engine))),
        }
    }

    /// Returns the client that repeats the query in a browser, if `result` is a bot challenge.
    pub fn get_browser_fallback(
        &self,
        result: &Result<EngineResults, ServiceError>,
    ) -> Option<&Self> {
        self.browser_fallback.as_deref().filter(|_| matches!(result, Err(ServiceError::Blocked)))
    }

    /// Returns an error that names the missing setting, if the engine is not configured.
    pub fn get_config_error(&self, profile: &Profile) -> Option<ServiceError> {
        let engine = self.engine;
        let missing_setting = if engine.needs_key() && profile.keys.get(engine.service.id).is_none()
        {
            engine.describe_key_sources()
        } else if engine.service.id == "brightdata" && get_brightdata_zone(profile).is_none() {
            "BRIGHTDATA_SERP_ZONE or `search.brightdata_zone`".into()
        } else if engine.get_base_url(profile).is_none() {
            format!("`endpoints.{}`", engine.get_endpoint_name())
        } else {
            return None;
        };
        Some(ServiceError::NotConfigured(format!("set {missing_setting}")))
    }

    /// Returns the remaining duration of the current backoff, and the error that started it.
    fn get_backoff(&self) -> Option<(Duration, ServiceError)> {
        let (deadline, error) = self.backoff.lock().ok()?.clone()?;
        Some((deadline.checked_duration_since(Instant::now())?, error))
    }

    /// Returns the error that started the current backoff, if more than `MAX_RETRY_DELAY` of it
    /// remains.
    pub fn get_backoff_error(&self) -> Option<ServiceError> {
        self.get_backoff()
            .filter(|(remaining, _)| *remaining > MAX_RETRY_DELAY)
            .map(|(_, error)| error)
    }

    /// Formats `error` with its remedy.
    pub fn describe_error(&self, error: &ServiceError) -> String {
        match (error, self.get_backoff()) {
            (ServiceError::KeyRejected, _) => {
                format!("{error}, check {}", self.engine.describe_key_sources())
            }
            (_, Some((remaining, _))) if error.is_blocked() => {
                let setting =
                    self.engine.rate_limit_setting.filter(|_| *error == ServiceError::RateLimited);
                let remedy = setting.map(|setting| format!("; {setting} raises the limit"));
                format!(
                    "{error}, try again in {} s{}",
                    remaining.as_secs() + 1,
                    remedy.unwrap_or_default()
                )
            }
            _ => error.to_string(),
        }
    }

    fn start_backoff(&self, duration: Duration, error: ServiceError) {
        tracing::debug!(engine = self.engine.service.id, ?duration, "engine backoff started");
        let deadline = Instant::now() + duration;
        if let Ok(mut backoff) = self.backoff.lock()
            && backoff.as_ref().is_none_or(|(current_deadline, _)| *current_deadline < deadline)
        {
            *backoff = Some((deadline, error));
        }
    }

    pub async fn run_query(
        &self,
        context: &FetchContext,
        browser_permits: &Semaphore,
        query: &EngineQuery<'_>,
    ) -> Result<EngineResults, ServiceError> {
        let _permit = self.permits.acquire().await;
        let mut has_retried = false;
        loop {
            // Another query may have started a backoff while this one waited for a permit.
            if let Some(error) = self.get_backoff_error() {
                return Err(error);
            }
            if let Some((remaining, _)) = self.get_backoff() {
                sleep(remaining).await;
            }
            let format_fallback = self
                .engine
                .format_fallback
                .filter(|_| self.is_format_rejected.load(Ordering::Relaxed));
            let engine = format_fallback.unwrap_or(self.engine);
            let key =
                engine.get_key(query).filter(|_| !self.is_key_rejected.load(Ordering::Relaxed));
            let send_result =
                Self::send_request(engine, context, browser_permits, query, key.as_deref()).await;
            let response = decompress_body(send_result.inspect_err(|send_error| {
                if let Some(backoff) = send_error.get_default_backoff() {
                    self.start_backoff(backoff, send_error.clone());
                }
            })?);
            // SearXNG's rate limiter allows four JSON requests an hour, even if JSON is disabled.
            let is_format_rejected = response.status == 403
                || response.status == 429 && parse_retry_delay(&response).is_none();
            if is_format_rejected && engine.format_fallback.is_some() {
                self.is_format_rejected.store(true, Ordering::Relaxed);
                continue;
            }
            let result = engine.parse_response(&response, query, key.is_some());
            if matches!(result, Err(ServiceError::KeyRejected))
                && key.is_some()
                && !engine.needs_key()
            {
                self.is_key_rejected.store(true, Ordering::Relaxed);
                continue;
            }
            let Some((duration, error)) = compute_backoff(&response, result.as_ref().err()) else {
                return result;
            };
            self.start_backoff(duration, error);
            let is_transient = matches!(
                result,
                Err(ServiceError::RateLimited | ServiceError::HttpStatus(408 | 500..))
            );
            if !is_transient
                || duration > MAX_RETRY_DELAY
                || std::mem::replace(&mut has_retried, true)
            {
                return result;
            }
        }
    }

    async fn send_request(
        engine: &EngineSpec,
        context: &FetchContext,
        browser_permits: &Semaphore,
        query: &EngineQuery<'_>,
        key: Option<&str>,
    ) -> Result<HttpResponse, ServiceError> {
        let build_config_error = || {
            ServiceError::NotConfigured(format!("set `endpoints.{}`", engine.get_endpoint_name()))
        };
        let url = engine.build_url(
            engine.get_base_url(query.profile).ok_or_else(build_config_error)?,
            query,
            key,
        );
        let timeout = to_bounded_duration(query.profile.search.timeout_seconds);
        if matches!(engine.request_format, RequestFormat::Browser(_)) {
            // The browser starts after a failed request, and must finish before the search ends.
            let page = browser::load_page(
                context,
                browser_permits,
                engine.get_endpoint_name(),
                url,
                timeout / 2,
            );
            return page.await.map_err(|error| match error.code {
                ErrorCode::BotChallenge => ServiceError::Blocked,
                _ => ServiceError::BrowserFallback(error),
            });
        }
        let request =
            engine.build_request(url, query, key)?.same_origin_only().max_bytes(MAX_RESPONSE_BYTES);
        context.network_policy.service_client().send(request.timeout(timeout)).await.map_err(|error| {
            match error.code {
                ErrorCode::Timeout => ServiceError::Timeout,
                // The network policy's default remedy applies to pages, not to endpoints.
                ErrorCode::BlockedUrl if !query.profile.network.offline => {
                    let name = engine.get_endpoint_name();
                    let message = format!(
                        "the network policy denies its host; allow it, or set `endpoints.{name}`"
                    );
                    Error::new(ErrorCode::BlockedUrl, message).into()
                }
                _ => error.into(),
            }
        })
    }
}

/// Stack Exchange gzips every response, and a proxy may drop the `Content-Encoding` header.
fn decompress_body(response: HttpResponse) -> HttpResponse {
    let mut body = Vec::new();
    match GzDecoder::new(&response.body[..]).take(MAX_RESPONSE_BYTES).read_to_end(&mut body) {
        Ok(_) => HttpResponse { body, ..response },
        Err(_) => response,
    }
}

/// Returns the backoff that `response` requires, and the error to report while it lasts.
fn compute_backoff(
    response: &HttpResponse,
    error: Option<&ServiceError>,
) -> Option<(Duration, ServiceError)> {
    /// Stack Exchange may include this member in any response.
    #[derive(Deserialize)]
    struct BackoffBody {
        backoff: f64,
    }
    let backoff = serde_json::from_slice(&response.body)
        .ok()
        .map(|body: BackoffBody| to_bounded_duration(body.backoff));
    let Some(error) = error else { return Some((backoff?, ServiceError::RateLimited)) };
    let default_backoff = match error {
        ServiceError::HttpStatus(408 | 500..) => Some(SERVER_ERROR_BACKOFF),
        _ => error.get_default_backoff(),
    };
    Some((backoff.or_else(|| parse_retry_delay(response)).or(default_backoff)?, error.clone()))
}
