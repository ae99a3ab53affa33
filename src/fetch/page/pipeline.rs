//! The stages of loading and capturing one page, in order.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};

use super::deadlines::{Deadlines, MAX_ANALYSIS_TIME};
use super::screenshot;
use crate::browser::{DocumentResponse, PageResult, ScrollOutcome, Tab};
use crate::fetch::{EncodedImage, Request, run_blocking};
use crate::model::notice::{LoadGap, Notice, PageNotice};
use crate::visibility::{VisibilityAccumulator, VisibleContent};
use crate::{Error, ErrorCode, Profile};

pub struct PageLoad<'a> {
    pub tab: &'a Tab,
    pub request: &'a Request,
    pub profile: &'a Profile,
    pub deadlines: Deadlines,
    pub accumulator: VisibilityAccumulator,
    /// The ID and the response of the document that `accumulator` describes.
    pub document: Option<(u64, Arc<DocumentResponse>)>,
    pub notices: Vec<Notice>,
    /// Whether the loading deadline interrupted a step.
    pub has_timed_out: bool,
    pub timings: Vec<(&'static str, Duration)>,
}

pub struct LoadedPage {
    pub content: VisibleContent,
    pub response: Arc<DocumentResponse>,
    pub images: Vec<EncodedImage>,
    pub notices: Vec<Notice>,
    pub timings: Vec<(&'static str, Duration)>,
}

impl<'a> PageLoad<'a> {
    pub fn new(
        tab: &'a Tab,
        request: &'a Request,
        profile: &'a Profile,
        deadlines: Deadlines,
    ) -> Self {
        Self {
            tab,
            request,
            profile,
            deadlines,
            accumulator: VisibilityAccumulator::default(),
            document: None,
            notices: Vec::new(),
            has_timed_out: false,
            timings: Vec::new(),
        }
    }

    /// Runs all stages. A non-page response has its own deadline, and ends the load on arrival.
    pub async fn run_with_deadline(self) -> PageResult<LoadedPage> {
        let (tab, deadlines) = (self.tab, self.deadlines);
        tab.run_until_interrupted(async {
            match timeout_at(deadlines.overall, self.run_stages()).await {
                Ok(Ok(loaded_page)) => return Ok(loaded_page),
                _ if tab.is_downloading() => {
                    sleep_until(deadlines.download_body + MAX_ANALYSIS_TIME).await
                }
                Ok(Err(interruption)) => return Err(interruption),
                Err(_) => {}
            }
            Err(deadlines.timeout_error().into())
        })
        .await
    }

    async fn run_stages(mut self) -> PageResult<LoadedPage> {
        let started = Instant::now();
        let scroll_outcome = self.load_page().await?;
        self.record_timing("load", started);
        if self.tab.response().is_none() {
            return Err(self.deadlines.timeout_error().into());
        }
        let has_timed_out = self.has_timed_out;
        let paused_page = self.reveal_content(scroll_outcome).await?;

        let started = Instant::now();
        let images = screenshot::capture_screenshots(
            &paused_page,
            self.request,
            self.profile,
            &mut self.notices,
        )
        .await?;
        if !images.is_empty() {
            self.record_timing("screenshot", started);
        }
        let (accumulator, has_selector) =
            (std::mem::take(&mut self.accumulator), self.request.selector.is_some());
        let content = run_blocking(move || Ok(accumulator.finish(has_selector))).await?;
        let (Some((_, response)), true) = (self.document, content.has_text || !has_timed_out)
        else {
            return Err(self.deadlines.timeout_error().into());
        };
        if let Some(selector) =
            self.request.selector.as_ref().filter(|_| !content.has_selector_match)
        {
            let message = format!(
                "nothing on the page matches the selector {selector:?}; read it without one, or in `raw` mode to find another"
            );
            return Err(Error::new(ErrorCode::NoMatch, message).into());
        }
        if self.tab.has_blocked_stylesheet() {
            self.notices.push(PageNotice::BlockedStylesheet.into());
        }
        if self.has_timed_out && !self.notices.iter().any(Notice::implies_partial) {
            self.notices.push(PageNotice::LoadTimeout.into());
        }
        let gaps = self.tab.list_load_gaps().into_iter().filter(|gap| {
            self.request.screenshot.is_some() || !matches!(gap, LoadGap::MissingImages { .. })
        });
        self.notices.extend(gaps.map(|gap| Notice::LoadGap(gap, self.request.caller)));
        Ok(LoadedPage { content, response, images, notices: self.notices, timings: self.timings })
    }

    /// Waits, performs the actions and scrolls, until the loading deadline at the latest.
    async fn load_page(&mut self) -> PageResult<ScrollOutcome> {
        let (tab, request) = (self.tab, self.request);
        if self.run_before_deadline(tab.wait_for_idle()).await?.is_none() {
            return Ok(ScrollOutcome::default());
        }
        for (index, action) in request.actions.iter().enumerate() {
            if self.run_before_deadline(tab.perform_action(action)).await?.is_none() {
                self.notices.push(PageNotice::ActionTimeout { action_number: index + 1 }.into());
                return Ok(ScrollOutcome::default());
            }
        }
        if let Some(selector) = &request.wait_for
            && self.run_before_deadline(tab.wait_for_selector(selector)).await?.is_none()
        {
            self.notices.push(PageNotice::SelectorTimeout.into());
            return Ok(ScrollOutcome::default());
        }
        if request.screenshot.is_some_and(|screenshot| screenshot.full_page) {
            self.run_before_deadline(tab.load_lazy_images()).await?;
        }
        let scroll_outcome = self
            .run_before_deadline(tab.scroll_to_end(self.profile.page.scroll_rounds))
            .await?
            .unwrap_or_default();
        if scroll_outcome.has_more {
            self.notices.push(PageNotice::InfiniteScroll.into());
        }
        if let Some(selector) = &request.selector {
            self.run_before_deadline(tab.has_rendered_match(selector)).await?;
        }
        Ok(scroll_outcome)
    }

    /// Runs `step`. If the loading deadline passes first, returns `None` and sets `has_timed_out`.
    pub async fn run_before_deadline<T>(
        &mut self,
        step: impl Future<Output = PageResult<T>>,
    ) -> PageResult<Option<T>> {
        if Instant::now() < self.deadlines.loading
            && let Ok(outcome) = timeout_at(self.deadlines.loading, step).await
        {
            return outcome.map(Some);
        }
        tracing::debug!("loading deadline expired");
        if !self.tab.is_downloading() {
            self.tab.stop_loading();
        }
        self.has_timed_out = true;
        Ok(None)
    }

    /// Adds the time since `started` to the timing of `stage`.
    pub fn record_timing(&mut self, stage: &'static str, started: Instant) {
        tracing::debug!(stage, elapsed_ms = started.elapsed().as_millis(), "stage finished");
        match self.timings.iter_mut().find(|(name, _)| *name == stage) {
            Some((_, duration)) => *duration += started.elapsed(),
            None => self.timings.push((stage, started.elapsed())),
        }
    }
}
