//! Checks that the documentation matches the code.

use std::fs;
use std::path::Path;

use regex::Regex;

fn read_project_file(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

#[test]
fn threat_model_cites_only_existing_tests() {
    let page = read_project_file("docs/threat-model.md");
    let link_pattern = Regex::new(r"\| \[(\w+)\]\(\.\./(\S+\.rs)\)").unwrap();
    let cited_tests: Vec<_> =
        link_pattern.captures_iter(&page).map(|captures| captures.extract().1).collect();
    assert!(cited_tests.len() > 30);
    for [test, file] in cited_tests {
        assert!(read_project_file(file).contains(&format!("fn {test}(")), "no {test} in {file}");
    }
}

#[test]
fn architecture_page_lists_every_module() {
    let (page, lib_source) =
        (read_project_file("docs/architecture.md"), read_project_file("src/lib.rs"));
    for module in Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap().captures_iter(&lib_source) {
        let name = &module[1];
        assert!(
            page.contains(&format!("`{name}/`")) || page.contains(&format!("`{name}.rs`")),
            "{name}"
        );
    }
}

#[test]
fn architecture_page_shows_compiled_library_example() {
    let code_block = format!("```rust\n{}```", include_str!("library_example.rs"));
    assert!(read_project_file("docs/architecture.md").contains(&code_block));
}
