//! Reads one page: records its content, classifies visibility, lays out text, and renders for OCR.

use std::cell::LazyCell;
use std::collections::HashSet;

use hayro::hayro_interpret::hayro_syntax::Pdf;
use hayro::hayro_interpret::hayro_syntax::page::Page;
use hayro::kurbo::Rect;
use image::{GrayImage, RgbImage};

use super::fonts::ReferenceAlphabet;
use super::glyph::{Glyph, compute_bounds, measure_overlap};
use super::protocol::{self, MAX_OCR_PIXELS, OcrImage, PdfHiddenReason, PdfPageError};
use super::record::PageRecording;
use super::renderer::{self, PdfRenderer};
use super::shape::{ShapeCache, UNMAPPED_CHAR};
use super::text_detection::{DETECTION_SCALE, find_letters};
use super::words::{PdfWord, group_into_words, insert_bullets};
use super::{annotations, layout, open, visibility};
use crate::model::ocr_mode::OcrMode;
use crate::model::tree;

/// Tesseract is trained on 300 dpi.
const OCR_SCALE: f64 = 300.0 / 72.0;

/// A page with a large image and fewer characters goes to OCR without text detection.
const MAX_STAMP_CHARS: usize = 200;

/// Images that cover more than this fraction of a page are a scan; smaller ones are figures.
const MIN_SCAN_COVERAGE: f64 = 0.5;
/// Images that together cover less of a page are icons.
const MIN_FIGURE_COVERAGE: f64 = 0.004;
/// Fewer filled curves cannot be text converted to outlines.
const MIN_CURVES: usize = 20;
/// The number of detected letters at which a scan, or a figure, goes to OCR. A logo has fewer than
/// a figure.
const MIN_SCAN_LETTERS: usize = 2;
const MIN_FIGURE_LETTERS: usize = 10;

/// The longer side of the thumbnail from which the page's background colors are sampled.
const THUMBNAIL_SIZE_PX: f64 = 200.0;

/// The part of a page that OCR reads.
struct OcrTarget {
    region: Rect,
    is_figure: bool,
}

pub struct PageReader<'a> {
    pub renderer: PdfRenderer<'a>,
    reference_pdf: &'a Pdf,
    shapes: ShapeCache,
    ocr: OcrMode,
}

impl<'a> PageReader<'a> {
    pub fn new(reference_pdf: &'a Pdf, ocr: OcrMode) -> Self {
        Self {
            renderer: PdfRenderer::new(),
            reference_pdf,
            shapes: ShapeCache::new(ReferenceAlphabet::from_pdf(reference_pdf)),
            ocr,
        }
    }

