//! The result of `DOMSnapshot.captureSnapshot`: columnar tables that index one string table.

use serde::Deserialize;

/// An index into [`Snapshot::strings`], or a negative number for no string.
pub type StringIndex = i32;

#[derive(Debug, Default, Deserialize)]
pub struct Snapshot {
    pub(super) documents: Vec<DocumentSnapshot>,
    pub(super) strings: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DocumentSnapshot {
    pub title: StringIndex,
    #[serde(rename = "baseURL")]
    pub base_url: StringIndex,
    pub frame_id: StringIndex,
    pub nodes: NodeTreeSnapshot,
    pub layout: LayoutTreeSnapshot,
    pub text_boxes: TextBoxSnapshot,
    pub scroll_offset_x: f32,
    pub scroll_offset_y: f32,
    pub content_width: f32,
    pub content_height: f32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeTreeSnapshot {
    pub parent_index: Vec<i32>,
    pub node_type: Vec<u8>,
    pub node_name: Vec<StringIndex>,
    pub node_value: Vec<StringIndex>,
    pub backend_node_id: Vec<i64>,
    pub attributes: Vec<Vec<StringIndex>>,
    pub shadow_root_type: SparseColumn,
    pub content_document_index: SparseColumn,
    pub pseudo_type: SparseColumn,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LayoutTreeSnapshot {
    pub node_index: Vec<usize>,
    pub styles: Vec<Vec<StringIndex>>,
    pub bounds: Vec<[f32; 4]>,
    pub text: Vec<StringIndex>,
    pub paint_orders: Vec<u32>,
    pub stacking_contexts: SparseColumn,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TextBoxSnapshot {
    pub layout_index: Vec<usize>,
    pub bounds: Vec<[f32; 4]>,
    pub start: Vec<usize>,
    pub length: Vec<usize>,
}

/// A column with values for only some rows, sorted by row index.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct SparseColumn {
    index: Vec<usize>,
    value: Vec<i32>,
}

impl SparseColumn {
    pub fn contains(&self, row: usize) -> bool {
        self.index.binary_search(&row).is_ok()
    }

    pub fn get(&self, row: usize) -> Option<i32> {
        self.value.get(self.index.binary_search(&row).ok()?).copied()
    }
}

impl Snapshot {
    pub fn node_count(&self) -> usize {
        self.documents.iter().map(|document| document.nodes.parent_index.len()).sum()
    }

    /// Whether every column has one value per row of its table, so that indexing cannot panic.
    pub(super) fn is_well_formed(&self) -> bool {
        let has_complete_columns =
            |DocumentSnapshot { nodes, layout, text_boxes: boxes, .. }: &DocumentSnapshot| {
                let have_length = |row_count: usize, column_lengths: &[usize]| {
                    column_lengths.iter().all(|&length| length == row_count)
                };
                let (name_count, value_count) = (nodes.node_name.len(), nodes.node_value.len());
                let (type_count, id_count) = (nodes.node_type.len(), nodes.backend_node_id.len());
                let (text_count, order_count) = (layout.text.len(), layout.paint_orders.len());
                !nodes.parent_index.is_empty()
                    && have_length(
                        nodes.parent_index.len(),
                        &[name_count, value_count, type_count, id_count, nodes.attributes.len()],
                    )
                    && have_length(
                        layout.node_index.len(),
                        &[layout.styles.len(), layout.bounds.len(), text_count, order_count],
                    )
                    && have_length(
                        boxes.layout_index.len(),
                        &[boxes.bounds.len(), boxes.start.len(), boxes.length.len()],
                    )
            };
        !self.documents.is_empty() && self.documents.iter().all(has_complete_columns)
    }
}

pub fn get_string(strings: &[String], string_index: StringIndex) -> &str {
    usize::try_from(string_index)
        .ok()
        .and_then(|index| strings.get(index))
        .map_or("", String::as_str)
}
