//! Rebuilds TeX from rendered formulas. The TeX source that pages attach to them is hidden text.

use unicode_normalization::UnicodeNormalization;

use crate::extract::tree_view::TreeView;
use crate::model::tree::NodeId;

#[rustfmt::skip]
const TEX_FUNCTIONS: &[&str] = &[
    "arccos", "arcsin", "arctan", "cos", "cosh", "cot", "det", "dim", "exp", "gcd", "inf", "lim",
    "ln", "log", "max", "min", "sin", "sinh", "sup", "tan", "tanh",
];

pub fn convert_row(view: TreeView, id: NodeId) -> String {
    view.children(id).iter().map(|&child| convert_mathml(view, child)).collect()
}

/// Iterates over the children of `id`, except text nodes that are only white space.
pub fn significant_children(view: TreeView, id: NodeId) -> impl Iterator<Item = NodeId> {
    let is_significant =
        move |&id: &NodeId| !view.tag(id).is_empty() || view.printing_chars(id).next().is_some();
    view.children(id).iter().copied().filter(is_significant)
}

fn convert_mathml(view: TreeView, id: NodeId) -> String {
    let convert_children = || {
        significant_children(view, id).map(|child| convert_mathml(view, child)).collect::<Vec<_>>()
    };
    let tag = view.tag(id);
    match tag {
        "" => escape_tex(view.text(id)),
        "annotation" | "annotation-xml" | "mphantom" => String::new(),
        "mi" | "mo" => format_identifier(convert_row(view, id)),
        "mtext" | "ms" => convert_prose(view, id),
        "msqrt" => format!("\\sqrt{{{}}}", convert_row(view, id)),
        "mfenced" => format!("({})", convert_children().join(",")),
        "mtable" => format_matrix(&convert_children()),
        "mtr" | "mlabeledtr" => convert_children().join(" & "),
        "mfrac" | "mroot" | "msup" | "msub" | "msubsup" | "mover" | "munder" | "munderover" => {
            format_layout_schema(tag, &convert_children())
        }
        _ => convert_row(view, id),
    }
}

/// Returns a function name as a command, such as `\sin`, and a variable or operator unchanged.
pub fn format_identifier(tex: String) -> String {
    if TEX_FUNCTIONS.contains(&tex.as_str()) { format!("\\{tex} ") } else { tex }
}

/// Converts prose inside a formula to `\text{…}`.
pub fn convert_prose(view: TreeView, id: NodeId) -> String {
    let text: String = view.chars(id).collect();
    let words: Vec<String> = text.split(char::is_whitespace).map(escape_tex).collect();
    if text.trim().is_empty() { " ".into() } else { format!("\\text{{{}}}", words.join(" ")) }
}

pub fn format_matrix(rows: &[String]) -> String {
    format!("\\begin{{matrix}}{}\\end{{matrix}}", rows.join(" \\\\ "))
}

/// Formats the MathML element `tag`, whose `arguments` are positional.
pub fn format_layout_schema(tag: &str, arguments: &[String]) -> String {
    match (tag, arguments) {
        ("mfrac", [above, below]) => format!("\\frac{{{above}}}{{{below}}}"),
        ("mroot", [base, index]) => format!("\\sqrt[{index}]{{{base}}}"),
        ("mover", [base, symbol]) if let Some(command) = find_accent_command(symbol) => {
            format!("\\{command}{{{base}}}")
        }
        ("msup" | "mover", [base, above]) => {
            format!("{}^{}", format_script_base(base), format_group(above))
        }
        ("msub" | "munder", [base, below]) => {
            format!("{}_{}", format_script_base(base), format_group(below))
        }
        ("msubsup" | "munderover", [base, below, above]) => {
            format!("{}_{}^{}", format_script_base(base), format_group(below), format_group(above))
        }
        _ => arguments.join(" "),
    }
}

fn find_accent_command(symbol: &str) -> Option<&'static str> {
    Some(match symbol {
        "^" | "ˆ" => "hat",
        "¯" | "‾" | "ˉ" | "―" => "bar",
        "→" | "\u{20d7}" => "vec",
        "~" | "˜" => "tilde",
        "˙" => "dot",
        "¨" => "ddot",
        _ => return None,
    })
}

fn format_group(tex: &str) -> String {
    if tex.chars().count() == 1 { tex.into() } else { format!("{{{tex}}}") }
}

/// Formats the base of a subscript or superscript, in braces only where it would be ambiguous.
fn format_script_base(tex: &str) -> String {
    let tex = tex.trim_end();
    let is_word = tex.trim_start_matches('\\').chars().all(char::is_alphanumeric);
    if is_word || tex.ends_with([')', ']']) { tex.into() } else { format_group(tex) }
}

/// Escapes `text` for TeX. The result cannot end the formula or its line, or open a link or tag.
pub fn escape_tex(text: &str) -> String {
    let mut tex = String::new();
    for c in text.chars() {
        match c {
            '{' | '}' | '$' | '%' | '#' | '&' | '_' => tex.extend(['\\', c]),
            '\\' => tex.push_str("\\backslash "),
            '<' | ']' => tex.extend([c, ' ']),
            '`' => tex.push('‘'),
            // KaTeX's negation slash over the following symbol.
            '\u{e020}' => tex.push_str("\\not"),
            '−' => tex.push('-'),
            // Mathematical italic letters are only styling, so they are normalized to plain
            // letters.
            '\u{1d434}'..='\u{1d467}' | '\u{1d6e2}'..='\u{1d714}' | 'ℎ' => tex.extend(c.nfkc()),
            '\u{2061}'..='\u{2064}' | '\u{200b}' => {}
            _ if c.is_whitespace() => {}
            _ => tex.push(c),
        }
    }
    tex
}
