//! Video metadata, and the selection of a caption track and a stream.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;

use crate::fetch::video::format_timestamp;

/// Frame extraction needs no higher resolution than this.
const PREFERRED_STREAM_HEIGHT_PX: u32 = 720;

/// The fields used from yt-dlp's JSON. An oEmbed response sets only `title` and `uploader`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct VideoMetadata {
    title: Option<String>,
    #[serde(alias = "author_name")]
    uploader: Option<String>,
    description: Option<String>,
    pub duration: Option<f64>,
    upload_date: Option<String>,
    view_count: Option<u64>,
    live_status: Option<String>,
    language: Option<String>,
    chapters: Option<Vec<Chapter>>,
    subtitles: Option<CaptionFilesByLanguage>,
    automatic_captions: Option<CaptionFilesByLanguage>,
    formats: Vec<VideoStream>,
}

type CaptionFilesByLanguage = BTreeMap<String, Vec<CaptionFile>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Chapter {
    start_time: f64,
    title: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CaptionFile {
    pub ext: String,
    pub url: String,
}

pub struct CaptionTrack<'a> {
    pub language: &'a str,
    pub is_automatic: bool,
    pub file: &'a CaptionFile,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct VideoStream {
    url: String,
    protocol: String,
    vcodec: Option<String>,
    height: Option<u32>,
    pub http_headers: BTreeMap<String, String>,
    /// The Unix time in seconds before which YouTube rejects requests for the stream.
    pub available_at: Option<f64>,
}

impl VideoMetadata {
    /// Returns whether `title` is missing, or is yt-dlp's placeholder for a video without metadata.
    pub fn is_placeholder(&self) -> bool {
        self.title.as_ref().is_none_or(|title| title.starts_with("youtube video #"))
    }

    pub fn has_streams(&self) -> bool {
        !self.formats.is_empty()
    }

