//! PID 1 of a sandbox: builds its file system, starts the program, and enforces the memory limit.

use std::fs;
use std::io::{IoSlice, PipeWriter, Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{ForkResult, Gid, Pid, Uid, fork, setgroups, sethostname, setresgid, setresuid};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{PidfdFlags, pidfd_open};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use super::setup::{
    OUT_OF_MEMORY_EXIT_CODE, SANDBOX_USER_ID, SetupContext, SetupResult, redirect_stdio_to_null,
    report_result, to_exit_code,
};
use super::spec::{HOME_DIRECTORY, PROXY_ADDRESS, SandboxProgram, SandboxSpec, WorkerEntryPoints};
use super::{landlock, nss, rootfs, seccomp, self_test, sys};
use crate::model::limits::Limits;

const CONTROL_FD: i32 = libc::STDERR_FILENO;

/// About the highest rate at which a sandbox can fill memory. Usage is polled before it could reach
/// the limit at this rate.
const MAX_ALLOCATION_BYTES_PER_MS: u64 = 8 << 20;

pub(super) fn run_init(
    spec: &SandboxSpec,
    workers: WorkerEntryPoints,
    should_drop_root: bool,
) -> SetupResult<i32> {
    sethostname("cell").context("set the host name")?;
    let read_only_paths = rootfs::build_rootfs(spec)?;
    // If the machine runs out of memory, the kernel kills a sandbox before the user's programs.
    fs::write("/proc/self/oom_score_adj", "1000").context("set oom_score_adj")?;
    let listener = spec.has_network.then(bind_proxy_socket).transpose()?;
    drop_privileges(should_drop_root)?;
    rootfs::populate_home_directory(spec)?;

    let (stderr_reader, stderr) = std::io::pipe().context("create a pipe")?;
    let home = fs::File::open(HOME_DIRECTORY).context("open the home directory")?;
    send_descriptors(
        [Some(stderr_reader.into()), Some(home.into()), listener].into_iter().flatten().collect(),
    )?;

    // SAFETY: this process has one thread, so the child may do anything that it could.
    match unsafe { fork() }.context("start the program")? {
        ForkResult::Child => std::process::exit(report_result(run_sandboxed_process(
            spec,
            workers,
            &read_only_paths,
            stderr,
        ))),
        ForkResult::Parent { child } => {
            drop(stderr);
            redirect_stdio_to_null()?;
            supervise_program(child, Limits::megabytes_to_bytes(spec.limits.sandbox_memory_mb))
        }
    }
}

/// The socket belongs to the sandbox's network namespace, and the proxy accepts on it from the
/// host.
fn bind_proxy_socket() -> SetupResult<OwnedFd> {
    sys::bring_up_loopback().context("bring up the loopback interface")?;
    // The namespace has loopback only, and the browser uses more than one of its addresses.
    Ok(TcpListener::bind((std::net::Ipv4Addr::UNSPECIFIED, PROXY_ADDRESS.port()))
        .context("bind the proxy's socket")?
        .into())
}

fn drop_privileges(should_drop_root: bool) -> SetupResult {
    if should_drop_root {
        let (uid, gid) = (Uid::from_raw(SANDBOX_USER_ID), Gid::from_raw(SANDBOX_USER_ID));
        setgroups(&[])
            .and_then(|()| setresgid(gid, gid, gid))
            .and_then(|()| setresuid(uid, uid, uid))
            .context("drop root privileges")?;
    }
    // `exec` would clear the capabilities too, but the built-in workers do not `exec`.
    let empty = CapabilitySet::empty();
    set_capabilities(
        None,
        CapabilitySets { effective: empty, permitted: empty, inheritable: empty },
    )
    .context("drop capabilities")?;
    prctl::set_dumpable(false).context("make the init process non-dumpable")?;
    // A change of user clears the parent-death signal, so it is set last.
    prctl::set_pdeathsig(Signal::SIGKILL).context("set the parent-death signal")
}

fn send_descriptors(descriptors: Vec<OwnedFd>) -> SetupResult {
    let raw_fds: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&raw_fds)];
    sendmsg::<()>(CONTROL_FD, &[IoSlice::new(b"+")], &rights, MsgFlags::empty(), None)
        .context("send descriptors to the parent")?;
    Ok(())
}

