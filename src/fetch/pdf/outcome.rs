//! Builds a document from the pages that were read, with notices for the missing content.

use super::markdown;
use crate::document::pdf::protocol::{MAX_SCREENSHOT_PAGES, ParsedPage, PdfPageError};
use crate::extract::MarkdownOptions;
use crate::fetch::{Document, DocumentBody, Download, EncodedImage};
use crate::model::notice::{Notice, PageNumbers, PdfNotice};
use crate::model::tree::HiddenText;
use crate::{Error, Result};

#[derive(Default)]
pub struct PdfOutcome {
    pub is_image: bool,
    /// Whether a screenshot of every page was requested.
    pub screenshots_all_pages: bool,
    pub page_count: usize,
    pub selected_count: usize,
    pub is_truncated: bool,
    pub metadata: Vec<String>,
    pub pages: Vec<ParsedPage>,
    pub images: Vec<EncodedImage>,
    /// The page number and error of each failed OCR run.
    pub ocr_errors: Vec<(usize, Error)>,
    /// The error that stopped reading early.
    pub fatal_error: Option<Error>,
}

impl PdfOutcome {
    fn find_pages(&self, predicate: impl Fn(&ParsedPage) -> bool) -> Option<PageNumbers> {
        PageNumbers::new(self.pages.iter().filter(|page| predicate(page)).map(|page| page.number))
    }

    /// Returns a notice for each kind of missing content.
    fn collect_omissions(&self) -> Vec<PdfNotice> {
        let find_failed_pages = |error| self.find_pages(|page| page.error == Some(error));
        let damaged_pages = find_failed_pages(PdfPageError::Damaged);
        let omissions = [
            self.fatal_error.clone().map(|error| PdfNotice::Stopped {
                last_page: self.pages.last().map(|page| page.number),
                page_count: self.page_count,
                error,
            }),
            self.ocr_errors.first().map(|(_, error)| PdfNotice::OcrFailed {
                pages: PageNumbers::new(self.ocr_errors.iter().map(|(number, _)| *number))
                    .filter(|_| !self.is_image),
                error: error.clone(),
            }),
            find_failed_pages(PdfPageError::TooManyOperations).map(PdfNotice::TooManyOperations),
            find_failed_pages(PdfPageError::OutOfMemory).map(PdfNotice::OutOfMemory),
            (self.is_truncated || damaged_pages.is_some())
                .then_some(PdfNotice::Damaged(damaged_pages)),
        ];
        omissions.into_iter().flatten().collect()
    }

    pub fn into_document(self, download: &Download, options: MarkdownOptions) -> Result<Document> {
        let has_text = self.pages.iter().any(|page| !page.blocks.is_empty());
        let mut notices = self.collect_omissions();
        if !has_text
            && self.images.is_empty()
            && let Some(error) = notices.first().and_then(PdfNotice::to_error)
        {
            return Err(error);
        }
        let (text, links) = markdown::render_pages(&self.pages, self.page_count > 1, options);
        let mut document = download
            .to_document(if self.is_image { "image" } else { "pdf" }, DocumentBody::Text(text));
        if !self.is_image {
            document.content_type = "application/pdf".into();
        }
        let used_ocr = |page: &ParsedPage| {
            page.ocr_image.is_some()
                && self.ocr_errors.iter().all(|(number, _)| *number != page.number)
        };
        if !has_text && notices.is_empty() {
            notices.push(PdfNotice::NoVisibleText);
        } else if let Some(pages) = self.find_pages(used_ocr) {
            notices.push(PdfNotice::OcrUsed { pages: (!self.is_image).then_some(pages) });
        }
        if self.selected_count > MAX_SCREENSHOT_PAGES && self.screenshots_all_pages {
            notices.push(PdfNotice::ScreenshotLimit { max_pages: MAX_SCREENSHOT_PAGES });
        }
        document.notices = notices.into_iter().map(Notice::Pdf).collect();
        document.links = links;
        document.images = self.images;
        let create_hidden_text =
            |reason: &str, text| HiddenText { text, reason: reason.into(), rect: None };
        document
            .non_rendered_text
            .extend(self.metadata.into_iter().map(|text| create_hidden_text("metadata", text)));
        for page in self.pages {
            document.hidden_text.extend(
                page.hidden
                    .into_iter()
                    .map(|(hidden_reason, text)| create_hidden_text(hidden_reason.as_str(), text)),
            );
            document.non_rendered_text.extend(
                page.non_rendered.into_iter().map(|text| create_hidden_text("annotation", text)),
            );
        }
        document.non_rendered_text.retain(|entry| !entry.text.trim().is_empty());
        Ok(document)
    }
}
