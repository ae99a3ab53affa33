//! Finds out whether the main frame's response body was transferred completely.
//!
//! A body that is read through the `Fetch` domain ends in the same way whether or not the transfer
//! failed, and TLS hides the framing from the proxy. Chromium reports the outcome only in its
//! network log, so that log is traced for the duration of each main-frame request.

use chromiumoxide_cdp::cdp::browser_protocol::target::{
    AttachToBrowserTargetParams, AttachToBrowserTargetReturns, DetachFromTargetParams, SessionId,
};
use chromiumoxide_cdp::cdp::browser_protocol::tracing::{EndParams, StartParams, TraceConfig};
use serde::Deserialize;
use tokio::sync::watch;

use super::cdp::{CdpConnection, CdpEvent, CdpResult};
use super::tab_state::TabState;

/// Holds the events of a download of `limits.pdf_mb`. Its pages are allocated on first use.
const BUFFER_KILOBYTES: f64 = 32_768.0;

/// A running trace. It has a session of its own, since detaching that on drop discards the trace
/// without the cost of exporting it.
pub(super) struct NetLogTrace {
    browser_session: CdpConnection,
    session_id: SessionId,
}

/// The logged outcome of the last main-frame request.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct TransferOutcome {
    pub has_failed: bool,
    pub is_http1: bool,
}

/// Accumulates the events of a trace that is being exported.
#[derive(Default)]
pub(super) struct NetLogExport {
    /// The request's start time, which its events share, and its outcome so far. The export's own
    /// IDs are not always present.
    main_request: Option<(String, TransferOutcome)>,
    is_complete: bool,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct TracingParams {
    value: Vec<serde_json::Value>,
    data_loss_occurred: bool,
}

impl NetLogTrace {
    pub async fn start(browser_session: CdpConnection) -> CdpResult<Self> {
        let AttachToBrowserTargetReturns { session_id } =
            browser_session.send_command(AttachToBrowserTargetParams {}).await?;
        let trace = Self { browser_session, session_id };
        let config = TraceConfig {
            trace_buffer_size_in_kb: Some(BUFFER_KILOBYTES),
            included_categories: Some(vec!["netlog".into()]),
            excluded_categories: Some(vec!["*".into()]),
            ..Default::default()
        };
        let start = StartParams { trace_config: Some(config), ..Default::default() };
        trace.get_session().execute_command(start).await?;
        Ok(trace)
    }

    /// Ends the trace. Returns `None` if it holds no complete record of a main-frame request.
    pub async fn export_transfer(
        self,
        tab_state: &watch::Sender<TabState>,
    ) -> Option<TransferOutcome> {
        tab_state.send_modify(|tab_state| tab_state.net_log = NetLogExport::default());
        self.get_session().execute_command(EndParams {}).await.ok()?;
        let mut updates = tab_state.subscribe();
        let state =
            updates.wait_for(|state| state.net_log.is_complete || state.is_closed).await.ok()?;
        state
            .net_log
            .main_request
            .as_ref()
            .filter(|_| !state.is_closed)
            .map(|(_, transfer)| *transfer)
    }

    fn get_session(&self) -> CdpConnection {
        self.browser_session.to_session(self.session_id.inner())
    }
}

impl Drop for NetLogTrace {
    fn drop(&mut self) {
        self.browser_session.send_without_reply(DetachFromTargetParams {
            session_id: Some(self.session_id.clone()),
        });
    }
}

impl NetLogExport {
    /// Handles `Tracing.dataCollected` and `Tracing.tracingComplete`.
    pub fn handle_event(&mut self, event: &CdpEvent) -> Option<()> {
        let params: TracingParams = event.params()?;
        for entry in &params.value {
            let (source_type, fields) = (&entry["args"]["source_type"], &entry["args"]["params"]);
            let Some(start_time) = fields["source_start_time"].as_str() else { continue };
            if fields["request_type"] == "main frame" {
                self.main_request = Some((start_time.to_owned(), TransferOutcome::default()));
            }
            if let Some((main_start_time, transfer)) = &mut self.main_request
                && main_start_time == start_time
                && source_type == "URL_REQUEST"
            {
                transfer.has_failed |= entry["name"] == "FAILED" || entry["name"] == "CANCELLED";
                transfer.is_http1 |= entry["name"] == "HTTP_TRANSACTION_SEND_REQUEST_HEADERS";
            }
        }
        self.is_complete |= event.method == "Tracing.tracingComplete";
        self.main_request.take_if(|_| params.data_loss_occurred);
        Some(())
    }
}
