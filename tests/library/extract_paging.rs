//! Tests the outline, phrase search and paging.

use fumehood::ErrorCode;
use fumehood::internal::extract::{find_phrase, get_chunk, render_outline};
use proptest::prelude::*;

const MARKDOWN: &str = "# Café\n\nIntro.\n\n## Set-up\n\nRun the **Quick** [start](https://example.com/zebra) now.\n\n\
    ```sh\n# no heading\n\nmake\n```\n\n## 潮汐\n\n高潮在六点。\n";

fn split_into_chunks(text: &str, max_chars: Option<usize>, max_bytes: Option<usize>) -> Vec<&str> {
    let (mut chunks, mut offset) = (Vec::new(), Some(0));
    while let Some(current_offset) = offset {
        let chunk = get_chunk(text, current_offset, max_chars, max_bytes).unwrap();
        chunks.push(chunk.text);
        offset = chunk.next_offset;
    }
    chunks
}

#[test]
fn outline_offsets_point_to_headings() {
    assert_eq!(
        render_outline(MARKDOWN),
        "# Café (offset 0)\n## Set-up (offset 16)\n## 潮汐 (offset 116)\n"
    );
    assert!(get_chunk(MARKDOWN, 116, None, None).unwrap().text.starts_with("## 潮汐"));
}

#[test]
fn find_matches_normalized_text() {
    let excerpts = find_phrase(MARKDOWN, "the quick START now");
    assert!(excerpts.starts_with("(offset 27) Café > Set-up\nRun the **Quick**"), "{excerpts}");
}

#[test]
fn find_reports_heading_path() {
    assert!(find_phrase(MARKDOWN, "六点").contains("Café > 潮汐\n高潮在六点。"));
}

#[test]
fn find_returns_empty_string_without_match() {
    assert_eq!(find_phrase(MARKDOWN, "giraffe"), "");
}

#[test]
fn find_includes_header_row_of_long_table() {
    let rows: String = (0..500).map(|row| format!("| item{row}x | {row} |\n")).collect();
    let excerpts = find_phrase(&format!("| Name | Count |\n| --- | --- |\n{rows}"), "item400x");
    assert!(excerpts.contains("| Name | Count |") && excerpts.contains("| item400x | 400 |"));
    assert!(!excerpts.contains("item100x"));
}

#[test]
fn chunks_end_at_block_boundaries() {
    let first_lines: Vec<_> = split_into_chunks(MARKDOWN, Some(75), None)
        .iter()
        .map(|chunk| chunk.lines().next().unwrap())
        .collect();
    assert_eq!(first_lines, ["# Café", "## Set-up", "```sh"]);
}

#[test]
fn offset_past_end_is_rejected() {
    assert_eq!(get_chunk(MARKDOWN, 500, None, None).unwrap_err().code, ErrorCode::InvalidArgument);
    assert_eq!(get_chunk("", 0, Some(5), None).unwrap().text, "");
}

proptest! {
    #[test]
    fn chunks_respect_limits(
        text in "(word |é|潮。|😀|\n|\n\n|\r\n|# |```\n|- |\\| ){1,120}",
        max_chars in 1..60_usize,
        max_bytes in 4..120_usize,
    ) {
        let chunks = split_into_chunks(&text, Some(max_chars), Some(max_bytes));
        prop_assert!(chunks.iter().all(|chunk| chunk.len() <= max_bytes && chunk.chars().count() <= max_chars));
    }

    #[test]
    fn chunks_concatenate_to_original_text(
        text in "(word |é|潮。|😀|\n|\n\n|\r\n|# |```\n|- |\\| ){1,120}",
        max_chars in 1..60_usize,
        max_bytes in 4..120_usize,
    ) {
        let chunks = split_into_chunks(&text, Some(max_chars), Some(max_bytes));
        prop_assert_eq!(chunks.concat(), text);
    }

    #[test]
    fn find_matches_word_in_arbitrary_text(before in "(\\PC|\n|\n\n|# |```){0,40}", after in "(\\PC|\n){0,40}") {
        let text = format!("{before} Needle {after}");
        prop_assert!(find_phrase(&text, "needle").contains("Needle"));
    }
}
