//! Waits until a page is idle, without a fixed delay if no work is pending.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::cdp::CdpError;
use super::load_gaps::WaitOutcome;
use super::page_state::{PageState, PendingWork, Placeholder, RefreshDirective};
use super::script_context::MAX_ACTIVE_FRAMES;
use super::script_function::ScriptFunction;
use super::tab::{PageResult, invalid_selector_error};
use super::{ScriptArgument, Tab};

/// Scripts that have been busy for this long are assumed never to become idle.
const MAX_BUSY_TIME: Duration = Duration::from_secs(8);
/// Bounds one wait, with its chains of requests, refreshes and placeholders.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a bot check, or a job that the page polls, is given in real time.
const REAL_TIME_TIMEOUT: Duration = Duration::from_secs(12);
/// A refresh of up to this many seconds is followed, or twice as many on a page with little text.
const MAX_FOLLOWED_REFRESH_SECONDS: u64 = 5;
/// A later refresh is reported up to this delay. Beyond it, it is a session timeout.
const MAX_REPORTED_REFRESH_SECONDS: u64 = 60;
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// The waits beyond the page's pending work. Each runs at most once per document or action.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ExtraWait {
    LoadEvent,
    BotCheck,
    Refresh,
    Placeholder,
}

impl Tab {
    /// Returns when the page is idle and shows nothing that longer waiting would replace.
    pub async fn wait_for_idle(&self) -> PageResult {
        // The isolated-world script loads while the page waits for its subresources.
        self.wait_until(|tab_state| tab_state.document_id() > 0).await;
        self.load_isolated_world().await;
        let deadline = Instant::now() + IDLE_TIMEOUT;
        loop {
            let document = self.wait_for_pending_work(deadline).await?;
            let state = self.get_page_state().await;
            match self.choose_extra_wait(&state).filter(|_| Instant::now() < deadline) {
                _ if self.document_id() != document => {}
                Some(wait) => self.run_extra_wait(wait, &state, deadline).await?,
                None => {
                    self.record_wait_outcome(&state);
                    return Ok(());
                }
            }
        }
    }

    /// Runs the timers that an interaction has set, and waits until the page is idle.
    pub async fn wait_after_interaction(&self) -> PageResult {
        let now = Some(Instant::now());
        self.connection.tab_state.send_modify(|tab_state| tab_state.last_interaction = now);
        self.call_in_frames::<()>(ScriptFunction::RestartWaitWindow, &[]).await;
        self.wait_for_idle().await
    }

    /// Waits, without a timeout, until an element that matches `selector` is rendered.
    pub async fn wait_for_selector(&self, selector: &str) -> PageResult {
        while !self.has_rendered_match(selector).await? {
            sleep(POLL_INTERVAL).await;
        }
        self.wait_after_interaction().await
    }

    pub async fn has_rendered_match(&self, selector: &str) -> PageResult<bool> {
        let results = self
            .call_in_frames::<Option<bool>>(
                ScriptFunction::HasRenderedMatch,
                &[ScriptArgument::from_value(selector)],
            )
            .await;
        if results.contains(&None) {
            return Err(invalid_selector_error(selector).into());
        }
        Ok(results.contains(&Some(true)))
    }

    /// Returns the document ID once no request is awaited and no frame has pending work. Timers are
    /// run early only while no request is awaited, so that no page timeout fires prematurely.
    async fn wait_for_pending_work(&self, deadline: Instant) -> PageResult<u64> {
        let mut busy_time = Duration::ZERO;
        loop {
            self.wait_for_requests(false, deadline).await;
            let (document, started) = (self.document_id(), Instant::now());
            let is_busy = self.run_pending_work(false).await?;
            busy_time += started.elapsed();
            let is_idle = !is_busy && !self.has_awaited_requests(false);
            let has_timed_out = busy_time > MAX_BUSY_TIME || Instant::now() >= deadline;
            if (is_idle || has_timed_out) && self.document_id() == document {
                return Ok(document);
            }
        }
    }

    /// Runs one step of each frame's pending work. Returns whether another step is needed.
    async fn run_pending_work(&self, shows_placeholder: bool) -> PageResult<bool> {
        let (frames, document) = (self.list_frames(MAX_ACTIVE_FRAMES), self.document_id());
        let arguments = [
            ScriptArgument::from_value(&self.connection.bridge_event_name),
            ScriptArgument::from_value(shows_placeholder),
        ];
        let calls = frames.iter().map(|frame| {
            self.call_function::<bool>(frame, ScriptFunction::RunPendingWork, &arguments)
        });
        let results = join_all(calls).await;
        match results.first() {
            Some(Ok(_)) => Ok(results.contains(&Ok(true))),
            Some(Err(CdpError::Closed)) => Err(CdpError::Closed.into()),
            _ => Ok(timeout(
                POLL_INTERVAL * 4,
                self.wait_until(|tab_state| tab_state.document_id() != document),
            )
            .await
            .is_ok()),
        }
    }

