//! Decides whether a response is rendered as a page, and under which media type.

use std::sync::LazyLock;

use regex::bytes::Regex;

const HTML: &str = "text/html";
const SVG: &str = "image/svg+xml";

/// The HTML elements that a document or a fragment starts with.
const HTML_ELEMENTS: &str = "a abbr address article aside b base big blockquote body br button \
    canvas center cite code dd del details dialog div dl em embed fieldset figure font footer form \
    frameset h1 h2 h3 h4 h5 h6 head header hgroup hr html i iframe img input ins kbd label li link \
    main mark marquee menu meta nav noscript object ol p picture pre q s samp script section \
    select small span strong style sub sup table textarea time title u ul video";

/// Files that may start with HTML and are read as source code when they are downloaded.
const SOURCE_EXTENSIONS: &[&str] =
    &["astro", "markdown", "md", "mdx", "svelte", "txt", "vue", "xml"];

/// Skips white space, comments and processing instructions, and captures the first tag's name.
static FIRST_TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?is-u)\A(?:\s|<!--.*?-->|<\?[^>]*>)*<(?:!doctype\s+)?(?:\w+:)?([\w.-]+)")
        .expect("the pattern is valid")
});

/// Returns the lower-case name of the doctype or first element of `body`, and the text before it.
fn find_first_tag(body: &[u8]) -> Option<(String, String)> {
    let (text, ..) = encoding_rs::UTF_8.decode(body);
    let text = text.trim_start();
    let name = text.starts_with('<').then(|| FIRST_TAG.captures(text.as_bytes()))??.get(1)?;
    Some((text[name.range()].to_ascii_lowercase(), text[..name.start()].to_owned()))
}

fn is_html_element(name: &str) -> bool {
    HTML_ELEMENTS.split_whitespace().any(|element| element == name)
}

/// Whether the first tag of `body`, after any comments and XML declaration, is one of HTML.
pub fn starts_like_html(body: &[u8]) -> bool {
    find_first_tag(body).is_some_and(|(name, _)| is_html_element(&name))
}

/// Returns the media type under which to render `body`, or `None` if it is not a page.
///
/// HTML is rendered under any `media_type` that a browser would not display as source, so that a
/// server cannot avoid the visibility check by mislabelling it.
pub(super) fn get_page_type<'a>(media_type: &'a str, url: &str, body: &[u8]) -> Option<&'a str> {
    let start = body.trim_prefix(b"\xef\xbb\xbf").trim_ascii_start();
    if body.is_empty() || start.starts_with(b"%PDF-") {
        return None;
    }
    let is_xml = matches!(media_type, "text/xml" | "application/xml");
    if matches!(media_type, HTML | "application/xhtml+xml" | SVG) {
        return Some(media_type);
    }
    if media_type.starts_with("text/") && !is_xml {
        return None;
    }
    let (name, prolog) = find_first_tag(body)?;
    let has_stylesheet = prolog.contains("<?xml-stylesheet") && prolog.contains("text/css");
    let extension = url.split('?').next()?.rsplit('.').next()?.to_ascii_lowercase();
    let is_source = media_type.ends_with("xml") || SOURCE_EXTENSIONS.contains(&extension.as_str());
    match name.as_str() {
        "html" | "svg" if is_xml => Some(media_type),
        _ if is_xml && has_stylesheet => Some(media_type),
        "html" => Some(HTML),
        _ if is_source => None,
        "svg" => Some(SVG),
        name => is_html_element(name).then_some(HTML),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn get_page_type_renders_html_unless_it_is_labelled_as_text() {
        let long_comment = format!("<!--{}--><html/>", "x".repeat(5000));
        for (media_type, body, expected) in [
            ("text/html", "hello", Some(HTML)),
            ("text/html", "%PDF-1.7", None),
            ("text/html", "", None),
            ("text/plain", "<html>", None),
            ("", "\u{feff}\n<!DOCTYPE HTML>", Some(HTML)),
            ("", "a < b", None),
            ("application/x-unknown", "<B>bold</B>", Some(HTML)),
            ("application/x-yaml", "<p>text", Some(HTML)),
            ("application/pdf", "<html>Not found", Some(HTML)),
            ("application/octet-stream", "<project/>", None),
            ("application/octet-stream", "<svg/>", Some(SVG)),
            ("application/xml", "<?xml version=\"1.0\"?><feed/>", None),
            ("application/xml", &long_comment, Some("application/xml")),
            ("text/xml", "<?xml-stylesheet type='text/css' href='a'?><doc/>", Some("text/xml")),
            ("image/svg+xml", "<svg/>", Some(SVG)),
        ] {
            let page_type = get_page_type(media_type, "https://example.com/a", body.as_bytes());
            assert_eq!(page_type, expected, "{media_type} {body}");
        }
    }

    #[test]
    fn get_page_type_leaves_downloaded_source_files_as_text() {
        let body = b"<p align=center>Logo</p>";
        assert_eq!(get_page_type("", "https://example.com/README.MD?raw=1", body), None);
        assert_eq!(get_page_type("", "https://example.com/readme", body), Some(HTML));
    }
}
