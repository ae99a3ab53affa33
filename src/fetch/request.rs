//! The parameters of a fetch.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::Profile;
use crate::browser::Action;
use crate::document::pdf::PageRanges;
pub use crate::model::caller::Caller;

/// The parameters of one fetch. Equal requests have equal results, so this is the cache key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Request {
    /// The URL or file to read.
    pub target: FetchTarget,
    /// The part of the content to return.
    pub mode: ContentMode,
    /// The recipient of the result, which determines the request's privileges.
    pub caller: Caller,
    /// Restricts the content to the elements that match this CSS selector.
    pub selector: Option<String>,
    /// Delays the capture until this CSS selector matches.
    pub wait_for: Option<String>,
    /// Whether to expand tabs, accordions and slides.
    pub expand: bool,
    /// The actions to perform on the page before it is captured.
    pub actions: Vec<Action>,
    /// `None` takes no screenshot.
    pub screenshot: Option<ScreenshotOptions>,
    /// The time or time range of the video frames to extract: `1:23`, `1:00-2:00`.
    pub timestamp: Option<String>,
    /// The number of video frames to extract.
    pub frame_count: Option<usize>,
    /// The pages of a PDF to read. `None` selects all pages.
    pub pages: Option<PageRanges>,
    /// The password of an encrypted PDF.
    pub password: Option<String>,
    /// `None` selects the source's timeout from `[limits]`.
    pub timeout: Option<Duration>,
    /// The deadline for the result, including queue time. It caps the timeout of each stage.
    pub deadline: Option<Instant>,
    /// Whether to load the target even if the cache has a copy.
    pub no_cache: bool,
    /// Whether to accept a stale cache entry, in order to continue paging through it.
    pub allow_stale: bool,
    /// Whether to run a search if the page is missing or blocked.
    pub search_fallback: bool,
}

/// The URL or local file that a request reads.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum FetchTarget {
    /// The unparsed URL input.
    Url(String),
    /// Allowed only for [`Caller::User`].
    File(PathBuf),
}

/// The part of a page's content that a result contains.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ContentMode {
    /// The main content
    #[default]
    Readable,
    /// All visible text
    Full,
    /// The source
    Raw,
}

/// The extent and encoding of a screenshot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ScreenshotOptions {
    /// Whether to capture the full page instead of the first viewport.
    pub full_page: bool,
    /// The encoding of the image.
    pub format: ImageFormat,
}

/// The encoding of a screenshot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum ImageFormat {
    /// Lossless PNG.
    #[default]
    Png,
    /// Lossy JPEG.
    Jpeg,
}

impl Request {
    /// Creates a [`Caller::Model`] request for the main content of `url_input`.
    pub fn url(url_input: impl Into<String>) -> Self {
        Self { target: FetchTarget::Url(url_input.into()), ..Self::default() }
    }

    /// Returns whether the result is the page's source, which includes hidden text.
    pub fn returns_source(&self, profile: &Profile) -> bool {
        self.mode == ContentMode::Raw && (self.caller == Caller::User || profile.page.allow_source)
    }

    /// Returns whether an option requires the browser, so that no other source may be used.
    pub fn needs_browser(&self) -> bool {
        self.selector.is_some()
            || self.wait_for.is_some()
            || self.expand
            || !self.actions.is_empty()
            || self.screenshot.is_some()
    }

    /// Whether `actions` has a click, fill or key press, which can change state on the site.
    pub fn has_side_effects(&self) -> bool {
        !self
            .actions
            .iter()
            .all(|action| matches!(action, Action::Scroll { .. } | Action::Wait { .. }))
    }

    /// Returns the time until `deadline`, or `Duration::MAX` if there is none.
    pub fn get_remaining_time(&self) -> Duration {
        self.deadline
            .map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Returns the timeout for a source whose setting is `configured_seconds`. A model can only
    /// shorten it.
    pub fn get_timeout(&self, configured_seconds: f64) -> Duration {
        let configured_timeout =
            Duration::try_from_secs_f64(configured_seconds).unwrap_or_default();
        let timeout = match (self.timeout, self.caller) {
            (Some(requested_timeout), Caller::User) => requested_timeout,
            (Some(requested_timeout), Caller::Model) => requested_timeout.min(configured_timeout),
            (None, _) => configured_timeout,
        };
        timeout.min(self.get_remaining_time())
    }
}

impl Default for FetchTarget {
    fn default() -> Self {
        Self::Url(String::new())
    }
}

impl fmt::Display for FetchTarget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url_input) => formatter.write_str(url_input),
            Self::File(path) => path.display().fmt(formatter),
        }
    }
}

impl ImageFormat {
    /// Returns the media type, such as `image/png`.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
        }
    }
}
