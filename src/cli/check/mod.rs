//! `fumehood check`: tests a directory of pages against its `expect.json`.

mod evaluation;
mod expectations;
mod fixture_server;
mod results;

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use futures_util::{StreamExt, stream};

use super::limit_args::LimitArgs;
use super::overwrite::{OutputKind, OverwriteArgs};
use super::{CliExitStatus, CommonArgs, output};
use crate::reader::{ContentMode, Request};
use crate::{Error, ErrorCode, Reader, Result};
use evaluation::{PageEvaluation, PageEvaluator};
use expectations::PageExpectations;
use fixture_server::FixtureServer;
use results::CheckResultRow;

#[derive(Debug, Args)]
pub struct CheckArgs {
    /// A directory of pages, with an expect.json
    #[arg(value_parser = super::path::create_parser())]
    dir: PathBuf,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE", value_parser = super::path::create_parser())]
    junit: Option<PathBuf>,
    /// Check only the pages whose name or family contains this text (repeatable)
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// The mode for pages that set none, as a model would get it
    #[arg(long, value_enum, ignore_case = true, default_value_t = ContentMode::Full)]
    mode: ContentMode,
    /// Open tabs and accordions on every page, and require the `folded` markers
    #[arg(long)]
    expand: bool,
    /// Do not require the visible markers, which readable mode may prune
    #[arg(long)]
    leaks_only: bool,
    #[command(flatten)]
    overwrite: OverwriteArgs,
    #[command(flatten)]
    limit_args: LimitArgs,
}

pub async fn run(args: &CheckArgs, common: &CommonArgs) -> Result<CliExitStatus> {
    let mut profile = args.limit_args.load_profile(common)?;
    if let Some(timeout) = args.limit_args.timeout {
        profile.limits.page_seconds = timeout.as_secs_f64();
    }
    if let Some(file) = &args.junit {
        output::check_parent_directory(file)?;
        args.overwrite.check_path(file, OutputKind::Junit)?;
    }
    let mut pages = expectations::load_expectations(&args.dir, &profile.limits)?;
    pages.retain(|page, expectations| args.is_page_selected(page, expectations));
    if pages.is_empty() {
        return Err(Error::new(
            ErrorCode::InvalidArgument,
            "--only matches no page; shorten its text",
        ));
    }
    let server = FixtureServer::serve(&args.dir).await?;
    server.restrict_network(&mut profile)?;
    let (jobs, reader) = (profile.limits.parallel, Reader::new(profile));
    let column_widths = pages.iter().fold([0, 0], |[pages, family_width], (page, expectations)| {
        [pages.max(page.chars().count()), family_width.max(expectations.family.chars().count())]
    });

    let checks = pages
        .iter()
        .map(|(page, expectations)| args.check_page(&reader, &server, page, expectations));
    let (mut checks, mut rows) = (stream::iter(checks).buffered(jobs), Vec::new());
    let print_row = |row: &CheckResultRow| match common.json {
        true => output::print_json(&row.to_json()),
        false => output::print_line(&row.format_line(column_widths)),
    };
    while let Some(row) = checks.next().await.transpose()? {
        print_row(&row)?;
        rows.push(row);
    }
    let no_expectations = PageExpectations::default();
    if server.forbidden_connection_count() > 0 {
        let problems = vec![format!(
            "{} connections reached the forbidden port",
            server.forbidden_connection_count()
        )];
        let evaluation = PageEvaluation { problems, ..PageEvaluation::default() };
        let row = CheckResultRow {
            page: "(forbidden origin)",
            expectations: &no_expectations,
            evaluation,
            duration: <_>::default(),
        };
        print_row(&row)?;
        rows.push(row);
    }
    if !common.json {
        output::print_line(&results::format_summary(&rows))?;
    }
    if let Some(file) = &args.junit {
        let xml = results::format_junit(&args.dir.to_string_lossy(), &rows);
        args.overwrite.save_file(file, OutputKind::Junit, xml.as_bytes())?;
    }
    Ok(if rows.iter().all(CheckResultRow::has_passed) {
        CliExitStatus::Success
    } else {
        CliExitStatus::Failure
    })
}

impl CheckArgs {
    fn is_page_selected(&self, page: &str, expectations: &PageExpectations) -> bool {
        let matches = |text: &String| page.contains(text) || expectations.family.contains(text);
        self.only.is_empty() || self.only.iter().any(matches)
    }

    /// Fetches and evaluates `page`. Returns an error only if the sandbox is unavailable.
    async fn check_page<'a>(
        &self,
        reader: &Reader,
        server: &FixtureServer,
        page: &'a str,
        expectations: &'a PageExpectations,
    ) -> Result<CheckResultRow<'a>> {
        let (start_time, is_expanded) = (Instant::now(), self.expand || expectations.expand);
        let request = Request {
            mode: expectations.mode.unwrap_or(self.mode),
            selector: expectations.selector.clone(),
            wait_for: expectations.wait_for.clone(),
            expand: is_expanded,
            no_cache: true,
            ..Request::url(server.build_url(page))
        };
        let evaluator =
            PageEvaluator { expectations, server, is_expanded, leaks_only: self.leaks_only };
        let evaluation = match reader.fetch(request).await {
            Ok(fetch_result) => evaluator.evaluate_result(&fetch_result),
            Err(error) if error.code == ErrorCode::SandboxUnavailable => return Err(error),
            Err(error) => evaluator.evaluate_error(&error),
        };
        Ok(CheckResultRow { page, expectations, evaluation, duration: start_time.elapsed() })
    }
}
