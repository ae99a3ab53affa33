//! `fumehood fetch`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use futures_util::{StreamExt, stream};

use super::limit_args::LimitArgs;
use super::overwrite::{OutputKind, OverwriteArgs};
use super::print_args::PrintArgs;
use super::{CliExitStatus, CommonArgs, input, output, report};
use crate::reader::{
    Action, Caller, ContentMode, FetchResult, FetchTarget, ImageFormat, PageRanges, Reader,
    Request, ScreenshotOptions, View,
};
use crate::{Error, ErrorCode, Result};

/// How many finished results, per job, may be buffered behind an earlier page that is still
/// loading.
const BUFFERED_RESULTS_PER_JOB: usize = 8;

#[derive(Debug, Args)]
pub struct FetchArgs {
    /// example.com/a means https; - reads URLs from standard input, one per line
    #[arg(required = true, value_name = "URL|FILE")]
    targets: Vec<String>,
    /// How much of a page to keep
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    mode: ContentMode,
    /// Keep only what this selector matches
    #[arg(long, value_name = "CSS")]
    selector: Option<String>,
    /// Wait until this selector matches
    #[arg(long, value_name = "CSS")]
    wait_for: Option<String>,
    /// Open tabs, accordions and slides, and read what appears
    #[arg(long)]
    expand: bool,
    /// Actions to perform first, such as '[{"type":"click","selector":"#more"}]'
    #[arg(long, value_name = "JSON")]
    actions: Option<String>,
    /// Read only these pages of a PDF, such as 1-3,7,10-
    #[arg(long, value_name = "RANGES", allow_hyphen_values = true)]
    pages: Option<PageRanges>,
    /// The password of an encrypted PDF
    #[arg(long, env = "FUMEHOOD_PDF_PASSWORD", hide_env_values = true, allow_hyphen_values = true)]
    password: Option<String>,
    /// Save a screenshot of the page as .png or .jpg; several are numbered
    #[arg(long, value_name = "FILE", value_parser = super::path::create_parser())]
    screenshot: Option<PathBuf>,
    /// Capture the whole page, not only the first viewport
    #[arg(long, requires = "screenshot")]
    full_page: bool,
    /// Save a video's frame at this time, or frames in a range: 1:23, 1:00-2:00
    #[arg(long, value_name = "TIME", requires = "screenshot")]
    timestamp: Option<String>,
    /// How many frames of a video to save, up to 8
    #[arg(long, value_name = "N", requires = "screenshot")]
    frames: Option<usize>,
    /// Write one HTML page that shows what was removed and why; several are numbered
    #[arg(long, value_name = "FILE.html", value_parser = super::path::create_parser())]
    report: Option<PathBuf>,
    /// If a page is gone or blocked, search for it and print the results
    #[arg(long)]
    search_fallback: bool,
    #[command(flatten)]
    overwrite: OverwriteArgs,
    #[command(flatten)]
    limit_args: LimitArgs,
    #[command(flatten)]
    print_args: PrintArgs,
}

pub async fn run(args: FetchArgs, common: &CommonArgs) -> Result<CliExitStatus> {
    let profile = args.limit_args.load_profile(common)?;
    let request = args.build_request()?;
    let targets = input::parse_targets(&args.targets, &profile.limits)?;
    args.check_outputs(&targets)?;
    if targets.is_empty() {
        return Err(Error::new(
            ErrorCode::InvalidArgument,
            "standard input had no URL; write one per line",
        ));
    }
    let buffer_size = profile.limits.parallel.saturating_mul(BUFFERED_RESULTS_PER_JOB);
    let (reader, progress_bar) = (Reader::new(profile), output::create_progress_bar(targets.len()));
    // Each fetch is a task, so that its deadline is not spent waiting for a slow pipe to drain.
    let fetches = stream::iter(&targets).map(|target| {
        let (reader, progress_bar) = (reader.clone(), progress_bar.clone());
        let request = Request { target: target.clone(), ..request.clone() };
        tokio::spawn(async move {
            let fetch_result = reader.fetch(request).await;
            progress_bar.inc(1);
            fetch_result
        })
    });
    let mut results = fetches.buffered(buffer_size).enumerate();
    let mut status = CliExitStatus::Success;
    while let Some((index, join_result)) = results.next().await {
        let number = (targets.len() > 1).then_some(index + 1);
        let fetch_result = join_result.unwrap_or_else(|panic| Err(panic.into()));
        status = status.max(progress_bar.suspend(|| {
            fetch_result
                .and_then(|fetch_result| args.write_result(&fetch_result, number, common))
                .or_else(|error| {
                    output::report_error(Some(&targets[index].to_string()), &error, common.json)
                })
        })?);
    }
    Ok(status)
}

