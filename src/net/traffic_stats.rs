//! Records a proxy's traffic, denied requests and connection failures.

use std::io;
use std::num::NonZeroUsize;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use lru::LruCache;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::authority::Authority;
use super::connect::BoxedStream;
use super::connection_control::ConnectionControl;
use super::deny_reason::DenyReason;
use crate::{Error, ErrorCode};

const MAX_LISTED_DENIALS: usize = 50;
/// A smaller read is a handshake message, a heartbeat or the like.
const MIN_DOWNLOAD_READ_BYTES: usize = 1024;
const MAX_CACHED_FAILURES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

#[derive(Debug, Clone, Default)]
pub struct NetworkReport {
    /// The number of outbound connections.
    pub connection_count: u64,
    /// The bytes sent and received on those connections.
    pub transferred_bytes: u64,
    /// The first `MAX_LISTED_DENIALS` denied hosts, without duplicates.
    pub denied_hosts: Vec<DeniedHost>,
    /// The number of denied attempts, including duplicates.
    pub denied_count: u64,
    /// Whether the traffic limit was exceeded, which closed all connections.
    pub is_over_limit: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeniedHost {
    /// Untrusted: a page chose it, so a model may see it only inside the envelope.
    pub host: String,
    pub port: u16,
    pub reason: String,
}

pub(super) struct TrafficStats {
    max_traffic_bytes: u64,
    /// Cancels every task of the proxy.
    pub shutdown_token: CancellationToken,
    pub control: ConnectionControl,
    entries: Mutex<TrafficEntries>,
}

struct TrafficEntries {
    report: NetworkReport,
    failures: LruCache<Authority, Error>,
    last_downloads: LruCache<Authority, Instant>,
}

impl TrafficStats {
    pub fn new(max_traffic_bytes: u64) -> Self {
        let entries = TrafficEntries {
            report: NetworkReport::default(),
            failures: LruCache::new(MAX_CACHED_FAILURES),
            last_downloads: LruCache::new(MAX_CACHED_FAILURES),
        };
        Self {
            max_traffic_bytes,
            shutdown_token: CancellationToken::new(),
            control: ConnectionControl::default(),
            entries: Mutex::new(entries),
        }
    }

    fn lock_entries(&self) -> MutexGuard<'_, TrafficEntries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get_report(&self) -> NetworkReport {
        self.lock_entries().report.clone()
    }

    pub fn get_failure(&self, target: &Authority) -> Option<Error> {
        let mut entries = self.lock_entries();
        if entries.report.is_over_limit {
            let message = format!(
                "network traffic exceeded {} MB; raise `limits.cell_traffic_mb` to allow more",
                self.max_traffic_bytes >> 20
            );
            return Some(Error::new(ErrorCode::TooLarge, message));
        }
        entries.failures.get(target).cloned()
    }

    pub fn get_last_download(&self, target: &Authority) -> Option<Instant> {
        self.lock_entries().last_downloads.peek(target).copied()
    }

    pub fn record_failure(&self, target: &Authority, error: &Error) {
        let mut entries = self.lock_entries();
        entries.failures.put(target.clone(), error.clone());
        let Some(reason) = error.downcast_source::<DenyReason>().map(ToString::to_string) else {
            tracing::debug!(host = %target, error = error.to_log_text(), "connection failed");
            return;
        };
        let report = &mut entries.report;
        report.denied_count += 1;
        let denied_host = DeniedHost { host: target.host.to_string(), port: target.port, reason };
        if report.denied_hosts.len() < MAX_LISTED_DENIALS
            && !report.denied_hosts.contains(&denied_host)
        {
            report.denied_hosts.push(denied_host);
        }
    }

    /// Records a new connection to `target`, and wraps `stream` to count its traffic.
    pub fn record_connection(
        self: &Arc<Self>,
        target: &Authority,
        stream: BoxedStream,
    ) -> MeteredStream {
        let mut entries = self.lock_entries();
        entries.report.connection_count += 1;
        entries.failures.pop(target);
        MeteredStream { stream, target: target.clone(), stats: self.clone() }
    }

    fn record_bytes(&self, byte_count: usize) -> io::Result<()> {
        let report = &mut self.lock_entries().report;
        report.transferred_bytes = report.transferred_bytes.saturating_add(byte_count as u64);
        if report.transferred_bytes <= self.max_traffic_bytes {
            return Ok(());
        }
        tracing::warn!(max_bytes = self.max_traffic_bytes, "traffic limit exceeded");
        report.is_over_limit = true;
        self.shutdown_token.cancel();
        Err(io::ErrorKind::QuotaExceeded.into())
    }

    /// Runs `task` until it completes or the proxy closes.
    pub fn spawn_task(&self, task: impl Future<Output: Send> + Send + 'static) {
        let shutdown_token = self.shutdown_token.clone();
        let task = async move { drop(shutdown_token.run_until_cancelled(task).await) };
        tokio::spawn(task.in_current_span());
    }
}

pub(super) struct MeteredStream {
    stream: BoxedStream,
    target: Authority,
    stats: Arc<TrafficStats>,
}

impl AsyncRead for MeteredStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let initial_length = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        let byte_count = buffer.filled().len() - initial_length;
        if byte_count >= MIN_DOWNLOAD_READ_BYTES {
            self.stats.lock_entries().last_downloads.put(self.target.clone(), Instant::now());
        }
        let result = self.stats.record_bytes(byte_count);
        Poll::Ready(result.inspect_err(|_| buffer.set_filled(initial_length)))
    }
}

impl AsyncWrite for MeteredStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written_bytes = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes))?;
        Poll::Ready(self.stats.record_bytes(written_bytes).map(|()| written_bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
