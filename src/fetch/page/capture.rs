//! One capture of a page: pauses it, takes a snapshot, and classifies the visibility of its text.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::{Instant, timeout_at};

use super::pipeline::PageLoad;
use super::pixel_check::PixelChecker;
use crate::browser::{
    CdpError, PageResult, PausedPage, ScriptArgument, ScriptFunction, SnapshotOptions,
    parse_cdp_result,
};
use crate::fetch::run_blocking;
use crate::model::tree::UNCHECKED_REASON;
use crate::visibility::{
    AnalyzedSnapshot, Snapshot, SnapshotDom, VisibilityAccumulator, select_style_properties,
};
use crate::{Error, ErrorCode};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CapturePhase {
    /// Text under an overlay is deferred to the next capture.
    Initial,
    AfterDismissal,
    /// Adds to earlier captures, and is skipped if the document has changed.
    Incremental,
}

pub struct PageCapture<'a> {
    pub paused_page: PausedPage<'a>,
    pub is_obstructed: bool,
    pub fixed_frames: Vec<String>,
    /// The capture contains text that no earlier capture did.
    pub has_new_text: bool,
    pub has_hidden_text: bool,
}

impl<'a> PageLoad<'a> {
    pub async fn capture_page(&mut self, phase: CapturePhase) -> PageResult<PageCapture<'a>> {
        let started = Instant::now();
        let paused_page = self.tab.pause(self.deadlines.loading).await?;
        let document = self.tab.document_id();
        if self.document.as_ref().is_none_or(|(captured_id, _)| *captured_id != document) {
            if phase == CapturePhase::Incremental {
                return Ok(PageCapture {
                    paused_page,
                    is_obstructed: false,
                    fixed_frames: Vec::new(),
                    has_new_text: false,
                    has_hidden_text: false,
                });
            }
            (self.accumulator, self.document) = (
                VisibilityAccumulator::default(),
                self.tab.response().map(|response| (document, response)),
            );
        }
        let dom = self.capture_dom(&paused_page, phase).await?;
        self.record_timing("snapshot", started);

        let (started, mut accumulator) = (Instant::now(), std::mem::take(&mut self.accumulator));
        let (mut analysis, mut queries, mut accumulator) = run_blocking(move || {
            let mut analysis = AnalyzedSnapshot::new(dom);
            accumulator.update_index();
            let queries = analysis.collect_pixel_queries(&accumulator);
            Ok((analysis, queries, accumulator))
        })
        .await?;
        self.record_timing("sight", started);

        let is_obstructed =
            phase == CapturePhase::Initial && analysis.is_obstructed && !self.has_timed_out;
        queries.retain(|query| query.is_fixed || !is_obstructed);
        if !queries.is_empty() {
            let started = Instant::now();
            let pixel_check =
                PixelChecker::new(&paused_page, &mut analysis, &queries).check_all_frames();
            // Words that remain undecided are withheld as unchecked, and the result is partial.
            let _ = timeout_at(self.deadlines.pixel_check, pixel_check).await;
            self.record_timing("photographs", started);
        }
        self.check_fonts(&paused_page, &mut analysis).await;

