//! Tests main content extraction on each type of page, and on arbitrary trees.

use fumehood::internal::extract::{
    ContentScope, MarkdownOptions, collect_links, parse_html, render_html, render_markdown,
};
use fumehood::internal::model::tree::{DisplayType, Element, ElementLayout, Rect, Tree};
use proptest::prelude::*;

const SENTENCES: [&str; 5] = [
    "The harbour wall was rebuilt over two summers, after storms had opened a gap at its root.",
    "Divers laid the lowest course at slack water, and the masons followed them up the face.",
    "Most of the stone came from the old quarry, which was opened again for the purpose.",
    "Boats returned to the inner harbour in May, though dredging will go on until autumn.",
    "The council expects the wall to stand for a century, if its joints are kept in repair.",
];

fn concat_items(count: usize, build_item: impl Fn(usize) -> String) -> String {
    (0..count).map(build_item).collect()
}

fn build_paragraphs(count: usize) -> String {
    concat_items(count, |index| {
        format!("<p>{} {} ({index})</p>", SENTENCES[index % 5], SENTENCES[(index + 2) % 5])
    })
}

fn render_page(page: &str, scope: ContentScope) -> String {
    let parsed = parse_html(page, Some(&"https://example.com/".parse().unwrap()), 100_000).unwrap();
    render_markdown(&parsed.tree, scope, &parsed.title, MarkdownOptions::default())
}

/// Wraps `main_html` in site boilerplate, and asserts that exactly `main_html` is extracted.
#[track_caller]
fn assert_only_main_content_is_kept(main_html: &str) {
    let build_menu = |name| {
        concat_items(9, |index| format!("<li><a href=/{index}>Furniture {name} {index}</a></li>"))
    };
    let page = format!(
        "<title>Harbour wall</title><header><nav><ul>{}</ul></nav></header><main>{main_html}</main>\
         <aside><h3>Popular furniture</h3><ul>{}</ul></aside>\
         <div class=cookie-banner>Furniture: we use cookies to count visits, and to remember what you chose.</div>\
         <footer><ul>{}</ul><p>© Furniture Ltd. All rights reserved.</p></footer>",
        build_menu("section"),
        build_menu("story"),
        build_menu("policy"),
    );
    assert_eq!(
        render_page(&page, ContentScope::MainContent),
        render_page(&format!("<title>Harbour wall</title>{main_html}"), ContentScope::Full)
    );
}

#[test]
fn article_keeps_short_blocks() {
    let short_blocks = "<h2>Costs</h2><table><tr><th>Part<th>Price<tr><td>Stone<td>£40<tr><td>Lime<td>£9</table>\
        <p>Why?</p><ul><li>Tides<li><a href=/storms>Storms</a></ul><blockquote>It held.</blockquote><p>* * *</p>";
    for paragraph_count in [1, 6, 400] {
        assert_only_main_content_is_kept(&format!(
            "<article><h1>Harbour wall</h1>{0}{short_blocks}{0}</article>",
            build_paragraphs(paragraph_count)
        ));
    }
}

#[test]
fn documentation_keeps_every_section() {
    let build_section = |index| {
        format!(
            "<section><h2>Step {index}</h2>{}<pre>wall --course {index}</pre><p>Output:</p><pre>}}</pre></section>",
            build_paragraphs(2)
        )
    };
    assert_only_main_content_is_kept(&format!(
        "<h1>Harbour wall</h1>{}<h2>Options</h2><dl><dt>--dry<dd>Lays no mortar.</dl>",
        concat_items(6, build_section)
    ));
}

#[test]
fn thread_keeps_every_post_with_its_author() {
    let build_post = |index| {
        let text =
            if index % 4 == 3 { "<p>Thanks!</p>".into() } else { build_paragraphs(1 + index % 3) };
        format!(
            "<div class=post><div class=author>mason{index}</div><div class=post-body>{text}</div></div>"
        )
    };
    assert_only_main_content_is_kept(&format!(
        "<h1>Harbour wall</h1>{}",
        concat_items(12, build_post)
    ));
}

#[test]
fn listing_keeps_every_item_with_its_price() {
    let build_card = |index| {
        format!(
            "<li class=product-card><img src=/{index}.png><h3><a href=/p/{index}>Dressed granite block, size {index}</a></h3><p class=price>${index}9.00</p></li>"
        )
    };
    assert_only_main_content_is_kept(&format!(
        "<h1>Harbour wall</h1><ul>{}</ul>",
        concat_items(40, build_card)
    ));
}

#[test]
fn post_keeps_metadata_inside_landmark_elements() {
    let build_post = |index| {
        let (author, price) =
            (format!("<h3><a href=/u>mason{index}</a></h3>"), format!("${index}5"));
        format!(
            "<article><aside>{author}<p>Member</aside>{}<footer>{price}</footer></article>",
            build_paragraphs(3)
        )
    };
    let text = render_page(
        &format!("<h1>Harbour wall</h1>{}", concat_items(4, build_post)),
        ContentScope::MainContent,
    );
    assert!(
        (0..4)
            .all(|index| text.contains(&format!("mason{index}"))
                && text.contains(&format!("${index}5"))),
        "{text}"
    );
}

