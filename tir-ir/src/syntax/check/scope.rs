//! The names in scope.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::expand::Frame;
use super::{Checked, Checker, Value};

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
}

/// A point in the source, as far as the meaning of names goes.
#[derive(Clone, Default)]
pub(super) struct Site {
    /// How many definitions had been made there.
    height: usize,
    hidden: Vec<Range<usize>>,
    frame: Option<Rc<Frame>>,
}

impl Site {
    /// The same, but with no variables in sight.
    pub(super) fn without_names(&self) -> Self {
        Self {
            frame: self.frame.clone(),
            ..Self::default()
        }
    }

    /// The start of an expanded helper, which sees none of its caller's names.
    pub(super) fn of_helper(frame: Frame) -> Self {
        Self {
            frame: Some(frame.into()),
            ..Self::default()
        }
    }
}

impl Checker<'_, '_> {
    pub(super) fn site(&self) -> Site {
        Site {
            height: self.scope.mark(),
            hidden: self.scope.hidden.clone(),
            frame: self.frame.clone(),
        }
    }

    /// Runs `evaluate` with the names that `site` sees, and forgets those that it defines.
    pub(super) fn within<T>(
        &mut self,
        site: &Site,
        evaluate: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        let (mark, mut hidden) = (self.scope.mark(), site.hidden.clone());
        hidden.push(site.height..mark);
        let outer = (
            std::mem::replace(&mut self.scope.hidden, hidden),
            std::mem::replace(&mut self.frame, site.frame.clone()),
        );
        let result = evaluate(self);
        self.scope.release(mark);
        (self.scope.hidden, self.frame) = outer;
        result
    }
}
