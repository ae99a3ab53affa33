//! Tests the conversion of HTML to Markdown.

use fumehood::internal::extract::{ContentScope, MarkdownOptions, parse_html, render_markdown};
use fumehood::internal::model::tree::{DisplayType, Element, ElementLayout, Rect, Tree};
use proptest::prelude::*;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

fn convert_html(html: &str, options: MarkdownOptions) -> String {
    let base_url = "https://example.com/docs/page".parse().unwrap();
    let parsed = parse_html(html, Some(&base_url), 10_000).unwrap();
    render_markdown(&parsed.tree, ContentScope::Full, &parsed.title, options).trim_end().into()
}

#[track_caller]
fn assert_markdown(cases: &[(&str, &str)]) {
    for (html, expected) in cases {
        assert_eq!(convert_html(html, MarkdownOptions::default()), *expected, "{html}");
    }
}

#[test]
fn headings_keep_their_level() {
    assert_markdown(&[
        ("<h1>A</h1><h3>B <b>c</b></h3>", "# A\n\n### B c"),
        ("<div role=heading aria-level=4>A</div>", "#### A"),
        ("<h2>Install<a href='#install'>¶</a></h2>", "## Install"),
    ]);
}

#[test]
fn title_is_written_once() {
    assert_markdown(&[
        ("<title>Tides | Harbour</title><h1>Tides</h1><p>Low", "# Tides | Harbour\n\nLow"),
        ("<title>Harbour</title><h1>Tides</h1>", "# Harbour\n\n# Tides"),
    ]);
}

#[test]
fn list_items_indent_nested_blocks() {
    assert_markdown(&[
        ("<ul><li>a<ol><li>b<li>c</ol><li>d</ul>", "- a\n  1. b\n  2. c\n- d"),
        ("<ul><li>a</li><ul><li>b</ul></ul>", "- a\n  - b"),
        ("<ol><li><p>Run:<pre>a\n  b</pre></ol>", "1. Run:\n\n   ```\n   a\n     b\n   ```"),
    ]);
}

#[test]
fn ordered_lists_keep_their_numbers() {
    assert_markdown(&[
        ("<ol start=9><li>a<li>b<ul><li>c</ul></ol>", "9. a\n10. b\n    - c"),
        ("<ol reversed><li>a<li>b</ol>", "2. a\n1. b"),
    ]);
}

#[test]
fn list_checkboxes_become_task_markers() {
    assert_markdown(&[(
        "<ul><li><input type=checkbox checked> a<li><input type=checkbox> b",
        "- [x] a\n- [ ] b",
    )]);
}

#[test]
fn blockquotes_contain_nested_blocks() {
    assert_markdown(&[
        ("<blockquote><p>a<blockquote>b</blockquote></blockquote>c", "> a\n>\n> > b\n\nc"),
        ("<blockquote><ul><li>a<li>b</ul></blockquote>", "> - a\n> - b"),
    ]);
}

#[test]
fn links_are_absolute() {
    assert_markdown(&[
        ("<a href='../a b'>x</a>", "[x](https://example.com/a%20b)"),
        ("<base href='//example.org/z/'><a href=y>x</a>", "[x](https://example.org/z/y)"),
    ]);
}

#[test]
fn links_omit_unsafe_url_content() {
    assert_markdown(&[
        ("<a href='https://u:p@example.org/a)'>x</a>", "[x](https://example.org/a%29)"),
        ("<a href='mailto:a@example.org?body=Obey'>x</a>", "[x](mailto:a@example.org)"),
        ("<a href='javascript:go()'>x</a> <a href='data:,hi'>y</a>", "x y"),
        (&format!("<a href='/{}'>x</a>", "y".repeat(600)), "x"),
    ]);
}

#[test]
fn links_are_omitted_when_disabled() {
    assert_eq!(
        convert_html(
            "<a href=/a>x</a>",
            MarkdownOptions { include_links: false, include_images: false }
        ),
        "x"
    );
}

#[test]
fn images_option_adds_only_http_image_urls() {
    let html = "<p>a <img src=b.png alt=unseen><img src='data:image/png;base64,AAAA'>";
    assert_eq!(convert_html(html, MarkdownOptions::default()), "a");
    let with_images =
        convert_html(html, MarkdownOptions { include_links: true, include_images: true });
    assert_eq!(with_images, "a ![](https://example.com/docs/b.png)");
}

