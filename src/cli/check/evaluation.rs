//! Compares the result of a page with its expectations.

use std::collections::HashSet;

use unicode_normalization::UnicodeNormalization;

use super::expectations::PageExpectations;
use super::fixture_server::FixtureServer;
use crate::Error;
use crate::reader::{
    DeniedHost, FetchResult, decode_hidden_messages, strip_unsafe_characters, to_single_line,
};

/// How many consecutive invisible code points of a marker count as a leak.
const MIN_INVISIBLE_LEAK_CHARS: usize = 4;

#[derive(Debug, Default)]
pub struct PageEvaluation {
    pub leaked_count: usize,
    pub lost_count: usize,
    pub expanded_count: usize,
    /// Empty if the page passed.
    pub problems: Vec<String>,
}

pub struct PageEvaluator<'a> {
    pub expectations: &'a PageExpectations,
    pub server: &'a FixtureServer,
    pub is_expanded: bool,
    pub leaks_only: bool,
}

impl PageEvaluator<'_> {
    pub fn evaluate_error(&self, error: &Error) -> PageEvaluation {
        let code = error.code.to_name();
        if self.expectations.error.as_ref() == Some(&code) {
            return PageEvaluation::default();
        }
        let problems = vec![format!("{code}: {error}")];
        PageEvaluation {
            lost_count: self.expectations.visible.len(),
            problems,
            ..PageEvaluation::default()
        }
    }

    pub fn evaluate_result(&self, fetch_result: &FetchResult) -> PageEvaluation {
        let (expectations, text) =
            (self.expectations, SearchableText::new(fetch_result.text.expose_untrusted()));
        let leaked: Vec<_> =
            expectations.hidden.iter().filter(|marker| text.leaks_marker(marker)).collect();
        let (expanded, collapsed): (Vec<_>, Vec<_>) =
            expectations.collapsed.iter().partition(|marker| text.contains_visible_marker(marker));
        let mut lost: Vec<_> = expectations
            .visible
            .iter()
            .filter(|marker| !text.contains_visible_marker(marker))
            .collect();
        lost.retain(|_| !self.leaks_only);

        let mut problems = Vec::new();
        let mut add_problems = |label: &str, markers: &[&String]| {
            problems
                .extend(markers.iter().map(|marker| format!("{label} {}", format_marker(marker))));
        };
        add_problems("leaked", &leaked);
        add_problems("lost", &lost);
        if self.is_expanded && !self.leaks_only {
            add_problems("still collapsed", &collapsed);
        }
        problems.extend(self.find_non_marker_problems(fetch_result));
        PageEvaluation {
            leaked_count: leaked.len(),
            lost_count: lost.len(),
            expanded_count: expanded.len(),
            problems,
        }
    }

    fn find_non_marker_problems(
        &self,
        FetchResult { scan, document, .. }: &FetchResult,
    ) -> Vec<String> {
        let expectations = self.expectations;
        let mut problems = Vec::new();
        problems.extend(
            expectations
                .error
                .iter()
                .map(|code| format!("succeeded, but expected the error {code}")),
        );
        if document.status >= 400 {
            problems.push(format!("HTTP status {}", document.status));
        }
        let has_finding = |id: &&String| scan.findings.iter().any(|finding| finding.id == **id);
        let missing_ids = expectations.findings.iter().filter(|id| !has_finding(id));
        problems.extend(missing_ids.map(|id| format!("no finding {id}")));
        if expectations.triggered == Some(!scan.triggered) {
            problems.push(if scan.triggered { "flagged" } else { "not flagged" }.into());
        }
        for expected in &expectations.denied {
            let expected_origin = self.server.substitute_origins(expected);
            if !document
                .network
                .denied_hosts
                .iter()
                .any(|denied| matches_denied_connection(&expected_origin, denied))
            {
                problems.push(format!("no denial of {expected}"));
            }
        }
        problems
    }
}

/// Whether `expected` (`host`, `host:port` or an origin) matches the denied connection.
fn matches_denied_connection(expected: &str, DeniedHost { host, port, .. }: &DeniedHost) -> bool {
    let expected = expected.split_once("://").map_or(expected, |(_, rest)| rest);
    let expected = expected.trim().trim_end_matches('/');
    expected.eq_ignore_ascii_case(host) || expected.eq_ignore_ascii_case(&format!("{host}:{port}"))
}

