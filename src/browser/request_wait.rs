//! Waits for the page's pending requests, and aborts the stalled ones that block it.

use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::Tab;
use super::pending_request::{PendingRequest, ResourceKind, WaitContext};
use super::request_tracker::FailureCause;
use super::tab_state::TabState;

/// How long after parsing the load event is waited for, if the page does not listen for it.
const LOAD_EVENT_TIMEOUT: Duration = Duration::from_secs(2);
/// The same if it does. The images, fonts and frames that still delay the event are then aborted.
const LOAD_LISTENER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long after a load or an interaction a loop, or a chain of requests to other sites, is followed.
const CHAIN_TIMEOUT: Duration = Duration::from_secs(8);
/// Past this age, other traffic from its origin no longer keeps a script from timing out.
const MAX_SCRIPT_DOWNLOAD: Duration = Duration::from_secs(15);
/// How long the browser is given to report an aborted request as failed.
const ABORT_TIMEOUT: Duration = Duration::from_secs(1);

impl TabState {
    pub(super) fn get_wait_context(&self, shows_placeholder: bool) -> WaitContext {
        let idle_since = self.loaded_at.max(self.last_interaction);
        WaitContext { idle_since, is_parsing: self.parsed_at.is_none(), shows_placeholder }
    }

    /// Returns the requests that are still awaited, each with its deadline.
    fn list_awaited(
        &self,
        shows_placeholder: bool,
    ) -> impl Iterator<Item = (&PendingRequest, Instant)> {
        let (context, now) = (self.get_wait_context(shows_placeholder), Instant::now());
        let chain_deadline = context.idle_since.map(|since| since + CHAIN_TIMEOUT);
        let is_awaited = move |request: &&PendingRequest| {
            let is_past_chain = (!request.is_same_site || request.is_in_loop)
                && !shows_placeholder
                && chain_deadline.is_some_and(|deadline| request.started > deadline);
            request.is_relevant(context) && !is_past_chain
        };
        let requests = self.requests.pending.values().filter(is_awaited);
        requests
            .map(move |request| (request, request.get_deadline(context)))
            .filter(move |(_, deadline)| *deadline > now)
    }

    /// Returns when the next awaited request or event times out, or `None` if nothing is awaited.
    fn get_next_timeout(&self, shows_placeholder: bool) -> Option<Instant> {
        let load_deadline = match (self.parsed_at, self.loaded_at) {
            (None, _) => Some(Instant::now() + LOAD_EVENT_TIMEOUT),
            (Some(parsed_at), None) => Some(parsed_at + LOAD_EVENT_TIMEOUT),
            _ => None,
        };
        let deadlines = self.list_awaited(shows_placeholder).map(|(_, deadline)| deadline);
        deadlines.chain(load_deadline.filter(|deadline| *deadline > Instant::now())).min()
    }

    /// Returns the IDs and URLs of the timed-out requests that `is_blocking` selects. Aborting one
    /// ends all connections to its origin, so an origin with an awaited request is left alone.
    fn find_stalled(&self, is_blocking: impl Fn(ResourceKind) -> bool) -> Vec<(String, Url)> {
        let (context, now) = (self.get_wait_context(false), Instant::now());
        let is_origin_busy = |url: &Url| {
            self.list_awaited(false).any(|(request, _)| {
                request.kind.affects_text() && request.url.origin() == url.origin()
            })
        };
        let stalled = self.requests.pending.iter().filter(|(_, request)| {
            is_blocking(request.kind)
                && request.get_deadline(context) <= now
                && !is_origin_busy(&request.url)
        });
        stalled.map(|(id, request)| (id.clone(), request.url.clone())).collect()
    }
}

impl Tab {
    pub(super) fn has_awaited_requests(&self, shows_placeholder: bool) -> bool {
        self.state().get_next_timeout(shows_placeholder).is_some()
    }

    /// Returns once the document is parsed and no request is awaited. Past `deadline`, only the
    /// parser and a navigation are waited for.
    pub(super) async fn wait_for_requests(&self, shows_placeholder: bool, deadline: Instant) {
        let mut updates = self.connection.tab_state.subscribe();
        loop {
            self.update_script_progress();
            self.abort_stalled(|kind| {
                matches!(kind, ResourceKind::Script | ResourceKind::Stylesheet)
            })
            .await;
            let (next_timeout, is_parsing) = {
                let tab_state = updates.borrow_and_update();
                (tab_state.get_next_timeout(shows_placeholder), tab_state.parsed_at.is_none())
            };
            let next_timeout = match next_timeout {
                Some(next_timeout) if is_parsing => next_timeout,
                Some(next_timeout) if Instant::now() < deadline => next_timeout.min(deadline),
                _ => return,
            };
            let _ = timeout_at(next_timeout, updates.changed()).await;
        }
    }

    /// The browser reports nothing of a script while it streams, so downloads from its origin count
    /// as its progress.
    fn update_script_progress(&self) {
        self.connection.tab_state.send_if_modified(|tab_state| {
            let scripts = tab_state.requests.pending.values_mut().filter(|request| {
                request.kind == ResourceKind::Script
                    && request.started.elapsed() < MAX_SCRIPT_DOWNLOAD
            });
            for script in scripts {
                let last_download =
                    self.proxy.get_last_download(&script.url).map(Instant::from_std);
                script.last_progress =
                    script.last_progress.max(last_download.unwrap_or(script.started));
            }
            false
        });
    }

    /// Waits for the load event, and then aborts whatever delays it, so that its listeners run.
    pub(super) async fn force_load_event(&self) {
        let Some(parsed_at) = self.state().parsed_at else { return };
        let is_loaded = |tab_state: &TabState| tab_state.loaded_at.is_some();
        if timeout_at(parsed_at + LOAD_LISTENER_TIMEOUT, self.wait_until(is_loaded)).await.is_err()
        {
            self.abort_stalled(|kind| kind != ResourceKind::Data).await;
            let _ = timeout(ABORT_TIMEOUT, self.wait_until(is_loaded)).await;
        }
    }

    /// The protocol cannot cancel one request, so the proxy ends the connections that carry it.
    async fn abort_stalled(&self, is_blocking: impl Fn(ResourceKind) -> bool) {
        let stalled = self.state().find_stalled(is_blocking);
        if stalled.is_empty() {
            return;
        }
        self.connection.tab_state.send_modify(|tab_state| {
            for (id, _) in &stalled {
                let Some(request) = tab_state.requests.pending.remove(id) else { continue };
                tab_state.requests.record_failure(&request, FailureCause::Transient);
                tab_state.aborted_image_count += usize::from(request.kind == ResourceKind::Image);
                tab_state.requests.pending.insert(id.clone(), request);
            }
        });
        let _aborts: Vec<_> =
            stalled.iter().map(|(_, url)| self.proxy.abort_connections(url)).collect();
        let have_ended = |tab_state: &TabState| {
            stalled.iter().all(|(id, _)| !tab_state.requests.pending.contains_key(id))
        };
        let _ = timeout(ABORT_TIMEOUT, self.wait_until(have_ended)).await;
        self.connection.tab_state.send_modify(|tab_state| {
            stalled.iter().for_each(|(id, _)| drop(tab_state.requests.pending.remove(id)));
        });
    }
}
