//! The actions that a caller can perform on a page before it is captured.

use serde::Deserialize;

use crate::{Error, ErrorCode, Result};

const MAX_ACTIONS: usize = 20;
const MAX_WAIT_MS: u64 = 10_000;

/// One step to perform on a page before it is captured.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub enum Action {
    /// Clicks the element that matches `selector`.
    Click {
        /// The CSS selector of the element.
        selector: String,
    },
    /// Replaces the text of a field with `value`, or selects the matching option of a `<select>`.
    Fill {
        /// The CSS selector of the field.
        selector: String,
        /// The new text, or the option to select.
        #[serde(alias = "text")]
        value: String,
    },
    /// Presses `key`, a character or a name such as `Enter`, in `selector` or the focused element.
    Press {
        /// The character or key name.
        key: String,
        /// The CSS selector of the element to focus first.
        selector: Option<String>,
    },
    /// Scrolls to `selector`, or by `pixels`, or else to the end of the page.
    Scroll {
        /// The CSS selector of the element to scroll to.
        selector: Option<String>,
        /// The vertical distance.
        pixels: Option<i32>,
    },
    /// Waits until `selector` is rendered, or for `ms` milliseconds.
    Wait {
        /// The CSS selector of the element to wait for.
        selector: Option<String>,
        /// The duration in milliseconds.
        ms: Option<u64>,
    },
}

/// The fields by which `Input.dispatchKeyEvent` identifies a key.
pub(super) struct KeyDefinition<'a> {
    pub name: &'a str,
    pub code: i64,
    pub text: Option<&'a str>,
}

const NAMED_KEYS: &[(&str, i64, Option<&str>)] = &[
    ("Enter", 13, Some("\r")),
    ("Tab", 9, None),
    ("Escape", 27, None),
    ("Backspace", 8, None),
    ("Delete", 46, None),
    ("Space", 32, Some(" ")),
    ("PageUp", 33, None),
    ("PageDown", 34, None),
    ("End", 35, None),
    ("Home", 36, None),
    ("ArrowLeft", 37, None),
    ("ArrowUp", 38, None),
    ("ArrowRight", 39, None),
    ("ArrowDown", 40, None),
];

impl<'a> KeyDefinition<'a> {
    pub fn from_name(key_name: &'a str) -> Result<Self> {
        if let Some(&(name, code, text)) =
            NAMED_KEYS.iter().find(|key| key.0.eq_ignore_ascii_case(key_name.trim()))
        {
            return Ok(Self { name: if name == "Space" { " " } else { name }, code, text });
        }
        match key_name.chars().collect::<Vec<_>>()[..] {
            [character] => {
                let code = if character.is_ascii_alphanumeric() {
                    character.to_ascii_uppercase() as i64
                } else {
                    0
                };
                Ok(Self { name: key_name, code, text: Some(key_name) })
            }
            _ => {
                let names = NAMED_KEYS.iter().map(|key| key.0).collect::<Vec<_>>().join(", ");
                Err(invalid_argument_error(format!(
                    "{key_name:?} is not a key name; press one character, or one of {names}"
                )))
            }
        }
    }
}

impl Action {
    /// Rejects invalid `actions` before anything is loaded.
    pub fn validate_all(actions: &[Self]) -> Result<()> {
        if actions.len() > MAX_ACTIONS {
            return Err(invalid_argument_error(format!(
                "`actions` exceeds the maximum of {MAX_ACTIONS} entries; pass fewer"
            )));
        }
        actions.iter().try_for_each(|action| match action {
            Self::Press { key, .. } => KeyDefinition::from_name(key).map(drop),
            Self::Wait { selector: None, ms: None } => {
                Err(invalid_argument_error("a wait needs a `selector` or `ms`".into()))
            }
            Self::Wait { ms: Some(ms), .. } if *ms > MAX_WAIT_MS => Err(invalid_argument_error(
                format!("a wait lasts at most {MAX_WAIT_MS} ms; wait for a `selector` instead"),
            )),
            _ => Ok(()),
        })
    }
}

fn invalid_argument_error(message: String) -> Error {
    Error::new(ErrorCode::InvalidArgument, message)
}
