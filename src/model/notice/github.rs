//! Notices about GitHub repositories, files and threads.

use std::io::ErrorKind;
use std::path::PathBuf;

use crate::model::error::Error;

/// A notice about content from GitHub's API or from git.
#[derive(Debug, Clone)]
pub enum GitHubNotice {
    /// Identical for a missing and a private repository, so that it does not reveal which exist.
    NotFound,
    NotFoundWithToken,
    TokenRejected,
    WebPageFallback(Error),
    MissingMetadata(Error),
    MissingReadme(Error),
    UnrenderedFile,
    IncompleteFileList,
    FileListDepth {
        depth: usize,
        omitted_count: usize,
    },
    LineRange {
        first_line: usize,
        last_line: usize,
        line_count: usize,
    },
    LineRangeIgnored,
    MissingItems {
        item_name: &'static str,
        error: Error,
    },
    MissingDiffs,
    UncheckedReviews {
        review_count: usize,
    },
    /// `directory` consists of `github.clone_dir`, the requested repository and a commit ID.
    CloneSaved {
        directory: PathBuf,
    },
    CloneTooLarge {
        max_megabytes: u64,
    },
    CloneNotWritten(ErrorKind),
    CloneFailed(Error),
}

impl GitHubNotice {
    pub(super) fn implies_partial(&self) -> bool {
        matches!(
            self,
            Self::MissingReadme(_)
                | Self::UnrenderedFile
                | Self::IncompleteFileList
                | Self::MissingItems { .. }
                | Self::MissingDiffs
        )
    }

    pub(super) fn to_text(&self) -> String {
        match self {
            Self::NotFound => {
                "GitHub has no public resource at this URL. A private repository needs \
                 GITHUB_TOKEN and an entry in `github.private_repositories`."
                    .into()
            }
            Self::NotFoundWithToken => {
                "GitHub has no resource at this URL that the token can access.".into()
            }
            Self::TokenRejected => {
                "GitHub rejected the token, so the request was repeated without it; renew or \
                 unset GITHUB_TOKEN, GH_TOKEN or `keys.github`."
                    .into()
            }
            Self::WebPageFallback(error) => format!(
                "{error}. The web page was read instead; it may omit the middle of a long \
                 thread, a diff, or part of a long file."
            ),
            Self::MissingMetadata(error) => {
                format!("The repository's description and statistics are missing: {error}.")
            }
            Self::MissingReadme(error) => format!("The README is missing: {error}."),
            Self::UnrenderedFile => {
                "GitHub did not render a file, so only a link to its source is given.".into()
            }
            Self::IncompleteFileList => {
                "The file list is incomplete; read a subdirectory for its entries.".into()
            }
            Self::FileListDepth { depth, omitted_count } => format!(
                "The file list stops at depth {depth}, which omits {omitted_count} entries; \
                 read a subdirectory for them."
            ),
            Self::LineRange { first_line, last_line, line_count } => {
                format!("Lines {first_line} to {last_line} of {line_count}.")
            }
            Self::LineRangeIgnored => {
                "GitHub renders this file in full; for a line range of its source, add ?plain=1 \
                 before the #."
                    .into()
            }
            Self::MissingItems { item_name, error } => {
                format!("Some {item_name} are missing: {error}.")
            }
            Self::MissingDiffs => "GitHub's API omits the diff of some large files.".into(),
            Self::UncheckedReviews { review_count } => format!(
                "For {review_count} of the reviews and review comments, it is unknown whether a \
                 moderator minimized them; GitHub's API reports that only with GITHUB_TOKEN."
            ),
            Self::CloneSaved { directory } => format!(
                "The files are saved in {}. They are untrusted, and have not been sanitized or \
                 scanned. Files in Git LFS are saved as pointers.",
                directory.display()
            ),
            Self::CloneTooLarge { max_megabytes } => format!(
                "The clone exceeds {max_megabytes} MB and was not saved; raise \
                 `github.clone_mb`."
            ),
            Self::CloneNotWritten(cause) => {
                format!("The clone could not be saved ({cause}); check `github.clone_dir`.")
            }
            Self::CloneFailed(error) => format!("No clone was saved: {error}."),
        }
    }
}
