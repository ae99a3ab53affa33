//! Pauses a page, so that the visibility check and the snapshot see the same state.

use std::ops::Deref;
use std::time::Duration;

use chromiumoxide_cdp::cdp::browser_protocol::animation::SetPlaybackRateParams;
use chromiumoxide_cdp::cdp::browser_protocol::dom::{BackendNodeId, GetBoxModelParams};
use chromiumoxide_cdp::cdp::browser_protocol::dom_snapshot::CaptureSnapshotParams;
use chromiumoxide_cdp::cdp::browser_protocol::page::StopLoadingParams;
use chromiumoxide_cdp::cdp::js_protocol::debugger::{
    PauseParams, ResumeParams, SetBreakpointsActiveParams,
};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::cdp::{CdpError, CdpResult};
use super::script_context::generate_random_name;
use super::script_function::ScriptFunction;
use super::{PageResult, ScriptArgument, Tab};
use crate::model::frame::PreparedFrame;

/// Frames past this many are not prepared, and their text is withheld.
const MAX_PREPARED_FRAMES: usize = 100;
/// The bounds on how long a running script is given to yield before it is interrupted.
const MIN_YIELD_TIMEOUT: Duration = Duration::from_millis(300);
const MAX_YIELD_TIMEOUT: Duration = Duration::from_secs(5);

/// A tab whose scripts and animations are paused.
pub struct PausedPage<'a> {
    tab: &'a Tab,
    /// The attribute in which the isolated-world script marks elements.
    pub mark_attribute: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct SnapshotOptions<'a> {
    /// The elements that match this are marked as selected.
    pub selector: Option<&'a str>,
    /// Lay out the content that `content-visibility: auto` skips.
    #[serde(rename = "rendersSkippedContent")]
    pub renders_skipped_content: bool,
    /// Remove the scroll lock of a dialog that could not be dismissed.
    #[serde(rename = "removesScrollLock")]
    pub removes_scroll_lock: bool,
    /// Let the page see the `toggle` events of the `<details>` that are opened.
    pub expand: bool,
    /// The maximum number of elements in a frame.
    #[serde(rename = "maxElements")]
    pub max_elements: usize,
}

impl Tab {
    /// Cancels a pending navigation, during which the page does not respond to commands.
    pub fn stop_loading(&self) {
        self.page_session().send_without_reply(StopLoadingParams {});
    }

    /// Pauses the page between two tasks. A pause at whichever statement runs next may fall inside
    /// a frame's callbacks, such as a scroll handler, and then no screenshot ever completes. So
    /// only a script that does not yield is interrupted, by `deadline` at the latest.
    pub async fn pause(&self, deadline: Instant) -> PageResult<PausedPage<'_>> {
        let now = Instant::now();
        let interrupt_at = deadline.clamp(now + MIN_YIELD_TIMEOUT, now + MAX_YIELD_TIMEOUT);
        let pause_between_tasks = async {
            // It fails, and the statement runs to its end, if the page's scripts are off.
            let _ =
                self.page_session().execute_command(SetBreakpointsActiveParams::new(true)).await;
            self.run_debugger_statement().await
        };
        let interrupt = async {
            sleep_until(interrupt_at).await;
            self.page_session().send_without_reply(PauseParams {});
            std::future::pending().await
        };
        self.page_session().send_without_reply(SetPlaybackRateParams::new(0.0));
        tokio::select! {
            biased;
            () = self.wait_until(|now| now.is_paused) => {}
            result = pause_between_tasks => result?,
            () = interrupt => {}
        }
        self.page_session().send_without_reply(SetBreakpointsActiveParams::new(false));
        Ok(PausedPage { tab: self, mark_attribute: generate_random_name()? })
    }
}

impl<'a> PausedPage<'a> {
    /// Prepares each frame, and returns those that succeeded, or `None` if one exceeds
    /// `max_elements`.
    pub async fn prepare_snapshot(
        &self,
        options: SnapshotOptions<'_>,
    ) -> CdpResult<Option<Vec<(String, PreparedFrame)>>> {
        let mut arguments = serde_json::json!(options);
        arguments["name"] = self.mark_attribute.as_str().into();
        let (frames, arguments) =
            (self.list_frames(MAX_PREPARED_FRAMES), [ScriptArgument::Value(arguments)]);
        let results = join_all(frames.iter().map(|frame| {
            self.call_function::<Option<_>>(frame, ScriptFunction::PrepareSnapshot, &arguments)
        }))
        .await;
        results.first().ok_or(CdpError::CommandFailed)?.as_ref().map_err(Clone::clone)?;
        let prepared_frames = frames
            .into_iter()
            .zip(results)
            .filter_map(|(frame, result)| Some((frame, result.ok()?)));
        Ok(prepared_frames.map(|(frame, result)| Some((frame, result?))).collect())
    }

    /// Returns the raw response to `DOMSnapshot.captureSnapshot`, which no script can falsify.
    pub async fn capture_snapshot(&self, styles: &[&str]) -> CdpResult<Vec<u8>> {
        let styles = styles.iter().map(ToString::to_string).collect();
        let capture = CaptureSnapshotParams {
            include_paint_order: Some(true),
            ..CaptureSnapshotParams::new(styles)
        };
        self.page_session().send_raw(capture).await
    }

    /// Returns the viewport coordinates of the content box of `owner`, clockwise from its top left.
    pub async fn get_frame_corners(&self, owner: i64) -> CdpResult<[f32; 8]> {
        #[derive(Deserialize)]
        struct BoxModelResponse {
            model: BoxModel,
        }
        #[derive(Deserialize)]
        struct BoxModel {
            content: [f32; 8],
        }
        let command = GetBoxModelParams {
            backend_node_id: Some(BackendNodeId::new(owner)),
            ..Default::default()
        };
        Ok(self.page_session().send_command::<BoxModelResponse, _>(command).await?.model.content)
    }

    /// Removes the mark attributes, and restores the scroll positions.
    pub async fn remove_marks(&self) {
        let frames = self.list_frames(MAX_PREPARED_FRAMES);
        join_all(
            frames
                .iter()
                .map(|frame| self.call_function::<()>(frame, ScriptFunction::RemoveMarks, &[])),
        )
        .await;
    }

    pub async fn resume(self) -> &'a Tab {
        self.remove_marks().await;
        self.page_session().send_without_reply(SetPlaybackRateParams::new(1.0));
        if self.page_session().execute_command(ResumeParams::default()).await.is_ok() {
            self.wait_until(|tab_state| !tab_state.is_paused).await;
        }
        self.tab
    }
}

impl Deref for PausedPage<'_> {
    type Target = Tab;

    fn deref(&self) -> &Tab {
        self.tab
    }
}
