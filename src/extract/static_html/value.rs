//! Normalizes CSS values, and evaluates lengths and colors.

use color::{Srgb, parse_color as parse_css_color};
use cssparser::{ParseError, Parser, ToCss, Token};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeclarationValidity {
    /// A browser ignores the declaration.
    Invalid,
    /// A browser may ignore it, so that an earlier value could stay in effect.
    Uncertain,
    Valid,
}

pub const GLOBAL_KEYWORDS: &[&str] = &["inherit", "initial", "unset", "revert"];

/// The viewport size for which lengths and media queries are evaluated.
pub const VIEWPORT_SIZE_PX: [f32; 2] = [1280.0, 800.0];

/// Replaces a value that exceeds a limit. No evaluator accepts it, so its text is withheld.
pub const UNKNOWN_VALUE: &str = "unknown()";

/// How deep functions and brackets may nest in a value, selector or condition.
pub const MAX_BRACKET_DEPTH: usize = 8;

pub type CssParseResult<T> = Result<T, ParseError<()>>;

/// Red, green and blue from 0 to 255, and alpha from 0 to 1.
pub type RgbaColor = [f32; 4];

pub const WHITE: RgbaColor = [255.0, 255.0, 255.0, 1.0];
pub const BLACK: RgbaColor = [0.0, 0.0, 0.0, 1.0];

pub fn create_error<T>() -> CssParseResult<T> {
    Err(ParseError::custom(()))
}

/// Consumes `input`, and returns its remaining source text.
pub fn take_remainder<'i>(input: &mut Parser<'i>) -> &'i str {
    let start = input.position();
    while input.next().is_ok() {}
    input.slice_from(start)
}

/// Serializes `input` with one space between tokens, and without the comments, escapes and
/// capitals that could obfuscate a keyword. URLs lose their content.
pub fn normalize_value(
    input: &mut Parser,
    keeps_case: bool,
    depth: usize,
) -> CssParseResult<String> {
    let mut components = Vec::new();
    while let Ok(token) = input.next().cloned() {
        let mut text = token.to_css_string();
        if !keeps_case && !text.starts_with("--") {
            text.make_ascii_lowercase();
        }
        components.push(match token {
            Token::CurlyBracketBlock if depth == 0 => return create_error(),
            Token::UnquotedUrl(_) => "url()".into(),
            Token::QuotedString(_) if !keeps_case => "\"\"".into(),
            Token::Function(_) if text == "url(" => "url()".into(),
            Token::Function(_) | Token::ParenthesisBlock if depth < MAX_BRACKET_DEPTH => {
                let arguments = input
                    .parse_nested_block(|input| normalize_value(input, keeps_case, depth + 1))?;
                format!("{}{arguments})", text.to_ascii_lowercase())
            }
            Token::Function(_)
            | Token::ParenthesisBlock
            | Token::SquareBracketBlock
            | Token::CurlyBracketBlock => UNKNOWN_VALUE.into(),
            _ => text,
        });
    }
    Ok(components.join(" "))
}

/// Splits `value` into its top-level components. Commas and slashes are components too.
pub fn split_components(value: &str) -> Vec<&str> {
    let (mut input, mut components) = (Parser::new(value), Vec::new());
    loop {
        input.skip_whitespace();
        let start = input.position();
        if input.next().is_err() {
            return components;
        }
        // This also consumes the arguments of a function.
        input.skip_whitespace();
        components.push(input.slice_from(start).trim_end());
    }
}

/// Returns the name and the arguments, without commas, of a `component` that is a function.
pub fn split_function(component: &str) -> Option<(&str, Vec<&str>)> {
    let (name, arguments) = component.strip_suffix(')')?.split_once('(')?;
    Some((name, split_components(arguments).into_iter().filter(|&word| word != ",").collect()))
}

/// What relative units refer to, in pixels.
#[derive(Clone, Copy, PartialEq)]
pub struct RelativeUnits {
    pub em: f32,
    pub rem: f32,
}

impl RelativeUnits {
    pub const DEFAULT: Self = Self { em: 16.0, rem: 16.0 };

    /// Evaluates a number, a length in pixels or an angle in degrees. 100% is `percent_base`.
    pub fn evaluate(self, value: &str, percent_base: f32) -> Option<f32> {
        let result =
            Parser::new(value).parse_entirely(|input| self.parse_term(input, percent_base));
        result.ok().filter(|number| number.is_finite())
    }

    fn get_factor(self, unit: &str) -> Option<f32> {
        let viewport_unit = unit.strip_prefix(['s', 'l', 'd']).filter(|unit| unit.starts_with('v'));
        Some(match viewport_unit.unwrap_or(unit) {
            "px" | "deg" => 1.0,
            "pt" => 4.0 / 3.0,
            "pc" => 16.0,
            "in" => 96.0,
            "cm" => 37.8,
            "mm" => 3.78,
            "q" => 0.945,
            "em" => self.em,
            "ex" | "ch" => self.em / 2.0,
            "rem" => self.rem,
            "vw" | "vmax" => VIEWPORT_SIZE_PX[0] / 100.0,
            "vh" | "vmin" => VIEWPORT_SIZE_PX[1] / 100.0,
            "turn" => 360.0,
            "rad" => 1_f32.to_degrees(),
            _ => return None,
        })
    }

