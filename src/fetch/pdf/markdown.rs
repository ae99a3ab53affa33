//! Renders pages as Markdown. Headings and hyphenation are decided here, from the whole document.

use std::collections::HashSet;

use url::Url;

use crate::document::pdf::SOFT_HYPHEN;
use crate::document::pdf::protocol::{LinkedText, Paragraph, ParsedPage, PdfBlock};
use crate::extract::{self, ContentScope, MarkdownOptions};
use crate::model::tree::{Element, NodeId, Tree};

/// The minimum ratio of a heading's font size, or its weight, to that of the body text.
const MIN_HEADING_SIZE_RATIO: f32 = 1.14;
const MIN_HEADING_WEIGHT_RATIO: f32 = 1.28;

/// Returns the Markdown and its links. Text cannot forge a page marker, since `<!` is escaped.
pub fn render_pages(
    pages: &[ParsedPage],
    include_page_markers: bool,
    options: MarkdownOptions,
) -> (String, Vec<Url>) {
    let style = DocumentStyle::from_pages(pages);
    let (mut parts, mut links) = (Vec::new(), Vec::new());
    for page in pages {
        let tree = style.build_tree(page);
        parts.extend(include_page_markers.then(|| format!("<!-- page {} -->", page.number)));
        parts.push(
            extract::render_markdown(&tree, ContentScope::Full, "", options).trim_end().to_owned(),
        );
        links.extend(extract::collect_links(&tree));
    }
    parts.retain(|part| !part.is_empty());
    (parts.join("\n\n"), links)
}

struct DocumentStyle {
    body_size: f32,
    body_weight: f32,
    /// The sizes of headings, largest first.
    heading_sizes: Vec<f32>,
    /// All words of the document, in lower case.
    vocabulary: HashSet<String>,
}

fn is_word_part(c: char) -> bool {
    c.is_alphabetic() || c == '-' || c == SOFT_HYPHEN
}

impl DocumentStyle {
    fn from_pages(pages: &[ParsedPage]) -> Self {
        let blocks = pages.iter().flat_map(|page| &page.blocks);
        let paragraphs: Vec<&Paragraph> = blocks
            .filter_map(|block| {
                if let PdfBlock::Paragraph(paragraph) = block { Some(paragraph) } else { None }
            })
            .collect();
        let weighted_median = |measure: fn(&Paragraph) -> f32| {
            let mut values: Vec<_> =
                paragraphs.iter().map(|p| (measure(p), p.text.chars().count())).collect();
            values.retain(|(value, _)| *value > 0.0);
            values.sort_by(|a, b| a.0.total_cmp(&b.0));
            let mut remaining = values.iter().map(|(_, length)| length).sum::<usize>() / 2;
            let median_entry = values.iter().find(|(_, length)| {
                remaining.checked_sub(*length).map(|difference| remaining = difference).is_none()
            });
            median_entry.map_or(f32::MAX, |(value, _)| *value)
        };
        let mut vocabulary = HashSet::new();
        for (span, _) in paragraphs.iter().flat_map(|paragraph| &paragraph.text.0) {
            vocabulary.extend(span.to_lowercase().split(|c| !is_word_part(c)).map(String::from));
        }
        let (body_size, body_weight) = (weighted_median(|p| p.size), weighted_median(|p| p.weight));
        let mut style = Self { body_size, body_weight, heading_sizes: Vec::new(), vocabulary };
        style.heading_sizes =
            paragraphs.iter().filter(|p| style.is_heading(p)).map(|p| p.size).collect();
        style.heading_sizes.sort_by(|a, b| b.total_cmp(a));
        style.heading_sizes.dedup_by(|next, last| *next > *last * 0.93);
        style
    }

    fn is_heading(&self, paragraph: &Paragraph) -> bool {
        let (length, size_ratio) =
            (paragraph.text.chars().count(), paragraph.size / self.body_size);
        let letter_count = paragraph.text.chars().filter(|c| c.is_alphabetic()).count();
        let is_sentence = paragraph.text.chars().next_back().is_some_and(|c| ".,;。，".contains(c));
        let is_large = size_ratio > MIN_HEADING_SIZE_RATIO
            && paragraph.line_count <= 3
            && length < 160
            && !(is_sentence && length > 60);
        let is_bold = size_ratio > 0.95
            && paragraph.weight > MIN_HEADING_WEIGHT_RATIO * self.body_weight
            && paragraph.line_count <= 2
            && length < 100
            && !is_sentence;
        (is_large || is_bold)
            && paragraph.bullet_x.is_none()
            && letter_count >= 2
            && letter_count * 5 >= length * 2
    }

