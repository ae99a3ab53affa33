//! `fumehood scan`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Deserialize;
use serde_json::json;

use super::{CliExitStatus, CommonArgs, input, output};
use crate::config::Limits;
use crate::reader::{ScanResult, build_read_error, sanitize_and_scan};
use crate::{Error, ErrorCode, Result};

#[derive(Debug, Args)]
pub struct ScanArgs {
    /// The text file; if omitted, standard input
    #[arg(value_parser = super::path::create_parser())]
    file: Option<PathBuf>,
    /// Read one {"text": ...} per line, and print one verdict per line
    #[arg(long)]
    jsonl: bool,
    /// Exit with status 5 if the scan flags anything
    #[arg(long)]
    fail_on_injection: bool,
}

#[derive(Deserialize)]
struct ScanInputLine {
    text: String,
}

pub fn run(args: &ScanArgs, common: &CommonArgs) -> Result<CliExitStatus> {
    let limits = common.load_profile()?.limits;
    if args.jsonl {
        return scan_lines(args, &limits);
    }
    let (text, decoding_error) = input::read_text(args.file.as_deref(), &limits)?;
    let scan = sanitize_and_scan(&text);
    if let Some(error) = decoding_error {
        let complete_text = text.trim_end().strip_suffix(char::REPLACEMENT_CHARACTER);
        let is_only_truncated =
            complete_text.is_some_and(|text| !text.contains(['\0', char::REPLACEMENT_CHARACTER]));
        // Undecodable bytes were not scanned, so the input cannot be reported as clean.
        if !scan.triggered && !is_only_truncated {
            return Err(error);
        }
        output::print_diagnostic(&format!("fumehood: warning: {error}"));
    }
    if common.json {
        output::print_json(&json!(scan))
    } else {
        output::print_line(&format_summary(&scan))
    }?;
    Ok(CliExitStatus::from_flagged(args.fail_on_injection && scan.triggered))
}

fn format_summary(scan: &ScanResult) -> String {
    let verdict = if scan.triggered { "Flagged" } else { "Not flagged" };
    let mut text = format!("{verdict} (score {:.2})", scan.score);
    for finding in &scan.findings {
        let excerpt = finding.excerpt.as_deref().unwrap_or("(in invisible characters)");
        text += &format!(
            "\n  {:<6} {}: {excerpt}",
            output::to_serialized_name(finding.severity),
            finding.id
        );
    }
    text
}

/// Scans each line as it arrives. An invalid line yields an error line, so that output lines still
/// correspond to input lines.
fn scan_lines(args: &ScanArgs, limits: &Limits) -> Result<CliExitStatus> {
    let path = input::get_file_path(args.file.as_deref());
    let to_read_error =
        |cause| build_read_error(path.unwrap_or(Path::new("standard input")), cause);
    let mut lines: Box<dyn BufRead> = match path {
        Some(path) => Box::new(BufReader::new(File::open(path).map_err(to_read_error)?)),
        None => Box::new(io::stdin().lock()),
    };
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = lines.fill_buf().map_err(to_read_error)? {
        return Err(Error::new(
            ErrorCode::InvalidArgument,
            "the input is UTF-16; convert it to UTF-8",
        ));
    }
    let (mut status, max_bytes) =
        (CliExitStatus::Success, Limits::megabytes_to_bytes(limits.document_mb));
    for line_number in 1_u64.. {
        let mut line = Vec::new();
        match lines.by_ref().take(max_bytes).read_until(b'\n', &mut line).map_err(to_read_error)? {
            0 => break,
            length if length as u64 == max_bytes => {
                let message = format!(
                    "line {line_number} reaches the limit of {max_bytes} bytes; raise `limits.document_mb`"
                );
                return Err(Error::new(ErrorCode::TooLarge, message));
            }
            _ => {}
        }
        let line = line.trim_prefix("\u{feff}".as_bytes()).trim_ascii();
        if line.is_empty() {
            continue;
        }
        status = status.max(match serde_json::from_slice(line) {
            Ok(ScanInputLine { text }) => {
                let scan = sanitize_and_scan(&text);
                output::print_json(&json!(scan))?;
                CliExitStatus::from_flagged(args.fail_on_injection && scan.triggered)
            }
            Err(_) => {
                let message =
                    format!(r#"line {line_number} is not UTF-8 JSON like {{"text": "..."}}"#);
                output::report_error(None, &Error::new(ErrorCode::InvalidArgument, message), true)?
            }
        });
    }
    Ok(status)
}
