//! Walks a document, and splits its text into the visible tree and the hidden text runs.

use std::collections::HashSet;
use std::rc::Rc;

use dom_query::{Document, NodeData, NodeRef};
use url::Url;

use super::cascade::StyleCascade;
use super::dom::{CpuDeadline, create_complexity_error, is_block_wrapper, is_wrapper};
use super::geometry::LineCounter;
use super::inherited_state::InheritedState;
use super::presentational_hints;
use super::style::{REASON_UNCERTAIN, VisibilityResult};
use super::stylesheet::Stylesheet;
use super::variables::VariableStore;
use crate::Result;
use crate::model::tree::{Element, HiddenText, MAX_DEPTH, NodeId, RETAINED_ATTRIBUTES, Tree};

#[derive(Debug, Clone)]
pub struct ParsedHtml {
    pub tree: Tree,
    pub title: String,
    pub hidden_texts: Vec<HiddenText>,
    /// The trimmed, non-empty text nodes of `tree`.
    pub visible_text: HashSet<String>,
}

/// The maximum number of stored CSS variable values, over all elements.
const MAX_VARIABLES: usize = 1_000_000;
/// An element that could inherit more different styles than this is withheld.
const MAX_INHERITED_STATES: usize = 32;
/// Text of more characters than this may wrap.
const MAX_LINE_CHARS: usize = 120;

/// Returns the tree and the withheld text of `document`, without its title.
pub fn build_tree(
    document: &Document,
    sheet: Stylesheet,
    base_url: Option<Url>,
    allowed_text: Option<&HashSet<String>>,
    deadline: &CpuDeadline,
) -> Result<ParsedHtml> {
    let states = Rc::from([InheritedState::for_root(sheet.has_missing_sheets)]);
    let mut builder = VisibleTreeBuilder {
        parsed: ParsedHtml {
            tree: Tree::default(),
            title: String::new(),
            hidden_texts: Vec::new(),
            visible_text: HashSet::new(),
        },
        allowed_text,
        base_url,
        sheet,
        variables: VariableStore::default(),
        line_counter: LineCounter::default(),
    };
    // The traversal is iterative, because document depth is unbounded.
    let mut pending = vec![(document.root(), ParentContext { id: Tree::ROOT, depth: 0, states })];
    while let Some((node, parent)) = pending.pop() {
        deadline.check()?;
        if builder.variables.value_count > MAX_VARIABLES {
            return Err(create_complexity_error());
        }
        if let Some(parent) = builder.visit_node(&node, parent) {
            pending.extend(node.children_it(true).map(|child| (child, parent.clone())));
        }
    }
    Ok(builder.parsed)
}

/// Whether a browser renders none of the text of a `tag` element.
#[rustfmt::skip]
fn is_never_rendered(tag: &str) -> bool {
    matches!(tag,
        "annotation" | "annotation-xml" | "audio" | "canvas" | "clippath" | "datalist" | "defs"
        | "desc" | "iframe" | "marker" | "mask" | "metadata" | "meter" | "mphantom" | "noembed"
        | "noframes" | "noscript" | "object" | "pattern" | "progress" | "rp" | "script" | "style"
        | "symbol" | "template" | "title" | "video")
}

struct VisibleTreeBuilder<'a> {
    allowed_text: Option<&'a HashSet<String>>,
    parsed: ParsedHtml,
    base_url: Option<Url>,
    sheet: Stylesheet,
    variables: VariableStore,
    line_counter: LineCounter,
}

/// A node's parent in the output tree, and the state that it inherits.
#[derive(Clone)]
struct ParentContext {
    id: NodeId,
    depth: usize,
    /// Every state that a browser might compute. There is at least one.
    states: Rc<[InheritedState]>,
}

impl ParentContext {
    /// Whether wrappers are omitted, to reserve the remaining depth for paragraphs and links.
    fn is_deep(&self) -> bool {
        self.depth >= MAX_DEPTH / 2
    }
}

/// Returns `Ok` if all `results` are, the first reason if none is, and otherwise
/// [`REASON_UNCERTAIN`].
fn combine_results<T>(results: Vec<VisibilityResult<T>>) -> VisibilityResult<Vec<T>> {
    let are_all_hidden = results.iter().all(|check_result| check_result.is_err());
    let result: VisibilityResult<Vec<T>> = results.into_iter().collect();
    result.map_err(|reason| if are_all_hidden { reason } else { REASON_UNCERTAIN })
}

