//! The error for an invalid search argument.

use crate::{Error, ErrorCode};

pub(super) fn build_argument_error(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidArgument, message)
}
