//! Computes features of the block sequence after the headline: what precedes each block, and
//! whether its topic is still the same.

use std::collections::{HashMap, HashSet};

use super::blocks::{PageBlocks, TextBlock, accumulate_into_ancestors, compute_ratio};
use super::role_hints;
use crate::extract::tree_view::{TreeView, is_unspaced_script};
use crate::model::tree::{NodeId, Tree};

/// The opening, whose terms define the topic, ends after this many words of prose.
const MAX_OPENING_WORDS: f32 = 120.0;
/// Terms are extracted from at most this much of a block.
const MAX_SAMPLE_BYTES: usize = 600;

pub struct SequenceFeatures {
    /// The index of the block that best matches the page title.
    pub headline_index: usize,
    /// For each block, the totals from the headline up to it.
    pub progress: Vec<SequenceProgress>,
    /// For each node: the count of all terms, of title terms, and of opening terms.
    term_counts: [Vec<f32>; 3],
}

#[derive(Clone, Copy, Default)]
pub struct SequenceProgress {
    pub prose_words: f32,
    pub link_words: f32,
    /// The longest run of blocks without prose since the opening began.
    pub max_non_prose_run: f32,
    /// The counts of headings at or above the headline's level, and of those that end an article,
    /// such as "Related".
    pub peer_heading_count: f32,
    pub closing_heading_count: f32,
    /// The last heading's 1-based category in [`role_hints::SECTION_HEADINGS`], or 0, and its link
    /// density.
    pub section_category: usize,
    pub heading_link_density: f32,
}

impl SequenceFeatures {
    /// `fallback_index` is used as the headline of a page that has none.
    pub fn from_blocks(
        view: TreeView,
        blocks: &PageBlocks,
        title: &str,
        fallback_index: usize,
    ) -> Self {
        let title = title[..title.floor_char_boundary(MAX_SAMPLE_BYTES)].to_lowercase();
        let headline_index = find_headline(view, &blocks.items, &title).unwrap_or(fallback_index);
        let progress = compute_progress(view, blocks, headline_index);
        let block_terms: Vec<Vec<u64>> =
            blocks.items.iter().map(|block| extract_terms(&block.text)).collect();
        let title_terms: HashSet<u64> = extract_terms(&title)
            .into_iter()
            .chain(block_terms[headline_index].iter().copied())
            .collect();
        let is_opening =
            |&block_index: &usize| progress[block_index].prose_words < MAX_OPENING_WORDS;
        let mut opening_terms = HashMap::new();
        for block_index in (headline_index..block_terms.len())
            .take_while(is_opening)
            .filter(|&block_index| blocks.items[block_index].stats.prose_words > 0.0)
        {
            opening_terms.extend(block_terms[block_index].iter().map(|&term| (term, block_index)));
        }
        let mut term_counts: [Vec<f32>; 3] =
            std::array::from_fn(|_| vec![0.0; blocks.subtree_stats.len()]);
        for (block, terms) in blocks.items.iter().zip(&block_terms) {
            term_counts[0][block.element] += terms.len() as f32;
            term_counts[1][block.element] +=
                terms.iter().filter(|term| title_terms.contains(term)).count() as f32;
            term_counts[2][block.element] +=
                terms.iter().filter(|term| opening_terms.contains_key(term)).count() as f32;
        }
        term_counts.iter_mut().for_each(|node_counts| accumulate_into_ancestors(view, node_counts));
        Self { headline_index, progress, term_counts }
    }

    /// Returns the density of title terms and of opening terms under `id`, relative to the page.
    pub fn compute_relevance(&self, id: NodeId) -> [f32; 2] {
        let [total_counts, title_counts, opening_counts] = &self.term_counts;
        [title_counts, opening_counts].map(|matching_counts| {
            let page_ratio =
                compute_ratio(matching_counts[Tree::ROOT], total_counts[Tree::ROOT]).max(0.005);
            (matching_counts[id] + 3.0 * page_ratio) / (total_counts[id] + 3.0) / page_ratio
        })
    }
}

/// Returns the index of the best headline, scored by heading level and similarity to `title`.
fn find_headline(view: TreeView, blocks: &[TextBlock], title: &str) -> Option<usize> {
    let score = |block: &TextBlock| {
        let is_in_title =
            block.text.len() <= title.len() && title.contains(&block.text.to_lowercase());
        let title_similarity = if is_in_title {
            compute_ratio(block.text.len() as f32, title.len() as f32)
        } else {
            0.0
        };
        let heading_score = view
            .get_heading_level(block.element)
            .map_or(0.0, |level| if level == 1 { 0.8 } else { 0.3 });
        2.0 * title_similarity + heading_score - 0.25 * block.stats.get_link_density()
    };
    let best_candidate =
        blocks.iter().map(score).enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1));
    best_candidate.filter(|&(_, score)| score > 0.6).map(|(block_index, _)| block_index)
}

fn compute_progress(
    view: TreeView,
    blocks: &PageBlocks,
    headline_index: usize,
) -> Vec<SequenceProgress> {
    let headline_level = view.get_heading_level(blocks.items[headline_index].element).unwrap_or(1);
    let (mut progress, mut non_prose_run) = (SequenceProgress::default(), 0.0);
    let mut block_progress = vec![progress; headline_index + 1];
    for block in &blocks.items[headline_index + 1..] {
        let (level, stats) = (view.get_heading_level(block.element), block.stats);
        let section_category = (stats.word_count <= 6.0 && stats.link_words == 0.0)
            .then(|| role_hints::classify_section_heading(&block.text))
            .flatten();
        if level.is_some() {
            progress.heading_link_density = stats.get_link_density();
        }
        if section_category.is_some() || level.is_some_and(|level| level <= 2) {
            progress.section_category = section_category.map_or(0, |category| category + 1);
        }
        if progress.prose_words > 30.0 {
            progress.peer_heading_count +=
                f32::from(level.is_some_and(|level| level <= headline_level));
            progress.closing_heading_count +=
                f32::from(section_category.is_some_and(|category| category < 2));
            non_prose_run = if stats.prose_words > 0.0 { 0.0 } else { non_prose_run + 1.0 };
            progress.max_non_prose_run = progress.max_non_prose_run.max(non_prose_run);
        }
        block_progress.push(progress);
        progress.prose_words += stats.prose_words;
        progress.link_words += stats.link_words;
    }
    block_progress
}

/// Returns a key for the first five letters of each word that has that many, and for each Chinese
/// or Japanese bigram.
fn extract_terms(text: &str) -> Vec<u64> {
    let mut terms = Vec::new();
    let (mut term, mut length, mut previous_char) = (0_u64, 0, ' ');
    for c in text[..text.floor_char_boundary(MAX_SAMPLE_BYTES)].chars() {
        if !c.is_alphabetic() {
            (term, length) = (0, 0);
        } else if is_unspaced_script(c) {
            terms.extend(
                (is_unspaced_script(previous_char) && previous_char.is_alphabetic())
                    .then(|| u64::from(previous_char) << 32 | u64::from(c)),
            );
        } else {
            (term, length) = (term << 12 ^ u64::from(c.to_ascii_lowercase()), length + 1);
            terms.extend((length == 5).then_some(term));
        }
        previous_char = c;
    }
    terms
}
