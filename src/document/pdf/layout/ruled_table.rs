//! Detects tables whose cells are delimited by rules.

use std::collections::BTreeMap;

use hayro::kurbo::{Point, Rect};

use super::aligned_table::is_numeric;
use super::line::build_cell_text;
use super::segment::{self, LayoutSegment, RuledTable};
use crate::document::pdf::glyph::{compute_bounds, get_upright_transform};
use crate::document::pdf::protocol::LinkedText;
use crate::document::pdf::words::PdfWord;

/// Rules within this distance intersect or are identical.
const RULE_TOLERANCE_PT: f64 = 2.5;

/// A page with more rules, or a grid with more cells, is an illustration.
const MAX_RULES: usize = 1_500;
const MAX_CELLS: usize = 20_000;

/// Returns the ruled tables, and the `words` outside them. `rules` are rotated like text at
/// `angle`.
pub fn extract_ruled_tables(
    mut words: Vec<PdfWord>,
    rules: &[Rect],
    angle: i16,
) -> (Vec<RuledTable>, Vec<PdfWord>) {
    let get_center = |word: &PdfWord| match word.angle == angle {
        true => word.rect.center(),
        false => get_upright_transform(angle) * word.bbox.center(),
    };
    let mut tables = Vec::new();
    for component in find_connected_rules(rules) {
        let Some(lattice) = Lattice::new(&component) else { continue };
        let mut cells: BTreeMap<(usize, usize), Vec<PdfWord>> = BTreeMap::new();
        for word in words.iter().filter(|word| lattice.rect.contains(get_center(word))) {
            cells.entry(lattice.find_cell(get_center(word))).or_default().push(word.clone());
        }
        if let Some(rows) = build_rows(&cells) {
            let order = cells.values().flatten().map(|word| word.order).min().unwrap_or(0);
            tables.push(RuledTable { rows, rect: lattice.rect.inflate(0.0, -1.0), order });
            words.retain(|word| !lattice.rect.contains(get_center(word)));
        }
    }
    (tables, words)
}

fn transpose(rect: Rect) -> Rect {
    Rect::new(rect.y0, rect.x0, rect.y1, rect.x1)
}

/// Returns the horizontal `rules`, with collinear adjacent ones merged.
fn merge_horizontal_rules(rules: impl Iterator<Item = Rect>) -> Vec<Rect> {
    let mut rules: Vec<Rect> = rules.filter(|rule| rule.width() > rule.height()).collect();
    rules.sort_by(|a, b| a.center().y.total_cmp(&b.center().y));
    for collinear_rules in rules.chunk_by_mut(|a, b| b.center().y - a.center().y < 0.6) {
        collinear_rules.sort_by(|a, b| a.x0.total_cmp(&b.x0));
    }
    rules.dedup_by(|next, last| {
        let continues = (next.center().y - last.center().y).abs() < 1.0
            && (last.x0..last.x1 + RULE_TOLERANCE_PT).contains(&next.x0);
        if continues {
            last.x1 = last.x1.max(next.x1);
        }
        continues
    });
    rules.retain(|rule| rule.width() > 2.0 * RULE_TOLERANCE_PT);
    rules
}

/// Returns the connected components of `rules`, smallest first, so a frame follows its contents.
fn find_connected_rules(rules: &[Rect]) -> Vec<Vec<Rect>> {
    let mut unvisited = merge_horizontal_rules(rules.iter().copied());
    unvisited.extend(
        merge_horizontal_rules(rules.iter().copied().map(transpose)).into_iter().map(transpose),
    );
    let mut components = Vec::new();
    while unvisited.len() <= MAX_RULES
        && let Some(first) = unvisited.pop()
    {
        let (mut component, mut index) = (vec![first], 0);
        while let Some(search_rect) =
            component.get(index).map(|rule| rule.inflate(RULE_TOLERANCE_PT, RULE_TOLERANCE_PT))
        {
            component.extend(unvisited.extract_if(.., |rule| rule.overlaps(search_rect)));
            index += 1;
        }
        components.push(component);
    }
    components
        .sort_by_cached_key(|component| compute_bounds(component.iter().copied()).area() as u64);
    components
}

struct Lattice {
    rect: Rect,
    horizontal_rules: Vec<Rect>,
    /// Transposed, so that they are horizontal too.
    vertical_rules: Vec<Rect>,
    row_edges: Vec<f64>,
    column_edges: Vec<f64>,
}

