//! The HTTP proxy that carries all of a sandbox's outbound traffic.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::PROXY_AUTHORIZATION;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{Either, Empty};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use url::Url;

use super::authority::Authority;
use super::forwarder::HttpForwarder;
use super::permit::{NetworkPermit, ProxyMode};
use super::traffic_stats::{NetworkReport, TrafficStats};
use crate::{Error, Result};

/// Further connections wait in the listen backlog.
const MAX_OPEN_CONNECTIONS: usize = 256;
const MAX_REQUEST_HEAD_BYTES: usize = 256 * 1024;
const TUNNEL_BUFFER_BYTES: usize = 32 * 1024;
/// A fatal `internal_error` alert (RFC 8446, section 6). It propagates a TCP reset after the data
/// that preceded it: a clean close would make a truncated body look complete.
const TLS_FATAL_ALERT: [u8; 7] = [21, 3, 3, 0, 2, 2, 80];

/// The browser opens WebSockets through this address, which is all that distinguishes their tunnels
/// from HTTPS tunnels.
pub const WEBSOCKET_PROXY_IP: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

#[must_use = "dropping the proxy closes its connections"]
pub struct EgressProxy {
    stats: Arc<TrafficStats>,
}

impl EgressProxy {
    /// If `credentials` is set, only requests that send it as `Proxy-Authorization` are served.
    pub(super) fn start(
        permit: NetworkPermit,
        listener: std::net::TcpListener,
        max_traffic_bytes: u64,
        credentials: Option<HeaderValue>,
    ) -> Self {
        let stats = Arc::new(TrafficStats::new(max_traffic_bytes));
        stats.spawn_task(accept_connections(
            listener,
            ProxyContext { permit, stats: stats.clone(), credentials },
        ));
        Self { stats }
    }

    pub fn get_report(&self) -> NetworkReport {
        self.stats.get_report()
    }

    /// Closes all connections and stops accepting new ones.
    pub fn close(&self) {
        self.stats.shutdown_token.cancel();
    }

    /// Ends all connections to the host and port of `url`. New ones fail until the returned guard
    /// is dropped, because the browser retries a request whose reused connection closes.
    pub fn abort_connections(&self, url: &Url) -> Option<impl Drop + Send + '_> {
        let (target, control) = (Authority::from_url(url).ok()?, &self.stats.control);
        control.get_abort_token(&target).cancel();
        Some(std::mem::DropGuard::new(target, |target| control.restore_target(&target)))
    }

    /// Returns when content last arrived from the host and port of `url`.
    pub fn get_last_download(&self, url: &Url) -> Option<std::time::Instant> {
        self.stats.get_last_download(&Authority::from_url(url).ok()?)
    }

    /// A WebSocket that is open or opened during a suspension never carries data again.
    pub fn set_websockets_suspended(&self, is_suspended: bool) {
        self.stats.control.set_websockets_suspended(is_suspended);
    }

    /// Returns the error of the latest attempt on the host and port of `url`, if that attempt was
    /// denied or failed.
    pub fn get_failure(&self, url: &Url) -> Option<Error> {
        Authority::from_url(url).map_or_else(Some, |target| self.stats.get_failure(&target))
    }
}

impl Drop for EgressProxy {
    fn drop(&mut self) {
        self.close();
    }
}

#[derive(Clone)]
struct ProxyContext {
    permit: NetworkPermit,
    stats: Arc<TrafficStats>,
    credentials: Option<HeaderValue>,
}

async fn accept_connections(
    listener: std::net::TcpListener,
    context: ProxyContext,
) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let semaphore = Arc::new(Semaphore::new(MAX_OPEN_CONNECTIONS));
    while let Ok(semaphore_permit) = semaphore.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => context.stats.spawn_task(serve_connection(
                context.clone(),
                stream,
                semaphore_permit,
            )),
            // The likely cause is file descriptor exhaustion, which is temporary.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
    Ok(())
}

async fn serve_connection(
    context: ProxyContext,
    stream: TcpStream,
    semaphore_permit: OwnedSemaphorePermit,
) {
    let _ = stream.set_nodelay(true);
    let forwarder = HttpForwarder::new(context.permit.clone(), context.stats.clone());
    let is_websocket = stream.local_addr().is_ok_and(|local| local.ip() == WEBSOCKET_PROXY_IP);
    let connection = Arc::new(InboundConnection {
        context,
        forwarder,
        is_websocket,
        _semaphore_permit: semaphore_permit,
    });
    let service = service_fn(move |request| connection.clone().handle_request(request));
    let _ = hyper::server::conn::http1::Builder::new()
        .max_buf_size(MAX_REQUEST_HEAD_BYTES)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await;
}

/// One inbound connection to the proxy.
struct InboundConnection {
    context: ProxyContext,
    forwarder: HttpForwarder,
    is_websocket: bool,
    _semaphore_permit: OwnedSemaphorePermit,
}

/// Closes the connection without a response, since a browser would display any response as the
/// page.
#[derive(Debug, thiserror::Error)]
#[error("connection closed without a response")]
pub(super) struct CloseConnection;

type ProxyResponse = Response<Either<Incoming, Empty<Bytes>>>;

