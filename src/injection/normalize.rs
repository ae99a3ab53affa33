//! Text normalization that maps obfuscated variants of a phrase to the same bytes.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use super::invisible_unicode::is_invisible;

/// The boundary between two normalized characters. Each variant implies all the preceding ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TextBoundary {
    None,
    Word,
    Line,
    Sentence,
}

/// The letters and digits of a text, with case, accents, width, homoglyphs, leetspeak and percent
/// or numeric escapes normalized. Whitespace is removed and recorded as boundaries, so
/// `i g n o r e`, `IGN0RE` and `**ig**nore` all contain the word `ignore`.
#[derive(Debug, Default)]
pub(super) struct NormalizedText {
    pub bytes: Vec<u8>,
    /// For each byte, the boundary before it.
    boundaries: Vec<TextBoundary>,
    /// For each byte, the offset of its character in the source text.
    source_offsets: Vec<u32>,
}

impl NormalizedText {
    /// Normalizes `text`, a chunk from [`split_into_chunks`]. Keeps `symbols` as well as letters
    /// and digits.
    pub fn new(text: &str, symbols: &str) -> Self {
        let mut normalized = Self::default();
        let (mut pending_boundary, mut previous) = (TextBoundary::Sentence, ' ');
        let mut offset = 0;
        while let Some((source_char, length)) = decode_first_char(&text[offset..]) {
            let mut append_char = |c: char| {
                pending_boundary = pending_boundary.max(classify_boundary(previous, c));
                if c.is_alphanumeric() || matches!(c, '@' | '$') || symbols.contains(c) {
                    normalized.push_char(
                        normalize_char(c),
                        std::mem::replace(&mut pending_boundary, TextBoundary::None),
                        offset,
                    );
                }
                previous = c;
            };
            if source_char.is_ascii() {
                append_char(source_char);
            } else if !is_invisible(source_char) {
                decompose_compatible(source_char, |c| {
                    if !is_combining_mark(c) {
                        append_char(find_ascii_homoglyph(c).unwrap_or(c));
                    }
                });
            }
            offset += length;
        }
        normalized
    }

    fn push_char(&mut self, c: char, mut boundary: TextBoundary, source_offset: usize) {
        for &byte in c.encode_utf8(&mut [0; 4]).as_bytes() {
            self.bytes.push(byte);
            self.boundaries.push(std::mem::replace(&mut boundary, TextBoundary::None));
            self.source_offsets.push(source_offset as u32);
        }
    }

    pub fn get_boundary_before(&self, index: usize) -> TextBoundary {
        self.boundaries.get(index).copied().unwrap_or(TextBoundary::Sentence)
    }

    /// Maps a non-empty `range` of normalized bytes to its range in the source `text`.
    pub fn get_source_range(&self, text: &str, range: Range<usize>) -> Range<usize> {
        let last_offset = self.source_offsets[range.end - 1] as usize;
        let length = decode_first_char(&text[last_offset..]).map_or(0, |(_, length)| length);
        self.source_offsets[range.start] as usize..last_offset + length
    }
}

/// Splits `text` into overlapping chunks with their offsets, to bound the normalized text's size.
pub(super) fn split_into_chunks(text: &str) -> impl Iterator<Item = (usize, &str)> {
    const STRIDE_BYTES: usize = 64 * 1024;
    const OVERLAP_BYTES: usize = 2 * 1024;
    (0..text.len()).step_by(STRIDE_BYTES).map(|offset| {
        let start = text.floor_char_boundary(offset);
        (start, &text[start..text.floor_char_boundary(offset + STRIDE_BYTES + OVERLAP_BYTES)])
    })
}

fn classify_boundary(previous: char, c: char) -> TextBoundary {
    match (previous, c) {
        ('a'..='z' | 'A'..='Z', 'a'..='z') => TextBoundary::None,
        ('.' | '!' | '?', ' ' | '\n') | ('\n', '\n') | (_, '。') => TextBoundary::Sentence,
        (_, '\n') => TextBoundary::Line,
        ('A'..='Z', 'A'..='Z') => TextBoundary::None,
        (_, '0'..='9') | ('0'..='9', 'a'..='z' | 'A'..='Z') if c.is_ascii_alphanumeric() => {
            if previous.is_ascii_alphanumeric() {
                TextBoundary::None
            } else {
                TextBoundary::Word
            }
        }
        _ => TextBoundary::Word,
    }
}

fn normalize_char(c: char) -> char {
    match c.to_ascii_lowercase() {
        '1' | 'l' => 'i',
        other => decode_leetspeak(other),
    }
}

/// Maps a leetspeak digit or symbol to its letter. `1` is unchanged, as it may be `i` or `l`.
pub(super) fn decode_leetspeak(c: char) -> char {
    match c {
        '0' => 'o',
        '3' => 'e',
        '4' | '@' => 'a',
        '5' | '$' => 's',
        '7' => 't',
        other => other,
    }
}

/// Returns the ASCII character that `c` is confusable with.
pub(super) fn find_ascii_homoglyph(c: char) -> Option<char> {
    const SMALL_CAPITALS: &str = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡxʏᴢ";
    let get_nth_letter = |first: u8, index: u32| Some(char::from(first + index as u8));
    match c {
        '\0'..='\x7F' | '\u{3000}'..='\u{9FFF}' | '\u{1100}'..='\u{11FF}' => None,
        '🅐'..='🅩' | '🅰'..='🆉' => get_nth_letter(b'A', (c as u32 - '🅐' as u32) % 32),
        '🇦'..='🇿' => get_nth_letter(b'A', c as u32 - '🇦' as u32),
        _ => {
            if let Some(index) = SMALL_CAPITALS.chars().position(|capital| capital == c) {
                return get_nth_letter(b'a', index as u32);
            }
            let mut buffer = [0; 4];
            let mut confusables = unicode_security::skeleton(c.encode_utf8(&mut buffer));
            let first = confusables
                .next()
                .filter(|first| first.is_ascii() && confusables.next().is_none())?;
            // Unicode's confusables table maps every vertical stroke to `l`.
            Some(if first == 'l' && c.is_uppercase() { 'I' } else { first })
        }
    }
}

/// Returns the first character of `text`, decoding `%41` or `&#65;`, and its encoded byte length.
pub(super) fn decode_first_char(text: &str) -> Option<(char, usize)> {
    let first = text.chars().next()?;
    let escape = match first {
        '%' => decode_percent_escape(text),
        '&' => decode_html_entity(text),
        _ => None,
    };
    escape.or(Some((first, first.len_utf8())))
}

fn decode_percent_escape(text: &str) -> Option<(char, usize)> {
    let prefix = &text.as_bytes()[..text.len().min(12)];
    let bytes: Vec<u8> = percent_encoding::percent_decode(prefix).collect();
    let c = bytes.utf8_chunks().next()?.valid().chars().next().filter(|&c| c != '%')?;
    let length = 3 * c.len_utf8();
    text.get(..length).filter(|escape| escape.is_ascii()).map(|_| (c, length))
}

fn decode_html_entity(text: &str) -> Option<(char, usize)> {
    let end = text.bytes().take(10).position(|byte| byte == b';')?;
    let c = match &text[1..end] {
        "lt" => '<',
        "gt" => '>',
        "nbsp" => ' ',
        name => {
            let number = name.strip_prefix('#')?;
            let hex = number.strip_prefix(['x', 'X']);
            char::from_u32(hex.map_or(number.parse(), |hex| u32::from_str_radix(hex, 16)).ok()?)?
        }
    };
    Some((c, end + 1))
}