    pub fn read_page(&mut self, page: &'a Page<'a>) -> (protocol::ParsedPage, GrayImage) {
        let page_rect = renderer::get_page_rect(page);
        let mut recording =
            PageRecording::from_page(&self.renderer, page, page.xref(), &mut self.shapes);
        let mut hidden = self.find_disabled_layer_text(page, &recording.glyphs);
        let render = |render_rect, scale| self.renderer.render_region(page, render_rect, scale);
        let scale = THUMBNAIL_SIZE_PX / page_rect.size().max_side();
        let thumbnail = LazyCell::new(|| render(page_rect, scale));
        let links = annotations::read_annotations(page, &mut recording, &|position| {
            let pixel = thumbnail
                .get_pixel_checked((position.x * scale) as u32, (position.y * scale) as u32);
            pixel.map_or([255; 3], |pixel| pixel.0).map(f64::from)
        });
        visibility::classify_glyphs(&mut recording.glyphs, &recording.graphics, page_rect, render);
        let glyphs = &recording.glyphs;
        hidden.extend(collect_hidden_runs(glyphs));

        let mut visible_words = group_into_words(glyphs, |glyph| glyph.hidden_reason.is_none());
        visible_words.retain(|word| !word.text.is_empty() && self.ocr != OcrMode::Always);
        for word in &mut visible_words {
            word.is_monospaced = word
                .glyph_indices
                .iter()
                .all(|&position| self.shapes.is_monospaced(glyphs[position].shape.font));
            let link = links.iter().find(|(rect, _)| measure_overlap(word.bbox, *rect) > 0.5);
            word.link = link.map(|(_, url)| url.clone());
        }
        let (mut scan, mut pixels) = (None, GrayImage::default());
        let ocr_target = match self.ocr == OcrMode::Always || needs_ocr(&recording, page_rect) {
            true => Some(OcrTarget { region: page_rect, is_figure: false }),
            false => find_image_text(&recording, page_rect, render),
        };
        if let Some(OcrTarget { region, is_figure }) = ocr_target {
            let scale = OCR_SCALE.min((MAX_OCR_PIXELS * 0.99 / page_rect.area()).sqrt());
            if self.ocr != OcrMode::Off {
                pixels = image::imageops::grayscale(&render(region, scale));
            }
            let to_pixel_rect = |word: &PdfWord| {
                let bbox = (word.bbox - region.origin().to_vec2()).scale_from_origin(scale);
                tree::Rect::new(
                    bbox.x0 as f32,
                    bbox.y0 as f32,
                    bbox.width() as f32,
                    bbox.height() as f32,
                )
            };
            let text_rects = visible_words.iter().map(to_pixel_rect).collect();
            scan = Some(OcrImage {
                width: pixels.width(),
                height: pixels.height(),
                scale: Some(scale as f32),
                text_rects,
                is_figure,
            });
        }
        let parsed_page = protocol::ParsedPage {
            blocks: layout::build_blocks(
                insert_bullets(visible_words, &recording.bullet_candidates),
                &recording.rules,
            ),
            hidden,
            non_rendered: recording.non_rendered,
            ocr_image: scan,
            error: open::has_missing_content(page).then_some(PdfPageError::Damaged),
            ..Default::default()
        };
        (parsed_page, pixels)
    }

    /// Returns the text of disabled layers: the extra glyphs that `page` draws when layers are
    /// ignored.
    fn find_disabled_layer_text(
        &mut self,
        page: &Page<'a>,
        drawn_glyphs: &[Glyph],
    ) -> Vec<(PdfHiddenReason, String)> {
        if !page.xref().has_optional_content_groups() {
            return Vec::new();
        }
        let get_key = |glyph: &Glyph| {
            (glyph.shape.first_char(), glyph.origin.x.to_bits(), glyph.origin.y.to_bits())
        };
        let drawn_glyphs: HashSet<_> = drawn_glyphs.iter().map(get_key).collect();
        let mut all_glyphs = PageRecording::from_page(
            &self.renderer,
            page,
            self.reference_pdf.xref(),
            &mut self.shapes,
        )
        .glyphs;
        for glyph in &mut all_glyphs {
            glyph.hidden_reason =
                (!drawn_glyphs.contains(&get_key(glyph))).then_some(PdfHiddenReason::Layer);
        }
        collect_hidden_runs(&all_glyphs)
    }
}

/// Returns each run of hidden text that no visible text interrupts.
fn collect_hidden_runs(glyphs: &[Glyph]) -> Vec<(PdfHiddenReason, String)> {
    let mut runs: Vec<(PdfHiddenReason, String)> = Vec::new();
    let mut last: Option<&Glyph> = None;
    let mut follows_space = false;
    for glyph in glyphs {
        if glyph.shape.is_space() {
            follows_space = true;
            continue;
        }
        match (
            glyph.hidden_reason,
            last.filter(|last| last.hidden_reason.is_some()),
            runs.last_mut(),
        ) {
            (None, ..) => {}
            (Some(glyph_reason), Some(last), Some((reason, text)))
                if glyph_reason == *reason || !follows_space && last.origin.y == glyph.origin.y =>
            {
                let gap =
                    (glyph.origin.x - last.end_x()).max((glyph.origin.y - last.origin.y).abs());
                if follows_space || gap > 0.15 * glyph.size {
                    text.push(' ');
                }
                text.push_str(&glyph.shape.text);
            }
            (Some(glyph_reason), ..) => runs.push((glyph_reason, glyph.shape.text.clone())),
        }
        (last, follows_space) = (Some(glyph), false);
    }
    runs
}

