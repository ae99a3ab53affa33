//! The text runs that a page has laid out, each split into fragments of at most one line.

use std::ops::Range;

use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::dom::{LayoutBox, SnapshotDom, SnapshotNodeKind};
use super::paint::PaintRange;
use crate::model::tree::Rect;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    Visible,
    /// Contains the hidden reason.
    Hidden(&'static str),
    /// Contains the hidden reason to report if the pixel check fails.
    Uncertain(&'static str),
}

#[derive(Debug, Clone)]
pub struct TextFragment {
    pub byte_range: Range<usize>,
    pub rect: Rect,
    pub visibility: Visibility,
}

pub struct TextRun {
    /// A text node, a pseudo-element or a form control.
    pub node: usize,
    pub layout: usize,
    pub text: String,
    /// The number of leading UTF-16 code units of the text node that belong to a `::first-letter`.
    pub skipped_units: usize,
    pub fill: PaintRange,
    /// Whether it is a bullet or an icon, which may occlude text but is not content.
    pub is_decoration: bool,
    /// Whether the font reports no height, as math fonts do, so the fragment rectangles are
    /// estimates.
    pub has_estimated_rects: bool,
    /// In text order. Text between fragments is not drawn.
    pub fragments: Vec<TextFragment>,
}

/// The text that a form control displays, as reported by the injected script.
#[derive(Deserialize)]
struct FormControlText {
    text: String,
    rest: String,
    rect: Rect,
    fill: String,
}

const UNCHECKED: Visibility = Visibility::Hidden(crate::model::tree::UNCHECKED_REASON);

/// Returns the text runs of `dom` in node order.
pub fn collect_text_runs(dom: &SnapshotDom) -> Vec<TextRun> {
    let field_attribute = format!("{}-field", dom.marker_attribute);
    let mut runs = Vec::new();
    for (node_index, node) in dom.nodes.iter().enumerate() {
        match node.kind {
            SnapshotNodeKind::Text | SnapshotNodeKind::Pseudo => {
                let text_layouts =
                    node.layouts.clone().filter(|&layout| dom.layouts[layout].text >= 0);
                runs.extend(text_layouts.map(|layout| build_text_run(dom, node_index, layout)));
            }
            SnapshotNodeKind::Element => runs.extend(
                dom.get_attribute(node_index, &field_attribute)
                    .and_then(|field_json| build_form_control_run(dom, node_index, field_json)),
            ),
            _ => {}
        }
    }
    runs
}

fn build_text_run(dom: &SnapshotDom, node: usize, layout: usize) -> TextRun {
    let LayoutBox { text: rendered_text, text_boxes: lines, .. } = &dom.layouts[layout];
    let (rendered_text, node_text) = (dom.get_string(*rendered_text), dom.get_value(node));
    let source_text = find_source_text(rendered_text, node_text);
    let text = source_text.unwrap_or(rendered_text);
    let skipped_units = source_text
        .map_or(0, |suffix| count_utf16_units(&node_text[..node_text.len() - suffix.len()]));

    let mut lines: Vec<_> = dom.text_boxes[lines.clone()].iter().collect();
    lines.sort_by_key(|line| line.utf16_range.start);
    // Text boxes index the text before `text-transform`. If that text is unknown and was shorter,
    // the line boundaries cannot be recovered.
    let line_unit_count = lines.last().map_or(0, |line| line.utf16_range.end);
    if source_text.is_none()
        && lines.len() > 1
        && count_utf16_units(text) > line_unit_count.saturating_add(1)
    {
        lines.clear();
    }
    let mut chars = text.chars();
    let (mut utf16_offset, mut byte_offset) = (0, 0);
    let mut to_byte_offset = |target_offset: usize| {
        while utf16_offset < target_offset
            && let Some(character) = chars.next()
        {
            (utf16_offset, byte_offset) =
                (utf16_offset + character.len_utf16(), byte_offset + character.len_utf8());
        }
        byte_offset
    };
    let fragments = lines.iter().map(|line| TextFragment {
        byte_range: to_byte_offset(line.utf16_range.start)..to_byte_offset(line.utf16_range.end),
        rect: line.rect,
        visibility: UNCHECKED,
    });
    let mut fragments: Vec<_> =
        fragments.filter(|fragment| !fragment.byte_range.is_empty()).collect();
    let style = &dom.get_style(&dom.layouts[layout]).text;
    let has_estimated_rects = fragments.iter().any(|TextFragment { rect, .. }| {
        rect.height < 0.1 * style.font_size && rect.width > 0.2 * style.font_size
    });
    for TextFragment { rect, .. } in fragments.iter_mut().filter(|_| has_estimated_rects) {
        (rect.y, rect.height) = (rect.y - 0.85 * style.font_size, 1.1 * style.font_size);
    }
    TextRun {
        node,
        layout,
        text: text.into(),
        skipped_units,
        fill: style.fill,
        is_decoration: dom.nodes[node].kind == SnapshotNodeKind::Pseudo
            && is_decorative_text(dom.get_name(node), text),
        has_estimated_rects,
        fragments,
    }
}

/// Returns the suffix of `source_text` that equals `rendered_text` apart from case, accents and
/// width.
fn find_source_text<'a>(rendered_text: &str, source_text: &'a str) -> Option<&'a str> {
    if rendered_text == source_text {
        return Some(source_text);
    }
    let normalize = |character: char| {
        character
            .nfkd()
            .filter(|part| !is_combining_mark(*part))
            .flat_map(char::to_lowercase)
            .flat_map(char::to_uppercase)
    };
    let mut unmatched: Vec<char> = rendered_text.chars().flat_map(normalize).collect();
    let mut start = source_text.len();
    while !unmatched.is_empty() {
        let character = source_text[..start].chars().next_back()?;
        let parts: Vec<char> = normalize(character).collect();
        unmatched.truncate(unmatched.strip_suffix(&parts[..])?.len());
        start -= character.len_utf8();
    }
    Some(&source_text[start..])
}

