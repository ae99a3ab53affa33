//! Mock HTTP servers. Each connection has its own thread, so handlers may block.

use std::io::{self, BufRead, BufReader, Read};
use std::net::{IpAddr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::response::{MockConnection, MockResponse};

pub trait RequestHandler: Fn(&MockRequest) -> MockResponse + Send + Sync + 'static {}
impl<F: Fn(&MockRequest) -> MockResponse + Send + Sync + 'static> RequestHandler for F {}

#[derive(Debug, Clone)]
pub struct MockRequest {
    pub method: String,
    /// The path and query, as sent.
    pub target: String,
    /// The path without the query.
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl MockRequest {
    pub fn get_header(&self, name: &str) -> Option<&str> {
        let header =
            self.headers.iter().find(|(header_name, _)| header_name.eq_ignore_ascii_case(name));
        header.map(|(_, value)| value.as_str())
    }

    /// Returns the decoded value of the query parameter `name`.
    pub fn get_query_parameter(&self, name: &str) -> Option<String> {
        let pairs = url::form_urlencoded::parse(self.target.split_once('?')?.1.as_bytes());
        pairs.into_owned().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn parse_json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub(super) fn read_from(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if reader.read_until(b'\n', &mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let target = parsed.path.unwrap_or_default().to_owned();
        let to_pair = |header: &httparse::Header| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        };
        let mut request = Self {
            method: parsed.method.unwrap_or_default().to_owned(),
            path: target.split('?').next().unwrap().to_owned(),
            target,
            headers: parsed.headers.iter().map(to_pair).collect(),
            body: Vec::new(),
        };
        if request.get_header("transfer-encoding").is_some() {
            request.body = read_chunked_body(reader)?;
        } else if let Some(length) = request.get_header("content-length") {
            reader.take(length.parse().unwrap()).read_to_end(&mut request.body)?;
        }
        Ok(request)
    }
}

fn read_chunked_body(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let mut line = String::new();
        reader.read_line(&mut line)?;
        let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        reader.take(size).read_to_end(&mut body)?;
        reader.read_line(&mut line)?;
        if size == 0 {
            return Ok(body);
        }
    }
}

/// The server runs until the test ends, even if this handle is dropped.
#[derive(Clone)]
pub struct MockServer {
    pub ip: IpAddr,
    host: String,
    handler: Arc<dyn RequestHandler>,
    requests: Arc<Mutex<Vec<MockRequest>>>,
    connection_count: Arc<AtomicUsize>,
}

impl MockServer {
    pub(super) fn new(host: &str, ip: IpAddr, handler: impl RequestHandler) -> Self {
        let (requests, connection_count) = Default::default();
        Self { ip, host: host.to_owned(), handler: Arc::new(handler), requests, connection_count }
    }

    /// Returns the https URL of `path`.
    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.host)
    }

    pub fn http_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    pub fn requests(&self) -> Vec<MockRequest> {
        self.requests.lock().unwrap().clone()
    }

    pub fn requested_paths(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.path).collect()
    }

    pub fn connection_count(&self) -> usize {
        self.connection_count.load(Ordering::SeqCst)
    }

    /// Starts listening on an additional `port`.
    pub fn listen(&self, port: u16, tls_config: Option<Arc<ServerConfig>>) {
        let listener = TcpListener::bind((self.ip, port)).unwrap();
        let server = self.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                server.connection_count.fetch_add(1, Ordering::SeqCst);
                let _ = stream.set_nodelay(true);
                let (server, tls_config) = (server.clone(), tls_config.clone());
                thread::spawn(move || match tls_config {
                    None => drop(server.serve_connection(&mut &stream)),
                    Some(tls_config) => {
                        let session = ServerConnection::new(tls_config).unwrap();
                        let mut tls_stream = StreamOwned::new(session, stream);
                        let _ = server.serve_connection(&mut tls_stream);
                        tls_stream.conn.send_close_notify();
                        let _ = tls_stream.conn.write_tls(&mut tls_stream.sock);
                    }
                });
            }
        });
    }

    fn serve_connection(&self, connection: &mut dyn MockConnection) -> io::Result<()> {
        let mut reader = BufReader::new(connection);
        loop {
            let request = MockRequest::read_from(&mut reader)?;
            self.requests.lock().unwrap().push(request.clone());
            let is_reusable = (self.handler)(&request).write_to(&request, *reader.get_mut())?;
            if !is_reusable || request.get_header("connection") == Some("close") {
                return Ok(());
            }
        }
    }
}
