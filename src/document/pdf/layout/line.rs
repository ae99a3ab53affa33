//! Lines, and their text in logical order.

use std::ops::Range;

use hayro::kurbo::Rect;
use unicode_bidi::{Level, ParagraphBidiInfo};

use super::segment::{self, LayoutSegment};
use crate::document::pdf::glyph::{compute_bounds, compute_median};
use crate::document::pdf::protocol::LinkedText;
use crate::document::pdf::text::{is_right_to_left, is_unspaced_script};
use crate::document::pdf::words::{MIN_WORD_GAP_EM, PdfWord};

const LEADER_DOTS: [char; 3] = ['.', '·', '…'];

pub struct PdfLine<'a> {
    pub words: Vec<&'a PdfWord>,
    pub rect: Rect,
    pub baseline: f64,
    pub size: f64,
}

pub fn is_one_line(segments: &[LayoutSegment]) -> bool {
    let shares_baseline = |segment: &LayoutSegment| {
        (segment.baseline - segments[0].baseline).abs() < 0.4 * segment.size.max(segments[0].size)
    };
    segments.iter().all(|segment| segment.table.is_none() && shares_baseline(segment))
}

/// Splits the `segments` of one band into lines. Interlocking lines, as in a formula, keep paint
/// order.
pub fn build_lines(mut segments: Vec<LayoutSegment>) -> Vec<PdfLine> {
    if is_one_line(&segments) {
        segments.sort_by(|a, b| a.rect.x0.total_cmp(&b.rect.x0));
    } else {
        segments.sort_by_key(|segment| segment.order);
    }
    let is_same_line = |last: &LayoutSegment, next: &LayoutSegment| {
        let (size, baseline_gap) =
            (last.size.max(next.size), (next.baseline - last.baseline).abs());
        let is_stacked = last.rect.width().min(next.rect.width()) < 3.0 * size;
        baseline_gap < 0.4 * size
            || baseline_gap < 1.6 * size && is_stacked && next.rect.x0 > last.rect.x1 - 3.0 * size
    };
    segments.chunk_by(is_same_line).map(PdfLine::new).collect()
}

/// Returns the text of the table cell that consists of `segments`.
pub fn build_cell_text(segments: Vec<LayoutSegment>) -> LinkedText {
    let mut text = LinkedText::default();
    for line in
        segment::build_bands(segments).into_iter().flat_map(|band| build_lines(band.segments))
    {
        text.push_line(&line.to_text());
    }
    text
}

impl<'a> PdfLine<'a> {
    fn new(segments: &[LayoutSegment<'a>]) -> Self {
        let widest = segments
            .iter()
            .max_by(|a, b| a.rect.width().total_cmp(&b.rect.width()))
            .unwrap_or(&segments[0]);
        Self {
            words: segments.iter().flat_map(|segment| segment.words).collect(),
            rect: compute_bounds(segments.iter().map(|segment| segment.rect)),
            baseline: widest.baseline,
            size: widest.size,
        }
    }

    pub fn is_code(&self) -> bool {
        let is_code =
            |word: &&PdfWord| word.is_monospaced || !word.text.chars().any(|c| c.is_alphabetic());
        self.words.iter().any(|word| word.is_monospaced) && self.words.iter().all(is_code)
    }

    /// Returns the font weight of the line. A line that only begins in bold is not bold.
    pub fn measure_weight(&self) -> f64 {
        let weights =
            || self.words.iter().filter(|word| word.text.len() > 2).map(|word| word.weight);
        compute_median(weights()).min(weights().next_back().unwrap_or_default() * 1.1)
    }

    /// Returns the range of words that form a dot leader before a page number.
    fn find_dot_leader(&self) -> Option<Range<usize>> {
        let is_dots = |word: &&PdfWord| word.text.trim_matches(LEADER_DOTS).is_empty();
        let end = self.words.iter().rposition(is_dots)? + 1;
        let start =
            self.words[..end].iter().rposition(|word| !is_dots(word)).map_or(0, |index| index + 1);
        let dot_count: usize =
            self.words[start..end].iter().map(|word| word.glyph_indices.len()).sum();
        (dot_count > 4).then_some(start..end)
    }

    /// Whether it is a line of a table of contents or an index.
    pub fn is_toc_entry(&self) -> bool {
        self.find_dot_leader().is_some()
            || self.words.iter().any(|word| word.text.contains("....."))
    }

    pub fn to_text(&self) -> LinkedText {
        let mut text = LinkedText::default();
        let leader = self.find_dot_leader().unwrap_or_default();
        for (index, word) in self.words.iter().enumerate() {
            let has_space = index > 0 && needs_space(self.words[index - 1], word);
            if index + 1 == leader.start {
                text.push(word.text.trim_end_matches(LEADER_DOTS), word.link.as_deref(), has_space);
            } else if !leader.contains(&index) {
                text.push(&replace_dot_leader(&word.text), word.link.as_deref(), has_space);
            } else if index == leader.start {
                text.push("…", None, true);
            }
        }
        if text.chars().any(is_right_to_left) {
            return LinkedText(vec![(to_logical_order(&text.chars().collect::<String>()), None)]);
        }
        text
    }

    /// Returns the line with its original spacing, indented from `left_margin`.
    pub fn to_code(&self, left_margin: f64) -> String {
        let char_width = compute_median(
            self.words.iter().map(|word| word.rect.width() / word.glyph_indices.len() as f64),
        );
        let (mut code, mut end) = (String::new(), left_margin);
        for word in &self.words {
            let space_count = ((word.rect.x0 - end) / char_width + 0.6).clamp(0.0, 120.0);
            code.extend([&" ".repeat(space_count as usize), word.text.as_str()]);
            end = word.rect.x1;
        }
        code
    }
}

fn needs_space(last: &PdfWord, next: &PdfWord) -> bool {
    let size = last.size.max(next.size);
    let gap = (next.rect.x0 - last.rect.x1) / size;
    let is_unspaced_pair =
        last.text.ends_with(is_unspaced_script) && next.text.starts_with(is_unspaced_script);
    let is_stacked = gap < -0.3 || (last.baseline - next.baseline).abs() > 0.5 * size;
    is_stacked
        || gap
            > if is_unspaced_pair {
                0.5
            } else if next.follows_space {
                0.03
            } else {
                MIN_WORD_GAP_EM
            }
}

fn replace_dot_leader(word: &str) -> String {
    match word.split_once(".....") {
        Some((before, after)) => {
            format!("{before} … {}", after.trim_start_matches('.')).trim().into()
        }
        None => word.into(),
    }
}

/// Applying the bidirectional algorithm to `visual_text` restores its logical order.
fn to_logical_order(visual_text: &str) -> String {
    let rtl_count = visual_text.chars().filter(|&c| is_right_to_left(c)).count();
    let is_mostly_rtl = rtl_count * 2 >= visual_text.chars().filter(|c| c.is_alphabetic()).count();
    let level = if is_mostly_rtl { Level::rtl() } else { Level::ltr() };
    ParagraphBidiInfo::new(visual_text, Some(level)).reorder_line(0..visual_text.len()).into_owned()
}
