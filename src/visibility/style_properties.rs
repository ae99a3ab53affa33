//! Selects the computed style properties to request in a snapshot. Each one slows the capture.

use crate::model::frame::PreparedFrame;

/// Properties that the user agent stylesheet or HTML attributes can set.
const REQUIRED_PROPERTIES: &str = "display visibility opacity position overflow-x overflow-y content-visibility \
    -webkit-text-fill-color background-color font-size white-space-collapse direction unicode-bidi \
    border-width";

/// Properties that only author styles set. The text after a colon is the substring that the names
/// of the property's longhands share.
const OPTIONAL_PROPERTIES: &str = "z-index background-image background-clip background-blend-mode \
    background-repeat background-size background-origin \
    letter-spacing word-spacing text-shadow -webkit-text-stroke-width text-decoration-thickness \
    writing-mode flex-flow:flex- transform rotate scale translate will-change filter backdrop-filter \
    mix-blend-mode clip clip-path mask-image -webkit-mask-box-image-source contain box-shadow \
    outline outline-offset border-image-source border-radius:radius corner-shape:corner content \
    -webkit-box-reflect overflow-clip-margin columns:column column-rule-width:column";

const FONT_PROPERTIES: &str = "font-style font-weight font-family";

/// Returns the properties to request. If `trust_declared` is false, each frame's `declared` list is
/// ignored and all optional properties are included.
pub fn select_style_properties(
    frames: &[(String, PreparedFrame)],
    trust_declared: bool,
) -> Vec<&'static str> {
    let frames = || frames.iter().map(|(_, frame)| frame);
    let may_be_set = |substring: &str| {
        !trust_declared
            || frames()
                .any(|frame| frame.declared.as_ref().is_none_or(|names| names.contains(substring)))
    };
    let declared =
        OPTIONAL_PROPERTIES.split(' ').map(|entry| entry.split_once(':').unwrap_or((entry, entry)));
    let declared = declared.filter(|(_, substring)| may_be_set(substring)).map(|(name, _)| name);
    let font_properties =
        FONT_PROPERTIES.split(' ').filter(|_| frames().any(|frame| !frame.fonts.is_empty()));
    REQUIRED_PROPERTIES.split(' ').chain(declared).chain(font_properties).collect()
}
