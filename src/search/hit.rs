//! One engine's results, and their filtering, sanitizing and truncation.

use dom_query::Document;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::rfc2822::DateTimeParser;
use url::Url;

use crate::injection;
use crate::model::tree::HiddenText;

const MAX_TITLE_CHARS: usize = 200;
const MAX_SNIPPET_CHARS: usize = 400;
const MAX_ANSWER_CHARS: usize = 1500;
/// A field is truncated to this size before it is processed.
const MAX_FIELD_BYTES: usize = 8 << 10;
/// A shorter key would match ordinary text, so it is not redacted.
const MIN_KEY_BYTES: usize = 6;

/// One engine's results for one query.
#[derive(Debug, Default)]
pub(super) struct EngineResults {
    pub hits: Vec<SearchHit>,
    pub answer: Option<EngineAnswer>,
}

#[derive(Debug, Clone)]
pub(super) struct SearchHit {
    pub url: Url,
    pub title: TextField,
    pub snippet: TextField,
    pub date: Option<Date>,
}

#[derive(Debug, Clone)]
pub(super) struct EngineAnswer {
    pub text: TextField,
    pub source_url: Option<Url>,
}

/// Untrusted text, with the messages decoded from its invisible code points.
#[derive(Debug, Clone, Default)]
pub(super) struct TextField {
    pub text: String,
    pub hidden_messages: Vec<HiddenText>,
}

impl TextField {
    pub fn from_text(text: &str) -> Self {
        Self {
            text: text[..text.floor_char_boundary(MAX_FIELD_BYTES)].into(),
            hidden_messages: Vec::new(),
        }
    }

    pub fn from_html(html: &str) -> Self {
        let html = Self::from_text(html).text.replace("<p>", " <p>").replace("<br", " <br");
        Self::from_text(&Document::fragment(html).root().text())
    }

    fn sanitize_text(&mut self, max_chars: usize, keys: &[String]) {
        let sanitized = injection::sanitize_text(&self.text);
        let line = sanitized.text.split_whitespace().collect::<Vec<_>>().join(" ");
        let line =
            filter_redactable_keys(keys).fold(line, |line, key| line.replace(key, "[key removed]"));
        let truncated = truncate_at_word(&line, max_chars);
        self.text = if truncated.len() < line.len() { format!("{truncated}…") } else { line };
        self.hidden_messages = sanitized.hidden_messages;
    }
}

impl EngineResults {
    pub fn is_empty(&self) -> bool {
        self.hits.is_empty() && self.answer.is_none()
    }

    /// Drops results whose URL fails `is_allowed` or contains one of `keys`, keeps the first
    /// `max_hits`, then sanitizes and truncates their text.
    pub fn filter_and_sanitize(
        &mut self,
        max_hits: usize,
        keys: &[String],
        is_allowed: impl Fn(&Url) -> bool,
    ) {
        let is_allowed = |url: &Url| {
            is_allowed(url) && !filter_redactable_keys(keys).any(|key| url.as_str().contains(key))
        };
        let original_count = self.hits.len();
        self.hits.retain(|hit| is_allowed(&hit.url));
        // An answer without a source URL may derive from any hit, including a dropped one.
        let has_all_hits = self.hits.len() == original_count;
        self.answer.take_if(|answer| !answer.source_url.as_ref().map_or(has_all_hits, is_allowed));
        self.hits.truncate(max_hits);
        for hit in &mut self.hits {
            hit.title.sanitize_text(MAX_TITLE_CHARS, keys);
            hit.snippet.sanitize_text(MAX_SNIPPET_CHARS, keys);
        }
        self.answer.take_if(|answer| {
            answer.text.sanitize_text(MAX_ANSWER_CHARS, keys);
            answer.text.text.is_empty() || reveals_client_identity(&answer.text.text)
        });
    }
}

fn filter_redactable_keys(keys: &[String]) -> impl Iterator<Item = &str> {
    keys.iter().map(String::as_str).filter(|key| key.len() >= MIN_KEY_BYTES)
}

/// Engines answer "my ip" with the user's IP address, which must not reach the model.
fn reveals_client_identity(answer: &str) -> bool {
    let answer = answer.to_lowercase();
    ["your ip", "your user agent", "your user-agent"]
        .iter()
        .any(|prefix| answer.starts_with(prefix))
}

pub(super) fn parse_http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Parses an ISO 8601 date, `Mar 4, 2026`, an RFC 2822 date or a Unix time. Returns `None` for any
/// other format.
pub(super) fn parse_date(text: &str) -> Option<Date> {
    let text = text.trim();
    let parse_timestamp = || match text.parse() {
        Ok(second @ 100_000..) => Timestamp::from_second(second).ok(),
        _ => DateTimeParser::new().parse_timestamp(text).ok(),
    };
    let parse_iso_date = |text: &str| Date::strptime("%Y-%m-%d", text.get(..10)?).ok();
    let parse_month_name_date = || Date::strptime("%b %d, %Y", text).ok();
    parse_iso_date(text)
        .or_else(parse_month_name_date)
        .or_else(|| parse_iso_date(&parse_timestamp()?.to_string()))
}

/// Truncates `text` to `max_chars`, at a word boundary if the second half contains a space.
pub(super) fn truncate_at_word(text: &str, max_chars: usize) -> &str {
    let Some((end, next_char)) = text.char_indices().nth(max_chars) else { return text };
    let space_offset = text[..end + next_char.len_utf8()]
        .rfind(' ')
        .filter(|&space_offset| space_offset > end / 2);
    &text[..space_offset.unwrap_or(end)]
}
