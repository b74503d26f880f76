//! Indices in terms of loop variables, with an unknown for each value that cannot be.
//!
//! ```text
//! let j = 2 * i;   a[j + 1]   =>   a[2 * i + 1]
//! let j = at[i];   a[j + 1]   =>   a[u + 1], with a new `u` in each iteration of `i`
//! ```
//!
//! Two loads are never taken to be equal, even of one element, since a store may lie between them.

use super::Collector;
use crate::analysis::access::Unknown;
use crate::ext::*;
use crate::ir::{Expr, ExprKind, Range, Rewriter, Scalar, Var, VarKind};

/// A variable with a larger value stays an unknown, so that a chain of `let`s never grows into a tree.
const INLINED_NODES: usize = 256;

impl Collector {
    pub(super) fn define(&mut self, var: &Var, value: &Expr) {
        self.found
            .defined
            .push((var.clone(), self.place.loops.len()));
        if value.scalar() == Scalar::Handle {
            self.handles.insert(var.clone(), self.owner_of(value));
        } else if var.kind() == VarKind::Index && value.as_load().is_some() {
            // It is its own unknown, so that what is computed from it stays exact.
        } else if value.scalar().int_range().is_some() && value.nodes() <= INLINED_NODES {
            let resolved = self.resolve(value);
            // Data wraps, so it may stand in an index only where that makes no difference.
            let keeps_value = || {
                let is_exact = var.kind() == VarKind::Index && value.is_index();
                is_exact
                    || !resolved.is_index()
                    || self
                        .found
                        .facts(&self.place.loops, &self.place.guards)
                        .is_exact_as_data(&resolved)
            };
            if resolved.nodes() <= INLINED_NODES && keeps_value() {
                self.values.set_var(var, resolved);
                return;
            }
        }
        self.unknown(var.clone());
    }

    pub(super) fn unknown(&mut self, var: Var) -> Expr {
        self.unknowns.insert(var.clone(), self.place.loops.len());
        var.into()
    }

    /// `expr` in terms of loop variables, with a new unknown for each value that comes from memory.
    pub(super) fn resolve(&mut self, expr: &Expr) -> Expr {
        if !expr.reads_memory() {
            return self.values.expr(expr);
        }
        let pure = expr.replace(&mut |node| match node.kind() {
            _ if !node.reads_memory() => Some(node.clone()),
            ExprKind::Binary(..)
            | ExprKind::Unary(..)
            | ExprKind::Cast(_)
            | ExprKind::Ramp(..)
            | ExprKind::Broadcast(_) => None,
            _ => Some(self.unknown(Var::data("data", node.dtype()))),
        });
        self.values.expr(&pure)
    }

    pub(super) fn resolve_range(&mut self, range: &Range) -> Range {
        Range::new(self.resolve(&range.min), self.resolve(&range.extent))
    }

    pub(super) fn unknowns_in<'a>(&self, exprs: impl Iterator<Item = &'a Expr>) -> Vec<Unknown> {
        let mut found: Vec<Unknown> = Vec::new();
        for expr in exprs.filter(|_| !self.unknowns.is_empty()) {
            expr.visit(|node| {
                if let Some((var, &depth)) = node
                    .as_var()
                    .and_then(|var| self.unknowns.get_key_value(var))
                    && !found.iter().any(|unknown| unknown.var == *var)
                {
                    found.push(Unknown {
                        var: var.clone(),
                        depth,
                    });
                }
            });
        }
        found
    }
}
