//! Finds rows of letter-like shapes in an image, at a fraction of the cost of OCR.

use hayro::kurbo::{Point, Rect};
use image::GrayImage;

/// The resolution that the sizes below assume, in pixels per point.
pub const DETECTION_SCALE: f64 = 2.0;

/// The background is the median of a square of this side.
const TILE_SIZE: usize = 48;
/// A pixel is foreground if it differs from the background by this much, out of 255.
const MIN_CONTRAST: u8 = 28;
const MIN_LETTER_SIZE: f64 = 4.0;
const MAX_LETTER_SIZE: f64 = 160.0;
/// Shorter rows of shapes occur by chance in photographs.
const MIN_ROW_LENGTH: usize = 4;
const MAX_NEIGHBORS: usize = 512;

/// Returns the centers of the shapes in `image` that continue a horizontal or vertical row of
/// letters. Pixels in the `excluded` rectangles are ignored.
pub fn find_letters(image: &GrayImage, excluded: impl Iterator<Item = Rect>) -> Vec<Point> {
    let (width, height) = (image.width() as usize, image.height() as usize);
    let mut contrast = subtract_background(image);
    for rect in excluded {
        let rect = rect.inflate(1.0, 1.0).expand();
        let columns = (rect.x0 as usize).min(width)..(rect.x1 as usize).min(width);
        for y in rect.y0 as usize..(rect.y1 as usize).min(height) {
            contrast[y * width..][columns.clone()].fill(0);
        }
    }
    let shapes = find_shapes(&contrast, width);
    let transpose = |rect: &Rect| Rect::new(rect.y0, rect.x0, rect.y1, rect.x1);
    let vertical = find_rows(shapes.iter().map(transpose).collect());
    let horizontal = find_rows(shapes);
    match horizontal.len() >= vertical.len() {
        true => horizontal.iter().map(Rect::center).collect(),
        false => vertical.iter().map(|rect| transpose(rect).center()).collect(),
    }
}

/// Returns the absolute difference between each pixel and the median of its tile.
fn subtract_background(image: &GrayImage) -> Vec<u8> {
    let width = image.width().max(1) as usize;
    let mut contrast = image.to_vec();
    for band in contrast.chunks_mut(width * TILE_SIZE) {
        for left in (0..width).step_by(TILE_SIZE) {
            let columns = left..width.min(left + TILE_SIZE);
            let rows = band.chunks(width).step_by(3);
            let mut samples: Vec<u8> =
                rows.flat_map(|row| row[columns.clone()].iter().step_by(3)).copied().collect();
            let middle = samples.len() / 2;
            let median = *samples.select_nth_unstable(middle).1;
            for row in band.chunks_mut(width) {
                for pixel in &mut row[columns.clone()] {
                    *pixel = pixel.abs_diff(median);
                }
            }
        }
    }
    contrast
}

/// Returns the bounds of the connected components that have a letter's size and a plain background.
fn find_shapes(contrast: &[u8], width: usize) -> Vec<Rect> {
    let (mut unvisited, mut shapes, mut stack) = (contrast.to_vec(), Vec::new(), Vec::new());
    for start in 0..unvisited.len() {
        if unvisited[start] < MIN_CONTRAST {
            continue;
        }
        let (mut left, mut right, top, mut bottom) = (width, 0, start / width, 0);
        let mut peak_contrast = 0;
        unvisited[start] = 0;
        stack.push(start);
        while let Some(index) = stack.pop() {
            let x = index % width;
            (left, right, bottom) = (left.min(x), right.max(x + 1), bottom.max(index / width + 1));
            peak_contrast = contrast[index].max(peak_contrast);
            let before = if x > 0 { index - 1 } else { index };
            let after = if x + 1 < width { index + 1 } else { index };
            for neighbor in [before, after, index.wrapping_sub(width), index + width] {
                if let Some(pixel) =
                    unvisited.get_mut(neighbor).filter(|pixel| **pixel >= MIN_CONTRAST)
                {
                    *pixel = 0;
                    stack.push(neighbor);
                }
            }
        }
        let bounds = Rect::new(left as f64, top as f64, right as f64, bottom as f64);
        if !(MIN_LETTER_SIZE..=MAX_LETTER_SIZE).contains(&bounds.size().max_side()) {
            continue;
        }
        let rows = [top.saturating_sub(2), bottom + 1].into_iter();
        let rows = rows.flat_map(|y| (left..right).map(move |x| y * width + x));
        let columns =
            (top..bottom).flat_map(|y| [left.saturating_sub(2), right + 1].map(|x| y * width + x));
        let mut border: Vec<u8> =
            rows.chain(columns).filter_map(|index| contrast.get(index).copied()).collect();
        border.sort_unstable();
        if border.get(border.len() / 2).is_some_and(|&median| median <= peak_contrast / 10) {
            shapes.push(bounds);
        }
    }
    shapes
}

/// Returns the shapes that follow at least `MIN_ROW_LENGTH - 1` aligned shapes of similar height.
fn find_rows(mut shapes: Vec<Rect>) -> Vec<Rect> {
    shapes.retain(|shape| shape.height() >= MIN_LETTER_SIZE);
    shapes.sort_by(|a, b| a.x0.total_cmp(&b.x0));
    let mut row_lengths = vec![1; shapes.len()];
    for (index, shape) in shapes.iter().enumerate() {
        let candidates = shapes.iter().enumerate().skip(index + 1).take(MAX_NEIGHBORS);
        let max_x = shape.x1 + 1.2 * shape.height();
        for (next_index, next) in candidates.take_while(|(_, next)| next.x0 <= max_x) {
            let max_height = shape.height().max(next.height());
            let overlap = shape.y1.min(next.y1) - shape.y0.max(next.y0);
            let misalignment = (shape.y0 - next.y0).abs().min((shape.y1 - next.y1).abs());
            if next.x0 >= shape.x1 - 2.0
                && overlap >= 0.6 * max_height
                && misalignment <= 0.2 * max_height
            {
                row_lengths[next_index] = row_lengths[next_index].max(row_lengths[index] + 1);
            }
        }
    }
    let rows = shapes.into_iter().zip(row_lengths);
    rows.filter(|(_, length)| *length >= MIN_ROW_LENGTH).map(|(shape, _)| shape).collect()
}
