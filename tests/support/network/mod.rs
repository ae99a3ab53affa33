//! An isolated network for one test, with its own network namespace, DNS server, certificate
//! authority and HTTP servers. Nothing in it can reach a real host.
//!
//! ```ignore
//! network::run_isolated(|net| {
//!     let site = net.start_site("example.com", |_| MockResponse::html("<p>Hello"));
//!     let output = net.fumehood_command().args(["fetch", "example.com"]).output().unwrap();
//!     assert_eq!(site.requested_paths(), ["/"]);
//! });
//! ```

// Each test binary uses a subset of this module.
#![allow(dead_code, unused_imports)]

mod certificates;
mod dns;
pub mod kernel;
mod namespace;
mod response;
mod server;
mod sink;
mod upstream;

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fumehood::Profile;

pub use certificates::{CertificateKind, ChainOptions};
pub use namespace::bind_mount;
pub use response::{MockConnection, MockResponse};
pub use server::{MockRequest, MockServer, RequestHandler};
pub use sink::TrafficSink;
pub use upstream::MockUpstreamProxy;

/// A sandbox re-executes the current binary, and a test binary's `main` belongs to the test
/// harness.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn run_launcher() {
        fumehood::enter_cell_if_asked();
    }
    run_launcher
};

/// Re-runs the calling test alone in new namespaces, where `test` receives its [`TestNetwork`].
/// Call it once, as the whole body of a `#[test]`.
pub fn run_isolated(test: impl FnOnce(&TestNetwork)) {
    if namespace::is_in_test_namespace() {
        test(&TestNetwork::new());
    } else {
        namespace::rerun_test_in_namespace();
    }
}

/// Polls `condition` until it is true, and panics with `description` after 60 s.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "timed out after 60 s waiting until {description}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct TestNetwork {
    temp_directory: tempfile::TempDir,
    dns_server: dns::MockDnsServer,
    certificate_authority: certificates::TestCertificateAuthority,
    config_table: Mutex<toml::Table>,
    last_host_number: AtomicU8,
}

impl Drop for TestNetwork {
    /// Unmounts first, because a mount point cannot be removed with the temporary directory.
    fn drop(&mut self) {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
        let mount_points = mounts.lines().rev().filter_map(|line| line.split(' ').nth(1));
        for mount_point in mount_points
            .filter(|mount_point| Path::new(mount_point).starts_with(self.temp_directory()))
        {
            nix::mount::umount2(mount_point, nix::mount::MntFlags::MNT_DETACH).unwrap();
        }
    }
}

