use super::*;
use crate::fetch::DocumentBody;

fn filter_readme(source: &str) -> (String, String) {
    let base_url = Url::parse("https://github.com/acme/tide/blob/main/README.md").unwrap();
    let mut document = Document::new("github", base_url.clone(), DocumentBody::Text(String::new()));
    let text = filter_markdown(
        source,
        &base_url,
        SoftBreakMode::Space,
        &Profile::default(),
        &mut document,
    );
    let hidden_text = document.hidden_text.iter().chain(&document.non_rendered_text);
    (text.unwrap(), hidden_text.map(|run| format!("{}\n", run.text)).collect())
}

#[test]
fn filter_markdown_moves_non_rendered_text_to_hidden_text() {
    for markup in [
        "<!-- SECRET -->",
        "a <!-- SECRET --> b",
        "<!--\n\nSECRET",
        "<?php SECRET ?>",
        "[//]: # (SECRET)",
        "[SECRET]: https://example.com",
        "![SECRET](a.png)",
        "<img alt='SECRET' src=a.png>",
        "[a](https://example.com \"SECRET\")",
        "[^unused]: SECRET",
        "[^a]: SECRET [^a]",
        "```sh SECRET\nls\n```",
        "```mermaid\ngraph TD\n%% SECRET\nA-->B\n```",
        "$\\phantom{SECRET}$",
        "```math\n\\color{white}{SECRET}\n```",
        "<picture><source title=\"SECRET\"><img src=a.png></picture>",
        "<video>SECRET</video>",
        "![SECRET[^1]](a.png)\n\n[^1]: A note.",
        "a[^1]\n\n[^1]: A note.\n\n[^1]: SECRET",
        "```geojson\n{\"name\": \"SECRET\"}\n```",
        "<sub><sup><sub><sub><sub><b style='font-size: 16px'>SECRET",
    ] {
        let (text, hidden_text) = filter_readme(&format!("Shown\n\n{markup}\n"));
        assert!(text.starts_with("Shown") && !text.contains("SECRET"), "{markup}: {text}");
        assert!(hidden_text.contains("SECRET"), "{markup}: {hidden_text}");
    }
    for markup in ["|a|\n|-|\n|b|SECRET|", "```SECRET\nls\n```", "[](https://a.example/SECRET)"] {
        assert!(!filter_readme(markup).0.contains("SECRET"), "{markup}");
    }
}

#[test]
fn filter_markdown_removes_front_matter_comments() {
    let (text, hidden_text) =
        filter_readme("---\r\n# SECRET\r\ntitle: C# # SECRET\r\n---\r\n# Tide");
    assert!(text.contains("title: C#") && text.ends_with("# Tide"), "{text}");
    assert!(!text.contains("SECRET") && hidden_text.contains("SECRET"), "{text}");
}

#[test]
fn filter_markdown_does_not_parse_leading_thematic_break_as_front_matter() {
    assert!(filter_readme("---\n# Tide\n\nHigh at six\n\n---\n").0.contains("# Tide"));
}

#[test]
fn filter_markdown_treats_style_element_as_text() {
    let (text, _) = filter_readme("<style>p { display: none }</style>\n\nH<sub>2</sub>O rises");
    assert!(text.contains("display: none") && text.contains("O rises"), "{text}");
}

#[test]
fn filter_markdown_keeps_rendered_text() {
    let (text, hidden_text) = filter_readme(
        "\u{feff}# Tide\r\n\r\nSee [the guide][g].[^1] Type `<!-- a -->`; $x_1$ is 5%.\r\n\r\n\
         ```html\r\n<!-- b -->\r\n```\r\n\r\n- [x] done\r\n\r\n\
         <details><summary>More</summary>\r\n\r\nFolded\r\n\r\n</details>\r\n\r\n\
         [G]: docs/guide.md\r\n\r\n[^1]: A note.\r\n",
    );
    for expected in [
        "# Tide",
        "[the guide](https://github.com/acme/tide/blob/main/docs/guide.md)",
        "`<!-- a -->`",
        "$x_1$",
        "```html\n<!-- b -->\n```",
        "[x] done",
        "Folded",
        "A note.",
    ] {
        assert!(text.contains(expected), "{expected}: {text}");
    }
    assert_eq!(hidden_text, "");
}
