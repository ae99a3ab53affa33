//! Reads PDFs and images. One sandbox parses the file, and others run OCR on its scanned pages.

mod markdown;
mod outcome;
mod tesseract;
mod worker;

use std::time::Instant;

use futures_util::{TryStreamExt, stream};
use tokio::time::timeout_at;

use super::{Caller, Document, Download, EncodedImage, ImageFormat, Request, run_blocking};
use crate::config::Limits;
use crate::document::pdf::protocol::{PdfJob, PdfRejection, PdfScreenshotOptions, WorkerMessage};
use crate::extract::MarkdownOptions;
use crate::model::ocr_mode::OcrMode;
use crate::{Error, ErrorCode, Profile, Result};
use outcome::PdfOutcome;
use tesseract::{CPU_COUNT, Tesseract};
use worker::PdfWorkerClient;

/// Reads `download` as a PDF or, if `is_image`, runs OCR on it. After a timeout or an error,
/// returns the pages read so far, marked as partial.
pub async fn read_pdf_or_image(
    profile: &Profile,
    request: &Request,
    mut download: Download,
    is_image: bool,
) -> Result<Document> {
    let (started, limits) = (Instant::now(), &profile.limits);
    if download.bytes.len() as u64 > Limits::megabytes_to_bytes(limits.pdf_mb) {
        let message = format!("the file is over {} MB; raise `limits.pdf_mb`", limits.pdf_mb);
        return Err(Error::new(ErrorCode::TooLarge, message));
    } else if request.selector.is_some() {
        let message = "a CSS selector needs an HTML page; omit it, and use --find or --pages";
        return Err(Error::new(ErrorCode::InvalidArgument, message));
    }
    let tesseract = Tesseract::new(profile);
    let job = PdfJob {
        is_image,
        pages: request.pages.clone(),
        last_processed_page: 0,
        password: request.password.clone().unwrap_or_default(),
        max_pages: limits.pdf_pages,
        ocr: if tesseract.program().is_ok() { profile.pdf.ocr } else { OcrMode::Off },
        screenshot: request.screenshot.map(|screenshot| PdfScreenshotOptions {
            all_pages: screenshot.full_page,
            concatenate: request.caller == Caller::User,
            is_jpeg: screenshot.format == ImageFormat::Jpeg,
            max_side_px: limits.image_px,
        }),
    };
    if profile.pdf.ocr == OcrMode::Always {
        tesseract.program()?;
    }
    let screenshots_all_pages = job.screenshot.is_some_and(|screenshot| screenshot.all_pages);
    let mut outcome = PdfOutcome { is_image, screenshots_all_pages, ..PdfOutcome::default() };
    let time_limit = request.get_timeout(limits.pdf_seconds);
    let work = async {
        let file = std::mem::take(&mut download.bytes);
        let worker = PdfWorkerClient::start(job, file, limits).await?;
        download.isolation.get_or_insert(worker.sandbox.isolation);
        collect_pages(worker, &tesseract, request, limits, started + time_limit / 2, &mut outcome)
            .await
    };
    let result = tokio::time::timeout(time_limit, work).await.unwrap_or_else(|_| {
        let message = format!("timed out after {} s reading the file; select pages with --pages, or raise --timeout or `limits.pdf_seconds`", time_limit.as_secs_f32());
        Err(Error::new(ErrorCode::Timeout, message))
    });
    outcome.fatal_error = result.err();
    let options =
        MarkdownOptions { include_links: profile.page.include_links, include_images: false };
    let mut document = run_blocking(move || outcome.into_document(&download, options)).await?;
    document.timings.push(("pdf", started.elapsed()));
    Ok(document)
}

/// Adds the messages of `worker` to `outcome`, with OCR where needed. OCR of figures stops at
/// `figure_deadline`, which leaves time for the text of later pages.
async fn collect_pages(
    worker: PdfWorkerClient,
    tesseract: &Tesseract<'_>,
    request: &Request,
    limits: &Limits,
    figure_deadline: Instant,
    outcome: &mut PdfOutcome,
) -> Result<()> {
    let messages = stream::try_unfold(worker, async |mut worker| {
        Ok(worker.read_message().await?.map(|message| (message, worker)))
    });
    let processed = messages.map_ok(async |(mut message, bytes)| {
        let mut ocr_error = None;
        if let WorkerMessage::ParsedPage(page) = &mut message
            && let Some(ocr_image) = page.ocr_image.take()
        {
            let recognition = tesseract.recognize_text(&ocr_image, &bytes);
            let result = match ocr_image.is_figure {
                true => timeout_at(figure_deadline.into(), recognition).await.unwrap_or_else(|_| {
                    let message = "OCR timed out; select pages with --pages, or raise --timeout or `limits.pdf_seconds`";
                    Err(Error::new(ErrorCode::Timeout, message))
                }),
                false => recognition.await,
            };
            match result {
                Ok(ocr_result) => ocr_result.add_to_page(page, &ocr_image, &bytes),
                Err(error) => ocr_error = Some(error),
            }
            page.ocr_image = Some(ocr_image);
        }
        Ok::<_, Error>((message, bytes, ocr_error))
    });
    let mut processed = std::pin::pin!(processed.try_buffered(*CPU_COUNT + 1));
    while let Some((message, bytes, ocr_error)) = processed.try_next().await? {
        match message {
            WorkerMessage::Rejected(rejection) => {
                return Err(convert_rejection(rejection, request, limits));
            }
            WorkerMessage::Opened { page_count, selected_count, is_truncated, metadata } => {
                (
                    outcome.page_count,
                    outcome.selected_count,
                    outcome.is_truncated,
                    outcome.metadata,
                ) = (page_count, selected_count, is_truncated, metadata);
            }
            WorkerMessage::Screenshot(_) => {
                let format =
                    request.screenshot.ok_or_else(worker::create_damaged_file_error)?.format;
                outcome.images.push(EncodedImage { bytes, media_type: format.media_type() });
            }
            WorkerMessage::ParsedPage(page) => {
                outcome.ocr_errors.extend(ocr_error.map(|error| (page.number, error)));
                outcome.pages.push(page);
            }
        }
    }
    Ok(())
}

fn convert_rejection(rejection: PdfRejection, request: &Request, limits: &Limits) -> Error {
    let (code, message) = match rejection {
        PdfRejection::Damaged => return worker::create_damaged_file_error(),
        PdfRejection::PasswordRequired if request.password.is_some() => (ErrorCode::UnsupportedContent, "the password does not open this PDF; check --password".into()),
        PdfRejection::PasswordRequired => (ErrorCode::UnsupportedContent, "this PDF is encrypted; pass its password with --password".into()),
        PdfRejection::UnsupportedEncryption => (ErrorCode::UnsupportedContent, "this PDF uses an unsupported encryption method; save an unencrypted copy from a viewer".into()),
        PdfRejection::TooManyPages(page_count) => (ErrorCode::TooLarge, format!("this PDF has {page_count} pages; select up to {} with --pages, or raise `limits.pdf_pages`", limits.pdf_pages)),
        PdfRejection::NoSuchPage(page_count) => (ErrorCode::InvalidArgument, format!("this PDF ends at page {page_count}; use --pages values up to {page_count}")),
        PdfRejection::TooManyPixels => (ErrorCode::TooLarge, "the image takes over 512 MB to decode; use a smaller copy".into()),
    };
    Error::new(code, message)
}
