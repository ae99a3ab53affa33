//! Parses a GitHub URL into the resource that it identifies.

use std::ops::RangeInclusive;

use percent_encoding::percent_decode_str;
use url::Url;

/// First path segments that belong to GitHub's own pages, not to an account.
#[rustfmt::skip]
const RESERVED_OWNER_NAMES: &[&str] = &[
    "about", "account", "advisories", "apps", "blog", "codespaces", "collections", "contact",
    "copilot", "customer-stories", "education", "enterprise", "enterprises", "events", "explore",
    "features", "git-guides", "industries", "issues", "login", "marketplace", "mcp", "models",
    "new", "newsroom", "notifications", "open-source", "organizations", "orgs", "partners",
    "pricing", "pulls", "readme", "resources", "search", "security", "sessions", "settings", "site",
    "solutions", "sponsors", "stars", "team", "topics", "trending", "trust-center",
    "user-attachments", "users",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GitHubResource {
    /// Letters, digits, `-`, `_` and `.` only, as is `name`.
    pub owner: String,
    pub name: String,
    pub kind: GitHubResourceKind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GitHubResourceKind {
    Code(CodeLocation),
    /// An issue or a pull request.
    Thread(u64),
}

/// A file or directory. The URL does not delimit the ref from the path.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CodeLocation {
    /// The segments of the ref and path. Empty for the root of the default branch.
    pub segments: Vec<String>,
    /// `heads` or `tags`, if the URL specifies the ref's namespace.
    pub namespace: Option<&'static str>,
    pub is_likely_file: bool,
    /// Whether GitHub displays the file's source at this URL, even for Markdown.
    pub is_source_view: bool,
    /// The selected lines, 1-based.
    pub line_range: Option<RangeInclusive<usize>>,
}

impl GitHubResource {
    /// Returns `OWNER/NAME`.
    pub fn get_full_name(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }

    /// Parses `url` if it is on github.com or on `site_url`, the value of `endpoints.github`.
    pub fn from_url(url: &Url, site_url: &Url) -> Option<Self> {
        let host = url.host_str()?.trim_end_matches('.');
        let is_github = matches!(host, "github.com" | "www.github.com") && url.port().is_none();
        if !is_github && url.origin() != site_url.origin() {
            return None;
        }
        let path = percent_decode_str(url.path()).decode_utf8().ok()?;
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let [owner, name, rest @ ..] = &segments[..] else { return None };
        let name = name.trim_suffix(".git");
        let is_name = |text: &str| {
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
                && !matches!(text, "" | "." | "..")
        };
        if !is_name(owner)
            || !is_name(name)
            || RESERVED_OWNER_NAMES.contains(&&*owner.to_ascii_lowercase())
        {
            return None;
        }
        let kind = match rest {
            [] => GitHubResourceKind::Code(CodeLocation::default()),
            ["issues" | "pull", number] | ["pull", number, "files" | "changes"] => {
                GitHubResourceKind::Thread(number.parse().ok()?)
            }
            [view @ ("tree" | "blob" | "raw"), rest @ ..] => {
                GitHubResourceKind::Code(CodeLocation::from_url(url, view, rest)?)
            }
            _ => return None,
        };
        Some(Self { owner: (*owner).into(), name: name.into(), kind })
    }
}

impl CodeLocation {
    fn from_url(url: &Url, view: &str, segments: &[&str]) -> Option<Self> {
        let (namespace, segments) = match segments {
            ["refs", "heads", rest @ ..] => (Some("heads"), rest),
            ["refs", "tags", rest @ ..] => (Some("tags"), rest),
            all_segments => (None, all_segments),
        };
        if segments
            .iter()
            .any(|segment| matches!(*segment, "." | "..") || segment.contains(char::is_control))
        {
            return None;
        }
        let has_plain_parameter =
            url.query_pairs().any(|(key, value)| key == "plain" && value == "1");
        Some(Self {
            segments: segments.iter().map(|&segment| segment.into()).collect(),
            namespace,
            is_likely_file: view != "tree",
            is_source_view: has_plain_parameter || view == "raw",
            line_range: url.fragment().and_then(parse_line_range),
        })
    }

    /// Returns the first segment as the ref and the remaining segments as the path.
    pub fn split_at_first_segment(&self) -> RefPath {
        let name = self.segments.first().map_or("HEAD", String::as_str);
        self.build_ref_path(name, self.namespace)
    }

    /// Returns whether the ref needs no lookup: it is the default branch or a full commit ID.
    pub fn has_unambiguous_ref(&self) -> bool {
        let is_commit = |segment: &String| {
            segment.len() == 40 && segment.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        self.segments.first().is_none_or(|first| first == "HEAD" || is_commit(first))
    }

    pub fn get_ref_namespaces(&self) -> Vec<&'static str> {
        self.namespace.map_or(vec!["heads", "tags"], |namespace| vec![namespace])
    }

    /// Splits the segments after the full ref name in `refs` that they start with. Branches take
    /// precedence over tags.
    pub fn split_at_matching_ref<'a>(
        &self,
        refs: impl Iterator<Item = &'a str> + Clone,
    ) -> Option<RefPath> {
        let joined_segments = self.segments.join("/") + "/";
        self.get_ref_namespaces().into_iter().find_map(|namespace| {
            let prefix = format!("refs/{namespace}/");
            let mut names =
                refs.clone().filter_map(|full_ref_name| full_ref_name.strip_prefix(&prefix));
            let name = names.find(|name| joined_segments.starts_with(&format!("{name}/")))?;
            Some(self.build_ref_path(name, Some(namespace)))
        })
    }

    fn build_ref_path(&self, name: &str, namespace: Option<&str>) -> RefPath {
        let path = self.segments.get(name.split('/').count()..).unwrap_or_default();
        let full_ref_name =
            namespace.map_or(name.into(), |namespace| format!("refs/{namespace}/{name}"));
        RefPath { ref_name: name.into(), full_ref_name, path: path.join("/") }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RefPath {
    /// The ref as it appears in a URL.
    pub ref_name: String,
    /// The ref with its `refs/heads/` or `refs/tags/` prefix, if the namespace is known.
    pub full_ref_name: String,
    /// The path in the repository. Empty for the root.
    pub path: String,
}

/// Parses `L10`, `L10-L20`, `L10-20` or `L10C3-L20C9`.
fn parse_line_range(fragment: &str) -> Option<RangeInclusive<usize>> {
    let parse_line_number = |text: &str| -> Option<usize> {
        text.trim_start_matches(['L', 'l']).split(['C', 'c']).next()?.parse().ok()
    };
    let range_text = fragment.strip_prefix(['L', 'l'])?;
    let (first, last) = range_text.split_once('-').unwrap_or((range_text, range_text));
    let (first, last) = (parse_line_number(first)?.max(1), parse_line_number(last)?.max(1));
    Some(first.min(last)..=first.max(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_kind(input: &str) -> Option<GitHubResourceKind> {
        let parse_url = |input| Url::parse(&format!("https://{input}")).unwrap();
        GitHubResource::from_url(&parse_url(input), &parse_url("git.example.com"))
            .map(|resource| resource.kind)
    }

    fn parse_location(rest: &str) -> CodeLocation {
        match parse_kind(&format!("github.com/a/b/{rest}")) {
            Some(GitHubResourceKind::Code(location)) => location,
            other => panic!("{rest}: {other:?}"),
        }
    }

    #[test]
    fn from_url_accepts_supported_resources() {
        for input in ["www.github.com/a/b.git", "github.com/a/b/?tab=x#y", "git.example.com/a/b"] {
            assert_eq!(
                parse_kind(input),
                Some(GitHubResourceKind::Code(CodeLocation::default())),
                "{input}"
            );
        }
        assert_eq!(parse_kind("github.com/a/b/pull/7/files"), Some(GitHubResourceKind::Thread(7)));
    }

    #[test]
    fn from_url_rejects_other_pages() {
        for rest in ["a", "topics/rust", "a/b/issues", "a/b/pull/7.diff", "a/..git", "a/b/wiki"] {
            assert_eq!(parse_kind(&format!("github.com/{rest}")), None, "{rest}");
        }
        for input in
            ["gist.github.com/a/b", "github.com/a/b/blob/x/..%2F..", "github.com/a/b/raw/%0A"]
        {
            assert_eq!(parse_kind(input), None, "{input}");
        }
    }

    #[test]
    fn split_at_matching_ref_matches_whole_ref_names() {
        let refs = ["refs/tags/fix/ui", "refs/heads/fix/u", "refs/heads/fix/ui"];
        let split_path = |rest| {
            parse_location(rest)
                .split_at_matching_ref(refs.into_iter())
                .map(|ref_path| (ref_path.full_ref_name, ref_path.path))
        };
        assert_eq!(
            split_path("blob/fix/ui/a%20b"),
            Some(("refs/heads/fix/ui".into(), "a b".into()))
        );
        assert_eq!(
            split_path("tree/refs/tags/fix%2Fui"),
            Some(("refs/tags/fix/ui".into(), "".into()))
        );
        assert_eq!(split_path("tree/fix/uix"), None);
    }

    #[test]
    fn from_url_parses_every_line_range_format() {
        for fragment in ["L3-L9", "L3-9", "L9-L3", "L3C2-L9C1"] {
            assert_eq!(
                parse_location(&format!("blob/x/a#{fragment}")).line_range,
                Some(3..=9),
                "{fragment}"
            );
        }
        assert_eq!(parse_location("blob/x/a#license").line_range, None);
    }
}
