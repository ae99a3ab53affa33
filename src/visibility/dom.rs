//! A snapshot as one list of nodes in reading order, including frames, in top-level coordinates.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::ops::Range;

use url::Url;

use super::snapshot::{DocumentSnapshot, Snapshot, StringIndex, get_string};
use super::style::ComputedStyle;
use crate::model::frame::PreparedFrame;
use crate::model::tree::Rect;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SnapshotNodeKind {
    Document,
    Element,
    /// A pseudo-element, named `before`, `first-letter` and so on.
    Pseudo,
    Text,
    Comment,
}

pub struct SnapshotNode {
    /// The top document is its own parent.
    pub parent: usize,
    /// The index of the first node after its subtree.
    pub subtree_end: usize,
    pub frame: usize,
    /// The CDP backend node ID.
    pub backend_node_id: i64,
    pub kind: SnapshotNodeKind,
    pub layouts: Range<usize>,
    in_closed_root: bool,
    name: StringIndex,
    value: StringIndex,
    attributes: Vec<StringIndex>,
}

pub struct LayoutBox {
    pub rect: Rect,
    pub text: StringIndex,
    pub text_boxes: Range<usize>,
    pub paint_order: u32,
    pub is_stacking_context: bool,
    style: usize,
}

/// The part of a layout box's text that is on one line.
pub struct TextBox {
    pub rect: Rect,
    pub utf16_range: Range<usize>,
}

pub struct SnapshotFrame {
    pub id: String,
    pub base_url: Option<Url>,
    /// The index of its document node, whose parent is the frame's owner element.
    pub root: usize,
    pub viewport: Rect,
    /// The area that scrolling can bring into the viewport.
    pub content_rect: Rect,
    /// Its web font families. `None` if the frame was not prepared, and so has no markers.
    pub fonts: Option<Vec<String>>,
}

#[derive(Default)]
pub struct SnapshotDom {
    pub(super) nodes: Vec<SnapshotNode>,
    pub(super) layouts: Vec<LayoutBox>,
    pub(super) text_boxes: Vec<TextBox>,
    pub(super) frames: Vec<SnapshotFrame>,
    pub(super) title: String,
    /// The name of the attribute in which the injected script stores its markers.
    pub(super) marker_attribute: String,
    missing_images: HashSet<String>,
    style_properties: Vec<&'static str>,
    styles: Vec<ComputedStyle>,
    strings: Vec<String>,
}

/// A document whose nodes are being added.
struct PendingDocument {
    document: DocumentSnapshot,
    frame: usize,
    children: Vec<Vec<usize>>,
}

