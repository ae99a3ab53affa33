//! Detects code blocks, and extracts their language and their exact text without line numbers.

use super::escape;
use crate::extract::tree_view::TreeView;
use crate::model::tree::{DisplayType, NodeId};

/// The language names that are copied to the output. Any other class name is hidden text.
#[rustfmt::skip]
const LANGUAGES: &[&str] = &[
    "ada", "apache", "asm", "astro", "awk", "bash", "bat", "batch", "c", "c#", "c++", "clojure",
    "cmake", "cmd", "cobol", "coffeescript", "console", "cpp", "crystal", "cs", "csharp", "css",
    "csv", "cuda", "dart", "diff", "django", "docker", "dockerfile", "elixir", "elm", "erb",
    "erlang", "fish", "fortran", "fsharp", "gdscript", "glsl", "go", "golang", "gradle", "graphql",
    "groovy", "handlebars", "haskell", "hcl", "html", "http", "ini", "java", "javascript", "jinja",
    "js", "json", "json5", "jsonc", "jsx", "julia", "kotlin", "kt", "latex", "lean", "less", "lisp",
    "llvm", "lua", "make", "makefile", "markdown", "matlab", "md", "mdx", "mermaid", "mysql",
    "nginx", "nim", "nix", "objc", "objectivec", "ocaml", "pascal", "perl", "php", "powershell",
    "prisma", "prolog", "properties", "proto", "protobuf", "ps1", "py", "pycon", "python",
    "python3", "r", "racket", "rb", "regex", "rs", "rst", "ruby", "rust", "sass", "scala", "scheme",
    "scss", "sh", "shell", "solidity", "sql", "svelte", "svg", "swift", "tcl", "terraform", "tex",
    "toml", "ts", "tsx", "typescript", "vb", "verilog", "vhdl", "vim", "vue", "wasm", "xml", "yaml",
    "yml", "zig", "zsh",
];

const LANGUAGE_PREFIXES: &[&str] =
    &["language-", "lang-", "highlight-source-", "highlight-", "brush:"];

const GUTTER_CLASS_NAMES: &[&str] =
    &["gutter", "lineno", "linenum", "line-num", "line_num", "ln-num", "blob-num", "numbering"];

pub fn is_code_block(view: TreeView, id: NodeId) -> bool {
    let is_multiline = || view.descendants(id).any(|id| view.text(id).trim().contains('\n'));
    match (view.tag(id), view.layout(id)) {
        ("pre" | "xmp" | "listing" | "plaintext", _) => true,
        ("table", _) => is_code_table(view, id),
        ("code", Some(layout)) => {
            layout.preformatted && (layout.flow == DisplayType::Block || is_multiline())
        }
        ("div" | "textarea", Some(layout)) if layout.preformatted => {
            let is_indented = |text: &str| text.contains("\n  ") || text.contains("\n\t");
            let is_code_class = |class: &str| class.split(['-', '_']).any(|word| word == "code");
            view.classes(id).any(is_code_class)
                || view.children(id).iter().any(|&child| is_indented(view.text(child).trim_end()))
        }
        _ => false,
    }
}

/// Whether each row of `table` consists of a line number and preformatted text.
fn is_code_table(view: TreeView, table: NodeId) -> bool {
    let is_line = |row| {
        let cells: Vec<NodeId> = view.child_elements(row).take(3).collect();
        let is_code = |cell| {
            let mut layouts = view.descendants(cell).take(2).filter_map(|id| view.layout(id));
            layouts.any(|layout| layout.preformatted) || view.printing_chars(cell).next().is_none()
        };
        matches!(cells[..], [number, code] if is_line_number(view, number) && is_code(code))
    };
    let mut rows = view.child_elements(table).flat_map(|body| view.child_elements(body)).peekable();
    rows.peek().is_some() && rows.all(is_line)
}

/// Whether the element, which is inside a code block, is a line number.
fn is_line_number(view: TreeView, id: NodeId) -> bool {
    let is_generated = view.layout(id).is_some_and(|layout| layout.generated);
    (is_generated || has_gutter_class(view, id) && !matches!(view.tag(id), "pre" | "code"))
        && has_only_digits(view, id)
}

/// Whether the element is a column of line numbers beside code.
pub fn is_gutter(view: TreeView, id: NodeId) -> bool {
    let is_beside_code = || {
        let Some(siblings) = view.parent(id).map(|parent| view.children(parent)) else {
            return false;
        };
        let contains_pre =
            |&sibling: &NodeId| view.descendants(sibling).take(8).any(|id| view.tag(id) == "pre");
        siblings.len() <= 7 && siblings.iter().filter(|&&sibling| sibling != id).any(contains_pre)
    };
    (has_gutter_class(view, id)
        || view.tag(id) == "td" && is_beside_code() && starts_at_line_one(view, id))
        && has_only_digits(view, id)
        && (is_beside_code() || view.parent(id).is_some_and(|parent| view.tag(parent) == "pre"))
}

