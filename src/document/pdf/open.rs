//! Opens a PDF, and recovers a truncated one.

use std::sync::Arc;

use hayro::hayro_interpret::hayro_syntax::object::{Array, Name, Stream};
use hayro::hayro_interpret::hayro_syntax::page::Page;
use hayro::hayro_interpret::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use memchr::memmem;

use super::protocol::PdfRejection;

/// Most PDF writers put the catalog last. Given one that lists no pages, the parser scans for them.
const FALLBACK_CATALOG: &[u8] =
    b"\nendstream endobj\n9999999 0 obj<</Type/Catalog/Pages 9999998 0 R>>endobj\n";

/// Returns the document, and whether `file` is truncated.
pub fn open_pdf(file: Vec<u8>, password: &str) -> Result<(Pdf, bool), PdfRejection> {
    let is_truncated = memmem::rfind(&file, b"%%EOF")
        .is_none_or(|end| memmem::find(&file[end..], b" obj").is_some());
    let file = Arc::new(file);
    // Try the empty password first: a batch's `password` must not fail files that need none.
    let open_with_password = |password| Pdf::new_with_password(file.clone(), password);
    match open_with_password("").or_else(|_| open_with_password(password)) {
        Ok(pdf) if !pdf.pages().is_empty() => Ok((pdf, is_truncated)),
        Err(LoadPdfError::Decryption(DecryptionError::PasswordProtected)) => {
            Err(PdfRejection::PasswordRequired)
        }
        Err(LoadPdfError::Decryption(_)) => Err(PdfRejection::UnsupportedEncryption),
        _ => recover_pdf(&file).map(|pdf| (pdf, true)).ok_or(PdfRejection::Damaged),
    }
}

/// Opens `file` without its catalog. Fails if it has layers, since the catalog says which are off.
fn recover_pdf(file: &[u8]) -> Option<Pdf> {
    let pdf = Pdf::new([file, FALLBACK_CATALOG].concat()).ok()?;
    let is_layer = |type_name: Name| type_name.as_str() == "OCG";
    let mut dicts = pdf.objects().into_iter().filter_map(|object| object.into_dict());
    let has_layers = dicts.any(|dict| dict.get("Type").is_some_and(is_layer));
    drop(dicts);
    (!has_layers).then_some(pdf)
}

/// Whether any content stream of `page` is missing or cannot be decoded.
pub fn has_missing_content(page: &Page) -> bool {
    let parts = page.raw().get::<Array>("Contents");
    let streams = match &parts {
        Some(parts) => parts.filter_iter::<Stream>().collect(),
        None => Vec::from_iter(page.raw().get::<Stream>("Contents")),
    };
    let listed_count = parts
        .map_or(page.raw().get_ref("Contents").iter().count(), |parts| parts.raw_iter().count());
    // An empty stream has a few bytes after compression or encryption.
    let is_blank = page.page_stream().is_none_or(|content| content.len() <= streams.len());
    streams.len() < listed_count
        || is_blank && streams.iter().any(|stream| stream.raw_data().len() > 48)
}
