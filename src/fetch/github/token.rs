//! Decides which requests carry the user's token.
//!
//! A token raises the rate limit, but it also opens every private repository of its owner. It is
//! therefore used only for a repository that is public or listed in `github.private_repositories`.
//! Any other repository is requested anonymously, so GitHub itself reports it as missing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use url::Url;

use super::api::{GitHubApi, JSON_MEDIA_TYPE, check_rate_limit};
use crate::Result;
use crate::net::HttpResponse;

/// A token, and the repository that it may be used for.
pub struct TokenAuthorization {
    pub token: String,
    /// The response to `GET /repos/OWNER/NAME`.
    pub repository_response: HttpResponse,
    repository_id: Option<u64>,
}

#[derive(Default, Deserialize)]
struct RepositoryVisibility {
    id: Option<u64>,
    full_name: Option<String>,
    private: Option<bool>,
    visibility: Option<String>,
}

impl TokenAuthorization {
    /// Returns whether a redirect to `url` stays in the repository. The redirect for a renamed
    /// repository does; the one for a transferred issue may lead into a private repository.
    pub fn covers_redirect(&self, url: &Url) -> bool {
        let prefix = self.repository_id.map(|id| format!("/repositories/{id}/"));
        let repository_path = url.path().find("/repos").map(|index| &url.path()[index..]);
        prefix.zip(repository_path).is_some_and(|(prefix, path)| path.starts_with(&prefix))
    }
}

impl GitHubApi<'_> {
    /// Returns `None` if API requests must be anonymous. The first call queries the repository's
    /// visibility, if a token is set.
    pub async fn get_authorization(&self) -> Result<Option<&TokenAuthorization>> {
        let result = self.authorization.get_or_init(|| self.authorize()).await;
        let authorization = result.as_ref().map_err(Clone::clone)?;
        Ok(authorization.as_ref().filter(|_| !self.is_token_rejected()))
    }

    /// Returns the `Authorization` header for git and Git LFS. Neither has an hourly limit, so
    /// only a listed repository gets the token.
    pub fn get_git_credentials(&self) -> Option<String> {
        let token = self.context.profile.keys.get("github").filter(|_| self.is_allowlisted())?;
        Some(format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{token}"))))
    }

    /// Returns whether `github.private_repositories` matches the repository named in the URL.
    pub fn is_allowlisted(&self) -> bool {
        self.context.profile.github.allows_private(&self.resource.get_full_name())
    }

    async fn authorize(&self) -> Result<Option<TokenAuthorization>> {
        let profile = &self.context.profile;
        let Some(token) = profile.keys.get("github") else { return Ok(None) };
        let response =
            self.send_get(self.build_api_url(&[])?, JSON_MEDIA_TYPE, Some(&token)).await?;
        check_rate_limit(&response, true)?;
        // A 403 is specific to the repository, so reporting it would reveal that it exists.
        if response.status == 401 || response.status == 403 && self.is_allowlisted() {
            self.mark_token_rejected();
        }
        let repository: RepositoryVisibility =
            serde_json::from_slice(&response.body).unwrap_or_default();
        let is_public = repository.private == Some(false)
            && repository.visibility.is_none_or(|visibility| visibility == "public");
        // After a rename or a transfer, the current name decides.
        let full_name = repository.full_name.unwrap_or_else(|| self.resource.get_full_name());
        let is_allowed = is_public || profile.github.allows_private(&full_name);
        Ok((response.status == 200 && is_allowed).then_some(TokenAuthorization {
            token,
            repository_response: response,
            repository_id: repository.id,
        }))
    }
}
