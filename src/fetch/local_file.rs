//! Loads a local file. Only [`Caller::User`] may request one.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use url::Url;

use super::content_type::{self, ContentKind};
use super::static_html::{mhtml, xhtml};
use super::{
    Caller, Download, FetchContext, LoadTarget, LoadedContent, Request, page, run_blocking, text,
};
use crate::config::Limits;
use crate::extract::{self, MarkupInput, MarkupSyntax};
use crate::{Error, ErrorCode, Result};

const PAGE_EXTENSIONS: &[&str] = &["html", "htm", "xhtml", "xht", "shtml", "svg", "mhtml", "mht"];

/// Renders `path` in the browser if it is HTML, SVG or MHTML, and otherwise returns its bytes.
pub async fn load_file(
    context: &FetchContext,
    request: &Request,
    path: &Path,
) -> Result<LoadedContent> {
    check_caller(request)?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_page = PAGE_EXTENSIONS.contains(&extension.as_str());
    let limits = &context.profile.limits;
    let (setting_name, max_megabytes) = match limits.pdf_mb > limits.document_mb && !is_page {
        true => ("pdf_mb", limits.pdf_mb),
        false => ("document_mb", limits.document_mb),
    };
    let (input_path, canonical_path) = (path.to_owned(), path.canonicalize());
    let bytes = run_blocking(move || {
        read_with_limit(File::open(&input_path), &input_path, setting_name, max_megabytes)
    })
    .await?;
    let mut download = Download::from_local_file(path, guess_media_type(path), bytes)?;
    let is_untyped = download.content_type.is_empty();
    let is_archive = (is_page || is_untyped) && mhtml::has_mime_headers(&download.bytes);
    let has_html_prefix = !download.content_type.starts_with("text/")
        && content_type::starts_like_html(get_leading_bytes(&download.bytes));
    // A pipe, as in `<(command)`, has no canonical path, and so no resource directory.
    let canonical_path = canonical_path.ok().filter(|canonical_path| canonical_path.is_file());
    let is_text = check_is_text(&download).is_ok();
    let Some(path) =
        canonical_path.filter(|_| is_archive || is_text && (is_page || has_html_prefix))
    else {
        if is_archive {
            download.content_type = "text/html".into();
        }
        return Ok(LoadedContent::Bytes(Box::new(download)));
    };
    let (content_type, body) = match extension.as_str() {
        _ if is_archive => {
            (mhtml::MEDIA_TYPE.into(), mhtml::normalize_line_endings(&download.bytes))
        }
        "svg" => ("image/svg+xml".into(), download.bytes),
        _ => {
            let limits = limits.clone();
            run_blocking(move || prepare_page(download, &limits)).await?
        }
    };
    page::fetch_page(context, request, LoadTarget::File { path, content_type, body }).await
}

/// Returns the media type for the extension of `path`, or an empty string.
pub fn guess_media_type(path: &Path) -> &'static str {
    mime_guess::from_path(path).first_raw().unwrap_or_default()
}

/// Returns the content type and the body with which the browser receives an HTML or XHTML file.
fn prepare_page(download: Download, limits: &Limits) -> Result<(String, Vec<u8>)> {
    let source = text::decode_text(&download, limits)?;
    if xhtml::is_xhtml(&download.content_type, &source) {
        let (source, syntax) = match download.content_type == xhtml::MEDIA_TYPE {
            true => xhtml::prepare_source(&source),
            false => (prepare_ambiguous_source(&source, limits)?, MarkupSyntax::Html),
        };
        let media_type = if syntax == MarkupSyntax::Xml { xhtml::MEDIA_TYPE } else { "text/html" };
        return Ok((format!("{media_type}; charset=utf-8"), source.as_bytes().into()));
    }
    // A browser does not detect UTF-8, but it decodes a page's style sheets in the page's encoding.
    let bytes = download.bytes;
    let is_utf8 = !bytes.is_ascii() && extract::detect_encoding(&bytes) == encoding_rs::UTF_8;
    Ok((if is_utf8 { "text/html; charset=utf-8" } else { "text/html" }.into(), bytes))
}