fn build_form_control_run(dom: &SnapshotDom, node: usize, field_json: &str) -> Option<TextRun> {
    let FormControlText { text, rest, rect, fill } = serde_json::from_str(field_json).ok()?;
    let control_rect = dom.get_box(node)?.0.rect;
    let fragment = TextFragment {
        byte_range: 0..text.len(),
        rect: rect.translate(control_rect.x, control_rect.y),
        visibility: UNCHECKED,
    };
    let fragments = if text.is_empty() { Vec::new() } else { vec![fragment] };
    let layout = dom.nodes[node].layouts.start;
    Some(TextRun {
        node,
        layout,
        text: text + &rest,
        skipped_units: 0,
        fill: PaintRange::from_css_color(&fill),
        has_estimated_rects: false,
        is_decoration: false,
        fragments,
    })
}

/// Whether `text` is an icon, or a list marker without words: Markdown supplies its own markers.
fn is_decorative_text(pseudo: &str, text: &str) -> bool {
    let is_non_roman_letter = |c: char| c.is_alphabetic() && !"ivxlcdmIVXLCDM".contains(c);
    match pseudo {
        "marker" => {
            text.chars().filter(|c| c.is_alphabetic()).count() < 3
                || !text.contains(is_non_roman_letter)
        }
        _ => !text.is_empty() && text.chars().all(is_private_use),
    }
}

/// Whether `c` is in a Unicode private use area, as the glyphs of icon fonts are.
pub fn is_private_use(c: char) -> bool {
    matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{f0000}'..)
}

pub fn count_utf16_units(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.encode_utf16().count() }
}

/// Whether `c` paints any pixels. The `injection` module handles the characters that do not.
pub fn is_painted_char(c: char) -> bool {
    let is_format_char = matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}');
    !c.is_whitespace() && !c.is_control() && !is_format_char
}

/// Counts letters and digits, which unlike accents and punctuation paint the middle of a line.
pub fn count_letters(text: &str) -> usize {
    text.chars().filter(|c| c.is_alphanumeric() && !('\u{2b0}'..='\u{2ff}').contains(c)).count()
}

impl TextRun {
    pub fn get_fragment_text(&self, fragment: &TextFragment) -> &str {
        &self.text[fragment.byte_range.clone()]
    }
}

/// Returns the center of `line`, which every letter paints and no adjacent line does.
pub fn get_line_core(line: &Rect, is_vertical: bool) -> Rect {
    let (length, thickness) =
        if is_vertical { (line.height, line.width) } else { (line.width, line.height) };
    let (inline_inset, block_inset) = ((thickness / 8.0).min(length / 3.0), thickness / 4.0);
    let (x, y) =
        if is_vertical { (block_inset, inline_inset) } else { (inline_inset, block_inset) };
    Rect::new(line.x + x, line.y + y, line.width - 2.0 * x, line.height - 2.0 * y)
}
