//! Parses the video ID from a YouTube URL.

use url::Url;

const DOMAINS: &[&str] = &["youtube.com", "youtube-nocookie.com", "youtubekids.com"];

/// Path segments that have the length of a video ID but are not one.
const RESERVED_EMBED_NAMES: &[&str] = &["videoseries", "live_stream"];

/// Eleven letters, digits, `-` or `_`: safe in a URL and in an argument after `--`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VideoId(String);

impl VideoId {
    pub fn from_url(url: &Url) -> Option<Self> {
        let host = url.domain().filter(|_| url.port().is_none())?.trim_end_matches('.');
        let is_in_domain = |domain: &&str| {
            host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let get_parameter =
            |name| url.query_pairs().find(|(key, _)| key == name).map(|pair| pair.1);
        let segments: Vec<&str> =
            url.path_segments()?.filter(|segment| !segment.is_empty()).collect();
        let id = match segments[..] {
            [id] if is_in_domain(&"youtu.be") => id.into(),
            _ if !DOMAINS.iter().any(is_in_domain) => return None,
            [] | ["watch" | "watch_popup"] => get_parameter("v")?,
            ["watch" | "shorts" | "live" | "embed" | "v" | "e", id] => id.into(),
            ["attribution_link"] => return Self::from_url(&url.join(&get_parameter("u")?).ok()?),
            _ => return None,
        };
        // Also accept the malformed `youtu.be/ID&t=5` and `watch?v=ID?t=5`.
        let id = id.split(['&', '?', '/']).next()?.trim();
        let has_valid_characters =
            id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        (has_valid_characters && id.len() == 11 && !RESERVED_EMBED_NAMES.contains(&id))
            .then(|| Self(id.into()))
    }

    /// Returns the canonical watch URL, which is the only form passed to yt-dlp and oEmbed.
    pub fn to_url(&self) -> Url {
        Url::parse_with_params("https://www.youtube.com/watch", [("v", &self.0)])
            .expect("the URL is valid")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_video_id(input: &str) -> Option<String> {
        let input = format!("https://{}", input.replace("ID", "-aB_3456789"));
        VideoId::from_url(&input.parse().unwrap()).map(|id| id.0)
    }

    #[test]
    fn from_url_accepts_every_video_url_format() {
        for input in [
            "WWW.YouTube.com/watch?v=ID",
            "youtube.com./watch/?list=PL1&v=ID&t=5s#x",
            "m.youtube.com/?v=ID",
            "music.youtube.com/watch?v=ID?t=5",
            "youtu.be/ID?si=abc",
            "youtu.be/ID&t=5",
            "www.youtube.com/shorts/ID/",
            "www.youtube.com/live/ID",
            "www.youtube.com/v/ID",
            "www.youtube.com/e/ID",
            "www.youtube-nocookie.com/embed/ID",
            "www.youtubekids.com/watch?v=ID",
            "www.youtube.com/attribution_link?u=%2Fwatch%3Fv%3DID%26feature%3Dshare",
        ] {
            assert_eq!(parse_video_id(input).as_deref(), Some("-aB_3456789"), "{input}");
        }
    }

    #[test]
    fn from_url_rejects_non_video_urls() {
        for input in [
            "notyoutube.com/watch?v=ID",
            "youtube.com.example.org/watch?v=ID",
            "youtube.com:8443/watch?v=ID",
            "youtube.com/watch?v=IDx",
            "youtube.com/embed/videoseries?list=PL1",
            "youtube.com/embed/live_stream",
            "youtube.com/ID",
            "youtube.com/playlist?list=ID",
        ] {
            assert_eq!(parse_video_id(input), None, "{input}");
        }
    }
}
