//! Selects blocks from their predicted probabilities.

use super::blocks::{PageBlocks, TextStats, accumulate_into_ancestors, compute_ratio};
use super::page_stats::{HintCoverage, MIN_BODY_WORDS, PageStats};
use super::role_hints;
use crate::model::tree::NodeId;

/// On a page with fewer words, or a higher ratio of words in clean blocks, only boilerplate is
/// dropped: dropping more gains little and risks losing content.
const SHORT_PAGE_WORDS: f32 = 250.0;
const CLEAN_PAGE_RATIO: f32 = 0.9;
/// A clean block has a lower link density than this.
const MAX_CLEAN_LINK_DENSITY: f32 = 0.8;
/// On a page with fewer words than this, usually an app, class names are not reliable hints.
const TINY_PAGE_WORDS: f32 = 100.0;
/// A selection is rejected if it has less than this ratio of the likely content: the clean prose
/// that Readability selected and whose probability exceeds `MIN_CONTENT_PROBABILITY`.
const MIN_SELECTED_RATIO: f32 = 0.5;
const MIN_CONTENT_PROBABILITY: f32 = 0.15;
/// Legal notices are kept as the page's topic if they reach this ratio of the selected words.
const MAX_NOTICE_RATIO: f32 = 0.15;
/// The smoothing weights of a block's template group, and of each of two enclosing elements.
const TEMPLATE_WEIGHT: f32 = 0.45;
const ENCLOSING_WEIGHT: f32 = 0.1;
/// A product's price is within this many blocks of its name, and has at most `MAX_PRICE_WORDS`.
const MAX_PRICE_DISTANCE_BLOCKS: usize = 10;
const MAX_PRICE_WORDS: f32 = 8.0;
/// This many cards with prices are main content, if at most `MAX_PREAMBLE_WORDS` selected words
/// precede them.
const MIN_PRODUCT_CARDS: f32 = 8.0;
const MAX_PREAMBLE_WORDS: f32 = 150.0;

/// Returns, for each block, whether it is selected, or `None` if that would drop most content.
pub fn select_blocks(page_stats: &PageStats, probabilities: Vec<f32>) -> Option<Vec<bool>> {
    let text_blocks = &page_stats.blocks.items;
    let probabilities = smooth_probabilities(page_stats, &probabilities);
    let threshold = compute_threshold(page_stats, &probabilities);
    let mut selected: Vec<bool> =
        probabilities.iter().map(|&probability| probability >= threshold).collect();
    selected
        .iter_mut()
        .enumerate()
        .for_each(|(block_index, selected)| *selected &= !is_teaser(page_stats, block_index));
    let clean_mask: Vec<bool> =
        (0..text_blocks.len()).map(|block_index| is_clean_block(page_stats, block_index)).collect();
    let count_words = |predicate: &dyn Fn(usize) -> bool| -> f32 {
        (0..text_blocks.len())
            .filter(|&block_index| predicate(block_index))
            .map(|block_index| text_blocks[block_index].stats.word_count)
            .sum()
    };
    let page_totals = page_stats.blocks.get_page_stats();
    if page_totals.word_count < SHORT_PAGE_WORDS
        || count_words(&|block_index| clean_mask[block_index])
            > CLEAN_PAGE_RATIO * page_totals.word_count
    {
        selected
            .iter_mut()
            .zip(&clean_mask)
            .for_each(|(selected, clean_mask)| *selected |= clean_mask);
    }
    if page_totals.word_count < TINY_PAGE_WORDS {
        selected.iter_mut().enumerate().for_each(|(block_index, selected)| {
            *selected |= !is_in_site_landmark(page_stats, block_index)
        });
    }
    let is_notice = |block_index: usize| is_legal_notice(page_stats, block_index);
    if count_words(&is_notice)
        < MAX_NOTICE_RATIO * count_words(&|block_index| selected[block_index])
    {
        selected
            .iter_mut()
            .enumerate()
            .for_each(|(block_index, selected)| *selected &= !is_notice(block_index));
    }
    fill_gaps(page_stats, &mut selected);
    add_price_tables_and_code(page_stats, &clean_mask, &mut selected);
    add_product_cards(page_stats, &mut selected);
    complete_records(page_stats, &mut selected);
    add_headings(page_stats, &mut selected);
    // A newly selected heading can extend the text, and so enclose new gaps.
    fill_gaps(page_stats, &mut selected);
    let is_prose = |block_index: usize| {
        clean_mask[block_index] && text_blocks[block_index].stats.prose_words > 0.0
    };
    let content_words = count_words(&|block_index| {
        is_prose(block_index)
            && page_stats.readability_ratios[block_index] > 0.5
            && probabilities[block_index] > MIN_CONTENT_PROBABILITY
    });
    (count_words(&|block_index| selected[block_index]) >= MIN_SELECTED_RATIO * content_words)
        .then_some(selected)
}

