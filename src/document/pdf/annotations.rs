//! Reads link annotations, notes, and the form fields that a viewer renders itself.

use std::rc::Rc;

use hayro::hayro_interpret::RectExt;
use hayro::hayro_interpret::hayro_syntax::object::{self, Array, Dict, Name, Stream};
use hayro::hayro_interpret::hayro_syntax::page::Page;
use hayro::kurbo::{Affine, Point, Rect};

use super::glyph::{Glyph, Rgb, compute_bounds, measure_overlap};
use super::protocol::PdfHiddenReason;
use super::record::{Graphic, PageRecording};
use super::renderer;
use super::shape::{GlyphShape, UNITS_PER_EM};
use super::text::is_unspaced_script;

/// Annotation flags: Hidden and NoView.
const HIDDEN_FLAGS: u32 = 1 << 1 | 1 << 5;
/// Field flags.
const MULTILINE: u32 = 1 << 12;
const PASSWORD: u32 = 1 << 13;
const PUSH_BUTTON: u32 = 1 << 16;

pub type LinkAnnotation = (Rect, Rc<str>);

/// Decodes a PDF text string.
pub fn decode_text_string(bytes: &[u8]) -> String {
    encoding_rs::WINDOWS_1252.decode(bytes).0.into_owned()
}

fn get_text(dict: &Dict, key: &str) -> Option<String> {
    dict.get::<object::String>(key).map(|text| decode_text_string(text.as_bytes()))
}

/// Returns the first value that `get` finds in `field` or its ancestors.
fn get_inherited<'a, T>(field: &Dict<'a>, get: impl Fn(&Dict<'a>) -> Option<T>) -> Option<T> {
    let ancestors = std::iter::successors(Some(field.clone()), |field| field.get("Parent"));
    ancestors.take(16).find_map(|field| get(&field))
}

/// Adds form fields and notes to `recording`, and returns the links. `sample_color` returns the
/// rendered color of the page at a point.
pub fn read_annotations(
    page: &Page,
    recording: &mut PageRecording,
    sample_color: &dyn Fn(Point) -> Rgb,
) -> Vec<LinkAnnotation> {
    let mut links = Vec::new();
    for annotation in page.raw().get::<Array>("Annots").iter().flat_map(Array::filter_iter::<Dict>)
    {
        let rect = annotation.get::<object::Rect>("Rect").map(|rect| rect.to_kurbo());
        let rect = renderer::get_page_transform(page).transform_rect_bbox(rect.unwrap_or_default());
        let value = get_inherited(&annotation, |field| get_text(field, "V"));
        let notes = [get_text(&annotation, "Contents"), get_text(&annotation, "TU"), value.clone()];
        recording.non_rendered.extend(notes.into_iter().flatten());
        if annotation.get::<u32>("F").unwrap_or(0) & HIDDEN_FLAGS != 0 {
            continue;
        }
        let url = annotation.get::<Dict>("A").and_then(|action| get_text(&action, "URI"));
        links.extend(url.map(|url| (rect, url.into())));

        let flags = get_inherited(&annotation, |field| field.get::<u32>("Ff")).unwrap_or(0);
        let has_text_appearance = annotation
            .get::<Dict>("AP")
            .and_then(|appearance_dict| appearance_dict.get::<Stream>("N"));
        let has_text_appearance = has_text_appearance.is_some_and(|stream| {
            stream
                .decoded_data()
                .is_ok_and(|data| data.windows(2).any(|pair| pair.eq_ignore_ascii_case(b"Tj")))
        });
        if annotation.get::<Name>("Subtype").is_some_and(|subtype| subtype.as_str() == "Widget") {
            // The border of a field is not a table cell.
            recording.rules.retain(|rule| !rect.inflate(3.0, 3.0).contains_rect(*rule));
        }
        let field = FormField {
            annotation: &annotation,
            rect,
            page_rect: renderer::get_page_rect(page),
            sample_color,
        };
        match get_inherited(&annotation, |field| field.get::<Name>("FT")).as_deref() {
            Some(b"Btn") if flags & PUSH_BUTTON == 0 => {
                let is_checked =
                    annotation.get::<Name>("AS").is_some_and(|state| state.as_str() != "Off");
                let is_check_mark = |glyph: &Glyph| {
                    measure_overlap(glyph.bbox, rect) > 0.9
                        && !glyph.shape.first_char().is_alphanumeric()
                };
                recording.glyphs.retain(|glyph| !is_check_mark(glyph));
                field.draw_value(if is_checked { "☑" } else { "☐" }, false, recording);
            }
            Some(b"Tx" | b"Ch") if !has_text_appearance && flags & PASSWORD == 0 => {
                field.draw_value(&value.unwrap_or_default(), flags & MULTILINE != 0, recording);
            }
            _ => {}
        }
    }
    links
}

