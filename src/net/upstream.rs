//! Connects through the user's upstream proxy, which some networks require for all traffic.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_socks::tcp::Socks5Stream;
use url::Url;

use super::NetworkContext;
use super::authority::Authority;
use super::connect::{BoxedStream, CONNECT_TIMEOUT};
use super::permit::ProxyMode;
use super::policy::is_denied;
use crate::config::{HostRule, NetworkConfig};
use crate::{Error, ErrorCode, Result};

pub(super) struct UpstreamProxies {
    http_proxy: Option<UpstreamProxy>,
    https_proxy: Option<UpstreamProxy>,
    /// The hosts that bypass the proxy.
    bypass_rules: Vec<HostRule>,
}

#[derive(Clone)]
pub(super) struct UpstreamProxy {
    protocol: ProxyProtocol,
    host: String,
    port: u16,
    credentials: Option<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ProxyProtocol {
    Http,
    Https,
    Socks5,
}

impl UpstreamProxies {
    /// A malformed proxy URL is an error, because the user may rely on never connecting directly.
    pub fn new(network: &NetworkConfig) -> Result<Self> {
        let find_proxy = |variable: &'static str| {
            let configured_url = network.proxy.clone().map(|url| ("`network.proxy`", url));
            let proxy_url = configured_url
                .or_else(|| read_proxy_variable(variable))
                .or_else(|| read_proxy_variable("ALL_PROXY"));
            let proxy_url = proxy_url.filter(|(_, url)| !url.trim().is_empty());
            proxy_url.map(|(source, url)| {
                UpstreamProxy::parse(&url).ok_or_else(|| build_malformed_url_error(source))
            })
        };
        let mut upstreams = Self {
            http_proxy: find_proxy("HTTP_PROXY").transpose()?,
            https_proxy: find_proxy("HTTPS_PROXY").transpose()?,
            bypass_rules: Vec::new(),
        };
        let bypass_list =
            network.no_proxy.clone().or_else(|| Some(read_proxy_variable("NO_PROXY")?.1));
        let entries = bypass_list.iter().flat_map(|list| list.split([',', ';']));
        for entry in entries.flat_map(str::split_whitespace) {
            // As in curl, every notation of a domain includes the domain itself.
            match entry.replacen("*.", ".", 1).parse() {
                Ok(rule) => upstreams.bypass_rules.push(rule),
                Err(_) if entry == "*" => {
                    (upstreams.http_proxy, upstreams.https_proxy) = (None, None)
                }
                Err(cause) if network.no_proxy.is_some() => {
                    let message = format!("`network.no_proxy`: {cause}");
                    return Err(Error::new(ErrorCode::InvalidSettings, message));
                }
                // The variable is shared with programs that have other syntax, such as `<local>`.
                Err(_) => {}
            }
        }
        Ok(upstreams)
    }

    pub fn get_https_proxy_address(&self) -> Option<String> {
        self.https_proxy.as_ref().map(|upstream| format!("{}:{}", upstream.host, upstream.port))
    }

    pub fn select_proxy(&self, target: &Authority, proxy_mode: ProxyMode) -> Option<UpstreamProxy> {
        let upstream =
            if proxy_mode == ProxyMode::PlainHttp { &self.http_proxy } else { &self.https_proxy };
        upstream.clone().filter(|_| !is_denied(&self.bypass_rules, target))
    }
}

/// Returns the name and value of `variable`. As in curl, the lower-case name takes precedence.
fn read_proxy_variable(variable: &'static str) -> Option<(&'static str, String)> {
    let values = [variable.to_lowercase(), variable.to_owned()].map(std::env::var);
    values.into_iter().flatten().find(|value| !value.is_empty()).map(|value| (variable, value))
}

impl UpstreamProxy {
    fn parse(input: &str) -> Option<Self> {
        let input = input.trim();
        let (scheme, remainder) = input.split_once("://").unwrap_or(("http", input));
        let (protocol, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (ProxyProtocol::Http, 80),
            "https" => (ProxyProtocol::Https, 443),
            "socks" | "socks5" | "socks5h" => (ProxyProtocol::Socks5, 1080),
            _ => return None,
        };
        let url = Url::parse(&format!("proxy://{remainder}")).ok()?;
        let percent_decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials = (!url.username().is_empty()).then(|| {
            (percent_decode(url.username()), percent_decode(url.password().unwrap_or_default()))
        });
        let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
        Some(Self { protocol, host, port: url.port().unwrap_or(default_port), credentials })
    }

    pub fn is_http_proxy(&self) -> bool {
        self.protocol != ProxyProtocol::Socks5
    }

    pub fn build_authorization_header(&self) -> Option<HeaderValue> {
        self.credentials.as_ref().and_then(|(user, password)| encode_basic_auth(user, password))
    }

