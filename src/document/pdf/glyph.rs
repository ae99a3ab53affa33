//! One glyph on a page.

use std::rc::Rc;

use hayro::kurbo::{Affine, Point, Rect, Vec2};

use super::protocol::PdfHiddenReason;
use super::shape::{GlyphShape, UNITS_PER_EM};

pub type Rgb = [f64; 3];

#[derive(Clone)]
pub struct Glyph {
    pub shape: Rc<GlyphShape>,
    /// The transform from glyph space to page coordinates.
    pub transform: Affine,
    pub bbox: Rect,
    /// The direction of writing, in degrees clockwise from rightward.
    pub angle: i16,
    /// The start of the glyph on its baseline, after the page is rotated so the text runs
    /// rightward.
    pub origin: Point,
    pub advance: f64,
    pub size: f64,
    /// Its index in the page's paint order.
    pub order: usize,
    /// Its color and opacity, if nothing else affects how it is painted.
    pub simple_paint: Option<(Rgb, f64)>,
    /// Whether its outline is stroked.
    pub is_stroked: bool,
    pub hidden_reason: Option<PdfHiddenReason>,
}

impl Glyph {
    pub fn new(shape: Rc<GlyphShape>, transform: Affine, is_vertical: bool, order: usize) -> Self {
        let [a, b, c, d, x, y] = transform.as_coeffs().map(|n| if n.is_finite() { n } else { 0.0 });
        let (x_axis, y_axis) = (Vec2::new(a, b), Vec2::new(c, d));
        let size = UNITS_PER_EM * x_axis.cross(y_axis).abs() / x_axis.length().max(1e-12);
        let (mut start, mut direction) = (Point::new(x, y), x_axis);
        let mut advance = shape.advance * x_axis.length();
        if is_vertical {
            (start, direction, advance) = (
                start + y_axis * 0.88 * UNITS_PER_EM + x_axis * 0.15 * UNITS_PER_EM,
                -y_axis,
                size,
            );
        }
        let angle = match direction {
            Vec2 { x: 0.0.., y: 0.0 } => 0,
            _ => ((direction.atan2().to_degrees() / 3.0).round() as i16 * 3).rem_euclid(360),
        };
        Self {
            bbox: transform.transform_rect_bbox(shape.bbox),
            origin: get_upright_transform(angle) * start,
            shape,
            transform,
            angle,
            advance,
            size,
            order,
            simple_paint: None,
            is_stroked: false,
            hidden_reason: None,
        }
    }

    pub fn end_x(&self) -> f64 {
        self.origin.x + self.advance
    }
}

/// Returns the rotation that makes text at `angle` run rightward.
pub fn get_upright_transform(angle: i16) -> Affine {
    if angle == 0 { Affine::IDENTITY } else { Affine::rotate(-f64::from(angle).to_radians()) }
}

/// Returns the fraction of `rect` that is inside `container`.
pub fn measure_overlap(rect: Rect, container: Rect) -> f64 {
    let rect = rect.inflate(0.01, 0.01);
    rect.intersect(container).area() / rect.area()
}

pub fn compute_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    match values.len() {
        0 => 0.0,
        count => *values.select_nth_unstable_by(count / 2, f64::total_cmp).1,
    }
}

pub fn compute_bounds(rects: impl Iterator<Item = Rect>) -> Rect {
    rects.reduce(|merged, rect| merged.union(rect)).unwrap_or_default()
}
