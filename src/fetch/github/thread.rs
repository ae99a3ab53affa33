//! Formats an issue or pull request with its comments, reviews and diff.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::api::{GitHubApi, PaginatedList};
use super::minimized;
use super::render::{format_code_block, format_header, render_blocking};
use crate::fetch::gfm::{self, SoftBreakMode};
use crate::fetch::{Document, DocumentBody, LoadedContent};
use crate::model::notice::GitHubNotice;
use crate::model::tree::HiddenText;
use crate::{Error, ErrorCode, Profile, Result};

/// The number of diff lines shown above a review comment.
const MAX_HUNK_LINES: usize = 4;

#[derive(Deserialize)]
struct Issue {
    title: String,
    state: Option<String>,
    #[serde(default)]
    labels: Vec<IssueLabel>,
    comments: Option<usize>,
    pull_request: Option<IgnoredAny>,
    #[serde(flatten)]
    post: ThreadPost,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum IssueLabel {
    Name(String),
    #[serde(rename = "Whole")]
    Object {
        name: String,
    },
}

/// The issue body, an issue comment, a review or a review comment.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ThreadPost {
    id: Option<u64>,
    node_id: Option<String>,
    /// Present if a moderator minimized the comment.
    minimized: Option<IgnoredAny>,
    user: Option<GitHubUser>,
    author_association: Option<String>,
    body: Option<String>,
    created_at: Option<String>,
    submitted_at: Option<String>,
    /// A review's state, such as `APPROVED`.
    state: Option<String>,
    path: Option<String>,
    line: Option<u64>,
    diff_hunk: Option<String>,
    in_reply_to_id: Option<u64>,
    pull_request_review_id: Option<u64>,
}

