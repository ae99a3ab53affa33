//! The parent process's handle to a running sandbox.

use std::fs;
use std::io::{self, IoSliceMut};
use std::net::TcpListener;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::Stdio;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock, Mutex};

use nix::fcntl::{F_SETPIPE_SZ, fcntl};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recv, recvmsg};
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::{UnixStream, unix::pipe};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::watch;

use super::observation::has_own_seccomp_filter;
use super::setup::{IS_LAUNCHER_REGISTERED, LAUNCHER_ARGUMENT, OUT_OF_MEMORY_EXIT_CODE};
use super::spec::{SandboxProgram, SandboxSpec};
use super::tmpfs::SandboxTmpfs;
use crate::model::error_source::ErrorSource;
use crate::{Error, ErrorCode, Result};

/// The number of trailing bytes of a program's standard error that are kept.
const MAX_STDERR_BYTES: usize = 8 * 1024;

/// Each sandbox holds a receiver until its last process has exited.
static RUNNING_SANDBOXES: LazyLock<watch::Sender<()>> = LazyLock::new(|| watch::Sender::new(()));

/// Waits until all processes have exited in every sandbox that has been dropped, or is dropped
/// during the wait.
pub async fn wait_for_all_sandboxes() {
    RUNNING_SANDBOXES.closed().await;
}

/// The isolation layers that were applied to a program.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IsolationReport {
    /// Whether all seven namespaces were observed to differ from the host's.
    pub namespaces: bool,
    pub landlock_abi: u32,
    /// Whether the program was observed to have a seccomp filter that it did not inherit.
    pub seccomp: bool,
    /// Whether Chromium's own sandbox was observed on the renderer; false if no browser ran.
    pub chromium_sandbox: bool,
}

/// The reason that a sandbox did not start. No program has run, so it contains no untrusted text.
#[derive(Debug, thiserror::Error)]
enum StartupError {
    #[error("{0}")]
    Landlock(String),
    #[error(transparent)]
    Other(#[from] io::Error),
}

impl ErrorSource for StartupError {
    fn to_log_text(&self) -> String {
        self.to_string()
    }
}

/// Whether `error` reports a sandbox that did not start because Landlock could not be applied.
pub fn is_landlock_error(error: &Error) -> bool {
    matches!(error.downcast_source(), Some(StartupError::Landlock(_)))
}

struct StartupReport {
    has_own_namespaces: bool,
    descriptors: Vec<OwnedFd>,
    landlock_abi: u32,
}

#[must_use = "dropping the sandbox kills every process in it"]
pub struct Sandbox {
    pub isolation: IsolationReport,
    pub tmpfs: SandboxTmpfs,
    /// Init exits when this socket closes, which also happens if this process is killed.
    control_socket: UnixStream,
    launcher_pid: u32,
    exit_code: watch::Receiver<Option<i32>>,
    stderr_tail: Arc<Mutex<Vec<u8>>>,
    max_memory_mb: u64,
}

pub struct SandboxStreams {
    pub input: ChildStdin,
    pub output: ChildStdout,
    /// The listener at [`super::PROXY_ADDRESS`], if the spec enables the network.
    pub listener: Option<TcpListener>,
}

impl Sandbox {
    /// Returns once every isolation layer is applied. If one is unavailable, the program never
    /// starts.
    pub async fn start(spec: &SandboxSpec) -> Result<(Sandbox, SandboxStreams)> {
        Self::spawn_launcher(spec).await.map_err(|cause| {
            let message = format!("the sandbox could not be built, so nothing was read: {cause}. Run `fumehood doctor`");
            Error::new(ErrorCode::SandboxUnavailable, message).with_source(cause)
        })
    }

