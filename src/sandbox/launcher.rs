//! The launcher process: reads a [`SandboxSpec`], creates the namespaces, and waits for init.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering;

use nix::sched::CloneFlags;
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, getegid, geteuid, setsid};

use super::setup::{
    IS_LAUNCHER_REGISTERED, LAUNCHER_ARGUMENT, SANDBOX_USER_ID, SetupContext, SetupResult,
    redirect_stdio_to_null, report_result, to_exit_code,
};
use super::spec::{SandboxSpec, WorkerEntryPoints, apparmor_restricts_namespaces};
use super::{init, observation, sys};

/// The host user and group ID of the sandboxed process when root starts the sandbox.
const NOBODY_ID: u32 = 65534;

/// Call this first in `main`, before any thread starts. A sandbox is created by re-executing the
/// running binary; in that process this function runs the launcher and never returns.
pub fn run_launcher_if_requested(workers: WorkerEntryPoints) {
    if std::env::args_os().nth(1).is_none_or(|first_argument| first_argument != LAUNCHER_ARGUMENT) {
        return IS_LAUNCHER_REGISTERED.store(true, Ordering::Relaxed);
    }
    std::process::exit(report_result(run_launcher(workers)));
}

fn run_launcher(workers: WorkerEntryPoints) -> SetupResult<i32> {
    // SAFETY: nothing in this process has opened a descriptor yet.
    unsafe { sys::close_descriptors_from(3) }.context("close inherited descriptors")?;
    setsid().context("create a session")?;
    let control_socket =
        std::io::stderr().as_fd().try_clone_to_owned().context("duplicate the control socket")?;
    let mut line = String::new();
    BufReader::new(UnixStream::from(control_socket))
        .read_line(&mut line)
        .context("read the sandbox spec")?;
    let spec: SandboxSpec = serde_json::from_str(&line).context("read the sandbox spec")?;
    spec.validate()?;

    let should_drop_root = geteuid().is_root() && is_id_mapped(NOBODY_ID);
    let (mut ready_reader, mut ready_writer) = std::io::pipe().context("create a pipe")?;
    let namespaces = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWCGROUP;
    // SAFETY: this process has one thread.
    let child_pid = unsafe { sys::fork_into_namespaces(namespaces) }.map_err(|cause| {
        format!("cannot create namespaces: {cause}; user namespaces are disabled or denied here")
    })?;
    let Some(pid) = child_pid else {
        drop(ready_writer);
        ready_reader.read_exact(&mut [0]).context("wait for the ID maps")?;
        drop(ready_reader);
        return init::run_init(&spec, workers, should_drop_root).map_err(append_apparmor_hint);
    };
    if let Err(error) = write_id_maps(pid, should_drop_root).and_then(|()| report_namespaces(pid)) {
        let _ = nix::sys::signal::kill(pid, nix::sys::signal::SIGKILL);
        return Err(append_apparmor_hint(error));
    }
    ready_writer.write_all(&[0]).context("signal the init process")?;
    redirect_stdio_to_null()?;
    Ok(to_exit_code(waitpid(pid, None).context("wait for the init process")?))
}

/// Fails if `init_pid` shares a namespace with the launcher. Otherwise sends the parent `1`, or `0`
/// if the namespaces cannot be observed. The parent cannot read them once init is non-dumpable.
fn report_namespaces(init_pid: Pid) -> SetupResult {
    let report = match observation::list_shared_namespaces(init_pid.as_raw().cast_unsigned()) {
        Some(names) if names.is_empty() => b"1",
        Some(names) => return Err(format!("these namespaces are shared: {}", names.join(", "))),
        None => b"0",
    };
    std::io::stderr().write_all(report).context("report the namespaces")
}

/// Writes the ID maps of `pid`. Root keeps its own ID in the namespace, so that init can mount a
/// program from under `/root`; init drops that ID before the program starts.
fn write_id_maps(pid: Pid, should_drop_root: bool) -> SetupResult {
    let write_proc_file = |file: &str, text: &str| {
        fs::write(format!("/proc/{pid}/{file}"), text).context(format_args!("write {file}"))
    };
    let format_id_map = |host_id: u32| match should_drop_root {
        true => format!("0 {host_id} 1\n{SANDBOX_USER_ID} {NOBODY_ID} 1"),
        false => format!("{SANDBOX_USER_ID} {host_id} 1"),
    };
    if !should_drop_root {
        write_proc_file("setgroups", "deny")?;
    }
    write_proc_file("uid_map", &format_id_map(geteuid().as_raw()))?;
    write_proc_file("gid_map", &format_id_map(getegid().as_raw()))
}

/// Whether this user namespace maps `id`. It does not if it maps only its root, which is an
/// unprivileged user on the host.
fn is_id_mapped(id: u32) -> bool {
    let uid_map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    uid_map.lines().any(|line| {
        let fields: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
        matches!(fields[..], [first_id, _, count] if (first_id..first_id + count).contains(&id.into()))
    })
}

fn append_apparmor_hint(error: String) -> String {
    if !apparmor_restricts_namespaces() {
        return error;
    }
    format!("{error}; AppArmor restricts user namespaces here")
}
