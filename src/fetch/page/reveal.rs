//! Reveals content by dismissing dialogs, scrolling virtualized lists and expanding sections.

use super::capture::{CapturePhase, PageCapture};
use super::pipeline::PageLoad;
use crate::browser::{PageResult, PausedPage, ScriptFunction, ScrollOutcome};
use crate::model::notice::PageNotice;

/// Limits on the interactions with one page.
const MAX_DISMISSED_DIALOGS: usize = 3;
const MAX_VIRTUAL_LIST_SCREENS: usize = 100;
const MAX_EXPANDED_SECTIONS: usize = 80;

impl<'a> PageLoad<'a> {
    /// Captures the page after each interaction, and returns it paused after the last one.
    pub async fn reveal_content(
        &mut self,
        scroll_outcome: ScrollOutcome,
    ) -> PageResult<PausedPage<'a>> {
        let mut capture = self.capture_page(CapturePhase::Initial).await?;
        let mut has_virtual_list = scroll_outcome.has_virtual_list;
        if capture.is_obstructed {
            capture = self.dismiss_dialogs(capture, &mut has_virtual_list).await?;
        }
        if has_virtual_list {
            capture = self.read_virtual_lists(capture).await?;
        }
        if self.request.expand {
            return Ok(self.expand_sections(capture).await?.paused_page);
        }
        if capture.has_hidden_text {
            let control_count: usize = self
                .tab
                .call_in_frames::<usize>(ScriptFunction::CountExpanders, &[])
                .await
                .into_iter()
                .sum();
            if control_count > 0 {
                self.notices.push(PageNotice::CollapsedSections { control_count }.into());
            }
        }
        Ok(capture.paused_page)
    }

    async fn dismiss_dialogs(
        &mut self,
        capture: PageCapture<'a>,
        has_virtual_list: &mut bool,
    ) -> PageResult<PageCapture<'a>> {
        let tab = capture.paused_page.resume().await;
        let max_rounds = self.profile.page.scroll_rounds;
        let dismissal = async {
            for _ in 0..MAX_DISMISSED_DIALOGS {
                let mut is_dismissed = tab.dismiss_dialog(&tab.main_frame(), false).await?;
                for frame in &capture.fixed_frames {
                    is_dismissed = is_dismissed || tab.dismiss_dialog(frame, true).await?;
                }
                if !is_dismissed {
                    break;
                }
            }
            tab.press_escape().await?;
            tab.scroll_to_end(max_rounds).await
        };
        *has_virtual_list |= self
            .run_before_deadline(dismissal)
            .await?
            .is_some_and(|scroll_outcome| scroll_outcome.has_virtual_list);
        self.capture_page(CapturePhase::AfterDismissal).await
    }

    async fn read_virtual_lists(
        &mut self,
        mut capture: PageCapture<'a>,
    ) -> PageResult<PageCapture<'a>> {
        for _ in 0..MAX_VIRTUAL_LIST_SCREENS {
            let tab = capture.paused_page.resume().await;
            if self.run_before_deadline(tab.scroll_virtual_list()).await? != Some(true) {
                return Ok(PageCapture {
                    paused_page: tab.pause(self.deadlines.loading).await?,
                    ..capture
                });
            }
            capture = self.capture_page(CapturePhase::Incremental).await?;
        }
        self.notices.push(PageNotice::LongVirtualList.into());
        Ok(capture)
    }

    async fn expand_sections(
        &mut self,
        mut capture: PageCapture<'a>,
    ) -> PageResult<PageCapture<'a>> {
        for _ in 0..MAX_EXPANDED_SECTIONS {
            let (tab, has_new_text) = (capture.paused_page.resume().await, capture.has_new_text);
            let document = tab.document_id();
            let expansion = async {
                for frame in tab.list_frames(8) {
                    if tab.expand_next_section(&frame, has_new_text).await? {
                        return Ok(tab.document_id() == document);
                    }
                }
                Ok(false)
            };
            if self.run_before_deadline(expansion).await? != Some(true) {
                return Ok(PageCapture {
                    paused_page: tab.pause(self.deadlines.loading).await?,
                    ..capture
                });
            }
            capture = self.capture_page(CapturePhase::Incremental).await?;
        }
        self.notices
            .push(PageNotice::ExpansionLimit { section_count: MAX_EXPANDED_SECTIONS }.into());
        Ok(capture)
    }
}
