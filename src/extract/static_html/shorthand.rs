//! Checks the grammar of the `font` and `background` shorthands. A browser ignores an invalid
//! declaration, so it must not override one that hides text.

use std::sync::LazyLock;

use cssparser::Parser;
use regex::Regex;

use super::value::{DeclarationValidity, GLOBAL_KEYWORDS, RelativeUnits};

#[rustfmt::skip]
const GENERIC_FAMILIES: &[&str] = &[
    "serif", "sans-serif", "monospace", "cursive", "fantasy", "system-ui", "math", "-webkit-body",
];

/// A position with an optional size, in the token classes of [`classify_background_token`].
static POSITION: LazyLock<Regex> = LazyLock::new(|| {
    let position = "[hvcl]|[hcl][vcl]|[vc][hc]|hl?vl?|vl?hl?|[hv]lc|c[hv]l";
    Regex::new(&format!("^(?:{position})(?:/(?:k|[la]{{1,2}}))?$")).expect("the pattern is valid")
});

/// Checks the components of `font` before the size (`prefix`) and after it and the line height.
pub fn check_font(prefix: &[&str], families: &[&str]) -> DeclarationValidity {
    if families.iter().any(|word| word.contains('(')) {
        return DeclarationValidity::Uncertain;
    }
    let is_valid = is_font_prefix(prefix) && families.split(|&word| word == ",").all(is_family);
    if is_valid { DeclarationValidity::Valid } else { DeclarationValidity::Invalid }
}

fn is_font_prefix(words: &[&str]) -> bool {
    let (mut counts, mut angle_count) = ([0; 4], 0);
    for (index, &word) in words.iter().enumerate() {
        let width = ["ultra-", "extra-", "semi-"].iter().find_map(|part| word.strip_prefix(part));
        match word {
            "normal" => {}
            "italic" | "oblique" => counts[0] += 1,
            "small-caps" => counts[1] += 1,
            "bold" | "bolder" | "lighter" => counts[2] += 1,
            _ if word.parse::<f32>().is_ok_and(|weight| (1.0..=1000.0).contains(&weight)) => {
                counts[2] += 1;
            }
            _ if matches!(width.unwrap_or(word), "condensed" | "expanded") => counts[3] += 1,
            _ if words[..index].last() == Some(&"oblique")
                && let Some(Ok(0.0..=90.0)) = word.strip_suffix("deg").map(str::parse::<f32>) =>
            {
                angle_count += 1;
            }
            _ => return false,
        }
    }
    words.len() - angle_count <= counts.len() && counts.iter().all(|&count| count <= 1)
}

fn is_family(words: &[&str]) -> bool {
    let is_identifier = |word: &&str| Parser::new(word).expect_ident().is_ok();
    match words {
        [] => false,
        [word] if word.starts_with('"') => true,
        [word] if GLOBAL_KEYWORDS.contains(word) || matches!(*word, "default" | "revert-layer") => {
            false
        }
        [first, _, ..] if GENERIC_FAMILIES.contains(first) => false,
        _ => words.iter().all(is_identifier),
    }
}

/// Whether the components of `background` are in a valid order and number. Colors are not parsed.
pub fn is_valid_background(words: &[&str]) -> bool {
    let classes: String = words.iter().map(|word| classify_background_token(word)).collect();
    let has_early_color = classes.rsplit_once(',').is_some_and(|(start, _)| start.contains('C'));
    !has_early_color && classes.split(',').all(is_valid_layer)
}

fn is_valid_layer(classes: &str) -> bool {
    let find_runs = |members: &str| -> Vec<&str> {
        classes.split(|class| !members.contains(class)).filter(|run| !run.is_empty()).collect()
    };
    let (positions, repeats) = (find_runs("hvcl/ka"), find_runs("rx"));
    !classes.is_empty()
        && [('I', 1), ('C', 1), ('A', 1), ('B', 2)]
            .iter()
            .all(|&(class, max_count)| classes.matches(class).count() <= max_count)
        && matches!(repeats[..], [] | ["r" | "rr" | "x"])
        && positions.len() <= 1
        && positions.iter().all(|position| POSITION.is_match(position))
}

fn classify_background_token(word: &str) -> char {
    match word {
        "," => ',',
        "/" => '/',
        "left" | "right" => 'h',
        "top" | "bottom" => 'v',
        "center" => 'c',
        "cover" | "contain" => 'k',
        "auto" => 'a',
        "repeat" | "no-repeat" => 'r',
        "repeat-x" | "repeat-y" => 'x',
        "scroll" | "fixed" => 'A',
        "border-box" | "padding-box" => 'B',
        _ if word == "none" || is_image(word) => 'I',
        _ if RelativeUnits::DEFAULT.evaluate(word, 1.0).is_some() => 'l',
        _ => 'C',
    }
}

pub fn is_image(word: &str) -> bool {
    ["url(", "gradient(", "image-set("].iter().any(|name| word.contains(name))
}
