//! Makes the page and its workers see an ordinary desktop Chrome, so that a site serves the page
//! that it serves a person.

use chromiumoxide_cdp::cdp::browser_protocol::emulation::{
    SetUserAgentOverrideParams, UserAgentBrandVersion, UserAgentMetadata,
};
use chromiumoxide_cdp::cdp::browser_protocol::{network, target};
use chromiumoxide_cdp::cdp::js_protocol::runtime::{EvaluateParams, RunIfWaitingForDebuggerParams};
use serde_json::json;

use super::cdp::CdpConnection;
use crate::config::PageConfig;

/// The version in the `--user-agent` flag, which is needed before the browser can report its own.
/// Only the request for a service worker's script carries it.
const LAUNCH_MAJOR_VERSION: &str = "156";

fn format_user_agent(major_version: &str, settings: &PageConfig) -> String {
    settings.user_agent.clone().unwrap_or_else(|| {
        format!(
            "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) \
             Chrome/{major_version}.0.0.0 Safari/537.36"
        )
    })
}

/// Returns the flags that set what no protocol command reaches.
pub(super) fn build_launch_flags(settings: &PageConfig) -> [String; 2] {
    [
        format!("--user-agent={}", format_user_agent(LAUNCH_MAJOR_VERSION, settings)),
        format!("--accept-lang={}", settings.language),
    ]
}

/// Returns the headers and client hints of a desktop Chrome. `product` is `NAME/VERSION`.
pub(super) fn build_override(product: &str, settings: &PageConfig) -> SetUserAgentOverrideParams {
    let full_version = product.split_once('/').unwrap_or_default().1;
    let major_version = full_version.split('.').next().unwrap_or_default();
    let list_brands = |chromium_version, placeholder_version| {
        [("Chromium", chromium_version), ("Not_A Brand", placeholder_version)]
            .map(|(brand, version)| UserAgentBrandVersion::new(brand, version))
    };
    let metadata = UserAgentMetadata::builder()
        .brands(list_brands(major_version, "24"))
        .full_version_lists(list_brands(full_version, "24.0.0.0"))
        .platform("Linux")
        .platform_version("")
        .architecture("x86")
        .bitness("64")
        .model("")
        .mobile(false);
    SetUserAgentOverrideParams {
        accept_language: Some(settings.language.clone()),
        user_agent_metadata: metadata.build().ok().filter(|_| settings.user_agent.is_none()),
        ..SetUserAgentOverrideParams::new(format_user_agent(major_version, settings))
    }
}

/// Shared workers and service workers inherit nothing from the page, so each is paused at startup
/// until [`configure_worker`] has run.
pub(super) fn attach_to_workers(browser_session: &CdpConnection) {
    let filter = ["shared_worker", "service_worker"]
        .map(|kind| target::FilterEntry { exclude: None, r#type: Some(kind.into()) });
    browser_session.send_without_reply(target::SetAutoAttachParams {
        flatten: Some(true),
        filter: Some(target::TargetFilter::new(filter)),
        ..target::SetAutoAttachParams::new(true, true)
    });
}

pub(super) fn configure_worker(
    worker: &CdpConnection,
    user_agent_override: &SetUserAgentOverrideParams,
) {
    worker.send_without_reply(network::SetUserAgentOverrideParams {
        accept_language: user_agent_override.accept_language.clone(),
        user_agent_metadata: user_agent_override.user_agent_metadata.clone(),
        ..network::SetUserAgentOverrideParams::new(user_agent_override.user_agent.clone())
    });
    // The override leaves `navigator.userAgent` at the value of the launch flag.
    worker.send_without_reply(EvaluateParams::new(format!(
        "Object.defineProperty(WorkerNavigator.prototype, 'userAgent', {{get: () => {}}})",
        json!(user_agent_override.user_agent)
    )));
    worker.send_without_reply(RunIfWaitingForDebuggerParams {});
}
