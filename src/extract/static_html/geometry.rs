//! Estimates, without layout, where an element's text is drawn and at what scale.

use super::style::{DeclaredStyle, REASON_UNCERTAIN, VisibilityResult};
use super::value::{RelativeUnits, VIEWPORT_SIZE_PX, split_components, split_function};

/// An offset of this many pixels moves an element out of any viewport.
const OFFSCREEN_OFFSET_PX: f32 = 999.0;
/// A smaller negative offset, along x and y, is treated as an adjustment within the page.
const UNCERTAIN_OFFSET_PX: [f32; 2] = [120.0, 200.0];
/// Text this far to the right of the viewport counts as offscreen.
const MAX_SCROLL_DISTANCE_PX: f32 = 2000.0;
/// The size that is assumed for an element where a percentage refers to it.
const ASSUMED_SIZE_PX: f32 = 300.0;
/// A box smaller than this shows no legible text.
const MIN_BOX_SIZE_PX: f32 = 6.0;
/// A taller clipping box is treated as a page container, not as a way to hide text.
const MAX_CLIP_HEIGHT_PX: f32 = 400.0;
/// The minimum average width of a character, and the minimum height of a line, in em.
const MIN_CHARACTER_WIDTH_EM: f32 = 0.4;
const ESTIMATED_LINE_HEIGHT_EM: f32 = 1.1;

#[derive(Clone, Copy, PartialEq)]
pub struct EstimatedGeometry {
    /// The smallest factor by which transforms and zoom scale text in any direction.
    pub scale: f32,
    /// How far styles move text from where it would flow, along x and y.
    offset: [f32; 2],
    /// The start and end of what the nearest clipping boxes show, along x and y.
    clip: [[f32; 2]; 2],
    /// The upper bound of the size that a percentage width or height refers to.
    container_size: [f32; 2],
    /// The space that `line-height` adds above a line.
    leading: f32,
    has_positioned_ancestor: bool,
    is_single_line: bool,
}

/// A lower bound on the total height of the lines so far.
#[derive(Default)]
pub struct LineCounter {
    /// The top of the current line.
    top: f32,
    /// The width and font size of the text on the current line.
    width: f32,
    font_size: f32,
}

impl LineCounter {
    /// Ends the current line, if it has text, and leaves `margin` em below it.
    pub fn break_line(&mut self, margin: f32) {
        *self = Self {
            top: self.top + (ESTIMATED_LINE_HEIGHT_EM + margin) * self.font_size,
            ..Self::default()
        };
    }

    pub fn add_text(&mut self, text: &str, font_size: f32, geometry: &EstimatedGeometry) {
        let character_count: usize =
            text.split_whitespace().map(|word| word.chars().count() + 1).sum();
        self.width += MIN_CHARACTER_WIDTH_EM * font_size * character_count as f32;
        self.font_size = font_size;
        let line_width =
            (geometry.clip[0][1] - geometry.clip[0][0]).clamp(MIN_BOX_SIZE_PX, VIEWPORT_SIZE_PX[0]);
        if !geometry.is_single_line {
            self.top += (self.width / line_width).floor() * ESTIMATED_LINE_HEIGHT_EM * font_size;
            self.width %= line_width;
        }
    }
}

impl EstimatedGeometry {
    const UNCLIPPED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

    pub const ROOT: Self = Self {
        scale: 1.0,
        offset: [0.0; 2],
        clip: [Self::UNCLIPPED; 2],
        container_size: VIEWPORT_SIZE_PX,
        leading: 0.0,
        has_positioned_ancestor: false,
        is_single_line: false,
    };

    pub fn apply_style(
        &mut self,
        style: &DeclaredStyle,
        line_counter: &LineCounter,
    ) -> VisibilityResult {
        self.apply_offsets(style)?;
        self.apply_transforms(style)?;
        if let Some(line_height) = style.get_line_height()? {
            self.leading = (line_height - style.units.em).max(0.0) / 2.0;
        }
        self.apply_clipping(style, line_counter)?;
        for (axis, [size, tracks]) in
            [["width", "grid-template-columns"], ["height", "grid-template-rows"]]
                .into_iter()
                .enumerate()
        {
            let declared = style.get_length(size, self.container_size[axis])?;
            let is_collapsed = matches!(style.get(tracks), Some("0" | "0px" | "0fr"));
            let inherited = if self.container_size[axis] > 0.0 {
                self.container_size[axis]
            } else {
                VIEWPORT_SIZE_PX[axis]
            };
            self.container_size[axis] = if is_collapsed {
                0.0
            } else {
                declared.filter(|&size| size > 0.0).unwrap_or(inherited)
            };
        }
        if let Some(wrapping) = style.get("white-space") {
            self.is_single_line = matches!(wrapping, "nowrap" | "pre");
        }
        for (axis, property) in [(0, "text-indent"), (0, "padding-left"), (1, "padding-top")] {
            let base = (self.clip[0][1] - self.clip[0][0]).min(VIEWPORT_SIZE_PX[0]);
            // The padding of a box is inside it, so that only an ancestor's clip can hide it.
            let distance = style.get_length(property, base)?.unwrap_or(0.0);
            let is_own_padding = property != "text-indent" && style.clips_axis(axis);
            self.offset[axis] += if is_own_padding { 0.0 } else { distance };
        }
        Ok(())
    }

