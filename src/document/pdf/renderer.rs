//! Interprets and renders pages, with the caches that they share.

use hayro::hayro_interpret::hayro_syntax::page::Page;
use hayro::hayro_interpret::hayro_syntax::xref::XRef;
use hayro::hayro_interpret::{
    Context, Device, InterpreterCache, InterpreterSettings, TransformExt, interpret_page,
};
use hayro::kurbo::{Affine, Rect};
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::vello_cpu::{Pixmap, RasterizerSettings, RenderContext, Resources, TargetInit};
use hayro::{RenderCache, RenderSettings};
use image::{Rgb, RgbImage};

use super::fonts;

pub struct PdfRenderer<'a> {
    settings: InterpreterSettings,
    interpreter_cache: InterpreterCache<'a>,
    render_cache: RenderCache<'a>,
}

/// Returns the displayed bounds of `page`, in points from its top left corner.
pub fn get_page_rect(page: &Page) -> Rect {
    let (width, height) = page.render_dimensions();
    Rect::new(0.0, 0.0, width.into(), height.into())
}

/// Returns the transform from PDF user space to the coordinates of [`get_page_rect`].
pub fn get_page_transform(page: &Page) -> Affine {
    page.initial_transform(true).to_kurbo()
}

impl<'a> PdfRenderer<'a> {
    pub fn new() -> Self {
        Self {
            settings: fonts::create_interpreter_settings(),
            interpreter_cache: InterpreterCache::new(),
            render_cache: RenderCache::new(),
        }
    }

    /// Interprets `page` on `device`. The catalog in `layer_xref` determines which layers are off.
    pub fn interpret(&self, page: &Page<'a>, layer_xref: &'a XRef, device: &mut impl Device<'a>) {
        let settings = self.settings.clone();
        let mut context = Context::new(
            get_page_transform(page),
            get_page_rect(page),
            &self.interpreter_cache,
            layer_xref,
            settings,
        );
        interpret_page(page, &mut context, device);
    }

    /// Renders `region` of `page` on a white background, at `scale` pixels per point.
    pub fn render_region(&self, page: &'a Page<'a>, region: Rect, scale: f64) -> RgbImage {
        let to_pixels = |points: f64| ((points * scale).round() as u16).clamp(1, 32_000);
        let (width, height) = (to_pixels(region.width()), to_pixels(region.height()));
        let mut canvas = RenderContext::new(width, height);
        let view = Affine::scale(scale) * Affine::translate(-region.origin().to_vec2());
        // Hinting and glyph caching would shift painted pixels away from the glyph outlines.
        let render_settings = RenderSettings {
            hinting: false,
            glyph_caching: false,
            force_image_interpolation: true,
            ..Default::default()
        };
        let transform = view * get_page_transform(page);
        hayro::render_into(
            page,
            &self.render_cache,
            &self.settings,
            &render_settings,
            &mut canvas,
            transform,
        );
        canvas.flush();
        let mut pixels = Pixmap::new(width, height);
        let rasterizer_settings =
            RasterizerSettings { target_init: TargetInit::Clear(WHITE), ..Default::default() };
        canvas.render_with(&mut pixels, &mut Resources::default(), rasterizer_settings);
        let mut image = RgbImage::new(width.into(), height.into());
        for (target_pixel, source_pixel) in image.pixels_mut().zip(pixels.data()) {
            *target_pixel = Rgb([source_pixel.r, source_pixel.g, source_pixel.b]);
        }
        image
    }
}
