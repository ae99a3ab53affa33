//! Notices about text and static markup, videos, and hosted readers.

use crate::model::error::Error;
use crate::model::timestamp::format_timestamp;

/// A notice about text or markup that was parsed without a browser.
#[derive(Debug, Clone)]
pub enum MarkupNotice {
    StaticRules,
    UnclassifiedText,
    AmbiguousSyntax,
    UnreadArchiveFrames,
    TruncatedArchive,
    InvalidBytes { encoding: &'static str },
}

impl MarkupNotice {
    pub(super) fn implies_partial(&self) -> bool {
        !matches!(self, Self::StaticRules | Self::InvalidBytes { .. })
    }

    pub(super) fn to_text(&self) -> String {
        match self {
            Self::StaticRules => {
                "No browser rendered this page: only static rules were applied, so text hidden \
                 by scripts, external style sheets, fonts, images or overlap may remain."
                    .into()
            }
            Self::UnclassifiedText => {
                "Some text was withheld because static rules cannot tell whether its styles \
                 hide it; `fumehood fetch FILE` renders the page."
                    .into()
            }
            Self::AmbiguousSyntax => {
                "The input may be HTML or XHTML, so only text that is visible as both was kept; \
                 pass a file named .html or .xhtml to select one."
                    .into()
            }
            Self::UnreadArchiveFrames => {
                "The archive's frames were not read; `fumehood fetch FILE` reads them.".into()
            }
            Self::TruncatedArchive => {
                "The archive is truncated: its closing boundary is missing.".into()
            }
            Self::InvalidBytes { encoding } => {
                format!("Bytes that are not valid {encoding} were replaced by U+FFFD.")
            }
        }
    }
}

/// A notice about a video file or a YouTube video.
#[derive(Debug, Clone)]
pub enum VideoNotice {
    NotFound,
    NoCaptions,
    MissingTranscript(Error),
    MissingFrame { seconds: f64 },
    UnscannedFrames,
}

impl VideoNotice {
    pub(super) fn implies_partial(&self) -> bool {
        matches!(self, Self::MissingTranscript(_))
    }

    pub(super) fn to_text(&self) -> String {
        match self {
            Self::NotFound => "YouTube has no video with this id.".into(),
            Self::NoCaptions => "The video has no captions.".into(),
            Self::MissingTranscript(error) => format!("There is no transcript: {error}."),
            Self::MissingFrame { seconds } => {
                format!("There is no frame at {}.", format_timestamp(*seconds))
            }
            Self::UnscannedFrames => {
                "The frames are untrusted content too, and text in them has not been scanned."
                    .into()
            }
        }
    }
}

/// A notice about the fallback to a hosted reader.
#[derive(Debug, Clone)]
pub enum HostedNotice {
    Used {
        reader_name: &'static str,
    },
    Truncated {
        reader_name: &'static str,
        max_chars: usize,
    },
    /// The name and the error of each reader that was tried.
    Failed(Vec<(&'static str, Error)>),
}

impl HostedNotice {
    pub(super) fn implies_partial(&self) -> bool {
        matches!(self, Self::Truncated { .. })
    }

    pub(super) fn to_text(&self) -> String {
        match self {
            Self::Used { reader_name } => format!(
                "The site could not be read directly, so its URL was given to {reader_name}, a \
                 third party. The visibility check was skipped: the content may include text \
                 that is hidden on the page."
            ),
            Self::Truncated { reader_name, max_chars } => {
                format!("{reader_name} returned only the first {max_chars} characters.")
            }
            Self::Failed(errors) => Self::format_failures(errors) + ".",
        }
    }

    /// Formats the name and the error of each reader, without a final full stop.
    pub fn format_failures(errors: &[(&'static str, Error)]) -> String {
        let failures = errors
            .iter()
            .map(|(name, error)| format!("{name} was given the URL and failed too: {error}"));
        failures.collect::<Vec<_>>().join(". ")
    }
}