    fn apply_offsets(&mut self, style: &DeclaredStyle) -> VisibilityResult {
        let position = style.get("position").unwrap_or("static");
        let is_page_relative =
            position == "fixed" || position == "absolute" && !self.has_positioned_ancestor;
        self.has_positioned_ancestor |= position != "static";
        if style
            .get_length("margin-right", VIEWPORT_SIZE_PX[0])?
            .is_some_and(|margin| margin <= -OFFSCREEN_OFFSET_PX)
        {
            return Err(REASON_UNCERTAIN);
        }
        for (axis, [start, end, margin]) in
            [["left", "right", "margin-left"], ["top", "bottom", "margin-top"]]
                .into_iter()
                .enumerate()
        {
            // A line of text is much wider than it is high.
            let max_overhang = style.units.em.max(MIN_BOX_SIZE_PX) * [4.0, 1.0][axis];
            let base = if is_page_relative || axis == 0 {
                VIEWPORT_SIZE_PX[axis]
            } else {
                ASSUMED_SIZE_PX
            };
            let inset = match (style.get_length(start, base)?, style.get_length(end, base)?) {
                _ if matches!(position, "static" | "sticky") => None,
                (None, Some(distance))
                    if is_page_relative && distance > VIEWPORT_SIZE_PX[axis] - MIN_BOX_SIZE_PX
                        || position == "fixed" && distance <= -max_overhang =>
                {
                    return Err(REASON_UNCERTAIN);
                }
                (None, Some(distance)) if position != "relative" => {
                    // The far edge of the containing box is at most one viewport away.
                    Some(if distance > 0.0 {
                        (VIEWPORT_SIZE_PX[axis] - distance - MIN_BOX_SIZE_PX).min(0.0)
                    } else if is_page_relative {
                        VIEWPORT_SIZE_PX[axis] - ASSUMED_SIZE_PX / 2.0 - distance
                    } else {
                        -distance
                    })
                }
                (start, end) => start.or(end.map(|distance| -distance)),
            };
            if let Some(inset) = inset.filter(|_| is_page_relative) {
                self.offset[axis] = 0.0;
                if position == "fixed" {
                    self.clip[axis] = [f32::NEG_INFINITY, f32::INFINITY];
                    if inset >= VIEWPORT_SIZE_PX[axis] {
                        return Err("offscreen");
                    }
                }
                if inset <= -max_overhang {
                    return Err(if inset <= -OFFSCREEN_OFFSET_PX {
                        "offscreen"
                    } else {
                        REASON_UNCERTAIN
                    });
                }
            }
            // Float layouts pull a column into view with `margin-left: -100%`.
            if style.has_keyword(margin, &["-100%"]) {
                return Err(REASON_UNCERTAIN);
            }
            self.offset[axis] += inset.unwrap_or(0.0)
                + style.get_length(margin, VIEWPORT_SIZE_PX[0])?.unwrap_or(0.0);
        }
        Ok(())
    }