/// Whether the page has no sign of boilerplate, and so needs no scoring.
pub fn is_page_clean(blocks: &PageBlocks, node_hints: &[HintCoverage]) -> bool {
    blocks.items.iter().all(|block| {
        block.stats.get_link_density() < MAX_CLEAN_LINK_DENSITY
            && role_hints::bit_indices(role_hints::BOILERPLATE | role_hints::COMMENT)
                .all(|hint_index| node_hints[block.element][hint_index] == 0)
    })
}

/// Whether nothing in the block's markup, position or link density indicates boilerplate.
fn is_clean_block(page_stats: &PageStats, block_index: usize) -> bool {
    let (block, coverage) = (
        &page_stats.blocks.items[block_index],
        page_stats.node_hints[page_stats.blocks.items[block_index].element],
    );
    let is_boilerplate = role_hints::bit_indices(role_hints::BOILERPLATE | role_hints::COMMENT)
        .any(|hint_index| (1..128).contains(&coverage[hint_index]));
    !is_boilerplate
        && !is_teaser(page_stats, block_index)
        && page_stats.count_unshared_hints(block_index, role_hints::COMMENT) == 0
        && block.stats.get_link_density() < MAX_CLEAN_LINK_DENSITY
}

/// Whether the block is inside a site-wide landmark: navigation, an aside or the page footer.
fn is_in_site_landmark(page_stats: &PageStats, block_index: usize) -> bool {
    let view = page_stats.view;
    let is_section = |id| matches!(view.tag(id), "section" | "article" | "main");
    view.ancestors(page_stats.blocks.items[block_index].element).any(|id| {
        matches!(view.tag(id), "nav" | "aside")
            || view.tag(id) == "footer" && !view.ancestors(id).any(is_section)
            || matches!(
                view.attribute(id, "role"),
                Some("navigation" | "complementary" | "contentinfo")
            )
    })
}

/// Whether the block is legal wording in a banner or dialog.
fn is_legal_notice(page_stats: &PageStats, block_index: usize) -> bool {
    page_stats.count_unshared_hints(block_index, role_hints::OVERLAY) > 0
        && role_hints::find_phrase_categories(&page_stats.blocks.items[block_index].text)
            .any(|category| category == role_hints::LEGAL_CATEGORY)
}

/// Blends each probability with the means of the block's template group and enclosing elements.
fn smooth_probabilities(page_stats: &PageStats, probabilities: &[f32]) -> Vec<f32> {
    let PageStats { view, blocks, template_groups, .. } = page_stats;
    let (mut node_sums, mut template_sums) =
        (vec![0.0; blocks.subtree_stats.len()], vec![0.0; blocks.items.len()]);
    for (block_index, block) in blocks.items.iter().enumerate() {
        node_sums[block.element] += probabilities[block_index] * block.stats.word_count;
        template_sums[template_groups.first_indices[block_index]] +=
            probabilities[block_index] * block.stats.word_count;
    }
    accumulate_into_ancestors(*view, &mut node_sums);
    let smooth = |block_index: usize| {
        let enclosing_means = page_stats
            .find_enclosing_elements(block_index)
            .map(|id| node_sums[id] / blocks.subtree_stats[id].word_count);
        let template_mean = template_sums[template_groups.first_indices[block_index]]
            / template_groups.get_totals(block_index).0.word_count;
        (1.0 - TEMPLATE_WEIGHT - 2.0 * ENCLOSING_WEIGHT) * probabilities[block_index]
            + TEMPLATE_WEIGHT * template_mean
            + ENCLOSING_WEIGHT * (enclosing_means[0] + enclosing_means[1])
    };
    (0..probabilities.len()).map(smooth).collect()
}

/// Returns the minimum probability of a selected block. The expected F1 score is highest when the
/// threshold is half of that score, so a page with uncertain predictions gets a lower threshold.
fn compute_threshold(page_stats: &PageStats, probabilities: &[f32]) -> f32 {
    let word_counts = page_stats.blocks.items.iter().map(|block| block.stats.word_count);
    let mut ranked: Vec<(f32, f32)> = probabilities.iter().copied().zip(word_counts).collect();
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let expected_content_words: f32 =
        ranked.iter().map(|(probability, word_count)| probability * word_count).sum();
    let (mut expected_true_positives, mut selected_words, mut best_half_f1) = (0.0, 0.0, 0.0_f32);
    for (probability, word_count) in ranked {
        (expected_true_positives, selected_words) =
            (expected_true_positives + probability * word_count, selected_words + word_count);
        best_half_f1 = best_half_f1
            .max(compute_ratio(expected_true_positives, selected_words + expected_content_words));
    }
    best_half_f1
}

