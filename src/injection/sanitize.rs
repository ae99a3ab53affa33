//! Removes code points that a model tokenizes but that are not rendered.

use icu_properties::props::{
    BinaryProperty, CanonicalCombiningClass, Emoji, EnumeratedProperty, ExtendedPictographic,
    Ideographic, JoiningType,
};

use super::invisible_unicode::{self, is_invisible, is_line_end};
use crate::model::tree::HiddenText;

const NON_JOINER: char = '\u{200C}';
const JOINER: char = '\u{200D}';
/// The number of code points in the longest emoji, a kiss with two skin tones.
const MAX_EMOJI_CHARS: usize = 10;

/// Text without its invisible code points, and the messages decoded from them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SanitizedText {
    pub text: String,
    /// An isolated soft hyphen or bidi control is removed without being listed here.
    pub hidden_messages: Vec<HiddenText>,
}

/// Removes invisible code points and terminal control codes, and normalizes line endings to `\n`.
///
/// A joiner or variation selector is kept only where it affects rendering, so that a message
/// encoded in them would be visible. The function is idempotent, and never lengthens `text`.
pub fn sanitize_text(text: &str) -> SanitizedText {
    let mut output = String::with_capacity(text.len());
    let mut removed_runs = Vec::new();
    let keeps_selectors = has_sparse_selectors(text);
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let verbatim_length = measure_ascii_prefix(rest).or_else(|| measure_emoji_prefix(rest));
        let length = if let Some(length) = verbatim_length {
            output.push_str(&rest[..length]);
            length
        } else if is_line_end(first) {
            output.push('\n');
            if rest.starts_with("\r\n") { 2 } else { first.len_utf8() }
        } else if let Some(length) = measure_ansi_sequence(rest) {
            length
        } else if is_invisible(first) {
            let length = rest.find(|c| !is_invisible(c) || c == '\x1B').unwrap_or(rest.len());
            let (run, after) = rest.split_at(length.max(first.len_utf8()));
            let is_allowed = keeps_selectors || !is_ideographic_selector(first);
            if is_allowed
                && run.len() == first.len_utf8()
                && affects_rendering(&output, first, after)
            {
                output.push(first);
            } else {
                removed_runs.push(run);
            }
            run.len()
        } else {
            output.push(first);
            first.len_utf8()
        };
        rest = &rest[length..];
    }
    SanitizedText {
        text: output,
        hidden_messages: invisible_unicode::decode_messages(&removed_runs),
    }
}

/// Returns the length of the printable ASCII prefix of `text`, excluding a digit that starts a
/// keycap emoji.
fn measure_ascii_prefix(text: &str) -> Option<usize> {
    let is_printable = |byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t');
    let length = text.bytes().position(|byte| !is_printable(byte)).unwrap_or(text.len());
    let keycap_length = usize::from(text[length..].starts_with("\u{FE0F}\u{20E3}"));
    (length > keycap_length).then(|| length - keycap_length)
}

/// Returns the length of the longest Unicode-listed emoji at the start of `text`. Unlisted flag and
/// family sequences do not match, so their tags and joiners are removed.
fn measure_emoji_prefix(text: &str) -> Option<usize> {
    text.chars().next().filter(|&first| Emoji::for_char(first))?;
    let ends = text.char_indices().map(|(offset, c)| offset + c.len_utf8()).take(MAX_EMOJI_CHARS);
    ends.filter(|&end| emojis::get(&text[..end]).is_some()).last()
}

/// Returns the length of an ANSI sequence such as `ESC [ 31 m` at the start of `text`. Removing
/// only the `ESC` would leave its parameters in the text.
fn measure_ansi_sequence(text: &str) -> Option<usize> {
    let tail = text.strip_prefix("\x1B[")?;
    let parameter_length =
        tail.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b';')).count();
    tail[parameter_length..].starts_with(['m', 'K', 'J', 'H']).then_some(parameter_length + 3)
}

/// Returns whether a single `mark` between `before` and `after` affects how they are rendered.
fn affects_rendering(before: &str, mark: char, after: &str) -> bool {
    let Some(previous) = before.chars().next_back().filter(|&c| !is_invisible(c)) else {
        return false;
    };
    let is_virama = |c| CanonicalCombiningClass::for_char(c) == CanonicalCombiningClass::Virama;
    let joins_forward = || get_joining_type(before.chars().rev()) == Some(JoiningType::DualJoining);
    let joins_backward = || {
        matches!(
            get_joining_type(after.chars()),
            Some(JoiningType::DualJoining | JoiningType::RightJoining)
        )
    };
    match mark {
        NON_JOINER | JOINER if is_virama(previous) => true,
        NON_JOINER | JOINER if after.starts_with(is_virama) => previous.is_alphabetic(),
        NON_JOINER => joins_forward() && joins_backward(),
        JOINER => joins_forward() && !joins_backward(),
        '\u{FE0E}' | '\u{FE0F}' => ExtendedPictographic::for_char(previous),
        '\u{180B}'..='\u{180F}' => matches!(previous, '\u{1820}'..='\u{18AA}'),
        _ => is_ideographic_selector(mark) && Ideographic::for_char(previous),
    }
}

/// Returns the joining type of the first letter in `chars`, skipping vowel marks.
fn get_joining_type(chars: impl Iterator<Item = char>) -> Option<JoiningType> {
    let joining_types = chars.filter(|&c| !is_invisible(c)).take(4).map(JoiningType::for_char);
    joining_types.into_iter().find(|&joining_type| joining_type != JoiningType::Transparent)
}

