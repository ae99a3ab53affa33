//! Detects tables that are delimited only by alignment.

use std::ops::Range;

use hayro::kurbo::Rect;

use super::line::build_cell_text;
use super::segment::{
    Band, ColumnSpans, LayoutSegment, count_crossings, find_paint_order_breaks, flatten_bands,
    is_prose,
};
use crate::document::pdf::protocol::LinkedText;
use crate::document::pdf::text::is_list_marker;

const MAX_COLUMNS: usize = 64;

pub struct AlignedTable {
    pub bands: Range<usize>,
    pub rows: Vec<Vec<LinkedText>>,
}

type SegmentRow<'a> = Vec<Vec<LayoutSegment<'a>>>;

/// Returns the table in `bands`, which share a gutter, if they form one.
pub fn find_aligned_table(bands: &[Band], rules: &[Rect], em: f64) -> Option<AlignedTable> {
    let column_counts: Vec<usize> = bands
        .iter()
        .map(|band| ColumnSpans::default().with_segments(&band.segments, em).0.len())
        .collect();
    let start = column_counts.iter().position(|&column_count| column_count > 1)?;
    let mut end = column_counts.iter().rposition(|&column_count| column_count > 1)? + 1;

    // The rows with the most cells define the columns; a header cell may span several.
    let mut multi_column_counts: Vec<usize> =
        column_counts.iter().copied().filter(|&column_count| column_count > 1).collect();
    multi_column_counts.sort_unstable();
    let median_count = multi_column_counts[multi_column_counts.len() / 2];
    let full_bands =
        bands.iter().zip(&column_counts).filter(|(_, column_count)| **column_count >= median_count);
    let columns = full_bands.fold(ColumnSpans::default(), |columns, (band, _)| {
        columns.with_segments(&band.segments, em)
    });
    let first_gutter = columns.gutters().next()?;
    let is_wrapped_line = |index: usize| {
        bands[index].rect.x0 > first_gutter
            && bands[index].rect.y0 - bands[index - 1].rect.y1 < 0.6 * em
    };
    end += (end..bands.len()).take_while(|&index| is_wrapped_line(index)).count();

    let bands = &bands[start..end];
    let segments = flatten_bands(bands);
    if columns.0.len() > MAX_COLUMNS
        || segments.iter().any(|segment| segment.table.is_some())
        || is_multi_column_text(&segments, &columns, bands.len())
    {
        return None;
    }
    let rows = build_rows(bands, &columns, rules, em);
    let count_filled = |row: &SegmentRow| row.iter().filter(|cell| !cell.is_empty()).count();
    let is_aligned = |row: &&SegmentRow| {
        let shares_baseline =
            |a: &LayoutSegment, b: &LayoutSegment| (a.baseline - b.baseline).abs() < 1.3 * em;
        let first_segments: Vec<&LayoutSegment> =
            row.iter().filter_map(|cell| cell.first()).collect();
        first_segments.array_windows().any(|[left, right]| shares_baseline(left, right))
    };
    let aligned_count = rows.iter().filter(is_aligned).count();
    let mostly_starts_with = |predicate: &dyn Fn(&str) -> bool, column: usize| {
        let first_words = rows.iter().filter_map(|row| row[column].first()?.words.first());
        first_words.filter(|word| predicate(&word.text)).count() * 2 >= rows.len()
    };
    let is_relation = |word: &str| word.starts_with(['=', '⇒', '⇔', '≤', '≥', '→', '↦', ':']);
    let is_footnote_number = |word: &str| word.parse::<u16>().is_ok_and(|number| number < 1000);
    let has_footnotes =
        mostly_starts_with(&is_footnote_number, 0) && rows[0][0].iter().all(is_numeric);
    let is_list = columns.0.len() == 2
        && (mostly_starts_with(&is_list_marker, 0)
            || has_footnotes && is_prose(&segments, columns.0[1]));
    let is_formula = (0..columns.0.len()).any(|column| mostly_starts_with(&is_relation, column));
    let is_table = aligned_count >= if columns.0.len() > 2 { 2 } else { 3 }
        && aligned_count * 3 >= rows.len() * 2
        && rows.iter().map(count_filled).sum::<usize>() * 5 >= rows.len() * columns.0.len() * 3
        && !is_list
        && !is_formula;
    let rows = rows.into_iter().map(|row| row.into_iter().map(build_cell_text).collect());
    is_table.then(|| AlignedTable { bands: start..end, rows: rows.collect() })
}

