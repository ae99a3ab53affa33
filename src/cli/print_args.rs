//! The options that select what is printed of a `FetchResult`, shared by `fetch` and `sanitize`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use clap::Args;
use serde_json::json;

use super::{CliExitStatus, output};
use crate::Result;
use crate::reader::{FetchResult, View, to_single_line};

#[derive(Debug, Args)]
#[command(next_help_heading = "What to print")]
pub struct PrintArgs {
    /// Print at most this many characters, ending at a block boundary
    #[arg(long, value_name = "N")]
    max_chars: Option<NonZeroUsize>,
    /// Start at this character offset
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: usize,
    /// Print only the headings, each with its offset
    #[arg(long, conflicts_with = "find")]
    outline: bool,
    /// Print only the blocks that contain this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    find: Option<String>,
    /// List the text that was removed, and why: on standard error, or in the JSON
    #[arg(long)]
    show_hidden: bool,
    /// Exit with status 5 if the scan flags anything
    #[arg(long)]
    fail_on_injection: bool,
}

impl PrintArgs {
    pub fn print_result(
        &self,
        fetch_result: &Arc<FetchResult>,
        as_json: bool,
    ) -> Result<CliExitStatus> {
        let response = fetch_result.reply(&View {
            outline: self.outline,
            find: self.find.clone(),
            offset: self.offset,
            max_chars: self.max_chars.map(NonZeroUsize::get),
            max_bytes: None,
        })?;
        if as_json {
            let mut value = response.to_json();
            if self.show_hidden {
                let runs = fetch_result.iter_withheld_text();
                let runs = runs.map(|run| json!({"reason": run.reason, "text": run.text}));
                value["hidden"]["text"] = runs.collect();
            }
            output::print_json(&value)?;
        } else {
            output::print_line(&response.text)?;
            if self.show_hidden {
                output::print_diagnostic(&format_hidden_text(fetch_result));
            }
        }
        Ok(CliExitStatus::from_flagged(self.fail_on_injection && fetch_result.scan.triggered))
    }
}

fn format_hidden_text(fetch_result: &FetchResult) -> String {
    let target = to_single_line(&fetch_result.request.target.to_string());
    let runs = fetch_result.iter_withheld_text();
    let lines: String =
        runs.map(|run| format!("\n  [{}] {}", run.reason, to_single_line(&run.text))).collect();
    match lines.is_empty() {
        true => format!("No text was removed from {target}"),
        false => format!("Removed from {target}:{lines}"),
    }
}
