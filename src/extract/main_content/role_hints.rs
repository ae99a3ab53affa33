//! Infers an element's role in the page from its tag, attributes and layout.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use crate::extract::tree_view::TreeView;
use crate::model::tree::{DisplayType, NodeId};

/// A bit set of role hints.
pub type RoleHints = u32;

pub const HINT_COUNT: usize = 18;
pub const NAVIGATION: RoleHints = 1;
pub const FOOTER: RoleHints = 1 << 1;
pub const ASIDE: RoleHints = 1 << 2;
pub const OVERLAY: RoleHints = 1 << 3;
const HEADER: RoleHints = 1 << 4;
pub const RELATED: RoleHints = 1 << 5;
const PROMOTION: RoleHints = 1 << 6;
const TOOLBAR: RoleHints = 1 << 7;
const BYLINE: RoleHints = 1 << 8;
const CAPTION: RoleHints = 1 << 9;
pub const FORM: RoleHints = 1 << 10;
pub const COMMENT: RoleHints = 1 << 11;
const MAIN: RoleHints = 1 << 12;
const ARTICLE: RoleHints = 1 << 13;
const BODY: RoleHints = 1 << 14;
const ITEM: RoleHints = 1 << 15;
const PRODUCT: RoleHints = 1 << 16;
const THREAD: RoleHints = 1 << 17;

/// The hints that indicate the page type.
pub const PAGE_TYPES: RoleHints = COMMENT | MAIN | ARTICLE | PRODUCT | THREAD;
/// The hints that indicate boilerplate.
pub const BOILERPLATE: RoleHints =
    NAVIGATION | FOOTER | ASIDE | OVERLAY | RELATED | PROMOTION | TOOLBAR;

/// The hints for supplementary elements, which are content on some pages only.
pub const SUPPLEMENTARY: RoleHints = HEADER | BYLINE | CAPTION | FORM | COMMENT;

/// Iterates over the indices of the bits that are set in `hints`.
pub fn bit_indices(hints: RoleHints) -> impl Iterator<Item = usize> {
    (0..HINT_COUNT).filter(move |hint_index| hints >> hint_index & 1 == 1)
}

/// Returns the hints from the tag name and the words of `class`, `id`, `role` and `itemprop`.
pub fn infer_hints_from_names(view: TreeView, id: NodeId) -> RoleHints {
    let Some(element) = view.tree.element(id) else { return 0 };
    let mut hints = classify_word(&element.tag);
    let mut word = String::new();
    for (name, value) in &element.attributes {
        if !matches!(name.as_str(), "class" | "id" | "role" | "itemprop")
            || name == "id" && is_heading_anchor(view, id, value)
        {
            continue;
        }
        let value = &value[..value.floor_char_boundary(300)];
        let names = value.split_ascii_whitespace().filter(|name| !is_utility_class(name, value));
        let mut previous_byte = b' ';
        for byte in names.flat_map(|name| name.bytes().chain(*b" ")) {
            if !byte.is_ascii_alphabetic()
                || byte.is_ascii_uppercase() && previous_byte.is_ascii_lowercase()
            {
                hints |= classify_word(word.trim_suffix('s'));
                word.clear();
            }
            word.extend(byte.is_ascii_alphabetic().then(|| char::from(byte.to_ascii_lowercase())));
            previous_byte = byte;
        }
    }
    hints
}

/// Whether `id_value` only repeats a heading, as in a manual's section on cookies or menus.
fn is_heading_anchor(view: TreeView, id: NodeId, id_value: &str) -> bool {
    let is_section = view.tag(id) == "section" && view.attribute(id, "class").is_none()
        || view.attribute(id, "class") == Some("section");
    let heading_candidate = if is_section {
        view.child_elements(id).find(|&id| view.get_flow(id) == DisplayType::Block)
    } else {
        Some(id)
    };
    heading_candidate.filter(|&id| view.get_heading_level(id).is_some()).is_some_and(|heading| {
        let heading_letters = view.chars(heading).take(200).filter(char::is_ascii_alphabetic);
        heading_letters
            .map(|c| c.to_ascii_lowercase())
            .eq(id_value.chars().filter(char::is_ascii_alphabetic))
    })
}

