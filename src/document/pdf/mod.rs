//! Extracts the visible text of a PDF or an image.
//!
//! [`worker`] and everything it calls run only in a sandbox without network access. [`protocol`]
//! defines its output, which [`ocr`] processes outside the sandbox.

mod annotations;
mod fonts;
mod glyph;
mod layout;
pub mod ocr;
mod open;
mod page;
#[warn(missing_docs)]
mod page_ranges;
pub mod protocol;
mod raster;
mod record;
mod renderer;
mod shape;
mod text;
mod text_detection;
mod visibility;
mod words;
pub mod worker;

pub use page_ranges::PageRanges;
pub use text::SOFT_HYPHEN;
