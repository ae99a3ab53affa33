//! Filters untrusted GitHub Flavored Markdown down to the text that is visible when rendered.

use std::collections::HashSet;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use regex::Regex;
use url::Url;

use super::Document;
use crate::extract::{self, ContentScope};
use crate::model::tree::HiddenText;
use crate::{Profile, Result};

/// Matches TeX that renders as blank space, has zero size, or is a comment.
static HIDDEN_MATH: LazyLock<Regex> = LazyLock::new(|| {
    let commands =
        r"[hv]?phantom|[lrc]lap|math[lrc]lap|smash|toggle|(?:math|text)tip|(?:re)?newcommand|def";
    let colours = r"\\(?:text)?color\b[^{]*\{\s*(?i:white|transparent|#f{3}|#f{6}|#\w{6}00|rgba)";
    Regex::new(&format!(r"\\(?:{commands})\b|{colours}|(?:^|[^\\])%.*\pL"))
        .expect("the pattern is valid")
});

/// Matches Mermaid comments and text that is only for screen readers.
static HIDDEN_MERMAID: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)%%\{(?s:.*?)\}%%|%%.*|^\s*acc(?:Title|Descr)\s*(?::.*|\{[^}]*\})";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Matches tags that GitHub escapes or drops, so that they do not affect the surrounding text.
static INERT_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let names = "base|iframe|noembed|noframes|plaintext|script|style|textarea|title|xmp";
    Regex::new(&format!(r"(?i)<(/?(?:{names})(?:[\s/>]|$))")).expect("the pattern is valid")
});

/// Matches YAML front matter, which GitHub renders as a table without its comments.
static FRONT_MATTER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\A---[ \t\r]*\n((?:\s*#.*\n)*\s*[^\s:]+:(?s:.*?)\n)---[ \t\r]*(?:\n|\z)";
    Regex::new(pattern).expect("the pattern is valid")
});

static YAML_COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)(?:^|[ \t])#.*").expect("the pattern is valid"));

/// Each of these elements scales its text to 75%, so five nested ones make it smaller than 4 px.
const SMALL_TEXT_SELECTORS: [&str; 5] = [":is(sub, sup, small)"; 5];

static DESCRIPTION_ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)\s(?:alt|title|aria-label)\s*=\s*(?:"([^"]*)|'([^']*))"#)
        .expect("the pattern is valid")
});

/// Selects how a single newline in a paragraph is rendered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SoftBreakMode {
    /// Used for files.
    Space,
    /// Used for issues and comments.
    LineBreak,
}

/// Returns the visible part of `source` as Markdown, and records the rest in `document`.
pub fn filter_markdown(
    source: &str,
    base_url: &Url,
    soft_break_mode: SoftBreakMode,
    profile: &Profile,
    document: &mut Document,
) -> Result<String> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_MATH;
    let mut source = source.trim_start_matches('\u{feff}');
    let mut events = Vec::new();
    if let Some(captures) =
        FRONT_MATTER.captures(source).filter(|_| soft_break_mode == SoftBreakMode::Space)
    {
        events.extend(build_code_block_events(
            "yaml",
            strip_comments(&YAML_COMMENT, &captures[1], document),
        ));
        source = &source[captures[0].len()..];
    }
    let source = &remove_footnote_markers_from_images(source);
    let parser = Parser::new_ext(source, options);
    let definitions = parser.reference_definitions().iter();
    let mut definitions: Vec<_> =
        definitions.map(|(_, definition)| definition.span.clone()).collect();
    definitions.sort_by_key(|span| span.start);
    let referenced_labels = ReferencedLabels::from_parser(Parser::new_ext(source, options));
    for definition in definitions.into_iter().filter_map(|span| source.get(span)) {
        let label = definition.trim_start().trim_start_matches('[').split("]:").next();
        if !label.is_some_and(|label| referenced_labels.links.contains(&label.to_lowercase())) {
            push_hidden_text(&mut document.hidden_text, definition, "definition");
        }
    }
    let mut rendered_html = String::new();
    events.extend(collect_visible_events(
        parser,
        referenced_labels.footnotes,
        soft_break_mode,
        document,
    ));
    pulldown_cmark::html::push_html(&mut rendered_html, events.into_iter());
    convert_html(&rendered_html, base_url, profile, document)
}

/// Replaces `[^` inside images. In pulldown-cmark, unlike on GitHub, a footnote marker ends the
/// image and exposes its alt text.
fn remove_footnote_markers_from_images(source: &str) -> String {
    let mut output = source.to_owned();
    let mut processed_end = 0;
    for (event, span) in Parser::new(source).into_offset_iter() {
        if matches!(event, Event::Start(Tag::Image { .. })) && span.start >= processed_end {
            processed_end = span.end;
            output.replace_range(span.clone(), &source[span].replace("[^", "[ "));
        }
    }
    output
}

/// Like [`filter_markdown`], for `html` that has no style sheet or script.
pub fn convert_html(
    html: &str,
    base_url: &Url,
    profile: &Profile,
    document: &mut Document,
) -> Result<String> {
    let dom = extract::parse_dom(html, profile.limits.nodes)?;
    let tiny_elements = dom.select(&SMALL_TEXT_SELECTORS.join(" "));
    tiny_elements.set_attr("style", "scale: 0");
    let marked_html = tiny_elements.exists().then(|| dom.html());
    let parsed = extract::parse_html(
        marked_html.as_deref().unwrap_or(html),
        Some(base_url),
        profile.limits.nodes,
    )?;
    document.hidden_text.extend(parsed.hidden_texts);
    for captures in DESCRIPTION_ATTRIBUTE.captures_iter(html) {
        let text = captures.get(1).or(captures.get(2)).map_or("", |text| text.as_str());
        push_hidden_text(&mut document.non_rendered_text, text, "attribute");
    }
    document.links.extend(extract::collect_links(&parsed.tree));
    let options = extract::MarkdownOptions {
        include_links: profile.page.include_links,
        include_images: profile.page.include_images,
    };
    Ok(extract::render_markdown(&parsed.tree, ContentScope::Full, "", options).trim_end().into())
}

