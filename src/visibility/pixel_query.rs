//! Pixel checks and font checks that a snapshot needs from the browser, and their results.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Serialize;

use super::AnalyzedSnapshot;
use super::accumulator::VisibilityAccumulator;
use super::dom::SnapshotNodeKind;
use super::layout_context::VIEWPORT_CONTAINER;
use super::text_run::{
    TextFragment, TextRun, Visibility, count_letters, count_utf16_units, is_painted_char,
};
use crate::model::tree::Rect;

/// A heavier word is checked in parts. A wide (CJK) character weighs 3, any other 1.
const MAX_WORD_WEIGHT: usize = 14;

/// A text run whose visibility requires screenshots to determine.
#[derive(Debug, Clone, Serialize)]
pub struct PixelQuery {
    #[serde(skip)]
    pub frame: usize,
    /// The CDP backend ID of the text node, or of the element that renders the text.
    #[serde(skip)]
    pub backend_node_id: i64,
    /// The pseudo-element that renders the text, or an empty string.
    #[serde(rename = "part")]
    pub pseudo_element: String,
    pub words: Vec<QueryWord>,
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    pub is_vertical: bool,
    /// Whether the text is fixed to the viewport.
    #[serde(skip)]
    pub is_fixed: bool,
    /// Whether its appearance may depend on the scroll position.
    #[serde(skip)]
    pub is_scroll_driven: bool,
    #[serde(skip)]
    run_index: usize,
}

#[derive(Debug, Clone, Serialize)]
pub struct QueryWord {
    #[serde(flatten)]
    pub location: WordLocation,
    /// The number of letters and digits.
    #[serde(skip)]
    pub letter_count: usize,
    #[serde(skip)]
    fragment_index: usize,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum WordLocation {
    /// A range of UTF-16 code units in a text node.
    TextRange { start: usize, end: usize },
    /// A rectangle relative to the element's top left corner.
    ElementRect(Rect),
}

/// The visible words that use one web font.
#[derive(Debug)]
pub struct FontSample {
    pub frame: usize,
    pub face: String,
    pub families: String,
    pub words: BTreeSet<String>,
    run_indices: Vec<usize>,
}

impl AnalyzedSnapshot {
    /// Returns the CDP ID of `frame`, with its parent frame's index and its owner's backend node
    /// ID.
    pub fn get_frame_info(&self, frame: usize) -> (&str, Option<(usize, i64)>) {
        let frame = &self.dom.frames[frame];
        let owner = &self.dom.nodes[self.dom.nodes[frame.root].parent];
        (&frame.id, (frame.root > 0).then_some((owner.frame, owner.backend_node_id)))
    }

    /// Returns the IDs of the frames that are fixed to the viewport.
    pub fn list_fixed_frames(&self) -> Vec<String> {
        let fixed_frames = self.dom.frames.iter().skip(1).filter(|frame| {
            self.layout_contexts.get(frame.root).own_clip.container == VIEWPORT_CONTAINER
        });
        fixed_frames.map(|frame| frame.id.clone()).collect()
    }

    /// Splits uncertain fragments into words, and returns queries ordered by scroll container, then
    /// top to bottom. Skips text that `accumulator` already has as fully visible.
    pub fn collect_pixel_queries(
        &mut self,
        accumulator: &VisibilityAccumulator,
    ) -> Vec<PixelQuery> {
        let mut queries = Vec::new();
        for run_index in 0..self.runs.len() {
            let run = &mut self.runs[run_index];
            let is_uncertain =
                |fragment: &TextFragment| matches!(fragment.visibility, Visibility::Uncertain(_));
            if !run.fragments.iter().any(is_uncertain)
                || accumulator.is_fully_visible(self.dom.nodes[run.node].backend_node_id, &run.text)
            {
                continue;
            }
            if self.dom.nodes[run.node].kind != SnapshotNodeKind::Element {
                split_fragments(
                    run,
                    self.dom.get_style(&self.dom.layouts[run.layout]).text.is_vertical,
                    MAX_WORD_WEIGHT,
                    is_uncertain,
                );
            }
            queries.push(self.build_pixel_query(run_index));
        }
        let sort_key = |query: &PixelQuery| {
            let run = &self.runs[query.run_index];
            (
                self.layout_contexts.get(run.node).content_clip.container,
                query.words.first().map(|word| run.fragments[word.fragment_index].rect.y as i64),
            )
        };
        queries.retain(|query| !query.words.is_empty());
        queries.sort_by_key(sort_key);
        queries
    }

