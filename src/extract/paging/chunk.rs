//! Splits Markdown into chunks whose concatenation is the original text.

use super::find_block_starts;
use crate::{Error, ErrorCode, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TextChunk<'a> {
    pub text: &'a str,
    /// The character offset of the next chunk, or `None` if this is the last.
    pub next_offset: Option<usize>,
}

/// Returns the text from `offset` on, within `max_chars` and `max_bytes`. The chunk has at least
/// one character unless `markdown` is empty.
pub fn get_chunk(
    markdown: &str,
    offset: usize,
    max_chars: Option<usize>,
    max_bytes: Option<usize>,
) -> Result<TextChunk<'_>> {
    let find_byte_offset = |text: &str, char_offset: usize| {
        text.char_indices().nth(char_offset).map(|(byte_offset, _)| byte_offset)
    };
    let Some(start) = find_byte_offset(markdown, offset).or((offset == 0).then_some(0)) else {
        let length = markdown.chars().count();
        let message = format!(
            "offset {offset} is past the end of the text, which has {length} characters; use a smaller one"
        );
        return Err(Error::new(ErrorCode::InvalidArgument, message));
    };
    let rest = &markdown[start..];
    let char_limit_end =
        max_chars.and_then(|max| find_byte_offset(rest, max)).unwrap_or(rest.len());
    let byte_limit_end = rest.floor_char_boundary(max_bytes.unwrap_or(usize::MAX));
    let capacity = char_limit_end.min(byte_limit_end).max(rest.ceil_char_boundary(1));
    if capacity == rest.len() {
        return Ok(TextChunk { text: rest, next_offset: None });
    }
    let length = find_block_boundary(markdown, start, capacity)
        .unwrap_or_else(|| find_text_boundary(&rest[..capacity]));
    let text = &rest[..length];
    Ok(TextChunk { text, next_offset: Some(offset + text.chars().count()) })
}

/// Returns the chunk length up to the last block boundary within `capacity`. Returns `None` if
/// there is none, or if the next block must be split anyway and most of `capacity` would be unused.
fn find_block_boundary(markdown: &str, start: usize, capacity: usize) -> Option<usize> {
    let block_starts =
        find_block_starts(&markdown[..markdown.ceil_char_boundary(start + 2 * capacity + 1)]);
    let (starts_within_capacity, later_starts) = block_starts
        .split_at(block_starts.partition_point(|&byte_offset| byte_offset <= start + capacity));
    let (last_start, previous_start) = match *starts_within_capacity {
        [.., previous_start, last_start] if last_start > start => (last_start, previous_start),
        _ => return None,
    };
    if later_starts.first().unwrap_or(&markdown.len()) - last_start > capacity
        && last_start - start < capacity / 2
    {
        return None;
    }
    // Keep a heading in the same chunk as the block that follows it.
    Some(
        if previous_start > start && markdown[previous_start..].starts_with('#') {
            previous_start
        } else {
            last_start
        } - start,
    )
}

/// Returns the length up to the last line, sentence or word boundary in the second half of `text`.
fn find_text_boundary(text: &str) -> usize {
    let midpoint = text.ceil_char_boundary(text.len() / 2);
    let terminator_groups: [&[&str]; 3] =
        [&["\n"], &[". ", "! ", "? ", "。", "！", "？"], &[" ", "，", "、"]];
    let find_end_offset = |terminator: &&str| {
        text[midpoint..]
            .rfind(terminator)
            .map(|byte_offset| midpoint + byte_offset + terminator.len())
    };
    terminator_groups
        .iter()
        .find_map(|group| group.iter().filter_map(find_end_offset).max())
        .unwrap_or(text.len())
}
