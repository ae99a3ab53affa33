//! Parsers of hostile formats, which run in a sandboxed worker.

pub mod pdf;
