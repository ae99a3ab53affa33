//! A web reader for AI agents that treats every page as hazardous.
//!
//! Call [`enter_cell_if_asked`] first in `main`. Then load a [`Profile`], create a [`Reader`] with
//! it, and pass a [`route::Request`] to [`Reader::fetch`]. [`reader::FetchResult::reply`] returns
//! the text for a model, inside the envelope.

#![warn(missing_docs)]

// `missing_docs` would also apply to the items that `internal` re-exports. Each layer enables it
// again for its submodules that are part of the API.
#[allow(missing_docs)]
mod audit;
#[allow(missing_docs)]
mod browser;
mod cli;
#[allow(missing_docs)]
mod config;
#[allow(missing_docs)]
mod document;
#[allow(missing_docs)]
mod extract;
#[allow(missing_docs)]
mod fetch;
#[allow(missing_docs)]
mod injection;
#[doc(hidden)]
pub mod internal;
mod mcp;
#[allow(missing_docs)]
mod model;
#[allow(missing_docs)]
mod net;
pub mod reader;
#[allow(missing_docs)]
mod sandbox;
#[allow(missing_docs)]
mod search;
#[allow(missing_docs)]
mod visibility;

pub use cli::run_cli;
pub use config::Profile;
pub use model::error::{Error, ErrorCode, Result};
pub use reader::Reader;

/// The parameters of [`Reader::fetch`].
pub mod route {
    pub use crate::browser::Action;
    pub use crate::document::pdf::PageRanges;
    pub use crate::fetch::{
        Caller, ContentMode, FetchTarget, ImageFormat, Request, ScreenshotOptions,
    };
}

/// Call this first in `main`, before any thread starts. A sandbox is created by re-executing the
/// running binary; in that process this function runs the sandbox and never returns.
pub fn enter_cell_if_asked() {
    let workers = sandbox::WorkerEntryPoints { pdf: document::pdf::worker::main };
    sandbox::run_launcher_if_requested(workers);
}
