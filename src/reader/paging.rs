//! Decides whether a call continues reading a cached copy or needs a new load.

use std::sync::Arc;

use super::{FetchResult, Reader, View};
use crate::fetch::{Caller, Request};
use crate::model::notice::ResultNotice;
use crate::{Error, ErrorCode, Result};

const NO_STORED_RESULT_MESSAGE: &str = "no result of these `actions` is stored, so reading at `offset` \
    would perform them again, and nothing was sent; keep the other arguments of the first call, or \
    add noCache=true to perform the actions";

impl Reader {
    /// `view` is `None` for a call that selects no part of the text.
    pub(super) async fn get_or_load(
        &self,
        request: Request,
        view: Option<&View>,
    ) -> Result<Arc<FetchResult>> {
        self.check_request_for_secrets(&request).await?;
        if request.caller == Caller::User {
            return self.load_page(request).await.outcome;
        }
        if let Some(fetch_result) = view.and_then(|view| self.find_continuation(&request, view)) {
            tracing::debug!("cache hit; continuing an earlier read");
            return Ok(fetch_result);
        }
        let view = view.cloned().unwrap_or_default();
        let (has_offset, has_side_effects) = (view.offset > 0, request.has_side_effects());
        if has_offset && has_side_effects && !request.no_cache {
            return Err(Error::new(ErrorCode::InvalidArgument, NO_STORED_RESULT_MESSAGE));
        }
        let notices = [
            (has_side_effects && view != View::default()).then_some(ResultNotice::ActionsPerformed),
            has_offset.then_some(ResultNotice::NewLoad),
        ];
        let fetch_result = if request.actions.is_empty() {
            self.get_or_share_load(request).await?
        } else {
            self.load_with_actions(request, view).await?
        };
        Ok(notices.into_iter().flatten().fold(fetch_result, append_notice))
    }

    /// Returns the copy, fresh or stale, that `view` continues to read. An offset always continues.
    /// With actions, so does any view other than that of the call that performed them.
    fn find_continuation(&self, request: &Request, view: &View) -> Option<Arc<FetchResult>> {
        let copy = self.cache.get_copy(&Request { allow_stale: true, ..request.clone() })?;
        match view.offset {
            0 => (!request.actions.is_empty() && *view != copy.view).then_some(copy.fetch_result),
            _ if copy.has_changed => {
                Some(append_notice(copy.fetch_result, ResultNotice::ChangedCopy))
            }
            _ => Some(copy.fetch_result),
        }
    }
}

fn append_notice(mut fetch_result: Arc<FetchResult>, notice: ResultNotice) -> Arc<FetchResult> {
    Arc::make_mut(&mut fetch_result).document.add_notice(notice);
    fetch_result
}