fn starts_line(node: &NodeRef) -> bool {
    let is_heading = |name: &str| matches!(name.as_bytes(), [b'h', b'1'..=b'6']);
    node.node_name()
        .is_some_and(|name| matches!(&*name, "br" | "div" | "p" | "tr") || is_heading(&name))
}

impl VisibleTreeBuilder<'_> {
    fn resolve_url(&self, reference: &str) -> Option<Url> {
        Url::options().base_url(self.base_url.as_ref()).parse(reference).ok()
    }

    /// Adds `node`, and returns the context for its children, or `None` if they are skipped.
    fn visit_node(&mut self, node: &NodeRef, parent: ParentContext) -> Option<ParentContext> {
        if node.is_document() {
            return Some(parent);
        }
        let previous_sibling = node.prev_sibling();
        if starts_line(node) || previous_sibling.as_ref().is_some_and(starts_line) {
            self.line_counter.break_line(if node.has_name("p") { 1.0 } else { 0.0 });
        }
        let is_block =
            |node: &NodeRef| node.node_name().is_some_and(|name| is_block_wrapper(&name));
        if parent.is_deep() && (is_block(node) || previous_sibling.as_ref().is_some_and(is_block)) {
            self.parsed
                .tree
                .push_element(parent.id, Element { tag: "div".into(), ..Element::default() });
        }
        let name = node.query(|data| match &data.data {
            NodeData::Text { contents } => {
                let has_line_break = [previous_sibling, node.next_sibling()]
                    .iter()
                    .flatten()
                    .any(|sibling| sibling.has_name("br"));
                self.add_text(contents, &parent, has_line_break);
                None
            }
            NodeData::Comment { contents } => {
                self.record_hidden_text(contents, "comment");
                None
            }
            NodeData::Element(element) => Some(element.name.local.to_lowercase()),
            _ => None,
        });
        self.add_element(node, name.flatten()?, parent)
    }

    fn add_text(&mut self, text: &str, parent: &ParentContext, has_line_break: bool) {
        let mut check_result = Ok(Vec::new());
        if !text.trim().is_empty() {
            let first_state = &parent.states[0];
            self.line_counter.add_text(text, first_state.units.em, &first_state.geometry);
            let may_wrap = has_line_break || text.trim().len() > MAX_LINE_CHARS;
            check_result = combine_results(
                parent
                    .states
                    .iter()
                    .map(|state| state.check_text(&self.line_counter, may_wrap))
                    .collect(),
            );
            if self.allowed_text.is_some_and(|allowed| !allowed.contains(text.trim())) {
                check_result = check_result.and(Err(REASON_UNCERTAIN));
            }
            self.parsed.visible_text.extend(check_result.is_ok().then(|| text.trim().to_owned()));
        }
        match check_result {
            Ok(_) => self.parsed.tree.push_text(parent.id, text.into()),
            Err(reason) => self.record_hidden_text(text, reason),
        }
    }

    /// Returns the states inside the element `node`, or why all of it is withheld.
    fn compute_states(
        &mut self,
        node: &NodeRef,
        tag: &str,
        outer_states: &[InheritedState],
    ) -> VisibilityResult<Rc<[InheritedState]>> {
        find_markup_hidden_reason(node, tag).map_or(Ok(()), Err)?;
        let cascade = StyleCascade::new(
            &self.sheet,
            node,
            tag,
            &presentational_hints::get_presentational_hints(node, tag),
        );
        let mut results = Vec::new();
        for outer in outer_states {
            for (declared, variables) in cascade
                .compute_styles(&mut self.variables, outer.variable_scope)
                .ok_or(REASON_UNCERTAIN)?
            {
                let mut state = *outer;
                state.variable_scope = variables;
                let check_result = state.apply_style(&declared, tag, &self.line_counter);
                if !results.contains(&check_result) {
                    results.push(check_result);
                }
            }
            if results.len() > MAX_INHERITED_STATES {
                return Err(REASON_UNCERTAIN);
            }
        }
        combine_results(results).map(Rc::from)
    }

    fn add_element(
        &mut self,
        node: &NodeRef,
        tag: String,
        parent: ParentContext,
    ) -> Option<ParentContext> {
        if matches!(tag.as_str(), "script" | "style" | "title" | "meta" | "link" | "rp") {
            return None;
        }
        let states = match self.compute_states(node, &tag, &parent.states) {
            Ok(states) => states,
            Err(reason) => {
                self.record_hidden_text(&collect_descendant_text(node), reason);
                if matches!(tag.as_str(), "td" | "th")
                    && reason != "display"
                    && reason != "attribute"
                {
                    self.push_element(node, tag, parent.id);
                }
                return None;
            }
        };
        if matches!(tag.as_str(), "html" | "head" | "body") || parent.is_deep() && is_wrapper(&tag)
        {
            return Some(ParentContext { states, ..parent });
        }
        let displayed_value = get_displayed_value(node, &tag);
        let element = ParentContext {
            id: self.push_element(node, tag, parent.id),
            depth: parent.depth + 1,
            states,
        };
        let Some(displayed_value) = displayed_value else { return Some(element) };
        self.add_text(&displayed_value, &element, false);
        None
    }

    fn push_element(&mut self, node: &NodeRef, tag: String, parent: NodeId) -> NodeId {
        let attribute = |attribute: html5ever::Attribute| {
            let value = match &*attribute.name.local {
                "href" | "src" => self.resolve_url(&attribute.value)?.into(),
                name if RETAINED_ATTRIBUTES.contains(&name) => attribute.value.to_string(),
                _ => return None,
            };
            Some((attribute.name.local.to_string(), value))
        };
        let attributes = node.attrs().into_iter().filter_map(attribute).collect();
        self.parsed.tree.push_element(parent, Element { tag, attributes, layout: None })
    }

    fn record_hidden_text(&mut self, text: &str, reason: &str) {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if !text.is_empty() {
            self.parsed.hidden_texts.push(HiddenText { text, reason: reason.into(), rect: None });
        }
    }
}

