//! Decides whether a word is legible, from screenshots with and without its text painted.

use image::RgbImage;

use super::classify::MIN_LINE_HEIGHT_PX;
use crate::model::color::measure_contrast;
use crate::model::tree::Rect;

/// The minimum contrast, out of 255, that text must add, and the minimum between adjacent pixels.
const MIN_TEXT_CONTRAST: f32 = 22.0;
const MIN_EDGE_CONTRAST: f32 = 18.0;
/// The fraction of a word's length that must contain strokes.
const MIN_STROKE_COVERAGE: f32 = 0.65;
/// The maximum fraction of the edges around a word that may belong to the background.
const MAX_BACKGROUND_EDGE_RATIO: f32 = 0.55;

/// Screenshots of one region of the viewport.
#[derive(Clone, Copy)]
pub struct ScreenshotSet<'a> {
    pub with_text: &'a RgbImage,
    pub without_text: &'a RgbImage,
    /// A repeat of `with_text`, captured last, if the page may animate while paused.
    pub with_text_repeated: Option<&'a RgbImage>,
}

impl ScreenshotSet<'_> {
    /// Returns the color difference that the text makes at `point`.
    fn get_text_contribution(&self, point: (i32, i32)) -> [f32; 3] {
        let with_text = get_pixel(self.with_text, point);
        let is_animated = self.with_text_repeated.is_some_and(|repeated| {
            measure_color_distance(with_text, get_pixel(repeated, point)) > 4.0
        });
        if is_animated {
            [0.0; 3]
        } else {
            subtract_colors(with_text, get_pixel(self.without_text, point))
        }
    }
}

/// `word` is a rectangle in `screenshots`. Blurred, cluttered and half-covered words are illegible.
pub fn is_legible(
    screenshots: ScreenshotSet,
    word: Rect,
    letter_count: usize,
    is_vertical: bool,
) -> bool {
    let is_rotated = is_vertical || letter_count > 2 && word.height > 1.3 * word.width;
    let (start, length, cross_start, thickness) = match is_rotated {
        true => (word.y, word.height, word.x, word.width),
        false => (word.x, word.width, word.y, word.height),
    };
    let max_extent = screenshots.with_text.width().max(screenshots.with_text.height()) as f32 * 2.0;
    if !(MIN_LINE_HEIGHT_PX..max_extent).contains(&thickness)
        || !(letter_count as f32 * 1.5..max_extent).contains(&length)
    {
        return false;
    }
    let to_point =
        |along: i32, across: i32| if is_rotated { (across, along) } else { (along, across) };
    // Punctuation may be painted at any height, and a slanted word crosses its bounding box.
    let is_slanted =
        letter_count > 1 && thickness > 0.0 && thickness * letter_count as f32 > 5.0 * length;
    let margin = if letter_count == 0 || is_slanted { 0.0 } else { thickness * 0.25 };
    let band = (cross_start + margin).round() as i32
        ..(cross_start + thickness - 0.8 * margin).round() as i32;
    let step =
        (thickness.min(3.0 * length / letter_count.max(1) as f32) / 18.0).round().max(1.0) as i32;
    let segment_count =
        if letter_count == 0 { 1 } else { (length / (0.9 * thickness)).round().max(1.0) as usize };

    let (mut stroked_count, mut total_edges, mut background_edges) = (0, 0.0, 0.0);
    for segment in 0..segment_count {
        let get_segment_start = |segment: usize| {
            (start + length * segment as f32 / segment_count as f32).round() as i32
        };
        let (mut text_contrast, mut edge_contrast) = (0.0f32, 0.0f32);
        for along in get_segment_start(segment)
            ..get_segment_start(segment + 1).max(get_segment_start(segment) + 1)
        {
            for across in band.clone().step_by(step as usize) {
                let (point, next_point) = (to_point(along, across), to_point(along + step, across));
                let contribution = screenshots.get_text_contribution(point);
                let measure_gradient = |image| {
                    measure_color_distance(get_pixel(image, point), get_pixel(image, next_point))
                };
                text_contrast = text_contrast.max(measure_contrast(contribution));
                edge_contrast = edge_contrast.max(
                    measure_color_distance(
                        contribution,
                        screenshots.get_text_contribution(next_point),
                    )
                    .min(measure_gradient(screenshots.with_text)),
                );
                total_edges += measure_gradient(screenshots.with_text);
                background_edges += measure_gradient(screenshots.without_text);
            }
        }
        stroked_count += usize::from(
            text_contrast >= MIN_TEXT_CONTRAST
                && (edge_contrast >= MIN_EDGE_CONTRAST || letter_count == 0),
        );
    }
    stroked_count as f32 >= MIN_STROKE_COVERAGE * segment_count as f32
        && (background_edges <= MAX_BACKGROUND_EDGE_RATIO * total_edges || letter_count == 0)
}

fn get_pixel(image: &RgbImage, (x, y): (i32, i32)) -> [f32; 3] {
    image.get_pixel_checked(x as u32, y as u32).map_or([0.0; 3], |pixel| pixel.0.map(f32::from))
}

fn subtract_colors(a: [f32; 3], b: [f32; 3]) -> [f32; 3] {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

fn measure_color_distance(a: [f32; 3], b: [f32; 3]) -> f32 {
    measure_contrast(subtract_colors(a, b))
}

#[cfg(test)]
mod tests {
    use image::Rgb;

    use super::*;

    #[test]
    fn legibility_requires_sharp_strokes_along_word() {
        let create_image =
            |grey: &dyn Fn(u32) -> u8| RgbImage::from_fn(100, 20, |x, _| Rgb([grey(x); 3]));
        let strokes = |x: u32| if x % 6 < 2 { 0 } else { 255 };
        let white = create_image(&|_| 255);
        let check_legibility = |with_text: RgbImage,
                                without_text: &RgbImage,
                                repeated: Option<&RgbImage>| {
            is_legible(
                ScreenshotSet { with_text: &with_text, without_text, with_text_repeated: repeated },
                Rect::new(0.0, 0.0, 90.0, 20.0),
                9,
                false,
            )
        };
        assert!(check_legibility(create_image(&strokes), &white, None));
        assert!(!check_legibility(create_image(&|x| strokes(x).max(245)), &white, None), "faint");
        assert!(!check_legibility(create_image(&|_| 0), &white, None), "solid bar");
        assert!(
            !check_legibility(
                create_image(&|x| 150 + 8 * (x % 12).abs_diff(6) as u8),
                &white,
                None
            ),
            "blurred"
        );
        assert!(
            !check_legibility(
                create_image(&|x| if x < 40 { strokes(x) } else { 255 }),
                &white,
                None
            ),
            "half covered"
        );
        assert!(
            !check_legibility(create_image(&strokes), &create_image(&|x| strokes(x + 3)), None),
            "cluttered background"
        );
        assert!(!check_legibility(create_image(&strokes), &white, Some(&white)), "animated");
    }
}
