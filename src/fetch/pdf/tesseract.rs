//! Runs tesseract in a sandbox without network access, on pixels that the PDF worker decoded.

use std::path::PathBuf;
use std::sync::LazyLock;

use tokio::sync::{OnceCell, Semaphore};

use crate::document::pdf::ocr::{self, OcrResult};
use crate::document::pdf::protocol::OcrImage;
use crate::model::ocr_mode::OcrMode;
use crate::sandbox::{self, SandboxProgram, SandboxSpec, find_program};
use crate::{Error, ErrorCode, Profile, Result};

/// A result with at least this confidence, out of 100, is not retried in other languages.
const MIN_FIRST_PASS_CONFIDENCE: f32 = 85.0;

/// Each language slows OCR, so only this many installed languages are tried, most common first.
const MAX_LANGUAGES: usize = 6;
const COMMON_LANGUAGES: &[&str] =
    &["eng", "chi_sim", "spa", "deu", "jpn", "fra", "rus", "por", "chi_tra", "kor", "ara"];

const MAX_OUTPUT_BYTES: u64 = 16 << 20;

pub static CPU_COUNT: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Shared by all requests: each run occupies a CPU core for seconds.
static OCR_PERMITS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*CPU_COUNT));

pub struct Tesseract<'a> {
    config: &'a Profile,
    program: Option<PathBuf>,
    installed_languages: OnceCell<Vec<String>>,
}

impl<'a> Tesseract<'a> {
    pub fn new(config: &'a Profile) -> Self {
        Self {
            config,
            program: find_program(&config.pdf.tesseract),
            installed_languages: OnceCell::new(),
        }
    }

    /// Returns the path of tesseract, or an error with the remedy if OCR is unavailable.
    pub fn program(&self) -> Result<&PathBuf> {
        if self.config.pdf.ocr == OcrMode::Off {
            return Err(Error::new(
                ErrorCode::UnsupportedContent,
                "OCR is off; set `pdf.ocr` to \"auto\"",
            ));
        }
        let message =
            "OCR needs tesseract; install it (`apt install tesseract-ocr`) or set `pdf.tesseract`";
        self.program.as_ref().ok_or(Error::new(ErrorCode::MissingProgram, message))
    }

    async fn run_command(&self, args: &[&str], input: &[u8]) -> Result<String> {
        let mut spec =
            SandboxSpec::new(SandboxProgram::Tool(self.program()?.clone()), &self.config.limits);
        spec.args = args.iter().map(|&arg| arg.into()).collect();
        spec.env.push(("OMP_THREAD_LIMIT".into(), "1".into()));
        let _permit = OCR_PERMITS.acquire().await;
        let output = sandbox::run_program(&spec, input, MAX_OUTPUT_BYTES, drop).await?;
        if output.exit_code != 0 {
            let message = "tesseract failed; check it with `fumehood doctor`";
            return Err(Error::new(ErrorCode::UnsupportedContent, message));
        }
        Ok(String::from_utf8_lossy(&output.untrusted_stdout).into())
    }

    async fn installed_languages(&self) -> Result<&Vec<String>> {
        let list_languages = async || {
            Ok(self
                .run_command(&["--list-langs"], &[])
                .await?
                .lines()
                .skip(1)
                .map(String::from)
                .collect())
        };
        self.installed_languages.get_or_try_init(list_languages).await
    }

    /// Recognizes upright text in the primary language. If confidence is low, retries with all
    /// languages and orientation detection.
    pub async fn recognize_text(&self, ocr_image: &OcrImage, pixels: &[u8]) -> Result<OcrResult> {
        let (installed, configured) =
            (self.installed_languages().await?, &self.config.pdf.ocr_languages);
        let mut languages: Vec<&str> = installed
            .iter()
            .map(String::as_str)
            .filter(|name| !["osd", "equ"].contains(name))
            .collect();
        if let Some(name) = configured
            .iter()
            .map(String::as_str)
            .chain(languages.is_empty().then_some("eng"))
            .find(|name| !languages.contains(name))
        {
            let message = format!(
                "tesseract has no language {name:?}; install it, or change `pdf.ocr_languages`"
            );
            return Err(Error::new(ErrorCode::MissingProgram, message));
        }
        languages.sort_by_key(|name| {
            COMMON_LANGUAGES.iter().position(|common| common == name).unwrap_or(usize::MAX)
        });
        languages.truncate(MAX_LANGUAGES);
        let (primary_language, all_languages) = match configured.is_empty() {
            true => {
                (languages[0].into(), languages.iter().rev().copied().collect::<Vec<_>>().join("+"))
            }
            false => (configured.join("+"), configured.join("+")),
        };
        let image = ocr::encode_pgm(ocr_image, pixels);
        let run_ocr = async |languages: &str, segmentation_mode: &str| {
            let args = [
                "-",
                "-",
                "-l",
                languages,
                "--psm",
                segmentation_mode,
                "-c",
                "tessedit_create_tsv=1",
            ];
            self.run_command(&args, &image).await.map(|tsv| OcrResult::parse(&tsv))
        };
        let first_result = run_ocr(&primary_language, "3").await?;
        if first_result.confidence() >= MIN_FIRST_PASS_CONFIDENCE {
            return Ok(first_result);
        }
        let can_detect_orientation = installed.iter().any(|name| name == "osd");
        let second_result =
            run_ocr(&all_languages, if can_detect_orientation { "1" } else { "3" }).await?;
        Ok(if second_result.confidence() > first_result.confidence() {
            second_result
        } else {
            first_result
        })
    }
}
