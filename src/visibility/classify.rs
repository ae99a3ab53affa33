//! Classifies text from styles and geometry. Text is `Visible` only if no effect could hide it.

use std::cmp::Ordering;

use super::bounds::ClipBounds;
use super::display_index::DisplayIndex;
use super::display_item::{DisplayItem, DisplayItemKind, MIN_VISIBLE_ALPHA};
use super::dom::{SnapshotDom, SnapshotNodeKind};
use super::layout_context::{
    ClipContext, LayoutContext, LayoutContexts, ScrollContainer, VIEWPORT_CONTAINER,
};
use super::paint::ColorRange;
use super::style::ComputedStyle;
use super::text_run::{TextRun, Visibility, count_letters, get_line_core, is_painted_char};
use crate::model::tree::Rect;

/// The minimum contrast, out of 255, at which text is legible without a pixel check.
const MIN_CERTAIN_CONTRAST: f32 = 40.0;
/// The minimum height of a legible line, which is that of a 6 px font.
pub const MIN_LINE_HEIGHT_PX: f32 = 6.5;
const MIN_FONT_SIZE_PX: f32 = 5.9;
/// Text beyond a wider horizontal gap is offscreen: users do not scroll across it.
const MAX_HORIZONTAL_GAP_PX: f32 = 2000.0;
/// With more display items at one position, a pixel check is faster.
const MAX_OVERLAPPING_ITEMS: usize = 64;
/// The positions in a scrollport, as fractions of its height, to which a line is scrolled.
const SCROLL_ALIGNMENTS: [f32; 5] = [0.5, 0.25, 0.75, 0.0, 1.0];

struct VisibilityClassifier<'a> {
    dom: &'a SnapshotDom,
    layout_contexts: &'a LayoutContexts,
    display_index: &'a DisplayIndex,
    /// For each scroll container, the right edge of the text that no wide gap precedes.
    horizontal_extents: Vec<f32>,
    is_obstructed: bool,
    is_scroll_locked: bool,
}

/// The text fragment that is being classified.
struct TextLine<'a> {
    run_index: usize,
    run: &'a TextRun,
    context: &'a LayoutContext,
    rect: Rect,
    is_vertical: bool,
}

/// The display items that overlap a [`TextLine`].
#[derive(Default)]
struct OverlappingItems<'a> {
    /// Each item, with whether it is certain to fill the area below the line.
    items_below: Vec<(&'a DisplayItem, bool)>,
    /// The fraction of the line's contrast that the items above it remove.
    occlusion: f32,
}

/// Sets the visibility of each fragment in `runs`. Returns whether an overlay blocks any text.
pub fn classify_runs(
    dom: &SnapshotDom,
    layout_contexts: &LayoutContexts,
    display_index: &DisplayIndex,
    runs: &mut [TextRun],
) -> bool {
    let mut classifier = VisibilityClassifier {
        dom,
        layout_contexts,
        display_index,
        horizontal_extents: measure_horizontal_extents(layout_contexts, runs),
        is_obstructed: false,
        is_scroll_locked: false,
    };
    for (run_index, run) in runs.iter_mut().enumerate().filter(|(_, run)| !run.is_decoration) {
        for fragment_index in 0..run.fragments.len() {
            run.fragments[fragment_index].visibility =
                classifier.classify_fragment(run_index, run, fragment_index);
        }
    }
    classifier.is_obstructed || classifier.is_scroll_locked && display_index.has_overlay(dom)
}

fn measure_horizontal_extents(layout_contexts: &LayoutContexts, runs: &[TextRun]) -> Vec<f32> {
    let mut extents: Vec<f32> =
        layout_contexts.containers.iter().map(|container| container.scrollport.right()).collect();
    let lines = runs.iter().flat_map(|run| {
        run.fragments
            .iter()
            .map(|fragment| (layout_contexts.get(run.node).content_clip.container, fragment.rect))
    });
    let mut overflowing_lines: Vec<_> =
        lines.filter(|(container, rect)| rect.right() > extents[*container]).collect();
    overflowing_lines.sort_by(|a, b| a.1.x.total_cmp(&b.1.x));
    for (container, rect) in overflowing_lines {
        if rect.x < extents[container] + MAX_HORIZONTAL_GAP_PX {
            extents[container] = extents[container].max(rect.right());
        }
    }
    extents
}

