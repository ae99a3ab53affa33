//! Parses and validates URLs that users type or paste.

use url::Url;

use super::url_error::build_invalid_url_error;
use crate::config::Limits;
use crate::{Error, ErrorCode, Result};
use pasted_text::extract_url;

mod pasted_text;

/// Parses `input` as an http or https URL. The default scheme is https.
pub fn parse_url(input: &str, limits: &Limits) -> Result<Url> {
    let text = &*extract_url(input)?;
    validate_length(text, limits)?;
    if text.is_empty() {
        return Err(build_invalid_url_error("it is empty"));
    }
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(build_invalid_url_error("it contains bytes that are not UTF-8"));
    }
    if text.starts_with("\\\\") || has_scheme(text) && text.find(':') == Some(1) {
        let message = "this is a Windows path, not a URL; a file is read only as a command-line \
            argument, in quotes, and under WSL its drive must be in /mnt (see `wslpath`)";
        return Err(Error::new(ErrorCode::BlockedUrl, message));
    }
    let parsed = match text.strip_prefix("//") {
        Some(remainder) => Url::parse(&format!("https://{remainder}")),
        None if text.starts_with(['/', '\\', '.', '~']) => {
            return Err(build_invalid_url_error("it has no host"));
        }
        None if has_scheme(text) => Url::parse(text),
        None => Url::parse(&format!("https://{text}")),
    };
    let url =
        parsed.map_err(|cause| build_invalid_url_error(&cause.to_string()).with_source(cause))?;
    validate_url(&url, limits)?;
    super::Authority::from_url(&url)?;
    Ok(url)
}

/// Applies the rules that hold for every URL, whatever its source.
pub(super) fn validate_url(url: &Url, limits: &Limits) -> Result<()> {
    let build_blocked_error = |message| Err(Error::new(ErrorCode::BlockedUrl, message));
    if !matches!(url.scheme(), "http" | "https") {
        return build_blocked_error(
            "only http and https URLs are read; use the page's http or https URL",
        );
    }
    if !url.username().is_empty() || url.password().is_some() {
        return build_blocked_error(
            "a URL with a user name or password is refused; remove the part before @",
        );
    }
    validate_length(url.as_str(), limits)
}

fn validate_length(text: &str, limits: &Limits) -> Result<()> {
    if text.len() <= limits.url_bytes {
        return Ok(());
    }
    let message = format!(
        "the URL is longer than {} bytes; shorten it or raise `limits.url_bytes`",
        limits.url_bytes
    );
    Err(Error::new(ErrorCode::InvalidUrl, message))
}

