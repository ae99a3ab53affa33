//! Separates a URL from the text that is pasted with it.

use std::sync::LazyLock;

use pulldown_cmark::{Event, LinkType, Parser, Tag, TagEnd};
use regex::Regex;

use crate::Result;
use crate::net::url_error::build_invalid_url_error;

const MULTIPLE_URLS_MESSAGE: &str = "it contains several URLs, which must be given separately";

const DELIMITERS: &[(char, char)] =
    &[('<', '>'), ('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’'), ('(', ')')];

fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static LIST_MARKER: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^(?:[-*+•]|\d+[.)])\s+"));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\s#"));
/// Captures the text before a tab, or before a ` | ` that is outside a query.
static FIRST_FIELD: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^(?:([^?\t]*?)\s\|\s|([^\t]*))"));
static EMPHASIS: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^(?:\*+(.*?)\*+|_+((?i:https?)://.*?)_+)[.,;:]?(?:\s|$)"));
/// A URL whose last segment cannot continue after a space, or a dash that introduces a title.
static TITLE_BOUNDARY: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i)^\S*(?:/|\.(?:s?html?|xhtml|php|aspx?|jsp|pdf|txt|md))\s|^\S+\s+[-–—]+\s")
});
/// The start of an absolute URL that is not part of another URL.
static URL_START: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"(?i)(?:^|\s)([*_]{0,3}[<"'`“‘(]?https?://)"#));
static FILE_NAME_END: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"[^/]/.*\.[[:alpha:]][[:alnum:]]{1,4}(?:[?#]\S*)?$"));

/// Returns the URL in `input`, without list marker, link syntax, delimiters, title or comment. An
/// absolute URL that contains no white space is returned unchanged.
pub fn extract_url(input: &str) -> Result<String> {
    let text = LIST_MARKER.replace(trim_invisible(input), "");
    let first_word = text.split_whitespace().next().unwrap_or_default();
    let starts_with_url = first_word.split('[').next().is_some_and(|start| start.contains('/'));
    if !starts_with_url && let Some(url) = find_markdown_link(&text)? {
        return Ok(url);
    }
    let find_starts = |text| URL_START.captures_iter(text).filter_map(|url_match| url_match.get(1));
    // A title may precede the URL, but a comment after a URL without scheme is not a title.
    let is_titled = !starts_with_url && !first_word.trim_end_matches('.').contains('.')
        || text.contains('\t') && !text.contains(" #");
    let start =
        find_starts(&text).next().filter(|_| is_titled).map_or(0, |url_match| url_match.start());
    let text = COMMENT.split(&text[start..]).next().unwrap_or_default();
    if find_starts(text).any(|url_match| url_match.start() > 0) {
        return Err(build_invalid_url_error(MULTIPLE_URLS_MESSAGE));
    }
    let field = trim_invisible(find_capture(&FIRST_FIELD, text).unwrap_or(text));
    let field = find_capture(&EMPHASIS, field).unwrap_or(field);
    if let Some(url) = strip_delimiters(field) {
        return Ok(url.into());
    }
    if has_trailing_text(field) {
        return Err(build_invalid_url_error(
            "text follows it after a space; remove that, or write the space as %20",
        ));
    }
    Ok(field.into())
}

/// Returns the first group of `pattern` that participates in its match in `text`.
fn find_capture<'a>(pattern: &Regex, text: &'a str) -> Option<&'a str> {
    Some(pattern.captures(text)?.iter().skip(1).flatten().next()?.as_str())
}

fn trim_invisible(text: &str) -> &str {
    text.trim_matches(|c: char| {
        c.is_whitespace()
            || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
    })
}

fn find_markdown_link(text: &str) -> Result<Option<String>> {
    let mut is_in_link = false;
    let mut urls = Parser::new(text).filter_map(|event| match event {
        Event::Start(Tag::Link { link_type: LinkType::Inline, dest_url, .. }) => {
            is_in_link = true;
            Some(dest_url.into_string())
        }
        // An image inside a link is the link's label.
        Event::Start(Tag::Image { link_type: LinkType::Inline, dest_url, .. }) if !is_in_link => {
            Some(dest_url.into_string())
        }
        Event::End(TagEnd::Link) => {
            is_in_link = false;
            None
        }
        _ => None,
    });
    match (urls.next(), urls.next()) {
        (_, Some(_)) => Err(build_invalid_url_error(MULTIPLE_URLS_MESSAGE)),
        (url, None) => Ok(url),
    }
}

/// Returns the text between a leading delimiter and its closing counterpart.
fn strip_delimiters(text: &str) -> Option<&str> {
    DELIMITERS.iter().find_map(|&(opening, closing)| {
        let (inner, _) = text.strip_prefix(opening)?.rsplit_once(closing)?;
        // Slack writes `<URL|title>`.
        let url = inner.split_once('|').filter(|_| opening == '<').map_or(inner, |(url, _)| url);
        Some(trim_invisible(url))
    })
}

/// Whether the words after the first space look like a title. Otherwise they belong to the path or
/// query, as they do in a browser's address bar.
fn has_trailing_text(text: &str) -> bool {
    let before_query = text.split('?').next().unwrap_or_default();
    TITLE_BOUNDARY.is_match(before_query) && !FILE_NAME_END.is_match(before_query)
}
