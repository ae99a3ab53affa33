//! Segments a page into text blocks, the units of selection, and computes their statistics.

use std::ops::{AddAssign, Range};

use crate::extract::markdown::{is_code_block, is_data_table, is_formula, shares_row};
use crate::extract::tree_view::{TreeView, is_unspaced_script};
use crate::model::tree::{DisplayType, NodeId, Tree};

const CURRENCY_SYMBOLS: [char; 6] = ['$', '€', '£', '¥', '￥', '₹'];

/// A paragraph, heading, list item, code block or table.
pub struct TextBlock {
    /// The nearest block element around the text.
    pub element: NodeId,
    /// A range of indices into [`PageBlocks::leaf_ids`].
    pub leaf_range: Range<usize>,
    pub text: String,
    pub stats: TextStats,
    /// The block is a code block or a data table.
    pub is_code_or_table: bool,
}

/// Text statistics. A Chinese or Japanese character counts as half a word.
#[derive(Clone, Copy, Default)]
pub struct TextStats {
    pub block_count: f32,
    pub word_count: f32,
    pub link_words: f32,
    pub control_words: f32,
    pub emphasized_words: f32,
    /// Words outside links, in blocks long enough to be sentences.
    pub prose_words: f32,
    pub punctuation_count: f32,
    pub numeric_words: f32,
    pub capitalized_words: f32,
    pub heading_count: f32,
    pub image_count: f32,
    pub control_count: f32,
    /// Short blocks that contain a currency symbol.
    pub price_count: f32,
}

impl TextStats {
    pub fn get_link_density(&self) -> f32 {
        compute_ratio(self.link_words, self.word_count)
    }
}

impl AddAssign for TextStats {
    fn add_assign(&mut self, other: Self) {
        self.block_count += other.block_count;
        self.word_count += other.word_count;
        self.link_words += other.link_words;
        self.control_words += other.control_words;
        self.emphasized_words += other.emphasized_words;
        self.prose_words += other.prose_words;
        self.punctuation_count += other.punctuation_count;
        self.numeric_words += other.numeric_words;
        self.capitalized_words += other.capitalized_words;
        self.heading_count += other.heading_count;
        self.image_count += other.image_count;
        self.control_count += other.control_count;
        self.price_count += other.price_count;
    }
}

pub struct PageBlocks {
    pub items: Vec<TextBlock>,
    /// Every leaf node, in document order.
    pub leaf_ids: Vec<NodeId>,
    /// For each node, the totals of its subtree.
    pub subtree_stats: Vec<TextStats>,
}

#[derive(Clone, Copy, Default)]
struct BlockContext {
    element: NodeId,
    is_in_code_or_table: bool,
    is_in_row: bool,
    is_in_link: bool,
    is_in_control: bool,
    is_emphasized: bool,
}

struct BlockSegmenter<'a> {
    view: TreeView<'a>,
    blocks: PageBlocks,
    text: String,
    stats: TextStats,
    first_leaf_index: usize,
}

impl PageBlocks {
    pub fn from_view(view: TreeView) -> Self {
        let nodes = view.tree.nodes();
        let subtree_stats = vec![TextStats::default(); nodes.len()];
        let blocks = Self { items: Vec::new(), leaf_ids: Vec::new(), subtree_stats };
        let mut segmenter = BlockSegmenter {
            view,
            blocks,
            text: String::new(),
            stats: TextStats::default(),
            first_leaf_index: 0,
        };
        segmenter.visit_node(Tree::ROOT, BlockContext::default());
        let mut blocks = segmenter.blocks;
        for block in &blocks.items {
            blocks.subtree_stats[block.element] += block.stats;
        }
        accumulate_into_ancestors(view, &mut blocks.subtree_stats);
        blocks
    }

    pub fn get_page_stats(&self) -> TextStats {
        self.subtree_stats[Tree::ROOT]
    }
}

pub fn compute_ratio(numerator: f32, denominator: f32) -> f32 {
    numerator / denominator.max(1.0)
}

/// Adds each node's value to those of all its ancestors.
pub fn accumulate_into_ancestors<T: AddAssign + Copy>(view: TreeView, values: &mut [T]) {
    for id in (0..values.len()).rev() {
        if let Some(parent) = view.parent(id) {
            let value = values[id];
            values[parent] += value;
        }
    }
}