    /// Connects to the proxy itself. The user configured it, so its address may be private.
    pub async fn connect(&self, context: &NetworkContext) -> Result<BoxedStream> {
        let connect_future =
            timeout(CONNECT_TIMEOUT, TcpStream::connect((self.host.as_str(), self.port)));
        let stream = connect_future
            .await
            .map_err(|_| build_proxy_unreachable_error())?
            .map_err(|source| build_proxy_unreachable_error().with_source(source))?;
        let _ = stream.set_nodelay(true);
        if self.protocol != ProxyProtocol::Https {
            return Ok(Box::new(stream));
        }
        let name =
            ServerName::try_from(self.host.clone()).map_err(|_| build_proxy_unreachable_error())?;
        let tls_result =
            TlsConnector::from(Arc::new(context.build_tls_config()?)).connect(name, stream).await;
        let message = "no trusted TLS connection to the upstream proxy; most proxies are \
                         written http://, and a private CA needs `network.ca_file`";
        Ok(Box::new(
            tls_result
                .map_err(|source| Error::new(ErrorCode::Network, message).with_source(source))?,
        ))
    }

    pub async fn open_tunnel(
        &self,
        target: &Authority,
        context: &NetworkContext,
    ) -> Result<BoxedStream> {
        let tunnel_future = async {
            let stream = self.connect(context).await?;
            match self.protocol {
                ProxyProtocol::Socks5 => self.open_socks_tunnel(stream, target).await,
                ProxyProtocol::Http | ProxyProtocol::Https => {
                    self.open_http_tunnel(stream, target).await
                }
            }
        };
        timeout(CONNECT_TIMEOUT, tunnel_future).await.map_err(|_| build_host_unreachable_error())?
    }

    async fn open_socks_tunnel(
        &self,
        stream: BoxedStream,
        target: &Authority,
    ) -> Result<BoxedStream> {
        use tokio_socks::Error::*;
        let authority = target.to_string();
        let tunnel = match &self.credentials {
            Some((user, password)) => {
                Socks5Stream::connect_with_password_and_socket(stream, authority, user, password)
                    .await
            }
            None => Socks5Stream::connect_with_socket(stream, authority).await,
        };
        tunnel.map(Socks5Stream::into_inner).map_err(|error| match error {
            NoAcceptableAuthMethods | PasswordAuthFailure(_) | AuthorizationRequired => {
                build_proxy_auth_error()
            }
            InvalidAuthValues(_) => build_proxy_auth_error(),
            ConnectionNotAllowedByRuleset => build_proxy_denied_error(),
            InvalidResponseVersion | Io(_) => build_proxy_unreachable_error(),
            _ => build_host_unreachable_error(),
        })
    }

    async fn open_http_tunnel(
        &self,
        stream: BoxedStream,
        target: &Authority,
    ) -> Result<BoxedStream> {
        let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
        if let Some(credentials) = self.build_authorization_header() {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request
            .body(Empty::<Bytes>::new())
            .map_err(|source| build_proxy_unreachable_error().with_source(source))?;
        let mut builder = hyper::client::conn::http1::Builder::new();
        let handshake = builder.title_case_headers(true).handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake
            .await
            .map_err(|source| build_proxy_unreachable_error().with_source(source))?;
        // Boxed, or the compiler cannot prove that this function's future is `Send`.
        let connection = connection.with_upgrades().boxed();
        let upgrade_future = async move {
            let response = sender
                .send_request(request)
                .await
                .map_err(|source| build_proxy_unreachable_error().with_source(source))?;
            match response.status() {
                status if status.is_success() => hyper::upgrade::on(response)
                    .await
                    .map_err(|source| build_proxy_unreachable_error().with_source(source)),
                StatusCode::PROXY_AUTHENTICATION_REQUIRED => Err(build_proxy_auth_error()),
                status if status.is_client_error() => Err(build_proxy_denied_error()),
                _ => Err(build_host_unreachable_error()),
            }
        };
        let (tunnel, _) = tokio::join!(upgrade_future, connection);
        Ok(Box::new(TokioIo::new(tunnel?)))
    }
}

/// Returns the value of a Basic authorization header.
pub(super) fn encode_basic_auth(user: &str, password: &str) -> Option<HeaderValue> {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn build_malformed_url_error(source: &str) -> Error {
    let message = format!(
        "{source} is not a valid proxy URL; write http://HOST:PORT or socks5://HOST:PORT, \
         with USER:PASSWORD@ (percent-encoded) before the host if it needs them"
    );
    Error::new(ErrorCode::InvalidSettings, message)
}

fn build_proxy_unreachable_error() -> Error {
    let message = "the upstream proxy is unreachable or sent an invalid response; check that it \
                   is running, and its scheme and port in `network.proxy`, HTTPS_PROXY, \
                   HTTP_PROXY or ALL_PROXY";
    Error::new(ErrorCode::Network, message)
}

pub(super) fn build_proxy_auth_error() -> Error {
    let message = "the upstream proxy requires a valid user name and password; \
                   set them in its URL, as USER:PASSWORD@HOST";
    Error::new(ErrorCode::Network, message)
}

fn build_proxy_denied_error() -> Error {
    let message = "the upstream proxy denied the connection; if it accepts only host names, \
                   or no tunnels to port 80, set `network.proxy_resolves_names`";
    Error::new(ErrorCode::Network, message)
}

fn build_host_unreachable_error() -> Error {
    Error::new(ErrorCode::Network, "the upstream proxy could not reach the host; check the URL")
}
