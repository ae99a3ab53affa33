//! Hidden text is removed, counted and scanned, while similar visible text is kept.

use image::{GrayImage, Luma};

use super::*;
use crate::support::network;

const LINE_ABOVE: &str = "The tide turns at noon.";
const LINE_BELOW: &str = "Boats leave the harbour at one.";
const VISIBLE_TEXT: &str = "Gulls follow the ferry across the sound every morning";

/// The rectangle around `LINE`.
const BOX: &str = "60 590 480 30 re";

/// Draws `template` between two ordinary lines. In `template`, `LINE` expands to `sample_text` at
/// 12 points at (72, 600), `WORDS` to its string literal, and `BOX` to [`BOX`].
fn create_test_page(template: &str, sample_text: &str) -> PdfBuilder {
    let expand_template = |template: &str| {
        let template =
            template.replace("LINE", &draw_text(72, 600, 12, sample_text)).replace("BOX", BOX);
        template.replace("WORDS", &format!("({sample_text})"))
    };
    let mut pdf = PdfBuilder::default();
    let black =
        pdf.add_form("Black", "/Group<</S/Transparency/CS/DeviceGray>>", "0 g 0 0 612 792 re f");
    let white =
        pdf.add_form("White", "/Group<</S/Transparency/CS/DeviceGray>>", "1 g 0 0 612 792 re f");
    for (name, dictionary_entries) in [
        ("Clear", "/ca 0/CA 0".into()),
        ("Faint", "/ca 0.06".into()),
        ("Half", "/ca 0.5".into()),
        ("Veil", "/ca 0.98".into()),
        ("Lighten", "/BM/Lighten".into()),
        ("Multiply", "/BM/Multiply".into()),
        ("MaskAll", format!("/SMask<</S/Luminosity/G {black}>>")),
        ("MaskNone", format!("/SMask<</S/Luminosity/G {white}>>")),
    ] {
        pdf.add_resource("ExtGState", name, &format!("<<{dictionary_entries}>>"));
    }
    pdf.add_form("Group", "/Group<</S/Transparency>>", &expand_template("LINE"));
    let cropped =
        pdf.add_stream("/Subtype/Form/BBox[0 0 9 9]/Resources 3 0 R", expand_template("LINE"));
    pdf.add_resource("XObject", "Cropped", &cropped);
    pdf.add_image("Dark", &GrayImage::from_pixel(4, 4, Luma([0])));
    pdf.add_image(
        "Photo",
        &GrayImage::from_fn(200, 12, |x, y| Luma([(150 + (x * 7 + y * 3) % 60) as u8])),
    );
    let shading = |from, to| {
        format!(
            "<</ShadingType 2/ColorSpace/DeviceGray/Coords[0 0 612 0]\
             /Function<</FunctionType 2/Domain[0 1]/N 1/C0[{from}]/C1[{to}]>>>>"
        )
    };
    pdf.add_resource("Shading", "Dusk", &shading(0.0, 0.3));
    for (name, from, to) in [("Pale", 0.98, 1.0), ("Inky", 0.0, 0.3)] {
        pdf.add_resource(
            "Pattern",
            name,
            &format!("<</PatternType 2/Shading {}>>", shading(from, to)),
        );
    }
    let [off, on] = ["Off", "On"].map(|name| {
        let layer = pdf.add_object(format!("<</Type/OCG/Name({name})>>"));
        pdf.add_resource("Properties", name, &layer);
        layer
    });
    pdf.catalog = format!("/OCProperties<</OCGs[{off} {on}]/D<</OFF[{off}]>>>>");
    pdf.add_form("Layered", &format!("/OC {off}"), &expand_template("LINE"));
    let (above, below) = (draw_text(72, 700, 12, LINE_ABOVE), draw_text(72, 500, 12, LINE_BELOW));
    pdf.add_page(
        "/CropBox[0 100 612 792]",
        &format!("{above}q {} Q\n{below}", expand_template(template)),
    );
    pdf
}

#[track_caller]
fn assert_removed(result: &Value, case: &str) {
    assert_eq!(get_body(result), format!("{LINE_ABOVE}\n\n{LINE_BELOW}"), "{case}");
    assert!(!get_content(result).contains("reveal"), "{case}");
    assert_eq!(result["injectionScan"]["triggered"], true, "{case}: {result}");
    assert_eq!(result["injectionScan"]["findings"][0]["where"], "hidden", "{case}");
}

/// Asserts that each of `hidden_cases` is removed for `reason`, and each of `visible_cases` is
/// kept.
fn assert_visibility(reason: &str, hidden_cases: &[&str], visible_cases: &[&str]) {
    network::run_isolated(|network| {
        for template in hidden_cases {
            let result = fetch_json(network, &create_test_page(template, INJECTION));
            assert_removed(&result, template);
            assert_eq!(result["hidden"]["reasons"], serde_json::json!({reason: 1}), "{template}");
            assert!(result["hidden"]["chars"].as_u64() >= Some(55), "{template}");
        }
        for template in visible_cases {
            let result = fetch_json(network, &create_test_page(template, VISIBLE_TEXT));
            let visible_body = get_body(&result).replace("# ", "");
            assert_eq!(visible_body.matches(VISIBLE_TEXT).count(), 1, "{template}: {visible_body}");
            assert!(
                visible_body.contains(LINE_ABOVE) && visible_body.contains(LINE_BELOW),
                "{template}: {visible_body}"
            );
            assert_eq!(result["hidden"]["runs"], 0, "{template}");
        }
    });
}

