//! Escapes page text so that it is not parsed as Markdown, with as few backslashes as possible.

use url::Url;

#[derive(Clone, Copy)]
pub struct EscapeContext {
    pub starts_line: bool,
    pub is_in_link: bool,
    /// The character that will follow the text.
    pub following_char: char,
}

/// Appends `text`, escaped, to `output`. `has_tilde` tracks whether the paragraph already has a
/// tilde, with which another could form a strikethrough.
pub fn escape_text(text: &str, context: EscapeContext, has_tilde: &mut bool, output: &mut String) {
    let marker_index = if context.starts_line { find_block_marker(text) } else { None };
    let has_unbalanced_brackets = context.is_in_link && !is_balanced(text, '[', ']');
    let mut previous_char = output.chars().next_back().unwrap_or(' ');
    let mut copied_bytes = 0;
    for (index, byte) in text.bytes().enumerate().filter(|(_, byte)| byte.is_ascii_punctuation()) {
        let rest = &text[index + 1..];
        let next_char = rest.chars().next().unwrap_or(context.following_char);
        previous_char = text[..index].chars().next_back().unwrap_or(previous_char);
        let is_isolated = previous_char == ' ' && next_char == ' ';
        let needs_escape = match byte {
            b'`' => true,
            b'\\' => rest.is_empty() || next_char.is_ascii_punctuation(),
            b'*' => !is_isolated,
            b'_' => {
                !(is_isolated || previous_char.is_alphanumeric() && next_char.is_alphanumeric())
            }
            b'~' => {
                std::mem::replace(has_tilde, true) && !previous_char.is_whitespace()
                    || next_char == '~'
            }
            b'[' => has_unbalanced_brackets,
            b']' => has_unbalanced_brackets || next_char == '(' && !context.is_in_link,
            b'(' => previous_char == ']' && context.is_in_link,
            b'<' => next_char.is_ascii_alphabetic() || matches!(next_char, '/' | '!' | '?'),
            b'&' => starts_with_entity_name(rest),
            _ => false,
        };
        if needs_escape || marker_index == Some(index) {
            output.extend([&text[copied_bytes..index], "\\"]);
            copied_bytes = index;
        }
    }
    output.push_str(&text[copied_bytes..]);
}

/// Escapes one complete line of untrusted text.
pub fn escape_line(line: &str) -> String {
    let mut output = String::with_capacity(line.len());
    escape_text(
        line,
        EscapeContext { starts_line: true, is_in_link: false, following_char: ' ' },
        &mut false,
        &mut output,
    );
    output
}

/// Returns the index of the character that would make `line` a heading, list, quote or other block.
fn find_block_marker(line: &str) -> Option<usize> {
    let is_marker_end = |rest: &str| rest.is_empty() || rest.starts_with(' ');
    let starts_block = match line.as_bytes().first()? {
        b'>' => true,
        b'#' => is_marker_end(line.trim_start_matches('#')),
        b'+' | b'*' => is_marker_end(&line[1..]),
        b'-' if is_marker_end(&line[1..]) => true,
        b'-' | b'=' | b'|' | b':' => line.bytes().all(|byte| b"-=|: ".contains(&byte)),
        b'[' => line.contains("]:"),
        b'0'..=b'9' => {
            let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
            return is_marker_end(rest.strip_prefix(['.', ')'])?)
                .then_some(line.len() - rest.len());
        }
        _ => false,
    };
    starts_block.then_some(0)
}

fn starts_with_entity_name(rest: &str) -> bool {
    let name_length =
        rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'#').count();
    name_length > 1 && rest[name_length..].starts_with(';')
}

fn is_balanced(text: &str, opening: char, closing: char) -> bool {
    let depth = text.chars().try_fold(0_usize, |depth, c| match c {
        _ if c == opening => Some(depth + 1),
        _ if c == closing => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}

/// Returns a fence of at least `min_length` backticks that nothing in `code` can close.
pub fn build_backtick_fence(code: &str, min_length: usize) -> String {
    let max_run_length =
        code.as_bytes().split(|&byte| byte != b'`').map(<[u8]>::len).max().unwrap_or(0);
    "`".repeat(min_length.max(max_run_length + 1))
}

/// Returns `url` percent-encoded so that it cannot end a link destination early.
pub fn escape_link_destination(url: &Url) -> String {
    let has_balanced_parentheses = is_balanced(url.as_str(), '(', ')');
    let mut output = String::with_capacity(url.as_str().len());
    for c in url.as_str().chars() {
        if " \\<>`|".contains(c) || !has_balanced_parentheses && "()".contains(c) {
            output.push_str(&format!("%{:02X}", c as u8));
        } else {
            output.push(c);
        }
    }
    output
}
