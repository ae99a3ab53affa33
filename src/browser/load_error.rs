//! Converts Chromium's net errors and CDP errors to user-facing errors.

use super::cdp::CdpError;
use super::nss_database::get_ca_import_error;
use crate::{Error, ErrorCode};

const CA_FILE_HINT: &str =
    "if your network has its own certificate authority, set `network.ca_file`";

/// Rows of a substring of the net error name, the error code, the cause and the remedy.
const NET_ERRORS: &[(&str, ErrorCode, &str, &str)] = &[
    (
        "CERT_AUTHORITY",
        ErrorCode::Tls,
        "the site's certificate is from no trusted authority",
        CA_FILE_HINT,
    ),
    (
        "CERT_DATE",
        ErrorCode::Tls,
        "the site's certificate has expired or is not yet valid",
        "check this machine's clock",
    ),
    (
        "CERT_COMMON_NAME",
        ErrorCode::Tls,
        "the site's certificate is for another name",
        "check the URL",
    ),
    ("CERT", ErrorCode::Tls, "the site's certificate is not valid", CA_FILE_HINT),
    (
        "SSL",
        ErrorCode::Tls,
        "no secure connection could be made",
        "if the site has no TLS, request it with http://",
    ),
    (
        "UNSAFE_PORT",
        ErrorCode::BlockedUrl,
        "browsers refuse this port, as it belongs to another protocol",
        "serve the page on another port",
    ),
    (
        "UNSAFE_REDIRECT",
        ErrorCode::BlockedUrl,
        "the site redirected to a URL that is not http or https",
        "request another URL",
    ),
    (
        "URL_SCHEME",
        ErrorCode::BlockedUrl,
        "the site redirected to a URL that is not http or https",
        "request another URL",
    ),
    (
        "TOO_MANY_REDIRECTS",
        ErrorCode::TooLarge,
        "the site redirected more often than a browser follows",
        "request the final URL directly",
    ),
    ("TIMED_OUT", ErrorCode::Timeout, "the site did not respond", "try again later"),
    (
        "EMPTY_RESPONSE",
        ErrorCode::Network,
        "the site closed the connection without a response",
        "try again later",
    ),
    (
        "INVALID",
        ErrorCode::Network,
        "the site's response was not valid HTTP",
        "check the URL and its port",
    ),
];

pub fn convert_net_error(net_error: &str) -> Error {
    let fallback = ("", ErrorCode::Network, "the connection to the site failed", "try again later");
    let (category, code, cause, remedy) = NET_ERRORS
        .iter()
        .find(|(substring, ..)| net_error.contains(substring))
        .unwrap_or(&fallback);
    tracing::debug!(category, cause, "navigation failed");
    let remedy =
        get_ca_import_error().filter(|_| net_error.contains("CERT_AUTHORITY")).unwrap_or(remedy);
    Error::new(*code, format!("{cause}; {remedy}"))
}

impl From<CdpError> for Error {
    fn from(error: CdpError) -> Self {
        let cause = match error {
            CdpError::Closed => {
                "the browser crashed on this page, as it does past `limits.cell_tasks` or \
                 `limits.cell_scratch_mb`"
            }
            CdpError::CommandFailed | CdpError::ScriptException | CdpError::InvalidResponse => {
                "the browser could not capture this page"
            }
        };
        let message =
            format!("{cause}; try again, and run `fumehood doctor` if other pages fail too");
        Error::new(ErrorCode::BrowserCrashed, message).with_source(error)
    }
}
