//! The specification of a sandbox: its program, files, network access and limits.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::limits::Limits;

/// The mount point of the writable tmpfs, which is also the home and working directory.
pub const HOME_DIRECTORY: &str = "/home/cell";

/// The address of the egress proxy inside a sandbox with network access.
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 3128);

const BROWSER_NAMES: &[&str] = &[
    "chromium-headless-shell",
    "chrome-headless-shell",
    "headless_shell",
    "chromium",
    "chromium-browser",
    "chrome",
];

/// Flags with which Chromium would run another program, or disable its own sandbox.
const FORBIDDEN_FLAGS: &[&str] = &["cmd-prefix", "launcher", "subprocess-path", "sandbox="];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum SandboxProgram {
    /// Chromium, the only program that may create namespaces. Its input and output are descriptors
    /// 3 and 4.
    Browser(PathBuf),
    /// git, yt-dlp, ffmpeg, tesseract or certutil.
    Tool(PathBuf),
    /// A tool that is a PyInstaller one-file executable. It runs from a read-only unpacked copy.
    OneFileTool(PathBuf),
    /// The built-in worker that imports the DER certificates named in `args` into an NSS database.
    NssWorker,
    /// The built-in PDF parser.
    PdfWorker,
    /// The built-in isolation self-test, for `doctor` and the tests.
    SelfTest,
}

/// The `main` functions of the workers that other modules implement. Each runs in the sandboxed
/// process, after Landlock and seccomp are applied, and returns the exit code.
#[derive(Debug, Clone, Copy)]
pub struct WorkerEntryPoints {
    /// Runs as [`SandboxProgram::PdfWorker`].
    pub pdf: fn() -> i32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub program: SandboxProgram,
    pub args: Vec<String>,
    /// Variables in addition to the fixed environment. Must be empty for a browser.
    pub env: Vec<(String, String)>,
    /// Whether the egress proxy listens at [`PROXY_ADDRESS`].
    pub has_network: bool,
    /// Host files and directories to mount read-only at their host paths, in addition to the system
    /// paths.
    pub read_only_paths: Vec<PathBuf>,
    /// Small files to create under [`HOME_DIRECTORY`] before the program starts.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub limits: Limits,
}

impl SandboxSpec {
    pub fn new(program: SandboxProgram, limits: &Limits) -> Self {
        Self {
            program,
            args: Vec::new(),
            env: Vec::new(),
            has_network: false,
            read_only_paths: Vec::new(),
            files: Vec::new(),
            limits: limits.clone(),
        }
    }

    /// Any local user can send a spec to the launcher. If AppArmor grants user namespaces only to
    /// this binary, this validation keeps other code from obtaining that permission.
    pub(super) fn validate(&self) -> Result<(), String> {
        let SandboxProgram::Browser(path) = &self.program else { return Ok(()) };
        if !is_browser_name(path) {
            return Err(format!(
                "{} is not Chromium or Chrome; set `page.browser` to one of {}",
                path.display(),
                BROWSER_NAMES.join(", ")
            ));
        }
        let is_forbidden = |arg: &String| {
            let flag = format!("{}=", arg.split('=').next().unwrap_or_default());
            FORBIDDEN_FLAGS.iter().any(|pattern| flag.contains(pattern))
        };
        if self.args.iter().any(is_forbidden) || !self.env.is_empty() {
            return Err("the browser spec has a forbidden flag or environment variable".into());
        }
        // A user who can replace this binary has the permission anyway.
        let requires_root_owner = apparmor_restricts_namespaces()
            && !nix::unistd::geteuid().is_root()
            && std::env::current_exe().is_ok_and(|executable| is_root_controlled(&executable));
        if requires_root_owner && !is_root_controlled(path) {
            return Err(format!(
                "AppArmor restricts user namespaces here, so the browser must be owned by root, \
                 and {} is not; install the distribution's Chromium or Google Chrome",
                path.display()
            ));
        }
        Ok(())
    }
}

/// Whether the file name of `path` is accepted for [`SandboxProgram::Browser`].
pub fn is_browser_name(path: &Path) -> bool {
    BROWSER_NAMES.iter().any(|name| path.ends_with(name))
}

fn is_root_controlled(path: &Path) -> bool {
    let is_protected =
        |metadata: std::fs::Metadata| metadata.uid() == 0 && metadata.mode() & 0o002 == 0;
    path.ancestors().all(|ancestor| ancestor.metadata().is_ok_and(is_protected))
}

/// Whether an unprivileged user namespace gets no capabilities, as on Ubuntu 24.04.
pub fn apparmor_restricts_namespaces() -> bool {
    std::fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|setting| setting.starts_with(b"1"))
}

/// Returns the canonical path of the executable `name`. Relative entries of `PATH` are skipped.
pub fn find_program(name: impl AsRef<Path>) -> Option<PathBuf> {
    let name = name.as_ref();
    let resolve_executable = |path: PathBuf| {
        let metadata = path.metadata().ok()?;
        (metadata.is_file() && metadata.mode() & 0o111 != 0).then(|| path.canonicalize().ok())?
    };
    if name.components().count() > 1 {
        return resolve_executable(name.into());
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .filter(|directory| directory.is_absolute())
        .chain(["/usr/local/bin".into(), "/usr/bin".into()])
        .find_map(|directory| resolve_executable(directory.join(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn validate_browser_spec(path: &str, flag: &str) -> Result<(), String> {
        let mut spec = SandboxSpec::new(SandboxProgram::Browser(path.into()), &Limits::default());
        spec.args.push(flag.into());
        spec.validate()
    }

    #[test]
    fn browser_spec_accepts_only_chromium_with_safe_flags() {
        let path = "/usr/lib/chromium/chromium-headless-shell";
        assert_eq!(validate_browser_spec(path, "--no-unsandboxed-zygote"), Ok(()));
        assert!(validate_browser_spec("/bin/sh", "-c").unwrap_err().contains("not Chromium"));
        for flag in ["--no-sandbox", "--renderer-cmd-prefix=/bin/sh", "--gpu-launcher=/bin/sh"] {
            assert!(
                validate_browser_spec(path, flag).unwrap_err().contains("forbidden flag"),
                "{flag}"
            );
        }
    }
}
