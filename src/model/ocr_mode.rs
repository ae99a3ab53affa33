//! The setting that selects the pages for OCR.

use serde::{Deserialize, Serialize};

/// Selects the pages on which OCR runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OcrMode {
    Off,
    /// Images, and pages whose text layer does not cover their rendered content.
    Auto,
    Always,
}
