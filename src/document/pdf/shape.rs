//! The outline and mapped text of each glyph of a font, computed once and cached.

use std::collections::HashMap;
use std::rc::Rc;

use ab_glyph_rasterizer::{Rasterizer, point};
use hayro::hayro_interpret::color::{AlphaColor, Color};
use hayro::hayro_interpret::font::{Glyph, GlyphRun, Type3Glyph};
use hayro::hayro_interpret::hayro_cmap::BfString;
use hayro::hayro_interpret::{
    BlendMode, CacheKey, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, Paint,
    SoftMask,
};
use hayro::kurbo::{self, Affine, BezPath, PathEl, Point, Rect, Shape as _};
use unicode_normalization::UnicodeNormalization;

use super::fonts::ReferenceAlphabet;
use super::text::{SOFT_HYPHEN, is_right_to_left};

/// Glyphs are measured in thousandths of the font's size.
pub const UNITS_PER_EM: f64 = 1000.0;

/// The text of a glyph that has no Unicode mapping.
pub const UNMAPPED_CHAR: char = char::REPLACEMENT_CHARACTER;

/// The maximum length of a ligature or syllable. One glyph cannot display a sentence.
const MAX_CHARS_PER_GLYPH: usize = 6;

#[derive(Default)]
pub struct GlyphShape {
    pub text: String,
    pub outline: BezPath,
    pub bbox: Rect,
    pub advance: f64,
    /// The mean stroke width, as a fraction of the font size.
    pub weight: f64,
    /// The font's key, or 0 for Type 3, whose glyphs are content streams.
    pub font: u128,
    /// Whether the glyph may set its own colors, clips or masks.
    pub has_own_paint: bool,
    /// For a Latin letter, whether the outline resembles that letter.
    pub matches_letter: Option<bool>,
}

impl GlyphShape {
    /// Returns a rectangular shape for `text`, which a viewer has an outline for but our fonts
    /// lack.
    pub fn new_placeholder(text: String, advance: f64) -> Self {
        let bbox = Rect::new(0.1 * advance, 0.0, 0.9 * advance, 0.7 * UNITS_PER_EM);
        Self { text, outline: bbox.to_path(1.0), bbox, advance, font: 1, ..Self::default() }
    }

    pub fn first_char(&self) -> char {
        self.text.chars().next().unwrap_or(' ')
    }

    pub fn is_space(&self) -> bool {
        self.text.chars().all(char::is_whitespace)
    }

    pub fn has_overlong_text(&self) -> bool {
        let max_chars = if self.text.is_ascii() { 3 } else { MAX_CHARS_PER_GLYPH };
        self.text.chars().nth(max_chars).is_some()
    }
}

type ShapeKey = (u128, u32, u32, u32, String);

pub struct ShapeCache {
    alphabet: ReferenceAlphabet,
    shapes: HashMap<ShapeKey, Rc<GlyphShape>>,
    /// For each font, the minimum and maximum advance, and a bit set of the letters encountered.
    advances_by_font: HashMap<u128, (f64, f64, u128)>,
}

impl ShapeCache {
    pub fn new(alphabet: ReferenceAlphabet) -> Self {
        Self { alphabet, shapes: HashMap::new(), advances_by_font: HashMap::new() }
    }

    pub fn get_or_insert(&mut self, glyph: &Glyph) -> Rc<GlyphShape> {
        let mapped_text = match glyph.as_unicode() {
            Some(BfString::Char(c)) => c.into(),
            Some(BfString::String(text)) => text,
            None => String::new(),
        };
        let (font, id, advance) = match glyph {
            Glyph::Outline(glyph) => {
                (glyph.identifier().font_key(), glyph.glyph_id().to_u32(), glyph.advance_width())
            }
            Glyph::Type3(glyph) => (glyph.cache_key(), 0, glyph.advance_width()),
        };
        let advance = advance.unwrap_or_default();
        let key = (font, id, glyph.char_code(), advance.to_bits(), mapped_text);
        if let Some(shape) = self.shapes.get(&key) {
            return shape.clone();
        }
        let shape = Rc::new(self.measure_glyph(glyph, font, &key.4, advance.into()));
        self.shapes.insert(key, shape.clone());
        shape
    }

