//! Writes finished blocks, prefixed with the markers of the open list items and block quotes.

/// Deeper lists and quotes are not indented further, which bounds the prefix of each line.
const MAX_INDENT_DEPTH: usize = 12;
/// Past this output size only the outermost container indents, since prefixes can multiply it.
const MAX_INDENTED_BYTES: usize = 32 << 20;

enum ContainerBlock {
    Quote,
    ListItem { marker: String, list_id: usize },
}

#[derive(Default)]
pub struct BlockWriter {
    output: String,
    open_containers: Vec<ContainerBlock>,
    /// How many open containers have received a block. A container without one writes nothing.
    started_count: usize,
    /// The list ID of each container around the previous block, by depth.
    previous_list_ids: Vec<Option<usize>>,
    last_closed: Option<ContainerBlock>,
    has_pending_break: bool,
}

impl BlockWriter {
    fn is_empty(&self) -> bool {
        self.output.is_empty()
    }

    pub fn is_nested(&self) -> bool {
        !self.open_containers.is_empty()
    }

    pub fn is_at_item_start(&self) -> bool {
        self.started_count < self.open_containers.len()
            && matches!(self.open_containers.last(), Some(ContainerBlock::ListItem { .. }))
    }

    pub fn open_quote(&mut self) {
        self.open_containers.push(ContainerBlock::Quote);
    }

    /// `list_id` distinguishes adjacent lists.
    pub fn open_item(&mut self, marker: String, list_id: usize) {
        self.open_containers.push(ContainerBlock::ListItem { marker, list_id });
    }

    /// Reopens the item that was just closed, if it belongs to `list_id` and has content.
    pub fn reopen_item(&mut self, list_id: usize) -> bool {
        let has_content =
            self.previous_list_ids.get(self.open_containers.len()) == Some(&Some(list_id));
        let Some(item) = self.last_closed.take().filter(|_| has_content) else { return false };
        self.open_containers.push(item);
        self.started_count = self.open_containers.len();
        true
    }

    pub fn close_container(&mut self) {
        self.last_closed = self.open_containers.pop();
        self.started_count = self.started_count.min(self.open_containers.len());
    }

    /// Queues a thematic break, which is written only between two blocks.
    pub fn queue_thematic_break(&mut self) {
        self.has_pending_break = !self.is_empty() && !self.is_nested();
    }

    /// Writes `heading` as the first block, outside any open container.
    pub fn write_title(&mut self, heading: &str) {
        self.write_line(heading, 0);
    }

    pub fn write_block(&mut self, block: &str) {
        if std::mem::take(&mut self.has_pending_break) {
            self.output.push_str("\n---\n");
        }
        if !self.is_empty() && !self.continues_list() {
            self.write_line("", self.started_count);
        }
        for line in block.split('\n') {
            self.write_line(line, self.open_containers.len());
            self.started_count = self.open_containers.len();
        }
        self.previous_list_ids.clear();
        self.previous_list_ids.extend(self.open_containers.iter().map(
            |container| match container {
                ContainerBlock::ListItem { list_id, .. } => Some(*list_id),
                ContainerBlock::Quote => None,
            },
        ));
    }

    /// Whether the next block starts a list item that needs no blank line before it.
    fn continues_list(&self) -> bool {
        let Some(ContainerBlock::ListItem { marker, list_id }) =
            self.open_containers.get(self.started_count)
        else {
            return false;
        };
        let is_in_item = matches!(
            self.open_containers[..self.started_count].last(),
            Some(ContainerBlock::ListItem { .. })
        );
        self.previous_list_ids.get(self.started_count) == Some(&Some(*list_id))
            || is_in_item && matches!(marker.as_str(), "- " | "1. ")
    }

    fn write_line(&mut self, line: &str, depth: usize) {
        let max_depth = if self.output.len() < MAX_INDENTED_BYTES { MAX_INDENT_DEPTH } else { 1 };
        for (level, container) in self.open_containers[..depth].iter().enumerate().take(max_depth) {
            let needs_marker =
                level >= self.started_count || level + 1 == max_depth && depth > self.started_count;
            match container {
                ContainerBlock::Quote => self.output.push_str("> "),
                ContainerBlock::ListItem { marker, .. } if needs_marker => {
                    self.output.push_str(marker)
                }
                ContainerBlock::ListItem { marker, .. } => {
                    self.output.extend(marker.chars().map(|_| ' '))
                }
            }
        }
        if line.is_empty() {
            self.output.truncate(self.output.trim_end_matches(' ').len());
        }
        self.output.extend([line, "\n"]);
    }

    pub fn finish(self) -> String {
        self.output
    }
}
