//! Buffers the inline content of a block: collapses white space, then writes markup and escapes.

use std::rc::Rc;

use super::escape::{self, EscapeContext};
use crate::extract::tree_view::is_unspaced_script;

/// The separator between two text runs. Of consecutive separators, the greatest applies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Separator {
    #[default]
    None,
    /// The edge of an inline box: a space, except next to punctuation or an unspaced script.
    BoxEdge,
    /// A line break in the source: a space, except within an unspaced script.
    SoftBreak,
    Space,
    HardBreak,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct InlineStyle {
    /// The link URL, escaped for use in parentheses.
    pub link_destination: Option<Rc<str>>,
    pub is_strikethrough: bool,
    pub is_bold: bool,
    pub is_italic: bool,
    pub is_code: bool,
    /// The text is generated Markdown, and is written without escaping.
    pub is_verbatim: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum InlineMark {
    Italic,
    Bold,
    Strikethrough,
    Link,
}

struct StyledRun {
    separator: Separator,
    style: InlineStyle,
    text: String,
}

#[derive(Default)]
pub struct InlineBuffer {
    runs: Vec<StyledRun>,
    pending_separator: Separator,
}

impl InlineBuffer {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn ends_with_hard_break(&self) -> bool {
        self.pending_separator == Separator::HardBreak
    }

    /// Returns the last character, unless a separator follows it.
    pub fn get_adjacent_char(&self) -> Option<char> {
        self.runs
            .last()
            .filter(|_| self.pending_separator == Separator::None)?
            .text
            .chars()
            .next_back()
    }

    pub fn push_separator(&mut self, separator: Separator) {
        self.pending_separator = self.pending_separator.max(separator);
    }

    pub fn push_text(&mut self, mut text: &str, style: &InlineStyle) {
        while !text.is_empty() {
            let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
            self.push_word(word, style);
            text = rest.trim_start();
            match &rest[..rest.len() - text.len()] {
                "" => {}
                whitespace if whitespace.contains('\n') => {
                    self.push_separator(Separator::SoftBreak)
                }
                _ => self.push_separator(Separator::Space),
            }
        }
    }

    pub fn push_word(&mut self, word: &str, style: &InlineStyle) {
        let Some(next_char) = word.chars().find(|c| !matches!(c, '\u{200b}' | '\u{feff}')) else {
            return;
        };
        let mut separator = std::mem::take(&mut self.pending_separator);
        if let Some(run) = self.runs.last_mut() {
            separator = resolve_separator(
                separator,
                run.text.chars().next_back().unwrap_or(' '),
                next_char,
            );
            if run.style == *style && separator != Separator::HardBreak {
                run.text.push_str(if separator == Separator::Space { " " } else { "" });
                return run.text.push_str(word);
            }
        } else {
            separator = Separator::None;
        }
        self.runs.push(StyledRun { separator, style: style.clone(), text: word.into() });
    }

    /// Returns the text without markup.
    pub fn to_plain_text(&self) -> String {
        let get_separator_text =
            |run: &StyledRun| if run.separator == Separator::None { "" } else { " " };
        self.runs.iter().flat_map(|run| [get_separator_text(run), &run.text]).collect()
    }

    /// Renders the buffer as Markdown, with `line_break` for each hard break.
    pub fn into_markdown(self, line_break: &str, starts_block: bool) -> String {
        let mut printer =
            InlinePrinter { output: String::new(), line_break, starts_block, has_tilde: false };
        printer.write_runs(&self.runs, &[], ' ');
        printer.output
    }
}

fn resolve_separator(separator: Separator, last_char: char, next_char: char) -> Separator {
    let is_joined = match separator {
        Separator::BoxEdge => {
            is_unspaced_script(last_char)
                || is_unspaced_script(next_char)
                || "([{“‘/$€£¥#@".contains(last_char)
                || ".,;:!?)]}”’/%".contains(next_char)
        }
        Separator::SoftBreak => is_unspaced_script(last_char) && is_unspaced_script(next_char),
        _ => return separator,
    };
    if is_joined { Separator::None } else { Separator::Space }
}

struct InlinePrinter<'a> {
    output: String,
    line_break: &'a str,
    starts_block: bool,
    has_tilde: bool,
}

