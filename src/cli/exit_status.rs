//! Exit statuses.

use crate::{Error, ErrorCode};

/// A command with several results exits with the highest of their statuses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CliExitStatus {
    Success = 0,
    Failure = 1,
    UsageError = 2,
    PolicyDenied = 3,
    SandboxUnavailable = 4,
    InjectionFlagged = 5,
}

impl CliExitStatus {
    pub fn from_error(error: &Error) -> Self {
        match error.code {
            ErrorCode::InvalidUrl | ErrorCode::InvalidArgument | ErrorCode::InvalidSettings => {
                Self::UsageError
            }
            ErrorCode::BlockedUrl => Self::PolicyDenied,
            ErrorCode::SandboxUnavailable => Self::SandboxUnavailable,
            _ => Self::Failure,
        }
    }

    pub fn from_flagged(is_flagged: bool) -> Self {
        if is_flagged { Self::InjectionFlagged } else { Self::Success }
    }
}
