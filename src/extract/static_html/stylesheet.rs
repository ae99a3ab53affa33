//! The rules of a document's style sheets that can affect whether text is visible.

mod parser;

use std::collections::HashMap;
use std::rc::Rc;

use dom_query::Matcher;
use url::Url;

use super::property::Longhand;
use super::selector::RewrittenSelector;

pub use parser::parse_declarations;

const MAX_NESTING_DEPTH: usize = 16;
/// Nesting and imports multiply the text that is parsed and compiled.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub enum PropertyAssignment {
    Longhand(Longhand),
    /// A custom property, or a value that cannot be expanded before its variables are known.
    Unresolved {
        name: Rc<str>,
        value: Rc<str>,
    },
}

#[derive(Clone)]
pub struct CssDeclaration {
    pub assignment: PropertyAssignment,
    pub is_important: bool,
}

pub struct StyleRule {
    /// Matches every element to which a browser might apply the rule.
    pub possible_matcher: Matcher,
    pub certainty: RuleCertainty,
    /// As in [`RuleBlockContext`].
    pub condition: Rc<str>,
    /// The rank of each enclosing layer, and then `usize::MAX`.
    pub layer: Rc<[usize]>,
    pub specificity: u32,
    pub is_scoped: bool,
    pub order: usize,
    pub declarations: Rc<[CssDeclaration]>,
}

/// The elements, among a rule's possible matches, to which it is known to apply.
pub enum RuleCertainty {
    All,
    Matching(Matcher),
    None,
}

#[derive(Default)]
pub struct Keyframes {
    pub name: String,
    /// Each frame, and whether it is the last of an animation.
    pub frames: Vec<(bool, Rc<[CssDeclaration]>)>,
    /// The `@keyframes` rule is conditional, or one of several with its name.
    pub is_uncertain: bool,
}

#[derive(Default)]
pub struct Stylesheet {
    /// Indexed by [`RewrittenSelector::key`].
    pub rules: HashMap<String, Vec<StyleRule>>,
    /// By name in lower case.
    pub keyframes: HashMap<String, Keyframes>,
    /// The document references a style sheet that is not available.
    pub has_missing_sheets: bool,
    /// Some rules were not read, because they exceed a limit.
    pub is_incomplete: bool,
    pub is_quirks_mode: bool,
    pub is_deep_document: bool,
    rule_count: usize,
    expanded_bytes: usize,
    /// The rank of each layer, by the ranks of its ancestors and its name.
    layers: HashMap<(Vec<usize>, String), usize>,
}

/// The context that encloses a block of rules.
#[derive(Clone)]
pub struct RuleBlockContext<'a> {
    /// Whether the block applies, or `None` if that is unknown.
    applies: Option<bool>,
    /// The enclosing at-rules whose conditions are unknown. Rules with equal values apply together.
    condition: Rc<str>,
    base_url: Option<Rc<Url>>,
    resources: Option<&'a HashMap<Url, String>>,
    /// The root of an `@scope` that names none.
    owner: RewrittenSelector,
    /// The selectors that declarations apply to. Empty outside style rules.
    selectors: Rc<[RewrittenSelector]>,
    scope: Option<RewrittenSelector>,
    /// Suffixes that confine the `possible` and the `certain` form of a selector to the scope.
    scope_limit: [String; 2],
    layer: Vec<usize>,
    depth: usize,
}

impl<'a> RuleBlockContext<'a> {
    pub fn new(
        applies: Option<bool>,
        base_url: Option<Rc<Url>>,
        resources: Option<&'a HashMap<Url, String>>,
        owner: RewrittenSelector,
    ) -> Self {
        let (condition, selectors, scope_limit, layer) = Default::default();
        Self {
            applies,
            condition,
            base_url,
            resources,
            owner,
            selectors,
            scope: None,
            scope_limit,
            layer,
            depth: 0,
        }
    }
}

