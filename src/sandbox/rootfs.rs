//! Builds the sandbox's root file system from an empty tmpfs.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{chdir, pivot_root};

use super::pyinstaller::PyInstallerArchive;
use super::setup::{SANDBOX_USER_ID, SetupContext, SetupResult};
use super::spec::{HOME_DIRECTORY, SandboxProgram, SandboxSpec};
use super::sys;

/// Not all of `/usr`: containers keep applications, and their secrets, in `/usr/src`.
const LIBRARY_PATHS: &[&str] = &["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache"];
const FONT_PATHS: &[&str] = &[
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "/usr/share/fontconfig",
    "/etc/fonts",
    "/etc/static/fonts",
    "/var/cache/fontconfig",
];
const BROWSER_PATHS: &[&str] = &["/usr/share/chromium", "/usr/share/icu"];
const TOOL_PATHS: &[&str] = &[
    "/bin",
    "/usr/bin",
    "/usr/libexec",
    "/usr/share",
    "/usr/local/bin",
    "/usr/local/lib",
    "/usr/local/libexec",
    "/usr/local/share",
    "/etc/alternatives",
    "/etc/ssl/certs",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/ca-certificates",
];
pub(super) const DEVICE_PATHS: &[&str] = &["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];

/// Inside the home tmpfs, so that one size limit covers both.
pub(super) const TEMP_DIRECTORY: &str = "/home/cell/.tmp";

/// Where the new root is assembled. The mount hides this directory only in the sandbox's namespace.
const STAGING_DIRECTORY: &str = "/tmp";

/// Where a [`SandboxProgram::OneFileTool`] is unpacked.
pub(super) const UNPACKED_EXECUTABLE: &str = "/unpacked/main";

const NONE: Option<&str> = None;

/// Builds the root file system and pivots into it. Returns its read-only paths.
pub(super) fn build_rootfs(spec: &SandboxSpec) -> SetupResult<Vec<PathBuf>> {
    umask(Mode::from_bits_truncate(0o022));
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
        .context("make mounts private")?;
    let mut read_only_paths = list_host_paths(spec);
    // The sources are opened first, since the staging mount may hide them.
    let paths =
        read_only_paths.iter().map(PathBuf::as_path).chain(DEVICE_PATHS.iter().map(Path::new));
    let sources =
        paths.map(|path| Ok((path, MountSource::open(path)?))).collect::<SetupResult<Vec<_>>>()?;
    let archive = match &spec.program {
        SandboxProgram::OneFileTool(path) => {
            Some(PyInstallerArchive::open(path).ok_or_else(|| {
                format!("cannot read {} as a PyInstaller executable", path.display())
            })?)
        }
        _ => None,
    };

    mount_tmpfs(STAGING_DIRECTORY, "mode=755,size=1m")?;
    chdir(STAGING_DIRECTORY).context("enter the new root")?;
    for directory in ["proc", "dev", &HOME_DIRECTORY[1..]] {
        fs::create_dir_all(directory).context("create a directory")?;
    }
    for (path, source) in sources {
        source
            .attach_at(&Path::new(STAGING_DIRECTORY).join(path.strip_prefix("/").unwrap_or(path)))
            .context(format_args!("mount {}", path.display()))?;
    }
    for (target, link) in
        [(TEMP_DIRECTORY, "tmp"), (TEMP_DIRECTORY, "dev/shm"), ("/proc/self/fd", "dev/fd")]
    {
        // Mounting a program from under /tmp has already created that directory.
        if !Path::new(link).exists() {
            symlink(target, link).context("create a symlink")?;
        }
    }
    if let Some(archive) = archive {
        read_only_paths.push(unpack_program(&archive, spec.limits.sandbox_tmpfs_mb)?);
    }
    sys::make_mounts_read_only(c".").context("make the root read-only")?;

    let size_mb = spec.limits.sandbox_tmpfs_mb;
    let options = format!(
        "mode=700,uid={SANDBOX_USER_ID},gid={SANDBOX_USER_ID},size={size_mb}m,nr_inodes=256k"
    );
    mount_tmpfs(&HOME_DIRECTORY[1..], &options)?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "proc", Some("proc"), flags, NONE)
        .context("mount a fresh /proc (a container must not mask parts of its own)")?;

    pivot_root(".", ".").context("change the root")?;
    umount2(".", MntFlags::MNT_DETACH).context("detach the old root")?;
    chdir(HOME_DIRECTORY).context("enter the home directory")?;
    Ok(read_only_paths)
}

