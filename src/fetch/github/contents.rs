//! Reads a repository's files through the contents API.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use url::Url;

use super::api::{GitHubApi, build_unrecognized_response_error};
use super::git_object::{GitObject, ResolvedObject, TreeEntry, TreeEntryKind, find_readme_path};
use super::resource::{CodeLocation, RefPath};
use crate::{ErrorCode, Result};

/// The maximum number of entries that the contents API returns for a directory.
const MAX_DIRECTORY_ENTRIES: usize = 1000;

#[derive(Deserialize)]
#[serde(untagged)]
enum ContentsResponse {
    #[serde(rename = "Folder")]
    Directory(Vec<ApiTreeEntry>),
    /// A file, a submodule, or a symlink whose target is not a file in the repository.
    #[serde(rename = "One")]
    Single { content: Option<String>, encoding: Option<String> },
}

#[derive(Deserialize)]
struct ApiTreeEntry {
    path: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
struct TreeResponse {
    tree: Vec<ApiTreeEntry>,
    #[serde(default)]
    truncated: bool,
}

#[derive(Deserialize)]
struct GitRef {
    #[serde(rename = "ref")]
    name: String,
}

/// Returns the object at `location`, with directories listed to `depth`, or `None` if it is
/// missing.
pub async fn find_object(
    api: &GitHubApi<'_>,
    location: &CodeLocation,
    depth: usize,
) -> Result<Option<ResolvedObject>> {
    // Few refs contain a slash and the rate limit is low, so list refs only after a miss.
    let default_ref_path = location.split_at_first_segment();
    let object = fetch_object(api, default_ref_path.clone(), depth).await?;
    if object.is_some() || location.has_unambiguous_ref() {
        return Ok(object);
    }
    for namespace in location.get_ref_namespaces() {
        let refs = api
            .get_list::<GitRef>(&["git", "matching-refs", namespace, &default_ref_path.ref_name])
            .await;
        if let Some(ref_path) =
            location.split_at_matching_ref(refs.items.iter().map(|git_ref| git_ref.name.as_str()))
        {
            return if ref_path.ref_name == default_ref_path.ref_name {
                Ok(None)
            } else {
                fetch_object(api, ref_path, depth).await
            };
        }
        refs.truncation_error
            .filter(|error| error.code != ErrorCode::NoMatch)
            .map_or(Ok(()), Err)?;
    }
    Ok(None)
}

/// Returns GitHub's HTML rendering of `path`, for markup formats that have no local renderer.
pub async fn fetch_rendered_html(
    api: &GitHubApi<'_>,
    ref_path: &RefPath,
    path: &str,
) -> Result<Option<String>> {
    let url = build_contents_url(api, ref_path, path)?;
    let response = api.get_response(url, "application/vnd.github.html+json").await?;
    let html = response.filter(|response| response.body.trim_ascii_start().starts_with(b"<"));
    Ok(html.map(|response| response.text().into()))
}

async fn fetch_object(
    api: &GitHubApi<'_>,
    ref_path: RefPath,
    depth: usize,
) -> Result<Option<ResolvedObject>> {
    let object = match api.get_json(build_contents_url(api, &ref_path, &ref_path.path)?).await? {
        Some(ContentsResponse::Directory(listing)) => {
            let (entries, is_truncated) = list_entries(api, &ref_path, listing, depth).await;
            let mut readme = None;
            if let Some(path) = find_readme_path(&ref_path.path, &entries) {
                let contents = api.get_json(build_contents_url(api, &ref_path, &path)?).await?;
                readme = read_file_bytes(api, &ref_path, &path, contents)
                    .await?
                    .map(|bytes| (path, bytes));
            }
            Some(GitObject::Directory { entries, is_truncated, readme })
        }
        other => read_file_bytes(api, &ref_path, &ref_path.path, other).await?.map(GitObject::File),
    };
    Ok(object.map(|object| ResolvedObject { ref_path, object }))
}

/// Returns the entries to `depth`, and whether some are missing: without the recursive tree, only
/// the directory's own entries are known.
async fn list_entries(
    api: &GitHubApi<'_>,
    ref_path: &RefPath,
    direct_children: Vec<ApiTreeEntry>,
    depth: usize,
) -> (Vec<TreeEntry>, bool) {
    let mut listing = direct_children;
    let mut is_truncated =
        listing.len() >= MAX_DIRECTORY_ENTRIES || listing.iter().any(|entry| entry.kind == "dir");
    if is_truncated && let Ok(mut url) = api.build_api_url(&["git", "trees", &ref_path.ref_name]) {
        url.set_query(Some("recursive=1"));
        if let Ok(Some(TreeResponse { tree, truncated: false })) = api.get_json(url).await {
            (listing, is_truncated) = (tree, false);
        }
    }
    let prefix =
        if ref_path.path.is_empty() { String::new() } else { format!("{}/", ref_path.path) };
    let entry = |listing: ApiTreeEntry| {
        let kind = match listing.kind.as_str() {
            "dir" | "tree" => TreeEntryKind::Directory,
            "submodule" | "commit" => TreeEntryKind::Submodule,
            _ => TreeEntryKind::File,
        };
        Some(TreeEntry { path: listing.path.strip_prefix(&prefix)?.into(), kind })
    };
    let entries = listing.into_iter().filter_map(entry).filter(|entry| entry.depth() <= depth);
    (entries.collect(), is_truncated)
}

async fn read_file_bytes(
    api: &GitHubApi<'_>,
    ref_path: &RefPath,
    path: &str,
    contents: Option<ContentsResponse>,
) -> Result<Option<Vec<u8>>> {
    let Some(ContentsResponse::Single { content: Some(content), encoding }) = contents else {
        return Ok(None);
    };
    if encoding.as_deref() == Some("base64") {
        let decoded = BASE64_STANDARD.decode(content.replace(['\n', '\r'], ""));
        return decoded.map(Some).map_err(|_| build_unrecognized_response_error());
    }
    // The JSON response omits the content of files of 1 MB or more.
    let response = api
        .get_response(build_contents_url(api, ref_path, path)?, "application/vnd.github.raw+json")
        .await?;
    Ok(response.map(|response| response.body))
}

fn build_contents_url(api: &GitHubApi<'_>, ref_path: &RefPath, path: &str) -> Result<Url> {
    let segments =
        ["contents"].into_iter().chain(path.split('/').filter(|segment| !segment.is_empty()));
    let mut url = api.build_api_url(&segments.collect::<Vec<_>>())?;
    if ref_path.ref_name != "HEAD" {
        url.query_pairs_mut().append_pair("ref", &ref_path.ref_name);
    }
    Ok(url)
}