/// Returns the hidden reason if no scroll position brings any of `rect` into the viewport.
pub fn get_unreachable_reason(
    layout_contexts: &LayoutContexts,
    mut clip: ClipContext,
    mut rect: Rect,
) -> Option<&'static str> {
    let (min_width, min_height) = (rect.width.min(4.0) / 2.0, rect.height.min(4.0) / 2.0);
    loop {
        let ScrollContainer { parent_clip, scrollport, is_scrollable, content_rect, .. } =
            &layout_contexts.containers[clip.container];
        let visible_rect = clip.max_bounds.clip_rect(&rect);
        if visible_rect.width < min_width || visible_rect.height < min_height {
            let is_near = content_rect.intersection(&rect).area() > 0.0 || clip.container > 1;
            return Some(if is_near { "clipped" } else { "offscreen" });
        }
        let (x, width) = if is_scrollable[0] {
            (scrollport.x, scrollport.width)
        } else {
            (visible_rect.x, visible_rect.width)
        };
        let (y, height) = if is_scrollable[1] {
            (scrollport.y, scrollport.height)
        } else {
            (visible_rect.y, visible_rect.height)
        };
        (clip, rect) = ((*parent_clip)?, Rect::new(x, y, width, height));
    }
}

impl<'a> VisibilityClassifier<'a> {
    fn classify_fragment(
        &mut self,
        run_index: usize,
        run: &TextRun,
        fragment_index: usize,
    ) -> Visibility {
        let fragment = &run.fragments[fragment_index];
        let (style, context) =
            (self.dom.get_style(&self.dom.layouts[run.layout]), self.layout_contexts.get(run.node));
        let text_line = TextLine {
            run_index,
            run,
            context,
            rect: fragment.rect,
            is_vertical: style.text.is_vertical,
        };
        if self.dom.frames[self.dom.nodes[run.node].frame].fonts.is_none() {
            return Visibility::Hidden(crate::model::tree::UNCHECKED_REASON);
        }
        let text = run.get_fragment_text(fragment);
        if !text.contains(is_painted_char) {
            return Visibility::Visible;
        }
        match self.get_hidden_reason(&text_line, style, text) {
            // Snapshot text boxes are not to scale inside SVG.
            Some(reason @ ("tiny" | "clipped" | "offscreen")) if context.in_svg => {
                return Visibility::Uncertain(reason);
            }
            Some(reason) if context.is_scroll_driven => return Visibility::Uncertain(reason),
            Some(reason) => return Visibility::Hidden(reason),
            None if !context.is_irregular
                && !context.in_svg
                && overlaps_adjacent_fragment(run, fragment_index, text_line.is_vertical) =>
            {
                return Visibility::Hidden("covered");
            }
            None => {}
        }
        let Some(mut overlapping) = self.find_overlapping_items(&text_line) else {
            return Visibility::Uncertain("clipped");
        };
        let has_effect = context.filter_extent.is_some()
            || context.is_irregular
            || context.is_3d
            || context.has_custom_text_paint
            || context.is_scroll_driven
            || context.in_svg;
        if has_effect {
            return Visibility::Uncertain("effect");
        }
        if style.text.font_size * context.scale < MIN_FONT_SIZE_PX || run.has_estimated_rects {
            return Visibility::Uncertain("tiny");
        }
        let contrast =
            self.compute_backdrop(&mut overlapping).measure_min_contrast(&run.fill.colors)
                * run.fill.min_alpha
                * context.opacity;
        match contrast * (1.0 - overlapping.occlusion) >= MIN_CERTAIN_CONTRAST {
            true => Visibility::Visible,
            false if overlapping.occlusion > 0.3 => Visibility::Uncertain("covered"),
            false if context.opacity < 0.5 => Visibility::Uncertain("opacity"),
            false => Visibility::Uncertain("colour"),
        }
    }

