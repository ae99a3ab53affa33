//! The text and markup patterns that identify a bot check.

use std::sync::LazyLock;

use regex::Regex;

/// Longer pages are never classified as bot checks, since an article may discuss them.
pub const MAX_INTERSTITIAL_BYTES: usize = 1_200;

/// With a success status, text patterns alone classify only pages up to this length.
pub const MAX_SHORT_TEXT_BYTES: usize = 450;

/// A regular expression that ignores ASCII case by lowercasing its input. With `(?i)`, or Unicode
/// `\w` and `\b`, the patterns would take several times as long to compile.
pub struct LowercasePattern(Regex);

impl LowercasePattern {
    /// Compiles `pattern`, whose ASCII letters must be lowercase. Line breaks in it are ignored.
    pub fn new(pattern: &str) -> Self {
        Self(Regex::new(&pattern.replace('\n', "")).expect("the pattern is valid"))
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(&text.to_ascii_lowercase())
    }
}

/// Phrases that address the visitor directly.
pub static BOT_CHECK_TEXT: LazyLock<LowercasePattern> = LazyLock::new(|| {
    LowercasePattern::new(
        r"(?:verify(?:ing)?|confirm|prove|checking|making sure|make sure|know)(?: that)? you(?:'re|’re| are) (?:a |an? real )?(?:human|not a (?:ro)?bot)
|are you a (?:ro)?bot\?|checking (?:your browser|if the site connection is secure)|press (?:&|and) hold
|enable javascript and cookies to continue|enable js and disable any ad ?blocker|pardon our interruption
|unusual traffic from your|complete the (?:security check|captcha|following challenge)|incapsula incident id
|(?:enter|type) the characters you see|sorry, you have been blocked|blocked by network security
|protected by anubis|the requested url was rejected\. please consult|checking (?:that )?you are not a bot
|performing security verification|we(?:'re|’re| are) verifying your browser|made us think (?:that )?you were a bot
|(?:拖动|按住|滑动).{0,8}(?:滑块|验证)|请完成.{0,6}验证|人机(?:身份)?验证|[确確][认認]您是真人|当前环境异常
|人間であることを確認|ロボットではありません|로봇이 아닙니다|사람인지 확인|[Вв]ы не робот
|dass sie (?:ein mensch|kein roboter) sind|que vous (?:êtes (?:un )?humain|n['’]êtes pas un robot)
|que (?:eres|usted es) (?:un )?(?:ser )?humano|que no eres un robot|(?:se|que) você é (?:um )?humano",
    )
});

static BOT_CHECK_TITLE: LazyLock<LowercasePattern> = LazyLock::new(|| {
    LowercasePattern::new(
        r"^(?:just a moment(?:\.\.\.|…)|attention required! \| cloudflare|ddos-guard|robot check|human verification
|vercel security checkpoint|access to this page has been denied\.?|client challenge|请稍候…|安全验证)$",
    )
});

/// Whether `title` and `text` alone, without status or markup, identify a bot check.
pub fn is_bot_check(title: &str, text: &str) -> bool {
    BOT_CHECK_TITLE.is_match(title.trim()) && count_text_bytes(text) <= MAX_INTERSTITIAL_BYTES
        || count_text_bytes(text) <= MAX_SHORT_TEXT_BYTES && BOT_CHECK_TEXT.is_match(text)
}

/// Whether `url` is an image that only a bot check or its denial page shows, in any language.
pub fn is_vendor_image(url: &str) -> bool {
    url.contains("/.within.website/x/cmd/anubis/")
}

/// Counts non-whitespace bytes, so that a Chinese character weighs as much as three letters.
pub fn count_text_bytes(text: &str) -> usize {
    text.split_whitespace().map(str::len).sum()
}
