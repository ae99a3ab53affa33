//! `[page]`: browser and content extraction settings.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PageConfig {
    /// The Chromium or Chrome executable. `None` selects the best installed one.
    pub browser: Option<PathBuf>,
    pub width: u32,
    pub height: u32,
    /// Sent as `Accept-Language`.
    pub language: String,
    /// `None` uses the `User-Agent` of a regular Chrome of the same version.
    pub user_agent: Option<String>,
    pub include_links: bool,
    pub include_images: bool,
    /// Allows a model's `raw` mode to return a page's source, which includes hidden text.
    pub allow_source: bool,
    /// The maximum number of times that auto-scroll continues after the page has grown.
    pub scroll_rounds: usize,
}

impl Default for PageConfig {
    fn default() -> Self {
        Self {
            browser: None,
            width: 1280,
            height: 800,
            language: "en-US,en".into(),
            user_agent: None,
            include_links: true,
            include_images: false,
            allow_source: false,
            scroll_rounds: 8,
        }
    }
}