impl InboundConnection {
    async fn handle_request(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> std::result::Result<ProxyResponse, CloseConnection> {
        let credentials = self.context.credentials.as_ref();
        if credentials.is_some() && credentials != request.headers().get(PROXY_AUTHORIZATION) {
            return Err(CloseConnection);
        }
        let target =
            parse_request_authority(request.method(), request.uri()).ok_or(CloseConnection)?;
        let abort_token = self.context.stats.control.get_abort_token(&target);
        abort_token
            .run_until_cancelled(self.relay_request(target, request))
            .await
            .ok_or(CloseConnection)?
    }

    async fn relay_request(
        self: Arc<Self>,
        target: Authority,
        request: Request<Incoming>,
    ) -> std::result::Result<ProxyResponse, CloseConnection> {
        if request.method() != Method::CONNECT {
            let response = self.forwarder.forward_request(&target, request).await?;
            return Ok(response.map(Either::Left));
        }
        let mut connect_response = Response::new(Either::Right(Empty::new()));
        if let Err(error) = self.clone().open_tunnel(&target, request).await {
            self.context.stats.record_failure(&target, &error);
            let is_denied = error.code == crate::ErrorCode::BlockedUrl;
            *connect_response.status_mut() =
                if is_denied { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
        }
        Ok(connect_response)
    }

    async fn open_tunnel(
        self: Arc<Self>,
        target: &Authority,
        request: Request<Incoming>,
    ) -> Result<()> {
        let ProxyContext { permit, stats, .. } = self.context.clone();
        let route = permit.select_route(target, ProxyMode::Tunnel).await?;
        let mut outbound = stats.record_connection(target, permit.connect(target, &route).await?);
        let abort_token = stats.control.get_abort_token(target);
        // The task owns `self`, and with it the connection's semaphore permit.
        stats.spawn_task(async move {
            let Ok(inbound) = hyper::upgrade::on(request).await else { return };
            let (mut inbound, buffer_bytes) = (TokioIo::new(inbound), TUNNEL_BUFFER_BYTES);
            let copy = copy_bidirectional_with_sizes(
                &mut inbound,
                &mut outbound,
                buffer_bytes,
                buffer_bytes,
            );
            if self.is_websocket {
                let _ = self.context.stats.control.run_until_suspended(copy).await;
            } else if !matches!(abort_token.run_until_cancelled(copy).await, Some(Ok(_))) {
                let _ = inbound.write_all(&TLS_FATAL_ALERT).await;
            }
        });
        Ok(())
    }
}

/// Returns the host and port that a proxy request targets. The `Host` header is ignored.
pub(super) fn parse_request_authority(method: &Method, uri: &Uri) -> Option<Authority> {
    let authority = uri.authority()?;
    let port = match authority.as_str().strip_prefix(authority.host())? {
        "" => None,
        // `u16::from_str` accepts a sign, but no browser does.
        port_suffix if port_suffix.contains('+') => return None,
        port_suffix => Some(port_suffix.strip_prefix(':')?.parse().ok()?),
    };
    let port = match (method, uri.scheme_str()) {
        (&Method::CONNECT, None) => port?,
        (&Method::CONNECT, Some(_)) => return None,
        (_, Some("http")) => port.unwrap_or(80),
        _ => return None,
    };
    Authority::new(authority.host(), port)
}

/// Returns the result of `parse_request_authority` as `host:port`, for fuzzing.
pub fn format_request_authority(method: &Method, uri: &Uri) -> Option<String> {
    parse_request_authority(method, uri).map(|target| target.to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HOST_PATTERN: &str =
        r"([a-cA0-9]{1,3}\.?){1,4}|0x7f\.[0-9]{1,3}|\[[0-9a-f]{0,2}::[0-9a-f]{0,4}\]";

    proptest! {
        #![proptest_config(crate::net::build_proptest_config())]

        /// Otherwise the policy would authorize one host for the page and connect to another.
        #[test]
        fn request_authority_matches_browser_url_parsing(
            authority in r"([a-c0-9.]{1,4}|0x7f|[:@\[\]%+\\]|::1|%2e|:80){1,6}",
        ) {
            let url = format!("http://{authority}/");
            let proxy_authority = url.parse().ok().and_then(|uri| parse_request_authority(&Method::GET, &uri));
            let browser_authority = url.parse().ok().and_then(|url| Authority::from_url(&url).ok());
            prop_assert!(proxy_authority.is_none() || proxy_authority == browser_authority, "{:?} and {:?}", proxy_authority, browser_authority);
        }

        #[test]
        fn authority_round_trips_through_connect_request(host in HOST_PATTERN, port: u16) {
            if let Some(target) = Authority::new(&host, port) {
                let uri = target.to_string().parse().unwrap();
                prop_assert_eq!(parse_request_authority(&Method::CONNECT, &uri), Some(target));
            }
        }

        #[test]
        fn host_rule_matches_its_own_host(host in HOST_PATTERN, port in 1u16..) {
            use crate::net::authority::Host;
            if let Some(target) = Authority::new(&host, port) {
                // A list rejects abbreviated IPv4 addresses such as `10.1`.
                let is_ipv4 = matches!(target.host, Host::Ip(ip) if ip.is_ipv4());
                let host = if is_ipv4 { target.host.to_string() } else { host };
                let rule: crate::config::HostRule = format!("{host}:{port}").parse().unwrap();
                let matches = |port| match &target.host {
                    Host::Name(name) => rule.matches_name(name, port),
                    Host::Ip(ip) => rule.contains(*ip, port),
                };
                prop_assert!(matches(port) && !matches(port ^ 1));
                prop_assert_eq!(rule.to_string().parse(), Ok(rule));
            }
        }
    }
}