impl TestNetwork {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        // A sandbox that root starts runs as another user.
        fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o755)).unwrap();
        namespace::configure_namespace(directory.path());
        let net = Self {
            temp_directory: directory,
            dns_server: dns::MockDnsServer::start(),
            certificate_authority: certificates::TestCertificateAuthority::new(),
            config_table: Mutex::default(),
            last_host_number: AtomicU8::new(1),
        };
        fs::create_dir_all(net.config_file().parent().unwrap()).unwrap();
        fs::write(net.ca_file(), net.certificate_authority.to_pem()).unwrap();
        net.add_settings(&format!("network.ca_file = {:?}", net.ca_file()));
        net
    }

    /// Starts a public host on ports 80 and 443, with a valid certificate.
    pub fn start_site(&self, name: &str, handler: impl RequestHandler) -> MockServer {
        self.start_site_at(name, self.allocate_public_ip(), CertificateKind::Valid, handler)
    }

    /// Like [`start_site`](Self::start_site), but on a private address.
    pub fn start_private_site(&self, name: &str, handler: impl RequestHandler) -> MockServer {
        self.start_site_at(name, self.allocate_private_ip(), CertificateKind::Valid, handler)
    }

    pub fn start_site_at(
        &self,
        name: &str,
        ip: IpAddr,
        cert: CertificateKind,
        handler: impl RequestHandler,
    ) -> MockServer {
        self.set_dns_records(name, &[ip]);
        let server = MockServer::new(name, ip, handler);
        server.listen(80, None);
        server
            .listen(443, Some(self.certificate_authority.issue_default_server_config(name, cert)));
        server
    }

    /// Returns the TLS configuration for a server with a protocol other than HTTP/1.1.
    pub fn build_tls_config(&self, name: &str, cert: CertificateKind) -> Arc<rustls::ServerConfig> {
        self.certificate_authority.issue_default_server_config(name, cert)
    }

    /// Starts a plain HTTP server at `address`, such as `127.0.0.1:8080`, with no DNS name.
    pub fn start_http_server(&self, address: &str, handler: impl RequestHandler) -> MockServer {
        let address: SocketAddr = address.parse().unwrap();
        let server = MockServer::new(&address.to_string(), address.ip(), handler);
        server.listen(address.port(), None);
        server
    }

    /// Starts a listener that counts the TCP connections and UDP datagrams to `ip` and `port`.
    pub fn start_sink(&self, ip: IpAddr, port: u16) -> TrafficSink {
        TrafficSink::start(SocketAddr::new(ip, port))
    }

    /// Starts an HTTP and SOCKS5 proxy at `address`. Only that proxy resolves the names passed to
    /// [`MockUpstreamProxy::add_host`].
    pub fn start_upstream_proxy(
        &self,
        address: &str,
        credentials: Option<(&str, &str)>,
    ) -> MockUpstreamProxy {
        MockUpstreamProxy::start(address.parse().unwrap(), credentials)
    }

    /// Returns an unused address that the network policy classifies as public.
    pub fn allocate_public_ip(&self) -> IpAddr {
        Ipv4Addr::new(93, 184, 216, self.allocate_host_number()).into()
    }

    pub fn allocate_public_ipv6(&self) -> IpAddr {
        Ipv6Addr::new(0x2606, 0x2800, 0x220, 0, 0, 0, 0, self.allocate_host_number().into()).into()
    }

    pub fn allocate_private_ip(&self) -> IpAddr {
        Ipv4Addr::new(10, 0, 0, self.allocate_host_number()).into()
    }

    fn allocate_host_number(&self) -> u8 {
        self.last_host_number
            .fetch_add(1, Ordering::Relaxed)
            .checked_add(1)
            .expect("too many hosts")
    }

    /// Sets the addresses of `name`, with a TTL of 0.
    pub fn set_dns_records(&self, name: &str, addresses: &[IpAddr]) {
        self.dns_server.set_records(name, vec![addresses.to_vec()]);
    }

    /// Makes each A query for `name` return the next of `addresses`. The last address repeats.
    pub fn set_dns_sequence(&self, name: &str, addresses: &[IpAddr]) {
        self.dns_server.set_records(name, addresses.iter().map(|&ip| vec![ip]).collect());
    }

    /// Drops all further AAAA queries, as some routers do.
    pub fn drop_aaaa_queries(&self) {
        self.dns_server.drop_aaaa_queries();
    }

    /// Returns the name in every DNS query so far. One lookup is usually two queries, A and AAAA.
    pub fn queried_names(&self) -> Vec<String> {
        self.dns_server.queried_names()
    }

    pub fn add_to_hosts_file(&self, line: &str) {
        let file = self.temp_directory.path().join("hosts");
        fs::write(&file, fs::read_to_string(&file).unwrap() + line + "\n").unwrap();
    }

    /// Runs `ip` with `arguments` in the test's network namespace.
    pub fn run_ip(&self, arguments: &str) {
        namespace::run_ip(arguments);
    }

    /// A temporary directory, removed after the test.
    pub fn temp_directory(&self) -> &Path {
        self.temp_directory.path()
    }

    pub fn home_directory(&self) -> PathBuf {
        self.temp_directory().join("home")
    }

    pub fn ca_file(&self) -> PathBuf {
        self.temp_directory().join("ca.pem")
    }

    pub fn config_file(&self) -> PathBuf {
        self.home_directory().join(".config/fumehood/config.toml")
    }

    /// Merges `toml` into the user's `config.toml`, replacing keys that were set before.
    pub fn add_settings(&self, toml: &str) {
        let mut settings = self.config_table.lock().unwrap();
        for (section, keys) in toml.parse::<toml::Table>().unwrap() {
            let section_table = settings.entry(section).or_insert(toml::Table::new().into());
            section_table.as_table_mut().unwrap().extend(keys.as_table().unwrap().clone());
        }
        fs::write(self.config_file(), settings.to_string()).unwrap();
    }

    /// Loads the current settings, for tests of the library.
    pub fn load_profile(&self) -> Arc<Profile> {
        Arc::new(Profile::load_with_user_file(Some(&self.config_file()), None, &[]).unwrap())
    }

    /// Returns a command for the fumehood binary, with a clean environment and this network's home
    /// directory and settings.
    pub fn fumehood_command(&self) -> Command {
        self.build_command(env!("CARGO_BIN_EXE_fumehood"))
    }

    /// Like [`fumehood_command`](Self::fumehood_command), but unprivileged even if root runs the
    /// tests.
    pub fn unprivileged_fumehood_command(&self) -> Command {
        let mut command = self.build_command("setpriv");
        command.args(["--inh-caps=-all", "--ambient-caps=-all"]);
        if !nix::unistd::geteuid().is_root() {
            command.arg(env!("CARGO_BIN_EXE_fumehood"));
            return command;
        }
        // The checkout may be unreadable by other users.
        let program = self.temp_directory().join("fumehood");
        if fs::File::create_new(&program).is_ok() {
            namespace::bind_mount(env!("CARGO_BIN_EXE_fumehood").as_ref(), &program);
        }
        command.args(["--reuid=4321", "--regid=4321", "--clear-groups"]).arg(program);
        command
    }

    /// Returns a command for `program`, in the environment of
    /// [`fumehood_command`](Self::fumehood_command).
    pub fn build_command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.temp_directory());
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home_directory());
        for (variable, directory) in [
            ("XDG_CONFIG_HOME", ".config"),
            ("XDG_CACHE_HOME", ".cache"),
            ("XDG_STATE_HOME", ".local/state"),
            ("XDG_DATA_HOME", ".local/share"),
        ] {
            command.env(variable, self.home_directory().join(directory));
        }
        command
    }

    /// Runs `future` to completion on a new runtime.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        tokio::runtime::Runtime::new().unwrap().block_on(future)
    }
}
