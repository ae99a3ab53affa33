//! Measures the contrast between two colors of a PDF page.

use crate::document::pdf::glyph::Rgb;

/// Text with less contrast, out of 255, is illegible.
pub const MIN_CONTRAST: f64 = 22.0;

/// Weights luminance above hue, which the eye resolves far less well.
pub fn measure_contrast(a: Rgb, b: Rgb) -> f64 {
    let [r, g, b] = [0, 1, 2].map(|channel| a[channel] - b[channel]);
    (0.299 * r + 0.587 * g + 0.114 * b).abs().max(r.abs().max(g.abs()).max(b.abs()) / 4.0)
}
