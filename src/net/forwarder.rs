//! Forwards plain HTTP requests, and keeps the connection to the last host open for reuse.

use std::sync::Arc;

use http::header::{self, HeaderMap, HeaderValue};
use http::{Request, Response, StatusCode, Uri, Version};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;

use super::authority::Authority;
use super::permit::{ConnectionRoute, NetworkPermit, ProxyMode};
use super::proxy::CloseConnection;
use super::traffic_stats::TrafficStats;
use super::upstream::{UpstreamProxy, build_proxy_auth_error};
use crate::{Error, ErrorCode, Result};

const MAX_RESPONSE_HEADERS: usize = 1000;

/// Headers that apply to one connection, not to the message (RFC 9110, section 7.6.1).
const HOP_BY_HOP_HEADERS: &[&str] =
    &["connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "upgrade"];

pub(super) struct HttpForwarder {
    permit: NetworkPermit,
    stats: Arc<TrafficStats>,
    last_connection: Mutex<Option<OutboundConnection>>,
}

struct OutboundConnection {
    target: Authority,
    sender: SendRequest<Incoming>,
    /// Set if the peer is an upstream proxy, which expects absolute-form request targets.
    upstream: Option<UpstreamProxy>,
}

impl HttpForwarder {
    pub fn new(permit: NetworkPermit, stats: Arc<TrafficStats>) -> Self {
        Self { permit, stats, last_connection: Mutex::new(None) }
    }

    pub async fn forward_request(
        &self,
        target: &Authority,
        request: Request<Incoming>,
    ) -> std::result::Result<Response<Incoming>, CloseConnection> {
        self.send_request(target, request).await.map_err(|error| {
            self.stats.record_failure(target, &error);
            CloseConnection
        })
    }

    async fn send_request(
        &self,
        target: &Authority,
        mut request: Request<Incoming>,
    ) -> Result<Response<Incoming>> {
        let mut last_connection = self.last_connection.lock().await;
        let mut cached_connection =
            last_connection.take().filter(|connection| connection.target == *target);
        if let Some(connection) = &mut cached_connection
            && connection.sender.ready().await.is_err()
        {
            cached_connection = None;
        }
        let mut connection = match cached_connection {
            Some(connection) => connection,
            None => self.open_connection(target).await?,
        };
        rewrite_request_target(&mut request, &connection)
            .ok_or_else(build_invalid_response_error)?;
        let mut response = connection
            .sender
            .send_request(request)
            .await
            .map_err(|source| build_invalid_response_error().with_source(source))?;
        if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(if connection.upstream.is_some() {
                build_proxy_auth_error()
            } else {
                build_invalid_response_error()
            });
        }
        // Chunked framing exposes a TCP reset, which HTTP/1.0 would hide. A compressed body without
        // framing keeps that form, so that the receiver knows to verify the end of its stream.
        let has_header = |name| response.headers().contains_key(name);
        let is_framed = has_header(header::CONTENT_LENGTH) || has_header(header::TRANSFER_ENCODING);
        let stays_unframed = !is_framed && has_header(header::CONTENT_ENCODING);
        *response.version_mut() = if stays_unframed { Version::HTTP_10 } else { Version::HTTP_11 };
        strip_hop_by_hop_headers(response.headers_mut());
        *last_connection = Some(connection);
        Ok(response)
    }

    async fn open_connection(&self, target: &Authority) -> Result<OutboundConnection> {
        // An upstream proxy rewrites `Host` from the URL, so connecting to a checked IP address
        // through it requires a tunnel.
        let (stream, upstream) =
            match self.permit.select_route(target, ProxyMode::PlainHttp).await? {
                ConnectionRoute::ProxyByName(upstream) if upstream.is_http_proxy() => {
                    (upstream.connect(&self.permit.context).await?, Some(upstream))
                }
                route => (self.permit.connect(target, &route).await?, None),
            };
        // As lenient as a browser is with old servers.
        let (sender, connection_task) = Builder::new()
            .preserve_header_case(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_headers(MAX_RESPONSE_HEADERS)
            .handshake(TokioIo::new(self.stats.record_connection(target, stream)))
            .await
            .map_err(|source| build_invalid_response_error().with_source(source))?;
        let abort_token = self.stats.control.get_abort_token(target);
        self.stats.spawn_task(abort_token.run_until_cancelled_owned(connection_task));
        Ok(OutboundConnection { target: target.clone(), sender, upstream })
    }
}

/// Rewrites the URI and `Host` header of `request` to name only the authorized `connection.target`.
fn rewrite_request_target(
    request: &mut Request<Incoming>,
    connection: &OutboundConnection,
) -> Option<()> {
    let Authority { host, port } = &connection.target;
    let authority = if *port == 80 { host.to_string() } else { connection.target.to_string() };
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let origin =
        connection.upstream.as_ref().map(|_| format!("http://{authority}")).unwrap_or_default();
    *request.uri_mut() = Uri::try_from(format!("{origin}{}{query}", request.uri().path())).ok()?;
    let headers = request.headers_mut();
    strip_hop_by_hop_headers(headers);
    headers.insert(header::HOST, HeaderValue::try_from(authority).ok()?);
    if let Some(credentials) =
        connection.upstream.as_ref().and_then(UpstreamProxy::build_authorization_header)
    {
        headers.insert(header::PROXY_AUTHORIZATION, credentials);
    }
    Some(())
}

fn strip_hop_by_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP_HEADERS {
        headers.remove(*name);
    }
    if headers.remove(header::TRANSFER_ENCODING).is_some() {
        headers.remove(header::CONTENT_LENGTH);
    }
}

pub(super) fn build_invalid_response_error() -> Error {
    let message = "the server closed the connection or sent no valid HTTP response; \
                   check the URL's scheme and port, or try again";
    Error::new(ErrorCode::Network, message)
}