#[test]
fn product_page_keeps_all_details() {
    assert_only_main_content_is_kept(&format!(
        "<div class=product><h1>Harbour wall</h1><p class=price>$49.00</p><p>In stock</p><div class=description>{}</div>\
         <h2>Specifications</h2><table><tr><th>Weight<td>40 kg<tr><th>Colour<td>Grey</table></div>",
        build_paragraphs(8)
    ));
}

#[test]
fn chinese_article_is_kept() {
    let text =
        "港口的防波堤在两个夏天里修好了，潜水员先在平潮时铺好最下面一层，石匠再沿着墙面往上砌。";
    assert_only_main_content_is_kept(&format!(
        "<h1>防波堤修好了</h1><div>{}</div>",
        concat_items(12, |index| format!("<p>{index}{text}{text}</p>"))
    ));
}

#[test]
fn page_without_main_content_is_returned_in_full() {
    let index_page =
        concat_items(200, |index| format!("<li><a href=/{index}>file-{index}.tar.gz</a></li>"));
    for page in [
        "",
        "<p>OK",
        "<p>!?",
        "<nav><a href=/a>Home</a></nav>",
        "<h1>Status</h1><div>Up</div><div>42</div>",
        &index_page,
    ] {
        assert_eq!(
            render_page(page, ContentScope::MainContent),
            render_page(page, ContentScope::Full)
        );
    }
}

#[test]
fn content_inside_wrapper_with_boilerplate_name_is_kept() {
    for wrapper in ["form", "div class=has-sidebar", "div class=comments", "aside"] {
        let page = format!("<h1>Harbour wall</h1><{wrapper}>{}", build_paragraphs(20));
        assert_eq!(
            render_page(&page, ContentScope::MainContent),
            render_page(&page, ContentScope::Full),
            "{wrapper}"
        );
    }
}

#[test]
fn hidden_text_is_not_restored() {
    let page = format!(
        "<meta name=description content=unseen><script type=application/ld+json>{{\"articleBody\":\"unseen\"}}</script>\
         <article><noscript><p>unseen</p></noscript><div hidden>unseen {0}</div>{0}</article>",
        build_paragraphs(9)
    );
    let text = render_page(&page, ContentScope::MainContent);
    assert!(text.contains(SENTENCES[0]) && !text.contains("unseen"));
}

#[rustfmt::skip]
const TAGS: &[&str] = &[
    "div", "p", "a", "b", "h1", "ul", "ol", "li", "table", "thead", "tr", "td", "th", "pre", "code", "br",
    "img", "math", "mfrac", "sup", "blockquote", "form", "input", "article", "body", "iframe", "hr",
    "span", "mjx-container", "mjx-msubsup", "mjx-script", "mjx-mroot",
];
const ATTRIBUTE_NAMES: &[&str] =
    &["class", "role", "href", "colspan", "rowspan", "start", "value", "id"];
const ATTRIBUTE_VALUES: &[&str] = &[
    "",
    "0",
    "-1",
    "2",
    "2147483647",
    "row",
    "table",
    "cell",
    "nav",
    "gutter",
    "katex",
    "mtable",
    "vlist",
    "http://a.example/",
];

fn any_element() -> impl Strategy<Value = Element> {
    let attribute = (prop::sample::select(ATTRIBUTE_NAMES), prop::sample::select(ATTRIBUTE_VALUES));
    let length = || prop::sample::select(&[0.0, 20.0, 900.0, -5.0, f32::NAN, f32::INFINITY][..]);
    let flow = prop::sample::select(
        &[DisplayType::Inline, DisplayType::InlineBox, DisplayType::Block][..],
    );
    let layout =
        (length(), length(), flow, any::<bool>()).prop_map(|(a, b, flow, flag)| ElementLayout {
            rect: Rect::new(a, b, b, a),
            flow,
            font_size: a,
            preformatted: flag,
            fixed: flag,
            generated: flag,
        });
    (prop::sample::select(TAGS), prop::collection::vec(attribute, 0..3), prop::option::of(layout))
        .prop_map(|(tag, attributes, layout)| Element {
            tag: tag.into(),
            attributes: attributes
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            layout,
        })
}

