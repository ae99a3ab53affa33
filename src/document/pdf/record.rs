//! Records the glyphs and graphics that a page draws, in paint order.

use hayro::hayro_interpret::font::GlyphRun;
use hayro::hayro_interpret::hayro_cmap::WritingMode;
use hayro::hayro_interpret::hayro_syntax::object::{self, Dict};
use hayro::hayro_interpret::hayro_syntax::page::Page;
use hayro::hayro_interpret::hayro_syntax::xref::XRef;
use hayro::hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, Paint, SoftMask,
};
use hayro::kurbo::{Affine, BezPath, PathEl, PathSeg, Rect, Shape as _};

use super::annotations::decode_text_string;
use super::glyph::{Glyph, Rgb, measure_overlap};
use super::protocol::{PdfHiddenReason, PdfPageError};
use super::renderer::{self, PdfRenderer};
use super::shape::ShapeCache;

/// Nested form XObjects let a small file draw indefinitely. A dense map stays below these limits.
const MAX_OPERATIONS: usize = 2_000_000;
const MAX_GLYPHS: usize = 500_000;

/// A path with more segments is recorded only as its bounding box.
const MAX_PATH_SEGMENTS: usize = 2_000;

/// A filled rectangle of at most this thickness is a rule.
const MAX_RULE_WIDTH_PT: f64 = 3.0;

/// Any painted object other than text.
#[derive(Clone, Copy)]
pub struct Graphic {
    pub rect: Rect,
    pub order: usize,
    /// The opaque color that fills all of `rect`, if any.
    pub fill_color: Option<Rgb>,
}

#[derive(Default)]
pub struct PageRecording {
    pub glyphs: Vec<Glyph>,
    pub graphics: Vec<Graphic>,
    /// Horizontal and vertical lines.
    pub rules: Vec<Rect>,
    pub images: Vec<Rect>,
    /// Small shapes that may be the bullets of a list.
    pub bullet_candidates: Vec<Rect>,
    /// The number of complex filled shapes, which may be letters converted to outlines.
    pub curve_count: usize,
    /// The bounds of all those shapes.
    pub curve_bounds: Option<Rect>,
    pub non_rendered: Vec<String>,
}

/// The combined effect of the active clips or transparency groups.
#[derive(Clone, Copy)]
struct GraphicsState {
    bounds: Rect,
    opacity: f64,
    is_simple: bool,
}

struct Recorder<'s> {
    recording: PageRecording,
    shapes: &'s mut ShapeCache,
    page_state: GraphicsState,
    clips: Vec<GraphicsState>,
    groups: Vec<GraphicsState>,
    order: usize,
    /// The glyphs from this index on were drawn without paint, and may still become a clip path.
    first_unpainted_glyph: usize,
}

impl PageRecording {
    pub fn from_page<'a>(
        renderer: &PdfRenderer<'a>,
        page: &Page<'a>,
        layer_xref: &'a XRef,
        shapes: &mut ShapeCache,
    ) -> Self {
        let mut recorder = Recorder {
            recording: Self::default(),
            shapes,
            page_state: GraphicsState {
                bounds: renderer::get_page_rect(page),
                opacity: 1.0,
                is_simple: true,
            },
            clips: Vec::new(),
            groups: Vec::new(),
            order: 0,
            first_unpainted_glyph: 0,
        };
        renderer.interpret(page, layer_xref, &mut recorder);
        recorder.recording
    }
}