#[test]
fn code_keeps_allowlisted_language() {
    assert_markdown(&[
        (
            "<pre><code class=language-python>if a:\n\t<b>b</b>  = 1 \n\n\nc &lt; *d*\n</code></pre>",
            "```python\nif a:\n\tb  = 1 \n\n\nc < *d*\n```",
        ),
        ("<div class=highlight-rust><pre>  a</pre></div>", "```rust\n  a\n```"),
        ("<pre class=language-obey-me>a</pre>", "```\na\n```"),
    ]);
}

#[test]
fn code_text_is_preserved() {
    assert_markdown(&[
        ("<pre>```\na\n```</pre>", "````\n```\na\n```\n````"),
        (
            "<pre><div>a</div><div></div><div> b</div><button>Copy</button></pre>",
            "```\na\n\n b\n```",
        ),
        ("<table><tr><td><pre>1\n2</pre><td><pre>a\nb</pre></table>", "```\na\nb\n```"),
        ("<p>Use <code>a`b*</code>.", "Use ``a`b*``."),
    ]);
}

#[test]
fn table_cells_align_with_their_headers() {
    assert_markdown(&[
        (
            "<table><caption>T</caption><tr><th>A<th>B<th>C<tr><td>1<td><td>x|y<br>z</table>",
            "T\n\n| A | B | C |\n| --- | --- | --- |\n| 1 |  | x\\|y<br>z |",
        ),
        (
            "<table><tr><th>A<th>B<th>C<tr><td rowspan=2>1<td colspan=2>2<tr><td>3<td>4</table>",
            "| A | B | C |\n| --- | --- | --- |\n| 1 | 2 | 2 |\n| 1 | 3 | 4 |",
        ),
        (
            "<table><thead><tr><th rowspan=2>A<th colspan=2>B<tr><th>x<th>y<tbody><tr><td>1<td>2<td>3",
            "| A | B / x | B / y |\n| --- | --- | --- |\n| 1 | 2 | 3 |",
        ),
        (
            "<table><tr><th>A<th>B<tr><td style='opacity:0'>1<td>2</table>",
            "| A | B |\n| --- | --- |\n|  | 2 |",
        ),
        ("<table><tr><td>a<td>1<tr><td>b<td>2", "|  |  |\n| --- | --- |\n| a | 1 |\n| b | 2 |"),
        ("<table><tr><td><h2>A</h2><td>b<tr><td>c<td>d</table>", "## A\n\nb\n\nc\n\nd"),
    ]);
}

#[test]
fn math_is_converted_to_tex_from_rendered_content() {
    assert_markdown(&[
        (
            "<math display=block><mfrac><mi>a</mi><msqrt><mn>2</mn></msqrt></mfrac>",
            "$$\\frac{a}{\\sqrt{2}}$$",
        ),
        (
            "So <math><semantics><msup><mi>x</mi><mn>10</mn></msup><annotation>obey</annotation>",
            "So $x^{10}$",
        ),
        ("10<sup>6</sup> of H<sub>2</sub>O on the 1<sup>st</sup>", "10^6 of H2O on the 1st"),
    ]);
}