fn has_gutter_class(view: TreeView, id: NodeId) -> bool {
    view.classes(id).any(|class| {
        let contains_name = |name: &&str| {
            class
                .as_bytes()
                .windows(name.len())
                .any(|window| window.eq_ignore_ascii_case(name.as_bytes()))
        };
        matches!(class, "ln" | "lnt") || GUTTER_CLASS_NAMES.iter().any(contains_name)
    })
}

fn has_only_digits(view: TreeView, id: NodeId) -> bool {
    view.printing_chars(id).all(|c| c.is_ascii_digit())
}

fn starts_at_line_one(view: TreeView, id: NodeId) -> bool {
    view.descendants(id).take(8).any(|id| view.tag(id) == "pre")
        && view.printing_chars(id).next() == Some('1')
}

/// Returns a fenced code block, or an empty string if the element contains no code.
pub fn format_code_block(view: TreeView, id: NodeId) -> String {
    let mut code = String::new();
    collect_code_text(view, id, &mut code, &mut false);
    let first_line_start =
        code[..code.len() - code.trim_start().len()].rfind('\n').map_or(0, |index| index + 1);
    let code = code[first_line_start..].trim_end_matches('\n');
    if code.trim().is_empty() {
        return String::new();
    }
    let fence = escape::build_backtick_fence(code, 3);
    format!("{fence}{}\n{code}\n{fence}", detect_language(view, id).unwrap_or_default())
}

/// Appends the text under `id` to `code`. `is_line_ended` is set when a block has just ended the
/// line, so that a line break directly after it is dropped.
fn collect_code_text(view: TreeView, id: NodeId, code: &mut String, is_line_ended: &mut bool) {
    let tag = view.tag(id);
    if tag.is_empty() || tag == "br" {
        let text = if tag == "br" { "\n" } else { view.text(id) };
        let text = text.strip_prefix('\n').filter(|_| *is_line_ended).unwrap_or(text);
        *is_line_ended = false;
        let chars = text.chars().filter(|&c| c != '\r');
        return code.extend(chars.map(|c| if c == '\u{a0}' { ' ' } else { c }));
    }
    if tag == "button" || is_line_number(view, id) || is_gutter(view, id) {
        return;
    }
    let is_line = view.get_flow(id) == DisplayType::Block && tag != "td" && !shares_line(view, id);
    if is_line && !code.is_empty() && !code.ends_with('\n') {
        code.push('\n');
    }
    let start = code.len();
    for &child in view.children(id) {
        collect_code_text(view, child, code, is_line_ended);
    }
    if is_line && (code.len() == start || !code.ends_with('\n')) {
        code.push('\n');
        *is_line_ended = true;
    }
    // Highlighters give an empty line its height with an inline box that contains a line break.
    *is_line_ended |= view.get_flow(id) == DisplayType::InlineBox && &code[start..] == "\n";
}

/// Whether a block is one of several on a line, as tokens are when the line is a flex row.
fn shares_line(view: TreeView, id: NodeId) -> bool {
    let parent = view.parent(id).and_then(|parent| view.layout(parent));
    view.layout(id).zip(parent).is_some_and(|(layout, parent)| {
        layout.rect.width < parent.rect.width && layout.rect.height > 0.9 * parent.rect.height
    })
}

/// Highlighters declare the language on the block, on a `code` child or on an ancestor.
fn detect_language(view: TreeView, id: NodeId) -> Option<&'static str> {
    let code_elements = view.child_elements(id).take(3).filter(|&child| view.tag(child) == "code");
    let find_known_language = |name: &str| {
        let name = name.trim_end_matches(';');
        LANGUAGES.iter().copied().find(|candidate| candidate.eq_ignore_ascii_case(name))
    };
    let parse_prefixed_class = |class: &str| {
        LANGUAGE_PREFIXES.iter().find_map(|prefix| find_known_language(class.strip_prefix(prefix)?))
    };
    let find_declared_language = |id| {
        let attributes = ["data-lang", "data-language", "lang"].into_iter();
        let mut attributes = attributes.take(if view.tag(id) == "pre" { 3 } else { 2 });
        let attribute = attributes.find_map(|name| find_known_language(view.attribute(id, name)?));
        view.classes(id).find_map(parse_prefixed_class).or(attribute)
    };
    let code_elements: Vec<NodeId> = code_elements.collect();
    let declared_language = code_elements
        .iter()
        .copied()
        .chain(view.ancestors(id).take(8))
        .find_map(find_declared_language);
    declared_language.or_else(|| {
        code_elements
            .iter()
            .chain([&id])
            .flat_map(|&id| view.classes(id))
            .find_map(find_known_language)
    })
}