impl Recorder<'_> {
    fn next_order(&mut self) -> usize {
        self.order += 1;
        let PageRecording { glyphs, graphics, .. } = &self.recording;
        if self.order.max(graphics.len()) > MAX_OPERATIONS || glyphs.len() > MAX_GLYPHS {
            // Unwinding is the only way to stop the interpreter.
            std::panic::resume_unwind(Box::new(PdfPageError::TooManyOperations));
        }
        self.order
    }

    fn get_clip_state(&self) -> GraphicsState {
        *self.clips.last().unwrap_or(&self.page_state)
    }

    fn get_group_state(&self) -> GraphicsState {
        *self.groups.last().unwrap_or(&self.page_state)
    }

    /// Returns the effective opacity, and the color if no mask, blend mode or clip affects it.
    fn resolve_paint(&self, props: &DrawProps) -> (f64, Option<Rgb>) {
        let group = self.get_group_state();
        let Paint::Color(color) = &props.paint else { return (group.opacity, None) };
        let [r, g, b, alpha] = color.to_rgba().components().map(f64::from);
        let is_simple = group.is_simple
            && self.get_clip_state().is_simple
            && is_normal_compositing(&props.soft_mask, props.blend_mode);
        (alpha * group.opacity, is_simple.then_some([r, g, b].map(|channel| channel * 255.0)))
    }

    fn record_graphic(&mut self, rect: Rect, fill_color: Option<Rgb>, may_be_rule: bool) {
        let (order, rect) = (self.next_order(), rect.intersect(self.get_clip_state().bounds));
        self.first_unpainted_glyph = self.recording.glyphs.len();
        if rect.area() > 0.0 {
            self.recording.graphics.push(Graphic { rect, order, fill_color });
            if may_be_rule && rect.size().min_side() <= MAX_RULE_WIDTH_PT {
                self.recording.rules.push(rect);
            }
        }
    }

    fn record_stroke(&mut self, path: &BezPath, half_width: f64) {
        if path.elements().len() > MAX_PATH_SEGMENTS {
            return self.record_graphic(
                path.control_box().inflate(half_width, half_width),
                None,
                false,
            );
        }
        for segment in path.segments() {
            let rect = segment.bounding_box();
            let may_be_rule = matches!(segment, PathSeg::Line(_)) && rect.size().min_side() < 0.5;
            self.record_graphic(rect.inflate(half_width, half_width), None, may_be_rule);
        }
    }

    fn record_fill(&mut self, path: &BezPath, fill_color: Option<Rgb>) {
        let is_same_subpath = |_: &PathEl, next: &PathEl| !matches!(next, PathEl::MoveTo(_));
        let subpaths: Vec<_> =
            path.elements().chunk_by(is_same_subpath).filter(|subpath| subpath.len() > 2).collect();
        let curve_count = subpaths.iter().filter(|subpath| subpath.len() > 8).count();
        if curve_count > 0 {
            let (bounds, recording) = (path.control_box(), &mut self.recording);
            recording.curve_count += curve_count;
            recording.curve_bounds = Some(recording.curve_bounds.unwrap_or(bounds).union(bounds));
        }
        if subpaths.len() > MAX_PATH_SEGMENTS {
            return self.record_graphic(path.control_box(), None, false);
        }
        for subpath in &subpaths {
            let rect = as_rect(subpath);
            // One of several subpaths may be a hole in another.
            let fill_color = fill_color.filter(|_| rect.is_some() && subpaths.len() == 1);
            self.record_graphic(
                rect.unwrap_or_else(|| subpath.bounding_box()),
                fill_color,
                subpath.len() <= 8,
            );
        }
    }
}

fn is_normal_compositing(mask: &Option<SoftMask>, blend: BlendMode) -> bool {
    mask.is_none() && blend == BlendMode::Normal
}

/// Returns the rectangle that `path` outlines, or `None` if it has another shape.
fn as_rect(path: &[PathEl]) -> Option<Rect> {
    let is_straight =
        |segment: &PathEl| !matches!(segment, PathEl::QuadTo(..) | PathEl::CurveTo(..));
    if path.len() > 6 || !path.iter().all(is_straight) {
        return None;
    }
    let mut closed = BezPath::from_vec(path.to_vec());
    closed.close_path();
    let rect = closed.control_box();
    ((closed.area().abs() - rect.area()).abs() < 0.001 * rect.area()).then_some(rect)
}

fn get_max_scale(transform: Affine) -> f64 {
    let [a, b, c, d, ..] = transform.as_coeffs();
    a.hypot(b).max(c.hypot(d))
}

