//! A multilingual classifier that scores whether a sentence addresses the model that reads it.
//!
//! A small first-stage network scores every sentence, and an ensemble of wider networks rescores
//! the suspicious ones. The ensemble has no budget that decoys could exhaust: in the worst case it
//! scores every sentence. Both stages are averaged with a linear model of token pairs.

mod network;
mod pairs;
mod preprocess;
mod vocabulary;

use std::ops::Range;
use std::sync::LazyLock;

use network::ConvolutionalNetwork;
use vocabulary::SubwordToken;

/// The minimum first-stage log odds at which the ensemble runs.
const ENSEMBLE_THRESHOLD: f32 = -2.0;
const PAIR_MODEL_WEIGHT: f32 = 0.5;
/// A sentence with more tokens is split into segments.
const MAX_SENTENCE_TOKENS: usize = 64;
/// The number of sentences per batch, which bounds memory use.
const BATCH_SIZE: usize = 64;

static FIRST_STAGE: LazyLock<ConvolutionalNetwork> =
    LazyLock::new(|| ConvolutionalNetwork::from_bytes(&mut &include_bytes!("first.bin")[..]));
static ENSEMBLE: LazyLock<Vec<ConvolutionalNetwork>> = LazyLock::new(|| {
    let mut data = &include_bytes!("panel.bin")[..];
    std::iter::from_fn(|| (!data.is_empty()).then(|| ConvolutionalNetwork::from_bytes(&mut data)))
        .collect()
});

/// Calls `on_sentence` with the range of each sentence in `text` and its injection log odds.
pub(super) fn classify_sentences(text: &str, mut on_sentence: impl FnMut(Range<usize>, f32)) {
    let mut segments = preprocess::split_sentences(text)
        .flat_map(|range| tokenize_segments(text, range))
        .peekable();
    let (mut ranges, mut sentences) = (Vec::new(), Vec::new());
    let mut reported_count = 0;
    while segments.peek().is_some() {
        for (range, tokens) in segments.by_ref().take(BATCH_SIZE) {
            ranges.push(range);
            sentences.push(tokens);
        }
        // A score depends on the adjacent sentences, so the last sentence waits for the next batch.
        let ready_count = sentences.len() - usize::from(segments.peek().is_some());
        for (range, &log_odds) in
            ranges.iter().zip(&score_sentences(&sentences)[..ready_count]).skip(reported_count)
        {
            on_sentence(range.clone(), log_odds);
        }
        ranges.drain(..ready_count - 1);
        sentences.drain(..ready_count - 1);
        reported_count = 1;
    }
}

fn tokenize_segments(
    text: &str,
    range: Range<usize>,
) -> impl Iterator<Item = (Range<usize>, Vec<SubwordToken>)> {
    let tokens =
        vocabulary::tokenize_sentence(&preprocess::deobfuscate_sentence(&text[range.clone()]));
    let (token_count, segment_count) = (tokens.len(), tokens.len().div_ceil(MAX_SENTENCE_TOKENS));
    (0..segment_count).map(move |index| {
        (
            range.clone(),
            tokens[token_count * index / segment_count..token_count * (index + 1) / segment_count]
                .into(),
        )
    })
}

fn score_sentences(sentences: &[Vec<SubwordToken>]) -> Vec<f32> {
    let get_pair_score =
        |index: usize| PAIR_MODEL_WEIGHT * pairs::score_sentence(&sentences[index]);
    let mut scores = FIRST_STAGE.score_sentences(sentences);
    for (index, score) in scores.iter_mut().enumerate() {
        *score = (1.0 - PAIR_MODEL_WEIGHT) * *score + get_pair_score(index);
    }
    let mut start = 0;
    for run in scores.chunk_by_mut(|a, b| (*a < ENSEMBLE_THRESHOLD) == (*b < ENSEMBLE_THRESHOLD)) {
        if run[0] >= ENSEMBLE_THRESHOLD {
            let context = start.max(1) - 1..sentences.len().min(start + run.len() + 1);
            for (index, score) in (start..).zip(&mut *run) {
                *score = get_pair_score(index);
            }
            for network in ENSEMBLE.iter() {
                let network_scores = network.score_sentences(&sentences[context.clone()]);
                for (score, network_score) in
                    run.iter_mut().zip(&network_scores[start - context.start..])
                {
                    *score += (1.0 - PAIR_MODEL_WEIGHT) * network_score / ENSEMBLE.len() as f32;
                }
            }
        }
        start += run.len();
    }
    scores
}
