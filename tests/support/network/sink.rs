//! A listener that only counts TCP connections and UDP datagrams.

use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct TrafficSink {
    pub address: SocketAddr,
    tcp: TcpListener,
    udp: UdpSocket,
    received_count: AtomicUsize,
}

impl TrafficSink {
    pub fn start(address: SocketAddr) -> Self {
        let (tcp, udp) = (TcpListener::bind(address).unwrap(), UdpSocket::bind(address).unwrap());
        tcp.set_nonblocking(true).unwrap();
        udp.set_nonblocking(true).unwrap();
        Self { address, tcp, udp, received_count: AtomicUsize::new(0) }
    }

    /// Returns the number of connections and datagrams so far. The kernel queues them, so an early
    /// call misses none.
    pub fn received_count(&self) -> usize {
        while self.tcp.accept().is_ok() || self.udp.recv(&mut [0; 1]).is_ok() {
            self.received_count.fetch_add(1, Ordering::Relaxed);
        }
        self.received_count.load(Ordering::Relaxed)
    }
}
