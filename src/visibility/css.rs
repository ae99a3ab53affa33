//! Parsers for computed CSS values, which Chromium serializes in a few regular forms.

/// Splits `value` at each `separator` outside parentheses.
pub fn split_top_level(value: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let parts = value.split(move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == separator && depth == 0
    });
    parts.map(str::trim).filter(|part| !part.is_empty())
}

/// Returns the name and the argument text of a CSS function.
pub fn parse_function(value: &str) -> Option<(&str, &str)> {
    value.strip_suffix(')')?.split_once('(')
}

pub fn parse_url(value: &str) -> Option<&str> {
    value.strip_circumfix("url(\"", "\")").filter(|url| !url.contains(['"', '\\']))
}

pub fn parse_px(value: &str) -> Option<f32> {
    value.strip_suffix("px")?.parse().ok()
}

/// Parses a length in pixels, or a percentage of `percentage_base`.
pub fn parse_length(value: &str, percentage_base: f32) -> Option<f32> {
    parse_px(value)
        .or_else(|| Some(value.strip_suffix('%')?.parse::<f32>().ok()? * percentage_base / 100.0))
}

/// Returns every pixel length in `value`, at any nesting depth.
pub fn parse_lengths(value: &str) -> impl Iterator<Item = f32> {
    value.split([' ', ',', '(', ')']).filter_map(parse_px)
}

/// Expands a shorthand of one to four lengths to top, right, bottom and left.
pub fn parse_sides(value: &str) -> [f32; 4] {
    match parse_lengths(value).collect::<Vec<_>>()[..] {
        [all] => [all; 4],
        [vertical, horizontal] => [vertical, horizontal, vertical, horizontal],
        [top, horizontal, bottom] => [top, horizontal, bottom, horizontal],
        [top, right, bottom, left] => [top, right, bottom, left],
        _ => [0.0; 4],
    }
}

/// Returns RGB channels in 0..=255, and alpha in 0..=1.
pub fn parse_color(value: &str) -> Option<([f32; 3], f32)> {
    let [red, green, blue, alpha] = match value.strip_prefix("color(srgb ") {
        Some(rest) => {
            let mut numbers =
                rest.split([' ', '/', ')']).filter(|part| !part.is_empty()).map(str::parse);
            let mut next_number = || numbers.next().unwrap_or(Ok(1.0)).ok();
            [next_number()?, next_number()?, next_number()?, next_number()?]
        }
        None => csscolorparser::parse(value).ok()?.to_array(),
    };
    Some(([red, green, blue].map(|channel| channel.clamp(0.0, 1.0) * 255.0), alpha.clamp(0.0, 1.0)))
}
