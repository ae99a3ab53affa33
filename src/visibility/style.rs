//! The computed styles that affect visibility.

use std::collections::HashSet;

use super::css;
use super::paint::PaintRange;
use crate::model::tree::DisplayType;

/// The assumed extent of an effect that has no known bound.
const UNBOUNDED_EXTENT_PX: f32 = 10_000.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Static,
    Relative,
    Sticky,
    Absolute,
    Fixed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    Visible,
    Clip,
    Scroll,
}

#[derive(Debug, Clone, Copy)]
pub struct Shadow {
    pub paint: PaintRange,
    pub offset: [f32; 2],
    /// The sum of the blur and spread radii.
    pub extent: f32,
    pub is_inset: bool,
}

#[derive(Debug, Clone)]
pub struct ComputedStyle {
    pub display: DisplayType,
    pub is_visible: bool,
    pub opacity: f32,
    pub position: Position,
    /// Whether `z-index` is negative.
    pub has_negative_z_index: bool,
    pub overflow: [Overflow; 2],
    /// For each axis, whether scrolling starts at the left or the top.
    pub has_default_origin: [bool; 2],
    /// Whether it is the containing block of all descendants, including fixed-position ones.
    pub contains_fixed: bool,
    /// Whether content past its edge may be clipped, or unreachable by scrolling.
    pub has_containment: bool,
    /// Whether it is a table cell, which is clipped if its row or column is collapsed.
    pub is_table_cell: bool,
    /// Whether it is a table row or row group, whose background is painted in its cells.
    pub is_table_row: bool,
    pub has_columns: bool,
    pub is_lazily_rendered: bool,
    pub is_skipped: bool,
    /// The unparsed value of `clip`.
    pub clip: Option<String>,
    /// Whether a clip path, mask, clip margin or corner shape may remove parts of it.
    pub is_masked: bool,
    pub border_radius: String,
    /// The minimum factor by which it scales lengths.
    pub scale: f32,
    /// Whether it is rotated, mirrored, skewed or unevenly scaled, so its bounding box is
    /// imprecise.
    pub is_distorted: bool,
    pub is_3d: bool,
    /// The distance around it within which a filter or blend mode changes colors.
    pub filter_extent: Option<f32>,
    pub has_backdrop_filter: bool,
    /// Background layers, bottom first.
    pub backgrounds: Vec<PaintRange>,
    pub has_background_image: bool,
    pub background_fills_box: bool,
    pub clips_background_to_text: bool,
    pub has_image_content: bool,
    pub shadows: Vec<Shadow>,
    pub border_widths: [f32; 4],
    pub has_border_image: bool,
    /// Offset and width.
    pub outline: Option<(f32, f32)>,
    pub text: TextStyle,
}

#[derive(Debug, Clone)]
pub struct TextStyle {
    pub fill: PaintRange,
    pub font_size: f32,
    pub is_preformatted: bool,
    pub is_vertical: bool,
    /// Whether negative spacing makes letters or words overlap.
    pub has_overlapping_glyphs: bool,
    /// The extent of its stroke or shadow, if it has one.
    pub effect_extent: Option<f32>,
    /// Whether its stroke, shadow or decoration could make it illegible.
    pub has_heavy_effects: bool,
    pub is_reversed: bool,
    /// `face` is the font style and weight; `families` is the `font-family` list.
    pub face: String,
    pub families: String,
}

struct PropertyValues<'a>(&'a [(&'a str, &'a str)]);

impl<'a> PropertyValues<'a> {
    fn get(&self, name: &str) -> &'a str {
        self.0.iter().find(|(property, _)| *property == name).map_or("", |(_, value)| value)
    }

    /// Returns the value of `name`, or `None` if the value has no effect.
    fn get_non_default(&self, name: &str) -> Option<&'a str> {
        Some(self.get(name)).filter(|value| !matches!(*value, "" | "none" | "normal" | "auto"))
    }

    fn contains_any(&self, name: &str, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.get(name).contains(keyword))
    }
}

