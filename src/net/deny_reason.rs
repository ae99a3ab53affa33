//! The reasons for denying a connection, with remedies. No message names the host, because a page
//! may choose it.

use crate::model::error_source::ErrorSource;
use crate::{Error, ErrorCode};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum DenyReason {
    #[error("the profile is offline")]
    Offline,
    #[error("a local file has no network access")]
    NoNetworkAccess,
    #[error("the host is in `network.deny_domains`")]
    DenyListed,
    #[error("the host is not in `network.allow_domains`")]
    NotAllowListed,
    #[error("the host name is reserved for private networks")]
    LocalName,
    #[error("the host's address is private or reserved")]
    PrivateAddress,
    #[error("the host is this machine, or on its local link")]
    LocalAddress,
    #[error("the host resolves to a fake-IP address, as Clash, Surge and sing-box return")]
    FakeIp,
    #[error("the host is a cloud metadata service, which no setting allows")]
    MetadataService,
    #[error("the host's address is unspecified, multicast or broadcast, as DNS blockers return")]
    UnusableAddress,
}

impl DenyReason {
    fn get_remedy(self) -> Option<&'static str> {
        Some(match self {
            Self::Offline => "choose another with --profile, or unset `network.offline`",
            Self::NoNetworkAccess => "fetch the page by its URL instead",
            Self::DenyListed => "remove it there to read it",
            Self::NotAllowListed => "add it there to reach it",
            Self::LocalName | Self::PrivateAddress | Self::LocalAddress => {
                "to read it, request it directly and pass --allow-private HOST[:PORT] or list it \
                 in `network.allow_private`"
            }
            Self::FakeIp => "if you run one of them, set `network.fake_ip = true`",
            Self::MetadataService => return None,
            Self::UnusableAddress => {
                "for a server on this machine, request localhost with --allow-private"
            }
        })
    }
}

impl ErrorSource for DenyReason {
    fn to_log_text(&self) -> String {
        self.to_string()
    }
}

impl From<DenyReason> for Error {
    fn from(reason: DenyReason) -> Self {
        let message = match reason.get_remedy() {
            Some(remedy) => format!("refused: {reason}; {remedy}"),
            None => format!("refused: {reason}"),
        };
        Self::new(ErrorCode::BlockedUrl, message).with_source(reason)
    }
}
