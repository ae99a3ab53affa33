//! Lets a fetch abort its connections to one host, and suspend its WebSockets.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::authority::Authority;

#[derive(Default)]
pub(super) struct ConnectionControl {
    abort_tokens: Mutex<HashMap<Authority, CancellationToken>>,
    websockets_suspended: watch::Sender<bool>,
}

impl ConnectionControl {
    fn lock_tokens(&self) -> MutexGuard<'_, HashMap<Authority, CancellationToken>> {
        self.abort_tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the token under which every connection to `target` runs. Once it is cancelled,
    /// new connections fail too, until [`restore_target`](Self::restore_target).
    pub fn get_abort_token(&self, target: &Authority) -> CancellationToken {
        self.lock_tokens().entry(target.clone()).or_default().clone()
    }

    pub fn restore_target(&self, target: &Authority) {
        self.lock_tokens().remove(target);
    }

    pub fn set_websockets_suspended(&self, is_suspended: bool) {
        self.websockets_suspended.send_replace(is_suspended);
    }

    /// Runs `relay` until WebSockets are suspended, and then never completes. The sockets stay
    /// open, so the page shows no connection error.
    pub async fn run_until_suspended<T>(&self, relay: impl Future<Output = T>) -> T {
        let mut suspended = self.websockets_suspended.subscribe();
        tokio::select! {
            biased;
            _ = suspended.wait_for(|is_suspended| *is_suspended) => {}
            output = relay => return output,
        }
        std::future::pending().await
    }
}
