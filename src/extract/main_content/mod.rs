//! Selects a page's main content. A small neural network scores each block from features of its
//! markup, text, layout and Readability result; fixed rules then keep the selection coherent.

mod blocks;
mod features;
mod lead_paragraph;
mod model;
mod page_stats;
mod readability;
mod role_hints;
mod select;
mod sequence_features;

use serde::Serialize;

use super::tree_view::TreeView;
use super::{MarkdownOptions, markdown};
use crate::model::tree::Tree;
use blocks::PageBlocks;
use page_stats::PageStats;

/// Returns, for each leaf node, whether it is main content, or `None` if none is detected.
pub fn select_main_content(view: TreeView, title: &str) -> Option<Vec<bool>> {
    select_with_scorer(view, title, |page_stats, block_index| {
        model::predict_probability(&features::compute_features(page_stats, block_index))
    })
}

fn select_with_scorer(
    view: TreeView,
    title: &str,
    score_block: impl Fn(&PageStats, usize) -> f32,
) -> Option<Vec<bool>> {
    let blocks = PageBlocks::from_view(view);
    let node_hints = page_stats::compute_node_hints(view, &blocks);
    if select::is_page_clean(&blocks, &node_hints) {
        return None;
    }
    let page_stats = PageStats::from_blocks(view, &blocks, node_hints, title)?;
    let score_block = |block_index| score_block(&page_stats, block_index);
    let block_mask =
        select::select_blocks(&page_stats, (0..blocks.items.len()).map(score_block).collect())?;
    Some(select::build_node_mask(&page_stats, &block_mask))
}

/// The text and feature vector of one block.
#[derive(Debug, Serialize)]
pub struct TrainingRow {
    pub text: String,
    pub features: Vec<f32>,
}

/// Returns the model's training input for `tree`: see `training/readable.py`.
pub fn build_training_rows(tree: &Tree, title: &str) -> Vec<TrainingRow> {
    let view = TreeView::new(tree);
    let blocks = PageBlocks::from_view(view);
    let node_hints = page_stats::compute_node_hints(view, &blocks);
    let Some(page_stats) = PageStats::from_blocks(view, &blocks, node_hints, title) else {
        return Vec::new();
    };
    let build_row = |block_index: usize| TrainingRow {
        text: blocks.items[block_index].text.clone(),
        features: features::compute_features(&page_stats, block_index),
    };
    (0..blocks.items.len()).map(build_row).collect()
}

/// Returns the output of `readable` mode, with `probabilities` in place of the model's predictions
/// for the rows of [`build_training_rows`].
pub fn render_markdown_with_probabilities(
    tree: &Tree,
    title: &str,
    probabilities: &[f32],
) -> String {
    let full_view = TreeView::new(tree);
    let selection =
        select_with_scorer(full_view, title, |_, block_index| probabilities[block_index]);
    let view =
        selection.as_ref().map_or(full_view, |selection| full_view.with_selection(selection));
    markdown::write_markdown(view, title, MarkdownOptions::default())
}