    fn measure_glyph(
        &mut self,
        glyph: &Glyph,
        font: u128,
        mapped_text: &str,
        advance: f64,
    ) -> GlyphShape {
        let mut shape = match glyph {
            Glyph::Outline(glyph) => {
                GlyphShape { outline: glyph.outline(), font, ..GlyphShape::default() }
            }
            Glyph::Type3(glyph) => trace_type3_glyph(glyph),
        };
        let is_blank = shape.outline.segments().next().is_none();
        shape.text = match mapped_text {
            "" | "\0" if is_blank => " ".into(),
            "" if shape.font == 0 => decode_tex_char(glyph.char_code()),
            "" => UNMAPPED_CHAR.into(),
            _ => normalize_glyph_text(mapped_text),
        };
        if is_blank && !shape.text.is_ascii() && self.alphabet.has_font(font) {
            return GlyphShape::new_placeholder(shape.text, advance);
        }
        shape.advance = advance;
        if is_blank {
            return shape;
        }
        shape.bbox = shape.outline.bounding_box();
        shape.weight =
            2.0 * shape.outline.area().abs() / shape.outline.perimeter(5.0).max(1.0) / UNITS_PER_EM;
        let letter = shape.first_char();
        if shape.text.len() == 1 && letter.is_ascii_alphabetic() {
            // A fallback font may draw different letters than the intended font, so check it too.
            shape.matches_letter = Some(self.alphabet.matches_letter(&shape.outline, letter));
            let (min_advance, max_advance, letter_bits) =
                self.advances_by_font.entry(shape.font).or_insert((advance, advance, 0));
            (*min_advance, *max_advance, *letter_bits) = (
                min_advance.min(advance),
                max_advance.max(advance),
                *letter_bits | 1 << letter as u8,
            );
        }
        shape
    }

    pub fn is_monospaced(&self, font: u128) -> bool {
        self.advances_by_font.get(&font).is_some_and(|&(min_advance, max_advance, letter_bits)| {
            max_advance - min_advance < 2.0
                && max_advance < 0.8 * UNITS_PER_EM
                && letter_bits.count_ones() >= 6
        })
    }
}

/// Converts ligatures and other presentation forms in `mapped_text` to ordinary characters.
fn normalize_glyph_text(mapped_text: &str) -> String {
    let normalize_char = |c: char| match c {
        '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefe}' | '\u{2f00}'..='\u{2fdf}' => {
            c.nfkc().collect()
        }
        SOFT_HYPHEN => "-".into(),
        // The bullets of Symbol and Wingdings.
        '\u{f0b7}' | '\u{f0a7}' | '\u{f0a8}' | '\u{f06c}' | '\u{f06e}' | '\u{f076}'
        | '\u{f0d8}' | '\u{f0fc}' => "•".into(),
        // Adobe's small capitals and old-style digits.
        '\u{f730}'..='\u{f739}' | '\u{f761}'..='\u{f77a}' => char::from(c as u32 as u8).into(),
        _ if c.is_whitespace() => " ".into(),
        _ if c.is_control() || ('\u{e000}'..='\u{f8ff}').contains(&c) => UNMAPPED_CHAR.into(),
        _ => String::from(c),
    };
    let text: String = mapped_text.chars().map(normalize_char).collect();
    // Lines are assembled in visual order, and reversed as a whole later.
    if text.chars().any(is_right_to_left) { text.chars().rev().collect() } else { text }
}

/// TeX's bitmap fonts have no Unicode mapping, but use known character codes.
fn decode_tex_char(code: u32) -> String {
    match code {
        11..=15 => ["ff", "fi", "fl", "ffi", "ffl"][code as usize - 11].into(),
        27..=31 => ["ff", "fi", "fl", "ffi", "ffl"][code as usize - 27].into(),
        33..=126 | 192..=254 => char::from(code as u8).into(),
        _ => UNMAPPED_CHAR.into(),
    }
}

