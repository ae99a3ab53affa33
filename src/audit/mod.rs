//! The audit log: JSON Lines, shared by every fumehood process of one user.

mod record;

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::config::{AuditConfig, Limits};
use crate::{Error, ErrorCode, Result};

pub use record::{AuditEvent, AuditRecord};

const FILE_MODE: u32 = 0o600;
/// Bounds the wait for the lock, so that a suspended writer cannot block all other writers.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

pub struct AuditLog {
    directory: PathBuf,
    max_file_bytes: u64,
    max_rotated_files: usize,
}

impl AuditLog {
    pub fn new(settings: &AuditConfig) -> Result<Self> {
        let message = "the audit log has no directory; set XDG_STATE_HOME or `audit.dir`";
        let directory =
            settings.get_directory().ok_or_else(|| Error::new(ErrorCode::Io, message))?;
        Ok(Self {
            directory,
            max_file_bytes: Limits::megabytes_to_bytes(settings.file_mb),
            max_rotated_files: settings.rotated_file_count,
        })
    }

    /// Returns the path of the log file at `rotation_index`. The current file has index 0.
    pub fn get_path(&self, rotation_index: usize) -> PathBuf {
        self.directory.join(if rotation_index == 0 {
            "audit.jsonl".into()
        } else {
            format!("audit.{rotation_index}.jsonl")
        })
    }

    /// Appends `records`, with query values, canaries and `keys` redacted.
    pub fn append_records(&self, records: Vec<AuditRecord>, keys: &[String]) -> Result<()> {
        let format_line =
            |record: AuditRecord| format!("{}\n", serde_json::json!(record.into_redacted(keys)));
        let lines: String = records.into_iter().map(format_line).collect();
        self.write_lines(&lines).map_err(|cause| self.build_io_error("written", cause))
    }

    /// Returns every record, oldest first. `None` represents a corrupt line or another format
    /// version.
    pub fn read_records(&self) -> Result<impl Iterator<Item = Result<Option<AuditRecord>>>> {
        let files = match self.open_all_files() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            files => files.map_err(|cause| self.build_io_error("read", cause))?,
        };
        let lines = files.into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
        let lines =
            lines.filter(|line| !line.as_ref().is_ok_and(|bytes| bytes.trim_ascii().is_empty()));
        Ok(lines.map(|line| match line {
            Ok(line) => Ok(AuditRecord::parse_line(&line)),
            Err(cause) => Err(self.build_io_error("read", cause)),
        }))
    }

    /// Opens the files under the lock, so that a concurrent rotation cannot skip or duplicate one.
    fn open_all_files(&self) -> io::Result<Vec<File>> {
        let _lock = self.lock_directory()?;
        let paths =
            (0..=self.max_rotated_files).rev().map(|rotation_index| self.get_path(rotation_index));
        paths.filter(|path| path.exists()).map(File::open).collect()
    }

    fn write_lines(&self, lines: &str) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let _lock = self.lock_directory()?;
        let get_file_size = || fs::metadata(self.get_path(0)).map_or(0, |file| file.len());
        if get_file_size() > 0 && get_file_size() + lines.len() as u64 > self.max_file_bytes {
            self.rotate_files()?;
        }
        let mut options = OpenOptions::new();
        options.read(true).append(true).create(true).mode(FILE_MODE).custom_flags(libc::O_NOFOLLOW);
        let mut file = options.open(self.get_path(0))?;
        file.set_permissions(Permissions::from_mode(FILE_MODE))?;
        // After a torn write the last line has no newline, and would merge with the next record.
        let mut last_byte = *b"\n";
        file.read_at(&mut last_byte, get_file_size().saturating_sub(1))?;
        file.write_all([if last_byte == *b"\n" { "" } else { "\n" }, lines].concat().as_bytes())
    }

    fn rotate_files(&self) -> io::Result<()> {
        let mut rotation_indexes = (0..self.max_rotated_files)
            .rev()
            .filter(|&rotation_index| self.get_path(rotation_index).exists());
        rotation_indexes.try_for_each(|rotation_index| {
            fs::rename(self.get_path(rotation_index), self.get_path(rotation_index + 1))
        })
    }

    /// Locks the directory, because rotation renames the files.
    fn lock_directory(&self) -> io::Result<File> {
        let (directory, start_time) = (File::open(&self.directory)?, Instant::now());
        loop {
            match directory.try_lock() {
                Err(TryLockError::WouldBlock) if start_time.elapsed() < LOCK_TIMEOUT => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                lock_result => return Ok(lock_result.map(|()| directory)?),
            }
        }
    }

    fn build_io_error(&self, operation: &str, cause: io::Error) -> Error {
        let (path, remedy) =
            (self.get_path(0), "check its directory's owner and free space, or set `audit.dir`");
        let message =
            format!("the audit log {} was not {operation}: {cause}; {remedy}", path.display());
        Error::new(ErrorCode::Io, message).with_source(cause)
    }
}
