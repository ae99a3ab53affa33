//! Merges one or more snapshots of a page, and builds the visible tree from them.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::content_items::{ContentItem, ItemContent, hash_text};
use super::text_run::is_painted_char;
use super::{AnalyzedSnapshot, non_rendered_text};
use crate::model::tree::{DisplayType, HiddenText, Tree};

#[derive(Default)]
pub struct VisibilityAccumulator {
    items: Vec<ContentItem>,
    children: Vec<Vec<usize>>,
    /// Item indices by backend node ID and, for text, fingerprint. Filled for the second snapshot.
    index_by_key: HashMap<(i64, u64), usize>,
    indexed_count: usize,
    title: String,
    non_rendered: Vec<HiddenText>,
}

pub struct VisibleContent {
    pub title: String,
    pub tree: Tree,
    pub hidden: Vec<HiddenText>,
    pub non_rendered: Vec<HiddenText>,
    /// Whether any text is visible.
    pub has_text: bool,
    /// Whether the selector matched anything.
    pub has_selector_match: bool,
}

/// How much visible content an item has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ContentLevel {
    Empty,
    Whitespace,
    Visible,
}

impl ContentItem {
    fn key(&self) -> (i64, u64) {
        (
            self.backend_node_id,
            if matches!(self.content, ItemContent::Text { .. }) { self.fingerprint } else { 0 },
        )
    }

    fn count_visible_chars(&self) -> usize {
        match &self.content {
            ItemContent::Text { visible, .. } => {
                visible.chars().filter(|&c| is_painted_char(c)).count()
            }
            ItemContent::Element { .. } => 0,
        }
    }
}

impl VisibilityAccumulator {
    /// Whether all of `text` in the given node was visible in an earlier snapshot.
    pub(super) fn is_fully_visible(&self, backend_node_id: i64, text: &str) -> bool {
        let content = self
            .index_by_key
            .get(&(backend_node_id, hash_text(text)))
            .map(|&index| &self.items[index].content);
        matches!(content, Some(ItemContent::Text { hidden, .. }) if hidden.is_empty())
    }

    pub fn has_hidden_text(&self) -> bool {
        self.items.iter().any(
            |item| matches!(&item.content, ItemContent::Text { hidden, .. } if !hidden.is_empty()),
        )
    }

    /// Call this before `collect_pixel_queries` on every snapshot but the first.
    pub fn update_index(&mut self) {
        let new_items = self.items.iter().enumerate().skip(self.indexed_count);
        self.index_by_key.extend(new_items.map(|(index, item)| (item.key(), index)));
        self.indexed_count = self.items.len();
    }

    /// Merges `snapshot`, and returns whether it has new visible text.
    /// `keeps_replaced_blocks` keeps a block's earlier text, as for a panel that tabs share.
    pub fn add_snapshot(
        &mut self,
        snapshot: &AnalyzedSnapshot,
        keeps_replaced_blocks: bool,
    ) -> bool {
        let items = snapshot.collect_items();
        let mut children = vec![Vec::new(); items.len()];
        items
            .iter()
            .enumerate()
            .skip(1)
            .for_each(|(index, item)| children[item.parent].push(index));
        self.non_rendered.extend(non_rendered_text::collect_non_rendered_text(&snapshot.dom));
        if self.items.is_empty() {
            (self.items, self.children, self.title) = (items, children, snapshot.dom.title.clone());
            return true;
        }
        let mut unique_hashes = HashSet::new();
        self.non_rendered.retain(|entry| unique_hashes.insert(hash_text(&entry.text)));
        self.update_index();

        let snapshot_keys: HashSet<_> = items.iter().map(ContentItem::key).collect();
        let mut items: Vec<_> = items.into_iter().map(Some).collect();
        let (mut has_new_text, mut stack) = (false, vec![(0, 0, false)]);
        while let Some((source_index, target_index, in_virtual_list)) = stack.pop() {
            let in_virtual_list = in_virtual_list
                || matches!(self.items[target_index].content, ItemContent::Element { flags, .. } if flags.is_virtual_list);
            // Match by fingerprint: a page may recreate a node, and only its text identifies a
            // recycled row.
            let mut by_fingerprint: HashMap<u64, Vec<usize>> = HashMap::new();
            for &old in self.children[target_index]
                .iter()
                .rev()
                .filter(|&&old| in_virtual_list || !snapshot_keys.contains(&self.items[old].key()))
            {
                by_fingerprint.entry(self.items[old].fingerprint).or_default().push(old);
            }
            let (mut insert_before, mut new_children) = (HashMap::new(), Vec::new());
            let (first_new_index, mut current) = (self.items.len(), HashSet::new());
            for &child in &children[source_index] {
                let Some(item) = items[child].take() else { continue };
                let same_node =
                    self.index_by_key.get(&item.key()).copied().filter(|_| !in_virtual_list);
                let index =
                    match same_node.or_else(|| by_fingerprint.get_mut(&item.fingerprint)?.pop()) {
                        Some(index) => {
                            has_new_text |= self.update_item(index, item);
                            if self.items[index].parent == target_index && !in_virtual_list {
                                insert_before
                                    .entry(index)
                                    .or_insert_with(Vec::new)
                                    .append(&mut new_children);
                            }
                            index
                        }
                        None => {
                            has_new_text |= item.count_visible_chars() > 0;
                            new_children.push(self.items.len());
                            self.items.push(ContentItem { parent: target_index, ..item });
                            self.children.push(Vec::new());
                            self.items.len() - 1
                        }
                    };
                current.insert(index);
                stack.push((child, index, in_virtual_list));
            }
            if !in_virtual_list
                && (first_new_index..self.items.len()).any(|new| self.is_inline_content(new))
            {
                self.supersede_inline_content(target_index, &current, keeps_replaced_blocks);
            }
            let old = mem::take(&mut self.children[target_index]).into_iter();
            let merged = old.flat_map(|old| {
                insert_before.remove(&old).unwrap_or_default().into_iter().chain([old])
            });
            self.children[target_index] = merged.chain(new_children).collect();
        }
        has_new_text
    }

