//! Searches Markdown for a phrase, ignoring case, character width and markup.

use std::fmt::Write;
use std::ops::Range;

use unicode_normalization::char::decompose_compatible;

use super::{CharOffsetCounter, MarkdownHeading, find_block_starts, parse_headings};
use crate::extract::tree_view::is_unspaced_script;

/// In a longer block, only `CONTEXT_BYTES` on each side of the match are returned.
const MAX_BLOCK_BYTES: usize = 1500;
const CONTEXT_BYTES: usize = 300;
const MARKUP_CHARS: &str = "*_`~[]^|>#";

/// Returns the blocks that contain `needle`, each preceded by its offset and heading path, or an
/// empty string if there is no match.
pub fn find_phrase(markdown: &str, needle: &str) -> String {
    // A needle such as `__init__` or `C#` is matched literally first.
    let is_literal = needle.contains(|c| MARKUP_CHARS.contains(c));
    let mut match_ranges = find_matches(markdown, needle, is_literal);
    if match_ranges.is_empty() && needle.contains(char::is_alphanumeric) {
        match_ranges = find_matches(markdown, needle, !is_literal);
    }
    let block_starts = find_block_starts(markdown);
    let mut headings = parse_headings(markdown).into_iter().peekable();
    let mut heading_path: Vec<MarkdownHeading> = Vec::new();
    let mut offset_counter = CharOffsetCounter::new(markdown);
    let mut output = String::new();
    for range in compute_excerpt_ranges(markdown, &block_starts, match_ranges) {
        while let Some(heading) = headings.next_if(|heading| heading.start_byte <= range.start) {
            heading_path.retain(|ancestor| ancestor.level < heading.level);
            heading_path.push(heading);
        }
        let heading_texts: Vec<&str> =
            heading_path.iter().map(|heading| heading.text.as_str()).collect();
        let location = format!(
            "(offset {}) {}",
            offset_counter.advance_to(range.start),
            heading_texts.join(" > ")
        );
        let block = find_enclosing_block(markdown, &block_starts, range.start);
        let header = find_table_header(&markdown[block.start..range.start]);
        let separator = if output.is_empty() { "" } else { "\n" };
        let _ = writeln!(
            output,
            "{separator}{}\n{header}{}",
            location.trim_end(),
            markdown[range].trim_end()
        );
    }
    output
}

/// Returns the table header that `skipped_text` starts with, or `""` if it has none.
fn find_table_header(skipped_text: &str) -> &str {
    let prefix = &skipped_text[..skipped_text.floor_char_boundary(MAX_BLOCK_BYTES)];
    let mut lines = prefix.split_inclusive('\n');
    match (lines.next(), lines.next()) {
        (Some(header_row), Some(delimiter_row))
            if delimiter_row.starts_with("| ---") && delimiter_row.ends_with('\n') =>
        {
            &prefix[..header_row.len() + delimiter_row.len()]
        }
        _ => "",
    }
}

fn find_enclosing_block(
    markdown: &str,
    block_starts: &[usize],
    byte_offset: usize,
) -> Range<usize> {
    let next_index = block_starts.partition_point(|&start| start <= byte_offset);
    block_starts[next_index - 1]..block_starts.get(next_index).copied().unwrap_or(markdown.len())
}

