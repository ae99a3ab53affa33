//! The state that each node inherits from its ancestors: scrolling, clips, effects and paint order.

use super::bounds::{ClipBounds, get_padding_box, inset_by_corner_radius, parse_clip_bounds};
use super::dom::{LayoutBox, SnapshotDom, SnapshotNodeKind};
use super::style::{ComputedStyle, Overflow, Position};
use crate::model::tree::{DisplayType, Rect};

/// Beyond this coordinate, `f32` rectangles are not pixel-exact, so no text is certain to be
/// visible.
const MAX_EXACT_COORDINATE_PX: f32 = 4e6;
/// The index of the container for boxes that are fixed to the top-level viewport.
pub const VIEWPORT_CONTAINER: usize = 0;

/// A scroll container, and the clip that applies within it.
#[derive(Debug, Clone, Copy)]
pub struct ClipContext {
    pub container: usize,
    /// Nothing inside `min_bounds` is clipped, and nothing outside `max_bounds` is visible.
    pub min_bounds: ClipBounds,
    pub max_bounds: ClipBounds,
}

/// A box that the user can scroll.
pub struct ScrollContainer {
    /// The clip context of the scrollport. `None` for [`VIEWPORT_CONTAINER`].
    pub parent_clip: Option<ClipContext>,
    pub scrollport: Rect,
    pub is_scrollable: [bool; 2],
    /// The area that scrolling is known to reach.
    pub content_rect: Rect,
    pub owner: usize,
}

/// The paint order within one frame: a layer, a phase in that layer, and a layer in that phase.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PaintOrder(u32, PaintPhase, u32);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum PaintPhase {
    #[default]
    Background,
    NegativeZIndex,
    Content,
}

#[derive(Debug, Clone, Copy)]
pub struct LayoutContext {
    /// `own_clip` applies to the node's box, and `content_clip` to its in-flow children.
    pub own_clip: ClipContext,
    pub content_clip: ClipContext,
    absolute_clip: ClipContext,
    fixed_clip: ClipContext,
    /// The intersection of all ancestor clips and scrollports in the frame.
    strict_bounds: ClipBounds,
    pub opacity: f32,
    pub scale: f32,
    /// The distance around the box within which a filter may change colors.
    pub filter_extent: Option<f32>,
    /// Whether the box may not fill its bounding rectangle.
    pub is_irregular: bool,
    pub is_3d: bool,
    /// Whether the text may be painted differently from its computed style.
    pub has_custom_text_paint: bool,
    /// Whether the appearance depends on the scroll position.
    pub is_scroll_driven: bool,
    pub in_svg: bool,
    pub is_skipped: bool,
    /// Whether the box may be fragmented across columns.
    pub in_columns: bool,
    /// The nearest ancestor-or-self that is not a static inline box.
    pub block_node: usize,
    pub sticky_node: Option<usize>,
    pub content_order: PaintOrder,
    pub background_order: PaintOrder,
    /// The paint order of the outermost enclosing frame.
    pub frame_order: Option<PaintOrder>,
    stacking_order: u32,
}

pub struct LayoutContexts {
    pub containers: Vec<ScrollContainer>,
    contexts: Vec<LayoutContext>,
    /// Each node's index in `contexts`. A node without a box shares its parent's context.
    context_index_by_node: Vec<usize>,
}

impl ClipContext {
    fn intersect(self, min_bounds: ClipBounds, max_bounds: ClipBounds) -> Self {
        Self {
            min_bounds: self.min_bounds.intersect(min_bounds),
            max_bounds: self.max_bounds.intersect(max_bounds),
            ..self
        }
    }
}

