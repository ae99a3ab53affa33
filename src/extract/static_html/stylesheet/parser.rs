//! Parses style rules, at-rules and declarations into a [`Stylesheet`].

use std::rc::Rc;

use cssparser::{
    AtRuleParser, CowRcStr, DeclarationParser, Delimiter, Parser, ParserState, QualifiedRuleParser,
    RuleBodyItemParser, RuleBodyParser, StyleSheetParser,
};

use super::{
    CssDeclaration, MAX_NESTING_DEPTH, PropertyAssignment, RuleBlockContext, Stylesheet,
    count_bytes,
};
use crate::extract::static_html::condition::{evaluate_and, evaluate_media, evaluate_supports};
use crate::extract::static_html::property::expand_declaration;
use crate::extract::static_html::selector::{RewrittenSelector, SelectorContext};
use crate::extract::static_html::value::{
    CssParseResult, UNKNOWN_VALUE, create_error, normalize_value, take_remainder,
};

const MAX_CONDITION_BYTES: usize = 1000;

/// At-rules whose blocks style no element.
#[rustfmt::skip]
const INERT_AT_RULES: &[&str] = &[
    "counter-style", "font-face", "font-feature-values", "font-palette-values", "function", "page",
    "position-try", "view-transition", "viewport",
];

pub fn parse_sheet(sheet: &mut Stylesheet, css: &str, block: RuleBlockContext) {
    let mut parser = BlockParser { sheet: Some(sheet), block, declarations: Vec::new() };
    StyleSheetParser::new(&mut Parser::new(css), &mut parser).for_each(drop);
}

/// Parses a `style` attribute or a keyframe.
pub fn parse_declarations(input: &mut Parser) -> Vec<CssDeclaration> {
    let block = RuleBlockContext::new(Some(true), None, None, RewrittenSelector::default());
    let mut parser = BlockParser { sheet: None, block, declarations: Vec::new() };
    RuleBodyParser::new(input, &mut parser).for_each(drop);
    parser.declarations
}

struct BlockParser<'s, 'a> {
    /// `None` where only declarations are allowed.
    sheet: Option<&'s mut Stylesheet>,
    block: RuleBlockContext<'a>,
    /// The declarations since the last nested rule.
    declarations: Vec<CssDeclaration>,
}

