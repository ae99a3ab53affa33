//! The domain filter of one search.

use url::Url;

use super::argument_error::build_argument_error;
use crate::Result;

const MAX_DOMAINS: usize = 20;

/// Lowercase ASCII domain names. Each name also matches its subdomains.
#[derive(Debug, Clone, Default)]
pub(super) struct DomainFilter {
    pub included: Vec<String>,
    pub excluded: Vec<String>,
}

impl DomainFilter {
    pub fn new(inputs: &[String]) -> Result<Self> {
        let mut filter = Self::default();
        let entries = inputs.iter().flat_map(|entry| entry.split(',')).map(str::trim);
        for (index, entry) in entries.filter(|entry| !entry.is_empty()).enumerate() {
            if index == MAX_DOMAINS {
                return Err(build_argument_error(format!(
                    "the domain filter has more than {MAX_DOMAINS} names; remove some"
                )));
            }
            let (list, name) = match entry.strip_prefix('-') {
                Some(name) => (&mut filter.excluded, name.trim()),
                None => (&mut filter.included, entry),
            };
            list.push(parse_domain(name).ok_or_else(|| {
                let truncated_entry: String = entry.chars().take(100).collect();
                build_argument_error(format!(
                    "{truncated_entry:?} in the domain filter is not a domain; write example.org with no \
                     path, or -example.org to exclude it"
                ))
            })?);
        }
        Ok(filter)
    }

    pub fn is_empty(&self) -> bool {
        self.included.is_empty() && self.excluded.is_empty()
    }

    pub fn allows_host(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.');
        let matches_host = |name: &String| {
            host.strip_suffix(name).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
                || name.strip_prefix("www.") == Some(host)
        };
        (self.included.is_empty() || self.included.iter().any(matches_host))
            && !self.excluded.iter().any(matches_host)
    }

    /// Formats the filter as `site:` and `-site:` query operators.
    pub fn format_operators(&self) -> String {
        let included: Vec<_> = self.included.iter().map(|name| format!("site:{name}")).collect();
        let included = match &included[..] {
            [] => String::new(),
            [operator] => format!(" {operator}"),
            alternatives => format!(" ({})", alternatives.join(" OR ")),
        };
        self.excluded.iter().fold(included, |operators, name| format!("{operators} -site:{name}"))
    }
}

/// Parses a domain name, also accepting `https://www.Example.org/`, `*.example.org`, `.edu` and
/// `site:example.org`.
fn parse_domain(input: &str) -> Option<String> {
    let input = input.trim_prefix("site:");
    let input = input.split_once("://").map_or(input, |(_, rest)| rest);
    let url = Url::parse(&format!("https://{}", input.trim_start_matches(['*', '.']))).ok()?;
    let host = url.host_str()?;
    let is_host_only = url.as_str() == format!("https://{host}/");
    let has_valid_characters =
        host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    (is_host_only && has_valid_characters && host.len() <= 253)
        .then(|| host.trim_end_matches('.').into())
}
