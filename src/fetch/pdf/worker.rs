//! The client of the sandboxed PDF worker. The worker's output is untrusted, and limited in size.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::ChildStdout;

use crate::config::Limits;
use crate::document::pdf::protocol::{
    MAX_OCR_PIXELS, ParsedPage, PdfJob, PdfPageError, WorkerMessage,
};
use crate::model::notice::DAMAGED_FILE_MESSAGE;
use crate::sandbox::{Sandbox, SandboxProgram, SandboxSpec};
use crate::{Error, ErrorCode, Result};

/// The maximum ratio of the size of a message to the text that it contains.
const MAX_ENCODING_OVERHEAD: u64 = 3;

/// The maximum number of times that a crashed worker is restarted, skipping the page that crashed
/// it.
const MAX_RESTARTS: usize = 2;

pub struct PdfWorkerClient {
    pub sandbox: Sandbox,
    output: BufReader<ChildStdout>,
    job: PdfJob,
    file: Vec<u8>,
    limits: Limits,
    /// The remaining budget for text and screenshots.
    remaining_bytes: u64,
    /// The number of pages in the file, or 0 until it is open.
    page_count: usize,
    restart_count: usize,
}

async fn spawn_worker(
    job: &PdfJob,
    file: &[u8],
    limits: &Limits,
) -> Result<(Sandbox, BufReader<ChildStdout>)> {
    let (sandbox, mut streams) =
        Sandbox::start(&SandboxSpec::new(SandboxProgram::PdfWorker, limits)).await?;
    let mut line = serde_json::to_vec(job).unwrap_or_default();
    line.push(b'\n');
    // If the worker has exited, the next read reports it.
    let _ = streams.input.write_all(&line).await;
    let _ = streams.input.write_all(file).await;
    Ok((sandbox, BufReader::new(streams.output)))
}

impl PdfWorkerClient {
    pub async fn start(job: PdfJob, file: Vec<u8>, limits: &Limits) -> Result<Self> {
        let (sandbox, output) = spawn_worker(&job, &file, limits).await?;
        let remaining_bytes =
            Limits::megabytes_to_bytes(limits.document_mb).saturating_mul(MAX_ENCODING_OVERHEAD);
        Ok(Self {
            sandbox,
            output,
            job,
            file,
            limits: limits.clone(),
            remaining_bytes,
            page_count: 0,
            restart_count: 0,
        })
    }

    /// Returns the next message and its binary payload, or `None` after the last one.
    pub async fn read_message(&mut self) -> Result<Option<(WorkerMessage, Vec<u8>)>> {
        let mut line = Vec::new();
        let _ = (&mut self.output).take(self.remaining_bytes).read_until(b'\n', &mut line).await;
        self.consume_budget(line.len())?;
        if !line.ends_with(b"\n") {
            let failed_page = match self.sandbox.wait().await {
                Ok(0) => return Ok(None),
                Ok(_) => {
                    self.restart_after_crash(PdfPageError::Damaged, create_damaged_file_error())
                        .await?
                }
                Err(error) => self.restart_after_crash(PdfPageError::OutOfMemory, error).await?,
            };
            return Ok(Some((WorkerMessage::ParsedPage(failed_page), Vec::new())));
        }
        let message = serde_json::from_slice(&line)
            .map_err(|source| create_damaged_file_error().with_source(source))?;
        let mut length = 0;
        match &message {
            WorkerMessage::Rejected(_) => {}
            WorkerMessage::Opened { page_count, selected_count, .. }
                if *selected_count <= self.job.max_pages =>
            {
                self.page_count = *page_count;
            }
            WorkerMessage::Screenshot(bytes) => length = self.consume_budget(*bytes)?,
            WorkerMessage::ParsedPage(page) if page.number > self.job.last_processed_page => {
                self.job.last_processed_page = page.number;
                if let Some(ocr_image) = &page.ocr_image {
                    let pixel_count = f64::from(ocr_image.width) * f64::from(ocr_image.height);
                    length = (pixel_count <= MAX_OCR_PIXELS)
                        .then_some(pixel_count as usize)
                        .ok_or_else(create_damaged_file_error)?;
                }
            }
            _ => return Err(create_damaged_file_error()),
        }
        let mut bytes = vec![0; length];
        self.output
            .read_exact(&mut bytes)
            .await
            .map_err(|source| create_damaged_file_error().with_source(source))?;
        Ok(Some((message, bytes)))
    }

    fn consume_budget(&mut self, byte_count: usize) -> Result<usize> {
        self.remaining_bytes = self.remaining_bytes.saturating_sub(byte_count as u64);
        let message = "the text of this PDF exceeds the size limit; select pages with --pages, or raise `limits.document_mb`";
        (self.remaining_bytes > 0)
            .then_some(byte_count)
            .ok_or_else(|| Error::new(ErrorCode::TooLarge, message))
    }

    /// Skips the page on which the worker crashed, and starts a new worker at the next page.
    async fn restart_after_crash(
        &mut self,
        page_error: PdfPageError,
        error: Error,
    ) -> Result<ParsedPage> {
        let may_restart = !self.job.is_image && self.restart_count < MAX_RESTARTS;
        let number =
            self.job.get_next_page().filter(|&next| may_restart && next <= self.page_count);
        let number = number.ok_or(error)?;
        self.restart_count += 1;
        (self.job.last_processed_page, self.job.screenshot) = (number, None);
        (self.sandbox, self.output) = spawn_worker(&self.job, &self.file, &self.limits).await?;
        Ok(ParsedPage { number, error: Some(page_error), ..ParsedPage::default() })
    }
}

pub fn create_damaged_file_error() -> Error {
    Error::new(ErrorCode::UnsupportedContent, DAMAGED_FILE_MESSAGE)
}
