//! Writes data tables as GFM tables. Layout tables are written as ordinary blocks.

use super::{MarkdownWriter, WriteContext};
use crate::extract::tree_view::TreeView;
use crate::model::tree::NodeId;

/// A merged cell of at most this size is repeated in each grid slot that it covers.
const MAX_REPEATED_BYTES: usize = 200;
/// Spans are ignored if they multiply the number of cells by more than this factor.
const MAX_SPAN_GROWTH: usize = 8;

struct TableRow {
    cells: Vec<NodeId>,
    /// The enclosing `thead` or `tbody`, at whose end row spans stop.
    row_group: NodeId,
}

/// Each slot holds an index into the table's cells, in row-major order.
type TableGrid = Vec<Vec<Option<usize>>>;

pub fn is_data_table(view: TreeView, id: NodeId) -> bool {
    match (view.tag(id), view.role(id)) {
        (_, "presentation" | "none") => return false,
        ("table", _) | (_, "table" | "grid") => {}
        _ => return false,
    }
    let (mut rows, mut other_nodes) = (Vec::new(), Vec::new());
    collect_rows(view, id, &mut rows, &mut other_nodes);
    let cells = || rows.iter().flat_map(|row| row.cells.iter().copied());
    let has_headers = cells().any(|cell| is_header(view, cell));
    let has_text = |&&cell: &&NodeId| view.printing_chars(cell).next().is_some();
    let multi_column_row_count =
        rows.iter().filter(|row| row.cells.iter().filter(has_text).count() > 1).count();
    let is_layout_cell = |cell| {
        let is_section = |id| {
            matches!(view.tag(id), "pre" | "blockquote") || view.get_heading_level(id).is_some()
        };
        view.descendants(cell).any(|id| view.tag(id) == "table" || !has_headers && is_section(id))
            || view.printing_chars(cell).nth(if has_headers { 3000 } else { 600 }).is_some()
    };
    let is_tabular = if has_headers {
        rows.len() > 1 || multi_column_row_count > 0
    } else {
        multi_column_row_count > 1
    };
    is_tabular && !cells().any(is_layout_cell)
}

fn is_header(view: TreeView, cell: NodeId) -> bool {
    view.tag(cell) == "th" || view.role(cell) == "columnheader"
}

/// Collects the rows under `row_group` into `rows`, and others, such as a caption, into
/// `other_nodes`.
fn collect_rows(
    view: TreeView,
    row_group: NodeId,
    rows: &mut Vec<TableRow>,
    other_nodes: &mut Vec<NodeId>,
) {
    let has_one_child = view.child_elements(row_group).nth(1).is_none();
    for &id in view.children(row_group) {
        if view.tag(id) == "tr" || view.role(id) == "row" {
            let mut cells = Vec::new();
            collect_cells(view, id, &mut cells);
            let is_wrapped = view.tag(id) != "tr" && has_one_child;
            rows.push(TableRow { cells, row_group: if is_wrapped { 0 } else { row_group } });
        } else if matches!(view.tag(id), "thead" | "tbody" | "tfoot" | "form")
            || view.tag(id) != "caption"
                && view.descendants(id).take(8).any(|id| view.role(id) == "row")
        {
            collect_rows(view, id, rows, other_nodes);
        } else {
            other_nodes.push(id);
        }
    }
}

fn collect_cells(view: TreeView, row: NodeId, cells: &mut Vec<NodeId>) {
    let has_role = |id| matches!(view.role(id), "cell" | "gridcell" | "columnheader" | "rowheader");
    for &id in view.children(row) {
        if matches!(view.tag(id), "td" | "th") || has_role(id) {
            cells.push(id);
        } else if view.child_elements(id).any(has_role) {
            collect_cells(view, id, cells);
        } else if view.printing_chars(id).next().is_some() {
            cells.push(id);
        }
    }
}

/// Assigns cells to grid slots as a browser does. Returns `None` if spans exceed `MAX_SPAN_GROWTH`.
fn build_grid(view: TreeView, rows: &[TableRow], cell_count: usize) -> Option<TableGrid> {
    let mut remaining_slots = cell_count * MAX_SPAN_GROWTH + 64;
    let max_row_length = rows.iter().map(|row| row.cells.len()).max()?;
    let mut grid: TableGrid = vec![Vec::new(); rows.len()];
    let mut cell_index = 0;
    for (y, row) in rows.iter().enumerate() {
        let mut x = 0;
        for &cell in &row.cells {
            x += grid[y].iter().skip(x).take_while(|slot| slot.is_some()).count();
            let span = |name| {
                view.parse_integer_attribute(cell, name).and_then(|span| usize::try_from(span).ok())
            };
            // Pages use `colspan="100"` to span the full width.
            let width = span("colspan").unwrap_or(1).clamp(1, max_row_length.max(24));
            let height =
                span("rowspan").map_or(1, |span| if span == 0 { usize::MAX } else { span });
            let spanned_rows = rows[y..]
                .iter()
                .take(height)
                .take_while(|other_row| other_row.row_group == row.row_group);
            for (slots, _) in grid[y..].iter_mut().zip(spanned_rows) {
                remaining_slots =
                    remaining_slots.checked_sub(width + x.saturating_sub(slots.len()))?;
                slots.resize(slots.len().max(x + width), None);
                slots[x..x + width].iter_mut().for_each(|slot| *slot = slot.or(Some(cell_index)));
            }
            cell_index += 1;
        }
    }
    Some(grid)
}

