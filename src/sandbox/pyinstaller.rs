//! Converts a PyInstaller one-file executable, such as `yt-dlp_linux`, to the one-directory layout.
//!
//! Such a program extracts its shared libraries to `TMPDIR` and loads them from there, but no mount
//! in a sandbox is both writable and executable. So they are extracted while the root is built, to
//! a mount that is read-only before the program starts. The format is `CArchive` in PyInstaller.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use flate2::read::ZlibDecoder;

const MAGIC: &[u8] = b"MEI\x0c\x0b\x0a\x0b\x0e";

/// The magic; the archive's length, the table's offset and length; Python's version and library.
const COOKIE_BYTES: usize = 88;
/// The entry's length; the data's offset, stored length and full length; a compression flag; a type.
const ENTRY_HEADER_BYTES: usize = 18;
/// The cookie is followed only by ELF section headers and symbol tables.
const MAX_TRAILER_BYTES: u64 = 1 << 20;

const BINARY: u8 = b'b';
const DATA: u8 = b'x';
const ZIP_FILE: u8 = b'Z';
const SYMLINK: u8 = b'n';
const OPTION: u8 = b'o';

pub struct PyInstallerArchive {
    file: File,
    start_offset: u64,
    cookie: Vec<u8>,
    entries: Vec<ArchiveEntry>,
}

/// The bytes of one entry of the table of contents; longer than `ENTRY_HEADER_BYTES`.
struct ArchiveEntry(Vec<u8>);

impl ArchiveEntry {
    fn get_type(&self) -> u8 {
        self.0[ENTRY_HEADER_BYTES - 1]
    }

    fn get_name(&self) -> &[u8] {
        strip_padding(&self.0[ENTRY_HEADER_BYTES..])
    }

    /// The bootloader runs in one-file mode if there is any such entry.
    fn is_extracted(&self) -> bool {
        [BINARY, DATA, ZIP_FILE, SYMLINK].contains(&self.get_type())
    }
}

impl PyInstallerArchive {
    /// Returns `None` unless `path` is a readable PyInstaller executable.
    pub fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let file_length = file.metadata().ok()?.len();
        let read_range = |offset: u64, length: u64| {
            let mut bytes = vec![0; length.min(file_length) as usize];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let trailer_offset = file_length.saturating_sub(MAX_TRAILER_BYTES);
        let trailer = read_range(trailer_offset, MAX_TRAILER_BYTES)?;
        let cookie_index = memchr::memmem::rfind(&trailer, MAGIC)?;
        let cookie = trailer.get(cookie_index..cookie_index + COOKIE_BYTES)?.to_vec();
        let end_offset = trailer_offset + (cookie_index + COOKIE_BYTES) as u64;
        let start_offset = end_offset.checked_sub(read_u32(&cookie, 8)?)?;
        let table = read_range(start_offset + read_u32(&cookie, 12)?, read_u32(&cookie, 16)?)?;
        let (mut entries, mut remainder) = (Vec::new(), &table[..]);
        while !remainder.is_empty() {
            let (entry, next) = remainder.split_at_checked(read_u32(remainder, 0)? as usize)?;
            entries.push((entry.len() > ENTRY_HEADER_BYTES).then(|| ArchiveEntry(entry.to_vec()))?);
            remainder = next;
        }
        Some(Self { file, start_offset, cookie, entries })
    }

    pub fn is_one_file(&self) -> bool {
        self.entries.iter().any(ArchiveEntry::is_extracted)
    }

    /// Returns the directory beside `executable` from which the one-directory layout loads its
    /// files, or `None` if it loads them from the directory of `executable` itself.
    pub fn get_contents_directory(&self, executable: &Path) -> Option<PathBuf> {
        let mut options = self.entries.iter().filter(|entry| entry.get_type() == OPTION);
        let name =
            options.find_map(|entry| entry.get_name().strip_prefix(b"pyi-contents-directory "))?;
        join_beneath(executable.parent()?, name).ok()
    }

    /// Writes the one-directory form of the program: `executable`, and its files beside it.
    pub(super) fn unpack_to(&self, executable: &Path) -> io::Result<()> {
        self.write_executable(executable)?;
        let directory =
            self.get_contents_directory(executable).unwrap_or(executable.with_file_name(""));
        let mut symlinks = Vec::new();
        for entry in self.entries.iter().filter(|entry| entry.is_extracted()) {
            let path = join_beneath(&directory, entry.get_name())?;
            fs::create_dir_all(path.parent().unwrap_or(&directory))?;
            let mut data = self.open_data(entry)?;
            if entry.get_type() == SYMLINK {
                let mut target = Vec::new();
                data.take(libc::PATH_MAX as u64).read_to_end(&mut target)?;
                symlinks.push((target, path));
            } else {
                io::copy(&mut data, &mut create_executable_file(&path)?)?;
            }
        }
        // Symlinks come last, so that no entry is written through one.
        (symlinks.iter())
            .try_for_each(|(target, path)| symlink(OsStr::from_bytes(strip_padding(target)), path))
    }

