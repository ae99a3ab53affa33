//! Falls back to Jina Reader or Exa if a direct fetch fails. Both are disabled unless listed in
//! `hosted.readers`.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::gfm::{self, SoftBreakMode};
use super::service::{ServiceError, exa_mcp};
use super::{
    ContentMode, Document, DocumentBody, FetchContext, Request, block_detection, run_blocking,
};
use crate::config::HostedReader;
use crate::model::notice::HostedNotice;
use crate::{Error, ErrorCode, Result, net};

const HOSTED_READER_HINT: &str = "A hosted reader may be able to fetch the page: set `hosted.readers = [\"jina\", \"exa\"]`, \
    which sends them the URL and skips the visibility check";

/// Sent as `maxCharacters`, which Exa defaults to 3,000.
const MAX_EXA_CHARACTERS: usize = 200_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostedArticle {
    title: Option<String>,
    url: Option<Url>,
    content: String,
    warning: Option<String>,
}

#[derive(Deserialize)]
struct JinaResponse {
    data: HostedArticle,
}

/// Returns `direct_result`, or a hosted reader's document if the direct fetch failed, `request` and
/// `url` are eligible, and a reader succeeds.
pub async fn try_hosted_readers(
    context: &FetchContext,
    request: &Request,
    url: &Url,
    direct_result: Result<Document>,
) -> Result<Document> {
    let readers = &context.profile.hosted.readers;
    let needs_fallback = match &direct_result {
        Ok(page) => !readers.is_empty() && is_failed_page(page),
        Err(error) => matches!(
            error.code,
            ErrorCode::BotChallenge
                | ErrorCode::Network
                | ErrorCode::Tls
                | ErrorCode::Timeout
                | ErrorCode::BrowserCrashed
        ),
    };
    if !needs_fallback || request.needs_browser() || request.mode == ContentMode::Raw {
        return direct_result;
    }
    if !context
        .network_policy
        .authorize_url(url)
        .await
        .is_ok_and(|permit| !permit.allows_private_hosts())
    {
        return direct_result;
    }
    let mut failures = Vec::new();
    for &reader in readers {
        match fetch_with_reader(context, request, reader, url).await {
            Ok(document) => return Ok(document),
            Err(error) => failures.push((get_reader_name(reader), Error::from(error))),
        }
    }
    match direct_result {
        Ok(mut page) => {
            page.add_notice(HostedNotice::Failed(failures));
            Ok(page)
        }
        Err(error) => {
            let details = if readers.is_empty() {
                HOSTED_READER_HINT.into()
            } else {
                HostedNotice::format_failures(&failures)
            };
            Err(error.with_message(format!("{error}. {details}")))
        }
    }
}

fn is_failed_page(page: &Document) -> bool {
    let is_blank = matches!(&page.body, DocumentBody::Tree(tree) if tree.nodes().len() == 1);
    matches!(page.status, 401 | 403 | 405 | 406 | 429 | 500..)
        || page.status == 200 && page.is_partial() && is_blank && page.hidden_text.is_empty()
}

fn get_reader_name(reader: HostedReader) -> &'static str {
    match reader {
        HostedReader::Jina => "Jina Reader",
        HostedReader::Exa => "Exa",
    }
}

async fn fetch_with_reader(
    context: &FetchContext,
    request: &Request,
    reader: HostedReader,
    url: &Url,
) -> std::result::Result<Document, ServiceError> {
    let mut url = url.clone();
    url.set_fragment(None);
    let timeout = request.get_timeout(context.profile.hosted.timeout_seconds);
    let article = match reader {
        HostedReader::Jina => fetch_with_jina(context, &url, timeout).await?,
        HostedReader::Exa => fetch_with_exa(context, &url, timeout).await?,
    };
    let (title, url) = (article.title.unwrap_or_default(), article.url.unwrap_or(url));
    if block_detection::is_bot_check(&title, &article.content) {
        return Err(ServiceError::Blocked);
    }
    // The hosted reader follows redirects without applying the network policy.
    if !context.network_policy.is_url_allowed(&url) {
        return Err(Error::new(
            ErrorCode::BlockedUrl,
            "the final URL has a host that is not allowed",
        )
        .into());
    }
    let mut document = Document::new("hosted", url.clone(), DocumentBody::Text(String::new()));
    let reader_name = get_reader_name(reader);
    document.add_notice(HostedNotice::Used { reader_name });
    if reader == HostedReader::Exa && article.content.chars().count() >= MAX_EXA_CHARACTERS {
        document.add_notice(HostedNotice::Truncated { reader_name, max_chars: MAX_EXA_CHARACTERS });
    }
    let profile = context.profile.clone();
    let document = run_blocking(move || {
        let text = gfm::filter_markdown(
            &article.content,
            &url,
            SoftBreakMode::LineBreak,
            &profile,
            &mut document,
        )?;
        if text.is_empty() {
            return Err(Error::new(ErrorCode::Network, "the response contains no text"));
        }
        let omits_heading = title.trim().is_empty() || text.starts_with("# ");
        let text = if omits_heading {
            text
        } else {
            format!("# {}\n\n{text}", gfm::escape_single_line(&title))
        };
        Ok(Document { body: DocumentBody::Text(text), ..document })
    });
    Ok(document.await?)
}

async fn fetch_with_jina(
    context: &FetchContext,
    url: &Url,
    timeout: Duration,
) -> std::result::Result<HostedArticle, ServiceError> {
    let base_url = context.profile.endpoints.build_url("jina_reader", &[])?;
    let request_url = format!("{}/{url}", base_url.as_str().trim_end_matches('/'));
    let request_url = Url::parse(&request_url).map_err(|_| ServiceError::UnrecognisedResponse)?;
    let mut request = net::HttpRequest::get(request_url).header("accept", "application/json");
    let key = context.profile.keys.get("jina");
    if let Some(key) = &key {
        request = request.header("authorization", format!("Bearer {key}"));
    }
    let response = context.network_policy.service_client().send(request.timeout(timeout)).await?;
    ServiceError::from_status(&response, key.is_some()).map_or(Ok(()), Err)?;
    let JinaResponse { data } =
        serde_json::from_slice(&response.body).map_err(|_| ServiceError::UnrecognisedResponse)?;
    // Jina reports a site's error as a success, with the error page as the content.
    match data.warning.as_deref().unwrap_or_default() {
        warning if warning.contains("CAPTCHA") => Err(ServiceError::Blocked),
        warning if warning.contains("Target URL returned error") => {
            Err(ServiceError::ReportedFailure)
        }
        _ => Ok(data),
    }
}

async fn fetch_with_exa(
    context: &FetchContext,
    url: &Url,
    timeout: Duration,
) -> std::result::Result<HostedArticle, ServiceError> {
    let arguments = json!({"urls": [url], "maxCharacters": MAX_EXA_CHARACTERS});
    let request = exa_mcp::build_tool_request(&context.profile, "web_fetch_exa", arguments)?;
    let text = exa_mcp::parse_tool_text(
        &context.network_policy.service_client().send(request.timeout(timeout)).await?,
    )?;
    let (header, content) = text.split_once("\n\n").unwrap_or((&text, ""));
    let get_field = |name: &str| header.lines().find_map(|line| line.strip_prefix(name));
    Ok(HostedArticle {
        title: get_field("# ").filter(|title| *title != "(no title)").map(Into::into),
        url: get_field("URL: ").and_then(|url| Url::parse(url).ok()),
        content: content.into(),
        warning: None,
    })
}
