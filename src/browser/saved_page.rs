//! Serves a saved page and its resource directory to the browser, and no other file.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use chromiumoxide_cdp::cdp::browser_protocol::fetch::{
    FailRequestParams, FulfillRequestParams, HeaderEntry,
};
use chromiumoxide_cdp::cdp::browser_protocol::network::ErrorReason;
use tokio::sync::watch;
use url::Url;

use super::cdp::CdpConnection;
use super::interception::{DocumentResponse, InterceptedRequest};
use super::tab_state::TabState;

/// Replaces the page's real directory in URLs, so that the page cannot learn its path.
const VIRTUAL_DIRECTORY: &str = "/saved";

/// What browsers and office programs append to a page's name, in each locale, to name the
/// directory of its resources. Any other directory with the same prefix is the user's own.
#[rustfmt::skip]
const RESOURCE_SUFFIXES: &[&str] = &[
    "files", "file", "archivos", "arquivos", "bestanden", "bylos", "dateien", "datoteke",
    "dosyalar", "elemei", "failid", "fails", "fajlovi", "ficheiros", "fichiers", "filer",
    "fitxategiak", "fitxers", "pliki", "soubory", "súbory", "tiedostot", "fișiere", "αρχεία",
    "файлы", "файли", "файлове", "ファイル", "파일", "文件", "檔案",
];

pub(super) struct SavedPageServer {
    pub session: CdpConnection,
    pub tab_state: Arc<watch::Sender<TabState>>,
    pub path: PathBuf,
    pub page: Arc<DocumentResponse>,
    pub max_bytes: u64,
}

pub(super) fn build_virtual_url(path: &Path) -> String {
    let virtual_path = Path::new(VIRTUAL_DIRECTORY).join(path.file_name().unwrap_or_default());
    Url::from_file_path(virtual_path).map(String::from).unwrap_or_default()
}

/// Whether `directory` is `page_stem`, a separator and one of [`RESOURCE_SUFFIXES`].
fn is_resource_directory(directory: &OsStr, page_stem: &OsStr) -> bool {
    let suffix = directory.as_encoded_bytes().strip_prefix(page_stem.as_encoded_bytes());
    let suffix =
        suffix.and_then(|suffix| str::from_utf8(suffix).ok()?.strip_prefix(['_', '-', '.']));
    suffix.is_some_and(|suffix| RESOURCE_SUFFIXES.contains(&suffix.to_lowercase().as_str()))
}

impl SavedPageServer {
    pub async fn handle_request(&self, intercepted: InterceptedRequest) {
        let InterceptedRequest { request_id: id, request, resource_type: kind, frame_id, .. } =
            intercepted;
        let fail_request =
            |reason| self.session.send_without_reply(FailRequestParams::new(id.clone(), reason));
        if kind == "Document" && frame_id == self.tab_state.borrow().main_frame {
            if self.tab_state.borrow().response.is_some() {
                return fail_request(ErrorReason::Aborted);
            }
            self.tab_state
                .send_modify(|tab_state| tab_state.pending_response = Some(self.page.clone()));
            return self.session.send_without_reply(self.page.to_fulfill_params(id));
        }
        let Some(bytes) = self.read_resource(&request.url).await else {
            self.tab_state
                .send_modify(|tab_state| tab_state.has_blocked_stylesheet |= kind == "Stylesheet");
            return fail_request(ErrorReason::BlockedByClient);
        };
        // Saved files often lose their extensions, so the type follows from the resource type.
        let content_type = match kind.as_str() {
            _ if request.url.ends_with(".svg") => "image/svg+xml",
            "Stylesheet" => "text/css",
            "Script" => "text/javascript",
            "Document" => "text/html",
            _ => "application/octet-stream",
        };
        self.session.send_without_reply(FulfillRequestParams {
            response_headers: Some(vec![HeaderEntry::new("content-type", content_type)]),
            body: Some(BASE64_STANDARD.encode(bytes).into()),
            ..FulfillRequestParams::new(id, 200)
        });
    }

    /// Reads the file for `url` if its canonical path is in the page's resource directory. Neither
    /// the file nor the directory may be a symbolic link that leads outside.
    async fn read_resource(&self, url: &str) -> Option<Vec<u8>> {
        let requested_path =
            Url::parse(url).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?;
        let page_directory = self.path.canonicalize().ok()?.parent()?.to_owned();
        let canonical_path = page_directory
            .join(requested_path.strip_prefix(VIRTUAL_DIRECTORY).ok()?)
            .canonicalize()
            .ok()?;
        let metadata = canonical_path.metadata().ok()?;
        let directory =
            canonical_path.parent()?.strip_prefix(&page_directory).ok()?.iter().next()?;
        let is_resource = is_resource_directory(directory, self.path.file_stem()?);
        if !is_resource || !metadata.is_file() || metadata.len() > self.max_bytes {
            return None;
        }
        tokio::fs::read(canonical_path).await.ok()
    }
}
