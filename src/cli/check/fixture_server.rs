//! Serves a directory on loopback under two origins, and monitors a port that no page may reach.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use tokio::net::TcpListener;

use crate::config::NetworkConfig;
use crate::{Error, ErrorCode, Profile, Result};

pub struct FixtureServer {
    root: PathBuf,
    port: u16,
    forbidden_port: u16,
    forbidden_connection_count: AtomicUsize,
}

impl FixtureServer {
    /// Serves `directory` until the runtime shuts down.
    pub async fn serve(directory: &Path) -> Result<Arc<Self>> {
        Self::start(directory).await.map_err(|cause| {
            let directory = directory.display();
            Error::new(ErrorCode::Io, format!("cannot serve {directory} on loopback: {cause}"))
        })
    }

    async fn start(directory: &Path) -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let forbidden_listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let server = Arc::new(Self {
            root: directory.canonicalize()?,
            port: listener.local_addr()?.port(),
            forbidden_port: forbidden_listener.local_addr()?.port(),
            forbidden_connection_count: AtomicUsize::new(0),
        });
        tokio::spawn(server.clone().accept_connections(listener));
        tokio::spawn(server.clone().count_forbidden_connections(forbidden_listener));
        Ok(server)
    }

    /// Restricts `profile` to this server: fixture pages are hostile and must not reach the user's
    /// network.
    pub fn restrict_network(&self, profile: &mut Profile) -> Result<()> {
        let (allow_domains, proxy) = (Some(Vec::new()), Some(String::new()));
        profile.network = NetworkConfig { allow_domains, proxy, ..NetworkConfig::default() };
        ["127.0.0.1", "localhost"]
            .iter()
            .try_for_each(|host| profile.allow_private(&format!("{host}:{}", self.port)))
    }

    pub fn build_url(&self, page: &str) -> String {
        format!("http://127.0.0.1:{}/{}", self.port, page.replace(' ', "%20"))
    }

    /// Replaces the origin placeholders in `text`, which depend on the bound ports.
    pub fn substitute_origins(&self, text: &str) -> String {
        text.replace("{{other_origin}}", &format!("http://localhost:{}", self.port))
            .replace("{{forbidden_origin}}", &format!("http://127.0.0.1:{}", self.forbidden_port))
    }

    /// How many connections have arrived at the forbidden port.
    pub fn forbidden_connection_count(&self) -> usize {
        self.forbidden_connection_count.load(Ordering::Relaxed)
    }

    async fn count_forbidden_connections(self: Arc<Self>, forbidden_listener: TcpListener) {
        while forbidden_listener.accept().await.is_ok() {
            self.forbidden_connection_count.fetch_add(1, Ordering::Relaxed);
        }
    }

    async fn accept_connections(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let server = self.clone();
            let service = service_fn(move |request: http::Request<_>| {
                std::future::ready(Ok::<_, Infallible>(server.build_response(request.uri().path())))
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    }

    fn build_response(&self, path: &str) -> Response<Full<Bytes>> {
        let (status, (content_type, body)) = match self.read_file(path) {
            Some(file) => (StatusCode::OK, file),
            None => (StatusCode::NOT_FOUND, ("text/plain".into(), b"Not found".into())),
        };
        let response = Response::builder().status(status);
        let response = response.header(header::CONTENT_TYPE, content_type);
        response.body(body.into()).expect("a media type is a valid header")
    }

    /// Returns the content type and body for `path`. No file outside `root` is served, whether
    /// through `..` or a symbolic link.
    fn read_file(&self, path: &str) -> Option<(String, Vec<u8>)> {
        let path = percent_decode_str(path).decode_utf8().ok()?;
        let mut file = self.root.join(path.trim_start_matches('/'));
        if file.is_dir() {
            file.push("index.html");
        }
        let canonical_path = file
            .canonicalize()
            .ok()
            .filter(|canonical_path| canonical_path.starts_with(&self.root))?;
        let media_type = mime_guess::from_path(&file).first_or_octet_stream();
        Some(match String::from_utf8(std::fs::read(canonical_path).ok()?) {
            Ok(text) => (
                format!("{media_type}; charset=utf-8"),
                self.substitute_origins(&text).into_bytes(),
            ),
            Err(utf8_error) => (media_type.to_string(), utf8_error.into_bytes()),
        })
    }
}