    async fn spawn_launcher(
        spec: &SandboxSpec,
    ) -> std::result::Result<(Sandbox, SandboxStreams), StartupError> {
        let start_time = std::time::Instant::now();
        if !IS_LAUNCHER_REGISTERED.load(Ordering::Relaxed) {
            let message = "`main` must first call `fumehood::enter_cell_if_asked`";
            return Err(io::Error::other(message).into());
        }
        let (parent_socket, child_socket) = std::os::unix::net::UnixStream::pair()?;
        let mut child = Command::new("/proc/self/exe")
            .arg0("fumehood")
            .arg(LAUNCHER_ARGUMENT)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(OwnedFd::from(child_socket))
            .spawn()?;
        let build_exit_error = || io::Error::other("the launcher process exited");
        let (mut input, output) =
            child.stdin.take().zip(child.stdout.take()).ok_or_else(build_exit_error)?;
        let launcher_pid = child.id().ok_or_else(build_exit_error)?;
        // Snapshots and screenshots are megabytes long, so the default pipe capacity is slow.
        let _ = fcntl(&output, F_SETPIPE_SZ(256 << 10));

        parent_socket.set_nonblocking(true)?;
        let mut control_socket = UnixStream::from_std(parent_socket)?;
        let (exit_code_sender, exit_code) = watch::channel(None);
        let (stderr_sender, stderr) = tokio::sync::oneshot::channel();
        let stderr_tail = Arc::new(Mutex::new(Vec::new()));
        let (running_guard, tail_buffer) = (RUNNING_SANDBOXES.subscribe(), stderr_tail.clone());
        tokio::spawn(async move {
            if let Ok(stderr) = stderr.await {
                collect_stderr_tail(stderr, &tail_buffer).await;
            }
            let code = child.wait().await.ok().and_then(|status| status.code());
            tracing::debug!(launcher_pid, exit_code = code, "sandbox exited");
            exit_code_sender.send_replace(Some(code.unwrap_or(128 + libc::SIGKILL)));
            drop(running_guard);
        });

        let spec_json = serde_json::to_vec(spec).map_err(io::Error::from)?;
        control_socket.write_all(&[spec_json, b"\n".into()].concat()).await?;
        let StartupReport { has_own_namespaces, descriptors, landlock_abi } =
            read_startup_report(&mut control_socket).await?;
        let mut descriptors = descriptors.into_iter();
        let (stderr, home) =
            descriptors.next().zip(descriptors.next()).ok_or_else(build_exit_error)?;
        let _ = stderr_sender.send(pipe::Receiver::from_owned_fd(stderr)?);
        let mut sandbox = Sandbox {
            isolation: IsolationReport {
                namespaces: has_own_namespaces,
                landlock_abi,
                seccomp: false,
                chromium_sandbox: false,
            },
            tmpfs: SandboxTmpfs::new(home),
            control_socket,
            launcher_pid,
            exit_code,
            stderr_tail,
            max_memory_mb: spec.limits.sandbox_memory_mb,
        };
        sandbox.isolation.seccomp = sandbox.verify_seccomp_filter()?;
        // The sandboxed process waits for this byte before it starts the program. If it has been
        // killed, as for exceeding the memory limit, its exit code reports the cause.
        let _ = input.write_all(&[0]).await;
        tracing::debug!(
            launcher_pid,
            program = get_program_name(&spec.program),
            has_network = spec.has_network,
            namespaces = sandbox.isolation.namespaces,
            landlock_abi,
            seccomp = sandbox.isolation.seccomp,
            elapsed_ms = start_time.elapsed().as_millis(),
            "sandbox started"
        );
        Ok((
            sandbox,
            SandboxStreams { input, output, listener: descriptors.next().map(Into::into) },
        ))
    }

    /// Fails if the program has no seccomp filter of its own. Returns false if `/proc` hides the
    /// program, as it does with `hidepid`.
    fn verify_seccomp_filter(&self) -> io::Result<bool> {
        let program_pid = self.list_pids().first().copied();
        match program_pid.and_then(|pid| has_own_seccomp_filter(pid, self.launcher_pid)) {
            Some(false) => Err(io::Error::other("the kernel did not install the seccomp filter")),
            observation => Ok(observation.is_some()),
        }
    }

    /// Waits for the program's exit code, which is 128 plus the signal number if a signal killed
    /// it.
    pub async fn wait(&self) -> Result<i32> {
        let code =
            self.exit_code.clone().wait_for(Option::is_some).await.map_or(None, |code| *code);
        match code {
            Some(OUT_OF_MEMORY_EXIT_CODE) => Err(self.build_memory_limit_error()),
            _ => Ok(code.unwrap_or(127)),
        }
    }

