//! Reads one element's declared values.

use super::cascade::DeclaredValues;
use super::property::UNKNOWN_PROPERTY;
use super::value::{BLACK, RelativeUnits, parse_color, split_components, split_function};

/// The hidden-text reason that is reported when styles may or may not hide the text.
pub const REASON_UNCERTAIN: &str = "unjudged";

/// Text blurred by this many pixels has no sharp strokes.
const ILLEGIBLE_BLUR_PX: f32 = 2.0;
/// A thicker decoration or stroke covers the letters.
const MAX_LINE_THICKNESS_EM: f32 = 0.3;

/// `Err` holds the reason why text is withheld.
pub type VisibilityResult<T = ()> = Result<T, &'static str>;

/// One element's declared values.
pub struct DeclaredStyle<'a> {
    pub declared: &'a DeclaredValues,
    pub units: RelativeUnits,
}

impl DeclaredStyle<'_> {
    /// Returns the value of `property`, unless it is one that has no effect.
    pub fn get(&self, property: &str) -> Option<&str> {
        let is_default = |value: &str| {
            matches!(value, "none" | "auto" | "initial" | "inherit" | "unset" | "revert")
        };
        self.declared.get(property).map(|value| &**value).filter(|value| !is_default(value))
    }

    /// Returns the value of an inherited `property`, unless it says to inherit.
    pub fn get_inherited(&self, property: &str) -> Option<&str> {
        let value = self.declared.get(property).map(|value| &**value);
        value.filter(|&value| !matches!(value, "inherit" | "unset" | "revert"))
    }

    pub fn has_keyword(&self, property: &str, keywords: &[&str]) -> bool {
        self.declared
            .get(property)
            .is_some_and(|value| value.split(' ').any(|word| keywords.contains(&word)))
    }

    pub fn get_length(&self, property: &str, percent_base: f32) -> VisibilityResult<Option<f32>> {
        let is_keyword =
            |value: &&str| value.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
        let value = self.get(property).filter(|value| !is_keyword(value));
        value
            .map(|value| self.units.evaluate(value, percent_base).ok_or(REASON_UNCERTAIN))
            .transpose()
    }

    /// Returns the declared `line-height` in pixels.
    pub fn get_line_height(&self) -> VisibilityResult<Option<f32>> {
        let factor = self.get("line-height").and_then(|value| value.parse::<f32>().ok());
        Ok(factor
            .map(|factor| factor * self.units.em)
            .or(self.get_length("line-height", self.units.em)?))
    }

    /// Returns the largest magnitude among the lengths in the value of `property`.
    pub fn get_max_length(&self, property: &str) -> VisibilityResult<f32> {
        let words = split_components(self.get(property).unwrap_or_default());
        words.into_iter().try_fold(0.0_f32, |max, word| {
            match self.units.evaluate(word, self.units.em) {
                Some(length) => Ok(max.max(length.abs())),
                None if word.contains('(')
                    && !word.starts_with("color-mix")
                    && parse_color(word, BLACK).is_none() =>
                {
                    Err(REASON_UNCERTAIN)
                }
                None => Ok(max),
            }
        })
    }

    /// Whether the element clips its content along x (0) or y (1).
    pub fn clips_axis(&self, axis: usize) -> bool {
        let [axis_property, cross_axis_property] =
            [axis, 1 - axis].map(|axis| ["overflow-x", "overflow-y"][axis]);
        let scrolling_keywords = ["hidden", "auto", "scroll", "overlay"];
        self.has_keyword(axis_property, &scrolling_keywords)
            || self.has_keyword(axis_property, &["clip"])
            || self.has_keyword("contain", &["paint", "content", "strict"])
            || self.has_keyword("content-visibility", &["auto"])
            || self.has_keyword(cross_axis_property, &scrolling_keywords)
                && self.get_length(["width", "height"][axis], 100.0) == Ok(Some(0.0))
    }

    /// Returns `Err(REASON_UNCERTAIN)` if the style has a property or value that is not modelled.
    pub fn check_unmodelled(&self) -> VisibilityResult {
        let is_set = |property| self.get(property).is_some_and(|value| value != "normal");
        let has_function = |property| self.get(property).is_some_and(|value| value.contains('('));
        let max_thickness = MAX_LINE_THICKNESS_EM * self.units.em;
        let is_unmodelled = [UNKNOWN_PROPERTY, "mask-image", "text-security", "border-shape"]
            .into_iter()
            .any(is_set)
            || [
                "display",
                "visibility",
                "content-visibility",
                "position",
                "overflow-x",
                "overflow-y",
                "contain",
            ]
            .into_iter()
            .any(has_function)
            || self.get("content").is_some_and(|value| value.contains('('))
            || is_set("mix-blend-mode") && !self.has_keyword("mix-blend-mode", &["multiply"])
            || self.get_length("font-size-adjust", 1.0)?.is_some_and(|ratio| ratio < 0.4)
            || self.get_max_length("text-decoration-thickness")? > max_thickness
            || self.get_max_length("text-stroke-width")? > max_thickness
            || self
                .get_length("outline-offset", 0.0)?
                .is_some_and(|offset| offset < -max_thickness)
            || self.get("z-index").is_some_and(|index| index.starts_with('-'));
        if is_unmodelled { Err(REASON_UNCERTAIN) } else { Ok(()) }
    }

    /// Returns the factor by which `filter` reduces contrast.
    pub fn evaluate_filter(&self) -> VisibilityResult<f32> {
        let value = self
            .get("filter")
            .filter(|value| !value.starts_with("progid") && !value.starts_with("alpha("));
        split_components(value.unwrap_or_default()).into_iter().try_fold(
            1.0,
            |factor, component| {
                let Some((name, arguments)) = split_function(component) else { return Ok(factor) };
                let amount = arguments
                    .first()
                    .map_or(Some(1.0), |argument| self.units.evaluate(argument, 1.0));
                match (name, amount) {
                    ("drop-shadow" | "grayscale" | "sepia" | "saturate" | "hue-rotate", _) => {
                        Ok(factor)
                    }
                    ("blur", Some(radius)) if radius >= ILLEGIBLE_BLUR_PX => Err("blur"),
                    ("blur", Some(_)) => Ok(factor),
                    ("opacity" | "contrast", Some(amount)) if amount <= 1.5 => {
                        Ok(factor * amount.min(1.0))
                    }
                    ("brightness", Some(amount @ 0.0..=1.2)) => Ok(factor * amount.min(1.0)),
                    ("invert", Some(amount)) => Ok(factor * (1.0 - 2.0 * amount.min(1.0)).abs()),
                    _ => Err(REASON_UNCERTAIN),
                }
            },
        )
    }
}
