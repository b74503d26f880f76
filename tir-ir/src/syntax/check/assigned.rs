//! Definite initialisation: a variable that is declared without a value has one on every path to a read.
//!
//! ```text
//! let x; if c { x = 1; } else { x = 2; } y[0] = x;   is accepted
//! let x; if c { x = 1; } y[0] = x;                   is refused
//! ```

use rustc_hash::FxHashSet;

use super::branch::Arm;
use super::facts::Fact;
use super::loops::{SKIP, STOP};
use super::program::Origin;
use super::{At, Checked, Checker, Value, View, advise};
use crate::ext::*;
use crate::ir::{Buffer, Expr, ExprKind, UnaryOp};

/// What may be so at a point, by one of the paths that lead there.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Doubt {
    /// The variable has no value yet.
    Unset(Buffer),
    Arrangement(super::moves::Arrangement),
}

/// All the doubts at a point. There are none where control never gets.
pub(super) type Unset = FxHashSet<Doubt>;

impl Checker<'_, '_> {
    /// Notes a variable that is declared without a value.
    pub(super) fn note_declared(&mut self, variable: &View, is_mutable: bool) {
        // The printer writes each of the IR's variables with `mut`.
        if is_mutable {
            self.maybe_printed.insert(variable.buffer.clone());
        }
        self.unset.insert(Doubt::Unset(variable.buffer.clone()));
    }

    pub(super) fn may_be_unset(&self, variable: &View) -> bool {
        self.unset.contains(&Doubt::Unset(variable.buffer.clone()))
    }

    /// Notes a `let mut name = false`. In a file, it may be the flag that stands for a `break` or a
    /// `continue` in printed text, from which the paths that lead to a read cannot be told.
    pub(super) fn note_flag(&mut self, name: &str) {
        let name = name.trim_end_matches(|c: char| c == '_' || c.is_ascii_digit());
        self.jumps_by_flags |= self.items.origin == Origin::File && [STOP, SKIP].contains(&name);
    }

    pub(super) fn note_assigned(&mut self, variable: &View) {
        if self.unset.remove(&Doubt::Unset(variable.buffer.clone())) && self.block_depth > 0 {
            self.in_blocks.insert(variable.buffer.clone());
        }
    }

    pub(super) fn check_assigned(&mut self, variable: &View, at: At) -> Checked<()> {
        if !self.may_be_unset(variable)
            || self.maybe_printed.contains(&variable.buffer)
                && (self.defers_checks || self.jumps_by_flags)
            || self.block_depth > 0
            || self.in_blocks.contains(&variable.buffer)
        {
            return Ok(());
        }
        let name = &variable.buffer.name;
        advise(
            at,
            format!("`{name}` may be read before it has a value"),
            format!("assign it on every path that leads here, or write `let mut {name} = …`"),
        )
    }

    /// What is unset once `condition`, which has just been evaluated, turns out to be `outcome`.
    pub(super) fn unset_where(&self, condition: &Expr, outcome: bool) -> Unset {
        match (condition.kind(), &self.decided) {
            (ExprKind::Unary(UnaryOp::Not, opposite), _) => self.unset_where(opposite, !outcome),
            (_, Some((last, outcomes))) if last.same(condition) => {
                outcomes[usize::from(outcome)].clone()
            }
            _ => self.unset.clone(),
        }
    }

    /// The arm that runs where `condition` is `outcome`, and these variables are `unset`.
    pub(super) fn arm_where(
        &mut self,
        (condition, outcome): (&Expr, bool),
        unset: Unset,
        evaluate: impl FnOnce(&mut Self) -> Checked<Value>,
    ) -> Checked<Arm> {
        self.arm(|this| {
            this.facts.push(Fact::Holds(if outcome {
                condition.clone()
            } else {
                !condition
            }));
            this.unset = unset;
            evaluate(this)
        })
    }
}
