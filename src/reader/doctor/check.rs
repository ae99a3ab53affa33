//! The result type of the installation checks.

use serde::Serialize;

use crate::reader::local_input::to_single_line;

/// The outcome of one check.
#[derive(Debug, Serialize)]
pub struct DoctorCheck {
    pub name: &'static str,
    pub state: CheckState,
    pub detail: String,
    /// The commands or steps that fix the problem, one per line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckState {
    Ok,
    /// An optional dependency is absent; pages can still be fetched.
    Missing,
    Failed,
}

impl DoctorCheck {
    pub fn new(name: &'static str, state: CheckState, detail: impl ToString) -> Self {
        Self { name, state, detail: to_single_line(&detail.to_string()), fix: None }
    }

    pub(super) fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}
