//! `[cache]`, `[audit]` and `[mcp]`: settings for state that persists across requests.

use std::env;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheConfig {
    /// The time to live of a cached result. 0 disables the cache.
    #[serde(rename = "keep_seconds")]
    pub ttl_seconds: f64,
    pub size_mb: u64,
}

impl Default for CacheConfig {
    fn default() -> Self {
        Self { ttl_seconds: 600.0, size_mb: 64 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuditConfig {
    pub enabled: bool,
    /// The log directory. `None` selects `$XDG_STATE_HOME/fumehood`.
    pub dir: Option<PathBuf>,
    /// The file size at which the log is rotated.
    pub file_mb: u64,
    /// The number of rotated files to retain.
    #[serde(rename = "files")]
    pub rotated_file_count: usize,
}

impl Default for AuditConfig {
    fn default() -> Self {
        Self { enabled: true, dir: None, file_mb: 10, rotated_file_count: 4 }
    }
}

impl AuditConfig {
    /// Returns the log directory, or `None` if none is configured and there is no home directory.
    pub fn get_directory(&self) -> Option<PathBuf> {
        let xdg_directory = env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let default_directory = env::home_dir().map(|home| home.join(".local/state"));
        let state_directory = [xdg_directory, default_directory]
            .into_iter()
            .flatten()
            .find(|directory| directory.is_absolute());
        self.dir.clone().or(state_directory.map(|state_directory| state_directory.join("fumehood")))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpConfig {
    /// The maximum number of running and queued calls.
    #[serde(rename = "queue")]
    pub max_queued_calls: usize,
    /// The number of browsers to launch in advance.
    #[serde(rename = "spares")]
    pub prelaunched_browser_count: usize,
    /// The idle time after which pre-launched browsers are closed.
    #[serde(rename = "spare_seconds")]
    pub browser_idle_seconds: f64,
    /// The timeout after which `web_fetch` and `web_search` return a partial result. Many clients
    /// time out after 60 s.
    pub call_seconds: f64,
    /// The timeout after which `web_crawl` returns a partial result. Many clients time out after 60
    /// s.
    pub crawl_seconds: f64,
    /// Adds `structuredContent` to every result. Some clients then hide the text and the images.
    pub structured_content: bool,
    /// The file that contains the bearer token for `--http`. `None` uses `$FUMEHOOD_TOKEN`.
    pub token_file: Option<PathBuf>,
    /// The `Host` values that `--http` accepts, in addition to loopback and the listen address.
    pub allowed_hosts: Vec<String>,
    /// The origins that may call `--http`, such as `https://app.example.org:443`.
    pub allowed_origins: Vec<String>,
}

impl Default for McpConfig {
    fn default() -> Self {
        Self {
            max_queued_calls: 256,
            prelaunched_browser_count: 2,
            browser_idle_seconds: 300.0,
            call_seconds: 50.0,
            crawl_seconds: 50.0,
            structured_content: false,
            token_file: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
        }
    }
}