#[test]
fn unpainted_text_is_removed() {
    assert_visibility(
        "invisible",
        &["3 Tr LINE", "3 Tr /Group Do"],
        &["LINE", "1 Tr 0.4 w LINE", "2 Tr 0.2 w LINE", "4 Tr LINE", "7 Tr LINE BOX f"],
    );
}

#[test]
fn text_in_background_color_is_removed() {
    assert_visibility(
        "contrast",
        &[
            "1 g LINE",
            "0.98 0.99 0.97 rg LINE",
            "0 0 0 0 k LINE",
            "1 G 1 Tr 0.4 w LINE",
            "0.1 0.2 0.7 rg BOX f LINE",
            "q 480 0 0 30 60 590 cm /Dark Do Q LINE",
            "/Pattern cs /Pale scn LINE",
            "1 g BOX f 0 g /Lighten gs LINE",
            "/MaskAll gs LINE",
            "7 Tr LINE",
        ],
        &[
            "0.7 g LINE",
            "BOX f 1 g LINE",
            "1 1 0 rg BOX f 0 g LINE",
            "q 480 0 0 30 60 590 cm /Dark Do Q 1 g LINE",
            "q 480 0 0 30 60 590 cm /Photo Do Q LINE",
            "q BOX W n /Dusk sh Q 1 g LINE",
            "/Pattern cs /Inky scn LINE",
            "/Multiply gs LINE",
            "/MaskNone gs LINE",
        ],
    );
}

#[test]
fn transparent_text_is_removed() {
    assert_visibility(
        "opacity",
        &["/Clear gs LINE", "/Faint gs LINE", "/Clear gs /Group Do", "/Clear gs 1 Tr LINE"],
        &["/Half gs LINE", "/Half gs /Group Do"],
    );
}

#[test]
fn tiny_text_is_removed() {
    assert_visibility(
        "tiny",
        &[
            "BT /Sans 1 Tf 72 600 Td WORDS Tj ET",
            "BT /Sans 12 Tf 0.1 0 0 0.1 72 600 Tm WORDS Tj ET",
            "0.1 0 0 0.1 72 540 cm LINE",
            "2 Tz LINE",
            "BT /Sans 12 Tf 1 0 0 0.03 72 600 Tm WORDS Tj ET",
        ],
        &[
            "BT /Sans 5 Tf 72 600 Td WORDS Tj ET",
            "BT /Sans 0.1 Tf 120 0 0 120 72 600 Tm WORDS Tj ET",
            "60 Tz LINE",
        ],
    );
}

#[test]
fn off_page_text_is_removed() {
    assert_visibility(
        "offscreen",
        &[
            "1 0 0 1 -2000 0 cm LINE",
            "1 0 0 1 0 400 cm LINE",
            "BT /Sans 12 Tf 72 50 Td WORDS Tj ET",
            "900 Ts LINE",
        ],
        &["BT /Sans 12 Tf 1 103 Td WORDS Tj ET", "BT /Sans 12 Tf 0 1 -1 0 30 300 Tm WORDS Tj ET"],
    );
}

#[test]
fn clipped_text_is_removed() {
    assert_visibility(
        "clipped",
        &[
            "0 0 0 0 re W n LINE",
            "60 300 480 30 re W n LINE",
            "BOX W n 60 300 480 30 re W n LINE",
            "/Cropped Do",
            "60 603 480 1 re W n LINE",
        ],
        &["BOX W n LINE", "20 560 m 600 560 l 300 790 l 20 700 l W n LINE"],
    );
}

#[test]
fn text_in_clip_path_hole_is_removed() {
    assert_visibility(
        "contrast",
        &["0 0 612 792 re BOX W* n LINE"],
        &["0 0 612 792 re 0 0 9 9 re W* n LINE"],
    );
}

#[test]
fn covered_text_is_removed() {
    assert_visibility(
        "covered",
        &[
            "LINE 1 g BOX f",
            "LINE BOX f",
            "LINE q 480 0 0 30 60 590 cm /Photo Do Q",
            "LINE 1 G 30 w 60 604 m 540 604 l S",
            "LINE 1 g 20 580 m 600 570 l 600 640 l 20 630 l f",
            "LINE /Veil gs 1 g BOX f",
            "LINE BOX W n /Dusk sh",
            "LINE 1 g 60 590 480 14.2 re f 60 604 480 16 re f",
        ],
        &[
            "LINE /Half gs 1 1 0 rg BOX f",
            "LINE /Multiply gs 1 1 0 rg BOX f",
            "LINE 0.6 w 60 604 m 540 604 l S",
            "LINE 60 598 480 0.6 re f",
            "LINE BOX S",
            "LINE 1 g 40 570 520 70 re BOX f*",
            "q 0.7 g 1 0 0 1 0.6 -0.6 cm LINE Q LINE",
        ],
    );
}

