//! Writes results to standard output or files, and progress and errors to standard error.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

use super::CliExitStatus;
use crate::reader::{build_error_json, to_single_line};
use crate::{Error, ErrorCode, Result};

/// The exit status that a shell reports for a process killed by SIGPIPE.
const SIGPIPE_EXIT_STATUS: i32 = 128 + libc::SIGPIPE;

/// Prints `text` and a newline. On a broken pipe the process exits, which ends every sandbox.
pub fn print_line(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
            std::process::exit(SIGPIPE_EXIT_STATUS)
        }
        write_result => {
            write_result.map_err(|cause| create_write_error(Path::new("standard output"), cause))
        }
    }
}

/// Prints `value` on one line, escaping the terminal control characters that JSON allows unescaped.
pub fn print_json(value: &Value) -> Result<()> {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                text += &format!("\\u{:04x}", character as u32);
            }
            _ => text.push(character),
        }
    }
    print_line(&text)
}

/// Prints `text` to standard error.
pub fn print_diagnostic(text: &str) {
    // A write error on standard error cannot be reported anywhere.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Reports `error` for `subject`, or for the whole command if `subject` is `None`.
pub fn report_error(subject: Option<&str>, error: &Error, as_json: bool) -> Result<CliExitStatus> {
    let prefix = subject.map(|subject| format!("{subject:.200}: ")).unwrap_or_default();
    print_diagnostic(&to_single_line(&format!(
        "fumehood: {prefix}{error} [{}]",
        error.code.to_name()
    )));
    if as_json {
        print_json(
            &subject.map_or_else(|| json!({"error": error}), |url| build_error_json(url, error)),
        )?;
    }
    Ok(CliExitStatus::from_error(error))
}

pub fn write_file(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    std::fs::write(path, bytes).map_err(|cause| create_write_error(path, cause))
}

/// Fails if the parent directory of `path` is missing, so that a typo is found before any work.
pub fn check_parent_directory(path: &Path) -> Result<()> {
    let directory = std::path::absolute(path).map(|path| path.with_file_name("."));
    directory.and_then(std::fs::metadata).map(drop).map_err(|cause| create_write_error(path, cause))
}

pub fn create_write_error(path: &Path, cause: io::Error) -> Error {
    let remedy = "check that its directory exists and has free space";
    Error::new(ErrorCode::Io, format!("cannot write {}: {cause}; {remedy}", path.display()))
        .with_source(cause)
}

/// Returns a progress bar for `page_count` pages, visible only on a terminal and for several pages.
pub fn create_progress_bar(page_count: usize) -> ProgressBar {
    let progress_bar =
        if page_count > 1 { ProgressBar::new(page_count as u64) } else { ProgressBar::hidden() };
    if !progress_bar.is_hidden() {
        let style = ProgressStyle::with_template("{spinner} {bar:30} {pos}/{len} pages, {elapsed}");
        progress_bar.set_style(style.expect("the template is valid"));
        progress_bar.enable_steady_tick(Duration::from_millis(120));
    }
    progress_bar.with_finish(ProgressFinish::AndClear)
}

/// Returns the JSON string that `value` serializes to.
pub fn to_serialized_name(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}
