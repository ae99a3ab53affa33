//! The constants, error reporting and exit codes that the parent, the launcher and init share.

use std::fmt::Display;
use std::fs;
use std::io::Write;
use std::sync::atomic::AtomicBool;

use nix::sys::wait::WaitStatus;

/// The sandbox's exit code when it exceeds its memory limit.
pub(super) const OUT_OF_MEMORY_EXIT_CODE: i32 = 251;

/// The command-line argument that runs this binary as the launcher.
pub(super) const LAUNCHER_ARGUMENT: &str = "__cell";

/// The user and group ID inside a sandbox. Chromium's sandbox rejects uid 0.
pub(super) const SANDBOX_USER_ID: u32 = 1000;

/// Set once `main` has called [`super::run_launcher_if_requested`].
pub(super) static IS_LAUNCHER_REGISTERED: AtomicBool = AtomicBool::new(false);

/// The result of a setup step. The error names the step and the cause.
pub(super) type SetupResult<T = ()> = Result<T, String>;

pub(super) trait SetupContext<T> {
    fn context(self, step: impl Display) -> SetupResult<T>;
}

impl<T, E: Display> SetupContext<T> for Result<T, E> {
    fn context(self, step: impl Display) -> SetupResult<T> {
        self.map_err(|cause| format!("cannot {step}: {cause}"))
    }
}

/// Returns the exit code in `result`, or writes its error to standard error, which is the control
/// socket until the program starts.
pub(super) fn report_result(result: SetupResult<i32>) -> i32 {
    result.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "!{error}");
        127
    })
}

/// Redirects standard input and output to `/dev/null`, so that the caller sees the pipes close when
/// the program closes them.
pub(super) fn redirect_stdio_to_null() -> SetupResult {
    let dev_null =
        fs::File::options().read(true).write(true).open("/dev/null").context("open /dev/null")?;
    nix::unistd::dup2_stdin(&dev_null)
        .and(nix::unistd::dup2_stdout(&dev_null))
        .context("redirect standard streams")
}

pub(super) fn to_exit_code(status: WaitStatus) -> i32 {
    match status {
        WaitStatus::Exited(_, code) => code,
        WaitStatus::Signaled(_, signal, _) => 128 + signal as i32,
        _ => 127,
    }
}
