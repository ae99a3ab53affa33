//! Parses and formats video timestamps, and computes the times of the frames to extract.

use std::sync::LazyLock;

use regex::Regex;

use crate::fetch::Request;
use crate::model::timestamp::format_timestamp;
use crate::{Error, ErrorCode, Result};

const MAX_FRAME_COUNT: usize = 8;
const DEFAULT_RANGE_FRAME_COUNT: usize = 6;

/// The interval between frames if the timestamp is a single time.
const FRAME_INTERVAL_SECONDS: f64 = 5.0;

/// The declared duration is rounded, and the last frame starts before it.
const END_MARGIN_SECONDS: f64 = 1.0;

static TIMESTAMP_WITH_UNITS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\A(?:([0-9.]+) ?h)? ?(?:([0-9.]+) ?m(?:in)?)? ?(?:([0-9.]+) ?(?:s|sec)?)?\z")
        .expect("the pattern is valid")
});

/// The frames that a request selects. Times are in seconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FrameRequest {
    /// The times of the first and last frame. `None` selects the whole video.
    pub time_range: Option<(f64, f64)>,
    frame_count: usize,
}

impl FrameRequest {
    /// Returns `None` if `request` selects no frames.
    pub fn from_request(request: &Request) -> Result<Option<Self>> {
        if request
            .frame_count
            .is_some_and(|frame_count| !(1..=MAX_FRAME_COUNT).contains(&frame_count))
        {
            return Err(build_argument_error(format!(
                "frames must be from 1 to {MAX_FRAME_COUNT}"
            )));
        }
        let input = request.timestamp.as_deref().map(str::trim).filter(|input| !input.is_empty());
        let Some(input) = input else {
            return Ok(request
                .frame_count
                .map(|frame_count| Self { time_range: None, frame_count }));
        };
        let parse_time = |input: &str| {
            parse_timestamp(input).ok_or_else(|| {
                build_argument_error(
                    "write the timestamp as 83, 1:23, 1:02:03 or 1m23s, or a range as 1:00-2:00",
                )
            })
        };
        let (first, last, frame_count) = match input.split_once(['-', '–', '—']) {
            Some((first, last)) => (
                parse_time(first)?,
                parse_time(last)?,
                request.frame_count.unwrap_or(DEFAULT_RANGE_FRAME_COUNT),
            ),
            None => {
                let (first, frame_count) = (parse_time(input)?, request.frame_count.unwrap_or(1));
                (first, first + FRAME_INTERVAL_SECONDS * (frame_count - 1) as f64, frame_count)
            }
        };
        if last < first {
            return Err(build_argument_error(
                "the timestamp's range ends before it starts; swap the start and end",
            ));
        }
        Ok(Some(Self { time_range: Some((first, last)), frame_count }))
    }

    /// Returns evenly spaced times within a video of `duration` seconds.
    pub fn compute_frame_times(self, duration: Option<f64>) -> Result<Vec<f64>> {
        let frame_count = self.frame_count as f64;
        let (first, last) = match (self.time_range, duration) {
            (Some(time_range), None) => time_range,
            (Some((first, _)), Some(duration)) if first > duration => {
                let duration = format_timestamp(duration);
                return Err(build_argument_error(format!(
                    "the video ends at {duration}; give an earlier timestamp"
                )));
            }
            (Some((first, last)), Some(duration)) => {
                let end = (duration - END_MARGIN_SECONDS).max(0.0);
                (first.min(end), last.min(end))
            }
            // Use the midpoints of equal intervals: the first and last frames are often black.
            (None, Some(duration)) => {
                (duration / frame_count / 2.0, duration - duration / frame_count / 2.0)
            }
            (None, None) => {
                return Err(build_argument_error(
                    "the video declares no duration; give a timestamp",
                ));
            }
        };
        let step = (last - first) / (frame_count - 1.0).max(1.0);
        let mut frame_times: Vec<f64> =
            (0..self.frame_count).map(|index| first + step * index as f64).collect();
        frame_times.dedup();
        Ok(frame_times)
    }
}

fn build_argument_error(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidArgument, message)
}

/// Parses `83`, `83.5`, `1:23`, `[01:23]`, `1:02:03` or `1h2m3s` into seconds.
pub fn parse_timestamp(input: &str) -> Option<f64> {
    let input = input.trim().trim_matches(['[', ']']);
    let number = |text: &str| {
        let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        text.parse::<f64>().ok().filter(|number| is_decimal && *number < 1e8)
    };
    let parts: Vec<f64> = if input.contains(':') {
        let parts: Vec<f64> = input.split(':').map(number).collect::<Option<_>>()?;
        (parts.len() <= 3 && parts[1..].iter().all(|part| *part < 60.0)).then_some(parts)?
    } else {
        let captures = TIMESTAMP_WITH_UNITS.captures(input).filter(|_| !input.trim().is_empty())?;
        let parts = captures
            .iter()
            .skip(1)
            .map(|capture| capture.map_or(Some(0.0), |capture| number(capture.as_str())));
        parts.collect::<Option<_>>()?
    };
    Some(parts.iter().fold(0.0, |total, part| total * 60.0 + part))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_test_times(timestamp: &str, requested_count: Option<usize>) -> Result<Vec<f64>> {
        let request = Request {
            timestamp: Some(timestamp.into()),
            frame_count: requested_count,
            ..Request::default()
        };
        FrameRequest::from_request(&request)?
            .map_or(Ok(Vec::new()), |frame_request| frame_request.compute_frame_times(Some(100.0)))
    }

    #[test]
    fn parse_timestamp_accepts_common_formats() {
        for input in ["83", " 83.0 ", "1:23", "[01:23]", "0:01:23", "1m23s", "1M 23S", "83s"] {
            assert_eq!(compute_test_times(input, None).unwrap(), [83.0], "{input}");
        }
        assert_eq!(
            (parse_timestamp("1h2m3s"), format_timestamp(3723.9)),
            (Some(3723.0), "1:02:03".into())
        );
    }

    #[test]
    fn frame_times_are_evenly_spaced_over_requested_range() {
        assert_eq!(compute_test_times("10", Some(3)).unwrap(), [10.0, 15.0, 20.0]);
        assert_eq!(
            compute_test_times("0:10 – 1:00", None).unwrap(),
            [10.0, 20.0, 30.0, 40.0, 50.0, 60.0]
        );
        assert_eq!(compute_test_times("5-5", Some(3)).unwrap(), [5.0]);
        assert_eq!(compute_test_times("", Some(2)).unwrap(), [25.0, 75.0]);
        assert!(compute_test_times(" ", None).unwrap().is_empty());
    }

    #[test]
    fn frame_times_are_clamped_to_video_duration() {
        assert_eq!(compute_test_times("89-500", Some(3)).unwrap(), [89.0, 94.0, 99.0]);
    }

    #[test]
    fn invalid_frame_request_reports_cause() {
        for input in ["soon", "-5", "1:75", "1:2:3:4", "nan", "1e3", "1-2-3", "1..2", "[]"] {
            assert!(
                compute_test_times(input, None).unwrap_err().message.contains("1:23"),
                "{input}"
            );
        }
        for (input, requested_count, expected) in [
            ("9-3", None, "ends before"),
            ("101", None, "ends at 01:40"),
            ("1", Some(0), "1 to 8"),
            ("1", Some(9), "1 to 8"),
        ] {
            assert!(
                compute_test_times(input, requested_count).unwrap_err().message.contains(expected),
                "{input}"
            );
        }
    }
}
