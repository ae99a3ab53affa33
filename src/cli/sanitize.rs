//! `fumehood sanitize`.

use std::path::PathBuf;

use clap::Args;

use super::print_args::PrintArgs;
use super::{CliExitStatus, CommonArgs, input};
use crate::Result;
use crate::reader::{ContentMode, parse_local_html};

#[derive(Debug, Args)]
pub struct SanitizeArgs {
    /// The HTML, XHTML or MHTML file; if omitted, standard input
    #[arg(value_parser = super::path::create_parser())]
    file: Option<PathBuf>,
    /// How much of the page to keep; raw gives the visible part as plain HTML
    #[arg(long, value_enum, ignore_case = true, default_value_t, hide_possible_values = true)]
    mode: ContentMode,
    /// The URL against which the page's relative links are resolved
    #[arg(long, value_name = "URL", visible_alias = "url")]
    base_url: Option<String>,
    #[command(flatten)]
    print_args: PrintArgs,
}

pub fn run(args: &SanitizeArgs, common: &CommonArgs) -> Result<CliExitStatus> {
    let profile = common.load_profile()?;
    let path = input::get_file_path(args.file.as_deref());
    let fetch_result = parse_local_html(path, args.base_url.as_deref(), args.mode, &profile)?;
    args.print_args.print_result(&fetch_result, common.json)
}
