//! Helpers that the test binaries share.

pub mod command;
pub mod network;
