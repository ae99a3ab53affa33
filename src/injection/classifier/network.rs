//! Runs the small convolutional network of `training/network.py`.

use super::vocabulary::{EMBEDDING_SIZE, SubwordToken};

pub(super) struct ConvolutionalNetwork {
    input_layer: DenseLayer,
    convolutions: Vec<DenseLayer>,
    sentence_layer: DenseLayer,
    output_layer: DenseLayer,
}

struct DenseLayer {
    /// A row-major matrix with one row per input.
    weights: Vec<f32>,
    bias: Vec<f32>,
}

impl ConvolutionalNetwork {
    /// Parses one network from the front of `data`, in the format of `training/weights.py`.
    pub fn from_bytes(data: &mut &[u8]) -> Self {
        let mut read_floats = |count: usize| -> Vec<f32> {
            let bytes = data.split_off(..4 * count).expect("the embedded weights are complete");
            bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
        };
        let (width, depth) = (read_floats(1)[0] as usize, read_floats(1)[0] as usize);
        let mut read_layer = |input_size: usize, output_size: usize| DenseLayer {
            weights: read_floats(input_size * output_size),
            bias: read_floats(output_size),
        };
        Self {
            input_layer: read_layer(EMBEDDING_SIZE, width),
            convolutions: (0..depth).map(|_| read_layer(3 * width, width)).collect(),
            sentence_layer: read_layer(3 * width, width),
            output_layer: read_layer(width, 1),
        }
    }

    /// Returns the injection log odds of each of the consecutive `sentences`.
    pub fn score_sentences(&self, sentences: &[Vec<SubwordToken>]) -> Vec<f32> {
        let width = self.input_layer.bias.len();
        let rows = self.compute_token_features(sentences);
        let pooled: Vec<_> = split_by_sentence(&rows, sentences, width)
            .map(|sentence_features| pool_features(sentence_features, width))
            .collect();
        let mut features = Vec::with_capacity(3 * width * pooled.len());
        for (index, sentence_features) in pooled.iter().enumerate() {
            let get_maximum = |index: usize, feature_index: usize| {
                pooled.get(index).map_or(0.0, |other| other[feature_index])
            };
            features.extend(sentence_features);
            features.extend((0..width).map(|feature_index| {
                get_maximum(index.wrapping_sub(1), feature_index)
                    .max(get_maximum(index + 1, feature_index))
            }));
        }
        self.output_layer.forward(&apply_relu(self.sentence_layer.forward(&features)))
    }

    /// Returns one feature row per token. Each convolution has twice the dilation of the previous
    /// one.
    fn compute_token_features(&self, sentences: &[Vec<SubwordToken>]) -> Vec<f32> {
        let width = self.input_layer.bias.len();
        let tokens = sentences.concat();
        let mut input = vec![0.0; tokens.len() * EMBEDDING_SIZE];
        for (token, embedding) in tokens.iter().zip(input.as_chunks_mut::<EMBEDDING_SIZE>().0) {
            token.write_embedding(embedding);
        }
        let (mut rows, padding) = (apply_relu(self.input_layer.forward(&input)), vec![0.0; width]);
        for (level, convolution) in self.convolutions.iter().enumerate() {
            input.clear();
            for sentence_features in split_by_sentence(&rows, sentences, width) {
                for index in 0..sentence_features.len() / width {
                    for index in [index.wrapping_sub(1 << level), index, index + (1 << level)] {
                        input.extend(
                            sentence_features.chunks_exact(width).nth(index).unwrap_or(&padding),
                        );
                    }
                }
            }
            for (feature, residual) in rows.iter_mut().zip(convolution.forward(&input)) {
                *feature += residual.max(0.0);
            }
        }
        rows
    }
}

fn split_by_sentence<'a>(
    mut rows: &'a [f32],
    sentences: &[Vec<SubwordToken>],
    width: usize,
) -> impl Iterator<Item = &'a [f32]> {
    sentences.iter().map_while(move |tokens| rows.split_off(..tokens.len() * width))
}

/// Returns the maximum of each feature over `rows`, followed by the mean of each.
fn pool_features(rows: &[f32], width: usize) -> Vec<f32> {
    let (mut pooled, row_weight) = (vec![0.0_f32; 2 * width], width as f32 / rows.len() as f32);
    let (maxima, means) = pooled.split_at_mut(width);
    for row in rows.chunks_exact(width) {
        for ((maximum, mean), &feature) in maxima.iter_mut().zip(&mut *means).zip(row) {
            *maximum = maximum.max(feature);
            *mean += feature * row_weight;
        }
    }
    pooled
}

impl DenseLayer {
    /// Returns the layer's outputs for each row of `input`.
    fn forward(&self, input: &[f32]) -> Vec<f32> {
        let output_size = self.bias.len();
        let input_size = self.weights.len() / output_size;
        let row_count = input.len() / input_size;
        let mut output = self.bias.repeat(row_count);
        let (input_pointer, weights_pointer, output_pointer) =
            (input.as_ptr(), self.weights.as_ptr(), output.as_mut_ptr());
        let (input_stride, output_stride) = (input_size as isize, output_size as isize);
        // SAFETY: by the divisions above, `input` has at least `row_count * input_size` elements
        // and `weights` at least `input_size * output_size`. `output` is not aliased, and has
        // `row_count * output_size` elements.
        unsafe {
            matrixmultiply::sgemm(
                row_count,
                input_size,
                output_size,
                1.0,
                input_pointer,
                input_stride,
                1,
                weights_pointer,
                output_stride,
                1,
                1.0,
                output_pointer,
                output_stride,
                1,
            );
        }
        output
    }
}

fn apply_relu(mut values: Vec<f32>) -> Vec<f32> {
    for value in &mut values {
        *value = value.max(0.0);
    }
    values
}