    fn apply_transforms(&mut self, style: &DeclaredStyle) -> VisibilityResult {
        let original_scale = self.scale;
        self.scale *= style.get_length("zoom", 1.0)?.filter(|&zoom| zoom > 0.0).unwrap_or(1.0);
        let properties = ["translate", "rotate", "scale"].into_iter();
        let individual =
            properties.filter_map(|name| Some((name, split_components(style.get(name)?))));
        let mut functions: Vec<_> = individual.collect();
        for component in split_components(style.get("transform").unwrap_or_default()) {
            functions.push(split_function(component).ok_or(REASON_UNCERTAIN)?);
        }
        let (mut magnification, mut is_moved_by_origin) = (1.0_f32, false);
        for (name, arguments) in functions {
            let base = if name.starts_with("scale") { 1.0 } else { ASSUMED_SIZE_PX };
            let numbers = arguments.iter().map(|argument| style.units.evaluate(argument, base));
            let numbers: Vec<f32> = numbers.collect::<Option<_>>().ok_or(REASON_UNCERTAIN)?;
            let ([dx, dy], factors) = match (name, &numbers[..]) {
                ("translate" | "translatex", &[x]) => ([x, 0.0], [1.0; 2]),
                ("translatey", &[y]) => ([0.0, y], [1.0; 2]),
                ("translate" | "translate3d", &[x, y] | &[x, y, 0.0]) => ([x, y], [1.0; 2]),
                ("translatez" | "rotatex" | "rotatey", &[0.0]) | ("rotate" | "rotatez", [_]) => {
                    ([0.0; 2], [1.0; 2])
                }
                ("scale", &[factor]) => ([0.0; 2], [factor; 2]),
                ("scale" | "scale3d", &[x, y] | &[x, y, 1.0]) => ([0.0; 2], [x, y]),
                ("scalex" | "scaley", &[factor]) => ([0.0; 2], [factor, 1.0]),
                ("skew" | "skewx" | "skewy", &[angle]) if angle.abs() <= 45.0 => {
                    ([0.0; 2], [1.0; 2])
                }
                ("matrix", &[x, 0.0, 0.0, y, dx, dy]) => ([dx, dy], [x, y]),
                _ => return Err(REASON_UNCERTAIN),
            };
            // After a rotation or a reflection, the direction of a translation is not tracked.
            if is_moved_by_origin
                && magnification * dx.abs().max(dy.abs()) >= UNCERTAIN_OFFSET_PX[1]
            {
                return Err(REASON_UNCERTAIN);
            }
            self.offset =
                [self.offset[0] + magnification * dx, self.offset[1] + magnification * dy];
            let [x, y] = factors.map(f32::abs);
            self.scale *= x.min(y);
            magnification *= x.max(y);
            if name.starts_with("rotate")
                && numbers[0].abs() > 45.0
                && style.get("transform-origin").is_some()
            {
                return Err(REASON_UNCERTAIN);
            }
            is_moved_by_origin |= !name.starts_with("translate");
        }
        let has_remote_origin = style.get_max_length("transform-origin")? >= 2.0 * ASSUMED_SIZE_PX;
        let is_magnified = magnification > 4.0 && self.scale >= original_scale;
        if is_moved_by_origin && (has_remote_origin || is_magnified) {
            Err(REASON_UNCERTAIN)
        } else {
            Ok(())
        }
    }

    /// Returns the maximum visible size of a clipping box along `axis`: x (0) or y (1).
    fn estimate_box_size(&self, style: &DeclaredStyle, axis: usize) -> VisibilityResult<f32> {
        let [size, max_size, padding] =
            [["width", "max-width", "padding-left"], ["height", "max-height", "padding-top"]][axis];
        let base = self.container_size[axis];
        let declared = style.get_length(size, base)?;
        let mut limits = vec![declared, style.get_length(max_size, base)?];
        if declared.is_none() {
            let containment: &[&str] = [&["inline-size"][..], &["size", "strict"]][axis];
            let is_contained = style.has_keyword("contain", containment)
                || axis == 1 && style.has_keyword("container-type", &["size"]);
            limits.push((base == 0.0 || is_contained).then_some(0.0));
        }
        if axis == 1 {
            let line_height =
                style.get_line_height()?.unwrap_or(ESTIMATED_LINE_HEIGHT_EM * style.units.em);
            limits.push(style.get_length("line-clamp", 0.0)?.map(|count| count * line_height));
            let ratio = style
                .get("aspect-ratio")
                .and_then(|ratio| style.units.evaluate(&format!("calc({ratio})"), 0.0));
            limits.push(
                ratio
                    .filter(|&ratio| ratio > 0.0 && declared.is_none())
                    .map(|ratio| VIEWPORT_SIZE_PX[0] / ratio),
            );
            // A box whose font is as small as its lines only resets both for its children.
            if declared.is_none()
                && line_height < MIN_BOX_SIZE_PX
                && style.units.em >= MIN_BOX_SIZE_PX
            {
                return Err(REASON_UNCERTAIN);
            }
        }
        let mut size = limits.into_iter().flatten().fold(f32::INFINITY, f32::min);
        // Overflow is clipped at the padding edge. Percentages of padding refer to the width.
        let get_padding = |name| style.get_length(name, self.container_size[0]);
        if axis == 1 && size < MIN_BOX_SIZE_PX {
            size += get_padding("padding-bottom")?.unwrap_or(0.0);
            // Positioned descendants can be drawn in the top padding.
            if get_padding(padding)?.is_some_and(|length| length >= MIN_BOX_SIZE_PX) {
                return Err(REASON_UNCERTAIN);
            }
        }
        let is_flex_collapsed = matches!(
            style.get("flex"),
            Some("0" | "0px" | "0 0" | "0 0 0" | "0 0 0px" | "0 1 0" | "0 0 0%")
        );
        if size < MIN_BOX_SIZE_PX {
            Err("clipped")
        } else if is_flex_collapsed
            || size - style.get_length(padding, base)?.unwrap_or(0.0) < MIN_BOX_SIZE_PX
        {
            Err(REASON_UNCERTAIN)
        } else {
            Ok(size)
        }
    }

