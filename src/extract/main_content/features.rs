//! Computes the model's feature vector for a block. Any change here requires retraining.

use super::blocks::{TextBlock, TextStats, compute_ratio};
use super::page_stats::{MIN_BODY_WORDS, PageStats};
use super::role_hints;
use crate::model::tree::Tree;

struct FeatureBuilder<'a> {
    page_stats: &'a PageStats<'a>,
    block_index: usize,
    block: &'a TextBlock,
    page_totals: TextStats,
    values: Vec<f32>,
}

pub fn compute_features(page_stats: &PageStats, block_index: usize) -> Vec<f32> {
    let (block, page_totals) =
        (&page_stats.blocks.items[block_index], page_stats.blocks.get_page_stats());
    let mut builder = FeatureBuilder {
        page_stats,
        block_index,
        block,
        page_totals,
        values: Vec::with_capacity(192),
    };
    builder.push_text_features();
    builder.push_markup_features();
    builder.push_position_features();
    builder.push_context_features();
    builder.push_sequence_features();
    builder.push_page_features();
    builder.push_lead_features();
    builder.values
}

impl FeatureBuilder<'_> {
    fn push_ratios<const N: usize>(&mut self, ratios: [f32; N]) {
        self.values.extend(ratios);
    }

    fn push_flags<const N: usize>(&mut self, flags: [bool; N]) {
        self.push_ratios(flags.map(f32::from));
    }

    /// Pushes unbounded values on a logarithmic scale.
    fn push_log_scaled<const N: usize>(&mut self, magnitudes: [f32; N]) {
        self.push_ratios(
            magnitudes.map(|magnitude| (1.0 + 2.0 * magnitude.abs()).ln().copysign(magnitude)),
        );
    }

    fn push_text_features(&mut self) {
        let (TextBlock { text, stats, .. }, text_groups) =
            (self.block, &self.page_stats.text_groups);
        let TextStats {
            link_words,
            control_words,
            emphasized_words,
            punctuation_count,
            numeric_words,
            capitalized_words,
            ..
        } = *stats;
        let numerators = [
            link_words,
            control_words,
            emphasized_words,
            punctuation_count,
            numeric_words,
            capitalized_words,
        ];
        self.push_ratios(numerators.map(|numerator| compute_ratio(numerator, stats.word_count)));
        self.push_ratios([
            self.page_stats.readability_ratios[self.block_index],
            stats.price_count,
            stats.heading_count,
        ]);
        self.push_log_scaled([
            stats.word_count,
            text_groups.get_totals(self.block_index).0.block_count,
        ]);
        self.push_flags([
            text.trim_end_matches(['"', '”', ')']).ends_with(['.', '。', '!', '！']),
            text.ends_with(['?', '？', ':', '：']),
            text.ends_with('…') || text.ends_with("...") || text.ends_with("…]"),
            text_groups.first_indices[self.block_index] != self.block_index,
        ]);
        let mut phrase_densities = [0.0; 3];
        role_hints::find_phrase_categories(text).for_each(|category| {
            phrase_densities[category] += compute_ratio(1.0, stats.word_count)
        });
        self.push_log_scaled(phrase_densities.map(|density| 10.0 * density));
    }

    fn push_markup_features(&mut self) {
        let (PageStats { view, blocks, sequence, node_hints, .. }, element) =
            (self.page_stats, self.block.element);
        let has_ancestor_tag =
            |tags: &[&str]| view.ancestors(element).take(3).any(|id| tags.contains(&view.tag(id)));
        self.push_flags([
            self.block.is_code_or_table,
            view.tag(element) == "p",
            view.tag(element) == "h1",
        ]);
        self.push_flags([
            has_ancestor_tag(&["li", "dd", "dt"]),
            has_ancestor_tag(&["blockquote"]),
            has_ancestor_tag(&["td"]),
        ]);
        let compute_strength =
            |coverage: u8| if coverage == 0 { 0.0 } else { 1.0 - f32::from(coverage) / 400.0 };
        let strengths = node_hints[element].map(compute_strength);
        self.push_ratios(strengths);
        self.push_ratios([role_hints::bit_indices(role_hints::BOILERPLATE)
            .map(|hint_index| strengths[hint_index])
            .fold(0.0, f32::max)]);
        let unshared_counts = [role_hints::BOILERPLATE, role_hints::COMMENT]
            .map(|hint_set| self.page_stats.count_unshared_hints(self.block_index, hint_set));
        self.push_log_scaled(unshared_counts.map(|count| count as f32));
        for landmark in ["article", "main"] {
            let is_landmark = |&id: &usize| view.tag(id) == landmark || view.role(id) == landmark;
            let find_landmark = |id| view.ancestors(id).find(is_landmark);
            let headline_landmark = find_landmark(blocks.items[sequence.headline_index].element);
            self.push_ratios([headline_landmark.map_or(0.0, |_| {
                if headline_landmark == find_landmark(element) { 1.0 } else { -1.0 }
            })]);
        }
    }

    fn push_position_features(&mut self) {
        let PageStats {
            view,
            blocks,
            sequence,
            preceding_prose,
            article_bounds,
            contains_headline,
            ..
        } = self.page_stats;
        let (block_index, page_totals) = (self.block_index, self.page_totals);
        let common_ancestor = view.ancestors(self.block.element).find(|&id| contains_headline[id]);
        let common_stats = blocks.subtree_stats[common_ancestor.unwrap_or(Tree::ROOT)];
        self.push_ratios(
            [preceding_prose[block_index], common_stats.prose_words]
                .map(|prose_words| compute_ratio(prose_words, page_totals.prose_words)),
        );
        self.push_ratios([compute_ratio(common_stats.word_count, page_totals.word_count)]);
        for reference_index in [sequence.headline_index, article_bounds[0], article_bounds[1]] {
            self.push_log_scaled(
                [(block_index as f32 - reference_index as f32).clamp(-40.0, 40.0)],
            );
            self.push_ratios([compute_ratio(
                preceding_prose[block_index] - preceding_prose[reference_index],
                page_totals.prose_words,
            )]);
        }
        for neighbour in [block_index.wrapping_sub(1), block_index + 1] {
            let stats = blocks.items.get(neighbour).map(|block| block.stats).unwrap_or_default();
            self.push_log_scaled([stats.word_count]);
            self.push_ratios([stats.get_link_density(), stats.heading_count, stats.price_count]);
        }
    }

    fn push_context_features(&mut self) {
        let PageStats {
            blocks,
            sequence,
            readability_words,
            template_groups,
            data_records: records,
            ..
        } = self.page_stats;
        let (stats, template_readability_words) = template_groups.get_totals(self.block_index);
        self.push_stats_features(stats, template_readability_words);
        self.push_log_scaled(sequence.compute_relevance(self.block.element));
        for id in self.page_stats.find_enclosing_elements(self.block_index) {
            let stats = blocks.subtree_stats[id];
            self.push_stats_features(stats, readability_words[id]);
            self.push_log_scaled(
                [stats.image_count, stats.control_count]
                    .map(|count| compute_ratio(count, stats.block_count)),
            );
            self.push_log_scaled(sequence.compute_relevance(id));
        }
        let record = records[self.block.element];
        let record_stats =
            record.map(|record| blocks.subtree_stats[record.element]).unwrap_or_default();
        let (count, rank) =
            record.map_or((0.0, 0.0), |record| (record.sibling_count, record.sibling_index));
        self.push_log_scaled([count, rank, record_stats.word_count]);
        self.push_flags([
            record_stats.price_count > 0.0,
            record_stats.image_count > 0.0,
            record_stats.heading_count > 0.0,
        ]);
        self.push_ratios([
            record_stats.get_link_density(),
            compute_ratio(count * record_stats.word_count, self.page_totals.word_count).min(1.0),
        ]);
    }

    fn push_stats_features(&mut self, stats: TextStats, readability_words: f32) {
        let numerators = [
            stats.link_words,
            stats.prose_words,
            stats.punctuation_count,
            stats.numeric_words,
            readability_words,
        ];
        self.push_ratios(numerators.map(|numerator| compute_ratio(numerator, stats.word_count)));
        self.push_ratios(
            [stats.heading_count, stats.price_count]
                .map(|numerator| compute_ratio(numerator, stats.block_count)),
        );
        self.push_ratios([compute_ratio(stats.prose_words, self.page_totals.prose_words)]);
        self.push_log_scaled([
            compute_ratio(stats.word_count, stats.block_count),
            stats.block_count,
        ]);
    }

    /// Pushes features of the blocks between the headline and this block.
    fn push_sequence_features(&mut self) {
        let progress = self.page_stats.sequence.progress[self.block_index];
        self.push_log_scaled([
            progress.prose_words.min(1000.0),
            progress.link_words,
            compute_ratio(progress.link_words, progress.prose_words),
        ]);
        self.push_log_scaled([
            progress.max_non_prose_run,
            progress.peer_heading_count,
            progress.closing_heading_count,
            progress.heading_link_density,
        ]);
        self.push_flags([1, 2, 3].map(|category| progress.section_category == category));
    }

    /// Pushes features that relate the block to the lead paragraph.
    fn push_lead_features(&mut self) {
        let PageStats {
            view,
            blocks,
            lead_paragraph,
            template_groups,
            text_groups,
            data_records: records,
            node_hints,
            sequence,
            ..
        } = self.page_stats;
        let (element, lead_element) =
            (self.block.element, blocks.items[lead_paragraph.block_index].element);
        let shared_ancestor = lead_paragraph.shared_ancestors[element];
        self.push_log_scaled([
            shared_ancestor.rank,
            shared_ancestor.inner_prose_words.min(600.0),
            compute_ratio(shared_ancestor.prose_words, shared_ancestor.inner_prose_words + 30.0),
        ]);
        let [block_record, lead_record] =
            [element, lead_element].map(|id| records[id].map(|record| record.element));
        let is_sibling_record = block_record.is_some()
            && block_record.map(|id| view.parent(id)) == lead_record.map(|id| view.parent(id));
        let is_comment = |id: usize| {
            role_hints::bit_indices(role_hints::COMMENT)
                .any(|hint_index| node_hints[id][hint_index] > 0)
        };
        let is_after_text = self.block_index > lead_paragraph.block_index
            && shared_ancestor.inner_prose_words >= MIN_BODY_WORDS;
        let progress = sequence.progress[self.block_index];
        let find_article = |id| view.ancestors(id).find(|&id| view.tag(id) == "article");
        let lead_article = find_article(lead_element);
        self.push_flags([
            self.block_index == lead_paragraph.block_index,
            template_groups.first_indices[self.block_index]
                == template_groups.first_indices[lead_paragraph.block_index],
            template_groups.first_indices[self.block_index]
                == template_groups.first_indices[lead_paragraph.block_index]
                && is_sibling_record,
            lead_record.is_some(),
            is_sibling_record,
            is_after_text,
            is_after_text && block_record.is_some() && !is_sibling_record,
            is_after_text
                && block_record.is_some()
                && !is_sibling_record
                && progress.heading_link_density > 0.8,
            is_after_text && progress.closing_heading_count > 0.0,
            is_comment(element) && !is_comment(lead_element),
            is_comment(element) && !is_comment(lead_element) && is_after_text,
            lead_article.is_some() && is_after_text && find_article(element).is_none(),
            lead_article.is_some()
                && is_after_text
                && !is_sibling_record
                && find_article(element).is_some_and(|id| Some(id) != lead_article),
            text_groups.first_indices[self.block_index] != self.block_index
                && self.block.stats.word_count >= 8.0,
        ]);
    }

    fn push_page_features(&mut self) {
        let (PageStats { page_hint_ratios, readability_words, .. }, page_totals) =
            (self.page_stats, self.page_totals);
        self.values.extend(
            role_hints::bit_indices(role_hints::PAGE_TYPES)
                .map(|hint_index| page_hint_ratios[hint_index]),
        );
        self.push_stats_features(page_totals, readability_words[Tree::ROOT]);
        self.push_log_scaled([compute_ratio(
            readability_words[Tree::ROOT],
            page_totals.prose_words,
        )]);
    }
}
