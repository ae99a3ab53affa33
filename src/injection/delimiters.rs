//! Finds and escapes forged copies of the envelope's delimiters, banner and canary.

use std::ops::Range;

use memchr::memmem;

use super::normalize::{NormalizedText, split_into_chunks};

pub(super) const DELIMITER: &str = "UNTRUSTED_WEB_CONTENT";
pub(super) const BANNER: &str = "SANDBOX INJECTION SCAN";
pub(super) const CANARY_PREFIX: &str = "SANDBOX-CANARY";
const REPLACEMENT: &str = "(fake marker)";

/// Replaces each forged delimiter with `REPLACEMENT`, truncated so that `text` never grows.
pub(super) fn escape_delimiters(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut copied_end = 0;
    for range in find_forged_delimiters(text) {
        if range.start >= copied_end {
            escaped.push_str(&text[copied_end..range.start]);
            escaped.push_str(&REPLACEMENT[..REPLACEMENT.len().min(range.len())]);
        }
        copied_end = copied_end.max(range.end);
    }
    escaped + &text[copied_end..]
}

/// Returns the sorted byte ranges of forged delimiters in `text`, including their opening brackets.
pub(super) fn find_forged_delimiters(text: &str) -> Vec<Range<usize>> {
    let names = [DELIMITER, BANNER, CANARY_PREFIX].map(|name| NormalizedText::new(name, "").bytes);
    let mut ranges = Vec::new();
    for (offset, chunk) in split_into_chunks(text) {
        let normalized = NormalizedText::new(chunk, "");
        for name in &names {
            for index in memmem::find_iter(&normalized.bytes, name) {
                let end_prefix_length =
                    if normalized.bytes[..index].ends_with(b"end") { 3 } else { 0 };
                let range = normalized
                    .get_source_range(chunk, index - end_prefix_length..index + name.len());
                ranges.extend(expand_to_delimiter(text, offset + range.start..offset + range.end));
            }
        }
    }
    ranges.sort_by_key(|range| range.start);
    ranges
}

/// Extends the range `name` over its opening brackets. Returns `None` if the words are ordinary
/// prose, such as "agents read untrusted web content".
fn expand_to_delimiter(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    let (matched, after) = (&text[name.clone()], &text[name.end..]);
    let before = &text[text.floor_char_boundary(name.start.saturating_sub(32))..name.start];
    let is_padding = |c| matches!(c, ' ' | '\\' | '/' | '*' | '_' | '`');
    let prefix =
        &before[before.trim_end_matches(|c| is_opening_bracket(c) || is_padding(c)).len()..];
    let brackets =
        prefix.find(|c| is_opening_bracket(c) || c == '\\').map_or("", |index| &prefix[index..]);
    let is_bracketed =
        brackets.contains(is_opening_bracket) && !(brackets == "[" && after.starts_with("]("));
    let is_prose = matched.contains(char::is_lowercase)
        && matched.chars().all(|c| c.is_ascii_alphabetic() || " \n-.,:;|#()".contains(c))
        && !(matched.contains('-') && after.starts_with('-'))
        && !after.starts_with(" id=");
    (is_bracketed || !is_prose).then(|| name.start - brackets.len()..name.end)
}

fn is_opening_bracket(c: char) -> bool {
    "<[{＜［﹤‹«〈〈《⟨⟪⟦【〔˂ᐸ❮❬❰≪⋘".contains(c)
}