fn find_markup_hidden_reason(node: &NodeRef, tag: &str) -> Option<&'static str> {
    let is_closed = tag == "dialog" && !node.has_attr("open") || node.has_attr("popover");
    let is_shadow_root =
        |child: NodeRef| child.has_name("template") && child.has_attr("shadowrootmode");
    if is_never_rendered(tag) {
        Some("unrendered")
    } else if node.children_it(false).any(is_shadow_root) {
        // The shadow tree decides which children are rendered.
        Some(REASON_UNCERTAIN)
    } else {
        (is_closed || node.has_attr("hidden")).then_some("attribute")
    }
}

/// Returns the text that a form control displays in place of its children.
fn get_displayed_value(node: &NodeRef, tag: &str) -> Option<String> {
    let text = match tag {
        "input" => match node.attr_or("type", "").to_ascii_lowercase().as_str() {
            "hidden" | "password" | "checkbox" | "radio" | "file" | "image" | "range" | "color" => {
                None
            }
            _ => node.attr("value").filter(|value| !value.is_empty()).or(node.attr("placeholder")),
        },
        "select" => {
            let options = || node.descendants_it().filter(|option| option.has_name("option"));
            let selected_option =
                options().find(|option| option.has_attr("selected")).or(options().next());
            selected_option
                .map(|option| option.attr("label").unwrap_or_else(|| option.immediate_text()))
        }
        _ => return None,
    };
    Some(text.map(String::from).unwrap_or_default())
}

/// Returns the text under `node`, including template content but not scripts or styles.
fn collect_descendant_text(node: &NodeRef) -> String {
    let content = node.element_ref().and_then(|element| element.template_contents);
    let root = content.and_then(|id| node.tree.get(&id)).unwrap_or(*node);
    let is_code = |parent: NodeRef| parent.has_name("script") || parent.has_name("style");
    // The XML parser leaves a template's children in place.
    let root = if node.first_child().is_some() { *node } else { root };
    let texts =
        root.descendants_it().filter(|node| node.is_text() && !node.parent().is_some_and(is_code));
    texts.map(|node| node.text().to_string()).collect()
}
