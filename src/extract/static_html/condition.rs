//! Evaluates `@media` and `@supports` conditions for a desktop viewport. `None` means unknown.

use cssparser::Parser;

use super::property::check_support;
use super::value::{
    DeclarationValidity, RelativeUnits, VIEWPORT_SIZE_PX, normalize_value, split_components,
};

/// The values of the discrete media features.
#[rustfmt::skip]
const MEDIA_FEATURES: &[(&str, &str)] = &[
    ("orientation", "landscape"), ("hover", "hover"), ("any-hover", "hover"), ("pointer", "fine"),
    ("any-pointer", "fine"), ("prefers-color-scheme", "light"), ("forced-colors", "none"),
    ("prefers-reduced-motion", "no-preference"), ("prefers-contrast", "no-preference"),
    ("scripting", "enabled"), ("display-mode", "browser"),
];

pub fn evaluate_and(left: Option<bool>, right: Option<bool>) -> Option<bool> {
    if left == Some(false) || right == Some(false) { Some(false) } else { left.and(right) }
}

fn evaluate_or(left: Option<bool>, right: Option<bool>) -> Option<bool> {
    if left == Some(true) || right == Some(true) { Some(true) } else { left.and(right) }
}

pub fn evaluate_media(queries: &str) -> Option<bool> {
    let queries = normalize_value(&mut Parser::new(queries), false, 0).ok()?;
    if queries.is_empty() {
        return Some(true);
    }
    let evaluate_query = |query: &[&str]| {
        let (is_negated, query) = match query {
            ["only", rest @ ..] if !rest.first()?.starts_with('(') => (false, rest),
            ["not", rest @ ..] if !rest.first()?.starts_with('(') => (true, rest),
            _ => (false, query),
        };
        let is_screen = |media_type: &str| Some(matches!(media_type, "all" | "screen"));
        let result = match query {
            [media_type] if !media_type.contains('(') => is_screen(media_type),
            [media_type, "and", rest @ ..]
                if !media_type.contains('(') && !rest.contains(&"or") =>
            {
                evaluate_and(is_screen(media_type), evaluate_condition(rest, evaluate_feature))
            }
            _ => evaluate_condition(query, evaluate_feature),
        };
        result.map(|result| result != is_negated)
    };
    let components = split_components(&queries);
    components.split(|&word| word == ",").map(evaluate_query).fold(Some(false), evaluate_or)
}

pub fn evaluate_supports(condition: &str) -> Option<bool> {
    let condition = normalize_value(&mut Parser::new(condition), false, 0).ok()?;
    evaluate_condition(&split_components(&condition), |words| match words {
        [name, ":", value @ ..] => {
            (check_support(name, &value.join(" ")) == DeclarationValidity::Valid).then_some(true)
        }
        _ => None,
    })
}

/// Evaluates operands in parentheses, joined by `not`, `and` or `or`.
fn evaluate_condition(words: &[&str], evaluate_leaf: fn(&[&str]) -> Option<bool>) -> Option<bool> {
    let evaluate_operand = |operand: &&str| {
        let inner = split_components(operand.strip_circumfix('(', ')')?);
        match inner.first()?.starts_with('(') || inner[0] == "not" {
            true => evaluate_condition(&inner, evaluate_leaf),
            false => evaluate_leaf(&inner),
        }
    };
    let is_joined_by = |operator| {
        words.len() % 2 == 1 && words.iter().skip(1).step_by(2).all(|&word| word == operator)
    };
    let operands = words.iter().step_by(2).map(evaluate_operand);
    match words {
        ["not", operand] => evaluate_operand(operand).map(|result| !result),
        _ if is_joined_by("and") => operands.fold(Some(true), evaluate_and),
        _ if is_joined_by("or") => operands.fold(Some(false), evaluate_or),
        _ => None,
    }
}

fn evaluate_feature(words: &[&str]) -> Option<bool> {
    if let [name, ":", value] = *words {
        if let Some((_, actual)) = MEDIA_FEATURES.iter().find(|(feature, _)| *feature == name) {
            return Some(value == *actual);
        }
        return match name.split_once('-') {
            Some(("min", name)) => evaluate_range(&[name, ">=", value]),
            Some(("max", name)) => evaluate_range(&[name, "<=", value]),
            _ => evaluate_range(&[name, "=", value]),
        };
    }
    let text = words.join(" ").replace("< =", "<=").replace("> =", ">=");
    evaluate_range(&text.split(' ').collect::<Vec<_>>())
}

/// Evaluates `a < b` or `a < b < c`, in which one operand is a dimension of the viewport.
fn evaluate_range(words: &[&str]) -> Option<bool> {
    let get_dimension = |word: &str| match word.trim_prefix("device-") {
        "width" => Some(VIEWPORT_SIZE_PX[0]),
        "height" => Some(VIEWPORT_SIZE_PX[1]),
        _ => None,
    };
    let get_length = |word: &str| {
        let has_unit = word == "0" || word.ends_with("px") || word.ends_with("em");
        RelativeUnits::DEFAULT.evaluate(word, 0.0).filter(|_| has_unit)
    };
    match *words {
        [left, operator, right] => {
            let (left, right) = (get_dimension(left).zip(get_length(right)))
                .or_else(|| get_length(left).zip(get_dimension(right)))?;
            match operator {
                "<" => Some(left < right),
                "<=" => Some(left <= right),
                ">" => Some(left > right),
                ">=" => Some(left >= right),
                "=" => Some(left == right),
                _ => None,
            }
        }
        [_, first, _, second, _] if first.chars().next() == second.chars().next() => {
            evaluate_and(evaluate_range(&words[..3]), evaluate_range(&words[2..]))
        }
        _ => None,
    }
}
