//! Converts tesseract's TSV output to paragraphs. Tesseract recognizes text that is far too faint
//! or small for a person to read, so each word is checked against the pixels.

use super::protocol::{LinkedText, OcrImage, Paragraph, ParsedPage, PdfBlock, PdfHiddenReason};
use super::text::{is_list_marker, is_unspaced_script};
use super::visibility::{MIN_CONTRAST, MIN_X_HEIGHT_PT};
use crate::model::tree::Rect;

/// A line with lower confidence, out of 100, is image noise.
const MIN_CONFIDENCE: f32 = 45.0;

/// The minimum confidence in a figure, where most marks are not letters.
const MIN_FIGURE_CONFIDENCE: f32 = 70.0;

/// The words from one OCR run.
pub struct OcrResult(Vec<OcrWord>);

struct OcrWord {
    /// The block and paragraph numbers; `line` is the line number within that paragraph.
    paragraph: (u32, u32),
    line: u32,
    rect: Rect,
    confidence: f32,
    text: String,
}

/// Encodes `pixels` as a PGM file.
pub fn encode_pgm(ocr_image: &OcrImage, pixels: &[u8]) -> Vec<u8> {
    [format!("P5 {} {} 255\n", ocr_image.width, ocr_image.height).as_bytes(), pixels].concat()
}

fn compute_mean_confidence(words: &[OcrWord]) -> f32 {
    let length = |word: &OcrWord| word.text.len() as f32;
    words.iter().map(|word| word.confidence * length(word)).sum::<f32>()
        / words.iter().map(length).sum::<f32>().max(1.0)
}

/// Whether tesseract's `line` is text, and not marks that it took for letters.
fn is_text_line(line: &[OcrWord], is_figure: bool) -> bool {
    let is_word = |word: &OcrWord| word.text.chars().filter(|c| c.is_alphanumeric()).count() >= 2;
    match is_figure {
        true => compute_mean_confidence(line) >= MIN_FIGURE_CONFIDENCE && line.iter().any(is_word),
        false => compute_mean_confidence(line) >= MIN_CONFIDENCE,
    }
}

impl OcrResult {
    pub fn parse(tsv: &str) -> Self {
        let parse_word = |row: &str| {
            let fields: Vec<&str> = row.split('\t').collect();
            let ["5", _, block, paragraph, line, _, x, y, width, height, confidence, text] =
                fields[..]
            else {
                return None;
            };
            let parse_number = |field: &str| {
                field.parse::<f32>().ok().filter(|parse_number| parse_number.is_finite())
            };
            Some(OcrWord {
                paragraph: (block.parse().ok()?, paragraph.parse().ok()?),
                line: line.parse().ok()?,
                rect: Rect::new(
                    parse_number(x)?,
                    parse_number(y)?,
                    parse_number(width)?,
                    parse_number(height)?,
                ),
                confidence: parse_number(confidence)?,
                text: Some(text.trim()).filter(|text| !text.is_empty())?.into(),
            })
        };
        Self(tsv.lines().filter_map(parse_word).collect())
    }

    /// Returns the mean word confidence, out of 100.
    pub fn confidence(&self) -> f32 {
        compute_mean_confidence(&self.0)
    }

