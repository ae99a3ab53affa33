//! Tracks the page's requests from the protocol's events: which are pending, and which failed.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::Instant;
use url::Url;

use super::cdp::CdpEvent;
use super::fingerprint::compute_fingerprint;
use super::pending_request::{PendingRequest, ResourceKind};
use super::tab_state::LoadOutcome;

/// Bounds each collection. A page with more in flight is not waiting for any one of them.
const MAX_TRACKED: usize = 4096;
/// A request that is repeated more often than this is polling.
const MAX_REPEATS: u8 = 3;
/// More requests for data than this to one path are a loop, whatever their queries.
const MAX_PATH_REPEATS: u8 = 8;

#[derive(Default)]
pub struct RequestTracker {
    pub(super) pending: HashMap<String, PendingRequest>,
    /// The resources that text can depend on and that did not load, by fingerprint.
    pub(super) failed: HashMap<u64, FailedRequest>,
    /// How many requests of this document were polling.
    pub(super) poll_count: usize,
    /// By fingerprint, and by a hash of the URL without its query.
    repeat_counts: HashMap<u64, u8>,
    /// By URL without its query. A page may retry for ever.
    failure_counts: HashMap<String, u8>,
    /// The number of requests that have not failed, by image URL.
    image_request_counts: HashMap<String, usize>,
    site: String,
    same_site_frames: HashSet<String>,
}

pub(super) struct FailedRequest {
    pub kind: ResourceKind,
    pub url: Url,
    pub cause: FailureCause,
    pub is_same_site: bool,
    pub is_in_third_party_frame: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FailureCause {
    /// A status that a retry would not change, such as 404.
    ClientError,
    /// A status that a retry may change, or a truncated transfer.
    Transient,
    /// No response arrived. The proxy records the cause.
    NoResponse,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct NetworkEventParams<'a> {
    request_id: &'a str,
    loader_id: &'a str,
    frame_id: &'a str,
    r#type: &'a str,
    #[serde(borrow)]
    request: NetworkResource<'a>,
    #[serde(borrow)]
    response: NetworkResource<'a>,
    url: Cow<'a, str>,
    embedder_name: Cow<'a, str>,
    disposition: &'a str,
    error_text: Cow<'a, str>,
    canceled: bool,
    blocked_reason: Option<IgnoredAny>,
    cors_error_status: Option<IgnoredAny>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct NetworkResource<'a> {
    #[serde(borrow)]
    url: Cow<'a, str>,
    post_data: Cow<'a, str>,
    has_post_data: bool,
    status: u16,
    mime_type: Cow<'a, str>,
    is_link_preload: bool,
}

impl RequestTracker {
    /// Returns the URLs of the images for which every request failed before a response.
    pub fn list_failed_images(&self) -> HashSet<String> {
        self.image_request_counts
            .iter()
            .filter(|(_, request_count)| **request_count == 0)
            .map(|(url, _)| url.clone())
            .collect()
    }

    pub fn clear_page(&mut self) {
        self.pending.clear();
        self.failed.clear();
        self.repeat_counts.clear();
        self.failure_counts.clear();
        self.poll_count = 0;
    }

    /// Removes the pending requests of `frame`, except those of `retained_kind`.
    pub(super) fn remove_frame(&mut self, frame: &str, retained_kind: Option<ResourceKind>) {
        self.pending
            .retain(|_, request| request.frame != frame || Some(request.kind) == retained_kind);
    }

    pub(super) fn is_same_site(&self, url: &Url) -> bool {
        get_site(url) == self.site
    }

