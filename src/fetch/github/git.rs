//! Reads a repository's files by running git in a sandbox.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use super::api::GitHubApi;
use super::clone_export;
use super::git_object::{GitObject, ResolvedObject, TreeEntry, TreeEntryKind, find_readme_path};
use super::resource::CodeLocation;
use crate::config::Limits;
use crate::fetch::{Document, run_blocking, subprocess};
use crate::sandbox::{Sandbox, SandboxProgram, SandboxSpec, SandboxStreams, find_program};
use crate::{Error, ErrorCode, Result};

/// Fetches one commit, then serves its objects with `git cat-file`. A sandbox runs one program
/// once, so the steps need a shell; every value is passed as an argument. Unless `$keep` is set,
/// only trees are fetched up front, and blobs on demand.
const CLONE_SCRIPT: &str = r#"git=$1 remote=$2 ref=$3 keep=$4
"$git" init -q --template= clone && cd clone && "$git" remote add origin "$remote" || exit
if [ "$keep" ]; then
    "$git" fetch -q --depth=1 origin "$ref" && "$git" checkout -q FETCH_HEAD
else
    "$git" fetch -q --depth=1 --filter=blob:none origin "$ref"
fi && exec "$git" cat-file --batch --follow-symlinks"#;

const GIT_CONFIG: &[(&str, &str)] = &[
    ("protocol.allow", "never"),
    ("protocol.http.allow", "always"),
    ("protocol.https.allow", "always"),
    ("credential.helper", ""),
    ("core.hooksPath", "/dev/null"),
    ("core.symlinks", "false"),
    ("fetch.recurseSubmodules", "no"),
    ("remote.origin.tagOpt", "--no-tags"),
    ("maintenance.auto", "false"),
    ("pack.threads", "4"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "30"),
];

/// Subdirectories are not listed once this many entries have been collected.
const MAX_TREE_ENTRIES: usize = 20_000;

/// Returns the object at `location`, with directories listed to `depth`, or `None` if the commit
/// has no such path.
pub async fn find_object(
    api: &GitHubApi<'_>,
    location: &CodeLocation,
    depth: usize,
    document: &mut Document,
) -> Result<Option<ResolvedObject>> {
    let credentials = api.get_git_credentials();
    match clone_and_find_object(api, location, depth, credentials.as_deref(), document).await {
        // git does not report the status, so any failure may be a rejected token.
        Err(error) if error.code == ErrorCode::Network && credentials.is_some() => {
            clone_and_find_object(api, location, depth, None, document).await
        }
        result => result,
    }
}

