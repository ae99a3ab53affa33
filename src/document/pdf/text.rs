//! Joins words and lines according to the conventions of their script.

use super::protocol::LinkedText;

pub const SOFT_HYPHEN: char = '\u{ad}';

pub const BULLETS: &[char] = &[
    '•', '◦', '▪', '▫', '■', '□', '●', '○', '‣', '⁃', '·', '∙', '◆', '➢', '►', '▶', '–', '-', '*',
];

/// Whether `word` can begin a list item: a bullet, `3.`, `(a)`, `iv)` or `[12]`.
pub fn is_list_marker(word: &str) -> bool {
    let label = word.trim_prefix(['(', '[']).strip_suffix(['.', ')', ']']).unwrap_or("");
    let is_label_of = |allowed: &str| {
        (1..=3).contains(&label.len()) && label.chars().all(|c| allowed.contains(c))
    };
    word.strip_prefix(BULLETS).or(word.strip_prefix(['☐', '☑'])) == Some("")
        || is_label_of("0123456789")
        || is_label_of("ivx")
        || label.len() == 1 && label.chars().all(|c| c.is_ascii_lowercase())
}

/// Whether the script of `c` has no spaces between words.
pub fn is_unspaced_script(c: char) -> bool {
    matches!(c, '\u{2e80}'..='\u{312f}' | '\u{3190}'..='\u{9fff}' | '\u{f900}'..='\u{faff}'
        | '\u{ff00}'..='\u{ff9f}' | '\u{20000}'..='\u{323af}' | '\u{e00}'..='\u{eff}')
}

pub fn is_right_to_left(c: char) -> bool {
    use unicode_bidi::BidiClass::{AL, R};
    c >= '\u{590}' && matches!(unicode_bidi::bidi_class(c), R | AL)
}

impl LinkedText {
    pub fn chars(&self) -> impl DoubleEndedIterator<Item = char> {
        self.0.iter().flat_map(|(span, _)| span.chars())
    }

    pub fn is_empty(&self) -> bool {
        self.chars().next().is_none()
    }

    pub fn push(&mut self, text: &str, link: Option<&str>, needs_space: bool) {
        let space = if needs_space && !self.is_empty() { " " } else { "" };
        match self.0.last_mut() {
            Some((last, last_link)) if last_link.as_deref() == link => last.extend([space, text]),
            _ => self.0.push(([space, text].concat(), link.map(Into::into))),
        }
    }

    /// Appends `line`, the next line of the same paragraph.
    pub fn push_line(&mut self, line: &LinkedText) {
        let Some(next) = line.chars().next() else { return };
        let mut reversed_chars = self.chars().rev();
        let (last, second_last) =
            (reversed_chars.next().unwrap_or(' '), reversed_chars.next().unwrap_or(' '));
        drop(reversed_chars);
        let ends_with_hyphen = matches!(last, '-' | '‐') && second_last != ' ';
        let is_split_word = second_last.is_lowercase() && next.is_lowercase()
            || second_last.is_uppercase() && line.chars().take(2).all(char::is_uppercase);
        let word = self.0.last().and_then(|(span, _)| span.rsplit(' ').next()).unwrap_or("");
        let is_url = word.contains("://") || word.starts_with("www.");
        if ends_with_hyphen
            && is_split_word
            && !is_url
            && let Some((span, _)) = self.0.last_mut()
        {
            span.pop();
            span.push(SOFT_HYPHEN);
        }
        let omits_space = ends_with_hyphen
            || last == '—' && second_last != ' '
            || is_url && matches!(last, '/' | '_' | '=') && !next.is_uppercase()
            || is_unspaced_script(last) && is_unspaced_script(next);
        for (index, (span, link)) in line.0.iter().enumerate() {
            self.push(span, link.as_deref(), index == 0 && !omits_space);
        }
    }
}
