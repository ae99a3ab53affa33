//! Joins lines into paragraphs, list items and code.

use super::line::PdfLine;
use super::reading_order::LayoutItem;
use crate::document::pdf::glyph::{compute_bounds, compute_median};
use crate::document::pdf::protocol::{LinkedText, Paragraph, PdfBlock};
use crate::document::pdf::text::{BULLETS, is_list_marker, is_right_to_left, is_unspaced_script};

const SENTENCE_ENDS: &[char] = &['.', '!', '?', ':', '。', '！', '？', '：', '”', '"'];

pub fn group_into_blocks(items: Vec<LayoutItem>) -> Vec<PdfBlock> {
    let (mut blocks, mut lines) = (Vec::new(), Vec::new());
    for item in items {
        match item {
            LayoutItem::Line(line) => lines.push(line),
            LayoutItem::Table(rows) => {
                append_blocks(&std::mem::take(&mut lines), &mut blocks);
                blocks.push(PdfBlock::Table(rows));
            }
        }
    }
    append_blocks(&lines, &mut blocks);
    blocks
}

/// Returns the baseline distance in ems, if `next` is below `last` and has the same font size.
fn measure_leading(last: &PdfLine, next: &PdfLine) -> Option<f64> {
    let is_below = next.baseline > last.baseline
        && next.rect.x0 < last.rect.x1
        && last.rect.x0 < next.rect.x1 + last.size;
    (is_below && has_same_size(last, next)).then(|| (next.baseline - last.baseline) / last.size)
}

fn has_same_size(a: &PdfLine, b: &PdfLine) -> bool {
    (a.size - b.size).abs() < 0.08 * a.size
}

fn append_blocks(lines: &[PdfLine], blocks: &mut Vec<PdfBlock>) {
    let leadings =
        lines.array_windows().filter(|[upper, _]| upper.rect.width() > 12.0 * upper.size);
    let mut leadings: Vec<f64> =
        leadings.filter_map(|[upper, lower]| measure_leading(upper, lower)).collect();
    leadings.sort_by(f64::total_cmp);
    let typical_leading =
        if leadings.len() < 3 { 1.3 } else { leadings[leadings.len() / 3].clamp(1.15, 2.4) };

    // A line of prose may consist only of an identifier in a monospaced font.
    let is_code = |index: usize| {
        let is_inline_code = index > 0
            && !lines[index - 1].is_code()
            && lines[index].words.len() < 3
            && measure_leading(&lines[index - 1], &lines[index])
                .is_some_and(|leading| leading < 1.1 * typical_leading)
            && !lines.get(index + 1).is_some_and(PdfLine::is_code);
        lines[index].is_code() && !is_inline_code
    };
    let mut start = 0;
    let mut previous_line = None;
    for end in 1..=lines.len() {
        let is_code_run = is_code(start);
        let continues_run = end < lines.len() && is_code(end) == is_code_run && {
            let baseline_gap = (lines[end].baseline - lines[end - 1].baseline) / lines[end].size;
            let is_close = measure_leading(&lines[end - 1], &lines[end])
                .is_some_and(|leading| leading < 1.22 * typical_leading);
            if is_code_run { (0.0..4.0).contains(&baseline_gap) } else { is_close }
        };
        if continues_run {
            continue;
        }
        let run = &lines[std::mem::replace(&mut start, end)..end];
        if is_code_run {
            blocks.push(PdfBlock::Code(format_code_block(run)));
            previous_line = None;
            continue;
        }
        for paragraph in split_paragraphs(run) {
            match blocks.last_mut().filter(|_| {
                previous_line.is_some_and(|last| continues_in_next_column(last, &paragraph[0]))
            }) {
                Some(PdfBlock::Paragraph(last)) => {
                    paragraph.iter().for_each(|line| last.text.push_line(&line.to_text()));
                    last.line_count += paragraph.len();
                }
                _ => blocks.push(PdfBlock::Paragraph(build_paragraph(paragraph))),
            }
            previous_line = paragraph.last();
        }
    }
}

fn format_code_block(lines: &[PdfLine]) -> String {
    let left = compute_bounds(lines.iter().map(|line| line.rect)).x0;
    let baseline_gaps =
        || lines.array_windows().map(|[upper, lower]| lower.baseline - upper.baseline);
    let line_spacing = baseline_gaps().fold(f64::MAX, f64::min).max(lines[0].size);
    let mut code = lines[0].to_code(left);
    for (line, baseline_gap) in lines[1..].iter().zip(baseline_gaps()) {
        code.extend([
            if baseline_gap > 1.6 * line_spacing { "\n\n" } else { "\n" },
            &line.to_code(left),
        ]);
    }
    code
}

