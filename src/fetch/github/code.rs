//! Formats a repository, directory or file as a document.

use std::ops::RangeInclusive;

use serde::Deserialize;
use url::Url;

use super::api::GitHubApi;
use super::git_object::{GitObject, MarkupFormat, ResolvedObject, TreeEntry, TreeEntryKind};
use super::render::{format_code_block, format_header, render_blocking};
use super::resource::{CodeLocation, RefPath};
use super::{contents, git, lfs};
use crate::fetch::content_type::ContentKind;
use crate::fetch::gfm::{self, SoftBreakMode};
use crate::fetch::{Document, DocumentBody, Download, LoadedContent, text};
use crate::model::notice::GitHubNotice;
use crate::{Error, ErrorCode, Result};

/// The deepest level of a file list is dropped repeatedly while it has more entries than this.
const MAX_LISTED_ENTRIES: usize = 400;

#[derive(Default, Deserialize)]
#[serde(default)]
struct RepositoryMetadata {
    description: Option<String>,
    homepage: Option<String>,
    default_branch: Option<String>,
    language: Option<String>,
    license: Option<License>,
    stargazers_count: Option<u64>,
    pushed_at: Option<String>,
    archived: bool,
}

#[derive(Deserialize)]
struct License {
    name: Option<String>,
}

pub async fn fetch_code(
    api: &GitHubApi<'_>,
    location: &CodeLocation,
    mut document: Document,
) -> Result<Option<LoadedContent>> {
    let metadata = async {
        if location.segments.len() > 1 {
            return Ok(None);
        }
        api.get_json::<RepositoryMetadata>(api.build_api_url(&[])?).await
    };
    let (find_result, metadata) = tokio::join!(find_object(api, location, &mut document), metadata);
    let metadata = metadata.unwrap_or_else(|error| {
        document.add_notice(GitHubNotice::MissingMetadata(error));
        None
    });
    let Some(ResolvedObject { ref_path, object }) = find_result? else {
        // A repository without commits has metadata but no root tree.
        let Some(metadata) = metadata.filter(|_| location.segments.is_empty()) else {
            return Ok(None);
        };
        let text = format!(
            "{}\n\nIt has no files.",
            format_repository_header(api, &location.split_at_first_segment(), Some(metadata))
        );
        return Ok(Some(LoadedContent::Page(Box::new(Document {
            body: DocumentBody::Text(text),
            ..document
        }))));
    };
    let text = match object {
        GitObject::File(bytes) => {
            let bytes = lfs::resolve_pointer(api, &ref_path, &ref_path.path, bytes).await?;
            let download = build_download(&document, bytes);
            if ContentKind::from_download(&download) != ContentKind::Text {
                return Ok(Some(LoadedContent::Bytes(Box::new(download))));
            }
            let source = text::decode_text(&download, &api.context.profile.limits)?;
            if location.is_source_view
                || MarkupFormat::from_path(&ref_path.path) == MarkupFormat::None
            {
                document.content_type = "text/plain".into();
                select_line_range(source, location.line_range.clone(), &mut document)?
            } else {
                if location.line_range.is_some() {
                    document.add_notice(GitHubNotice::LineRangeIgnored);
                }
                document.source = Some(source.clone());
                render_file(api, &ref_path, &ref_path.path, source, &mut document).await?
            }
        }
        GitObject::Directory { entries, is_truncated, readme } => {
            if is_truncated {
                document.add_notice(GitHubNotice::IncompleteFileList);
            }
            let mut blocks = vec![
                format_repository_header(api, &ref_path, metadata),
                format_file_list(api, &ref_path, entries, &mut document)?,
            ];
            if let Some((path, bytes)) = readme {
                match lfs::resolve_pointer(api, &ref_path, &path, bytes).await {
                    Ok(bytes) => {
                        let limits = &api.context.profile.limits;
                        let source = text::decode_text(&build_download(&document, bytes), limits)?;
                        blocks.push(format!("## {}", gfm::escape_single_line(&path)));
                        blocks
                            .push(render_file(api, &ref_path, &path, source, &mut document).await?);
                    }
                    Err(error) => {
                        document.add_notice(GitHubNotice::MissingReadme(error));
                    }
                }
            }
            blocks.join("\n\n")
        }
    };
    Ok(Some(LoadedContent::Page(Box::new(Document { body: DocumentBody::Text(text), ..document }))))
}

