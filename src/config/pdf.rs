//! `[pdf]`: OCR settings for scanned pages and images.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::ocr_mode::OcrMode;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PdfConfig {
    pub ocr: OcrMode,
    /// Tesseract language codes, such as `eng`. If empty: English, then the other installed ones.
    pub ocr_languages: Vec<String>,
    pub tesseract: PathBuf,
}

impl Default for PdfConfig {
    fn default() -> Self {
        Self { ocr: OcrMode::Auto, ocr_languages: Vec::new(), tesseract: "tesseract".into() }
    }
}
