//! Access to a sandbox's writable tmpfs from the host.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};

/// The tmpfs exists for as long as this value does, even after its sandbox has exited.
#[derive(Debug)]
pub struct SandboxTmpfs(OwnedFd);

impl SandboxTmpfs {
    pub(super) fn new(directory: OwnedFd) -> Self {
        Self(directory)
    }

    /// Opens the file or directory at `path`, relative to [`super::HOME_DIRECTORY`]. The program
    /// controls every name there, so symlinks and paths that leave the directory are rejected.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        self.open_beneath(OFlag::O_RDONLY, path.as_ref())
    }

    /// Writes `bytes` to the existing file at `path`.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.open_beneath(OFlag::O_WRONLY, path)?.write_all(bytes)
    }

    fn open_beneath(&self, access: OFlag, path: &Path) -> io::Result<File> {
        let open_how = OpenHow::new()
            .flags(access | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)
            .resolve(ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_SYMLINKS);
        Ok(openat2(&self.0, path, open_how)?.into())
    }

    /// Reads the file at `path`, or fails if it is larger than `max_bytes`.
    pub fn read(&self, path: impl AsRef<Path>, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(path)?.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_rejects_paths_outside_the_tmpfs() {
        let parent_directory = tempfile::tempdir().unwrap();
        let home = parent_directory.path().join("home");
        std::fs::create_dir(&home).unwrap();
        std::fs::write(parent_directory.path().join("secret"), "no").unwrap();
        std::fs::write(home.join("result"), "yes").unwrap();
        std::os::unix::fs::symlink(parent_directory.path().join("secret"), home.join("link"))
            .unwrap();
        let tmpfs = SandboxTmpfs::new(File::open(home).unwrap().into());
        assert_eq!(tmpfs.read("result", 3).unwrap(), b"yes");
        assert_eq!(tmpfs.read("result", 2).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
        assert!(tmpfs.read("link", 9).is_err());
        assert!(tmpfs.read("../secret", 9).is_err());
    }
}
