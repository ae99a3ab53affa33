//! Tests which text the static HTML parser withholds and keeps, without a browser.

use fumehood::ErrorCode;
use fumehood::internal::extract::{
    ContentScope, MarkdownOptions, decode_html, parse_html, render_html, render_markdown,
};

/// Returns the Markdown and HTML of the visible tree, and the reason why "word" is hidden, if any.
fn render_page(page: &str) -> (String, Option<String>) {
    let parsed = parse_html(&format!("{page}<div>control</div>"), None, 10_000).unwrap();
    let output = render_markdown(&parsed.tree, ContentScope::Full, "", MarkdownOptions::default())
        + &render_html(&parsed.tree);
    assert!(output.contains("control"), "{page}");
    let hidden = parsed.hidden_texts.into_iter().find(|run| run.text.contains("word"));
    (output, hidden.map(|run| run.reason))
}

#[test]
fn text_hidden_by_styles_is_withheld_with_reason() {
    let cases = [
        ("display:none", "display"),
        ("DISPLAY : /**/ n\\6f ne !important", "display"),
        ("content-visibility:hidden", "display"),
        ("visibility:hidden", "visibility"),
        ("opacity:0", "opacity"),
        ("filter:opacity(1%)", "opacity"),
        ("font-size:0", "tiny"),
        ("font:1px serif", "tiny"),
        ("transform:scale(0)", "tiny"),
        ("position:absolute;left:-9999px", "offscreen"),
        ("text-indent:-999em", "offscreen"),
        ("height:0;overflow:hidden", "clipped"),
        ("position:absolute;clip:rect(0,0,0,0)", "clipped"),
        ("clip-path:inset(50%)", "clipped"),
        ("color:#fff", "contrast"),
        ("color:hsl(0 0% 100%)", "contrast"),
        ("color:rgb(100%,100%,100%)", "contrast"),
        ("color:transparent", "contrast"),
        ("color:navy;background:rgb(0,0,130)", "contrast"),
        ("--ink:#fff;color:var(--ink)", "contrast"),
        ("display:var(--unset,none)", "display"),
        ("filter:blur(12px)", "blur"),
    ];
    for (style, expected_reason) in cases {
        let inline = format!("<p style='{style}'><b>word</b></p>");
        for page in [inline, format!("<style>body .a{{{style}}}</style><p class=a>word</p>")] {
            let (output, actual_reason) = render_page(&page);
            assert_eq!(
                (output.contains("word"), actual_reason.as_deref()),
                (false, Some(expected_reason)),
                "{page}"
            );
        }
    }
}

#[test]
fn invisible_markup_is_omitted() {
    for page in [
        "<p hidden>word</p>",
        "<!-- word -->",
        "<template><p>word</p></template>",
        "<noscript>word</noscript>",
        "<dialog>word</dialog>",
        "<script type=application/ld+json>\"word\"</script>",
        "<meta name=description content=word>",
        "<img src=//example.com/a alt=word><a title=word aria-label=word class=word>a</a>",
        "<word-word>a</word-word>",
        "<input type=hidden value=word><input type=password value=word>",
        "<select><option>a<option>word</select>",
        "<svg><desc>word</desc><text fill=none>word</text></svg>",
        "<font color=white>word</font>",
        "<style>@media (min-width:600px){p{display:none}}</style><p>word</p>",
        "<style>#a{opacity:0}p.b{opacity:1}</style><p id=a class=b>word</p>",
        "<style>:root{--paper:white}p{color:var(--paper)}</style><p>word</p>",
        &format!("{0}<p hidden>word</p>{1}", "<div>".repeat(400), "</div>".repeat(400)),
    ] {
        assert!(!render_page(page).0.contains("word"), "{page}");
    }
}

#[test]
fn visible_text_with_suspicious_styles_is_kept() {
    for page in [
        "<p aria-hidden=true>word</p>",
        "<p style='visibility:hidden'><b style='visibility:visible'>word</b></p>",
        "<p style='font-size:0'><b style='font-size:14px'>word</b></p>",
        "<div style='background:#123'><p style='color:#fff'>word</p></div>",
        "<p style='color:#fff;background:url(a.png)'>word</p>",
        "<p style='background:linear-gradient(red,blue);background-clip:text;color:transparent'>word</p>",
        "<style>@keyframes in{to{opacity:1}}</style><p style='opacity:0;animation:in 1s forwards'>word</p>",
        "<p style='height:0'>word</p>",
        "<link rel=stylesheet href=a.css><p style='color:#fff'>word</p>",
        "<style>@media print{p{display:none}}p:hover{opacity:0}p::before{display:none}</style><p>word</p>",
        "<style>p{display:none}.a{display:block}</style><p class=a>word</p>",
        "<style>p{--a:var(--a);color:var(--a)}</style><p>word</p>",
        "<details><summary>More</summary>word</details>",
        "<input value=word>",
        "<svg fill=none><text fill=black>word</text></svg>",
        "<p style=fill:none>word</p>",
        "<div style=--show:none></div><p style='display:var(--show,block)'>word</p>",
    ] {
        assert!(render_page(page).0.contains("word"), "{page}");
    }
}

