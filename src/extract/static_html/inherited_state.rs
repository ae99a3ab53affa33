//! Tracks inherited style state, and decides without layout whether it hides text.

use super::cascade::{DeclaredValues, EXTERNAL_COLOR};
use super::geometry::{EstimatedGeometry, LineCounter};
use super::property::FONT_SIZES;
use super::style::{DeclaredStyle, REASON_UNCERTAIN, VisibilityResult};
use super::value::{
    BLACK, RelativeUnits, RgbaColor, WHITE, blend_colors, parse_color, split_components,
    split_function,
};
use super::variables::VariableScope;

/// The same thresholds as for a rendered page: a font size in pixels, and a contrast out of 255.
const MIN_FONT_SIZE_PX: f32 = 5.9;
const MIN_CONTRAST: f32 = 22.0;
/// Chromium draws text at no less than this many pixels if no absolute length set its size.
const MIN_LOGICAL_FONT_SIZE: f32 = 6.0;
/// Other browsers have no such minimum, so one relative step below this factor counts as hiding.
const MIN_RELATIVE_FONT_FACTOR: f32 = 0.5;
/// With less spacing than these, letters, words or lines overlap.
const MIN_LETTER_SPACING_EM: f32 = -0.2;
const MIN_WORD_SPACING_EM: f32 = -1.0;
const MIN_LINE_HEIGHT_EM: f32 = 0.5;

const DARK_CANVAS: RgbaColor = [18.0, 18.0, 18.0, 1.0];

/// The state that an element's text and descendants inherit.
#[derive(Clone, Copy, PartialEq)]
pub struct InheritedState {
    pub variable_scope: VariableScope,
    pub geometry: EstimatedGeometry,
    pub units: RelativeUnits,
    has_logical_font_size: bool,
    is_invisible: bool,
    is_dark_scheme: bool,
    has_overlapping_letters: bool,
    has_overlapping_words: bool,
    has_overlapping_lines: bool,
    opacity: f32,
    /// Colors are `None` where a missing style sheet or an image determines them.
    color: Option<RgbaColor>,
    /// Replaces `color` in HTML text, if it is set.
    text_fill: Option<RgbaColor>,
    background: Option<RgbaColor>,
    /// The color that may be behind the text where `background` does not cover it.
    alternative_background: Option<RgbaColor>,
    is_svg_text: bool,
    svg_fill: Option<RgbaColor>,
    svg_fill_opacity: f32,
    has_svg_stroke: bool,
}

impl InheritedState {
    /// A missing style sheet may set any colors, so the defaults apply only if none is missing.
    pub fn for_root(has_missing_sheets: bool) -> Self {
        Self {
            variable_scope: None,
            geometry: EstimatedGeometry::ROOT,
            units: RelativeUnits::DEFAULT,
            has_logical_font_size: true,
            is_invisible: false,
            is_dark_scheme: false,
            has_overlapping_letters: false,
            has_overlapping_words: false,
            has_overlapping_lines: false,
            opacity: 1.0,
            color: (!has_missing_sheets).then_some(BLACK),
            text_fill: None,
            background: (!has_missing_sheets).then_some(WHITE),
            alternative_background: None,
            is_svg_text: false,
            svg_fill: None,
            svg_fill_opacity: 1.0,
            has_svg_stroke: false,
        }
    }

    /// Returns the state inside a `tag` element, or the reason why its whole subtree is hidden.
    pub fn apply_style(
        mut self,
        declared: &DeclaredValues,
        tag: &str,
        line_counter: &LineCounter,
    ) -> VisibilityResult<Self> {
        let mut style = DeclaredStyle { declared, units: self.units };
        if style.has_keyword("display", &["none", "table-column", "table-column-group"])
            || style.has_keyword("content-visibility", &["hidden"])
        {
            return Err("display");
        }
        if let Some(size) = style.get_inherited("font-size") {
            self.has_logical_font_size = self.is_logical_font_size(size);
            let size = FONT_SIZES
                .iter()
                .find(|(keyword, _)| *keyword == size)
                .map_or(size, |(_, length)| length);
            self.units.em =
                self.units.evaluate(size, self.units.em).ok_or(REASON_UNCERTAIN)?.max(0.0);
        }
        if tag == "html" {
            self.units.rem = self.units.em;
        }
        style.units = self.units;
        self.opacity *= style.get_length("opacity", 1.0)?.unwrap_or(1.0).clamp(0.0, 1.0)
            * style.evaluate_filter()?;
        if 255.0 * self.opacity < MIN_CONTRAST {
            return Err("opacity");
        }
        self.geometry.apply_style(&style, line_counter)?;
        style.check_unmodelled()?;
        if let Some(visibility) = style.get_inherited("visibility") {
            self.is_invisible = matches!(visibility, "hidden" | "collapse");
        }
        self.apply_spacing(&style)?;
        self.apply_colors(&style, tag)?;
        self.apply_background(&style, tag)?;
        Ok(self)
    }

