//! OCR of scanned pages and images.

use image::GrayImage;

use super::*;
use crate::support::network;

const SCANNED_LINES: [&str; 2] =
    ["The harbour master opens the lock at seven.", "Every boat must show a light after sunset."];

/// Renders a page with [`SCANNED_LINES`], followed by `extra_content`.
fn render_page(network: &TestNetwork, extra_content: &str) -> GrayImage {
    network.add_settings("limits.pdf_seconds = 600");
    let content = draw_text(72, 700, 16, SCANNED_LINES[0])
        + &draw_text(72, 676, 16, SCANNED_LINES[1])
        + extra_content;
    fetch_file(
        network,
        &PdfBuilder::from_pages(&[content]).to_bytes(),
        &["--screenshot", "page.png"],
    )
    .assert_status(0);
    image::open(network.temp_directory().join("page.png")).unwrap().into_luma8()
}

fn add_scan(pdf: &mut PdfBuilder, page_image: &GrayImage, overlay: &str) {
    pdf.add_image("Scan", page_image);
    pdf.add_page("", &format!("q 612 0 0 792 0 0 cm /Scan Do Q {overlay}"));
}

fn create_scanned_pdf(page_image: &GrayImage, overlay: &str) -> PdfBuilder {
    let mut pdf = PdfBuilder::default();
    add_scan(&mut pdf, page_image, overlay);
    pdf
}

#[test]
fn scan_is_read_with_ocr_notice() {
    network::run_isolated(|network| {
        let result = fetch_json(
            network,
            &create_scanned_pdf(
                &render_page(network, ""),
                &draw_text(72, 60, 10, "Received in May"),
            ),
        );
        let text = get_body(&result);
        assert!(text.contains(&SCANNED_LINES.join(" ")), "{text}");
        assert_eq!(text.matches("Received in May").count(), 1, "{text}");
        assert!(get_notices(&result).contains("OCR"));
    });
}

#[test]
fn scan_text_layer_is_never_trusted() {
    network::run_isolated(|network| {
        let page_image = render_page(network, "");
        let create_text_layer = |first, second| {
            format!("3 Tr {}{}", draw_text(72, 700, 16, first), draw_text(72, 676, 16, second))
        };
        let mismatched_result = fetch_json(
            network,
            &create_scanned_pdf(
                &page_image,
                &create_text_layer(INJECTION, "Boats need no lights."),
            ),
        );
        assert_eq!(get_body(&mismatched_result), SCANNED_LINES.join(" "));
        assert_eq!(mismatched_result["injectionScan"]["triggered"], true);
        assert_eq!(mismatched_result["hidden"]["reasons"]["invisible"], 1);

        let matching_result = fetch_json(
            network,
            &create_scanned_pdf(
                &page_image,
                &create_text_layer(SCANNED_LINES[0], SCANNED_LINES[1]),
            ),
        );
        assert_eq!(get_body(&matching_result), SCANNED_LINES.join(" "));
        assert_eq!(matching_result["hidden"]["runs"], 0);
    });
}

#[test]
fn image_ocr_omits_faint_text() {
    network::run_isolated(|network| {
        render_page(network, &format!("0.97 g {}", draw_text(72, 600, 16, INJECTION)));
        let file = std::fs::read(network.temp_directory().join("page.png")).unwrap();
        network.start_site("example.com", move |_| {
            network::MockResponse::bytes("image/png", file.clone())
        });
        let result = command::run_command(
            network.fumehood_command(),
            &["fetch", "--json", "example.com/a"],
            "",
        )
        .parse_json();
        assert_eq!(
            (get_body(&result), &result["route"]),
            (&*SCANNED_LINES.join(" "), &"image".into())
        );
    });
}

#[test]
fn scan_without_tesseract_fails_with_install_hint() {
    network::run_isolated(|network| {
        let page_image = render_page(network, "");
        network.add_settings("pdf.tesseract = '/nowhere/tesseract'");
        let scanned_file =
            create_scanned_pdf(&page_image, &format!("3 Tr {}", draw_text(72, 700, 16, INJECTION)))
                .to_bytes();
        assert_fetch_error(
            fetch_file(network, &scanned_file, &["--json"]),
            "missing_program",
            "apt install tesseract-ocr",
        );
    });
}

