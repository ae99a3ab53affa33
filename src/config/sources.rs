//! `[youtube]`, `[github]`, `[crawl]` and `[hosted]`: settings for crawls and non-browser sources.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct YouTubeConfig {
    /// If false, a video URL is loaded in the browser like any page.
    pub enabled: bool,
    pub transcripts: bool,
    /// Starts each paragraph of a transcript with `[mm:ss]`.
    pub timestamps: bool,
    /// Manual captions in these languages take precedence over the video's original language.
    pub languages: Vec<String>,
    /// `None` searches `PATH`, as for the other programs.
    pub ytdlp_path: Option<PathBuf>,
    pub ffmpeg_path: Option<PathBuf>,
}

impl Default for YouTubeConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            transcripts: true,
            timestamps: true,
            languages: vec!["en".into()],
            ytdlp_path: None,
            ffmpeg_path: None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GitHubConfig {
    /// If false, GitHub URLs are loaded in the browser like any page.
    pub enabled: bool,
    /// If false, only the API is used.
    pub clone: bool,
    pub git_path: Option<PathBuf>,
    /// The directory to which clones are exported. `None` disables the export.
    pub clone_dir: Option<PathBuf>,
    /// The maximum size of one exported clone.
    pub clone_mb: u64,
    pub tree_depth: usize,
    /// The private repositories that the token may be used to read.
    pub private_repositories: Vec<RepositoryPattern>,
}

impl GitHubConfig {
    /// Returns whether `private_repositories` matches `full_name`, which is `OWNER/NAME`.
    pub fn allows_private(&self, full_name: &str) -> bool {
        let full_name = full_name.to_ascii_lowercase();
        self.private_repositories.iter().any(|RepositoryPattern(pattern)| {
            pattern
                .strip_suffix('*')
                .map_or(*pattern == full_name, |prefix| full_name.starts_with(prefix))
        })
    }

    /// Returns whether `private_repositories` contains `*`.
    pub fn allows_all_private(&self) -> bool {
        self.private_repositories.iter().any(|RepositoryPattern(pattern)| pattern == "*")
    }
}

/// `owner/name`, `owner/*` or `*`, in lower case.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RepositoryPattern(String);

impl TryFrom<String> for RepositoryPattern {
    type Error = String;

    fn try_from(input: String) -> Result<Self, String> {
        let pattern = input.trim().to_ascii_lowercase();
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match pattern.split_once('/') {
            None if pattern == "*" => Ok(Self(pattern)),
            Some((owner, name)) if is_name(owner) && (name == "*" || is_name(name)) => {
                Ok(Self(pattern))
            }
            _ => Err(format!(
                "{input:?} is not a repository pattern; write OWNER/NAME, OWNER/* or *"
            )),
        }
    }
}

impl Default for GitHubConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            clone: true,
            git_path: None,
            clone_dir: None,
            clone_mb: 200,
            tree_depth: 2,
            private_repositories: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CrawlConfig {
    pub depth: usize,
    pub max_pages: usize,
    /// The maximum number of pages that a model may request in one crawl.
    pub model_pages: usize,
    /// The minimum interval between page requests, unless robots.txt sets a longer `Crawl-delay`.
    pub delay_seconds: f64,
    pub robots: bool,
}

impl Default for CrawlConfig {
    fn default() -> Self {
        Self { depth: 2, max_pages: 25, model_pages: 25, delay_seconds: 0.2, robots: true }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HostedConfig {
    /// The hosted readers to try, in order, if a direct fetch fails.
    pub readers: Vec<HostedReader>,
    pub timeout_seconds: f64,
}

impl Default for HostedConfig {
    fn default() -> Self {
        Self { readers: Vec::new(), timeout_seconds: 60.0 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HostedReader {
    Jina,
    Exa,
}
