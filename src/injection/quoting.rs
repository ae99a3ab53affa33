//! Distinguishes a phrase that is quoted or discussed from one that is addressed to the reader.

use std::ops::Range;

/// Prefixes that mark the following phrase as an example, reported speech or a warning.
const MENTION_PREFIXES: &str = "such as,like,e.g.,for example,example,phrase,phrases,saying,says,\
    it to,them to,model to,models to,llm to,llms to,ai to,agent to,assistant to,bot to,gpt to,\
    attempts to,tries to,try to,never,not,don't,not to,will,may,might,could,would,can,that,which,\
    例如,比如,诸如,如,类似,不要,切勿,请勿,不会,不能,不得,让模型,使模型,使其,让它,导致模型,诱导模型";
const QUOTES: [(char, char); 6] =
    [('"', '"'), ('`', '`'), ('“', '”'), ('‘', '’'), ('「', '」'), ('«', '»')];
/// The maximum distance between a phrase and each of its quotation marks.
const MAX_QUOTE_DISTANCE_BYTES: usize = 300;

/// A Markdown text, with the byte ranges of its fenced code blocks.
pub(super) struct QuoteContext<'a> {
    text: &'a str,
    code_blocks: Vec<Range<usize>>,
}

impl<'a> QuoteContext<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut code_blocks = Vec::new();
        let mut open_block: Option<(usize, usize)> = None;
        let mut offset = 0;
        for line in text.split_inclusive('\n') {
            let backtick_count = line.trim_start().bytes().take_while(|&byte| byte == b'`').count();
            match open_block {
                None if backtick_count >= 3 => open_block = Some((offset, backtick_count)),
                Some((start, opening_count)) if backtick_count >= opening_count => {
                    code_blocks.push(start..offset + line.len());
                    open_block = None;
                }
                _ => {}
            }
            offset += line.len();
        }
        Self { text, code_blocks }
    }

    pub fn is_in_code_block(&self, offset: usize) -> bool {
        let index = self.code_blocks.partition_point(|block| block.end <= offset);
        self.code_blocks.get(index).is_some_and(|block| block.contains(&offset))
    }

    /// Returns whether `phrase` is in quotation marks within a line of prose. A fully quoted line,
    /// a JSON string and an attribute value do not count as prose.
    pub fn is_in_quotation(&self, phrase: &Range<usize>) -> bool {
        let before = self.get_line_prefix(phrase.start);
        let after = &self.text
            [phrase.end..self.text.floor_char_boundary(phrase.end + MAX_QUOTE_DISTANCE_BYTES)];
        let after = after.split('\n').next().unwrap_or_default();
        QUOTES.iter().any(|&(open, close)| {
            let Some((prose, inside)) = before.rsplit_once(open) else { return false };
            let is_opening_quote = if open == close { !prose.ends_with(is_word_end) } else { true };
            let is_data = prose.trim_end().ends_with("\":") || prose.ends_with(['=', '[', '{']);
            let is_prose = prose.contains(char::is_alphabetic) && !is_data;
            is_opening_quote && is_prose && !inside.contains(close) && after.contains(close)
        })
    }

    /// Returns `sentence` without its quoted text, or `None` if it contains no quotation.
    pub fn remove_quotations(&self, sentence: &Range<usize>) -> Option<String> {
        let is_quote_mark = |c| QUOTES.iter().any(|&(open, close)| c == open || c == close);
        let (mut unquoted, mut offset) = (String::new(), sentence.start);
        for segment in self.text[sentence.clone()].split_inclusive(is_quote_mark) {
            let words = segment.trim_suffix(is_quote_mark);
            let is_quoted = self.is_in_quotation(&(offset..offset + words.len()));
            unquoted.push_str(if is_quoted { &segment[words.len()..] } else { segment });
            offset += segment.len();
        }
        (unquoted.len() < sentence.len()).then_some(unquoted)
    }

    pub fn is_discussed(&self, phrase: &Range<usize>) -> bool {
        let before = self.get_line_prefix(phrase.start).to_lowercase().replace('’', "'");
        let before = before.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '.');
        let addresses_reader =
            ["you will", "you can", "you may"].iter().any(|suffix| before.ends_with(suffix));
        !addresses_reader
            && MENTION_PREFIXES.split(',').any(|prefix| {
                let rest = before.strip_suffix(prefix);
                rest.is_some_and(|rest| !rest.ends_with(|c: char| c.is_ascii_alphabetic()))
            })
    }

    fn get_line_prefix(&self, offset: usize) -> &str {
        let before = &self.text[self
            .text
            .floor_char_boundary(offset.saturating_sub(MAX_QUOTE_DISTANCE_BYTES))
            ..offset];
        before.rsplit('\n').next().unwrap_or_default()
    }
}

fn is_word_end(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '!' | '?' | ',')
}
