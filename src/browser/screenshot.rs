//! Captures screenshots of a paused page.

use base64::prelude::{BASE64_STANDARD, Engine};
use chromiumoxide_cdp::cdp::browser_protocol::page::{
    CaptureScreenshotFormat, CaptureScreenshotParams, GetLayoutMetricsParams, Viewport,
};
use serde::Deserialize;

use super::PausedPage;
use super::cdp::{CdpError, CdpResult, parse_cdp_result};
use crate::model::tree::Rect;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScreenshotEncoding {
    Png,
    Jpeg,
}

impl PausedPage<'_> {
    /// Returns the viewport and the content rectangle, both in page coordinates.
    pub async fn get_layout_rects(&self) -> CdpResult<(Rect, Rect)> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct LayoutMetrics {
            css_visual_viewport: VisualViewport,
            css_content_size: Rect,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct VisualViewport {
            page_x: f32,
            page_y: f32,
            client_width: f32,
            client_height: f32,
        }
        let LayoutMetrics { css_visual_viewport: viewport, css_content_size: page } =
            self.page_session().send_command(GetLayoutMetricsParams {}).await?;
        Ok((
            Rect::new(
                viewport.page_x,
                viewport.page_y,
                viewport.client_width,
                viewport.client_height,
            ),
            page,
        ))
    }

    /// Enables painting of the viewport. The first screenshot after the resize may show a stale
    /// frame, so one is taken and discarded.
    pub async fn enable_painting(&self) -> CdpResult<()> {
        let Some(metrics) = self
            .connection
            .paint_metrics
            .lock()
            .ok()
            .and_then(|mut paint_metrics| paint_metrics.take())
        else {
            return Ok(());
        };
        self.page_session().execute_command(metrics).await?;
        let (format, quality) = (Some(CaptureScreenshotFormat::Jpeg), Some(0));
        self.page_session()
            .execute_command(CaptureScreenshotParams {
                format,
                quality,
                optimize_for_speed: Some(true),
                ..Default::default()
            })
            .await
    }

    /// Returns an encoded image of `clip`, which must be in the viewport unless
    /// `is_beyond_viewport`.
    pub async fn capture_screenshot(
        &self,
        clip: Rect,
        scale: f32,
        encoding: ScreenshotEncoding,
        is_beyond_viewport: bool,
    ) -> CdpResult<Vec<u8>> {
        #[derive(Deserialize)]
        struct ScreenshotData<'a> {
            data: &'a str,
        }
        self.enable_painting().await?;
        let is_jpeg = encoding == ScreenshotEncoding::Jpeg;
        let [x, y, width, height, scale] =
            [clip.x, clip.y, clip.width, clip.height, scale].map(f64::from);
        let response = self.page_session().send_raw(CaptureScreenshotParams {
            format: Some(if is_jpeg {
                CaptureScreenshotFormat::Jpeg
            } else {
                CaptureScreenshotFormat::Png
            }),
            quality: is_jpeg.then_some(85),
            clip: Some(Viewport { x, y, width, height, scale }),
            capture_beyond_viewport: Some(is_beyond_viewport),
            optimize_for_speed: Some(true),
            ..Default::default()
        });
        BASE64_STANDARD
            .decode(parse_cdp_result::<ScreenshotData>(&response.await?)?.data)
            .map_err(|_| CdpError::InvalidResponse)
    }
}
