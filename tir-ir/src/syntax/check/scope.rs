//! The names in scope.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Value;

/// A stack of definitions, of which a closure sees only those made before it and inside it.
#[derive(Default)]
pub(super) struct Scope {
    stack: Vec<(String, Value)>,
    positions: FxHashMap<String, Vec<usize>>,
    hidden: Vec<Range<usize>>,
}

impl Scope {
    pub(super) fn define(&mut self, name: String, value: Value) {
        self.positions
            .entry(name.clone())
            .or_default()
            .push(self.stack.len());
        self.stack.push((name, value));
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        let is_visible = |at: &&usize| !self.hidden.iter().any(|range| range.contains(at));
        let at = self.positions.get(name)?.iter().rev().find(is_visible)?;
        Some(&self.stack[*at].1)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.stack.iter().map(|(name, _)| name.as_str())
    }

    pub(super) fn mark(&self) -> usize {
        self.stack.len()
    }

    /// Forgets what has been defined since `mark`.
    pub(super) fn release(&mut self, mark: usize) {
        for (name, _) in self.stack.drain(mark..) {
            self.positions.get_mut(&name).and_then(Vec::pop);
        }
    }

    /// Hides what has been defined since `mark`, until the matching [`Scope::reveal`].
    pub(super) fn hide(&mut self, mark: usize) {
        self.hidden.push(mark..self.stack.len());
    }

    pub(super) fn reveal(&mut self) {
        self.hidden.pop();
    }
}
