//! Finds the lead paragraph after the headline, and each node's distance from it in the tree. An
//! article is mostly contiguous: the more prose is closer to the lead paragraph than a block is,
//! the less likely that block is part of the article.

use super::blocks::PageBlocks;
use crate::extract::tree_view::TreeView;

/// The search for the lead paragraph stops after this many weighted words of prose.
const MAX_SEARCH_WORDS: f32 = 150.0;
/// Words beyond this count do not raise a paragraph's score.
const MAX_SCORED_WORDS: f32 = 35.0;

pub struct LeadParagraph {
    pub block_index: usize,
    /// For each node, its lowest common ancestor with the lead paragraph.
    pub shared_ancestors: Vec<LeadAncestor>,
}

#[derive(Clone, Copy, Default)]
pub struct LeadAncestor {
    /// How many lower ancestors of the lead paragraph added prose.
    pub rank: f32,
    /// The prose word counts of the next lower ancestor, and of this one.
    pub inner_prose_words: f32,
    pub prose_words: f32,
}

impl LeadParagraph {
    /// `get_weight` returns a block's suitability from 0 to 1, regardless of its length.
    pub fn from_blocks(
        view: TreeView,
        blocks: &PageBlocks,
        headline_index: usize,
        get_weight: impl Fn(usize) -> f32,
    ) -> Self {
        let (mut block_index, mut best_score, mut total_score) = (headline_index, 0.0, 0.0);
        for (candidate_index, candidate) in blocks.items.iter().enumerate().skip(headline_index + 1)
        {
            let score =
                candidate.stats.prose_words.min(MAX_SCORED_WORDS) * get_weight(candidate_index);
            if score > best_score {
                (block_index, best_score) = (candidate_index, score);
            }
            total_score += score;
            if total_score > MAX_SEARCH_WORDS {
                break;
            }
        }
        let mut lead_ancestors = vec![None; blocks.subtree_stats.len()];
        let mut ancestor = LeadAncestor::default();
        for id in view.ancestors(blocks.items[block_index].element) {
            ancestor.prose_words = blocks.subtree_stats[id].prose_words;
            lead_ancestors[id] = Some(ancestor);
            ancestor.rank += f32::from(ancestor.prose_words > 1.1 * ancestor.inner_prose_words);
            ancestor.inner_prose_words = ancestor.prose_words;
        }
        let mut shared_ancestors: Vec<LeadAncestor> = Vec::with_capacity(lead_ancestors.len());
        for (id, lead_ancestor) in lead_ancestors.into_iter().enumerate() {
            shared_ancestors.push(
                lead_ancestor
                    .or_else(|| view.parent(id).map(|parent| shared_ancestors[parent]))
                    .unwrap_or_default(),
            );
        }
        Self { block_index, shared_ancestors }
    }
}