    /// Returns `None` if `event` changes nothing, and `Some(Some(_))` if the main document failed.
    pub fn handle_event(
        &mut self,
        event: &CdpEvent,
        main_frame: &str,
    ) -> Option<Option<LoadOutcome>> {
        let params = || event.params::<NetworkEventParams>();
        match event.method {
            "Network.requestWillBeSent" => self.handle_sent(&params()?, main_frame)?,
            "Page.frameRequestedNavigation" => {
                let params = params().filter(|params| params.disposition == "currentTab")?;
                let url = parse_network_url(&params.url)?;
                let request = self.create_request(ResourceKind::Navigation, url, params.frame_id);
                self.pending.insert(params.frame_id.into(), request);
            }
            "Page.navigatedWithinDocument" => drop(self.pending.remove(params()?.frame_id)),
            "Network.responseReceived" => self.handle_response(&params()?)?,
            "Network.dataReceived" => {
                self.pending.get_mut(params()?.request_id)?.last_progress = Instant::now();
                return None;
            }
            "Network.loadingFinished" => {
                let (id, request) = self.pending.remove_entry(params()?.request_id)?;
                if request.runs_script {
                    let (kind, started) = (ResourceKind::Compilation, Instant::now());
                    self.pending.insert(id, PendingRequest { kind, started, ..request });
                }
            }
            "Debugger.scriptParsed" | "Debugger.scriptFailedToParse" => {
                let name = params()?.embedder_name;
                let url = name.split('#').next().filter(|url| !url.is_empty())?;
                self.pending
                    .retain(|_, request| !request.runs_script || request.url.as_str() != url);
            }
            "Network.loadingFailed" => return self.handle_failure(&params()?),
            _ => return None,
        }
        Some(None)
    }

    fn handle_sent(&mut self, params: &NetworkEventParams, main_frame: &str) -> Option<()> {
        let NetworkEventParams { request, frame_id, request_id, .. } = params;
        let kind = ResourceKind::from_resource_type(params.r#type, *frame_id == main_frame);
        let is_main = kind == ResourceKind::MainDocument;
        if kind == ResourceKind::Image
            && request.url.len() < 2048
            && (self.image_request_counts.len() < MAX_TRACKED
                || self.image_request_counts.contains_key(&*request.url))
        {
            *self.image_request_counts.entry(request.url.to_string()).or_default() += 1;
        }
        if params.r#type == "Document" {
            self.pending.remove(*frame_id);
        }
        let Some(url) = parse_network_url(&request.url) else { return Some(()) };
        if is_main {
            self.site = get_site(&url);
        }
        if params.r#type == "Document" && get_site(&url) == self.site {
            self.same_site_frames.insert(frame_id.to_string());
        }
        // A worker's script has no loader, and its end is reported to the worker alone.
        if !is_main && (params.loader_id.is_empty() || self.pending.len() >= MAX_TRACKED) {
            return None;
        }
        let failure_count = self.failure_counts.get(strip_query(&url));
        if !is_main && failure_count.is_some_and(|count| *count > MAX_REPEATS) {
            return None;
        }
        // The event omits a long body, so nothing says that it is the same as another.
        let is_body_omitted = request.has_post_data && request.post_data.is_empty();
        let body = if is_body_omitted { request_id } else { &*request.post_data };
        let fingerprint = compute_fingerprint(&[&request.url, body]);
        let is_polling = matches!(kind, ResourceKind::Data | ResourceKind::Image)
            && self.count_repeat(fingerprint) > MAX_REPEATS;
        self.poll_count += usize::from(is_polling && kind == ResourceKind::Data);
        let pending = PendingRequest {
            fingerprint,
            is_background: is_polling || params.r#type == "EventSource",
            is_in_loop: kind == ResourceKind::Data
                && self.count_repeat(compute_fingerprint(&[strip_query(&url)])) > MAX_PATH_REPEATS,
            runs_script: kind == ResourceKind::Script && !request.is_link_preload,
            ..self.create_request(kind, url, frame_id)
        };
        self.pending.insert(request_id.to_string(), pending);
        Some(())
    }

    /// Counts one more occurrence of `fingerprint`, and returns how many there have been.
    fn count_repeat(&mut self, fingerprint: u64) -> u8 {
        if self.repeat_counts.len() >= MAX_TRACKED {
            return 1;
        }
        let count = self.repeat_counts.entry(fingerprint).or_default();
        *count = count.saturating_add(1);
        *count
    }

