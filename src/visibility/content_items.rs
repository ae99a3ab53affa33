//! Flattens a classified snapshot into elements and text, split into visible and hidden parts.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::AnalyzedSnapshot;
use super::adjacent_runs::{is_duplicate_layer, needs_space_between};
use super::classify::get_unreachable_reason;
use super::display_item::MIN_VISIBLE_ALPHA;
use super::dom::{SnapshotDom, SnapshotNodeKind};
use super::layout_context::VIEWPORT_CONTAINER;
use super::non_rendered_text::is_non_rendered;
use super::style::Position;
use super::text_run::{TextRun, Visibility, is_painted_char, is_private_use};
use crate::model::tree::{
    DisplayType, Element, ElementLayout, HiddenText, RETAINED_ATTRIBUTES, Rect,
};

/// Tags that are assumed to be inline when they have no layout box.
const INLINE_TAGS: &[&str] = &[
    "a", "b", "i", "u", "s", "em", "strong", "span", "code", "small", "font", "mark", "sub", "sup",
];

/// One entry of a list in which the root is first and each parent precedes its children.
pub struct ContentItem {
    pub parent: usize,
    /// The CDP backend ID of its node.
    pub backend_node_id: i64,
    /// A hash of its tag and all descendant text, visible or hidden.
    pub fingerprint: u64,
    pub content: ItemContent,
}

pub enum ItemContent {
    Element { element: Element, flags: ElementFlags },
    Text { visible: String, hidden: Vec<HiddenText> },
}

#[derive(Debug, Clone, Copy, Default)]
pub struct ElementFlags {
    /// Whether it is an image, horizontal rule or checkbox that is visible.
    pub is_visible_without_text: bool,
    pub is_block: bool,
    /// Whether it ends the line even when it is empty.
    pub breaks_line: bool,
    pub is_selected: bool,
    /// Whether its children are rows that are recycled during scrolling.
    pub is_virtual_list: bool,
}

