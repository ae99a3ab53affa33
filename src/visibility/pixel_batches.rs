//! Groups text runs into batches that can be hidden for the same screenshot. Overlapping runs need
//! separate batches, or the pixels of one would be attributed to the other.

use std::collections::BTreeMap;

use super::text_run::get_line_core;
use crate::model::tree::Rect;

/// Where more runs overlap, the excess runs get no batch and are withheld.
const MAX_BATCHES: usize = 6;

/// Maps each run index to its batch. `words` yields a run's index and text, and a word's rectangle.
/// Overlapping copies of the same text are perceived as one, so they may share a batch.
pub fn assign_batches<'a>(
    words: impl Iterator<Item = (usize, &'a str, Rect)>,
) -> BTreeMap<usize, usize> {
    let mut runs = BTreeMap::<usize, (&str, Rect, Vec<Rect>)>::new();
    for (run_index, text, rect) in words {
        let rect = get_line_core(&rect, false);
        let (_, bounds, rects) = runs.entry(run_index).or_insert((text.trim(), rect, Vec::new()));
        *bounds = bounds.union(&rect);
        rects.push(rect);
    }
    let intersects = |a: &Rect, b: &Rect| a.intersection(b).area() > 0.0;
    let mut batches = BTreeMap::new();
    for (&run_index, (text, bounds, rects)) in &runs {
        let mut is_used = [false; MAX_BATCHES];
        for (other, (other_text, other_bounds, other_rects)) in runs.range(..run_index) {
            let overlaps = intersects(bounds, other_bounds)
                && text != other_text
                && rects.iter().any(|rect| other_rects.iter().any(|other| intersects(rect, other)));
            if let Some(&batch) = batches.get(other).filter(|_| overlaps) {
                is_used[batch] = true;
            }
        }
        batches.extend(is_used.iter().position(|is_used| !is_used).map(|batch| (run_index, batch)));
    }
    batches
}
