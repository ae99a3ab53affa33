//! Formats a position in a video.

/// Formats `seconds` as `mm:ss`, or as `h:mm:ss` from one hour on.
pub fn format_timestamp(seconds: f64) -> String {
    let whole_seconds = seconds as u64;
    match (whole_seconds / 3600, whole_seconds / 60 % 60, whole_seconds % 60) {
        (0, minutes, seconds) => format!("{minutes:02}:{seconds:02}"),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}
