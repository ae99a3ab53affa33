//! Creates, monitors and destroys a sandbox around one of a fixed set of programs.
//!
//! A sandbox has three processes. The *launcher* is this binary, re-executed so that the
//! multi-threaded runtime is never forked; it creates the namespaces. *Init* is PID 1 inside them:
//! it builds the root file system and exits when the parent's end of the control socket closes,
//! upon which the kernel kills all other processes. The *sandboxed process* applies Landlock and
//! seccomp to itself and then runs the program.

mod handle;
mod init;
mod landlock;
mod launcher;
mod nss;
mod observation;
mod pyinstaller;
mod rootfs;
mod run;
mod seccomp;
pub mod self_test;
mod setup;
mod spec;
mod sys;
mod tmpfs;

pub use handle::{
    IsolationReport, Sandbox, SandboxStreams, is_landlock_error, wait_for_all_sandboxes,
};
pub use launcher::run_launcher_if_requested;
pub use nss::NSS_UNAVAILABLE;
pub use pyinstaller::PyInstallerArchive;
pub use run::{SandboxOutput, run_program};
pub use spec::{
    HOME_DIRECTORY, PROXY_ADDRESS, SandboxProgram, SandboxSpec, WorkerEntryPoints,
    apparmor_restricts_namespaces, find_program, is_browser_name,
};
pub use tmpfs::SandboxTmpfs;
