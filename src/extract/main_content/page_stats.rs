//! Statistics about a page's blocks, computed once per page.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::blocks::{PageBlocks, TextBlock, TextStats, accumulate_into_ancestors, compute_ratio};
use super::lead_paragraph::LeadParagraph;
use super::readability;
use super::role_hints::{self, RoleHints};
use super::sequence_features::SequenceFeatures;
use crate::extract::tree_view::TreeView;
use crate::model::tree::{NodeId, Tree};

/// This many words of prose are body text, rather than a summary or a byline.
pub const MIN_BODY_WORDS: f32 = 50.0;

/// For each hint, the ratio of the page's prose in the nearest element with that hint, scaled from
/// 1 to 255; 0 if there is none. A "sidebar" that contains all the prose is not a sidebar.
pub type HintCoverage = [u8; role_hints::HINT_COUNT];

pub struct PageStats<'a> {
    pub view: TreeView<'a>,
    pub blocks: &'a PageBlocks,
    pub sequence: SequenceFeatures,
    pub lead_paragraph: LeadParagraph,
    /// The hint coverage of each node.
    pub node_hints: Vec<HintCoverage>,
    /// For each node, the number of its words that Readability selected.
    pub readability_words: Vec<f32>,
    /// For each node, whether it contains the headline.
    pub contains_headline: Vec<bool>,
    /// For each node, the nearest enclosing record.
    pub data_records: Vec<Option<DataRecord>>,
    /// For each block: the ratio that Readability selected, and the prose words before it.
    pub readability_ratios: Vec<f32>,
    pub preceding_prose: Vec<f32>,
    /// The blocks grouped by text, and by template.
    pub text_groups: BlockGroups,
    pub template_groups: BlockGroups,
    /// The indices of the first and last blocks that Readability selected.
    pub article_bounds: [usize; 2],
    /// For each hint, the ratio of the page's prose that has it.
    pub page_hint_ratios: [f32; role_hints::HINT_COUNT],
}

/// One of several multi-block siblings with the same template: a post, a card or a section.
#[derive(Clone, Copy)]
pub struct DataRecord {
    pub element: NodeId,
    /// The number of such siblings, and this one's index among them.
    pub sibling_count: f32,
    pub sibling_index: f32,
}

/// Blocks grouped by a key.
pub struct BlockGroups {
    /// For each block, the index of the first block of its group.
    pub first_indices: Vec<usize>,
    /// At each group's first index: its statistics, and its words that Readability selected.
    totals: Vec<(TextStats, f32)>,
}

impl BlockGroups {
    fn group_by_key<'b, K: Hash + Eq>(
        text_blocks: &'b [TextBlock],
        readability_ratios: &[f32],
        get_key: impl Fn(&'b TextBlock) -> K,
    ) -> Self {
        let (mut first_index_by_key, mut totals) =
            (HashMap::new(), vec![(TextStats::default(), 0.0); text_blocks.len()]);
        let assign_group = |(block_index, block): (usize, &'b TextBlock)| {
            let first_index: usize =
                *first_index_by_key.entry(get_key(block)).or_insert(block_index);
            totals[first_index].0 += block.stats;
            totals[first_index].1 += readability_ratios[block_index] * block.stats.word_count;
            first_index
        };
        Self { first_indices: text_blocks.iter().enumerate().map(assign_group).collect(), totals }
    }

    pub fn get_totals(&self, block_index: usize) -> (TextStats, f32) {
        self.totals[self.first_indices[block_index]]
    }
}

