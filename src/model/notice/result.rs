//! Notices about a result as a whole: its status, withheld text, paging and caching.

use std::fmt;
use std::time::Duration;

use crate::model::caller::Caller;

/// A notice that applies to a result from any source.
#[derive(Debug, Clone)]
pub enum ResultNotice {
    HttpStatus {
        status: u16,
    },
    /// Precedes the notices that give the reasons, and is not a reason itself.
    Partial,
    SelectorNotApplied,
    MostlyHidden {
        percent: usize,
    },
    UncheckedText {
        char_count: usize,
    },
    StoppedByTimeout(CallTimeout),
    CachedCopy {
        age_seconds: u64,
    },
    CachedActions {
        age_seconds: u64,
    },
    ActionsPerformed,
    NewLoad,
    ChangedCopy,
    NoVisibleText,
    NoHeadings,
    PhraseNotFound,
    Continuation {
        start_offset: usize,
        end_offset: usize,
        char_count: usize,
        caller: Caller,
    },
}

impl ResultNotice {
    pub(super) fn implies_partial(&self) -> bool {
        matches!(self, Self::UncheckedText { .. })
    }

    pub(super) fn to_text(&self) -> String {
        match self {
            Self::HttpStatus { status } => {
                format!("The server responded with HTTP status {status}.")
            }
            Self::Partial => {
                "This result is partial: a deadline, a limit or an error cut it short.".into()
            }
            Self::SelectorNotApplied => {
                "The selector was not applied: it works only on a page's visible text.".into()
            }
            Self::MostlyHidden { percent } => {
                format!("Most of the text ({percent}%) is not visible to a person and was removed.")
            }
            Self::UncheckedText { char_count } => format!(
                "{char_count} characters were withheld unchecked: their visibility check did \
                 not finish. They may be visible; try again, or with a longer timeout."
            ),
            Self::StoppedByTimeout(timeout) => format!("Loading stopped at {timeout}."),
            Self::CachedCopy { age_seconds } => format!(
                "This is a cached copy, loaded {age_seconds} s ago; noCache=true loads it \
                 again."
            ),
            Self::CachedActions { age_seconds } => format!(
                "This is the cached result of the actions performed {age_seconds} s ago. They \
                 were not repeated; noCache=true repeats them."
            ),
            Self::ActionsPerformed => "The actions were performed for this call.".into(),
            Self::NewLoad => {
                "This part is from a new load. If the page has changed, it does not continue \
                 the earlier parts; start again without offset."
                    .into()
            }
            Self::ChangedCopy => {
                "This copy replaced one with different text. Offsets from before it was loaded \
                 do not apply to it."
                    .into()
            }
            Self::NoVisibleText => "There is no visible text.".into(),
            Self::NoHeadings => "The text has no headings.".into(),
            Self::PhraseNotFound => {
                "The phrase was not found; try fewer words, or the `full` mode.".into()
            }
            Self::Continuation { start_offset, end_offset, char_count, caller } => {
                let offset_syntax = match caller {
                    Caller::User => "--offset ",
                    Caller::Model => "offset=",
                };
                format!(
                    "Characters {start_offset} to {end_offset} of {char_count}. For more, repeat \
                     with {offset_syntax}{end_offset}"
                )
            }
        }
    }
}

/// The timeout of an MCP call. It is displayed with its setting and the remedy.
#[derive(Debug, Clone, Copy)]
pub struct CallTimeout {
    pub duration: Duration,
    pub is_set_by_client: bool,
    /// Whether the call has actions that may have changed state on the site.
    pub has_side_effects: bool,
}

impl fmt::Display for CallTimeout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setting =
            if self.is_set_by_client { "set by the client" } else { "`mcp.call_seconds`" };
        let remedy = if self.has_side_effects {
            "the actions may have taken effect, so check the page before repeating them"
        } else {
            "request this URL again in a separate call (a long PDF with `pages`), or raise the \
             timeout"
        };
        let seconds = self.duration.as_secs_f64();
        write!(formatter, "the call's timeout of {seconds} s ({setting}); {remedy}")
    }
}
