//! Infers line and word boundaries from layout geometry.

use crate::extract::tree_view::TreeView;
use crate::model::tree::{DisplayType, NodeId, Rect};

/// A box up to this many times as high as its font size contains one line, plus padding.
const MAX_SINGLE_LINE_HEIGHT_EM: f32 = 2.9;

/// Like [`TreeView::get_flow`], except that a box around one letter is inline, as in a drop cap or
/// a heading that is animated letter by letter.
pub fn get_effective_flow(view: TreeView, id: NodeId) -> DisplayType {
    let flow = view.get_flow(id);
    let is_single_letter = |&text: &NodeId| {
        let mut chars = view.text(text).chars();
        chars.next().is_some_and(char::is_alphanumeric) && chars.next().is_none()
    };
    let is_generic_element =
        view.tag(id) == "span" || view.tag(id) == "div" && flow == DisplayType::InlineBox;
    match view.children(id) {
        [only_child]
            if flow != DisplayType::Inline
                && is_generic_element
                && is_single_letter(only_child) =>
        {
            DisplayType::Inline
        }
        _ => flow,
    }
}

/// Whether the element could be one fragment of a price laid out as a row: `$`, `19`, `.99`.
pub fn is_price_fragment(view: TreeView, id: NodeId) -> bool {
    view.tag(id) == "span" && !view.printing_chars(id).take(20).any(char::is_alphabetic)
}

/// Whether `left` and `right`, with no white space between them, render as separate words.
pub fn are_separate_words(view: TreeView, left: NodeId, right: NodeId) -> bool {
    let both_match = |predicate: &dyn Fn(NodeId) -> bool| predicate(left) && predicate(right);
    if both_match(&|id| get_effective_flow(view, id) == DisplayType::InlineBox) {
        return true;
    }
    if both_match(&|id| view.tag(id) == "a")
        && view.attribute(left, "href") != view.attribute(right, "href")
    {
        return true;
    }
    let (Some(left), Some(right)) = (view.layout(left), view.layout(right)) else { return false };
    let gap = (right.rect.x - left.rect.right()).max(left.rect.x - right.rect.right());
    are_on_same_line(&left.rect, &right.rect) && gap > 0.15 * right.font_size.max(1.0)
}

/// Whether `siblings[index]` is a one-line block beside another, as in a flex row or layout table.
pub fn shares_row(view: TreeView, siblings: &[NodeId], index: usize) -> bool {
    let id = siblings[index];
    let Some(rect) =
        get_single_line_rect(view, id).filter(|_| view.get_flow(id) == DisplayType::Block)
    else {
        return false;
    };
    let is_content = |&&id: &&NodeId| !view.tag(id).is_empty() || !view.text(id).trim().is_empty();
    let neighbours =
        [siblings[..index].iter().rfind(is_content), siblings[index + 1..].iter().find(is_content)];
    let is_adjacent = |&other: &NodeId| match get_single_line_rect(view, other) {
        Some(other) => are_on_same_line(&rect, &other) && rect.intersection(&other).width < 2.0,
        // A text node has no rectangle: it is on this line if the parent is only one line high.
        None => {
            view.tag(other).is_empty()
                && view.parent(id).is_some_and(|parent| {
                    view.layout(parent).is_some_and(|parent| parent.rect.height < 1.5 * rect.height)
                })
        }
    };
    neighbours.into_iter().flatten().any(is_adjacent)
        && !view.descendants(id).any(|id| requires_block_syntax(view, id))
}

fn get_single_line_rect(view: TreeView, id: NodeId) -> Option<Rect> {
    let layout = view.layout(id)?;
    (layout.rect.height > 0.0 && layout.rect.height <= MAX_SINGLE_LINE_HEIGHT_EM * layout.font_size)
        .then_some(layout.rect)
}

fn are_on_same_line(a: &Rect, b: &Rect) -> bool {
    a.intersection(b).height > 0.5 * a.height.min(b.height)
}

/// Whether the element needs Markdown block syntax, which a single line cannot contain.
fn requires_block_syntax(view: TreeView, id: NodeId) -> bool {
    matches!(view.tag(id), "li" | "pre" | "table" | "blockquote")
        || view.get_heading_level(id).is_some()
}