impl<'a> BlockParser<'_, 'a> {
    fn get_sheet(&mut self) -> CssParseResult<&mut Stylesheet> {
        self.sheet.as_deref_mut().map_or(create_error(), Ok)
    }

    fn flush_declarations(&mut self) {
        if let Some(sheet) = self.sheet.as_deref_mut().filter(|_| !self.declarations.is_empty()) {
            sheet.add_rule(&self.block, std::mem::take(&mut self.declarations).into());
        }
    }

    fn parse_nested(
        &mut self,
        mut block: RuleBlockContext<'a>,
        input: &mut Parser,
    ) -> CssParseResult<()> {
        self.flush_declarations();
        let sheet = self.get_sheet()?;
        block.depth += 1;
        sheet.is_incomplete |= block.depth > MAX_NESTING_DEPTH;
        if block.applies != Some(false) && !sheet.is_incomplete {
            let mut parser = BlockParser { sheet: Some(sheet), block, declarations: Vec::new() };
            RuleBodyParser::new(input, &mut parser).for_each(drop);
            parser.flush_declarations();
        }
        take_remainder(input);
        Ok(())
    }

    fn parse_selectors(
        &mut self,
        parents: &[RewrittenSelector],
        input: &mut Parser,
    ) -> CssParseResult<Vec<RewrittenSelector>> {
        let sheet = self.get_sheet()?;
        if sheet.is_incomplete || !sheet.reserve_bytes(count_bytes(parents)) {
            return create_error();
        }
        let &mut Stylesheet { is_quirks_mode, is_deep_document, .. } = sheet;
        let parent = (!parents.is_empty()).then(|| RewrittenSelector::join(parents));
        let (parent, scope) = (parent.as_ref(), self.block.scope.as_ref());
        SelectorContext { parent, scope, is_quirks_mode, is_deep_document }
            .parse_rule_selectors(input)
    }

    /// Returns the block of `@scope (ROOT) to (LIMIT)`, in which both parts are optional.
    fn parse_scope(&mut self, input: &mut Parser) -> CssParseResult<RuleBlockContext<'a>> {
        let mut block = self.block.clone();
        let mut root = match input.try_parse(Parser::expect_parenthesis_block) {
            Ok(()) => RewrittenSelector::join(
                &input.parse_nested_block(|input| self.parse_selectors(&block.selectors, input))?,
            ),
            Err(_) => block.owner.clone(),
        };
        root.specificity = 0;
        (block.selectors, block.scope) = (Rc::from([root.clone()]), Some(root.clone()));
        if input.try_parse(|input| input.expect_ident_matching("to")).is_ok() {
            input.expect_parenthesis_block()?;
            let outer_scope = self.block.scope.replace(root.clone());
            let limits =
                input.parse_nested_block(|input| self.parse_selectors(&block.selectors, input));
            self.block.scope = outer_scope;
            let RewrittenSelector { possible, certain, .. } = RewrittenSelector::join(&limits?);
            // Another root below a limit starts a scope of its own.
            let restarted =
                format!("{certain} {0},{certain} {0} *,{certain}{0},{certain}{0} *", root.possible);
            block.scope_limit[0] += &format!(":is(:not({certain},{certain} *),{restarted})");
            block.scope_limit[1] += &format!(":not({possible},{possible} *)");
        }
        Ok(block)
    }

    fn add_keyframes(&mut self, name: &str, input: &mut Parser) -> CssParseResult<()> {
        let is_conditional = self.block.applies.is_none() || !self.block.condition.is_empty();
        let name = Parser::new(name).expect_ident_or_string()?.to_string();
        let keyframes = self.get_sheet()?.keyframes.entry(name.to_ascii_lowercase()).or_default();
        keyframes.name = name;
        keyframes.is_uncertain |= is_conditional || !keyframes.frames.is_empty();
        while let Ok(offsets) = input.parse_until_before(Delimiter::CurlyBracketBlock, |input| {
            normalize_value(input, false, 0)
        }) && input.expect_curly_bracket_block().is_ok()
        {
            let is_last = offsets.split(" , ").any(|offset| matches!(offset, "to" | "100%"));
            let frame =
                input.parse_nested_block(|input| CssParseResult::Ok(parse_declarations(input)))?;
            keyframes.frames.push((is_last, frame.into()));
        }
        Ok(())
    }

    /// Models the initial value of `@property NAME` as a rule that every other outranks.
    fn add_registered_property(&mut self, name: &str, input: &mut Parser) -> CssParseResult<()> {
        let (mut initial_value, mut is_inherited) = ("initial", true);
        while !input.is_exhausted() {
            let descriptor = input.parse_until_after(Delimiter::Semicolon, |input| {
                let key = input.expect_ident()?.to_ascii_lowercase();
                input.expect_colon()?;
                CssParseResult::Ok((key, take_remainder(input).trim()))
            });
            match descriptor {
                Ok((key, value)) if key == "initial-value" => initial_value = value,
                Ok((key, value)) if key == "inherits" => {
                    is_inherited = value.eq_ignore_ascii_case("true")
                }
                _ => {}
            }
        }
        let declarations = parse_declarations(&mut Parser::new(&format!("{name}:{initial_value}")));
        let selector = RewrittenSelector::from_css(if is_inherited { "html" } else { "*" });
        let block = RuleBlockContext {
            selectors: Rc::from([selector]),
            layer: vec![0],
            ..self.block.clone()
        };
        self.get_sheet()?.add_rule(&block, declarations.into());
        Ok(())
    }
}

impl<'i> DeclarationParser<'i> for BlockParser<'_, '_> {
    type Declaration = ();
    type Error = ();

    fn parse_value(
        &mut self,
        name: CowRcStr<'i>,
        input: &mut Parser<'i>,
        _: &ParserState,
    ) -> CssParseResult<()> {
        let is_custom = name.starts_with("--");
        let name = if is_custom { name.to_string() } else { name.to_ascii_lowercase() };
        // The names of keyframes are case-sensitive.
        let keeps_case = !is_custom && name.contains("animation");
        let value = input
            .parse_until_before(Delimiter::Bang, |input| normalize_value(input, keeps_case, 0))?;
        let is_important = input.try_parse(cssparser::parse_important).is_ok();
        input.expect_exhausted()?;
        let assignments = match is_custom || value.contains("var(") {
            true if !is_custom && expand_declaration(&name, UNKNOWN_VALUE).is_empty() => Vec::new(),
            true => vec![PropertyAssignment::Unresolved { name: name.into(), value: value.into() }],
            false => expand_declaration(&name, &value)
                .into_iter()
                .map(PropertyAssignment::Longhand)
                .collect(),
        };
        self.declarations.extend(
            assignments.into_iter().map(|assignment| CssDeclaration { assignment, is_important }),
        );
        Ok(())
    }
}

