//! Finds the browser's executable, resolving wrapper scripts.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::config::PageConfig;
use crate::sandbox::{find_program, is_browser_name};
use crate::{Error, ErrorCode, Result};

/// Headless shells come first, since they start in less than half the time.
const BROWSER_NAMES: &[&str] = &[
    "chromium-headless-shell",
    "chrome-headless-shell",
    "/usr/lib64/chromium-browser/headless_shell",
    "chromium",
    "chromium-browser",
    "google-chrome-stable",
    "google-chrome",
    "/opt/google/chrome/chrome",
];

/// The directories in which distributions install the binary behind their wrapper script.
const INSTALL_DIRECTORIES: &[&str] =
    &["/usr/lib/chromium", "/usr/lib64/chromium", "/usr/lib64/chromium-browser"];

const WINDOWS_BROWSER_NAMES: &[&str] =
    &["chrome.exe", "/mnt/c/Program Files/Google/Chrome/Application/chrome.exe"];

/// Nix nests wrapper scripts.
const MAX_WRAPPER_DEPTH: u8 = 3;

/// Puppeteer's `chrome/linux-VERSION/chrome-linux64/chrome` is the deepest layout.
const MAX_CACHE_DEPTH: u8 = 3;

/// Returns the binary that `page.browser` names, or else the preferred installed one.
pub fn find_browser(page: &PageConfig) -> Result<PathBuf> {
    let result = match &page.browser {
        Some(configured_path) => {
            resolve_binary(configured_path, MAX_WRAPPER_DEPTH).ok_or_else(|| {
                let description = describe_unsupported_browser(configured_path)
                    .unwrap_or("no Chromium or Chrome binary");
                format!(
                    "`page.browser` is {}, which is {description}; correct or remove that setting",
                    configured_path.display()
                )
            })
        }
        None => {
            (BROWSER_NAMES.iter().find_map(|name| resolve_binary(name.as_ref(), MAX_WRAPPER_DEPTH)))
                .or_else(find_downloaded_browser)
                .ok_or_else(format_not_found_message)
        }
    };
    result
        .and_then(reject_if_exposing_home)
        .map_err(|message| Error::new(ErrorCode::SandboxUnavailable, message))
}

fn format_not_found_message() -> String {
    let unsupported = BROWSER_NAMES
        .iter()
        .chain(WINDOWS_BROWSER_NAMES)
        .find_map(|name| describe_unsupported_browser(name.as_ref()));
    format!(
        "no Chromium was found{}; install it (Debian: `apt install chromium-headless-shell`) \
         or set `page.browser`",
        unsupported.map(|description| format!(" except {description}")).unwrap_or_default()
    )
}

/// Rejects a `browser` whose directory contains the home directory, since the sandbox mounts it.
fn reject_if_exposing_home(browser: PathBuf) -> std::result::Result<PathBuf, String> {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    match browser.parent().zip(home) {
        Some((directory, home)) if home.starts_with(directory) => Err(format!(
            "the browser {} would expose your home directory to its sandbox; move it to a directory of its own",
            browser.display()
        )),
        _ => Ok(browser),
    }
}

/// Wrapper scripts are parsed, never executed, since they would run outside the sandbox.
fn resolve_binary(name: &Path, depth: u8) -> Option<PathBuf> {
    let program = find_program(name).filter(|program| !program.starts_with("/snap"))?;
    let text = read_file_prefix(&program);
    if !text.starts_with("#!") {
        return (text.starts_with("\x7fELF") && is_browser_name(&program)).then_some(program);
    }
    let depth = depth.checked_sub(1)?;
    let exec_lines = text.lines().filter(|line| line.trim_start().starts_with("exec "));
    let exec_paths = exec_lines.flat_map(|line| line.split([' ', '\t', '"', '\'']));
    let exec_paths = exec_paths.filter(|word| word.starts_with('/')).map(PathBuf::from);
    let install_paths = INSTALL_DIRECTORIES
        .iter()
        .filter_map(|home| Some(Path::new(home).join(program.file_stem()?)));
    let mut candidates = exec_paths.chain([program.with_file_name("chrome")]).chain(install_paths);
    candidates.find_map(|path| resolve_binary(&path, depth))
}

/// Returns a description of the browser `name` if it cannot run in the sandbox.
fn describe_unsupported_browser(name: &Path) -> Option<&'static str> {
    let program = find_program(name)?;
    let text = read_file_prefix(&program);
    if text.starts_with("MZ") {
        return Some("a Windows Chrome, which cannot run in the sandbox");
    }
    let is_snap =
        program.ends_with("snap") || program.starts_with("/snap") || text.contains("/snap/");
    is_snap.then_some("a Snap, which cannot run in the sandbox")
}

fn read_file_prefix(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(32 << 10).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Returns the newest build that Playwright, Puppeteer or the user unpacked.
fn find_downloaded_browser() -> Option<PathBuf> {
    let get_absolute_path =
        |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = get_absolute_path("XDG_CACHE_HOME")
        .or_else(|| Some(get_absolute_path("HOME")?.join(".cache")));
    let caches = ["ms-playwright", "puppeteer"].map(|name| Some(cache.as_ref()?.join(name)));
    let directories =
        [get_absolute_path("PLAYWRIGHT_BROWSERS_PATH")].into_iter().chain(caches).flatten();
    directories.chain(["/opt".into()]).find_map(|directory| {
        let is_chrome = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().contains("chrom"))
        };
        let builds = list_directory(&directory).filter(is_chrome);
        let browsers = builds.flat_map(|build| list_browsers(&build, MAX_CACHE_DEPTH));
        browsers.max_by_key(|path| get_version_key(path))
    })
}

fn list_directory(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn list_browsers(directory: &Path, depth: u8) -> Vec<PathBuf> {
    let search_entry = |path: PathBuf| match depth {
        2.. if path.is_dir() => list_browsers(&path, depth - 1),
        _ if is_browser_name(&path) => resolve_binary(&path, 0).into_iter().collect(),
        _ => Vec::new(),
    };
    list_directory(directory).flat_map(search_entry).collect()
}

/// Returns a sort key: the numbers in `path`, then whether it is a headless shell.
fn get_version_key(path: &Path) -> (Vec<u64>, bool) {
    let path = path.to_string_lossy();
    let numbers = path.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse);
    (numbers.collect(), path.ends_with("shell"))
}
