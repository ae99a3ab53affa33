//! The search response: merged results as Markdown, scanned and wrapped in the envelope.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::json::{
    BodyJson, ModelSearchJson, ScanJson, SearchContentJson, UserSearchJson, convert_timings,
};
use crate::Result;
use crate::extract::escape_line;
use crate::injection::{
    self, Envelope, Finding, ScanResult, WrappedText, compute_envelope_overhead,
};
use crate::model::notice::SearchNotice;
use crate::model::untrusted_text::UntrustedText;
use crate::search::{DirectAnswer, MergedResults, SearchResult};

/// A completed search. It serialises to the user's JSON; a model gets
/// [`SearchResponse::to_model_json`].
#[derive(Debug, Clone)]
pub struct SearchResponse {
    /// The queries that were sent.
    pub queries: Vec<String>,
    /// The results of all engines, after rank fusion.
    pub merged: MergedResults,
    /// The injection findings in the results.
    pub scan: ScanResult,
    /// Whether trailing results were omitted to fit `max_bytes`.
    pub is_truncated: bool,
    wrapped: WrappedText,
    start_time: Instant,
    elapsed: Duration,
}

impl SearchResponse {
    /// Omits trailing results until the wrapped text fits in `max_bytes`.
    pub fn new(
        queries: Vec<String>,
        mut merged: MergedResults,
        max_bytes: Option<usize>,
        start_time: Instant,
    ) -> Result<Self> {
        let url = format!("search:{}", queries.join(";").replace(' ', "+"));
        let mut body = merged.to_markdown();
        let scan = merged.scan_for_injection();
        let notices = [&merged.notices[..], &[SearchNotice::OmittedResults.into()]].concat();
        let overhead = compute_envelope_overhead(&url, &notices, &scan);
        let capacity = max_bytes.map_or(usize::MAX, |limit| limit.saturating_sub(overhead));
        let is_truncated = body.len() > capacity;
        while body.len() > capacity {
            if merged.results.pop().is_none() {
                merged.answer = None;
            }
            body = merged.to_markdown();
        }
        let notices = if is_truncated { &notices } else { &merged.notices };
        let body = &UntrustedText::new(body);
        let wrapped = Envelope { url: &url, notices, scan: &scan, body }.wrap_content()?;
        Ok(Self {
            queries,
            merged,
            scan,
            is_truncated,
            wrapped,
            start_time,
            elapsed: start_time.elapsed(),
        })
    }

    /// Returns this response without the trailing results that do not fit in `max_bytes`.
    pub fn truncate_to(&self, max_bytes: usize) -> Result<Cow<'_, Self>> {
        if self.content().len() <= max_bytes {
            return Ok(Cow::Borrowed(self));
        }
        Self::new(self.queries.clone(), self.merged.clone(), Some(max_bytes), self.start_time)
            .map(Cow::Owned)
    }

    /// Returns the exact text that the model receives.
    pub fn content(&self) -> &str {
        &self.wrapped.text
    }

    /// Returns the JSON for a model, which has no untrusted text outside the envelope.
    pub fn to_model_json(&self) -> Value {
        let model_json: ModelSearchJson = self.to_content_json();
        json!(model_json)
    }

    fn to_content_json<'a, F: From<&'a Finding>>(&'a self) -> SearchContentJson<'a, F> {
        SearchContentJson {
            queries: &self.queries,
            body: BodyJson::Text(self.content()),
            truncated: self.is_truncated,
            count: self.merged.results.len(),
            engines: &self.merged.engines,
            injection_scan: ScanJson::new(&self.scan, &self.wrapped.canary),
            timings_ms: convert_timings(&[("total", self.elapsed)]),
        }
    }
}

impl Serialize for SearchResponse {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let (results, answer) = (&self.merged.results, self.merged.answer.as_ref());
        UserSearchJson { content: self.to_content_json(), results, answer }.serialize(serializer)
    }
}

impl MergedResults {
    /// Scans the text from engines and pages, without our formatting. Each excerpt is scanned
    /// separately.
    pub(crate) fn scan_for_injection(&self) -> ScanResult {
        let answer = self.answer.iter().map(|answer| ("", &answer.text, answer.url.as_ref()));
        let results = self.results.iter().map(|search_result| {
            (search_result.title.as_str(), &search_result.snippet, Some(&search_result.url))
        });
        let texts = answer.chain(results).flat_map(|(title, text, url)| {
            [
                escape_line(title),
                escape_line(text),
                url.map(ToString::to_string).unwrap_or_default(),
            ]
        });
        let scan = injection::scan_text(&texts.collect::<Vec<_>>().join("\n\n"), &self.hidden_text);
        let excerpts = self.results.iter().filter_map(|result| result.excerpt.as_deref());
        excerpts.fold(scan, |scan, excerpt| scan.merge(&injection::scan_text(excerpt, &[])))
    }

    pub fn to_markdown(&self) -> String {
        let results = (1..).zip(&self.results).map(|(number, result)| result.to_markdown(number));
        let blocks: Vec<_> =
            self.answer.iter().map(DirectAnswer::to_markdown).chain(results).collect();
        blocks.join("\n\n")
    }
}

impl DirectAnswer {
    fn to_markdown(&self) -> String {
        let source = self.url.as_ref().map(|url| format!(", from <{url}>"));
        let text = escape_line(&self.text);
        format!("Answer ({}{}):\n{text}", self.engine, source.unwrap_or_default())
    }
}

impl SearchResult {
    /// Indents all lines after the first, so that untrusted text cannot imitate another result.
    fn to_markdown(&self, number: usize) -> String {
        let host = self.url.host_str().unwrap_or_default();
        let title = escape_line(if self.title.is_empty() { host } else { &self.title });
        let date = self.date.map(|date| format!("{date}, ")).unwrap_or_default();
        let mut lines = vec![
            format!("{number}. {title}"),
            format!("<{}> ({date}via {})", self.url, self.engines.join(", ")),
        ];
        lines.extend((!self.snippet.is_empty()).then(|| escape_line(&self.snippet)));
        let excerpt = self.excerpt.iter().flat_map(|excerpt| excerpt.lines());
        lines.extend(excerpt.map(|line| format!("> {line}").trim_end().to_owned()));
        lines.join("\n   ")
    }
}
