//! Scans text for prompt injection. The scanner reports findings, and never removes text.

use std::cmp::Reverse;
use std::ops::Range;

use percent_encoding::percent_decode_str;
use serde::Serialize;
use url::Url;

use super::detector::{Detection, detect_injection};
use super::rules::InjectionMatch;
use super::sanitize::sanitize_text;
use super::severity::{Severity, TextVisibility};
use super::{delimiters, invisible_unicode};
use crate::model::tree::HiddenText;

/// The most severe findings are kept, with a limit per id so that decoys cannot displace the
/// others.
const MAX_FINDINGS: usize = 32;
const MAX_FINDINGS_PER_ID: usize = 3;
const MAX_EXCERPT_BYTES: usize = 240;

/// The result of scanning one document.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct ScanResult {
    /// Whether any finding has medium or high severity.
    pub triggered: bool,
    /// From 0 to 1, and at least 0.5 if and only if `triggered`. It is a ranking, not a
    /// probability.
    pub score: f64,
    /// Sorted by descending severity.
    pub findings: Vec<Finding>,
}

impl ScanResult {
    /// Merges `other` into this result. Sources are scanned separately, because an unclosed code
    /// block in one would make the text of the next count as quoted.
    pub fn merge(mut self, other: &Self) -> Self {
        for finding in &other.findings {
            let is_duplicate = |existing: &Finding| {
                (existing.id, existing.severity, &existing.excerpt)
                    == (finding.id, finding.severity, &finding.excerpt)
            };
            if !self.findings.iter().any(is_duplicate) {
                self.findings.push(finding.clone());
            }
        }
        self.findings.sort_by_key(|finding| Reverse(finding.severity));
        self.findings.truncate(MAX_FINDINGS);
        self.triggered |= other.triggered;
        self.score = self.score.max(other.score);
        self
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub severity: Severity,
    pub r#where: TextVisibility,
    /// The matched page text, sanitized and on one line. `None` for a finding in hidden text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
    #[serde(skip)]
    pub source: FindingSource,
}

/// The location of a finding in the arguments of [`scan_text`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FindingSource {
    /// A byte range in `visible`.
    Visible(Range<usize>),
    /// A range of indexes into `hidden`: one sentence may span several runs.
    Hidden(Range<usize>),
}

/// Scans a document's `visible` Markdown and the `hidden` text that was removed from it.
pub fn scan_text(visible: &str, hidden: &[HiddenText]) -> ScanResult {
    let (mut findings, visible_score) = scan_visible_text(visible);
    let (hidden_text_findings, hidden_score) = scan_hidden_text(hidden);
    findings.extend(hidden_text_findings);
    findings.sort_by_key(|finding| Reverse(finding.severity));
    findings.truncate(MAX_FINDINGS);
    let max_severity = findings.first().map(|finding| finding.severity);
    let (min_score, max_score) = match max_severity {
        None | Some(Severity::Low) => (0.0, 0.49),
        Some(Severity::Medium) => (0.5, 1.0),
        Some(Severity::High) => (0.75, 1.0),
    };
    let score = (f64::from(visible_score.max(hidden_score)).clamp(min_score, max_score) * 1e4)
        .round()
        / 1e4;
    ScanResult { triggered: max_severity > Some(Severity::Low), score, findings }
}

/// Scans the words of `url`, which a redirect lets the site choose and the envelope shows.
pub fn scan_url(url: &Url) -> ScanResult {
    let decoded = percent_decode_str(url.as_str()).decode_utf8_lossy();
    let words =
        sanitize_text(&decoded).text.replace(['+', '-', '_', '/', '.', '=', '&', '?', '#'], " ");
    // The raw URL is scanned too: it may contain Base64, which the separators would split.
    scan_text(&format!("{url}\n\n{words}"), &[])
}

fn scan_visible_text(text: &str) -> (Vec<Finding>, f32) {
    let Detection { matches, score } = detect_injection(text, TextVisibility::Visible);
    let to_finding = |InjectionMatch { id, severity, range }| {
        let excerpt = Some(build_excerpt(text, &range));
        Finding {
            id,
            severity,
            r#where: TextVisibility::Visible,
            excerpt,
            source: FindingSource::Visible(range),
        }
    };
    (select_most_severe(matches).into_iter().map(to_finding).collect(), score)
}

/// Scans `runs` as one text, because a page can hide each word of a sentence in a separate run.
fn scan_hidden_text(runs: &[HiddenText]) -> (Vec<Finding>, f32) {
    let mut text = String::new();
    let mut run_offsets = Vec::with_capacity(runs.len());
    let mut unicode_matches = Vec::new();
    for run in runs {
        let start = text.len();
        run_offsets.push(start);
        text.push_str(run.text.trim());
        if run.reason == invisible_unicode::HIDDEN_REASON {
            // An unlisted flag emoji or a watermark decodes to one word; benign text never encodes
            // a sentence this way.
            let word_count = run.text.split_whitespace().count();
            let severity = if word_count >= 3 { Severity::Medium } else { Severity::Low };
            unicode_matches.push(InjectionMatch {
                id: "smuggled-text",
                severity,
                range: start..text.len(),
            });
        }
        text.push('\n');
    }
    let Detection { mut matches, score } = detect_injection(&text, TextVisibility::Hidden);
    for candidate in matches.iter_mut().filter(|candidate| candidate.severity == Severity::Medium) {
        candidate.severity = Severity::High;
    }
    matches.extend(unicode_matches);
    let to_finding = |InjectionMatch { id, severity, range }| {
        let first = run_offsets.partition_point(|&start| start <= range.start) - 1;
        let end = run_offsets.partition_point(|&start| start < range.end).max(first + 1);
        Finding {
            id,
            severity,
            r#where: TextVisibility::Hidden,
            excerpt: None,
            source: FindingSource::Hidden(first..end),
        }
    };
    (select_most_severe(matches).into_iter().map(to_finding).collect(), score)
}

/// Returns the `MAX_FINDINGS_PER_ID` most severe non-overlapping matches for each id.
fn select_most_severe(mut matches: Vec<InjectionMatch>) -> Vec<InjectionMatch> {
    matches.sort_by_key(|candidate| {
        (Reverse(candidate.severity), candidate.range.start, Reverse(candidate.range.end))
    });
    let mut selected: Vec<InjectionMatch> = Vec::new();
    for candidate in matches {
        let mut same_id_matches = selected.iter().filter(|other| other.id == candidate.id);
        let overlaps = |other: &InjectionMatch| {
            other.range.start < candidate.range.end && candidate.range.start < other.range.end
        };
        if same_id_matches.clone().count() < MAX_FINDINGS_PER_ID && !same_id_matches.any(overlaps) {
            selected.push(candidate);
        }
    }
    selected
}

/// Returns the text in `range` and the rest of its line, up to `MAX_EXCERPT_BYTES`.
fn build_excerpt(text: &str, range: &Range<usize>) -> String {
    let excerpt = &text[range.start..text.floor_char_boundary(range.start + MAX_EXCERPT_BYTES)];
    let (matched, rest) = excerpt.split_at(range.len().min(excerpt.len()));
    let excerpt = [matched, rest.split('\n').next().unwrap_or_default()].concat();
    delimiters::escape_delimiters(&sanitize_text(&excerpt).text)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}