/// Whether `text` starts with a scheme. A URL parser sees one in `example.com:8080/a`, but the user
/// means a host and port.
fn has_scheme(text: &str) -> bool {
    let Some((scheme, remainder)) = text.split_once(':') else { return false };
    let is_well_formed = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-\t\r\n".contains(c));
    let port = remainder.split(['/', '?', '#']).next().unwrap_or_default();
    let is_port = !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let known_schemes = ["javascript", "data", "file", "tel", "sms", "http", "https"];
    is_well_formed
        && (!is_port || known_schemes.iter().any(|name| name.eq_ignore_ascii_case(scheme)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse_to_string(input: &str) -> std::result::Result<String, ErrorCode> {
        parse_url(input, &Limits::default()).map(String::from).map_err(|error| error.code)
    }

    #[test]
    fn parse_url_normalizes_user_input() {
        for (input, expected) in [
            ("example.com/a", Ok("https://example.com/a")),
            ("example.com:8443", Ok("https://example.com:8443/")),
            ("localhost:3000/a", Ok("https://localhost:3000/a")),
            ("\u{feff} <HTTP://Example.COM/A>\r\n", Ok("http://example.com/A")),
            ("example.com/?to=http://a", Ok("https://example.com/?to=http://a")),
            ("", Err(ErrorCode::InvalidUrl)),
            ("two words", Err(ErrorCode::InvalidUrl)),
            ("https://a..b/", Err(ErrorCode::InvalidUrl)),
            ("https://example.com:99999", Err(ErrorCode::InvalidUrl)),
            ("file:///a", Err(ErrorCode::BlockedUrl)),
            ("java\nscript:a", Err(ErrorCode::BlockedUrl)),
            ("https://me@example.com", Err(ErrorCode::BlockedUrl)),
        ] {
            assert_eq!(parse_to_string(input), expected.map(String::from), "{input:?}");
        }
        assert_eq!(
            parse_to_string(&format!("example.com/{}", "é".repeat(2000))),
            Err(ErrorCode::InvalidUrl)
        );
    }

    #[test]
    fn parse_url_extracts_pasted_url() {
        for input in [
            "[Tides](https://example.com/a)",
            "[https://other.example](<https://example.com/a> \"Tides\")",
            "- [x] [Tides \\[2027\\]](example.com/a): the table",
            "![Chart](https://example.com/a)",
            "[![Badge](https://example.com/b.svg)](https://example.com/a)",
            "**https://example.com/a**",
            "Tides: _https://example.com/a_.",
            "- **<https://example.com/a>** Tides",
            "1. https://example.com/a",
            "* example.com/a",
            "Tide table: https://example.com/a",
            "<https://example.com/a> # see https://other.example",
            "<https://example.com/a> Tides",
            "<https://example.com/a|Tides>",
            "(https://example.com/a)",
            "\"https://example.com/a\",",
            "example.com/a  #comment",
            "https://example.com/a\tTide table",
            "Tide table\thttps://example.com/a\t2027",
            "example.com/a\tTides",
            "https://example.com/a | Tides",
        ] {
            assert_eq!(parse_to_string(input).as_deref(), Ok("https://example.com/a"), "{input:?}");
        }
    }

    #[test]
    fn parse_url_keeps_punctuation_and_spaces_of_url() {
        for (input, expected_path) in [
            ("https://example.com/a#b", "/a#b"),
            ("https://example.com/a_(b),", "/a_(b),"),
            ("[A](https://example.com/a_(b))", "/a_(b)"),
            ("https://example.com/?a[0](b)=https://c", "/?a[0](b)=https://c"),
            ("example.com/?a[0](b)", "/?a[0](b)"),
            ("https://example.com/my Report - 2.pdf", "/my%20Report%20-%202.pdf"),
            ("https://example.com/wiki/New York", "/wiki/New%20York"),
            ("https://example.com/wiki/new York", "/wiki/new%20York"),
            ("https://example.com/wiki/Mercury (planet)", "/wiki/Mercury%20(planet)"),
            ("https://example.com/wiki/Node.js history", "/wiki/Node.js%20history"),
            ("https://example.com/search?q=rust Vec", "/search?q=rust%20Vec"),
            ("https://example.com/?q=error \"not found\"", "/?q=error%20%22not%20found%22"),
            ("https://example.com/a.php?q=a/ - b | c", "/a.php?q=a/%20-%20b%20|%20c"),
            ("https://example.com/?q=high tide today", "/?q=high%20tide%20today"),
        ] {
            assert_eq!(parse_to_string(input), Ok(format!("https://example.com{expected_path}")));
        }
    }

    #[test]
    fn parse_url_names_cause_of_ambiguous_input() {
        for (input, expected_cause) in [
            ("https://example.com/a https://example.com/b", "several URLs"),
            ("https://example.com/a\nhttps://example.com/b", "several URLs"),
            ("https://example.com/a\thttps://example.com/b", "several URLs"),
            ("[A](https://example.com/a), [B](https://example.com/b)", "several URLs"),
            ("https://example.com/a/ Tide table", "after a space"),
            ("https://example.com/a - Tides", "after a space"),
            ("https://example.com/a.html tides", "after a space"),
            ("https://example.com/caf\u{fffd}", "not UTF-8"),
            (r"C:\Users\me\page.html", "Windows path"),
            ("C:Usersmepage.html", "Windows path"),
            (r"\\server\share\page.html", "Windows path"),
        ] {
            let error = parse_url(input, &Limits::default()).unwrap_err();
            assert!(error.message.contains(expected_cause), "{input:?}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::net::build_proptest_config())]

        #[test]
        fn accepted_input_round_trips_as_http_url(
            input in r#"(https?:|file:|[/\\]|[a0.]{1,4}|0x7f|[:@\[\]%?#<>" \t]|::1|%2e|。|ß){0,9}"#,
        ) {
            if let Ok(url) = parse_url(&input, &Limits::default()) {
                prop_assert!(matches!(url.scheme(), "http" | "https") && url.username().is_empty());
                prop_assert_eq!(parse_to_string(url.as_str()), Ok(url.to_string()));
            }
        }
    }
}
