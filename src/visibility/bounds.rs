//! Clip bounds and box geometry.

use super::css;
use super::style::ComputedStyle;
use crate::model::tree::Rect;

const UNBOUNDED_PX: f32 = 4e7;

/// The two edges on each axis. An origin and a size would lose precision if one edge is distant.
#[derive(Debug, Clone, Copy)]
pub struct ClipBounds(pub [(f32, f32); 2]);

impl ClipBounds {
    pub const ALL: Self = Self([(-UNBOUNDED_PX, UNBOUNDED_PX); 2]);

    pub fn from_rect(rect: &Rect) -> Self {
        Self([(rect.x, rect.right()), (rect.y, rect.bottom())])
    }

    pub fn intersect(self, other: Self) -> Self {
        Self(
            [0, 1].map(|axis| {
                (self.0[axis].0.max(other.0[axis].0), self.0[axis].1.min(other.0[axis].1))
            }),
        )
    }

    /// Keeps the bounds on the axes selected by `axes`, and removes the others.
    pub fn restrict_to_axes(self, axes: [bool; 2]) -> Self {
        Self(
            [0, 1]
                .map(|axis| if axes[axis] { self.0[axis] } else { (-UNBOUNDED_PX, UNBOUNDED_PX) }),
        )
    }

    pub fn contains(&self, rect: &Rect) -> bool {
        let inner = Self::from_rect(rect).0;
        (0..2).all(|axis| {
            inner[axis].0 >= self.0[axis].0 - 0.6 && inner[axis].1 <= self.0[axis].1 + 0.6
        })
    }

    pub fn clip_rect(&self, rect: &Rect) -> Rect {
        let [(left, right), (top, bottom)] = self.intersect(Self::from_rect(rect)).0;
        Rect::new(left, top, (right - left).max(0.0), (bottom - top).max(0.0))
    }
}

pub fn parse_clip_bounds(clip: &str, rect: &Rect) -> ClipBounds {
    let mut edges = css::split_top_level(css::parse_function(clip).unwrap_or_default().1, ',')
        .map(css::parse_px);
    let [top, right, bottom, left] = [0.0, rect.width, rect.height, 0.0]
        .map(|default_edge| edges.next().flatten().unwrap_or(default_edge));
    ClipBounds([(rect.x + left, rect.x + right), (rect.y + top, rect.y + bottom)])
}

pub fn get_padding_box(rect: &Rect, style: &ComputedStyle) -> Rect {
    let [top, right, bottom, left] = style.border_widths;
    Rect::new(
        rect.x + left,
        rect.y + top,
        (rect.width - left - right).max(0.0),
        (rect.height - top - bottom).max(0.0),
    )
}

/// Returns a part of `rect` that the rounded corners of `style` do not clip.
pub fn inset_by_corner_radius(rect: &Rect, style: &ComputedStyle) -> Rect {
    if style.border_radius.is_empty() {
        return *rect;
    }
    let has_uniform_radius = !style.border_radius.contains(' ');
    let inset = |side: f32| {
        let radii = style.border_radius.split([' ', '/']).filter(|radius| !radius.is_empty());
        let radius =
            radii.map(|radius| css::parse_length(radius, side).unwrap_or(side)).fold(0.0, f32::max);
        let is_absolute = !style.border_radius.contains(['%', '/']);
        0.3 * radius.min(
            if is_absolute { rect.width.min(rect.height) } else { side }
                / if has_uniform_radius { 2.0 } else { 1.0 },
        )
    };
    let (x, y) = (inset(rect.width), inset(rect.height));
    Rect::new(rect.x + x, rect.y + y, rect.width - 2.0 * x, rect.height - 2.0 * y)
}
