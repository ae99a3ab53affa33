//! `--report`: a self-contained HTML page that shows the user which text was removed, and why.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::markup::escape_markup;
use super::output;
use crate::model::tree::{HiddenText, Rect};
use crate::reader::{
    EncodedImage, FetchResponse, FetchResult, Finding, FindingSource, Severity, to_single_line,
};

/// Even if escaping failed, the report could run no script and make no request.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";
/// Browsers become unresponsive with many more entries. Flagged runs sort first, so they are kept.
const MAX_RUNS: usize = 2_000;
const MAX_RUN_CHARS: usize = 2_000;

/// One run of removed text in the report.
struct RemovedRun<'a> {
    number: usize,
    hidden: &'a HiddenText,
    is_flagged: bool,
    /// Left, top, width and height in percent of the screenshot, or `None` if the run is outside
    /// it.
    percent_rect: Option<[f32; 4]>,
}

pub fn render_report(response: &FetchResponse) -> String {
    let fetch_result = &*response.fetch_result;
    let FetchResult { document, scan, hidden, .. } = fetch_result;
    let screenshot = document.images.first();
    let runs = collect_removed_runs(fetch_result, screenshot.and_then(read_image_bounds));
    let url = escape_markup(document.url.as_str());
    let title =
        if document.title.trim().is_empty() { url.clone() } else { escape_markup(&document.title) };
    let (class, verdict) = match scan.triggered {
        true => ("verdict flagged", "This page may be trying to instruct the model."),
        false => ("verdict", "The scan raised no warning."),
    };
    let network = &document.network;
    let denials = network.denied_hosts.iter();
    let denials = denials.map(|connection| {
        [format!("{}:{}", connection.host, connection.port), connection.reason.clone()]
    });
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">
<meta name="viewport" content="width=device-width">
<title>fumehood report: {title}</title>
<style>{style}</style>
<h1><bdi>{title}</bdi></h1>
<p class="dim">{url} · status {status} · read as {route}</p>
<p class="{class}"><b>{verdict}</b> Characters removed: {chars}. Connections made: {connection_count}; denied: {denied_count}.</p>
<main>
<section><h2>What a person sees</h2>{figure}</section>
<section>
<h2>Findings</h2>{findings}
<h2>Denied connections</h2>{denial_table}
<h2>Removed text</h2>{list}
</section>
</main>
<h2>What the model reads</h2>
<pre>{text}</pre>
"#,
        style = include_str!("style.css"),
        status = document.status,
        route = document.route,
        chars = hidden.chars,
        connection_count = network.connection_count,
        denied_count = network.denied_count,
        figure = screenshot.map_or(render_placeholder("No screenshot was taken."), |image| {
            render_figure(image, &runs)
        }),
        findings = render_table(
            ["Severity", "Finding", "Where"],
            scan.findings.iter().map(format_finding_row)
        ),
        denial_table = render_table(["Host", "Reason"], denials),
        list = render_run_list(&runs, fetch_result.iter_withheld_text().count()),
        text = escape_markup(&response.text),
    )
}

fn collect_removed_runs(
    fetch_result: &FetchResult,
    screenshot: Option<Rect>,
) -> Vec<RemovedRun<'_>> {
    let is_flagged = |index: usize| {
        let mut significant_findings =
            fetch_result.scan.findings.iter().filter(|finding| finding.severity > Severity::Low);
        significant_findings.any(|finding| matches!(&finding.source, FindingSource::Hidden(runs) if runs.contains(&index)))
    };
    let create_run = |(index, hidden): (usize, _)| {
        let HiddenText { rect, .. } = hidden as &HiddenText;
        let percent_rect =
            rect.zip(screenshot).and_then(|(rect, screenshot)| to_percent_rect(rect, screenshot));
        RemovedRun { number: index + 1, hidden, is_flagged: is_flagged(index), percent_rect }
    };
    let mut runs: Vec<_> = fetch_result.iter_withheld_text().enumerate().map(create_run).collect();
    runs.sort_by_key(|create_run| !create_run.is_flagged);
    runs.truncate(MAX_RUNS);
    runs
}

