//! Writes text nodes and inline elements.

use super::inline_buffer::{InlineStyle, Separator};
use super::{MarkdownWriter, WriteContext, escape, formula};
use crate::model::tree::NodeId;

impl MarkdownWriter<'_> {
    pub(super) fn write_text(&mut self, id: NodeId) {
        let text = self.view.text(id);
        let layout = self.view.parent(id).and_then(|parent| self.view.layout(parent));
        if !layout.is_some_and(|layout| layout.preformatted) {
            return self.inline_buffer.push_text(text, &self.style);
        }
        for (index, line) in text.split('\n').enumerate() {
            if index > 0 {
                self.write_line_break();
            }
            self.inline_buffer.push_text(line, &self.style);
        }
    }

    /// Writes the children of `id` in the inline style that its tag implies.
    pub(super) fn write_styled_content(&mut self, id: NodeId) {
        let view = self.view;
        let get_style_flag: fn(&mut InlineStyle) -> &mut bool = match view.tag(id) {
            "b" | "strong" if self.context != WriteContext::Heading => |style| &mut style.is_bold,
            "i" | "em" => |style| &mut style.is_italic,
            "del" | "s" | "strike" => |style| &mut style.is_strikethrough,
            "code" | "kbd" | "samp" | "tt" | "pre" => |style| &mut style.is_code,
            "" => return self.write_text(id),
            "a" => return self.write_link(id),
            "img" => return self.write_image(id),
            "input" if view.attribute(id, "type") == Some("checkbox") => {
                return self.write_checkbox(id);
            }
            "sup" | "sub" if !self.style.is_code => return self.write_sub_or_superscript(id),
            "rt" => return self.write_enclosed(id, "(", ")"),
            "rp" => return,
            "q" if !view.printing_chars(id).next().is_some_and(|c| "\"'“‘«„「".contains(c)) =>
            {
                return self.write_enclosed(id, "“", "”");
            }
            _ => return self.write_children(id),
        };
        let previous_value = std::mem::replace(get_style_flag(&mut self.style), true);
        self.write_children(id);
        *get_style_flag(&mut self.style) = previous_value;
    }

    fn write_link(&mut self, id: NodeId) {
        let view = self.view;
        let mut printing_chars = view.printing_chars(id);
        let is_anchor = view.attribute(id, "href").is_none_or(|href| href.contains('#'));
        let is_permalink_symbol = printing_chars.next().is_some_and(|c| "#¶§🔗".contains(c))
            && printing_chars.next().is_none();
        if is_anchor && is_permalink_symbol {
            return;
        }
        let is_included =
            self.options.include_links && !(is_anchor && self.context == WriteContext::Heading);
        let Some(url) = is_included.then(|| view.get_link_url(id)).flatten() else {
            return self.write_children(id);
        };
        self.style.link_destination = Some(escape::escape_link_destination(&url).into());
        self.write_children(id);
        self.style.link_destination = None;
    }

    fn write_image(&mut self, id: NodeId) {
        let is_included = self.options.include_images && self.view.is_selected(id);
        if let Some(url) = is_included.then(|| self.view.get_image_url(id)).flatten() {
            self.write_verbatim(&format!("![]({})", escape::escape_link_destination(&url)));
        }
    }

    fn write_checkbox(&mut self, id: NodeId) {
        let starts_item = self.inline_buffer.is_empty() && self.block_writer.is_at_item_start();
        if self.view.is_selected(id) && (starts_item || self.context == WriteContext::TableCell) {
            self.write_verbatim(if self.view.attribute(id, "checked").is_some() {
                "[x]"
            } else {
                "[ ]"
            });
            self.inline_buffer.push_separator(Separator::Space);
        }
    }

    /// Marks a superscript or subscript where plain text would change the meaning, as in 10^6.
    fn write_sub_or_superscript(&mut self, id: NodeId) {
        let view = self.view;
        let text: String = view.printing_chars(id).take(40).collect();
        let base_char =
            self.inline_buffer.get_adjacent_char().filter(|&c| c.is_alphanumeric() || c == ')');
        let is_number = text.chars().all(|c| c.is_ascii_digit());
        let is_superscript = view.tag(id) == "sup";
        let is_unambiguous = base_char.is_none()
            || !text.contains(char::is_alphanumeric)
            || text.starts_with(['[', '('])
            || matches!(text.as_str(), "st" | "nd" | "rd" | "th" | "er" | "TM")
            || !is_superscript && is_number && base_char.is_some_and(char::is_uppercase);
        if is_unambiguous {
            return self.write_children(id);
        }
        self.write_verbatim(if is_superscript { "^" } else { "_" });
        if is_number || text.chars().count() == 1 {
            self.write_children(id);
        } else {
            self.write_enclosed(id, "(", ")");
        }
    }

    fn write_enclosed(&mut self, id: NodeId, opening: &str, closing: &str) {
        if self.view.printing_chars(id).next().is_some() {
            self.inline_buffer.push_word(opening, &self.style);
            self.write_children(id);
            self.inline_buffer.push_word(closing, &self.style);
        }
    }

    /// Writes the element if it is a formula, and returns whether it is one.
    pub(super) fn try_write_formula(&mut self, id: NodeId) -> bool {
        let Some(formula) = formula::convert_formula(self.view, id) else { return false };
        match formula.tex.as_str() {
            "" => {}
            tex if formula.is_display && self.context == WriteContext::TopLevel => {
                self.write_block(format!("$${tex}$$"))
            }
            tex => self.write_verbatim(&format!("${tex}$")),
        }
        true
    }

    fn write_verbatim(&mut self, markdown: &str) {
        self.inline_buffer.push_word(
            markdown,
            &InlineStyle { is_verbatim: true, is_code: false, ..self.style.clone() },
        );
    }
}