    /// Returns an error if init is terminating the sandbox for exceeding its memory limit. Init
    /// reports this before any process is killed.
    pub fn get_memory_limit_error(&self) -> Option<Error> {
        let (mut status_byte, flags) = ([0], MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT);
        recv(self.control_socket.as_raw_fd(), &mut status_byte, flags).ok()?;
        (status_byte == [OUT_OF_MEMORY_EXIT_CODE as u8]).then(|| self.build_memory_limit_error())
    }

    fn build_memory_limit_error(&self) -> Error {
        let message = format!(
            "the sandbox used more than {} MB of memory; raise `limits.cell_memory_mb` to allow it",
            self.max_memory_mb
        );
        Error::new(ErrorCode::TooLarge, message)
    }

    /// Returns the tail of the program's standard error. Never put it in an `Error` once the
    /// program has read untrusted input.
    pub fn get_untrusted_stderr(&self) -> String {
        self.stderr_tail
            .lock()
            .map(|tail_buffer| String::from_utf8_lossy(&tail_buffer).into())
            .unwrap_or_default()
    }

    /// Returns the host PIDs of the processes in the sandbox, the program's first.
    pub fn list_pids(&self) -> Vec<u32> {
        let mut pids = vec![self.launcher_pid];
        let mut index = 0;
        while let Some(&pid) = pids.get(index) {
            for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten()
            {
                let child_pids =
                    fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                pids.extend(child_pids.split_whitespace().flat_map(str::parse::<u32>));
            }
            index += 1;
        }
        // Skip the launcher and init.
        pids.split_off(pids.len().min(2))
    }
}

/// Returns the executable's path or the worker's name, without arguments, which can hold secrets.
fn get_program_name(program: &SandboxProgram) -> String {
    match program {
        SandboxProgram::Browser(path) | SandboxProgram::Tool(path) => path.display().to_string(),
        SandboxProgram::OneFileTool(_) => "one-file tool".into(),
        worker => format!("{worker:?}"),
    }
}

/// Reads the startup messages: the launcher sends `1` if it observed new namespaces and `0` if it
/// could not observe them, init sends `+` with file descriptors, then the sandboxed process sends
/// `=` and the Landlock ABI version. At any point, `!` starts an error message; `#` starts one from
/// Landlock.
async fn read_startup_report(
    control_socket: &mut UnixStream,
) -> std::result::Result<StartupReport, StartupError> {
    let mut first_byte = [0];
    let descriptors = match control_socket.read(&mut first_byte).await? {
        1 if matches!(&first_byte, b"0" | b"1") => {
            let receive = || receive_descriptors(control_socket);
            control_socket.async_io(Interest::READABLE, receive).await?
        }
        _ => Vec::new(),
    };
    let mut line = String::new();
    BufReader::new(control_socket).take(4096).read_line(&mut line).await?;
    if let Some(message) = line.strip_prefix('#') {
        return Err(StartupError::Landlock(message.trim().into()));
    }
    match line.strip_prefix('=').and_then(|abi| abi.trim().parse().ok()) {
        Some(landlock_abi) => {
            Ok(StartupReport { has_own_namespaces: &first_byte == b"1", descriptors, landlock_abi })
        }
        None if line.is_empty() => Err(io::Error::other("the launcher process was killed").into()),
        None => Err(io::Error::other(line.trim_start_matches('!').trim()).into()),
    }
}

fn receive_descriptors(control_socket: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut control_buffer = nix::cmsg_space!([i32; 3]);
    let mut byte = [0];
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message =
        recvmsg::<()>(control_socket.as_raw_fd(), &mut buffers, Some(&mut control_buffer), flags)?;
    let rights = message.cmsgs()?.flat_map(|control_message| match control_message {
        ControlMessageOwned::ScmRights(descriptors) => descriptors,
        _ => Vec::new(),
    });
    // SAFETY: the kernel has just created these descriptors, so nothing else owns them.
    Ok(rights.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect())
}

async fn collect_stderr_tail(mut stderr: pipe::Receiver, tail_buffer: &Mutex<Vec<u8>>) {
    let mut chunk = [0; 4096];
    while let Ok(byte_count @ 1..) = stderr.read(&mut chunk).await {
        let Ok(mut tail_buffer) = tail_buffer.lock() else { return };
        tail_buffer.extend_from_slice(&chunk[..byte_count]);
        let excess_bytes = tail_buffer.len().saturating_sub(MAX_STDERR_BYTES);
        tail_buffer.drain(..excess_bytes);
    }
}
