//! Color arithmetic that the browser's and the static HTML visibility checks share.

/// Returns the perceived contrast, from 0 to 255, for the given per-channel differences.
pub fn measure_contrast([red, green, blue]: [f32; 3]) -> f32 {
    (0.3 * red * red + 0.59 * green * green + 0.11 * blue * blue).sqrt()
}
