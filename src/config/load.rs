//! Loads and merges the layers of settings.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use toml::{Table, Value};

use super::{Profile, build_settings_error, validate};
use crate::Result;

const BUILT_IN_PROFILES: &[(&str, &str)] = &[
    ("default", include_str!("../../profiles/default.toml")),
    ("strict", include_str!("../../profiles/strict.toml")),
    ("offline", include_str!("../../profiles/offline.toml")),
];

impl Profile {
    /// Merges the defaults, the user's config file, the profile or file `name_or_file`, and the
    /// `section.key=value` `overrides`. Later layers win, except that `deny_domains` is appended
    /// to.
    pub fn load(name_or_file: Option<&str>, overrides: &[String]) -> Result<Self> {
        Self::load_with_user_file(Self::get_user_config_path().as_deref(), name_or_file, overrides)
    }

    /// Like [`load`](Self::load), with `user_file` instead of the user's config file.
    pub fn load_with_user_file(
        user_file: Option<&Path>,
        name_or_file: Option<&str>,
        overrides: &[String],
    ) -> Result<Self> {
        let mut merged = Table::new();
        // A dangling symlink counts as a file, so that settings are never silently ignored.
        if let Some(file) = user_file.filter(|file| !is_absent(file)) {
            merge_layer(&mut merged, read_config_file(file)?);
        }
        if let Some(profile_name) = name_or_file {
            merge_layer(&mut merged, read_named_profile(profile_name.trim())?);
        }
        for assignment in overrides {
            let layer = parse_override(assignment)
                .map_err(|cause| build_settings_error(format!("--set: {cause}")));
            merge_layer(&mut merged, layer?);
        }
        let profile = deserialize_profile(&merged).map_err(build_settings_error)?;
        validate::validate_profile(&profile)?;
        Ok(profile)
    }

    /// Returns the path of the user's config file. It is always absolute, so that the working
    /// directory cannot supply settings.
    pub fn get_user_config_path() -> Option<PathBuf> {
        let xdg_directory = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let default_directory = env::home_dir().map(|home| home.join(".config"));
        let directory = [xdg_directory, default_directory]
            .into_iter()
            .flatten()
            .find(|directory| directory.is_absolute())?;
        Some(directory.join("fumehood/config.toml"))
    }
}

fn is_absent(file: &Path) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound};
    file.symlink_metadata().is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

fn read_named_profile(profile_name: &str) -> Result<Table> {
    let file = expand_home(Path::new(profile_name));
    match BUILT_IN_PROFILES.iter().find(|(name, _)| name.eq_ignore_ascii_case(profile_name)) {
        Some((_, text)) => parse_layer(text).map_err(build_settings_error),
        None if is_absent(&file) => Err(build_settings_error(format!(
            "there is no profile or file {profile_name:?}; use default, strict, offline or a TOML file"
        ))),
        None => read_config_file(&file),
    }
}

fn read_config_file(file: &Path) -> Result<Table> {
    let build_file_error =
        |cause: String| build_settings_error(format!("{}: {cause}", file.display()));
    let bytes = fs::read(file).map_err(|error| build_file_error(error.to_string()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(build_file_error("the file is not valid UTF-8; save it as UTF-8".into()));
    }
    let mut layer = parse_layer(&text).map_err(build_file_error)?;
    resolve_relative_paths(&mut layer, file.parent().unwrap_or(file));
    Ok(layer)
}

/// Parses and validates `text`. An error has the line number but not the line, which may contain a
/// password.
fn parse_layer(text: &str) -> std::result::Result<Table, String> {
    let layer = text.parse().map_err(|error: toml::de::Error| {
        let preceding_bytes = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line_number = 1 + preceding_bytes.filter(|&byte| byte == b'\n').count();
        format!("line {line_number} is not valid TOML: {}", error.message())
    })?;
    deserialize_profile(&layer)?;
    Ok(layer)
}

/// Parses `section.key=value`. The value is tried as TOML, then as a string, then as a
/// comma-separated list.
fn parse_override(assignment: &str) -> std::result::Result<Table, String> {
    let (key, text) = assignment.split_once('=').ok_or("write section.key=value")?;
    let text = text.trim();
    let build_layer = |value: Value| {
        let mut layer = match key.trim().split_once('.') {
            Some((section, key)) => build_table(section, build_table(key, value).into()),
            None => build_table(key.trim(), value),
        };
        resolve_relative_paths(&mut layer, Path::new(""));
        deserialize_profile(&layer).map(|_| layer)
    };
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    let toml_value = text.parse::<Value>().ok();
    let is_toml = toml_value.is_some();
    build_layer(toml_value.unwrap_or_else(|| text.into())).or_else(|first_error| {
        build_layer(text.into()).or_else(|_| build_layer(items.collect::<Vec<_>>().into())).map_err(
            // Report the error of the attempt that passed the type check; it is more specific.
            |last_error| {
                let is_list_setting = build_layer(Value::Array(Vec::new())).is_ok();
                if is_toml || !is_list_setting { first_error } else { last_error }
            },
        )
    })
}

fn build_table(key: &str, value: Value) -> Table {
    Table::from_iter([(key.to_owned(), value)])
}

fn deserialize_profile(layer: &Table) -> std::result::Result<Profile, String> {
    validate::validate_keys(layer)?;
    validate::validate_numbers(layer)?;
    layer.clone().try_into().map_err(|error| error.to_string().trim().replace('\n', " "))
}

/// Makes the paths in `layer` absolute: expands `~/`, and resolves relative paths against
/// `base_directory`.
fn resolve_relative_paths(layer: &mut Table, base_directory: &Path) {
    for (key, value) in layer.iter_mut().filter_map(|(_, keys)| keys.as_table_mut()).flatten() {
        let Value::String(path) = value else { continue };
        let is_path = matches!(key.rsplit('_').next(), Some("file" | "dir"))
            // A program's bare name is looked up on the PATH.
            || matches!(key.rsplit('_').next(), Some("browser" | "tesseract" | "path"))
                && path.contains('/');
        if !is_path || path.is_empty() {
            continue;
        }
        if let Ok(absolute_path) =
            std::path::absolute(base_directory.join(expand_home(Path::new(path))))
        {
            *path = absolute_path.to_string_lossy().into_owned();
        }
    }
}

/// Replaces a leading `~` component of `path` with the home directory.
pub fn expand_home(path: &Path) -> PathBuf {
    let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
    expanded.unwrap_or_else(|| path.into())
}

fn merge_layer(base: &mut Table, overlay: Table) {
    for (key, value) in overlay {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(overlay)) => merge_layer(base, overlay),
            (Some(Value::Array(base)), Value::Array(overlay)) if key == "deny_domains" => {
                base.extend(overlay);
            }
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