proptest! {
    #[test]
    fn arbitrary_tree_renders_without_losing_words(
        steps in prop::collection::vec((any_element(), 0..3_usize, prop::sample::select(&["", " ", "\n", "1", "潮", "zq", SENTENCES[0]][..])), 0..120),
    ) {
        let (mut tree, mut open_elements) = (Tree::default(), vec![Tree::ROOT]);
        for (element, close_count, text) in steps.clone() {
            open_elements.truncate(open_elements.len().saturating_sub(close_count).max(1));
            let is_void_element = matches!(element.tag.as_str(), "br" | "hr" | "img" | "input");
            let parent = open_elements[open_elements.len() - 1];
            let id = tree.push_element(parent, element);
            open_elements.extend((!is_void_element).then_some(id));
            tree.push_text(open_elements[open_elements.len() - 1], text.into());
        }
        let word_count = steps.iter().filter(|step| step.2 == "zq").count();
        prop_assert!(render_markdown(&tree, ContentScope::Full, "", MarkdownOptions::default()).matches("zq").count() >= word_count);
        prop_assert_eq!(render_html(&tree).matches("zq").count(), word_count);
        prop_assert!(collect_links(&tree).len() <= 1);
        prop_assert!(word_count == 0 || !render_markdown(&tree, ContentScope::MainContent, "", MarkdownOptions::default()).is_empty());
    }
}

#[test]
fn deeply_nested_page_does_not_overflow_stack() {
    for opening_tags in ["<div>", "<ul><li>", "<table><tr><td>", "<blockquote><b>", "<math><msqrt>"]
    {
        let text = render_page(
            &format!("{}{}", opening_tags.repeat(2000), SENTENCES[0]),
            ContentScope::MainContent,
        );
        assert!(text.contains("harbour"), "{opening_tags}");
    }
}

#[test]
fn tiny_app_keeps_block_with_boilerplate_name() {
    for name in
        ["class=footer", "id=sidebar", "class=toolbar", "id=operations-subscribe", "class=modal"]
    {
        let app = format!(
            "<title>Chores</title><h1>Chores</h1><ul><li>Repot the lemon tree<li>Return the atlas</ul>\
             <div {name}>2 items left</div>"
        );
        let menu = "<nav><a href=/a>Home</a> <a href=/b>Settings</a></nav>";
        assert_eq!(
            render_page(&format!("{app}{menu}"), ContentScope::MainContent),
            render_page(&app, ContentScope::Full),
            "{name}"
        );
    }
}

#[test]
fn article_selection_ignores_modifier_classes() {
    let build_teaser = |index| {
        format!(
            "<li><h3><a href=/{index}>Other story {index}</a></h3><p>Elsewhere {index}: {}…",
            "ferries and fares, ".repeat(12)
        )
    };
    let page = format!(
        "<title>Harbour wall</title><article class='has-share has-sidebar tag-social category-popular'>\
         <h1>Harbour wall</h1>{}</article><ul class=more-stories>{}</ul>",
        build_paragraphs(3),
        concat_items(20, build_teaser)
    );
    let text = render_page(&page, ContentScope::MainContent);
    assert!(SENTENCES.iter().all(|sentence| text.contains(sentence)), "{text}");
    assert!(!text.contains("Elsewhere"), "{text}");
}

#[test]
fn shop_keeps_link_only_cards_above_long_text() {
    let build_card = |index| {
        format!(
            "<div class=c><a href=/{index}><div>Mesh task chair {index}</div><div>${index}9.00</div></a></div>"
        )
    };
    let text = render_page(
        &format!(
            "<h1>Chairs</h1><div>{}</div><article>{}</article>",
            concat_items(24, build_card),
            build_paragraphs(30)
        ),
        ContentScope::MainContent,
    );
    for index in 0..24 {
        assert!(
            text.contains(&format!("chair {index}]")) && text.contains(&format!("${index}9.00")),
            "{text}"
        );
    }
}

#[test]
fn utility_classes_do_not_mark_boilerplate() {
    for class in
        ["overflow-hidden", "hidden md:block", "text-secondary", "bg-secondary", "print:hidden"]
    {
        assert_only_main_content_is_kept(&format!(
            "<h1>Harbour wall</h1>{}<div class='{class}'>Open until six</div>",
            build_paragraphs(3)
        ));
    }
}

#[test]
fn siblings_beyond_sample_limit_are_classified_like_the_sample() {
    let menu = concat_items(120, |index| format!("<li><a href=/{index}>Furniture {index}</a>"));
    let article = format!("<div><h1>Harbour wall</h1>{}</div>", build_paragraphs(120));
    assert_eq!(
        render_page(&format!("{article}<ul>{menu}</ul>"), ContentScope::MainContent),
        render_page(&article, ContentScope::Full)
    );
}

#[test]
fn manual_keeps_section_with_boilerplate_heading() {
    let build_section = |name: &str| {
        let id = name.to_lowercase().replace(' ', "-");
        format!("<section id={id}><h2>{name}</h2><p>The browser sends each cookie back.</section>")
    };
    let sections = ["Cookies", "Related work", "Menu", "Social login"].map(build_section).concat();
    assert_only_main_content_is_kept(&format!(
        "<h1>Harbour wall</h1>{0}{sections}<h2>End</h2>{0}",
        build_paragraphs(10)
    ));
}
