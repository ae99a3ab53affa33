//! Scrolls through a page to trigger lazy loading.

use serde::Deserialize;

use super::script_function::ScriptFunction;
use super::{PageResult, ScriptArgument, Tab};

/// The result of scrolling through a page.
#[derive(Debug, Default, Clone, Copy)]
pub struct ScrollOutcome {
    /// The end of the page was not reached.
    pub has_more: bool,
    /// A virtualized list reuses its rows, so no single capture contains them all.
    pub has_virtual_list: bool,
}

impl Tab {
    /// Scrolls to the end of a page that observes scrolling, up to `max_rounds` times if it grows.
    pub async fn scroll_to_end(&self, max_rounds: usize) -> PageResult<ScrollOutcome> {
        #[derive(Deserialize)]
        struct ScrollRound {
            #[serde(rename = "hasScrolled")]
            has_scrolled: bool,
            #[serde(rename = "hasMore")]
            has_more: bool,
        }
        let (mut outcome, mut has_scrolled) = (ScrollOutcome::default(), false);
        for round in 0..=max_rounds {
            let frames = self
                .call_in_frames::<ScrollRound>(
                    ScriptFunction::ScrollToEnd,
                    &[ScriptArgument::from_value(round == max_rounds)],
                )
                .await;
            outcome.has_more = frames.iter().any(|frame| frame.has_more);
            if !frames.iter().any(|frame| frame.has_scrolled) {
                break;
            }
            has_scrolled = true;
            self.wait_after_interaction().await?;
        }
        if has_scrolled {
            outcome.has_virtual_list =
                self.call_in_frames(ScriptFunction::FinishAutoScroll, &[]).await.contains(&true);
        }
        if outcome.has_virtual_list {
            self.wait_for_idle().await?;
        }
        Ok(outcome)
    }

    /// Scrolls a virtualized list by one screen. Returns `false` if all are at their ends.
    pub async fn scroll_virtual_list(&self) -> PageResult<bool> {
        let has_scrolled =
            self.call_in_frames(ScriptFunction::ScrollVirtualList, &[]).await.contains(&true);
        self.wait_for_idle().await?;
        Ok(has_scrolled)
    }

    /// Makes lazy images load now, or during the next `scroll_to_end`.
    pub async fn load_lazy_images(&self) -> PageResult {
        self.call_in_frames::<()>(ScriptFunction::LoadLazyImages, &[]).await;
        self.wait_for_idle().await
    }
}