    fn is_inline_content(&self, index: usize) -> bool {
        match &self.items[index].content {
            ItemContent::Text { .. } => self.items[index].count_visible_chars() > 0,
            ItemContent::Element { flags, element } => !flags.is_block && element.layout.is_some(),
        }
    }

    /// Handles the inline children of `parent` that new ones have replaced; `current` holds those
    /// that remain. Within a line only the last value is kept, or "10" and "12" would read "1012".
    fn supersede_inline_content(
        &mut self,
        parent: usize,
        current: &HashSet<usize>,
        keeps_blocks: bool,
    ) {
        let inline = self.children[parent].iter().filter(|&&child| self.is_inline_content(child));
        let (remaining, mut replaced): (Vec<usize>, Vec<usize>) =
            inline.partition(|child| current.contains(child));
        let is_whole_block = remaining.is_empty()
            && matches!(self.items[parent].content, ItemContent::Element { flags, .. } if flags.is_block);
        if is_whole_block && keeps_blocks {
            if let Some(ItemContent::Text { visible, .. }) =
                replaced.last().map(|&last| &mut self.items[last].content)
            {
                visible.push(' ');
            }
            return;
        }
        while let Some(index) = replaced.pop() {
            replaced.extend(&self.children[index]);
            if let ItemContent::Text { visible, .. } = &mut self.items[index].content {
                visible.clear();
            }
        }
    }

    /// Keeps the version with more visible text, and returns whether `item` has more.
    fn update_item(&mut self, index: usize, item: ContentItem) -> bool {
        let ordering = item.count_visible_chars().cmp(&self.items[index].count_visible_chars());
        self.index_by_key.insert(item.key(), index);
        match (&mut self.items[index].content, item.content) {
            (
                ItemContent::Element { element, flags },
                ItemContent::Element { element: replacement, flags: new_flags },
            ) => {
                if replacement.layout.is_some_and(|layout| layout.rect.area() > 0.0) {
                    (*element, flags.is_block) = (replacement, new_flags.is_block);
                }
                flags.is_visible_without_text |= new_flags.is_visible_without_text;
                flags.is_selected |= new_flags.is_selected;
                flags.is_virtual_list |= new_flags.is_virtual_list;
            }
            (old, replacement) if ordering.is_ge() => *old = replacement,
            _ => {}
        }
        ordering.is_gt()
    }

