//! Builds the display list: the backgrounds, borders, shadows, images and text that a page paints.

use super::bounds::{ClipBounds, get_padding_box, inset_by_corner_radius};
use super::display_item::{DisplayItem, DisplayItemKind, MIN_VISIBLE_ALPHA};
use super::dom::{SnapshotDom, SnapshotNodeKind};
use super::layout_context::{ClipContext, LayoutContexts, VIEWPORT_CONTAINER};
use super::paint::PaintRange;
use super::style::ComputedStyle;
use super::text_run::{TextRun, is_painted_char};
use crate::model::tree::{DisplayType, Rect};

/// The canvas color of a dark `color-scheme`.
const DARK_CANVAS: PaintRange = PaintRange::solid([18.0; 3], 1.0);
const LIGHT_CANVAS: PaintRange = PaintRange::solid([255.0; 3], 1.0);
const REPLACED_TAGS: &[&str] = &["img", "video", "audio", "canvas", "progress", "meter"];
const SVG_SHAPE_TAGS: &[&str] =
    &["path", "rect", "circle", "ellipse", "line", "polyline", "polygon", "image", "use"];
/// The assumed upper bound of `border-image-outset`.
const MAX_BORDER_IMAGE_OUTSET_PX: f32 = 2000.0;

struct DisplayListBuilder<'a> {
    dom: &'a SnapshotDom,
    layout_contexts: &'a LayoutContexts,
    items: Vec<DisplayItem>,
}

pub fn build_display_list(
    dom: &SnapshotDom,
    layout_contexts: &LayoutContexts,
    runs: &[TextRun],
) -> Vec<DisplayItem> {
    let mut builder = DisplayListBuilder { dom, layout_contexts, items: Vec::new() };
    let mut canvas_owners = vec![None; dom.frames.len()];
    for (node_index, node) in dom.nodes.iter().enumerate() {
        match node.kind {
            SnapshotNodeKind::Document => {
                canvas_owners[node.frame] = builder.add_canvas(node_index)
            }
            _ => {
                builder.add_element(node_index, canvas_owners[node.frame] == Some(node_index), runs)
            }
        }
    }
    runs.iter().enumerate().for_each(|(run_index, run)| builder.add_text(run_index, run));

    builder.items
}

