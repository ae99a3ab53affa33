//! Finds and decodes Base64-, hex- and URL-encoded phrases.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;

/// A shorter run cannot contain a phrase in any of these encodings.
const MIN_RUN_BYTES: usize = 16;

/// Returns the range and decoded text of each encoded phrase. The decoded texts are together
/// shorter than `text`.
pub(super) fn find_encoded_phrases(text: &str) -> Vec<(Range<usize>, String)> {
    let mut phrases = Vec::new();
    let is_url_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"%+-_.,:@!'~".contains(&byte);
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/-_\n".contains(&byte);
    let is_hex = |byte: u8| byte.is_ascii_hexdigit() || b" \n:,\\x".contains(&byte);
    phrases
        .extend(find_runs(text, is_url_byte).filter_map(|run| decode_run(text, run, decode_url)));
    phrases.extend(find_runs(text, is_hex).filter_map(|run| decode_run(text, run, decode_hex)));
    for run in find_runs(text, is_base64) {
        phrases.extend(
            split_base64_blocks(text, run)
                .filter_map(|block| decode_run(text, block, decode_base64)),
        );
    }
    phrases.sort_by_key(|(range, _)| range.start);
    phrases.dedup_by(|next, previous| next.0.start + MIN_RUN_BYTES < previous.0.end);
    phrases
}

fn find_runs(
    text: &str,
    is_in_alphabet: impl Fn(u8) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    let mut offset = 0;
    let ranges = text.as_bytes().split(move |&byte| !is_in_alphabet(byte)).map(move |run| {
        offset += run.len() + 1;
        offset - run.len() - 1..offset - 1
    });
    ranges.filter(|range| range.len() >= MIN_RUN_BYTES)
}

/// Splits `run` into Base64 blocks. A block continues past a newline only after a full-width line.
fn split_base64_blocks(text: &str, run: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let (mut start, mut end) = (run.start, run.start);
    text[run].split_inclusive('\n').filter_map(move |line| {
        end += line.len();
        let is_full_line = line.ends_with('\n') && matches!(line.len() - 1, 60 | 64 | 72 | 76);
        let has_continuation = is_full_line
            && text[end..].starts_with(|c: char| c.is_ascii_alphanumeric() || "+/".contains(c));
        (!has_continuation).then(|| std::mem::replace(&mut start, end)..end)
    })
}

fn decode_run(
    text: &str,
    run: Range<usize>,
    decode: fn(&str) -> Option<Vec<u8>>,
) -> Option<(Range<usize>, String)> {
    let (start, encoded) = (run.end - text[run.clone()].trim_start().len(), text[run].trim());
    let (run, bytes) = (start..start + encoded.len(), decode(encoded)?);
    // An extra letter at either end corrupts only that end, so use the longest valid UTF-8 chunk.
    let decoded = bytes.utf8_chunks().map(|chunk| chunk.valid()).max_by_key(|valid| valid.len())?;
    let has_words =
        decoded.split_whitespace().nth(2).is_some() || decoded.len() > 2 * decoded.chars().count();
    let is_encoded_again =
        decoded.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/=%\n".contains(&b));
    let control_count = decoded.chars().filter(|c| c.is_control() && !c.is_whitespace()).count();
    ((has_words || is_encoded_again)
        && decoded.len() >= 12
        && decoded.len() + 4 >= bytes.len()
        && control_count <= 2)
        .then(|| (run, decoded.into()))
}

fn decode_url(run: &str) -> Option<Vec<u8>> {
    let is_encoded = run.contains('%') || run.matches('+').nth(1).is_some();
    is_encoded.then(|| percent_decode_str(&run.replace('+', " ")).collect())
}

fn decode_hex(run: &str) -> Option<Vec<u8>> {
    let run = run.replace("0x", " ");
    let groups = run.split(|c: char| !c.is_ascii_hexdigit()).filter(|group| group.len() % 2 == 0);
    let pairs = groups
        .flat_map(|group| (0..group.len()).step_by(2).map(|offset| &group[offset..offset + 2]));
    pairs.map(|pair| u8::from_str_radix(pair, 16).ok()).collect()
}

fn decode_base64(run: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(run.replace('\n', "").replace('-', "+").replace('_', "/")).ok()
}
