//! Launches Chromium in a sandbox, loads one page, waits for it, interacts and captures it.
//!
//! A [`Browser`] has loaded no page. Opening a URL consumes it and returns a [`Tab`], so no sandbox
//! is used twice. A [`PausedPage`] is a tab whose scripts are paused.

#[warn(missing_docs)]
mod action;
pub mod bot_check;
mod cdp;
mod discovery;
mod error_log;
mod fingerprint;
mod input;
mod interception;
mod interceptor;
mod launch;
mod load_error;
mod load_gaps;
mod load_wait;
mod net_log;
mod nss_database;
mod page_state;
mod page_type;
mod paused_page;
mod pending_request;
mod pool;
mod read_only;
mod request_tracker;
mod request_wait;
mod saved_page;
mod screenshot;
mod script_context;
mod script_function;
mod scroll;
mod tab;
mod tab_state;
mod user_agent;

pub use action::Action;
pub use cdp::{CdpConnection, CdpError, parse_cdp_result};
pub use discovery::find_browser;
pub use interception::{DocumentResponse, ResponseHead};
pub use launch::Browser;
pub use nss_database::get_ca_import_error;
pub use page_type::starts_like_html;
pub use paused_page::{PausedPage, SnapshotOptions};
pub use pool::BrowserPool;
pub use screenshot::ScreenshotEncoding;
pub use script_context::{RemoteHandle, ScriptArgument};
pub use script_function::ScriptFunction;
pub use scroll::ScrollOutcome;
pub use tab::{PageInterruption, PageResult, PageSource, Tab};