    /// Removes end-of-line hyphens from `text`. A hyphen stays if the document elsewhere spells the
    /// word with it, or contains both halves as words and never the whole.
    fn dehyphenate(&self, text: &str) -> String {
        let mut parts = text.split(SOFT_HYPHEN);
        let mut output = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let word = |text: Option<&str>| {
                text.unwrap_or_default().chars().take(40).collect::<String>().to_lowercase()
            };
            let before = word(output.rsplit(|c: char| !c.is_alphabetic()).next());
            let after = word(part.split(|c: char| !c.is_alphabetic()).next());
            let is_known = |word: &str| self.vocabulary.contains(word);
            let has_both_halves =
                [&before, &after].iter().all(|half| half.len() > 3 && is_known(half));
            if !is_known(&format!("{before}{after}"))
                && (has_both_halves || is_known(&format!("{before}-{after}")))
            {
                output.push('-');
            }
            output.push_str(part);
        }
        output
    }

    fn build_tree(&self, page: &ParsedPage) -> Tree {
        let mut tree = Tree::default();
        // For each open list: the x coordinate of its bullets, its node, and its last item.
        let mut lists: Vec<(f32, NodeId, NodeId)> = Vec::new();
        for block in &page.blocks {
            match block {
                PdfBlock::Paragraph(Paragraph { bullet_x: Some(x), text, .. }) => {
                    lists.retain(|(left, ..)| (-2.0..60.0).contains(&(x - left)));
                    let list = match lists.last().copied() {
                        Some((left, list, _)) if x - left < 4.0 => {
                            lists.pop();
                            list
                        }
                        outer => add_element(
                            &mut tree,
                            outer.map_or(Tree::ROOT, |(.., item)| item),
                            "ul",
                        ),
                    };
                    lists.push((*x, list, self.add_text_element(&mut tree, list, "li", text)));
                    continue;
                }
                PdfBlock::Paragraph(paragraph) => {
                    let level = self
                        .heading_sizes
                        .iter()
                        .filter(|&&size| size * 0.93 >= paragraph.size)
                        .count();
                    let tag = if self.is_heading(paragraph) {
                        format!("h{}", level.min(5) + 1)
                    } else {
                        "p".into()
                    };
                    self.add_text_element(&mut tree, Tree::ROOT, &tag, &paragraph.text);
                }
                PdfBlock::Code(code) => {
                    let code_element = add_element(&mut tree, Tree::ROOT, "pre");
                    tree.push_text(code_element, code.clone());
                }
                PdfBlock::Table(rows) => {
                    let table = add_element(&mut tree, Tree::ROOT, "table");
                    for (index, cells) in rows.iter().enumerate() {
                        let row = add_element(&mut tree, table, "tr");
                        for cell in cells {
                            self.add_text_element(
                                &mut tree,
                                row,
                                if index == 0 { "th" } else { "td" },
                                cell,
                            );
                        }
                    }
                }
            }
            lists.clear();
        }
        tree
    }

    fn add_text_element(
        &self,
        tree: &mut Tree,
        parent: NodeId,
        tag: &str,
        text: &LinkedText,
    ) -> NodeId {
        let element = add_element(tree, parent, tag);
        for (span, link) in &text.0 {
            let link = link.clone().map(|url| Element {
                tag: "a".into(),
                attributes: vec![("href".into(), url)],
                layout: None,
            });
            let parent = link.map_or(element, |link| tree.push_element(element, link));
            tree.push_text(parent, self.dehyphenate(span));
        }
        element
    }
}

fn add_element(tree: &mut Tree, parent: NodeId, tag: &str) -> NodeId {
    tree.push_element(parent, Element { tag: tag.into(), ..Element::default() })
}