    /// Appends the recognized text to `page`, after its existing blocks.
    pub fn add_to_page(mut self, page: &mut ParsedPage, ocr_image: &OcrImage, pixels: &[u8]) {
        let is_duplicate = |word: &OcrWord| {
            // The bounds of a watermark enclose smaller words that are not part of it.
            let is_similar = |rect: &&Rect| rect.width.min(rect.height) <= 3.0 * word.rect.height;
            let similar = ocr_image.text_rects.iter().filter(is_similar);
            similar.map(|rect| rect.intersection(&word.rect).area()).sum::<f32>()
                > 0.4 * word.rect.area()
        };
        self.0.retain(|word| !is_duplicate(word));
        let mut blocks = Vec::new();
        let mut visible_text = String::new();
        let mut hidden_runs = Vec::new();
        for words in self.0.chunk_by(|a, b| a.paragraph == b.paragraph) {
            let mut paragraph = Paragraph::default();
            let paragraph_rect = words
                .iter()
                .map(|word| word.rect)
                .fold(words[0].rect, |bounds, rect| bounds.union(&rect));
            let lines = words.chunk_by(|a, b| a.line == b.line);
            for line in lines.filter(|line| is_text_line(line, ocr_image.is_figure)) {
                if is_list_marker(&line[0].text) {
                    blocks.push(PdfBlock::Paragraph(std::mem::take(&mut paragraph)));
                }
                let height = line.iter().map(|word| word.rect.height).fold(0.0, f32::max);
                let is_tiny = ocr_image
                    .scale
                    .is_some_and(|scale| f64::from(height / scale) < 2.0 * MIN_X_HEIGHT_PT);
                let (visible, hidden): (Vec<&OcrWord>, _) = line
                    .iter()
                    .partition(|word| !is_tiny && has_contrast(word.rect, ocr_image, pixels));
                if !hidden.is_empty() {
                    hidden_runs.push((
                        if is_tiny { PdfHiddenReason::Tiny } else { PdfHiddenReason::Contrast },
                        join_words(&hidden),
                    ));
                }
                let text = join_words(&visible);
                visible_text.push_str(&text);
                paragraph.text.push_line(&LinkedText(vec![(text, None)]));
                let span = line.iter().fold(line[0].rect, |span, word| span.union(&word.rect));
                // Tesseract reports table rows and list items as the lines of one paragraph.
                let has_wide_gap = line
                    .array_windows()
                    .any(|[left, right]| right.rect.x - left.rect.right() > 3.0 * height);
                if has_wide_gap || span.width < 0.8 * paragraph_rect.width {
                    blocks.push(PdfBlock::Paragraph(std::mem::take(&mut paragraph)));
                }
            }

            blocks.push(PdfBlock::Paragraph(paragraph));
        }
        blocks.retain(
            |block| !matches!(block, PdfBlock::Paragraph(paragraph) if paragraph.text.is_empty()),
        );
        page.blocks.extend(blocks);
        reclassify_matching_text_layer(page, &visible_text);
        page.hidden.extend(hidden_runs);
    }
}

fn join_words(words: &[&OcrWord]) -> String {
    let mut line = String::new();
    for word in words {
        let is_unspaced_pair =
            line.ends_with(is_unspaced_script) && word.text.starts_with(is_unspaced_script);
        line.extend([if line.is_empty() || is_unspaced_pair { "" } else { " " }, &word.text]);
    }
    line
}

/// Whether the darkest and lightest pixels in `rect` differ by `MIN_CONTRAST`, ignoring outliers.
fn has_contrast(rect: Rect, ocr_image: &OcrImage, pixels: &[u8]) -> bool {
    let rect = rect.inflate(2.0).intersection(&Rect::new(
        0.0,
        0.0,
        ocr_image.width as f32,
        ocr_image.height as f32,
    ));
    let rows = pixels
        .chunks(ocr_image.width.max(1) as usize)
        .skip(rect.y as usize)
        .take(rect.height as usize);
    let mut luma_values: Vec<u8> = rows
        .filter_map(|row| row.get(rect.x as usize..rect.right() as usize))
        .flatten()
        .copied()
        .collect();
    luma_values.sort_unstable();
    let outlier_count = luma_values.len() / 200;
    !luma_values.is_empty()
        && f64::from(
            luma_values[luma_values.len() - 1 - outlier_count] - luma_values[outlier_count],
        ) >= MIN_CONTRAST
}

/// Moves hidden text that matches the `visible` OCR text to `page.non_rendered`. Such a text layer
/// conceals nothing, so it is only scanned.
fn reclassify_matching_text_layer(page: &mut ParsedPage, visible: &str) {
    let list_ngrams = |text: &str| {
        let letters: Vec<char> = text.chars().filter(|c| c.is_alphanumeric()).collect();
        letters.windows(4).map(String::from_iter).collect::<Vec<_>>()
    };
    let visible: std::collections::HashSet<String> = list_ngrams(visible).into_iter().collect();
    let matches_ocr = |(_, text): &mut (PdfHiddenReason, String)| {
        let ngrams = list_ngrams(text);
        let matched: Vec<bool> = ngrams.iter().map(|ngram| visible.contains(ngram)).collect();
        !matched.is_empty()
            && matched
                .chunks(40)
                .all(|chunk| chunk.iter().filter(|&&matched| matched).count() * 3 > chunk.len())
    };
    page.non_rendered.extend(page.hidden.extract_if(.., matches_ocr).map(|(_, text)| text));
}
