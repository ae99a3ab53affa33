//! Copies a clone's working tree from the sandbox to `github.clone_dir`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use crate::config::Limits;
use crate::model::notice::GitHubNotice;
use crate::sandbox::SandboxTmpfs;

/// The minimum size charged for an entry, including an empty file or directory.
const MIN_ENTRY_BYTES: u64 = 4096;

/// Exports the clone, and returns a notice with its location or the cause of the failure.
/// `output_directory` is named after the commit, so an existing one is left unchanged.
pub fn export_clone(
    tmpfs: &SandboxTmpfs,
    output_directory: &Path,
    max_megabytes: u64,
) -> GitHubNotice {
    let copy_result = if output_directory.is_dir() {
        Ok(())
    } else {
        copy_worktree(tmpfs, output_directory, max_megabytes)
    };
    match copy_result.map_err(|cause| cause.kind()) {
        Err(ErrorKind::FileTooLarge) => GitHubNotice::CloneTooLarge { max_megabytes },
        Err(cause) if !output_directory.is_dir() => GitHubNotice::CloneNotWritten(cause),
        _ => GitHubNotice::CloneSaved { directory: output_directory.into() },
    }
}

/// Copies only regular files and directories. Skips `.git`, whose config and hooks can run code.
fn copy_worktree(
    tmpfs: &SandboxTmpfs,
    output_directory: &Path,
    max_megabytes: u64,
) -> io::Result<()> {
    let parent = output_directory.parent().unwrap_or(output_directory);
    fs::create_dir_all(parent)?;
    let staging_directory = tempfile::tempdir_in(parent)?;
    let (mut remaining_bytes, mut pending_directories) =
        (Limits::megabytes_to_bytes(max_megabytes), vec![PathBuf::new()]);
    while let Some(relative_directory) = pending_directories.pop() {
        let directory_handle = tmpfs.open(Path::new("clone").join(&relative_directory))?;
        for entry in fs::read_dir(format!("/proc/self/fd/{}", directory_handle.as_raw_fd()))? {
            let entry = entry?;
            let (path, metadata) = (relative_directory.join(entry.file_name()), entry.metadata()?);
            if entry.file_name().eq_ignore_ascii_case(".git") {
                continue;
            }
            remaining_bytes = remaining_bytes
                .checked_sub(metadata.len().max(MIN_ENTRY_BYTES))
                .ok_or(ErrorKind::FileTooLarge)?;
            if metadata.is_dir() {
                fs::create_dir(staging_directory.path().join(&path))?;
                pending_directories.push(path);
            } else if metadata.is_file() {
                let mut file = tmpfs.open(Path::new("clone").join(&path))?.take(metadata.len());
                io::copy(&mut file, &mut File::create_new(staging_directory.path().join(&path))?)?;
            }
        }
    }
    fs::rename(staging_directory.path(), output_directory)
}
