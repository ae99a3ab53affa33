//! Tests of the stages that need no sandbox and no network.

mod audit;
mod canary;
mod config;
mod extract_main_content;
mod extract_markdown;
mod extract_paging;
mod extract_static;
mod fuzz_seeds;
mod injection_classifier;
mod injection_envelope;
mod injection_scan;
mod layers;
#[expect(dead_code, reason = "the example is only compiled: running it would fetch a real site")]
mod library_example;
mod manual;