    /// Whether the current line of `line_counter` is wider than its container.
    pub fn is_overflowing(&self, line_counter: &LineCounter) -> bool {
        line_counter.width > self.container_size[0]
    }

    fn apply_clipping(
        &mut self,
        style: &DeclaredStyle,
        line_counter: &LineCounter,
    ) -> VisibilityResult {
        for (axis, overflow) in ["overflow-x", "overflow-y"].into_iter().enumerate() {
            if !style.clips_axis(axis) {
                continue;
            }
            let size = self.estimate_box_size(style, axis)?;
            let start = self.offset[axis] + [0.0, line_counter.top][axis];
            let is_scrollable = style.has_keyword(overflow, &["auto", "scroll", "overlay"]);
            self.clip[axis] = match axis {
                // Nothing before the start of a box can be scrolled to.
                _ if is_scrollable => [start, f32::INFINITY],
                0 => [start, self.clip[0][1].min(start + size.min(VIEWPORT_SIZE_PX[0]))],
                _ if size <= MAX_CLIP_HEIGHT_PX => [start, self.clip[1][1].min(start + size)],
                _ => self.clip[1],
            };
        }
        let is_absolute = style.has_keyword("position", &["absolute", "fixed"]);
        check_clip_shape(style.get("clip").filter(|_| is_absolute), style.units)?;
        check_clip_shape(style.get("clip-path"), style.units)
    }

    /// Checks the visibility of the text that was just added to `line_counter`.
    pub fn check_text(&self, line_counter: &LineCounter) -> VisibilityResult {
        let [x, y] = self.offset;
        let text_end = x + if self.is_single_line { line_counter.width } else { MIN_BOX_SIZE_PX };
        let baseline = y + self.leading + line_counter.top + 0.8 * line_counter.font_size;
        let [[left, right], [top, bottom]] = self.clip;
        if x.min(y) <= -OFFSCREEN_OFFSET_PX || x >= VIEWPORT_SIZE_PX[0] + MAX_SCROLL_DISTANCE_PX {
            Err("offscreen")
        } else if x <= left.max(0.0) - UNCERTAIN_OFFSET_PX[0]
            || y <= -UNCERTAIN_OFFSET_PX[1]
            || baseline < -2.0 * line_counter.font_size
            || text_end > right
            || !(top..=bottom).contains(&baseline)
        {
            Err(REASON_UNCERTAIN)
        } else {
            Ok(())
        }
    }
}

/// Checks whether a `clip` or `clip-path` value leaves the text visible.
fn check_clip_shape(value: Option<&str>, units: RelativeUnits) -> VisibilityResult {
    let Some(value) = value else { return Ok(()) };
    let (name, arguments) = split_function(value).ok_or(REASON_UNCERTAIN)?;
    if name == "rect" && arguments.iter().all(|&side| side == "auto") {
        return Ok(());
    }
    let sides = arguments.iter().take_while(|&&word| !matches!(word, "round" | "at"));
    let sides = sides.map(|side| units.evaluate(side, ASSUMED_SIZE_PX)).collect::<Option<Vec<_>>>();
    match (name, &sides.ok_or(REASON_UNCERTAIN)?[..]) {
        ("rect", &[top, right, bottom, left])
            if (bottom - top).min(right - left) < MIN_BOX_SIZE_PX =>
        {
            Err("clipped")
        }
        ("circle", &[0.0]) => Err("clipped"),
        ("inset", &[all]) if all >= ASSUMED_SIZE_PX / 2.0 => Err("clipped"),
        ("inset", sides) if sides.iter().all(|&side| side <= 1.0) => Ok(()),
        _ => Err(REASON_UNCERTAIN),
    }
}