#[derive(Deserialize)]
struct GitHubUser {
    login: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PullRequest {
    merged: bool,
    draft: bool,
    #[serde(rename = "base")]
    base_branch: Branch,
    #[serde(rename = "head")]
    head_branch: Branch,
    additions: u64,
    deletions: u64,
    changed_files: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
}

#[derive(Deserialize)]
struct ChangedFile {
    filename: String,
    previous_filename: Option<String>,
    status: Option<String>,
    patch: Option<String>,
    /// The number of changed lines, which is 0 for a binary file.
    #[serde(default)]
    changes: u64,
}

pub async fn fetch_thread(
    api: &GitHubApi<'_>,
    number: u64,
    mut document: Document,
) -> Result<Option<LoadedContent>> {
    let number = &number.to_string();
    let Some(issue) = api.get_json::<Issue>(api.build_api_url(&["issues", number])?).await? else {
        return Ok(None);
    };
    let mut posts: Vec<ThreadPost> = Vec::new();
    if issue.comments != Some(0) {
        let comments = api.get_list(&["issues", number, "comments"]).await;
        posts = take_items(check_length(comments, issue.comments), "comments", &mut document);
    }
    let (mut pull_request, mut changed_files) = (None, Vec::new());
    if issue.pull_request.is_some() {
        let paths = ["reviews", "comments", "files"].map(|part| ["pulls", number, part]);
        let (details, reviews, review_comments, files) = tokio::join!(
            api.get_json::<PullRequest>(api.build_api_url(&["pulls", number])?),
            api.get_list::<ThreadPost>(&paths[0]),
            api.get_list(&paths[1]),
            api.get_list(&paths[2]),
        );
        let details = PaginatedList {
            truncation_error: details.as_ref().err().cloned(),
            items: Vec::from_iter(details.ok().flatten()),
        };
        pull_request = take_items(details, "details", &mut document).pop();
        let mut reviews = take_items(reviews, "reviews", &mut document);
        reviews.retain(|review| !review.is_empty_review());
        reviews.extend(take_items(review_comments, "review comments", &mut document));
        remove_drafts(&mut reviews);
        if let review_count @ 1.. = mark_minimized(api, number, &mut reviews).await {
            document.add_notice(GitHubNotice::UncheckedReviews { review_count });
        }
        posts.extend(reviews);
        let file_count = pull_request.as_ref().map(|pull_request| pull_request.changed_files);
        changed_files = take_items::<ChangedFile>(
            check_length(files, file_count),
            "changed files",
            &mut document,
        );
        if changed_files
            .iter()
            .any(|changed_file| changed_file.patch.is_none() && changed_file.changes > 0)
        {
            document.add_notice(GitHubNotice::MissingDiffs);
        }
    }
    posts.sort_by(|a, b| a.get_timestamp().cmp(b.get_timestamp()));
    let mut blocks = vec![format_thread_header(&issue, number, pull_request)];
    let render_future = render_blocking(api, &mut document, move |profile, document| {
        blocks.push(issue.post.format_quoted_body(profile, document)?);
        blocks.extend((!posts.is_empty()).then(|| "## Comments".into()));
        for post in &posts {
            blocks.extend([
                post.format_heading(),
                post.format_hunk(),
                post.format_quoted_body(profile, document)?,
            ]);
        }
        blocks.extend((!changed_files.is_empty()).then(|| "## Diff".into()));
        blocks.extend(changed_files.iter().map(ChangedFile::to_markdown));
        blocks.retain(|block| !block.is_empty());
        Ok(blocks.join("\n\n"))
    });
    let body = DocumentBody::Text(render_future.await?);
    Ok(Some(LoadedContent::Page(Box::new(Document { body, ..document }))))
}

/// Marks `list` as incomplete if it has fewer items than `expected_count`.
fn check_length<T>(mut list: PaginatedList<T>, expected_count: Option<usize>) -> PaginatedList<T> {
    let item_count = list.items.len();
    if let Some(expected_count) = expected_count.filter(|&count| count > item_count) {
        let message = format!("GitHub's API returned {item_count} of {expected_count}");
        list.truncation_error.get_or_insert(Error::new(ErrorCode::TooLarge, message));
    }
    list
}

/// Removes pending reviews and their comments: only the owner of the token can see these drafts.
fn remove_drafts(posts: &mut Vec<ThreadPost>) {
    let is_pending = |post: &ThreadPost| post.state.as_deref() == Some("PENDING");
    let pending_ids: Vec<u64> =
        posts.iter().filter(|post| is_pending(post)).filter_map(|post| post.id).collect();
    posts.retain(|post| {
        !is_pending(post) && post.pull_request_review_id.is_none_or(|id| !pending_ids.contains(&id))
    });
}

/// Sets `minimized` on reviews and review comments, and returns how many could not be checked.
async fn mark_minimized(api: &GitHubApi<'_>, number: &str, posts: &mut [ThreadPost]) -> usize {
    let has_text =
        |post: &ThreadPost| post.body.as_ref().is_some_and(|body| !body.trim().is_empty());
    let mut unchecked: Vec<_> =
        posts.iter_mut().filter(|post| has_text(post) && post.minimized.is_none()).collect();
    let node_ids: Vec<_> = unchecked.iter().filter_map(|post| post.node_id.as_deref()).collect();
    let states = minimized::query_states(api, &node_ids).await;
    unchecked.retain_mut(|post| !post.apply_state(post.node_id.clone(), &states));
    if !unchecked.is_empty() {
        let states = minimized::scrape_states(api, number).await.unwrap_or_default();
        unchecked.retain_mut(|post| !post.apply_state(post.get_element_id(), &states));
    }
    unchecked.len()
}

/// Returns the items of `list`. If it is truncated, adds a notice to `document` with
/// `item_name` and the cause.
fn take_items<T>(
    list: PaginatedList<T>,
    item_name: &'static str,
    document: &mut Document,
) -> Vec<T> {
    if let Some(error) = list.truncation_error {
        document.add_notice(GitHubNotice::MissingItems { item_name, error });
    }
    list.items
}

fn format_thread_header(issue: &Issue, number: &str, pull_request: Option<PullRequest>) -> String {
    let kind = if issue.pull_request.is_some() { "Pull request" } else { "Issue" };
    let state = match &pull_request {
        Some(pull_request) if pull_request.merged => Some("merged".into()),
        Some(pull_request) if pull_request.draft => {
            issue.state.as_ref().map(|state| format!("{state}, draft"))
        }
        _ => issue.state.clone(),
    };
    let labels = issue
        .labels
        .iter()
        .map(|(IssueLabel::Name(name) | IssueLabel::Object { name })| name.as_str());
    let fields = [
        ("State", state),
        ("Opened by", Some(issue.post.format_byline())),
        ("Labels", Some(labels.collect::<Vec<_>>().join(", "))),
        (
            "Branch",
            pull_request.as_ref().map(|details| {
                format!("{} into {}", details.head_branch.name, details.base_branch.name)
            }),
        ),
        (
            "Lines",
            pull_request.map(|details| {
                format!("{} added, {} removed", details.additions, details.deletions)
            }),
        ),
    ];
    format_header(&format!("{kind} {number}: {}", issue.title), &fields)
}

impl ThreadPost {
    /// Returns the ID of a review's or a review comment's element on the web page.
    fn get_element_id(&self) -> Option<String> {
        let prefix = if self.path.is_some() { "discussion_r" } else { "pullrequestreview-" };
        Some(format!("{prefix}{}", self.id?))
    }

