//! Fetches a page in a browser.

mod capture;
mod deadlines;
mod pipeline;
mod pixel_check;
mod reveal;
mod screenshot;

use tokio::time::{Instant, timeout_at};
use url::Url;

use super::{
    Document, DocumentBody, Download, FetchContext, LoadTarget, LoadedContent, Request, text,
};
use crate::browser::{Action, DocumentResponse, PageInterruption, PageSource, ResponseHead, Tab};
use crate::model::notice::PageNotice;
use crate::net::NetworkPermit;
use crate::{Error, ErrorCode, Result};
use deadlines::Deadlines;
use pipeline::{LoadedPage, PageLoad};

pub async fn fetch_page(
    context: &FetchContext,
    request: &Request,
    target: LoadTarget,
) -> Result<LoadedContent> {
    Action::validate_all(&request.actions)?;
    let (started, limits) = (Instant::now(), &context.profile.limits);
    let deadlines = Deadlines::new(
        request.get_timeout(limits.page_seconds),
        request.get_timeout(limits.pdf_seconds),
    );
    let setup = async {
        tokio::try_join!(biased; resolve_source(context, target), context.browser_pool.acquire_browser())
    };
    let ((source, permit), browser) =
        timeout_at(deadlines.loading, setup).await.map_err(|_| deadlines.timeout_error())??;
    let tab =
        browser.open_page(source, &permit, limits, deadlines.page_source, deadlines.download_body);

    let mut page_load = PageLoad::new(&tab, request, &context.profile, deadlines);
    page_load.record_timing("start", started);
    let mut outcome = page_load.run_with_deadline().await;
    let is_unreachable =
        |error: &Error| matches!(error.code, ErrorCode::Dns | ErrorCode::Network | ErrorCode::Tls);
    if matches!(&outcome, Err(PageInterruption::Failed(error)) if is_unreachable(error) && request.actions.is_empty())
        && timeout_at(deadlines.loading, tab.reload_without_navigation()).await == Ok(true)
    {
        let mut page_load = PageLoad::new(&tab, request, &context.profile, deadlines);
        page_load.notices.push(PageNotice::FailedNavigation.into());
        outcome = match page_load.run_with_deadline().await {
            Ok(loaded_page) if loaded_page.content.has_text => Ok(loaded_page),
            _ => outcome,
        };
    }
    match outcome {
        Ok(loaded_page) => {
            Ok(LoadedContent::Page(Box::new(build_document(context, request, &tab, loaded_page)?)))
        }
        Err(PageInterruption::Download(response)) if !response.is_truncated => {
            Ok(LoadedContent::Bytes(Box::new(build_download(&tab, &response)?)))
        }
        Err(PageInterruption::Download(_))
            if Instant::now() >= deadlines.page_source.min(deadlines.download_body) =>
        {
            Err(deadlines.timeout_error())
        }
        Err(PageInterruption::Download(_)) => Err(Error::new(
            ErrorCode::Network,
            "the connection broke before the response body was complete; try again",
        )),
        Err(PageInterruption::Failed(error)) => Err(error),
    }
}

async fn resolve_source(
    context: &FetchContext,
    target: LoadTarget,
) -> Result<(PageSource, NetworkPermit)> {
    match target {
        LoadTarget::Url(url) => {
            let permit = context.network_policy.authorize_url(&url).await?;
            Ok((PageSource::Web(url), permit))
        }
        LoadTarget::File { path, content_type, body } => {
            let url = Url::from_file_path(&path).map(String::from).unwrap_or_default();
            let headers = vec![("content-type".into(), content_type)];
            let response = DocumentResponse {
                head: ResponseHead { url, status: 200, headers },
                body,
                is_truncated: false,
            };
            Ok((PageSource::Saved(path, response), context.network_policy.create_deny_all_permit()))
        }
    }
}

fn build_download(tab: &Tab, response: &DocumentResponse) -> Result<Download> {
    Ok(Download {
        url: Url::parse(&response.head.url).map_err(|_| {
            Error::new(
                ErrorCode::InvalidUrl,
                "the site redirected to a malformed URL; request another page",
            )
        })?,
        status: response.head.status,
        content_type: response.head.get_content_type(),
        cache_control: response.head.join_headers("cache-control"),
        bytes: response.body.clone(),
        network: tab.get_network_report(),
        isolation: Some(tab.get_isolation_report()),
    })
}

fn build_document(
    context: &FetchContext,
    request: &Request,
    tab: &Tab,
    loaded_page: LoadedPage,
) -> Result<Document> {
    let LoadedPage { content, response, images, notices, timings } = loaded_page;
    let download = build_download(tab, &response)?;
    let source = request
        .returns_source(&context.profile)
        .then(|| text::decode_text(&download, &context.profile.limits))
        .transpose()?;
    Ok(Document {
        title: content.title,
        source,
        hidden_text: content.hidden,
        non_rendered_text: content.non_rendered,
        notices,
        images,
        timings,
        ..download.to_document("page", DocumentBody::Tree(content.tree))
    })
}
