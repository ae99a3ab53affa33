//! `fumehood crawl`.

use std::fs::{self, File};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};
use url::Url;

use super::limit_args::LimitArgs;
use super::{CliExitStatus, CommonArgs, output};
use crate::reader::{
    Caller, ContentMode, CrawlRequest, CrawledPage, Reader, Request, View, build_error_json,
};
use crate::{Error, ErrorCode, Result};

const INDEX_FILE_NAME: &str = "index.jsonl";

#[derive(Debug, Args)]
pub struct CrawlArgs {
    /// The start URL; example.com/a means https
    url: String,
    /// The maximum link depth from the start page [default: 2]
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Stop after this many pages [default: 25]
    #[arg(long, value_name = "N")]
    max_pages: Option<NonZeroUsize>,
    /// Follow only links that match, as in '/docs/*' (repeatable)
    #[arg(long, value_name = "PATTERN")]
    include: Vec<String>,
    /// Follow no link that matches (repeatable)
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Also read the pages in the site's sitemap
    #[arg(long)]
    sitemap: bool,
    /// Write each page, and index.jsonl, to this new or empty directory
    #[arg(long, short, visible_alias = "output", value_name = "DIR", value_parser = super::path::create_parser())]
    out: Option<PathBuf>,
    /// How much of each page to keep
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    mode: ContentMode,
    /// Exit with status 5 if the scan flags any page
    #[arg(long)]
    fail_on_injection: bool,
    #[command(flatten)]
    limit_args: LimitArgs,
}

pub async fn run(args: CrawlArgs, common: &CommonArgs) -> Result<CliExitStatus> {
    let reader = Reader::new(args.limit_args.load_profile(common)?);
    args.out.as_deref().map(check_is_empty).transpose()?;
    let start_request = Request {
        mode: args.mode,
        caller: Caller::User,
        timeout: args.limit_args.timeout,
        ..Request::url(&args.url)
    };
    let request = CrawlRequest {
        start: start_request,
        depth: args.depth,
        max_pages: args.max_pages.map(NonZeroUsize::get),
        include: args.include.clone(),
        exclude: args.exclude.clone(),
        sitemap: args.sitemap,
    };
    let mut crawler = match reader.crawl(request).await {
        Ok(crawler) => crawler,
        Err(error) => return output::report_error(Some(&args.url), &error, common.json),
    };
    let mut output_directory = args.out.as_deref().map(OutputDirectory::create).transpose()?;
    let (progress_bar, mut status) =
        (output::create_progress_bar(crawler.estimate_result_count()), CliExitStatus::Success);
    while let Some(page) = crawler.next().await {
        status = status.max(
            progress_bar.suspend(|| args.write_page(&page, output_directory.as_mut(), common))?,
        );
        progress_bar.set_length(crawler.estimate_result_count() as u64);
        progress_bar.inc(1);
    }
    drop(progress_bar);
    output::print_diagnostic(&crawler.stats().to_string());
    Ok(status)
}

impl CrawlArgs {
    fn write_page(
        &self,
        page: &CrawledPage,
        output_directory: Option<&mut OutputDirectory>,
        common: &CommonArgs,
    ) -> Result<CliExitStatus> {
        let response =
            page.fetch_result.clone().and_then(|fetch_result| fetch_result.reply(&View::default()));
        let (mut value, status) = match &response {
            Ok(response) => {
                let is_flagged = self.fail_on_injection && response.fetch_result.scan.triggered;
                (response.to_json(), CliExitStatus::from_flagged(is_flagged))
            }
            Err(error) => {
                output::report_error(Some(page.url.as_str()), error, false)?;
                (build_error_json(page.url.as_str(), error), CliExitStatus::Failure)
            }
        };
        value["depth"] = json!(page.depth);
        match (output_directory, &response) {
            (Some(output_directory), _) => output_directory.add_page(
                &page.url,
                response.ok().map(|response| response.text),
                &mut value,
            )?,
            (None, Ok(response)) if !common.json => output::print_line(&response.text)?,
            (None, _) => {}
        }
        if common.json {
            output::print_json(&value)?;
        }
        Ok(status)
    }
}

/// Fails if `directory` has entries. It runs before the first fetch, so that no user file is
/// overwritten and no work is wasted.
fn check_is_empty(directory: &Path) -> Result<()> {
    if !directory.exists()
        || fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_none())
    {
        return Ok(());
    }
    let message =
        format!("{} is not an empty directory; pass a new one to --out", directory.display());
    Err(Error::new(ErrorCode::InvalidArgument, message))
}

struct OutputDirectory {
    path: PathBuf,
    index_file: File,
    page_count: usize,
}

impl OutputDirectory {
    fn create(path: &Path) -> Result<Self> {
        let index_file =
            fs::create_dir_all(path).and_then(|()| File::create_new(path.join(INDEX_FILE_NAME)));
        let index_file = index_file.map_err(|cause| output::create_write_error(path, cause))?;
        Ok(Self { path: path.into(), index_file, page_count: 0 })
    }

    /// Writes `text` to a new file, replaces `body` in `value` with that file's name, and appends
    /// `value` to the index.
    fn add_page(&mut self, url: &Url, text: Option<String>, value: &mut Value) -> Result<()> {
        if let (Some(text), Some(members)) = (text, value.as_object_mut()) {
            self.page_count += 1;
            let name = build_file_name(self.page_count, url);
            output::write_file(&self.path.join(&name), text + "\n")?;
            members.shift_remove("body");
            members.insert("file".into(), name.into());
        }
        let write_result = self.index_file.write_all(format!("{value}\n").as_bytes());
        write_result
            .map_err(|cause| output::create_write_error(&self.path.join(INDEX_FILE_NAME), cause))
    }
}

/// The site controls the path of `url`, so only its letters and digits are used, after `number`.
fn build_file_name(number: usize, url: &Url) -> String {
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
    let words =
        path.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-");
    format!("{number:04}-{:.50}.md", if name.is_empty() { "index" } else { &name })
}