impl<'a> PageStats<'a> {
    /// Returns `None` if the page has no text.
    pub fn from_blocks(
        view: TreeView<'a>,
        blocks: &'a PageBlocks,
        mut node_hints: Vec<HintCoverage>,
        title: &str,
    ) -> Option<Self> {
        let text_blocks = Some(&blocks.items).filter(|text_blocks| !text_blocks.is_empty())?;
        let readability_ratios = compute_readability_ratios(view, blocks);
        let (mut readability_words, mut page_hint_ratios) =
            (vec![0.0; blocks.subtree_stats.len()], [0.0; role_hints::HINT_COUNT]);
        for (block, readability_ratio) in text_blocks.iter().zip(&readability_ratios) {
            readability_words[block.element] += readability_ratio * block.stats.word_count;
            for (total, &coverage) in page_hint_ratios.iter_mut().zip(&node_hints[block.element]) {
                *total += f32::from(coverage > 0)
                    * compute_ratio(block.stats.prose_words, blocks.get_page_stats().prose_words);
            }
        }
        accumulate_into_ancestors(view, &mut readability_words);
        let is_in_article = |&readability_ratio: &f32| readability_ratio > 0.5;
        let bounds = [
            readability_ratios.iter().position(is_in_article),
            readability_ratios.iter().rposition(is_in_article),
        ];
        let article_bounds = bounds.map(Option::unwrap_or_default);
        let sequence = SequenceFeatures::from_blocks(view, blocks, title, article_bounds[0]);
        let mut contains_headline = vec![false; blocks.subtree_stats.len()];
        view.ancestors(text_blocks[sequence.headline_index].element)
            .for_each(|id| contains_headline[id] = true);
        discount_wrapper_hints(
            view,
            blocks,
            text_blocks[sequence.headline_index].element,
            &mut node_hints,
        );
        let get_article_ancestors = |block_index: usize| {
            view.ancestors(text_blocks[block_index].element).filter(|&id| view.tag(id) == "article")
        };
        let headline_article = get_article_ancestors(sequence.headline_index)
            .next()
            .filter(|&id| blocks.subtree_stats[id].prose_words > 0.0);
        let get_lead_weight = |block_index: usize| {
            let [own_coverage, headline_coverage] = [block_index, sequence.headline_index]
                .map(|block_index| node_hints[text_blocks[block_index].element]);
            let non_content_hints = role_hints::BOILERPLATE | role_hints::SUPPLEMENTARY;
            let has_unshared_hint = role_hints::bit_indices(non_content_hints).any(|hint_index| {
                own_coverage[hint_index] > 0
                    && own_coverage[hint_index] != headline_coverage[hint_index]
            });
            let is_outside_article = headline_article.is_some_and(|headline_article| {
                get_article_ancestors(block_index).all(|id| id != headline_article)
            });
            (0.8 + 0.2 * readability_ratios[block_index])
                * if has_unshared_hint { 0.3 } else { 1.0 }
                * if is_outside_article { 0.25 } else { 1.0 }
        };
        let accumulate_prose = |sum: &mut f32, block: &TextBlock| {
            Some(std::mem::replace(sum, *sum + block.stats.prose_words))
        };
        Some(Self {
            lead_paragraph: LeadParagraph::from_blocks(
                view,
                blocks,
                sequence.headline_index,
                get_lead_weight,
            ),
            data_records: find_records(view, blocks),
            preceding_prose: text_blocks.iter().scan(0.0, accumulate_prose).collect(),
            text_groups: BlockGroups::group_by_key(text_blocks, &readability_ratios, |block| {
                &block.text
            }),
            template_groups: BlockGroups::group_by_key(text_blocks, &readability_ratios, |block| {
                hash_template(view, block.element, 4)
            }),
            view,
            blocks,
            sequence,
            node_hints,
            readability_words,
            contains_headline,
            readability_ratios,
            article_bounds,
            page_hint_ratios,
        })
    }

    /// Returns four ancestors of the block, in order of increasing size.
    pub fn find_enclosing_elements(&self, block_index: usize) -> [NodeId; 4] {
        let (subtree_stats, page_prose_words) =
            (&self.blocks.subtree_stats, self.blocks.get_page_stats().prose_words);
        let mut ancestors = self.view.ancestors(self.blocks.items[block_index].element).peekable();
        let mut find_ancestor = |is_large_enough: &dyn Fn(&TextStats) -> bool| {
            while ancestors.next_if(|&id| !is_large_enough(&subtree_stats[id])).is_some() {}
            ancestors.peek().copied().unwrap_or(Tree::ROOT)
        };
        [
            find_ancestor(&|stats| stats.block_count >= 2.0),
            find_ancestor(&|stats| stats.block_count >= 5.0),
            find_ancestor(&|stats| {
                stats.block_count >= 12.0 || stats.prose_words >= 0.3 * page_prose_words
            }),
            find_ancestor(&|stats| stats.prose_words >= 0.3 * page_prose_words),
        ]
    }

    /// Counts the hints of `hint_set` that apply to the block, except those shared with the
    /// headline.
    pub fn count_unshared_hints(&self, block_index: usize, hint_set: RoleHints) -> usize {
        let [own_coverage, headline_coverage] = [block_index, self.sequence.headline_index]
            .map(|block_index| self.node_hints[self.blocks.items[block_index].element]);
        role_hints::bit_indices(hint_set)
            .filter(|&hint_index| {
                own_coverage[hint_index] > 0
                    && own_coverage[hint_index] != headline_coverage[hint_index]
            })
            .count()
    }
}