fn ends_sentence(line: &PdfLine) -> bool {
    line.words.last().is_some_and(|word| word.text.ends_with(SENTENCE_ENDS))
}

/// Whether `line` is one complete word, as in a list of names.
fn is_single_word(line: &PdfLine) -> bool {
    matches!(line.words[..], [word] if !word.text.ends_with('-') && !word.text.contains(is_unspaced_script) && !word.text.chars().all(char::is_uppercase))
}

fn continues_sentence(last: &PdfLine, next: &PdfLine) -> bool {
    let first = &next.words[0].text;
    !ends_sentence(last) && first.starts_with(char::is_lowercase) && !is_list_marker(first)
}

/// Whether a sentence continues from `last`, at the bottom of a column, to `next`, atop another.
fn continues_in_next_column(last: &PdfLine, next: &PdfLine) -> bool {
    let continues_unspaced =
        next.words[0].text.starts_with(is_unspaced_script) && !ends_sentence(last);
    next.baseline < last.baseline
        && has_same_size(last, next)
        && last.rect.width() > 10.0 * last.size
        && (continues_sentence(last, next) || continues_unspaced)
}

/// Splits evenly spaced `lines` where one ends early, or the next is indented or styled
/// differently.
fn split_paragraphs<'l, 'a>(lines: &'l [PdfLine<'a>]) -> Vec<&'l [PdfLine<'a>]> {
    let text_bounds = compute_bounds(lines.iter().map(|line| line.rect));
    let mut line_count = 0;
    let continues = |last: &PdfLine, next: &PdfLine| {
        line_count += 1;
        let (em, first) = (last.size, next.words[0]);
        let is_rtl = last.words[0].text.starts_with(is_right_to_left);
        let is_centered = (last.rect.center().x - next.rect.center().x).abs() < 0.3 * em;
        let remaining_width =
            if is_rtl { last.rect.x0 - text_bounds.x0 } else { text_bounds.x1 - last.rect.x1 };
        let required_width =
            if first.text.starts_with(is_unspaced_script) { em } else { first.rect.width() };
        let ends_early = !is_centered && remaining_width > required_width + em;
        let indent = if is_centered || is_rtl { 0.0 } else { (next.rect.x0 - last.rect.x0) / em };
        let has_weight_change = last.measure_weight().max(next.measure_weight())
            > 1.3 * last.measure_weight().min(next.measure_weight());
        let starts_with_bullet = first.text.starts_with(BULLETS)
            && (first.glyph_indices.len() == 1 || !first.text.starts_with(['-', '–', '*']));
        let is_break = match () {
            _ if starts_with_bullet || last.is_toc_entry() => true,
            _ if [last, next].into_iter().all(is_single_word) => true,
            _ if continues_sentence(last, next) => {
                ends_early && remaining_width > 0.45 * text_bounds.width()
            }
            _ if is_list_marker(&first.text) => {
                ends_early || ends_sentence(last) || indent < -0.5 || line_count == 1
            }
            _ => {
                ends_early
                    || has_weight_change && line_count <= 2 && last.words.len() < 12
                    || indent > 0.7
                        && ends_sentence(last)
                        && (line_count > 1 || remaining_width > em)
                    || indent < -0.7 && line_count > 1
            }
        };
        if is_break {
            line_count = 0;
        }
        !is_break
    };
    lines.chunk_by(continues).collect()
}

fn build_paragraph(lines: &[PdfLine]) -> Paragraph {
    let mut text = LinkedText::default();
    lines.iter().for_each(|line| text.push_line(&line.to_text()));
    let mut bullet_x = None;
    if let Some((first, _)) = text.0.first_mut()
        && let Some(rest) = first.strip_prefix(BULLETS)
        && (rest.starts_with(' ') || first.starts_with(['•', '●', '▪', '◦']))
    {
        *first = rest.trim_start().into();
        bullet_x = Some(lines[0].rect.x0 as f32);
    }
    Paragraph {
        text,
        size: compute_median(lines.iter().map(|line| line.size)) as f32,
        weight: lines.iter().map(PdfLine::measure_weight).fold(f64::MAX, f64::min) as f32,
        line_count: lines.len(),
        bullet_x,
    }
}
