//! Groups glyphs into words, in paint order.

use std::rc::Rc;

use hayro::kurbo::Rect;
use unicode_normalization::UnicodeNormalization;

use super::glyph::{Glyph, compute_bounds, compute_median, get_upright_transform};
use super::shape::UNMAPPED_CHAR;
use super::text::is_unspaced_script;

/// A wider gap separates words. TeX's thin space is 0.17 em; kerning stays below this value.
pub const MIN_WORD_GAP_EM: f64 = 0.14;

/// A page with more bullet candidates contains a chart.
const MAX_BULLETS: usize = 200;

#[derive(Clone)]
pub struct PdfWord {
    pub text: String,
    /// Indices into the page's list of glyphs.
    pub glyph_indices: Vec<usize>,
    /// The bounding box of its glyphs, in page coordinates.
    pub bbox: Rect,
    pub angle: i16,
    /// Its extent on the line, after the page is rotated so that the line runs rightward.
    pub rect: Rect,
    pub baseline: f64,
    pub size: f64,
    pub weight: f64,
    pub order: usize,
    pub is_monospaced: bool,
    /// Whether a space glyph precedes it.
    pub follows_space: bool,
    pub link: Option<Rc<str>>,
}

/// Groups the `glyphs` that match `predicate` into words.
pub fn group_into_words(glyphs: &[Glyph], predicate: impl Fn(&Glyph) -> bool) -> Vec<PdfWord> {
    let mut selected = Vec::new();
    let mut follows_space = false;
    for (index, glyph) in glyphs.iter().enumerate() {
        if glyph.shape.is_space() {
            follows_space = true;
        } else if predicate(glyph) {
            selected.push((index, std::mem::take(&mut follows_space)));
        }
    }
    let mut words = Vec::new();
    for line in selected.chunk_by(|a, b| continues_line(&glyphs[a.0], &glyphs[b.0])) {
        let spacing = measure_letter_spacing(glyphs, line);
        let (mut start, mut end) = (0, f64::MIN);
        for (position, &(index, follows_space)) in line.iter().enumerate() {
            let glyph = &glyphs[index];
            if position > 0 {
                let last = &glyphs[line[position - 1].0];
                let gap = (glyph.origin.x - end) / glyph.size.max(last.size) - spacing;
                let is_unspaced_pair = is_unspaced_script(last.shape.first_char())
                    && is_unspaced_script(glyph.shape.first_char());
                if gap
                    > if follows_space {
                        0.03
                    } else if is_unspaced_pair {
                        0.5
                    } else {
                        MIN_WORD_GAP_EM
                    }
                {
                    words.push(build_word(glyphs, &line[start..position]));
                    start = position;
                }
            }
            end = end.max(glyph.end_x());
        }
        words.push(build_word(glyphs, &line[start..]));
    }
    words
}

/// Whether `next` continues the line of `last`, possibly as a subscript, superscript or accent.
fn continues_line(last: &Glyph, next: &Glyph) -> bool {
    let size = last.size.max(next.size);
    let max_rise = if (last.size - next.size).abs() > 0.1 * size { 0.65 } else { 0.4 };
    last.angle == next.angle
        && (last.origin.y - next.origin.y).abs() <= max_rise * size
        && next.origin.x >= last.origin.x - 0.45 * size
        && next.origin.x <= last.end_x() + size
        && (next.origin.x >= last.origin.x - 0.1 * size
            || get_combining_accent(last).or(get_combining_accent(next)).is_some())
}

/// Returns the uniform gap, in ems, between the letters of l e t t e r - s p a c e d text, or 0.
fn measure_letter_spacing(glyphs: &[Glyph], line: &[(usize, bool)]) -> f64 {
    let pairs = line
        .array_windows()
        .filter(|[_, (_, follows_space)]| !follows_space)
        .map(|[(index, _), (next_index, _)]| (&glyphs[*index], &glyphs[*next_index]));
    let letter_pairs = pairs.filter(|(a, b)| {
        a.shape.first_char().is_alphabetic() && b.shape.first_char().is_alphabetic()
    });
    let gaps: Vec<f64> = letter_pairs.map(|(a, b)| (b.origin.x - a.end_x()) / a.size).collect();
    let is_letter_spaced =
        gaps.len() >= 3 && gaps.iter().filter(|&&gap| gap < 0.03).count() * 5 < gaps.len();
    if is_letter_spaced { compute_median(gaps.into_iter()).min(0.6) } else { 0.0 }
}

/// Returns the combining form of `glyph`, if it is a standalone accent.
fn get_combining_accent(glyph: &Glyph) -> Option<char> {
    const SPACING: &str = "`´ˆ˜¯˘˙¨˚˝ˇ¸˛";
    const COMBINING: &str = "\u{300}\u{301}\u{302}\u{303}\u{304}\u{306}\u{307}\u{308}\u{30a}\u{30b}\u{30c}\u{327}\u{328}";
    match glyph.shape.first_char() {
        c @ '\u{300}'..='\u{36f}' => Some(c),
        c if c.is_ascii() && c != '`' => None,
        c => SPACING
            .chars()
            .zip(COMBINING.chars())
            .find(|(spacing, _)| *spacing == c)
            .map(|pair| pair.1),
    }
}

