//! Rewrites selectors into the subset that the matcher supports. A part that cannot be decided
//! without a browser matches in the `possible` form of a selector, and not in the `certain` one.

use cssparser::{Parser, ToCss, Token, serialize_string};

use super::value::{CssParseResult, MAX_BRACKET_DEPTH, create_error, take_remainder};

const MATCH_ALL: &str = ":where(*)";
const MATCH_NONE: &str = ":not(*)";
/// The matcher treats the document node as an element, and matches it with `:root`.
const NOT_DOCUMENT: &str = ":not(:root)";

/// Selectors are matched by recursion, and nesting multiplies their length.
const MAX_SELECTOR_BYTES: usize = 4000;
const MAX_LIST_BYTES: usize = 1 << 20;
/// How many functions may enclose `&`. With nested rules, more would exceed the matcher's depth.
const MAX_PARENT_DEPTH: usize = 2;

const ID_WEIGHT: u32 = 1 << 20;
const CLASS_WEIGHT: u32 = 1 << 10;

#[derive(Clone, Default)]
pub struct RewrittenSelector {
    pub possible: String,
    pub certain: String,
    pub specificity: u32,
    /// The `#id`, `.class` or tag that the subject must have, in lower case; or empty.
    pub key: String,
    /// The selector has a part that a browser may reject, which would invalidate the whole rule.
    pub may_be_invalid: bool,
    has_parent_reference: bool,
}

#[derive(Clone, Copy, Default)]
pub struct SelectorContext<'a> {
    /// The selector that `&` refers to.
    pub parent: Option<&'a RewrittenSelector>,
    /// The selector that `:scope` refers to.
    pub scope: Option<&'a RewrittenSelector>,
    /// Classes and IDs ignore case.
    pub is_quirks_mode: bool,
    /// The matcher evaluates `:has()` by recursion, which a deep document would overflow.
    pub is_deep_document: bool,
}

impl RewrittenSelector {
    pub fn from_css(css: &str) -> Self {
        Self { possible: css.into(), certain: css.into(), ..Self::default() }
    }

    /// Returns a selector that may match any element and outrank any rule.
    fn create_unknown() -> Self {
        Self { possible: MATCH_ALL.into(), specificity: u32::MAX, ..Self::from_css(MATCH_NONE) }
    }

    /// Returns `:is(selectors)`.
    pub fn join(selectors: &[Self]) -> Self {
        let mut joined = Self::default();
        joined.push_function("is", selectors);
        joined.specificity = get_max_specificity(selectors);
        joined
    }

    fn push(&mut self, possible: &str, certain: &str) {
        self.possible += possible;
        self.certain += certain;
    }

    fn push_exact(&mut self, css: &str) {
        self.push(css, css);
    }

    fn push_unknown(&mut self) {
        self.push(MATCH_ALL, MATCH_NONE);
    }

    fn push_function(&mut self, name: &str, arguments: &[Self]) {
        let format = |get_form: fn(&Self) -> &str| {
            format!(":{name}({})", arguments.iter().map(get_form).collect::<Vec<_>>().join(","))
        };
        let (possible, certain) = (format(|item| &item.possible), format(|item| &item.certain));
        match name {
            _ if possible.len().max(certain.len()) > MAX_SELECTOR_BYTES => self.push_unknown(),
            "not" => self.push(&certain, &possible),
            _ => self.push(&possible, &certain),
        }
        self.has_parent_reference |= arguments.iter().any(|item| item.has_parent_reference);
    }

    fn add_specificity(&mut self, weight: u32) {
        self.specificity = self.specificity.saturating_add(weight);
    }

    fn push_reference(&mut self, target: Option<&Self>, depth: usize) {
        match target {
            Some(_) if depth > MAX_PARENT_DEPTH => self.push_unknown(),
            Some(target) => self.push(&target.possible, &target.certain),
            None => self.push_exact(":is(html)"),
        }
        self.has_parent_reference = true;
    }
}

fn get_max_specificity(selectors: &[RewrittenSelector]) -> u32 {
    selectors.iter().map(|selector| selector.specificity).max().unwrap_or(0)
}

