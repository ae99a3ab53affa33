//! Handles the intercepted requests of a page from the web.
//!
//! The main frame's response is read here before the browser sees it, so that it can be
//! size-limited, checked for truncation, and returned as bytes if it is not a page.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chromiumoxide_cdp::cdp::browser_protocol::fetch::{
    ContinueRequestParams, FailRequestParams, TakeResponseBodyAsStreamParams,
    TakeResponseBodyAsStreamReturns,
};
use chromiumoxide_cdp::cdp::browser_protocol::io::{ReadParams, ReadReturns};
use chromiumoxide_cdp::cdp::browser_protocol::network::ErrorReason;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::cdp::CdpConnection;
use super::interception::{DocumentResponse, InterceptedRequest, ResponseHead};
use super::net_log::NetLogTrace;
use super::read_only::RequestGuard;
use super::tab_state::{LoadOutcome, TabState};
use crate::config::Limits;
use crate::net::{self, EgressProxy, NetworkPermit};
use crate::{Error, ErrorCode, Result};

const FINAL_READ_TIMEOUT: Duration = Duration::from_secs(1);
const MIN_READ_BYTES: usize = 256 << 10;
const MAX_READ_BYTES: usize = 4 << 20;
/// A page of at most this size that starts a download is only a stub for that download.
const MAX_DOWNLOAD_STUB_BYTES: usize = 4 << 10;

pub(super) struct RequestInterceptor {
    /// The browser's own session, whose interception covers every frame and worker.
    pub browser_session: CdpConnection,
    pub tab_state: Arc<watch::Sender<TabState>>,
    pub proxy: Arc<EgressProxy>,
    pub permit: NetworkPermit,
    pub limits: Limits,
    /// The deadline for reading a textual body. `download_deadline` applies to any other.
    pub page_deadline: Instant,
    pub download_deadline: Instant,
    pub trace: Option<NetLogTrace>,
    /// Whether a redirect forbade caching. Its target may then differ next time.
    pub has_uncacheable_redirect: bool,
}

impl RequestInterceptor {
    pub async fn handle_intercepted(&mut self, intercepted: InterceptedRequest) {
        let is_main_navigation = intercepted.resource_type == "Document"
            && intercepted.frame_id == self.tab_state.borrow().main_frame;
        match intercepted.response_status_code {
            None if intercepted.response_error_reason.is_none() => {
                self.handle_request(intercepted, is_main_navigation).await;
            }
            Some(status) if is_main_navigation => {
                self.handle_main_response(intercepted, status).await
            }
            _ => self
                .browser_session
                .send_without_reply(ContinueRequestParams::new(intercepted.request_id)),
        }
    }

    async fn handle_request(&mut self, intercepted: InterceptedRequest, is_main_navigation: bool) {
        let mut is_authorized = false;
        self.tab_state.send_modify(|tab_state| {
            is_authorized = tab_state.authorize_request(&intercepted, is_main_navigation);
        });
        if !is_authorized {
            // Any other reason would replace a frame's document with an error page.
            let reason = match intercepted.resource_type.as_str() {
                "Document" => ErrorReason::Aborted,
                _ => ErrorReason::BlockedByClient,
            };
            return self
                .browser_session
                .send_without_reply(FailRequestParams::new(intercepted.request_id, reason));
        }
        if is_main_navigation && self.trace.is_none() {
            self.trace = NetLogTrace::start(self.browser_session.clone()).await.ok();
        }
        self.browser_session.send_without_reply(ContinueRequestParams::new(intercepted.request_id));
    }

