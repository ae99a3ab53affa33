//! Moves a test into network and mount namespaces of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use nix::mount::{MsFlags, mount};

/// The environment variable that names the network namespace in which the test was started.
const PARENT_NAMESPACE_VARIABLE: &str = "FUMEHOOD_TEST_OUTSIDE";

/// Servers may listen at any address in these ranges. They are routes rather than addresses of
/// `lo`, because the network policy denies the machine's own addresses.
const IPV4_RANGES: &[&str] = &[
    "93.184.216.0/24",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/16",
    "198.18.0.0/15",
];
const IPV6_RANGES: &[&str] = &["2606:2800:220::/64", "fd00::/64", "fdfe:dcba:9876::/64"];

fn get_network_namespace() -> PathBuf {
    fs::read_link("/proc/self/ns/net").unwrap()
}

pub fn is_in_test_namespace() -> bool {
    env::var_os(PARENT_NAMESPACE_VARIABLE)
        .is_some_and(|parent_namespace| parent_namespace != get_network_namespace())
}

pub fn rerun_test_in_namespace() {
    let thread = thread::current();
    let test_name = thread.name().expect("`run_isolated` must be called on the test's own thread");
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount"]);
    if !nix::unistd::geteuid().is_root() {
        command.args(["--user", "--map-current-user", "--keep-caps"]);
    }
    command
        .arg(env::current_exe().unwrap())
        .env(PARENT_NAMESPACE_VARIABLE, get_network_namespace());
    command.args([test_name, "--exact", "--include-ignored", "--nocapture"]);
    for (name, _) in env::vars_os() {
        let uppercase_name = name.to_string_lossy().to_uppercase();
        if ["_PROXY", "_KEY", "_TOKEN", "SSL_CERT_FILE"]
            .iter()
            .any(|suffix| uppercase_name.ends_with(suffix))
        {
            command.env_remove(name);
        }
    }
    let output = command.output().expect("the tests need `unshare`, from util-linux");
    let stdout = String::from_utf8_lossy(&output.stdout);
    println!("{stdout}{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "the test failed in its namespace; see above");
    assert!(stdout.contains(" 1 passed;"), "the test did not run in its namespace");
}

pub fn configure_namespace(directory: &Path) {
    run_ip("link set lo up");
    for range in IPV4_RANGES {
        run_ip(&format!("route add local {range} dev lo"));
    }
    // On a kernel without IPv6, only the tests that need it fail.
    if fs::write("/proc/sys/net/ipv6/ip_nonlocal_bind", "1").is_ok() {
        for range in IPV6_RANGES {
            run_ip(&format!("-6 route add local {range} dev lo"));
        }
    }
    for (name, text) in [
        ("resolv.conf", "nameserver 127.0.0.53\n"),
        ("hosts", "127.0.0.1 localhost\n"),
        // Other sources would query a daemon outside the namespace.
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
    ] {
        let (source, target) = (directory.join(name), Path::new("/etc").join(name));
        fs::write(&source, text).unwrap();
        bind_mount(&source, &target);
    }
}

/// Bind-mounts `source` over `target`, for this test only. The mount is read-only, so that removing
/// the test's temporary directory can never delete the machine's own files.
pub fn bind_mount(source: &Path, target: &Path) {
    assert!(is_in_test_namespace());
    let read_only = MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY;
    // A remount must not clear these flags.
    let locked_flags = nix::sys::statvfs::statvfs(source).unwrap().flags().bits()
        & (libc::ST_NOSUID | libc::ST_NODEV | libc::ST_NOEXEC);
    for flags in [MsFlags::MS_BIND, read_only | MsFlags::from_bits_truncate(locked_flags)] {
        mount(Some(source), target, None::<&str>, flags, None::<&str>)
            .unwrap_or_else(|errno| panic!("cannot mount over {}: {errno}", target.display()));
    }
}

pub fn run_ip(arguments: &str) {
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap());
    let status = Command::new("ip").env("PATH", path).args(arguments.split(' ')).status();
    assert!(status.expect("the tests need `ip`, from iproute2").success(), "ip {arguments}");
}
