//! Repository files and directories, as returned by both git and the API.

use super::resource::RefPath;

/// The markup format in which GitHub renders a file, determined by its extension.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MarkupFormat {
    Markdown,
    /// reStructuredText, AsciiDoc and similar formats, which have their own comment syntax.
    Other,
    None,
}

pub struct ResolvedObject {
    pub ref_path: RefPath,
    pub object: GitObject,
}

pub enum GitObject {
    File(Vec<u8>),
    /// `readme` holds the README's path in the repository and its content.
    Directory {
        entries: Vec<TreeEntry>,
        /// Whether a limit or a failed request omitted entries within the requested depth.
        is_truncated: bool,
        readme: Option<(String, Vec<u8>)>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TreeEntry {
    /// Relative to the requested directory.
    pub path: String,
    pub kind: TreeEntryKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TreeEntryKind {
    File,
    Directory,
    Submodule,
}

impl TreeEntry {
    /// Returns the number of path components, which is 1 for a direct child.
    pub fn depth(&self) -> usize {
        self.path.split('/').count()
    }
}

impl MarkupFormat {
    pub fn from_path(path: &str) -> Self {
        match path.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase().as_str() {
            "md" | "markdown" | "mdown" | "mkdn" | "mkd" | "mdwn" | "mdx" | "rmd" => Self::Markdown,
            "rst" | "rest" | "adoc" | "asciidoc" | "org" | "rdoc" | "textile" | "pod"
            | "creole" | "mediawiki" | "wiki" => Self::Other,
            _ => Self::None,
        }
    }
}

/// Returns the repository path of the README that GitHub displays for `directory`.
pub fn find_readme_path(directory: &str, entries: &[TreeEntry]) -> Option<String> {
    let prefixes: &[&str] = if directory.is_empty() { &[".github/", "", "docs/"] } else { &[""] };
    let is_readme = |prefix: &str, entry: &TreeEntry| {
        let name = entry.path.strip_prefix(prefix).unwrap_or_default().to_ascii_lowercase();
        let is_markup = |extension: &str| {
            !extension.contains(['.', '/']) && MarkupFormat::from_path(&name) != MarkupFormat::None
        };
        entry.kind == TreeEntryKind::File
            && (matches!(name.as_str(), "readme" | "readme.txt")
                || name.strip_prefix("readme.").is_some_and(is_markup))
    };
    let readme = prefixes.iter().find_map(|prefix| {
        let readmes = entries.iter().filter(|entry| is_readme(prefix, entry));
        readmes.min_by_key(|entry| MarkupFormat::from_path(&entry.path))
    })?;
    Some(format!("{directory}/{}", readme.path).trim_start_matches('/').into())
}