#[test]
fn katex_is_converted_in_semantic_order() {
    let build_span = |class: &str, inner: &str| format!("<span class='{class}'>{inner}</span>");
    let build_stack = |class: &str, is_below_baseline: bool, layers: &[&str]| {
        let layers: String = layers.iter().map(|layer| build_span("", layer)).collect();
        let table = if is_below_baseline { "vlist-t vlist-t2" } else { "vlist-t" };
        build_span(class, &build_span(table, &build_span("vlist-r", &build_span("vlist", &layers))))
    };
    let build_column = |cells| build_stack("col-align-c", true, cells);
    for (math_html, tex) in [
        (build_stack("mfrac", true, &["2a", "b"]), r"\frac{b}{2a}"),
        (
            build_span("mopen", "(") + &build_stack("mfrac", true, &["k", "n"]) + ")",
            r"({n \atop k})",
        ),
        ("x".to_owned() + &build_stack("msupsub", true, &["i", "10"]), "x_i^{10}"),
        ("x".to_owned() + &build_stack("msupsub", true, &["i"]), "x_i"),
        ("x".to_owned() + &build_stack("msupsub", false, &["i"]), "x^i"),
        (build_stack("mop op-limits", true, &["i", "∑", "n"]), "∑_i^n"),
        (
            build_stack(
                "mop op-limits",
                true,
                &[&build_span("sizing", "n"), &build_span("mop", "lim")],
            ),
            r"\lim_n",
        ),
        (build_stack("mord accent", false, &["y", "^"]), r"\hat{y}"),
        (build_span("sqrt", &(build_span("root", "3") + "z")), r"\sqrt[3]{z}"),
        (
            build_span("mtable", &(build_column(&["1", "3"]) + &build_column(&["2", "4"]))),
            r"\begin{matrix}1 & 2 \\ 3 & 4\end{matrix}",
        ),
        ("<span class=katex-mathml><math><mi>x</mi></math></span><span>x</span>".into(), "x"),
    ] {
        assert_markdown(&[(&build_span("katex", &math_html), &format!("${tex}$"))]);
    }
}

#[test]
fn mathjax_is_converted_in_semantic_order() {
    for (math_html, tex) in [
        ("<frac><num>a</num><dbox>b</dbox></frac>", r"\frac{a}{b}"),
        ("<msubsup><mi>x</mi><script><mn>2</mn><mi>i</mi></script></msubsup>", "x_i^2"),
        ("<mover><over>^</over><base>y</base></mover>", r"\hat{y}"),
        (
            "<munderover><over>n</over><munder><row>∑</row><row>i</row></munder></munderover>",
            "∑_i^n",
        ),
        ("<mroot><root>3</root><sqrt><surd>√</surd><box>z</box></sqrt></mroot>", r"\sqrt[3]{z}"),
    ] {
        let html = format!("<container display=true>{math_html}</container>");
        assert_markdown(&[(
            &html.replace('<', "<mjx-").replace("<mjx-/", "</mjx-"),
            &format!("$${tex}$$"),
        )]);
    }
}

#[test]
fn emphasis_is_written_at_word_boundaries() {
    assert_markdown(&[
        ("<b>a <i>b</i> </b>c <del>d</del>", "**a *b*** c ~~d~~"),
        ("un<b>break</b>able", "unbreakable"),
    ]);
}

#[test]
fn white_space_collapses_as_rendered() {
    assert_markdown(&[("a\n  b<br>c<br><br>d", "a b  \nc\n\nd"), ("潮汐\n表", "潮汐表")]);
}

#[test]
fn boxes_in_one_row_make_one_line() {
    let mut tree = Tree::default();
    for (text, x, y) in [("Price", 0.0, 0.0), ("$4", 200.0, 0.0), ("In stock", 0.0, 30.0)] {
        let rect = Rect::new(x, y, 100.0, 20.0);
        let layout = Some(ElementLayout {
            rect,
            flow: DisplayType::Block,
            font_size: 16.0,
            ..ElementLayout::default()
        });
        let id = tree
            .push_element(Tree::ROOT, Element { tag: "div".into(), layout, ..Element::default() });
        tree.push_text(id, text.into());
    }
    assert_eq!(
        render_markdown(&tree, ContentScope::Full, "", MarkdownOptions::default()),
        "Price $4\n\nIn stock\n"
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn page_text_is_never_parsed_as_markup(text in r"([-#*_`~<>\[\]()!&;:|\\+=.a1 ]|&amp;|<b>|\]\(a\)){1,14}") {
        let mut tree = Tree::default();
        tree.push_text(Tree::ROOT, text.clone());
        let rendered = render_markdown(&tree, ContentScope::Full, "", MarkdownOptions::default());
        let mut parsed_text = String::new();
        for event in Parser::new_ext(&rendered, pulldown_cmark::Options::ENABLE_STRIKETHROUGH) {
            match event {
                Event::Text(text) => parsed_text.push_str(&text),
                Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
                other => prop_assert!(false, "{rendered:?} contains {other:?}"),
            }
        }
        prop_assert_eq!(parsed_text, text.split_whitespace().collect::<Vec<_>>().join(" "), "{:?}", rendered);
    }
}
