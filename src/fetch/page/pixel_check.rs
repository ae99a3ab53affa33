//! Checks uncertain words by comparing screenshots with and without them, one viewport at a time.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use image::{ImageFormat, RgbImage};
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::browser::{
    CdpError, PageResult, PausedPage, ScreenshotEncoding, ScriptArgument, ScriptFunction,
};
use crate::fetch::run_blocking;
use crate::model::tree::Rect;
use crate::visibility::{AnalyzedSnapshot, PixelQuery, ScreenshotSet, assign_batches, is_legible};

/// The vertical position of a word in each round, as a fraction of the viewport height. Only words
/// that a fixed-position box may have covered are retried in the next round.
const SCROLL_ALIGNMENTS: [f32; 3] = [0.1, 0.5, 0.85];
/// The maximum number of queries per viewport, and per call to the isolated world.
const MAX_BATCH_QUERIES: usize = 1000;

pub struct PixelChecker<'a> {
    paused_page: &'a PausedPage<'a>,
    analysis: &'a mut AnalyzedSnapshot,
    queries: &'a [PixelQuery],
    may_move: bool,
}

/// The indexes of the unchecked words, by the index of their query in one frame.
type PendingWords = BTreeMap<usize, BTreeSet<usize>>;

/// A word to check, with its rectangle in the top-level viewport.
struct WordTarget {
    query_index: usize,
    word_index: usize,
    rect: Rect,
}

#[derive(Deserialize)]
struct WordsInView {
    width: f32,
    height: f32,
    #[serde(rename = "words")]
    words: Vec<(usize, usize, Rect)>,
}

impl<'a> PixelChecker<'a> {
    pub fn new(
        paused_page: &'a PausedPage<'a>,
        analysis: &'a mut AnalyzedSnapshot,
        queries: &'a [PixelQuery],
    ) -> Self {
        Self { paused_page, may_move: analysis.dom().may_animate(), analysis, queries }
    }

    /// A word that cannot be checked stays uncertain, and is withheld as unchecked.
    pub async fn check_all_frames(mut self) {
        let frames: BTreeSet<usize> = self.queries.iter().map(|query| query.frame).collect();
        for frame in frames {
            let frame_id = self.analysis.get_frame_info(frame).0.to_owned();
            let _ = self.check_frame(frame, &frame_id).await;
            let _ = self
                .paused_page
                .call_function::<()>(&frame_id, ScriptFunction::ClearPixelQueries, &[])
                .await;
        }
    }

    async fn check_frame(&mut self, frame: usize, frame_id: &str) -> PageResult {
        let (queries, painting_result) = tokio::join!(
            self.register_queries(frame, frame_id),
            self.paused_page.enable_painting()
        );
        let queries = queries?;
        painting_result?;
        let mut pending: PendingWords =
            queries.iter().map(|query| (0..query.words.len()).collect()).enumerate().collect();
        for round in 0..SCROLL_ALIGNMENTS.len() {
            let mut next = PendingWords::new();
            while let Some((&query, words)) = pending.first_key_value() {
                let word = words.first().copied().unwrap_or(0);
                // Scroll-driven content is most likely visible in the middle of the viewport.
                let (alignment, is_forced) =
                    if queries[query].is_scroll_driven && !queries[query].is_fixed {
                        (SCROLL_ALIGNMENTS[(round + 1) % 3], true)
                    } else {
                        (SCROLL_ALIGNMENTS[round], round > 0)
                    };
                self.scroll_to_word(frame, query, word, alignment, is_forced).await?;
                let (viewport, _) = self.paused_page.get_layout_rects().await?;
                let mut targets =
                    self.list_words_in_view(frame, frame_id, &pending, &viewport).await?;
                let target_y = targets
                    .iter()
                    .find(|target| (target.query_index, target.word_index) == (query, word))
                    .map(|target| target.rect.y);
                if target_y.is_none() {
                    self.analysis.record_legibility(queries[query], word, false);
                    remove_pending_word(&mut pending, query, word);
                    continue;
                }
                let depends_on_scroll = |target: &WordTarget| {
                    queries[target.query_index].is_scroll_driven
                        || !queries[target.query_index].is_fixed
                            && self
                                .analysis
                                .fixed_regions
                                .iter()
                                .any(|rect| rect.intersection(&target.rect).area() > 0.0)
                };
                let is_near = |target: &WordTarget| {
                    target_y.is_some_and(|y| (target.rect.y - y).abs() < viewport.height / 6.0)
                };
                targets
                    .retain(|target| !is_forced || is_near(target) || !depends_on_scroll(target));
                let scroll_dependent: Vec<bool> = targets.iter().map(depends_on_scroll).collect();
                let legible =
                    self.check_legibility(frame_id, &queries, &targets, &viewport).await?;
                for ((target, legible), scroll_dependent) in
                    targets.iter().zip(legible).zip(scroll_dependent)
                {
                    remove_pending_word(&mut pending, target.query_index, target.word_index);
                    match !legible && scroll_dependent && round + 1 < SCROLL_ALIGNMENTS.len() {
                        true => drop(
                            next.entry(target.query_index).or_default().insert(target.word_index),
                        ),
                        false => self.analysis.record_legibility(
                            queries[target.query_index],
                            target.word_index,
                            legible,
                        ),
                    }
                }
            }
            pending = next;
        }
        Ok(())
    }

