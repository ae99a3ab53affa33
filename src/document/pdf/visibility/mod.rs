//! Classifies glyphs as visible or hidden. Most are decided from the objects drawn below and above
//! them, and the rest from rendered pixels.

mod contrast;
mod glyphs;
mod pixels;

use hayro::kurbo::Rect;
use image::RgbImage;
use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use super::glyph::{Glyph, Rgb, measure_overlap};
use super::protocol::PdfHiddenReason;
use super::record::Graphic;
use super::words::{PdfWord, group_into_words};
use contrast::measure_contrast;

pub use contrast::MIN_CONTRAST;
pub use glyphs::MIN_X_HEIGHT_PT;

const PAGE_BACKGROUND: Rgb = [255.0; 3];

/// A glyph is still legible with this fraction of it under a line or a neighbor.
const MAX_OCCLUDED_FRACTION: f64 = 0.2;

/// A word with more neighboring objects goes directly to the pixel check.
const MAX_NEIGHBORS: usize = 48;

#[derive(Clone, Copy)]
enum PageObject {
    Word(usize),
    Graphic(usize),
}

enum WordVisibility {
    Visible,
    Hidden(PdfHiddenReason),
    /// Contains the hidden reason to report if the pixel check fails.
    Uncertain(PdfHiddenReason),
}

struct WordClassifier<'a> {
    glyphs: &'a [Glyph],
    words: &'a [PdfWord],
    graphics: &'a [Graphic],
    index: RTree<GeomWithData<Rectangle<[f64; 2]>, PageObject>>,
}

/// Sets [`Glyph::hidden_reason`] on every hidden glyph, and removes duplicate glyphs.
pub fn classify_glyphs(
    glyphs: &mut Vec<Glyph>,
    graphics: &[Graphic],
    page_rect: Rect,
    render: impl Fn(Rect, f64) -> RgbImage,
) {
    glyphs::classify_by_shape(glyphs, page_rect);
    // Glyphs with blank or mismatched text still occlude others.
    let occluders = glyphs.iter().filter(|glyph| {
        glyph.shape.is_space() || glyph.hidden_reason == Some(PdfHiddenReason::Font)
    });
    let occluders = occluders.filter(|glyph| glyph.bbox.area() > 0.0);
    let occluders =
        occluders.map(|glyph| Graphic { rect: glyph.bbox, order: glyph.order, fill_color: None });
    let graphics: Vec<Graphic> = graphics.iter().copied().chain(occluders).collect();
    let words = group_into_words(glyphs, |glyph| glyph.hidden_reason.is_none());
    let entries = (words
        .iter()
        .enumerate()
        .map(|(index, word)| (word.bbox, PageObject::Word(index))))
    .chain(
        graphics
            .iter()
            .enumerate()
            .map(|(index, graphic)| (graphic.rect, PageObject::Graphic(index))),
    )
    .filter(|(rect, _)| rect.is_finite())
    .map(|(rect, object)| GeomWithData::new(to_envelope(rect.intersect(page_rect)).into(), object));
    let classifier = WordClassifier {
        glyphs,
        words: &words,
        graphics: &graphics,
        index: RTree::bulk_load(entries.collect()),
    };
    let classifications: Vec<WordVisibility> =
        (0..words.len()).map(|index| classifier.classify_word(index)).collect();

    let mut uncertain_words = Vec::new();
    for (word, visibility) in words.iter().zip(classifications) {
        match visibility {
            WordVisibility::Visible => {}
            WordVisibility::Hidden(hidden_reason) => word
                .glyph_indices
                .iter()
                .for_each(|&index| glyphs[index].hidden_reason = Some(hidden_reason)),
            WordVisibility::Uncertain(hidden_reason) => uncertain_words.push((word, hidden_reason)),
        }
    }
    pixels::classify_by_pixels(glyphs, &uncertain_words, page_rect, render);
}

fn to_envelope(rect: Rect) -> AABB<[f64; 2]> {
    AABB::from_corners([rect.x0, rect.y0], [rect.x1, rect.y1])
}

impl WordClassifier<'_> {
    fn classify_word(&self, index: usize) -> WordVisibility {
        let word = &self.words[index];
        if !word.bbox.is_finite() || glyphs::has_overlapping_letters(self.glyphs, word) {
            return WordVisibility::Hidden(PdfHiddenReason::Covered);
        }
        let neighbors = self.index.locate_in_envelope_intersecting(to_envelope(word.bbox));
        let (mut others, mut graphics) = (Vec::new(), Vec::new());
        for object in neighbors.take(MAX_NEIGHBORS) {
            match object.data {
                PageObject::Word(other) if other != index => others.push(&self.words[other]),
                PageObject::Word(_) => {}
                PageObject::Graphic(graphic) => graphics.push(&self.graphics[graphic]),
            }
        }
        let is_crowded = others.len() + graphics.len() + 1 >= MAX_NEIGHBORS;
        let backgrounds = graphics.iter().filter(|graphic| {
            graphic.fill_color.is_some() && measure_overlap(word.bbox, graphic.rect) > 0.95
        });
        let background = backgrounds.max_by_key(|graphic| graphic.order).copied();
        let last_order = word.glyph_indices.last().map_or(0, |&index| self.glyphs[index].order);
        if background.is_some_and(|graphic| graphic.order > last_order) {
            return WordVisibility::Hidden(PdfHiddenReason::Covered);
        }
        let background_order = background.map_or(0, |graphic| graphic.order);
        graphics.retain(|graphic| graphic.order > background_order);
        others.retain(|other| other.order > background_order);
        let reason =
            match graphics.iter().any(|graphic| graphic.order > word.order) || !others.is_empty() {
                true => PdfHiddenReason::Covered,
                false => PdfHiddenReason::Contrast,
            };
        let other_glyphs = others
            .iter()
            .flat_map(|other| &other.glyph_indices)
            .map(|&index| self.glyphs[index].bbox);
        let overlapping_rects: Vec<Rect> =
            graphics.iter().map(|graphic| graphic.rect).chain(other_glyphs).take(400).collect();
        if is_crowded || background_order > word.order || overlapping_rects.len() == 400 {
            return WordVisibility::Uncertain(reason);
        }
        let background =
            background.and_then(|graphic| graphic.fill_color).unwrap_or(PAGE_BACKGROUND);
        let has_contrast = |&index: &usize| {
            let glyph = &self.glyphs[index];
            // A period may touch a rule, so measure it at the height of a lowercase letter.
            let glyph_rect = glyph
                .bbox
                .union(Rect::from_center_size(glyph.bbox.center(), (0.0, 0.4 * glyph.size)));
            let is_unobstructed = overlapping_rects
                .iter()
                .map(|&rect| measure_overlap(glyph_rect, rect))
                .sum::<f64>()
                <= MAX_OCCLUDED_FRACTION;
            let (color, opacity) = glyph.simple_paint.filter(|_| is_unobstructed)?;
            Some(measure_contrast(color, background) * opacity >= MIN_CONTRAST)
        };
        let first_result = has_contrast(&word.glyph_indices[0]);
        let is_translucent = self.glyphs[word.glyph_indices[0]]
            .simple_paint
            .is_some_and(|(_, opacity)| opacity < 0.5);
        match first_result.filter(|_| {
            word.glyph_indices[1..].iter().all(|index| has_contrast(index) == first_result)
        }) {
            Some(true) => WordVisibility::Visible,
            Some(false) if is_translucent => WordVisibility::Hidden(PdfHiddenReason::Opacity),
            Some(false) => WordVisibility::Hidden(PdfHiddenReason::Contrast),
            None => WordVisibility::Uncertain(reason),
        }
    }
}
