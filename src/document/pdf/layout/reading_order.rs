//! Determines reading order by recursively cutting the page along whitespace (XY-cut). Where the
//! geometry is ambiguous, the paint order decides.

use hayro::kurbo::Rect;

use super::aligned_table;
use super::line::{self, PdfLine};
use super::segment::{
    self, Band, ColumnSpans, LayoutSegment, count_crossings, find_paint_order_breaks,
    flatten_bands, is_prose,
};
use crate::document::pdf::glyph::compute_median;
use crate::document::pdf::protocol::LinkedText;
use crate::document::pdf::text::is_right_to_left;

/// At this recursion depth, the remaining content is read band by band.
const MAX_CUT_DEPTH: usize = 24;

/// The maximum number of gutters that are evaluated in one region.
const MAX_GUTTERS: usize = 64;

pub enum LayoutItem<'a> {
    Line(PdfLine<'a>),
    Table(Vec<Vec<LinkedText>>),
}

pub fn sort_into_reading_order<'a>(
    segments: Vec<LayoutSegment<'a>>,
    rules: &[Rect],
) -> Vec<LayoutItem<'a>> {
    let words = || segments.iter().flat_map(|segment| segment.words);
    let is_rtl = words().filter(|word| word.text.chars().any(is_right_to_left)).count() * 2
        > words().count();
    let mut builder = ReadingOrderBuilder { items: Vec::new(), rules, is_right_to_left: is_rtl };
    builder.add_region(segments, 0);
    builder.items
}

struct ReadingOrderBuilder<'a, 'r> {
    items: Vec<LayoutItem<'a>>,
    rules: &'r [Rect],
    /// Whether columns are ordered from right to left.
    is_right_to_left: bool,
}

