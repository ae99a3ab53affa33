//! Checks that need only the glyphs: too small, overlapping, or unlike their Unicode mapping.

use std::collections::HashMap;

use hayro::kurbo::{Rect, Vec2};

use crate::document::pdf::glyph::{Glyph, compute_median};
use crate::document::pdf::protocol::PdfHiddenReason;
use crate::document::pdf::shape::{UNITS_PER_EM, UNMAPPED_CHAR};
use crate::document::pdf::words::PdfWord;

/// Smaller text is illegible on a page of normal size.
const MIN_FONT_SIZE_PT: f64 = 2.8;

/// The height of lowercase letters at [`MIN_FONT_SIZE_PT`].
pub const MIN_X_HEIGHT_PT: f64 = 1.1;

/// The short side of the largest page that is viewed without scaling down.
const MAX_UNSCALED_PAGE_PT: f64 = 1700.0;

/// The maximum offset between a glyph and its duplicate.
const MAX_DUPLICATE_OFFSET_PT: f64 = 3.0;

/// In this many consecutive Latin letters, at most [`MAX_MISMATCHES`] may resemble other letters.
const MISMATCH_WINDOW_LENGTH: usize = 16;
const MAX_MISMATCHES: usize = 10;

pub fn classify_by_shape(glyphs: &mut Vec<Glyph>, page_rect: Rect) {
    normalize_type3_sizes(glyphs);
    let page_scale = (page_rect.size().min_side() / MAX_UNSCALED_PAGE_PT).max(1.0);
    for glyph in glyphs.iter_mut().filter(|glyph| !glyph.shape.is_space()) {
        if glyph.shape.bbox.is_zero_area() || glyph.shape.has_overlong_text() {
            glyph.hidden_reason = Some(PdfHiddenReason::Font);
        } else if glyph.hidden_reason.is_none() && is_tiny(glyph, page_scale) {
            glyph.hidden_reason = Some(PdfHiddenReason::Tiny);
        }
    }
    // A blank glyph without a Unicode mapping is not text.
    glyphs
        .retain(|glyph| glyph.shape.first_char() != UNMAPPED_CHAR || glyph.hidden_reason.is_none());
    remove_duplicates(glyphs);
    hide_mismatched_glyphs(glyphs);
}

/// Keeps only the last copy of a glyph that is redrawn for a shadow, an outline or synthetic bold.
fn remove_duplicates(glyphs: &mut Vec<Glyph>) {
    let is_visible = |glyph: &Glyph| glyph.hidden_reason.is_none() && !glyph.shape.is_space();
    let visible_glyphs = glyphs.iter().enumerate().filter(|(_, glyph)| is_visible(glyph));
    let mut positions: Vec<_> = visible_glyphs
        .map(|(index, glyph)| (glyph.shape.first_char(), glyph.origin.y, glyph.origin.x, index))
        .collect();
    positions.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut is_duplicate = vec![false; glyphs.len()];
    for line in positions.chunk_by_mut(|a, b| a.0 == b.0 && b.1 - a.1 < MAX_DUPLICATE_OFFSET_PT) {
        line.sort_unstable_by(|a, b| a.2.total_cmp(&b.2));
        let mut retained_index = line[0].3;
        for &(.., index) in &line[1..] {
            let (earlier, later) =
                (&glyphs[retained_index.min(index)], &glyphs[retained_index.max(index)]);
            let shift = later.origin - earlier.origin;
            let is_near =
                shift.length() < 0.18 * later.size && shift.x.abs() < 0.45 * later.advance;
            let is_same_glyph = earlier.shape.text == later.shape.text
                && (earlier.size - later.size).abs() < 0.1 * later.size;
            if !is_same_glyph || earlier.angle != later.angle || !is_near {
                retained_index = index;
                continue;
            }
            let simple_paint =
                later.simple_paint.filter(|_| earlier.simple_paint == later.simple_paint);
            is_duplicate[retained_index.min(index)] = true;
            retained_index = retained_index.max(index);
            (glyphs[retained_index].simple_paint, glyphs[retained_index].is_stroked) =
                (simple_paint, true);
        }
    }

    let mut is_duplicate = is_duplicate.into_iter();
    glyphs.retain(|_| is_duplicate.next() != Some(true));
}

