//! The output of a fetch, before sanitizing and injection scanning.

use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use crate::model::notice::Notice;
use crate::model::tree::{HiddenText, Tree};
use crate::net::NetworkReport;
use crate::sandbox::IsolationReport;

#[derive(Debug, Clone)]
pub struct Document {
    /// The final URL, after redirects.
    pub url: Url,
    pub status: u16,
    /// The media type, without parameters.
    pub content_type: String,
    /// The response's `Cache-Control` headers, joined by commas. Empty if there were none.
    pub cache_control: String,
    /// The source that produced the document: `page`, `text`, `pdf` and so on.
    pub route: &'static str,
    /// The Markdown heading for a [`DocumentBody::Tree`]. A text body contains its own heading.
    pub title: String,
    pub body: DocumentBody,
    /// Replaces `body` if [`Request::returns_source`](super::Request::returns_source) is true.
    pub source: Option<String>,
    /// Text that was omitted from `body` as hidden. It is counted and scanned.
    pub hidden_text: Vec<HiddenText>,
    /// Comments, attribute values and similar text. It is scanned, but not counted.
    pub non_rendered_text: Vec<HiddenText>,
    pub notices: Vec<Notice>,
    /// The screenshot or its tiles, or a video's frames.
    pub images: Vec<EncodedImage>,
    pub network: NetworkReport,
    /// `None` if the fetch needed no sandbox.
    pub isolation: Option<IsolationReport>,
    /// The duration of each stage.
    pub timings: Vec<(&'static str, Duration)>,
    /// The visible links. For a tree body, the `Reader` extracts them.
    pub links: Vec<Url>,
}

#[derive(Debug, Clone)]
pub enum DocumentBody {
    Tree(Tree),
    /// Final Markdown or plain text, which is the same in every mode.
    Text(String),
}

#[derive(Debug, Clone)]
pub struct EncodedImage {
    pub bytes: Vec<u8>,
    pub media_type: &'static str,
}

/// The URL or file that the browser loads.
#[derive(Debug, Clone)]
pub enum LoadTarget {
    /// A well-formed URL that the network policy has not authorized yet.
    Url(Url),
    /// An HTML, SVG or MHTML file: its absolute path, and the response that the browser receives.
    File { path: PathBuf, content_type: String, body: Vec<u8> },
}

/// The result of one load: a rendered document, or bytes that still need parsing.
#[derive(Debug, Clone)]
pub enum LoadedContent {
    Page(Box<Document>),
    Bytes(Box<Download>),
}

/// A response that the browser did not render.
#[derive(Debug, Clone)]
pub struct Download {
    pub url: Url,
    pub status: u16,
    /// The full `Content-Type` header, including any charset. Empty if there was none.
    pub content_type: String,
    /// As in [`Document::cache_control`].
    pub cache_control: String,
    pub bytes: Vec<u8>,
    pub network: NetworkReport,
    pub isolation: Option<IsolationReport>,
}

impl Document {
    /// Whether a deadline, a limit or an error left out content, as one of `notices` explains.
    pub fn is_partial(&self) -> bool {
        self.notices.iter().any(Notice::implies_partial)
    }

    pub fn add_notice(&mut self, notice: impl Into<Notice>) {
        self.notices.push(notice.into());
    }

    /// Creates a complete document with status 200 and no hidden text.
    pub fn new(route: &'static str, url: Url, body: DocumentBody) -> Self {
        let content_type = match body {
            DocumentBody::Tree(_) => "text/html",
            DocumentBody::Text(_) => "text/markdown",
        };
        Self {
            url,
            status: 200,
            content_type: content_type.into(),
            cache_control: String::new(),
            route,
            title: String::new(),
            body,
            source: None,
            hidden_text: Vec::new(),
            non_rendered_text: Vec::new(),
            notices: Vec::new(),
            images: Vec::new(),
            network: NetworkReport::default(),
            isolation: None,
            timings: Vec::new(),
            links: Vec::new(),
        }
    }
}

impl Download {
    /// Returns the media type in lower case, without parameters.
    pub fn get_media_type(&self) -> String {
        self.content_type.split([';', ',']).next().unwrap_or_default().trim().to_ascii_lowercase()
    }

    /// Returns a document with `body` and this download's URL, status, headers and reports.
    pub fn to_document(&self, route: &'static str, body: DocumentBody) -> Document {
        Document {
            status: self.status,
            content_type: self.get_media_type(),
            cache_control: self.cache_control.clone(),
            network: self.network.clone(),
            isolation: self.isolation,
            ..Document::new(route, self.url.clone(), body)
        }
    }
}