pub fn hash_text(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

impl AnalyzedSnapshot {
    pub(super) fn collect_items(&self) -> Vec<ContentItem> {
        let dom = &self.dom;
        let mut items = vec![ContentItem {
            parent: 0,
            backend_node_id: 0,
            fingerprint: 0,
            content: ItemContent::Element {
                element: Element::default(),
                flags: ElementFlags::default(),
            },
        }];
        let mut item_index_by_node = vec![0; dom.nodes.len()];
        let mut runs = self.runs.iter().filter(|run| !run.is_decoration).peekable();
        let (mut first_letter, mut collapsed_nodes) = (String::new(), 0..0);
        let mut last_visible_run: Option<&TextRun> = None;
        for (index, node) in dom.nodes.iter().enumerate() {
            let mut parent = item_index_by_node[node.parent];
            let is_page = node.frame == 0
                && dom.has_tag(index, &["html", "body"])
                && !dom.has_marker(index, "selected");
            let is_generated = node.kind == SnapshotNodeKind::Pseudo
                && dom.get_name(index) != "first-letter"
                && dom.get_box(index).is_some();
            if node.kind == SnapshotNodeKind::Element && !is_page || is_generated {
                let (element, flags) = (self.build_element(index), self.get_element_flags(index));
                items.push(ContentItem {
                    parent,
                    backend_node_id: node.backend_node_id,
                    fingerprint: hash_text(&element.tag),
                    content: ItemContent::Element { element, flags },
                });
                parent = items.len() - 1;
            }
            item_index_by_node[index] = parent;
            if !collapsed_nodes.contains(&index)
                && dom.has_marker(index, "opened")
                && !self.has_visible_summary(index)
            {
                collapsed_nodes = index..node.subtree_end;
            }
            let mut push_text = |text: &str, visible, hidden| {
                items.push(ContentItem {
                    parent,
                    backend_node_id: node.backend_node_id,
                    fingerprint: hash_text(text),
                    content: ItemContent::Text { visible, hidden },
                })
            };
            if node.kind == SnapshotNodeKind::Text
                && node.layouts.is_empty()
                && !is_non_rendered(dom, index)
                && dom.get_value(index).contains(is_painted_char)
            {
                push_text(
                    dom.get_value(index),
                    String::new(),
                    vec![create_hidden_text(dom.get_value(index), "display", None)],
                );
            }
            while let Some(run) = runs.next_if(|run| run.node == index) {
                let (mut visible, hidden) = match collapsed_nodes.contains(&index) {
                    true => (String::new(), vec![create_hidden_text(&run.text, "folded", None)]),
                    false => self.partition_run(run),
                };
                if visible.contains(is_painted_char) {
                    match last_visible_run.replace(run) {
                        Some(previous_run) if is_duplicate_layer(previous_run, run) => {
                            visible.clear()
                        }
                        Some(previous_run)
                            if first_letter.is_empty()
                                && needs_space_between(
                                    dom,
                                    &self.layout_contexts,
                                    previous_run,
                                    run,
                                ) =>
                        {
                            visible.insert(0, ' ')
                        }
                        _ => {}
                    }
                }
                match (node.kind, dom.get_name(index)) {
                    (SnapshotNodeKind::Pseudo, "first-letter") => {
                        first_letter.push_str(&visible);
                        push_text(&run.text, String::new(), hidden);
                    }
                    _ if first_letter.is_empty()
                        || !run.text.contains(is_painted_char) && run.skipped_units == 0 =>
                    {
                        push_text(&run.text, visible, hidden)
                    }
                    _ => push_text(&run.text, std::mem::take(&mut first_letter) + &visible, hidden),
                }
            }
        }
        for index in (1..items.len()).rev() {
            let (parent, fingerprint) = (items[index].parent, items[index].fingerprint);
            items[parent].fingerprint = (items[parent].fingerprint.rotate_left(5) ^ fingerprint)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
        items
    }

    /// Whether the `<summary>` of `details` is visible. A user would not expand it otherwise.
    fn has_visible_summary(&self, details: usize) -> bool {
        let Some(summary) =
            self.dom.children(details).find(|&child| self.dom.has_tag(child, &["summary"]))
        else {
            return true;
        };
        let first_run = self.runs.partition_point(|run| run.node < summary);
        let mut summary_runs =
            self.runs[first_run..].iter().take_while(|run| self.dom.contains(summary, run.node));
        summary_runs.any(|run| {
            run.fragments.iter().any(|fragment| {
                fragment.visibility == Visibility::Visible
                    && run.get_fragment_text(fragment).contains(is_painted_char)
            })
        })
    }

    fn build_element(&self, node: usize) -> Element {
        let dom = &self.dom;
        let frame = &dom.frames[dom.nodes[node].frame];
        let attributes = dom
            .iter_attributes(node)
            .filter(|(name, _)| RETAINED_ATTRIBUTES.contains(name))
            .filter_map(|(name, value)| match name {
                "href" | "src" if value.starts_with("data:") => None,
                "href" | "src" => Some((
                    name.into(),
                    url::Url::options().base_url(frame.base_url.as_ref()).parse(value).ok()?.into(),
                )),
                "checked" => None,
                "value" if !dom.has_tag(node, &["li"]) => None,
                _ => Some((name.into(), value.into())),
            });
        let checked = dom.has_marker(node, "checked").then(|| ("checked".into(), String::new()));
        let layout = dom.get_box(node).map(|(layout, style)| ElementLayout {
            rect: layout.rect.translate(-frame.content_rect.x, -frame.content_rect.y),
            flow: match style.display {
                DisplayType::Inline if dom.has_tag(node, &["iframe", "object", "embed"]) => {
                    DisplayType::Block
                }
                DisplayType::Block if dom.nodes[node].kind == SnapshotNodeKind::Pseudo => {
                    DisplayType::InlineBox
                }
                flow => flow,
            },
            font_size: style.text.font_size,
            preformatted: style.text.is_preformatted
                && dom.nodes[node].kind == SnapshotNodeKind::Element,
            generated: dom.nodes[node].kind == SnapshotNodeKind::Pseudo,
            fixed: self.layout_contexts.get(node).own_clip.container == VIEWPORT_CONTAINER
                && self.layout_contexts.get(dom.nodes[node].parent).content_clip.container
                    != VIEWPORT_CONTAINER,
        });
        let tag = match dom.get_name(node) {
            _ if dom.nodes[node].kind == SnapshotNodeKind::Pseudo => "span".into(),
            _ if dom.has_tag(node, &["html", "body"]) => "div".into(),
            name => name.to_ascii_lowercase(),
        };
        Element { tag, attributes: attributes.chain(checked).collect(), layout }
    }

    fn get_element_flags(&self, node: usize) -> ElementFlags {
        let (dom, context) = (&self.dom, self.layout_contexts.get(node));
        let is_checkbox = dom.has_tag(node, &["input"])
            && dom
                .get_attribute(node, "type")
                .is_some_and(|input_type| input_type.eq_ignore_ascii_case("checkbox"));
        let is_visible_without_text = (is_checkbox || dom.has_tag(node, &["img", "hr"]))
            && dom.get_box(node).is_some_and(|(layout, style)| {
                let is_large = layout.rect.width > 4.0
                    && (layout.rect.height > 4.0 || dom.has_tag(node, &["hr"]));
                is_large
                    && style.is_visible
                    && context.opacity >= MIN_VISIBLE_ALPHA
                    && get_unreachable_reason(&self.layout_contexts, context.own_clip, layout.rect)
                        .is_none()
            });
        let is_block = dom.get_box(node).map_or_else(
            || !dom.has_tag(node, INLINE_TAGS),
            |(_, style)| style.display == DisplayType::Block,
        );
        let breaks_line = dom.get_box(node).zip(dom.get_box(dom.nodes[node].parent)).is_some_and(
            |((own_layout, style), (parent_layout, parent_style))| {
                let in_flow = matches!(style.position, Position::Static | Position::Relative);
                is_block
                    && in_flow
                    && parent_style.display == DisplayType::Block
                    && own_layout.rect.width > 0.8 * parent_layout.rect.width
            },
        );
        ElementFlags {
            is_visible_without_text,
            is_block,
            breaks_line,
            is_selected: dom.has_marker(node, "selected"),
            is_virtual_list: dom.has_marker(node, "rows"),
        }
    }

    /// Returns the visible text of `run`, and its hidden parts.
    fn partition_run(&self, run: &TextRun) -> (String, Vec<HiddenText>) {
        let (mut visible, mut withheld) = (String::new(), Vec::<HiddenText>::new());
        let (mut offset, mut can_merge) = (0, false);
        let fragments = run.fragments.iter().map(|fragment| {
            (fragment.byte_range.clone(), fragment.visibility, Some(fragment.rect))
        });
        for (bytes, visibility, rect) in
            fragments.chain([(run.text.len()..run.text.len(), Visibility::Visible, None)])
        {
            let undrawn_gap = (offset..bytes.start, Visibility::Hidden("clipped"), None);
            offset = bytes.end;
            for (bytes, visibility, rect) in [undrawn_gap, (bytes, visibility, rect)] {
                let text = &run.text[bytes];
                let reason = match visibility {
                    _ if !text.contains(is_painted_char) => {
                        visible.push_str(text);
                        withheld
                            .last_mut()
                            .filter(|_| can_merge)
                            .into_iter()
                            .for_each(|last| last.text.push_str(text));
                        continue;
                    }
                    Visibility::Visible => {
                        visible.push_str(text);
                        can_merge = false;
                        continue;
                    }
                    Visibility::Hidden(reason) => reason,
                    Visibility::Uncertain(_) => crate::model::tree::UNCHECKED_REASON,
                };
                match withheld.last_mut().filter(|last| can_merge && last.reason == reason) {
                    Some(last) => last.append("", &create_hidden_text(text, reason, rect)),
                    None => withheld.push(create_hidden_text(text, reason, rect)),
                }
                can_merge = true;
            }
        }
        if !withheld.is_empty() && !visible.contains(is_painted_char) {
            visible = if leaves_gap(&self.dom, run) { " ".into() } else { String::new() };
        } else if can_merge && withheld.last().is_some_and(|last| last.reason == "clipped") {
            visible = format!("{}… ", visible.trim_end());
        }
        let style = &self.dom.get_style(&self.dom.layouts[run.layout]).text;
        if self.dom.nodes[run.node].kind == SnapshotNodeKind::Pseudo {
            visible.retain(|c| !is_private_use(c));
        }
        if style.is_reversed && visible.is_ascii() {
            visible = visible.chars().rev().collect();
        }
        (visible, withheld)
    }
}

/// Whether the hidden `run` occupies space in its line, and so separates the adjacent words.
fn leaves_gap(dom: &SnapshotDom, run: &TextRun) -> bool {
    let is_inline = dom
        .get_box(dom.nodes[run.node].parent)
        .is_none_or(|(_, style)| style.display == DisplayType::Inline);
    is_inline && run.fragments.iter().map(|fragment| fragment.rect.width).sum::<f32>() > 3.0
}

fn create_hidden_text(text: &str, reason: &str, rect: Option<Rect>) -> HiddenText {
    HiddenText { text: text.into(), reason: reason.into(), rect }
}

impl HiddenText {
    pub(super) fn append(&mut self, separator: &str, next: &Self) {
        self.text.extend([separator, &next.text]);
        self.rect = self.rect.into_iter().chain(next.rect).reduce(|a, b| a.union(&b));
    }
}