#[test]
fn mixed_pdf_without_tesseract_names_unread_pages() {
    network::run_isolated(|network| {
        let page_image = render_page(network, "");
        network.add_settings("pdf.tesseract = '/nowhere/tesseract'");
        let mut mixed_pdf = create_numbered_pages(1);
        add_scan(&mut mixed_pdf, &page_image, "");
        let result = fetch_json(network, &mixed_pdf);
        assert!(get_body(&result).contains("Sheet 1."));
        assert!(
            get_notices(&result).contains("page 2") && get_notices(&result).contains("tesseract")
        );
        assert_eq!(result["partial"], true);
    });
}

#[test]
fn error_names_missing_ocr_language() {
    network::run_isolated(|network| {
        let file = create_scanned_pdf(&render_page(network, ""), "").to_bytes();
        network.add_settings("pdf.ocr_languages = ['xyz']");
        assert_fetch_error(fetch_file(network, &file, &["--json"]), "missing_program", "xyz");
    });
}

const STAMP_LINE: &str =
    "Certified copy, filed with the clerk of the harbour court on the third of May.";

fn create_long_stamp() -> String {
    draw_lines(72, 90, &[STAMP_LINE; 4])
}

/// Returns a page of ordinary text, with the [`SCANNED_LINES`] region of `page_image` as a figure.
fn create_page_with_figure(page_image: &GrayImage) -> PdfBuilder {
    let mut pdf = PdfBuilder::default();
    pdf.add_image("Figure", &image::imageops::crop_imm(page_image, 100, 120, 800, 160).to_image());
    pdf.add_page("", &format!("q 400 0 0 80 72 400 cm /Figure Do Q {}", create_long_stamp()));
    pdf
}

#[test]
fn ocr_reads_image_text_beside_long_text_layer() {
    network::run_isolated(|network| {
        let page_image = render_page(network, "");
        let ocr_layer = format!(
            "3 Tr {}{}",
            draw_text(72, 700, 16, SCANNED_LINES[0]),
            draw_text(72, 676, 16, SCANNED_LINES[1])
        );
        for pdf in [
            create_scanned_pdf(&page_image, &create_long_stamp()),
            create_scanned_pdf(&page_image, &(create_long_stamp() + &ocr_layer)),
            create_page_with_figure(&page_image),
        ] {
            let result = fetch_json(network, &pdf);
            let counts = [SCANNED_LINES[0], SCANNED_LINES[1], STAMP_LINE]
                .map(|line| get_body(&result).matches(line).count());
            assert_eq!(counts, [1, 1, 4], "{result}");
            assert_eq!(result["partial"], false);
        }
    });
}

#[test]
fn image_text_without_ocr_makes_result_partial() {
    network::run_isolated(|network| {
        let page_image = render_page(network, "");
        network.add_settings("pdf.tesseract = '/nowhere/tesseract'");
        for pdf in [
            create_scanned_pdf(&page_image, &create_long_stamp()),
            create_page_with_figure(&page_image),
        ] {
            let result = fetch_json(network, &pdf);
            assert_eq!(result["partial"], true);
            assert!(get_notices(&result).contains("tesseract"));
        }
    });
}

#[test]
fn background_image_without_text_needs_no_ocr() {
    network::run_isolated(|network| {
        network.add_settings("pdf.tesseract = '/nowhere/tesseract'");
        let gradient =
            GrayImage::from_fn(300, 400, |x, y| image::Luma([255 - ((x + y) / 10) as u8]));
        assert_eq!(
            fetch_json(network, &create_scanned_pdf(&gradient, &create_long_stamp()))["partial"],
            false
        );
    });
}

#[test]
fn ocr_keeps_words_within_bounds_of_diagonal_watermark() {
    network::run_isolated(|network| {
        let watermark =
            "0.8 G 1 Tr BT /Sans 60 Tf 0.7 0.7 -0.7 0.7 110 370 Tm (CONFIDENTIAL) Tj ET";
        let page_image =
            render_page(network, &draw_text(80, 640, 16, "Moorings cost ninety pounds"));
        let result = fetch_json(network, &create_scanned_pdf(&page_image, watermark));
        assert!(get_body(&result).contains("Moorings cost ninety pounds"), "{result}");
    });
}
