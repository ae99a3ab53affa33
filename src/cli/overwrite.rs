//! Prevents output options from replacing files that fumehood did not write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use clap::Args;
use regex::bytes::Regex;

use super::output;
use crate::{Error, ErrorCode, Result};

const SIGNATURE_BYTES: u64 = 512;

/// A PNG `tEXt` chunk's type and data; in a JPEG, the text of a comment.
const IMAGE_MARKER: &[u8] = b"tEXtSoftware\0fumehood";

/// The PNG signature and the `IHDR` chunk.
const PNG_HEADER_BYTES: usize = 33;

#[derive(Debug, Clone, Copy)]
pub enum OutputKind {
    Report,
    Screenshot,
    Junit,
    Manual,
}

impl OutputKind {
    /// Returns the name for messages, and a pattern that matches the start of fumehood's output.
    fn get_signature(self) -> (&'static str, &'static str) {
        match self {
            Self::Report => (
                "report",
                r#"\A<!doctype html>\n<html lang="en">\n(?:<meta .*\n)+<title>fumehood report: "#,
            ),
            Self::Screenshot => {
                ("screenshot", r"(?s-u)\A(?:\x89PNG|\xff\xd8).*Software\x00fumehood")
            }
            // The second alternative is the format of release 0.1.0.
            Self::Junit => (
                "JUnit file",
                r#"\A<\?xml .*\n<testsuites (?:name="fumehood" |tests="\d+" failures="\d+" errors="0" time="\d+\.\d{3}">\n  <testsuite name=)"#,
            ),
            Self::Manual => ("manual page", r#"(?im)^\.TH "?fumehood"#),
        }
    }
}

#[derive(Debug, Args)]
pub struct OverwriteArgs {
    /// Replace an output file even if fumehood did not write it
    #[arg(long, visible_alias = "force")]
    overwrite: bool,
}

impl OverwriteArgs {
    /// Fails if writing to `path` would destroy anything but earlier output of the same `kind`.
    pub fn check_path(&self, path: &Path, kind: OutputKind) -> Result<()> {
        let has_content = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        if self.overwrite || !has_content {
            return Ok(());
        }
        let mut head = Vec::new();
        File::open(path)
            .and_then(|file| file.take(SIGNATURE_BYTES).read_to_end(&mut head))
            .map_err(|cause| output::create_write_error(path, cause))?;
        let (name, pattern) = kind.get_signature();
        if Regex::new(pattern).expect("the pattern is valid").is_match(&head) {
            return Ok(());
        }
        let message = format!(
            "{} exists and is not a fumehood {name}; choose another output path, or add --overwrite",
            path.display()
        );
        Err(Error::new(ErrorCode::InvalidArgument, message))
    }

    /// Writes `bytes` to `path`, if [`check_path`](Self::check_path) allows it.
    pub fn save_file(&self, path: &Path, kind: OutputKind, bytes: &[u8]) -> Result<()> {
        self.check_path(path, kind)?;
        match kind {
            OutputKind::Screenshot => output::write_file(path, add_image_marker(bytes)),
            _ => output::write_file(path, bytes),
        }
    }
}

/// Returns the PNG or JPEG `image` with [`IMAGE_MARKER`] in its metadata.
fn add_image_marker(image: &[u8]) -> Vec<u8> {
    let text = &IMAGE_MARKER[4..];
    let (offset, segment) = match *image {
        [0xff, 0xd8, _, marker, high, low, ..] => {
            // A JFIF or Exif segment must stay first.
            let has_header = matches!(marker, 0xe0 | 0xe1);
            let offset =
                if has_header { 4 + usize::from(u16::from_be_bytes([high, low])) } else { 2 };
            (offset, [&[0xff, 0xfe, 0, text.len() as u8 + 2], text].concat())
        }
        _ => {
            let mut checksum = flate2::Crc::new();
            checksum.update(IMAGE_MARKER);
            let length = (text.len() as u32).to_be_bytes();
            (PNG_HEADER_BYTES, [&length, IMAGE_MARKER, &checksum.sum().to_be_bytes()].concat())
        }
    };
    let (header, rest) = image.split_at(offset.min(image.len()));
    [header, &segment, rest].concat()
}
