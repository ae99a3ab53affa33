//! Matches the outline of each uncertain glyph against a rendering of the complete page.

use hayro::kurbo::{Affine, Rect};
use image::RgbImage;

use super::contrast::{MIN_CONTRAST, measure_contrast};
use crate::document::pdf::glyph::{Glyph, compute_bounds};
use crate::document::pdf::protocol::PdfHiddenReason;
use crate::document::pdf::shape::rasterize_outline;
use crate::document::pdf::words::PdfWord;

/// The smallest uncertain text is rendered at this size, within [`MAX_RENDER_PIXELS`].
const TARGET_FONT_SIZE_PX: f64 = 16.0;
const MAX_RENDER_PIXELS: f64 = 8e6;

/// The minimum correlation between a glyph's outline and the pixels.
const MIN_CORRELATION: f64 = 0.55;

#[derive(Clone, Copy, PartialEq)]
enum GlyphMatch {
    Match,
    /// The pixels have contrast, but do not correlate with the outline.
    Mismatch,
    Blank,
}

pub fn classify_by_pixels(
    glyphs: &mut [Glyph],
    uncertain_words: &[(&PdfWord, PdfHiddenReason)],
    page_rect: Rect,
    render: impl Fn(Rect, f64) -> RgbImage,
) {
    if uncertain_words.is_empty() {
        return;
    }
    let region = compute_bounds(uncertain_words.iter().map(|(word, _)| word.bbox))
        .inflate(3.0, 3.0)
        .intersect(page_rect);
    let min_size = uncertain_words.iter().map(|(word, _)| word.size).fold(f64::MAX, f64::min);
    let scale =
        (TARGET_FONT_SIZE_PX / min_size).max(1.0).min((MAX_RENDER_PIXELS / region.area()).sqrt());
    let image = render(region, scale);
    let view = Affine::scale(scale) * Affine::translate(-region.origin().to_vec2());
    for &(word, hidden_reason) in uncertain_words {
        let results: Vec<GlyphMatch> = word
            .glyph_indices
            .iter()
            .map(|&index| match_glyph(&glyphs[index], view, &image))
            .collect();
        // Decide per word, not per letter: a line may cross one letter, and noise may mimic one.
        let count_results = |expected| results.iter().filter(|&&result| result == expected).count();
        let is_legible =
            count_results(GlyphMatch::Match) >= count_results(GlyphMatch::Mismatch).max(1);
        for (&index, &result) in word.glyph_indices.iter().zip(&results) {
            if !is_legible || result == GlyphMatch::Blank {
                glyphs[index].hidden_reason = Some(hidden_reason);
            }
        }
    }
}

fn match_glyph(glyph: &Glyph, view: Affine, image: &RgbImage) -> GlyphMatch {
    let image_rect = Rect::new(0.0, 0.0, image.width().into(), image.height().into());
    let glyph_rect =
        view.transform_rect_bbox(glyph.bbox).inflate(1.0, 1.0).expand().intersect(image_rect);
    let (width, height) = (glyph_rect.width() as usize, glyph_rect.height() as usize);
    if width < 2 || height < 2 {
        return GlyphMatch::Blank;
    }
    let transform = Affine::translate(-glyph_rect.origin().to_vec2()) * view * glyph.transform;
    let mut mask = rasterize_outline(&glyph.shape.outline, transform, width, height);
    let pixels: Vec<[f64; 3]> = (0..width * height)
        .map(|index| {
            (
                glyph_rect.x0 as u32 + (index % width) as u32,
                glyph_rect.y0 as u32 + (index / width) as u32,
            )
        })
        .map(|(x, y)| image.get_pixel(x, y).0.map(f64::from))
        .collect();
    let fill_result = correlate_mask(&mask, &pixels);
    if fill_result == GlyphMatch::Match || !glyph.is_stroked {
        return fill_result;
    }
    mask.iter_mut().for_each(|alpha| *alpha = (4.0 * *alpha * (1.0 - *alpha)).sqrt());
    correlate_mask(&mask, &pixels)
}

/// Fits `pixels` to a model with one color under `mask` and another around it.
fn correlate_mask(mask: &[f32], pixels: &[[f64; 3]]) -> GlyphMatch {
    let pixel_count = mask.len() as f64;
    let mean_alpha = mask.iter().map(|&alpha| f64::from(alpha)).sum::<f64>() / pixel_count;
    let mean = [0, 1, 2]
        .map(|channel| pixels.iter().map(|pixel| pixel[channel]).sum::<f64>() / pixel_count);
    let (mut mask_variance, mut variance, mut covariance) = (1e-9, [1e-9; 3], [0.0; 3]);
    for (&alpha, pixel) in mask.iter().zip(pixels) {
        let alpha = f64::from(alpha) - mean_alpha;
        mask_variance += alpha * alpha;
        for channel in 0..3 {
            variance[channel] += (pixel[channel] - mean[channel]).powi(2);
            covariance[channel] += alpha * (pixel[channel] - mean[channel]);
        }
    }
    let difference = measure_contrast(covariance.map(|channel| channel / mask_variance), [0.0; 3]);
    let explained_variance =
        covariance.iter().map(|channel| channel * channel).sum::<f64>() / mask_variance;
    let correlation = (explained_variance / variance.iter().sum::<f64>()).sqrt();
    match () {
        _ if difference < MIN_CONTRAST => GlyphMatch::Blank,
        _ if correlation < MIN_CORRELATION => GlyphMatch::Mismatch,
        _ => GlyphMatch::Match,
    }
}
