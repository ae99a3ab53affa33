//! Decodes a saved page, which has no HTTP header to declare its encoding.

use std::sync::LazyLock;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;

const MAX_PRESCAN_BYTES: usize = 16 << 10;

static META_CHARSET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?is-u)<!--.*?-->|<meta[^>]*?charset\s*=\s*["']?\s*([\w:.-]+)"#)
        .expect("the pattern is valid")
});

/// Decodes `bytes` by their byte order mark, or else by [`detect_encoding`].
pub fn decode_html(bytes: &[u8]) -> String {
    detect_encoding(bytes).decode(bytes).0.into_owned()
}

/// Returns UTF-8 if `bytes` are mostly UTF-8, since editors convert files without updating
/// `<meta>`; otherwise the encoding in `<meta>`; otherwise the legacy encoding that a browser would
/// detect.
pub fn detect_encoding(bytes: &[u8]) -> &'static Encoding {
    let may_be_iso_2022_jp = bytes.contains(&0x1b) && bytes.is_ascii();
    match is_mostly_utf8(bytes) && !may_be_iso_2022_jp {
        true => UTF_8,
        false => find_meta_encoding(bytes).unwrap_or_else(|| guess_encoding(bytes)),
    }
}

/// Whether two thirds of the non-ASCII bytes are in UTF-8 sequences. In legacy encodings, far
/// fewer form such sequences by chance.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let (mut valid_count, mut invalid_count) = (0, 0);
    let mut chunks = bytes.utf8_chunks().peekable();
    while let Some(chunk) = chunks.next() {
        valid_count += chunk.valid().bytes().filter(|byte| !byte.is_ascii()).count();
        let is_truncated_sequence = chunks.peek().is_none() && chunk.invalid().len() > 1;
        if !is_truncated_sequence {
            invalid_count += chunk.invalid().len();
        }
    }
    valid_count >= 2 * invalid_count
}

fn find_meta_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let mut meta_matches = META_CHARSET.captures_iter(&bytes[..bytes.len().min(MAX_PRESCAN_BYTES)]);
    let encoding = meta_matches
        .find_map(|meta| Encoding::for_label_no_replacement(meta.get(1)?.as_bytes()))?;
    // A declaration that is readable as ASCII cannot be in UTF-16, whatever it declares.
    Some(encoding.output_encoding())
}

fn guess_encoding(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Allow)
}
