//! Walks a tree and writes its blocks as Markdown.

mod block_writer;
mod code;
mod escape;
mod formula;
mod html_math;
mod inline;
mod inline_buffer;
mod layout;
mod math;
mod options;
mod table;

pub use code::is_code_block;
pub use escape::{build_backtick_fence, escape_line};
pub use formula::is_formula;
pub use layout::shares_row;
pub use options::MarkdownOptions;
pub use table::is_data_table;

use super::tree_view::TreeView;
use crate::model::tree::{DisplayType, NodeId, Tree};
use block_writer::BlockWriter;
use inline_buffer::{InlineBuffer, InlineStyle, Separator};

const MAX_TITLE_CHARS: usize = 200;

pub fn write_markdown(view: TreeView, title: &str, options: MarkdownOptions) -> String {
    let mut title: Vec<char> =
        title.split_whitespace().collect::<Vec<_>>().join(" ").chars().collect();
    if title.len() > MAX_TITLE_CHARS {
        title.splice(MAX_TITLE_CHARS - 1.., ['…']);
    }
    let mut writer = MarkdownWriter {
        view,
        options,
        title: title.into_iter().collect(),
        block_writer: BlockWriter::default(),
        inline_buffer: InlineBuffer::default(),
        style: InlineStyle::default(),
        context: WriteContext::TopLevel,
        current_list: ListState::default(),
    };
    writer.write_children(Tree::ROOT);
    writer.end_paragraph();
    writer.write_title();
    writer.block_writer.finish()
}

/// Where the writer is. A heading, a table cell or a row of boxes is one line of Markdown, whatever
/// it contains.
#[derive(Clone, Copy, PartialEq)]
enum WriteContext {
    TopLevel,
    Row,
    Heading,
    TableCell,
}

#[derive(Clone, Copy, Default)]
struct ListState {
    id: NodeId,
    /// The next item's number and the increment, if the list is ordered.
    numbering: Option<(i32, i32)>,
}

struct MarkdownWriter<'a> {
    view: TreeView<'a>,
    options: MarkdownOptions,
    /// The page title, or empty once it has been written.
    title: String,
    block_writer: BlockWriter,
    inline_buffer: InlineBuffer,
    style: InlineStyle,
    context: WriteContext,
    current_list: ListState,
}

