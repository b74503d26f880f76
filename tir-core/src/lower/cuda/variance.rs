//! Which values differ between the iterations of which bound loops.
//!
//! ```text
//! for i on threadIdx.x {
//!     alloc s; for j on threadIdx.x { s[j] = x[j]; }   // the same for every `i`, and divided along x
//!     alloc t; t[0] = s[i];                            // varies with `i`
//! }
//! ```
//!
//! A buffer that is allocated inside a bound loop and holds the same in each iteration needs only
//! one copy, written once. That is what makes a cooperative fetch mean what its loops say.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::tree::{bound_axis, target};
use crate::ext::*;
use crate::ir::*;
use crate::stack::with_stack;

/// Bound loops, by their variables.
pub(super) type Loops = BTreeSet<Var>;

#[derive(Default)]
pub(super) struct Variance {
    vars: FxHashMap<Var, Loops>,
    buffers: FxHashMap<Buffer, Temporary>,
    /// The loops that are bound to blocks.
    blocks: Loops,
    changed: bool,
}

/// What is known of a buffer that the kernel allocates.
#[derive(Clone, Default)]
pub(super) struct Temporary {
    /// The bound loops around its allocation.
    pub around: Loops,
    /// Those of them in whose iterations it holds different values.
    pub varies: Loops,
    /// The axes of the loops inside its scope that divide its writes among them.
    pub divided: BTreeSet<ThreadAxis>,
}

impl Variance {
    pub fn of(kernel: &Stmt) -> Self {
        let mut variance = Self {
            changed: true,
            ..Self::default()
        };
        // A read may come before the write that makes its buffer vary. The sets only grow, so this
        // ends.
        while std::mem::take(&mut variance.changed) {
            variance.walk(kernel, &mut Vec::new(), &Loops::new());
        }
        variance
    }

    pub fn temporary(&self, buffer: &Buffer) -> Option<&Temporary> {
        self.buffers.get(buffer)
    }

    /// Whether the kernel allocates `buffer`, and it holds the same for every thread of a block.
    pub fn is_uniform(&self, buffer: &Buffer) -> bool {
        self.temporary(buffer)
            .is_some_and(|it| it.varies.is_subset(&self.blocks))
    }

    /// The loops on which the expressions of this statement itself depend.
    pub fn of_header(&self, stmt: &Stmt) -> Loops {
        let mut loops = Loops::new();
        stmt.for_each_expr(|expr| {
            expr.visit(|node| {
                let of_var = node.as_var().and_then(|var| self.vars.get(var));
                loops.extend(of_var.into_iter().flatten().cloned());
                node.kind()
                    .for_each_buffer(|buffer| loops.extend(self.of_buffer(buffer).cloned()));
            });
        });
        loops
    }

    /// Whether this statement itself does something else in each iteration of the loop `var`.
    pub fn header_varies(&self, stmt: &Stmt, var: &Var) -> bool {
        let own = match stmt.kind() {
            StmtKind::Alloc(buffer) => Some(buffer),
            _ => target(stmt),
        };
        own.is_some_and(|buffer| self.of_buffer(buffer).any(|it| it == var))
            || self.of_header(stmt).contains(var)
    }

    fn of_buffer(&self, buffer: &Buffer) -> impl Iterator<Item = &Var> {
        self.buffers
            .get(buffer)
            .into_iter()
            .flat_map(|it| &it.varies)
    }

    /// `control` holds the loops that decide whether `stmt` runs, or how often: a write varies with
    /// them too.
    fn walk(&mut self, stmt: &Stmt, around: &mut Vec<(Var, ThreadAxis)>, control: &Loops) {
        let loops = &self.of_header(stmt) | control;
        let depth = around.len();
        match stmt.kind() {
            StmtKind::Let(var, _) => _ = self.vars.insert(var.clone(), self.of_header(stmt)),
            StmtKind::For(nest) => {
                let mut own = self.of_header(stmt);
                if let Some(axis) = bound_axis(nest) {
                    own.insert(nest.var.clone());
                    self.blocks
                        .extend(matches!(axis, ThreadAxis::Block(_)).then(|| nest.var.clone()));
                    around.push((nest.var.clone(), axis));
                }
                self.vars.insert(nest.var.clone(), own);
            }
            StmtKind::Alloc(buffer) => {
                let temporary = self.buffers.entry(buffer.clone()).or_default();
                temporary.around = around.iter().map(|(var, _)| var.clone()).collect();
            }
            _ => {}
        }
        if let Some(temporary) = target(stmt).and_then(|buffer| self.buffers.get_mut(buffer)) {
            for (var, axis) in around.iter() {
                if !temporary.around.contains(var) {
                    temporary.divided.insert(*axis);
                } else if loops.contains(var) {
                    self.changed |= temporary.varies.insert(var.clone());
                }
            }
        }
        stmt.for_each_child(|child| with_stack(|| self.walk(child, around, &loops)));
        around.truncate(depth);
    }
}
