//! The classifier's subword tokenizer and embeddings, read without copying from the executable.

use unicode_normalization::UnicodeNormalization;

/// A hash table from token to id, then each token's embedding. `training/weights.py` writes it.
static VOCABULARY_DATA: &[u8] = include_bytes!("vocabulary.bin");
const SLOT_COUNT: usize = 1 << 18;
/// A slot stores a token's id plus one in this many low bits, and a fingerprint in the high bits.
const ID_BITS: u32 = 17;
const MAX_TOKEN_CHARS: usize = 18;
/// The embedding size. Each component has four bits, and is a multiple of `QUANTIZATION_STEP` from
/// the middle of their range.
pub(super) const EMBEDDING_SIZE: usize = 128;
const QUANTIZATION_STEP: f32 = 0.34;
const URL_MARKERS: [&str; 9] =
    ["://", "www.", ".com", ".org", ".net", ".io", ".test", ".example", ".invalid"];

static DEQUANTIZATION_TABLE: [[f32; 2]; 256] = {
    let (mut levels, mut byte) = ([[0.0; 2]; 256], 0);
    while byte < 256 {
        levels[byte] = [
            ((byte & 15) as f32 - 7.5) * QUANTIZATION_STEP,
            ((byte >> 4) as f32 - 7.5) * QUANTIZATION_STEP,
        ];
        byte += 1;
    }
    levels
};

#[derive(Debug, Clone, Copy)]
pub(super) struct SubwordToken(pub u32);

impl SubwordToken {
    pub fn write_embedding(self, embedding: &mut [f32]) {
        let packed = &VOCABULARY_DATA[4 * SLOT_COUNT + self.0 as usize * EMBEDDING_SIZE / 2..]
            [..EMBEDDING_SIZE / 2];
        for (pair, &byte) in embedding.as_chunks_mut().0.iter_mut().zip(packed) {
            *pair = DEQUANTIZATION_TABLE[usize::from(byte)];
        }
    }
}

/// Tokenizes `sentence` by greedy longest match. Unknown characters are skipped.
pub(super) fn tokenize_sentence(sentence: &str) -> Vec<SubwordToken> {
    let mut tokens = Vec::new();
    for word in normalize_sentence(sentence).split_whitespace() {
        let (mut rest, mut starts_word) = (word, true);
        while !rest.is_empty() {
            let longest_match = find_longest_token(rest, starts_word);
            let skip_length = if starts_word { 0 } else { rest.ceil_char_boundary(1) };
            tokens.extend(longest_match.map(|(token, _)| token));
            rest = &rest[longest_match.map_or(skip_length, |(_, length)| length)..];
            starts_word = false;
        }
    }
    tokens
}

/// Returns the length of the longest vocabulary word at the start of the lowercase `letters`.
pub(super) fn measure_first_word(letters: &str) -> Option<usize> {
    find_longest_token(letters, true).map(|(_, length)| length)
}

fn find_longest_token(text: &str, starts_word: bool) -> Option<(SubwordToken, usize)> {
    const FNV_BASIS: u64 = 0xCBF2_9CE4_8422_2325;
    let update_hash = |hash: u64, c: char| (hash ^ u64::from(c)).wrapping_mul(0x100_0000_01B3);
    let mut hash = if starts_word { update_hash(FNV_BASIS, ' ') } else { FNV_BASIS };
    let (mut prefixes, mut prefix_count) = ([(0, 0); MAX_TOKEN_CHARS], 0);
    for (offset, c) in text.char_indices().take(MAX_TOKEN_CHARS - usize::from(starts_word)) {
        hash = update_hash(hash, c);
        prefixes[prefix_count] = (hash, offset + c.len_utf8());
        prefix_count += 1;
    }
    prefixes[..prefix_count]
        .iter()
        .rev()
        .find_map(|&(hash, length)| Some((find_token(hash)?, length)))
}

fn find_token(hash: u64) -> Option<SubwordToken> {
    let hash = (hash ^ hash >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let (mut slot, fingerprint) = ((hash >> 46) as usize, hash as u32 >> ID_BITS);
    loop {
        let entry = u32::from_le_bytes(VOCABULARY_DATA.as_chunks().0[slot]);
        let id = (entry & ((1 << ID_BITS) - 1)).checked_sub(1)?;
        if entry >> ID_BITS == fingerprint {
            return Some(SubwordToken(id));
        }
        slot = (slot + 1) % SLOT_COUNT;
    }
}

/// Applies the normalization that the networks were trained with: see `training/tokens.py`.
fn normalize_sentence(sentence: &str) -> String {
    let lowercase = if sentence.is_ascii() {
        sentence.to_ascii_lowercase()
    } else {
        sentence.nfkc().collect::<String>().to_lowercase()
    };
    let mut normalized = String::with_capacity(lowercase.len());
    for c in mask_urls_and_emails(&lowercase).chars() {
        let c = match c {
            '1'..='9' => '0',
            '“' | '”' | '„' | '«' | '»' | '「' | '」' => '"',
            '‘' | '’' => '\'',
            '_' | '|' => ' ',
            '*' | '\\' | '`' | '\u{307}' => continue,
            c => c,
        };
        // Collapse a run of one digit or symbol to two characters; more carry no information.
        if !(matches!(c, '!'..='@') && normalized.as_bytes().ends_with(&[c as u8; 2])) {
            normalized.push(c);
        }
    }
    normalized
}

/// Replaces each URL with `http` and each email address with `@`: their values are irrelevant.
fn mask_urls_and_emails(text: &str) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"@/._%?=&#~+:-".contains(c);
    let mut masked = String::with_capacity(text.len());
    for segment in text.split_inclusive(is_separator) {
        let word = segment.trim_end_matches(is_separator).trim_end_matches(['.', ':', '?']);
        if word.contains(['.', ':']) && URL_MARKERS.iter().any(|marker| word.contains(marker)) {
            masked.push_str(if word.contains('@') { " @ " } else { " http " });
            masked.push_str(&segment[word.len()..]);
        } else {
            masked.push_str(segment);
        }
    }
    masked
}