/// Derives the size of Type 3 glyphs from their advance: such a font may use any scale.
fn normalize_type3_sizes(glyphs: &mut [Glyph]) {
    let mut fonts: HashMap<u32, Vec<&mut Glyph>> = HashMap::new();
    for glyph in glyphs.iter_mut().filter(|glyph| glyph.shape.font == 0) {
        fonts.entry((glyph.size as f32).to_bits()).or_default().push(glyph);
    }
    for font in fonts.values_mut() {
        let advance = compute_median(font.iter().map(|glyph| glyph.advance));
        if advance > 0.0 && !(0.2..1.5).contains(&(advance / font[0].size)) {
            font.iter_mut().for_each(|glyph| glyph.size = 2.0 * advance);
        }
    }
}

fn is_tiny(glyph: &Glyph, page_scale: f64) -> bool {
    let [a, b, c, d, ..] = glyph.transform.as_coeffs();
    let (x_scale, y_scale) = (Vec2::new(a, b).length(), Vec2::new(c, d).length());
    let bbox = glyph.shape.bbox;
    let height = bbox.height() * glyph.transform.determinant().abs() / x_scale.max(1e-12);
    let is_letter = glyph.shape.first_char().is_ascii_alphanumeric();
    let extent = if is_letter { height } else { height.max(bbox.width() * x_scale) };
    let is_squeezed =
        x_scale < 0.2 * y_scale && x_scale * UNITS_PER_EM < MIN_FONT_SIZE_PT * page_scale;
    let is_hairline = is_letter
        && glyph.shape.font != 0
        && !glyph.is_stroked
        && glyph.shape.weight < 0.004
        && glyph.shape.weight > 0.0;
    glyph.size < MIN_FONT_SIZE_PT * page_scale
        || is_squeezed
        || is_hairline
        || glyph.shape.first_char().is_alphanumeric() && extent < MIN_X_HEIGHT_PT * page_scale * 0.8
}

/// Hides glyphs whose font draws one text and reports another, deliberately or from broken tables.
fn hide_mismatched_glyphs(glyphs: &mut [Glyph]) {
    let visible_glyphs =
        glyphs.iter().enumerate().filter(|(_, glyph)| glyph.hidden_reason.is_none());
    let letters: Vec<(usize, bool)> = visible_glyphs
        .filter_map(|(index, glyph)| Some((index, glyph.shape.matches_letter?)))
        .collect();
    for window in letters.windows(MISMATCH_WINDOW_LENGTH) {
        let mismatches =
            || window.iter().filter(|(_, matches_letter)| !matches_letter).map(|&(index, _)| index);
        if mismatches().count() <= MAX_MISMATCHES {
            continue;
        }
        // A single mismatched letter that repeats is a symbol.
        let letter_set = mismatches()
            .fold(0_u128, |bits, index| bits | 1 << glyphs[index].shape.first_char() as u8);
        if letter_set.count_ones() >= 5 {
            let fonts: Vec<u128> = mismatches().map(|index| glyphs[index].shape.font).collect();
            let (first, last) = (mismatches().min().unwrap_or(0), mismatches().max().unwrap_or(0));
            for glyph in &mut glyphs[first..=last] {
                if fonts.contains(&glyph.shape.font) {
                    glyph.hidden_reason = Some(PdfHiddenReason::Font);
                }
            }
        }
    }
}

/// Whether the letters of `word` are drawn on top of each other.
pub fn has_overlapping_letters(glyphs: &[Glyph], word: &PdfWord) -> bool {
    let letters = || {
        word.glyph_indices
            .iter()
            .map(|&index| &glyphs[index])
            .filter(|glyph| glyph.shape.first_char().is_alphanumeric())
    };
    let width = |glyph: &Glyph| {
        glyph.shape.bbox.width()
            * (glyph.transform.as_coeffs()[0]).hypot(glyph.transform.as_coeffs()[1])
    };
    let available_width = word.rect.width().max(letters().map(width).fold(0.0, f64::max));
    letters().count() > 3 && letters().map(width).sum::<f64>() > 2.0 * available_width
}
