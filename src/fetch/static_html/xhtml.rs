//! Chooses the parser for XHTML, in which `<script/>` is a complete element.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use html5ever::data::NAMED_ENTITIES;
use quick_xml::events::Event;
use quick_xml::{Reader, escape};
use regex::{Captures, Regex};

use crate::Result;
use crate::extract::{self, MarkupInput, MarkupSyntax};

pub const MEDIA_TYPE: &str = "application/xhtml+xml";

const NAMESPACE: &str = "http://www.w3.org/1999/xhtml";
const MAX_PROLOG_BYTES: usize = 4096;

/// Matches a self-closing tag that an HTML parser would treat as enclosing the rest of the file.
static SELF_CLOSING_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let names =
        "audio|canvas|iframe|noscript|object|script|select|style|template|textarea|title|video";
    Regex::new(&format!(r#"(?i)<({names})(\s(?:[^<>"']|"[^"]*"|'[^']*')*)?/>"#))
        .expect("the pattern is valid")
});

/// A reference or a bare `&`, or a section in which `&` is literal.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)<!\[CDATA\[.*?(?:\]\]>|$)|<!--.*?(?:-->|$)|<\?.*?(?:\?>|$)|&(#?\w+;)?")
        .expect("the pattern is valid")
});

/// The constructs that an HTML parser reads differently from an XML parser, and comments.
static XML_CONSTRUCT: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        r"<!--.*?(?:-->|$)",
        r#"<(?<name>[a-z][\w:-]*)(?<attributes>(?:\s+[\w:.-]+(?:\s*=\s*(?:"[^"<]*"|'[^'<]*'|[\w.-]+\s))?)*)\s*/>"#,
        r"(?<code><(?:style|script)\b.*?(?:</(?:style|script)|$))",
        r"<!\[CDATA\[(?<text>.*?)(?:\]\]>|$)",
        r"<\?xml-stylesheet\s(?<link>.*?)(?:\?>|$)",
    ];
    Regex::new(&format!("(?is){}", alternatives.join("|"))).expect("the pattern is valid")
});

#[rustfmt::skip]
const VOID_ELEMENTS: &[&str] = &[
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source",
    "track", "wbr",
];

/// Whether `source` is XHTML. Without a `media_type`, the namespace alone is no evidence, since
/// many HTML pages declare it.
pub fn is_xhtml(media_type: &str, source: &str) -> bool {
    let prolog = &source[..source.floor_char_boundary(MAX_PROLOG_BYTES)];
    media_type == MEDIA_TYPE
        || media_type != "text/html"
            && prolog.contains(NAMESPACE)
            && (prolog.trim_start().starts_with("<?xml") || SELF_CLOSING_TAG.is_match(source))
}

/// Returns well-formed `source` as XML. An XML parser would stop at the first error of any other,
/// so that is returned as HTML, with its self-closing tags expanded.
pub fn prepare_source(source: &str) -> (Cow<'_, str>, MarkupSyntax) {
    let normalized = normalize_references(source);
    match is_well_formed(&normalized) {
        true => (normalized, MarkupSyntax::Xml),
        false => (XML_CONSTRUCT.replace_all(source, convert_to_html), MarkupSyntax::Html),
    }
}

/// Returns the source to use if `markup` is HTML, and the text that is visible in it. A page that
/// is blank as HTML has the self-closing tags of its head expanded, since it cannot be meant as HTML.
pub fn parse_as_html<'a>(
    markup: &MarkupInput<'a>,
    max_nodes: usize,
) -> Result<(Cow<'a, str>, HashSet<String>)> {
    let find_visible_text = |source: &str| -> Result<_> {
        let html = MarkupInput { source, syntax: MarkupSyntax::Html, ..*markup };
        Ok(extract::parse_markup(&html, max_nodes)?.visible_text)
    };
    let visible_text = find_visible_text(markup.source)?;
    if !visible_text.is_empty() {
        return Ok((markup.source.into(), visible_text));
    }
    let (head, body) = markup.source.split_at(markup.source.find("<body").unwrap_or(0));
    let source = SELF_CLOSING_TAG.replace_all(head, "<$1$2></$1>").into_owned() + body;
    let visible_text = find_visible_text(&source)?;
    Ok((source.into(), visible_text))
}

/// Rewrites HTML's named entities and bare ampersands, which are errors in XML without a DTD.
fn normalize_references(source: &str) -> Cow<'_, str> {
    let has_own_entities = source.contains("<!ENTITY");
    REFERENCE.replace_all(source, |captures: &Captures| {
        let name = captures.get(1).map(|name| name.as_str());
        let is_declared = |name: &str| {
            has_own_entities || escape::resolve_xml_entity(name.trim_end_matches(';')).is_some()
        };
        match name.filter(|name| !is_declared(name)).and_then(|name| NAMED_ENTITIES.get(name)) {
            Some((first, 0)) => format!("&#{first};"),
            Some((first, second)) => format!("&#{first};&#{second};"),
            None if &captures[0] == "&" => "&amp;".into(),
            None => captures[0].into(),
        }
    })
}

/// Returns the HTML equivalent of a match of [`XML_CONSTRUCT`].
fn convert_to_html(captures: &Captures) -> String {
    let get_group = |name| captures.name(name).map(|group| group.as_str());
    if let Some(name) = get_group("name")
        && !VOID_ELEMENTS.contains(&name.to_ascii_lowercase().as_str())
    {
        format!("<{name}{}></{name}>", &captures["attributes"])
    } else if let Some(code) = get_group("code") {
        code.replace("<![CDATA[", "").replace("]]>", "")
    } else if let Some(text) = get_group("text") {
        escape::escape(text).into()
    } else if let Some(attributes) = get_group("link") {
        format!("<link rel=stylesheet {attributes}>")
    } else {
        captures[0].into()
    }
}

fn is_well_formed(source: &str) -> bool {
    let mut reader = Reader::from_str(source);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().check_comments = true;
    let (mut depth, mut root_count, mut has_dtd) = (0_usize, 0, false);
    loop {
        let is_first_event = reader.buffer_position() == 0;
        let is_valid = match reader.read_event() {
            Ok(Event::Start(tag)) => {
                root_count += usize::from(depth == 0);
                depth += 1;
                (depth > 1 || tag.attributes_raw().contains(NAMESPACE))
                    && tag.attributes().all(|attribute| {
                        attribute.is_ok_and(|attribute| escape::unescape(&attribute.value).is_ok())
                    })
            }
            Ok(Event::End(_)) => {
                depth = depth.saturating_sub(1);
                true
            }
            Ok(Event::DocType(doctype)) => {
                // Browsers define HTML's named entities for the XHTML 1 DTDs only.
                has_dtd = doctype.contains("//DTD XHTML") || doctype.contains("<!ENTITY");
                true
            }
            Ok(Event::GeneralRef(name)) => {
                has_dtd || name.is_char_ref() || escape::resolve_xml_entity(&name).is_some()
            }
            Ok(Event::Decl(_)) => is_first_event,
            Ok(Event::Text(text)) => depth > 0 || text.trim().is_empty(),
            Ok(Event::Eof) => return depth == 0 && root_count == 1,
            Ok(_) => true,
            Err(_) => false,
        };
        if !is_valid {
            return false;
        }
    }
}