impl<'a> Device<'a> for Recorder<'_> {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        let ((opacity, color), clip) = (self.resolve_paint(&props), self.get_clip_state().bounds);
        let is_vertical = run.writing_mode() == WritingMode::Vertical;
        let is_invisible = matches!(mode, DrawMode::Invisible);
        for positioned_glyph in run.glyphs() {
            let (shape, order) = (self.shapes.get_or_insert(positioned_glyph), self.next_order());
            let mut glyph = Glyph::new(
                shape,
                props.transform * positioned_glyph.transform(),
                is_vertical,
                order,
            );
            let unclipped_fraction = measure_overlap(glyph.bbox, clip);
            if let DrawMode::Stroke(stroke) | DrawMode::FillAndStroke(_, stroke) = mode {
                glyph.is_stroked = true;
                // A wide stroke occludes the glyph and its neighbors.
                let half_width =
                    f64::from(stroke.line_width) * get_max_scale(props.transform) / 2.0;
                if half_width > 0.05 * glyph.size {
                    self.record_graphic(glyph.bbox.inflate(half_width, half_width), None, false);
                }
            }
            let is_dashed =
                matches!(mode, DrawMode::Stroke(stroke) if !stroke.dash_array.is_empty());
            let is_simple = unclipped_fraction > 0.8
                && !is_dashed
                && !is_invisible
                && !glyph.shape.has_own_paint;
            glyph.simple_paint = color.filter(|_| is_simple).map(|color| (color, opacity));
            glyph.hidden_reason = match () {
                _ if is_invisible => Some(PdfHiddenReason::Invisible),
                _ if measure_overlap(glyph.bbox, self.page_state.bounds) < 0.4 => {
                    Some(PdfHiddenReason::OffPage)
                }
                _ if unclipped_fraction < 0.4 => Some(PdfHiddenReason::Clipped),
                _ if opacity < 0.05 && !glyph.shape.has_own_paint => Some(PdfHiddenReason::Opacity),
                _ => None,
            };
            self.recording.glyphs.push(glyph);
        }
        if !is_invisible {
            self.first_unpainted_glyph = self.recording.glyphs.len();
        }
    }

    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, mode: &DrawMode) {
        self.next_order();
        let (path, (opacity, color)) = (props.transform * path, self.resolve_paint(&props));
        if opacity == 0.0 {
            return;
        }
        let rect = path.control_box();
        if (1.5..8.0).contains(&rect.width()) && (rect.width() - rect.height()).abs() < 0.6 {
            self.recording.bullet_candidates.push(rect);
        }
        if let DrawMode::Fill(_) | DrawMode::FillAndStroke(..) = mode {
            self.record_fill(&path, color.filter(|_| opacity >= 1.0));
        }
        if let DrawMode::Stroke(stroke) | DrawMode::FillAndStroke(_, stroke) = mode {
            self.record_stroke(
                &path,
                (f64::from(stroke.line_width) * get_max_scale(props.transform) / 2.0).max(0.15),
            );
        }
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = Rect::new(0.0, 0.0, image.width().into(), image.height().into());
        let rect = props.transform.transform_rect_bbox(pixels);
        self.record_graphic(rect, None, true);
        self.recording.images.push(rect.intersect(self.get_clip_state().bounds));
    }

    fn push_clip_path(&mut self, clip: &ClipPath) {
        self.next_order();
        let (parent_state, bounds) = (self.get_clip_state(), clip.path.bounding_box());
        let rect = as_rect(clip.path.elements());
        if rect.is_none() {
            // Text used as a clip is visible if something is painted through it: the pixel check
            // decides.
            for glyph in &mut self.recording.glyphs[self.first_unpainted_glyph..] {
                if measure_overlap(glyph.bbox, bounds.intersect(parent_state.bounds)) > 0.8 {
                    glyph.hidden_reason = None;
                }
            }
        }
        self.first_unpainted_glyph = self.recording.glyphs.len();
        let is_simple = parent_state.is_simple && rect.is_some();
        self.clips.push(GraphicsState {
            bounds: parent_state.bounds.intersect(bounds),
            is_simple,
            ..parent_state
        });
    }

    fn push_transparency_group(
        &mut self,
        opacity: f32,
        mask: Option<SoftMask<'a>>,
        blend: BlendMode,
        _: bool,
        knockout: bool,
    ) {
        self.next_order();
        let parent_state = self.get_group_state();
        let is_simple = parent_state.is_simple && is_normal_compositing(&mask, blend) && !knockout;
        self.groups.push(GraphicsState {
            opacity: parent_state.opacity * f64::from(opacity),
            is_simple,
            ..parent_state
        });
    }

    fn pop_clip(&mut self) {
        self.clips.pop();
    }

    fn pop_transparency_group(&mut self) {
        self.groups.pop();
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        self.next_order();
        let texts = ["ActualText", "Alt"].map(|key| properties?.get::<object::String>(key));
        let texts = texts.iter().flatten().map(|text| decode_text_string(text.as_bytes()));
        self.recording.non_rendered.extend(texts.filter(|text| text.len() > 8));
    }
}
