//! Resolves pasted paths: quoted, with `~`, as `file:` URLs, or in Windows form under WSL.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use url::Url;

use crate::config::expand_home;

const WSL_MOUNT_ROOT: &str = "/mnt";

/// Returns the parser for arguments that name a file or directory.
pub fn create_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path.to_str() {
        Some(argument) => resolve_path(argument).ok_or(
            "this Windows path has no equivalent here; put it in quotes, or convert it with `wslpath`",
        ),
        None => Ok(path),
    })
}

/// Returns the path that `argument` names, or `None` for a Windows path that is not reachable.
pub fn resolve_path(argument: &str) -> Option<PathBuf> {
    if Path::new(argument).exists() {
        return Some(argument.into());
    }
    let text = strip_quotes(argument);
    if let Some(url) = Url::parse(text).ok().filter(|url| url.scheme() == "file") {
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        return match url.host_str() {
            Some(host) => convert_windows_path(&format!("//{host}{path}")),
            None if has_drive_letter(&path[1..]) => convert_windows_path(&path[1..]),
            None => url.to_file_path().ok(),
        };
    }
    if has_drive_letter(text) || text.starts_with(r"\\") {
        return convert_windows_path(&text.replace('\\', "/"));
    }
    let with_slashes = expand_home(Path::new(&text.replace('\\', "/")));
    Some(if with_slashes.exists() { with_slashes } else { expand_home(Path::new(text)) })
}

/// Removes white space, and the quotes that Explorer's "Copy as path" and terminals add.
pub fn strip_quotes(argument: &str) -> &str {
    let text = argument
        .trim_matches(|character: char| character.is_whitespace() || character == '\u{202a}');
    let strip_quote_pair = |quote| text.strip_circumfix(quote, quote);
    strip_quote_pair('"').or_else(|| strip_quote_pair('\'')).unwrap_or(text)
}

pub fn has_drive_letter(text: &str) -> bool {
    matches!(text.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// Converts `C:/a` to `/mnt/c/a`, and `//wsl.localhost/Debian/a` to `/a`.
fn convert_windows_path(path: &str) -> Option<PathBuf> {
    if let Some(share) = path.strip_prefix("//") {
        let [host, distribution, rest] = *share.splitn(3, '/').collect::<Vec<_>>() else {
            return None;
        };
        let is_wsl = ["wsl$", "wsl.localhost"].iter().any(|name| name.eq_ignore_ascii_case(host));
        let is_current = std::env::var("WSL_DISTRO_NAME")
            .is_ok_and(|name| name.eq_ignore_ascii_case(distribution));
        return (is_wsl && is_current).then(|| Path::new("/").join(rest));
    }
    let (drive, rest) = path.split_once(":/").filter(|(drive, _)| drive.len() == 1)?;
    let mount_point = Path::new(WSL_MOUNT_ROOT).join(drive.to_ascii_lowercase());
    mount_point.is_dir().then(|| mount_point.join(rest.trim_start_matches('/')))
}
