//! The HTTP client. Like a sandbox, it connects through an [`EgressProxy`], so the same code checks
//! its connections.

use std::error::Error as _;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue, LOCATION};
use rustls::CertificateError;
use rustls::pki_types::CertificateDer;
use tokio::sync::OnceCell;
use url::Url;

use super::aia::{AiaVerifier, MAX_ISSUER_URLS, get_missing_issuer_url};
use super::authority::Authority;
use super::body::{ACCEPTED_ENCODINGS, read_body};
use super::forwarder::build_invalid_response_error;
use super::upstream::encode_basic_auth;
use super::{EgressProxy, HttpRequest, HttpResponse, NetworkPermit, tls, url_input};
use crate::config::Limits;
use crate::{Error, ErrorCode, Result};

const USER_AGENT: &str = concat!("fumehood/", env!("CARGO_PKG_VERSION"));

const MAX_ISSUER_BYTES: u64 = 64 << 10;
const ISSUER_TIMEOUT: Duration = Duration::from_secs(10);

pub struct HttpClient {
    permit: NetworkPermit,
    transport: OnceCell<ClientTransport>,
}

struct ClientTransport {
    reqwest_client: reqwest::Client,
    proxy: EgressProxy,
    verifier: Arc<AiaVerifier>,
}

impl HttpClient {
    pub(super) fn new(permit: NetworkPermit) -> Self {
        Self { permit, transport: OnceCell::new() }
    }

    fn limits(&self) -> &Limits {
        &self.permit.context.profile.limits
    }

    /// Sends `request` and returns the [`HttpResponse`], whatever its status. An error never
    /// contains the URL, a header or text from the server.
    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        let default_timeout =
            Duration::try_from_secs_f64(self.limits().page_seconds).unwrap_or_default();
        let timeout = request.timeout.unwrap_or(default_timeout);
        tokio::time::timeout(timeout, self.follow_redirects(request)).await.map_err(|_| {
            let seconds = timeout.as_secs_f64();
            Error::new(
                ErrorCode::Timeout,
                format!("no complete response within {seconds} s; try again later"),
            )
        })?
    }

    async fn follow_redirects(&self, mut request: HttpRequest) -> Result<HttpResponse> {
        let transport = self
            .transport
            .get_or_try_init(|| async { ClientTransport::start(&self.permit) })
            .await?;
        let max_bytes =
            request.max_bytes.unwrap_or(Limits::megabytes_to_bytes(self.limits().document_mb));
        for _ in 0..=self.limits().redirects {
            let response = self.send_with_issuer_retries(transport, &request).await?;
            let origin = request.url.origin().ascii_serialization();
            tracing::debug!(origin, status = response.status().as_u16(), "HTTP response");
            let Some(next_url) = get_redirect_url(&response, &request.url) else {
                let (status, headers) = (response.status().as_u16(), response.headers().clone());
                let body = if request.skips_body {
                    Vec::new()
                } else {
                    read_body(response, max_bytes).await?
                };
                return Ok(HttpResponse { status, url: request.url, headers, body });
            };
            if next_url.origin() != request.url.origin() {
                url_input::validate_url(&next_url, self.limits())?;
                self.permit.check_redirect(&Authority::from_url(&next_url)?).await?;
            }
            request.apply_redirect(response.status(), next_url)?;
        }
        let message = format!(
            "more than {} redirects; the server may loop, or raise `limits.redirects`",
            self.limits().redirects
        );
        Err(Error::new(ErrorCode::Network, message))
    }

    /// Sends `request`, downloading the intermediate certificates that its server omits. A failed
    /// handshake has sent nothing, so repeating it is safe for any method.
    async fn send_with_issuer_retries(
        &self,
        transport: &ClientTransport,
        request: &HttpRequest,
    ) -> Result<reqwest::Response> {
        let mut issuer_urls = Vec::new();
        loop {
            let error = match transport.build_request(request)?.send().await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let Some(tls_error) = find_tls_error(&error) else {
                return Err(transport
                    .proxy
                    .get_failure(&request.url)
                    .unwrap_or_else(|| build_invalid_response_error().with_source(error)));
            };
            let issuer_url = get_missing_issuer_url(tls_error)
                .filter(|_| request.downloads_issuers && issuer_urls.len() < MAX_ISSUER_URLS);
            let Some(issuer_url) = issuer_url else {
                // A failed or invalid download must not stay cached after this request.
                issuer_urls.iter().for_each(|url| transport.verifier.remove_issuers(url));
                return Err(describe_tls_error(tls_error).with_source(error));
            };
            let issuers = self.download_issuers(&issuer_url).await.unwrap_or_default();
            transport.verifier.insert_issuers(issuer_url.clone(), issuers);
            issuer_urls.push(issuer_url);
        }
    }

    /// An unauthenticated server chose `url`, so it is checked like the target of a redirect.
    async fn download_issuers(&self, url: &Url) -> Option<Vec<CertificateDer<'static>>> {
        url_input::validate_url(url, self.limits()).ok()?;
        self.permit.check_redirect(&Authority::from_url(url).ok()?).await.ok()?;
        let mut request = HttpRequest::get(url.clone()).max_bytes(MAX_ISSUER_BYTES);
        request.downloads_issuers = false;
        let download = self.follow_redirects_boxed(request);
        let response = tokio::time::timeout(ISSUER_TIMEOUT, download).await.ok()?.ok()?;
        tls::parse_certificates(response.body).ok()
    }

    /// Names the future's type, which the recursion through `download_issuers` requires.
    fn follow_redirects_boxed(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse>> {
        Box::pin(self.follow_redirects(request))
    }
}