impl SelectorContext<'_> {
    /// Parses the selectors of a rule, and makes them relative to the parent rule, if any.
    pub fn parse_rule_selectors(
        &self,
        input: &mut Parser,
    ) -> CssParseResult<Vec<RewrittenSelector>> {
        let mut selectors = self.parse_list(input, 0)?;
        if selectors.len() * self.parent.map_or(0, |parent| parent.possible.len()) > MAX_LIST_BYTES
        {
            return Ok(vec![RewrittenSelector::create_unknown()]);
        }
        for selector in &mut selectors {
            let is_relative =
                !selector.has_parent_reference || selector.possible.starts_with(['>', '+', '~']);
            if let Some(parent) = self.parent.filter(|_| is_relative) {
                selector.possible = format!("{} {}", parent.possible, selector.possible);
                selector.certain = format!("{} {}", parent.certain, selector.certain);
                selector.add_specificity(parent.specificity);
            }
            if selector.possible.len() > 2 * MAX_SELECTOR_BYTES {
                *selector = RewrittenSelector::create_unknown();
            }
        }
        Ok(selectors)
    }

    fn parse_list(
        &self,
        input: &mut Parser,
        depth: usize,
    ) -> CssParseResult<Vec<RewrittenSelector>> {
        let mut byte_count = 0;
        input.parse_comma_separated(|input| {
            let selector = self.parse_selector(input, depth)?;
            byte_count += selector.possible.len();
            Ok(if byte_count > MAX_LIST_BYTES {
                RewrittenSelector::create_unknown()
            } else {
                selector
            })
        })
    }

    fn parse_selector(
        &self,
        input: &mut Parser,
        depth: usize,
    ) -> CssParseResult<RewrittenSelector> {
        let (mut selector, mut combinator) = (RewrittenSelector::default(), None);
        input.skip_whitespace();
        let mut start = input.position();
        while let Ok(token) = input.next_including_whitespace().cloned() {
            match token {
                Token::WhiteSpace(_) => combinator = combinator.or(Some(' ')),
                Token::Delim(symbol @ ('>' | '+' | '~'))
                    if combinator.is_none_or(|last| last == ' ') =>
                {
                    combinator = Some(symbol);
                }
                _ => {
                    if let Some(symbol) = combinator.take() {
                        if !selector.possible.is_empty() {
                            selector.push_exact(NOT_DOCUMENT);
                        }
                        selector.push_exact(&symbol.to_string());
                        selector.key.clear();
                    }
                    if token == Token::SquareBracketBlock {
                        let _ = input
                            .parse_nested_block(|input| CssParseResult::Ok(take_remainder(input)));
                        let source = input.slice_from(start);
                        // A namespace prefix is not supported.
                        match source
                            .split('=')
                            .next()
                            .is_some_and(|name| name.trim_end_matches('|').contains('|'))
                        {
                            true => selector.push_unknown(),
                            false => selector.push_exact(source),
                        }
                        selector.add_specificity(CLASS_WEIGHT);
                    } else {
                        self.parse_simple_selector(token, input, &mut selector, depth)?;
                    }
                }
            }
            if selector.possible.len() > MAX_SELECTOR_BYTES {
                take_remainder(input);
                return Ok(RewrittenSelector::create_unknown());
            }
            start = input.position();
        }
        let is_complete =
            !selector.possible.is_empty() && combinator.is_none_or(|last| last == ' ');
        if is_complete { Ok(selector) } else { create_error() }
    }

    /// Appends the simple selector that starts with `token`.
    fn parse_simple_selector(
        &self,
        token: Token,
        input: &mut Parser,
        selector: &mut RewrittenSelector,
        depth: usize,
    ) -> CssParseResult<()> {
        let is_prefix =
            |input: &mut Parser| input.try_parse(|input| input.expect_delim('|')).is_ok();
        match token {
            Token::Ident(_) | Token::Delim('*' | '|')
                if token == Token::Delim('|') || is_prefix(input) =>
            {
                let name = input.next()?.clone();
                self.parse_simple_selector(name, input, selector, MAX_BRACKET_DEPTH)?;
                selector.push_unknown();
            }
            Token::Ident(ref tag) => {
                selector.push_exact(&token.to_css_string());
                selector.key = tag.to_ascii_lowercase();
                selector.add_specificity(1);
            }
            Token::Delim('*') => selector.push_exact("*"),
            Token::IDHash(id) => self.push_name(selector, '#', &id),
            Token::Delim('.') => match input.next_including_whitespace()? {
                Token::Ident(class) => self.push_name(selector, '.', class),
                _ => return create_error(),
            },
            Token::Delim('&') => {
                selector.push_reference(self.parent, depth);
                selector.add_specificity(self.parent.map_or(0, |parent| parent.specificity));
            }
            Token::Colon => self.parse_pseudo(input, selector, depth)?,
            _ => return create_error(),
        }
        Ok(())
    }

    fn push_name(&self, selector: &mut RewrittenSelector, prefix: char, name: &str) {
        let (attribute, weight) =
            if prefix == '#' { ("id", ID_WEIGHT) } else { ("class~", CLASS_WEIGHT) };
        let mut quoted = String::new();
        let _ = serialize_string(name, &mut quoted);
        let flag = if self.is_quirks_mode { " i" } else { "" };
        selector.push_exact(&format!("[{attribute}={quoted}{flag}]"));
        selector.key = format!("{prefix}{}", name.to_ascii_lowercase());
        selector.add_specificity(weight);
    }

    fn parse_pseudo(
        &self,
        input: &mut Parser,
        selector: &mut RewrittenSelector,
        depth: usize,
    ) -> CssParseResult<()> {
        let is_element = input.try_parse(Parser::expect_colon).is_ok();
        let (name, arguments) = match input.next_including_whitespace()?.clone() {
            Token::Ident(name) => (name, None),
            Token::Function(name) => {
                let arguments =
                    input.parse_nested_block(|input| CssParseResult::Ok(take_remainder(input)))?;
                (name, Some(arguments))
            }
            _ => return create_error(),
        };
        let (name, mut weight) = (name.to_ascii_lowercase(), CLASS_WEIGHT);
        match (name.as_str(), arguments) {
            ("first-line", None) => selector.push_unknown(),
            ("details-content", None) => selector.push(":is(details)", MATCH_NONE),
            ("placeholder" | "-webkit-input-placeholder", None) => {
                selector.push("[placeholder]", MATCH_NONE)
            }
            // These style none of the element's own text, or none before user interaction.
            (
                "before" | "after" | "first-letter" | "marker" | "selection" | "backdrop" | "cue",
                _,
            )
            | (
                "file-selector-button" | "part" | "slotted" | "host" | "highlight" | "target-text",
                _,
            )
            | ("hover" | "active" | "focus" | "focus-visible" | "focus-within" | "visited", None)
            | ("target" | "fullscreen" | "modal" | "popover-open" | "autofill", None) => {
                selector.push_exact(MATCH_NONE);
            }
            _ if name.starts_with("view-transition")
                || is_element && name.starts_with("-webkit-") =>
            {
                selector.push_exact(MATCH_NONE);
            }
            _ if name.starts_with('-') && !name.contains("any") => {
                selector.push_exact(MATCH_NONE);
                selector.may_be_invalid = true;
            }
            ("root", None) => selector.push_exact(":is(html)"),
            ("scope", None) => selector.push_reference(self.scope, depth),
            ("lang", Some(tag)) if tag.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
                // Without an attribute, a header decides the language.
                let matching = format!("[lang|=\"{tag}\" i]");
                selector.push(
                    &format!(":is({matching},{matching} *,:not([lang],[lang] *))"),
                    MATCH_NONE,
                );
            }
            ("checked", None) => selector.push(":is([checked],option)", "[checked]"),
            ("disabled", None) => {
                selector.push(":is([disabled],[disabled] *)", ":is(input,button)[disabled]")
            }
            ("link" | "any-link" | "empty" | "first-child" | "last-child" | "only-child", None)
            | ("first-of-type" | "last-of-type" | "only-of-type", None) => {
                selector.push_exact(&format!(":{name}"));
            }
            (
                "nth-child" | "nth-last-child" | "nth-of-type" | "nth-last-of-type",
                Some(formula),
            ) if Parser::new(formula)
                .parse_entirely(|input| CssParseResult::Ok(cssparser::parse_nth(input)?))
                .is_ok() =>
            {
                selector.push_exact(&format!(":{name}({formula})"));
            }
            ("nth-child" | "nth-last-child", Some(arguments))
                if depth < MAX_BRACKET_DEPTH
                    && let Some((_, filter)) = arguments.split_once(" of ")
                    && let Ok(list) = self.parse_list(&mut Parser::new(filter), depth + 1) =>
            {
                selector.push_function("is", &list);
                selector.push_unknown();
                weight = weight.saturating_add(get_max_specificity(&list));
            }
            ("is" | "where" | "not" | "has", Some(arguments))
                if depth < MAX_BRACKET_DEPTH
                    && !(name == "has" && self.is_deep_document)
                    && let Ok(list) = self.parse_list(&mut Parser::new(arguments), depth + 1) =>
            {
                selector.push_function(&name, &list);
                selector.may_be_invalid |= list.iter().any(|item| item.may_be_invalid);
                weight = if name == "where" { 0 } else { get_max_specificity(&list) };
            }
            _ => {
                selector.push_unknown();
                selector.may_be_invalid = true;
                // Its specificity is unknown too, so it must be able to outrank any other rule.
                weight = if arguments.is_some() { u32::MAX } else { weight };
            }
        }
        selector.add_specificity(weight);
        Ok(())
    }
}
