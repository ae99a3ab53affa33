//! Settings, loaded and validated once. Submodules define the sections of the settings file.

mod endpoints;
mod host_rule;
mod keys;
mod load;
mod network;
mod page;
mod pdf;
mod runtime;
mod search;
pub mod services;
mod sources;
mod validate;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Result};

pub use crate::model::limits::Limits;
pub use endpoints::Endpoints;
pub use host_rule::HostRule;
pub use keys::ApiKeys;
pub(crate) use load::expand_home;
pub use network::NetworkConfig;
pub use page::PageConfig;
pub use pdf::PdfConfig;
pub use runtime::{AuditConfig, CacheConfig, McpConfig};
pub use search::{EngineId, MAX_INLINE_RESULTS, MAX_RESULTS, SearchConfig};
pub use sources::{CrawlConfig, GitHubConfig, HostedConfig, HostedReader, YouTubeConfig};

/// All settings. Each field is one section of the settings file; `docs/settings.md` lists the keys.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[warn(missing_docs)]
pub struct Profile {
    /// The network policy, proxies and CA certificates.
    pub network: NetworkConfig,
    /// The base URLs of external services.
    pub endpoints: Endpoints,
    /// The API keys of external services.
    pub keys: ApiKeys,
    /// Engine selection and query settings.
    pub search: SearchConfig,
    /// The resource limits of one request.
    pub limits: Limits,
    /// How the browser loads and captures a page.
    pub page: PageConfig,
    /// OCR for scanned pages and images.
    pub pdf: PdfConfig,
    /// YouTube transcripts and video frames.
    pub youtube: YouTubeConfig,
    /// GitHub repositories, issues and pull requests.
    pub github: GitHubConfig,
    /// The defaults and limits of a crawl.
    pub crawl: CrawlConfig,
    /// The hosted readers to fall back to.
    pub hosted: HostedConfig,
    /// The cache of fetch results.
    pub cache: CacheConfig,
    /// The audit log.
    pub audit: AuditConfig,
    /// The MCP server.
    pub mcp: McpConfig,
}

impl Profile {
    /// Adds a `HOST[:PORT]` or CIDR range to `network.allow_private`.
    pub fn allow_private(&mut self, input: &str) -> Result<()> {
        let rule = input
            .parse()
            .map_err(|cause| build_settings_error(format!("--allow-private: {cause}")))?;
        self.network.allow_private.push(rule);
        Ok(())
    }
}

fn build_settings_error(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidSettings, message)
}
