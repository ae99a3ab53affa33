//! Parses tool arguments leniently, accepting the variants that models write.

use rmcp::model::{JsonObject, Tool};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Error, ErrorCode, Result};

/// The limit on a call's arguments: far above any real call, and small enough to search for
/// canaries without delay.
const MAX_ARGUMENT_BYTES: usize = 128 * 1024;

pub(super) struct ToolArguments(JsonObject);

impl ToolArguments {
    /// Removes blank values from `arguments`, then checks their size and names. A model that must
    /// supply every argument writes `null`, `""` or `[]` for those it omits.
    pub fn new(tool: &Tool, mut arguments: JsonObject) -> Result<Self> {
        arguments.retain(|_, value| !is_blank(value));
        let actions =
            arguments.get_mut("actions").and_then(Value::as_array_mut).into_iter().flatten();
        for action in actions.filter_map(Value::as_object_mut) {
            let is_fill = action.get("type").is_some_and(|kind| kind == "fill");
            // Two blank values are significant: `value` clears a field, and `key` " " is the space
            // bar.
            action.retain(|name, value| {
                !is_blank(value) || is_fill && name == "value" || name == "key" && value == " "
            });
        }
        if arguments.values().map(|value| value.to_string().len()).sum::<usize>()
            > MAX_ARGUMENT_BYTES
        {
            let message =
                format!("the arguments are over {MAX_ARGUMENT_BYTES} bytes; shorten them");
            return Err(Error::new(ErrorCode::TooLarge, message));
        }
        let known_names = tool.input_schema["properties"].as_object().into_iter().flatten();
        let known_names: Vec<&str> = known_names.map(|(name, _)| name.as_str()).collect();
        if let Some(name) = arguments.keys().find(|name| !known_names.contains(&name.as_str())) {
            let (tool, known_names) = (&tool.name, known_names.join(", "));
            return Err(create_argument_error(format!(
                "{tool} has no argument `{name:.100}`; it takes {known_names}"
            )));
        }
        Ok(Self(arguments))
    }

    /// Deserializes the arguments into `T`, all of whose fields must have defaults.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        let mut arguments = self.0;
        for (name, value) in &mut arguments {
            coerce_argument::<T>(name, value)?;
        }
        T::deserialize(arguments).map_err(|cause| create_argument_error(cause.to_string()))
    }
}

/// Converts `value` to a form that the field `name` of `T` accepts. Numbers, booleans and arrays are
/// also parsed from a string, and enum values match in any letter case.
fn coerce_argument<T: DeserializeOwned>(name: &str, value: &mut Value) -> Result<()> {
    let deserialize = |value: &Value| T::deserialize(json!({ name: value }));
    let Err(cause) = deserialize(value) else { return Ok(()) };
    let text = value.as_str().map_or_else(|| value.to_string(), |string| string.trim().into());
    let candidates = [
        serde_json::from_str(&text).ok().filter(|parsed: &Value| !parsed.is_null()),
        Some(Value::from(text.to_lowercase())),
        Some(json!([value])),
    ];
    *value = candidates
        .into_iter()
        .flatten()
        .find(|candidate| deserialize(candidate).is_ok())
        .ok_or_else(|| create_argument_error(format!("`{name}`: {:.500}", cause.to_string())))?;
    Ok(())
}

/// Returns the distinct values of a singular and a plural argument, such as `url` and `urls`. Fails
/// unless there are from 1 to `max_count` of them.
pub(super) fn merge_singular_and_plural(
    (singular_name, singular_value): (&str, &Option<String>),
    (plural_name, plural_values): (&str, &[String]),
    max_count: usize,
) -> Result<Vec<String>> {
    let mut values = Vec::new();
    for value in singular_value.iter().chain(plural_values) {
        if !values.contains(value) {
            values.push(value.clone());
        }
        if values.len() > max_count {
            return Err(create_argument_error(format!(
                "`{plural_name}` takes at most {max_count}; use several calls"
            )));
        }
    }
    if values.is_empty() {
        return Err(create_argument_error(format!(
            "pass `{singular_name}`, or a list as `{plural_name}`"
        )));
    }
    Ok(values)
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        value => value.is_null(),
    }
}

pub(super) fn create_argument_error(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidArgument, message)
}
