//! Captures the requested screenshots: one image for a person, tiles for a model.

use crate::Profile;
use crate::browser::{PageResult, PausedPage, ScreenshotEncoding};
use crate::fetch::{Caller, EncodedImage, ImageFormat, Request};
use crate::model::notice::{Notice, PageNotice};
use crate::model::tree::Rect;

/// The maximum size of a full-page screenshot, in CSS pixels.
const MAX_WIDTH_PX: f32 = 4_000.0;
const MAX_HEIGHT_PX: f32 = 30_000.0;
const MAX_TILES: usize = 8;

pub async fn capture_screenshots(
    paused_page: &PausedPage<'_>,
    request: &Request,
    profile: &Profile,
    notices: &mut Vec<Notice>,
) -> PageResult<Vec<EncodedImage>> {
    let Some(options) = request.screenshot else { return Ok(Vec::new()) };
    paused_page.remove_marks().await;
    let (viewport, page) = paused_page.get_layout_rects().await?;
    let region = if options.full_page {
        Rect::new(0.0, 0.0, page.width.min(MAX_WIDTH_PX), page.height)
    } else {
        viewport
    };
    let max_side = profile.limits.image_px as f32;
    let (scale, tile_height, max_tiles) = match request.caller {
        Caller::User => (1.0, MAX_HEIGHT_PX, 1),
        Caller::Model => {
            ((max_side / region.width).min(1.0), max_side.max(region.width), MAX_TILES)
        }
    };
    let height = region.height.min(tile_height * max_tiles as f32);
    if height < region.height {
        let page_height_px = region.height.round();
        notices.push(PageNotice::CroppedScreenshot { height_px: height, page_height_px }.into());
    }
    let encoding = if options.format == ImageFormat::Jpeg {
        ScreenshotEncoding::Jpeg
    } else {
        ScreenshotEncoding::Png
    };
    let mut images = Vec::new();
    for tile in 0..(height / tile_height).ceil() as usize {
        let top = tile as f32 * tile_height;
        let clip = Rect { y: region.y + top, height: tile_height.min(height - top), ..region };
        let is_beyond_viewport = viewport.intersection(&clip).area() < clip.area();
        images.push(EncodedImage {
            bytes: paused_page
                .capture_screenshot(clip, scale, encoding, is_beyond_viewport)
                .await?,
            media_type: options.format.media_type(),
        });
    }
    Ok(images)
}