    /// Selects manual captions in `preferred_languages`, then in the original language, then
    /// automatic captions in the original language, then any. Never selects a machine translation.
    pub fn select_caption_track(&self, preferred_languages: &[String]) -> Option<CaptionTrack<'_>> {
        let track_groups = [(&self.subtitles, false), (&self.automatic_captions, true)];
        let mut tracks = Vec::new();
        for (files_by_language, is_automatic) in track_groups {
            for (key, files) in files_by_language.iter().flatten() {
                let find_by_extension = |ext: &str| {
                    files.iter().find(|file| file.ext == ext && !file.url.contains("tlang="))
                };
                let language = key.trim_end_matches("-orig");
                let file = find_by_extension("json3").or_else(|| find_by_extension("vtt"));
                tracks.extend(file.map(|file| CaptionTrack { language, is_automatic, file }));
            }
        }
        let spoken_language =
            tracks.iter().find(|track| track.is_automatic).map(|track| track.language);
        let original_language = self.language.as_deref().or(spoken_language);
        let ranked_languages: Vec<&str> = preferred_languages
            .iter()
            .map(|candidate| candidate.trim())
            .chain(original_language)
            .collect();
        let get_primary_subtag =
            |language: &str| language.split(['-', '_']).next().map(str::to_lowercase);
        tracks.into_iter().min_by_key(|track| {
            let matches_language =
                |language: &str| get_primary_subtag(language) == get_primary_subtag(track.language);
            let rank = match track.is_automatic {
                false => ranked_languages
                    .iter()
                    .position(|candidate| matches_language(candidate))
                    .unwrap_or(ranked_languages.len() + 1),
                true if original_language.is_some_and(matches_language) => ranked_languages.len(),
                true => ranked_languages.len() + 2,
            };
            (
                rank,
                !ranked_languages
                    .iter()
                    .any(|candidate| candidate.eq_ignore_ascii_case(track.language)),
            )
        })
    }

    /// Selects the single-file stream closest to [`PREFERRED_STREAM_HEIGHT_PX`], preferring lower
    /// resolutions and then H.264.
    pub fn select_stream(&self) -> Option<(Url, &VideoStream)> {
        let is_video = |stream: &&VideoStream| {
            stream.protocol == "https" && stream.vcodec.as_deref() != Some("none")
        };
        let best_stream = self.formats.iter().filter(is_video).min_by_key(|stream| {
            let height = stream.height.unwrap_or_default();
            let is_h264 = stream.vcodec.as_ref().is_some_and(|codec| codec.starts_with("avc"));
            (
                height > PREFERRED_STREAM_HEIGHT_PX,
                height.abs_diff(PREFERRED_STREAM_HEIGHT_PX),
                !is_h264,
            )
        })?;
        Some((
            Url::parse(&best_stream.url).ok().filter(|url| url.scheme() == "https")?,
            best_stream,
        ))
    }

    pub fn get_chapter_start_times(&self) -> Vec<f64> {
        self.chapters.iter().flatten().map(|chapter| chapter.start_time).collect()
    }

    /// Returns the title, metadata fields, description and chapters as Markdown blocks.
    pub fn to_markdown_blocks(&self) -> Vec<String> {
        let date = self
            .upload_date
            .as_ref()
            .and_then(|date| Some(jiff::civil::Date::strptime("%Y%m%d", date).ok()?.to_string()));
        let live = match self.live_status.as_deref() {
            Some("is_live") => Some("now".into()),
            Some("is_upcoming") => Some("not yet".into()),
            _ => None,
        };
        let fields = [
            ("Channel", self.uploader.clone()),
            ("Published", date),
            ("Length", self.duration.map(format_timestamp)),
            ("Views", self.view_count.map(|count| count.to_string())),
            ("Live", live),
        ];
        let fields =
            fields.into_iter().filter_map(|(name, item)| Some(format!("- {name}: {}", item?)));
        let chapters = self.chapters.iter().flatten();
        let chapters = chapters
            .map(|item| format!("- [{}] {}", format_timestamp(item.start_time), item.title));
        let format_section = |name: &str, text: &str| match text.trim() {
            "" => String::new(),
            text => format!("## {name}\n\n{text}"),
        };
        vec![
            format!("# {}", self.title.as_deref().unwrap_or_default()),
            fields.collect::<Vec<_>>().join("\n"),
            format_section("Description", self.description.as_deref().unwrap_or_default()),
            format_section("Chapters", &chapters.collect::<Vec<_>>().join("\n")),
        ]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value, json};

    use super::*;

    fn select_test_track(manual: &[&str], automatic: &[&str]) -> Option<(String, bool)> {
        let build_tracks = |keys: &[&str]| -> Map<String, Value> {
            let build_track = |key: &&str| {
                let query = if *key == "af" { "tlang=af" } else { "" };
                let ext = if *key == "live_chat" { "json" } else { "vtt" };
                (key.to_string(), json!([{"ext": ext, "url": format!("https://a/?{query}")}]))
            };
            keys.iter().map(build_track).collect()
        };
        let metadata = json!({"subtitles": build_tracks(manual), "automatic_captions": build_tracks(automatic)});
        let metadata: VideoMetadata = serde_json::from_value(metadata).unwrap();
        metadata
            .select_caption_track(&["en".into()])
            .map(|build_track| (build_track.language.into(), build_track.is_automatic))
    }

    #[test]
    fn select_caption_track_follows_preference_order() {
        let french = ["af", "fr", "fr-orig"];
        assert_eq!(
            select_test_track(&["de", "en-GB", "fr"], &french),
            Some(("en-GB".into(), false))
        );
        assert_eq!(select_test_track(&["de", "fr-CA"], &french), Some(("fr-CA".into(), false)));
        assert_eq!(select_test_track(&["de"], &french), Some(("fr".into(), true)));
        assert_eq!(select_test_track(&["de"], &[]), Some(("de".into(), false)));
    }

    #[test]
    fn select_caption_track_skips_machine_translations() {
        assert_eq!(select_test_track(&["live_chat"], &["af"]), None);
    }
}