impl MarkdownWriter<'_> {
    fn write_children(&mut self, parent: NodeId) {
        let view = self.view;
        let children = view.children(parent);
        for (index, &id) in children.iter().enumerate() {
            if index > 0 && layout::are_separate_words(view, children[index - 1], id) {
                self.inline_buffer.push_separator(Separator::Space);
            }
            if self.context == WriteContext::TopLevel && layout::shares_row(view, children, index) {
                self.with_context(WriteContext::Row, |writer| writer.write_node(id));
            } else {
                self.write_node(id);
            }
        }
    }

    fn write_node(&mut self, id: NodeId) {
        let view = self.view;
        if view.tag(id).is_empty() {
            return self.write_text(id);
        }
        let is_top_level = self.context == WriteContext::TopLevel;
        if self.try_write_formula(id) || code::is_gutter(view, id) {
            return;
        }
        if let Some(level) = view.get_heading_level(id).filter(|_| is_top_level) {
            return self.write_heading(id, level);
        }
        match view.tag(id) {
            "br" => self.write_line_break(),
            _ if is_top_level && is_code_block(view, id) => {
                self.write_block(code::format_code_block(view, id))
            }
            _ if is_top_level && is_data_table(view, id) => self.write_table(id),
            "hr" if is_top_level => {
                self.end_paragraph();
                self.block_writer.queue_thematic_break();
            }
            "blockquote" if is_top_level => {
                self.end_paragraph();
                self.block_writer.open_quote();
                self.write_container_content(id);
            }
            "ul" | "ol" | "menu" if is_top_level => self.write_list(id),
            "li" if is_top_level => self.write_list_item(id),
            _ => self.write_flow_element(id),
        }
    }

    /// Writes an element that is only a block, an inline box or an inline style.
    fn write_flow_element(&mut self, id: NodeId) {
        let flow = layout::get_effective_flow(self.view, id);
        let write_boundary = |writer: &mut Self| match (flow, writer.context) {
            (DisplayType::Inline, _) => {}
            (DisplayType::InlineBox, _) => writer.inline_buffer.push_separator(Separator::BoxEdge),
            (DisplayType::Block, WriteContext::Row)
                if layout::is_price_fragment(writer.view, id) =>
            {
                writer.inline_buffer.push_separator(Separator::BoxEdge)
            }
            (DisplayType::Block, WriteContext::Row) => {
                writer.inline_buffer.push_separator(Separator::Space)
            }
            (DisplayType::Block, _) => writer.end_paragraph(),
        };
        write_boundary(self);
        self.write_styled_content(id);
        write_boundary(self);
    }

    fn with_context(&mut self, context: WriteContext, write: impl FnOnce(&mut Self)) {
        let outer_context = std::mem::replace(&mut self.context, context);
        write(self);
        self.context = outer_context;
    }

    /// Collects all content of the element `id` into a single inline buffer.
    fn collect_inline_content(&mut self, id: NodeId, context: WriteContext) -> InlineBuffer {
        self.with_context(context, |writer| writer.write_styled_content(id));
        std::mem::take(&mut self.inline_buffer)
    }

    fn write_heading(&mut self, id: NodeId, level: usize) {
        self.end_paragraph();
        // An unclosed heading tag can contain a whole article.
        if self.view.printing_chars(id).nth(400).is_some() {
            return self.write_flow_element(id);
        }
        let inline_buffer = self.collect_inline_content(id, WriteContext::Heading);
        if inline_buffer.is_empty() {
            return;
        }
        if !self.block_writer.is_nested()
            && title_matches_heading(&self.title, &inline_buffer.to_plain_text())
        {
            return self.write_title();
        }
        self.write_block(format_heading(level, inline_buffer));
    }

    fn write_list(&mut self, id: NodeId) {
        let view = self.view;
        let numbering = (view.tag(id) == "ol").then(|| {
            let is_reversed = view.attribute(id, "reversed").is_some();
            let (first_number, step) =
                if is_reversed { (view.child_elements(id).count() as i32, -1) } else { (1, 1) };
            (view.parse_integer_attribute(id, "start").unwrap_or(first_number), step)
        });
        self.end_paragraph();
        let outer_list = std::mem::replace(&mut self.current_list, ListState { id, numbering });
        // A list that is a direct child of another list renders as part of the preceding item.
        let is_directly_nested =
            view.parent(id).is_some_and(|parent| parent == outer_list.id && parent != Tree::ROOT);
        if is_directly_nested && self.block_writer.reopen_item(outer_list.id) {
            self.write_container_content(id);
        } else {
            self.write_children(id);
            self.end_paragraph();
        }
        self.current_list = outer_list;
    }

    fn write_list_item(&mut self, id: NodeId) {
        self.end_paragraph();
        let mut marker = "- ".to_owned();
        if let Some((next_number, step)) = &mut self.current_list.numbering {
            let number = self.view.parse_integer_attribute(id, "value").unwrap_or(*next_number);
            *next_number = number.saturating_add(*step);
            if (0..1_000_000_000).contains(&number) {
                marker = format!("{number}. ");
            }
        }
        self.block_writer.open_item(marker, self.current_list.id);
        self.write_container_content(id);
    }

    /// Writes the children of `id` into the container that was just opened, and closes it.
    fn write_container_content(&mut self, id: NodeId) {
        self.write_children(id);
        self.end_paragraph();
        self.block_writer.close_container();
    }

    fn write_line_break(&mut self) {
        if self.inline_buffer.ends_with_hard_break() {
            self.end_paragraph();
        }
        self.inline_buffer.push_separator(Separator::HardBreak);
    }

    fn end_paragraph(&mut self) {
        if self.context != WriteContext::TopLevel {
            return self.inline_buffer.push_separator(Separator::HardBreak);
        }
        let inline_buffer = std::mem::take(&mut self.inline_buffer);
        if !inline_buffer.is_empty() {
            self.write_block(inline_buffer.into_markdown("  \n", true));
        }
    }

    fn write_block(&mut self, block: String) {
        self.end_paragraph();
        if !block.is_empty() {
            self.write_title();
            self.block_writer.write_block(&block);
            // A link around a whole card is written once, not for each of its blocks.
            self.style.link_destination = None;
        }
    }

    fn write_title(&mut self) {
        let mut inline_buffer = InlineBuffer::default();
        inline_buffer.push_text(&std::mem::take(&mut self.title), &InlineStyle::default());
        if !inline_buffer.is_empty() {
            self.block_writer.write_title(&format_heading(1, inline_buffer));
        }
    }
}

fn format_heading(level: usize, inline_buffer: InlineBuffer) -> String {
    let mut text = inline_buffer.into_markdown(" ", false);
    let without_trailing_hashes = text.trim_end_matches('#');
    if without_trailing_hashes.len() < text.len()
        && (without_trailing_hashes.is_empty() || without_trailing_hashes.ends_with(' '))
    {
        text.insert(without_trailing_hashes.len(), '\\');
    }
    format!("{} {text}", "#".repeat(level))
}

/// Whether `title` equals `heading`, optionally with a separator and a site name on either side.
fn title_matches_heading(title: &str, heading: &str) -> bool {
    let separators = ['|', '-', '–', '—', '·', '•', '_', '»', '｜', ':'];
    title == heading
        || title.strip_prefix(heading).is_some_and(|rest| rest.trim_start().starts_with(separators))
        || title.strip_suffix(heading).is_some_and(|rest| rest.trim_end().ends_with(separators))
}