/// Escapes untrusted plain `text` as one line of Markdown.
pub fn escape_single_line(text: &str) -> String {
    extract::escape_line(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The link and footnote labels that the text references, in lower case.
#[derive(Default)]
struct ReferencedLabels {
    links: HashSet<String>,
    footnotes: HashSet<String>,
}

impl ReferencedLabels {
    fn from_parser(parser: Parser) -> Self {
        let (mut referenced_labels, mut excluded_depth) = (Self::default(), 0);
        for event in parser {
            match event {
                // A reference in alt text or in another footnote does not render the footnote.
                Event::FootnoteReference(label) if excluded_depth == 0 => {
                    referenced_labels.footnotes.insert(label.to_lowercase());
                }
                Event::Start(Tag::FootnoteDefinition(_)) => excluded_depth += 1,
                Event::End(TagEnd::FootnoteDefinition | TagEnd::Image) => excluded_depth -= 1,
                Event::Start(Tag::Image { id, .. }) => {
                    excluded_depth += 1;
                    referenced_labels.links.insert(id.to_lowercase());
                }
                Event::Start(Tag::Link { id, link_type, .. }) if link_type != LinkType::Inline => {
                    referenced_labels.links.insert(id.to_lowercase());
                }
                _ => {}
            }
        }
        referenced_labels
    }
}

fn collect_visible_events<'a>(
    mut parser: Parser<'a>,
    mut referenced_footnotes: HashSet<String>,
    soft_break_mode: SoftBreakMode,
    document: &mut Document,
) -> Vec<Event<'a>> {
    let mut events = Vec::new();
    while let Some(event) = parser.next() {
        match event {
            Event::Start(Tag::FootnoteDefinition(label)) => {
                // Only the first definition of a label is rendered.
                if referenced_footnotes.remove(&label.to_lowercase()) {
                    events.extend([
                        Event::Start(Tag::Paragraph),
                        Event::Text(format!("[{label}]:").into()),
                    ]);
                    events.push(Event::End(TagEnd::Paragraph));
                } else {
                    push_hidden_text(
                        &mut document.hidden_text,
                        &consume_element_text(&mut parser),
                        "definition",
                    );
                }
            }
            Event::End(TagEnd::FootnoteDefinition) => {}
            Event::FootnoteReference(label) => {
                events.push(Event::Text(format!("[{label}]").into()))
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info_string))) => {
                let (language, attributes) =
                    info_string.split_once([' ', '\t', ',']).unwrap_or((&info_string, ""));
                push_hidden_text(&mut document.non_rendered_text, attributes, "attribute");
                let code = consume_element_text(&mut parser);
                let code = match language.to_ascii_lowercase().as_str() {
                    "math" => filter_math(&code, document).into(),
                    "mermaid" => strip_comments(&HIDDEN_MERMAID, &code, document),
                    // GitHub renders these as a map or a 3D model, not as text.
                    "geojson" | "topojson" | "stl" => {
                        push_hidden_text(&mut document.hidden_text, &code, "figure");
                        continue;
                    }
                    _ => code,
                };
                events.extend(build_code_block_events(language, code));
            }
            Event::Html(html) | Event::InlineHtml(html) => {
                events.push(Event::InlineHtml(
                    INERT_TAG.replace_all(&html, "&lt;$1").into_owned().into(),
                ));
            }
            Event::InlineMath(tex) | Event::DisplayMath(tex) => {
                let tex = filter_math(tex.trim_matches('`'), document);
                events.extend((!tex.is_empty()).then(|| Event::Code(format!("${tex}$").into())));
            }
            Event::SoftBreak if soft_break_mode == SoftBreakMode::LineBreak => {
                events.push(Event::HardBreak)
            }
            event => events.push(event),
        }
    }
    events
}

/// Consumes events up to the end of the current element, and returns their text.
fn consume_element_text(parser: &mut Parser) -> String {
    let (mut text, mut depth) = (String::new(), 0);
    for event in parser {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) if depth == 0 => break,
            Event::End(_) => depth -= 1,
            Event::Text(fragment) | Event::Code(fragment) | Event::Html(fragment) => {
                text += &fragment
            }
            _ => text.push(' '),
        }
    }
    text
}

fn filter_math<'a>(tex: &'a str, document: &mut Document) -> &'a str {
    if !HIDDEN_MATH.is_match(tex) {
        return tex;
    }
    push_hidden_text(&mut document.hidden_text, tex, "math");
    ""
}

fn strip_comments(comment_pattern: &Regex, code: &str, document: &mut Document) -> String {
    for comment in comment_pattern.find_iter(code) {
        push_hidden_text(&mut document.hidden_text, comment.as_str(), "comment");
    }
    comment_pattern.replace_all(code, "").into()
}

fn build_code_block_events(language: &str, code: String) -> [Event<'static>; 3] {
    let block_kind = CodeBlockKind::Fenced(language.to_owned().into());
    [
        Event::Start(Tag::CodeBlock(block_kind)),
        Event::Text(code.into()),
        Event::End(TagEnd::CodeBlock),
    ]
}

fn push_hidden_text(hidden_text: &mut Vec<HiddenText>, text: &str, reason: &str) {
    if !text.trim().is_empty() {
        hidden_text.push(HiddenText {
            text: text.trim().into(),
            reason: reason.into(),
            rect: None,
        });
    }
}

#[cfg(test)]
mod tests;
