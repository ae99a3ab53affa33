//! The sandboxed worker: reads a job and a file from stdin, and writes messages to stdout.

use std::io::{self, BufRead, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use image::{GrayImage, RgbImage};

use super::page::PageReader;
use super::protocol::{
    MAX_SCREENSHOT_PAGES, OcrImage, ParsedPage, PdfJob, PdfPageError, PdfRejection, WorkerMessage,
};
use super::{annotations, fonts, open, raster, renderer};
use crate::model::ocr_mode::OcrMode;

/// Objects and forms nest deeply in some real files.
const STACK_BYTES: usize = 64 << 20;

/// Screenshots are rendered at 144 dpi.
const SCREENSHOT_SCALE: f64 = 2.0;

/// Returns the exit code.
pub fn main() -> i32 {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run_job);
    i32::from(!matches!(thread.map(|thread| thread.join()), Ok(Ok(Ok(())))))
}

fn run_job() -> io::Result<()> {
    let (mut line, mut file) = (String::new(), Vec::new());
    let mut input = io::stdin().lock();
    input.read_line(&mut line)?;
    input.read_to_end(&mut file)?;
    let job: PdfJob = serde_json::from_str(&line)?;
    if job.is_image { read_image(&job, &file) } else { read_pdf(&job, file) }
}

fn send_message(message: &WorkerMessage, bytes: &[u8]) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let mut output = io::stdout().lock();
    output.write_all(&line)?;
    output.write_all(bytes)?;
    output.flush()
}

fn send_rejection(rejection: PdfRejection) -> io::Result<()> {
    send_message(&WorkerMessage::Rejected(rejection), &[])
}

fn send_screenshots(job: &PdfJob, images: Vec<RgbImage>) -> io::Result<()> {
    let files = job
        .screenshot
        .map(|options| raster::encode_screenshots(images, options))
        .unwrap_or_default();
    files.iter().try_for_each(|file| send_message(&WorkerMessage::Screenshot(file.len()), file))
}

fn read_image(job: &PdfJob, file: &[u8]) -> io::Result<()> {
    let image = match raster::decode_image(file) {
        Ok(image) => image,
        Err(rejection) => return send_rejection(rejection),
    };
    send_message(
        &WorkerMessage::Opened {
            page_count: 1,
            selected_count: 1,
            is_truncated: false,
            metadata: Vec::new(),
        },
        &[],
    )?;
    let pixels = if job.ocr == OcrMode::Off {
        GrayImage::default()
    } else {
        raster::prepare_for_ocr(&image)
    };
    send_screenshots(job, vec![image])?;
    let ocr_image = OcrImage {
        width: pixels.width(),
        height: pixels.height(),
        scale: None,
        text_rects: Vec::new(),
        is_figure: false,
    };
    send_message(
        &WorkerMessage::ParsedPage(ParsedPage {
            number: 1,
            ocr_image: Some(ocr_image),
            ..ParsedPage::default()
        }),
        &pixels,
    )
}

fn read_pdf(job: &PdfJob, file: Vec<u8>) -> io::Result<()> {
    let (pdf, is_truncated) = match open::open_pdf(file, &job.password) {
        Ok(opened) => opened,
        Err(rejection) => return send_rejection(rejection),
    };
    let page_count = pdf.pages().len();
    let selection =
        |&(number, _): &(usize, _)| job.pages.as_ref().is_none_or(|pages| pages.contains(number));
    let selected_pages: Vec<_> = (1..).zip(pdf.pages().iter()).filter(selection).collect();
    if selected_pages.is_empty() {
        return send_rejection(PdfRejection::NoSuchPage(page_count));
    } else if selected_pages.len() > job.max_pages {
        return send_rejection(PdfRejection::TooManyPages(page_count));
    }
    let info = pdf.metadata();
    let metadata = [&info.title, &info.author, &info.subject, &info.keywords];
    let metadata =
        metadata.into_iter().flatten().map(|text| annotations::decode_text_string(text)).collect();
    send_message(
        &WorkerMessage::Opened {
            page_count,
            selected_count: selected_pages.len(),
            is_truncated,
            metadata,
        },
        &[],
    )?;

    let reference_pdf = fonts::create_reference_pdf().ok_or(io::ErrorKind::InvalidData)?;
    let mut reader = PageReader::new(&reference_pdf, job.ocr);
    let mut screenshot_count = job
        .screenshot
        .map_or(0, |selection| if selection.all_pages { MAX_SCREENSHOT_PAGES } else { 1 });
    screenshot_count = screenshot_count.min(selected_pages.len());
    let mut images = Vec::new();
    for (index, &(number, page)) in
        selected_pages.iter().enumerate().filter(|(_, page)| page.0 > job.last_processed_page)
    {
        let result = catch_unwind(AssertUnwindSafe(|| {
            let result = reader.read_page(page);
            if let Some(selection) = job.screenshot.filter(|_| index < screenshot_count) {
                let page_rect = renderer::get_page_rect(page);
                let scale = SCREENSHOT_SCALE
                    .min(f64::from(selection.max_side_px) / page_rect.size().max_side());
                images.push(reader.renderer.render_region(page, page_rect, scale));
            }
            result
        }));
        let (result, pixels) = result.unwrap_or_else(|panic_payload| {
            let error = panic_payload.downcast_ref().copied().or(Some(PdfPageError::Damaged));
            (ParsedPage { error, ..ParsedPage::default() }, GrayImage::default())
        });
        if index + 1 == screenshot_count {
            send_screenshots(job, std::mem::take(&mut images))?;
        }
        send_message(&WorkerMessage::ParsedPage(ParsedPage { number, ..result }), &pixels)?;
    }
    Ok(())
}
