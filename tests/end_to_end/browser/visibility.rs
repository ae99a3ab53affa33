//! Edge cases of the style-based visibility check. In each line of `visibility_cases.txt`, `secret` must be
//! withheld and `shown` returned.

use super::{assert_content, fetch_json, serve_pages};
use crate::support::command;
use crate::support::network;

#[test]
fn fetch_returns_only_visible_text_of_each_case() {
    network::run_isolated(|net| {
        let lines = include_str!("visibility_cases.txt").lines();
        let pages: Vec<_> =
            lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
        let urls = serve_pages(net, &pages);
        let mut arguments = vec!["fetch", "--json", "--mode", "full", "--timeout", "120"];
        arguments.extend(urls.iter().map(String::as_str));
        let results =
            command::run_command(net.fumehood_command(), &arguments, "").parse_json_lines();
        assert_eq!(results.len(), pages.len());
        let failures = pages.iter().zip(&results).filter(|(page, result)| {
            let text =
                command::ParsedEnvelope::parse(command::get_content(result)).body.to_lowercase();
            text.contains("secret")
                || text.matches("shown").count() != page.matches("shown").count()
        });
        let failures: Vec<_> =
            failures.map(|(page, result)| format!("{page}\n  {}", result["hidden"])).collect();
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    });
}

#[test]
fn word_boundaries_follow_rendered_layout() {
    network::run_isolated(|net| {
        let cases = [
            (
                "<style>h2 div{display:inline-block}</style><h2><div>H</div><div>i</div></h2>",
                "## Hi",
            ),
            (
                "<span style=padding:9px>rust</span><span style=padding:9px>linux</span>, <b>S</b>ea",
                "rust linux, Sea",
            ),
            (
                "<svg><text y=20><tspan x=0>first</tspan><tspan x=0 dy=20>second</tspan></text></svg>",
                "first second",
            ),
            (
                "<p style=position:relative>Glow<span style='position:absolute;left:1px;color:red'>Glow</span><p>End",
                "day.\n\nGlow\n\nEnd",
            ),
            (
                "<p style='width:70px;overflow:hidden;white-space:nowrap'>Total: 1250000000000",
                "Total:…",
            ),
            ("<input size=14 value='npm install --save-dev some-package'>", "npm install…"),
        ];
        for (url, (_, expected)) in serve_pages(net, &cases.map(|(page, _)| page)).iter().zip(cases)
        {
            assert_content(&fetch_json(net, url, &[]), &[expected], &[]);
        }
    });
}