async fn clone_and_find_object(
    api: &GitHubApi<'_>,
    location: &CodeLocation,
    depth: usize,
    credentials: Option<&str>,
    document: &mut Document,
) -> Result<Option<ResolvedObject>> {
    let profile = &api.context.profile;
    let git_path = find_program(profile.github.git_path.as_deref().unwrap_or("git".as_ref()));
    let git_path =
        git_path.ok_or_else(|| Error::new(ErrorCode::MissingProgram, "git is not installed"))?;
    let remote_url = api.get_remote_url()?;
    let mut spec = subprocess::build_spec(&git_path, &profile.limits);
    configure_git(&mut spec, api, credentials)?;
    let permit = api.context.network_policy.create_service_permit(&remote_url);

    let mut ref_path = location.split_at_first_segment();
    if !location.has_unambiguous_ref() {
        let args = ["ls-remote", "--heads", "--tags", "--", remote_url.as_str()];
        let process = subprocess::run_program(&spec, &args, &[], &permit).await?;
        subprocess::merge_network_report(&mut document.network, process.get_network_report());
        let ref_listing = String::from_utf8_lossy(&process.output.untrusted_stdout);
        let refs = ref_listing.lines().filter_map(|line| line.split('\t').nth(1));
        let refs = refs.filter(|name| !name.contains([':', '*', '^']));
        ref_path = location.split_at_matching_ref(refs).ok_or_else(|| {
            process.get_connection_error(&remote_url).unwrap_or_else(build_fetch_error)
        })?;
    }

    let clone_directory = profile.github.clone_dir.as_ref();
    let clone_directory = clone_directory
        .filter(|directory| ref_path.path.is_empty() && !directory.as_os_str().is_empty());
    let checkout_flag = if clone_directory.is_some() { "yes" } else { "" };
    spec.program = SandboxProgram::Tool(find_program("/bin/sh").ok_or_else(build_fetch_error)?);
    let args = [
        "-c",
        CLONE_SCRIPT,
        "sh",
        &git_path.to_string_lossy(),
        remote_url.as_str(),
        &ref_path.full_ref_name,
        checkout_flag,
    ];
    spec.args = args.map(Into::into).into();
    spec.read_only_paths.push(git_path);
    let (sandbox, SandboxStreams { input, output, listener }) = Sandbox::start(&spec).await?;
    let proxy = permit.start_proxy(listener.ok_or_else(build_fetch_error)?);
    let max_object_bytes = Limits::megabytes_to_bytes(profile.limits.document_mb);
    let mut cat_file = CatFileClient { input, output: BufReader::new(output), max_object_bytes };
    let read_result = cat_file.read_path(&ref_path.path, depth).await;
    let (commit_id, object) =
        read_result.map_err(|error| proxy.get_failure(&remote_url).unwrap_or(error))?;
    subprocess::merge_network_report(&mut document.network, proxy.get_report());
    document.isolation = Some(sandbox.isolation);

    if let Some(output_directory) = clone_directory {
        let (owner, name) = (&api.resource.owner, &api.resource.name);
        let output_directory =
            output_directory.join(owner).join(format!("{name}@{}", &commit_id[..12]));
        let max_megabytes = profile.github.clone_mb;
        let export_task = run_blocking(move || {
            Ok(clone_export::export_clone(&sandbox.tmpfs, &output_directory, max_megabytes))
        });
        document.add_notice(export_task.await?);
    }
    Ok(object.map(|object| ResolvedObject { ref_path, object }))
}

fn configure_git(
    spec: &mut SandboxSpec,
    api: &GitHubApi<'_>,
    credentials: Option<&str>,
) -> Result<()> {
    let ca_bundle_path = subprocess::enable_network(spec, &api.context.profile)?;
    let proxy_url = subprocess::get_proxy_url();
    let mut settings =
        [GIT_CONFIG, &[("http.proxy", &proxy_url), ("http.sslCAInfo", &ca_bundle_path)]].concat();
    let header = credentials.map(|credentials| format!("Authorization: {credentials}"));
    if let Some(header) = &header {
        // After a redirect, git would send the header to the new host as well.
        settings.extend([("http.extraHeader", header.as_str()), ("http.followRedirects", "false")]);
    }
    let config_sections = settings.iter().map(|(key, value)| {
        let (section, key) = key.rsplit_once('.').unwrap_or_default();
        format!("[{section}]\n{key} = {value}\n")
    });
    spec.files.push((".gitconfig".into(), config_sections.collect::<String>().into()));
    let variables = [("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")];
    spec.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    Ok(())
}

fn build_fetch_error() -> Error {
    Error::new(ErrorCode::Network, "git could not fetch the repository")
}

/// A client for the standard input and output of `git cat-file --batch`.
struct CatFileClient {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    max_object_bytes: u64,
}

struct RawGitObject {
    /// The object ID, as 40 hexadecimal digits.
    id: String,
    is_tree: bool,
    bytes: Vec<u8>,
}

impl CatFileClient {
    /// Returns the commit ID and the object at `path`.
    async fn read_path(&mut self, path: &str, depth: usize) -> Result<(String, Option<GitObject>)> {
        let commit_id =
            self.read_object("FETCH_HEAD^{commit}").await?.ok_or_else(build_fetch_error)?.id;
        let path_suffix = if path.is_empty() { "^{tree}".into() } else { format!(":{path}") };
        let object = match self.read_object(&format!("{commit_id}{path_suffix}")).await? {
            Some(raw_object) if raw_object.is_tree => {
                let (entries, is_truncated) = self.list_tree(raw_object.bytes, depth).await?;
                let mut readme = None;
                if let Some(path) = find_readme_path(path, &entries) {
                    let file = self.read_object(&format!("{commit_id}:{path}")).await?;
                    readme = file
                        .filter(|raw_object| !raw_object.is_tree)
                        .map(|raw_object| (path, raw_object.bytes));
                }
                Some(GitObject::Directory { entries, is_truncated, readme })
            }
            file => file.map(|raw_object| GitObject::File(raw_object.bytes)),
        };
        Ok((commit_id, object))
    }

