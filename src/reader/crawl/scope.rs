//! Decides which links a crawl follows, and which URLs identify the same page.

use std::hash::{DefaultHasher, Hash, Hasher};

use percent_encoding::percent_decode_str;
use regex::RegexSet;
use url::Url;

use crate::{Error, ErrorCode, Result};

/// Query parameters that identify the visitor, not the page. Every `utm_…` parameter also does.
const TRACKING_PARAMETERS: &[&str] =
    &["gclid", "fbclid", "msclkid", "mc_cid", "mc_eid", "_ga", "_gl", "phpsessid", "jsessionid"];

#[rustfmt::skip]
const NON_TEXT_EXTENSIONS: &[&str] = &[
    "7z", "apk", "bin", "bz2", "css", "deb", "dmg", "doc", "docx", "epub", "exe", "gz", "iso", "jar",
    "msi", "pkg", "ppt", "pptx", "rar", "rpm", "tar", "tgz", "wasm", "whl", "xls", "xlsx", "xz",
    "zip", "zst",
];

pub struct CrawlScope {
    /// The URL of the start page after redirects.
    pub start_url: Url,
    include: RegexSet,
    exclude: RegexSet,
}

impl CrawlScope {
    pub fn new(start_url: Url, include: &[String], exclude: &[String]) -> Result<Self> {
        Ok(Self {
            start_url,
            include: compile_patterns(include)?,
            exclude: compile_patterns(exclude)?,
        })
    }

    /// Whether `url` has the host of `start_url`, with or without `www.`, and the same port.
    pub fn contains(&self, url: &Url) -> bool {
        fn get_host_without_www(url: &Url) -> Option<&str> {
            url.host_str().map(|host| host.trim_prefix("www."))
        }
        matches!(url.scheme(), "http" | "https")
            && get_host_without_www(url) == get_host_without_www(&self.start_url)
            && url.port() == self.start_url.port()
    }

    /// Returns the URL to fetch for `link`, or `None` if it is not followed. The URL has the origin
    /// of `start_url`, so a page can never direct the crawl to another host.
    pub fn resolve_link(&self, link: &Url) -> Option<Url> {
        let mut url = self.start_url.clone();
        url.set_path(link.path());
        url.set_fragment(get_fragment_route(link));
        let query = get_query_parameters(link).join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        let path = &url[url::Position::BeforePath..];
        let url_forms =
            [path.into(), percent_decode_str(path).decode_utf8_lossy(), url.as_str().into()];
        let matches = |set: &RegexSet| url_forms.iter().any(|form| set.is_match(form));
        let is_included =
            (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude);
        (self.contains(link) && is_included && !is_asset(&url)).then_some(url)
    }
}

/// Returns a hash that is equal for equivalent URLs within one site.
pub fn hash_url(url: &Url) -> u64 {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    let mut index_files = ["/index.html", "/index.htm", "/index.php"].into_iter();
    let path = index_files.find_map(|index| path.strip_suffix(index)).unwrap_or(&path);
    let mut parameters = get_query_parameters(url);
    parameters.sort_unstable();
    compute_hash((path.trim_end_matches('/'), parameters, get_fragment_route(url)))
}

/// Returns the fragment of `url` if it is a route of a single-page application, not an anchor.
fn get_fragment_route(url: &Url) -> Option<&str> {
    let is_route = |fragment: &&str| {
        fragment.starts_with(['/', '!']) && !fragment.trim_matches(['/', '!']).is_empty()
    };
    url.fragment().filter(is_route).and_then(|route| route.split('#').next())
}

pub fn compute_hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn get_query_parameters(url: &Url) -> Vec<&str> {
    let is_significant = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default().to_ascii_lowercase();
        !pair.is_empty()
            && !name.starts_with("utm_")
            && !TRACKING_PARAMETERS.contains(&name.as_str())
    };
    url.query().unwrap_or_default().split('&').filter(is_significant).collect()
}

fn is_asset(url: &Url) -> bool {
    let extension = url.path().rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase();
    let top_level_type = mime_guess::from_ext(&extension)
        .first_raw()
        .and_then(|media_type| media_type.split('/').next());
    NON_TEXT_EXTENSIONS.contains(&extension.as_str())
        || matches!(top_level_type, Some("image" | "audio" | "video" | "font"))
}

/// Compiles `patterns`, in which `*` matches any text. A pattern without `*` is a prefix, and one
/// that starts with neither `/` nor a scheme is unanchored.
fn compile_patterns(patterns: &[String]) -> Result<RegexSet> {
    let to_regex = |pattern: &str| {
        let parts: Vec<String> = pattern.split('*').map(regex::escape).collect();
        let anchor = if pattern.starts_with('/') || pattern.contains("://") { "^" } else { "" };
        format!("{anchor}{}{}", parts.join(".*"), if parts.len() > 1 { "$" } else { "" })
    };
    let patterns =
        patterns.iter().map(|pattern| pattern.trim()).filter(|pattern| !pattern.is_empty());
    RegexSet::new(patterns.map(to_regex)).map_err(|_| {
        Error::new(
            ErrorCode::InvalidArgument,
            "the include or exclude patterns are too long; use fewer, like /docs/*",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve_url(link: &str) -> Url {
        Url::parse("https://example.com/").unwrap().join(link).unwrap()
    }

    fn resolve_with_pattern(include: &str, link: &str) -> Option<String> {
        let scope =
            CrawlScope::new(resolve_url("/"), &[include.into()], &["*/old/*".into()]).unwrap();
        scope.resolve_link(&resolve_url(link)).map(String::from)
    }

    #[test]
    fn resolve_link_stays_on_start_origin() {
        let followed = resolve_with_pattern("", "http://user@www.example.com/a?utm_source=x&b=1#c");
        assert_eq!(followed.as_deref(), Some("https://example.com/a?b=1"));
        for link in
            ["//example.org/", "//a.example.com/", "//example.com:8443/", "/a.ZIP", "/a.png"]
        {
            assert_eq!(resolve_with_pattern("", link), None, "{link}");
        }
    }

    #[test]
    fn patterns_match_path_or_url() {
        for pattern in ["/docs", "/docs/*", "/docs/**", "docs/", "*.html", "https://example.com/d*"]
        {
            assert!(resolve_with_pattern(pattern, "/docs/a/b.html").is_some(), "{pattern}");
            assert!(resolve_with_pattern(pattern, "/blog/a").is_none(), "{pattern}");
            assert!(resolve_with_pattern(pattern, "/docs/old/b.html").is_none(), "{pattern}");
        }
        assert!(
            resolve_with_pattern("/文档/*", "/文档/a").is_some()
                && resolve_with_pattern("/docs", "/en/docs").is_none()
        );
    }

    #[test]
    fn hash_url_is_equal_for_equivalent_urls() {
        for equivalent in ["/a/?y=2&x=1", "/%61/index.html?x=1&y=2&utm_medium=m#top"] {
            assert_eq!(
                hash_url(&resolve_url(equivalent)),
                hash_url(&resolve_url("/a?x=1&y=2")),
                "{equivalent}"
            );
        }
        assert_ne!(hash_url(&resolve_url("/a?x=1")), hash_url(&resolve_url("/a?x=2")));
    }

    #[test]
    fn fragment_routes_are_distinct_pages() {
        assert_eq!(
            resolve_with_pattern("", "/#/guide#top").as_deref(),
            Some("https://example.com/#/guide")
        );
        assert_ne!(hash_url(&resolve_url("/#!/guide")), hash_url(&resolve_url("/")));
        assert_eq!(hash_url(&resolve_url("/#/")), hash_url(&resolve_url("/")));
    }
}
