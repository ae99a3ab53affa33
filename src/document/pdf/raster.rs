//! Decodes image files, and encodes screenshots.

use std::io::Cursor;

use image::imageops::{self, FilterType};
use image::{
    DynamicImage, GrayImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage,
};

use super::protocol::{MAX_OCR_PIXELS, PdfRejection, PdfScreenshotOptions};

/// Tesseract misreads text at screen resolution, so smaller images are upscaled toward this size.
const TARGET_OCR_PIXELS: f64 = 6e6;

/// Decodes `bytes`, applies the image's orientation, and composites it on white.
pub fn decode_image(bytes: &[u8]) -> Result<RgbImage, PdfRejection> {
    let decode_rgba = || -> Result<_, ImageError> {
        let mut decoder =
            ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        Ok(image.into_rgba8())
    };
    let image = decode_rgba().map_err(|error| match error {
        ImageError::Limits(_) => PdfRejection::TooManyPixels,
        _ => PdfRejection::Damaged,
    })?;
    Ok(RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [r, g, b, alpha] = image.get_pixel(x, y).0.map(u32::from);
        Rgb([r, g, b].map(|channel| (255 - (255 - channel) * alpha / 255) as u8))
    }))
}

fn scale_dimensions((width, height): (u32, u32), scale: f64) -> (u32, u32) {
    let scale_length = |pixels: u32| ((f64::from(pixels) * scale) as u32).max(1);
    (scale_length(width), scale_length(height))
}

pub fn prepare_for_ocr(image: &RgbImage) -> GrayImage {
    let grayscale = imageops::grayscale(image);
    let scale_for_pixels = |pixels: f64| (pixels / grayscale.len().max(1) as f64).sqrt();
    let max_scale = 32_000.0 / f64::from(grayscale.width().max(grayscale.height()));
    let scale = scale_for_pixels(TARGET_OCR_PIXELS)
        .floor()
        .clamp(1.0, 3.0)
        .min(scale_for_pixels(MAX_OCR_PIXELS))
        .min(max_scale);
    let (width, height) = scale_dimensions(grayscale.dimensions(), scale);
    imageops::resize(&grayscale, width, height, FilterType::CatmullRom)
}

/// Encodes `images` as the image files of a screenshot.
pub fn encode_screenshots(
    mut images: Vec<RgbImage>,
    options: PdfScreenshotOptions,
) -> Vec<Vec<u8>> {
    for image in &mut images {
        let scale = f64::from(options.max_side_px) / f64::from(image.width().max(image.height()));
        if scale < 1.0 {
            let (width, height) = scale_dimensions(image.dimensions(), scale);
            *image = imageops::thumbnail(image, width, height);
        }
    }
    if options.concatenate && images.len() > 1 {
        let width = images.iter().map(RgbImage::width).max().unwrap_or(1);
        let mut combined =
            RgbImage::from_pixel(width, images.iter().map(RgbImage::height).sum(), Rgb([255; 3]));
        let mut top = 0;
        for image in &images {
            imageops::replace(&mut combined, image, 0, top);
            top += i64::from(image.height());
        }
        images = vec![combined];
    }
    let format = if options.is_jpeg { ImageFormat::Jpeg } else { ImageFormat::Png };
    let file = |image: &RgbImage| {
        let mut file = Cursor::new(Vec::new());
        image.write_to(&mut file, format).ok().map(|()| file.into_inner())
    };
    images.iter().filter_map(file).collect()
}
