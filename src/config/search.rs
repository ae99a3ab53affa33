//! `[search]`: engine selection and query settings.

use std::num::NonZeroUsize;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::build_settings_error;
use super::services::list_engine_ids;
use crate::Result;

/// The upper bound of `search.max_results`, and of a request's result count.
pub const MAX_RESULTS: usize = 50;
/// The upper bound of `search.inline_top_results`, and of a request's excerpt count.
pub const MAX_INLINE_RESULTS: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchConfig {
    /// The engines in query order. `None` selects all configured engines, general-purpose ones
    /// first.
    pub engines: Option<Vec<EngineId>>,
    pub exclude: Vec<EngineId>,
    /// The number of engines that are queried concurrently.
    pub concurrency: NonZeroUsize,
    pub max_results: usize,
    pub inline_top_results: usize,
    pub timeout_seconds: f64,
    /// The time that pending engines get after the results are sufficient.
    pub grace_seconds: f64,
    /// Automatically runs the search that is suggested for a missing or blocked page.
    pub fallback: bool,
    /// The country and language in DuckDuckGo's format: `us-en`, `de-de`, `cn-zh`.
    pub region: Option<String>,
    pub user_agent: Option<String>,
    /// The user's email address, URL or wiki user name. Sent only to Wikipedia.
    pub contact: Option<String>,
    pub wikipedia_language: String,
    pub stackexchange_site: String,
    pub xai_model: String,
    /// `None` uses `$BRIGHTDATA_SERP_ZONE`.
    pub brightdata_zone: Option<String>,
}

impl Default for SearchConfig {
    fn default() -> Self {
        Self {
            engines: None,
            exclude: Vec::new(),
            concurrency: const { NonZeroUsize::new(3).unwrap() },
            max_results: 8,
            inline_top_results: 0,
            timeout_seconds: 20.0,
            grace_seconds: 1.0,
            fallback: false,
            region: None,
            user_agent: None,
            contact: None,
            wikipedia_language: "en".into(),
            stackexchange_site: "stackoverflow".into(),
            xai_model: "grok-4.6".into(),
            brightdata_zone: None,
        }
    }
}

impl SearchConfig {
    /// Returns `region` in lower case, or `None` if it is empty or `wt-wt` (no region).
    pub fn region(&self) -> Option<String> {
        let region = self.region.as_deref()?.trim().to_lowercase();
        Some(region).filter(|region| !matches!(&**region, "" | "wt-wt"))
    }

    /// Returns `contact` without surrounding whitespace, unless it is empty.
    pub fn get_contact(&self) -> Option<&str> {
        self.contact.as_deref().map(str::trim).filter(|contact| !contact.is_empty())
    }

    pub(super) fn validate(&self) -> Result<()> {
        let is_name = |text: &str, extra_characters: &str| {
            let is_allowed = |character: char| {
                character.is_ascii_alphanumeric() || extra_characters.contains(character)
            };
            !text.trim().is_empty() && text.trim().chars().all(is_allowed)
        };
        let is_region = |region: String| {
            region.split_once('-').is_some_and(|(country, language)| {
                let is_language = matches!(country, "en" | "zh" | "ja" | "ko");
                country.len() == 2 && !is_language && is_name(country, "") && is_name(language, "")
            })
        };
        let is_contact = |contact: &str| {
            ["@", "://", "User:"].iter().any(|marker| contact.contains(marker))
                && !contact
                    .contains(|character: char| character.is_control() || "()".contains(character))
        };
        let (results_constraint, inline_constraint) =
            (format!("from 1 to {MAX_RESULTS}"), format!("{MAX_INLINE_RESULTS} at most"));
        let rules = [
            ("max_results", (1..=MAX_RESULTS).contains(&self.max_results), &*results_constraint),
            (
                "inline_top_results",
                self.inline_top_results <= MAX_INLINE_RESULTS,
                &inline_constraint,
            ),
            ("timeout_seconds", self.timeout_seconds > 0.0, "more than 0"),
            ("region", self.region().is_none_or(is_region), "country, then language, as in us-en"),
            (
                "contact",
                self.get_contact().is_none_or(is_contact),
                "an email address, a URL with its scheme, or `wikipedia:en; User:NAME`, without parentheses",
            ),
            ("wikipedia_language", is_name(&self.wikipedia_language, "-"), "a code such as de"),
            ("stackexchange_site", is_name(&self.stackexchange_site, "-."), "a name such as unix"),
        ];
        match rules.iter().find(|(_, is_valid, _)| !is_valid) {
            Some((key, _, constraint)) => {
                Err(build_settings_error(format!("`search.{key}` must be {constraint}")))
            }
            None => Ok(()),
        }
    }
}

/// The ID of a known engine. Parsing ignores case, spaces, `-` and `_`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct EngineId(String);

impl EngineId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for EngineId {
    type Error = String;

    fn try_from(input: String) -> std::result::Result<Self, String> {
        input.parse()
    }
}

impl FromStr for EngineId {
    type Err = String;

    fn from_str(input: &str) -> std::result::Result<Self, String> {
        let normalize = |id: &str| id.replace([' ', '-', '_'], "").to_lowercase();
        let matching_id = list_engine_ids().find(|id| normalize(id) == normalize(input));
        matching_id.map(|id| Self(id.into())).ok_or_else(|| {
            let ids: Vec<_> = list_engine_ids().collect();
            format!("there is no search engine {input:?}; choose from {}", ids.join(", "))
        })
    }
}
