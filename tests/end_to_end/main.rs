//! Tests of the commands and the library against local servers.

#[path = "../support/mod.rs"]
mod support;

mod browser;
mod cli_check;
mod cli_fetch;
mod cli_local;
mod cli_logging;
mod cli_report;
mod extract_browser;
mod fetch_sources;
mod pdf;
mod reader;
mod search;
