//! Parses one sitemap file: XML or plain text, gzipped or not.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use quick_xml::events::Event;

/// The sitemap protocol's limit, before and after decompression.
pub const MAX_SITEMAP_BYTES: u64 = 50 << 20;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Sitemap {
    /// Whether `locations` are further sitemaps.
    pub is_index: bool,
    pub locations: Vec<String>,
    /// The file is truncated, malformed or too large; `locations` has the entries up to there.
    pub is_incomplete: bool,
}

/// Returns `None` if `file` is not a sitemap, such as an HTML error page.
pub fn parse_sitemap(file: &[u8]) -> Option<Sitemap> {
    let (mut decompressed, is_gzip) = (Vec::new(), file.starts_with(GZIP_MAGIC));
    let is_truncated = is_gzip && {
        let mut decoder = MultiGzDecoder::new(file).take(MAX_SITEMAP_BYTES + 1);
        !decoder.read_to_end(&mut decompressed).is_ok_and(|size| size as u64 <= MAX_SITEMAP_BYTES)
    };
    let text = encoding_rs::UTF_8.decode(if is_gzip { &decompressed } else { file }).0;
    if text.trim_start().starts_with('<') {
        return parse_xml(&text);
    }
    let end_index = if is_truncated { text.rfind('\n').unwrap_or(0) } else { text.len() };
    let lines = text[..end_index].lines().map(str::trim).filter(|line| line.starts_with("http"));
    let locations: Vec<String> = lines.map(Into::into).collect();
    (is_truncated || !locations.is_empty()).then_some(Sitemap {
        is_index: false,
        locations,
        is_incomplete: is_truncated,
    })
}

fn parse_xml(text: &str) -> Option<Sitemap> {
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    // Many sites leave `&` in a URL unescaped.
    reader.config_mut().allow_dangling_amp = true;
    let mut sitemap = Sitemap { is_incomplete: true, ..Sitemap::default() };
    let root_name = loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) => break tag.name().as_ref().to_owned(),
            Ok(Event::Eof) | Err(_) => return Some(sitemap),
            Ok(_) => {}
        }
    };
    sitemap.is_index = root_name.ends_with("sitemapindex");
    // The root's namespace prefix distinguishes a page's `loc` from an extension's (`image:loc`).
    let prefix =
        root_name.strip_suffix(if sitemap.is_index { "sitemapindex" } else { "urlset" })?;
    let location_name = format!("{prefix}loc");
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) if tag.name().as_ref() == location_name => {
                let Ok(span) = reader.read_to_end(tag.name()) else { break };
                let inner_text =
                    text.get(span.start as usize..span.end as usize).unwrap_or_default().trim();
                let cdata = inner_text.strip_circumfix("<![CDATA[", "]]>");
                let unescaped =
                    quick_xml::escape::unescape(inner_text).unwrap_or(inner_text.into());
                sitemap.locations.push(cdata.unwrap_or(&unescaped).trim().into());
            }
            Ok(Event::End(tag)) if tag.name().as_ref() == root_name => {
                sitemap.is_incomplete = false;
                break;
            }
            Ok(Event::Eof) | Err(_) => break,
            Ok(_) => {}
        }
    }
    Some(sitemap)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    const XML_SITEMAP: &str = "\u{feff}<?xml version='1.0'?>\r\n<urlset xmlns='x'><url><loc>\r\n \
        https://a/?b&amp;c\r\n</loc><image:loc>https://a/i</image:loc></url>\
        <url><loc><![CDATA[https://a/?d&e]]></loc></url></urlset>";
    const TEXT_SITEMAP: &str = "https://a/?b&c\r\n\r\n https://a/?d&e";

    /// Without compression, so that removing bytes from the end removes known characters.
    fn encode_gzip(text: &str) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn parse_sitemap_reads_every_published_form() {
        let prefixed = "<s:urlset><s:url><s:loc>https://a/?b&amp;c</s:loc></s:url>\
                        <s:url><s:loc>https://a/?d&e</s:loc></s:url></s:urlset>";
        let locations = vec!["https://a/?b&c".into(), "https://a/?d&e".into()];
        let expected = Some(Sitemap { locations, ..Sitemap::default() });
        for file in [
            XML_SITEMAP.as_bytes(),
            &encode_gzip(XML_SITEMAP),
            TEXT_SITEMAP.as_bytes(),
            prefixed.as_bytes(),
        ] {
            assert_eq!(parse_sitemap(file), expected);
        }
    }

    #[test]
    fn parse_sitemap_recognises_an_index() {
        let index = b"<sitemapindex><sitemap><loc>/s.xml</loc></sitemap></sitemapindex>";
        assert!(parse_sitemap(index).unwrap().is_index);
    }

    #[test]
    fn parse_sitemap_returns_complete_entries_of_truncated_file() {
        let locations = vec!["https://a/?b&c".into()];
        let expected = Some(Sitemap { locations, is_incomplete: true, is_index: false });
        for (file, removed_bytes) in [
            (XML_SITEMAP.into(), 26),
            (encode_gzip(XML_SITEMAP), 40),
            (encode_gzip(TEXT_SITEMAP), 16),
        ] {
            let file: Vec<u8> = file;
            assert_eq!(parse_sitemap(&file[..file.len() - removed_bytes]), expected);
        }
    }

    #[test]
    fn parse_sitemap_distinguishes_empty_sitemap_from_error_page() {
        assert_eq!(parse_sitemap(b"<urlset/>"), Some(Sitemap::default()));
        assert_eq!(parse_sitemap(b"<!doctype html><html><p>Not found"), None);
        assert_eq!(parse_sitemap(b"Not found"), None);
    }
}
