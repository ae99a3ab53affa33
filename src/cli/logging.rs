//! Writes `tracing` events to standard error, as `--verbose` and `FUMEHOOD_LOG` select.
//!
//! An event's fields may be constants, numbers, hosts and [`Error::to_log_text`], but never a key,
//! a URL's path or query, a search query, an error's message or page text.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fmt;
use std::io::{self, Write};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::layer::SubscriberExt;

use crate::{Error, ErrorCode, Result};

const FILTER_VARIABLE: &str = "FUMEHOOD_LOG";
const CRATE_NAME: &str = env!("CARGO_CRATE_NAME");
/// The modules that have events.
const MODULE_NAMES: [&str; 8] =
    ["browser", "fetch", "mcp", "model", "net", "reader", "sandbox", "search"];

pub fn init_logging(is_verbose: bool) -> Result<()> {
    let directives = std::env::var_os(FILTER_VARIABLE).unwrap_or_default();
    let filter = parse_filter(&directives.to_string_lossy(), is_verbose)?;
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .fmt_fields(debug_fn(write_field).delimited(" "))
        // Reporting a failed write would panic if standard error is closed.
        .log_internal_errors(false);
    let subscriber = tracing_subscriber::registry().with(layer).with(filter);
    // A program that embeds the CLI keeps its own subscriber.
    let _ = tracing::subscriber::set_global_default(subscriber);
    Ok(())
}

/// Replaces the default panic hook, whose message can quote page text, as a string slice's does.
pub fn install_panic_hook() {
    std::panic::set_hook(Box::new(|info| {
        let location = info.location().map(ToString::to_string).unwrap_or_default();
        let _ = writeln!(io::stderr(), "fumehood: panic at {location}");
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            let _ = writeln!(io::stderr(), "{backtrace}");
        }
    }));
}

/// Parses comma-separated `LEVEL` and `MODULE=LEVEL` directives. The filter enables only this
/// crate's events, because those of dependencies contain headers, URLs and MCP messages.
fn parse_filter(directives: &str, is_verbose: bool) -> Result<Targets> {
    let (mut filter, mut default_level) = (Targets::new(), LevelFilter::OFF);
    for directive in directives.split(',').map(str::trim).filter(|text| !text.is_empty()) {
        let (module, level) = directive.split_once('=').unwrap_or((CRATE_NAME, directive));
        let module = module.trim().trim_prefix("fumehood::");
        match Some(level.trim()).filter(|level| !level.is_empty()).map(str::parse) {
            Some(Ok(level)) if module == CRATE_NAME => default_level = level,
            Some(Ok(level)) if MODULE_NAMES.contains(&module) => {
                filter = filter.with_target(format!("{CRATE_NAME}::{module}"), level);
            }
            _ => return Err(build_directive_error(directive)),
        }
    }
    if is_verbose {
        default_level = default_level.max(LevelFilter::DEBUG);
    }
    Ok(filter.with_target(CRATE_NAME, default_level))
}

fn build_directive_error(directive: &str) -> Error {
    let message = format!(
        "{FILTER_VARIABLE} has the invalid directive {directive:?}; write LEVEL or MODULE=LEVEL, \
         as in `info,net=debug`. Levels: off, error, warn, info, debug, trace. Modules: {}",
        MODULE_NAMES.join(", ")
    );
    Error::new(ErrorCode::InvalidSettings, message)
}

/// Writes a field, and escapes every character that is not printable ASCII.
fn write_field(writer: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(writer, "{field}=")?;
    }
    format!("{value:?}").chars().try_for_each(|character| match character {
        ' '..='~' => writer.write_char(character),
        _ => write!(writer, "{}", character.escape_default()),
    })
}
