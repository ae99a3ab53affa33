//! Damaged files return their readable pages, and pages that exceed resource limits are skipped.

use super::builder::deflate;
use super::*;
use crate::support::network;

fn find_offset(file: &[u8], text: &str) -> usize {
    memchr::memmem::find(file, text.as_bytes()).unwrap()
}

/// Fetches a three-page file whose second page `add_page` writes, and checks the other two.
#[track_caller]
fn fetch_with_middle_page(network: &TestNetwork, add_page: impl FnOnce(&mut PdfBuilder)) -> Value {
    let mut pdf = create_numbered_pages(1);
    add_page(&mut pdf);
    pdf.add_page("", &draw_text(72, 700, 12, "Sheet 3."));
    let result = fetch_json(network, &pdf);
    assert!(
        get_body(&result).contains("Sheet 1.") && get_body(&result).contains("Sheet 3."),
        "{result}"
    );
    result
}

#[track_caller]
fn assert_page_two_missing(result: &Value, expected_notice: &str) {
    assert_eq!(result["partial"], true, "{result}");
    assert!(
        get_notices(result).contains("age 2") && get_notices(result).contains(expected_notice),
        "{result}"
    );
}

#[test]
fn truncated_file_returns_first_pages() {
    network::run_isolated(|network| {
        let file = create_numbered_pages(4).to_bytes();
        let result = fetch_file(network, &file[..find_offset(&file, "Sheet 3")], &["--json"])
            .assert_status(0)
            .parse_json();
        assert!(get_body(&result).contains("Sheet 1.") && get_body(&result).contains("Sheet 2."));
        assert!(get_notices(&result).contains("truncated"));
        assert_eq!(result["partial"], true);
    });
}

#[test]
fn file_without_catalog_is_read_only_without_layers() {
    let remove_catalog = |pdf: &PdfBuilder| {
        let file = pdf.to_bytes();
        [&file[..9], &file[find_offset(&file, "2 0 obj")..find_offset(&file, "xref")]].concat()
    };
    network::run_isolated(|network| {
        let mut pdf = create_numbered_pages(2);
        let result =
            fetch_file(network, &remove_catalog(&pdf), &["--json"]).assert_status(0).parse_json();
        assert!(get_body(&result).contains("Sheet 1.") && get_body(&result).contains("Sheet 2."));
        assert_eq!(result["partial"], true);
        pdf.add_object("<</Type/OCG/Name(Unknown)>>");
        assert_fetch_error(
            fetch_file(network, &remove_catalog(&pdf), &["--json"]),
            "unsupported_content",
            "damaged",
        );
    });
}

#[test]
fn truncation_at_any_offset_is_reported() {
    network::run_isolated(|network| {
        for flags in ["--object-streams=generate", "--linearize"] {
            let file = rewrite_with_qpdf(network, &create_numbered_pages(6), flags);
            assert_eq!(
                fetch_file(network, &file, &["--json"]).parse_json()["partial"],
                false,
                "{flags}"
            );
            for tenths in 0..10 {
                let output = fetch_file(network, &file[..file.len() * tenths / 10], &["--json"]);
                match output.status {
                    0 => assert_eq!(output.parse_json()["partial"], true, "{flags}: {output:?}"),
                    _ => assert_fetch_error(output, "unsupported_content", "damaged or truncated"),
                }
            }
        }
    });
}

#[test]
fn wrong_xref_offsets_lose_no_text() {
    network::run_isolated(|network| {
        let file = create_numbered_pages(2).to_bytes();
        let shifted = [&file[..9], b"% a comment that moves every object\n", &file[9..]].concat();
        assert_eq!(
            fetch_file(network, &shifted, &[]).assert_status(0).get_body(),
            fetch_file(network, &file, &[]).get_body()
        );
    });
}

#[test]
fn damaged_page_is_skipped_with_notice() {
    network::run_isolated(|network| {
        assert_page_two_missing(
            &fetch_with_middle_page(network, |pdf| pdf.add_page_with_reference("", "999 0 R")),
            "damaged",
        );
        let garbled = fetch_with_middle_page(network, |pdf| {
            let content = pdf.add_stream("/Filter/FlateDecode", [0xff; 64]);
            pdf.add_page_with_reference("", &content);
        });
        assert_page_two_missing(&garbled, "damaged");
        assert_eq!(fetch_with_middle_page(network, |pdf| pdf.add_page("", ""))["partial"], false);
    });
}

#[test]
fn exponentially_nested_forms_fail_only_their_page() {
    network::run_isolated(|network| {
        network.add_settings("limits.pdf_seconds = 600");
        let result = fetch_with_middle_page(network, |pdf| {
            pdf.add_form("F0", "", &"0 0 9 9 re f ".repeat(100));
            for level in 1..12 {
                pdf.add_form(&format!("F{level}"), "", &format!("/F{} Do ", level - 1).repeat(10));
            }
            pdf.add_page("", "/F11 Do");
        });
        assert_page_two_missing(&result, "too many drawing operations");
    });
}

#[test]
fn decompression_bomb_fails_only_its_page() {
    // 1 GB of spaces.
    let bomb = deflate(&deflate(&b"\x81 ".repeat(8 << 20)));
    network::run_isolated(|network| {
        network.add_settings("limits = { cell_memory_mb = 256, pdf_seconds = 600 }");
        let result = fetch_with_middle_page(network, |pdf| {
            let content =
                pdf.add_stream("/Filter[/FlateDecode/FlateDecode/RunLengthDecode]", &bomb);
            pdf.add_page_with_reference("", &content);
        });
        assert_page_two_missing(&result, "limits.cell_memory_mb");
    });
}

#[test]
fn recursive_form_terminates() {
    network::run_isolated(|network| {
        fetch_with_middle_page(network, |pdf| {
            pdf.add_form("Again", "", "/Again Do");
            pdf.add_page("", "/Again Do");
        });
    });
}

#[test]
fn deeply_nested_array_does_not_affect_other_pages() {
    network::run_isolated(|network| {
        fetch_with_middle_page(network, |pdf| pdf.add_page("", &("[".repeat(1_000_000) + " TJ")));
    });
}

#[test]
fn huge_media_box_does_not_affect_other_pages() {
    network::run_isolated(|network| {
        fetch_with_middle_page(network, |pdf| {
            pdf.add_page("/MediaBox[0 0 999999999 999999999]", "1 g 0 0 9 9 re f")
        });
    });
}

#[test]
fn cyclic_page_tree_terminates() {
    network::run_isolated(|network| {
        let file = create_numbered_pages(1).to_bytes();
        let kids_offset = find_offset(&file, "/Kids[") + 6;
        let cyclic_file = [&file[..kids_offset], b"2 0 R 2 0 R ", &file[kids_offset..]].concat();
        assert!(
            fetch_file(network, &cyclic_file, &[]).assert_status(0).get_body().contains("Sheet 1.")
        );
    });
}

#[test]
fn timeout_error_names_pdf_seconds_limit() {
    network::run_isolated(|network| {
        network.add_settings("limits.pdf_seconds = 0.001");
        assert_fetch_error(
            fetch_file(network, &create_numbered_pages(500).to_bytes(), &["--json"]),
            "timeout",
            "limits.pdf_seconds",
        );
    });
}
