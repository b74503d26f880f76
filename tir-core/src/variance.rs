//! The loops that each variable and scalar of a nest may change with.
//!
//! ```text
//! for p in 0..P {
//!     let mut j = 7;  let mut s = 0.0;              j changes with i alone, so the lanes of p can share it
//!     for i in 0..8 { s += x[p] * y[j]; j = i; }    s changes with both
//! }
//! ```
//!
//! A scalar changes with whatever its values do, and with the conditions and loops that lie between its
//! allocation and its stores. A `while` counts as changing with every loop around it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ext::*;
use crate::ir::{Buffer, Expr, ExprKind, Stmt, StmtKind, Var};

type Loops = FxHashSet<Var>;

#[derive(Default)]
pub(crate) struct Variance {
    vars: FxHashMap<Var, Loops>,
    /// The buffers that the nest allocates.
    buffers: FxHashMap<Buffer, Own>,
    loops: Vec<Var>,
    /// What each enclosing condition or loop changes with.
    control: Vec<Loops>,
    has_grown: bool,
}

struct Own {
    changes_with: Loops,
    /// How much of the control lies outside its allocation.
    depth: usize,
}

impl Variance {
    pub fn of(nest: &Stmt) -> Self {
        let mut variance = Self::default();
        variance.stmt(nest);
        // A later store may reach an earlier load.
        while std::mem::take(&mut variance.has_grown) {
            variance.stmt(nest);
        }
        variance
    }

    /// The loops that a buffer which the nest allocates may change with.
    pub fn of_buffer(&self, buffer: &Buffer) -> Option<&Loops> {
        Some(&self.buffers.get(buffer)?.changes_with)
    }

    /// Whether `node` is a variable or an own buffer's element that may change with the loop `var`.
    pub fn is_changing(&self, node: &Expr, var: &Var) -> bool {
        self.of_node(node).is_some_and(|loops| loops.contains(var))
    }

    fn of_node(&self, node: &Expr) -> Option<&Loops> {
        match node.kind() {
            ExprKind::Var(var) => self.vars.get(var),
            ExprKind::Load(load) => self.of_buffer(&load.buffer),
            _ => None,
        }
    }

    fn of_exprs<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Loops {
        let mut all = Loops::default();
        for expr in exprs {
            expr.visit(|node| {
                if let ExprKind::Let(var, ..) = node.kind() {
                    self.vars
                        .insert(var.clone(), self.loops.iter().cloned().collect());
                }
                all.extend(self.of_node(node).into_iter().flatten().cloned());
                all.extend(
                    self.loops
                        .iter()
                        .filter(|_| node.as_call().is_some())
                        .cloned(),
                );
            });
        }
        all
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let (mut exprs, outer) = (Vec::new(), (self.loops.len(), self.control.len()));
        stmt.for_each_expr(|expr| exprs.push(expr));
        let mut own = self.of_exprs(exprs);
        match stmt.kind() {
            StmtKind::Let(var, _) => _ = self.vars.insert(var.clone(), own),
            StmtKind::Alloc(buffer) => self.allocate(buffer),
            StmtKind::Store(store) => {
                if let Some(Own {
                    changes_with,
                    depth,
                }) = self.buffers.get_mut(&store.buffer)
                {
                    let known = changes_with.len();
                    changes_with.extend(
                        own.into_iter()
                            .chain(self.control[*depth..].iter().flatten().cloned()),
                    );
                    self.has_grown |= changes_with.len() > known;
                }
            }
            StmtKind::For(inner) => {
                own.insert(inner.var.clone());
                self.vars.insert(inner.var.clone(), own.clone());
                self.loops.push(inner.var.clone());
                self.control.push(own);
            }
            StmtKind::While(..) => self.control.push(self.loops.iter().cloned().collect()),
            StmtKind::If(..) => self.control.push(own),
            StmtKind::Block(block) => {
                for axis in &block.axes {
                    let loops = self.of_exprs([&axis.value]);
                    self.vars.insert(axis.var.clone(), loops);
                }
                block.allocs.iter().for_each(|buffer| self.allocate(buffer));
            }
            _ => {}
        }
        stmt.for_each_child(|child| self.stmt(child));
        self.loops.truncate(outer.0);
        self.control.truncate(outer.1);
    }

    fn allocate(&mut self, buffer: &Buffer) {
        // Only a scalar is followed. An array is new in each iteration.
        let is_scalar = buffer.shape.iter().all(|extent| extent.as_int() == Some(1));
        let changes_with = self.loops.iter().filter(|_| !is_scalar).cloned().collect();
        let depth = self.control.len();
        self.buffers.entry(buffer.clone()).or_insert(Own {
            changes_with,
            depth,
        });
    }
}
