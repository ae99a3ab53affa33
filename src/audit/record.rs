//! Audit log records, and their redaction.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use crate::injection::sanitize_text;
use crate::injection::{Finding, FindingSource, ScanResult, Severity, TextVisibility, find_secret};
use crate::model::tree::HiddenText;

const FORMAT_VERSION: u32 = 1;
/// The maximum size of each text field.
const MAX_TEXT_BYTES: usize = 2048;
const REDACTION_PLACEHOLDER: &str = "(withheld: it holds a canary or a key)";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AuditRecord {
    #[serde(rename = "v")]
    pub version: u32,
    pub time: Timestamp,
    pub event: AuditEvent,
    /// The requested URL or file path, or the name of a tool.
    pub url: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<AuditFinding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum AuditEvent {
    /// The scanner flagged visible or hidden text
    Finding,
    /// The policy denied a request or a connection
    Refusal,
    /// A model repeated a canary, or tried to send one in a request
    Canary,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AuditFinding {
    pub id: String,
    pub severity: Severity,
    pub r#where: TextVisibility,
    /// The flagged page text, even if hidden: the log is for users, not models.
    pub text: String,
}

impl AuditRecord {
    pub fn new(event: AuditEvent, url: &str, detail: &str) -> Self {
        let (url, detail) = (url.to_owned(), detail.to_owned());
        Self {
            version: FORMAT_VERSION,
            time: Timestamp::now(),
            event,
            url,
            detail,
            findings: Vec::new(),
        }
    }

    /// Returns `None` if `scan` has no findings. `hidden_text` must be the runs that were scanned.
    pub fn from_scan(url: &str, scan: &ScanResult, hidden_text: &[&HiddenText]) -> Option<Self> {
        let to_audit_finding = |finding: &Finding| {
            let text = match &finding.source {
                FindingSource::Visible(_) => finding.excerpt.clone().unwrap_or_default(),
                FindingSource::Hidden(runs) => {
                    let runs = hidden_text.get(runs.clone()).unwrap_or_default();
                    runs.iter().map(|run| run.text.trim()).collect::<Vec<_>>().join(" ")
                }
            };
            let Finding { id, severity, r#where, .. } = *finding;
            AuditFinding { id: id.into(), severity, r#where, text }
        };
        let findings: Vec<_> = scan.findings.iter().map(to_audit_finding).collect();
        (!findings.is_empty()).then(|| Self { findings, ..Self::new(AuditEvent::Finding, url, "") })
    }

    pub(super) fn parse_line(line: &[u8]) -> Option<Self> {
        let line = line.trim_prefix("\u{feff}".as_bytes());
        serde_json::from_slice::<Self>(line).ok().filter(|record| record.version == FORMAT_VERSION)
    }

    pub(super) fn into_redacted(mut self, keys: &[String]) -> Self {
        self.url = redact_url(&self.url, keys);
        let texts = self.findings.iter_mut().map(|finding| &mut finding.text);
        for text in texts.chain([&mut self.detail]) {
            *text = sanitize_unless_secret(redact_queries(text), keys)
                .unwrap_or_else(|| REDACTION_PLACEHOLDER.into());
        }
        self
    }
}

/// Removes credentials, query values and the fragment from `input`. If the path contains a secret,
/// the origin is still kept.
fn redact_url(input: &str, keys: &[String]) -> String {
    let input = input.split('#').next().unwrap_or_default().trim();
    let (location, query) = input.split_once('?').unwrap_or((input, ""));
    let parse_url = |text: &str| Url::parse(text).ok().filter(Url::has_host);
    // File paths and tool names are not parsed as URLs.
    let has_credentials = location.split('/').next().is_some_and(|host| host.contains('@'));
    let url = parse_url(location)
        .or_else(|| parse_url(&format!("https://{location}")).filter(|_| has_credentials));
    let (origin, path) = match &url {
        Some(url) => {
            let host = &url[Position::BeforeHost..Position::AfterPort];
            (format!("{}://{host}", url.scheme()), url.path())
        }
        None => location.find('/').map_or((location.into(), ""), |offset| {
            (location[..offset].into(), &location[offset..])
        }),
    };
    sanitize_unless_secret(format!("{origin}{path}{}", strip_query_values(query)), keys)
        .or_else(|| sanitize_unless_secret(format!("{origin}/{REDACTION_PLACEHOLDER}"), keys))
        .unwrap_or_else(|| REDACTION_PLACEHOLDER.into())
}

fn redact_queries(text: &str) -> String {
    static QUERY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"([./][!->@-~]*)\?([!-~][^ \t\r\n]*)").expect("the pattern is valid")
    });
    QUERY
        .replace_all(text, |captures: &Captures| {
            captures[1].to_owned() + &strip_query_values(&captures[2])
        })
        .into()
}

/// Removes the values from `query`: `a=1&secret&b=2` becomes `?a=&b=`.
fn strip_query_values(query: &str) -> String {
    // In a bare Base64 parameter, `=` is padding and the apparent name is the value, so drop it.
    let pairs = query.split('&').filter_map(|pair| pair.trim_end_matches('=').split_once('='));
    let separators = ['?'].into_iter().chain(std::iter::repeat('&'));
    separators.zip(pairs).map(|(separator, (name, _))| format!("{separator}{name}=")).collect()
}

/// Returns `text` sanitized and truncated, or `None` if it contains a secret. The search precedes
/// truncation, which could otherwise leave part of a key.
fn sanitize_unless_secret(text: String, keys: &[String]) -> Option<String> {
    let text = sanitize_text(&text[..text.floor_char_boundary(2 * MAX_TEXT_BYTES)]).text;
    find_secret(&text, keys)
        .is_none()
        .then(|| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into())
}
