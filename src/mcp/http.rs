//! Streamable HTTP without sessions: any replica can serve any request.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::McpServer;
use super::message::{MAX_MESSAGE_BYTES, MessageError, parse_message, strip_bom};
use crate::config::McpConfig;
use crate::{Error, ErrorCode, Result};

const TOKEN_VARIABLE: &str = "FUMEHOOD_TOKEN";
/// The delay after a failed `accept`, which usually means that file descriptors are exhausted.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long connections stay open after SIGTERM, once the last call has returned.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

type McpHttpResponse = Response<BoxBody<Bytes, Infallible>>;

/// A bound listener that does not yet accept connections.
pub struct McpHttpServer {
    listener: TcpListener,
    address: SocketAddr,
    token: String,
    config: StreamableHttpServerConfig,
    sigterm: Signal,
}

struct McpHttpHandler {
    token: String,
    mcp_service: StreamableHttpService<McpServer, NeverSessionManager>,
    shutdown: CancellationToken,
}

impl McpHttpServer {
    /// Binds to `address_argument`, which is `HOST:PORT`, or a port on loopback.
    pub async fn bind(address_argument: &str, settings: &McpConfig) -> Result<Self> {
        let token = load_bearer_token(settings)?;
        let to_bind_error = |cause| {
            let message = format!(
                "cannot listen on {address_argument}: {cause}; pass a free PORT or HOST:PORT"
            );
            Error::new(ErrorCode::InvalidArgument, message)
        };
        let listener = match address_argument.trim().trim_start_matches(':').parse::<u16>() {
            Ok(port) => TcpListener::bind(("127.0.0.1", port)).await,
            Err(_) => TcpListener::bind(address_argument.trim()).await,
        };
        let listener = listener.map_err(to_bind_error)?;
        let address = listener.local_addr().map_err(to_bind_error)?;
        let mut config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_allowed_origins(&settings.allowed_origins)
            .enforce_origin_validation();
        config.allowed_hosts.extend(settings.allowed_hosts.iter().cloned());
        config.allowed_hosts.extend((!address.ip().is_unspecified()).then(|| address.to_string()));
        let sigterm = signal(SignalKind::terminate()).map_err(to_bind_error)?;
        Ok(Self { listener, address, token, config, sigterm })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until SIGTERM, and then finishes the running calls. A second SIGTERM aborts them.
    pub async fn serve(self, server: McpServer) {
        let Self { listener, token, config, mut sigterm, .. } = self;
        let running_calls = server.running_calls.clone();
        let mcp_service =
            StreamableHttpService::new(move || Ok(server.clone()), Arc::default(), config);
        let handler =
            Arc::new(McpHttpHandler { token, mcp_service, shutdown: CancellationToken::new() });
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(handler.clone().serve_connection(stream))),
                    Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
                },
                Some(_) = connections.join_next() => {}
                _ = sigterm.recv() => break,
            }
        }
        drop(listener);
        handler.shutdown.cancel();
        running_calls.close();
        // A client that stalls while it sends headers or reads a response must not block the exit.
        let flush_timeout = async {
            running_calls.wait().await;
            tokio::time::sleep(FLUSH_TIMEOUT).await;
        };
        tokio::select! {
            () = async { while connections.join_next().await.is_some() {} } => {}
            () = flush_timeout => {}
            _ = sigterm.recv() => {}
        }
        connections.shutdown().await;
    }
}

impl McpHttpHandler {
    async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let service = service_fn(|request| self.route_request(request));
        // With a timer, hyper drops a client that takes over 30 s to send its headers.
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service)
        );
        if self.shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn route_request(
        &self,
        request: Request<Incoming>,
    ) -> std::result::Result<McpHttpResponse, Infallible> {
        Ok(match request.uri().path().trim_end_matches('/') {
            "/health" => build_text_response(StatusCode::OK, "ok\n"),
            "/mcp" | "" if self.is_authorized(&request) => self.handle_mcp_request(request).await,
            "/mcp" | "" => {
                let mut response = build_text_response(
                    StatusCode::UNAUTHORIZED,
                    "Send Authorization: Bearer TOKEN\n",
                );
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                response
            }
            _ => build_text_response(StatusCode::NOT_FOUND, "The paths are /mcp and /health\n"),
        })
    }

    async fn handle_mcp_request(&self, request: Request<Incoming>) -> McpHttpResponse {
        if request.method() != Method::POST {
            return self.mcp_service.handle(request).await;
        }
        let (head, body) = request.into_parts();
        let read_body = timeout(BODY_TIMEOUT, Limited::new(body, MAX_MESSAGE_BYTES).collect());
        let body = match self.shutdown.run_until_cancelled(read_body).await {
            Some(Ok(Ok(body))) => body.to_bytes(),
            Some(Ok(Err(cause))) if cause.is::<LengthLimitError>() => {
                let error = MessageError::from_oversized(&[]);
                return build_error_response(StatusCode::PAYLOAD_TOO_LARGE, &error);
            }
            Some(Ok(Err(_))) => {
                return build_text_response(
                    StatusCode::BAD_REQUEST,
                    "The request body is incomplete; retry\n",
                );
            }
            Some(Err(_)) => {
                return build_text_response(
                    StatusCode::REQUEST_TIMEOUT,
                    "The request body timed out; retry\n",
                );
            }
            None => {
                return build_text_response(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "The server is stopping; retry\n",
                );
            }
        };
        let body = body.slice_ref(strip_bom(&body));
        match parse_message(&body) {
            Ok(_) => self.mcp_service.handle(Request::from_parts(head, Full::new(body))).await,
            Err(error) => build_error_response(StatusCode::BAD_REQUEST, &error),
        }
    }

    fn is_authorized(&self, request: &Request<Incoming>) -> bool {
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        header.and_then(|value| value.split_once(' ')).is_some_and(|(scheme, token)| {
            let is_match = token.trim().as_bytes().ct_eq(self.token.as_bytes());
            scheme.eq_ignore_ascii_case("bearer") && is_match.into()
        })
    }
}

fn build_text_response(status: StatusCode, text: &'static str) -> McpHttpResponse {
    build_response(status, "text/plain", text.into())
}

fn build_error_response(status: StatusCode, error: &MessageError) -> McpHttpResponse {
    build_response(status, "application/json", error.to_response().to_string().into())
}

fn build_response(status: StatusCode, content_type: &'static str, body: Bytes) -> McpHttpResponse {
    let mut response = Response::new(Full::new(body).boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Reads the bearer token from `mcp.token_file` or the environment, never from the command line,
/// which other users can read.
fn load_bearer_token(settings: &McpConfig) -> Result<String> {
    let create_error = |message: String| Error::new(ErrorCode::InvalidSettings, message);
    let text = match &settings.token_file {
        Some(file) => {
            fs::read(file).map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()).map_err(
                |cause| create_error(format!("`mcp.token_file` {}: {cause}", file.display())),
            )?
        }
        None => env::var(TOKEN_VARIABLE).unwrap_or_default(),
    };
    let token = text.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(create_error(format!(
            "--http needs a bearer token, one word of ASCII: run `export \
             {TOKEN_VARIABLE}=$(openssl rand -hex 24)`, or set `mcp.token_file`"
        )));
    }
    Ok(token.into())
}