    fn build_pixel_query(&self, run_index: usize) -> PixelQuery {
        let (dom, run) = (&self.dom, &self.runs[run_index]);
        let node = &dom.nodes[run.node];
        let mut host_node = run.node;
        while dom.nodes[host_node].kind == SnapshotNodeKind::Pseudo {
            host_node = dom.nodes[host_node].parent;
        }
        let host_rect = dom.get_box(host_node).map(|(layout, _)| layout.rect).unwrap_or_default();
        let (mut byte_offset, mut utf16_offset) = (0, run.skipped_units);
        let mut to_utf16_offset = |target_offset: usize| {
            (utf16_offset, byte_offset) = (
                utf16_offset + count_utf16_units(&run.text[byte_offset..target_offset]),
                target_offset,
            );
            utf16_offset
        };
        let uncertain_fragments = run
            .fragments
            .iter()
            .enumerate()
            .filter(|(_, fragment)| matches!(fragment.visibility, Visibility::Uncertain(_)));
        let words = uncertain_fragments.map(|(fragment_index, fragment)| QueryWord {
            location: match node.kind {
                SnapshotNodeKind::Text => WordLocation::TextRange {
                    start: to_utf16_offset(fragment.byte_range.start),
                    end: to_utf16_offset(fragment.byte_range.end),
                },
                _ => WordLocation::ElementRect(fragment.rect.translate(-host_rect.x, -host_rect.y)),
            },
            letter_count: count_letters(run.get_fragment_text(fragment)),
            fragment_index,
        });
        let context = self.layout_contexts.get(run.node);
        let frame = &dom.frames[node.frame];
        PixelQuery {
            frame: node.frame,
            backend_node_id: dom.nodes[host_node].backend_node_id,
            pseudo_element: if node.kind == SnapshotNodeKind::Pseudo {
                dom.get_name(run.node).into()
            } else {
                String::new()
            },
            words: words.collect(),
            text: run.text.clone(),
            is_vertical: dom.get_style(&dom.layouts[run.layout]).text.is_vertical,
            is_fixed: context.content_clip.container == VIEWPORT_CONTAINER
                || frame.root > 0
                    && self.layout_contexts.get(frame.root).own_clip.container
                        == VIEWPORT_CONTAINER,
            is_scroll_driven: context.is_scroll_driven
                || context.content_clip.container == VIEWPORT_CONTAINER
                    && run
                        .fragments
                        .iter()
                        .any(|fragment| fragment.visibility == Visibility::Uncertain("covered")),
            run_index,
        }
    }

    pub fn record_legibility(&mut self, query: &PixelQuery, word_index: usize, is_legible: bool) {
        let visibility = &mut self.runs[query.run_index].fragments
            [query.words[word_index].fragment_index]
            .visibility;
        if let Visibility::Uncertain(reason) = *visibility {
            *visibility = if is_legible { Visibility::Visible } else { Visibility::Hidden(reason) };
        }
    }

