//! Classifies the text of a page as visible or hidden, without any I/O.
//!
//! An [`AnalyzedSnapshot`] classifies most text from styles and geometry. For the rest it returns
//! [`PixelQuery`]s: the caller takes screenshots, and [`is_legible`] decides. Text that stays
//! uncertain is withheld. [`VisibilityAccumulator`] merges snapshots into the visible tree.

mod accumulator;
mod adjacent_runs;
mod bounds;
mod classify;
mod content_items;
mod css;
mod display_index;
mod display_item;
mod display_list;
mod dom;
mod layout_context;
mod legibility;
mod non_rendered_text;
mod paint;
mod pixel_batches;
mod pixel_query;
mod snapshot;
mod style;
mod style_properties;
mod text_run;

pub use accumulator::{VisibilityAccumulator, VisibleContent};
pub use dom::SnapshotDom;
pub use legibility::{ScreenshotSet, is_legible};
pub use pixel_batches::assign_batches;
pub use pixel_query::PixelQuery;
pub use snapshot::Snapshot;
pub use style_properties::select_style_properties;

use crate::model::tree::Rect;
use display_index::DisplayIndex;
use layout_context::LayoutContexts;
use text_run::TextRun;

pub struct AnalyzedSnapshot {
    dom: SnapshotDom,
    layout_contexts: LayoutContexts,
    runs: Vec<TextRun>,
    /// The viewport regions that fixed-position and sticky boxes may cover during scrolling.
    pub fixed_regions: Vec<Rect>,
    /// Whether a banner or dialog appears to block access to some of the text.
    pub is_obstructed: bool,
}

impl AnalyzedSnapshot {
    pub fn new(dom: SnapshotDom) -> Self {
        let layout_contexts = LayoutContexts::from_dom(&dom);
        let mut runs = text_run::collect_text_runs(&dom);
        let display_index = DisplayIndex::new(&dom, &layout_contexts, &runs);
        let is_obstructed =
            classify::classify_runs(&dom, &layout_contexts, &display_index, &mut runs);
        Self {
            fixed_regions: display_index.find_fixed_regions(&layout_contexts),
            dom,
            layout_contexts,
            runs,
            is_obstructed,
        }
    }

    pub fn dom(&self) -> &SnapshotDom {
        &self.dom
    }
}