struct FormField<'f, 'a> {
    annotation: &'f Dict<'a>,
    rect: Rect,
    page_rect: Rect,
    sample_color: &'f dyn Fn(Point) -> Rgb,
}

impl FormField<'_, '_> {
    /// Returns the font size and color of the field's default appearance. Size 0 means auto-size.
    fn parse_default_appearance(&self) -> (f64, Rgb) {
        let appearance =
            get_inherited(self.annotation, |field| get_text(field, "DA")).unwrap_or_default();
        let (mut size, mut color, mut operands) = (0.0, [0.0; 3], Vec::new());
        for token in appearance.split_whitespace() {
            if let Ok(number) = token.parse() {
                operands.push(number);
                continue;
            }
            match token {
                "Tf" => size = operands.last().copied().unwrap_or(0.0),
                "g" | "rg" | "k" => color = convert_color(&operands).unwrap_or(color),
                _ => {}
            }
            operands.clear();
        }
        (size, color)
    }

    /// Draws `value` in the field's rectangle, above all other content. Overflow is clipped.
    fn draw_value(&self, value: &str, is_multiline: bool, recording: &mut PageRecording) {
        let ((size, color), rect) = (self.parse_default_appearance(), self.rect);
        let estimate_width = |c: char| if is_unspaced_script(c) { 1.0 } else { 0.42 };
        let auto_size = if is_multiline {
            10.0
        } else {
            rect.width() / value.chars().map(estimate_width).sum::<f64>()
        };
        let size = if size > 0.0 { size } else { auto_size.min(12.0) }.min(rect.height());
        let appearance_dict = self.annotation.get::<Dict>("MK");
        let background = appearance_dict
            .and_then(|appearance_dict| convert_color(&appearance_dict.get::<Vec<f64>>("BG")?));
        let last_order = recording.glyphs.last().map(|glyph| glyph.order);
        let mut order =
            last_order.max(recording.graphics.last().map(|graphic| graphic.order)).unwrap_or(0) + 1;
        recording.graphics.extend(background.map(|_| Graphic {
            rect,
            order,
            fill_color: background,
        }));
        let baseline =
            if is_multiline { rect.y0 + 0.8 * size } else { rect.center().y + 0.3 * size };
        let mut origin = Point::new(rect.x0, baseline);
        for word in value.split_inclusive(|c: char| c.is_whitespace() || is_unspaced_script(c)) {
            if is_multiline
                && origin.x > rect.x0
                && origin.x + size * word.chars().map(estimate_width).sum::<f64>() > rect.x1
            {
                origin = Point::new(rect.x0, origin.y + 1.15 * size);
            }
            order += 1;
            let (first_glyph, background_order) = (recording.glyphs.len(), order);
            for c in word.chars() {
                order += 1;
                let transform = Affine::new([
                    size / UNITS_PER_EM,
                    0.0,
                    0.0,
                    -size / UNITS_PER_EM,
                    origin.x,
                    origin.y,
                ]);
                let mut glyph = Glyph::new(
                    GlyphShape::new_placeholder(c.into(), estimate_width(c) * UNITS_PER_EM).into(),
                    transform,
                    false,
                    order,
                );
                glyph.simple_paint = Some((color, 1.0));
                glyph.hidden_reason = (measure_overlap(glyph.bbox, rect.intersect(self.page_rect))
                    < 0.5)
                    .then_some(PdfHiddenReason::Clipped);
                origin.x =
                    if is_multiline && matches!(c, '\r' | '\n') { rect.x1 } else { glyph.end_x() };
                recording.glyphs.push(glyph);
            }
            // These glyphs are not rendered, so record their background color for classification.
            let rect =
                compute_bounds(recording.glyphs[first_glyph..].iter().map(|glyph| glyph.bbox));
            let fill_color = background.or_else(|| Some((self.sample_color)(rect.center())));
            recording.graphics.push(Graphic { rect, order: background_order, fill_color });
        }
    }
}

fn convert_color(components: &[f64]) -> Option<Rgb> {
    let rgb = match *components {
        [grey] => [grey; 3],
        [r, g, b] => [r, g, b],
        [c, m, y, k] => [c, m, y].map(|colorant| 1.0 - colorant - k),
        _ => return None,
    };
    Some(rgb.map(|component| component.clamp(0.0, 1.0) * 255.0))
}