fn run_sandboxed_process(
    spec: &SandboxSpec,
    workers: WorkerEntryPoints,
    read_only_paths: &[impl AsRef<Path>],
    stderr: PipeWriter,
) -> SetupResult<i32> {
    let max_tasks = spec.limits.sandbox_tasks;
    setrlimit(Resource::RLIMIT_NPROC, max_tasks, max_tasks).context("set RLIMIT_NPROC")?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0).context("disable core dumps")?;
    let abi = match landlock::apply_ruleset(spec, read_only_paths) {
        Ok(abi) => abi,
        Err(error) => {
            writeln!(std::io::stderr(), "#{error}").context("report the Landlock error")?;
            return Ok(127);
        }
    };
    let filter = seccomp::SeccompFilter::compile(spec)?;
    let dev_null =
        fs::File::options().read(true).write(true).open("/dev/null").context("open /dev/null")?;

    // Descriptor 2 stays the control socket until seccomp is applied; 5 holds the stderr pipe.
    let duplicate_to_high_fd =
        |fd| nix::fcntl::fcntl(fd, nix::fcntl::F_DUPFD(16)).context("duplicate a descriptor");
    let (dev_null, stderr) =
        (duplicate_to_high_fd(OwnedFd::from(dev_null))?, duplicate_to_high_fd(stderr.into())?);
    let input =
        std::io::stdin().as_fd().try_clone_to_owned().context("duplicate standard input")?;
    // SAFETY: `duplicate_to_high_fd` returns a new descriptor, which nothing else owns.
    let mut input = unsafe { fs::File::from_raw_fd(duplicate_to_high_fd(input)?) };
    let is_browser = matches!(spec.program, SandboxProgram::Browser(_));
    let redirections: &[(i32, i32)] = match is_browser {
        true => &[(0, 3), (1, 4), (dev_null, 0), (dev_null, 1)],
        false => &[(dev_null, 3), (dev_null, 4)],
    };
    for &(old_fd, new_fd) in redirections.iter().chain(&[(stderr, 5)]) {
        // SAFETY: this process ends by `exec` or `exit`, so the owners of the descriptors that it
        // inherited from the launcher are never used or dropped.
        unsafe { sys::duplicate_descriptor(old_fd, new_fd) }.context("redirect descriptors")?;
    }
    filter.apply()?;
    writeln!(std::io::stderr(), "={abi}").context("report the Landlock ABI version")?;
    // The parent sends one byte after it has observed the filter. This read is unbuffered, so the
    // rest of the input remains for the program.
    input.read_exact(&mut [0]).context("wait for the parent")?;
    drop(input);
    // SAFETY: as above.
    unsafe {
        sys::duplicate_descriptor(5, CONTROL_FD).and(sys::close_descriptors_from(if is_browser {
            5
        } else {
            3
        }))
    }
    .context("close descriptors")?;

    match &spec.program {
        SandboxProgram::Browser(path) | SandboxProgram::Tool(path) => execute_program(path, spec),
        SandboxProgram::OneFileTool(_) => {
            execute_program(rootfs::UNPACKED_EXECUTABLE.as_ref(), spec)
        }
        SandboxProgram::NssWorker => Ok(nss::main(&spec.args)),
        SandboxProgram::PdfWorker => Ok((workers.pdf)()),
        SandboxProgram::SelfTest => Ok(self_test::main(&spec.args)),
    }
}

/// Replaces this process with the program at `path`. Returns only on failure.
fn execute_program(path: &Path, spec: &SandboxSpec) -> SetupResult<i32> {
    let error = Command::new(path)
        .args(&spec.args)
        .env_clear()
        .envs([
            ("HOME", HOME_DIRECTORY),
            ("LANG", "C.UTF-8"),
            ("PATH", "/usr/local/bin:/usr/bin:/bin"),
        ])
        .env("TMPDIR", rootfs::TEMP_DIRECTORY)
        .envs(spec.env.iter().cloned())
        .exec();
    Err(error).context(format_args!("run {}", path.display()))
}

/// Returns when `program_pid` exits, the control socket closes or memory exceeds
/// `max_memory_bytes`.
fn supervise_program(program_pid: Pid, max_memory_bytes: u64) -> SetupResult<i32> {
    let pid =
        rustix::process::Pid::from_raw(program_pid.as_raw()).expect("a child's PID is positive");
    let pidfd = pidfd_open(pid, PidfdFlags::empty()).context("open a pidfd for the program")?;
    let control_socket = std::io::stderr();
    let mut available_bytes = max_memory_bytes;
    loop {
        let timeout_ms = (available_bytes / MAX_ALLOCATION_BYTES_PER_MS).clamp(20, 500);
        let timeout =
            Duration::from_millis(timeout_ms).try_into().context("set the poll timeout")?;
        let mut poll_fds =
            [PollFd::new(&control_socket, PollFlags::IN), PollFd::new(&pidfd, PollFlags::IN)];
        // An interrupted call only makes the checks below run early.
        let _ = poll(&mut poll_fds, Some(&timeout));
        let is_control_closed = !poll_fds[0].revents().is_empty();
        if is_control_closed {
            return Ok(0);
        }
        while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            match status.pid() {
                Some(pid) if pid == program_pid => return Ok(to_exit_code(status)),
                Some(_) => {}
                None => break,
            }
        }
        match max_memory_bytes.checked_sub(measure_memory_usage()?) {
            Some(remaining_bytes) => available_bytes = remaining_bytes,
            None => {
                // Report it now: the parent sees the program's pipes close long before init exits.
                let _ = std::io::stderr().write_all(&[OUT_OF_MEMORY_EXIT_CODE as u8]);
                return Ok(OUT_OF_MEMORY_EXIT_CODE);
            }
        }
    }
}

/// Returns the bytes of memory that no file on disk backs. This needs no cgroup, which few users
/// have.
fn measure_memory_usage() -> SetupResult<u64> {
    let parse_kilobytes = |line: &str| {
        let (_, value) = (line.split_once(':'))
            .filter(|(name, _)| ["RssAnon", "RssShmem", "VmSwap", "VmPTE"].contains(name))?;
        value.split_whitespace().next()?.parse::<u64>().ok()
    };
    let statuses = (fs::read_dir("/proc").context("measure memory")?.flatten())
        .filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit())
        .flat_map(|entry| fs::read(entry.path().join("status")));
    // A process sets its own name, which appears in `status` and need not be UTF-8.
    let sum_kilobytes =
        |status: Vec<u8>| String::from_utf8_lossy(&status).lines().flat_map(parse_kilobytes).sum();
    Ok(statuses.map::<u64, _>(sum_kilobytes).sum::<u64>() << 10)
}
