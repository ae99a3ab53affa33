//! Keeps automatic interaction from changing state on a site.
//!
//! A control's label does not determine what a click on it does. So from the first click or
//! key press that the caller did not request, the document's requests are restricted.

use std::collections::HashSet;

use chromiumoxide_cdp::cdp::browser_protocol::fetch::RequestPattern;

use super::interception::InterceptedRequest;
use super::pending_request::ResourceKind;
use super::script_function::ScriptFunction;
use super::tab_state::TabState;
use super::{PageResult, ScriptArgument, Tab};

/// Which requests the current document may still send. WebSockets are suspended under all three.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Restriction {
    /// The methods that HTTP defines as safe (RFC 9110, section 9.2.1), without a navigation.
    SafeMethods,
    /// The same, but the page may reload itself.
    SafeMethodsAndReload,
    NoRequests,
}

/// The restriction on the current document, and what it has blocked.
#[derive(Default)]
pub(super) struct RequestGuard {
    restriction: Option<Restriction>,
    /// Blocked URLs without their queries. They stay blocked, since a page may retry.
    blocked_urls: HashSet<String>,
    /// Once set, a blocked request to another site is treated as telemetry.
    has_answered_cookie_banner: bool,
    /// The blocked requests that text may depend on.
    pub blocked_count: usize,
}

impl TabState {
    /// Returns whether `intercepted` may be sent, and records it if not.
    pub(super) fn authorize_request(
        &mut self,
        intercepted: &InterceptedRequest,
        is_main_navigation: bool,
    ) -> bool {
        let (guard, request) = (&mut self.request_guard, &intercepted.request);
        let Some(restriction) = guard.restriction else { return true };
        let base_url = request.url.split('?').next().unwrap_or_default();
        let is_safe_method = matches!(request.method.as_str(), "GET" | "HEAD" | "OPTIONS");
        let is_reload =
            self.response.as_ref().is_some_and(|response| response.head.url == request.url);
        let is_allowed = match restriction {
            Restriction::SafeMethods => !is_main_navigation,
            Restriction::SafeMethodsAndReload => !is_main_navigation || is_reload,
            Restriction::NoRequests => false,
        };
        if is_allowed && is_safe_method && !guard.blocked_urls.contains(base_url) {
            return true;
        }
        if is_safe_method {
            guard.blocked_urls.insert(base_url.to_owned());
        }
        let is_same_site = request.url.parse().is_ok_and(|url| self.requests.is_same_site(&url));
        let kind = ResourceKind::from_resource_type(&intercepted.resource_type, is_main_navigation);
        guard.blocked_count +=
            usize::from(kind.affects_text() && (is_same_site || !guard.has_answered_cookie_banner));
        false
    }
}

impl Tab {
    /// Runs `interaction` under `restriction`. Afterwards the document keeps to safe methods,
    /// since the page may defer or retry the request that the interaction caused.
    pub async fn run_restricted<T>(
        &self,
        restriction: Restriction,
        interaction: impl Future<Output = PageResult<T>>,
    ) -> PageResult<T> {
        let document = self.document_id();
        self.connection.tab_state.send_modify(|tab_state| {
            let guard = &mut tab_state.request_guard;
            guard.restriction = Some(restriction);
            guard.has_answered_cookie_banner |= restriction == Restriction::SafeMethodsAndReload;
        });
        self.proxy.set_websockets_suspended(true);
        self.intercept_requests(RequestPattern::builder().url_pattern("*").build()).await?;
        self.call_in_frames::<()>(ScriptFunction::MarkTimers, &[]).await;
        let output = interaction.await?;
        if restriction == Restriction::NoRequests {
            self.call_in_frames::<()>(ScriptFunction::CancelNewTimers, &[]).await;
            self.connection.tab_state.send_modify(|tab_state| {
                if tab_state.document_id() == document {
                    tab_state.request_guard.restriction = Some(Restriction::SafeMethods);
                }
            });
        }
        Ok(output)
    }

    /// Clicks a control in `frame` that closes a banner or dialog. Returns whether there was one.
    /// `is_overlay_frame` says that the whole frame is the dialog.
    pub async fn dismiss_dialog(&self, frame: &str, is_overlay_frame: bool) -> PageResult<bool> {
        let argument = || ScriptArgument::from_value(is_overlay_frame);
        let Some(control) =
            self.find_element(frame, ScriptFunction::FindDismissControl, &[argument()]).await
        else {
            return Ok(false);
        };
        // A cookie choice often loads the content. Any other dialog may be a confirmation.
        let arguments = [ScriptArgument::Node(&control), argument()];
        let restriction =
            match self.call_function(frame, ScriptFunction::IsCookieControl, &arguments).await {
                Ok(true) => Restriction::SafeMethodsAndReload,
                _ => Restriction::NoRequests,
            };
        self.run_restricted(restriction, self.click_and_wait(&control)).await?;
        Ok(true)
    }

    /// Presses Escape, which closes many dialogs and rejects some.
    pub async fn press_escape(&self) -> PageResult {
        let interaction = async {
            self.press_key("Escape").await?;
            self.wait_after_interaction().await
        };
        self.run_restricted(Restriction::NoRequests, interaction).await
    }

    /// Clicks the next tab, accordion or slide control in `frame`. Returns whether there was one.
    /// `has_new_text` says that the previous click showed text.
    pub async fn expand_next_section(&self, frame: &str, has_new_text: bool) -> PageResult<bool> {
        let Some(control) = self
            .find_element(
                frame,
                ScriptFunction::FindNextExpander,
                &[ScriptArgument::from_value(has_new_text)],
            )
            .await
        else {
            return Ok(false);
        };
        self.run_restricted(Restriction::SafeMethods, self.click_and_wait(&control)).await?;
        Ok(true)
    }
}
