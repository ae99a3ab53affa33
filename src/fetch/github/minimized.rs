//! Finds the comments that a moderator minimized.
//!
//! The REST API marks issue comments only. Reviews and review comments are marked in the GraphQL
//! API, which requires a token, and on the web page. There, a minimized comment is a `<details>`
//! element that has the class `minimized-comment`, or whose parent or child has it.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::api::GitHubApi;
use crate::Result;
use crate::fetch::service::parse_html_response;
use crate::fetch::{Document, DocumentBody, FetchContext, run_blocking};
use crate::model::tree::{DisplayType, HiddenText, NodeId, NodeKind, Tree};
use crate::net::HttpRequest;

/// The `reason` of the hidden text.
pub const HIDDEN_REASON: &str = "minimized";

const MINIMIZED_CLASS: &str = "minimized-comment";

/// GitHub's limit on the `ids` argument of `nodes`.
const MAX_NODES_PER_QUERY: usize = 100;

/// Maps a comment's GraphQL node ID, or its element ID on the page, to whether it is minimized.
pub type MinimizedStates = HashMap<String, bool>;

/// Returns the states of `node_ids`. A node is absent if there is no token or its query failed.
pub async fn query_states(api: &GitHubApi<'_>, node_ids: &[&str]) -> MinimizedStates {
    let query = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Minimizable { isMinimized } } }";
    let mut states = MinimizedStates::new();
    for chunk in node_ids.chunks(MAX_NODES_PER_QUERY) {
        let body = json!({"query": query, "variables": {"ids": chunk}});
        let Some(response) = send_query(api, &body).await else { break };
        let nodes = response["data"]["nodes"].as_array().into_iter().flatten();
        let pairs = chunk.iter().zip(nodes);
        states.extend(
            pairs.filter_map(|(&id, node)| Some((id.into(), node["isMinimized"].as_bool()?))),
        );
    }
    states
}

async fn send_query(api: &GitHubApi<'_>, body: &Value) -> Option<Value> {
    let token = &api.get_authorization().await.ok()??.token;
    let mut url = api.context.profile.endpoints.get("github_api")?;
    // GitHub Enterprise Server has `/api/v3` and `/api/graphql`.
    let base_path = url.path().trim_end_matches('/').trim_end_matches("/v3");
    url.set_path(&format!("{base_path}/graphql"));
    let request =
        HttpRequest::post_json(url, body).header("authorization", format!("Bearer {token}"));
    serde_json::from_slice(
        &api.context.network_policy.service_client().send(request).await.ok()?.body,
    )
    .ok()
}

/// Returns the states of the reviews and review comments in the HTML of pull request `number`.
/// Those that the page loads on demand are absent.
pub async fn scrape_states(api: &GitHubApi<'_>, number: &str) -> Result<MinimizedStates> {
    const COMMENT_SELECTOR: &str = "[id^='pullrequestreview-'], [id^='discussion_r']";
    let request = HttpRequest::get(api.build_web_url(&format!("pull/{number}"))?)
        .header("accept", "text/html");
    let response = api.context.network_policy.service_client().send(request).await?;
    let max_nodes = api.context.profile.limits.nodes;
    run_blocking(move || {
        let page = parse_html_response(&response, max_nodes)?;
        let comments = page.select(COMMENT_SELECTOR);
        let ids = comments.iter().filter_map(|comment| comment.attr("id"));
        let mut states: MinimizedStates = ids.map(|id| (id.to_string(), false)).collect();
        let markers =
            format!("details.{MINIMIZED_CLASS}, .{MINIMIZED_CLASS}:not(.d-none) > details, details > .{MINIMIZED_CLASS}");
        for marker in page.select(&markers).nodes() {
            let mut ancestors = std::iter::once(*marker).chain(marker.ancestors_it(None));
            let id = ancestors.find(|node| node.is(COMMENT_SELECTOR)).and_then(|node| node.attr("id"));
            states.extend(id.map(|id| (id.to_string(), true)));
        }
        Ok(states)
    })
    .await
}

/// Moves the minimized comments of a GitHub web page, which the browser expands like any other
/// `<details>`, to the document's hidden text. Documents from other sites are unchanged.
pub fn withhold_minimized_comments(context: &FetchContext, mut document: Document) -> Document {
    let host = document.url.host_str().unwrap_or_default().trim_end_matches('.');
    let site_url = context.profile.endpoints.get("github");
    let is_github = matches!(host, "github.com" | "www.github.com" | "gist.github.com")
        || site_url.is_some_and(|site_url| site_url.origin() == document.url.origin());
    if let (true, DocumentBody::Tree(tree)) = (is_github, &document.body) {
        let mut filtered = Tree::default();
        copy_children(tree, Tree::ROOT, &mut filtered, Tree::ROOT, &mut document.hidden_text);
        document.body = DocumentBody::Tree(filtered);
    }
    document
}

/// Copies the descendants of `source_id` under `target_id`. Of a minimized comment, only the
/// summary is copied.
fn copy_children(
    source: &Tree,
    source_id: NodeId,
    target: &mut Tree,
    target_id: NodeId,
    hidden_text: &mut Vec<HiddenText>,
) {
    let is_minimized = is_minimized_comment(source, source_id);
    let mut text = String::new();
    for &child_id in &source.nodes()[source_id].children {
        match &source.nodes()[child_id].kind {
            NodeKind::Element(element) if !is_minimized || element.tag == "summary" => {
                let copy_id = target.push_element(target_id, element.clone());
                copy_children(source, child_id, target, copy_id, hidden_text);
            }
            NodeKind::Text(content) if !is_minimized => {
                target.push_text(target_id, content.clone())
            }
            _ => append_text(source, child_id, &mut text),
        }
    }
    if !text.trim().is_empty() {
        hidden_text.push(HiddenText {
            text: text.trim().into(),
            reason: HIDDEN_REASON.into(),
            rect: None,
        });
    }
}

fn is_minimized_comment(tree: &Tree, id: NodeId) -> bool {
    let has_class = |id: NodeId| {
        let classes = tree.element(id).and_then(|element| element.attribute("class"));
        classes.is_some_and(|classes| {
            classes.split_ascii_whitespace().any(|name| name == MINIMIZED_CLASS)
        })
    };
    let node = &tree.nodes()[id];
    tree.element(id).is_some_and(|element| element.tag == "details")
        && node.children.iter().copied().chain(node.parent).chain([id]).any(has_class)
}

fn append_text(tree: &Tree, id: NodeId, output: &mut String) {
    let node = &tree.nodes()[id];
    match &node.kind {
        NodeKind::Text(text) => output.push_str(text),
        NodeKind::Element(element) => {
            node.children.iter().for_each(|&child_id| append_text(tree, child_id, output));
            if element.layout.is_none_or(|layout| layout.flow == DisplayType::Block) {
                output.push('\n');
            }
        }
    }
}