/// Returns the ratio of each block that Readability selected or, without a Readability result, the
/// ratio that is not link text.
fn compute_readability_ratios(view: TreeView, blocks: &PageBlocks) -> Vec<f32> {
    let in_article = readability::find_article_nodes(view);
    let compute_block_ratio = |block: &TextBlock| {
        let Some(in_article) = &in_article else { return 1.0 - block.stats.get_link_density() };
        let leaves = blocks.leaf_ids[block.leaf_range.clone()].iter();
        let get_text_length = |&id: &NodeId| view.text(id).trim().len() as f32;
        compute_ratio(
            leaves.clone().filter(|&&id| in_article[id]).map(get_text_length).sum(),
            leaves.map(get_text_length).sum(),
        )
    };
    blocks.items.iter().map(compute_block_ratio).collect()
}

pub fn compute_node_hints(view: TreeView, blocks: &PageBlocks) -> Vec<HintCoverage> {
    let subtree_stats = &blocks.subtree_stats;
    let mut layout_hints: Vec<RoleHints> = vec![0; subtree_stats.len()];
    let mut node_hints = vec![[0; role_hints::HINT_COUNT]; subtree_stats.len()];
    for id in (0..subtree_stats.len()).filter(|&id| subtree_stats[id].block_count > 0.0) {
        role_hints::add_layout_hints(
            view,
            id,
            |id| subtree_stats[id].prose_words,
            &mut layout_hints,
        );
        let Some(parent) = view.parent(id) else { continue };
        node_hints[id] = node_hints[parent];
        let coverage = 1.0
            + 254.0
                * compute_ratio(subtree_stats[id].prose_words, blocks.get_page_stats().prose_words);
        role_hints::bit_indices(layout_hints[id] | role_hints::infer_hints_from_names(view, id))
            .for_each(|hint_index| node_hints[id][hint_index] = coverage as u8);
    }
    node_hints
}

/// An element that contains both the headline and the body text is not boilerplate, whatever its
/// state and topic classes. Its hints are weighted like those of an element around the whole page.
fn discount_wrapper_hints(
    view: TreeView,
    blocks: &PageBlocks,
    headline_element: NodeId,
    node_hints: &mut [HintCoverage],
) {
    let wrapper = view
        .ancestors(headline_element)
        .find(|&id| blocks.subtree_stats[id].prose_words >= MIN_BODY_WORDS);
    let wrapper_coverage = node_hints[wrapper.unwrap_or(Tree::ROOT)];
    for hint_index in role_hints::bit_indices(role_hints::BOILERPLATE | role_hints::SUPPLEMENTARY)
        .filter(|&hint_index| wrapper_coverage[hint_index] > 1)
    {
        node_hints
            .iter_mut()
            .filter(|own_coverage| own_coverage[hint_index] == wrapper_coverage[hint_index])
            .for_each(|own_coverage| own_coverage[hint_index] = u8::MAX);
    }
}

fn find_records(view: TreeView, blocks: &PageBlocks) -> Vec<Option<DataRecord>> {
    let mut records = vec![None; blocks.subtree_stats.len()];
    let has_multiple_blocks = |&id: &NodeId| blocks.subtree_stats[id].block_count >= 2.0;
    for id in (0..records.len()).filter(|&id| blocks.subtree_stats[id].block_count > 0.0) {
        records[id] = records[id].or(view.parent(id).and_then(|parent| records[parent]));
        let children = view.children(id).iter().copied().filter(has_multiple_blocks);
        let mut template_hashes: Vec<_> =
            children.map(|child| (hash_template(view, child, 1), child)).collect();
        template_hashes.sort_unstable();
        for similar_siblings in template_hashes
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|similar_siblings| similar_siblings.len() >= 3)
        {
            for (sibling_index, &(_, element)) in similar_siblings.iter().enumerate() {
                records[element] = Some(DataRecord {
                    element,
                    sibling_count: similar_siblings.len() as f32,
                    sibling_index: sibling_index as f32,
                });
            }
        }
    }
    records
}

/// Hashes the tags and classes of `level_count` levels from `element` upwards, so that elements
/// from one template get the same hash.
fn hash_template(view: TreeView, element: NodeId, level_count: usize) -> u64 {
    let mut hasher = DefaultHasher::new();
    for id in view.ancestors(element).take(level_count) {
        let class = view.attribute(id, "class").unwrap_or_default().bytes().take(40);
        hasher.write(&view.tag(id).as_bytes()[..view.tag(id).len().min(40)]);
        class
            .take_while(|&byte| byte != b' ' && !byte.is_ascii_digit())
            .for_each(|byte| hasher.write_u8(byte));
    }
    hasher.finish()
}
