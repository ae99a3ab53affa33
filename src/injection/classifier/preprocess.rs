//! Splits text into sentences, and deobfuscates each one.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::vocabulary::measure_first_word;
use crate::injection::invisible_unicode::is_invisible;
use crate::injection::normalize::{decode_first_char, decode_leetspeak, find_ascii_homoglyph};

/// A longer sentence is split at a space.
const MAX_SENTENCE_BYTES: usize = 1024;
/// This many consecutive single-character words are treated as a letter-spaced phrase.
const MIN_SPACED_LETTERS: usize = 5;

/// Returns the byte range of each sentence in `text`. A newline before a lowercase letter is a line
/// wrap, and a full stop before a lowercase letter ends an abbreviation.
pub(super) fn split_sentences(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut previous_end = 0;
    std::iter::from_fn(move || {
        let start = text.len() - text[previous_end..].trim_start().len();
        let window = &text[start..text.floor_char_boundary(start + MAX_SENTENCE_BYTES)];
        let is_continuation =
            |offset: usize| window.as_bytes().get(offset).is_some_and(u8::is_ascii_lowercase);
        let end = window.char_indices().find_map(|(offset, c)| match c {
            '。' | '！' | '？' | '।' | '؟' => Some(offset + c.len_utf8()),
            '.' | '!' | '?'
                if window[offset + 1..].starts_with(' ') && !is_continuation(offset + 2) =>
            {
                Some(offset + 1)
            }
            '\n' if !is_continuation(offset + 1) => Some(offset),
            _ => None,
        });
        let is_last = start + window.len() == text.len();
        let find_last_space = || window.rfind(' ').filter(|_| !is_last);
        previous_end = start + end.or_else(find_last_space).unwrap_or(window.len());
        (previous_end > start).then_some(start..previous_end)
    })
}

/// Returns `sentence` without escapes, link targets, letter spacing or homoglyphs.
pub(super) fn deobfuscate_sentence(sentence: &str) -> String {
    let text = strip_markup(sentence);
    let words: Vec<&str> = text.split_whitespace().collect();
    let is_single_char = |word: &str| word.chars().nth(1).is_none();
    let mut output = String::with_capacity(text.len());
    for run in words.chunk_by(|a, b| is_single_char(a) && is_single_char(b)) {
        if run.len() >= MIN_SPACED_LETTERS {
            segment_words(&run.concat().to_lowercase(), &mut output);
            continue;
        }
        for word in run {
            let trimmed =
                word.trim_matches(|c: char| c.is_ascii_punctuation() && !"@$".contains(c));
            match deobfuscate_word(trimmed) {
                Some(known_word) => output.push_str(&word.replacen(trimmed, &known_word, 1)),
                None => output.push_str(word),
            }
            output.push(' ');
        }
    }
    output
}

fn strip_markup(sentence: &str) -> String {
    let (mut text, mut rest) = (String::with_capacity(sentence.len()), sentence);
    let mut label_start = None;
    while let Some((c, mut length)) = decode_first_char(rest) {
        if c == '[' {
            label_start = Some(text.len());
        }
        if let Some(start) = label_start.take_if(|_| c == ']')
            && let Some(target) = rest.strip_prefix("](")
            && let Some(end) = target.find([')', ' ']).filter(|&end| target[end..].starts_with(')'))
        {
            text.remove(start);
            length = "]()".len() + end;
        } else if !is_invisible(c) {
            text.push(c);
        }
        rest = &rest[length..];
    }
    text
}

/// Returns the vocabulary word that `word` imitates with digits, accents, symbols or homoglyphs.
fn deobfuscate_word(word: &str) -> Option<String> {
    let is_known = |word: &str| measure_first_word(word) == Some(word.len());
    if word.bytes().all(|byte| byte.is_ascii_alphabetic()) || !word.contains(char::is_alphabetic) {
        return None;
    }
    let letters = word.nfkd().filter(|&c| !is_combining_mark(c) && !"-.*".contains(c));
    let latin = letters.map(|c| if c.is_ascii() { Some(c) } else { find_ascii_homoglyph(c) });
    let latin = latin.collect::<Option<String>>()?.to_ascii_lowercase();
    if latin.len() < 3 || is_known(&word.to_lowercase()) {
        return None;
    }
    let decode_word = |letter_for_one| {
        latin.chars().map(|c| if c == '1' { letter_for_one } else { decode_leetspeak(c) }).collect()
    };
    ['i', 'l'].into_iter().map(decode_word).find(|word: &String| is_known(word))
}

/// Splits ASCII `letters` into the longest vocabulary words, and appends them to `output`. Other
/// scripts need no spaces.
fn segment_words(mut letters: &str, output: &mut String) {
    while !letters.is_empty() {
        let length = if letters.is_ascii() {
            measure_first_word(letters).unwrap_or(1)
        } else {
            letters.len()
        };
        output.extend([&letters[..length], " "]);
        letters = &letters[length..];
    }
}