    /// Copies the executable and appends a table of contents without the extracted entries. The
    /// bootloader uses the last cookie in the file.
    fn write_executable(&self, path: &Path) -> io::Result<()> {
        let (mut source, mut output) = (&self.file, create_executable_file(path)?);
        source.rewind()?;
        let table_offset = io::copy(&mut source, &mut output)? - self.start_offset;
        let embedded = self.entries.iter().filter(|entry| !entry.is_extracted());
        let table: Vec<u8> = embedded.flat_map(|entry| &entry.0).copied().collect();
        let table_length = table.len() as u64;
        output.write_all(&table)?;
        output.write_all(MAGIC)?;
        for field in [table_offset + table_length + COOKIE_BYTES as u64, table_offset, table_length]
        {
            output.write_all(&u32::try_from(field).map_err(io::Error::other)?.to_be_bytes())?;
        }
        output.write_all(&self.cookie[20..])
    }

    fn open_data(&self, entry: &ArchiveEntry) -> io::Result<Box<dyn Read + '_>> {
        let [offset, stored_length] = [4, 8].map(|index| read_u32(&entry.0, index).unwrap_or(0));
        let mut file = &self.file;
        file.seek(SeekFrom::Start(self.start_offset + offset))?;
        let (stored, is_compressed) = (file.take(stored_length), entry.0[16] == 1);
        Ok(if is_compressed { Box::new(ZlibDecoder::new(stored)) } else { Box::new(stored) })
    }
}

fn create_executable_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o755).open(path)
}

/// Joins `name` to `directory`, unless the result could be outside it.
fn join_beneath(directory: &Path, name: &[u8]) -> io::Result<PathBuf> {
    let name = Path::new(OsStr::from_bytes(name));
    let is_normal = |component| matches!(component, Component::Normal(_));
    if name.as_os_str().is_empty() || !name.components().all(is_normal) {
        return Err(io::Error::other("an entry's path is outside the program's directory"));
    }
    Ok(directory.join(name))
}

fn read_u32(bytes: &[u8], index: usize) -> Option<u64> {
    Some(u32::from_be_bytes(*bytes.get(index..)?.first_chunk()?).into())
}

fn strip_padding(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Unpacks an archive of `(type, name, data)` entries to `directory/program`.
    fn unpack_entries(directory: &Path, entries: &[(u8, &str, &str)]) -> io::Result<()> {
        let encode = |fields: &[usize]| -> Vec<u8> {
            fields.iter().flat_map(|&field| (field as u32).to_be_bytes()).collect()
        };
        let (mut data, mut table) = (Vec::new(), Vec::new());
        for &(entry_type, name, content) in entries {
            let entry_length = ENTRY_HEADER_BYTES + name.len() + 1;
            table.extend(encode(&[entry_length, data.len(), content.len(), content.len()]));
            table.extend([&[0, entry_type], name.as_bytes(), &[0]].concat());
            data.extend(content.as_bytes());
        }
        let lengths = encode(&[data.len() + table.len() + COOKIE_BYTES, data.len(), table.len()]);
        let source = directory.join("source");
        fs::write(&source, [b"bootloader", &data[..], &table, MAGIC, &lengths, &[0; 68]].concat())?;
        fs::create_dir(directory.join("program"))?;
        PyInstallerArchive::open(&source).unwrap().unpack_to(&directory.join("program/main"))
    }

    #[test]
    fn unpack_writes_files_and_symlinks_beside_a_one_directory_executable() {
        let directory = tempfile::tempdir().unwrap();
        let entries = [(SYMLINK, "link", "lib/a.so\0"), (BINARY, "lib/a.so", "code")];
        unpack_entries(directory.path(), &entries).unwrap();
        assert_eq!(fs::read(directory.path().join("program/link")).unwrap(), b"code");
        let converted = PyInstallerArchive::open(&directory.path().join("program/main")).unwrap();
        assert!(!converted.is_one_file());
    }

    #[test]
    fn unpack_rejects_entries_outside_the_output_directory() {
        for entries in [
            &[(DATA, "../outside", "text")][..],
            &[(SYMLINK, "up", "..\0"), (DATA, "up/outside", "text")],
            &[(SYMLINK, "up", "..\0"), (SYMLINK, "up/outside", "target\0")],
        ] {
            let directory = tempfile::tempdir().unwrap();
            assert!(unpack_entries(directory.path(), entries).is_err(), "{entries:?}");
            assert!(directory.path().join("outside").symlink_metadata().is_err(), "{entries:?}");
        }
    }
}
