//! Validates what the types do not enforce: key names and value ranges.

use serde_json::Value;
use toml::Table;

use super::services::list_endpoint_names;
use super::{Profile, build_settings_error};
use crate::Result;

/// The minimum and maximum of a numeric setting, by key suffix. The first match wins.
const NUMBER_RANGES: &[(&str, f64, f64)] = &[
    ("limits.parallel", 1.0, 256.0),
    ("limits.url_bytes", 64.0, 65_000.0),
    ("limits.redirects", 0.0, 100.0),
    ("limits.image_px", 100.0, 16_000.0),
    ("limits.cell_tasks", 16.0, 1e6),
    ("limits.nodes", 1.0, 1e8),
    ("limits.pdf_pages", 1.0, 1e6),
    ("mcp.queue", 1.0, 1e6),
    ("mcp.call_seconds", 0.001, 86_400.0),
    ("mcp.spares", 0.0, 64.0),
    ("audit.file_mb", 1.0, 1e6),
    ("audit.files", 1.0, 100.0),
    ("page.width", 200.0, 10_000.0),
    ("page.height", 200.0, 10_000.0),
    ("page.scroll_rounds", 0.0, 1_000.0),
    ("github.tree_depth", 1.0, 20.0),
    ("crawl.max_pages", 1.0, 1e6),
    ("crawl.model_pages", 1.0, 1e6),
    ("hosted.timeout_seconds", 0.001, 86_400.0),
    ("page_seconds", 0.001, 86_400.0),
    ("pdf_seconds", 0.001, 86_400.0),
    ("youtube_seconds", 0.001, 86_400.0),
    ("clone_seconds", 0.001, 86_400.0),
    ("_seconds", 0.0, 1e8),
    ("_mb", 0.0, 1e6),
    ("", 0.0, 1e12),
];

/// Returns every setting of `profile` as a `section.key` and its value.
fn flatten_settings(profile: &Profile) -> Vec<(String, Value)> {
    let Ok(Value::Object(sections)) = serde_json::to_value(profile) else { return Vec::new() };
    let mut settings = Vec::new();
    for (section, keys) in sections {
        let Value::Object(keys) = keys else { continue };
        settings.extend(keys.into_iter().map(|(key, value)| (format!("{section}.{key}"), value)));
    }
    settings
}

/// Rejects an unknown key in `layer`, and suggests the closest known key.
pub(super) fn validate_keys(layer: &Table) -> std::result::Result<(), String> {
    let known_keys: Vec<String> =
        (flatten_settings(&Profile::default()).into_iter().map(|(key, _)| key))
            .chain(list_endpoint_names().map(|name| format!("endpoints.{name}")))
            .collect();
    let mut input_keys = layer.iter().flat_map(|(section, keys)| match keys.as_table() {
        Some(keys) => keys.keys().map(|key| format!("{section}.{key}")).collect(),
        None => vec![section.clone()],
    });
    match input_keys.find(|key| !known_keys.contains(key)) {
        Some(key) => Err(format!(
            "unknown key {key:?}; did you mean `{}`?",
            find_closest_key(&key, &known_keys)
        )),
        None => Ok(()),
    }
}

/// Weights the last component double, so that a key in the wrong section still matches.
fn find_closest_key<'a>(input_key: &str, known_keys: &'a [String]) -> &'a str {
    fn get_last_component(key: &str) -> &str {
        key.rsplit('.').next().unwrap_or(key)
    }
    let input_key = input_key.to_lowercase();
    let compute_similarity = |key: &str| {
        2.0 * strsim::jaro_winkler(get_last_component(&input_key), get_last_component(key))
            + strsim::jaro_winkler(&input_key, key)
    };
    known_keys
        .iter()
        .max_by(|a, b| compute_similarity(a).total_cmp(&compute_similarity(b)))
        .map_or("", String::as_str)
}

/// Rejects an out-of-range number. It checks the TOML, which still represents `nan` and `inf`.
pub(super) fn validate_numbers(layer: &Table) -> std::result::Result<(), String> {
    for (section, keys) in layer {
        for (key, value) in keys.as_table().into_iter().flatten() {
            let number = value.as_float().or(value.as_integer().map(|integer| integer as f64));
            let key = format!("{section}.{key}");
            let range = NUMBER_RANGES.iter().find(|(suffix, ..)| key.ends_with(suffix));
            let (Some(number), Some(&(_, min, max))) = (number, range) else { continue };
            // A cache size may be 0, but a size limit of 0 would reject every request.
            let min = if section == "limits" && key.ends_with("_mb") { 1.0 } else { min };
            if !(min..=max).contains(&number) {
                return Err(format!("`{key}` must be from {min} to {max}, not {number}"));
            }
        }
    }
    Ok(())
}

/// Runs the checks that need all layers to be merged.
pub(super) fn validate_profile(profile: &Profile) -> Result<()> {
    if let Some(file) = profile.network.ca_file.as_ref().filter(|file| !file.is_file()) {
        return Err(build_settings_error(format!(
            "`network.ca_file`: there is no file {}",
            file.display()
        )));
    }
    profile.search.validate()?;
    profile.endpoints.validate()
}