impl LayoutContexts {
    pub fn from_dom(dom: &SnapshotDom) -> Self {
        let scrollport = dom.frames[0].viewport;
        let viewport = ClipContext {
            container: VIEWPORT_CONTAINER,
            min_bounds: ClipBounds::ALL,
            max_bounds: ClipBounds::ALL,
        };
        let mut layout_contexts = Self {
            containers: vec![ScrollContainer {
                parent_clip: None,
                scrollport,
                is_scrollable: [false; 2],
                content_rect: scrollport,
                owner: 0,
            }],
            contexts: vec![LayoutContext::new_root(viewport)],
            context_index_by_node: Vec::with_capacity(dom.nodes.len()),
        };
        let mut viewport_owners = vec![[0; 2]; dom.frames.len()];
        for (node_index, node) in dom.nodes.iter().enumerate() {
            // The top layer is painted independently of its ancestors.
            let parent = if dom.has_marker(node_index, "top") {
                dom.frames[node.frame].root
            } else {
                node.parent
            };
            let parent_index =
                layout_contexts.context_index_by_node.get(parent).copied().unwrap_or(0);
            let context = match dom.get_box(node_index) {
                _ if node.kind == SnapshotNodeKind::Document => {
                    viewport_owners[node.frame] = find_overflow_owners(dom, node_index);
                    layout_contexts.build_document_context(
                        dom,
                        node_index,
                        layout_contexts.contexts[parent_index],
                        viewport_owners[node.frame],
                    )
                }
                Some(_) => layout_contexts.build_element_context(
                    dom,
                    node_index,
                    layout_contexts.contexts[parent_index],
                    !viewport_owners[node.frame].contains(&node_index),
                ),
                None if dom.has_marker(node_index, "repainted") => LayoutContext {
                    has_custom_text_paint: true,
                    ..layout_contexts.contexts[parent_index]
                },
                None => {
                    layout_contexts.context_index_by_node.push(parent_index);
                    continue;
                }
            };
            layout_contexts.context_index_by_node.push(layout_contexts.contexts.len());
            layout_contexts.contexts.push(context);
        }
        for (node_index, node) in dom.nodes.iter().enumerate() {
            let clip_context = if node.kind == SnapshotNodeKind::Text {
                layout_contexts.get(node_index).content_clip
            } else {
                layout_contexts.get(node_index).own_clip
            };
            let container = &mut layout_contexts.containers[clip_context.container];
            if dom.nodes[container.owner].kind != SnapshotNodeKind::Document {
                let visible_rects = dom.layouts[node.layouts.clone()]
                    .iter()
                    .map(|layout| clip_context.min_bounds.clip_rect(&layout.rect));
                container.content_rect = visible_rects
                    .filter(|rect| rect.area() > 0.0)
                    .fold(container.content_rect, |bounds, rect| bounds.union(&rect));
            }
        }
        layout_contexts
    }

    pub fn get(&self, node: usize) -> &LayoutContext {
        &self.contexts[self.context_index_by_node[node]]
    }

    fn build_document_context(
        &mut self,
        dom: &SnapshotDom,
        node: usize,
        parent_context: LayoutContext,
        [root, owner]: [usize; 2],
    ) -> LayoutContext {
        let frame = &dom.frames[dom.nodes[node].frame];
        let viewport = ClipBounds::from_rect(&frame.viewport);
        let owner_box = dom.get_box(dom.nodes[node].parent);
        let fixed_clip = parent_context.own_clip.intersect(viewport, viewport);
        let style = |node| dom.get_box(node).map(|(_, style)| style);
        let is_scrolling_disabled = ["no", "off", "noscroll"].iter().any(|keyword| {
            dom.get_attribute(dom.nodes[node].parent, "scrolling")
                .is_some_and(|value| value.eq_ignore_ascii_case(keyword))
        });
        let is_scrollable = [0, 1].map(|axis| {
            !is_scrolling_disabled
                && style(owner).is_none_or(|style| style.overflow[axis] != Overflow::Clip)
        });
        let body = dom.children(root).find(|&child| dom.has_tag(child, &["body"])).and_then(style);
        // The viewport's scroll origin follows the writing direction, but not `flex-flow`.
        let has_default_origin =
            [body.or(style(root)).is_none_or(|style| style.has_default_origin[0]), true];
        let content = ClipBounds::from_rect(&frame.content_rect);
        let content_clip = self
            .add_scroll_container(
                node,
                fixed_clip,
                frame.viewport,
                is_scrollable,
                has_default_origin,
            )
            .intersect(content, content.restrict_to_axes(has_default_origin));
        self.containers[content_clip.container].content_rect = frame.content_rect;
        let fits_owner = owner_box.is_none_or(|(layout, style)| {
            let padding_box = get_padding_box(&layout.rect, style);
            (padding_box.width - frame.viewport.width).abs()
                + (padding_box.height - frame.viewport.height).abs()
                < 3.0
        });
        let is_visible = node == 0 || owner_box.is_some_and(|(_, style)| style.is_visible);
        let order = dom.layouts[dom.nodes[node].layouts.clone()]
            .first()
            .map_or(0, |layout| layout.paint_order);
        LayoutContext {
            own_clip: fixed_clip,
            content_clip,
            absolute_clip: content_clip,
            fixed_clip,
            strict_bounds: ClipBounds::ALL,
            opacity: if is_visible { parent_context.opacity } else { 0.0 },
            is_irregular: parent_context.is_irregular || !fits_owner,
            has_custom_text_paint: false,
            in_svg: false,
            content_order: PaintOrder(order, PaintPhase::Content, 0),
            background_order: PaintOrder::default(),
            frame_order: parent_context
                .frame_order
                .or(owner_box.map(|_| parent_context.content_order)),
            stacking_order: order,
            ..parent_context
        }
    }