    async fn handle_main_response(&mut self, intercepted: InterceptedRequest, status: u16) {
        let InterceptedRequest { request_id: id, request, response_headers, .. } = intercepted;
        let headers = response_headers.into_iter().map(|entry| (entry.name, entry.value));
        let mut head = ResponseHead { url: request.url, status, headers: headers.collect() };
        let current_page_bytes =
            self.tab_state.borrow().response.as_ref().map(|response| response.body.len());
        let abort = FailRequestParams::new(id.clone(), ErrorReason::Aborted);

        self.tab_state.send_modify(|tab_state| tab_state.navigation_count += 1);
        if self.tab_state.borrow().navigation_count > self.limits.redirects + 1 {
            self.tab_state.send_modify(|tab_state| match current_page_bytes {
                Some(_) => tab_state.is_navigation_blocked = true,
                None => {
                    tab_state.load_outcome =
                        Some(LoadOutcome::Rejected(self.too_many_redirects_error()))
                }
            });
            return self.browser_session.send_without_reply(abort);
        }
        if matches!(status, 301..=303 | 307 | 308) && head.header("location").is_some() {
            let cache_control = head.join_headers("cache-control").to_ascii_lowercase();
            self.has_uncacheable_redirect |=
                cache_control.contains("no-store") || cache_control.contains("no-cache");
            return self.browser_session.send_without_reply(ContinueRequestParams::new(id));
        }
        if self.has_uncacheable_redirect {
            head.headers.push(("cache-control".into(), "no-cache".into()));
        }
        let trace = self.trace.take();
        let is_attachment = head
            .header("content-disposition")
            .is_some_and(|disposition| disposition.starts_with("attachment"));
        if current_page_bytes.is_some_and(|bytes| {
            matches!(status, 204 | 205) || is_attachment && bytes > MAX_DOWNLOAD_STUB_BYTES
        }) {
            return self.browser_session.send_without_reply(abort);
        }
        let outcome = match self.read_body(&id, head).await {
            Ok(mut response) => {
                response.is_truncated = response.is_truncated
                    || !self.verify_body(&mut response, &request.method, trace).await;
                let response = Arc::new(response);
                if response.is_page() {
                    // Under a restriction this is a reload, whose requests are the page's own.
                    self.proxy.set_websockets_suspended(false);
                    self.tab_state.send_modify(|tab_state| {
                        tab_state.pending_response = Some(response.clone());
                        tab_state.request_guard = RequestGuard::default();
                    });
                    return self.browser_session.send_without_reply(response.to_fulfill_params(id));
                }
                LoadOutcome::Download(response)
            }
            Err(error) => LoadOutcome::Rejected(error),
        };
        self.tab_state.send_modify(|tab_state| {
            tab_state.load_outcome = tab_state.load_outcome.take().or(Some(outcome))
        });
        self.browser_session.send_without_reply(abort);
    }

    /// Reads the body to the end of its stream. Sets `is_truncated` if the deadline passes first.
    async fn read_body(&self, id: &str, head: ResponseHead) -> Result<DocumentResponse> {
        let mut response = DocumentResponse { head, body: Vec::new(), is_truncated: true };
        let content_length = response.head.get_content_length().unwrap_or(0);
        let take = TakeResponseBodyAsStreamParams::new(id.to_owned());
        let Ok(body_stream) =
            self.browser_session.send_command::<TakeResponseBodyAsStreamReturns, _>(take).await
        else {
            return Ok(DocumentResponse { is_truncated: content_length > 0, ..response });
        };
        let mut is_text = is_textual(&response);
        loop {
            self.tab_state.send_if_modified(|tab_state| {
                std::mem::replace(&mut tab_state.is_downloading, !is_text) == is_text
            });
            let size = response.body.len().clamp(MIN_READ_BYTES, MAX_READ_BYTES) as i64;
            let read =
                ReadParams { size: Some(size), ..ReadParams::new(body_stream.stream.clone()) };
            let deadline = if is_text { self.page_deadline } else { self.download_deadline };
            let mut pending_read = pin!(self.browser_session.send_command::<ReadReturns, _>(read));
            let mut chunk = timeout_at(deadline, &mut pending_read).await;
            let has_timed_out = chunk.is_err();
            if has_timed_out {
                // `IO.read` returns only when its buffer is full or the connection has closed.
                self.proxy.close();
                chunk = timeout(FINAL_READ_TIMEOUT, pending_read).await;
            }
            let Ok(Ok(chunk)) = chunk else { return Ok(response) };
            let is_first_chunk = response.body.is_empty();
            match chunk.base64_encoded {
                Some(true) => drop(BASE64_STANDARD.decode_vec(&chunk.data, &mut response.body)),
                _ => response.body.extend(chunk.data.as_bytes()),
            }
            if is_first_chunk {
                is_text = is_textual(&response);
            }
            self.check_size(content_length.max(response.body.len() as u64), is_text)?;
            if has_timed_out || chunk.eof {
                return Ok(DocumentResponse { is_truncated: has_timed_out, ..response });
            }
        }
    }