    /// Registers the queries of `frame` with its isolated world, and returns them in that order.
    async fn register_queries(
        &self,
        frame: usize,
        frame_id: &str,
    ) -> PageResult<Vec<&'a PixelQuery>> {
        let frame_queries: Vec<_> =
            self.queries.iter().filter(|query| query.frame == frame).collect();
        let mut registered = Vec::new();
        for batch in frame_queries.chunks(MAX_BATCH_QUERIES) {
            let handles = self
                .paused_page
                .resolve_nodes(frame_id, batch.iter().map(|query| query.backend_node_id))
                .await?;
            let resolved = batch.iter().zip(&handles).filter_map(|(query, handle)| {
                Some((*query, ScriptArgument::Node(handle.as_ref()?)))
            });
            let (queries, mut arguments): (Vec<_>, Vec<_>) = resolved.unzip();
            arguments.insert(0, ScriptArgument::from_value(&queries));
            self.paused_page
                .call_function::<()>(frame_id, ScriptFunction::RegisterPixelQueries, &arguments)
                .await?;
            registered.extend(queries);
        }
        Ok(registered)
    }

    /// Scrolls a word into the viewport of `frame`, and then into that of each ancestor frame.
    async fn scroll_to_word(
        &self,
        mut frame: usize,
        query_index: usize,
        word: usize,
        alignment: f32,
        is_forced: bool,
    ) -> PageResult {
        let arguments = [
            ScriptArgument::from_value(query_index),
            ScriptArgument::from_value(word),
            ScriptArgument::from_value(alignment),
            ScriptArgument::from_value(is_forced),
        ];
        let mut rect: Rect = self
            .paused_page
            .call_function(
                self.analysis.get_frame_info(frame).0,
                ScriptFunction::ScrollToWord,
                &arguments,
            )
            .await?;
        while let (_, Some((parent_frame, owner))) = self.analysis.get_frame_info(frame) {
            let frame_id = self.analysis.get_frame_info(parent_frame).0;
            let owner = self
                .paused_page
                .resolve_nodes(frame_id, [owner])
                .await?
                .pop()
                .flatten()
                .ok_or(CdpError::CommandFailed)?;
            let arguments = [
                ScriptArgument::Node(&owner),
                ScriptArgument::from_value(rect),
                ScriptArgument::from_value(alignment),
                ScriptArgument::from_value(is_forced),
            ];
            (rect, frame) = (
                self.paused_page
                    .call_function(frame_id, ScriptFunction::ScrollToFrameRect, &arguments)
                    .await?,
                parent_frame,
            );
        }
        Ok(())
    }

    async fn list_words_in_view(
        &self,
        frame: usize,
        frame_id: &str,
        pending: &PendingWords,
        viewport: &Rect,
    ) -> PageResult<Vec<WordTarget>> {
        let query_indexes: Vec<_> = pending.keys().take(MAX_BATCH_QUERIES).collect();
        let WordsInView { width, height, words: visible_words } = self
            .paused_page
            .call_function(
                frame_id,
                ScriptFunction::ListWordsInView,
                &[ScriptArgument::from_value(query_indexes)],
            )
            .await?;
        let corners = match self.analysis.get_frame_info(frame).1 {
            Some((_, owner)) => Some(self.paused_page.get_frame_corners(owner).await?),
            None => None,
        };
        let to_viewport_rect = |rect: Rect| {
            let Some([left, top, right_x, right_y, _, _, down_x, down_y]) = corners else {
                return rect;
            };
            let point = |(x, y): (f32, f32)| {
                let (x_fraction, y_fraction) = (x / width, y / height);
                Rect::new(
                    left + x_fraction * (right_x - left) + y_fraction * (down_x - left),
                    top + x_fraction * (right_y - top) + y_fraction * (down_y - top),
                    0.0,
                    0.0,
                )
            };
            let points =
                [(rect.right(), rect.y), (rect.x, rect.bottom()), (rect.right(), rect.bottom())];
            points
                .map(point)
                .iter()
                .fold(point((rect.x, rect.y)), |bounds, point| bounds.union(point))
        };
        let view = Rect::new(0.0, 0.0, viewport.width, viewport.height);
        let is_pending = |(query_index, word, _): &(usize, usize, Rect)| {
            pending.get(query_index).is_some_and(|words| words.contains(word))
        };
        let targets =
            visible_words.into_iter().filter(is_pending).map(|(query_index, word, rect)| {
                WordTarget { query_index, word_index: word, rect: to_viewport_rect(rect) }
            });
        Ok(targets
            .filter(|WordTarget { rect, .. }| {
                rect.area() > 0.0 && rect.intersection(&view).area() >= 0.7 * rect.area()
            })
            .collect())
    }

    /// Returns whether each of `targets` is legible.
    async fn check_legibility(
        &self,
        frame_id: &str,
        queries: &[&PixelQuery],
        targets: &[WordTarget],
        viewport: &Rect,
    ) -> PageResult<Vec<bool>> {
        let bounds = targets
            .iter()
            .map(|target| target.rect)
            .reduce(|bounds, rect| bounds.union(&rect))
            .unwrap_or_default();
        let clip = Rect::new(
            bounds.x.floor(),
            bounds.y.floor(),
            bounds.width.ceil(),
            bounds.height.ceil(),
        )
        .inflate(4.0)
        .intersection(&Rect { x: 0.0, y: 0.0, ..*viewport });
        let take_screenshot = async || {
            let png = self
                .paused_page
                .capture_screenshot(
                    clip.translate(viewport.x, viewport.y),
                    1.0,
                    ScreenshotEncoding::Png,
                    false,
                )
                .await?;
            // Each screenshot is decoded while the next is captured.
            PageResult::Ok(spawn_blocking(move || decode_png(&png)))
        };

        let pass_by_query = assign_batches(targets.iter().map(|target| {
            (target.query_index, queries[target.query_index].text.as_str(), target.rect)
        }));
        let mut screenshots = vec![take_screenshot().await?];
        for pass in 0..=pass_by_query.values().copied().max().unwrap_or(0) {
            let unpainted: Vec<_> = pass_by_query
                .iter()
                .filter(|(_, query_pass)| **query_pass == pass)
                .map(|(query, _)| query)
                .collect();
            self.paused_page
                .call_function::<()>(
                    frame_id,
                    ScriptFunction::HideText,
                    &[ScriptArgument::from_value(unpainted)],
                )
                .await?;
            screenshots.push(take_screenshot().await?);
        }
        self.paused_page.call_function::<()>(frame_id, ScriptFunction::RestoreText, &[]).await?;
        if self.may_move {
            screenshots.push(take_screenshot().await?);
        }
        let screenshots =
            try_join_all(screenshots).await?.into_iter().collect::<Result<Vec<_>, _>>()?;
        let may_move = self.may_move;

        let describe_word = |target: &WordTarget| {
            let query = queries[target.query_index];
            (
                pass_by_query.get(&target.query_index).copied(),
                target.rect.translate(-clip.x, -clip.y),
                query.words[target.word_index].letter_count,
                query.is_vertical,
            )
        };
        let words: Vec<_> = targets.iter().map(describe_word).collect();
        Ok(run_blocking(move || {
            let select_screenshots = |pass: usize| ScreenshotSet {
                with_text: &screenshots[0],
                without_text: &screenshots[pass + 1],
                with_text_repeated: screenshots.last().filter(|_| may_move),
            };
            let legible = words.into_iter().map(|(pass, rect, letters, vertical)| {
                pass.is_some_and(|pass| {
                    is_legible(select_screenshots(pass), rect, letters, vertical)
                })
            });
            Ok(legible.collect())
        })
        .await?)
    }
}

fn remove_pending_word(pending: &mut PendingWords, query_index: usize, word: usize) {
    if pending.get_mut(&query_index).is_some_and(|words| words.remove(&word) && words.is_empty()) {
        pending.remove(&query_index);
    }
}

fn decode_png(png: &[u8]) -> Result<RgbImage, CdpError> {
    Ok(image::load_from_memory_with_format(png, ImageFormat::Png)
        .map_err(|_| CdpError::InvalidResponse)?
        .into_rgb8())
}
