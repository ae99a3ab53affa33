//! Parses caption files and formats them as a transcript.

use std::sync::LazyLock;

use dom_query::Document;
use regex::Regex;
use serde::Deserialize;

use crate::fetch::video::{format_timestamp, parse_timestamp};

/// A paragraph ends at the first sentence end after this duration, or at twice this duration.
const MIN_PARAGRAPH_SECONDS: f64 = 15.0;

static TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("<[^<>]*>").expect("the pattern is valid"));

#[derive(Debug, Clone, PartialEq)]
pub struct CaptionLine {
    pub start_seconds: f64,
    pub text: String,
    /// Whether the text is rendered transparent.
    pub is_hidden: bool,
}

#[derive(Deserialize)]
struct Json3File {
    #[serde(default)]
    pens: Vec<Json3Pen>,
    events: Vec<Json3Event>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Json3Pen {
    fo_fore_alpha: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Json3Event {
    t_start_ms: f64,
    p_pen_id: Option<usize>,
    segs: Vec<Json3Segment>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Json3Segment {
    utf8: String,
    p_pen_id: Option<usize>,
}

/// Parses json3 or WebVTT, and returns `None` if `content` is neither. Automatic WebVTT repeats
/// each line as it scrolls, so with `is_rolling` a line equal to the previous one is dropped.
pub fn parse_captions(content: &str, is_rolling: bool) -> Option<Vec<CaptionLine>> {
    let content = content.trim_start_matches('\u{feff}').trim_start();
    let is_vtt = content.starts_with("WEBVTT");
    let mut lines =
        if is_vtt { parse_vtt(content) } else { parse_json3(serde_json::from_str(content).ok()?) };
    for line in &mut lines {
        line.text = line.text.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    lines.retain(|line| !line.text.is_empty());
    // Styled captions repeat a line with the same start time to render shadows and outlines.
    lines.dedup_by(|next, previous| {
        next == previous || is_vtt && is_rolling && next.text == previous.text
    });
    Some(lines)
}

fn parse_json3(Json3File { pens, events }: Json3File) -> Vec<CaptionLine> {
    let is_transparent =
        |id: usize| pens.get(id).and_then(|pen| pen.fo_fore_alpha).is_some_and(|item| item < 16.0);
    let build_line = |event: &Json3Event, is_hidden: bool| {
        let matches_visibility = |item: &&Json3Segment| {
            item.p_pen_id.or(event.p_pen_id).is_some_and(is_transparent) == is_hidden
        };
        let text =
            event.segs.iter().filter(matches_visibility).map(|item| item.utf8.as_str()).collect();
        CaptionLine { start_seconds: event.t_start_ms / 1e3, text, is_hidden }
    };
    events.iter().flat_map(|event| [build_line(event, false), build_line(event, true)]).collect()
}

fn parse_vtt(content: &str) -> Vec<CaptionLine> {
    let (mut lines, mut cue_start) = (Vec::new(), None);
    for line in content.lines().flat_map(|line| line.split('\r')) {
        if let Some((start, _)) = line.split_once("-->") {
            cue_start = parse_timestamp(start);
        } else if line.is_empty() {
            // Text between cues is a header, a note, a style block or a cue identifier.
            cue_start = None;
        } else if let Some(start) = cue_start {
            lines.push(CaptionLine {
                start_seconds: start,
                text: strip_markup(line),
                is_hidden: false,
            });
        }
    }
    lines
}

/// Removes the tags from `line`, and decodes character references as in HTML.
fn strip_markup(line: &str) -> String {
    let text = TAG.replace_all(line, "");
    if !text.contains('&') {
        return text.into();
    }
    Document::fragment(text.replace('<', "&lt;")).text().into()
}

/// Joins `lines` into paragraphs, and starts a new one at each of `chapter_start_times`. With
/// `include_timestamps`, each paragraph begins with its start time.
pub fn format_transcript(
    lines: &[CaptionLine],
    chapter_start_times: &[f64],
    include_timestamps: bool,
) -> String {
    let (mut text, mut paragraph_start) = (String::new(), None);
    for line in lines {
        let ends_paragraph = |paragraph_start: f64| {
            let ends_sentence = text.ends_with(['.', '?', '!', '。', '？', '！']);
            line.start_seconds - paragraph_start
                >= if ends_sentence { MIN_PARAGRAPH_SECONDS } else { 2.0 * MIN_PARAGRAPH_SECONDS }
                || chapter_start_times
                    .iter()
                    .any(|&start| paragraph_start < start && start <= line.start_seconds)
        };
        if paragraph_start.is_none_or(ends_paragraph) {
            text += if paragraph_start.is_some() { "\n\n" } else { "" };
            paragraph_start = Some(line.start_seconds);
            if include_timestamps {
                text += &format!("[{}] ", format_timestamp(line.start_seconds));
            }
        } else {
            text.push(' ');
        }
        text += &line.text;
    }
    text
}

#[cfg(test)]
mod tests;
