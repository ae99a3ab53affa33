//! CSS custom properties, so that `var()` cannot obfuscate a value.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::value::UNKNOWN_VALUE;

/// One value may refer to no more variables than this, directly or not.
const MAX_REFERENCES: usize = 64;
const MAX_VALUE_BYTES: usize = 2000;

/// The value of a variable that is not defined.
const UNDEFINED: &str = "initial";

/// The index of the nearest enclosing scope that declares variables, if there is one.
pub type VariableScope = Option<usize>;

pub type VariableMap = BTreeMap<Rc<str>, Rc<str>>;

#[derive(Default)]
pub struct VariableStore {
    scopes: Vec<Rc<(VariableScope, VariableMap)>>,
    /// Equal scopes share an index, so that styles which differ in nothing else compare equal.
    indexes: HashMap<Rc<(VariableScope, VariableMap)>, usize>,
    /// The number of stored values, over all scopes.
    pub value_count: usize,
}

impl VariableStore {
    /// Returns the scope of an element that declares `declared` inside `parent_scope`.
    pub fn enter_scope(
        &mut self,
        parent_scope: VariableScope,
        mut declared: VariableMap,
    ) -> VariableScope {
        declared.retain(|_, value| {
            !matches!(&**value, "inherit" | "unset" | "revert" | "revert-layer")
        });
        let resolve = |(name, value): (&Rc<str>, &Rc<str>)| {
            let value = match value.contains("var(") {
                true => self
                    .substitute(parent_scope, &declared, value, &mut vec![name.clone()], &mut 0)
                    .map_or(UNDEFINED.into(), Rc::from),
                false => value.clone(),
            };
            (self.get(parent_scope, name) != Some(&value)).then(|| (name.clone(), value))
        };
        let own_variables: VariableMap = declared.iter().filter_map(resolve).collect();
        if own_variables.is_empty() {
            return parent_scope;
        }
        let scope = Rc::new((parent_scope, own_variables));
        Some(*self.indexes.entry(scope.clone()).or_insert_with(|| {
            self.value_count += scope.1.len();
            self.scopes.push(scope);
            self.scopes.len() - 1
        }))
    }

    fn get(&self, scope: VariableScope, name: &str) -> Option<&Rc<str>> {
        let mut scopes = std::iter::successors(scope, |&scope_index| self.scopes[scope_index].0);
        scopes.find_map(|scope_index| self.scopes[scope_index].1.get(name))
    }

    /// Returns `value` with its variables substituted, or `None` if one is not defined.
    pub fn resolve_value(&self, scope: VariableScope, value: &str) -> Option<String> {
        self.substitute(scope, &VariableMap::new(), value, &mut Vec::new(), &mut 0)
    }

    /// `declared` holds the unresolved variables of the element, and `path` those being resolved.
    fn substitute(
        &self,
        scope: VariableScope,
        declared: &VariableMap,
        value: &str,
        path: &mut Vec<Rc<str>>,
        reference_count: &mut usize,
    ) -> Option<String> {
        let (mut result, mut rest) = (String::new(), value);
        while let Some((before, after)) = rest.split_once("var(") {
            *reference_count += 1;
            let mut depth = 1;
            let end = after.find(|c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                depth == 0
            });
            let is_within_limits =
                *reference_count <= MAX_REFERENCES && result.len() <= MAX_VALUE_BYTES;
            let Some(end) = end.filter(|_| is_within_limits) else {
                return Some(UNKNOWN_VALUE.into());
            };
            let mut arguments = after[..end].splitn(2, ',').map(str::trim);
            let name = arguments.next()?;
            // A name with escapes is stored without them.
            if name.contains('\\') {
                return Some(UNKNOWN_VALUE.into());
            }
            let defined = match declared.get_key_value(name) {
                Some((name, _)) if path.contains(name) => return None,
                Some((name, value)) => {
                    path.push(name.clone());
                    let value = self.substitute(scope, declared, value, path, reference_count);
                    path.pop();
                    value
                }
                None => self.get(scope, name).map(|value| value.to_string()),
            };
            let substitution = match defined.filter(|value| value != UNDEFINED) {
                Some(value) => value,
                None => {
                    self.substitute(scope, declared, arguments.next()?, path, reference_count)?
                }
            };
            result.extend([before, &substitution]);
            rest = &after[end + 1..];
        }
        result += rest;
        Some(if result.len() <= MAX_VALUE_BYTES {
            result.trim().into()
        } else {
            UNKNOWN_VALUE.into()
        })
    }
}
