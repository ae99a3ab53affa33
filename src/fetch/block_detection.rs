//! Detects a bot check, a login form or an empty shell that a site serves instead of a page.

use std::sync::LazyLock;

use url::Url;

use super::{Document, DocumentBody, Request};
pub use crate::browser::bot_check::is_bot_check;
use crate::browser::bot_check::{
    BOT_CHECK_TEXT, LowercasePattern, MAX_INTERSTITIAL_BYTES, MAX_SHORT_TEXT_BYTES,
    count_text_bytes, is_vendor_image,
};
use crate::model::notice::PageNotice;
use crate::model::tree::{Element, NodeKind, Tree};
use crate::{Error, ErrorCode, Result};

/// More text than this in `<details>` is content, such as a list of questions and answers.
const MAX_COLLAPSED_BYTES: usize = 4_000;

/// Matches the `id`, `class` or `src` of a CAPTCHA element. Contact forms have these too.
static CAPTCHA_WIDGET: LazyLock<LowercasePattern> = LazyLock::new(|| {
    LowercasePattern::new(
        r"captcha|turnstile|challenge-(?:form|stage|running|container)|challenges\.cloudflare\.com|_incapsula_|geetest",
    )
});

static LOGIN_TEXT: LazyLock<LowercasePattern> = LazyLock::new(|| {
    LowercasePattern::new(
        r"(?:log|sign) ?(?:in|up)(?: or [a-z0-9_ ]{1,20})? to (?:continue|view|see|read|access)
|(?:must|need to|have to) (?:be (?:logged|signed)|log|sign) ?in|登录后(?:即可|才能|可)?(?:查看|继续|阅读)|请先?登录",
    )
});

static LOGIN_PATH: LazyLock<LowercasePattern> = LazyLock::new(|| {
    LowercasePattern::new(
        r"(?-u)\b(?:log[-_]?[io]n|sign[-_]?in|auth(?:wall|orize)?|sso|passport)\b",
    )
});

/// Matches the text of a page whose scripts rendered nothing.
static EMPTY_SHELL_TEXT: LazyLock<LowercasePattern> = LazyLock::new(|| {
    LowercasePattern::new(
        r"^(?:(?:loading|please wait|加载中|正在加载)[ .…]*)*$|(?:enable|turn on|requires?) javascript
|javascript (?:is )?(?:required|disabled|enabled)|启用 ?javascript",
    )
});

/// What a site serves instead of the requested page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum BlockKind {
    BotCheck,
    LoginForm,
    EmptyShell,
}

/// Returns `document`, with a notice if it is a login form. A bot check or a shell is an error.
pub fn check_document(
    request: &Request,
    requested_url: &Url,
    mut document: Document,
) -> Result<Document> {
    let cause = match detect_block(request, requested_url, &document) {
        None => return Ok(document),
        Some(BlockKind::LoginForm) => {
            document.add_notice(PageNotice::LoginPage);
            return Ok(document);
        }
        Some(BlockKind::BotCheck) => {
            "the site showed a bot check or its denial in place of the page, and it did not clear \
             by itself"
        }
        Some(BlockKind::EmptyShell) => {
            "the site sent an empty shell, and its scripts drew nothing; if it is only slow, wait \
             for a selector"
        }
    };
    Err(Error::new(ErrorCode::BotChallenge, cause))
}

fn detect_block(request: &Request, requested_url: &Url, document: &Document) -> Option<BlockKind> {
    let DocumentBody::Tree(tree) = &document.body else { return None };
    let text = extract_short_text(tree).filter(|_| !matches!(document.status, 404 | 410))?;
    // A selector reduces the text, so its length is no evidence.
    let is_short = count_text_bytes(&text) <= MAX_SHORT_TEXT_BYTES && request.selector.is_none();
    let is_denial_status =
        matches!(document.status, 202 | 401 | 403 | 405 | 406 | 418 | 429 | 503 | 999);
    let has_element = |predicate: &dyn Fn(&Element) -> bool| {
        (0..tree.nodes().len()).filter_map(|id| tree.element(id)).any(predicate)
    };
    let is_widget = |element: &Element| {
        let values = ["id", "class", "src"].into_iter().filter_map(|name| element.attribute(name));
        values.into_iter().any(|value| CAPTCHA_WIDGET.is_match(value))
    };
    let is_password = |element: &Element| {
        element.attribute("type").is_some_and(|kind| kind.eq_ignore_ascii_case("password"))
    };
    // A legitimate form may contain a CAPTCHA too.
    let is_redirect_to_login =
        is_login_url(&document.url) && document.url.path() != requested_url.path();
    let is_form = is_redirect_to_login
        || has_element(&|element| element.tag == "textarea" || is_password(element));
    if is_bot_check(&document.title, "") && (is_denial_status || is_short)
        || (is_denial_status || is_short && !is_form) && BOT_CHECK_TEXT.is_match(&text)
        || is_denial_status && has_element(&is_widget)
        || has_element(&|element| element.attribute("src").is_some_and(is_vendor_image))
    {
        Some(BlockKind::BotCheck)
    } else if !is_login_url(requested_url)
        && (is_redirect_to_login
            || is_denial_status && has_element(&is_password)
            || (is_denial_status || is_short && has_element(&is_password))
                && LOGIN_TEXT.is_match(&text))
    {
        Some(BlockKind::LoginForm)
    } else if is_short && is_empty_shell(request, document, &text) && !has_element(&is_visual_media)
    {
        Some(BlockKind::EmptyShell)
    } else {
        None
    }
}