    fn get_hidden_reason(
        &mut self,
        text_line: &TextLine,
        style: &ComputedStyle,
        text: &str,
    ) -> Option<&'static str> {
        let TextLine { run, context, rect: line_rect, is_vertical, .. } = *text_line;
        let (length, thickness) = if is_vertical {
            (line_rect.height, line_rect.width)
        } else {
            (line_rect.width, line_rect.height)
        };
        let letter_count = count_letters(text) as f32;
        let font_size = (style.text.font_size * context.scale).min(thickness);
        let is_squeezed = !context.is_irregular
            && !context.in_svg
            && length < letter_count * (0.17 * font_size).max(1.5);
        // The bounding box of a rotated line is larger than the line.
        let is_shrunk = context.is_irregular
            && !context.in_svg
            && style.text.font_size * context.scale < 0.7 * MIN_FONT_SIZE_PX;
        let is_transparent = run.fill.max_alpha * context.opacity < MIN_VISIBLE_ALPHA
            && style.text.effect_extent.is_none();
        Some(match () {
            () if context.is_skipped => "display",
            () if !style.is_visible => "visibility",
            () if context.opacity < MIN_VISIBLE_ALPHA => "opacity",
            () if is_transparent && !context.has_custom_text_paint && !context.in_svg => "colour",
            () if thickness < MIN_LINE_HEIGHT_PX && !context.is_irregular
                || is_squeezed
                || is_shrunk
                || style.text.has_overlapping_glyphs && letter_count > 1.0 =>
            {
                "tiny"
            }
            () if line_rect.x
                > self.horizontal_extents[context.content_clip.container]
                    + MAX_HORIZONTAL_GAP_PX =>
            {
                "offscreen"
            }
            () => {
                let reason = get_unreachable_reason(
                    self.layout_contexts,
                    context.content_clip,
                    get_line_core(&line_rect, is_vertical),
                )?;
                self.is_scroll_locked |= context.content_clip.container <= 1
                    && line_rect.y
                        > self.layout_contexts.containers[VIEWPORT_CONTAINER].scrollport.bottom()
                    && !self.can_scroll_down();
                reason
            }
        })
    }

    fn can_scroll_down(&self) -> bool {
        self.layout_contexts.containers.get(1).is_some_and(|page| {
            page.is_scrollable[1] && page.content_rect.height > page.scrollport.height
        })
    }

    /// Returns the display items that overlap `text_line` at its least occluded scroll position, or
    /// `None` if it may be clipped at every position.
    fn find_overlapping_items(&mut self, text_line: &TextLine) -> Option<OverlappingItems<'a>> {
        let (mut clip, mut rect) =
            (text_line.context.content_clip, get_line_core(&text_line.rect, text_line.is_vertical));
        if !clip.min_bounds.contains(&rect) {
            return None;
        }
        let mut overlapping = self.find_items_in_container(text_line, clip.container, None, &rect);
        while let Some(parent_clip) = self.layout_contexts.containers[clip.container].parent_clip {
            let mut best: Option<(Rect, OverlappingItems)> = None;
            for scrolled_rect in list_scroll_positions(
                &self.layout_contexts.containers[clip.container],
                &parent_clip,
                rect,
            ) {
                let outer_items = self.find_items_in_container(
                    text_line,
                    parent_clip.container,
                    Some(clip.container),
                    &scrolled_rect,
                );
                if best.as_ref().is_none_or(|(_, best)| outer_items.occlusion < best.occlusion) {
                    best = Some((scrolled_rect, outer_items));
                }
                if best.as_ref().is_some_and(|(_, best)| best.occlusion < 0.1) {
                    break;
                }
            }
            let (scrolled_rect, outer_items) = best?;
            self.is_obstructed |=
                parent_clip.container == VIEWPORT_CONTAINER && outer_items.occlusion > 0.25;
            overlapping.items_below.extend(outer_items.items_below);
            overlapping.occlusion =
                1.0 - (1.0 - overlapping.occlusion) * (1.0 - outer_items.occlusion);
            (clip, rect) = (parent_clip, scrolled_rect);
        }
        Some(overlapping)
    }

    fn find_items_in_container(
        &self,
        text_line: &TextLine,
        container: usize,
        inner_container: Option<usize>,
        rect: &Rect,
    ) -> OverlappingItems<'a> {
        let (mut overlapping, mut transmittance) = (OverlappingItems::default(), 1.0);
        let mut sticky_heights: Vec<(Option<usize>, f32)> = Vec::new();
        for (item_index, item) in
            self.display_index.find_intersecting(container, inner_container, rect).enumerate()
        {
            if item_index == MAX_OVERLAPPING_ITEMS {
                return OverlappingItems { occlusion: 1.0, ..overlapping };
            }
            let context = self.layout_contexts.get(item.node);
            let is_ancestor = self.dom.contains(item.node, text_line.run.node);
            let order = self.compare_paint_order(item, text_line, is_ancestor);
            match item.kind {
                DisplayItemKind::Frame if is_ancestor => continue,
                DisplayItemKind::Text(run) if !is_occluding_text(item, run, text_line, rect) => {
                    continue;
                }
                DisplayItemKind::Text(_)
                    if self.dom.get_name(item.node) == "marker"
                        && item.rect.area() < 2.0 * text_line.rect.height.powi(2) =>
                {
                    continue;
                }
                DisplayItemKind::Text(_) => {}
                DisplayItemKind::StickyRange(height) => {
                    if order != Ordering::Less
                        && context
                            .sticky_node
                            .is_some_and(|sticky| !self.dom.contains(sticky, text_line.run.node))
                    {
                        match sticky_heights
                            .iter_mut()
                            .find(|(sticky, _)| *sticky == context.sticky_node)
                        {
                            Some((_, max_height)) => *max_height = max_height.max(height),
                            None => sticky_heights.push((context.sticky_node, height)),
                        }
                    }
                    continue;
                }
                _ => {}
            }
            if order != Ordering::Greater {
                let is_certain = order == Ordering::Less
                    && item.fill_bounds.is_some_and(|filled| filled.contains(rect));
                overlapping.items_below.push((item, is_certain));
            }
            if order != Ordering::Less {
                let alpha = item.paint.max_alpha
                    * if context.is_scroll_driven { 1.0 } else { context.opacity };
                // A pattern occludes more than a uniform color of the same alpha.
                transmittance *= 1.0
                    - if item.paint.min_alpha < item.paint.max_alpha {
                        (1.5 * alpha).min(1.0)
                    } else {
                        alpha
                    };
            }
        }
        let total_sticky_height: f32 = sticky_heights.iter().map(|(_, height)| height).sum();
        OverlappingItems {
            occlusion: if total_sticky_height
                > 0.45 * self.layout_contexts.containers[container].scrollport.height
            {
                1.0
            } else {
                1.0 - transmittance
            },
            ..overlapping
        }
    }

    /// Returns `Less` if `item` is below `text_line`, `Greater` if above, and `Equal` if unknown.
    fn compare_paint_order(
        &self,
        item: &DisplayItem,
        text_line: &TextLine,
        is_ancestor: bool,
    ) -> Ordering {
        let (item_context, line_context) = (self.layout_contexts.get(item.node), text_line.context);
        let ordering =
            match self.dom.nodes[item.node].frame == self.dom.nodes[text_line.run.node].frame {
                true => item.paint_order.cmp(&line_context.content_order),
                false => item_context
                    .frame_order
                    .unwrap_or(item.paint_order)
                    .cmp(&line_context.frame_order.unwrap_or(line_context.content_order)),
            };
        match ordering {
            Ordering::Less | Ordering::Equal
                if is_ancestor && item.kind == DisplayItemKind::Background =>
            {
                Ordering::Less
            }
            _ if item_context.is_3d || is_ancestor => Ordering::Equal,
            ordering => ordering,
        }
    }

    fn compute_backdrop(&self, overlapping: &mut OverlappingItems) -> ColorRange {
        let sort_key = |item: &DisplayItem| {
            let frame = &self.dom.frames[self.dom.nodes[item.node].frame];
            let is_canvas = self.dom.nodes[item.node].kind == SnapshotNodeKind::Document;
            (
                self.layout_contexts.get(item.node).frame_order.unwrap_or(item.paint_order),
                frame.root,
                !is_canvas,
                item.paint_order,
                std::ptr::from_ref(item),
            )
        };
        overlapping.items_below.sort_by_key(|(item, _)| sort_key(item));
        overlapping.items_below.iter().fold(ColorRange::WHITE, |colors, &(item, is_certain)| {
            // A translucent group is composited as a whole, so a background inside it keeps its
            // alpha.
            let mut paint = item.paint;
            paint.min_alpha *=
                if is_certain { self.layout_contexts.get(item.node).opacity } else { 0.0 };
            colors.composite_below(&paint)
        })
    }
}

