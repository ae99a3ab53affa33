//! Geometric relations between a text run and the previous one.

use super::dom::SnapshotDom;
use super::layout_context::LayoutContexts;
use super::text_run::{TextRun, Visibility};
use crate::model::tree::Rect;

fn iter_visible_rects(run: &TextRun) -> impl DoubleEndedIterator<Item = Rect> {
    run.fragments
        .iter()
        .filter(|fragment| fragment.visibility == Visibility::Visible)
        .map(|fragment| fragment.rect)
}

/// Whether `previous_run` and `run` have no space between them but are drawn apart, by padding or
/// as separate SVG lines.
pub fn needs_space_between(
    dom: &SnapshotDom,
    layout_contexts: &LayoutContexts,
    previous_run: &TextRun,
    run: &TextRun,
) -> bool {
    let is_letter = |c: char| c.is_alphanumeric() && c < '\u{2e80}';
    let style = &dom.get_style(&dom.layouts[run.layout]).text;
    let (Some(left), Some(right)) =
        (iter_visible_rects(previous_run).next_back(), iter_visible_rects(run).next())
    else {
        return false;
    };
    let is_same_line = left.intersection(&right).height > 0.5 * left.height.min(right.height);
    let gap = (right.x - left.right()).max(left.x - right.right());
    let is_separated = if is_same_line {
        gap > 0.3 * right.height && !style.is_vertical
    } else {
        layout_contexts.get(run.node).in_svg
    };
    is_separated
        && !style.is_preformatted
        && previous_run.text.ends_with(is_letter)
        && run.text.starts_with(is_letter)
}

/// Whether `run` repeats `previous_run` as an outline, a shadow or a progress bar's filled part.
pub fn is_duplicate_layer(previous_run: &TextRun, run: &TextRun) -> bool {
    let coincide = |(a, b): (Rect, Rect)| a.intersection(&b).area() > 0.6 * a.area().min(b.area());
    let is_fully_visible =
        previous_run.fragments.iter().all(|fragment| fragment.visibility == Visibility::Visible);
    is_fully_visible
        && previous_run.text.trim() == run.text.trim()
        && iter_visible_rects(previous_run)
            .next()
            .zip(iter_visible_rects(run).next())
            .is_some_and(coincide)
}