impl Stylesheet {
    /// Counts `byte_count` against [`MAX_EXPANDED_BYTES`], and returns whether parsing may go on.
    fn reserve_bytes(&mut self, byte_count: usize) -> bool {
        self.expanded_bytes += byte_count;
        self.is_incomplete |= self.expanded_bytes > MAX_EXPANDED_BYTES;
        !self.is_incomplete
    }

    pub fn add_css(&mut self, css: &str, block: RuleBlockContext) {
        if block.applies != Some(false) && self.reserve_bytes(css.len()) {
            parser::parse_sheet(self, css, block);
        }
    }

    /// Adds the style sheet at `reference`, if it is a `data:` URL or one of the resources.
    pub fn add_linked_css(&mut self, reference: &str, mut block: RuleBlockContext) {
        if block.depth > MAX_NESTING_DEPTH {
            self.is_incomplete = true;
            return;
        }
        block.base_url =
            Url::options().base_url(block.base_url.as_deref()).parse(reference).ok().map(Rc::new);
        let data =
            data_url::DataUrl::process(reference).ok().and_then(|url| url.decode_to_vec().ok());
        match (
            data,
            block
                .resources
                .zip(block.base_url.as_deref())
                .and_then(|(sheets, url)| sheets.get(url)),
        ) {
            (Some((bytes, _)), _) => self.add_css(&encoding_rs::UTF_8.decode(&bytes).0, block),
            (None, Some(css)) => self.add_css(css, block),
            (None, None) => self.has_missing_sheets = true,
        }
    }

    fn add_rule(&mut self, block: &RuleBlockContext, declarations: Rc<[CssDeclaration]>) {
        let suffix_bytes = block.scope_limit[0].len() * block.selectors.len();
        if self.is_incomplete || !self.reserve_bytes(count_bytes(&block.selectors) + suffix_bytes) {
            return;
        }
        let layer: Rc<[usize]> = block.layer.iter().copied().chain([usize::MAX]).collect();
        let compile = |css: &str, suffix: &str| Matcher::new(&[css, suffix].concat()).ok();
        let [possible_suffix, certain_suffix] = &block.scope_limit;
        let matchers: Vec<_> =
            block.selectors.iter().map(|item| compile(&item.possible, possible_suffix)).collect();
        // One invalid selector makes a browser drop the whole rule.
        let is_certain = block.applies == Some(true)
            && matchers.iter().all(Option::is_some)
            && block.selectors.iter().all(|selector| !selector.may_be_invalid);
        self.rule_count += 1;
        for (selector, possible) in block.selectors.iter().zip(matchers) {
            let Some(possible) = possible else { continue };
            let certainty = match is_certain {
                true if selector.certain == selector.possible && certain_suffix.is_empty() => {
                    RuleCertainty::All
                }
                true => compile(&selector.certain, certain_suffix)
                    .map_or(RuleCertainty::None, RuleCertainty::Matching),
                false => RuleCertainty::None,
            };
            self.rules.entry(selector.key.clone()).or_default().push(StyleRule {
                possible_matcher: possible,
                certainty,
                condition: block.condition.clone(),
                layer: layer.clone(),
                specificity: selector.specificity,
                is_scoped: block.scope.is_some(),
                order: self.rule_count,
                declarations: declarations.clone(),
            });
        }
    }

    /// Returns the ranks of the layer `name`, which may be dotted or empty, within `parent`.
    fn declare_layer(&mut self, parent: &[usize], name: &str) -> Vec<usize> {
        let mut ranks = parent.to_vec();
        for part in name.split('.').map(str::trim).take(MAX_NESTING_DEPTH) {
            let next_rank = self.layers.len() + 1;
            let part = if part.is_empty() { format!(".{next_rank}") } else { part.into() };
            ranks.push(*self.layers.entry((ranks.clone(), part)).or_insert(next_rank));
        }
        ranks
    }
}

fn count_bytes(selectors: &[RewrittenSelector]) -> usize {
    selectors.iter().map(|selector| selector.possible.len() + selector.certain.len()).sum()
}
