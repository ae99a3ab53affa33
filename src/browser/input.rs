//! Real mouse and keyboard input.

use std::time::Duration;

use chromiumoxide_cdp::cdp::browser_protocol::dom::{
    FocusParams, GetContentQuadsParams, GetContentQuadsReturns, ScrollIntoViewIfNeededParams,
};
use chromiumoxide_cdp::cdp::browser_protocol::input::{
    DispatchKeyEventParams, DispatchKeyEventType, DispatchMouseEventParams, DispatchMouseEventType,
    InsertTextParams, MouseButton,
};
use tokio::time::{sleep, timeout};

use super::action::KeyDefinition;
use super::cdp::{CdpError, CdpResult};
use super::script_context::MAX_ACTIVE_FRAMES;
use super::script_function::ScriptFunction;
use super::{Action, PageResult, RemoteHandle, ScriptArgument, Tab};
use crate::{Error, ErrorCode};

/// How long an action waits for its element to be rendered.
const ELEMENT_TIMEOUT: Duration = Duration::from_secs(5);

impl Tab {
    /// Performs `action`, and waits until the page is idle.
    pub async fn perform_action(&self, action: &Action) -> PageResult {
        // Each action may start a navigation, or a load, of its own.
        self.connection.tab_state.send_modify(|tab_state| {
            tab_state.navigation_count = 0;
            tab_state.exhausted_waits.clear();
        });
        self.call_in_frames::<()>(ScriptFunction::MarkTimers, &[]).await;
        match action {
            Action::Click { selector } => self
                .click_element(&self.wait_for_element(selector).await?.1)
                .await
                .map_err(|error| match error {
                    CdpError::Closed => error.into(),
                    _ => unsuitable_element_error(selector, "has no area to click")
                        .with_source(error),
                })?,
            Action::Fill { selector, value } => self.fill_field(selector, value).await?,
            Action::Press { key, selector } => {
                if let Some(selector) = selector {
                    let object_id = Some(self.wait_for_element(selector).await?.1.object_id);
                    let focus_result = self
                        .page_session()
                        .execute_command(FocusParams { object_id, ..Default::default() })
                        .await;
                    focus_result.map_err(|source| {
                        unsuitable_element_error(selector, "is not focusable").with_source(source)
                    })?;
                }
                self.press_key(key).await?;
            }
            Action::Scroll { selector: Some(selector), .. } => {
                self.scroll_into_view(&self.wait_for_element(selector).await?.1).await?
            }
            Action::Scroll { pixels, .. } => {
                self.call_function(
                    &self.main_frame(),
                    ScriptFunction::ScrollPage,
                    &[ScriptArgument::from_value(pixels)],
                )
                .await?
            }
            Action::Wait { selector: Some(selector), .. } => {
                self.wait_for_selector(selector).await?
            }
            Action::Wait { ms, .. } => sleep(Duration::from_millis(ms.unwrap_or(0))).await,
        }
        self.wait_after_interaction().await
    }

    /// Clicks `control`, unless it no longer has a layout box, and waits until the page is idle.
    pub(super) async fn click_and_wait(&self, control: &RemoteHandle) -> PageResult {
        match self.click_element(control).await {
            Ok(()) => self.wait_after_interaction().await,
            Err(_) => Ok(()),
        }
    }

    pub async fn press_key(&self, key: &str) -> PageResult {
        let KeyDefinition { name, code, text } = KeyDefinition::from_name(key)?;
        let build_event = |kind, text: Option<&str>| DispatchKeyEventParams {
            key: Some(name.into()),
            code: (name.len() > 1).then(|| name.into()),
            text: text.map(Into::into),
            windows_virtual_key_code: Some(code),
            ..DispatchKeyEventParams::new(kind)
        };
        self.page_session().send_without_reply(build_event(DispatchKeyEventType::KeyDown, text));
        Ok(self
            .page_session()
            .execute_command(build_event(DispatchKeyEventType::KeyUp, None))
            .await?)
    }

    async fn fill_field(&self, selector: &str, value: &str) -> PageResult {
        let (frame, field) = self.wait_for_element(selector).await?;
        match self
            .call_function(
                &frame,
                ScriptFunction::PrepareField,
                &[ScriptArgument::Node(&field), ScriptArgument::from_value(value)],
            )
            .await?
        {
            Some(true) if value.is_empty() => self.press_key("Delete").await,
            Some(true) => {
                Ok(self.page_session().execute_command(InsertTextParams::new(value)).await?)
            }
            Some(false) => Ok(()),
            None => Err(unsuitable_element_error(
                selector,
                "is neither a text field nor a list with that option",
            )
            .into()),
        }
    }

    async fn wait_for_element(&self, selector: &str) -> PageResult<(String, RemoteHandle)> {
        if !self.has_rendered_match(selector).await? {
            timeout(ELEMENT_TIMEOUT, self.wait_for_selector(selector)).await.unwrap_or(Ok(()))?;
        }
        for frame in self.list_frames(MAX_ACTIVE_FRAMES) {
            if let Some(element) = self
                .find_element(
                    &frame,
                    ScriptFunction::FindRenderedElement,
                    &[ScriptArgument::from_value(selector)],
                )
                .await
            {
                return Ok((frame, element));
            }
        }
        let message = format!(
            "nothing on the page matches the action's selector {selector:?}; read the page in `raw` mode to find another"
        );
        Err(Error::new(ErrorCode::NoMatch, message).into())
    }

    async fn scroll_into_view(&self, element: &RemoteHandle) -> CdpResult<()> {
        let object_id = Some(element.object_id.clone());
        self.page_session()
            .execute_command(ScrollIntoViewIfNeededParams { object_id, ..Default::default() })
            .await
    }

    async fn click_element(&self, element: &RemoteHandle) -> CdpResult<()> {
        self.scroll_into_view(element).await?;
        let object_id = Some(element.object_id.clone());
        let quads = self
            .page_session()
            .send_command(GetContentQuadsParams { object_id, ..Default::default() });
        let GetContentQuadsReturns { quads } = quads.await?;
        let corners = quads.first().ok_or(CdpError::CommandFailed)?.inner();
        let get_center = |axis: usize| corners.iter().skip(axis).step_by(2).sum::<f64>() / 4.0;
        let build_event = |kind| DispatchMouseEventParams {
            button: Some(MouseButton::Left),
            click_count: Some(1),
            ..DispatchMouseEventParams::new(kind, get_center(0), get_center(1))
        };
        self.page_session().send_without_reply(build_event(DispatchMouseEventType::MousePressed));
        self.page_session().send_without_reply(build_event(DispatchMouseEventType::MouseReleased));
        // Move the pointer away, so that hover-only content is not captured.
        self.page_session()
            .execute_command(DispatchMouseEventParams::new(
                DispatchMouseEventType::MouseMoved,
                -1.0,
                -1.0,
            ))
            .await
    }
}

fn unsuitable_element_error(selector: &str, reason: &str) -> Error {
    Error::new(
        ErrorCode::NoMatch,
        format!("the element that matches {selector:?} {reason}; choose another selector"),
    )
}
