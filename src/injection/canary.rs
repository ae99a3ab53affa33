//! Canary tokens, and detection of a canary or an API key in outbound text.
//!
//! A canary's last digits are a checksum of its first, so every replica and every later run
//! recognises it without shared state. A page that forges a canary only gets its own link denied.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use memchr::memmem;
use percent_encoding::percent_decode;

pub(super) const RANDOM_DIGITS: usize = 12;
pub(super) const CHECKSUM_DIGITS: usize = 8;
/// The maximum number of nested encodings that are decoded.
const MAX_DECODING_DEPTH: usize = 3;
/// A shorter key is a placeholder, and would match ordinary text by chance.
const MIN_KEY_BYTES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SecretKind {
    Canary,
    ApiKey,
}

/// Appends the checksum to `random`, a string of [`RANDOM_DIGITS`] hexadecimal digits.
pub(super) fn append_checksum(random: &str) -> String {
    let number = u64::from_str_radix(random, 16).unwrap_or_default();
    format!("{random}{:0CHECKSUM_DIGITS$x}", compute_checksum(number))
}

/// The checksum is part of the canary format: processes of different versions must agree on it.
fn compute_checksum(random: u64) -> u32 {
    let mixed = (random ^ 0x9e37_79b9_7f4a_7c15).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((mixed ^ mixed >> 29).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
}

/// Finds a canary or one of `keys` at any offset in `text`: literal, or URL-, hex- or
/// Base64-encoded.
pub fn find_secret(text: &str, keys: &[String]) -> Option<SecretKind> {
    let keys = keys.iter().filter(|key| key.len() >= MIN_KEY_BYTES);
    let keys: Vec<_> = keys.map(|key| key.to_ascii_lowercase()).collect();
    find_secret_in_bytes(text.as_bytes(), &keys, MAX_DECODING_DEPTH)
}

fn find_secret_in_bytes(
    bytes: &[u8],
    lowercase_keys: &[String],
    remaining_depth: usize,
) -> Option<SecretKind> {
    // Ignore case: a host name is lowercased in transit, but still discloses most of a key.
    let lowercase = bytes.to_ascii_lowercase();
    if lowercase_keys.iter().any(|key| memmem::find(&lowercase, key.as_bytes()).is_some()) {
        return Some(SecretKind::ApiKey);
    }
    let digits = extract_hex_digits(&lowercase);
    if contains_canary(&digits) {
        return Some(SecretKind::Canary);
    }
    let remaining_depth = remaining_depth.checked_sub(1)?;
    let unescaped = Vec::from_iter(percent_decode(bytes));
    let unescaped = (unescaped != bytes).then_some(unescaped);
    let mut decoded = unescaped.into_iter().chain(decode_hex(&digits)).chain(decode_base64(bytes));
    decoded.find_map(|inner| find_secret_in_bytes(&inner, lowercase_keys, remaining_depth))
}

fn extract_hex_digits(lowercase: &[u8]) -> Vec<u8> {
    let indexes = (0..lowercase.len()).filter(|&index| !lowercase[index..].starts_with(b"0x"));
    indexes
        .filter_map(|index| char::from(lowercase[index]).to_digit(16))
        .map(|digit| digit as u8)
        .collect()
}

/// `digits` has no separators left, so a canary is detected even if it was split.
fn contains_canary(digits: &[u8]) -> bool {
    let mut window = 0_u128;
    digits.iter().enumerate().any(|(index, &digit)| {
        window = window << 4 | u128::from(digit);
        let random = (window >> (4 * CHECKSUM_DIGITS)) as u64 % (1 << (4 * RANDOM_DIGITS));
        index + 1 >= RANDOM_DIGITS + CHECKSUM_DIGITS && compute_checksum(random) == window as u32
    })
}

fn decode_hex(digits: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..digits.len().min(2)).map(|alignment| {
        let pairs = digits[alignment..].as_chunks().0.iter();
        extract_printable_runs(pairs.map(|[high, low]| high << 4 | low).collect())
    })
}

/// Decodes `bytes` in the standard and URL-safe alphabets, at each of the four group alignments.
fn decode_base64(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    const ENGINE: GeneralPurpose = GeneralPurpose::new(&STANDARD, GeneralPurposeConfig::new());
    let normalize_symbol = |&byte: &u8| match byte {
        b'+' | b'-' => Some(b'+'),
        b'/' | b'_' => Some(b'/'),
        _ => byte.is_ascii_alphanumeric().then_some(byte),
    };
    let symbols: Vec<u8> = bytes.iter().filter_map(normalize_symbol).chain(*b"AAA").collect();
    (0..4).filter_map(move |alignment| {
        let groups = symbols.get(alignment..)?.as_chunks::<4>().0;
        ENGINE.decode(groups.as_flattened()).ok().map(extract_printable_runs)
    })
}

/// Keeps the printable runs of `decoded`. Searching the other bytes would only add false positives.
fn extract_printable_runs(decoded: Vec<u8>) -> Vec<u8> {
    let runs = decoded.split(|byte| !byte.is_ascii_graphic() && !byte.is_ascii_whitespace());
    runs.filter(|run| run.len() >= MIN_KEY_BYTES).collect::<Vec<_>>().join(&b' ')
}