impl DisplayListBuilder<'_> {
    /// Adds the canvas of `document`, and returns the element whose background propagates to it.
    fn add_canvas(&mut self, document: usize) -> Option<usize> {
        let dom = self.dom;
        let (viewport, clip) = (
            dom.frames[dom.nodes[document].frame].viewport,
            self.layout_contexts.get(document).own_clip,
        );
        let root = dom
            .children(document)
            .find(|&child| dom.nodes[child].kind == SnapshotNodeKind::Element)?;
        // A frame is transparent unless its color scheme differs from that of its owner element.
        let (is_dark, is_owner_dark) =
            (dom.has_marker(root, "dark"), dom.has_marker(dom.nodes[document].parent, "dark"));
        if is_dark != is_owner_dark {
            self.push_item(
                document,
                clip,
                DisplayItemKind::Background,
                if is_dark { DARK_CANVAS } else { LIGHT_CANVAS },
                viewport,
                None,
            );
        }
        let can_propagate =
            |node| dom.get_box(node).is_some_and(|(_, style)| !style.has_containment);
        let body = dom.children(root).find(|&child| {
            dom.has_tag(child, &["body"]) && can_propagate(root) && can_propagate(child)
        });
        let owner = [Some(root), body].into_iter().flatten().find(|&node| {
            dom.get_box(node).is_some_and(|(_, style)| !style.backgrounds.is_empty())
        })?;
        let has_effect = self.layout_contexts.get(root).filter_extent.is_some()
            || self.layout_contexts.get(root).opacity < 1.0;
        // Background images are sized from the root, so they are not drawn if it has no area.
        let has_size = dom.get_box(root).is_some_and(|(layout, style)| {
            get_padding_box(&layout.rect, style).inflate(-1.0).area() > 0.0
        });
        let style = dom.get_box(owner)?.1;
        for &paint in &style.backgrounds {
            let paint = if has_size || !style.has_background_image {
                paint
            } else {
                paint.with_partial_coverage()
            };
            self.push_item(
                document,
                clip,
                DisplayItemKind::Background,
                if has_effect { PaintRange::UNKNOWN } else { paint },
                viewport,
                None,
            );
        }
        Some(owner)
    }

    fn add_element(&mut self, node: usize, is_canvas_background: bool, runs: &[TextRun]) {
        let (dom, context) = (self.dom, self.layout_contexts.get(node));
        let Some((layout, style)) = dom.get_box(node).filter(|(_, style)| style.is_visible) else {
            return;
        };
        let (clip, rect) = (context.own_clip, layout.rect);
        if dom.has_marker(node, "backdrop") {
            self.push_item(
                node,
                clip,
                DisplayItemKind::Background,
                PaintRange::UNKNOWN,
                self.layout_contexts.containers[VIEWPORT_CONTAINER].scrollport,
                None,
            );
        }
        let is_control = dom.has_tag(node, &["input"])
            && style.backgrounds.is_empty()
            && matches!(
                dom.get_attribute(node, "type"),
                Some("checkbox" | "radio" | "image" | "range" | "color")
            );
        let is_shape = context.in_svg && dom.has_tag(node, SVG_SHAPE_TAGS);
        if dom.has_tag(node, &["iframe", "frame", "object", "embed"])
            && !self.is_frame_content_known(node)
        {
            self.push_item(node, clip, DisplayItemKind::Frame, PaintRange::UNKNOWN, rect, None);
        }
        if style.has_backdrop_filter || style.filter_extent.is_some_and(|extent| extent > 1000.0) {
            self.push_item(
                node,
                clip,
                DisplayItemKind::Background,
                PaintRange::UNKNOWN,
                rect.inflate(0.1),
                None,
            );
        }
        if style.is_table_cell {
            self.add_row_backgrounds(node, rect);
        }
        let has_edge_decoration = style.border_widths != [0.0; 4]
            || style.has_border_image
            || style.outline.is_some()
            || !style.shadows.is_empty();
        if has_edge_decoration || !style.backgrounds.is_empty() {
            for box_fragment in
                get_box_fragments(dom, self.layout_contexts, node, rect, style, runs)
            {
                self.add_decorations(node, box_fragment, style, is_canvas_background);
            }
        }
        if dom.has_tag(node, REPLACED_TAGS) || style.has_image_content || is_control || is_shape {
            self.push_item(
                node,
                clip,
                DisplayItemKind::Foreground,
                PaintRange::UNKNOWN,
                rect,
                None,
            );
        }
    }

    fn add_row_backgrounds(&mut self, cell: usize, rect: Rect) {
        let dom = self.dom;
        let row = dom.nodes[cell].parent;
        let styles = [dom.nodes[row].parent, row]
            .into_iter()
            .filter_map(|row| dom.get_box(row))
            .map(|(_, style)| style);
        for style in styles.filter(|style| style.is_table_row) {
            for &paint in &style.backgrounds {
                let paint = if style.is_visible { paint } else { paint.with_partial_coverage() };
                self.push_item(
                    cell,
                    self.layout_contexts.get(cell).own_clip,
                    DisplayItemKind::Background,
                    paint,
                    rect,
                    None,
                );
            }
        }
    }

    fn is_frame_content_known(&self, frame: usize) -> bool {
        let document = self
            .dom
            .children(frame)
            .find(|&child| self.dom.nodes[child].kind == SnapshotNodeKind::Document);
        document.is_some_and(|document| {
            self.dom.frames[self.dom.nodes[document].frame].fonts.is_some()
                && self.layout_contexts.get(document).is_untransformed()
        })
    }

    fn add_decorations(
        &mut self,
        node: usize,
        rect: Rect,
        style: &ComputedStyle,
        is_canvas_background: bool,
    ) {
        let clip = self.layout_contexts.get(node).own_clip;
        let padding_box = get_padding_box(&rect, style);
        let inner_rect = inset_by_corner_radius(&padding_box, style);
        for &paint in style
            .backgrounds
            .iter()
            .filter(|_| !is_canvas_background && !style.clips_background_to_text)
        {
            let paint = if style.background_fills_box
                && !style.is_table_row
                && !self.layout_contexts.get(node).in_columns
            {
                paint
            } else {
                paint.with_partial_coverage()
            };
            if let Some(item) =
                self.push_item(node, clip, DisplayItemKind::Background, paint, rect, None)
            {
                item.fill_bounds = item
                    .fill_bounds
                    .map(|fill_bounds| fill_bounds.intersect(ClipBounds::from_rect(&inner_rect)));
            }
        }
        for shadow in &style.shadows {
            let [x, y] = shadow.offset;
            let (rect, hole) = match shadow.is_inset {
                true => (padding_box, inner_rect.translate(x, y).inflate(-shadow.extent)),
                false => (rect.translate(x, y).inflate(shadow.extent), inner_rect),
            };
            self.push_item(node, clip, DisplayItemKind::Background, shadow.paint, rect, Some(hole));
        }
        if style.has_border_image {
            self.push_item(
                node,
                clip,
                DisplayItemKind::Background,
                PaintRange::UNKNOWN,
                rect.inflate(MAX_BORDER_IMAGE_OUTSET_PX),
                None,
            );
        } else if style.border_widths != [0.0; 4] {
            self.push_item(
                node,
                clip,
                DisplayItemKind::Background,
                PaintRange::UNKNOWN,
                rect,
                Some(padding_box),
            );
        }
        if let Some((offset, width)) = style.outline.filter(|(_, width)| *width > 0.0) {
            self.push_item(
                node,
                clip,
                DisplayItemKind::Foreground,
                PaintRange::UNKNOWN,
                rect.inflate(offset + width),
                Some(rect.inflate(offset)),
            );
        }
    }

    fn add_text(&mut self, run_index: usize, run: &TextRun) {
        let (style, context) =
            (self.dom.get_style(&self.dom.layouts[run.layout]), self.layout_contexts.get(run.node));
        if !style.is_visible
            || run.fill.max_alpha < MIN_VISIBLE_ALPHA
                && style.text.effect_extent.is_none()
                && !context.has_custom_text_paint
        {
            return;
        }
        let extent = style.text.effect_extent.filter(|extent| *extent > 4.0).unwrap_or(0.0);
        for fragment in run.fragments.iter().filter(|fragment| {
            context.has_custom_text_paint
                || run.get_fragment_text(fragment).contains(is_painted_char)
        }) {
            let paint = PaintRange {
                max_alpha: if context.has_custom_text_paint { 1.0 } else { run.fill.max_alpha },
                ..PaintRange::UNKNOWN
            };
            self.push_item(
                run.node,
                context.content_clip,
                DisplayItemKind::Text(run_index),
                paint,
                fragment.rect.inflate(extent),
                None,
            );
        }
    }

    fn push_item(
        &mut self,
        node: usize,
        clip: ClipContext,
        kind: DisplayItemKind,
        paint: PaintRange,
        rect: Rect,
        hole: Option<Rect>,
    ) -> Option<&mut DisplayItem> {
        let context = self.layout_contexts.get(node);
        if context.opacity < MIN_VISIBLE_ALPHA && !context.is_scroll_driven {
            return None;
        }
        let is_regular =
            !context.is_irregular && context.filter_extent.is_none() && !context.is_scroll_driven;
        let item = DisplayItem {
            node,
            container: clip.container,
            kind,
            paint_order: if kind == DisplayItemKind::Background {
                context.background_order
            } else {
                context.content_order
            },
            paint: if context.filter_extent.is_some() { PaintRange::UNKNOWN } else { paint },
            rect: clip.max_bounds.clip_rect(&rect.inflate(context.filter_extent.unwrap_or(0.0))),
            fill_bounds: is_regular
                .then(|| clip.min_bounds.intersect(ClipBounds::from_rect(&rect))),
            hole: hole.filter(|_| is_regular).map(|hole| ClipBounds::from_rect(&hole)),
        };
        self.items.extend(self.build_sticky_range(&item));
        self.items.push(item);
        self.items.last_mut()
    }

    /// Returns the area that `item` may cover as its sticky ancestor moves, or `None` if `item` is
    /// never in view while that ancestor is stuck.
    fn build_sticky_range(&self, item: &DisplayItem) -> Option<DisplayItem> {
        let (rect, container) = (item.rect, &self.layout_contexts.containers[item.container]);
        let sticky =
            self.layout_contexts.get(item.node).sticky_node.filter(|_| rect.area() > 0.0)?;
        let sticky_rect = self.dom.get_box(sticky)?.0.rect;
        let parent = self.dom.nodes[sticky].parent;
        // The containing block of a sticky cell or row is its whole table.
        let containing_block = self.dom.get_box(parent).filter(|_| {
            parent != container.owner
                && !self.dom.has_tag(parent, &["tr", "thead", "tbody", "tfoot"])
        });
        let containing_block =
            containing_block.map_or(container.content_rect, |(layout, _)| layout.rect);
        let (max_shift_up, max_shift_down) = (
            (sticky_rect.y - containing_block.y).max(0.0),
            (containing_block.bottom() - sticky_rect.bottom()).max(0.0),
        );
        let depth = (rect.y - sticky_rect.y).min(sticky_rect.bottom() - rect.bottom());
        let is_line = matches!(item.kind, DisplayItemKind::Text(_))
            && rect.height < container.scrollport.height / 4.0;
        let can_occlude = !is_line
            && depth < container.scrollport.height
            && self.layout_contexts.get(sticky).own_clip.container == item.container;
        let range_rect = Rect {
            y: rect.y - max_shift_up,
            height: rect.height + max_shift_up + max_shift_down,
            ..rect
        };
        can_occlude.then_some(DisplayItem {
            kind: DisplayItemKind::StickyRange(rect.height),
            rect: range_rect,
            fill_bounds: None,
            hole: None,
            ..*item
        })
    }
}

