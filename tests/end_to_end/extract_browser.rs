//! Tests Markdown conversion that depends on a browser's layout.

use crate::support::command;
use crate::support::network;
use crate::support::network::MockResponse;

/// Fetches all `cases` as one page, with an `<hr>` after each, and compares the Markdown.
fn assert_markdown(cases: &[(&str, &str)]) {
    network::run_isolated(|net| {
        let page: String = cases.iter().map(|(html, _)| format!("{html}<hr>")).collect();
        let page = format!("<!doctype html><meta charset=utf-8>{page}<p>End");
        let site = net.start_site("example.com", move |_| MockResponse::html(page.clone()));
        let arguments = ["fetch", "--mode=full", "--timeout=120", &site.http_url("/")];
        let output = command::run_command(net.fumehood_command(), &arguments, "").assert_status(0);
        let actual: Vec<&str> = output.get_body().split("\n\n---\n\n").map(str::trim_end).collect();
        let expected: Vec<&str> = cases.iter().map(|case| case.1).chain(["End"]).collect();
        assert_eq!(actual, expected);
    });
}

#[test]
fn code_preserves_white_space() {
    assert_markdown(&[
        (
            "<pre>if a:\n\t<b>b</b>  = 1 \n<i>  </i>\n\nc</pre>",
            "```\nif a:\n\tb  = 1 \n  \n\nc\n```",
        ),
        (
            "<pre style='width:90px;white-space:pre-wrap'>one line   that is wrapped\n2</pre>",
            "```\none line   that is wrapped\n2\n```",
        ),
        (
            "<pre><div>a<br></div><div><span style=display:inline-block>\n</span><br></div><div> b</div></pre>",
            "```\na\n\n b\n```",
        ),
    ]);
}

#[test]
fn code_omits_line_numbers() {
    assert_markdown(&[
        (
            "<style>.n{counter-reset:l}.n span::before{counter-increment:l;content:counter(l)}</style>\
             <pre class=n><span>a</span>\n<span><b>2</b> b</span></pre>",
            "```\na\n2 b\n```",
        ),
        (
            "<table style=white-space:pre><tr><td class=line-num>1<td>a {<tr><td class=line-num>2<td>\
             <tr><td class=line-num>3<td>  b</table>",
            "```\na {\n\n  b\n```",
        ),
    ]);
}

#[test]
fn empty_cells_keep_their_position() {
    let build_cell = |role, text| format!("<div role={role} style=width:90px>{text}</div>");
    let build_row = |role, a, b| {
        format!(
            "<div role=row style=display:flex>{}{}</div>",
            build_cell(role, a),
            build_cell(role, b)
        )
    };
    assert_markdown(&[
        (
            "<table><tr><th>A<th>B<tr><td rowspan=2>r<td>1<tr><td><tr><td>s<td>2</table>",
            "| A | B |\n| --- | --- |\n| r | 1 |\n| r |  |\n| s | 2 |",
        ),
        (
            &format!(
                "<div role=table>{}{}</div>",
                build_row("columnheader", "A", "B"),
                build_row("cell", "", "2")
            ),
            "| A | B |\n| --- | --- |\n|  | 2 |",
        ),
        (
            "<math><mtable><mtr><mtd></mtd><mtd><mn>1</mn></mtd></mtr></mtable></math>",
            "$\\begin{matrix} & 1\\end{matrix}$",
        ),
    ]);
}

#[test]
fn flex_row_is_one_line() {
    assert_markdown(&[(
        "<div style=display:flex;gap:9px><div>Price</div><div>$4</div></div>",
        "Price $4",
    )]);
}

#[test]
fn adjacent_price_fragments_are_one_word() {
    assert_markdown(&[
        ("<div style=display:flex><span>$</span><span>19</span><span>.99</span></div>", "$19.99"),
        ("<div style=display:flex;gap:9px><span>19</span><span>.99</span></div>", "19 .99"),
    ]);
}