impl ComputedStyle {
    /// `values` contains property names and values; an absent property is assumed to have no
    /// effect. `missing_images` contains the URLs of the images that did not load.
    pub fn new(values: &[(&str, &str)], missing_images: &HashSet<String>) -> Self {
        let values = PropertyValues(values);
        let (scale, is_distorted) = analyze_transform(&values);
        let text = TextStyle::new(&values);
        let flows_forward = !text.is_vertical
            && !values.contains_any("flex-flow", &["reverse"])
            && !values.contains_any("display", &["-box"]);
        let has_paint_containment = values.contains_any("contain", &["paint", "strict", "content"])
            || values.contains_any("content-visibility", &["auto"]);
        let has_containment = has_paint_containment || values.contains_any("contain", &["layout"]);
        let containing_block_properties =
            ["transform", "rotate", "scale", "filter", "backdrop-filter"];
        let filter = values
            .get_non_default("filter")
            .filter(|filter| !matches!(*filter, "blur(0px)" | "opacity(1)" | "brightness(1)"));
        let has_only = |name, allowed: &[&str]| {
            css::split_top_level(values.get(name), ',').all(|value| allowed.contains(&value))
        };
        let is_tiled = has_only("background-repeat", &["repeat"])
            && has_only("background-size", &["auto", "cover"])
            && has_only("background-origin", &["padding-box", "border-box"]);
        let images = css::split_top_level(values.get("background-image"), ',')
            .filter(|image| !css::parse_url(image).is_some_and(|url| missing_images.contains(url)))
            .map(PaintRange::from_css_image)
            .map(|paint| if is_tiled { paint } else { paint.with_partial_coverage() })
            .collect::<Vec<_>>();
        let color = values.get_non_default("background-color").map(PaintRange::from_css_color);
        let has_columns =
            values.get_non_default("columns").is_some_and(|columns| columns != "auto auto");
        let has_wide_column_rule = has_columns
            && css::parse_lengths(values.get("column-rule-width")).any(|width| width > 8.0);
        let has_unknown_paint = has_wide_column_rule
            || css::split_top_level(values.get("background-blend-mode"), ',')
                .any(|mode| mode != "normal");
        let outline = values.get_non_default("outline").filter(|outline| !outline.contains("none"));
        Self {
            display: match values.get("display") {
                "inline" | "contents" | "ruby" | "ruby-text" => DisplayType::Inline,
                display if display.contains("inline") || display == "math" => {
                    DisplayType::InlineBox
                }
                _ => DisplayType::Block,
            },
            is_visible: !values.contains_any("visibility", &["hidden", "collapse"]),
            opacity: values.get("opacity").parse().unwrap_or(1.0),
            position: match values.get("position") {
                "relative" => Position::Relative,
                "sticky" => Position::Sticky,
                "absolute" => Position::Absolute,
                "fixed" => Position::Fixed,
                _ => Position::Static,
            },
            has_negative_z_index: values.get("z-index").starts_with('-'),
            overflow: ["overflow-x", "overflow-y"].map(|name| match values.get(name) {
                "auto" | "scroll" => Overflow::Scroll,
                "visible" | "" if !has_paint_containment => Overflow::Visible,
                _ => Overflow::Clip,
            }),
            has_default_origin: [flows_forward && values.get("direction") != "rtl", flows_forward],
            contains_fixed: has_containment
                || containing_block_properties
                    .iter()
                    .any(|name| values.get_non_default(name).is_some())
                || values.contains_any(
                    "will-change",
                    &["transform", "translate", "scale", "rotate", "filter"],
                ),
            has_containment,
            has_columns,
            is_table_row: values.contains_any("display", &["table-row", "-group"]),
            is_table_cell: values.get("display") == "table-cell",
            is_lazily_rendered: values.get("content-visibility") == "auto",
            is_skipped: values.get("content-visibility") == "hidden",
            clip: values.get_non_default("clip").map(Into::into),
            is_masked: ["clip-path", "mask-image", "-webkit-mask-box-image-source"]
                .iter()
                .any(|name| values.get_non_default(name).is_some())
                || values.get_non_default("overflow-clip-margin").is_some_and(|margin| {
                    margin != "0px"
                        && values.contains_any("overflow-x", &["clip"])
                            | values.contains_any("overflow-y", &["clip"])
                })
                || values.get_non_default("corner-shape").is_some_and(|shape| {
                    !["round", "squircle", "superellipse(1)", "superellipse(2)"].contains(&shape)
                }),
            border_radius: values
                .get_non_default("border-radius")
                .filter(|radius| *radius != "0px")
                .unwrap_or_default()
                .into(),
            scale,
            is_distorted,
            is_3d: css::split_top_level(values.get("translate"), ' ').count() > 2
                || values.contains_any("transform", &["3d"])
                || values.contains_any("rotate", &[" "]),
            filter_extent: filter
                .map(measure_filter_extent)
                .or(values.get_non_default("mix-blend-mode").map(|_| 0.0))
                .or(values.get_non_default("-webkit-box-reflect").map(|_| UNBOUNDED_EXTENT_PX)),
            has_backdrop_filter: values.get_non_default("backdrop-filter").is_some(),
            backgrounds: color
                .into_iter()
                .chain(images.into_iter().rev())
                .chain(has_unknown_paint.then_some(PaintRange::UNKNOWN))
                .filter(|paint| paint.max_alpha > 0.0)
                .collect(),
            has_background_image: values.get_non_default("background-image").is_some(),
            background_fills_box: !values
                .contains_any("background-clip", &["content", "text", "area"]),
            clips_background_to_text: values.contains_any("background-clip", &["text"]),
            has_image_content: values
                .contains_any("content", &["url(", "gradient(", "image", "paint("]),
            shadows: parse_shadows(values.get_non_default("box-shadow"))
                .filter(|shadow| shadow.paint.max_alpha > 0.0)
                .collect(),
            border_widths: css::parse_sides(values.get("border-width")),
            has_border_image: values.get_non_default("border-image-source").is_some(),
            outline: outline.map(|outline| {
                (
                    css::parse_px(values.get("outline-offset")).unwrap_or(0.0),
                    css::parse_lengths(outline).sum(),
                )
            }),
            text,
        }
    }
}