/// Uses the API for a file, where it is faster, and otherwise git, which has no hourly rate limit.
/// Each is the fallback for the other.
async fn find_object(
    api: &GitHubApi<'_>,
    location: &CodeLocation,
    document: &mut Document,
) -> Result<Option<ResolvedObject>> {
    let settings = &api.context.profile.github;
    // The README may be in a subdirectory, so list at least two levels.
    let depth = settings.tree_depth.max(2);
    let is_fatal =
        |error: &Error| matches!(error.code, ErrorCode::BlockedUrl | ErrorCode::SandboxUnavailable);
    if !settings.clone {
        return contents::find_object(api, location, depth).await;
    }
    if location.is_likely_file {
        return match contents::find_object(api, location, depth).await {
            Err(error) if !is_fatal(&error) && error.code != ErrorCode::TooLarge => {
                git::find_object(api, location, depth, document).await.or(Err(error))
            }
            result => result,
        };
    }
    match git::find_object(api, location, depth, document).await {
        Err(error) if !is_fatal(&error) => {
            if settings.clone_dir.is_some() {
                document.add_notice(GitHubNotice::CloneFailed(error));
            }
            contents::find_object(api, location, depth).await
        }
        result => result,
    }
}

fn build_download(document: &Document, bytes: Vec<u8>) -> Download {
    Download {
        cache_control: document.cache_control.clone(),
        url: document.url.clone(),
        status: 200,
        content_type: "text/plain".into(),
        bytes,
        network: document.network.clone(),
        isolation: document.isolation,
    }
}

fn select_line_range(
    text: String,
    line_range: Option<RangeInclusive<usize>>,
    document: &mut Document,
) -> Result<String> {
    let Some(line_range) = line_range else { return Ok(text) };
    let (first_line, line_count) = (*line_range.start(), text.lines().count());
    if first_line > line_count {
        let message =
            format!("the file has {line_count} lines; request a line range within the file");
        return Err(Error::new(ErrorCode::InvalidArgument, message));
    }
    let last_line = line_count.min(*line_range.end());
    document.add_notice(GitHubNotice::LineRange { first_line, last_line, line_count });
    Ok(text.split_inclusive('\n').take(last_line).skip(first_line - 1).collect())
}

/// Returns the text that GitHub displays for the file at `path`, as Markdown.
async fn render_file(
    api: &GitHubApi<'_>,
    ref_path: &RefPath,
    path: &str,
    source: String,
    document: &mut Document,
) -> Result<String> {
    let base_url = api.build_web_url(&format!("blob/{}/{path}", ref_path.ref_name))?;
    let root_url = api.build_web_url(&format!("blob/{}", ref_path.ref_name))?;
    let text = match MarkupFormat::from_path(path) {
        MarkupFormat::None => format_code_block("", &source),
        MarkupFormat::Markdown => {
            render_blocking(api, document, move |profile, document| {
                let source = resolve_root_relative_links(&source, &root_url);
                gfm::filter_markdown(&source, &base_url, SoftBreakMode::Space, profile, document)
            })
            .await?
        }
        MarkupFormat::Other => match contents::fetch_rendered_html(api, ref_path, path).await {
            // The web page is the fallback for a directly requested file, but not for a README.
            Err(error) if error.code == ErrorCode::RateLimited && path == ref_path.path => {
                return Err(error);
            }
            Ok(Some(html)) => {
                render_blocking(api, document, move |profile, document| {
                    gfm::convert_html(&html, &base_url, profile, document)
                })
                .await?
            }
            Ok(None) | Err(_) => {
                document.add_notice(GitHubNotice::UnrenderedFile);
                format!("GitHub did not render this file. Its source is at <{base_url}?plain=1>.")
            }
        },
    };
    Ok(text)
}