impl<'i> QualifiedRuleParser<'i> for BlockParser<'_, '_> {
    type Prelude = Vec<RewrittenSelector>;
    type QualifiedRule = ();
    type Error = ();

    fn parse_prelude(&mut self, input: &mut Parser<'i>) -> CssParseResult<Vec<RewrittenSelector>> {
        self.parse_selectors(&self.block.selectors.clone(), input)
    }

    fn parse_block(
        &mut self,
        selectors: Vec<RewrittenSelector>,
        _: &ParserState,
        input: &mut Parser<'i>,
    ) -> CssParseResult<()> {
        let may_be_invalid = self.block.selectors.iter().any(|selector| selector.may_be_invalid);
        let applies = self.block.applies.filter(|_| !may_be_invalid);
        self.parse_nested(
            RuleBlockContext { selectors: selectors.into(), applies, ..self.block.clone() },
            input,
        )
    }
}

impl<'i> AtRuleParser<'i> for BlockParser<'_, '_> {
    /// The name in lower case, and the source text after it.
    type Prelude = (String, &'i str);
    type AtRule = ();
    type Error = ();

    fn parse_prelude(
        &mut self,
        name: CowRcStr<'i>,
        input: &mut Parser<'i>,
    ) -> CssParseResult<Self::Prelude> {
        Ok((name.to_ascii_lowercase(), take_remainder(input).trim()))
    }

    fn rule_without_block(
        &mut self,
        (name, prelude): Self::Prelude,
        _: &ParserState,
    ) -> Result<(), ()> {
        let sheet = self.sheet.as_deref_mut().ok_or(())?;
        match name.as_str() {
            "layer" => prelude
                .split(',')
                .for_each(|name| drop(sheet.declare_layer(&self.block.layer, name))),
            "import" => {
                let mut input = Parser::new(prelude);
                let reference = input.expect_url_or_string().map_err(drop)?;
                // A browser ignores an `@import` that follows a rule.
                let is_first = input.is_exhausted() && sheet.rule_count == 0;
                let applies = self.block.applies.filter(|_| is_first);
                let block =
                    RuleBlockContext { applies, depth: self.block.depth + 1, ..self.block.clone() };
                sheet.add_linked_css(&reference, block);
            }
            // A default namespace narrows the selectors that follow.
            "namespace"
                if Parser::new(prelude).expect_ident().is_err()
                    && !prelude.contains("/1999/xhtml") =>
            {
                self.block.applies = None;
            }
            _ => {}
        }
        Ok(())
    }

    fn parse_block(
        &mut self,
        (name, prelude): Self::Prelude,
        _: &ParserState,
        input: &mut Parser<'i>,
    ) -> CssParseResult<()> {
        let mut block = self.block.clone();
        let condition = match name.trim_prefix("-webkit-") {
            "keyframes" => return self.add_keyframes(prelude, input),
            "property" => return self.add_registered_property(prelude, input),
            "media" => evaluate_media(prelude),
            "supports" => evaluate_supports(prelude),
            "layer" => {
                block.layer = self.get_sheet()?.declare_layer(&block.layer, prelude);
                Some(true)
            }
            "scope" => {
                block = Parser::new(prelude).parse_entirely(|input| self.parse_scope(input))?;
                Some(true)
            }
            name if name.starts_with('-') || INERT_AT_RULES.contains(&name) => Some(false),
            _ => None,
        };
        match condition {
            Some(true) => {}
            None if block.condition.len() + prelude.len() <= MAX_CONDITION_BYTES => {
                block.condition = format!("{}@{name} {prelude}", block.condition).into();
            }
            _ => block.applies = evaluate_and(block.applies, condition),
        }
        self.parse_nested(block, input)
    }
}

impl RuleBodyItemParser<'_, (), ()> for BlockParser<'_, '_> {
    fn parse_declarations(&self) -> bool {
        self.sheet.is_none() || !self.block.selectors.is_empty()
    }

    fn parse_qualified(&self) -> bool {
        true
    }
}
