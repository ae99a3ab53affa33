//! Page selection, passwords, screenshots and content type detection.

use super::*;
use crate::support::network;
use crate::support::network::MockResponse;

#[test]
fn pages_flag_selects_pages() {
    network::run_isolated(|network| {
        let file = create_numbered_pages(5).to_bytes();
        let output = fetch_file(network, &file, &["--pages", "2,5-"]).assert_status(0);
        assert_eq!(output.get_body(), "<!-- page 2 -->\n\nSheet 2.\n\n<!-- page 5 -->\n\nSheet 5.");
    });
}

#[test]
fn invalid_page_selection_is_rejected() {
    network::run_isolated(|network| {
        let file = create_numbered_pages(5).to_bytes();
        assert_fetch_error(
            fetch_file(network, &file, &["--json", "--pages", "6"]),
            "invalid_argument",
            "page 5",
        );
        fetch_file(network, &file, &["--pages", "3-1"])
            .assert_status(2)
            .assert_stderr_contains("1-3,7,10-");
    });
}

#[test]
fn page_limit_applies_to_selected_pages() {
    network::run_isolated(|network| {
        let file = create_numbered_pages(5).to_bytes();
        network.add_settings("limits.pdf_pages = 4");
        assert_fetch_error(
            fetch_file(network, &file, &["--json"]),
            "too_large",
            "limits.pdf_pages",
        );
        fetch_file(network, &file, &["--pages", "1-4"]).assert_status(0);
    });
}

#[test]
fn encrypted_file_opens_only_with_its_password() {
    network::run_isolated(|network| {
        for (password, cipher) in
            [("tide", "40"), ("tide", "128 --use-aes=y"), ("marée", "128"), ("marée", "256")]
        {
            let flags = format!("--allow-weak-crypto --encrypt {password} owner {cipher} --");
            let file = rewrite_with_qpdf(network, &create_numbered_pages(1), &flags);
            assert_eq!(
                fetch_file(network, &file, &["--password", password]).assert_status(0).get_body(),
                "Sheet 1."
            );
            assert_fetch_error(
                fetch_file(network, &file, &["--json"]),
                "unsupported_content",
                "pass its password",
            );
            let wrong_password_output =
                fetch_file(network, &file, &["--json", "--password", "ebb"]);
            assert_fetch_error(wrong_password_output, "unsupported_content", "does not open");
        }
        let owner_password_file =
            rewrite_with_qpdf(network, &create_numbered_pages(1), "--encrypt  owner 256 --");
        for flags in [&[][..], &["--password", "ebb"]] {
            assert_eq!(
                fetch_file(network, &owner_password_file, flags).assert_status(0).get_body(),
                "Sheet 1."
            );
        }
    });
}

#[test]
fn screenshot_shows_selected_pages() {
    let pdf = PdfBuilder::from_pages(&["1 0 0 rg 0 0 612 792 re f", "0 0 1 rg 0 0 612 792 re f"])
        .to_bytes();
    network::run_isolated(|network| {
        let sample_screenshot = |flags: &[&str]| {
            fetch_file(network, &pdf, &[&["--screenshot", "shot.png"], flags].concat())
                .assert_status(0);
            let screenshot =
                image::open(network.temp_directory().join("shot.png")).unwrap().into_rgb8();
            (
                screenshot.height(),
                [5, screenshot.height() - 5].map(|y| screenshot.get_pixel(5, y).0),
            )
        };
        let (red, blue) = ([255, 0, 0], [0, 0, 255]);
        assert_eq!(sample_screenshot(&[]), (1584, [red, red]));
        assert_eq!(sample_screenshot(&["--pages", "2"]), (1584, [blue, blue]));
        assert_eq!(sample_screenshot(&["--full-page"]), (3168, [red, blue]));
    });
}

#[test]
fn pdf_detected_by_content_uses_sandboxed_worker() {
    network::run_isolated(|network| {
        for (name, prefix) in
            [("a.txt", ""), ("a", ""), ("b", "\r\n"), ("c", "\u{feff}"), ("a.pdf", "junk\n")]
        {
            std::fs::write(
                network.temp_directory().join(name),
                [prefix.as_bytes(), &create_numbered_pages(1).to_bytes()].concat(),
            )
            .unwrap();
            let result = command::run_command(
                network.fumehood_command(),
                &["fetch", "--json", &format!("./{name}")],
                "",
            )
            .parse_json();
            assert_eq!(
                (get_body(&result), &result["route"]),
                ("Sheet 1.", &"pdf".into()),
                "{name}"
            );
            assert_eq!(result["isolation"]["seccomp"], true);
        }
    });
}

#[test]
fn pdf_is_requested_once_regardless_of_headers() {
    network::run_isolated(|network| {
        let site = network.start_site("example.com", |request| {
            let file = create_numbered_pages(1).to_bytes();
            match request.path.as_str() {
                "/typed" => MockResponse::bytes("application/pdf", file),
                "/untyped" => MockResponse::bytes("application/octet-stream", file),
                "/text" => MockResponse::text(file),
                "/html" => MockResponse::html(file),
                _ => MockResponse::bytes("application/pdf", file)
                    .header("Content-Disposition", "attachment"),
            }
        });
        let paths = ["/typed", "/untyped", "/text", "/html", "/download"];
        for path in paths {
            let output = command::run_command(
                network.fumehood_command(),
                &["fetch", &format!("example.com{path}")],
                "",
            );
            assert_eq!(output.assert_status(0).get_body(), "Sheet 1.", "{path}");
        }
        assert_eq!(site.requested_paths(), paths);
    });
}