impl<'a> ReadingOrderBuilder<'a, '_> {
    /// Adds each run of bands that share a gutter as columns, and the other bands sequentially.
    fn add_region(&mut self, segments: Vec<LayoutSegment<'a>>, depth: usize) {
        let em = compute_median(segments.iter().map(|segment| segment.size));
        let bands = segment::build_bands(segments);
        let (mut processed_count, mut index) = (0, 0);
        while index < bands.len() && depth < MAX_CUT_DEPTH {
            let Some((start, end)) =
                find_shared_gutter(&bands[processed_count..], index - processed_count, em)
            else {
                index += 1;
                continue;
            };
            self.add_sequential_bands(&bands[processed_count..processed_count + start]);
            self.add_columns(&bands[processed_count + start..processed_count + end], em, depth + 1);
            processed_count += end;
            index = processed_count;
        }
        self.add_sequential_bands(&bands[processed_count..]);
    }

    fn add_sequential_bands(&mut self, bands: &[Band<'a>]) {
        for band in bands {
            let (tables, text): (Vec<LayoutSegment>, _) =
                band.segments.iter().partition(|segment| segment.table.is_some());
            self.items.extend(line::build_lines(text).into_iter().map(LayoutItem::Line));
            self.items.extend(
                tables
                    .iter()
                    .filter_map(|segment| Some(LayoutItem::Table(segment.table?.to_vec()))),
            );
        }
    }

    fn add_columns(&mut self, bands: &[Band<'a>], em: f64, depth: usize) {
        let segments = flatten_bands(bands);
        if line::is_one_line(&segments) {
            return self.add_sequential_bands(bands);
        }
        let gaps: Vec<f64> = bands
            .array_windows()
            .map(|[upper, lower]| (lower.rect.y0 - upper.rect.y1) / em)
            .collect();
        let is_drawn_in_order = find_paint_order_breaks(bands);
        let max_inner_gap =
            gaps.iter().skip(1).rev().skip(1).fold(0.0, |max_gap: f64, &gap| max_gap.max(gap));
        let is_margin = |index: usize| {
            let is_single_line = |band: &Band| band.rect.height() < 2.5 * em;
            let is_outer = index == 0 && is_single_line(&bands[0])
                || index + 1 == gaps.len() && is_single_line(&bands[index + 1]);
            is_outer && gaps[index] > (1.3 * max_inner_gap).clamp(1.4, 3.0)
        };
        if self.split_horizontally(bands, depth, |index| {
            is_margin(index) || is_drawn_in_order[index] && gaps[index] > 3.5
        }) {
            return;
        }
        if let Some(aligned_table) = aligned_table::find_aligned_table(bands, self.rules, em) {
            self.add_region(flatten_bands(&bands[..aligned_table.bands.start]), depth);
            self.items.push(LayoutItem::Table(aligned_table.rows));
            return self.add_region(flatten_bands(&bands[aligned_table.bands.end..]), depth);
        }
        let columns = ColumnSpans::default().with_segments(&segments, em);
        let rank = |(index, x): (usize, f64)| {
            let left_count = segments.iter().filter(|segment| segment.rect.x0 < x).count();
            let (crossing_count, line_count) =
                (count_crossings(&segments, x), left_count.min(segments.len() - left_count));
            let has_prose =
                is_prose(&segments, columns.0[index]) && is_prose(&segments, columns.0[index + 1]);
            let separates_columns = has_prose
                || crossing_count == 1
                || line_count >= 3 && crossing_count * 2 <= line_count;
            (!separates_columns, crossing_count, has_prose, x)
        };
        let gutters = columns.gutters().take(MAX_GUTTERS).enumerate().map(rank);
        let Some((is_uncertain, crossing_count, has_prose, x)) =
            gutters.min_by_key(|rank| (rank.0, rank.1))
        else {
            return self.add_sequential_bands(bands);
        };
        // Some PDF writers interleave the lines of both columns; then paint order is uninformative.
        let is_interleaved = has_prose && crossing_count > bands.len();
        if !is_interleaved
            && self.split_horizontally(bands, depth, |index| {
                is_drawn_in_order[index] && (is_uncertain || gaps[index] > 1.0)
            })
        {
            return;
        }
        if is_uncertain && bands.len() == 1 {
            return self.add_sequential_bands(bands);
        }
        let (first, second) =
            segments.iter().partition(|segment| (segment.rect.x0 < x) != self.is_right_to_left);
        self.add_region(first, depth);
        self.add_region(second, depth);
    }

    /// Splits `bands` at the gaps that match `should_split`, and adds the parts in order. Returns
    /// false, without adding anything, if no gap matches.
    fn split_horizontally(
        &mut self,
        bands: &[Band<'a>],
        depth: usize,
        should_split: impl Fn(usize) -> bool,
    ) -> bool {
        let mut start = 0;
        for gap in (0..bands.len() - 1).filter(|&gap| should_split(gap)) {
            self.add_region(flatten_bands(&bands[start..=gap]), depth);
            start = gap + 1;
        }
        if start > 0 {
            self.add_region(flatten_bands(&bands[start..]), depth);
        }
        start > 0
    }
}

/// Returns the range of bands around `seed_index` through which one of its gutters runs.
fn find_shared_gutter(bands: &[Band], seed_index: usize, em: f64) -> Option<(usize, usize)> {
    let mut columns = ColumnSpans::default().with_segments(&bands[seed_index].segments, em);
    columns.gutters().next()?;
    let mut try_extend = |band: &&Band| {
        let extended = columns.with_segments(&band.segments, em);
        let fits = extended.keeps_gutter_of(&columns);
        if fits {
            columns = extended;
        }
        fits
    };
    let mut end =
        seed_index + 1 + bands[seed_index + 1..].iter().take_while(&mut try_extend).count();
    let mut start =
        seed_index - bands[..seed_index].iter().rev().take_while(&mut try_extend).count();

    // Short lines before and after the columns also fit in the first one, but do not belong to it.
    let gutter = columns.gutters().next()?;
    let is_left = |band: &Band| band.rect.x1 < gutter;
    start += bands[start..seed_index].iter().take_while(|band| is_left(band)).count();
    let last = (seed_index..end).rfind(|&index| !is_left(&bands[index]))?;
    let others = bands[start..=last].iter().flat_map(|band| &band.segments);
    let max_order =
        others.filter(|segment| segment.rect.x0 > gutter).map(|segment| segment.order).max()?;
    let follows_columns = |&index: &usize| {
        bands[index].segments[0].order > max_order
            && bands[index].rect.y0 - bands[index - 1].rect.y1 > 0.7 * em
    };
    end = (last + 1..end).find(follows_columns).unwrap_or(end);
    Some((start, end))
}