fn build_grid_without_spans(rows: &[TableRow]) -> TableGrid {
    let mut indices = 0..;
    rows.iter().map(|row| indices.by_ref().take(row.cells.len()).map(Some).collect()).collect()
}

/// Counts the leading rows that are column headers.
fn count_header_rows(view: TreeView, rows: &[TableRow]) -> usize {
    let is_blank = |cell| view.printing_chars(cell).next().is_none();
    let is_bold = |cell| {
        let bold = view.descendants(cell).find(|&id| matches!(view.tag(id), "b" | "strong"));
        bold.is_some_and(|bold| {
            view.printing_chars(bold).count() == view.printing_chars(cell).count()
        })
    };
    let all_cells_match = |row: &TableRow, predicate: &dyn Fn(NodeId) -> bool| {
        row.cells.iter().all(|&cell_id| predicate(cell_id) || is_blank(cell_id))
    };
    let is_header_row = |&(y, row): &(usize, &TableRow)| {
        view.tag(row.row_group) == "thead"
            || all_cells_match(row, &|cell_id| is_header(view, cell_id))
                && (y == 0 || row.cells.len() > 1)
    };
    match rows.iter().enumerate().take_while(is_header_row).count() {
        0 => usize::from(all_cells_match(&rows[0], &is_bold)),
        header_row_count if header_row_count == rows.len() => 1,
        header_row_count => header_row_count,
    }
}

impl MarkdownWriter<'_> {
    pub(super) fn write_table(&mut self, id: NodeId) {
        let view = self.view;
        let (mut rows, mut other_nodes) = (Vec::new(), Vec::new());
        collect_rows(view, id, &mut rows, &mut other_nodes);
        self.end_paragraph();
        for other_node in other_nodes {
            self.write_node(other_node);
        }
        self.end_paragraph();
        let cells = rows.iter().flat_map(|row| &row.cells);
        let cell_texts: Vec<String> = cells.map(|&cell| self.format_cell(cell)).collect();
        let grid = build_grid(view, &rows, cell_texts.len())
            .unwrap_or_else(|| build_grid_without_spans(&rows));
        self.write_block(format_table(&grid, &cell_texts, count_header_rows(view, &rows)));
    }

    fn format_cell(&mut self, id: NodeId) -> String {
        self.collect_inline_content(id, WriteContext::TableCell)
            .into_markdown("<br>", false)
            .replace('|', "\\|")
    }
}

fn format_table(grid: &TableGrid, cell_texts: &[String], header_row_count: usize) -> String {
    // A column is used if a non-empty cell starts in it. Others are spacers or span continuations.
    let mut is_used = vec![false; grid.iter().map(Vec::len).max().unwrap_or(0)];
    let mut is_written = vec![false; cell_texts.len()];
    for row in grid {
        for (x, &slot) in row.iter().enumerate() {
            let starts_cell = x == 0 || row[x - 1] != slot;
            is_used[x] |=
                starts_cell && slot.is_some_and(|cell_index| !cell_texts[cell_index].is_empty());
        }
    }
    let columns: Vec<usize> = (0..is_used.len()).filter(|&x| is_used[x]).collect();
    if columns.is_empty() {
        return String::new();
    }
    let (head, body) = grid.split_at(header_row_count);
    let mut column_names = vec![Vec::new(); columns.len()];
    for row in head {
        for (column_name, text) in
            column_names.iter_mut().zip(get_row_texts(row, &columns, cell_texts, &mut is_written))
        {
            column_name.extend(
                Some(text).filter(|text| !text.is_empty() && column_name.last() != Some(text)),
            );
        }
    }
    let column_names: Vec<String> =
        column_names.iter().map(|column_name| column_name.join(" / ")).collect();
    let mut output =
        format!("| {} |\n|{}", column_names.join(" | "), " --- |".repeat(columns.len()));
    // GFM parsers pad short rows, so they are padded here only within `MAX_SPAN_GROWTH`.
    let pads_rows = columns.len() * grid.len() <= cell_texts.len() * MAX_SPAN_GROWTH;
    for row in body {
        let mut cells = get_row_texts(row, &columns, cell_texts, &mut is_written);
        cells.resize(if pads_rows { columns.len() } else { cells.len() }, "");
        if cells.iter().any(|text| !text.is_empty()) {
            output.extend(["\n| ", &cells.join(" | "), " |"]);
        }
    }
    output
}

fn get_row_texts<'a>(
    row: &[Option<usize>],
    columns: &[usize],
    cell_texts: &'a [String],
    is_written: &mut [bool],
) -> Vec<&'a str> {
    // One cell across the whole table is a subheading, not a value for each column.
    let is_full_width = !row.is_empty() && columns.iter().all(|&x| row.get(x) == row.first());
    let text = |slot: &Option<usize>| {
        let cell_index = (*slot)?;
        let is_repeat = std::mem::replace(&mut is_written[cell_index], true);
        let text = cell_texts[cell_index].as_str();
        (!is_repeat || !is_full_width && text.len() <= MAX_REPEATED_BYTES).then_some(text)
    };
    columns.iter().map_while(|&x| row.get(x)).map(text).map(Option::unwrap_or_default).collect()
}