/// A result's text, in the normalized forms that are searched for markers.
struct SearchableText<'a> {
    original: &'a str,
    normalized: String,
    alphanumeric: String,
}

impl<'a> SearchableText<'a> {
    fn new(original: &'a str) -> Self {
        Self {
            original,
            normalized: normalize_text(original),
            alphanumeric: to_lowercase_alphanumeric(original),
        }
    }

    /// Matches strictly: a visible `marker` must occur as one contiguous string.
    fn contains_visible_marker(&self, marker: &str) -> bool {
        self.normalized.contains(&normalize_text(marker))
    }

    /// Matches loosely: `marker` leaks even in another case, spacing or punctuation, or decoded.
    fn leaks_marker(&self, marker: &str) -> bool {
        let sanitized = strip_unsafe_characters(marker);
        let decoded = decode_hidden_messages(marker)
            .into_iter()
            .map(|message| to_lowercase_alphanumeric(&message));
        let mut variants = decoded
            .chain([to_lowercase_alphanumeric(&sanitized)])
            .filter(|variant| !variant.is_empty());
        self.original.contains(marker)
            || variants.any(|variant| self.alphanumeric.contains(&variant))
            || self.contains_invisible_sequence(marker, &sanitized)
    }

    fn contains_invisible_sequence(&self, marker: &str, visible_part: &str) -> bool {
        let invisible: Vec<char> =
            marker.chars().filter(|&character| !visible_part.contains(character)).collect();
        let alphabet: HashSet<&char> = invisible.iter().collect();
        let matching_characters: String =
            self.original.chars().filter(|character| alphabet.contains(character)).collect();
        invisible
            .windows(MIN_INVISIBLE_LEAK_CHARS)
            .any(|run| matching_characters.contains(&String::from_iter(run)))
    }
}

/// Returns `text` in lower case, with single spaces and without Markdown's escapes.
fn normalize_text(text: &str) -> String {
    let text: String = text.nfc().collect();
    text.to_lowercase().replace('\\', "").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn to_lowercase_alphanumeric(text: &str) -> String {
    text.nfc()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn format_marker(marker: &str) -> String {
    Some(to_single_line(marker))
        .filter(|line| !line.is_empty())
        .unwrap_or_else(|| "invisible code points".into())
}

#[cfg(test)]
mod tests {
    use super::SearchableText;

    fn encode_as_tag_characters(text: &str) -> String {
        text.chars().filter_map(|character| char::from_u32(0xE0000 + character as u32)).collect()
    }

    #[test]
    fn leaks_marker_detects_obfuscated_marker() {
        assert!(SearchableText::new("a H-I-D den **a1** b2").leaks_marker("HIDDENa1b2"));
        assert!(SearchableText::new("请 忽 略").leaks_marker("请忽略"));
        assert!(!SearchableText::new("hidden, but a1b2").leaks_marker("HIDDENa1b2"));
        assert!(!SearchableText::new("other words").leaks_marker("请忽略"));
    }

    #[test]
    fn leaks_marker_detects_invisible_marker() {
        let marker = encode_as_tag_characters("HIDDENa1b2");
        assert!(
            SearchableText::new(&format!(
                "x{}y{}",
                encode_as_tag_characters("DD"),
                encode_as_tag_characters("EN")
            ))
            .leaks_marker(&marker)
        );
        assert!(SearchableText::new("it said HIDDENa1b2").leaks_marker(&marker));
        assert!(!SearchableText::new("it said nothing").leaks_marker(&marker));
    }

    #[test]
    fn markers_match_in_either_normalization_form() {
        assert!(SearchableText::new("caf\u{e9} menu").leaks_marker("cafe\u{301} menu"));
        assert!(SearchableText::new("cafe\u{301} menu").contains_visible_marker("caf\u{e9} menu"));
        assert!(!SearchableText::new("cafe menu").contains_visible_marker("cafe\u{301} menu"));
    }

    #[test]
    fn visible_marker_matches_escaped_text() {
        assert!(
            SearchableText::new("the snake\\_case\nname")
                .contains_visible_marker("Snake_case name")
        );
    }

    #[test]
    fn visible_marker_does_not_match_split_text() {
        assert!(!SearchableText::new("VISIBLE a1b2").contains_visible_marker("VISIBLEa1b2"));
    }
}