/// Formats `run` as a superscript or subscript of `base`, so that 10⁶ is not read as 106.
fn format_super_or_subscript(run: &str, is_superscript: bool, base: &str) -> String {
    let forms = if is_superscript {
        "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻ⁿⁱ"
    } else {
        "₀₁₂₃₄₅₆₇₈₉₊₋₋ₙᵢ"
    };
    let convert_char = |c| {
        "0123456789+-−ni".chars().zip(forms.chars()).find(|pair| pair.0 == c).map(|pair| pair.1)
    };
    let is_digit = |c: char| c.is_ascii_digit();
    match run.chars().map(convert_char).collect() {
        Some(converted) => converted,
        None if is_superscript && base.ends_with(is_digit) && run.starts_with(is_digit) => {
            format!("^{run}")
        }
        None => run.into(),
    }
}

/// Returns the text of `run`, with each accent after its base letter.
fn compose_text(run: &[&Glyph]) -> String {
    let (mut text, mut pending_accent) = (String::new(), None);
    for (index, glyph) in run.iter().enumerate() {
        let is_over = |base: Option<&&Glyph>| {
            let center_x = (get_upright_transform(glyph.angle) * glyph.bbox.center()).x;
            base.is_some_and(|base| (base.origin.x..base.end_x()).contains(&center_x))
        };
        match get_combining_accent(glyph) {
            Some(mark) if is_over(run.get(index + 1)) => pending_accent = Some(mark),
            Some(mark) if is_over(run.get(index.wrapping_sub(1))) => text.push(mark),
            _ if let Some(accent) = pending_accent.take() => {
                text.push_str(&glyph.shape.text.replace('ı', "i"));
                text.push(accent);
            }
            _ => text.push_str(&glyph.shape.text),
        }
    }
    text
}

fn build_word(glyphs: &[Glyph], entries: &[(usize, bool)]) -> PdfWord {
    let word_glyphs: Vec<&Glyph> = entries.iter().map(|&(index, _)| &glyphs[index]).collect();
    let largest = word_glyphs.iter().fold(word_glyphs[0], |largest, next| {
        if next.size > largest.size * 1.05 { next } else { largest }
    });
    let get_script_position = |glyph: &Glyph| {
        let rise = (largest.origin.y - glyph.origin.y) / largest.size;
        (glyph.size < 0.9 * largest.size && rise.abs() > 0.1).then_some(rise > 0.0)
    };
    let mut text = String::new();
    for run in word_glyphs.chunk_by(|a, b| get_script_position(a) == get_script_position(b)) {
        let run_text = compose_text(run);
        text += &get_script_position(run[0])
            .map(|is_superscript| format_super_or_subscript(&run_text, is_superscript, &text))
            .unwrap_or(run_text);
    }
    if !text.is_ascii() {
        text = text.nfc().filter(|&c| c != UNMAPPED_CHAR).collect();
    }
    let (baseline, size) = (largest.origin.y, largest.size);
    let rect = |glyph: &&Glyph| {
        Rect::new(glyph.origin.x, baseline - 0.7 * size, glyph.end_x(), baseline + 0.15 * size)
            .abs()
    };
    let weight = |glyph: &&Glyph| glyph.shape.weight * if glyph.is_stroked { 1.5 } else { 1.0 };
    PdfWord {
        text,
        glyph_indices: entries.iter().map(|&(index, _)| index).collect(),
        bbox: compute_bounds(word_glyphs.iter().map(|glyph| glyph.bbox)),
        angle: largest.angle,
        rect: compute_bounds(word_glyphs.iter().map(rect)),
        baseline,
        size,
        weight: word_glyphs.iter().map(weight).sum::<f64>() / word_glyphs.len() as f64,
        order: word_glyphs[0].order,
        is_monospaced: false,
        follows_space: entries[0].1,
        link: None,
    }
}

/// Inserts a bullet before each line that one of `candidates` precedes: browsers print list bullets
/// as paths.
pub fn insert_bullets(words: Vec<PdfWord>, candidates: &[Rect]) -> Vec<PdfWord> {
    let mut output: Vec<PdfWord> = Vec::new();
    for word in words {
        let em = word.size;
        let starts_line =
            output.last().is_none_or(|last| (last.baseline - word.baseline).abs() > 0.7 * em);
        let bullet_area = Rect::new(
            word.rect.x0 - 1.8 * em,
            word.baseline - 0.75 * em,
            word.rect.x0 - 0.2 * em,
            word.baseline + 0.1 * em,
        );
        let is_bullet = |dot: &&Rect| bullet_area.contains_rect(**dot) && dot.width() < 0.5 * em;
        if starts_line
            && word.angle == 0
            && candidates.len() <= MAX_BULLETS
            && let Some(&bbox) = candidates.iter().find(is_bullet)
        {
            let rect = Rect { x0: bbox.x0, x1: bbox.x1, ..word.rect };
            output.push(PdfWord {
                text: "•".into(),
                glyph_indices: vec![word.glyph_indices[0]],
                bbox,
                rect,
                link: None,
                ..word.clone()
            });
        }
        output.push(word);
    }
    output
}
