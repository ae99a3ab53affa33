//! Segments, the units of reading order, and the horizontal bands that they form.

use hayro::kurbo::Rect;

use crate::document::pdf::glyph::{compute_bounds, compute_median};
use crate::document::pdf::protocol::LinkedText;
use crate::document::pdf::text::is_list_marker;
use crate::document::pdf::words::PdfWord;

pub struct RuledTable {
    pub rows: Vec<Vec<LinkedText>>,
    pub rect: Rect,
    pub order: usize,
}

/// Words with a wider gap may belong to different columns.
const MAX_WORD_GAP_EM: f64 = 0.8;

/// Words that are drawn consecutively on one line, or a whole ruled table.
#[derive(Clone, Copy)]
pub struct LayoutSegment<'a> {
    pub words: &'a [PdfWord],
    pub table: Option<&'a [Vec<LinkedText>]>,
    pub rect: Rect,
    pub baseline: f64,
    pub size: f64,
    pub order: usize,
}

impl<'a> LayoutSegment<'a> {
    pub fn from_table(table: &'a RuledTable) -> Self {
        let (rect, order) = (table.rect, table.order);
        Self { words: &[], table: Some(&table.rows), rect, baseline: rect.y0, size: 10.0, order }
    }
}

pub fn build_segments(words: &[PdfWord]) -> Vec<LayoutSegment<'_>> {
    let mut starts_segment = true;
    let runs = words.chunk_by(|last, next| {
        let size = last.size.max(next.size);
        // Gaps in code are multiples of the character width; gaps between table columns rarely are.
        let space_count =
            (next.rect.x0 - last.rect.x1) * last.glyph_indices.len() as f64 / last.rect.width();
        let max_gap = match () {
            _ if last.is_monospaced
                && next.is_monospaced
                && (space_count - space_count.round()).abs() < 0.1 =>
            {
                8.0
            }
            _ if starts_segment
                && is_list_marker(&last.text)
                && next.text.chars().any(char::is_alphabetic) =>
            {
                3.0
            }
            _ => MAX_WORD_GAP_EM,
        };
        let gap = (next.rect.x0 - last.rect.x1) / size;
        let is_same_segment =
            (last.baseline - next.baseline).abs() < 0.5 * size && (-0.8..max_gap).contains(&gap);
        starts_segment = !is_same_segment;
        is_same_segment
    });
    let segment = |words| {
        let words: &[PdfWord] = words;
        let size = compute_median(words.iter().map(|word| word.size));
        let baseline = compute_median(words.iter().map(|word| word.baseline));
        let word_bounds = compute_bounds(words.iter().map(|word| word.rect));
        let rect = Rect::new(
            word_bounds.x0,
            baseline - 0.7 * size,
            word_bounds.x1,
            baseline + 0.15 * size,
        );
        LayoutSegment { words, table: None, rect, baseline, size, order: words[0].order }
    };
    runs.map(segment).collect()
}

/// Segments that no horizontal cut can separate.
#[derive(Clone)]
pub struct Band<'a> {
    pub segments: Vec<LayoutSegment<'a>>,
    pub rect: Rect,
}

/// Groups `segments` into bands, from top to bottom.
pub fn build_bands(mut segments: Vec<LayoutSegment>) -> Vec<Band> {
    segments.sort_by(|a, b| a.rect.y0.total_cmp(&b.rect.y0));
    let mut bands: Vec<Band> = Vec::new();
    for segment in segments {
        match bands.last_mut().filter(|band| segment.rect.y0 < band.rect.y1) {
            Some(band) => {
                band.rect = band.rect.union(segment.rect);
                band.segments.push(segment);
            }
            None => bands.push(Band { segments: vec![segment], rect: segment.rect }),
        }
    }
    bands
}

pub fn flatten_bands<'a>(bands: &[Band<'a>]) -> Vec<LayoutSegment<'a>> {
    bands.iter().flat_map(|band| &band.segments).copied().collect()
}

/// Returns, for each gap between `bands`, whether everything above is drawn before everything
/// below.
pub fn find_paint_order_breaks(bands: &[Band]) -> Vec<bool> {
    let orders =
        |band: &Band| band.segments.iter().map(|segment| segment.order).collect::<Vec<_>>();
    let mut min_order_below = vec![usize::MAX; bands.len() + 1];
    for (index, band) in bands.iter().enumerate().rev() {
        min_order_below[index] =
            orders(band).into_iter().fold(min_order_below[index + 1], usize::min);
    }
    let mut max_order = 0;
    let breaks = (1..bands.len()).map(|index| {
        max_order = orders(&bands[index - 1]).into_iter().fold(max_order, usize::max);
        max_order < min_order_below[index]
    });
    breaks.collect()
}

/// The horizontal ranges that contain text, from left to right, separated by gutters.
#[derive(Clone, Default)]
pub struct ColumnSpans(pub Vec<(f64, f64)>);

impl ColumnSpans {
    /// The minimum width of a gutter.
    const MIN_GUTTER_EM: f64 = 0.55;

    pub fn with_segments(&self, segments: &[LayoutSegment], em: f64) -> Self {
        let mut spans = self.0.clone();
        spans.extend(segments.iter().map(|segment| (segment.rect.x0, segment.rect.x1)));
        spans.sort_by(|a, b| a.0.total_cmp(&b.0));
        spans.dedup_by(|next, last| {
            let touches = next.0 - last.1 < Self::MIN_GUTTER_EM * em;
            if touches {
                last.1 = last.1.max(next.1);
            }
            touches
        });
        Self(spans)
    }

    /// Returns the x coordinate of the center of each gutter.
    pub fn gutters(&self) -> impl Iterator<Item = f64> {
        self.0
            .array_windows()
            .map(|[(_, left_end), (right_start, _)]| left_end.midpoint(*right_start))
    }

    /// Whether any gutter lies within a gutter of `earlier`.
    pub fn keeps_gutter_of(&self, earlier: &Self) -> bool {
        self.gutters().any(|x| {
            let next = earlier.0.partition_point(|span| span.0 < x);
            next > 0 && next < earlier.0.len() && earlier.0[next - 1].1 < x
        })
    }
}

/// Counts how often the paint order of `segments` crosses the gutter at `x`.
pub fn count_crossings(segments: &[LayoutSegment], x: f64) -> usize {
    let mut sides: Vec<(usize, bool)> =
        segments.iter().map(|segment| (segment.order, segment.rect.x0 < x)).collect();
    sides.sort_unstable();
    sides.array_windows().filter(|[(_, side), (_, next_side)]| side != next_side).count()
}

/// Whether the column from `left` to `right` is prose: most of its lines are long and fill it.
pub fn is_prose(segments: &[LayoutSegment], (left, right): (f64, f64)) -> bool {
    let column_segments =
        || segments.iter().filter(|segment| (left..right).contains(&segment.rect.center().x));
    let is_full = |segment: &&LayoutSegment| {
        segment.rect.width() > (0.75 * (right - left)).max(9.0 * segment.size)
    };
    let full_count = column_segments().filter(is_full).count();
    full_count >= 3 && full_count * 2 > column_segments().count()
}