impl BlockSegmenter<'_> {
    fn visit_node(&mut self, id: NodeId, parent_context: BlockContext) {
        let view = self.view;
        let (tag, children) = (view.tag(id), view.children(id));
        if children.is_empty() {
            self.blocks.leaf_ids.push(id);
        }
        if tag.is_empty() {
            return self.append_text(view.text(id), parent_context);
        }
        let is_control = matches!(tag, "button" | "input" | "select" | "textarea" | "label")
            || view.role(id) == "button";
        self.blocks.subtree_stats[id].control_count += f32::from(is_control);
        self.blocks.subtree_stats[id].image_count += f32::from(tag == "img");
        let is_code_or_table = !parent_context.is_in_code_or_table
            && (is_code_block(view, id) || is_data_table(view, id));
        let is_block = is_code_or_table
            || !parent_context.is_in_code_or_table
                && !parent_context.is_in_row
                && view.get_flow(id) == DisplayType::Block;
        let context = BlockContext {
            element: if is_block { id } else { parent_context.element },
            is_in_code_or_table: parent_context.is_in_code_or_table || is_code_or_table,
            is_in_row: parent_context.is_in_row || is_formula(view, id),
            is_in_link: parent_context.is_in_link
                || tag == "a" && view.attribute(id, "href").is_some(),
            is_in_control: parent_context.is_in_control || is_control,
            is_emphasized: parent_context.is_emphasized
                || matches!(tag, "b" | "strong" | "em" | "i"),
        };
        if is_block {
            self.finish_block(parent_context);
        } else if tag == "br" || view.get_flow(id) != DisplayType::Inline {
            self.append_text(" ", context);
        }
        let is_short_heading =
            view.get_heading_level(id).is_some() && view.printing_chars(id).nth(400).is_none();
        for (index, &child) in children.iter().enumerate() {
            // A row is one line of Markdown, so it must be selected or dropped as a whole.
            let is_in_row =
                context.is_in_row || is_short_heading || shares_row(view, children, index);
            self.visit_node(child, BlockContext { is_in_row, ..context });
        }
        if is_block {
            self.finish_block(context);
        }
    }

    fn append_text(&mut self, text: &str, context: BlockContext) {
        let mut previous_char = self.text.chars().next_back().unwrap_or(' ');
        let mut word_count = 0.0;
        for c in text.chars() {
            let c = if c.is_whitespace() { ' ' } else { c };
            if c.is_alphanumeric() && is_unspaced_script(c) {
                word_count += 0.5;
            } else if c.is_alphanumeric()
                && (!previous_char.is_alphanumeric() || is_unspaced_script(previous_char))
            {
                word_count += 1.0;
                self.stats.numeric_words += f32::from(c.is_numeric());
                self.stats.capitalized_words += f32::from(c.is_uppercase());
            } else if matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
            {
                // Thai, Lao, Burmese and Khmer are alphabetic, but put no spaces between words.
                word_count += 0.2;
            }
            let is_punctuation = matches!(c, '，' | '。' | '、' | '！' | '？' | '।' | '،')
                || c == ' ' && matches!(previous_char, '.' | ',' | '?' | '!');
            self.stats.punctuation_count += f32::from(is_punctuation);
            if c != ' ' || previous_char != ' ' {
                self.text.push(c);
            }
            previous_char = c;
        }
        self.stats.word_count += word_count;
        self.stats.link_words += word_count * f32::from(context.is_in_link);
        self.stats.control_words += word_count * f32::from(context.is_in_control);
        self.stats.emphasized_words += word_count * f32::from(context.is_emphasized);
    }

    fn finish_block(&mut self, context: BlockContext) {
        let (mut text, mut stats) =
            (std::mem::take(&mut self.text), std::mem::take(&mut self.stats));
        let leaf_range = self.first_leaf_index..self.blocks.leaf_ids.len();
        self.first_leaf_index = leaf_range.end;
        if stats.word_count == 0.0 {
            return;
        }
        text.truncate(text.trim_end().len());
        let non_link_words = stats.word_count - stats.link_words;
        stats.block_count = 1.0;
        stats.price_count = f32::from(stats.word_count < 15.0 && text.contains(CURRENCY_SYMBOLS));
        stats.prose_words = if non_link_words >= 10.0 { non_link_words } else { 0.0 };
        stats.heading_count = f32::from(self.view.get_heading_level(context.element).is_some());
        self.blocks.items.push(TextBlock {
            element: context.element,
            leaf_range,
            text,
            stats,
            is_code_or_table: context.is_in_code_or_table,
        });
    }
}
