//! A mock upstream proxy: HTTP and SOCKS5 on one port.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::MockRequest;

#[derive(Clone)]
pub struct MockUpstreamProxy {
    /// `user:password`.
    credentials: Option<String>,
    hosts: Arc<Mutex<HashMap<String, IpAddr>>>,
    requested_authorities: Arc<Mutex<Vec<String>>>,
}

type ClientStream = BufReader<TcpStream>;

impl MockUpstreamProxy {
    pub(super) fn start(address: SocketAddr, credentials: Option<(&str, &str)>) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let credentials = credentials.map(|(user, password)| format!("{user}:{password}"));
        let upstream =
            Self { credentials, hosts: Arc::default(), requested_authorities: Arc::default() };
        let shared_proxy = upstream.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let upstream = shared_proxy.clone();
                thread::spawn(move || upstream.serve_connection(BufReader::new(stream)));
            }
        });
        upstream
    }

    pub fn add_host(&self, name: &str, ip: IpAddr) {
        self.hosts.lock().unwrap().insert(name.to_owned(), ip);
    }

    /// Returns each `host:port` that was requested with valid credentials.
    pub fn requested_authorities(&self) -> Vec<String> {
        self.requested_authorities.lock().unwrap().clone()
    }

    fn serve_connection(&self, mut client: ClientStream) -> io::Result<()> {
        let is_socks = client.fill_buf()?.first() == Some(&5);
        let server = if is_socks {
            self.handle_socks_handshake(&mut client)?
        } else {
            self.handle_http_request(&mut client)?
        };
        let (mut from_server, mut to_client) = (server.try_clone()?, client.get_ref().try_clone()?);
        thread::spawn(move || {
            let _ = io::copy(&mut from_server, &mut to_client);
            to_client.shutdown(Shutdown::Both)
        });
        io::copy(&mut client, &mut &server)?;
        server.shutdown(Shutdown::Write)
    }

    fn connect_to(&self, target: &str) -> io::Result<TcpStream> {
        self.requested_authorities.lock().unwrap().push(target.to_owned());
        let (host, port) = target.rsplit_once(':').unwrap();
        let resolved_ip = self.hosts.lock().unwrap().get(host).copied();
        let ip = resolved_ip.or(host.trim_matches(['[', ']']).parse().ok());
        TcpStream::connect((ip.ok_or(io::ErrorKind::NotFound)?, port.parse().unwrap()))
    }

    fn handle_http_request(&self, client: &mut ClientStream) -> io::Result<TcpStream> {
        let request = MockRequest::read_from(client)?;
        let mut write_status = |status: &str| write!(client.get_mut(), "HTTP/1.1 {status}\r\n\r\n");
        let expected = self
            .credentials
            .as_ref()
            .map(|credentials| format!("Basic {}", BASE64_STANDARD.encode(credentials)));
        if expected.as_deref() != request.get_header("proxy-authorization") {
            write_status("407 Proxy Authentication Required\r\nContent-Length: 0")?;
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        if request.method == "CONNECT" {
            let server = self.connect_to(&request.target);
            write_status(if server.is_ok() {
                "200 Connected"
            } else {
                "502 Bad Gateway\r\nContent-Length: 0"
            })?;
            return server;
        }
        let url = url::Url::parse(&request.target).unwrap();
        let (host, path) = (url.host_str().unwrap(), &url[url::Position::BeforePath..]);
        let mut server = self.connect_to(&format!("{host}:{}", url.port().unwrap_or(80)))?;
        write!(server, "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")?;
        Ok(server)
    }

    /// Performs the SOCKS5 handshake (RFC 1928 and 1929).
    fn handle_socks_handshake(&self, client: &mut ClientStream) -> io::Result<TcpStream> {
        read_bytes::<1>(client)?;
        read_length_prefixed(client)?;
        client.get_mut().write_all(&[5, if self.credentials.is_some() { 2 } else { 0 }])?;
        if let Some(credentials) = &self.credentials {
            read_bytes::<1>(client)?;
            let is_invalid = *credentials
                != format!("{}:{}", read_length_prefixed(client)?, read_length_prefixed(client)?);
            client.get_mut().write_all(&[1, is_invalid.into()])?;
            if is_invalid {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
        }
        let host = match read_bytes::<4>(client)?[3] {
            1 => IpAddr::from(read_bytes::<4>(client)?).to_string(),
            4 => format!("[{}]", IpAddr::from(read_bytes::<16>(client)?)),
            _ => read_length_prefixed(client)?,
        };
        let server =
            self.connect_to(&format!("{host}:{}", u16::from_be_bytes(read_bytes(client)?)));
        let status = if server.is_ok() { 0 } else { 4 };
        client.get_mut().write_all(&[5, status, 0, 1, 0, 0, 0, 0, 0, 0])?;
        server
    }
}

fn read_bytes<const N: usize>(client: &mut ClientStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    client.read_exact(&mut bytes).map(|()| bytes)
}

/// Reads a length byte, and then a string of that length.
fn read_length_prefixed(client: &mut ClientStream) -> io::Result<String> {
    let mut bytes = vec![0; read_bytes::<1>(client)?[0].into()];
    client.read_exact(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
