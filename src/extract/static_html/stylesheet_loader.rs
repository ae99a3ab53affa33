//! Finds the style sheets of a document.

use std::collections::HashMap;
use std::rc::Rc;

use dom_query::{Document, NodeData, NodeRef};
use html5ever::tree_builder::QuirksMode;
use url::Url;

use super::condition::{evaluate_and, evaluate_media};
use super::dom::{self, CpuDeadline, MarkupSyntax, create_complexity_error};
use super::selector::RewrittenSelector;
use super::stylesheet::{RuleBlockContext, Stylesheet};
use crate::Result;

/// Marks the parent of a `<style>`, so that a selector can name it as the root of `@scope`.
const OWNER_ATTRIBUTE: &str = "data-fumehood-scope";

/// `:has()` is not evaluated in a document deeper than this.
const MAX_RECURSION_DEPTH: usize = 256;

/// Parses the `<style>` elements of `document`, and the linked sheets that are available.
pub fn load_sheets(
    document: &Document,
    base_url: Option<&Url>,
    resources: Option<&HashMap<Url, String>>,
    deadline: &CpuDeadline,
) -> Result<Stylesheet> {
    let (mut sheet, base_url) = (Stylesheet::default(), base_url.cloned().map(Rc::new));
    let sources = document.select("style, link[rel~=stylesheet i]");
    sheet.is_quirks_mode = document.quirks_mode.get() == QuirksMode::Quirks;
    let instructions = parse_stylesheet_instructions(document, deadline)?;
    let mut nodes: Vec<NodeRef> = (instructions.iter())
        .filter_map(|link| link.select_single("link").nodes().first().copied())
        .collect();
    nodes.extend(sources.nodes());
    sheet.is_deep_document = !nodes.is_empty() && measure_depth(document) > MAX_RECURSION_DEPTH;
    // A Content Security Policy can block any of the sheets.
    let has_csp =
        document.select("meta[http-equiv=content-security-policy i]").nodes().iter().any(|meta| {
            let policy = meta.attr_or("content", "").to_ascii_lowercase();
            (policy.contains("style-src") || policy.contains("default-src"))
                && !policy.contains("'unsafe-inline'")
        });
    for (index, node) in nodes.iter().enumerate() {
        deadline.check()?;
        let media_type = node.attr_or("type", "");
        let is_css = media_type.is_empty() || media_type.eq_ignore_ascii_case("text/css");
        let is_optional = has_csp || !is_css || node.has_attr("title") || node.has_attr("disabled");
        let applies = evaluate_and(
            evaluate_media(&node.attr_or("media", "")),
            (!is_optional).then_some(true),
        );
        let block =
            RuleBlockContext::new(applies, base_url.clone(), resources, mark_owner(node, index));
        match node.has_name("link") {
            true => sheet.add_linked_css(&node.attr_or("href", ""), block),
            false => sheet.add_css(&node.text(), block),
        }
    }
    if sheet.is_incomplete { Err(create_complexity_error()) } else { Ok(sheet) }
}

/// Returns, for each `<?xml-stylesheet?>` instruction, a document with the equivalent `<link>`.
fn parse_stylesheet_instructions(
    document: &Document,
    deadline: &CpuDeadline,
) -> Result<Vec<Document>> {
    let links = document.root().children_it(false).filter_map(|node| {
        node.query(|node| match &node.data {
            NodeData::ProcessingInstruction { target, contents }
                if &**target == "xml-stylesheet" =>
            {
                Some(format!("<link {contents}>"))
            }
            _ => None,
        })?
    });
    links.map(|link| dom::parse_document(&link, MarkupSyntax::Html, usize::MAX, deadline)).collect()
}

/// Returns a selector for the parent of `node`, which is the source at `index`.
fn mark_owner(node: &NodeRef, index: usize) -> RewrittenSelector {
    let name = format!("{OWNER_ATTRIBUTE}-{index}");
    if let Some(parent) = node.parent().filter(|_| {
        node.text().to_ascii_lowercase().contains("scope") || node.text().contains('\\')
    }) {
        parent.set_attr(&name, "");
    }
    RewrittenSelector::from_css(&format!("[{name}]"))
}

fn measure_depth(document: &Document) -> usize {
    let (mut pending, mut max_depth) = (vec![(document.root(), 0)], 0);
    while let Some((node, depth)) = pending.pop() {
        max_depth = max_depth.max(depth);
        pending.extend(node.children_it(false).map(|child| (child, depth + 1)));
    }
    max_depth
}
