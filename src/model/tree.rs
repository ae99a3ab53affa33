//! The visible content of a page as a tree, which is the only input to extraction.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Deeper elements are flattened into their ancestor, so recursive traversal cannot overflow the
/// stack, here or in any crate that receives the tree.
pub const MAX_DEPTH: usize = 200;

/// The reason of withheld text whose visibility check did not finish.
pub const UNCHECKED_REASON: &str = "unjudged";

/// An index into [`Tree::nodes`].
pub type NodeId = usize;

/// Shadow roots are flattened, a frame's content is inside its `iframe` element, and generated
/// content and form values are text nodes. Elements without visible content are omitted, except
/// table cells, which keep their position.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tree {
    nodes: Vec<Node>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Node {
    pub parent: Option<NodeId>,
    pub children: Vec<NodeId>,
    pub kind: NodeKind,
    depth: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum NodeKind {
    Element(Element),
    /// Text as in the DOM: whitespace is not yet collapsed.
    Text(String),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Element {
    /// The tag name, in lower case.
    pub tag: String,
    /// Only those in [`RETAINED_ATTRIBUTES`]. They are invisible to users: they may guide
    /// extraction, but none may be copied into output for a model, except link and image URLs,
    /// which are absolute.
    pub attributes: Vec<(String, String)>,
    /// `None` if no browser laid out the element.
    pub layout: Option<ElementLayout>,
}

/// The attributes that an [`Element`] keeps.
pub const RETAINED_ATTRIBUTES: &[&str] = &[
    "class",
    "id",
    "role",
    "itemprop",
    "itemtype",
    "href",
    "src",
    "colspan",
    "rowspan",
    "start",
    "reversed",
    "value",
    "type",
    "checked",
    "lang",
    "data-lang",
    "data-language",
    "display",
    "aria-level",
];

/// The layout that the browser computed for an element.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct ElementLayout {
    /// In CSS pixels from the top left corner of the element's own document.
    pub rect: Rect,
    pub flow: DisplayType,
    pub font_size: f32,
    /// Whether line breaks and runs of spaces are preserved.
    pub preformatted: bool,
    /// Whether it is fixed to the viewport, as banners and dialogs are.
    pub fixed: bool,
    /// Whether it is generated content, such as `::before`.
    pub generated: bool,
}

/// How an element participates in the surrounding text flow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DisplayType {
    #[default]
    Inline,
    /// An atomic inline box, such as `inline-block` or `inline-flex`.
    InlineBox,
    /// Any other box, including the items of a flex row: compare rectangles to detect those.
    Block,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Rect {
    pub x: f32,
    pub y: f32,
    pub width: f32,
    pub height: f32,
}

/// Text in a document that is invisible to users. It is scanned, and never shown to a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HiddenText {
    pub text: String,
    /// An identifier defined by fumehood, such as `opacity` or `covered`.
    pub reason: String,
    /// Its rectangle in a full-page screenshot, if it has a layout.
    pub rect: Option<Rect>,
}

/// The `hidden` member of a result.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct HiddenCount {
    pub runs: usize,
    pub chars: usize,
    pub reasons: BTreeMap<String, usize>,
}

impl HiddenCount {
    pub fn from_runs(hidden: &[HiddenText]) -> Self {
        let mut count = Self { runs: hidden.len(), ..Self::default() };
        for run in hidden {
            count.chars += run.text.chars().count();
            *count.reasons.entry(run.reason.clone()).or_default() += 1;
        }
        count
    }
}

impl Default for Tree {
    fn default() -> Self {
        let kind = NodeKind::Element(Element { tag: "body".into(), ..Element::default() });
        Self { nodes: vec![Node { parent: None, children: Vec::new(), kind, depth: 0 }] }
    }
}

impl Tree {
    /// The `body` element that holds everything else.
    pub const ROOT: NodeId = 0;

    /// Returns all nodes. Each parent precedes its children.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn element(&self, id: NodeId) -> Option<&Element> {
        match &self.nodes[id].kind {
            NodeKind::Element(element) => Some(element),
            NodeKind::Text(_) => None,
        }
    }

    /// Appends `element` to `parent`, and returns the node to which its children must be added.
    pub fn push_element(&mut self, parent: NodeId, element: Element) -> NodeId {
        if self.nodes[parent].depth >= MAX_DEPTH {
            self.push_text(parent, " ".into());
            return parent;
        }
        self.push_node(parent, NodeKind::Element(element))
    }

    pub fn push_text(&mut self, parent: NodeId, text: String) {
        self.push_node(parent, NodeKind::Text(text));
    }

    fn push_node(&mut self, parent: NodeId, kind: NodeKind) -> NodeId {
        let id = self.nodes.len();
        let depth = self.nodes[parent].depth + 1;
        self.nodes.push(Node { parent: Some(parent), children: Vec::new(), kind, depth });
        self.nodes[parent].children.push(id);
        id
    }
}

impl Element {
    /// Whether it is a row or cell, whose removal would shift the others.
    pub fn is_table_slot(&self) -> bool {
        let role = self.attribute("role").unwrap_or_default();
        matches!(self.tag.as_str(), "tr" | "td" | "th" | "mtd" | "mjx-mtd")
            || matches!(role, "cell" | "gridcell" | "columnheader" | "rowheader")
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

impl Rect {
    pub fn new(x: f32, y: f32, width: f32, height: f32) -> Self {
        Self { x, y, width, height }
    }

    pub fn right(&self) -> f32 {
        self.x + self.width
    }

    pub fn bottom(&self) -> f32 {
        self.y + self.height
    }

    pub fn area(&self) -> f32 {
        self.width * self.height
    }

    /// Returns the overlap with `other`, which has no area if they are disjoint.
    pub fn intersection(&self, other: &Rect) -> Rect {
        let (x, y) = (self.x.max(other.x), self.y.max(other.y));
        let width = (self.right().min(other.right()) - x).max(0.0);
        let height = (self.bottom().min(other.bottom()) - y).max(0.0);
        Rect { x, y, width, height }
    }

    /// Returns the smallest rectangle that contains `self` and `other`.
    pub fn union(&self, other: &Rect) -> Rect {
        let (x, y) = (self.x.min(other.x), self.y.min(other.y));
        Rect::new(x, y, self.right().max(other.right()) - x, self.bottom().max(other.bottom()) - y)
    }

    pub fn translate(&self, dx: f32, dy: f32) -> Rect {
        Rect { x: self.x + dx, y: self.y + dy, ..*self }
    }

    /// Expands every side by `margin`, or shrinks it if `margin` is negative.
    pub fn inflate(&self, margin: f32) -> Rect {
        let inflate_length = |length: f32| (length + 2.0 * margin).max(0.0);
        Rect::new(
            self.x - margin,
            self.y - margin,
            inflate_length(self.width),
            inflate_length(self.height),
        )
    }
}
