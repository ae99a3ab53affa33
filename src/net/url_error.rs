//! The error for a malformed URL.

use crate::{Error, ErrorCode};

pub(super) fn build_invalid_url_error(cause: &str) -> Error {
    let message = format!("not a valid URL ({cause}); write it like https://example.com/page");
    Error::new(ErrorCode::InvalidUrl, message)
}
