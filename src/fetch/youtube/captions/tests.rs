use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use super::*;

fn parse_line_texts(file: &str, is_rolling: bool) -> Vec<String> {
    parse_captions(file, is_rolling).unwrap().into_iter().map(|line| line.text).collect()
}

#[test]
fn parse_captions_returns_only_vtt_cue_text() {
    let file = "WEBVTT\nKind: captions\nStyle:\n::cue(c.a) { color: red;\n }\n##\n\n\
        NOTE not spoken\n\nname\n00:01.000 --> 00:02.000\n<v Ann>Fish &amp; <i>chips</i> &lt;3\n\
        00:02.000 --> 00:03.000\nNo.\n\n01:00:03.000 --> 01:00:04.000\nNo.\n";
    assert_eq!(parse_line_texts(file, false), ["Fish & chips <3", "No.", "No."]);
    assert_eq!(parse_captions(file, false).unwrap()[2].start_seconds, 3603.0);
    assert_eq!(parse_captions("<html>Sorry</html>", false), None);
}

#[test]
fn parse_captions_deduplicates_shadow_lines() {
    let event = json!({"tStartMs": 5, "segs": [{"utf8": "Seen"}]});
    assert_eq!(parse_line_texts(&json!({"events": [event, event]}).to_string(), false), ["Seen"]);
}

#[test]
fn parse_captions_marks_transparent_text_as_hidden() {
    let event = json!({"tStartMs": 5, "segs": [{"utf8": "Seen"}]});
    let file = json!({"pens": [{}, {"foForeAlpha": 0}], "events": [event, event,
        {"tStartMs": 9, "pPenId": 1, "segs": [{"utf8": "unseen"}, {"utf8": "too", "pPenId": 0}]}]});
    let lines = parse_captions(&file.to_string(), false).unwrap();
    let lines: Vec<_> = lines.iter().map(|line| (&*line.text, line.is_hidden)).collect();
    assert_eq!(lines, [("Seen", false), ("too", false), ("unseen", true)]);
}

#[test]
fn format_transcript_splits_paragraphs_at_sentence_chapter_or_time_limit() {
    let lines = [(0, "a"), (16, "b."), (17, "c"), (20, "d"), (49, "e"), (50, "f")];
    let lines = lines.map(|(start_time, text)| CaptionLine {
        start_seconds: start_time.into(),
        text: text.into(),
        is_hidden: false,
    });
    let expected = "[00:00] a b.\n\n[00:17] c\n\n[00:20] d e\n\n[00:50] f";
    assert_eq!(format_transcript(&lines, &[0.0, 19.0], true), expected);
    assert_eq!(format_transcript(&lines[..3], &[], false), "a b.\n\nc");
}

proptest! {
    #![proptest_config(crate::net::build_proptest_config())]

    #[test]
    fn parse_captions_returns_each_spoken_line_once(
        mut spoken_lines in vec("[a-z潮<&>]{1,6}( [a-zé]{1,6}){0,4}", 0..20),
        newline in prop::sample::select(vec!["\n", "\r\n", "\r"]),
        byte_order_mark in prop::sample::select(vec!["", "\u{feff}"]),
    ) {
        spoken_lines.dedup();
        let (mut rolling_vtt, mut previous_line) = (format!("{byte_order_mark}WEBVTT\nKind: captions\n"), " ".to_owned());
        let (mut events, mut expected) = (vec![json!({"tStartMs": 0, "id": 1})], Vec::new());
        for (second, text) in spoken_lines.iter().enumerate() {
            let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            let timed = escaped.replace(' ', "<00:00:00.500><c> </c>");
            let start_time = format!("00:00:{second:02}");
            rolling_vtt += &format!("\n{start_time}.000 --> {start_time}.990 align:start\n{previous_line}\n{timed}\n");
            rolling_vtt += &format!("\n{start_time}.990 --> {start_time}.999 align:start\n{escaped}\n \n");
            previous_line = escaped;
            let words: Vec<_> = text.split_inclusive(' ').map(|word| json!({"utf8": word})).collect();
            events.push(json!({"tStartMs": second * 1000, "segs": words}));
            events.push(json!({"tStartMs": second * 1000 + 990, "segs": [{"utf8": "\n"}]}));
            expected.push(CaptionLine { start_seconds: second as f64, text: text.clone(), is_hidden: false });
        }
        prop_assert_eq!(&parse_captions(&rolling_vtt.replace('\n', newline), true).unwrap(), &expected);
        prop_assert_eq!(&parse_captions(&json!({"events": events}).to_string(), true).unwrap(), &expected);
    }

    #[test]
    fn parse_captions_returns_normalized_lines_for_arbitrary_vtt(file in "(\n|\r|-->|00:01.5|9|[<>&;: ]|&#10;|\\PC){0,80}") {
        for line in parse_captions(&format!("WEBVTT\n\n00:00.0 --> 1\n{file}"), true).unwrap() {
            prop_assert!(line.start_seconds >= 0.0 && !line.text.is_empty() && !line.text.contains('\n'));
        }
    }
}