/// Prefixes links that start with a single slash with `root_url`, as GitHub does.
fn resolve_root_relative_links(source: &str, root_url: &Url) -> String {
    let mut text = String::with_capacity(source.len());
    let mut copied_end = 0;
    for (event, span) in pulldown_cmark::Parser::new(source).into_offset_iter() {
        if let pulldown_cmark::Event::Start(pulldown_cmark::Tag::Link { dest_url, .. }) = event
            && dest_url.starts_with('/')
            && !dest_url.starts_with("//")
            && let Some(offset) =
                source[span.clone()].rfind("](/").map(|offset| span.start + offset + 2)
            && offset >= copied_end
        {
            text += &source[copied_end..offset];
            text += root_url.as_str();
            copied_end = offset;
        }
    }
    text + &source[copied_end..]
}

fn format_repository_header(
    api: &GitHubApi<'_>,
    ref_path: &RefPath,
    metadata: Option<RepositoryMetadata>,
) -> String {
    let metadata = metadata.unwrap_or_default();
    let name = format!("{}/{}/{}", api.resource.owner, api.resource.name, ref_path.path);
    let ref_name =
        Some(ref_path.ref_name.clone()).filter(|name| name != "HEAD").or(metadata.default_branch);
    let fields = [
        ("About", metadata.description),
        ("Site", metadata.homepage),
        ("Ref", ref_name),
        ("Language", metadata.language),
        ("License", metadata.license.and_then(|license| license.name)),
        ("Stars", metadata.stargazers_count.map(|count| count.to_string())),
        ("Last push", metadata.pushed_at.map(|time| time.chars().take(10).collect())),
        ("Archived", metadata.archived.then(|| "yes".into())),
    ];
    format_header(name.trim_end_matches('/'), &fields)
}

fn format_file_list(
    api: &GitHubApi<'_>,
    ref_path: &RefPath,
    mut entries: Vec<TreeEntry>,
    document: &mut Document,
) -> Result<String> {
    let mut depth = api.context.profile.github.tree_depth;
    entries.retain(|entry| entry.depth() <= depth);
    let entry_count = entries.len();
    while entries.len() > MAX_LISTED_ENTRIES && depth > 1 {
        depth -= 1;
        entries.retain(|entry| entry.depth() <= depth);
    }
    if entries.len() < entry_count {
        let omitted_count = entry_count - entries.len();
        document.add_notice(GitHubNotice::FileListDepth { depth, omitted_count });
    }
    entries.sort_by(|a, b| a.path.split('/').cmp(b.path.split('/')));
    let mut lines = String::new();
    for entry in &entries {
        let (view, suffix) = match entry.kind {
            TreeEntryKind::File => ("blob", ""),
            TreeEntryKind::Directory => ("tree", "/"),
            TreeEntryKind::Submodule => ("tree", " (submodule)"),
        };
        let name = entry.path.rsplit('/').next().unwrap_or_default().replace(char::is_control, "?");
        lines += &format!("{}{name}{suffix}\n", "  ".repeat(entry.depth() - 1));
        document.links.push(api.build_web_url(&format!(
            "{view}/{}/{}/{}",
            ref_path.ref_name, ref_path.path, entry.path
        ))?);
    }
    let example_url =
        api.build_web_url(&format!("blob/{}/{}/PATH", ref_path.ref_name, ref_path.path))?;
    Ok(format!(
        "## Files\n\nRead a file or directory at {example_url}\n\n{}",
        format_code_block("", &lines)
    ))
}