/// Whether the fragment overlaps an adjacent one of `run`. A pixel check cannot separate them.
fn overlaps_adjacent_fragment(run: &TextRun, fragment_index: usize, is_vertical: bool) -> bool {
    let own_core = get_line_core(&run.fragments[fragment_index].rect, is_vertical);
    let neighbours = [fragment_index.wrapping_sub(1), fragment_index + 1]
        .into_iter()
        .filter_map(|fragment_index| run.fragments.get(fragment_index));
    let mut painted_neighbours =
        neighbours.filter(|fragment| run.get_fragment_text(fragment).contains(is_painted_char));
    painted_neighbours.any(|fragment| {
        get_line_core(&fragment.rect, is_vertical).intersection(&own_core).area()
            > 0.3 * own_core.area()
    })
}

/// Whether the text `item` occludes `text_line`. Lines that only touch do not count, unless `item`
/// is large enough to cover it.
fn is_occluding_text(
    item: &DisplayItem,
    run_index: usize,
    text_line: &TextLine,
    rect: &Rect,
) -> bool {
    let thickness = |rect: &Rect| if text_line.is_vertical { rect.width } else { rect.height };
    let is_large = thickness(&item.rect) > 2.5 * thickness(&text_line.rect);
    run_index != text_line.run_index
        && (is_large
            || get_line_core(&item.rect, text_line.is_vertical).intersection(rect).area() > 0.0)
}

