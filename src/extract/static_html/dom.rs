//! Runs html5ever and xml5ever with limits, since their run time is quadratic in document depth.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::{Duration, Instant};

use dom_query::{Document, NodeId};
use html5ever::tokenizer::{
    BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer,
};
use html5ever::tree_builder::TreeBuilder;
use html5ever::{LocalName, TokenizerResult};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use xml5ever::tokenizer::XmlTokenizer;
use xml5ever::tree_builder::XmlTreeBuilder;

use crate::{Error, ErrorCode, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MarkupSyntax {
    Html,
    Xml,
}

/// Equals the maximum depth to which a browser nests elements.
const MAX_REPEATS: usize = 512;
const CHUNK_BYTES: usize = 4 << 10;

/// Bounds the work that no node limit predicts, such as a tag with a million attributes. A typical
/// document uses about 1% of the budget.
pub struct CpuDeadline {
    /// Measured in thread CPU time, so that system load does not cause rejections.
    cpu_time_limit: Duration,
    /// The earliest wall-clock time at which the deadline can expire. It is much cheaper to check.
    earliest_expiry: Cell<Instant>,
}

impl CpuDeadline {
    pub fn for_bytes(byte_count: usize) -> Self {
        Self::from_budget(Duration::from_secs(5) + Duration::from_micros(byte_count as u64))
    }

    fn from_budget(budget: Duration) -> Self {
        Self {
            cpu_time_limit: get_thread_cpu_time().unwrap_or_default() + budget,
            earliest_expiry: Cell::new(Instant::now() + budget),
        }
    }

    pub fn check(&self) -> Result<()> {
        if Instant::now() >= self.earliest_expiry.get() {
            let remaining = get_thread_cpu_time()
                .and_then(|cpu_time| self.cpu_time_limit.checked_sub(cpu_time));
            self.earliest_expiry
                .set(Instant::now() + remaining.ok_or_else(create_complexity_error)?);
        }
        Ok(())
    }
}

fn get_thread_cpu_time() -> Option<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_THREAD).ok()?;
    let micros = (usage.user_time() + usage.system_time()).num_microseconds();
    Some(Duration::from_micros(micros.try_into().ok()?))
}

pub fn create_complexity_error() -> Error {
    let message = "the HTML exceeds the CPU time or CSS complexity limit of the static parser; pass a smaller part of it";
    Error::new(ErrorCode::TooLarge, message)
}

pub fn parse_document(
    source: &str,
    syntax: MarkupSyntax,
    max_nodes: usize,
    deadline: &CpuDeadline,
) -> Result<Document> {
    let queue = BufferQueue::default();
    // `feed` parses what is in the queue.
    let feed_chunks = |document: &Document, feed: &dyn Fn()| {
        let mut rest = source;
        while !rest.is_empty() {
            let (chunk, remainder) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
            rest = remainder;
            queue.push_back(chunk.into());
            feed();
            document.errors.borrow_mut().clear();
            deadline.check()?;
            if document.tree.len() > max_nodes {
                let message = format!(
                    "the HTML has more than {max_nodes} nodes; pass a smaller part of it, or raise `limits.nodes`"
                );
                return Err(Error::new(ErrorCode::TooLarge, message));
            }
        }
        Ok(())
    };
    if syntax == MarkupSyntax::Xml {
        let builder = XmlTreeBuilder::new(Document::default(), Default::default());
        let tokenizer = XmlTokenizer::new(builder, Default::default());
        feed_chunks(&tokenizer.sink.sink, &|| {
            while !matches!(tokenizer.feed(&queue), TokenizerResult::Done) {}
        })?;
        tokenizer.end();
        return Ok(tokenizer.sink.sink);
    }
    let builder = TreeBuilder::new(Document::default(), Default::default());
    let sink = BoundedTokenSink { builder, max_nodes, repeat_filter: RefCell::default() };
    let tokenizer = Tokenizer::new(sink, Default::default());
    feed_chunks(&tokenizer.sink.builder.sink, &|| {
        while !matches!(tokenizer.feed(&queue), TokenizerResult::Done) {}
    })?;
    tokenizer.end();
    Ok(tokenizer.sink.builder.sink)
}

struct BoundedTokenSink {
    builder: TreeBuilder<NodeId, Document>,
    max_nodes: usize,
    repeat_filter: RefCell<RepeatFilter>,
}

/// Drops a wrapper that repeats the [`MAX_REPEATS`] around it, since it changes no style.
#[derive(Default)]
struct RepeatFilter {
    last_tag: Option<Tag>,
    repeat_count: usize,
    /// For each name, whether each of its open tags was dropped.
    open_tags: HashMap<LocalName, Vec<bool>>,
}

impl RepeatFilter {
    fn is_redundant(&mut self, tag: &Tag) -> bool {
        if matches!(&*tag.name, "br" | "img") {
            return false;
        }
        if tag.kind == TagKind::EndTag || !is_wrapper(&tag.name) {
            self.last_tag = None;
            let open_tags = self.open_tags.get_mut(&tag.name);
            return open_tags.and_then(Vec::pop).unwrap_or(false);
        }
        let is_repeat = self.last_tag.replace(tag.clone()).as_ref() == Some(tag);
        self.repeat_count = if is_repeat { self.repeat_count + 1 } else { 0 };
        let is_redundant = self.repeat_count >= MAX_REPEATS;
        self.open_tags.entry(tag.name.clone()).or_default().push(is_redundant);
        is_redundant
    }
}

impl TokenSink for BoundedTokenSink {
    type Handle = NodeId;

    fn process_token(&self, mut token: Token, line: u64) -> TokenSinkResult<NodeId> {
        match &mut token {
            _ if self.builder.sink.tree.len() > self.max_nodes => return TokenSinkResult::Continue,
            Token::ParseError(_) => return TokenSinkResult::Continue,
            Token::TagToken(tag) if self.repeat_filter.borrow_mut().is_redundant(tag) => {
                if !is_block_wrapper(&tag.name) {
                    return TokenSinkResult::Continue;
                }
                token = Token::CharacterTokens("\n".into());
            }
            _ => {}
        }
        self.builder.process_token(token, line)
    }

    fn end(&self) {
        self.builder.end();
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        self.builder.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

/// Whether `tag` only groups or styles its content. Such tags nest when they are left unclosed.
pub fn is_wrapper(tag: &str) -> bool {
    is_block_wrapper(tag)
        || matches!(tag, "b" | "big" | "em" | "font" | "i" | "small" | "span" | "strong" | "u")
}

pub fn is_block_wrapper(tag: &str) -> bool {
    matches!(tag, "article" | "blockquote" | "center" | "div" | "section")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deadline_counts_only_cpu_time() {
        let deadline = CpuDeadline::from_budget(Duration::from_millis(100));
        std::thread::sleep(Duration::from_millis(150));
        assert!(deadline.check().is_ok());
        while get_thread_cpu_time().unwrap() < deadline.cpu_time_limit + Duration::from_millis(50) {
        }
        assert!(deadline.check().is_err());
    }
}
