//! What the browser reports about a frame before the snapshot that `visibility` classifies.

use serde::Deserialize;

/// The result of the injected script's preparation of a frame.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct PreparedFrame {
    /// The families of the web fonts in use.
    pub fonts: Vec<String>,
    /// The names of all properties that the page sets, if they are known.
    pub declared: Option<String>,
}
