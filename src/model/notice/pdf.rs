//! Notices about a PDF or an image.

use std::fmt;

use crate::model::error::{Error, ErrorCode};

pub const DAMAGED_FILE_MESSAGE: &str =
    "the file is damaged or truncated; download it again, or check that it opens in a viewer";
/// The maximum number of page ranges in one notice.
const MAX_LISTED_RANGES: usize = 8;

/// A notice about a PDF or an image. Where `pages` is optional, it is `None` for an image.
#[derive(Debug, Clone)]
pub enum PdfNotice {
    /// `error` stopped reading after `last_page`, or before any page if that is `None`.
    Stopped {
        last_page: Option<usize>,
        page_count: usize,
        error: Error,
    },
    OcrFailed {
        pages: Option<PageNumbers>,
        error: Error,
    },
    TooManyOperations(PageNumbers),
    OutOfMemory(PageNumbers),
    /// The pages that could not be read, if they are known.
    Damaged(Option<PageNumbers>),
    NoVisibleText,
    OcrUsed {
        pages: Option<PageNumbers>,
    },
    ScreenshotLimit {
        max_pages: usize,
    },
}

impl PdfNotice {
    /// Returns the error to report if nothing else was read, or `None` if no content is missing.
    pub fn to_error(&self) -> Option<Error> {
        let code = match self {
            Self::Stopped { error, .. } | Self::OcrFailed { error, .. } => error.code,
            Self::TooManyOperations(_) | Self::OutOfMemory(_) => ErrorCode::TooLarge,
            Self::Damaged(_) => ErrorCode::UnsupportedContent,
            Self::NoVisibleText | Self::OcrUsed { .. } | Self::ScreenshotLimit { .. } => {
                return None;
            }
        };
        Some(Error::new(code, self.format_message()))
    }

    pub(super) fn to_text(&self) -> String {
        format_sentence(&self.format_message())
    }

    fn format_message(&self) -> String {
        match self {
            Self::Stopped { last_page: None, error, .. } => error.to_string(),
            Self::Stopped { last_page: Some(last_page), page_count, error } => {
                format!("Stopped after page {last_page} of {page_count}: {error}")
            }
            Self::OcrFailed { pages: None, error } => {
                format!("any text in this image was not read: {error}")
            }
            Self::OcrFailed { pages: Some(pages), error } => {
                format!("any text in the images of {pages} was not read: {error}")
            }
            Self::TooManyOperations(pages) => {
                format!("skipped {pages}: too many drawing operations")
            }
            Self::OutOfMemory(pages) => {
                format!("{pages} exceeded the memory limit; raise `limits.cell_memory_mb`")
            }
            Self::Damaged(None) => DAMAGED_FILE_MESSAGE.into(),
            Self::Damaged(Some(pages)) => {
                format!("{pages} could not be read: {DAMAGED_FILE_MESSAGE}")
            }
            Self::NoVisibleText => {
                "no visible text was found; a screenshot shows what is there".into()
            }
            Self::OcrUsed { pages: None } => {
                "the text was read from the image by OCR, which makes mistakes".into()
            }
            Self::OcrUsed { pages: Some(pages) } => {
                format!("OCR, which makes mistakes, was used on {pages}")
            }
            Self::ScreenshotLimit { max_pages } => format!(
                "the screenshot shows the first {max_pages} pages; select others with --pages"
            ),
        }
    }
}

/// One or more page numbers, displayed as `page 3` or `pages 1-3, 7`.
#[derive(Debug, Clone)]
pub struct PageNumbers(Vec<usize>);

impl PageNumbers {
    /// Returns `None` if `numbers` is empty.
    pub fn new(numbers: impl IntoIterator<Item = usize>) -> Option<Self> {
        let numbers = Vec::from_iter(numbers);
        (!numbers.is_empty()).then_some(Self(numbers))
    }
}

impl fmt::Display for PageNumbers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.chunk_by(|last, next| last.checked_add(1) == Some(*next));
        let ranges = runs.map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        let mut ranges: Vec<String> = ranges.collect();
        if ranges.len() > MAX_LISTED_RANGES {
            ranges.splice(MAX_LISTED_RANGES.., ["…".into()]);
        }
        let plural = if self.0.len() > 1 { "s" } else { "" };
        write!(formatter, "page{plural} {}", ranges.join(", "))
    }
}

fn format_sentence(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).chain(['.']).collect()
}