impl ClientTransport {
    /// Starts a proxy on a loopback port. Other users of this machine can connect to that port, so
    /// the proxy requires a random password.
    fn start(permit: &NetworkPermit) -> Result<Self> {
        let verifier = Arc::new(AiaVerifier::new(permit.context.get_verifier()?));
        let tls_config = tls::build_config(verifier.clone())?;
        let encodings = (ACCEPT_ENCODING, HeaderValue::from_static(ACCEPTED_ENCODINGS));
        let start = || -> std::result::Result<Self, Box<dyn std::error::Error>> {
            let password = format!("{:x}{:x}", generate_random_u64()?, generate_random_u64()?);
            let credentials = encode_basic_auth("fumehood", &password)
                .ok_or("cannot encode the proxy credentials")?;
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let proxy_config = reqwest::Proxy::all(format!("http://{}", listener.local_addr()?))?;
            let reqwest_client = reqwest::Client::builder()
                .proxy(proxy_config.basic_auth("fumehood", &password))
                .tls_backend_preconfigured(tls_config)
                .redirect(reqwest::redirect::Policy::none())
                .default_headers(HeaderMap::from_iter([encodings]))
                .user_agent(USER_AGENT)
                // A program that uses this library may enable reqwest's decompression features.
                .no_gzip()
                .no_brotli()
                // As lenient as the proxy is for plain HTTP, and as a browser is.
                .http1_allow_spaces_after_header_name_in_responses(true)
                .http1_allow_obsolete_multiline_headers_in_responses(true)
                .http1_ignore_invalid_headers_in_responses(true)
                .http1_title_case_headers()
                .pool_idle_timeout(Duration::from_secs(30))
                .build()?;
            let proxy = EgressProxy::start(permit.clone(), listener, u64::MAX, Some(credentials));
            Ok(Self { reqwest_client, proxy, verifier })
        };
        start().map_err(|cause| {
            Error::new(ErrorCode::Io, format!("the HTTP client did not start: {cause}"))
        })
    }

    fn build_request(&self, request: &HttpRequest) -> Result<reqwest::RequestBuilder> {
        let mut builder = self.reqwest_client.request(request.method.clone(), request.url.clone());
        if let Some(body) = &request.body {
            builder = builder.body(body.clone());
        }
        Ok(builder.headers(request.build_header_map()?))
    }
}

fn generate_random_u64() -> io::Result<u64> {
    getrandom::u64().map_err(|error| io::Error::other(error.to_string()))
}

fn find_tls_error(error: &reqwest::Error) -> Option<&rustls::Error> {
    // `source` skips the error that an `io::Error` wraps.
    let mut causes = std::iter::successors(error.source(), |&cause| {
        match cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped),
            None => cause.source(),
        }
    });
    causes.find_map(|cause| cause.downcast_ref())
}

fn describe_tls_error(error: &rustls::Error) -> Error {
    use CertificateError::*;
    let message = match error {
        rustls::Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
        ) => "the server's certificate has expired or is not yet valid; check this machine's clock",
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "the server's certificate is for another name; check the URL"
        }
        rustls::Error::InvalidCertificate(_) => {
            "the server's certificate is not trusted; for a private CA, set \
             `network.ca_file`, and for public CAs, install `ca-certificates`"
        }
        _ => "the TLS handshake failed; if the server has no TLS, use http://",
    };
    Error::new(ErrorCode::Tls, message)
}

fn get_redirect_url(response: &reqwest::Response, base_url: &Url) -> Option<Url> {
    let is_redirect = matches!(response.status().as_u16(), 301 | 302 | 303 | 307 | 308);
    let location = response.headers().get(LOCATION).filter(|_| is_redirect)?;
    base_url.join(&String::from_utf8_lossy(location.as_bytes())).ok()
}
