//! The options of the Markdown writer.

/// Selects what the Markdown includes besides text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MarkdownOptions {
    pub include_links: bool,
    pub include_images: bool,
}

impl Default for MarkdownOptions {
    fn default() -> Self {
        Self { include_links: true, include_images: false }
    }
}
