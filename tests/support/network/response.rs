//! The responses of mock servers.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use tungstenite::WebSocket;
use tungstenite::protocol::Role;

use super::MockRequest;

pub trait MockConnection: Read + Write {}
impl<T: Read + Write> MockConnection for T {}

type ConnectionWriter = Box<dyn FnOnce(&mut dyn MockConnection) -> io::Result<()>>;

pub struct MockResponse {
    status: u16,
    headers: Vec<(String, String)>,
    body: MockBody,
    delay: Duration,
}

enum MockBody {
    Buffered(Vec<u8>),
    /// Written after the headers; the body ends when the connection closes.
    Streamed(ConnectionWriter),
    /// Written instead of the status line and headers.
    Raw(ConnectionWriter),
}

impl MockResponse {
    fn new(body: MockBody) -> Self {
        Self { status: 200, headers: Vec::new(), body, delay: Duration::ZERO }
    }

    pub fn bytes(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::new(MockBody::Buffered(body.into())).header("Content-Type", content_type)
    }

    pub fn html(body: impl Into<Vec<u8>>) -> Self {
        Self::bytes("text/html; charset=utf-8", body)
    }

    pub fn text(body: impl Into<Vec<u8>>) -> Self {
        Self::bytes("text/plain; charset=utf-8", body)
    }

    pub fn json(body: impl ToString) -> Self {
        Self::bytes("application/json", body.to_string())
    }

    pub fn not_found() -> Self {
        Self::text("Not found").status(404)
    }

    pub fn redirect(location: &str) -> Self {
        Self::new(MockBody::Buffered(Vec::new())).status(302).header("Location", location)
    }

    /// Responds with the file under `directory` that `request` names.
    pub fn file(directory: impl AsRef<Path>, request: &MockRequest) -> Self {
        let name = percent_encoding::percent_decode_str(&request.path).decode_utf8_lossy();
        let mut file = directory.as_ref().join(name.trim_start_matches('/'));
        if file.is_dir() {
            file.push("index.html");
        }
        let content_type = match file.extension().and_then(|extension| extension.to_str()) {
            Some("html" | "htm") => "text/html",
            Some("css") => "text/css",
            Some("js" | "mjs") => "text/javascript",
            Some("json") => "application/json",
            Some("xml") => "application/xml",
            Some("svg") => "image/svg+xml",
            Some("png") => "image/png",
            Some("pdf") => "application/pdf",
            Some("txt" | "md") => "text/plain",
            _ => "application/octet-stream",
        };
        std::fs::read(file)
            .map_or_else(|_| Self::not_found(), |contents| Self::bytes(content_type, contents))
    }

    /// Responds with a body that `write` streams, at any rate or without end.
    pub fn stream(
        content_type: &str,
        write: impl FnOnce(&mut dyn MockConnection) -> io::Result<()> + 'static,
    ) -> Self {
        Self::new(MockBody::Streamed(Box::new(write))).header("Content-Type", content_type)
    }

    /// Passes the connection to `write` with nothing written, and closes it afterwards.
    pub fn raw(write: impl FnOnce(&mut dyn MockConnection) -> io::Result<()> + 'static) -> Self {
        Self::new(MockBody::Raw(Box::new(write)))
    }

    /// Never responds.
    pub fn hang() -> Self {
        Self::raw(|connection| io::copy(connection, &mut io::sink()).map(drop))
    }

    /// Accepts a WebSocket, sends one text message, and then echoes.
    pub fn websocket(request: &MockRequest, greeting: &str) -> Self {
        let key = request.get_header("sec-websocket-key").unwrap_or_default();
        let accept = tungstenite::handshake::derive_accept_key(key.as_bytes());
        let mut message = tungstenite::Message::text(greeting.to_owned());
        Self::raw(move |connection| {
            write!(
                connection,
                "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\
                 Connection: Upgrade\r\nSec-WebSocket-Accept: {accept}\r\n\r\n"
            )?;
            let mut socket = WebSocket::from_raw_socket(connection, Role::Server, None);
            loop {
                message =
                    socket.send(message).and_then(|()| socket.read()).map_err(io::Error::other)?;
            }
        })
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Writes the response to `connection`, and returns whether the connection can be reused.
    pub(super) fn write_to(
        self,
        request: &MockRequest,
        connection: &mut dyn MockConnection,
    ) -> io::Result<bool> {
        std::thread::sleep(self.delay);
        let mut head = format!("HTTP/1.1 {} Status\r\n", self.status);
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let is_reusable = matches!(self.body, MockBody::Buffered(_));
        match self.body {
            MockBody::Buffered(body) => {
                let head = format!("{head}Content-Length: {}\r\n\r\n", body.len());
                let body = if request.method == "HEAD" { &[] } else { &body[..] };
                connection.write_all(&[head.as_bytes(), body].concat())?;
            }
            MockBody::Streamed(write) => {
                connection.write_all(format!("{head}Connection: close\r\n\r\n").as_bytes())?;
                write(connection)?;
            }
            MockBody::Raw(write) => write(connection)?,
        }
        connection.flush().map(|()| is_reusable)
    }
}
