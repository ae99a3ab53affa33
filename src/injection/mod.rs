//! Prompt injection defences for untrusted text: sanitizing, scanning and the envelope.

mod canary;
mod classifier;
mod delimiters;
mod detector;
mod encoded_text;
mod envelope;
mod invisible_unicode;
mod normalize;
mod quoting;
mod rules;
mod sanitize;
mod scan;
mod severity;

pub use canary::{SecretKind, find_secret};
pub use envelope::{Envelope, WrappedText, compute_envelope_overhead};
pub use sanitize::sanitize_text;
pub use scan::{Finding, FindingSource, ScanResult, scan_text, scan_url};
pub use severity::{Severity, TextVisibility};
