//! Groups a page's visible words into paragraphs, code blocks and tables in reading order.

mod aligned_table;
mod line;
mod paragraph;
mod reading_order;
mod ruled_table;
mod segment;

use std::collections::BTreeMap;

use hayro::kurbo::Rect;

use super::glyph::get_upright_transform;
use super::protocol::PdfBlock;
use super::words::PdfWord;

/// Lays out the `words` of each angle separately, the most common angle first.
pub fn build_blocks(words: Vec<PdfWord>, rules: &[Rect]) -> Vec<PdfBlock> {
    let mut glyph_count_by_angle: BTreeMap<i16, usize> = BTreeMap::new();
    for word in &words {
        *glyph_count_by_angle.entry(word.angle).or_default() += word.glyph_indices.len();
    }
    let Some((&main_angle, _)) = glyph_count_by_angle.iter().max_by_key(|(_, count)| **count)
    else {
        return Vec::new();
    };
    let rules: Vec<Rect> = rules
        .iter()
        .map(|&rule| get_upright_transform(main_angle).transform_rect_bbox(rule))
        .collect();
    let (tables, mut words) = ruled_table::extract_ruled_tables(words, &rules, main_angle);
    words.sort_by_key(|word| (word.angle != main_angle, word.angle));
    let (main_words, rotated_words) =
        words.split_at(words.partition_point(|word| word.angle == main_angle));
    let mut segments = segment::build_segments(main_words);
    segments.extend(tables.iter().map(segment::LayoutSegment::from_table));
    let mut blocks =
        paragraph::group_into_blocks(reading_order::sort_into_reading_order(segments, &rules));
    for words in rotated_words.chunk_by(|a, b| a.angle == b.angle) {
        blocks.extend(paragraph::group_into_blocks(reading_order::sort_into_reading_order(
            segment::build_segments(words),
            &[],
        )));
    }
    blocks
}
