//! Detects a rendered formula, and converts it to TeX from its MathML or its HTML.

use super::html_math;
use super::math::convert_row;
use crate::extract::tree_view::TreeView;
use crate::model::tree::NodeId;

pub struct TexFormula {
    pub tex: String,
    /// The formula is display math, on its own line.
    pub is_display: bool,
}

/// Converts the element to TeX, or returns `None` if it is not a formula.
pub fn convert_formula(view: TreeView, id: NodeId) -> Option<TexFormula> {
    if !is_formula(view, id) {
        return None;
    }
    // Without its style sheet, KaTeX shows its MathML as well.
    let is_mathml =
        |&id: &NodeId| view.tag(id) == "math" && !convert_row(view, id).trim().is_empty();
    let mathml_wrapper = view
        .child_elements(id)
        .next()
        .filter(|&first_child| view.has_class(first_child, "katex-mathml"));
    let math_id = mathml_wrapper
        .and_then(|mathml_wrapper| view.child_elements(mathml_wrapper).next())
        .unwrap_or(id);
    let tex = match Some(math_id).filter(is_mathml) {
        Some(math_id) => convert_row(view, math_id),
        None => html_math::convert_to_tex(view, id),
    };
    let is_display = matches!(view.attribute(id, "display"), Some("block" | "true"))
        || view.parent(id).is_some_and(|parent| view.has_class(parent, "katex-display"));
    Some(TexFormula { tex: tex.trim().to_owned(), is_display })
}

pub fn is_formula(view: TreeView, id: NodeId) -> bool {
    match view.tag(id) {
        "math" | "mjx-container" => true,
        tag => tag == "span" && view.has_class(id, "katex"),
    }
}
