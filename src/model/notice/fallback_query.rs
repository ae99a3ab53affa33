//! The search query for a page that is gone or blocked.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

const MAX_QUERY_WORDS: usize = 12;
const MAX_WORD_CHARS: usize = 30;
const STOP_WORDS: [&str; 8] = ["index", "html", "htm", "shtml", "php", "asp", "aspx", "jsp"];

/// Words from the URL that the caller requested.
#[derive(Debug, Clone)]
pub struct FallbackQuery(String);

impl FallbackQuery {
    /// Builds a query from the host and the last path words of `url`. Query parameters and IDs are
    /// omitted, as they may be secrets. The query has only letters, digits, spaces, `.` and `-`, so it
    /// can be pasted into a shell.
    pub fn from_url(url: &Url) -> Option<Self> {
        let is_shell_safe = |host: &&str| {
            host.chars().all(|character| character.is_alphanumeric() || ".-".contains(character))
        };
        let host = url.domain().filter(is_shell_safe)?;
        let path = percent_decode_str(url.path()).decode_utf8_lossy();
        let segments = path.split('/').filter(|segment| !split_words(segment).any(is_id));
        let words: Vec<_> =
            segments.flat_map(split_words).filter(|word| !STOP_WORDS.contains(word)).collect();
        let last_words = &words[words.len().saturating_sub(MAX_QUERY_WORDS)..];
        Some(Self([&[host.trim_prefix("www.")], last_words].concat().join(" ")))
    }
}

impl fmt::Display for FallbackQuery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

fn split_words(segment: &str) -> impl Iterator<Item = &str> {
    segment.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn is_id(word: &str) -> bool {
    let count_bytes = |predicate: fn(&u8) -> bool| word.bytes().filter(predicate).count();
    let (digit_count, uppercase_count) =
        (count_bytes(u8::is_ascii_digit), count_bytes(u8::is_ascii_uppercase));
    let looks_random =
        digit_count > 0 || uppercase_count > 3 && count_bytes(u8::is_ascii_lowercase) > 0;
    word.chars().count() > MAX_WORD_CHARS || word.is_ascii() && word.len() >= 8 && looks_random
}
