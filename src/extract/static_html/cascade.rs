//! Computes every style that a browser might give an element. There are several where it is unknown
//! whether a rule applies, whether a value is valid, or which frame of an animation shows.

use std::collections::{HashMap, HashSet};

use cssparser::Parser;
use dom_query::NodeRef;

use super::property::{Longhand, expand_declaration};
use super::stylesheet::{
    CssDeclaration, Keyframes, PropertyAssignment, RuleCertainty, StyleRule, Stylesheet,
    parse_declarations,
};
use super::value::{DeclarationValidity, split_components};
use super::variables::{VariableMap, VariableScope, VariableStore};

/// Each uncertain rule or value doubles the number of styles.
const MAX_UNCERTAIN_BITS: u32 = 6;
const MAX_FRAMES: usize = 32;
/// An animation that ends within this many seconds is evaluated by its final state.
const MAX_BRIEF_SECONDS: f32 = 2.0;

/// The value of a color whose variable may be defined in a missing style sheet.
pub const EXTERNAL_COLOR: &str = "external";

/// The winning value of each modelled property.
pub type DeclaredValues = HashMap<&'static str, std::rc::Rc<str>>;

/// The declarations that may apply to one element, in ascending precedence.
pub struct StyleCascade<'a> {
    sheet: &'a Stylesheet,
    /// Each declaration has the bit of its uncertain rule or value, or zero if it always applies.
    entries: Vec<(CssDeclaration, u64)>,
    uncertain_count: u32,
}

impl<'a> StyleCascade<'a> {
    /// `hints` holds the presentational hints of the element's tag and attributes, as CSS.
    pub fn new(sheet: &'a Stylesheet, node: &NodeRef, tag: &str, hints: &str) -> Self {
        let mut cascade = Self { sheet, entries: Vec::new(), uncertain_count: 0 };
        let mut rules = find_matching_rules(sheet, node, tag);
        let get_rank = |rule: &StyleRule| (rule.specificity, rule.is_scoped, rule.order);
        rules.sort_by(|(a, _), (b, _)| a.layer.cmp(&b.layer).then(get_rank(a).cmp(&get_rank(b))));
        let (mut bits, mut previous_rule) = (HashMap::new(), None::<&StyleRule>);
        let mut ranked_rules = Vec::new();
        for &(rule, is_certain) in &rules {
            // Between scoped rules of equal specificity, the nearer root wins, which is not computed.
            let is_tied = previous_rule.replace(rule).is_some_and(|other| {
                other.is_scoped
                    && other.specificity == rule.specificity
                    && other.order != rule.order
            });
            let uncertainty_key =
                (&*rule.condition, (!is_certain || is_tied).then_some(rule.order));
            let bit = match uncertainty_key {
                ("", None) => 0,
                _ => *bits.entry(uncertainty_key).or_insert_with(|| cascade.allocate_bit()),
            };
            ranked_rules.push((rule, bit));
        }
        let inline = parse_declarations(&mut Parser::new(&node.attr_or("style", "")));
        cascade.add_declarations(&parse_declarations(&mut Parser::new(hints)), false, 0);
        for is_important in [false, true] {
            if is_important {
                ranked_rules.sort_by(|(a, _), (b, _)| b.layer.cmp(&a.layer));
            }
            for (rule, bit) in &ranked_rules {
                cascade.add_declarations(&rule.declarations, is_important, *bit);
            }
            cascade.add_declarations(&inline, is_important, 0);
        }
        cascade.mark_uncertain_values();
        cascade
    }

    fn allocate_bit(&mut self) -> u64 {
        self.uncertain_count += 1;
        1 << (self.uncertain_count - 1).min(MAX_UNCERTAIN_BITS)
    }

    fn add_declarations(&mut self, declarations: &[CssDeclaration], is_important: bool, bit: u64) {
        let matching = declarations.iter().filter(|item| item.is_important == is_important);
        self.entries.extend(matching.map(|declaration| (declaration.clone(), bit)));
    }

    /// Allocates a bit for each value of uncertain validity that would override or replace an
    /// inherited value.
    fn mark_uncertain_values(&mut self) {
        let mut seen_properties = HashSet::from(["font-size", "color", "background-color"]);
        for index in 0..self.entries.len() {
            if let PropertyAssignment::Longhand(Longhand { property, validity, .. }) =
                self.entries[index].0.assignment
                && !seen_properties.insert(property)
                && validity == DeclarationValidity::Uncertain
                && !is_layout_hint(property)
            {
                self.entries[index].1 |= self.allocate_bit();
            }
        }
    }

    /// Returns each possible style with its variables, or `None` if there are too many.
    pub fn compute_styles(
        &self,
        variables: &mut VariableStore,
        parent_scope: VariableScope,
    ) -> Option<Vec<(DeclaredValues, VariableScope)>> {
        if self.uncertain_count > MAX_UNCERTAIN_BITS {
            return None;
        }
        let mut styles = Vec::new();
        for enabled_bits in 0..1_u64 << self.uncertain_count {
            let entries = self.entries.iter().filter(|(_, bits)| bits & enabled_bits == *bits);
            let declarations: Vec<&CssDeclaration> =
                entries.map(|(declaration, _)| declaration).collect();
            let style = self.compute_style(&declarations, variables, parent_scope);
            let (frames, shows_base_style) = self.find_frames(&style.0);
            if frames.len() > MAX_FRAMES {
                return None;
            }
            for frame in frames {
                // An animation outranks all but important declarations.
                let (normal, important) =
                    declarations.split_at(declarations.partition_point(|item| !item.is_important));
                let animated: Vec<_> =
                    normal.iter().copied().chain(frame).chain(important.iter().copied()).collect();
                styles.push(self.compute_style(&animated, variables, parent_scope));
            }
            styles.extend(shows_base_style.then_some(style));
        }
        Some(styles)
    }