impl Lattice {
    fn new(component: &[Rect]) -> Option<Self> {
        let rect = compute_bounds(component.iter().copied());
        let (horizontal_rules, vertical_rules): (Vec<Rect>, Vec<Rect>) =
            component.iter().partition(|rule| rule.width() > rule.height());
        let vertical_rules: Vec<Rect> = vertical_rules.into_iter().map(transpose).collect();
        let edges = |rules: &[Rect], rect: Rect| {
            let mut edges: Vec<f64> =
                rules.iter().map(|rule| rule.center().y).chain([rect.y0, rect.y1]).collect();
            edges.sort_by(f64::total_cmp);
            edges.dedup_by(|next, last| *next - *last < 1.5 * RULE_TOLERANCE_PT);
            edges
        };
        let (row_edges, column_edges) =
            (edges(&horizontal_rules, rect), edges(&vertical_rules, transpose(rect)));
        let is_valid_size = row_edges.len() > 2
            && column_edges.len() > 2
            && row_edges.len() * column_edges.len() <= MAX_CELLS;
        is_valid_size.then_some(Self {
            rect,
            horizontal_rules,
            vertical_rules,
            row_edges,
            column_edges,
        })
    }

    /// Returns the first row and column of the cell that contains `point`.
    fn find_cell(&self, point: Point) -> (usize, usize) {
        let find_start_index = |rules: &[Rect], edges: &[f64], x: f64, y: f64| {
            let above =
                rules.iter().filter(|rule| (rule.x0..rule.x1).contains(&x) && rule.center().y < y);
            let nearest = above.map(|rule| rule.center().y).fold(f64::MIN, f64::max);
            edges.partition_point(|&edge| edge <= nearest).saturating_sub(1)
        };
        (
            find_start_index(&self.horizontal_rules, &self.row_edges, point.x, point.y),
            find_start_index(&self.vertical_rules, &self.column_edges, point.y, point.x),
        )
    }
}

/// Returns the text of `cells` by row, or `None` if the rules form a chart or a page border.
fn build_rows(cells: &BTreeMap<(usize, usize), Vec<PdfWord>>) -> Option<Vec<Vec<LinkedText>>> {
    let mut columns: Vec<usize> = cells.keys().map(|&(_, column)| column).collect();
    columns.sort_unstable();
    columns.dedup();
    let mut ruled_rows: BTreeMap<usize, Vec<Vec<LayoutSegment>>> = BTreeMap::new();
    for (&(row, column), words) in cells {
        let row = ruled_rows.entry(row).or_insert_with(|| vec![Vec::new(); columns.len()]);
        row[columns.binary_search(&column).ok()?] = segment::build_segments(words);
    }
    let count_filled =
        |row: &Vec<Vec<LayoutSegment>>| row.iter().filter(|cell| !cell.is_empty()).count();
    let multi_cell_row_count = ruled_rows.values().filter(|row| count_filled(row) > 1).count();
    let has_full_header =
        ruled_rows.values().next().is_some_and(|row| count_filled(row) == columns.len());
    let is_frame = multi_cell_row_count < 2 && cells.values().any(|words| words.len() > 60);
    let is_dense = cells.len() * 3 >= ruled_rows.len() * columns.len();
    let is_table = ruled_rows.len() > 1
        && (multi_cell_row_count > 1 && is_dense || has_full_header && multi_cell_row_count > 0)
        && !is_frame;
    let rows = ruled_rows.into_values().flat_map(split_unruled_rows);
    is_table.then(|| rows.map(|row| row.into_iter().map(build_cell_text).collect()).collect())
}

/// Splits `row` into lines: many tables rule their columns and header, but not each numeric row.
fn split_unruled_rows(row: Vec<Vec<LayoutSegment>>) -> Vec<Vec<Vec<LayoutSegment>>> {
    let lines = segment::build_bands(row.concat());
    let is_record =
        |line: &&segment::Band| line.segments.len() > 1 && line.segments.iter().any(is_numeric);
    let record_count = lines.iter().filter(is_record).count();
    if record_count < 3 || record_count * 3 < lines.len() * 2 {
        return vec![row];
    }
    let extract_row = |line: &segment::Band| {
        let is_in_line = |segment: &LayoutSegment| {
            (line.rect.y0..line.rect.y1).contains(&segment.rect.center().y)
        };
        row.iter().map(|cell| cell.iter().copied().filter(is_in_line).collect()).collect()
    };
    lines.iter().map(extract_row).collect()
}
