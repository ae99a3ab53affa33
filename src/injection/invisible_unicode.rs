//! Detects invisible code points and decodes their messages, for the scanner and for reports.

use icu_properties::props::{BinaryProperty, DefaultIgnorableCodePoint, NoncharacterCodePoint};

use crate::model::tree::HiddenText;

/// The `HiddenText::reason` of a decoded message.
pub(super) const HIDDEN_REASON: &str = "unicode";
/// Text editors insert short runs of invisible code points, but none of this length.
const MIN_MESSAGE_CHARS: usize = 8;

/// Decodes the removed `runs`. They are decoded together, because a message may be interleaved with
/// visible text, one code point per letter.
pub(super) fn decode_messages(runs: &[&str]) -> Vec<HiddenText> {
    let mut messages: Vec<String> = Vec::new();
    for decode_byte in [decode_tag, decode_selector] {
        messages.extend(decode_byte_runs(runs, decode_byte));
    }
    let is_other = |c| decode_tag(c).or(decode_selector(c)).is_none();
    let (long_runs, short_runs): (Vec<&str>, Vec<&str>) = runs
        .iter()
        .filter(|run| run.starts_with(is_other))
        .partition(|run| run.chars().nth(MIN_MESSAGE_CHARS - 1).is_some());
    match decode_binary_run(&long_runs.concat()) {
        Some(message) => messages.push(message),
        None => messages.extend(
            long_runs
                .iter()
                .map(|run| decode_binary_run(run).unwrap_or_else(|| format_code_points(run))),
        ),
    }
    messages.extend(decode_binary_run(&short_runs.concat()));
    let to_hidden_text = |text| HiddenText { text, reason: HIDDEN_REASON.into(), rect: None };
    messages.into_iter().map(to_hidden_text).collect()
}

pub(super) fn decode_tag(c: char) -> Option<u8> {
    matches!(c, '\u{E0020}'..='\u{E007E}').then_some(c as u8)
}

/// Maps a variation selector to its index, 0 to 255. Excludes U+FE0E and U+FE0F, which emoji leave
/// behind.
fn decode_selector(c: char) -> Option<u8> {
    match c {
        '\u{FE00}'..='\u{FE0D}' => Some(c as u8),
        '\u{E0100}'..='\u{E01EF}' => Some(c as u8 + 16),
        _ => None,
    }
}

fn decode_byte_runs(runs: &[&str], decode_byte: fn(char) -> Option<u8>) -> Option<String> {
    let mut bytes = Vec::new();
    for run in runs {
        let run_bytes: Vec<u8> = run.chars().filter_map(decode_byte).collect();
        if run_bytes.len() >= MIN_MESSAGE_CHARS && !bytes.is_empty() {
            bytes.push(b' ');
        }
        bytes.extend(run_bytes);
    }
    let text = String::from_utf8_lossy(&bytes).replace(is_unprintable, "\u{FFFD}");
    (bytes.len() > 1).then_some(text)
}

/// Decodes `run` as UTF-8 bits, trying its two most frequent code points as 0 and 1 in both orders.
/// A third code point may separate the bytes.
fn decode_binary_run(run: &str) -> Option<String> {
    let mut symbols: Vec<char> = run.chars().take(64).collect();
    symbols.sort_unstable();
    let mut groups: Vec<&[char]> = symbols.chunk_by(|a, b| a == b).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let (a, b) = (groups.first()?[0], groups.get(1)?[0]);
    let bits: Vec<char> = run.chars().filter(|&c| c == a || c == b).collect();
    [a, b].into_iter().find_map(|one_symbol| {
        let byte = |bits: &[char; 8]| {
            bits.iter().fold(0, |byte, &c| byte << 1 | u8::from(c == one_symbol))
        };
        let text = String::from_utf8(bits.as_chunks().0.iter().map(byte).collect()).ok()?;
        // Alternating opening and closing bidi controls would decode to one repeated letter.
        let has_distinct_chars = text.chars().any(|c| !text.starts_with(c));
        (text.len() > 3 && has_distinct_chars && !text.contains(is_unprintable)).then_some(text)
    })
}

fn is_unprintable(c: char) -> bool {
    c != '\n' && (c.is_control() || is_invisible(c))
}

/// Formats the start of an undecodable `run` in `U+XXXX` notation.
fn format_code_points(run: &str) -> String {
    run.chars()
        .take(MIN_MESSAGE_CHARS)
        .map(|c| format!("U+{:04X}", c as u32))
        .collect::<Vec<_>>()
        .join(",")
}

pub(super) fn is_invisible(c: char) -> bool {
    if c.is_control() {
        return c != '\t' && !is_line_end(c);
    }
    !c.is_ascii()
        && (DefaultIgnorableCodePoint::for_char(c)
            || NoncharacterCodePoint::for_char(c)
            || matches!(c, '\u{FFF9}'..='\u{FFFC}'))
}

pub fn is_line_end(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}
