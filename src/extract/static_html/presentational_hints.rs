//! Presentational hints: the styles that tags and attributes imply. Any rule overrides them.

use dom_query::NodeRef;

use super::property::UNKNOWN_PROPERTY;
use super::value::{BLACK, RelativeUnits, parse_color};

#[rustfmt::skip]
const SVG_ATTRIBUTES: &[&str] = &[
    "clip-path", "color", "display", "fill", "fill-opacity", "filter", "font-size", "letter-spacing",
    "mask", "opacity", "stroke", "transform", "visibility",
];

/// The font sizes of `<font size=1>` to `<font size=7>`.
const LEGACY_FONT_SIZES: [&str; 7] =
    ["x-small", "small", "medium", "large", "x-large", "xx-large", "xxx-large"];

/// Returns the declarations for the element `node`, whose name is `tag`.
pub fn get_presentational_hints(node: &NodeRef, tag: &str) -> String {
    let mut css = String::from(match tag {
        "small" | "sub" | "sup" | "h5" => "font-size:83%;",
        "h6" => "font-size:67%;",
        "mark" => "color:black;background:yellow;",
        "a" if node.has_attr("href") => "color:#00e;",
        "input" | "textarea" | "select" | "button" => {
            "color:black;background:white;font-size:13px;"
        }
        _ => "",
    });
    let mut add_declaration = |property: &str, value: Option<String>| {
        css.extend(value.map(|value| {
            format!("{property}:{};", value.replace([';', '!', '{', '"', '\''], " "))
        }));
    };
    let get_color = |name| node.attr(name).and_then(|value| convert_legacy_color(&value));
    match tag {
        "html" if node.parent().is_some_and(|parent| parent.is_document()) => {
            add_declaration("color-scheme", find_color_scheme(node));
        }
        "font" => {
            add_declaration("color", get_color("color"));
            add_declaration(
                "font-size",
                node.attr("size").and_then(|size| convert_legacy_size(size.trim())),
            );
        }
        "body" | "table" | "thead" | "tbody" | "tfoot" | "tr" | "td" | "th" | "marquee" => {
            add_declaration("color", get_color("text").filter(|_| tag == "body"));
            add_declaration("background-color", get_color("bgcolor"));
            add_declaration(
                "background-image",
                node.attr("background").map(|_| "url(image)".into()),
            );
        }
        _ if node.qual_name_ref().is_some_and(|name| name.ns == html5ever::ns!(svg)) => {
            let get_number = |name| RelativeUnits::DEFAULT.evaluate(&node.attr(name)?, 1000.0);
            for &name in SVG_ATTRIBUTES {
                let length =
                    get_number(name).filter(|_| matches!(name, "font-size" | "letter-spacing"));
                let is_unitless =
                    node.attr(name).is_some_and(|value| value.trim().parse::<f32>().is_ok());
                let length = length.filter(|_| is_unitless).map(|pixels| format!("{pixels}px"));
                add_declaration(name, length.or_else(|| node.attr(name).map(String::from)));
            }
            if tag == "svg" {
                let view_box = node.attr_or("viewBox", "");
                let extents: Vec<f32> =
                    view_box.split([' ', ',']).filter_map(|word| word.parse().ok()).collect();
                let scales = ["width", "height"].into_iter().zip(extents.iter().skip(2));
                let scales = scales.filter_map(|(name, extent)| Some(get_number(name)? / extent));
                let is_empty = ["width", "height"].map(get_number).contains(&Some(0.0));
                add_declaration("zoom", scales.reduce(f32::min).map(|scale| scale.to_string()));
                add_declaration("display", is_empty.then(|| "none".into()));
            } else if matches!(tag, "text" | "tspan") {
                add_declaration(UNKNOWN_PROPERTY, node.attr("textLength").map(String::from));
                add_declaration("margin-left", get_number("x").map(|x| format!("{x}px")));
                add_declaration("margin-top", get_number("y").map(|y| format!("{y}px")));
            }
        }
        _ => {}
    }
    css
}

/// Browsers parse any text as some legacy color, so a nonstandard `value` becomes `UNKNOWN_VALUE`.
fn convert_legacy_color(value: &str) -> Option<String> {
    let value = value.trim().to_ascii_lowercase();
    let digits = value.trim_start_matches('#');
    if value.is_empty() || value == "transparent" {
        None
    } else if digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        && (digits.len() == 6 || value.len() == 4 && digits.len() == 3)
    {
        Some(format!("#{digits}"))
    } else if value.bytes().all(|byte| byte.is_ascii_alphabetic())
        && parse_color(&value, BLACK).is_some()
    {
        Some(value)
    } else {
        Some(super::value::UNKNOWN_VALUE.into())
    }
}

fn convert_legacy_size(size: &str) -> Option<String> {
    let base = if size.starts_with(['+', '-']) { 3 } else { 0 };
    let number = size.parse::<i32>().ok()?.saturating_add(base).clamp(1, 7);
    Some(LEGACY_FONT_SIZES[number as usize - 1].into())
}

/// Returns the content of the first `<meta name=color-scheme>` under `root`, if it is valid.
fn find_color_scheme(root: &NodeRef) -> Option<String> {
    let mut elements = root.descendants_it().filter(|node| {
        node.has_name("meta") && node.attr_or("name", "").eq_ignore_ascii_case("color-scheme")
    });
    let content = elements.find_map(|meta| meta.attr("content"))?.to_ascii_lowercase();
    let words: Vec<&str> = content.split_ascii_whitespace().collect();
    let is_valid = words.iter().all(|&word| matches!(word, "dark" | "light" | "only"))
        && words.iter().filter(|&&word| word == "only").count() <= 1;
    is_valid.then(|| words.join(" "))
}
