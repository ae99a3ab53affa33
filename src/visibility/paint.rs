//! Interval arithmetic for colors that are known only within bounds, and their compositing.

use super::css;
use crate::model::color::measure_contrast;

/// A lower and an upper bound for each RGB channel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ColorRange {
    min: [f32; 3],
    max: [f32; 3],
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PaintRange {
    pub colors: ColorRange,
    /// The bounds of its alpha.
    pub min_alpha: f32,
    pub max_alpha: f32,
}

impl ColorRange {
    pub const WHITE: Self = Self::from_color([255.0; 3]);

    pub const fn from_color(color: [f32; 3]) -> Self {
        Self { min: color, max: color }
    }

    /// Returns the minimum contrast between any color in `self` and any in `other`.
    pub fn measure_min_contrast(&self, other: &Self) -> f32 {
        let gap = |channel: usize| {
            (self.min[channel] - other.max[channel])
                .max(other.min[channel] - self.max[channel])
                .max(0.0)
        };
        measure_contrast([0, 1, 2].map(gap))
    }

    pub fn composite_below(&self, paint: &PaintRange) -> Self {
        let blend = |top: f32, bottom: f32| {
            [paint.min_alpha, paint.max_alpha].map(|alpha| alpha * top + (1.0 - alpha) * bottom)
        };
        let min_color = [0, 1, 2]
            .map(|channel| blend(paint.colors.min[channel], self.min[channel]))
            .map(|[a, b]| a.min(b));
        let max_color = [0, 1, 2]
            .map(|channel| blend(paint.colors.max[channel], self.max[channel]))
            .map(|[a, b]| a.max(b));
        Self { min: min_color, max: max_color }
    }
}

impl PaintRange {
    /// An image, or other content that may have any color and alpha.
    pub const UNKNOWN: Self = Self {
        colors: ColorRange { min: [0.0; 3], max: [255.0; 3] },
        min_alpha: 0.0,
        max_alpha: 1.0,
    };
    pub const TRANSPARENT: Self = Self::solid([0.0; 3], 0.0);

    pub const fn solid(color: [f32; 3], alpha: f32) -> Self {
        Self { colors: ColorRange::from_color(color), min_alpha: alpha, max_alpha: alpha }
    }

    pub fn from_css_color(value: &str) -> Self {
        css::parse_color(value).map_or(Self::UNKNOWN, |(color, alpha)| Self::solid(color, alpha))
    }

    /// Parses one layer of `background-image`. A gradient is bounded by its color stops.
    pub fn from_css_image(value: &str) -> Self {
        let gradient = css::parse_function(value).filter(|(name, _)| name.ends_with("-gradient"));
        let Some((_, stops)) =
            gradient.filter(|(_, stops)| !stops.contains(" hue") && !stops.contains("hsl"))
        else {
            return if value == "none" { Self::TRANSPARENT } else { Self::UNKNOWN };
        };
        let tokens =
            css::split_top_level(stops, ',').flat_map(|stop| css::split_top_level(stop, ' '));
        let color_tokens = tokens.filter(|token| token.contains('(') && !token.starts_with("calc"));
        let (visible_stops, transparent_stops): (Vec<_>, Vec<_>) =
            color_tokens.map(Self::from_css_color).partition(|stop| stop.max_alpha > 0.0);
        let paint = visible_stops.into_iter().reduce(Self::union).unwrap_or(Self::TRANSPARENT);
        if transparent_stops.is_empty() { paint } else { paint.with_partial_coverage() }
    }

    /// Returns this paint with `min_alpha` 0, for a layer that may not cover its whole area.
    pub fn with_partial_coverage(self) -> Self {
        Self { min_alpha: 0.0, ..self }
    }

    fn union(self, other: Self) -> Self {
        let colors = ColorRange {
            min: [0, 1, 2].map(|channel| self.colors.min[channel].min(other.colors.min[channel])),
            max: [0, 1, 2].map(|channel| self.colors.max[channel].max(other.colors.max[channel])),
        };
        Self {
            colors,
            min_alpha: self.min_alpha.min(other.min_alpha),
            max_alpha: self.max_alpha.max(other.max_alpha),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contrast_is_minimum_over_color_ranges() {
        let contrast_on = |image: &str, text_color: &str| {
            ColorRange::WHITE
                .composite_below(&PaintRange::from_css_image(image))
                .measure_min_contrast(&PaintRange::from_css_color(text_color).colors)
                .round()
        };
        let pale = "linear-gradient(90deg, rgb(200, 200, 200) 10%, rgba(0, 0, 0, 0))";
        assert_eq!(contrast_on("none", "rgb(0, 0, 0)"), 255.0);
        assert_eq!(contrast_on("none", "oklch(1 0 0)"), 0.0);
        assert_eq!(contrast_on("none", "color(srgb 0.8 0.8 0.8 / 0.5)"), 51.0);
        assert_eq!(contrast_on(pale, "rgb(0, 0, 0)"), 200.0);
        assert_eq!(contrast_on(pale, "rgb(220, 220, 220)"), 0.0);
        assert_eq!(contrast_on("url(\"a.png\")", "rgb(0, 0, 0)"), 0.0);
        assert_eq!(contrast_on("none", "color(--own 0 0 0)"), 0.0);
    }
}
