//! Builds a response: one part of a `FetchResult` in its own envelope, and its JSON form.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::FetchResult;
use crate::fetch::Caller;
use crate::injection::{Envelope, ScanResult, Severity, compute_envelope_overhead};
use crate::model::notice::{Notice, ResultNotice};
use crate::model::untrusted_text::UntrustedText;
use crate::{Error, ErrorCode, Result, extract};

/// Selects a part of a `FetchResult`. The default selects all of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct View {
    /// Selects the headings and their offsets instead of the text.
    pub outline: bool,
    /// Selects the blocks that contain this phrase instead of the text.
    pub find: Option<String>,
    /// The start of the part, in characters.
    pub offset: usize,
    /// The limit on the text between the delimiters.
    pub max_chars: Option<usize>,
    /// The limit on the whole response, including the envelope.
    pub max_bytes: Option<usize>,
}

/// One part of a [`FetchResult`], wrapped in the envelope.
#[derive(Debug, Clone)]
pub struct FetchResponse {
    /// The complete result that this part is taken from.
    pub fetch_result: Arc<FetchResult>,
    /// The exact text that the model reads: notices and envelope.
    pub text: String,
    /// The random token in this envelope. A later request that contains it is denied.
    pub canary: String,
    /// The offset of the next part, or `None` if this is the last.
    pub next_offset: Option<usize>,
}

impl FetchResult {
    /// Extracts the part that `view` selects, and wraps it in an envelope with a new ID and canary.
    pub fn reply(self: &Arc<Self>, view: &View) -> Result<FetchResponse> {
        let mut notices = self.document.notices.clone();
        notices.extend(self.build_cache_notice());
        let body = self.select_body(view, &mut notices)?;
        let (url, scan) = (self.document.url.as_str(), &self.scan);
        let char_count = body.chars().count();
        let body_budget = view.max_bytes.map(|max_bytes| {
            let worst_case_notices = [
                notices.as_slice(),
                &[self.build_continuation_notice(char_count, char_count, char_count)],
            ]
            .concat();
            max_bytes.saturating_sub(compute_envelope_overhead(url, &worst_case_notices, scan))
        });
        let part = extract::get_chunk(&body, view.offset, view.max_chars, body_budget)?;
        notices.extend(part.next_offset.map(|next_offset| {
            self.build_continuation_notice(view.offset, next_offset, char_count)
        }));
        let body = &UntrustedText::new(part.text);
        let wrapped = Envelope { url, notices: &notices, scan, body }.wrap_content()?;
        Ok(FetchResponse {
            fetch_result: self.clone(),
            text: wrapped.text,
            canary: wrapped.canary,
            next_offset: part.next_offset,
        })
    }

    /// Returns the age of a cached copy, or `None` for a new load.
    pub fn get_cache_age(&self) -> Option<Duration> {
        self.cached_at.map(|time| time.elapsed().unwrap_or_else(|error| error.duration()))
    }

    fn build_cache_notice(&self) -> Option<Notice> {
        let age_seconds = self.get_cache_age()?.as_secs();
        Some(Notice::Result(if self.request.actions.is_empty() {
            ResultNotice::CachedCopy { age_seconds }
        } else {
            ResultNotice::CachedActions { age_seconds }
        }))
    }

    fn select_body(&self, view: &View, notices: &mut Vec<Notice>) -> Result<Cow<'_, str>> {
        let phrase = view.find.as_deref().map(str::trim).filter(|phrase| !phrase.is_empty());
        let text = self.text.expose_untrusted();
        let (body, empty_notice) = match (view.outline, phrase) {
            (false, None) => (text.into(), ResultNotice::NoVisibleText),
            (true, None) => (extract::render_outline(text).into(), ResultNotice::NoHeadings),
            (false, Some(phrase)) => {
                (Cow::from(extract::find_phrase(text, phrase)), ResultNotice::PhraseNotFound)
            }
            (true, Some(_)) => {
                let message = "outline and find cannot be combined; use one per call";
                return Err(Error::new(ErrorCode::InvalidArgument, message));
            }
        };
        if body.trim().is_empty() {
            notices.push(empty_notice.into());
        }
        Ok(body)
    }

    fn build_continuation_notice(
        &self,
        start_offset: usize,
        end_offset: usize,
        char_count: usize,
    ) -> Notice {
        let caller = self.request.caller;
        ResultNotice::Continuation { start_offset, end_offset, char_count, caller }.into()
    }
}

impl FetchResponse {
    /// Returns the JSON form for the request's caller.
    pub fn to_json(&self) -> Value {
        let request = &self.fetch_result.request;
        match request.caller {
            Caller::User => json!(self.to_user_json()),
            Caller::Model => json!(self.to_model_json(Some(&request.target.to_string()))),
        }
    }
}

/// Returns the visible excerpts of the findings of `scan` below high severity in an envelope, or
/// `None` if there are none.
pub fn wrap_flagged_spans(scan: &ScanResult) -> Result<Option<String>> {
    let uncertain_findings =
        scan.findings.iter().filter(|finding| finding.severity < Severity::High);
    let spans: Vec<&str> =
        uncertain_findings.filter_map(|finding| finding.excerpt.as_deref()).collect();
    if spans.is_empty() {
        return Ok(None);
    }
    let body = &UntrustedText::new(spans.join("\n\n"));
    let envelope = Envelope { url: "", notices: &[], scan: &ScanResult::default(), body };
    Ok(Some(envelope.wrap_content()?.text))
}

/// Returns the JSON for a failed fetch of `url`, which is the URL as the caller wrote it.
pub fn build_error_json(url: &str, error: &Error) -> Value {
    json!({"url": url, "error": error})
}

/// Truncates `text` to `max_bytes`, so that echoing it cannot fill the response.
pub fn truncate_text(text: &str, max_bytes: usize) -> String {
    let prefix = &text[..text.floor_char_boundary(max_bytes)];
    prefix.replace(char::is_control, " ") + if prefix.len() < text.len() { "…" } else { "" }
}
