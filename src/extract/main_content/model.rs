//! A neural network with one hidden layer, whose weights `training/readable.py` writes.

use std::sync::LazyLock;

const HIDDEN_UNIT_COUNT: usize = 64;

/// Little-endian floats: the hidden biases, the output weights and the output bias; then for each
/// feature the minimum and maximum to which it is clamped, and its weights.
const MODEL_BYTES: &[u8] = include_bytes!("model.bin");

static WEIGHTS: LazyLock<Vec<f32>> =
    LazyLock::new(|| MODEL_BYTES.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect());

/// Returns the probability that a block with `features` is main content.
pub fn predict_probability(features: &[f32]) -> f32 {
    let (header, input_weights) = WEIGHTS.split_at(2 * HIDDEN_UNIT_COUNT + 1);
    let input_weights = input_weights.as_chunks::<{ HIDDEN_UNIT_COUNT + 2 }>().0;
    debug_assert_eq!(
        input_weights.len(),
        features.len(),
        "the feature count differs from model.bin; retrain with training/readable.py"
    );
    let mut activations: [f32; HIDDEN_UNIT_COUNT] = std::array::from_fn(|unit| header[unit]);
    for (feature, [min_value, max_value, weights @ ..]) in features.iter().zip(input_weights) {
        let value = feature.max(*min_value).min(*max_value);
        if value != 0.0 {
            activations.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += value * weight);
        }
    }
    let output_terms = activations
        .iter()
        .zip(&header[HIDDEN_UNIT_COUNT..])
        .map(|(sum, weight)| sum.max(0.0) * weight);
    1.0 / (1.0 + (-output_terms.sum::<f32>() - header[2 * HIDDEN_UNIT_COUNT]).exp())
}