    /// Returns the words to check in each web font, which may draw blank or different glyphs. Call
    /// this after all pixel queries are resolved.
    pub fn collect_font_samples(&self) -> Vec<FontSample> {
        let mut samples = BTreeMap::new();
        for (run_index, run) in self.runs.iter().enumerate() {
            let frame = self.dom.nodes[run.node].frame;
            let style = &self.dom.get_style(&self.dom.layouts[run.layout]).text;
            let loaded_fonts = self.dom.frames[frame].fonts.as_deref().unwrap_or_default();
            let is_loaded = |family: &str| {
                loaded_fonts.iter().any(|loaded_family| {
                    loaded_family.to_lowercase() == family.trim().trim_matches('"').to_lowercase()
                })
            };
            if loaded_fonts.is_empty() {
                continue;
            }
            let sample =
                samples.entry((frame, &style.face, &style.families)).or_insert_with(|| {
                    let (face, families) = (style.face.clone(), style.families.clone());
                    let uses_web_font = families.split(',').any(is_loaded)
                        || loaded_fonts
                            .iter()
                            .any(|loaded_family| loaded_family.contains([',', '\\']));
                    uses_web_font.then(|| FontSample {
                        frame,
                        face,
                        families,
                        words: BTreeSet::new(),
                        run_indices: Vec::new(),
                    })
                });
            let Some(sample) = sample else { continue };
            sample.run_indices.push(run_index);
            for fragment in
                run.fragments.iter().filter(|fragment| fragment.visibility == Visibility::Visible)
            {
                let new_words = run
                    .get_fragment_text(fragment)
                    .split_whitespace()
                    .filter(|word| !sample.words.contains(*word));
                sample.words.extend(new_words.map(String::from).collect::<Vec<_>>());
            }
        }
        samples.into_values().flatten().filter(|sample| !sample.words.is_empty()).collect()
    }

    pub fn withhold_words(
        &mut self,
        sample: &FontSample,
        words: &BTreeSet<String>,
        reason: &'static str,
    ) {
        for &run_index in sample.run_indices.iter().filter(|_| !words.is_empty()) {
            let run = &mut self.runs[run_index];
            split_fragments(run, false, usize::MAX, |fragment| {
                fragment.visibility == Visibility::Visible
            });
            for fragment in &mut run.fragments {
                if fragment.visibility == Visibility::Visible
                    && words.contains(&run.text[fragment.byte_range.clone()])
                {
                    fragment.visibility = Visibility::Hidden(reason);
                }
            }
        }
    }
}

/// Splits each fragment that matches `should_split` into words with proportional rectangles.
fn split_fragments(
    run: &mut TextRun,
    is_vertical: bool,
    max_weight: usize,
    should_split: impl Fn(&TextFragment) -> bool,
) {
    for fragment in std::mem::take(&mut run.fragments) {
        if !should_split(&fragment) {
            run.fragments.push(fragment);
            continue;
        }
        let (Rect { x, y, width, height }, start) = (fragment.rect, fragment.byte_range.start);
        for word in split_words(&run.text[fragment.byte_range.clone()], max_weight) {
            let [start_fraction, length_fraction] = [word.start, word.len()]
                .map(|bytes| bytes as f32 / fragment.byte_range.len() as f32);
            let rect = match is_vertical {
                true => Rect::new(x, y + start_fraction * height, width, length_fraction * height),
                false => Rect::new(x + start_fraction * width, y, length_fraction * width, height),
            };
            run.fragments.push(TextFragment {
                byte_range: start + word.start..start + word.end,
                rect,
                ..fragment
            });
        }
    }
}

fn split_words(text: &str, max_weight: usize) -> Vec<Range<usize>> {
    let (mut words, mut weight) = (Vec::<Range<usize>>::new(), 0);
    for (offset, c) in text.char_indices().filter(|(_, c)| !c.is_whitespace()) {
        let end = offset + c.len_utf8();
        match words.last_mut() {
            // Punctuation and combining marks stay with the preceding letters.
            Some(word)
                if word.end == offset
                    && (weight < max_weight || !c.is_alphanumeric() && weight / 2 < max_weight) =>
            {
                word.end = end
            }
            _ => {
                words.push(offset..end);
                weight = 0;
            }
        }
        weight += if !is_painted_char(c) {
            0
        } else if c >= '\u{2e80}' {
            3
        } else {
            1
        };
    }
    words.retain(|word| text[word.clone()].contains(is_painted_char));
    words
}
