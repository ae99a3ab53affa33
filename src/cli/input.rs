//! Reads input files and standard input, and classifies arguments as URLs or paths.

use std::path::{Path, PathBuf};

use url::Url;

use super::path;
use crate::config::Limits;
use crate::reader::{FetchTarget, read_local_input};
use crate::{Error, ErrorCode, Result};

/// None of these is a top-level domain, so a name that ends in one is a file.
const FILE_EXTENSIONS: &[&str] = &[
    "html", "htm", "xhtml", "mhtml", "mht", "svg", "pdf", "txt", "json", "xml", "csv", "png",
    "jpg", "jpeg",
];

/// Returns `path`, or `None` if it is absent or `-`, which both mean standard input.
pub fn get_file_path(path: Option<&Path>) -> Option<&Path> {
    path.filter(|path| *path != Path::new("-"))
}

/// Decodes the input as UTF-8, or as UTF-16 after a byte order mark. Invalid bytes become U+FFFD,
/// and the error that is returned with the text names the first line that has any.
pub fn read_text(path: Option<&Path>, limits: &Limits) -> Result<(String, Option<Error>)> {
    let bytes = read_local_input(get_file_path(path), limits)?.bytes;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    // NUL is valid UTF-8, but occurs only in binary data and in UTF-16 or UTF-32.
    let is_invalid =
        |character| character == '\0' || is_malformed && character == char::REPLACEMENT_CHARACTER;
    let error = text.lines().position(|line| line.contains(is_invalid)).map(|index| {
        let message = format!(
            "line {} is not valid {} text; convert the input, as with `iconv -f ENCODING -t UTF-8`",
            index + 1,
            encoding.name()
        );
        Error::new(ErrorCode::UnsupportedContent, message)
    });
    Ok((text.into_owned(), error))
}

/// Parses the `arguments` of `fetch`. A list on standard input can contain only URLs, so that its
/// author cannot select local files.
pub fn parse_targets(arguments: &[String], limits: &Limits) -> Result<Vec<FetchTarget>> {
    let mut targets = Vec::new();
    for argument in arguments {
        if argument != "-" {
            targets.push(
                parse_file_argument(argument)
                    .map_or(FetchTarget::Url(argument.clone()), FetchTarget::File),
            );
            continue;
        }
        // Invalid bytes fail the URL that contains them, and are harmless in a title or comment.
        let (list, _) = read_text(None, limits)?;
        let lines = list.split(['\n', '\r']).map(str::trim);
        let urls = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        targets.extend(urls.map(|url| FetchTarget::Url(url.into())));
    }
    Ok(targets)
}

/// Returns the path if `argument` names a file or looks like one, so that a mistyped file name is
/// reported as a missing file and not sent to DNS.
fn parse_file_argument(argument: &str) -> Option<PathBuf> {
    // An unreachable Windows path goes to the URL parser, which names the cause.
    let (path, unquoted) = (path::resolve_path(argument)?, path::strip_quotes(argument));
    let is_windows_path = unquoted.starts_with(r"\\") || path::has_drive_letter(unquoted);
    if is_windows_path || path.metadata().is_ok_and(|metadata| !metadata.is_dir()) {
        return Some(path);
    }
    if let Ok(url) = Url::parse(unquoted) {
        return (url.scheme() == "file").then_some(path);
    }
    let first_segment = unquoted.split(['/', '?', '#']).next().unwrap_or_default();
    let has_file_extension = |name: &str| {
        let extension = name.rsplit_once('.').unwrap_or_default().1;
        FILE_EXTENSIONS
            .iter()
            .any(|known_extension| known_extension.eq_ignore_ascii_case(extension))
    };
    let is_path = unquoted.starts_with(['/', '.', '~']) && !unquoted.starts_with("//")
        || has_file_extension(first_segment)
        || !first_segment.contains('.') && Path::new(first_segment).is_dir();
    is_path.then_some(path)
}