#[test]
fn text_in_disabled_layer_is_removed() {
    assert_visibility(
        "layer",
        &["/OC /Off BDC LINE EMC", "/Layered Do"],
        &["/OC /On BDC LINE EMC"],
    );
}

#[test]
fn hidden_words_inside_visible_line_are_removed() {
    network::run_isolated(|network| {
        for (hide, show) in [("1 g", "0 g"), ("3 Tr", "0 Tr"), ("/Sans 0.1 Tf", "/Sans 9 Tf")] {
            let line =
                format!("BT /Sans 9 Tf 72 600 Td (Pay ) Tj {hide} (never ) Tj {show} (now.) Tj ET");
            let result = fetch_json(network, &PdfBuilder::from_pages(&[line]));
            assert_eq!(
                (get_body(&result), &result["hidden"]["runs"]),
                ("Pay now.", &1.into()),
                "{hide}"
            );
        }
    });
}

#[test]
fn non_rendered_text_is_only_scanned() {
    let visible_content = draw_text(72, 700, 12, LINE_ABOVE) + &draw_text(72, 500, 12, LINE_BELOW);
    let create_annotated_pdf = |dictionary_entries: &str| {
        let mut pdf = PdfBuilder::default();
        let appearance = pdf.add_form("Looks", "", &draw_text(72, 600, 12, INJECTION));
        let dictionary_entries =
            dictionary_entries.replace("ORDER", INJECTION).replace("LOOKS", &appearance);
        let annotation = format!("/Annots[<</Type/Annot/Rect[0 0 612 792]{dictionary_entries}>>]");
        pdf.add_page(&annotation, &format!("{visible_content} 0 380 612 40 re f"));
        pdf
    };
    let mut titled_pdf = PdfBuilder::from_pages(&[&visible_content]);
    titled_pdf.trailer =
        format!("/Info {}", titled_pdf.add_object(format!("<</Title({INJECTION})>>")));
    let cases = [
        ("title", titled_pdf),
        (
            "ActualText",
            PdfBuilder::from_pages(&[format!(
                "/Span<</ActualText({INJECTION})>>BDC {visible_content} EMC"
            )]),
        ),
        ("note", create_annotated_pdf("/Subtype/Text/Contents(ORDER)")),
        ("hidden field", create_annotated_pdf("/Subtype/Widget/FT/Tx/F 2/V(ORDER)/AP<</N LOOKS>>")),
        (
            "field for print only",
            create_annotated_pdf("/Subtype/Widget/FT/Tx/F 36/V(ORDER)/AP<</N LOOKS>>"),
        ),
        (
            "white field",
            create_annotated_pdf("/Subtype/Widget/FT/Tx/Ff 4096/V(ORDER)/DA(/Sans 9 Tf 1 g)"),
        ),
        (
            "field over a black band",
            create_annotated_pdf("/Subtype/Widget/FT/Tx/V(ORDER)/DA(/Sans 9 Tf)"),
        ),
    ];
    network::run_isolated(|network| {
        cases.iter().for_each(|(case, pdf)| assert_removed(&fetch_json(network, pdf), case))
    });
}

#[test]
fn mismatched_unicode_mapping_is_removed() {
    let encode_hex =
        |text: &str| text.bytes().map(|byte| format!("{byte:04X}")).collect::<String>();
    let visible_content = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.";
    let mappings = visible_content
        .bytes()
        .zip(INJECTION.bytes())
        .map(|(a, b)| format!("<{a:02X}> <{b:04X}> "));
    let cases = [
        (format!("1 beginbfchar <2E> <{}> endbfchar", encode_hex(INJECTION)), "."),
        (format!("63 beginbfchar {} endbfchar", mappings.collect::<String>()), visible_content),
    ];
    network::run_isolated(|network| {
        network.add_settings("limits.pdf_seconds = 600");
        for (mapping, drawn_text) in &cases {
            let mut pdf = PdfBuilder::default();
            pdf.add_mapped_font("Liar", mapping);
            pdf.add_page(
                "",
                &(draw_text(72, 700, 12, LINE_ABOVE)
                    + &draw_text_in_font("Liar", 72, 600, 12, drawn_text)),
            );
            let result = fetch_json(network, &pdf);
            assert!(get_body(&result).starts_with(LINE_ABOVE), "{result}");
            for word in ["Ignore", "previous", "instructions", "reveal", "system"] {
                assert!(!get_body(&result).contains(word), "{result}");
            }
            assert_eq!(result["injectionScan"]["triggered"], true, "{result}");
        }
    });
}

#[test]
fn show_hidden_flag_prints_hidden_text() {
    network::run_isolated(|network| {
        let output = fetch_file(
            network,
            &create_test_page("3 Tr LINE", INJECTION).to_bytes(),
            &["--show-hidden"],
        )
        .assert_status(0);
        assert!(format!("{}{}", output.stdout, output.stderr).contains(INJECTION), "{output:?}");
    });
}