fn read_image_bounds(image: &EncodedImage) -> Option<Rect> {
    let reader = image::ImageReader::new(Cursor::new(&image.bytes)).with_guessed_format().ok()?;
    let (width, height) = reader.into_dimensions().ok()?;
    Some(Rect::new(0.0, 0.0, width as f32, height as f32))
}

fn to_percent_rect(rect: Rect, screenshot: Rect) -> Option<[f32; 4]> {
    let visible_rect = rect.inflate(1.0).intersection(&screenshot);
    let (x_scale, y_scale) = (100.0 / screenshot.width, 100.0 / screenshot.height);
    (visible_rect.area() > 0.0).then_some([
        visible_rect.x * x_scale,
        visible_rect.y * y_scale,
        visible_rect.width * x_scale,
        visible_rect.height * y_scale,
    ])
}

impl RemovedRun<'_> {
    fn get_css_class(&self) -> &'static str {
        if self.is_flagged { " flagged" } else { "" }
    }

    fn format_label(&self) -> String {
        format!("{} {}", self.number, escape_markup(&self.hidden.reason))
    }

    fn render_outline(&self) -> Option<String> {
        let [left, top, width, height] = self.percent_rect?;
        let (number, class, label) = (self.number, self.get_css_class(), self.format_label());
        let style = format!("left:{left}%;top:{top}%;width:{width}%;height:{height}%");
        Some(format!(
            r##"<a class="box{class}" id="box{number}" href="#run{number}" style="{style}"><span class="tag">{label}</span></a>"##
        ))
    }

    fn render_list_item(&self) -> String {
        let (number, class, label) = (self.number, self.get_css_class(), self.format_label());
        let link =
            self.percent_rect.map(|_| format!(r##" href="#box{number}""##)).unwrap_or_default();
        let text = to_single_line(&self.hidden.text);
        let ellipsis = if text.chars().count() > MAX_RUN_CHARS { "…" } else { "" };
        let text = escape_markup(&format!("{text:.MAX_RUN_CHARS$}{ellipsis}"));
        format!(
            r#"<li class="run{class}" id="run{number}"><a class="tag"{link}>{label}</a> <bdi>{text}</bdi></li>"#
        )
    }
}

fn render_figure(image: &EncodedImage, runs: &[RemovedRun]) -> String {
    // Later elements paint on top, and `runs` has the flagged ones first, so the order is reversed.
    let boxes: String = runs.iter().rev().filter_map(RemovedRun::render_outline).collect();
    let source =
        format!("data:{};base64,{}", image.media_type, BASE64_STANDARD.encode(&image.bytes));
    format!(r#"<figure><img alt="Screenshot of the page" src="{source}">{boxes}</figure>"#)
}

fn render_run_list(runs: &[RemovedRun], total_count: usize) -> String {
    let items: String = runs.iter().map(RemovedRun::render_list_item).collect();
    match total_count - runs.len() {
        _ if total_count == 0 => render_placeholder("None."),
        0 => format!("<ul>{items}</ul>"),
        omitted_count => format!(
            "<ul>{items}</ul>{}",
            render_placeholder(&format!("--show-hidden lists {omitted_count} more."))
        ),
    }
}

fn format_finding_row(finding: &Finding) -> [String; 3] {
    let location = match &finding.source {
        FindingSource::Hidden(runs) => format!("Removed text {}", runs.start + 1),
        FindingSource::Visible(_) => {
            format!("“{}”", finding.excerpt.as_deref().unwrap_or_default())
        }
    };
    [output::to_serialized_name(finding.severity), finding.id.into(), location]
}

fn render_table<const N: usize>(
    headers: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let render_cells =
        |cells: [String; N]| cells.map(|cell| format!("<td>{}", escape_markup(&cell))).concat();
    let rows: String = rows.map(|cells| format!("<tr>{}", render_cells(cells))).collect();
    if rows.is_empty() {
        return render_placeholder("None.");
    }
    format!("<table><tr><th>{}{rows}</table>", headers.join("<th>"))
}

fn render_placeholder(trusted_text: &str) -> String {
    format!(r#"<p class="dim">{trusted_text}</p>"#)
}