impl InlinePrinter<'_> {
    /// Writes `runs`, which all have `open_marks`. The first run's separator is already written.
    fn write_runs(&mut self, runs: &[StyledRun], open_marks: &[InlineMark], following_char: char) {
        let mut index = 0;
        while let Some(run) = runs.get(index) {
            match run.separator {
                Separator::Space if index > 0 => self.output.push(' '),
                Separator::HardBreak if index > 0 => self.output.push_str(self.line_break),
                _ => {}
            }
            // The mark that spans the most runs goes outermost, so that it is written once.
            let longest_mark =
                [InlineMark::Italic, InlineMark::Bold, InlineMark::Strikethrough, InlineMark::Link]
                    .into_iter()
                    .filter(|mark| !open_marks.contains(mark))
                    .map(|mark| (mark, count_runs_with_mark(&runs[index..], mark)))
                    .filter(|&(_, length)| length > 0)
                    .max_by_key(|&(_, length)| length);
            let end = index + longest_mark.map_or(1, |(_, length)| length);
            let next = runs.get(end).map_or(following_char, |next| match next.separator {
                Separator::None => next.text.chars().next().unwrap_or(' '),
                _ => ' ',
            });
            match longest_mark {
                Some((mark, _)) => {
                    self.write_marked_runs(&runs[index..end], mark, open_marks, next)
                }
                None => self.write_run(run, next),
            }
            index = end;
        }
    }

    fn write_marked_runs(
        &mut self,
        runs: &[StyledRun],
        mark: InlineMark,
        open_marks: &[InlineMark],
        following_char: char,
    ) {
        let open_marks = [open_marks, &[mark]].concat();
        if let (InlineMark::Link, Some(destination)) = (mark, &runs[0].style.link_destination) {
            if self.output.ends_with('!') {
                self.output.insert(self.output.len() - 1, '\\');
            }
            self.output.push('[');
            self.write_runs(runs, &open_marks, ']');
            return self.output.extend(["](", destination, ")"]);
        }
        let delimiter = match mark {
            InlineMark::Strikethrough => "~~",
            _ if !self.can_emphasise(runs, following_char) => {
                return self.write_runs(runs, &open_marks, following_char);
            }
            InlineMark::Bold => "**",
            _ => "*",
        };
        self.has_tilde |= mark == InlineMark::Strikethrough;
        self.output.push_str(delimiter);
        self.write_runs(runs, &open_marks, '*');
        self.output.push_str(delimiter);
    }

    /// Returns `false` if emphasis would split a word, or Markdown would not parse it as emphasis.
    fn can_emphasise(&self, runs: &[StyledRun], following_char: char) -> bool {
        let is_valid_boundary = |outer_char: char, run: &StyledRun, inner_char: Option<char>| {
            let is_plain_text = !run.style.is_code && run.style.link_destination.is_none();
            !outer_char.is_alphanumeric()
                || is_unspaced_script(outer_char)
                    && is_plain_text
                    && inner_char.is_some_and(char::is_alphanumeric)
        };
        let (first, last) = (&runs[0], &runs[runs.len() - 1]);
        runs.iter().any(|run| run.text.chars().any(char::is_alphanumeric))
            && is_valid_boundary(
                self.output.chars().next_back().unwrap_or(' '),
                first,
                first.text.chars().next(),
            )
            && is_valid_boundary(following_char, last, last.text.chars().next_back())
    }

    fn write_run(&mut self, run: &StyledRun, following_char: char) {
        if run.style.is_verbatim {
            self.output.push_str(&run.text);
        } else if run.style.is_code {
            let fence = escape::build_backtick_fence(&run.text, 1);
            let padding =
                if run.text.starts_with('`') || run.text.ends_with('`') { " " } else { "" };
            let leading_space = if self.output.ends_with('`') { " " } else { "" };
            self.output.extend([leading_space, &fence, padding, &run.text, padding, &fence]);
        } else {
            let context = EscapeContext {
                starts_line: self.starts_block
                    && (self.output.is_empty() || self.output.ends_with('\n')),
                is_in_link: run.style.link_destination.is_some(),
                following_char,
            };
            escape::escape_text(&run.text, context, &mut self.has_tilde, &mut self.output);
        }
    }
}

/// Counts the leading runs that have `mark`.
fn count_runs_with_mark(runs: &[StyledRun], mark: InlineMark) -> usize {
    let has_mark = |style: &InlineStyle| match mark {
        InlineMark::Italic => style.is_italic,
        InlineMark::Bold => style.is_bold,
        InlineMark::Strikethrough => style.is_strikethrough,
        InlineMark::Link => {
            style.link_destination.is_some()
                && style.link_destination == runs[0].style.link_destination
        }
    };
    runs.iter().take_while(|run| has_mark(&run.style)).count()
}