    /// Whether `font-size: value` derives from a keyword, so that [`MIN_LOGICAL_FONT_SIZE`] applies.
    fn is_logical_font_size(&self, value: &str) -> bool {
        let parse_number = |unit| value.strip_suffix(unit)?.parse::<f32>().ok();
        match parse_number("em").or(parse_number("%").map(|percent| percent / 100.0)) {
            Some(factor) => self.has_logical_font_size && factor >= MIN_RELATIVE_FONT_FACTOR,
            None if matches!(value, "smaller" | "larger") => self.has_logical_font_size,
            None => FONT_SIZES.iter().any(|(keyword, _)| *keyword == value),
        }
    }

    fn apply_spacing(&mut self, style: &DeclaredStyle) -> VisibilityResult {
        let em = self.units.em;
        for (is_overlapping, property, min) in [
            (&mut self.has_overlapping_letters, "letter-spacing", MIN_LETTER_SPACING_EM),
            (&mut self.has_overlapping_words, "word-spacing", MIN_WORD_SPACING_EM),
            (&mut self.has_overlapping_lines, "line-height", MIN_LINE_HEIGHT_EM),
        ] {
            if style.get_inherited(property).is_some() {
                let length = if property == "line-height" {
                    style.get_line_height()?
                } else {
                    style.get_length(property, em)?
                };
                *is_overlapping = length.is_some_and(|length| length < min * em);
            }
        }
        Ok(())
    }

    /// Returns `None` for a color that a missing style sheet decides.
    fn evaluate_color(&self, value: &str) -> VisibilityResult<Option<RgbaColor>> {
        match value {
            EXTERNAL_COLOR => Ok(None),
            "currentcolor" => Ok(self.color),
            "initial" | "canvastext" => Ok(Some(if self.is_dark_scheme { WHITE } else { BLACK })),
            "canvas" if self.is_dark_scheme => Ok(Some(DARK_CANVAS)),
            _ if let Some(("light-dark", colors)) = split_function(value) => self.evaluate_color(
                colors.get(usize::from(self.is_dark_scheme)).ok_or(REASON_UNCERTAIN)?,
            ),
            _ => (parse_color(value, self.color.unwrap_or(BLACK))
                .or_else(|| parse_color(&format!("#{value}"), BLACK)))
            .map(Some)
            .ok_or(REASON_UNCERTAIN),
        }
    }

    fn apply_colors(&mut self, style: &DeclaredStyle, tag: &str) -> VisibilityResult {
        if style.get_inherited("color-scheme").is_some() {
            self.is_dark_scheme = style.has_keyword("color-scheme", &["dark"])
                && !style.has_keyword("color-scheme", &["light"]);
        }
        if tag == "html" && self.is_dark_scheme {
            (self.color, self.background) =
                (self.color.and(Some(WHITE)), self.background.and(Some(DARK_CANVAS)));
        }
        if let Some(value) = style.get_inherited("color") {
            self.color = self.evaluate_color(value)?;
        }
        if let Some(value) = style.get_inherited("text-fill-color") {
            let is_default = matches!(value, "currentcolor" | "initial");
            self.text_fill = self.evaluate_color(value)?.filter(|_| !is_default);
        }
        self.is_svg_text |= tag == "text";
        if let Some(value) = style.get_inherited("fill") {
            let value = if value == "none" { "transparent" } else { value };
            self.svg_fill = self.evaluate_color(value).unwrap_or(Some([0.0; 4]));
        }
        self.svg_fill_opacity =
            style.get_length("fill-opacity", 1.0)?.unwrap_or(self.svg_fill_opacity);
        if let Some(value) = style.get_inherited("stroke") {
            self.has_svg_stroke = self
                .evaluate_color(value)
                .is_ok_and(|color| self.measure_contrast(color) >= MIN_CONTRAST);
        }
        Ok(())
    }

    fn paint_background(&mut self, color: Option<RgbaColor>) {
        self.background = match color {
            Some(opaque @ [.., 1.0]) => Some(opaque),
            _ => color.zip(self.background).map(|(top, bottom)| blend_colors(top, bottom)),
        };
    }