        let (started, fixed_frames) = (Instant::now(), analysis.list_fixed_frames());
        let (has_new_text, has_hidden_text);
        (has_new_text, has_hidden_text, self.accumulator) = run_blocking(move || {
            Ok((
                accumulator.add_snapshot(&analysis, phase == CapturePhase::Incremental),
                accumulator.has_hidden_text(),
                accumulator,
            ))
        })
        .await?;
        self.record_timing("sight", started);
        Ok(PageCapture { paused_page, is_obstructed, fixed_frames, has_new_text, has_hidden_text })
    }

    /// Takes a snapshot, and repeats it if it shows that the page needs more preparation.
    async fn capture_dom(
        &self,
        paused_page: &PausedPage<'_>,
        phase: CapturePhase,
    ) -> PageResult<SnapshotDom> {
        let max_nodes = self.profile.limits.nodes;
        let selector = self.request.selector.as_deref();
        let mut options = SnapshotOptions {
            selector,
            renders_skipped_content: false,
            removes_scroll_lock: phase == CapturePhase::AfterDismissal,
            expand: self.request.expand,
            max_elements: max_nodes,
        };
        let (mut attempt_count, mut trusts_declared_styles) = (0, true);
        loop {
            let prepared = paused_page
                .prepare_snapshot(options)
                .await?
                .ok_or_else(|| too_many_nodes_error(max_nodes))?;
            let (styles, all_styles) = (
                select_style_properties(&prepared, trusts_declared_styles),
                select_style_properties(&prepared, false),
            );
            let (response, is_style_subset) =
                (paused_page.capture_snapshot(&styles).await?, styles.len() < all_styles.len());
            let (mark_attribute, failed_images) =
                (paused_page.mark_attribute.clone(), paused_page.list_failed_images());
            let dom = run_blocking(move || {
                let snapshot: Snapshot = parse_cdp_result(&response)?;
                drop(response);
                if snapshot.node_count() > max_nodes {
                    return Err(too_many_nodes_error(max_nodes));
                }
                Ok(SnapshotDom::new(snapshot, &styles, &mark_attribute, &prepared, failed_images)
                    .ok_or(CdpError::InvalidResponse)?)
            })
            .await?;
            attempt_count += 1;
            let needs_skipped_content = dom.has_lazy_content() && !options.renders_skipped_content;
            options.renders_skipped_content |= needs_skipped_content;
            let needs_all_styles = is_style_subset && dom.has_unread_styles();
            trusts_declared_styles &= !needs_all_styles;
            if !needs_all_styles
                && (attempt_count >= 3
                    || !(register_closed_roots(paused_page, &dom).await || needs_skipped_content))
            {
                return Ok(dom);
            }
        }
    }

    async fn check_fonts(&mut self, paused_page: &PausedPage<'_>, analysis: &mut AnalyzedSnapshot) {
        for sample in analysis.collect_font_samples() {
            let started = Instant::now();
            let arguments = [
                ScriptArgument::from_value(&sample.face),
                ScriptArgument::from_value(&sample.families),
                ScriptArgument::from_value(&sample.words),
            ];
            let font_check = paused_page.call_function::<BTreeSet<String>>(
                analysis.get_frame_info(sample.frame).0,
                ScriptFunction::FindUnreadableWords,
                &arguments,
            );
            match timeout_at(self.deadlines.font_check, font_check).await {
                Ok(Ok(unreadable)) => analysis.withhold_words(&sample, &unreadable, "font"),
                _ => analysis.withhold_words(&sample, &sample.words, UNCHECKED_REASON),
            }
            self.record_timing("fonts", started);
        }
    }
}

/// Registers closed shadow roots with the isolated world. Returns whether any was new.
async fn register_closed_roots(paused_page: &PausedPage<'_>, dom: &SnapshotDom) -> bool {
    let mut by_frame = BTreeMap::<_, Vec<_>>::new();
    dom.iter_closed_root_controls()
        .take(1000)
        .for_each(|(frame, node)| by_frame.entry(frame).or_default().push(node));
    let mut has_new_roots = false;
    for (frame, nodes) in by_frame {
        let handles = paused_page.resolve_nodes(frame, nodes).await.unwrap_or_default();
        let arguments: Vec<_> = handles.iter().flatten().map(ScriptArgument::Node).collect();
        has_new_roots |=
            paused_page.call_function(frame, ScriptFunction::RegisterClosedRoots, &arguments).await
                == Ok(true);
    }
    has_new_roots
}

fn too_many_nodes_error(max_nodes: usize) -> Error {
    Error::new(
        ErrorCode::TooLarge,
        format!("the page has more than {max_nodes} nodes; raise `limits.nodes` to read it"),
    )
}
