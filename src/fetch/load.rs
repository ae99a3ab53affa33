//! Loads a URL in the browser, and parses a response that the browser did not render.

use url::Url;

use super::content_type::ContentKind;
use super::{
    Document, Download, FetchContext, LoadTarget, LoadedContent, Request, block_detection, page,
    pdf, run_blocking, static_html, text,
};
use crate::{Error, ErrorCode, Result};

pub async fn fetch_page(context: &FetchContext, request: &Request, url: &Url) -> Result<Document> {
    let loaded = page::fetch_page(context, request, LoadTarget::Url(url.clone())).await?;
    let document = parse_loaded_content(context, request, loaded).await?;
    block_detection::check_document(request, url, document)
}

pub async fn parse_loaded_content(
    context: &FetchContext,
    request: &Request,
    loaded: LoadedContent,
) -> Result<Document> {
    match loaded {
        LoadedContent::Page(document) => Ok(*document),
        LoadedContent::Bytes(download) => parse_download(context, request, *download).await,
    }
}

/// Parses a response that the browser did not render, according to its [`ContentKind`].
async fn parse_download(
    context: &FetchContext,
    request: &Request,
    download: Download,
) -> Result<Document> {
    let (profile, returns_source) =
        (context.profile.clone(), request.returns_source(&context.profile));
    tracing::debug!(status = download.status, bytes = download.bytes.len(), "parsing download");
    match ContentKind::from_download(&download) {
        ContentKind::Text => {
            run_blocking(move || text::parse_text(&download, &profile.limits)).await
        }
        ContentKind::Markup => {
            run_blocking(move || static_html::parse_document(&download, &profile, returns_source))
                .await
        }
        ContentKind::Pdf => pdf::read_pdf_or_image(&profile, request, download, false).await,
        ContentKind::Image => pdf::read_pdf_or_image(&profile, request, download, true).await,
        ContentKind::Other => Err(Error::new(
            ErrorCode::UnsupportedContent,
            "the content is not HTML, text, a PDF or an image; download it with another tool",
        )),
    }
}
