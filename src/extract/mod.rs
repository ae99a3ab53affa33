//! Extracts the main content of a visible tree or static HTML, and renders it as Markdown.

mod html;
mod main_content;
mod markdown;
mod paging;
mod static_html;
mod tree_view;

use std::collections::HashSet;

use url::Url;

pub use html::render_html;
pub use main_content::{build_training_rows, render_markdown_with_probabilities};
pub use markdown::{MarkdownOptions, build_backtick_fence, escape_line};
pub use paging::{find_phrase, get_chunk, render_outline};
pub use static_html::{
    MarkupInput, MarkupSyntax, REASON_UNCERTAIN, decode_html, detect_encoding, parse_dom,
    parse_html, parse_markup,
};

use crate::model::tree::Tree;
use tree_view::TreeView;

/// Which part of a page to render.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ContentScope {
    /// The main content, or the whole page if no main content is detected.
    MainContent,
    Full,
}

/// Renders `tree` as GitHub-flavoured Markdown, with `title` as its heading unless that is empty.
pub fn render_markdown(
    tree: &Tree,
    scope: ContentScope,
    title: &str,
    options: MarkdownOptions,
) -> String {
    let full_view = TreeView::new(tree);
    let selection = (scope == ContentScope::MainContent)
        .then(|| main_content::select_main_content(full_view, title))
        .flatten();
    markdown::write_markdown(
        selection.as_ref().map_or(full_view, |selection| full_view.with_selection(selection)),
        title,
        options,
    )
}

/// Returns the HTTP(S) link URLs of `tree` in document order, deduplicated and without fragments.
pub fn collect_links(tree: &Tree) -> Vec<Url> {
    let view = TreeView::new(tree);
    let mut seen_urls = HashSet::new();
    let link_urls = view.descendants(Tree::ROOT).filter_map(|id| view.get_link_url(id));
    link_urls
        .filter(|url| url.scheme() != "mailto")
        .map(|mut url| {
            url.set_fragment(None);
            url
        })
        .filter(|url| seen_urls.insert(url.clone()))
        .collect()
}
