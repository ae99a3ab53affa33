//! Enforces the "May import" column of the source table in `docs/architecture.md`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use regex::Regex;

/// The segments of a path, relative to the crate root.
type ItemPath = Vec<String>;

struct ImportRules {
    /// The other layers that each layer may import.
    allowed_imports: BTreeMap<String, Vec<String>>,
    /// The layer that defines each name that `lib.rs` re-exports.
    root_exports: BTreeMap<String, String>,
}

impl ImportRules {
    fn load() -> Self {
        let read_file = |path| fs::read_to_string(get_project_path(path)).unwrap();
        let (page, lib_source) = (read_file("docs/architecture.md"), read_file("src/lib.rs"));
        let row_pattern = Regex::new(r"(?m)^\| `(\w+)/` \|[^|\n]+\|([^|\n]+)\|$").unwrap();
        let allowed_imports = row_pattern.captures_iter(&page).map(|row| {
            let names = row[2].split('`').skip(1).step_by(2);
            (row[1].to_owned(), names.map(String::from).collect())
        });
        let export_pattern = Regex::new(r"(?m)^pub use ([^;]+);").unwrap();
        let root_exports = (export_pattern.captures_iter(&lib_source))
            .flat_map(|export| expand_path(&tokenize(&export[1]), Vec::new()))
            .map(|path| (path[path.len() - 1].clone(), path[0].clone()));
        Self { allowed_imports: allowed_imports.collect(), root_exports: root_exports.collect() }
    }

    /// Returns the paths in `source` that `module`, as in `net::dns`, may not use. A path that
    /// resolves to no layer, such as `crate::*`, is forbidden too.
    fn find_violations(&self, module: &str, source: &str) -> Vec<String> {
        let module: ItemPath = module.split("::").map(String::from).collect();
        let layer = &module[0];
        let allowed_layers = (self.allowed_imports.get(layer))
            .unwrap_or_else(|| panic!("docs/architecture.md has no row for `{layer}/`"));
        let is_allowed = |path: &ItemPath| {
            let target = path.first().map(|name| self.root_exports.get(name).unwrap_or(name));
            target.is_some_and(|target| target == layer || allowed_layers.contains(target))
        };
        let paths = collect_paths(&tokenize(source), &module).into_iter();
        paths.filter(|path| !is_allowed(path)).map(|path| path.join("::")).collect()
    }
}

fn get_project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn tokenize(source: &str) -> Vec<TokenTree> {
    source.parse::<TokenStream>().unwrap().into_iter().collect()
}

/// Returns every path in `tokens` that starts with `crate` or `super`, including those in macro
/// calls and inline modules. `module` is the module that contains `tokens`.
fn collect_paths(tokens: &[TokenTree], module: &[String]) -> Vec<ItemPath> {
    let mut paths = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match (&tokens[..index], token) {
            // Only the first `super` of `super::super` starts a path.
            (
                [.., TokenTree::Ident(previous), TokenTree::Punct(_), TokenTree::Punct(_)],
                TokenTree::Ident(_),
            ) if previous == "super" => {}
            (_, TokenTree::Ident(name)) if name == "crate" || name == "super" => {
                paths.extend(expand_path(&tokens[index..], module.to_vec()));
            }
            // `pub(crate)` is not a path.
            ([.., TokenTree::Ident(keyword)], TokenTree::Group(group))
                if keyword == "pub" && is_visibility_scope(&group.stream()) => {}
            (preceding_tokens, TokenTree::Group(group)) => {
                let mut module = module.to_vec();
                if let [.., TokenTree::Ident(keyword), TokenTree::Ident(name)] = preceding_tokens
                    && keyword == "mod"
                {
                    module.push(name.to_string());
                }
                paths.extend(collect_paths(&Vec::from_iter(group.stream()), &module));
            }
            _ => {}
        }
    }
    paths
}

fn is_visibility_scope(tokens: &TokenStream) -> bool {
    matches!(&*tokens.to_string(), "crate" | "super")
}

