//! What is known, and what is guessed, at some point of a function.

use super::{Guesses, Nest, product};
use crate::analysis::facts::learn;
use crate::arith::Analyzer;
use crate::ir::{Expr, Loop, PrimFunc, Range, Stmt, StmtKind, Var};

#[derive(Clone)]
pub(crate) struct Place {
    pub facts: Analyzer,
    pub guesses: Guesses,
}

impl Place {
    pub fn of(func: &PrimFunc) -> Self {
        Self {
            facts: Analyzer::for_func(func),
            guesses: Guesses::of(func),
        }
    }

    pub fn enter(&mut self, outer: &Loop) {
        self.facts.bind_range(&outer.var, &outer.range);
        self.guesses.enter(&outer.var, &outer.range);
    }

    /// The place within `loops`.
    pub fn inside(&self, loops: &[(Var, Range)]) -> Self {
        let mut inside = self.clone();
        for (var, range) in loops {
            inside.facts.bind_range(var, range);
            inside.guesses.enter(var, range);
        }
        inside
    }

    pub fn define(&mut self, var: &Var, value: &Expr) {
        self.facts.bind_value(var, value);
        self.guesses.define(var, value);
    }

    /// Goes on to the next statement of a sequence.
    pub fn pass(&mut self, done: &Stmt) {
        match done.kind() {
            StmtKind::Let(var, value) => self.define(var, value),
            _ => learn(done, &mut self.facts),
        }
    }

    pub fn describe(&self, stmt: &Stmt) -> Nest {
        Nest::under(stmt, &self.guesses, &self.facts)
    }

    /// About how many points `loops` have, none of whose ranges moves with another.
    pub fn points(&self, loops: &[(Var, Range)]) -> i64 {
        product((loops.iter()).map(|(_, range)| self.guesses.length(&range.extent)))
    }
}