impl SnapshotDom {
    /// `prepared` lists the prepared frames with their web fonts, and `missing_images` the URLs of
    /// the images that did not load. Returns `None` if `snapshot` is malformed.
    pub fn new(
        snapshot: Snapshot,
        style_properties: &[&'static str],
        marker_attribute: &str,
        prepared: &[(String, PreparedFrame)],
        missing_images: HashSet<String>,
    ) -> Option<Self> {
        snapshot.is_well_formed().then_some(())?;
        let title = get_string(&snapshot.strings, snapshot.documents[0].title).to_owned();
        let mut dom = Self {
            title,
            marker_attribute: marker_attribute.into(),
            style_properties: style_properties.into(),
            missing_images,
            strings: snapshot.strings,
            ..Self::default()
        };
        let mut remaining_documents: Vec<_> = snapshot.documents.into_iter().map(Some).collect();
        let mut sources = vec![dom.add_frame(remaining_documents[0].take()?, prepared)];
        let mut styles = HashMap::new();
        let mut stack = vec![(0, 0, 0)];
        while let Some((frame, row, parent)) = stack.pop() {
            let (source, node) = (&mut sources[frame], dom.nodes.len());
            if dom.add_node(source, row, parent, &mut styles).is_none() {
                continue;
            }
            stack.extend(source.children[row].iter().rev().map(|&child| (frame, child, node)));
            let content_document = source.document.nodes.content_document_index.get(row);
            if let Some(document) = content_document
                .and_then(|index| remaining_documents.get_mut(usize::try_from(index).ok()?)?.take())
            {
                stack.push((sources.len(), 0, node));
                sources.push(dom.add_frame(document, prepared));
            }
        }
        for node in (1..dom.nodes.len()).rev() {
            let SnapshotNode { parent, subtree_end, .. } = dom.nodes[node];
            dom.nodes[parent].subtree_end = dom.nodes[parent].subtree_end.max(subtree_end);
        }
        (dom.nodes.first()?.kind == SnapshotNodeKind::Document).then_some(dom)
    }

    /// Adds a frame for `document`, whose owner element is the last node added.
    fn add_frame(
        &mut self,
        document: DocumentSnapshot,
        prepared: &[(String, PreparedFrame)],
    ) -> PendingDocument {
        let owner = self.nodes.len().checked_sub(1).and_then(|owner| self.get_box(owner));
        let (x, y) = owner.map_or((0.0, 0.0), |(owner_box, style)| {
            (owner_box.rect.x + style.border_widths[3], owner_box.rect.y + style.border_widths[0])
        });
        let [_, _, width, height] = document.layout.bounds.first().copied().unwrap_or_default();
        let (left, top) = (x - document.scroll_offset_x, y - document.scroll_offset_y);
        let id = self.get_string(document.frame_id).to_owned();
        self.frames.push(SnapshotFrame {
            base_url: Url::parse(self.get_string(document.base_url)).ok(),
            root: self.nodes.len(),
            viewport: Rect::new(x, y, width, height),
            content_rect: Rect::new(
                left,
                top,
                document.content_width.max(width),
                document.content_height.max(height),
            ),
            fonts: prepared
                .iter()
                .find(|(frame, _)| *frame == id)
                .map(|(_, prepared_frame)| prepared_frame.fonts.clone()),
            id,
        });

        let nodes = &document.nodes;
        let mut children = vec![Vec::new(); nodes.parent_index.len()];
        for (row, &parent) in nodes.parent_index.iter().enumerate() {
            if let Some(parent) = usize::try_from(parent).ok().filter(|&parent| parent < row) {
                children[parent].push(row);
            }
        }
        let sort_key =
            |&row: &usize| match nodes.pseudo_type.get(row).map(|name| self.get_string(name)) {
                Some("marker") => 0,
                Some("first-letter") => 1,
                Some("before") => 2,
                None => 3,
                Some(_) => 4,
            };
        children.iter_mut().for_each(|siblings| siblings.sort_by_key(sort_key));
        PendingDocument { document, frame: self.frames.len() - 1, children }
    }

    fn add_node(
        &mut self,
        source: &mut PendingDocument,
        row: usize,
        parent: usize,
        styles: &mut HashMap<Vec<StringIndex>, usize>,
    ) -> Option<()> {
        let DocumentSnapshot { nodes, layout, text_boxes: boxes, .. } = &mut source.document;
        let pseudo = nodes.pseudo_type.get(row);
        let kind = match nodes.node_type[row] {
            9 if row == 0 => SnapshotNodeKind::Document,
            _ if row == 0 => return None,
            1 if pseudo.is_some() => SnapshotNodeKind::Pseudo,
            1 => SnapshotNodeKind::Element,
            3 | 4 => SnapshotNodeKind::Text,
            8 => SnapshotNodeKind::Comment,
            _ => return None,
        };
        let origin = self.frames[source.frame].content_rect;
        let to_page_rect =
            |[x, y, width, height]: [f32; 4]| Rect::new(x + origin.x, y + origin.y, width, height);
        let first_layout = self.layouts.len();
        for layout_row in find_rows(&layout.node_index, row) {
            let style = *styles
                .entry(mem::take(&mut layout.styles[layout_row]))
                .or_insert_with_key(|names| {
                    let values: Vec<_> = self
                        .style_properties
                        .iter()
                        .zip(names)
                        .map(|(&property, &name)| (property, get_string(&self.strings, name)))
                        .collect();
                    self.styles.push(ComputedStyle::new(&values, &self.missing_images));
                    self.styles.len() - 1
                });
            let start = self.text_boxes.len();
            self.text_boxes.extend(find_rows(&boxes.layout_index, layout_row).map(|line| {
                TextBox {
                    rect: to_page_rect(boxes.bounds[line]),
                    utf16_range: boxes.start[line]
                        ..boxes.start[line].saturating_add(boxes.length[line]),
                }
            }));
            let (paint_order, is_stacking_context) =
                (layout.paint_orders[layout_row], layout.stacking_contexts.contains(layout_row));
            let (rect, text, text_box_range) = (
                to_page_rect(layout.bounds[layout_row]),
                layout.text[layout_row],
                start..self.text_boxes.len(),
            );
            self.layouts.push(LayoutBox {
                rect,
                text,
                text_boxes: text_box_range,
                paint_order,
                is_stacking_context,
                style,
            });
        }
        self.nodes.push(SnapshotNode {
            parent,
            subtree_end: self.nodes.len() + 1,
            frame: source.frame,
            backend_node_id: nodes.backend_node_id[row],
            kind,
            layouts: first_layout..self.layouts.len(),
            in_closed_root: nodes
                .shadow_root_type
                .get(row)
                .is_some_and(|mode| self.get_string(mode) == "closed"),
            name: pseudo.unwrap_or(nodes.node_name[row]),
            value: nodes.node_value[row],
            attributes: mem::take(&mut nodes.attributes[row]),
        });
        Some(())
    }

    /// Whether `content-visibility: auto` defers any content until it is near the viewport.
    pub fn has_lazy_content(&self) -> bool {
        self.styles.iter().any(|style| style.is_lazily_rendered)
    }

    /// Whether there are closed shadow roots or unprepared frames, whose stylesheets no script
    /// read.
    pub fn has_unread_styles(&self) -> bool {
        self.nodes.iter().any(|node| node.in_closed_root)
            || self.frames.iter().any(|frame| frame.fonts.is_none())
    }

    /// Returns the frame ID and backend node ID of each element that needs preparation but is in a
    /// closed shadow root, where no script can find it.
    pub fn iter_closed_root_controls(&self) -> impl Iterator<Item = (&str, i64)> {
        let is_closed_root_control = |&node: &usize| {
            self.nodes[node].in_closed_root
                && self.has_tag(node, &["input", "textarea", "select", "details"])
        };
        (0..self.nodes.len()).filter(is_closed_root_control).map(|node| {
            (self.frames[self.nodes[node].frame].id.as_str(), self.nodes[node].backend_node_id)
        })
    }

    /// Whether anything could keep animating while the page's scripts are paused.
    pub fn may_animate(&self) -> bool {
        let is_gif = |source: &String| source.contains(".gif") || source.contains("data:image/gif");
        (0..self.nodes.len())
            .any(|node| self.has_tag(node, &["canvas"]) && self.get_box(node).is_some())
            || self.strings.iter().any(is_gif)
    }

    pub(super) fn get_string(&self, name: StringIndex) -> &str {
        get_string(&self.strings, name)
    }

    /// Returns the name of `node`, in unspecified letter case.
    pub(super) fn get_name(&self, node: usize) -> &str {
        self.get_string(self.nodes[node].name)
    }

    pub(super) fn has_tag(&self, node: usize, tags: &[&str]) -> bool {
        let name = self.get_name(node);
        self.nodes[node].kind == SnapshotNodeKind::Element
            && tags.iter().any(|tag| name.eq_ignore_ascii_case(tag))
    }

    pub(super) fn get_value(&self, node: usize) -> &str {
        self.get_string(self.nodes[node].value)
    }

    pub(super) fn iter_attributes(&self, node: usize) -> impl Iterator<Item = (&str, &str)> {
        self.nodes[node]
            .attributes
            .as_chunks()
            .0
            .iter()
            .map(|&[name, value]| (self.get_string(name), self.get_string(value)))
    }

    pub(super) fn get_attribute(&self, node: usize, name: &str) -> Option<&str> {
        self.iter_attributes(node).find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub(super) fn has_marker(&self, node: usize, marker: &str) -> bool {
        self.get_attribute(node, &self.marker_attribute)
            .is_some_and(|markers| markers.split(' ').any(|candidate| candidate == marker))
    }

    pub(super) fn get_style(&self, layout: &LayoutBox) -> &ComputedStyle {
        &self.styles[layout.style]
    }

    /// Returns the principal box of `node`, if it is an element or pseudo-element.
    pub(super) fn get_box(&self, node: usize) -> Option<(&LayoutBox, &ComputedStyle)> {
        let SnapshotNode { kind, layouts, .. } = &self.nodes[node];
        let layout = self.layouts[layouts.clone()]
            .first()
            .filter(|_| matches!(kind, SnapshotNodeKind::Element | SnapshotNodeKind::Pseudo))?;
        Some((layout, self.get_style(layout)))
    }

    pub(super) fn contains(&self, ancestor: usize, descendant: usize) -> bool {
        (ancestor..self.nodes[ancestor].subtree_end).contains(&descendant)
    }

    pub(super) fn children(&self, node: usize) -> impl Iterator<Item = usize> {
        let filter_descendant =
            move |child: usize| Some(child).filter(|&child| child < self.nodes[node].subtree_end);
        std::iter::successors(filter_descendant(node + 1), move |&child| {
            filter_descendant(self.nodes[child].subtree_end)
        })
    }
}

/// Returns the range of rows in the sorted `column` that equal `value`.
fn find_rows(column: &[usize], value: usize) -> Range<usize> {
    let start = column.partition_point(|&other| other < value);
    start..start + column[start..].iter().take_while(|&&other| other == value).count()
}