impl FetchArgs {
    fn build_request(&self) -> Result<Request> {
        let format = self.screenshot.as_deref().map(parse_image_format).transpose()?;
        let requested_screenshot =
            format.map(|format| ScreenshotOptions { full_page: self.full_page, format });
        let report_screenshot = ScreenshotOptions { full_page: true, format: ImageFormat::Png };
        Ok(Request {
            mode: self.mode,
            caller: Caller::User,
            selector: self.selector.clone(),
            wait_for: self.wait_for.clone(),
            expand: self.expand,
            actions: self.actions.as_deref().map_or(Ok(Vec::new()), parse_actions)?,
            pages: self.pages.clone(),
            password: self.password.clone(),
            search_fallback: self.search_fallback,
            screenshot: requested_screenshot.or(self.report.as_ref().map(|_| report_screenshot)),
            timestamp: self.timestamp.clone(),
            frame_count: self.frames,
            timeout: self.limit_args.timeout,
            ..Request::default()
        })
    }

    /// Rejects, before any fetch, output paths that are inputs or files that fumehood did not
    /// write.
    fn check_outputs(&self, targets: &[FetchTarget]) -> Result<()> {
        let input_paths: HashSet<PathBuf> = (targets.iter())
            .filter_map(|target| match target {
                FetchTarget::File(path) => path.canonicalize().ok(),
                FetchTarget::Url(_) => None,
            })
            .collect();
        let outputs =
            [(&self.screenshot, OutputKind::Screenshot), (&self.report, OutputKind::Report)];
        for (path, kind) in outputs {
            let Some(path) = path else { continue };
            output::check_parent_directory(path)?;
            // The unnumbered path is checked too: in `--report *.html` it is a page to be read.
            let numbers = (1..=targets.len()).filter(|_| targets.len() > 1).map(Some);
            for path in
                [None].into_iter().chain(numbers).map(|number| add_number_suffix(path, number))
            {
                if path.canonicalize().is_ok_and(|path| input_paths.contains(&path)) {
                    let message =
                        "--screenshot or --report names an input file; choose another output path";
                    return Err(Error::new(ErrorCode::InvalidArgument, message));
                }
                self.overwrite.check_path(&path, kind)?;
            }
        }
        Ok(())
    }

    fn write_result(
        &self,
        fetch_result: &Arc<FetchResult>,
        number: Option<usize>,
        common: &CommonArgs,
    ) -> Result<CliExitStatus> {
        if let Some(path) = &self.screenshot {
            save_images(fetch_result, &add_number_suffix(path, number), &self.overwrite)?;
        }
        if let Some(path) = &self.report {
            let html = report::render_report(&fetch_result.reply(&View::default())?);
            self.overwrite.save_file(
                &add_number_suffix(path, number),
                OutputKind::Report,
                html.as_bytes(),
            )?;
        }
        self.print_args.print_result(fetch_result, common.json)
    }
}

fn parse_image_format(path: &Path) -> Result<ImageFormat> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("png" | "") => Ok(ImageFormat::Png),
        Some("jpg" | "jpeg") => Ok(ImageFormat::Jpeg),
        _ => {
            let message = "--screenshot writes PNG or JPEG; end the file name in .png or .jpg";
            Err(Error::new(ErrorCode::InvalidArgument, message))
        }
    }
}

fn save_images(fetch_result: &FetchResult, path: &Path, overwrite: &OverwriteArgs) -> Result<()> {
    let images = &fetch_result.document.images;
    if images.is_empty() {
        output::print_diagnostic(&format!(
            "fumehood: no screenshot was taken, so {path:?} was not written"
        ));
    }
    images.iter().enumerate().try_for_each(|(index, image)| {
        let path = add_number_suffix(path, (images.len() > 1).then_some(index + 1));
        overwrite.save_file(&path, OutputKind::Screenshot, &image.bytes)
    })
}

/// Appends `number` to the file stem of `path`: `shot.png` becomes `shot-2.png`.
fn add_number_suffix(path: &Path, number: Option<usize>) -> PathBuf {
    let Some(number) = number else { return path.to_owned() };
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

fn parse_actions(json: &str) -> Result<Vec<Action>> {
    serde_json::from_str(json).map_err(|cause| {
        let example = r##"[{"type":"click","selector":"#more"}]"##;
        Error::new(
            ErrorCode::InvalidArgument,
            format!("--actions is not a JSON array like {example}: {cause}"),
        )
    })
}
