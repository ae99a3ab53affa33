//! One query, with accessors for each parameter format that an engine requires.

use jiff::Timestamp;

use super::hit::truncate_at_word;
use super::request::{Recency, SearchPlan};
use crate::Profile;

#[derive(Clone, Copy)]
pub(super) struct EngineQuery<'a> {
    pub text: &'a str,
    pub plan: &'a SearchPlan,
    pub profile: &'a Profile,
}

impl EngineQuery<'_> {
    /// Returns the query text, truncated to `max_chars`.
    pub fn truncate_text(&self, max_chars: usize) -> &str {
        truncate_at_word(self.text, max_chars)
    }

    /// Returns the query text with `site:` operators, for an engine without a domain parameter.
    pub fn format_with_sites(&self, max_chars: usize) -> String {
        self.append_site_operators(self.text, max_chars)
    }

    /// Like `format_with_sites`, but quotes each word that starts with one of `command_prefixes`,
    /// such as `!g`.
    pub fn format_with_quoted_commands(
        &self,
        command_prefixes: &[char],
        max_chars: usize,
    ) -> String {
        let quote_command = |word: &str| {
            if word.starts_with(command_prefixes) { format!("\"{word}\"") } else { word.to_owned() }
        };
        self.append_site_operators(
            &self.text.split(' ').map(quote_command).collect::<Vec<_>>().join(" "),
            max_chars,
        )
    }

    /// Appends `site:` operators to `text`. Operators longer than three quarters of `max_chars` are
    /// omitted, and only the local domain filter applies.
    pub fn append_site_operators(&self, text: &str, max_chars: usize) -> String {
        let operators = self.plan.domain_filter.format_operators();
        let operators = if operators.len() > max_chars * 3 / 4 { "" } else { &operators };
        format!("{}{operators}", truncate_at_word(text, max_chars - operators.len()))
    }

    pub fn get_count(&self, max_count: usize) -> usize {
        self.plan.result_count.min(max_count)
    }

    /// Returns the result count for an engine that cannot filter by domain: `max_count` if a domain
    /// filter is set, so that enough results remain after local filtering.
    pub fn get_prefilter_count(&self, max_count: usize) -> usize {
        if self.plan.domain_filter.is_empty() { self.get_count(max_count) } else { max_count }
    }

    pub fn get_included_domains(&self) -> &[String] {
        &self.plan.domain_filter.included
    }

    pub fn get_excluded_domains(&self) -> &[String] {
        &self.plan.domain_filter.excluded
    }

    /// Returns the excluded domains unless some are included, for an engine that accepts only one
    /// of the two lists.
    pub fn get_excluded_if_no_included(&self) -> &[String] {
        if self.get_included_domains().is_empty() { self.get_excluded_domains() } else { &[] }
    }

    /// Returns the element of `values` (day, week, month, year) that matches the recency filter.
    pub fn map_recency(&self, values: [&'static str; 4]) -> Option<&'static str> {
        self.plan.recency.map(|recency| values[recency as usize])
    }

    pub fn get_recency_name(&self) -> Option<&'static str> {
        self.map_recency(Recency::NAMES)
    }

    /// Returns the recency filter as a value of Google's `tbs` parameter.
    pub fn get_google_tbs(&self) -> Option<&'static str> {
        self.map_recency(["qdr:d", "qdr:w", "qdr:m", "qdr:y"])
    }

    pub fn format_start_time(&self, format: &str) -> Option<String> {
        self.plan.start_time.map(|start_time| start_time.strftime(format).to_string())
    }

    pub fn get_start_timestamp(&self) -> Option<i64> {
        self.plan.start_time.map(Timestamp::as_second)
    }

    /// Returns the lowercase ISO 3166 country code of `search.region`.
    pub fn get_country(&self) -> Option<String> {
        let region = self.profile.search.region()?;
        Some(region.split_once('-')?.0.replace("uk", "gb"))
    }

    pub fn get_uppercase_country(&self) -> Option<String> {
        self.get_country().map(|country| country.to_uppercase())
    }

    /// Returns the country if it is one of the 36 that Brave and Valyu accept, and `ALL` for any
    /// other. Both reject an unknown code, and Brave defaults a missing one to `US`.
    pub fn get_supported_country(&self) -> Option<String> {
        const COUNTRIES: &str = "AR AT AU BE BR CA CH CL CN DE DK ES FI FR GB HK ID IN IT JP KR MX \
            MY NL NO NZ PH PL PT RU SA SE TR TW US ZA";
        let country = self.get_uppercase_country()?;
        Some(if COUNTRIES.split(' ').any(|code| code == country) { country } else { "ALL".into() })
    }

    /// Returns the ISO 639 language code of `search.region`. DuckDuckGo's region codes deviate from
    /// it for three languages.
    pub fn get_language(&self) -> Option<String> {
        let region = self.profile.search.region()?;
        let language = match region.split_once('-')?.1 {
            "jp" => "ja",
            "kr" => "ko",
            "tzh" => "zh",
            other => other,
        };
        Some(language.into())
    }
}

/// Returns `list`, or an empty slice if it exceeds `max_length`: sending part of a domain list
/// would lose results.
pub(super) fn omit_if_too_long(max_length: usize, list: &[String]) -> &[String] {
    if list.len() > max_length { &[] } else { list }
}

pub(super) fn join_with_commas(list: &[String]) -> Option<String> {
    (!list.is_empty()).then(|| list.join(","))
}