/// Unpacks `archive` to a mount that allows execution, and returns the mount's path in the sandbox.
/// The caller must make it read-only.
fn unpack_program(archive: &PyInstallerArchive, max_size_mb: u64) -> SetupResult<PathBuf> {
    let executable = Path::new(&UNPACKED_EXECUTABLE[1..]);
    let directory = executable.parent().unwrap_or(executable);
    fs::create_dir(directory).context("create the program's directory")?;
    let options = format!("mode=755,size={max_size_mb}m");
    mount(Some("tmpfs"), directory, Some("tmpfs"), MsFlags::MS_NODEV, Some(&*options))
        .context("mount a tmpfs")?;
    archive.unpack_to(executable).context(format_args!(
        "unpack the PyInstaller executable within `limits.cell_scratch_mb` = {max_size_mb}"
    ))?;
    Ok(Path::new("/").join(directory))
}

pub(super) fn populate_home_directory(spec: &SandboxSpec) -> SetupResult {
    fs::create_dir(TEMP_DIRECTORY).context("create the temporary directory")?;
    for (path, bytes) in &spec.files {
        let parent_result = path.parent().map_or(Ok(()), fs::create_dir_all);
        parent_result
            .and_then(|()| fs::write(path, bytes))
            .context("write a file for the program")?;
    }
    Ok(())
}

fn list_host_paths(spec: &SandboxSpec) -> Vec<PathBuf> {
    let (system_paths, program_path): (&[&[&str]], _) = match &spec.program {
        SandboxProgram::Browser(path) => {
            (&[LIBRARY_PATHS, FONT_PATHS, BROWSER_PATHS], path.parent())
        }
        SandboxProgram::Tool(path) => {
            (&[LIBRARY_PATHS, FONT_PATHS, TOOL_PATHS], Some(path.as_path()))
        }
        SandboxProgram::OneFileTool(_) => (&[LIBRARY_PATHS, FONT_PATHS, TOOL_PATHS], None),
        SandboxProgram::NssWorker => (&[LIBRARY_PATHS], None),
        SandboxProgram::PdfWorker => (&[FONT_PATHS], None),
        SandboxProgram::SelfTest => (&[LIBRARY_PATHS, FONT_PATHS, BROWSER_PATHS], None),
    };
    let nix_store = Path::new("/nix/store");
    let program_path =
        program_path.map(|path| if path.starts_with(nix_store) { nix_store } else { path });
    let mut paths: Vec<PathBuf> = system_paths.concat().into_iter().map(PathBuf::from).collect();
    paths.extend(
        program_path.map(PathBuf::from).into_iter().chain(spec.read_only_paths.iter().cloned()),
    );
    paths.retain(|path| path.is_absolute() && path.exists());
    paths.sort();
    paths.dedup_by(|descendant, ancestor| descendant.starts_with(ancestor));
    paths
}

enum MountSource {
    /// A top-level symlink, such as `/lib` if it points into `/usr`.
    Symlink(PathBuf),
    Bind(File),
}

impl MountSource {
    fn open(path: &Path) -> SetupResult<Self> {
        match fs::read_link(path) {
            Ok(target) if path.parent() == Some(Path::new("/")) => Ok(Self::Symlink(target)),
            _ => (File::options().read(true).custom_flags(libc::O_PATH).open(path))
                .map(Self::Bind)
                .context(format_args!("open {}", path.display())),
        }
    }

    fn attach_at(self, mount_point: &Path) -> std::io::Result<()> {
        let source = match self {
            Self::Symlink(target) => return symlink(target, mount_point),
            Self::Bind(source) => source,
        };
        if source.metadata()?.is_dir() {
            fs::create_dir_all(mount_point)?;
        } else {
            fs::create_dir_all(mount_point.parent().unwrap_or(mount_point))?;
            File::create(mount_point)?;
        }
        let source = format!("/proc/self/fd/{}", source.as_raw_fd());
        Ok(mount(Some(&*source), mount_point, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
    }
}

fn mount_tmpfs(mount_point: &str, options: &str) -> SetupResult {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("tmpfs"), mount_point, Some("tmpfs"), flags, Some(options)).context("mount a tmpfs")
}
