//! Read-only tree queries that all extraction modules share.

use url::Url;

use crate::model::tree::{DisplayType, ElementLayout, NodeId, NodeKind, Tree};

/// Longer URLs are omitted: a URL is not visible on the page, so it could hide an instruction.
const MAX_URL_BYTES: usize = 512;
/// Bounds the cost of `class`, which is scanned again for many of an element's descendants.
const MAX_CLASS_BYTES: usize = 400;

/// A tree in which unselected text and images are filtered out.
#[derive(Clone, Copy)]
pub struct TreeView<'a> {
    pub tree: &'a Tree,
    selection: Option<&'a [bool]>,
}

impl<'a> TreeView<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self { tree, selection: None }
    }

    /// `selection` holds, for each leaf node, whether it is included.
    pub fn with_selection(self, selection: &'a [bool]) -> Self {
        Self { selection: Some(selection), ..self }
    }

    pub fn is_selected(self, id: NodeId) -> bool {
        self.selection.is_none_or(|selection| selection[id])
    }

    /// Returns the tag name, or `""` for a text node.
    pub fn tag(self, id: NodeId) -> &'a str {
        self.tree.element(id).map_or("", |element| &element.tag)
    }

    pub fn attribute(self, id: NodeId, name: &str) -> Option<&'a str> {
        self.tree.element(id)?.attribute(name)
    }

    pub fn parse_integer_attribute(self, id: NodeId, name: &str) -> Option<i32> {
        self.attribute(id, name)?.trim().parse().ok()
    }

    pub fn role(self, id: NodeId) -> &'a str {
        self.attribute(id, "role").unwrap_or_default()
    }

    pub fn classes(self, id: NodeId) -> impl Iterator<Item = &'a str> {
        let classes = self.attribute(id, "class").unwrap_or_default();
        classes[..classes.floor_char_boundary(MAX_CLASS_BYTES)].split_ascii_whitespace()
    }

    pub fn has_class(self, id: NodeId, name: &str) -> bool {
        self.classes(id).any(|class| class == name)
    }

    pub fn layout(self, id: NodeId) -> Option<&'a ElementLayout> {
        self.tree.element(id)?.layout.as_ref()
    }

    pub fn parent(self, id: NodeId) -> Option<NodeId> {
        self.tree.nodes()[id].parent
    }

    pub fn children(self, id: NodeId) -> &'a [NodeId] {
        &self.tree.nodes()[id].children
    }

    pub fn child_elements(self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.children(id).iter().copied().filter(move |&child| self.tree.element(child).is_some())
    }

    /// Iterates over `id` and then its ancestors.
    pub fn ancestors(self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), move |&id| self.parent(id))
    }

    /// Iterates over `id` and then its descendants, in document order.
    pub fn descendants(self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let (mut root_id, mut stack) = (Some(id), Vec::<std::slice::Iter<NodeId>>::new());
        std::iter::from_fn(move || {
            let id = loop {
                match root_id.take().or_else(|| stack.last_mut()?.next().copied()) {
                    Some(id) => break id,
                    None => drop(stack.pop()?),
                }
            };
            stack.push(self.children(id).iter());
            Some(id)
        })
    }

    /// Returns the text of a selected text node, or `""` for any other node.
    pub fn text(self, id: NodeId) -> &'a str {
        match &self.tree.nodes()[id].kind {
            NodeKind::Text(text) if self.is_selected(id) => text,
            _ => "",
        }
    }

    pub fn chars(self, id: NodeId) -> impl Iterator<Item = char> {
        self.descendants(id).flat_map(move |id| self.text(id).chars())
    }

    /// Iterates over the characters under `id`, except white space and zero-width spaces.
    pub fn printing_chars(self, id: NodeId) -> impl Iterator<Item = char> {
        self.chars(id).filter(|&c| !c.is_whitespace() && c != '\u{200b}')
    }

    /// Returns the flow from the browser's layout or, without a layout, the default for the tag.
    pub fn get_flow(self, id: NodeId) -> DisplayType {
        let Some(element) = self.tree.element(id) else { return DisplayType::Inline };
        match (element.tag.as_str(), element.layout) {
            ("iframe" | "frame", _) => DisplayType::Block,
            ("text" | "img", _) => DisplayType::InlineBox,
            (_, Some(layout)) => layout.flow,
            ("button" | "input" | "select" | "textarea" | "svg", _) => DisplayType::InlineBox,
            (
                "address" | "article" | "aside" | "blockquote" | "body" | "caption" | "center"
                | "dd" | "details" | "dialog" | "dir" | "div" | "dl" | "dt" | "fieldset"
                | "figcaption" | "figure" | "footer" | "form" | "h1" | "h2" | "h3" | "h4" | "h5"
                | "h6" | "header" | "hgroup" | "hr" | "legend" | "li" | "listing" | "main" | "menu"
                | "nav" | "ol" | "option" | "p" | "plaintext" | "pre" | "search" | "section"
                | "summary" | "table" | "tbody" | "td" | "tfoot" | "th" | "thead" | "tr" | "ul"
                | "xmp",
                _,
            ) => DisplayType::Block,
            _ => DisplayType::Inline,
        }
    }

    pub fn get_heading_level(self, id: NodeId) -> Option<usize> {
        match self.tag(id).as_bytes() {
            [b'h', digit @ b'1'..=b'6'] => Some(usize::from(digit - b'0')),
            _ if self.role(id) == "heading" => {
                Some(self.parse_integer_attribute(id, "aria-level").unwrap_or(2).clamp(1, 6)
                    as usize)
            }
            _ => None,
        }
    }

    pub fn get_link_url(self, id: NodeId) -> Option<Url> {
        self.parse_url_attribute(id, "a", "href", &["http", "https", "mailto"])
    }

    pub fn get_image_url(self, id: NodeId) -> Option<Url> {
        self.parse_url_attribute(id, "img", "src", &["http", "https"])
    }

    fn parse_url_attribute(
        self,
        id: NodeId,
        tag: &str,
        attribute: &str,
        schemes: &[&str],
    ) -> Option<Url> {
        let raw_url = self.attribute(id, attribute).filter(|_| self.tag(id) == tag)?;
        let mut url = Url::parse(raw_url).ok().filter(|url| schemes.contains(&url.scheme()))?;
        if url.scheme() == "mailto" {
            // The query's `subject` and `body` are text that the page does not display.
            url.set_query(None);
        }
        // These setters fail only for URLs that cannot have credentials.
        let _ = (url.set_username(""), url.set_password(None));
        (url.as_str().len() <= MAX_URL_BYTES).then_some(url)
    }
}

/// Whether `c` is Chinese or Japanese; these scripts put no spaces between words.
pub fn is_unspaced_script(c: char) -> bool {
    matches!(c, '\u{2e80}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}'
        | '\u{ff00}'..='\u{ff9f}' | '\u{20000}'..='\u{323af}')
}
