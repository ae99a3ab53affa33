//! Runs dom_smoothie, a port of Mozilla's Readability, to identify the article's text. Only its
//! node selection is used, never its output, so it cannot add text to a result.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use dom_query::{Document, NodeRef};
use dom_smoothie::{Config, ParsePolicy, Readability};

use crate::extract::tree_view::TreeView;
use crate::model::tree::{DisplayType, NodeId, Tree};

/// Limits the product of size and depth, to which dom_smoothie's run time is proportional.
const MAX_WORK: usize = 600_000;
/// Only this many siblings with equal tag and class are copied; the rest get their majority result.
const MAX_SAMPLED_SIBLINGS: usize = 40;
/// The ID of the element in which dom_smoothie puts the article.
const ARTICLE_ID: &str = "readability-page-1";

/// Returns, for each node, whether it is article text, or `None` if the page exceeds `MAX_WORK` or
/// Readability fails.
pub fn find_article_nodes(view: TreeView) -> Option<Vec<bool>> {
    let document = Document::from("");
    let mut copier = DomCopier {
        view,
        source_ids: HashMap::new(),
        sampled_groups: Vec::new(),
        work_estimate: 0,
    };
    copier.copy_children(Tree::ROOT, &document.body()?, 1)?;
    let config = Config { disable_json_ld: true, keep_classes: true, ..Config::default() };
    let mut readability = Readability::with_document(document, None, Some(config)).ok()?;
    let parse = AssertUnwindSafe(|| readability.parse_with_policy(ParsePolicy::Strict));
    catch_unwind(parse).ok()?.ok()?;
    let article = readability.doc.select_single(&format!("#{ARTICLE_ID}"));
    let mut in_article = vec![false; view.tree.nodes().len()];
    for node in article.nodes().first()?.descendants_it() {
        if let Some(&source_id) = copier.source_ids.get(&node.id) {
            in_article[source_id] = true;
        }
    }
    for similar_siblings in &copier.sampled_groups {
        let (sample, rest) = similar_siblings.split_at(MAX_SAMPLED_SIBLINGS);
        let get_vote =
            |id: NodeId| view.text(id).trim().len() as isize * if in_article[id] { 1 } else { -1 };
        let is_in_article =
            sample.iter().flat_map(|&id| view.descendants(id)).map(get_vote).sum::<isize>() > 0;
        rest.iter()
            .flat_map(|&id| view.descendants(id))
            .for_each(|id| in_article[id] = is_in_article);
    }
    Some(in_article)
}

struct DomCopier<'a> {
    view: TreeView<'a>,
    source_ids: HashMap<dom_query::NodeId, NodeId>,
    /// The sibling groups larger than [`MAX_SAMPLED_SIBLINGS`], in post-order.
    sampled_groups: Vec<Vec<NodeId>>,
    work_estimate: usize,
}

impl DomCopier<'_> {
    fn copy_children(
        &mut self,
        source_parent: NodeId,
        target_parent: &NodeRef,
        depth: usize,
    ) -> Option<()> {
        let view = self.view;
        let (children, mut sibling_groups) =
            (view.children(source_parent), HashMap::<_, Vec<NodeId>>::new());
        for &id in children {
            let (tag, text) = (view.tag(id), view.text(id));
            if children.len() > MAX_SAMPLED_SIBLINGS && view.get_flow(id) == DisplayType::Block {
                let similar_siblings =
                    sibling_groups.entry((tag, view.attribute(id, "class"))).or_default();
                similar_siblings.push(id);
                if similar_siblings.len() > MAX_SAMPLED_SIBLINGS {
                    continue;
                }
            }
            self.work_estimate += depth * (1 + text.len() / 200);
            if self.work_estimate > MAX_WORK {
                return None;
            }
            if !text.trim().is_empty() {
                let copy = target_parent.tree.new_text(text);
                self.source_ids.insert(copy.id, id);
                target_parent.append_child(&copy);
            } else if view.get_flow(id) == DisplayType::Block
                || matches!(tag, "a" | "img" | "br" | "input" | "button")
            {
                let copy = self.copy_element(id, target_parent);
                self.copy_children(id, &copy, depth + 1)?;
            } else {
                // Other inline elements do not affect dom_smoothie, and would double its run time.
                self.copy_children(id, target_parent, depth)?;
            }
        }
        self.sampled_groups.extend(
            sibling_groups
                .into_values()
                .filter(|similar_siblings| similar_siblings.len() > MAX_SAMPLED_SIBLINGS),
        );
        Some(())
    }

    fn copy_element<'t>(&self, id: NodeId, parent: &NodeRef<'t>) -> NodeRef<'t> {
        let copy = parent.tree.new_element(match self.view.tag(id) {
            "iframe" | "frame" | "body" | "html" => "div",
            "form" if self.view.printing_chars(id).nth(2000).is_some() => "div",
            tag => tag,
        });
        for name in ["class", "id", "role"] {
            if let Some(value) = self.view.attribute(id, name).filter(|&value| value != ARTICLE_ID)
            {
                copy.set_attr(name, &value[..value.floor_char_boundary(200)]);
            }
        }
        if copy.has_name("img") {
            copy.set_attr("src", "image.png");
        }
        parent.append_child(&copy);
        copy
    }
}