fn is_login_url(url: &Url) -> bool {
    let subdomain = url.host_str().and_then(|host| host.split('.').next()).unwrap_or_default();
    LOGIN_PATH.is_match(url.path()) || subdomain == "accounts" || LOGIN_PATH.is_match(subdomain)
}

/// A page that hides all of its text is not a shell: the result reports how much was removed.
fn is_empty_shell(request: &Request, document: &Document, text: &str) -> bool {
    let is_placeholder_text =
        |text: &str| count_text_bytes(text) <= 120 && EMPTY_SHELL_TEXT.is_match(text.trim());
    matches!(document.status, 200 | 202)
        && !document.is_partial()
        && request.screenshot.is_none()
        && document.source.is_none()
        && is_placeholder_text(text)
        && document.hidden_text.iter().all(|run| is_placeholder_text(&run.text))
}

fn is_visual_media(element: &Element) -> bool {
    matches!(element.tag.as_str(), "img" | "canvas" | "video")
}

/// Returns the visible text with collapsed white space, or `None` above `MAX_INTERSTITIAL_BYTES`.
/// The content of `<details>` does not count: a bot check may put a long explanation there.
fn extract_short_text(tree: &Tree) -> Option<String> {
    let (mut words, mut byte_count, mut collapsed_bytes) = (Vec::new(), 0, 0);
    let mut is_collapsed = vec![false; tree.nodes().len()];
    for (id, node) in tree.nodes().iter().enumerate() {
        is_collapsed[id] = node.parent.is_some_and(|parent| is_collapsed[parent])
            || tree.element(id).is_some_and(|element| element.tag == "details");
        match &node.kind {
            NodeKind::Text(text) if is_collapsed[id] => collapsed_bytes += count_text_bytes(text),
            NodeKind::Text(text) => {
                byte_count += count_text_bytes(text);
                words.extend(text.split_whitespace());
            }
            NodeKind::Element(_) => {}
        }
        if byte_count > MAX_INTERSTITIAL_BYTES || collapsed_bytes > MAX_COLLAPSED_BYTES {
            return None;
        }
    }
    if byte_count == 0 && collapsed_bytes > 0 {
        return None;
    }
    Some(words.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect_in_html(status: u16, path: &str, html: &str) -> Option<BlockKind> {
        let requested_url = Url::parse("https://example.com/story").unwrap();
        let parsed = crate::extract::parse_html(html, Some(&requested_url), 9_999).unwrap();
        let page = Document::new(
            "page",
            requested_url.join(path).unwrap(),
            DocumentBody::Tree(parsed.tree),
        );
        let page =
            Document { status, title: parsed.title, hidden_text: parsed.hidden_texts, ..page };
        detect_block(&Request::default(), &requested_url, &page)
    }

    #[test]
    fn detect_block_classifies_interstitials() {
        for (status, path, html, expected) in [
            (403, "", "<title>Just a moment...</title><h1>example.com</h1>", BlockKind::BotCheck),
            (
                200,
                "",
                "<p>Verifying you are <b>human</b>. This may take a few seconds.",
                BlockKind::BotCheck,
            ),
            (200, "", "<p>请按住滑块，拖动到最右边", BlockKind::BotCheck),
            (405, "", "<p>Einen Moment<div id=captcha-container>Los</div>", BlockKind::BotCheck),
            (200, "/login?next=/story", "<p>Welcome back<input type=email>", BlockKind::LoginForm),
            (200, "//accounts.example.org/v3", "<p>Choose an account", BlockKind::LoginForm),
            (200, "", "<p>Sign in to continue<input type=password>", BlockKind::LoginForm),
            (401, "", "<p>Members<input type=password>", BlockKind::LoginForm),
            (
                200,
                "",
                "<div id=root></div><noscript>You need to enable JavaScript.</noscript>",
                BlockKind::EmptyShell,
            ),
            (200, "", "<p>Loading…", BlockKind::EmptyShell),
        ] {
            assert_eq!(detect_in_html(status, path, html), Some(expected), "{html}");
        }
    }

    #[test]
    fn detect_block_accepts_short_content_pages() {
        let article = format!("<h1>Verify you are human</h1><p>{}", "Why sites ask. ".repeat(60));
        for (status, html) in [
            (200, article.as_str()),
            (200, "<p>OK"),
            (200, "<p>Loading a ship takes a day."),
            (
                200,
                "<h1>Write to us</h1><textarea></textarea><p class=g-recaptcha>Confirm you are human",
            ),
            (200, "<p>High tide is at six.<p>Sign in to see your saved places."),
            (200, "<p>News<form><input type=password></form>"),
            (200, "<p hidden>All of this page's text is hidden."),
            (200, "<img src=poster.png>"),
            (204, ""),
            (403, "<h1>Forbidden</h1>"),
            (404, "<p>Not found. Sign in to view private pages.<input type=password>"),
        ] {
            assert_eq!(detect_in_html(status, "", html), None, "{html}");
        }
    }
}
