//! Fallback fonts for those that a PDF does not embed, and reference shapes for Latin letters.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use hayro::hayro_interpret::InterpreterSettings;
use hayro::hayro_interpret::font::{FontData, FontQuery};
use hayro::hayro_interpret::hayro_syntax::Pdf;
use hayro::kurbo::{Affine, BezPath, Shape as _};

use super::record::PageRecording;
use super::renderer::PdfRenderer;
use super::shape::{ShapeCache, rasterize_outline};

/// File name prefixes of common Chinese, Japanese and Korean fonts.
const CJK_FILE_PREFIXES: &[&str] =
    &["NotoSansCJK-R", "NotoSansCJK", "SourceHanSans", "wqy-", "DroidSansF"];

const STANDARD_FONTS: [&str; 12] = [
    "Helvetica",
    "Helvetica-Bold",
    "Helvetica-Oblique",
    "Helvetica-BoldOblique",
    "Times-Roman",
    "Times-Bold",
    "Times-Italic",
    "Times-BoldItalic",
    "Courier",
    "Courier-Bold",
    "Courier-Oblique",
    "Courier-BoldOblique",
];

/// The width and height of a glyph thumbnail.
const THUMBNAIL_SIZE_PX: usize = 10;

static CJK_FONT: LazyLock<Option<FontData>> = LazyLock::new(|| {
    let mut files = Vec::new();
    for directory in ["/usr/share/fonts", "/usr/local/share/fonts"] {
        list_files(directory.as_ref(), &mut files);
    }
    files.sort();
    let find_by_prefix = |prefix: &&str| {
        files.iter().find(|path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
        })
    };
    Some(Arc::new(std::fs::read(CJK_FILE_PREFIXES.iter().find_map(find_by_prefix)?).ok()?)
        as FontData)
});

fn list_files(directory: &Path, files: &mut Vec<PathBuf>) {
    for entry in std::fs::read_dir(directory).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(file_type) if file_type.is_dir() => list_files(&entry.path(), files),
            _ => files.push(entry.path()),
        }
    }
}

pub fn create_interpreter_settings() -> InterpreterSettings {
    let default_resolver = InterpreterSettings::default().font_resolver;
    let font_resolver = Arc::new(move |query: &FontQuery| {
        let is_cjk = matches!(query, FontQuery::Fallback(font)
            if font.character_collection.as_ref().is_some_and(|set| set.family.ucs2_cmap().is_some()));
        let system_font = if is_cjk { CJK_FONT.clone() } else { None };
        system_font.map(|data| (data, 0)).or_else(|| default_resolver(query))
    });
    InterpreterSettings { font_resolver, ..Default::default() }
}

/// Returns a one-page PDF with the alphabet in each standard font, and no layers.
pub fn create_reference_pdf() -> Option<Pdf> {
    let alphabet: String = ('a'..='z').chain('A'..='Z').collect();
    let fonts =
        STANDARD_FONTS.map(|name| format!("/{name}<</Subtype/Type1/BaseFont/{name}>>")).concat();
    let text =
        STANDARD_FONTS.map(|name| format!("BT/{name} 9 Tf 9 9 Td({alphabet})Tj ET ")).concat();
    let file = format!(
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n\
         2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n\
         3 0 obj<</Type/Page/Contents 4 0 R/Resources<</Font<<{fonts}>>>>>>endobj\n\
         4 0 obj<</Length {}>>stream\n{text}\nendstream endobj\ntrailer<</Root 1 0 R>>",
        text.len()
    );
    Pdf::new(file.into_bytes()).ok()
}

/// The keys of the standard fonts, and a thumbnail of each letter in each of them.
#[derive(Default)]
pub struct ReferenceAlphabet {
    fonts: Vec<u128>,
    letters: Vec<(char, GlyphThumbnail)>,
}

impl ReferenceAlphabet {
    pub fn from_pdf(reference_pdf: &Pdf) -> Self {
        let (mut alphabet, mut shapes) = (Self::default(), ShapeCache::new(Self::default()));
        for page in reference_pdf.pages().iter() {
            for glyph in
                PageRecording::from_page(&PdfRenderer::new(), page, page.xref(), &mut shapes).glyphs
            {
                let letter = glyph.shape.first_char().to_ascii_lowercase();
                alphabet.letters.push((letter, GlyphThumbnail::from_outline(&glyph.shape.outline)));
                alphabet.fonts.push(glyph.shape.font);
            }
        }
        alphabet.fonts.dedup();
        alphabet
    }

    pub fn has_font(&self, font: u128) -> bool {
        self.fonts.contains(&font)
    }

    /// Whether `outline` resembles `letter`, the Latin letter that its font maps it to.
    pub fn matches_letter(&self, outline: &BezPath, letter: char) -> bool {
        let (thumbnail, letter) =
            (GlyphThumbnail::from_outline(outline), letter.to_ascii_lowercase());
        let get_similarity = |letter: char| {
            let references =
                self.letters.iter().filter(|(reference_letter, _)| *reference_letter == letter);
            references
                .map(|(_, reference)| thumbnail.measure_similarity(reference))
                .fold(0.0, f32::max)
        };
        let claimed_similarity = get_similarity(letter);
        claimed_similarity > 0.93
            || claimed_similarity > 0.5
                && ('a'..='z')
                    .filter(|&other| get_similarity(other) > claimed_similarity + 0.03)
                    .count()
                    < 2
    }
}

/// A blurred raster of an outline, with mean 0 and norm 1.
struct GlyphThumbnail([f32; THUMBNAIL_SIZE_PX * THUMBNAIL_SIZE_PX]);

impl GlyphThumbnail {
    fn from_outline(outline: &BezPath) -> Self {
        let bbox = outline.bounding_box();
        let inner_size = (THUMBNAIL_SIZE_PX - 2) as f64;
        // Limit the stretch of narrow letters, or `l` would become a filled square.
        let (width, height) =
            (bbox.width().max(bbox.height() * 0.6), bbox.height().max(bbox.width() * 0.4));
        let transform =
            Affine::translate((THUMBNAIL_SIZE_PX as f64 / 2.0, THUMBNAIL_SIZE_PX as f64 / 2.0))
                * Affine::scale_non_uniform(inner_size / width, inner_size / height)
                * Affine::translate(-bbox.center().to_vec2());
        let mask = rasterize_outline(outline, transform, THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX);
        let get_alpha =
            |index: Option<usize>| index.and_then(|index| mask.get(index)).unwrap_or(&0.0);
        let mut pixels: [f32; THUMBNAIL_SIZE_PX * THUMBNAIL_SIZE_PX] = std::array::from_fn(|i| {
            let neighbors = [
                i.checked_sub(1),
                Some(i + 1),
                i.checked_sub(THUMBNAIL_SIZE_PX),
                Some(i + THUMBNAIL_SIZE_PX),
            ];
            2.0 * mask[i] + neighbors.into_iter().map(get_alpha).sum::<f32>()
        });
        let mean = pixels.iter().sum::<f32>() / pixels.len() as f32;
        let norm = pixels.iter().map(|pixel| (pixel - mean).powi(2)).sum::<f32>().sqrt().max(1e-6);
        pixels.iter_mut().for_each(|pixel| *pixel = (*pixel - mean) / norm);
        Self(pixels)
    }

    fn measure_similarity(&self, other: &Self) -> f32 {
        self.0.iter().zip(&other.0).map(|(a, b)| a * b).sum()
    }
}
