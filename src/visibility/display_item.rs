//! One painted box or text line of the display list.

use super::bounds::ClipBounds;
use super::layout_context::PaintOrder;
use super::paint::PaintRange;
use crate::model::tree::Rect;

/// Nothing is discernible below this alpha.
pub const MIN_VISIBLE_ALPHA: f32 = 0.03;

#[derive(Debug, Clone, Copy)]
pub struct DisplayItem {
    pub node: usize,
    pub container: usize,
    pub kind: DisplayItemKind,
    pub paint_order: PaintOrder,
    pub paint: PaintRange,
    pub rect: Rect,
    /// The area that the item is certain to paint, except for `hole`, which it never paints.
    pub fill_bounds: Option<ClipBounds>,
    pub hole: Option<ClipBounds>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DisplayItemKind {
    /// Painted below the content of its element.
    Background,
    /// Painted above the content of its element, or in an unknown order.
    Foreground,
    /// The opaque exterior of a frame whose own display items are unreliable.
    Frame,
    /// A line of the text run with this index.
    Text(usize),
    /// The whole area that a sticky box of this height may cover.
    StickyRange(f32),
}
