//! Classifies CSS properties as harmless, modelled or unknown, and expands shorthands.

use std::rc::Rc;

use super::shorthand::{check_font, is_image, is_valid_background};
use super::value::{
    BLACK, DeclarationValidity, GLOBAL_KEYWORDS, RelativeUnits, parse_color, split_components,
    split_function,
};

/// The placeholder for any property that is neither modelled nor harmless.
pub const UNKNOWN_PROPERTY: &str = "unknown";

/// The first words of properties that cannot hide text, unless they are modelled below. Those that
/// can only paint over other elements are included, since detecting overlap requires layout.
#[rustfmt::skip]
const HARMLESS_FAMILIES: &[&str] = &[
    "accent", "align", "alignment", "anchor", "app", "appearance", "aspect", "backdrop", "backface",
    "background", "baseline", "border", "box", "break", "caption", "caret", "clear", "color",
    "column", "columns", "contain", "container", "counter", "cursor", "direction", "dominant",
    "empty", "field", "fill", "flex", "float", "font", "forced", "gap", "grid", "hanging", "hyphenate",
    "hyphens", "image", "interpolate", "isolation", "justify", "line", "list", "margin", "marker", "min",
    "object", "order", "orphans", "outline", "overflow", "overscroll", "padding", "page", "paint",
    "place", "pointer", "print", "quotes", "resize", "row", "rtl", "ruby", "scroll", "scrollbar", "shape",
    "speak", "stop", "stroke", "tab", "table", "tap", "text", "touch", "transition", "unicode", "user",
    "vector", "vertical", "view", "white", "widows", "will", "word", "writing", "z",
];

/// Properties that do nothing by themselves, or that only other programs implement.
#[rustfmt::skip]
const INERT_PREFIXES: &[&str] = &[
    "-", "_", "mso-", "panose", "layout-grid", "behavior", "src", "clip-rule", "transform-style",
    "transform-box", "perspective", "mask-size", "mask-repeat", "mask-position", "mask-composite",
];

#[rustfmt::skip]
const DISPLAY_KEYWORDS: &[&str] = &[
    "none", "block", "inline", "inline-block", "flex", "inline-flex", "grid", "inline-grid",
    "contents", "flow-root", "list-item", "table", "inline-table", "table-row", "table-cell",
    "table-caption", "table-row-group", "table-header-group", "table-footer-group", "table-column",
    "table-column-group", "-webkit-box", "-webkit-inline-box", "-webkit-flex", "ruby", "ruby-text",
];

#[rustfmt::skip]
pub const FONT_SIZES: &[(&str, &str)] = &[
    ("xx-small", "9px"), ("x-small", "10px"), ("small", "13px"), ("medium", "16px"),
    ("large", "18px"), ("x-large", "24px"), ("xx-large", "32px"), ("xxx-large", "48px"),
    ("smaller", "83%"), ("larger", "120%"), ("initial", "16px"),
];

const SIZE_KEYWORDS: &[&str] = &["fit-content", "min-content", "max-content"];

#[rustfmt::skip]
const BACKGROUND_KEYWORDS: &[&str] = &[
    "none", "repeat", "no-repeat", "repeat-x", "repeat-y", "left", "right", "top", "bottom", "center",
    "cover", "contain", "auto", "scroll", "fixed", "border-box", "padding-box", "/", ",",
];

#[derive(Clone)]
pub struct Longhand {
    pub property: &'static str,
    pub value: Rc<str>,
    pub validity: DeclarationValidity,
}

enum CssValueType {
    Keywords(&'static [&'static str]),
    Length,
    Number,
    Color,
    /// Parsed only when it is evaluated.
    Complex,
}