    fn choose_extra_wait(&self, state: &PageState) -> Option<ExtraWait> {
        let is_bot_check = state.is_bot_check();
        // A page that reloads itself is complete, unless it says that it is not.
        let follows_refresh =
            state.refresh.is_some_and(|RefreshDirective { delay_seconds, is_reload }| {
                delay_seconds <= get_max_followed_refresh(state)
                    && (!is_reload || is_bot_check || state.placeholder == Placeholder::Explicit)
            });
        let candidates = [
            (ExtraWait::LoadEvent, state.awaits_load_event),
            (ExtraWait::Refresh, follows_refresh),
            (ExtraWait::BotCheck, is_bot_check && state.pending_work > PendingWork::None),
            (ExtraWait::Placeholder, !is_bot_check && state.is_worth_waiting()),
        ];
        let tab_state = self.state();
        candidates
            .into_iter()
            .find(|(wait, applies)| *applies && !tab_state.exhausted_waits.contains(wait))
            .map(|(wait, _)| wait)
    }

    async fn run_extra_wait(
        &self,
        wait: ExtraWait,
        state: &PageState,
        deadline: Instant,
    ) -> PageResult {
        let document = self.document_id();
        let has_succeeded = match wait {
            ExtraWait::LoadEvent => {
                self.force_load_event().await;
                false
            }
            ExtraWait::Refresh => {
                // The browser's timer starts at the load event.
                self.force_load_event().await;
                let seconds = state.refresh.map_or(0, |refresh| refresh.delay_seconds);
                let navigation = self.wait_until(|tab_state| tab_state.document_id() != document);
                timeout(Duration::from_secs(seconds + 1), navigation).await.is_ok()
            }
            // A server may check that the time has really passed.
            ExtraWait::BotCheck => self.wait_in_real_time(PageState::is_bot_check, deadline).await,
            ExtraWait::Placeholder => self.wait_for_content(deadline).await?,
        };
        if self.document_id() == document {
            self.call_in_frames::<()>(ScriptFunction::ExtendWaitWindow, &[]).await;
            self.connection.tab_state.send_modify(|tab_state| {
                tab_state.exhausted_waits.extend((!has_succeeded).then_some(wait));
            });
        }
        Ok(())
    }

    /// Waits longer for requests, and runs later timers. Returns whether the placeholder has gone.
    async fn wait_for_content(&self, deadline: Instant) -> PageResult<bool> {
        let (document, poll_count) = (self.document_id(), self.state().requests.poll_count);
        let mut busy_time = Duration::ZERO;
        while Instant::now() < deadline && busy_time < MAX_BUSY_TIME {
            // Each request may be the last that the content needs, so the page is checked often.
            self.wait_for_requests(true, deadline.min(Instant::now() + POLL_INTERVAL * 4)).await;
            let state = self.get_page_state().await;
            if self.document_id() != document || !state.is_worth_waiting() {
                return Ok(true);
            }
            if state.placeholder == Placeholder::Explicit
                && self.state().requests.poll_count > poll_count
            {
                // A faster clock would only use up the page's retries.
                return Ok(self.wait_in_real_time(PageState::is_worth_waiting, deadline).await);
            }
            if !self.has_awaited_requests(true) {
                let started = Instant::now();
                if !self.run_pending_work(true).await? && !self.has_awaited_requests(true) {
                    break;
                }
                busy_time += started.elapsed();
            }
        }
        Ok(false)
    }

    /// Waits while `should_wait` holds and work is pending. Returns whether it no longer holds.
    async fn wait_in_real_time(
        &self,
        should_wait: impl Fn(&PageState) -> bool,
        deadline: Instant,
    ) -> bool {
        let (document, deadline) =
            (self.document_id(), deadline.min(Instant::now() + REAL_TIME_TIMEOUT));
        while Instant::now() < deadline {
            sleep(POLL_INTERVAL * 4).await;
            let state = self.get_page_state().await;
            if self.document_id() != document || !should_wait(&state) {
                return true;
            }
            if state.pending_work == PendingWork::None {
                break;
            }
        }
        false
    }

    fn record_wait_outcome(&self, state: &PageState) {
        self.connection.tab_state.send_modify(|tab_state| {
            let context = tab_state.get_wait_context(false);
            let pending = tab_state.requests.pending.values();
            let pending_count = pending
                .filter(|request| request.kind.affects_text() && request.is_relevant(context))
                .count();
            let refresh = state.refresh.filter(|refresh| {
                !refresh.is_reload
                    && (get_max_followed_refresh(state) + 1..=MAX_REPORTED_REFRESH_SECONDS)
                        .contains(&refresh.delay_seconds)
            });
            tab_state.wait_outcome = WaitOutcome {
                pending_request_count: pending_count.max(state.is_reading_body.into()),
                is_still_loading: state.is_incomplete(!tab_state.requests.failed.is_empty()),
                needs_webgl: state.needs_webgl,
                has_short_text: state.has_short_text(),
                refresh_seconds: refresh.map(|refresh| refresh.delay_seconds),
            };
        });
    }
}

fn get_max_followed_refresh(state: &PageState) -> u64 {
    MAX_FOLLOWED_REFRESH_SECONDS * if state.has_short_text() { 2 } else { 1 }
}