/// Returns the byte range of each match's excerpt, with overlapping ranges merged.
fn compute_excerpt_ranges(
    markdown: &str,
    block_starts: &[usize],
    match_ranges: Vec<Range<usize>>,
) -> Vec<Range<usize>> {
    let mut excerpts: Vec<Range<usize>> = Vec::new();
    for match_range in match_ranges {
        let mut range = find_enclosing_block(markdown, block_starts, match_range.start).start
            ..find_enclosing_block(markdown, block_starts, match_range.end - 1).end;
        if range.len() > MAX_BLOCK_BYTES {
            let context_start =
                markdown.floor_char_boundary(match_range.start.saturating_sub(CONTEXT_BYTES));
            let context_end = markdown.ceil_char_boundary(match_range.end + CONTEXT_BYTES);
            let (before, after) = (
                &markdown[context_start..match_range.start],
                &markdown[match_range.end..context_end],
            );
            if context_start > range.start {
                range.start = context_start
                    + before.find('\n').or(before.find(' ')).map_or(0, |index| index + 1);
            }
            if context_end < range.end {
                range.end =
                    match_range.end + after.rfind('\n').or(after.rfind(' ')).unwrap_or(after.len());
            }
        }
        match excerpts.last_mut() {
            Some(last_excerpt) if range.start < last_excerpt.end => {
                last_excerpt.end = last_excerpt.end.max(range.end)
            }
            _ => excerpts.push(range),
        }
    }
    excerpts
}

fn find_matches(markdown: &str, needle: &str, keeps_markup: bool) -> Vec<Range<usize>> {
    let normalize = |text| {
        let mut normalized = String::new();
        normalize_chars(text, keeps_markup, |c, _| normalized.push(c));
        normalized
    };
    let (haystack, needle) = (normalize(markdown), normalize(needle));
    if needle.is_empty() {
        return Vec::new();
    }
    // Normalizing twice saves the eight bytes per character that storing source offsets needs.
    let mut match_offsets =
        haystack.match_indices(&needle).map(|(byte_offset, _)| byte_offset).peekable();
    let (mut match_ranges, mut byte_offset, mut match_start) = (Vec::new(), 0, 0);
    normalize_chars(markdown, keeps_markup, |c, source_offset| {
        if match_offsets.peek() == Some(&byte_offset) {
            match_start = source_offset;
        }
        byte_offset += c.len_utf8();
        if match_offsets
            .next_if(|match_offset| match_offset + needle.len() == byte_offset)
            .is_some()
        {
            match_ranges.push(match_start..markdown.ceil_char_boundary(source_offset + 1));
        }
    });
    match_ranges
}

/// Calls `emit` with each normalized character of `text` and its source byte offset.
fn normalize_chars(text: &str, keeps_markup: bool, mut emit: impl FnMut(char, usize)) {
    let (mut last_char, mut has_pending_space, mut resume_offset) = (None, false, 0);
    for (byte_offset, c) in text.char_indices() {
        if byte_offset < resume_offset {
            continue;
        }
        let rest = &text[byte_offset..];
        if !keeps_markup && rest.starts_with("](") {
            resume_offset = byte_offset + measure_link_destination(rest);
        } else if c.is_whitespace() || !keeps_markup && rest.starts_with("<br>") {
            has_pending_space = true;
            resume_offset = byte_offset + if c == '<' { 4 } else { 0 };
        } else if !("\\\u{ad}\u{200b}".contains(c) || !keeps_markup && MARKUP_CHARS.contains(c)) {
            if std::mem::take(&mut has_pending_space)
                && last_char.is_some_and(|last_char| {
                    !is_unspaced_script(last_char) && !is_unspaced_script(c)
                })
            {
                emit(' ', byte_offset);
            }
            last_char = Some(c);
            decompose_compatible(c, |c| {
                c.to_lowercase().for_each(|c| emit(normalize_punctuation(c), byte_offset))
            });
        }
    }
}

/// Maps typographic quotes and dashes to ASCII, and final sigma to `σ`.
fn normalize_punctuation(c: char) -> char {
    match c {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '‐' | '–' | '—' | '−' => '-',
        'ς' => 'σ',
        _ => c,
    }
}

/// Returns the length of the `](destination)` that `text` starts with, or 0 if it is unclosed.
fn measure_link_destination(text: &str) -> usize {
    let mut depth = 0;
    let destination_bytes = text.bytes().take(2048).take_while(|byte| !byte.is_ascii_whitespace());
    let closing_parenthesis = destination_bytes.enumerate().skip(1).find(|&(_, byte)| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    });
    closing_parenthesis.map_or(0, |(byte_offset, _)| byte_offset + 1)
}
