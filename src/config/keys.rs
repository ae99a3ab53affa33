//! `[keys]`: the single access point for API keys.

use std::collections::BTreeMap;
use std::{env, fmt};

use serde::{Deserialize, Serialize, Serializer};

use super::services::list_keyed_services;

/// The API keys in the settings, which override those in the environment. `Debug` and `Serialize`
/// redact the values.
#[derive(Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct ApiKeys(BTreeMap<String, String>);

impl ApiKeys {
    /// Returns the key for `service`. An empty key in the settings disables the environment's.
    pub fn get(&self, service: &str) -> Option<String> {
        let to_non_empty = |key: &str| Some(key.trim().to_owned()).filter(|key| !key.is_empty());
        if let Some(key) = self.0.get(service) {
            return to_non_empty(key);
        }
        let (_, variables) = list_keyed_services().find(|(name, _)| *name == service)?;
        variables.iter().find_map(|variable| to_non_empty(&env::var(variable).ok()?))
    }

    /// Returns every key in use.
    pub fn get_all(&self) -> Vec<String> {
        list_keyed_services().filter_map(|(service, _)| self.get(service)).collect()
    }

    /// Returns the name of every environment variable that may hold a key.
    pub fn iter_variable_names() -> impl Iterator<Item = &'static str> {
        list_keyed_services().flat_map(|(_, variables)| variables.iter().copied())
    }
}

impl Serialize for ApiKeys {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let redact = |service| (service, self.0.contains_key(service).then_some("(not shown)"));
        serializer.collect_map(list_keyed_services().map(|(service, _)| redact(service)))
    }
}

impl fmt::Debug for ApiKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