/// Returns the fraction of each pixel that `outline` covers, in row-major order.
pub fn rasterize_outline(
    outline: &BezPath,
    transform: Affine,
    width: usize,
    height: usize,
) -> Vec<f32> {
    let mut rasterizer = Rasterizer::new(width, height);
    let clamp_point = |position: Point| {
        let clamp = |value: f64, side: usize| value.max(0.0).min(side as f64 - 0.01) as f32;
        point(clamp(position.x, width), clamp(position.y, height))
    };
    let (mut start, mut last) = (point(0.0, 0.0), point(0.0, 0.0));
    let elements = outline.iter().map(|element| transform * element).chain([PathEl::ClosePath]);
    kurbo::flatten(elements, 0.1, |element| {
        let to = if let PathEl::LineTo(to) = element { clamp_point(to) } else { start };
        rasterizer.draw_line(last, to);
        last = to;
        if let PathEl::MoveTo(to) = element {
            (start, last) = (clamp_point(to), clamp_point(to));
        }
    });
    let mut mask = vec![0.0; width * height];
    rasterizer.for_each_pixel(|position, alpha| mask[position] = alpha.min(1.0));
    mask
}

/// An unlikely color, used to detect whether a glyph overrides the color that it is given.
const SENTINEL_COLOR: [u8; 4] = [1, 254, 3, 255];

fn trace_type3_glyph(glyph: &Type3Glyph) -> GlyphShape {
    let [r, g, b, a] = SENTINEL_COLOR;
    let paint = Paint::Color(Color::from_rgba(AlphaColor::from_rgba8(r, g, b, a)));
    let mut tracer = Type3Tracer(GlyphShape::default());
    glyph.interpret(&mut tracer, Affine::IDENTITY, Affine::IDENTITY, &paint);
    tracer.0
}

/// Collects everything that a Type 3 glyph draws into one outline.
struct Type3Tracer(GlyphShape);

impl Type3Tracer {
    fn add_path(&mut self, path: BezPath, paint: &Paint) {
        self.0.outline.extend(path);
        self.0.has_own_paint |=
            !matches!(paint, Paint::Color(color) if color.to_rgba().to_rgba8() == SENTINEL_COLOR);
    }
}

impl<'a> Device<'a> for Type3Tracer {
    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, mode: &DrawMode) {
        let path = match mode {
            DrawMode::Stroke(stroke) => {
                let stroke = kurbo::Stroke::new(stroke.line_width.into());
                kurbo::stroke(path, &stroke, &Default::default(), 0.1)
            }
            _ => path.clone(),
        };
        self.0.has_own_paint |= props.soft_mask.is_some() || props.blend_mode != BlendMode::Normal;
        self.add_path(props.transform * path, &props.paint);
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let image_rect = Rect::new(0.0, 0.0, image.width().into(), image.height().into());
        let Image::Stencil(stencil) = image else {
            self.0.outline.extend(props.transform * image_rect.to_path(1.0));
            return self.0.has_own_paint = true;
        };
        stencil.with_stencil(
            |bits, paint| {
                let mut path = BezPath::new();
                for (y, row) in bits.data.chunks(bits.width.max(1) as usize).enumerate() {
                    let mut origin = Point::new(0.0, y as f64);
                    for run in row.chunk_by(|a, b| a == b) {
                        if run[0] > 127 {
                            path.extend(
                                Rect::from_origin_size(origin, (run.len() as f64, 1.0))
                                    .path_elements(1.0),
                            );
                        }
                        origin.x += run.len() as f64;
                    }
                }
                self.add_path(props.transform * path, paint);
            },
            None,
        );
    }

    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        self.0.has_own_paint |= !matches!(mode, DrawMode::Fill(_));
        for glyph in run.glyphs() {
            if let Glyph::Outline(inner) = &**glyph {
                self.add_path(props.transform * glyph.transform() * inner.outline(), &props.paint);
            }
        }
    }

    fn push_clip_path(&mut self, _: &ClipPath) {
        self.0.has_own_paint = true;
    }

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'a>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
        self.0.has_own_paint = true;
    }

    fn pop_clip(&mut self) {}

    fn pop_transparency_group(&mut self) {}
}
