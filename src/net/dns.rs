//! Resolves host names with the C library's `getaddrinfo`.
//!
//! Only the C library implements the whole of the system's configuration: the sources in
//! `nsswitch.conf`, name server order, failover, search domains, `options`, and reloading.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use dns_lookup::{AddrInfoHints, LookupErrorKind, getaddrinfo};
use hickory_resolver::system_conf::read_system_conf;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use super::ip_ranges::LOOPBACK_ADDRESSES;
use super::policy::is_localhost;
use crate::{Error, ErrorCode, Result};

/// Long enough for the C library to fail over past two unresponsive name servers, and shorter than
/// the default `limits.page_seconds`, so that the error names DNS as the cause.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);

/// How long a dual-stack lookup may be pending before an IPv4-only lookup races it. Some routers
/// drop AAAA queries, which delays a dual-stack lookup by 15 s.
const IPV4_ONLY_DELAY: Duration = Duration::from_millis(500);

const MAX_LOOKUP_THREADS: usize = 256;

/// Each permit has its own resolver, so a page with many slow names cannot starve another fetch of
/// threads.
#[derive(Clone)]
pub(super) struct DnsResolver {
    thread_permits: Arc<Semaphore>,
}

impl Default for DnsResolver {
    fn default() -> Self {
        Self { thread_permits: Arc::new(Semaphore::new(MAX_LOOKUP_THREADS)) }
    }
}

impl DnsResolver {
    /// Returns at least one address for `name`, IPv4 first.
    pub async fn resolve_name(&self, name: &str) -> Result<Vec<IpAddr>> {
        if is_localhost(name) {
            return Ok(LOOPBACK_ADDRESSES.to_vec());
        }
        let ipv4_only = pin!(async {
            sleep(IPV4_ONLY_DELAY).await;
            self.query_family(name, libc::AF_INET).await
        });
        let race = async {
            tokio::select! {
                biased;
                result = self.query_family(name, libc::AF_UNSPEC) => result,
                Ok(addresses) = ipv4_only => Ok(addresses),
            }
        };
        let mut addresses =
            timeout(LOOKUP_TIMEOUT, race).await.map_err(|_| build_no_response_error())??;
        addresses.sort_by_key(IpAddr::is_ipv6);
        Ok(addresses)
    }

    /// `getaddrinfo` cannot be cancelled, so it runs on a detached thread: on the runtime's blocking
    /// pool, an abandoned lookup would delay process exit.
    async fn query_family(&self, name: &str, family: i32) -> Result<Vec<IpAddr>> {
        let permit = self.thread_permits.clone().acquire_owned().await;
        let (name, (sender, receiver)) = (name.to_owned(), oneshot::channel());
        let query = move || {
            let _ = sender.send(query_system(&name, family));
            drop(permit);
        };
        thread::Builder::new().name("dns".into()).spawn(query).map_err(|cause| {
            let message = format!("cannot start a DNS lookup thread ({cause}); raise `ulimit -u`");
            Error::new(ErrorCode::Busy, message)
        })?;
        receiver.await.map_err(|_| build_no_response_error())?
    }
}

fn query_system(name: &str, family: i32) -> Result<Vec<IpAddr>> {
    let hints =
        AddrInfoHints { address: family, socktype: libc::SOCK_STREAM, ..Default::default() };
    let entries = getaddrinfo(Some(name), None, Some(hints)).map_err(|source| {
        let error = match source.kind() {
            LookupErrorKind::NoName | LookupErrorKind::NoData => build_not_found_error(),
            _ => build_no_response_error(),
        };
        error.with_source(std::io::Error::from(source))
    })?;
    let addresses: Vec<_> =
        entries.flatten().map(|entry| entry.sockaddr.ip().to_canonical()).collect();
    if addresses.is_empty() { Err(build_not_found_error()) } else { Ok(addresses) }
}

/// Returns the name servers in `/etc/resolv.conf`, in order. Empty if there are none.
pub fn list_name_servers() -> Vec<IpAddr> {
    let config = read_system_conf().map(|(config, _)| config);
    config.iter().flat_map(|config| config.name_servers()).map(|server| server.ip).collect()
}

fn build_not_found_error() -> Error {
    Error::new(ErrorCode::Dns, "the host name was not found in DNS; check its spelling")
}

fn build_no_response_error() -> Error {
    let message = "the DNS server did not respond; check the connection and /etc/resolv.conf";
    Error::new(ErrorCode::Dns, message)
}
