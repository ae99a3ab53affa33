//! Parses HTML, XHTML and MHTML without a browser.

use super::{Document, DocumentBody, Download, text};
use crate::extract::{self, MarkupInput, MarkupSyntax};
use crate::model::notice::{MarkupNotice, Notice};
use crate::{Profile, Result};
use mhtml::MhtmlArchive;

pub(super) mod mhtml;
pub(super) mod xhtml;

/// Parses `download`. Relative links are resolved against its URL, if that is an HTTP(S) URL.
pub fn parse_document(
    download: &Download,
    profile: &Profile,
    returns_source: bool,
) -> Result<Document> {
    let archive = MhtmlArchive::parse(download)?;
    let page = archive.as_ref().map_or(download, |archive| &archive.page);
    let (source, decoding_notice) = text::decode_with_notice(page, &profile.limits)?;
    let is_xhtml = xhtml::is_xhtml(&page.get_media_type(), &source);
    let (prepared_source, syntax) = match is_xhtml {
        true => xhtml::prepare_source(&source),
        false => (source.as_str().into(), MarkupSyntax::Html),
    };
    let stylesheets = archive.as_ref().map(|archive| &archive.stylesheets);
    let stylesheet_base = archive.as_ref().map(|archive| &archive.saved_url);
    let markup = MarkupInput {
        base_url: Some(&page.url),
        stylesheets,
        stylesheet_base,
        ..MarkupInput::new(&source, syntax)
    };
    // The content alone must not select a parser that reveals text.
    let is_ambiguous = is_xhtml && page.get_media_type() != xhtml::MEDIA_TYPE;
    let html = is_ambiguous.then(|| xhtml::parse_as_html(&markup, profile.limits.nodes));
    let allowed_text = html.transpose()?.map(|(_, visible_text)| visible_text);
    let markup =
        MarkupInput { source: &prepared_source, allowed_text: allowed_text.as_ref(), ..markup };
    let parsed = extract::parse_markup(&markup, profile.limits.nodes)?;

    let mut omissions = archive.map(|archive| archive.omission_notices).unwrap_or_default();
    if parsed.hidden_texts.iter().any(|run| run.reason == extract::REASON_UNCERTAIN) {
        omissions.push(MarkupNotice::UnclassifiedText);
        omissions.extend(is_ambiguous.then_some(MarkupNotice::AmbiguousSyntax));
    }
    let notices = [MarkupNotice::StaticRules].into_iter().chain(omissions).map(Notice::Markup);
    let mut document = Document {
        title: parsed.title,
        hidden_text: parsed.hidden_texts,
        source: returns_source.then_some(source),
        notices: notices.chain(decoding_notice).collect(),
        ..download.to_document("static", DocumentBody::Tree(parsed.tree))
    };
    if document.content_type.is_empty() {
        document.content_type = "text/html".into();
    }
    Ok(document)
}