/// Whether `class` describes an element's appearance or topic rather than its role.
fn is_utility_class(class: &str, class_attribute: &str) -> bool {
    let responsive_display_suffixes = [":block", ":flex", ":grid", ":inline", ":table"];
    let prefix = class.split_once('-').map_or("", |(prefix, _)| prefix);
    matches!(prefix, "overflow" | "bg" | "border" | "color" | "has" | "no" | "with" | "category")
        || class.contains([':', '[', '('])
        || class == "text-secondary"
        || class == "hidden"
            && responsive_display_suffixes.iter().any(|suffix| class_attribute.contains(suffix))
}

/// `word` must be in lower case, without a trailing `s`.
#[rustfmt::skip]
fn classify_word(word: &str) -> RoleHints {
    match word {
        "nav" | "navbar" | "navigation" | "subnav" | "topnav" | "menu" | "submenu" | "menubar"
        | "megamenu" | "breadcrumb" | "crumb" | "pagination" | "pager" | "paging" | "toc" | "skip"
        | "dropdown" | "prev" | "next" | "topbar" | "sitemap" => NAVIGATION,
        "footer" | "foot" | "contentinfo" | "copyright" | "legal" | "disclaimer" | "colophon" => FOOTER,
        "aside" | "sidebar" | "side" | "complementary" | "rail" | "secondary" => ASIDE,
        "dialog" | "alertdialog" | "modal" | "popup" | "popover" | "overlay" | "cookie" | "consent"
        | "gdpr" | "drawer" | "tooltip" | "toast" | "offcanva" | "flyout" | "hidden" | "hide"
        | "sr" | "reader" => OVERLAY,
        "header" | "masthead" | "banner" | "head" => HEADER,
        "related" | "recommend" | "recommended" | "recommendation" | "popular" | "trending"
        | "similar" | "recent" | "latest" | "hot" | "upsell" | "more" | "teaser" | "rank"
        | "suggested" | "recirc" => RELATED,
        "ad" | "advert" | "advertisement" | "promo" | "sponsor" | "sponsored" | "newsletter"
        | "subscribe" | "subscription" | "signup" | "cta" | "donate" => PROMOTION,
        "share" | "sharing" | "social" | "toolbar" | "tool" | "action" | "btn" | "button" | "vote"
        | "feedback" | "follow" | "print" | "control" | "reaction" => TOOLBAR,
        "author" | "byline" | "meta" | "date" | "time" | "timestamp" | "bio" | "tag" | "signature"
        | "user" | "username" | "profile" | "avatar" | "stat" | "source" | "editor" => BYLINE,
        "caption" | "figcaption" | "figure" | "credit" | "gallery" | "photo" | "video" | "player" => CAPTION,
        "form" | "search" | "login" | "filter" | "facet" | "sort" | "cart" | "fieldset" | "respond" => FORM,
        "comment" | "review" | "testimonial" => COMMENT,
        "main" => MAIN,
        "article" | "story" | "entry" | "prose" | "markdown" | "doc" | "documentation" => ARTICLE,
        "content" | "body" | "description" | "desc" | "detail" | "rte" | "rich" | "richtext"
        | "wysiwyg" | "faq" | "accordion" | "spec" | "intro" => BODY,
        "card" | "item" | "tile" | "result" | "carousel" | "slide" | "slider" | "swiper" => ITEM,
        "product" | "price" | "collection" => PRODUCT,
        "post" | "thread" | "topic" | "message" | "reply" | "answer" | "question" | "forum" => THREAD,
        _ => 0,
    }
}