    fn parse_term(self, input: &mut Parser, percent_base: f32) -> CssParseResult<f32> {
        let function = match input.next()?.clone() {
            Token::Number { value, .. } => return Ok(value),
            Token::Percentage { unit_value, .. } => return Ok(unit_value * percent_base),
            Token::Dimension { value, unit, .. } => {
                return self.get_factor(&unit).map_or(create_error(), |factor| Ok(value * factor));
            }
            Token::Function(name) => name,
            Token::ParenthesisBlock => "calc".into(),
            _ => return create_error(),
        };
        let arguments = input.parse_nested_block(|input| {
            input.parse_comma_separated(|input| self.parse_sum(input, percent_base))
        })?;
        match (&*function, &arguments[..]) {
            ("calc" | "-webkit-calc", &[value]) => Ok(value),
            ("min", _) => Ok(arguments.into_iter().fold(f32::INFINITY, f32::min)),
            ("max", _) => Ok(arguments.into_iter().fold(f32::NEG_INFINITY, f32::max)),
            ("clamp", &[min, value, max]) => Ok(value.min(max).max(min)),
            _ => create_error(),
        }
    }

    fn parse_sum(self, input: &mut Parser, percent_base: f32) -> CssParseResult<f32> {
        let (mut sum, mut product) = (0.0, self.parse_term(input, percent_base)?);
        while let Ok(operator) = input.next().cloned() {
            let operand = self.parse_term(input, percent_base)?;
            (sum, product) = match operator {
                Token::Delim('*') => (sum, product * operand),
                Token::Delim('/') => (sum, product / operand),
                Token::Delim('+') => (sum + product, operand),
                Token::Delim('-') => (sum + product, -operand),
                _ => return create_error(),
            };
        }
        // `min` and `max` would discard a NaN, which CSS turns into zero.
        if (sum + product).is_nan() { create_error() } else { Ok(sum + product) }
    }
}

/// Evaluates a color. `current_color` is the value of `currentcolor`.
pub fn parse_color(value: &str, current_color: RgbaColor) -> Option<RgbaColor> {
    match value {
        "currentcolor" => return Some(current_color),
        "canvas" | "field" | "window" | "highlighttext" => return Some(WHITE),
        "canvastext" | "fieldtext" | "windowtext" | "buttontext" => return Some(BLACK),
        "buttonface" => return Some([239.0, 239.0, 239.0, 1.0]),
        _ => {}
    }
    if let Some(arguments) = value.strip_circumfix("color-mix(", ')') {
        return mix_colors(&split_components(arguments), current_color);
    }
    let color = parse_css_color(value).ok()?.to_alpha_color::<Srgb>();
    let [red, green, blue, alpha] = color.components.map(|channel| channel.clamp(0.0, 1.0));
    Some([255.0 * red, 255.0 * green, 255.0 * blue, alpha])
}

/// Evaluates the arguments of `color-mix()`, in sRGB whichever color space they name.
fn mix_colors(arguments: &[&str], current_color: RgbaColor) -> Option<RgbaColor> {
    let ["in", "srgb" | "oklab" | "oklch" | "lab", ",", operands @ ..] = arguments else {
        return None;
    };
    let parse_ratio = |text: &str| {
        text.strip_suffix('%')?.parse::<f32>().ok().map(|first_ratio| first_ratio / 100.0)
    };
    let (first, second, first_ratio) = match *operands {
        [first, ",", second] => (first, second, 0.5),
        [first, first_ratio, ",", second] => (first, second, parse_ratio(first_ratio)?),
        [first, ",", second, first_ratio] => (first, second, 1.0 - parse_ratio(first_ratio)?),
        _ => return None,
    };
    let (first, second) = (parse_color(first, current_color)?, parse_color(second, current_color)?);
    let weights = [first_ratio * first[3], (1.0 - first_ratio) * second[3]];
    let alpha = weights[0] + weights[1];
    let mix =
        |index: usize| (weights[0] * first[index] + weights[1] * second[index]) / alpha.max(1e-6);
    (0.0..=1.0).contains(&first_ratio).then(|| [mix(0), mix(1), mix(2), alpha])
}

/// Returns the opaque color of `top` painted over `bottom`.
pub fn blend_colors(top: RgbaColor, bottom: RgbaColor) -> RgbaColor {
    let blend = |index: usize| top[3] * top[index] + (1.0 - top[3]) * bottom[index];
    [blend(0), blend(1), blend(2), 1.0]
}