    fn compute_style(
        &self,
        declarations: &[&CssDeclaration],
        variables: &mut VariableStore,
        parent_scope: VariableScope,
    ) -> (DeclaredValues, VariableScope) {
        let custom_properties =
            declarations.iter().filter_map(|declaration| match &declaration.assignment {
                PropertyAssignment::Unresolved { name, value } if name.starts_with("--") => {
                    Some((name.clone(), value.clone()))
                }
                _ => None,
            });
        let scope = variables.enter_scope(parent_scope, VariableMap::from_iter(custom_properties));
        let mut declared = DeclaredValues::new();
        let mut assign = |longhand: &Longhand| {
            if longhand.property == "animation" {
                declared.retain(|property, _| !property.starts_with("animation"));
            }
            declared.insert(longhand.property, longhand.value.clone());
        };
        for declaration in declarations {
            match &declaration.assignment {
                PropertyAssignment::Longhand(longhand) => assign(longhand),
                PropertyAssignment::Unresolved { name, .. } if name.starts_with("--") => {}
                PropertyAssignment::Unresolved { name, value } => {
                    let resolved = variables.resolve_value(scope, value);
                    let is_external = resolved.is_none() && self.sheet.has_missing_sheets;
                    // A value that is invalid after substitution resets the property.
                    for mut longhand in expand_declaration(name, "unset") {
                        if is_external && longhand.property.ends_with("color") {
                            longhand.value = EXTERNAL_COLOR.into();
                        }
                        assign(&longhand);
                    }
                    resolved
                        .iter()
                        .flat_map(|value| expand_declaration(name, value))
                        .for_each(|longhand| assign(&longhand));
                }
            }
        }
        (declared, scope)
    }

    /// Returns the keyframes that may show for long, and whether the style without them may too.
    fn find_frames(&self, declared: &DeclaredValues) -> (Vec<&'a [CssDeclaration]>, bool) {
        let animation_values =
            declared.iter().filter(|(property, _)| property.starts_with("animation"));
        let words: Vec<&str> =
            animation_values.flat_map(|(_, value)| split_components(value)).collect();
        let find_keyframes =
            |word: &&str| self.sheet.keyframes.get(&word.trim_matches('"').to_ascii_lowercase());
        // A browser matches names by case, which a variable does not preserve here.
        let is_exact = |keyframes: &&Keyframes| words.contains(&keyframes.name.as_str());
        let animations: Vec<_> = words.iter().filter_map(find_keyframes).collect();
        let mut seconds = 0.0;
        let is_simple_value = |word: &&str| {
            let time = word
                .strip_suffix("ms")
                .map_or((word.strip_suffix('s'), 1.0), |number| (Some(number), 0.001));
            let duration = time
                .0
                .and_then(|number| number.parse::<f32>().ok())
                .map(|number| number.abs() * time.1);
            seconds += duration.unwrap_or(0.0);
            duration.is_some()
                || find_keyframes(word).is_some()
                || ["ease", "cubic-bezier("].iter().any(|prefix| word.starts_with(prefix))
                || matches!(
                    *word,
                    "linear" | "forwards" | "backwards" | "both" | "normal" | "running" | "1"
                )
        };
        let is_brief = words.iter().all(is_simple_value) && seconds <= MAX_BRIEF_SECONDS;
        let frames = animations.iter().flat_map(|keyframes| &keyframes.frames);
        if !is_brief
            || animations.len() > 1
            || animations.iter().any(|keyframes| keyframes.is_uncertain || !is_exact(keyframes))
        {
            return (frames.map(|(_, frame)| &**frame).collect(), true);
        }
        let fill_mode = declared.get("animation-fill-mode").or(declared.get("animation"));
        let keeps_last_frame = fill_mode
            .is_some_and(|value| value.split(' ').any(|word| matches!(word, "forwards" | "both")));
        let last_frames = frames.filter(|(is_last, _)| *is_last && keeps_last_frame);
        let frames: Vec<_> = last_frames.map(|(_, frame)| &**frame).collect();
        let shows_base_style = frames.is_empty();
        (frames, shows_base_style)
    }
}

/// Whether `property` only feeds estimates. Real pages override these too often to try each value.
fn is_layout_hint(property: &str) -> bool {
    let names = [
        "aspect-ratio",
        "background-size",
        "flex",
        "text-decoration-thickness",
        "white-space",
        "z-index",
    ];
    names.contains(&property) || property.starts_with("grid")
}

/// Returns the rules that may apply to `node`, each with whether it is certain to.
fn find_matching_rules<'a>(
    sheet: &'a Stylesheet,
    node: &NodeRef,
    tag: &str,
) -> Vec<(&'a StyleRule, bool)> {
    if sheet.rules.is_empty() {
        return Vec::new();
    }
    let classes = node.class().unwrap_or_default().to_ascii_lowercase();
    let mut keys: Vec<String> =
        classes.split_ascii_whitespace().map(|class| format!(".{class}")).collect();
    keys.extend(node.id_attr().map(|id| format!("#{}", id.to_ascii_lowercase())));
    keys.extend([tag.into(), String::new()]);
    keys.sort_unstable();
    keys.dedup();
    let candidates = keys.iter().filter_map(|key| sheet.rules.get(key)).flatten();
    let is_certain = |rule: &StyleRule| match &rule.certainty {
        RuleCertainty::All => true,
        RuleCertainty::Matching(matcher) => node.is_match(matcher),
        RuleCertainty::None => false,
    };
    candidates
        .filter(|rule| node.is_match(&rule.possible_matcher))
        .map(|rule| (rule, is_certain(rule)))
        .collect()
}