    fn apply_background(&mut self, style: &DeclaredStyle, tag: &str) -> VisibilityResult {
        let mut layers = Vec::new();
        if let Some(value) = style.get("background-color") {
            layers.push(self.evaluate_color(value)?);
        }
        for component in
            split_components(style.get("background-image").unwrap_or_default()).into_iter().rev()
        {
            match split_function(component) {
                Some((name, arguments)) if name.ends_with("gradient") => {
                    layers.push(self.find_uniform_color(&arguments)?)
                }
                Some((name, _)) if name == "url" || name.ends_with("image-set") => {
                    layers.push(None)
                }
                Some(("unknown", _)) => return Err(REASON_UNCERTAIN),
                _ => {}
            }
        }
        if style.has_keyword("box-shadow", &["inset"])
            && style.get_max_length("box-shadow")? >= 2.0 * self.units.em
        {
            let shadow = split_components(style.get("box-shadow").unwrap_or_default());
            layers.push(self.find_uniform_color(&shadow)?);
        }
        if !style.has_keyword("background-clip", &["text"]) {
            let parent_background = self.background;
            // An element without a box, or an invisible one, paints nothing.
            layers.retain(|_| !self.is_invisible && !style.has_keyword("display", &["contents"]));
            layers.into_iter().for_each(|layer| self.paint_background(layer));
            let is_sized = style.get("background-size").is_some()
                || style.has_keyword("background-image", &["/"]);
            let is_thin = |size| {
                style
                    .get_length(size, 100.0)
                    .is_ok_and(|size| size.is_some_and(|size| size < MIN_FONT_SIZE_PX))
            };
            if self.background.is_some() && self.background != parent_background {
                let is_partial = is_sized && style.get("background-image").is_some()
                    || is_thin("width")
                    || is_thin("height");
                self.alternative_background = parent_background.filter(|_| is_partial);
            } else if tag != "html"
                && style.get("filter").is_some_and(|filter| filter.contains("invert("))
            {
                // Inverted text has the contrast that it would have with the inverted background.
                self.alternative_background = parent_background
                    .map(|[red, green, blue, _]| [255.0 - red, 255.0 - green, 255.0 - blue, 1.0]);
            }
        } else if let Some(&layer) = layers.last()
            && self.text_fill.or(self.color).is_some_and(|color| color[3] < 1.0)
        {
            // The background shows through transparent text, as in gradient lettering.
            (self.color, self.text_fill) = (layer, None);
        }
        Ok(())
    }

    /// Returns the color of a gradient or shadow whose colors in `words` are all similar.
    fn find_uniform_color(&self, words: &[&str]) -> VisibilityResult<Option<RgbaColor>> {
        let current_color = self.color.unwrap_or(BLACK);
        let colors: Vec<RgbaColor> =
            words.iter().filter_map(|word| parse_color(word, current_color)).collect();
        let first_color = *colors.first().ok_or(REASON_UNCERTAIN)?;
        let blend_with_background = |color| blend_colors(color, self.background.unwrap_or(WHITE));
        let is_similar = |&color: &RgbaColor| {
            measure_difference(blend_with_background(color), blend_with_background(first_color))
                < MIN_CONTRAST
        };
        Ok(colors.iter().all(is_similar).then_some(first_color))
    }

    /// Returns the contrast of `color` with the background, or its upper bound if either is
    /// unknown.
    fn measure_contrast(&self, color: Option<RgbaColor>) -> f32 {
        let difference =
            color.zip(self.background).map_or(255.0, |(a, b)| measure_difference(a, b));
        difference * color.map_or(1.0, |color| color[3]) * self.opacity
    }

    /// Checks the visibility of the text that was just added to `line_counter`.
    pub fn check_text(
        &self,
        line_counter: &LineCounter,
        may_have_several_lines: bool,
    ) -> VisibilityResult {
        let contrast = match self.is_svg_text {
            true if self.has_svg_stroke => MIN_CONTRAST,
            // White SVG text is usually drawn over a shape, which is not modelled.
            true if self.svg_fill == Some(WHITE) && self.background == Some(WHITE) => {
                return Err(REASON_UNCERTAIN);
            }
            true => self.measure_contrast(self.svg_fill) * self.svg_fill_opacity,
            false => self.measure_contrast(self.text_fill.or(self.color)),
        };
        let min_font_size = if self.has_logical_font_size { MIN_LOGICAL_FONT_SIZE } else { 0.0 };
        if self.is_invisible {
            Err("visibility")
        } else if self.units.em.max(min_font_size) * self.geometry.scale < MIN_FONT_SIZE_PX
            || self.has_overlapping_letters
        {
            Err("tiny")
        } else if contrast < MIN_CONTRAST {
            Err("contrast")
        } else if self.has_overlapping_words
            || self.has_overlapping_lines
                && (may_have_several_lines || self.geometry.is_overflowing(line_counter))
            || (self.text_fill.or(self.color).zip(self.alternative_background))
                .is_some_and(|(a, b)| measure_difference(a, b) < MIN_CONTRAST)
        {
            Err(REASON_UNCERTAIN)
        } else {
            self.geometry.check_text(line_counter)
        }
    }
}

fn measure_difference(a: RgbaColor, b: RgbaColor) -> f32 {
    crate::model::color::measure_contrast([0, 1, 2].map(|index| a[index] - b[index]))
}
