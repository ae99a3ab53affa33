//! A document after extraction, sanitizing and scanning.

use std::mem;
use std::time::{Instant, SystemTime};

use crate::Profile;
use crate::extract::{self, ContentScope, MarkdownOptions};
use crate::fetch::{ContentMode, Document, DocumentBody, Request};
use crate::injection::{self, ScanResult};
use crate::model::notice::{Notice, ResultNotice};
use crate::model::tree::{HiddenCount, HiddenText, NodeKind, Tree, UNCHECKED_REASON};
use crate::model::untrusted_text::UntrustedText;

/// The number of hidden characters from which the result gets a removal notice.
const MIN_HIDDEN_CHARS_FOR_NOTICE: usize = 200;

/// The complete result of one fetch. Any number of responses can be built from it.
#[derive(Debug, Clone)]
pub struct FetchResult {
    /// The request that produced this result.
    pub request: Request,
    /// The document's metadata and final notices. Its body and source have been moved into `text`.
    pub document: Document,
    /// Sanitized, but not yet in an envelope: a model gets it only through [`FetchResult::reply`].
    pub text: UntrustedText,
    /// The indexes of hidden runs in its findings refer to [`FetchResult::iter_withheld_text`].
    pub scan: ScanResult,
    /// The amount of text that was withheld as hidden.
    pub hidden: HiddenCount,
    /// When the result was stored, if it comes from the cache.
    pub cached_at: Option<SystemTime>,
}

impl FetchResult {
    /// Extracts, sanitizes and scans `document`, which is CPU-intensive for a long page.
    /// `start_time` is when the request began.
    pub fn new(
        request: Request,
        mut document: Document,
        profile: &Profile,
        start_time: Instant,
    ) -> Self {
        let extract_start = Instant::now();
        let body = mem::replace(&mut document.body, DocumentBody::Text(String::new()));
        let source = document.source.take().filter(|_| request.returns_source(profile));
        let is_source = source.is_some();
        let (extracted, markup, visible_chars) = match body {
            DocumentBody::Text(text) => {
                let char_count = count_non_whitespace_chars(&text);
                (text, source, char_count)
            }
            DocumentBody::Tree(tree) => {
                document.links.extend(extract::collect_links(&tree));
                let raw_html =
                    (request.mode == ContentMode::Raw).then(|| extract::render_html(&tree));
                let extracted = render_markdown(&tree, &document.title, &request, profile);
                (extracted, source.or(raw_html), count_tree_chars(&tree))
            }
        };
        document.timings.push(("extract", extract_start.elapsed()));

        let scan_start = Instant::now();
        let extracted = injection::sanitize_text(&extracted);
        document.hidden_text.extend(extracted.hidden_messages);
        let markup = markup.map(|markup| injection::sanitize_text(&markup).text);
        let withheld = [document.hidden_text.as_slice(), &document.non_rendered_text].concat();
        // Tags can split a sentence, so the extracted text is scanned as well as the markup.
        let scan = match &markup {
            Some(markup) => {
                injection::scan_text(&format!("{}\n\n{markup}", extracted.text), &withheld)
            }
            None => injection::scan_text(&extracted.text, &withheld),
        };
        let scan = scan.merge(&injection::scan_url(&document.url));
        document.timings.extend([("guard", scan_start.elapsed()), ("total", start_time.elapsed())]);

        let (unchecked_chars, invisible_chars) = count_withheld_chars(&document.hidden_text);
        let is_unchecked = unchecked_chars > 0 && !is_source;
        let unchecked_notice =
            is_unchecked.then_some(ResultNotice::UncheckedText { char_count: unchecked_chars });
        let is_selector_ignored =
            request.selector.is_some() && (is_source || document.route != "page");
        let notices = [
            (document.status >= 400)
                .then_some(ResultNotice::HttpStatus { status: document.status }),
            (is_unchecked || document.is_partial()).then_some(ResultNotice::Partial),
            is_selector_ignored.then_some(ResultNotice::SelectorNotApplied),
            build_removal_notice(invisible_chars, visible_chars + unchecked_chars)
                .filter(|_| !is_source),
            unchecked_notice,
        ];
        document.notices.splice(0..0, notices.into_iter().flatten().map(Notice::Result));
        let hidden = HiddenCount::from_runs(&document.hidden_text);
        Self {
            request,
            document,
            text: UntrustedText::new(markup.unwrap_or(extracted.text)),
            scan,
            hidden,
            cached_at: None,
        }
    }

    /// Returns all withheld text, in the order that findings index it. Never show it to a model.
    pub fn iter_withheld_text(&self) -> impl Iterator<Item = &HiddenText> {
        self.document.hidden_text.iter().chain(&self.document.non_rendered_text)
    }
}

fn render_markdown(tree: &Tree, title: &str, request: &Request, profile: &Profile) -> String {
    // With a selector, the caller has already chosen the content.
    let is_pruned = request.mode == ContentMode::Readable && request.selector.is_none();
    let scope = if is_pruned { ContentScope::MainContent } else { ContentScope::Full };
    let options = MarkdownOptions {
        include_links: profile.page.include_links,
        include_images: profile.page.include_images,
    };
    extract::render_markdown(tree, scope, title, options)
}

/// Returns how many characters were withheld unchecked, and how many as invisible.
fn count_withheld_chars(hidden: &[HiddenText]) -> (usize, usize) {
    let count_chars = |is_unchecked| {
        let runs = hidden.iter().filter(|run| (run.reason == UNCHECKED_REASON) == is_unchecked);
        runs.map(|run| count_non_whitespace_chars(&run.text)).sum()
    };
    (count_chars(true), count_chars(false))
}

fn build_removal_notice(hidden_chars: usize, visible_chars: usize) -> Option<ResultNotice> {
    let percent = 100 * hidden_chars / (hidden_chars + visible_chars).max(1);
    (hidden_chars > visible_chars
        && (hidden_chars >= MIN_HIDDEN_CHARS_FOR_NOTICE || visible_chars == 0))
        .then_some(ResultNotice::MostlyHidden { percent })
}

/// Counts the characters of `text` that are not whitespace.
fn count_non_whitespace_chars(text: &str) -> usize {
    text.chars().filter(|character| !character.is_whitespace()).count()
}

fn count_tree_chars(tree: &Tree) -> usize {
    let count_node_chars = |kind: &NodeKind| {
        if let NodeKind::Text(text) = kind { count_non_whitespace_chars(text) } else { 0 }
    };
    tree.nodes().iter().map(|node| count_node_chars(&node.kind)).sum()
}