fn measure_image_coverage(recording: &PageRecording, page_rect: Rect) -> f64 {
    recording.images.iter().map(Rect::area).sum::<f64>() / page_rect.area()
}

/// Whether the page displays text that its visible glyphs do not account for.
fn needs_ocr(recording: &PageRecording, page_rect: Rect) -> bool {
    let count_glyphs = |predicate: &dyn Fn(&Glyph) -> bool| {
        recording.glyphs.iter().filter(|glyph| !glyph.shape.is_space() && predicate(glyph)).count()
    };
    let unknown_count = count_glyphs(&|glyph| glyph.shape.first_char() == UNMAPPED_CHAR);
    let readable_count =
        count_glyphs(&|glyph| glyph.hidden_reason.is_none()).saturating_sub(unknown_count);
    let mismatched_count = count_glyphs(&|glyph| {
        glyph.hidden_reason == Some(PdfHiddenReason::Font) && glyph.bbox.area() > 0.0
    });
    let text_layer_count = count_glyphs(&|glyph| {
        glyph.hidden_reason.is_some()
            && recording.images.iter().take(64).any(|image| image.contains(glyph.bbox.center()))
            || glyph.hidden_reason == Some(PdfHiddenReason::Font)
    });
    let image_coverage = measure_image_coverage(recording, page_rect);
    mismatched_count > 10
        || unknown_count > 10 && unknown_count * 4 > readable_count
        || image_coverage > 0.05 && text_layer_count > (readable_count / 2).max(MAX_STAMP_CHARS / 4)
        || image_coverage > MIN_SCAN_COVERAGE && readable_count < MAX_STAMP_CHARS
        || image_coverage > 0.02 && readable_count < 10
        || recording.curve_count > MIN_CURVES + 10 * readable_count
            && readable_count < MAX_STAMP_CHARS
}

/// Returns the bounds of the images and outlines that show letters which no visible glyph draws.
fn find_image_text(
    recording: &PageRecording,
    page_rect: Rect,
    render: impl Fn(Rect, f64) -> RgbImage,
) -> Option<OcrTarget> {
    let outlines = recording.curve_bounds.filter(|_| recording.curve_count > MIN_CURVES);
    let regions =
        recording.images.iter().chain(&outlines).map(|region| region.intersect(page_rect));
    let regions: Vec<Rect> = regions.filter(|region| region.area() > 0.0).collect();
    let image_coverage = regions.iter().map(Rect::area).sum::<f64>() / page_rect.area();
    if image_coverage < MIN_FIGURE_COVERAGE {
        return None;
    }
    let add_margin = |rect: Rect| rect.inflate(8.0, 8.0).intersect(page_rect);
    let search_rect = add_margin(compute_bounds(regions.iter().copied()));
    let scale = DETECTION_SCALE.min((MAX_OCR_PIXELS / search_rect.area()).sqrt());
    let origin = search_rect.origin().to_vec2();
    let visible_glyphs = recording.glyphs.iter().filter(|glyph| glyph.hidden_reason.is_none());
    let glyph_count = visible_glyphs.clone().count();
    let letters = find_letters(
        &image::imageops::grayscale(&render(search_rect, scale)),
        visible_glyphs.map(|glyph| (glyph.bbox - origin).scale_from_origin(scale)),
    );
    let is_scan = measure_image_coverage(recording, page_rect) > MIN_SCAN_COVERAGE;
    if letters.len() < if is_scan { MIN_SCAN_LETTERS } else { MIN_FIGURE_LETTERS } {
        return None;
    } else if is_scan {
        // Large images are decoration on a page whose text is nearly all glyphs.
        return Some(OcrTarget { region: page_rect, is_figure: 10 * letters.len() < glyph_count });
    }
    let centers = letters.iter().map(|center| (center.to_vec2() / scale + origin).to_point());
    let text_bounds =
        compute_bounds(centers.map(|center| Rect::from_center_size(center, (16.0, 16.0))));
    let with_text = regions.into_iter().filter(|region| region.overlaps(text_bounds));
    let region = add_margin(with_text.reduce(|merged, region| merged.union(region))?);
    Some(OcrTarget { region, is_figure: true })
}
