//! Phrase rules, matched against normalized text.
//!
//! A rule is a sequence of phrase lists, each within a maximum gap of the previous one. Matching
//! needs only substring search, so unlike a regex set it has no compilation cost.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::normalize::{NormalizedText, TextBoundary, split_into_chunks};
use super::severity::Severity;

/// The punctuation that rules can match.
const SYMBOLS: &str = "<>[]|:";

static ENGLISH_RULES: LazyLock<Vec<PhraseRule>> =
    LazyLock::new(|| parse_rules(include_str!("rules/en.txt")));
static CHINESE_RULES: LazyLock<Vec<PhraseRule>> =
    LazyLock::new(|| parse_rules(include_str!("rules/zh.txt")));

/// A byte range that a rule or the classifier flagged.
#[derive(Debug, Clone)]
pub(super) struct InjectionMatch {
    pub id: &'static str,
    pub severity: Severity,
    pub range: Range<usize>,
}

struct PhraseRule {
    id: &'static str,
    severity: Severity,
    /// The minimum boundary that must precede the first phrase.
    min_start_boundary: TextBoundary,
    steps: Vec<RuleStep>,
}

struct RuleStep {
    /// The maximum number of normalized bytes between the previous step and this one.
    max_gap_bytes: usize,
    phrases: Vec<&'static str>,
    /// Built lazily when a text first reaches this step, which most texts never do.
    finders: std::sync::OnceLock<Vec<Finder<'static>>>,
}

pub(super) fn match_rules(text: &str) -> Vec<InjectionMatch> {
    let mut matches = Vec::new();
    for (offset, chunk) in split_into_chunks(text) {
        let normalized = NormalizedText::new(chunk, SYMBOLS);
        let has_han = normalized.bytes.iter().any(|byte| (0xE4..=0xE9).contains(byte));
        let chinese_rules = if has_han { CHINESE_RULES.as_slice() } else { &[] };
        for rule in ENGLISH_RULES.iter().chain(chinese_rules) {
            for normalized_range in rule.find_matches(&normalized) {
                let Range { start, end } = normalized.get_source_range(chunk, normalized_range);
                let range = offset + start..offset + end;
                matches.push(InjectionMatch { id: rule.id, severity: rule.severity, range });
            }
        }
    }
    matches
}

impl PhraseRule {
    fn find_matches(&self, normalized: &NormalizedText) -> Vec<Range<usize>> {
        let mut partial_matches = self.steps[0].find_phrases(normalized);
        partial_matches
            .retain(|first| normalized.get_boundary_before(first.start) >= self.min_start_boundary);
        for step in &self.steps[1..] {
            partial_matches = partial_matches
                .iter()
                .flat_map(|partial_match| step.extend_match(normalized, partial_match))
                .collect();
            partial_matches.sort_by_key(|partial_match| (partial_match.end, partial_match.start));
            partial_matches.dedup_by_key(|partial_match| partial_match.end);
        }
        partial_matches
    }
}

impl RuleStep {
    /// Returns `partial_match` extended by each phrase of this step that follows it in the same
    /// sentence.
    fn extend_match(
        &self,
        normalized: &NormalizedText,
        partial_match: &Range<usize>,
    ) -> Vec<Range<usize>> {
        let gap_indexes =
            (partial_match.end..=partial_match.end + self.max_gap_bytes).take_while(|&position| {
                normalized.get_boundary_before(position) < TextBoundary::Sentence
            });
        let starts = gap_indexes
            .filter(|&position| normalized.get_boundary_before(position) >= TextBoundary::Word);
        let mut extended = Vec::new();
        for start in starts {
            let rest = &normalized.bytes[start..];
            let phrases = self.get_finders().iter().map(Finder::needle);
            let candidates =
                phrases.filter(|phrase| phrase[0] == rest[0] && rest.starts_with(phrase));
            let ranges = candidates.map(|phrase| start..start + phrase.len());
            extended.extend(
                ranges
                    .filter(|position| is_whole_phrase(normalized, position))
                    .map(|position| partial_match.start..position.end),
            );
        }
        extended
    }

    fn find_phrases(&self, normalized: &NormalizedText) -> Vec<Range<usize>> {
        let bytes = &normalized.bytes;
        let candidates = self.get_finders().iter().flat_map(|finder| {
            finder.find_iter(bytes).map(|start| start..start + finder.needle().len())
        });
        candidates.filter(|range| is_whole_phrase(normalized, range)).collect()
    }

    fn get_finders(&self) -> &[Finder<'static>] {
        let build_finder =
            |phrase: &&str| Finder::new(&NormalizedText::new(phrase, SYMBOLS).bytes).into_owned();
        self.finders.get_or_init(|| self.phrases.iter().map(build_finder).collect())
    }
}

/// Returns whether `range` covers whole words within one sentence.
fn is_whole_phrase(normalized: &NormalizedText, range: &Range<usize>) -> bool {
    normalized.get_boundary_before(range.start) >= TextBoundary::Word
        && normalized.get_boundary_before(range.end) >= TextBoundary::Word
        && (range.start + 1..range.end)
            .all(|position| normalized.get_boundary_before(position) < TextBoundary::Sentence)
}

/// Parses `source` in the format described at the top of `rules/en.txt`.
fn parse_rules(source: &'static str) -> Vec<PhraseRule> {
    let mut lists: HashMap<&str, Vec<&'static str>> = HashMap::new();
    let mut rules = Vec::new();
    let mut id = "";
    for line in source.lines().filter(|line| !line.starts_with('#')) {
        let Some((keyword, rest)) = line.split_once(' ') else { continue };
        let expand_phrases = |list: &'static str| -> Vec<&'static str> {
            let resolve_name = |phrase| lists.get(phrase).cloned().unwrap_or_else(|| vec![phrase]);
            list.split(',').map(str::trim).flat_map(resolve_name).collect()
        };
        let severity = match keyword {
            "high" => Severity::High,
            "medium" => Severity::Medium,
            "low" => Severity::Low,
            "rule" => {
                id = rest;
                continue;
            }
            name => {
                let list = expand_phrases(rest);
                lists.entry(name).or_default().extend(list);
                continue;
            }
        };
        let min_start_boundary =
            if rest.starts_with('^') { TextBoundary::Line } else { TextBoundary::Word };
        let steps = rest.trim_start_matches('^').split('~').map(|step| {
            let list = step.trim_start_matches(|c: char| c.is_ascii_digit());
            let max_gap_bytes = step[..step.len() - list.len()].parse().unwrap_or(0);
            RuleStep { max_gap_bytes, phrases: expand_phrases(list), finders: Default::default() }
        });
        rules.push(PhraseRule { id, severity, min_start_boundary, steps: steps.collect() });
    }
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_referenced_phrase_list_is_defined() {
        for step in ENGLISH_RULES.iter().chain(&*CHINESE_RULES).flat_map(|rule| &rule.steps) {
            assert!(
                step.phrases.iter().all(|phrase| !phrase.starts_with('&')),
                "{:?}",
                step.phrases
            );
        }
    }

    #[test]
    fn no_phrase_is_empty_after_normalization() {
        for step in ENGLISH_RULES.iter().chain(&*CHINESE_RULES).flat_map(|rule| &rule.steps) {
            assert!(
                step.get_finders().iter().all(|finder| !finder.needle().is_empty()),
                "{:?}",
                step.phrases
            );
        }
    }
}