    /// Lists `tree` breadth-first, so that `MAX_TREE_ENTRIES` drops the deepest entries. Also
    /// returns whether the list is truncated.
    async fn list_tree(&mut self, tree: Vec<u8>, depth: usize) -> Result<(Vec<TreeEntry>, bool)> {
        let has_children =
            |entry: &TreeEntry| entry.kind == TreeEntryKind::Directory && entry.depth() < depth;
        let mut entries = parse_tree("", &tree);
        let mut index = 0;
        while let Some((entry, id)) =
            entries.get(index).filter(|_| entries.len() < MAX_TREE_ENTRIES)
        {
            if has_children(entry) {
                let tree = self.read_object(id).await?.ok_or_else(build_fetch_error)?;
                let children = parse_tree(&format!("{}/", entry.path), &tree.bytes);
                entries.extend(children);
            }
            index += 1;
        }
        let is_truncated = entries[index..].iter().any(|(entry, _)| has_children(entry));
        Ok((entries.into_iter().map(|(entry, _)| entry).collect(), is_truncated))
    }

    /// Returns `None` if `name` is missing, or is a symlink that dangles or leaves the repository.
    async fn read_object(&mut self, name: &str) -> Result<Option<RawGitObject>> {
        let mut header = String::new();
        self.input
            .write_all(format!("{name}\n").as_bytes())
            .await
            .map_err(|source| build_fetch_error().with_source(source))?;
        (&mut self.output)
            .take(1 << 16)
            .read_line(&mut header)
            .await
            .map_err(|source| build_fetch_error().with_source(source))?;
        let (id, kind, size) = match header.trim_end().split(' ').collect::<Vec<_>>()[..] {
            [.., "missing" | "submodule"] => return Ok(None),
            [id, kind, size] => (id, kind, size),
            [kind, size] => ("", kind, size),
            _ => return Err(build_fetch_error()),
        };
        let size: u64 = size.parse().map_err(|source| build_fetch_error().with_source(source))?;
        if size > self.max_object_bytes {
            let message = format!(
                "the file exceeds {} MB; raise `limits.document_mb`",
                self.max_object_bytes >> 20
            );
            return Err(Error::new(ErrorCode::TooLarge, message));
        }
        let mut bytes = vec![0; size as usize + 1];
        self.output
            .read_exact(&mut bytes)
            .await
            .map_err(|source| build_fetch_error().with_source(source))?;
        bytes.pop();
        let is_id = id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        Ok(is_id.then(|| RawGitObject { id: id.into(), is_tree: kind == "tree", bytes }))
    }
}

/// Parses a tree object. Each entry is a mode, a space, a name, a NUL and a 20-byte object ID.
fn parse_tree(prefix: &str, mut bytes: &[u8]) -> Vec<(TreeEntry, String)> {
    let mut entries = Vec::new();
    while let Some(end) = memchr::memchr(0, bytes)
        && let Some((id, rest)) = bytes[end + 1..].split_at_checked(20)
    {
        let header = String::from_utf8_lossy(&bytes[..end]);
        let (mode, name) = header.split_once(' ').unwrap_or_default();
        let kind = match mode.trim_start_matches('0') {
            "40000" => TreeEntryKind::Directory,
            "160000" => TreeEntryKind::Submodule,
            _ => TreeEntryKind::File,
        };
        let id = id.iter().map(|byte| format!("{byte:02x}")).collect();
        entries.push((TreeEntry { path: format!("{prefix}{name}"), kind }, id));
        bytes = rest;
    }
    entries
}