    fn handle_response(&mut self, params: &NetworkEventParams) -> Option<()> {
        let mut request = self.pending.remove(params.request_id)?;
        let status = params.response.status;
        request.runs_script &= status < 400;
        (request.has_response, request.last_progress) = (true, Instant::now());
        // Only the main-world script can detect whether the page awaits the body of a `fetch`.
        request.is_background |=
            params.r#type == "Fetch" || params.response.mime_type == "text/event-stream";
        match status {
            408 | 429 | 500.. => self.record_failure(&request, FailureCause::Transient),
            400.. => self.record_failure(&request, FailureCause::ClientError),
            _ => drop(self.failed.remove(&request.fingerprint)),
        }
        self.pending.insert(params.request_id.into(), request);
        Some(())
    }

    fn handle_failure(&mut self, params: &NetworkEventParams) -> Option<Option<LoadOutcome>> {
        let request = self.pending.remove(params.request_id)?;
        if request.kind == ResourceKind::Image
            && !request.has_response
            && let Some(request_count) = self.image_request_counts.get_mut(request.url.as_str())
        {
            *request_count = request_count.saturating_sub(1);
        }
        if params.canceled {
            return Some(None);
        }
        if request.kind == ResourceKind::MainDocument {
            return Some(Some(LoadOutcome::Failed(
                request.url.into(),
                params.error_text.to_string(),
            )));
        }
        if self.failure_counts.len() < MAX_TRACKED {
            let count = self.failure_counts.entry(strip_query(&request.url).into()).or_default();
            *count = count.saturating_add(1);
        }
        // Any browser blocks these too, or the request guard did and reports that itself.
        let is_refused = params.blocked_reason.is_some()
            || params.cors_error_status.is_some()
            || params.error_text.contains("ERR_BLOCKED_BY_CLIENT");
        if !is_refused {
            let cause = match request.has_response {
                _ if params.error_text.contains("ERR_BLOCKED_BY") => FailureCause::ClientError,
                true => FailureCause::Transient,
                false => FailureCause::NoResponse,
            };
            self.record_failure(&request, cause);
        }
        Some(None)
    }

    pub(super) fn record_failure(&mut self, request: &PendingRequest, cause: FailureCause) {
        let PendingRequest { kind, ref url, is_same_site, is_in_third_party_frame, .. } = *request;
        if kind.affects_text()
            && kind != ResourceKind::MainDocument
            && self.failed.len() < MAX_TRACKED
        {
            let failure = FailedRequest {
                kind,
                url: url.clone(),
                cause,
                is_same_site,
                is_in_third_party_frame,
            };
            self.failed.entry(request.fingerprint).or_insert(failure);
        }
    }

    fn create_request(&self, kind: ResourceKind, url: Url, frame: &str) -> PendingRequest {
        PendingRequest {
            kind,
            frame: frame.into(),
            started: Instant::now(),
            last_progress: Instant::now(),
            fingerprint: 0,
            is_in_loop: false,
            is_same_site: self.is_same_site(&url),
            is_in_third_party_frame: !self.same_site_frames.contains(frame),
            is_background: false,
            runs_script: false,
            has_response: false,
            url,
        }
    }
}

fn parse_network_url(url: &str) -> Option<Url> {
    (url.starts_with("http") || url.starts_with("file:")).then(|| Url::parse(url).ok())?
}

fn strip_query(url: &Url) -> &str {
    &url[..url::Position::AfterPath]
}

/// Returns the last two labels of the host, and the port. That is coarser than a registrable
/// domain under suffixes like `co.uk`, which only lengthens a timeout.
fn get_site(url: &Url) -> String {
    let labels: Vec<_> = url.host_str().unwrap_or_default().rsplit('.').take(2).collect();
    format!("{}:{}", labels.join("."), url.port().unwrap_or(0))
}
