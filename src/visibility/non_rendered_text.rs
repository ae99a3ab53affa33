//! Collects text that is never laid out. It is scanned for injections, but not counted as hidden.

use std::collections::HashSet;

use super::dom::{SnapshotDom, SnapshotNodeKind};
use crate::model::tree::HiddenText;

/// Elements whose text is code, or is not rendered through text nodes.
const RAW_TEXT_TAGS: &[&str] = &["script", "style", "title", "textarea"];
const NON_RENDERED_TAGS: &[&str] =
    &["noscript", "option", "iframe", "desc", "annotation", "noembed", "noframes"];
const TEXT_ATTRIBUTES: &[&str] =
    &["alt", "title", "content", "placeholder", "value", "label", "summary"];
/// Shorter text cannot contain an instruction.
const MIN_TEXT_BYTES: usize = 16;

/// Whether the text `node`, which has no layout, is non-rendered by design instead of hidden.
pub fn is_non_rendered(dom: &SnapshotDom, node: usize) -> bool {
    let parent = dom.nodes[node].parent;
    dom.has_tag(parent, RAW_TEXT_TAGS) || dom.has_tag(parent, NON_RENDERED_TAGS)
}

pub fn collect_non_rendered_text(dom: &SnapshotDom) -> Vec<HiddenText> {
    let (mut texts, mut unique_texts) = (Vec::new(), HashSet::new());
    let mut add_text = |text, reason: &str| {
        let text = str::trim(text);
        let is_prose = text.len() >= MIN_TEXT_BYTES && (text.contains(' ') || !text.is_ascii());
        if is_prose && unique_texts.insert(text) {
            texts.push(HiddenText { text: text.into(), reason: reason.into(), rect: None });
        }
    };
    for (node_index, node) in dom.nodes.iter().enumerate() {
        match node.kind {
            SnapshotNodeKind::Comment => add_text(dom.get_value(node_index), "comment"),
            SnapshotNodeKind::Text
                if node.layouts.is_empty() && dom.has_tag(node.parent, NON_RENDERED_TAGS) =>
            {
                add_text(dom.get_value(node_index), "unrendered")
            }
            SnapshotNodeKind::Text
                if dom
                    .get_attribute(node.parent, "type")
                    .is_some_and(|script_type| script_type.contains("ld+json")) =>
            {
                add_text(dom.get_value(node_index), "metadata")
            }
            SnapshotNodeKind::Element => {
                for (name, value) in dom.iter_attributes(node_index) {
                    let is_data = name.starts_with("data-")
                        && !value.starts_with(['{', '['])
                        && !value.contains("/");
                    if TEXT_ATTRIBUTES.contains(&name) || name.starts_with("aria-") || is_data {
                        add_text(value, "attribute");
                    }
                }
            }
            _ => {}
        }
    }
    texts
}