/// Resolves the path or `use` tree at the start of `tokens` against `prefix`.
fn expand_path(tokens: &[TokenTree], mut prefix: ItemPath) -> Vec<ItemPath> {
    match tokens.first() {
        Some(TokenTree::Ident(name)) if name == "crate" => prefix.clear(),
        Some(TokenTree::Ident(name)) if name == "super" => drop(prefix.pop()),
        Some(TokenTree::Ident(name)) if name == "self" => {}
        Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
            return (Vec::from_iter(group.stream()).split(|token| token.to_string() == ","))
                .filter(|subtree| !subtree.is_empty())
                .flat_map(|subtree| expand_path(subtree, prefix.clone()))
                .collect();
        }
        token => prefix.extend(token.map(ToString::to_string)),
    }
    match tokens {
        [_, TokenTree::Punct(first), TokenTree::Punct(second), rest @ ..]
            if first.as_char() == ':' && second.as_char() == ':' =>
        {
            expand_path(rest, prefix)
        }
        _ => vec![prefix],
    }
}

fn list_source_files(path: PathBuf) -> Vec<PathBuf> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| list_source_files(entry.unwrap().path())).collect();
    }
    Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then_some(path))
}

#[test]
fn sources_import_only_allowed_layers() {
    let (rules, source_directory) = (ImportRules::load(), get_project_path("src"));
    let (mut violations, mut file_count) = (Vec::new(), 0);
    for file in list_source_files(source_directory.clone()) {
        let name = file.strip_prefix(&source_directory).unwrap().to_str().unwrap();
        // These three files assemble the layers.
        if ["lib.rs", "main.rs", "internal.rs"].contains(&name) {
            continue;
        }
        let module = name.trim_end_matches(".rs").trim_end_matches("/mod").replace('/', "::");
        let paths = rules.find_violations(&module, &fs::read_to_string(&file).unwrap());
        violations.extend(paths.iter().map(|path| format!("src/{name} uses crate::{path}")));
        file_count += 1;
    }
    assert!(file_count > 100, "found only {file_count} source files");
    assert!(violations.is_empty(), "forbidden imports:\n{}", violations.join("\n"));
}

#[test]
fn import_table_has_no_cycle() {
    let mut remaining = ImportRules::load().allowed_imports;
    while let Some((layer, _)) = (remaining.iter())
        .find(|(_, imports)| imports.iter().all(|import| !remaining.contains_key(import)))
    {
        remaining.remove(&layer.clone());
    }
    assert!(remaining.is_empty(), "these layers are in or above a cycle: {remaining:?}");
}

#[test]
fn import_check_reports_forbidden_paths() {
    let cases = [
        ("config::keys", "use crate::search::Searcher;", "search::Searcher"),
        ("net::dns", "use crate::{Error, config::{self}, fetch::{Request}};", "fetch::Request"),
        ("net", "use super::browser as chromium;", "browser"),
        ("net::dns", "use super::super::browser;", "browser"),
        ("net::dns", "use self::super::super::browser;", "browser"),
        ("net", "mod tests { use super::super::browser; }", "browser"),
        ("sandbox::init", "fn run() { dbg!(crate::document::main()); }", "document::main"),
        ("sandbox::init", "struct Limits(pub (crate::Profile, u8));", "Profile"),
        ("sandbox::spec", "use crate::Profile;", "Profile"),
        ("fetch", "use crate::Reader;", "Reader"),
        ("cli", "use crate::route::Request;", "route::Request"),
        ("cli", "use crate::internal::net;", "internal::net"),
        ("mcp", "use crate::*;", "*"),
        ("mcp", "use crate as root;", ""),
    ];
    let rules = ImportRules::load();
    for (module, source, expected) in cases {
        assert_eq!(rules.find_violations(module, source), [expected], "{source}");
    }
}

#[test]
fn import_check_accepts_allowed_paths() {
    let cases = [
        ("net::dns", "use crate::{Error, Profile, config::HostRule, model::tree};"),
        ("net::dns", "use super::browser;"),
        ("net", "mod tests { use super::*; }"),
        ("net", "pub(crate) struct Host(pub(super) String);"),
        ("net", "/// [`crate::Reader`]\nconst NAME: &str = \"crate::Reader\";"),
        ("cli", "use crate::{Reader, mcp};"),
    ];
    let rules = ImportRules::load();
    for (module, source) in cases {
        assert_eq!(rules.find_violations(module, source), [""; 0], "{source}");
    }
}