#[test]
fn saved_page_is_decoded_with_detected_encoding() {
    let page = |charset: &str| format!("<meta charset={charset}><p>潮汐表上写着高潮的时间和高度。");
    let utf16: Vec<u8> =
        format!("\u{feff}{}", page("utf-8")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let encode_gbk = |charset| encoding_rs::GBK.encode(&page(charset)).0.into_owned();
    for bytes in [encode_gbk("GB2312"), encode_gbk("unknown"), page("gbk").into_bytes(), utf16] {
        assert!(decode_html(&bytes).ends_with("潮汐表上写着高潮的时间和高度。"), "{bytes:?}");
    }
}

#[test]
fn page_over_node_limit_is_rejected() {
    let page = "<p>a".repeat(1000);
    assert_eq!(parse_html(&page, None, 1000).unwrap_err().code, ErrorCode::TooLarge);
    assert!(parse_html(&page, None, 3000).is_ok());
}

/// Returns `Ok` if "word" is visible under `css`, and otherwise the reason why it is hidden.
fn classify_styled_word(css: &str) -> Result<(), String> {
    let page = format!(
        "<!doctype html><style>{css}</style><section class=a><p class=b>word</p></section>"
    );
    let (output, reason) = render_page(&page);
    if output.contains("word") { Ok(()) } else { Err(reason.unwrap()) }
}

#[test]
fn rules_hide_text_only_where_they_apply() {
    for (hiding_css, control_css) in [
        ("@media (width >= 600px){p{X}}", "@media (width < 600px){p{X}}"),
        ("@media (40em < width <= 90em){p{X}}", "@media (10em < width <= 40em){p{X}}"),
        ("@media (hover:none) or (height>1px){p{X}}", "@media (hover:none) and (height>1px){p{X}}"),
        ("@media not print{p{X}}", "@media not screen{p{X}}"),
        ("@supports (display:grid){p{X}}", "@supports not (display:grid){p{X}}"),
        (".a{.b{X}}", ".c{.b{X}}"),
        (".a{color:red;p:first-child{X}}", ".a{color:red;p:hover{X}}"),
        (".a{> p{X}}", ".a{+ p{X}}"),
        ("p{.a &{X}}", "p{.c &{X}}"),
        ("p{@media (width>1px){X}}", "p{@media print{X}}"),
        ("@scope (.a){p{X}}", "@scope (.c){p{X}}"),
        ("@scope (.a){:scope>p{X}}", "@scope (body){:scope>p{X}}"),
        ("@scope (body) to (.c){p{X}}", "@scope (body) to (.a){p{X}}"),
        ("@layer x,y;@layer y{p{X}}@layer x{.b{display:block}}", "@layer y{.b{X}}p{display:block}"),
        ("p{X}:where(.b){display:block}", "p{X}:is(.b){display:block}"),
        ("p{X;display:blok}", "p{X;display:block}"),
        ("p{X}* html p{display:block}", "p{X}html p{display:block}"),
        ("p:not(:focus-within){X}", "p:focus-within{X}"),
        ("@import 'data:text/css,p{X}';", "@import 'data:text/css,b{X}';"),
    ] {
        let classify = |css: &str| classify_styled_word(&css.replace('X', "display:none"));
        assert_eq!(classify(hiding_css), Err("display".into()), "{hiding_css}");
        assert_eq!(classify(control_css), Ok(()), "{control_css}");
    }
}

#[test]
fn undecidable_rules_withhold_only_the_text_that_they_could_hide() {
    for template in [
        "@container (width > 1px){p{X}}",
        "@media (future-feature: on){p{X}}",
        "@supports selector(:has(a)){p{X}}",
        "@future-rule{p{X}}",
        "p:lang(en){X}",
        "p:not(:future-state){X}",
        ":nth-child(1 of .b){X}",
        "p::first-line{X}",
        "p{X}@container (width < 1px){p{opacity:1}}",
        "p{X}p,:future-state>i{opacity:1}",
        "@keyframes k{from{X}}p{animation:k 9999s}",
    ] {
        let classify = |declaration| classify_styled_word(&template.replace('X', declaration));
        assert_eq!(classify("opacity:0"), Err("unjudged".into()), "{template}");
        assert_eq!(classify("color:maroon"), Ok(()), "{template}");
    }
}

#[test]
fn unmodelled_declarations_withhold_text() {
    for declaration in [
        "future-property:on",
        "mask:linear-gradient(#0000,#0000)",
        "clip-path:polygon(0 0,0 0,0 0)",
        "offset-path:path('M-9999 0')",
        "-webkit-text-security:disc",
        "transform:rotateX(90deg)",
        "filter:url(#erase)",
        "font-size:round(1px,1px)",
        "color:rgb(from white r g b)",
        "display:if(media(screen):none)",
    ] {
        assert_eq!(
            classify_styled_word(&format!("p{{{declaration}}}")),
            Err("unjudged".into()),
            "{declaration}"
        );
    }
    let harmless =
        "p{border-radius:2px;cursor:help;mso-line-height-rule:exactly;-moz-opacity:0;*zoom:1}";
    assert_eq!(classify_styled_word(harmless), Ok(()));
}

#[test]
fn computed_values_are_compared_with_the_thresholds_of_a_rendered_page() {
    for (hiding_css, control_css) in [
        ("p{font-size:5px}", "p{font-size:6px}"),
        ("p{font:bold 1mm/2 serif}", "p{font:700 3mm/2 serif}"),
        ("p{font-size:calc(1em - 11px)}", "p{font-size:calc(1em - 4px)}"),
        ("html{font-size:10px}p{font-size:.5rem}", "p{font-size:.5rem}"),
        (".a{zoom:.5}p{scale:.6}", "p{scale:.6}"),
        (".a,p{opacity:.25}", "p{opacity:.25}"),
        ("p{color:#eee}", "p{color:#ccc}"),
        ("p{color:color-mix(in srgb,#000 5%,#fff)}", "p{color:color-mix(in srgb,#000 50%,#fff)}"),
        ("p{color:light-dark(#fff,#000)}", "p{color:light-dark(#000,#fff)}"),
        ("p{background:linear-gradient(#000,#111)}", "p{background:linear-gradient(#fff,#eee)}"),
        ("p{translate:-200vw}", "p{translate:-2px}"),
        ("p{position:fixed;inset:100% 0 auto}", "p{position:fixed;inset:auto 0 0}"),
        ("p{block-size:0;contain:paint}", "p{block-size:2em;contain:paint}"),
        ("p{position:absolute;right:100%}", "p{position:absolute;right:10%}"),
        ("p{margin-top:-100px}", "p{margin-top:-10px}"),
        (
            ".a{display:grid;grid-template-rows:0fr}p{overflow:hidden}",
            ".a{display:grid;grid-template-rows:1fr}p{overflow:hidden}",
        ),
        (
            "p{height:20px;line-height:500px;overflow:hidden}",
            "p{height:50px;line-height:50px;overflow:hidden}",
        ),
        ("p{color:#fff;background:#000;display:contents}", "p{color:#fff;background:#000}"),
        ("p{filter:invert(1)}", "p{filter:invert(1);background:#ccc}"),
        ("p{letter-spacing:-.5em}", "p{letter-spacing:-.05em}"),
        ("p{opacity:0;animation:missing 1s forwards}", "p{animation:missing 1s forwards}"),
        ("p{--A:none;--a:block;display:var(--A)}", "p{--A:none;--a:block;display:var(--a)}"),
        (
            ".a{--x:0;--y:var(--x)}p{--x:1;opacity:var(--y)}",
            ".a{--x:1;--y:var(--x)}p{--x:0;opacity:var(--y)}",
        ),
        (
            "@property --x{syntax:'*';inherits:true;initial-value:0}p{opacity:var(--x)}",
            "p{opacity:var(--x)}",
        ),
    ] {
        assert!(classify_styled_word(hiding_css).is_err(), "{hiding_css}");
        assert_eq!(classify_styled_word(control_css), Ok(()), "{control_css}");
    }
}

#[test]
fn class_selectors_ignore_case_only_in_quirks_mode() {
    let page = "<style>.A{display:none}</style><p class=a>word</p>";
    assert!(!render_page(page).0.contains("word"));
    assert!(render_page(&format!("<!doctype html>{page}")).0.contains("word"));
}

#[test]
fn rules_over_nesting_limit_are_rejected() {
    let page = format!("<style>{}p{{display:none}}</style><p>word", "@media all{".repeat(100));
    assert_eq!(parse_html(&page, None, 1000).unwrap_err().code, ErrorCode::TooLarge);
}

#[test]
fn selectors_that_multiply_by_nesting_withhold_text() {
    let css = format!("p{{{}display:none", "&,&,&,&,&,&{".repeat(12));
    let parsed = parse_html(&format!("<style>{css}</style><p>word"), None, 1000).unwrap();
    assert_eq!(
        (&*parsed.hidden_texts[0].text, &*parsed.hidden_texts[0].reason),
        ("word", "unjudged")
    );
}

#[test]
fn unclosed_tags_preserve_later_structure() {
    for (opening, count) in
        [("<font size=2>", 300), ("<div class=a><font face=b>", 600), ("<div>", 50_000)]
    {
        let tail = "<p>first<p hidden>word<p><a href=https://example.com/>second</a>";
        let parsed = parse_html(&(opening.repeat(count) + tail), None, 10_000).unwrap();
        let text =
            render_markdown(&parsed.tree, ContentScope::Full, "", MarkdownOptions::default());
        assert_eq!(text.trim(), "first\n\n[second](https://example.com/)", "{opening}");
    }
}

#[test]
fn damaged_utf8_is_still_decoded_as_utf8() {
    let text = "潮汐表上写着高潮的时间和高度。";
    let bytes = text.as_bytes();
    assert_eq!(decode_html(&bytes[..bytes.len() - 1]), "潮汐表上写着高潮的时间和高度\u{fffd}");
    assert_eq!(decode_html(&[bytes, b"\xff", bytes].concat()), format!("{text}\u{fffd}{text}"));
    assert_eq!(decode_html(b"Un caf\xe9 tr\xe8s s\xe9rieux"), "Un café très sérieux");
}

#[test]
fn invalid_shorthand_does_not_override_hiding_declaration() {
    for (hiding_css, invalid, valid) in [
        ("font-size:1px", "font:bogus 16px serif", "font:italic 700 condensed 16px serif"),
        ("font-size:1px", "font:bold bold 16px serif", "font:normal normal 16px/1.5 serif"),
        ("font-size:1px", "font:16px serif,", "font:16px 'A B',Times New Roman,serif"),
        ("font-size:1px", "font:16px 3d", "font:16px -apple-system,宋体"),
        ("font-size:1px", "font:16px inherit", "font:inherit"),
        ("margin-left:-9999px", "margin:0 0 bogus", "margin:0 0 auto"),
        ("margin-left:-9999px", "margin:inherit 0", "margin:1px 0"),
        ("color:#fff", "background:#000 left left", "background:#000 left top/cover no-repeat"),
        ("color:#fff", "background:#000,none", "background:none,#000"),
        ("color:#fff", "all:red", "all:unset"),
    ] {
        assert!(
            classify_styled_word(&format!("p{{{hiding_css};{invalid}}}")).is_err(),
            "{invalid}"
        );
        assert_eq!(classify_styled_word(&format!("p{{{hiding_css};{valid}}}")), Ok(()), "{valid}");
    }
}

#[test]
fn relative_font_sizes_stop_at_minimum_logical_size() {
    for opening in
        ["<small>a<br>", "<sup>", "<span style=font-size:.8em>", "<b style=font-size:smaller>"]
    {
        for (outer, expected) in [("<font size=2>", true), ("<span style=font-size:16px>", false)] {
            let parsed = parse_html(&format!("{outer}{}word", opening.repeat(8)), None, 1000);
            assert_eq!(parsed.unwrap().visible_text.contains("word"), expected, "{outer}{opening}");
        }
    }
    assert_eq!(classify_styled_word("p{font-size:0%}"), Err("tiny".into()));
}

#[test]
fn color_scheme_meta_element_sets_canvas_color() {
    for (scheme, color, expected) in
        [("dark", "#fff", true), ("only dark", "#111", false), ("light dark", "#fff", false)]
    {
        let page =
            format!("<meta name=color-scheme content='{scheme}'><p style=color:{color}>word</p>");
        assert_eq!(render_page(&page).0.contains("word"), expected, "{scheme}");
    }
}

#[test]
fn padding_of_zero_height_box_is_not_clipped() {
    let classify = |padding| {
        classify_styled_word(&format!(
            ".a{{position:relative;height:0;overflow:hidden;{padding}}}p{{position:absolute;top:0}}"
        ))
    };
    assert_eq!(classify("padding-bottom:56%"), Ok(()));
    assert_eq!(classify("padding:0 0 200px"), Ok(()));
    assert_eq!(classify("padding-top:56%"), Err("unjudged".into()));
    assert_eq!(classify("padding:0 20px"), Err("clipped".into()));
}
