//! DNS servers. The default one is a stub on loopback, as systemd's is.

use std::collections::HashMap;
use std::net::{IpAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};

use super::TestNetwork;

impl TestNetwork {
    /// Starts another name server at `ip`. It is used once `set_resolv_conf` lists it.
    pub fn start_name_server(&self, ip: &str) -> MockDnsServer {
        MockDnsServer::start_at(ip)
    }

    pub fn set_resolv_conf(&self, text: &str) {
        std::fs::write(self.temp_directory().join("resolv.conf"), text).unwrap();
    }
}

pub struct MockDnsServer(Arc<Mutex<DnsZone>>);

#[derive(Default)]
struct DnsZone {
    /// Each name's queue of address sets. The last set repeats.
    records: HashMap<String, Vec<Vec<IpAddr>>>,
    queried_names: Vec<String>,
    drops_ipv6: bool,
    drops_all: bool,
    returns_servfail: bool,
    delay: Duration,
}

impl MockDnsServer {
    pub fn start() -> Self {
        Self::start_at("127.0.0.53")
    }

    fn start_at(ip: &str) -> Self {
        let socket = UdpSocket::bind((ip, 53)).unwrap();
        let zone = Arc::<Mutex<DnsZone>>::default();
        let shared_zone = zone.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok((length, client_address)) = socket.recv_from(&mut buffer) {
                let request = Message::from_vec(&buffer[..length]).ok();
                if let Some(response) =
                    request.and_then(|message| shared_zone.lock().unwrap().build_response(&message))
                {
                    let delay = shared_zone.lock().unwrap().delay;
                    std::thread::sleep(delay);
                    let _ = socket.send_to(&response.to_vec().unwrap(), client_address);
                }
            }
        });
        Self(zone)
    }

    pub fn set_records(&self, name: &str, address_sets: Vec<Vec<IpAddr>>) {
        self.0.lock().unwrap().records.insert(name.to_owned(), address_sets);
    }

    pub fn drop_aaaa_queries(&self) {
        self.0.lock().unwrap().drops_ipv6 = true;
    }

    pub fn drop_all_queries(&self) {
        self.0.lock().unwrap().drops_all = true;
    }

    pub fn return_servfail(&self) {
        self.0.lock().unwrap().returns_servfail = true;
    }

    pub fn set_delay(&self, delay: Duration) {
        self.0.lock().unwrap().delay = delay;
    }

    pub fn queried_names(&self) -> Vec<String> {
        self.0.lock().unwrap().queried_names.clone()
    }
}

impl DnsZone {
    fn build_response(&mut self, request: &Message) -> Option<Message> {
        let query = request.queries.first()?;
        let name = query.name.to_ascii().trim_end_matches('.').to_lowercase();
        self.queried_names.push(name.clone());
        if self.drops_all || self.drops_ipv6 && query.query_type == RecordType::AAAA {
            return None;
        }
        let mut response = Message::response(request.metadata.id, OpCode::Query);
        response.metadata.recursion_available = true;
        response.add_query(query.clone());
        if self.returns_servfail {
            response.metadata.response_code = ResponseCode::ServFail;
            return Some(response);
        }
        let Some(address_sets) = self.records.get_mut(&name) else {
            response.metadata.response_code = ResponseCode::NXDomain;
            return Some(response);
        };
        let should_advance = query.query_type == RecordType::A && address_sets.len() > 1;
        let addresses =
            if should_advance { address_sets.remove(0) } else { address_sets[0].clone() };
        let data = addresses.into_iter().map(RData::from);
        let matching_records = data.filter(|data| data.record_type() == query.query_type);
        response.add_answers(
            matching_records.map(|data| Record::from_rdata(query.name.clone(), 0, data)),
        );
        Some(response)
    }
}
