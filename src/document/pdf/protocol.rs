//! The protocol between `fetch` and the worker: each message is a line of JSON, then raw bytes.
//! Pages are sent individually, so a timeout or a crash does not lose earlier ones.

use serde::{Deserialize, Serialize};

use super::PageRanges;
use crate::model::ocr_mode::OcrMode;
use crate::model::tree::Rect;

/// The maximum pixel count of an image for OCR.
pub const MAX_OCR_PIXELS: f64 = 25e6;

/// The maximum number of pages in one screenshot.
pub const MAX_SCREENSHOT_PAGES: usize = 20;

/// The worker's input, which is followed by the bytes of the file.
#[derive(Debug, Serialize, Deserialize)]
pub struct PdfJob {
    /// Whether the file is an image instead of a PDF.
    pub is_image: bool,
    pub pages: Option<PageRanges>,
    /// The worker skips all pages up to and including this number.
    pub last_processed_page: usize,
    pub password: String,
    pub max_pages: usize,
    pub ocr: OcrMode,
    pub screenshot: Option<PdfScreenshotOptions>,
}

impl PdfJob {
    pub fn get_next_page(&self) -> Option<usize> {
        let next = self.last_processed_page.checked_add(1)?;
        self.pages.as_ref().map_or(Some(next), |pages| pages.find_first_from(next))
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PdfScreenshotOptions {
    /// Whether to render all selected pages instead of the first.
    pub all_pages: bool,
    /// Whether to stack the pages vertically in one image.
    pub concatenate: bool,
    pub is_jpeg: bool,
    pub max_side_px: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum WorkerMessage {
    Rejected(PdfRejection),
    Opened {
        /// The number of pages in the file; `selected_count` of them will be sent.
        page_count: usize,
        selected_count: usize,
        /// Whether the file lacks a complete PDF trailer.
        is_truncated: bool,
        /// The title, author, subject and keywords.
        metadata: Vec<String>,
    },
    /// An image file of this many bytes follows.
    Screenshot(usize),
    /// Followed by the pixels of its `ocr_image`, one byte each.
    ParsedPage(ParsedPage),
}

/// Why the worker rejected the file. The error message is chosen outside the sandbox.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum PdfRejection {
    Damaged,
    PasswordRequired,
    UnsupportedEncryption,
    TooManyPages(usize),
    NoSuchPage(usize),
    TooManyPixels,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ParsedPage {
    pub number: usize,
    pub blocks: Vec<PdfBlock>,
    pub hidden: Vec<(PdfHiddenReason, String)>,
    /// Notes, tooltips and other text that is not on the page.
    pub non_rendered: Vec<String>,
    /// Present if the page requires OCR.
    pub ocr_image: Option<OcrImage>,
    pub error: Option<PdfPageError>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PdfPageError {
    Damaged,
    /// The page has more drawing operations than any real page.
    TooManyOperations,
    /// The page exceeded the sandbox's memory limit.
    OutOfMemory,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OcrImage {
    pub width: u32,
    pub height: u32,
    /// Pixels per point, or `None` for an image file, which has no physical size.
    pub scale: Option<f32>,
    /// The rectangles, in pixels, of the words already in the page's `blocks`.
    pub text_rects: Vec<Rect>,
    /// Whether the image is a figure on a page of ordinary text.
    pub is_figure: bool,
}

/// Why a piece of PDF text is hidden.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PdfHiddenReason {
    Invisible,
    Contrast,
    Opacity,
    Tiny,
    OffPage,
    Clipped,
    Covered,
    Layer,
    Font,
}

impl PdfHiddenReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Invisible => "invisible",
            Self::Contrast => "contrast",
            Self::Opacity => "opacity",
            Self::Tiny => "tiny",
            Self::OffPage => "offscreen",
            Self::Clipped => "clipped",
            Self::Covered => "covered",
            Self::Layer => "layer",
            Self::Font => "font",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum PdfBlock {
    Paragraph(Paragraph),
    Code(String),
    Table(Vec<Vec<LinkedText>>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Paragraph {
    pub text: LinkedText,
    /// The font size in points, or 0 if unknown.
    pub size: f32,
    /// The stroke width of the letters, as a fraction of `size`.
    pub weight: f32,
    pub line_count: usize,
    /// The distance of its bullet, if any, from the left edge of the page.
    pub bullet_x: Option<f32>,
}

/// Spans of text, each with its link URL. A soft hyphen marks a line that ended in a hyphen.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LinkedText(pub Vec<(String, Option<String>)>);