    /// Whether the body of `response`, whose stream has ended, is complete. The cheapest sufficient
    /// evidence decides.
    async fn verify_body(
        &self,
        response: &mut DocumentResponse,
        method: &str,
        trace: Option<NetLogTrace>,
    ) -> bool {
        let head = &response.head;
        let is_compressed = head.header("content-encoding").is_some();
        let is_chunked = head.header("transfer-encoding").is_some();
        let content_length = head.get_content_length();
        if let Some(length) = content_length.filter(|_| !is_compressed) {
            return length <= response.body.len() as u64;
        }
        if matches!(head.status, 204 | 205 | 304) || response.has_closing_html_tag() {
            return true;
        }
        let transfer = match trace {
            Some(trace) => trace.export_transfer(&self.tab_state).await,
            None => None,
        };
        // Chromium accepts a compressed stream that stops early if no framing contradicts it.
        let needs_framing = is_compressed && !is_chunked && content_length.is_none();
        match transfer {
            Some(transfer) if transfer.has_failed => false,
            Some(transfer) if !(needs_framing && transfer.is_http1) => true,
            _ => method == "GET" && self.verify_by_second_download(response).await,
        }
    }

    /// Downloads the URL again with our own client, whose decoder rejects a truncated stream.
    /// If the content differs, the second body is used, but not where it could lack the cookies
    /// of an earlier page.
    async fn verify_by_second_download(&self, response: &mut DocumentResponse) -> bool {
        let Ok(url) = response.head.url.parse() else { return false };
        let request = net::HttpRequest::get(url)
            .timeout(self.page_deadline.saturating_duration_since(Instant::now()));
        let Ok(second) = self.permit.create_client().send(request).await else { return false };
        let is_equivalent = self.tab_state.borrow().response.is_none()
            && second.status == response.head.status
            && second.get_header("content-type") == response.head.header("content-type");
        let is_verified = is_equivalent || second.body == response.body;
        if is_verified {
            response.body = second.body;
        }
        is_verified
    }

    fn check_size(&self, bytes: u64, is_text: bool) -> Result<()> {
        let (name, max_megabytes) = match is_text {
            true => ("document_mb", self.limits.document_mb),
            false => ("pdf_mb", self.limits.pdf_mb),
        };
        if bytes > Limits::megabytes_to_bytes(max_megabytes) {
            let message = format!(
                "the response is larger than {max_megabytes} MB; raise `limits.{name}` to read it"
            );
            return Err(Error::new(ErrorCode::TooLarge, message));
        }
        Ok(())
    }

    fn too_many_redirects_error(&self) -> Error {
        let message = format!(
            "the site redirected more than {} times, probably in a loop; if not, raise `limits.redirects`",
            self.limits.redirects
        );
        Error::new(ErrorCode::TooLarge, message)
    }
}

fn is_textual(response: &DocumentResponse) -> bool {
    let media_type = response.head.media_type();
    let has_text_type =
        ["text/", "xml", "json", "script"].iter().any(|part| media_type.contains(part));
    !response.body.starts_with(b"%PDF-") && (has_text_type || response.is_page())
}
