//! Converts the HTML output of KaTeX and MathJax to TeX. Its DOM order is not the reading order.

use super::math::{
    convert_prose, escape_tex, format_identifier, format_layout_schema, format_matrix,
    significant_children,
};
use crate::extract::tree_view::TreeView;
use crate::model::tree::NodeId;

/// The KaTeX classes that contain a vertical stack (`vlist`) or need their own conversion.
#[rustfmt::skip]
const KATEX_CONSTRUCTS: &[&str] = &[
    "vlist", "mfrac", "msupsub", "op-limits", "accent", "overline", "sqrt", "root", "mtable", "mop", "text",
];
/// Matrix cells whose top edges differ by at most this much are in the same row.
const ROW_TOLERANCE_PX: f32 = 3.0;
/// The maximum number of consecutive empty matrix cells that are written.
const MAX_EMPTY_CELLS: usize = 16;

pub fn convert_to_tex(view: TreeView, id: NodeId) -> String {
    let convert_children = |id| {
        significant_children(view, id).map(|child| convert_to_tex(view, child)).collect::<Vec<_>>()
    };
    match view.tag(id).strip_prefix("mjx-").unwrap_or_else(|| find_katex_construct(view, id)) {
        _ if view.tag(id).is_empty() => escape_tex(view.text(id)),
        "text" | "mtext" => convert_prose(view, id),
        "mop" | "mi" | "mo" => format_identifier(convert_children(id).concat()),
        "surd" => String::new(),
        "root" => format!("[{}]", convert_children(id).concat()),
        "sqrt" | "mroot" => convert_radical(view, id),
        "overline" => format!("\\overline{{{}}}", convert_children(id).concat()),
        "vlist" => convert_katex_stack(view, id, convert_children(id)),
        "mtable" if view.tag(id) == "span" => convert_katex_matrix(view, id),
        "itable" => format_matrix(&convert_children(id)),
        "mtr" => convert_children(id).join(" & "),
        "frac" => format_layout_schema("mfrac", &convert_children(id)),
        tag @ ("msup" | "msub" | "msubsup" | "mover" | "munder" | "munderover") => {
            convert_mathjax_scripts(view, id, tag)
        }
        _ => convert_children(id).concat(),
    }
}

fn find_katex_construct(view: TreeView, id: NodeId) -> &'static str {
    let classes: Vec<&str> = view.classes(id).collect();
    KATEX_CONSTRUCTS.iter().find(|name| classes.contains(name)).unwrap_or(&"")
}

fn convert_radical(view: TreeView, id: NodeId) -> String {
    let is_index = |&id: &NodeId| view.tag(id) == "mjx-root" || view.has_class(id, "root");
    let (index, base): (Vec<_>, Vec<_>) = significant_children(view, id).partition(is_index);
    let [index, base] = [index, base]
        .map(|ids| ids.into_iter().map(|id| convert_to_tex(view, id)).collect::<String>());
    match base.strip_prefix("\\sqrt").filter(|_| view.tag(id) == "mjx-mroot") {
        Some(braced) => format!("\\sqrt{index}{braced}"),
        None => format!("\\sqrt{index}{{{base}}}"),
    }
}

/// MathJax emits the upper script first, and puts both scripts in one element.
fn convert_mathjax_scripts(view: TreeView, id: NodeId, tag: &str) -> String {
    let mut ids: Vec<NodeId> = significant_children(view, id).collect();
    match ids[..] {
        [base, script_box]
            if tag.len() > "munder".len() && view.tag(script_box) == "mjx-script" =>
        {
            ids = [base].into_iter().chain(significant_children(view, script_box)).collect();
            ids[1..].reverse();
        }
        [over, _] if view.tag(over) == "mjx-over" => ids.reverse(),
        _ => {}
    }
    let texts: Vec<String> = ids.into_iter().map(|id| convert_to_tex(view, id)).collect();
    match &texts[..] {
        [under, over] if tag == "munderover" => format!("{under}{}", format_script("msup", over)),
        _ => format_layout_schema(tag, &texts),
    }
}

/// Formats a subscript or superscript without its base.
fn format_script(tag: &str, tex: &str) -> String {
    format_layout_schema(tag, &[String::new(), tex.into()])
}

/// KaTeX lists a stack's layers from the bottom up.
fn convert_katex_stack(view: TreeView, id: NodeId, layers: Vec<String>) -> String {
    // The ancestors of a stack are a row, a table and the construct that owns it.
    let [table, owner, owner_parent] =
        [2, 3, 4].map(|level| view.ancestors(id).nth(level).unwrap_or(id));
    let is_bracketed = || {
        view.child_elements(owner_parent).next().is_some_and(|first| view.has_class(first, "mopen"))
    };
    match (find_katex_construct(view, owner), &layers[..]) {
        ("mfrac", [below, above]) if is_bracketed() => format!("{{{above} \\atop {below}}}"),
        ("mfrac", [below, above]) => format_layout_schema("mfrac", &[above.clone(), below.clone()]),
        ("msupsub", [below, above]) => format_script("msub", below) + &format_script("msup", above),
        ("msupsub", [below]) if view.has_class(table, "vlist-t2") => format_script("msub", below),
        ("msupsub", [above]) => format_script("msup", above),
        ("accent", _) => format_layout_schema("mover", &layers),
        ("op-limits", [below, base, above]) => {
            format_layout_schema("munderover", &[base.clone(), below.clone(), above.clone()])
        }
        ("op-limits", [below, base]) if view.has_class(table, "vlist-t2") && is_limit(view, id) => {
            format_layout_schema("munder", &[base.clone(), below.clone()])
        }
        ("op-limits", _) => format_layout_schema("mover", &layers),
        _ => layers.join(" "),
    }
}

/// Whether the lowest layer of `stack` has a reduced font size, as an operator's limit does.
fn is_limit(view: TreeView, stack: NodeId) -> bool {
    let lowest_layer = view.child_elements(stack).next().into_iter();
    lowest_layer.flat_map(|layer| view.child_elements(layer)).any(|id| view.has_class(id, "sizing"))
}

/// KaTeX emits a matrix column by column, and an empty cell is detectable only from the layout.
fn convert_katex_matrix(view: TreeView, id: NodeId) -> String {
    let mut cells: Vec<(f32, usize, String)> = Vec::new();
    let has_text = |&column: &NodeId| view.printing_chars(column).next().is_some();
    for (x, column) in significant_children(view, id).filter(has_text).enumerate() {
        let stack = view.descendants(column).take(4).find(|&id| view.has_class(id, "vlist"));
        for (y, cell) in significant_children(view, stack.unwrap_or(column)).enumerate() {
            let content = view.child_elements(cell).last().and_then(|id| view.layout(id));
            let top = content.map_or(y as f32 * 2.0 * ROW_TOLERANCE_PX, |layout| layout.rect.y);
            cells.push((top, x, convert_to_tex(view, cell)));
        }
    }
    cells.sort_by(|a, b| a.0.total_cmp(&b.0));
    let format_row = |cells: &mut [(f32, usize, String)]| {
        cells.sort_by_key(|cell| cell.1);
        let mut previous_column = 0;
        let format_cell = |(_, x, tex): &(f32, usize, String)| {
            " & ".repeat((x - std::mem::replace(&mut previous_column, *x)).min(MAX_EMPTY_CELLS))
                + tex
        };
        cells.iter().map(format_cell).collect::<String>()
    };
    format_matrix(
        &cells
            .chunk_by_mut(|a, b| b.0 - a.0 <= ROW_TOLERANCE_PX)
            .map(format_row)
            .collect::<Vec<_>>(),
    )
}
