//! `[limits]`: the resource limits of one request. An error names the limit that was exceeded.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The maximum number of concurrent requests. Further requests are queued.
    pub parallel: usize,
    pub url_bytes: usize,
    pub redirects: usize,
    pub page_seconds: f64,
    /// The maximum size of HTML or text, after decompression.
    pub document_mb: u64,
    pub pdf_seconds: f64,
    pub pdf_mb: u64,
    pub pdf_pages: usize,
    pub youtube_seconds: f64,
    pub clone_seconds: f64,
    #[serde(rename = "cell_traffic_mb")]
    pub sandbox_traffic_mb: u64,
    #[serde(rename = "cell_memory_mb")]
    pub sandbox_memory_mb: u64,
    #[serde(rename = "cell_tasks")]
    pub sandbox_tasks: u64,
    #[serde(rename = "cell_scratch_mb")]
    pub sandbox_tmpfs_mb: u64,
    pub nodes: usize,
    /// The maximum width and height of an image for a model.
    pub image_px: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            parallel: 4,
            url_bytes: 8 * 1024,
            redirects: 10,
            page_seconds: 30.0,
            document_mb: 25,
            pdf_seconds: 60.0,
            pdf_mb: 100,
            pdf_pages: 2_000,
            youtube_seconds: 120.0,
            clone_seconds: 180.0,
            sandbox_traffic_mb: 200,
            sandbox_memory_mb: 2_048,
            sandbox_tasks: 512,
            sandbox_tmpfs_mb: 512,
            nodes: 500_000,
            image_px: 2_000,
        }
    }
}

impl Limits {
    /// Converts the value of a `*_mb` setting to bytes.
    pub fn megabytes_to_bytes(megabytes: u64) -> u64 {
        megabytes.saturating_mul(1 << 20)
    }
}
