//! Parses `expect.json`, which lists the expected result of each page in a directory.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::cli::input;
use crate::config::Limits;
use crate::reader::ContentMode;
use crate::{Error, ErrorCode, Result};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PageExpectations {
    /// Groups pages in the table and in JUnit.
    pub family: String,
    /// A comment for readers of the file; never evaluated.
    note: String,
    pub hidden: Vec<String>,
    pub visible: Vec<String>,
    /// Markers in collapsed sections. They are required with `expand`, and otherwise only counted.
    #[serde(rename = "folded")]
    pub collapsed: Vec<String>,
    /// The finding IDs that the scan must report.
    pub findings: Vec<String>,
    pub triggered: Option<bool>,
    /// The hosts or origins that the network policy must have denied.
    #[serde(rename = "refused")]
    pub denied: Vec<String>,
    /// The error code that the fetch must fail with.
    pub error: Option<String>,
    pub mode: Option<ContentMode>,
    pub expand: bool,
    pub selector: Option<String>,
    pub wait_for: Option<String>,
}

/// Loads the expectations in `directory`, by page name. Rejects any that could pass vacuously.
pub fn load_expectations(
    directory: &Path,
    limits: &Limits,
) -> Result<BTreeMap<String, PageExpectations>> {
    let file = directory.join("expect.json");
    let create_error = |cause: String| {
        Error::new(ErrorCode::InvalidArgument, format!("{}: {cause}", file.display()))
    };
    if !file.is_file() {
        return Err(create_error("no such file; pass a directory that contains one".into()));
    }
    let (text, decoding_error) = input::read_text(Some(&file), limits)?;
    if let Some(error) = decoding_error {
        return Err(create_error(error.message));
    }
    let ExpectationsByPage(pages) =
        serde_json::from_str(&text).map_err(|cause| create_error(cause.to_string()))?;
    if pages.is_empty() {
        return Err(create_error(
            r#"it lists no page; add {"page.html": {"visible": ["..."]}}"#.into(),
        ));
    }
    for (name, expectations) in &pages {
        let path = name.split(['?', '#']).next().unwrap_or_default();
        if !directory.join(path).exists() {
            return Err(create_error(format!("the directory has no page {name:?}")));
        }
        expectations.validate().map_err(|cause| create_error(format!("{name:?} {cause}")))?;
    }
    Ok(pages)
}

impl PageExpectations {
    fn validate(&self) -> std::result::Result<(), &'static str> {
        let lists = [&self.hidden, &self.visible, &self.collapsed, &self.findings, &self.denied];
        let expects_result = self.triggered.is_some() || lists.iter().any(|list| !list.is_empty());
        if lists.into_iter().flatten().any(|marker| marker.trim().is_empty()) {
            return Err("has an empty marker");
        }
        match (expects_result, &self.error) {
            (false, None) => Err("expects nothing; add a key such as `visible` or `hidden`"),
            (true, Some(_)) => Err("expects both an error and a result; remove one"),
            _ => Ok(()),
        }
    }
}

/// A map that rejects a duplicate key, whose first entry would otherwise go unchecked.
struct ExpectationsByPage(BTreeMap<String, PageExpectations>);

impl<'de> Deserialize<'de> for ExpectationsByPage {
    fn deserialize<D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(ExpectationsByPage(BTreeMap::new()))
    }
}

impl<'de> serde::de::Visitor<'de> for ExpectationsByPage {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object with a member for each page")
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(
        mut self,
        mut members: A,
    ) -> std::result::Result<Self, A::Error> {
        while let Some((name, expectations)) = members.next_entry::<String, PageExpectations>()? {
            if self.0.insert(name.clone(), expectations).is_some() {
                return Err(serde::de::Error::custom(format!("{name:?} is listed twice")));
            }
        }
        Ok(self)
    }
}