    fn build_element_context(
        &mut self,
        dom: &SnapshotDom,
        node: usize,
        parent_context: LayoutContext,
        owns_overflow: bool,
    ) -> LayoutContext {
        let Some((layout, style)) = dom.get_box(node) else { return parent_context };
        let mut context =
            parent_context.with_effects(dom, node, layout, style).with_paint_order(layout, style);
        let clip = style
            .clip
            .as_deref()
            .filter(|_| matches!(style.position, Position::Absolute | Position::Fixed));
        let (min_bounds, max_bounds) = match clip.map(|clip| parse_clip_bounds(clip, &layout.rect))
        {
            Some(clip) if context.is_untransformed() => (clip, clip),
            Some(_) => (ClipBounds::from_rect(&Rect::default()), ClipBounds::ALL),
            None => (ClipBounds::ALL, ClipBounds::ALL),
        };
        context.own_clip = match style.position {
            Position::Absolute => parent_context.absolute_clip,
            Position::Fixed => parent_context.fixed_clip,
            _ => parent_context.content_clip,
        }
        .intersect(min_bounds, max_bounds);
        context.content_clip = context.own_clip;
        context.strict_bounds = parent_context.strict_bounds.intersect(min_bounds);

        let is_box = style.display != DisplayType::Inline || dom.has_tag(node, &["svg"]);
        if is_box && (style.has_containment || style.is_table_cell) {
            context.content_clip = context
                .content_clip
                .intersect(ClipBounds::from_rect(&layout.rect), ClipBounds::ALL);
        }
        if is_box && owns_overflow && style.overflow != [Overflow::Visible; 2] {
            let scrollport = get_padding_box(&layout.rect, style);
            let clips_axis = style.overflow.map(|overflow| overflow != Overflow::Visible);
            let min_bounds = ClipBounds::from_rect(&inset_by_corner_radius(&scrollport, style))
                .restrict_to_axes(clips_axis);
            // The clip edge of these boxes, if any, is unknown.
            let max_bounds = if style.is_table_row || style.is_masked || parent_context.in_svg {
                ClipBounds::ALL
            } else {
                ClipBounds::from_rect(&layout.rect).restrict_to_axes(clips_axis)
            };
            let is_scrollable =
                style.overflow.map(|overflow| overflow == Overflow::Scroll && !context.in_svg);
            context.strict_bounds = context.strict_bounds.intersect(min_bounds);
            context.content_clip = match is_scrollable {
                [false, false] => context.content_clip.intersect(min_bounds, max_bounds),
                _ => self.add_scroll_container(
                    node,
                    context.own_clip.intersect(min_bounds, max_bounds),
                    scrollport,
                    is_scrollable,
                    style.has_default_origin,
                ),
            };
        }

        // Properties that the snapshot omits can create a containing block too, but each of them
        // also creates a stacking context.
        let (content_clip, strict_bounds) = (context.content_clip, context.strict_bounds);
        let clip_out_of_flow = |clip_context: ClipContext| match layout.is_stacking_context
            && owns_overflow
            || clip.is_some()
        {
            true => clip_context.intersect(
                if clip_context.container == content_clip.container {
                    content_clip.min_bounds
                } else {
                    strict_bounds
                },
                ClipBounds::ALL,
            ),
            false => clip_context,
        };
        let contains_fixed =
            style.contains_fixed && is_box && (owns_overflow || !dom.has_tag(node, &["html"]));
        context.fixed_clip =
            if contains_fixed { content_clip } else { clip_out_of_flow(parent_context.fixed_clip) };
        context.absolute_clip = if contains_fixed || style.position != Position::Static {
            content_clip
        } else {
            clip_out_of_flow(parent_context.absolute_clip)
        };
        context
    }

    fn add_scroll_container(
        &mut self,
        owner: usize,
        parent_clip: ClipContext,
        scrollport: Rect,
        is_scrollable: [bool; 2],
        has_default_origin: [bool; 2],
    ) -> ClipContext {
        self.containers.push(ScrollContainer {
            parent_clip: Some(parent_clip),
            scrollport,
            is_scrollable,
            content_rect: scrollport,
            owner,
        });
        let mut min_bounds = ClipBounds::from_rect(&scrollport);
        let max_bounds =
            min_bounds.restrict_to_axes(is_scrollable.map(|is_scrollable| !is_scrollable));
        for axis in (0..2).filter(|&axis| is_scrollable[axis] && has_default_origin[axis]) {
            min_bounds.0[axis].1 = MAX_EXACT_COORDINATE_PX;
        }
        ClipContext { container: self.containers.len() - 1, min_bounds, max_bounds }
    }
}

