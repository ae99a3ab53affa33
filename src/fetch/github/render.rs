//! Markdown rendering that code and threads share.

use super::api::GitHubApi;
use crate::fetch::{Document, gfm, run_blocking};
use crate::{Profile, Result, extract};

/// Runs `render`, which renders Markdown and may update `document`, on the blocking thread pool.
pub async fn render_blocking(
    api: &GitHubApi<'_>,
    document: &mut Document,
    render: impl FnOnce(&Profile, &mut Document) -> Result<String> + Send + 'static,
) -> Result<String> {
    let (profile, mut task_document) = (api.context.profile.clone(), document.clone());
    let (text, updated_document) =
        run_blocking(move || Ok((render(&profile, &mut task_document)?, task_document))).await?;
    *document = updated_document;
    Ok(text)
}

/// Formats `title` as a heading, followed by a list of the non-empty `fields`.
pub fn format_header(title: &str, fields: &[(&str, Option<String>)]) -> String {
    let field_lines = fields.iter().filter_map(|(name, value)| {
        let value = value.as_ref().filter(|value| !value.trim().is_empty())?;
        Some(format!("\n- {name}: {}", gfm::escape_single_line(value)))
    });
    format!("# {}\n{}", gfm::escape_single_line(title), field_lines.collect::<String>())
        .trim_end()
        .into()
}

/// Formats `code` as a fenced code block whose fence is longer than any backtick run in it.
pub fn format_code_block(language: &str, code: &str) -> String {
    let fence = extract::build_backtick_fence(code, 3);
    format!("{fence}{language}\n{}\n{fence}", code.trim_end_matches('\n'))
}