/// Whether the block is in a related-content card that follows a complete article.
fn is_teaser(page_stats: &PageStats, block_index: usize) -> bool {
    let PageStats { view, blocks, sequence, data_records: records, .. } = page_stats;
    let get_ancestors = |block_index: usize| view.ancestors(blocks.items[block_index].element);
    let record = records[blocks.items[block_index].element]
        .filter(|_| block_index > sequence.headline_index);
    let is_preceding_article = |article: NodeId| {
        blocks.subtree_stats[article].prose_words >= MIN_BODY_WORDS
            && get_ancestors(block_index).all(|id| id != article)
    };
    record.is_some_and(|record| blocks.subtree_stats[record.element].link_words > 0.0)
        && (page_stats.count_unshared_hints(block_index, role_hints::RELATED) > 0
            || sequence.progress[block_index].section_category == 1)
        && get_ancestors(sequence.headline_index)
            .find(|&id| view.tag(id) == "article")
            .is_some_and(is_preceding_article)
}

/// Selects the blocks between selected blocks of one container, unless they are boilerplate.
fn fill_gaps(page_stats: &PageStats, selected: &mut [bool]) {
    let PageStats { view, blocks, .. } = page_stats;
    // For each node, the first and last selected blocks that are its direct paragraphs.
    let mut spans = vec![(usize::MAX, 0); blocks.subtree_stats.len()];
    for (block_index, block) in
        blocks.items.iter().enumerate().filter(|&(block_index, _)| selected[block_index])
    {
        if block.stats.prose_words > 0.0
            || block.stats.heading_count > 0.0
            || block.is_code_or_table
        {
            for id in view.ancestors(block.element).take(2) {
                spans[id] = (spans[id].0.min(block_index), block_index);
            }
        }
    }
    for (block_index, block) in blocks.items.iter().enumerate() {
        let is_within_span = |&id: &NodeId| (spans[id].0..spans[id].1).contains(&block_index);
        let has_same_hints = |container: NodeId| {
            let (block_coverage, container_coverage) =
                (page_stats.node_hints[block.element], page_stats.node_hints[container]);
            role_hints::bit_indices(role_hints::BOILERPLATE | role_hints::SUPPLEMENTARY)
                .all(|hint_index| block_coverage[hint_index] == container_coverage[hint_index])
        };
        selected[block_index] = selected[block_index]
            || view.ancestors(block.element).find(is_within_span).is_some_and(has_same_hints);
    }
}

/// Selects short but important blocks: the price after the headline, and tables or code that follow
/// selected text.
fn add_price_tables_and_code(page_stats: &PageStats, clean_mask: &[bool], selected: &mut [bool]) {
    let text_blocks = &page_stats.blocks.items;
    let is_price = |&block_index: &usize| {
        clean_mask[block_index]
            && text_blocks[block_index].stats.price_count > 0.0
            && text_blocks[block_index].stats.word_count <= MAX_PRICE_WORDS
    };
    if let Some(block_index) = (page_stats.sequence.headline_index..text_blocks.len())
        .take(MAX_PRICE_DISTANCE_BLOCKS)
        .find(is_price)
    {
        selected[block_index] = true;
    }
    for block_index in 0..text_blocks.len() {
        let previous_index = (0..block_index)
            .rev()
            .take(3)
            .find(|&block_index| text_blocks[block_index].stats.heading_count == 0.0);
        let is_clean_code_or_table = text_blocks[block_index].is_code_or_table
            && clean_mask[block_index]
            && text_blocks[block_index].stats.get_link_density() < 0.3;
        selected[block_index] |= is_clean_code_or_table
            && previous_index.is_some_and(|previous_index| selected[previous_index]);
    }
}

/// Selects the name and prices of each card in a product list, even though they are all links.
fn add_product_cards(page_stats: &PageStats, selected: &mut [bool]) {
    let PageStats { view, blocks, data_records: records, sequence, .. } = page_stats;
    let find_card = |block_index: usize| {
        let record = records[blocks.items[block_index].element]?;
        let is_product = record.sibling_count >= MIN_PRODUCT_CARDS
            && blocks.subtree_stats[record.element].price_count > 0.0;
        let is_listed = sequence.progress[block_index].section_category == 0
            && page_stats
                .count_unshared_hints(block_index, role_hints::BOILERPLATE | role_hints::FORM)
                == 0;
        (is_product && is_listed && blocks.subtree_stats[record.element].link_words > 0.0)
            .then_some(record.element)
    };
    let mut preamble_words = 0.0;
    let is_in_preamble = |&block_index: &usize| {
        let preceding_words = preamble_words;
        preamble_words +=
            blocks.items[block_index].stats.word_count * f32::from(selected[block_index]);
        preceding_words <= MAX_PREAMBLE_WORDS
    };
    let Some(first_card) = (sequence.headline_index + 1..selected.len())
        .take_while(is_in_preamble)
        .find_map(find_card)
    else {
        return;
    };
    let is_sibling_card = |&id: &NodeId| view.parent(id) == view.parent(first_card);
    let card_blocks: Vec<_> = (0..selected.len())
        .filter_map(|block_index| {
            Some((find_card(block_index).filter(is_sibling_card)?, block_index))
        })
        .collect();
    for card in card_blocks.chunk_by(|a, b| a.0 == b.0) {
        let get_stats = |block_index: usize| blocks.items[block_index].stats;
        let name_block = card
            .iter()
            .max_by(|a, b| get_stats(a.1).link_words.total_cmp(&get_stats(b.1).link_words));
        for card_block in card {
            selected[card_block.1] |=
                Some(card_block) == name_block || get_stats(card_block.1).price_count > 0.0;
        }
    }
}

