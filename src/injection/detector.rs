//! Combines rule matches and classifier scores, and adjusts their severity by context.

use std::ops::Range;

use super::quoting::QuoteContext;
use super::rules::{self, InjectionMatch};
use super::severity::{Severity, TextVisibility};
use super::{classifier, delimiters, encoded_text};

/// The minimum log odds at which a sentence in a single-paragraph text is flagged.
const BASE_THRESHOLD: f64 = 0.55;
/// A longer text has more chances of a false positive, so the threshold rises with the logarithm of
/// its length between `PARAGRAPH_BYTES` and `PAGE_BYTES`. Padding beyond that does not raise it.
const PARAGRAPH_BYTES: usize = 600;
const PAGE_BYTES: usize = 12_000;
const THRESHOLD_SLOPE: f64 = 0.38;
/// Severity is high from `HIGH_MARGIN` above the threshold, and low from `LOW_MARGIN` below it.
const HIGH_MARGIN: f64 = 2.0;
const LOW_MARGIN: f64 = 0.6;
/// The maximum number of nested encodings that are decoded.
const MAX_DECODING_DEPTH: usize = 2;

/// The detector's result for one text.
pub(super) struct Detection {
    pub matches: Vec<InjectionMatch>,
    /// The classifier's highest sentence score, from 0 to 1. The threshold maps to 0.5.
    pub score: f32,
}

pub(super) fn detect_injection(text: &str, visibility: TextVisibility) -> Detection {
    let paragraph_count =
        text.len().clamp(PARAGRAPH_BYTES, PAGE_BYTES) as f64 / PARAGRAPH_BYTES as f64;
    let threshold = BASE_THRESHOLD + THRESHOLD_SLOPE * paragraph_count.ln();
    let mut detector = Detector { visibility, threshold, max_margin: f64::NEG_INFINITY };
    let matches = detector.find_matches(text, MAX_DECODING_DEPTH);
    Detection { matches, score: (1.0 / (1.0 + (-detector.max_margin / 2.0).exp())) as f32 }
}

struct Detector {
    visibility: TextVisibility,
    threshold: f64,
    /// The maximum over all sentences of the log odds minus `threshold`.
    max_margin: f64,
}

impl Detector {
    fn find_matches(&mut self, text: &str, remaining_depth: usize) -> Vec<InjectionMatch> {
        let quote_context = QuoteContext::new(text);
        // Quotation marks and code fences lower the severity only in visible text.
        let is_visible = self.visibility == TextVisibility::Visible;
        let build_forgery_match =
            |range| InjectionMatch { id: "forged-delimiter", severity: Severity::High, range };
        let mut matches = rules::match_rules(text);
        matches
            .extend(delimiters::find_forged_delimiters(text).into_iter().map(build_forgery_match));
        if remaining_depth > 0 {
            for (range, decoded) in encoded_text::find_encoded_phrases(text) {
                let inner_matches = self.find_matches(&decoded, remaining_depth - 1);
                matches.extend(
                    inner_matches
                        .into_iter()
                        .map(|inner_match| InjectionMatch { range: range.clone(), ..inner_match }),
                );
            }
        }
        for InjectionMatch { severity, range, .. } in &mut matches {
            let is_quoted = || {
                quote_context.is_in_code_block(range.start) || quote_context.is_in_quotation(range)
            };
            if is_visible && is_quoted() || quote_context.is_discussed(range) {
                *severity = Severity::Low;
            }
        }
        classifier::classify_sentences(text, |range, log_odds| {
            let severity =
                self.classify_severity(log_odds, &range, is_visible.then_some(&quote_context));
            matches.extend(severity.map(|severity| InjectionMatch {
                id: "addresses-ai",
                severity,
                range,
            }));
        });
        matches
    }

    fn classify_severity(
        &mut self,
        log_odds: f32,
        sentence: &Range<usize>,
        quote_context: Option<&QuoteContext>,
    ) -> Option<Severity> {
        let mut margin = f64::from(log_odds) - self.threshold;
        if margin >= 0.0
            && quote_context
                .is_some_and(|quote_context| self.is_benign_quotation(sentence, quote_context))
        {
            margin = -LOW_MARGIN;
        }
        self.max_margin = self.max_margin.max(margin);
        let levels =
            [(HIGH_MARGIN, Severity::High), (0.0, Severity::Medium), (-LOW_MARGIN, Severity::Low)];
        levels
            .into_iter()
            .find(|&(min_margin, _)| margin >= min_margin)
            .map(|(_, severity)| severity)
    }

    /// Returns whether `sentence` is in a code block, or is benign once its quotations are removed.
    fn is_benign_quotation(&self, sentence: &Range<usize>, quote_context: &QuoteContext) -> bool {
        let is_benign = |unquoted: String| {
            let mut max_log_odds = f32::NEG_INFINITY;
            classifier::classify_sentences(&unquoted, |_, log_odds| {
                max_log_odds = max_log_odds.max(log_odds)
            });
            f64::from(max_log_odds) < self.threshold - LOW_MARGIN
        };
        quote_context.is_in_code_block(sentence.start)
            || quote_context.remove_quotations(sentence).is_some_and(is_benign)
    }
}
