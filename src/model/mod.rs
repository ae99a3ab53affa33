//! The types that all stages share. This module imports no other.

#[warn(missing_docs)]
pub mod caller;
pub mod color;
#[warn(missing_docs)]
pub mod crawl_stats;
#[warn(missing_docs)]
pub mod error;
pub(crate) mod error_source;
pub mod frame;
pub mod limits;
pub mod notice;
pub mod ocr_mode;
pub mod timestamp;
pub mod tree;
#[warn(missing_docs)]
pub mod untrusted_text;