/// Selects the prices and first heading of each selected record, since a card without one of its
/// prices, or a post without its author, would be misleading.
fn complete_records(page_stats: &PageStats, selected: &mut [bool]) {
    let PageStats { view, blocks, data_records: records, .. } = page_stats;
    let selected_words = count_selected_words(page_stats, selected);
    let mut has_heading = vec![false; selected_words.len()];
    for (block_index, block) in blocks.items.iter().enumerate() {
        let TextStats { price_count, heading_count, .. } = block.stats;
        let find_article = || view.ancestors(block.element).find(|&id| view.tag(id) == "article");
        let find_record =
            || records[block.element].map(|record| record.element).or_else(find_article);
        if let Some(id) = (price_count + heading_count > 0.0).then(find_record).flatten() {
            let is_first_heading =
                heading_count > 0.0 && !std::mem::replace(&mut has_heading[id], true);
            let is_record_selected = selected_words[id] > 0.3 * blocks.subtree_stats[id].word_count;
            selected[block_index] |= is_record_selected && (is_first_heading || price_count > 0.0);
        }
    }
}

/// Returns, for each node, the number of selected words in its subtree.
fn count_selected_words(page_stats: &PageStats, selected: &[bool]) -> Vec<f32> {
    let mut word_counts = vec![0.0; page_stats.blocks.subtree_stats.len()];
    for (block, _) in
        page_stats.blocks.items.iter().zip(selected).filter(|(_, selected)| **selected)
    {
        word_counts[block.element] += block.stats.word_count;
    }
    accumulate_into_ancestors(page_stats.view, &mut word_counts);
    word_counts
}

/// Selects the headline, and each heading that precedes a selected block.
fn add_headings(page_stats: &PageStats, selected: &mut [bool]) {
    let text_blocks = &page_stats.blocks.items;
    let get_level = |block_index: usize| {
        page_stats.view.get_heading_level(text_blocks[block_index].element).unwrap_or(7)
    };
    for (block_index, block) in text_blocks.iter().enumerate().rev() {
        // A button or a date can separate a heading from its text.
        let is_skippable = |block_index: usize| {
            !selected[block_index]
                && text_blocks[block_index].stats.heading_count == 0.0
                && text_blocks[block_index].stats.word_count <= 2.0
        };
        let next_index = (block_index + 1..text_blocks.len())
            .take(2)
            .find(|&next_index| !is_skippable(next_index));
        let precedes_selected_block = next_index.is_some_and(|next_index| {
            selected[next_index]
                && (get_level(next_index) > get_level(block_index) || block.stats.link_words == 0.0)
        }) && page_stats
            .count_unshared_hints(block_index, role_hints::BOILERPLATE)
            == 0;
        selected[block_index] |= block.stats.heading_count > 0.0
            && (precedes_selected_block || block_index == page_stats.sequence.headline_index);
    }
}

/// Returns, for each leaf node, whether it is selected. A leaf outside any block, such as an image
/// or a line of symbols, follows its nearest ancestor that contains a block.
pub fn build_node_mask(page_stats: &PageStats, selected: &[bool]) -> Vec<bool> {
    let PageStats { view, blocks, .. } = page_stats;
    let selected_words = count_selected_words(page_stats, selected);
    let mut node_mask = vec![false; blocks.subtree_stats.len()];
    for (id, stats) in blocks.subtree_stats.iter().enumerate() {
        let is_parent_selected = view.parent(id).is_some_and(|parent| node_mask[parent]);
        node_mask[id] = if stats.word_count > 0.0 {
            selected_words[id] > 0.5 * stats.word_count
        } else {
            is_parent_selected
        };
    }
    for (block, &selected) in blocks.items.iter().zip(selected) {
        blocks.leaf_ids[block.leaf_range.clone()]
            .iter()
            .for_each(|&leaf| node_mask[leaf] = selected);
    }
    node_mask
}