pub fn is_numeric(segment: &LayoutSegment) -> bool {
    let count_chars = |predicate: fn(&char) -> bool| {
        segment.words.iter().flat_map(|word| word.text.chars()).filter(predicate).count()
    };
    count_chars(char::is_ascii_digit) > count_chars(|c| c.is_alphabetic())
}

/// Whether `columns` are text columns, each read from top to bottom, instead of a table.
fn is_multi_column_text(
    segments: &[LayoutSegment],
    columns: &ColumnSpans,
    line_count: usize,
) -> bool {
    let is_mostly_numeric =
        segments.iter().filter(|segment| is_numeric(segment)).count() * 3 > segments.len();
    let has_prose: Vec<bool> = columns.0.iter().map(|&column| is_prose(segments, column)).collect();
    columns.gutters().enumerate().any(|(index, x)| {
        let crossing_count = count_crossings(segments, x);
        let is_column_major = crossing_count <= 2 || crossing_count * 8 < line_count;
        let is_interleaved = crossing_count * 2 > line_count * 3
            && columns.0.len() <= 3
            && has_prose.iter().all(|&has_prose| has_prose);
        is_column_major && (!is_mostly_numeric || has_prose[index] || has_prose[index + 1])
            || is_interleaved
    })
}

fn build_rows<'a>(
    bands: &[Band<'a>],
    columns: &ColumnSpans,
    rules: &[Rect],
    em: f64,
) -> Vec<SegmentRow<'a>> {
    let is_ruled = |[upper, lower]: &[Band; 2]| {
        let is_between = |rule: &&Rect| {
            (upper.rect.y1 - 0.2 * em..lower.rect.y0 + 0.1 * em).contains(&rule.center().y)
        };
        let horizontal_overlap =
            |rule: &Rect| rule.x1.min(upper.rect.x1) - rule.x0.max(upper.rect.x0);
        rules
            .iter()
            .filter(is_between)
            .any(|rule| rule.width() > 2.0 * em && horizontal_overlap(rule) > 0.0)
    };
    let has_rule_below: Vec<bool> = bands.array_windows().map(is_ruled).collect();
    let mut is_drawn_in_order = find_paint_order_breaks(bands);
    if is_drawn_in_order.iter().filter(|&&is_drawn_in_order| is_drawn_in_order).count() * 8
        < is_drawn_in_order.len()
    {
        is_drawn_in_order.fill(true);
    }
    let mut rows: Vec<SegmentRow> = Vec::new();
    for (index, band) in bands.iter().enumerate() {
        let mut row: SegmentRow = vec![Vec::new(); columns.0.len()];
        for segment in &band.segments {
            let overlap = |&(left, right): &(f64, f64)| {
                right.min(segment.rect.x1) - left.max(segment.rect.x0)
            };
            let overlapping_column = columns.0.iter().position(|column| overlap(column) > 0.0);
            let nearest_column =
                || columns.gutters().filter(|&x| x < segment.rect.center().x).count();
            row[overlapping_column.unwrap_or_else(nearest_column)].push(*segment);
        }
        let continues_row = index > 0 && !has_rule_below[index - 1] && {
            let is_close = band.rect.y0 - bands[index - 1].rect.y1 < 0.6 * em;
            let is_sparse = row[0].is_empty()
                && row.iter().filter(|cell| !cell.is_empty()).count() * 2 <= row.len();
            !is_drawn_in_order[index - 1]
                && band.segments.iter().filter(|segment| is_numeric(segment)).count() < 2
                || is_close && is_sparse && !band.segments.iter().all(is_numeric)
        };
        match rows.last_mut().filter(|_| continues_row) {
            Some(last) => {
                last.iter_mut().zip(row).for_each(|(cell, continuation)| cell.extend(continuation))
            }
            None => rows.push(row),
        }
    }
    rows
}
