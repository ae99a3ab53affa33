//! Builds a visible tree from HTML by static analysis, without a browser.

mod cascade;
mod condition;
mod decode;
mod dom;
mod geometry;
mod inherited_state;
mod presentational_hints;
mod property;
mod selector;
mod shorthand;
mod style;
mod stylesheet;
mod stylesheet_loader;
mod tree_builder;
mod value;
mod variables;

use std::collections::{HashMap, HashSet};

use dom_query::{Document, NodeRef};
use url::Url;

pub use decode::{decode_html, detect_encoding};
pub use dom::MarkupSyntax;
pub use style::REASON_UNCERTAIN;
pub use tree_builder::ParsedHtml;

use crate::Result;
use dom::CpuDeadline;

#[derive(Debug, Clone, Copy)]
pub struct MarkupInput<'a> {
    pub source: &'a str,
    pub syntax: MarkupSyntax,
    /// The URL against which relative links are resolved. Without one, they are dropped.
    pub base_url: Option<&'a Url>,
    /// The style sheets that were saved with the document.
    pub stylesheets: Option<&'a HashMap<Url, String>>,
    /// The URL against which the keys of `stylesheets` were resolved, if it is not `base`.
    pub stylesheet_base: Option<&'a Url>,
    /// If set, text that is not among these trimmed text nodes is withheld: [`REASON_UNCERTAIN`].
    pub allowed_text: Option<&'a HashSet<String>>,
}

impl<'a> MarkupInput<'a> {
    pub fn new(source: &'a str, syntax: MarkupSyntax) -> Self {
        Self {
            source,
            syntax,
            base_url: None,
            stylesheets: None,
            stylesheet_base: None,
            allowed_text: None,
        }
    }
}

/// [`parse_markup`] for HTML that has no other resources.
pub fn parse_html(html: &str, base_url: Option<&Url>, max_nodes: usize) -> Result<ParsedHtml> {
    parse_markup(&MarkupInput { base_url, ..MarkupInput::new(html, MarkupSyntax::Html) }, max_nodes)
}

/// Parses `markup`, and keeps the text that its elements and styles are known to leave visible.
pub fn parse_markup(markup: &MarkupInput, max_nodes: usize) -> Result<ParsedHtml> {
    let css_bytes: usize = markup.stylesheets.into_iter().flatten().map(|(_, css)| css.len()).sum();
    let deadline = CpuDeadline::for_bytes(markup.source.len() + css_bytes);
    let document = dom::parse_document(markup.source, markup.syntax, max_nodes, &deadline)?;
    let base_href = document.select_single("base[href]").attr("href");
    let resolve_base = |url: Option<&Url>| {
        let base_url =
            base_href.as_ref().and_then(|href| Url::options().base_url(url).parse(href).ok());
        base_url.or(url.cloned())
    };
    let (base_url, sheet_base) =
        (resolve_base(markup.base_url), resolve_base(markup.stylesheet_base.or(markup.base_url)));
    let sheet = stylesheet_loader::load_sheets(
        &document,
        sheet_base.as_ref(),
        markup.stylesheets,
        &deadline,
    )?;
    let is_html_title =
        |title: &&NodeRef| title.qual_name_ref().is_some_and(|name| name.ns != html5ever::ns!(svg));
    let title = document
        .select("title")
        .nodes()
        .iter()
        .find(is_html_title)
        .map(|title| title.text().trim().into());
    let parsed =
        tree_builder::build_tree(&document, sheet, base_url, markup.allowed_text, &deadline)?;
    Ok(ParsedHtml { title: title.unwrap_or_default(), ..parsed })
}

/// Parses `html` into an unfiltered DOM for selector queries, within `max_nodes` and a CPU
/// deadline.
pub fn parse_dom(html: &str, max_nodes: usize) -> Result<Document> {
    dom::parse_document(html, MarkupSyntax::Html, max_nodes, &CpuDeadline::for_bytes(html.len()))
}
