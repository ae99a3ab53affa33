//! Outline, phrase search and paging over rendered Markdown. Public offsets count characters from
//! the start of the text.

mod chunk;
mod find;

use std::fmt::Write;
use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

pub use chunk::get_chunk;
pub use find::find_phrase;

const MAX_HEADING_CHARS: usize = 200;

struct MarkdownHeading {
    /// The byte offset of the start of the heading's line.
    start_byte: usize,
    level: usize,
    text: String,
}

/// Returns one line per heading, with its offset, or an empty string if there are no headings.
pub fn render_outline(markdown: &str) -> String {
    let mut offset_counter = CharOffsetCounter::new(markdown);
    let mut output = String::new();
    for MarkdownHeading { start_byte, level, text } in parse_headings(markdown) {
        let _ = writeln!(
            output,
            "{} {text} (offset {})",
            "#".repeat(level),
            offset_counter.advance_to(start_byte)
        );
    }
    output
}

fn parse_events(markdown: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH).into_offset_iter()
}

fn parse_headings(markdown: &str) -> Vec<MarkdownHeading> {
    let mut headings = Vec::new();
    let mut current_heading: Option<MarkdownHeading> = None;
    for (event, range) in parse_events(markdown) {
        match (event, &mut current_heading) {
            (Event::Start(Tag::Heading { level, .. }), _) => {
                let start_byte = find_line_start(markdown, range.start);
                current_heading = Some(MarkdownHeading {
                    start_byte,
                    level: level as usize,
                    text: String::new(),
                });
            }
            (Event::Text(text) | Event::Code(text) | Event::InlineHtml(text), Some(heading)) => {
                heading.text.push_str(&text);
            }
            (Event::SoftBreak | Event::HardBreak, Some(heading)) => heading.text.push(' '),
            (Event::End(TagEnd::Heading(_)), Some(heading)) => {
                heading.text = heading.text.chars().take(MAX_HEADING_CHARS).collect();
                headings.extend(current_heading.take().filter(|heading| !heading.text.is_empty()));
            }
            _ => {}
        }
    }
    headings
}

fn find_line_start(text: &str, byte_offset: usize) -> usize {
    text[..byte_offset].rfind('\n').map_or(0, |newline_index| newline_index + 1)
}

/// Returns the byte offsets at which blocks start: after each blank line outside fenced code.
fn find_block_starts(markdown: &str) -> Vec<usize> {
    let is_fenced =
        |event: &Event| matches!(event, Event::Start(Tag::CodeBlock(kind)) if kind.is_fenced());
    let mut code_ranges = parse_events(markdown)
        .filter(|(event, _)| is_fenced(event))
        .map(|(_, range)| range)
        .peekable();
    let (mut starts, mut byte_offset, mut is_after_blank) = (vec![0], 0, false);
    for line in markdown.split_inclusive('\n') {
        while code_ranges.next_if(|range| range.end <= byte_offset).is_some() {}
        let is_blank = line.trim().is_empty();
        if is_after_blank
            && !is_blank
            && code_ranges.peek().is_none_or(|range| range.start >= byte_offset)
        {
            starts.push(byte_offset);
        }
        is_after_blank = is_blank;
        byte_offset += line.len();
    }
    starts
}

/// Converts ascending byte offsets to character offsets, in one pass over the text.
struct CharOffsetCounter<'a> {
    text: &'a str,
    byte_offset: usize,
    char_offset: usize,
}

impl<'a> CharOffsetCounter<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, byte_offset: 0, char_offset: 0 }
    }

    fn advance_to(&mut self, byte_offset: usize) -> usize {
        self.char_offset += self.text[self.byte_offset..byte_offset].chars().count();
        self.byte_offset = byte_offset;
        self.char_offset
    }
}
