//! Text that a site controls.

use std::fmt;

/// Text that a site controls. A model receives it only inside an envelope.
///
/// It implements neither `Display`, `Deref` nor `Serialize`, so it cannot reach a message or a JSON
/// value by accident. `Debug` prints only its length.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct UntrustedText(String);

impl UntrustedText {
    /// Marks `text` as controlled by a site.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Returns the text for the envelope, for a stage that processes it, or for output that only
    /// the user reads. Never pass the result to a model.
    pub fn expose_untrusted(&self) -> &str {
        &self.0
    }

    /// Returns the length in UTF-8 bytes.
    pub fn count_bytes(&self) -> usize {
        self.0.len()
    }
}

impl fmt::Debug for UntrustedText {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "UntrustedText({} bytes)", self.count_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_omits_text() {
        assert_eq!(format!("{:?}", UntrustedText::new("zebra")), "UntrustedText(5 bytes)");
    }
}