/// Returns the unclipped positions in the scrollport of `container` to which `rect` can be
/// scrolled, starting with its current position.
fn list_scroll_positions(
    container: &ScrollContainer,
    parent_clip: &ClipContext,
    rect: Rect,
) -> impl Iterator<Item = Rect> {
    let ScrollContainer { scrollport, is_scrollable, content_rect, .. } = *container;
    let visible_port = parent_clip.min_bounds.clip_rect(&scrollport);
    let mut rect = rect;
    if is_scrollable[0]
        && rect.right() > visible_port.right()
        && visible_port.width >= rect.width.min(8.0 * rect.height)
    {
        rect.x -= (rect.right() - visible_port.right())
            .min(content_rect.right() - scrollport.right())
            .max(0.0);
        rect = ClipBounds::from_rect(&Rect {
            width: scrollport.right() - visible_port.x,
            ..visible_port
        })
        .restrict_to_axes([true, false])
        .clip_rect(&rect);
    }
    let (min_shift, max_shift) = (
        (content_rect.y - scrollport.y).min(0.0),
        (content_rect.bottom() - scrollport.bottom()).max(0.0),
    );
    let shifts =
        SCROLL_ALIGNMENTS.into_iter().filter(move |_| is_scrollable[1]).map(move |alignment| {
            (rect.y - visible_port.y - alignment * (visible_port.height - rect.height))
                .max(min_shift)
                .min(max_shift)
        });
    let has_capacity = !is_scrollable[1]
        || visible_port.height >= 1.6 * rect.height.min(2.0 * rect.width)
        || visible_port.height >= scrollport.height - 1.0 && max_shift == 0.0;
    let positions = [0.0].into_iter().chain(shifts).map(move |shift| rect.translate(0.0, -shift));
    positions.filter(move |scrolled_rect| {
        has_capacity
            && scrolled_rect.width > 0.0
            && ClipBounds::from_rect(&visible_port).contains(scrolled_rect)
    })
}