/// Returns `source`, which resembles XHTML but has no declared type, as HTML. Fails if its visible
/// text depends on the parser.
fn prepare_ambiguous_source<'a>(source: &'a str, limits: &Limits) -> Result<Cow<'a, str>> {
    let (html, visible_text) =
        xhtml::parse_as_html(&MarkupInput::new(source, MarkupSyntax::Html), limits.nodes)?;
    let (prepared, syntax) = xhtml::prepare_source(source);
    if extract::parse_markup(&MarkupInput::new(&prepared, syntax), limits.nodes)?.visible_text
        != visible_text
    {
        let message = "the file shows different text as HTML and as XHTML; name it .html or .xhtml";
        return Err(Error::new(ErrorCode::UnsupportedContent, message));
    }
    Ok(html)
}

/// Fails if `download` is binary, because a text parser would find nothing in it.
pub fn check_is_text(download: &Download) -> Result<()> {
    // A stray control character does not make HTML or UTF-8 binary.
    let leading_bytes = get_leading_bytes(&download.bytes);
    let is_utf8 = !leading_bytes.contains(&0)
        && extract::detect_encoding(leading_bytes) == encoding_rs::UTF_8;
    let message = match ContentKind::from_download(download) {
        ContentKind::Other if is_utf8 || content_type::starts_like_html(leading_bytes) => {
            return Ok(());
        }
        ContentKind::Pdf => {
            "the input is a PDF, not text; read and scan it with `fumehood fetch FILE`"
        }
        ContentKind::Image => {
            "the input is an image, not text; read and scan it with `fumehood fetch FILE`"
        }
        ContentKind::Other => {
            "the input is binary, not text; decompress it, or convert it to UTF-8"
        }
        _ => return Ok(()),
    };
    Err(Error::new(ErrorCode::UnsupportedContent, message))
}

pub fn check_caller(request: &Request) -> Result<()> {
    if request.caller != Caller::User {
        let message = "local files are read only on the command line; give an http or https URL";
        return Err(Error::new(ErrorCode::BlockedUrl, message));
    }
    Ok(())
}

/// Reads the file or stream to its end, and fails if it exceeds `max_megabytes`. `path` and
/// `setting_name` are used in error messages.
pub fn read_with_limit(
    open_result: io::Result<impl Read>,
    path: &Path,
    setting_name: &str,
    max_megabytes: u64,
) -> Result<Vec<u8>> {
    let (mut bytes, max_bytes) = (Vec::new(), Limits::megabytes_to_bytes(max_megabytes));
    open_result
        .and_then(|input| input.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|cause| build_read_error(path, cause))?;
    if bytes.len() as u64 > max_bytes {
        let path = path.display();
        let message = format!("{path} is over {max_megabytes} MB; raise `limits.{setting_name}`");
        return Err(Error::new(ErrorCode::TooLarge, message));
    }
    Ok(bytes)
}

pub fn build_read_error(path: &Path, cause: io::Error) -> Error {
    Error::new(ErrorCode::Io, format!("cannot read {}: {cause}; check the path", path.display()))
        .with_source(cause)
}

impl Download {
    /// Creates a download with status 200 for `bytes` that were read from `path`.
    pub fn from_local_file(path: &Path, content_type: &str, bytes: Vec<u8>) -> Result<Self> {
        let url = std::path::absolute(path).and_then(|path| {
            Url::from_file_path(path).map_err(|()| io::ErrorKind::InvalidFilename.into())
        });
        Ok(Self {
            url: url.map_err(|cause| build_read_error(path, cause))?,
            status: 200,
            content_type: content_type.into(),
            cache_control: String::new(),
            bytes,
            network: Default::default(),
            isolation: None,
        })
    }
}

fn get_leading_bytes(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(4096)]
}