impl LayoutContext {
    fn new_root(viewport: ClipContext) -> Self {
        Self {
            own_clip: viewport,
            content_clip: viewport,
            absolute_clip: viewport,
            fixed_clip: viewport,
            strict_bounds: ClipBounds::ALL,
            opacity: 1.0,
            scale: 1.0,
            filter_extent: None,
            is_irregular: false,
            is_3d: false,
            has_custom_text_paint: false,
            is_scroll_driven: false,
            in_svg: false,
            is_skipped: false,
            in_columns: false,
            block_node: 0,
            sticky_node: None,
            content_order: PaintOrder::default(),
            background_order: PaintOrder::default(),
            frame_order: None,
            stacking_order: 0,
        }
    }

    fn with_effects(
        self,
        dom: &SnapshotDom,
        node: usize,
        layout: &LayoutBox,
        style: &ComputedStyle,
    ) -> Self {
        let is_nested_negative_z = layout.is_stacking_context
            && style.has_negative_z_index
            && self.content_order.1 == PaintPhase::NegativeZIndex;
        let is_transformable = style.display != DisplayType::Inline || layout.is_stacking_context;
        Self {
            opacity: self.opacity * style.opacity,
            scale: self.scale * if is_transformable { style.scale } else { 1.0 },
            filter_extent: style
                .filter_extent
                .map(|extent| extent + self.filter_extent.unwrap_or(0.0))
                .or(self.filter_extent),
            is_irregular: self.is_irregular
                || style.is_masked
                || style.is_distorted && is_transformable,
            is_3d: self.is_3d || style.is_3d || is_nested_negative_z,
            has_custom_text_paint: self.has_custom_text_paint
                || style.clips_background_to_text
                || style.text.has_heavy_effects
                || dom.has_marker(node, "repainted"),
            is_scroll_driven: self.is_scroll_driven || dom.has_marker(node, "scroll-driven"),
            in_columns: self.in_columns
                || dom
                    .get_box(dom.nodes[node].parent)
                    .is_some_and(|(_, parent_style)| parent_style.has_columns),
            block_node: if style.display == DisplayType::Inline
                && style.position == Position::Static
            {
                self.block_node
            } else {
                node
            },
            in_svg: self.in_svg || dom.has_tag(node, &["svg"]),
            is_skipped: self.is_skipped || style.is_skipped && style.display != DisplayType::Inline,
            sticky_node: if style.position == Position::Sticky {
                Some(node)
            } else {
                self.sticky_node
            },
            ..self
        }
    }

    /// Corrects `layout.paint_order`, which is in traversal order: there, a negative `z-index`
    /// follows the content above it, and a box that only clips follows what is painted with it.
    fn with_paint_order(self, layout: &LayoutBox, style: &ComputedStyle) -> Self {
        let order = layout.paint_order;
        let (content_order, background_order) = match self.content_order {
            content_order if !layout.is_stacking_context && style.position == Position::Static => {
                (content_order, content_order)
            }
            PaintOrder(base, PaintPhase::NegativeZIndex, _) => (
                PaintOrder(base, PaintPhase::NegativeZIndex, order),
                PaintOrder(base, PaintPhase::NegativeZIndex, order),
            ),
            _ if layout.is_stacking_context && style.has_negative_z_index => (
                PaintOrder(self.stacking_order, PaintPhase::NegativeZIndex, order),
                PaintOrder(self.stacking_order, PaintPhase::NegativeZIndex, order),
            ),
            _ => (
                PaintOrder(order, PaintPhase::Content, 0),
                PaintOrder(order, PaintPhase::Background, 0),
            ),
        };
        Self {
            content_order,
            background_order,
            stacking_order: if layout.is_stacking_context { order } else { self.stacking_order },
            ..self
        }
    }

    pub fn is_untransformed(&self) -> bool {
        !self.is_irregular && (self.scale - 1.0).abs() < 0.01
    }
}

/// Returns the root element of `document`, and the element whose `overflow` the viewport uses.
fn find_overflow_owners(dom: &SnapshotDom, document: usize) -> [usize; 2] {
    let root = dom
        .children(document)
        .find(|&child| dom.nodes[child].kind == SnapshotNodeKind::Element)
        .unwrap_or(document);
    let can_propagate = |node| dom.get_box(node).is_some_and(|(_, style)| !style.has_containment);
    let root_propagates = can_propagate(root)
        && dom.get_box(root).is_some_and(|(_, style)| style.overflow == [Overflow::Visible; 2]);
    let body = dom
        .children(root)
        .find(|&child| root_propagates && dom.has_tag(child, &["body"]) && can_propagate(child));
    [root, body.unwrap_or(root)]
}