/// Returns the rectangles painted for `node`: one per line if it is a wrapped inline box, otherwise
/// `rect`.
fn get_box_fragments(
    dom: &SnapshotDom,
    layout_contexts: &LayoutContexts,
    node: usize,
    rect: Rect,
    style: &ComputedStyle,
    runs: &[TextRun],
) -> Vec<Rect> {
    let start = if style.display == DisplayType::Inline {
        runs.partition_point(|run| run.node < node)
    } else {
        runs.len()
    };
    let descendant_runs =
        runs[start..].iter().take_while(|run| dom.contains(node, run.node)).take(256).filter(
            |run| layout_contexts.get(run.node).block_node == layout_contexts.get(node).block_node,
        );
    let lines: Vec<Rect> = descendant_runs
        .flat_map(|run| &run.fragments)
        .map(|fragment| fragment.rect)
        .take(65)
        .collect();
    match lines.iter().copied().reduce(|bounds, line| bounds.union(&line)) {
        Some(bounds)
            if lines.len() <= 64 && lines.iter().any(|line| line.height < 0.6 * bounds.height) =>
        {
            let x = (bounds.x - rect.x).max(rect.right() - bounds.right()).max(0.0)
                + style.border_widths[1].max(style.border_widths[3]);
            let y = (bounds.y - rect.y).max(rect.bottom() - bounds.bottom()).max(0.0);
            let add_padding = |line: &Rect| {
                Rect::new(line.x - x, line.y - y, line.width + 2.0 * x, line.height + 2.0 * y)
            };
            lines.iter().map(|line| add_padding(line).intersection(&rect)).collect()
        }
        _ => vec![rect],
    }
}
