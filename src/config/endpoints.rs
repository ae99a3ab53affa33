//! `[endpoints]`: the base URL of every external service.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use url::Url;

use super::build_settings_error;
use super::services::FETCH_ENDPOINTS;
use crate::Result;

/// The base URLs that the user configured, which override the defaults.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Endpoints(BTreeMap<String, Url>);

impl Endpoints {
    /// Returns the base URL of `service`, or `None` if it is not configured and has no default.
    pub fn get(&self, service: &str) -> Option<Url> {
        self.0.get(service).cloned().or_else(|| {
            let (_, default_url) = FETCH_ENDPOINTS.iter().find(|(name, _)| *name == service)?;
            Url::parse(default_url).ok()
        })
    }

    /// Returns the base URL of `service` with `segments` percent-encoded and appended.
    pub fn build_url(&self, service: &str, segments: &[&str]) -> Result<Url> {
        let build_unset_error =
            || build_settings_error(format!("set `endpoints.{service}` to the service's base URL"));
        let mut url = self.get(service).ok_or_else(build_unset_error)?;
        if !segments.is_empty() {
            url.path_segments_mut()
                .map_err(|()| build_unset_error())?
                .pop_if_empty()
                .extend(segments);
        }
        Ok(url)
    }

    pub fn is_set(&self, service: &str) -> bool {
        self.0.contains_key(service)
    }

    pub fn set(&mut self, service: &str, base_url: Url) {
        self.0.insert(service.into(), base_url);
    }

    /// Returns the user-configured URLs. Only these endpoints may be on private hosts.
    pub fn iter_configured_urls(&self) -> impl Iterator<Item = &Url> {
        self.0.values()
    }

    pub(super) fn validate(&self) -> Result<()> {
        match self.0.iter().find(|(_, url)| !matches!(url.scheme(), "http" | "https")) {
            Some((name, _)) => Err(build_settings_error(format!(
                "`endpoints.{name}` must start with http:// or https://"
            ))),
            None => Ok(()),
        }
    }
}
