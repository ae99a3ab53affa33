//! Escapes untrusted text for the HTML files that fumehood writes.

use crate::reader::strip_unsafe_characters;

/// Escapes `text` for element content or a double-quoted attribute. Sanitizing removes
/// control and invisible characters.
pub fn escape_markup(text: &str) -> String {
    let text = strip_unsafe_characters(text);
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