    /// Builds the result. With `has_selector`, the tree contains only the selector's matches, and
    /// hidden text outside them is only scanned.
    pub fn finish(mut self, has_selector: bool) -> VisibleContent {
        let mut is_included = vec![!has_selector; self.items.len()];
        for (index, item) in self.items.iter().enumerate() {
            is_included[index] |= is_included[item.parent]
                || matches!(item.content, ItemContent::Element { flags, .. } if flags.is_selected);
        }
        let levels = self.compute_content_levels(&is_included);
        let has_text = self.items.iter().any(
            |item| matches!(&item.content, ItemContent::Text { visible, .. } if visible.contains(is_painted_char)),
        );
        let (title, non_rendered) = (mem::take(&mut self.title), mem::take(&mut self.non_rendered));
        let mut result = VisibleContent {
            title,
            tree: Tree::default(),
            hidden: Vec::new(),
            non_rendered,
            has_text,
            has_selector_match: is_included.contains(&true),
        };

        // The separator before the next hidden text, or `None` if visible text intervenes.
        let mut separator = None;
        let mut stack: Vec<_> = self
            .children
            .first()
            .into_iter()
            .flatten()
            .rev()
            .map(|&index| (index, Some(Tree::ROOT)))
            .collect();
        while let Some((index, parent)) = stack.pop() {
            let parent = parent.filter(|_| levels[index] > ContentLevel::Empty);
            match &mut self.items[index].content {
                ItemContent::Element { element, flags } => {
                    separator =
                        separator.map(|separator| if flags.is_block { "\n" } else { separator });
                    let node =
                        parent.map(|parent| result.tree.push_element(parent, mem::take(element)));
                    stack.extend(self.children[index].iter().rev().map(|&child| (child, node)));
                }
                ItemContent::Text { visible, hidden } => {
                    let list = if is_included[index] {
                        &mut result.hidden
                    } else {
                        &mut result.non_rendered
                    };
                    separator =
                        separator.filter(|_| !visible.contains(is_painted_char)).map(|separator| {
                            if separator.is_empty() && hidden.is_empty() { " " } else { separator }
                        });
                    for run in hidden.drain(..) {
                        let is_near = |last: &HiddenText| {
                            last.rect.zip(run.rect).is_none_or(|(a, b)| {
                                a.inflate(40.0).intersection(&b.inflate(1.0)).area() > 0.0
                            })
                        };
                        match list
                            .last_mut()
                            .filter(|last| last.reason == run.reason && is_near(last))
                            .zip(separator.take())
                        {
                            Some((last, separator)) => last.append(separator, &run),
                            None => list.push(run),
                        }
                        separator = (!visible.contains(is_painted_char)).then_some("");
                    }
                    parent
                        .into_iter()
                        .for_each(|parent| result.tree.push_text(parent, mem::take(visible)));
                }
            }
        }
        result.hidden.retain(|run| run.text.contains(is_painted_char));
        result
    }

    fn compute_content_levels(&self, is_included: &[bool]) -> Vec<ContentLevel> {
        let mut levels = vec![ContentLevel::Empty; self.items.len()];
        for (index, item) in self.items.iter().enumerate().rev() {
            let (level, propagates) = match &item.content {
                _ if !is_included[index] && levels[index] < ContentLevel::Visible => {
                    (ContentLevel::Empty, true)
                }
                ItemContent::Text { visible, .. } if visible.is_empty() => {
                    (ContentLevel::Empty, true)
                }
                ItemContent::Text { visible, .. } if visible.trim().is_empty() => {
                    (ContentLevel::Whitespace, true)
                }
                ItemContent::Text { .. } => (ContentLevel::Visible, true),
                ItemContent::Element { flags, .. }
                    if flags.is_visible_without_text || levels[index] == ContentLevel::Visible =>
                {
                    (ContentLevel::Visible, true)
                }
                ItemContent::Element { element, flags } => match element.layout {
                    Some(_) if element.is_table_slot() => (ContentLevel::Whitespace, false),
                    Some(_) if element.tag == "br" => (ContentLevel::Whitespace, true),
                    // Keep an empty line of code, but not a box that was taken out of its line.
                    Some(layout)
                        if layout.preformatted
                            && layout.flow == DisplayType::Block
                            && layout.rect.height > 4.0 =>
                    {
                        (levels[index], true)
                    }
                    Some(_) if flags.breaks_line => (ContentLevel::Whitespace, false),
                    Some(layout) if layout.flow == DisplayType::Block => {
                        (ContentLevel::Empty, true)
                    }
                    _ => (levels[index], true),
                },
            };
            levels[index] = level;
            if propagates && index > 0 {
                levels[item.parent] = levels[item.parent].max(level);
            }
        }
        levels
    }
}