    /// Sets `minimized` from the entry for `key`, and returns whether `states` has that entry.
    fn apply_state(&mut self, key: Option<String>, states: &minimized::MinimizedStates) -> bool {
        let state = key.and_then(|key| states.get(&key).copied());
        self.minimized = (state == Some(true)).then_some(IgnoredAny);
        state.is_some()
    }

    fn get_timestamp(&self) -> &str {
        self.submitted_at.as_ref().or(self.created_at.as_ref()).map_or("", String::as_str)
    }

    /// Returns whether this is the empty review that GitHub creates for a single review comment.
    fn is_empty_review(&self) -> bool {
        self.state.as_deref() == Some("COMMENTED")
            && self.body.as_ref().is_none_or(String::is_empty)
    }

    fn format_byline(&self) -> String {
        let name = self.user.as_ref().map_or("a deleted user", |user| &user.login);
        let role = self.author_association.as_deref();
        let role = role.filter(|role| matches!(*role, "OWNER" | "MEMBER" | "COLLABORATOR"));
        let role = role.map(|role| format!(" ({})", role.to_lowercase())).unwrap_or_default();
        format!("{name}{role}, {:.10}", self.get_timestamp())
    }

    fn format_heading(&self) -> String {
        let suffix = match (&self.path, self.line, &self.state) {
            (Some(path), Some(line), _) => format!(", on {path}:{line}"),
            (Some(path), None, _) => format!(", on {path}"),
            (None, _, Some(review_state)) => {
                format!(", {}", review_state.to_lowercase().replace('_', " "))
            }
            _ => String::new(),
        };
        format!("### {}", gfm::escape_single_line(&(self.format_byline() + &suffix)))
    }

    fn format_hunk(&self) -> String {
        let hunk = self.diff_hunk.as_ref().filter(|_| self.in_reply_to_id.is_none());
        let Some(lines) = hunk.map(|hunk| hunk.lines().collect::<Vec<_>>()) else {
            return String::new();
        };
        format_code_block("diff", &lines[lines.len().saturating_sub(MAX_HUNK_LINES)..].join("\n"))
    }

    /// Formats the body as a block quote, so that it cannot spoof another user's comment.
    fn format_quoted_body(&self, profile: &Profile, document: &mut Document) -> Result<String> {
        let (source, base_url) = (self.body.as_deref().unwrap_or_default(), document.url.clone());
        if self.minimized.is_some() {
            let reason = minimized::HIDDEN_REASON.into();
            document.hidden_text.push(HiddenText { text: source.into(), reason, rect: None });
            return Ok("This comment was minimized, and its text is withheld.".into());
        }
        let text =
            gfm::filter_markdown(source, &base_url, SoftBreakMode::LineBreak, profile, document)?;
        let lines =
            text.lines().map(|line| if line.is_empty() { ">".into() } else { format!("> {line}") });
        Ok(lines.collect::<Vec<String>>().join("\n"))
    }
}

impl ChangedFile {
    fn to_markdown(&self) -> String {
        let status = self.status.as_deref().unwrap_or("changed");
        let rename_suffix = self.previous_filename.as_ref().map(|name| format!(" from {name}"));
        let name = gfm::escape_single_line(&format!(
            "{} ({status}{})",
            self.filename,
            rename_suffix.unwrap_or_default()
        ));
        match &self.patch {
            Some(patch) => format!("### {name}\n\n{}", format_code_block("diff", patch)),
            None => {
                format!("### {name}\n\nGitHub has no diff: the file is binary, large or unchanged.")
            }
        }
    }
}