impl TextStyle {
    fn new(values: &PropertyValues) -> Self {
        let font_size = css::parse_px(values.get("font-size")).unwrap_or(16.0);
        let get_em_length = |name| {
            css::parse_length(values.get(name), font_size).unwrap_or(0.0) / font_size.max(0.01)
        };
        let shadow_extents = parse_shadows(values.get_non_default("text-shadow"))
            .map(|shadow| shadow.offset[0].abs().max(shadow.offset[1].abs()) + shadow.extent);
        let shadow_extents: Vec<f32> = shadow_extents.collect();
        let stroke =
            css::parse_px(values.get("-webkit-text-stroke-width")).filter(|width| *width > 0.0);
        let effect_extent = shadow_extents.iter().copied().chain(stroke).reduce(f32::max);
        Self {
            fill: PaintRange::from_css_color(values.get("-webkit-text-fill-color")),
            font_size,
            is_preformatted: matches!(
                values.get("white-space-collapse"),
                "preserve" | "break-spaces"
            ),
            is_vertical: values.contains_any("writing-mode", &["vertical", "sideways"]),
            has_overlapping_glyphs: get_em_length("letter-spacing") < -0.18
                || get_em_length("word-spacing") < -0.9,
            effect_extent,
            has_heavy_effects: stroke.is_some()
                || shadow_extents.len() > 2
                || effect_extent.is_some_and(|extent| extent > 4.0)
                || get_em_length("text-decoration-thickness") > 0.25,
            is_reversed: values.contains_any("unicode-bidi", &["override"])
                && values.get("direction") == "rtl",
            face: format!("{} {}", values.get("font-style"), values.get("font-weight")),
            families: values.get("font-family").into(),
        }
    }
}

fn parse_shadows(value: Option<&str>) -> impl Iterator<Item = Shadow> {
    css::split_top_level(value.unwrap_or_default(), ',').map(|shadow| {
        let mut lengths = css::parse_lengths(shadow);
        let [x, y, blur, spread] = [(); 4].map(|()| lengths.next().unwrap_or(0.0));
        let paint = PaintRange::from_css_color(
            css::split_top_level(shadow, ' ').next().unwrap_or_default(),
        )
        .with_partial_coverage();
        Shadow { paint, offset: [x, y], extent: blur + spread, is_inset: shadow.ends_with("inset") }
    })
}

fn measure_filter_extent(filter: &str) -> f32 {
    if filter.contains("url(") {
        UNBOUNDED_EXTENT_PX
    } else {
        css::parse_lengths(filter).map(|length| 2.0 * length.abs()).sum()
    }
}

/// Returns the minimum scale factor, and whether the transform is more than a uniform scale.
fn analyze_transform(values: &PropertyValues) -> (f32, bool) {
    let parse_numbers = |list: &str| {
        list.split([',', ' ']).filter_map(|number| number.parse().ok()).collect::<Vec<f32>>()
    };
    let matrix = values
        .get_non_default("transform")
        .and_then(css::parse_function)
        .map(|(_, list)| parse_numbers(list));
    let [a, b, c, d] = match matrix.as_deref() {
        Some(&[a, b, c, d, _, _] | &[a, b, _, _, c, d, ..]) => [a, b, c, d],
        _ => [1.0, 0.0, 0.0, 1.0],
    };
    let scale = parse_numbers(values.get("scale"));
    let x = scale.first().copied().unwrap_or(1.0);
    let y = scale.get(1).copied().unwrap_or(x);
    let (a, b, c, d) = (a * x, b * y, c * x, d * y);
    let is_uniform = b.abs() + c.abs() < 0.01 && a > 0.0 && (a - d).abs() < 0.2 * a;
    let is_rotated = values.get_non_default("rotate").is_some_and(|angle| angle != "0deg");
    let min_scale = (a * d - b * c).abs() / a.hypot(b).max(c.hypot(d)).max(1e-6);
    (min_scale, !is_uniform || is_rotated || values.contains_any("transform", &["3d"]))
}
