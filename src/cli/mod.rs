//! The command-line interface, with one module for each subcommand.

mod audit;
mod check;
mod common_args;
mod crawl;
mod doctor;
mod exit_status;
mod fetch;
mod input;
mod limit_args;
mod logging;
mod manual;
mod markup;
mod mcp;
mod output;
mod overwrite;
mod path;
mod print_args;
mod report;
mod sanitize;
mod scan;
mod search;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::model::error::catch_panic;
use crate::reader::wait_for_all_sandboxes;
use crate::{Error, ErrorCode, Result};
use common_args::CommonArgs;
use exit_status::CliExitStatus;

const AFTER_HELP: &str = "\
Exit status: 0 success, 1 failure, 2 usage, 3 denied by policy, 4 no sandbox or no browser, \
5 injection flagged under --fail-on-injection.";

/// A web reader for AI agents that treats every page as hazardous
#[derive(Debug, Parser)]
#[command(name = "fumehood", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Debug, Subcommand)]
enum CliCommand {
    /// Read pages or local files, and print what a person would see of them
    Fetch(Box<fetch::FetchArgs>),
    /// Search the web; no key is needed
    Search(search::SearchArgs),
    /// Follow visible links within a site
    Crawl(crawl::CrawlArgs),
    /// Scan text for prompt injection
    Scan(scan::ScanArgs),
    /// Convert HTML to sanitized Markdown, with no browser and no network
    Sanitize(sanitize::SanitizeArgs),
    /// Serve agents over the Model Context Protocol
    Mcp(mcp::McpArgs),
    /// Show the audit log of findings, denials and canary hits
    Audit(audit::AuditArgs),
    /// Check a directory of fixture pages against its expect.json
    Check(check::CheckArgs),
    /// Build a real sandbox, and print the fix for whatever is missing
    Doctor(doctor::DoctorArgs),
    /// Print the completion script for a shell
    Completions(manual::CompletionsArgs),
    /// Write the manual pages to a directory
    Man(manual::ManArgs),
}

impl CliCommand {
    async fn run(self, common: &CommonArgs) -> Result<CliExitStatus> {
        match self {
            Self::Fetch(args) => fetch::run(*args, common).await,
            Self::Search(args) => search::run(args, common).await,
            Self::Crawl(args) => crawl::run(args, common).await,
            Self::Scan(args) => scan::run(&args, common),
            Self::Sanitize(args) => sanitize::run(&args, common),
            Self::Mcp(args) => mcp::run(&args, common).await,
            Self::Audit(args) => audit::run(&args, common),
            Self::Check(args) => check::run(&args, common).await,
            Self::Doctor(args) => doctor::run(&args, common).await,
            Self::Completions(args) => manual::print_completions(&args, Cli::command()),
            Self::Man(args) => manual::write_manual_pages(&args, Cli::command()),
        }
    }
}

/// Parses the process's arguments and runs the subcommand.
pub fn run_cli() -> ExitCode {
    let Cli { command, common } = Cli::parse();
    let status = run_with_runtime(command, &common).unwrap_or_else(|error| {
        output::report_error(None, &error, common.json).unwrap_or(CliExitStatus::Failure)
    });
    ExitCode::from(status as u8)
}

fn run_with_runtime(command: CliCommand, common: &CommonArgs) -> Result<CliExitStatus> {
    logging::install_panic_hook();
    logging::init_logging(common.verbose)?;
    let runtime = tokio::runtime::Runtime::new().map_err(|cause| {
        Error::new(
            ErrorCode::Io,
            format!("cannot start threads: {cause}; check `ulimit -u` and `-n`"),
        )
    })?;
    let outcome = runtime.block_on(async {
        let outcome = catch_panic(Box::pin(command.run(common))).await;
        wait_for_all_sandboxes().await;
        outcome
    });
    // A thread that is blocked on standard input must not delay the exit.
    runtime.shutdown_background();
    outcome
}