/// Adds layout-derived hints for the children of `parent` to `hints`: a narrow column beside a wide
/// one with more prose is an `ASIDE`, and a fixed-position box is an `OVERLAY`.
pub fn add_layout_hints(
    view: TreeView,
    parent: NodeId,
    get_prose_words: impl Fn(NodeId) -> f32,
    hints: &mut [RoleHints],
) {
    let boxes = || view.children(parent).iter().filter_map(|&id| Some((id, view.layout(id)?)));
    let Some((main_id, main_layout)) =
        boxes().max_by(|a, b| get_prose_words(a.0).total_cmp(&get_prose_words(b.0)))
    else {
        return;
    };
    let is_column = get_prose_words(main_id) > 0.4 * get_prose_words(0);
    for (id, layout) in boxes() {
        let overlap = layout.rect.intersection(&main_layout.rect);
        let is_beside = overlap.width < 2.0 && overlap.height > 100.0;
        if is_column && is_beside && layout.rect.width < 0.6 * main_layout.rect.width {
            hints[id] |= ASIDE;
        } else if layout.fixed
            && !view.layout(parent).is_some_and(|parent_layout| parent_layout.fixed)
        {
            hints[id] |= OVERLAY;
        }
    }
}

/// The index of legal wording in [`STOCK_PHRASES`].
pub const LEGAL_CATEGORY: usize = 0;

/// Stock phrases by category: legal wording, calls to action, and post metadata.
#[rustfmt::skip]
const STOCK_PHRASES: [&[&str]; 3] = [
    &["©", "copyright", "rights reserved", "cookie", "privacy", "terms of", "javascript", "browser",
      "版权", "备案", "icp", "声明", "隐私", "转载", "datenschutz", "impressum"],
    &["sign up", "sign in", "log in", "login", "subscribe", "newsletter", "share", "follow", "click",
      "read more", "learn more", "related", "you may", "you might", "advertis", "contact us", "email",
      "add to", "view all", "see all", "skip to", "登录", "注册", "分享", "关注", "点击", "扫码",
      "相关", "推荐", "更多", "下载", "上一", "下一", "广告"],
    &[" ago", "posted", "updated", "published", "joined", "reply", "replies", "comment", "edited",
      "views", "photo", "image", "发表", "回复", "评论", "来源", "编辑", "作者", "阅读"],
];

/// Section headings by category: related content, comments, and FAQs.
#[rustfmt::skip]
const SECTION_HEADINGS: [&[&str]; 3] = [
    &["related", "you may", "you might", "also like", "more from", "more on", "more stories",
      "recommended", "popular", "trending", "most read", "latest", "recent", "read next", "similar",
      "about the author", "newsletter", "subscribe", "share this", "follow us", "相关", "相關",
      "推荐", "推薦", "热门", "熱門", "猜你", "排行", "関連", "おすすめ", "ähnliche", "relacionad"],
    &["comment", "leave a reply", "reviews", "testimonial", "customers say", "评论", "留言",
      "コメント", "kommentar", "comentario"],
    &["faq", "frequently asked", "常见问题"],
];

/// Returns the index of the category in [`SECTION_HEADINGS`] that `text` matches first.
pub fn classify_section_heading(text: &str) -> Option<usize> {
    static MATCHER: LazyLock<PhraseMatcher> =
        LazyLock::new(|| PhraseMatcher::new(&SECTION_HEADINGS));
    MATCHER.find_categories(text).next()
}

/// Iterates over the category index of each occurrence of [`STOCK_PHRASES`] in `text`.
pub fn find_phrase_categories(text: &str) -> impl Iterator<Item = usize> {
    static MATCHER: LazyLock<PhraseMatcher> = LazyLock::new(|| PhraseMatcher::new(&STOCK_PHRASES));
    MATCHER.find_categories(text)
}

struct PhraseMatcher {
    automaton: AhoCorasick,
    categories: Vec<usize>,
}

impl PhraseMatcher {
    fn new(phrase_lists: &[&[&str]]) -> Self {
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::ContiguousNFA));
        let categories = phrase_lists
            .iter()
            .enumerate()
            .flat_map(|(category, list)| list.iter().map(move |_| category));
        Self {
            automaton: builder
                .build(phrase_lists.concat())
                .expect("the phrase lists are within the automaton size limit"),
            categories: categories.collect(),
        }
    }

    fn find_categories(&self, text: &str) -> impl Iterator<Item = usize> {
        let phrase_matches = self.automaton.find_iter(&text[..text.floor_char_boundary(600)]);
        phrase_matches.map(|phrase_match| self.categories[phrase_match.pattern().as_usize()])
    }
}
