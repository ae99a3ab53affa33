//! Downloads the file that a Git LFS pointer refers to.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::api::GitHubApi;
use super::resource::RefPath;
use crate::config::Limits;
use crate::net::HttpRequest;
use crate::{Error, ErrorCode, Result};

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";

/// The specification's limit on the size of a pointer file.
const MAX_POINTER_BYTES: usize = 1024;

static POINTER_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let version = r"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n";
    let fields = r"(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize ([0-9]+)";
    Regex::new(&format!(r"\A{version}{fields}(?-u:\s)*\z")).expect("the pattern is valid")
});

#[derive(Debug, PartialEq, Eq)]
struct LfsPointer {
    object_id: String,
    size: u64,
}

#[derive(Deserialize)]
struct LfsDownloadAction {
    href: Url,
    header: Option<HashMap<String, String>>,
}

/// Returns the LFS object if `content` is a pointer, and `content` itself otherwise.
pub async fn resolve_pointer(
    api: &GitHubApi<'_>,
    ref_path: &RefPath,
    path: &str,
    content: Vec<u8>,
) -> Result<Vec<u8>> {
    let Some(pointer) = parse_pointer(&content) else { return Ok(content) };
    let limits = &api.context.profile.limits;
    let (setting_name, max_megabytes) = match path.to_ascii_lowercase().ends_with(".pdf") {
        true => ("pdf_mb", limits.pdf_mb),
        false => ("document_mb", limits.document_mb),
    };
    if pointer.size > Limits::megabytes_to_bytes(max_megabytes) {
        let message = format!(
            "the file is stored in Git LFS and exceeds {max_megabytes} MB; raise `limits.{setting_name}`"
        );
        return Err(Error::new(ErrorCode::TooLarge, message));
    }
    let request = match request_download(api, &pointer).await {
        Some(request) => request,
        // The target of the page's download button, which redirects to a public object.
        None => HttpRequest::get(api.build_web_url(&format!("raw/{}/{path}", ref_path.ref_name))?),
    };
    let timeout = Duration::try_from_secs_f64(limits.clone_seconds).unwrap_or_default();
    // The server chooses the URL, so the user's other private endpoints must stay unreachable.
    let client =
        api.context.network_policy.create_service_permit(&api.build_web_url("")?).create_client();
    let cause = match client.send(request.max_bytes(pointer.size).timeout(timeout)).await {
        Ok(response) if response.status != 200 => format!("HTTP status {}", response.status),
        Ok(response) if response.body.len() as u64 == pointer.size => return Ok(response.body),
        // `error.message` may name the host, which the server chose.
        Err(error) if error.code != ErrorCode::TooLarge => {
            let message = format!(
                "the file is stored in Git LFS and its host could not be reached ({}); check the \
                 network and the domain policy",
                error.code.to_name()
            );
            return Err(error.with_message(message));
        }
        _ => "the response does not have the size that the pointer states".into(),
    };
    let message = format!(
        "the file is stored in Git LFS and could not be downloaded ({cause}); the object may be \
         missing, or the repository may have exceeded its LFS quota"
    );
    Err(Error::new(ErrorCode::Network, message))
}

fn parse_pointer(content: &[u8]) -> Option<LfsPointer> {
    let text = str::from_utf8(content).ok().filter(|text| text.len() < MAX_POINTER_BYTES)?;
    let captures = POINTER_PATTERN.captures(text)?;
    Some(LfsPointer {
        object_id: captures[1].into(),
        size: captures[2].parse().unwrap_or(u64::MAX),
    })
}

/// Returns the download request that the batch API describes. It carries the server's own
/// short-lived credentials, never the user's token.
async fn request_download(api: &GitHubApi<'_>, pointer: &LfsPointer) -> Option<HttpRequest> {
    let mut url = api.get_remote_url().ok()?;
    url.path_segments_mut().ok()?.extend(["info", "lfs", "objects", "batch"]);
    let body = json!({"operation": "download", "transfers": ["basic"],
        "objects": [{"oid": pointer.object_id, "size": pointer.size}]});
    let mut request =
        HttpRequest::post(url, MEDIA_TYPE, body.to_string()).header("accept", MEDIA_TYPE);
    if let Some(credentials) = api.get_git_credentials().filter(|_| !api.is_token_rejected()) {
        request = request.header("authorization", credentials);
    }
    let response = api.context.network_policy.service_client().send(request).await.ok()?;
    let batch: Value = serde_json::from_slice(&response.body).ok()?;
    let action =
        LfsDownloadAction::deserialize(&batch["objects"][0]["actions"]["download"]).ok()?;
    let mut headers = action.header.into_iter().flatten();
    Some(match headers.find(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
        Some((_, value)) => HttpRequest::get(action.href).header("authorization", value),
        None => HttpRequest::get(action.href),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_pointer_accepts_only_a_whole_pointer_file() {
        let object_id = "4d".repeat(32);
        let pointer = format!(
            "version https://git-lfs.github.com/spec/v1\noid sha256:{object_id}\nsize 12\n"
        );
        let expected = Some(LfsPointer { object_id, size: 12 });
        for text in [pointer.clone(), pointer.replace('\n', "\r\n"), pointer.trim().into()] {
            assert_eq!(parse_pointer(text.as_bytes()), expected, "{text}");
        }
        for text in [format!("Example:\n{pointer}"), format!("{pointer}is a pointer.")] {
            assert_eq!(parse_pointer(text.as_bytes()), None, "{text}");
        }
    }
}
