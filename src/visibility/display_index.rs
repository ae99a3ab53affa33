//! A spatial index of the display list, to find the items below or above a text fragment.

use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use super::display_item::{DisplayItem, DisplayItemKind};
use super::display_list;
use super::dom::{SnapshotDom, SnapshotNodeKind};
use super::layout_context::{LayoutContexts, VIEWPORT_CONTAINER};
use super::text_run::TextRun;
use crate::model::tree::Rect;

/// The item's index, and the inner scroll container through whose scrollport it is visible, if any.
type DisplayIndexEntry = GeomWithData<Rectangle<[f32; 2]>, (usize, Option<usize>)>;

pub struct DisplayIndex {
    items: Vec<DisplayItem>,
    trees_by_container: Vec<RTree<DisplayIndexEntry>>,
}

impl DisplayIndex {
    pub fn new(dom: &SnapshotDom, layout_contexts: &LayoutContexts, runs: &[TextRun]) -> Self {
        let items = display_list::build_display_list(dom, layout_contexts, runs);
        let mut entries = vec![Vec::new(); layout_contexts.containers.len()];
        for (index, item) in items.iter().enumerate() {
            let (mut rect, mut container, mut inner_container) = (item.rect, item.container, None);
            while rect.area() > 0.0 && (rect.right() + rect.bottom()).is_finite() {
                let corners =
                    Rectangle::from_corners([rect.x, rect.y], [rect.right(), rect.bottom()]);
                entries[container].push(DisplayIndexEntry::new(corners, (index, inner_container)));
                let Some(parent_clip) = layout_contexts.containers[container].parent_clip else {
                    break;
                };
                (rect, inner_container, container) = (
                    parent_clip.max_bounds.clip_rect(&rect),
                    Some(container),
                    parent_clip.container,
                );
            }
        }
        Self { items, trees_by_container: entries.into_iter().map(RTree::bulk_load).collect() }
    }

    /// Returns the items that intersect `rect` in `container`, except those inside
    /// `inner_container`.
    pub fn find_intersecting(
        &self,
        container: usize,
        inner_container: Option<usize>,
        rect: &Rect,
    ) -> impl Iterator<Item = &DisplayItem> {
        let area = AABB::from_corners([rect.x, rect.y], [rect.right(), rect.bottom()]);
        let matches = self.trees_by_container[container].locate_in_envelope_intersecting(area);
        let others = matches
            .filter(move |entry| inner_container.is_none() || entry.data.1 != inner_container);
        let rect = *rect;
        others
            .map(|entry| &self.items[entry.data.0])
            .filter(move |item| !item.hole.is_some_and(|hole| hole.contains(&rect)))
    }

    /// Whether any element is fixed to the top-level viewport and paints there.
    pub fn has_overlay(&self, dom: &SnapshotDom) -> bool {
        self.items.iter().any(|item| {
            item.container == VIEWPORT_CONTAINER
                && dom.nodes[item.node].kind != SnapshotNodeKind::Document
        })
    }

    /// Returns the viewport regions that fixed and sticky boxes cover, except fixed items that
    /// cover 90% or more.
    pub fn find_fixed_regions(&self, layout_contexts: &LayoutContexts) -> Vec<Rect> {
        let viewport = layout_contexts.containers[VIEWPORT_CONTAINER].scrollport;
        let regions =
            self.items.iter().filter_map(|&DisplayItem { rect, kind, container, .. }| match kind {
                DisplayItemKind::StickyRange(_) => {
                    Some(Rect { y: viewport.y, height: viewport.height, ..rect })
                }
                _ => (container == VIEWPORT_CONTAINER && rect.area() < 0.9 * viewport.area())
                    .then_some(rect),
            });
        regions.collect()
    }
}