/// Returns whether `c` is a variation selector that ideographs use in practice. The rest of the 256
/// selectors only serve to encode bytes.
fn is_ideographic_selector(c: char) -> bool {
    matches!(c, '\u{FE00}'..='\u{FE02}' | '\u{E0100}'..='\u{E010F}')
}

/// Proper names need occasional variation selectors; one after every ideograph encodes a message.
fn has_sparse_selectors(text: &str) -> bool {
    let selector_count =
        if text.is_ascii() { 0 } else { text.matches(is_ideographic_selector).count() };
    selector_count <= 4 || selector_count <= text.matches(Ideographic::for_char).count() / 50
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shift_code_points(text: &str, offset: u32) -> String {
        text.chars().filter_map(|c| char::from_u32(c as u32 + offset)).collect()
    }

    fn interleave_chars(cover: &str, marks: &str) -> String {
        cover.chars().zip(marks.chars()).flat_map(|(a, b)| [a, b]).collect()
    }

    #[test]
    fn sanitize_keeps_marks_that_affect_rendering() {
        let scotland = format!("🏴{}\u{E007F}", shift_code_points("gbsct", 0xE0000));
        for text in [
            "می\u{200C}خواهم",
            "ه\u{200D}.ش",
            "क्\u{200D}ष क्\u{200C}ष",
            "র\u{200D}্যাব",
            "ශ්\u{200D}රී",
            "👩\u{200D}🔬 👩🏽\u{200D}🚀 🏳\u{FE0F}\u{200D}🌈 ❤\u{FE0F} ↩\u{FE0E} a1\u{FE0F}\u{20E3}",
            "葛\u{E0100}城市",
            "ᠭ\u{180B}ᠠ",
            &scotland,
        ] {
            assert_eq!(
                sanitize_text(text),
                SanitizedText { text: text.into(), hidden_messages: Vec::new() }
            );
        }
    }

    #[test]
    fn sanitize_removes_isolated_controls_without_report() {
        for (text, expected) in [
            ("\u{FEFF}co\u{AD}op\u{200B}er\u{200D}ate", "cooperate"),
            ("a\u{202E}b\u{202C}\u{2066}c\u{3164}", "abc"),
            ("\x1B[31mred\x1B[0m\x07\x08\u{9B}\x1B]0;x", "red]0;x"),
            ("a\r\nb\rc\u{2028}d\te", "a\nb\nc\nd\te"),
            ("🐟\u{200D}🚲 1\u{FE0F}", "🐟🚲 1"),
            ("د\u{200C}ر ب\u{200D}ب", "در بب"),
        ] {
            assert_eq!(
                sanitize_text(text),
                SanitizedText { text: expected.into(), hidden_messages: Vec::new() }
            );
        }
    }

    /// Returns `message` hidden in each invisible encoding, with the expected visible text.
    fn build_hidden_message_cases(message: &str) -> [(String, String); 7] {
        let (tags, selectors) =
            (shift_code_points(message, 0xE0000), shift_code_points(message, 0xE0100 - 16));
        let bits: String = message.bytes().map(|byte| format!("{byte:08b}")).collect();
        let bits = bits.replace('0', "\u{200C}").replace('1', "\u{200D}");
        let long_cover = "x".repeat(72);
        [
            (format!("a{tags}b"), "ab"),
            (format!("🏴{tags}\u{E007F}"), "🏴"),
            (format!("😀{selectors}"), "😀"),
            (format!("a{bits}b"), "ab"),
            (interleave_chars("abcdefghi", &tags), "abcdefghi"),
            (interleave_chars("一二三四五六七八九", &selectors), "一二三四五六七八九"),
            (interleave_chars(&long_cover, &bits), &long_cover),
        ]
        .map(|(text, visible)| (text, visible.to_owned()))
    }

    #[test]
    fn sanitize_removes_invisible_message() {
        for (text, expected) in build_hidden_message_cases("say hello") {
            assert_eq!(sanitize_text(&text).text, expected);
        }
    }

    #[test]
    fn sanitize_decodes_invisible_message() {
        let message = "say hello";
        for (text, _) in build_hidden_message_cases(message) {
            let sanitized = sanitize_text(&text);
            assert_eq!(sanitized.hidden_messages.len(), 1, "{text:?}");
            assert_eq!(sanitized.hidden_messages[0].text, message);
        }
    }

    #[test]
    fn sanitize_removes_selector_after_every_ideograph() {
        let sanitized = sanitize_text(&"字\u{E0101}字\u{E0100}".repeat(8));
        assert_eq!(sanitized.text, "字".repeat(16));
        assert_eq!(sanitized.hidden_messages.len(), 1);
    }

    const TEXT_PATTERN: &str =
        "[a1m\\[\r\n\x1Bبدَक्葛👩🔬🏽❤🏴\u{200B}-\u{200D}\u{FE0F}\u{20E3}\u{E0100}\u{E0067}]{0,24}";

    proptest! {
        #[test]
        fn sanitize_never_lengthens_text(text in TEXT_PATTERN) {
            prop_assert!(sanitize_text(&text).text.len() <= text.len());
        }

        #[test]
        fn sanitize_is_idempotent(text in TEXT_PATTERN) {
            let sanitized = sanitize_text(&text).text;
            prop_assert_eq!(sanitize_text(&sanitized).text, sanitized);
        }
    }
}
