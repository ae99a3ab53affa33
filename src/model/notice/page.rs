//! Notices about a page that the browser loaded.

use super::format_count;

/// A notice about loading, interacting with or capturing a page.
#[derive(Debug, Clone)]
pub enum PageNotice {
    LoadTimeout,
    ActionTimeout { action_number: usize },
    SelectorTimeout,
    FailedNavigation,
    BlockedStylesheet,
    InfiniteScroll,
    LongVirtualList,
    CollapsedSections { control_count: usize },
    ExpansionLimit { section_count: usize },
    CroppedScreenshot { height_px: f32, page_height_px: f32 },
    LoginPage,
}

impl PageNotice {
    pub(super) fn implies_partial(&self) -> bool {
        matches!(self, Self::LoadTimeout | Self::ActionTimeout { .. } | Self::SelectorTimeout)
    }

    pub(super) fn to_text(&self) -> String {
        match self {
            Self::LoadTimeout => "The timeout expired before the page was read completely.".into(),
            Self::ActionTimeout { action_number } => {
                format!("The timeout expired during action {action_number}.")
            }
            Self::SelectorTimeout => "Nothing matched the selector that was waited for.".into(),
            Self::FailedNavigation => {
                "The page navigated to a URL that failed, so it was read without that \
                 navigation."
                    .into()
            }
            Self::BlockedStylesheet => {
                "A style sheet outside the page's `_files` directory was not loaded, so text \
                 that it hides may show."
                    .into()
            }
            Self::InfiniteScroll => {
                "The page goes on as it is scrolled; only its start was read.".into()
            }
            Self::LongVirtualList => {
                "A list goes on as it is scrolled; only its start was read.".into()
            }
            Self::CollapsedSections { control_count } => format!(
                "The page has {} that may hide collapsed text; `expand` opens such controls.",
                format_count(*control_count, "tab, accordion or slide control")
            ),
            Self::ExpansionLimit { section_count } => {
                format!("Only the first {section_count} tabs, accordions and slides were opened.")
            }
            Self::CroppedScreenshot { height_px, page_height_px } => format!(
                "The screenshot shows the first {height_px} of the page's {page_height_px} \
                 pixels."
            ),
            Self::LoginPage => {
                "The site asks for a login: this is its login page, not the page that was \
                 requested."
                    .into()
            }
        }
    }
}
