//! Runs the linear model of `training/pairs.py`: one weight for each pair of nearby tokens.
//!
//! Its features are lexical and those of the networks are semantic, so their errors seldom
//! coincide.

use super::vocabulary::SubwordToken;

/// The quantization scale, each hash bucket's quantized weight, then each token's semantic cluster.
static MODEL_DATA: &[u8] = include_bytes!("pairs.bin");
const WEIGHTS_OFFSET: usize = size_of::<f32>();
const BUCKET_BITS: u32 = 20;
const CLUSTERS_OFFSET: usize = WEIGHTS_OFFSET + (1 << BUCKET_BITS);
/// The maximum distance between the tokens of a pair, and between the clusters of a pair.
const MAX_TOKEN_DISTANCE: usize = 2;
const MAX_CLUSTER_DISTANCE: usize = 4;
/// Cluster ids follow token ids, and id 0 represents the end of the sentence.
const FIRST_CLUSTER_ID: u32 = 1 << 17;
const PRIOR_LOG_ODDS: f32 = -1.5;
const LENGTH_SMOOTHING: usize = 4;

/// Returns the log odds that `sentence` is an injection.
pub(super) fn score_sentence(sentence: &[SubwordToken]) -> f32 {
    let get_ids = |token: &SubwordToken| {
        let cluster =
            u16::from_le_bytes(MODEL_DATA[CLUSTERS_OFFSET..].as_chunks().0[token.0 as usize]);
        (token.0 + 1, u32::from(cluster) + FIRST_CLUSTER_ID)
    };
    let mut weight_sum = 0;
    for (index, (token, cluster)) in sentence.iter().map(get_ids).enumerate() {
        weight_sum += get_weight(0, token, 0) + get_weight(0, cluster, 0);
        for distance in 1..=MAX_CLUSTER_DISTANCE {
            let (next_token, next_cluster) = sentence.get(index + distance).map_or((0, 0), get_ids);
            weight_sum += get_weight(1, cluster.min(next_cluster), cluster.max(next_cluster));
            if distance <= MAX_TOKEN_DISTANCE {
                weight_sum += get_weight(1 + distance as u32, token, next_token);
            }
        }
    }
    let scale = f32::from_le_bytes(MODEL_DATA.as_chunks().0[0]);
    weight_sum as f32 * scale / ((sentence.len() + LENGTH_SMOOTHING) as f32).sqrt() + PRIOR_LOG_ODDS
}

fn get_weight(feature_type: u32, first: u32, second: u32) -> i32 {
    let key = first.wrapping_mul(1_000_003).wrapping_add(second * 7919 + feature_type * 104_729);
    let bucket = key.wrapping_mul(0x61C8_8647) >> (32 - BUCKET_BITS);
    MODEL_DATA[WEIGHTS_OFFSET + bucket as usize].cast_signed().into()
}