/// Returns the canonical name and the value type of a modelled longhand.
fn find_longhand(name: &str) -> Option<(&'static str, CssValueType)> {
    let name = match name {
        "inline-size" => "width",
        "block-size" => "height",
        "max-inline-size" => "max-width",
        "max-block-size" => "max-height",
        "inset-inline-start" => "left",
        "inset-inline-end" => "right",
        "inset-block-start" => "top",
        "inset-block-end" => "bottom",
        "margin-inline-start" | "margin-start" => "margin-left",
        "margin-block-start" | "margin-before" => "margin-top",
        "padding-inline-start" | "padding-start" => "padding-left",
        "padding-block-start" => "padding-top",
        "padding-block-end" => "padding-bottom",
        "overflow-inline" => "overflow-x",
        "overflow-block" => "overflow-y",
        "text-stroke" => "text-stroke-width",
        "text-decoration" => "text-decoration-thickness",
        "text-wrap" | "text-wrap-mode" => "white-space",
        "mask" => "mask-image",
        "margin-inline-end" | "margin-end" => "margin-right",
        "flex-basis" => "flex",
        "grid" | "grid-template" | "grid-auto-rows" => "grid-template-rows",
        "grid-auto-columns" => "grid-template-columns",
        name => name,
    };
    #[rustfmt::skip]
    let groups: [(&[&'static str], CssValueType); 8] = [
        (&["display"], CssValueType::Keywords(DISPLAY_KEYWORDS)),
        (&["visibility"], CssValueType::Keywords(&["visible", "hidden", "collapse"])),
        (&["position"], CssValueType::Keywords(&["static", "relative", "absolute", "fixed", "sticky"])),
        (&["overflow-x", "overflow-y"], CssValueType::Keywords(&["visible", "hidden", "clip", "auto", "scroll", "overlay"])),
        (&["width", "height", "max-width", "max-height", "left", "top", "right", "bottom",
           "margin-left", "margin-top", "margin-right", "outline-offset", "padding-left", "padding-top", "text-indent", "font-size",
           "letter-spacing", "word-spacing", "padding-bottom"], CssValueType::Length),
        (&["opacity", "fill-opacity", "zoom", "line-height", "line-clamp"], CssValueType::Number),
        (&["color", "text-fill-color", "background-color"], CssValueType::Color),
        (&["animation", "animation-name", "animation-duration", "animation-delay",
           "animation-direction", "animation-fill-mode", "animation-iteration-count",
           "animation-play-state", "animation-timeline", "animation-timing-function",
           "background-image", "background-clip", "background-size", "border-shape", "box-shadow", "clip",
           "clip-path", "color-scheme", "contain", "container-type", "content", "content-visibility",
           "fill", "filter", "font-size-adjust", "mask-image", "mix-blend-mode", "rotate", "scale",
           "stroke", "text-decoration-thickness", "text-security", "text-stroke-width", "transform",
           "transform-origin", "translate", "white-space", "aspect-ratio", "flex", "z-index",
           "grid-template-columns", "grid-template-rows"], CssValueType::Complex),
    ];
    groups.into_iter().find_map(|(names, value_type)| {
        Some((*names.iter().find(|&&known| known == name)?, value_type))
    })
}

fn check_value(property: &str, value_type: &CssValueType, value: &str) -> DeclarationValidity {
    let number = RelativeUnits::DEFAULT.evaluate(value, 1.0);
    let is_unitless = value.parse::<f32>().is_ok();
    let may_be_negative = !["font-size", "width", "height", "zoom", "padding"]
        .iter()
        .any(|part| property.contains(part));
    let is_valid = match value_type {
        _ if GLOBAL_KEYWORDS.contains(&value) => true,
        CssValueType::Complex if matches!(value, "none" | "auto") => {
            value == if property == "clip" { "auto" } else { "none" }
        }
        CssValueType::Complex => return DeclarationValidity::Uncertain,
        CssValueType::Keywords(keywords) => keywords.contains(&value),
        CssValueType::Color => match split_function(value) {
            Some(("light-dark", colors)) => {
                colors.len() == 2 && colors.iter().all(|color| parse_color(color, BLACK).is_some())
            }
            _ => parse_color(value, BLACK).is_some(),
        },
        _ if !may_be_negative && value.starts_with('-') => return DeclarationValidity::Invalid,
        _ if value.contains('(') => false,
        CssValueType::Length if property == "font-size" && number.is_none() => {
            FONT_SIZES.iter().any(|(keyword, _)| *keyword == value)
        }
        CssValueType::Length if number.is_none() => match property {
            "max-width" | "max-height" => value == "none",
            "letter-spacing" | "word-spacing" => value == "normal",
            _ => value == "auto" && property != "text-indent" && !property.starts_with("padding"),
        },
        // Only quirks mode accepts a length without a unit.
        CssValueType::Length => {
            (!is_unitless || number == Some(0.0))
                && !["deg", "rad", "turn"].iter().any(|unit| value.ends_with(unit))
        }
        CssValueType::Number if property == "line-height" => number.is_some() || value == "normal",
        CssValueType::Number => is_unitless || number.is_some() && value.ends_with('%'),
    };
    let is_dimension = value.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && value.ends_with(|c: char| c.is_ascii_alphanumeric())
        && !value.contains([' ', '\\']);
    match value_type {
        _ if is_valid => DeclarationValidity::Valid,
        _ if value.contains('(') && !value.starts_with('-') && !value.starts_with("expression") => {
            DeclarationValidity::Uncertain
        }
        CssValueType::Length
            if is_dimension
                && (number.is_some()
                    || ["cq", "lh", "cap", "ic", "rex", "rch", "vi", "vb"]
                        .iter()
                        .any(|unit| value.contains(unit))) =>
        {
            DeclarationValidity::Uncertain
        }
        CssValueType::Length if SIZE_KEYWORDS.contains(&value) => DeclarationValidity::Uncertain,
        // A system color, or in quirks mode a hexadecimal one without `#`.
        CssValueType::Color
            if parse_color(&format!("#{value}"), BLACK).is_some() || is_system_color(value) =>
        {
            DeclarationValidity::Uncertain
        }
        _ => DeclarationValidity::Invalid,
    }
}

fn is_system_color(value: &str) -> bool {
    let parts = [
        "text",
        "button",
        "caption",
        "border",
        "threed",
        "menu",
        "background",
        "scrollbar",
        "workspace",
        "highlight",
        "mark",
        "frame",
    ];
    parts.iter().any(|part| value.contains(part))
}

/// Returns `Valid` if a browser is known to support `name: value`.
pub fn check_support(name: &str, value: &str) -> DeclarationValidity {
    match find_longhand(name) {
        Some((_, CssValueType::Complex)) | None => DeclarationValidity::Uncertain,
        Some((property, value_type)) => check_value(property, &value_type, value),
    }
}

/// Returns the modelled longhands that the declaration `name: value` sets.
pub fn expand_declaration(name: &str, value: &str) -> Vec<Longhand> {
    let name = name.trim_prefix("-webkit-");
    let (pairs, mut validity) = match split_shorthand(name, value) {
        Some(expansion) => expansion,
        None if find_longhand(name).is_some() => (vec![(name, value)], DeclarationValidity::Valid),
        None if is_harmless(name, value) => return Vec::new(),
        None => {
            let value = value.into();
            return vec![Longhand {
                property: UNKNOWN_PROPERTY,
                value,
                validity: DeclarationValidity::Valid,
            }];
        }
    };
    let longhands: Vec<_> =
        pairs.into_iter().filter_map(|(name, value)| Some((find_longhand(name)?, value))).collect();
    for ((property, value_type), value) in &longhands {
        let is_exempt = matches!(value_type, CssValueType::Complex) && longhands.len() > 1;
        validity = validity.min(if is_exempt {
            DeclarationValidity::Valid
        } else {
            check_value(property, value_type, value)
        });
    }
    let longhands = longhands.into_iter().filter(|_| validity != DeclarationValidity::Invalid);
    longhands
        .map(|((property, _), value)| Longhand { property, value: value.into(), validity })
        .collect()
}

fn is_harmless(name: &str, value: &str) -> bool {
    HARMLESS_FAMILIES.contains(&name.split('-').next().unwrap_or_default())
        || INERT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || matches!(value, "" | "none" | "normal" | "auto")
        || GLOBAL_KEYWORDS.contains(&value)
}

type ShorthandExpansion<'a> = (Vec<(&'a str, &'a str)>, DeclarationValidity);

fn split_shorthand<'a>(name: &str, value: &'a str) -> Option<ShorthandExpansion<'a>> {
    let longhands: &[&str] = match name {
        "margin" => &["margin-top", "margin-right", "", "margin-left"],
        "padding" => &["padding-top", "", "padding-bottom", "padding-left"],
        "inset" => &["top", "right", "bottom", "left"],
        "margin-inline" => &["margin-left", "margin-right"],
        "margin-block" => &["margin-top", ""],
        "inset-inline" => &["left", "right"],
        "inset-block" => &["top", "bottom"],
        "overflow" => &["overflow-x", "overflow-y"],
        "font" => &["font-size", "line-height"],
        "background" => &["background-color", "background-image"],
        "all" => {
            let is_valid = GLOBAL_KEYWORDS.contains(&value);
            let validity =
                if is_valid { DeclarationValidity::Valid } else { DeclarationValidity::Invalid };
            return Some((vec![("color", value), ("background-color", value)], validity));
        }
        _ => return None,
    };
    let words = split_components(value);
    let is_length = |word: &str| RelativeUnits::DEFAULT.evaluate(word, 1.0).is_some();
    let (values, is_valid) = match (name, &words[..]) {
        (_, []) => return Some((Vec::new(), DeclarationValidity::Invalid)),
        (_, &[word]) if GLOBAL_KEYWORDS.contains(&word) || word.starts_with("unknown(") => {
            (vec![word; 4], true)
        }
        _ if name != "font" && words.iter().any(|word| GLOBAL_KEYWORDS.contains(word)) => {
            return Some((Vec::new(), DeclarationValidity::Invalid));
        }
        ("font", _) => {
            let is_size = |word: &&str| {
                word.contains('(')
                    || word.starts_with(|c: char| c.is_ascii_digit() || c == '.')
                        && !word.ends_with("deg")
                        && !word.parse::<f32>().is_ok_and(|weight| weight > 0.0)
                    || FONT_SIZES.iter().any(|(keyword, _)| keyword == word)
            };
            let (prefix, rest) =
                words.split_at(words.iter().position(is_size).unwrap_or(words.len()));
            let (size, line_height, families) = match *rest {
                [size, "/", line_height, ref families @ ..] => (size, line_height, families),
                [size, ref families @ ..] => (size, "normal", families),
                [] => return Some((Vec::new(), DeclarationValidity::Invalid)),
            };
            let validity =
                match [size, line_height].iter().any(|word| GLOBAL_KEYWORDS.contains(word)) {
                    true => DeclarationValidity::Invalid,
                    false => check_font(prefix, families),
                };
            return Some((vec![("font-size", size), ("line-height", line_height)], validity));
        }
        ("background", _) => {
            let is_layout = |word: &str| BACKGROUND_KEYWORDS.contains(&word) || is_length(word);
            let colors: Vec<&str> =
                words.iter().copied().filter(|word| !is_image(word) && !is_layout(word)).collect();
            let image = if words.iter().any(|word| is_image(word)) { value } else { "none" };
            let color =
                colors.iter().find(|word| word.contains('(') || parse_color(word, BLACK).is_some());
            let color = color.or(colors.first().filter(|_| image == "none"));
            (
                vec![color.copied().unwrap_or("transparent"), image],
                colors.len() <= usize::from(color.is_some()) && is_valid_background(&words),
            )
        }
        (_, &[all]) => (vec![all; 4], true),
        (_, &[first, second]) => (vec![first, second, first, second], true),
        (_, &[top, sides, bottom]) => (vec![top, sides, bottom, sides], longhands.len() == 4),
        _ => (words.clone(), words.len() == longhands.len()),
    };
    let mut validity =
        if is_valid { DeclarationValidity::Valid } else { DeclarationValidity::Uncertain };
    // An invalid value for a side that is not modelled also invalidates the declaration.
    for (_, value) in longhands.iter().zip(&values).filter(|(name, _)| name.is_empty()) {
        validity = validity.min(check_support(longhands[0], value));
    }
    Some((longhands.iter().copied().zip(values).collect(), validity))
}
