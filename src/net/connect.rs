//! Opens TCP connections to addresses that the policy allowed.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::policy::AllowedAddresses;
use crate::{Error, ErrorCode, Result};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The delay before the next address is tried concurrently (RFC 8305, Happy Eyeballs).
const CONNECTION_ATTEMPT_DELAY: Duration = Duration::from_millis(250);
const MAX_ADDRESSES_PER_FAMILY: usize = 4;

pub(super) trait AsyncStream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> AsyncStream for T {}

pub(super) type BoxedStream = Box<dyn AsyncStream>;

pub(super) async fn connect_directly(allowed_addresses: &AllowedAddresses) -> Result<BoxedStream> {
    race_connections(allowed_addresses, |address| async move {
        let stream = TcpStream::connect(address)
            .await
            .map_err(|error| build_connect_error(error.kind()).with_source(error))?;
        let _ = stream.set_nodelay(true);
        Ok(Box::new(stream) as BoxedStream)
    })
    .await
}

/// Returns the first connection that succeeds, so that one unreachable address or address family
/// adds little latency.
pub(super) async fn race_connections<F>(
    allowed_addresses: &AllowedAddresses,
    open_connection: impl Fn(SocketAddr) -> F,
) -> Result<BoxedStream>
where
    F: Future<Output = Result<BoxedStream>>,
{
    let mut remaining_addresses = interleave_families(allowed_addresses.addresses()).into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut first_error = None;
    let race = async {
        loop {
            attempts.extend(remaining_addresses.next().map(&open_connection));
            tokio::select! {
                result = attempts.next() => match result {
                    Some(Ok(stream)) => return Some(stream),
                    Some(Err(error)) => drop(first_error.get_or_insert(error)),
                    None => return None,
                },
                () = sleep(CONNECTION_ATTEMPT_DELAY), if remaining_addresses.len() > 0 => {}
            }
        }
    };
    let stream = timeout(CONNECT_TIMEOUT, race).await.ok().flatten();
    stream
        .ok_or_else(|| first_error.unwrap_or_else(|| build_connect_error(io::ErrorKind::TimedOut)))
}

fn interleave_families(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let (v4, v6): (Vec<_>, Vec<_>) = addresses.iter().partition(|address| address.is_ipv4());
    (0..MAX_ADDRESSES_PER_FAMILY).flat_map(|i| [v4.get(i), v6.get(i)]).flatten().copied().collect()
}

fn build_connect_error(error_kind: io::ErrorKind) -> Error {
    let message = format!(
        "could not connect to the host ({error_kind}); check the URL's port and your connection, \
         or set HTTPS_PROXY if your network needs a proxy"
    );
    Error::new(ErrorCode::Network, message)
}
