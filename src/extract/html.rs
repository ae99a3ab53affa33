//! Serializes the visible tree as HTML.

use std::fmt::Write;

use super::tree_view::TreeView;
use crate::model::tree::{DisplayType, NodeId, Tree};

/// The tag names that are copied to the output. A page can put arbitrary text in any other.
#[rustfmt::skip]
const ALLOWED_TAGS: &[&str] = &[
    "a", "abbr", "address", "article", "aside", "b", "blockquote", "body", "br", "button",
    "caption", "cite", "code", "dd", "del", "details", "dfn", "div", "dl", "dt", "em", "fieldset",
    "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr",
    "i", "img", "ins", "kbd", "label", "legend", "li", "main", "mark", "math", "mfrac", "mi", "mn",
    "mo", "mover", "mroot", "mrow", "msqrt", "msub", "msubsup", "msup", "mtable", "mtd", "mtext",
    "mtr", "munder", "munderover", "nav", "ol", "option", "p", "pre", "q", "rt", "ruby", "s",
    "samp", "section", "select", "small", "span", "strong", "sub", "summary", "sup", "table",
    "tbody", "td", "tfoot", "th", "thead", "time", "tr", "u", "ul", "var",
];

/// Renders `tree` as HTML whose only attributes are link and image URLs, cell spans and list
/// numbers.
pub fn render_html(tree: &Tree) -> String {
    let mut output = String::new();
    write_node(TreeView::new(tree), Tree::ROOT, &mut output);
    output.push('\n');
    output
}

fn write_node(view: TreeView, id: NodeId, output: &mut String) {
    let tag = match view.tag(id) {
        "" => return escape_html(view.text(id), false, output),
        "body" if id != Tree::ROOT => "div",
        tag if ALLOWED_TAGS.contains(&tag) => tag,
        _ if view.get_flow(id) == DisplayType::Block => "div",
        _ => "span",
    };
    let _ = write!(output, "<{tag}");
    for (name, url) in [("href", view.get_link_url(id)), ("src", view.get_image_url(id))] {
        if let Some(url) = url {
            let _ = write!(output, " {name}=\"");
            escape_html(url.as_str(), true, output);
            output.push('"');
        }
    }
    let numeric_attributes: &[&str] = match tag {
        "td" | "th" => &["colspan", "rowspan"],
        "ol" => &["start"],
        "li" => &["value"],
        _ => &[],
    };
    for name in numeric_attributes {
        if let Some(number) = view.parse_integer_attribute(id, name) {
            let _ = write!(output, " {name}=\"{number}\"");
        }
    }
    output.push('>');
    for &child in view.children(id) {
        write_node(view, child, output);
    }
    if !matches!(tag, "br" | "hr" | "img") {
        let _ = write!(output, "</{tag}>");
    }
}

fn escape_html(text: &str, is_attribute_value: bool, output: &mut String) {
    for c in text.chars() {
        match c {
            '&' => output.push_str("&amp;"),
            '<' => output.push_str("&lt;"),
            '>' => output.push_str("&gt;"),
            '"' if is_attribute_value => output.push_str("&quot;"),
            _ => output.push(c),
        }
    }
}
