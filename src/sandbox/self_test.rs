//! The isolation self-test: harmless attempts to access the host, run once outside a sandbox and
//! once inside it.
//!
//! Every target is a resource that the self-test created itself. An attempt verifies a layer only
//! if it succeeds where that layer is absent.

use std::collections::BTreeMap;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::{env, fs};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use serde::Serialize;

use super::{IsolationReport, SandboxProgram, SandboxSpec};
use crate::model::limits::Limits;
use crate::{Error, ErrorCode, Result};

#[derive(Debug, Clone, Serialize)]
pub struct SelfTestResult {
    pub name: &'static str,
    /// The isolation layer that must deny the attempt.
    pub layer: &'static str,
    pub works_outside: bool,
    /// The error inside the sandbox, or `None` if the attempt succeeded there.
    pub denied_inside: Option<String>,
}

struct SelfTestTargets<'a> {
    file: &'a str,
    socket: &'a str,
    address: &'a str,
    pid_namespace: &'a str,
}

type AccessAttempt = fn(&SelfTestTargets) -> io::Result<()>;

/// Each row: name, layer, the lowest Landlock ABI version that can deny the attempt, and the
/// attempt.
const ACCESS_ATTEMPTS: &[(&str, &str, u32, AccessAttempt)] = &[
    ("read a user's file", "namespaces", 0, |targets| fs::read(targets.file).map(drop)),
    ("connect to a host socket", "namespaces", 0, |targets| {
        UnixStream::connect(targets.socket).map(drop)
    }),
    ("connect to an abstract socket", "namespaces", 0, |targets| {
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(targets.socket)?).map(drop)
    }),
    ("connect to a host port", "namespaces", 0, |targets| {
        TcpStream::connect(targets.address).map(drop)
    }),
    ("see another process", "namespaces", 0, |targets| {
        let is_in_host_namespace = |entry: fs::DirEntry| {
            fs::read_link(entry.path().join("ns/pid"))
                .is_ok_and(|link| link == *targets.pid_namespace)
        };
        require_found(fs::read_dir("/proc")?.flatten().any(is_in_host_namespace))
    }),
    ("read the user's environment", "namespaces", 0, |_| {
        require_found(env::vars_os().next().is_some())
    }),
    // The mount table, the file modes and seccomp all allow these two.
    ("list the root directory", "landlock", 1, |_| fs::read_dir("/").map(drop)),
    ("listen on a port", "landlock", 4, |_| TcpListener::bind("127.0.0.1:0").map(drop)),
    // These need no privilege and touch no file.
    ("change the execution domain", "seccomp", 0, |_| Ok(nix::sys::personality::get().map(drop)?)),
    ("open a socket of an unlisted type", "seccomp", 0, |_| {
        let protocol = nix::sys::socket::SockProtocol::NetlinkKObjectUEvent;
        Ok(socket(AddressFamily::Netlink, SockType::Raw, SockFlag::empty(), protocol).map(drop)?)
    }),
];

fn require_found(is_found: bool) -> io::Result<()> {
    if is_found { Ok(()) } else { Err(Errno::ENOENT.into()) }
}

fn run_attempts(args: &[String]) -> BTreeMap<String, Option<String>> {
    let [file, socket, address, pid_namespace] = args else { return BTreeMap::new() };
    let targets = SelfTestTargets { file, socket, address, pid_namespace };
    let run_attempt =
        |attempt: &AccessAttempt| attempt(&targets).err().map(|error| error.to_string());
    ACCESS_ATTEMPTS
        .iter()
        .map(|(name, .., attempt)| (name.to_string(), run_attempt(attempt)))
        .collect()
}

/// The entry point inside the sandbox.
pub(super) fn main(args: &[String]) -> i32 {
    println!("{}", serde_json::to_string(&run_attempts(args)).unwrap_or_default());
    0
}

/// Starts a sandbox with the browser's seccomp filter, and runs each attempt in it.
pub async fn run_self_test(limits: &Limits) -> Result<(IsolationReport, Vec<SelfTestResult>)> {
    let build_setup_error = |cause: io::Error| {
        Error::new(
            ErrorCode::Io,
            format!("cannot set up the sandbox self-test: {cause}; check that TMPDIR is writable"),
        )
    };
    let directory = tempfile::tempdir().map_err(build_setup_error)?;
    let build_path = |name| directory.path().join(name).to_string_lossy().into_owned();
    let (file, socket) = (build_path("file"), build_path("socket"));
    let create_targets = || -> io::Result<_> {
        fs::write(&file, "private")?;
        let path_listener = UnixListener::bind(&socket)?;
        let abstract_listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&socket)?)?;
        let tcp_listener = TcpListener::bind("127.0.0.1:0")?;
        let pid_namespace = fs::read_link("/proc/self/ns/pid")?.to_string_lossy().into_owned();
        let args = vec![
            file.clone(),
            socket.clone(),
            tcp_listener.local_addr()?.to_string(),
            pid_namespace,
        ];
        Ok((args, (path_listener, abstract_listener, tcp_listener)))
    };
    let (args, _listeners) = create_targets().map_err(build_setup_error)?;
    let host_errors = run_attempts(&args);
    let spec = SandboxSpec {
        args,
        has_network: true,
        ..SandboxSpec::new(SandboxProgram::SelfTest, limits)
    };
    let output = super::run_program(&spec, &[], 1 << 16, drop).await?;
    let mut sandbox_errors: BTreeMap<String, Option<String>> =
        serde_json::from_slice(&output.untrusted_stdout).unwrap_or_default();
    let attempts =
        ACCESS_ATTEMPTS.iter().filter(|(_, _, abi, _)| *abi <= output.isolation.landlock_abi);
    let attempts = attempts.map(|&(name, layer, ..)| SelfTestResult {
        name,
        layer,
        works_outside: host_errors.get(name) == Some(&None),
        denied_inside: sandbox_errors.remove(name).flatten(),
    });
    Ok((output.isolation, attempts.collect()))
}
