//! Makes arithmetic on loop variables wrap, as it does in Rust, unless it is known not to.
//!
//! ```text
//! if i * 1103515245 < 0 { … }   =>   if { #[data] let value = i * 1103515245; value } < 0 { … }
//! ```
//!
//! The IR takes such arithmetic as exact where it is compared, named, or used as an index. Sums and
//! products in an index are left so: if they overflow, the index is out of bounds. A function with
//! `#[index(…)]` is not rewritten, and the printer says so of any that would be.
//!
//! The ends of a range are made to wrap by the checker, before blocks and adapters copy them.

use super::bounds::Bounds;
use super::rules::distant_end;
use crate::analysis::infer_regions;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Expr, ExprKind, Load, PrimFunc, Range, Rewriter, Scalar, Stmt, StmtKind, Store, Var,
    VarKind,
};

/// `body` with whatever may overflow made to wrap, if there is any.
pub(super) fn with_wrapping(body: &Stmt) -> Option<Stmt> {
    let mut bounds = Bounds::trusting();
    let mut wrapper = Wrapper::new(&mut bounds);
    let body = wrapper.stmt(body);
    (wrapper.wrapped > 0).then_some(body)
}

/// Whether `func` would change if it were read as Rust.
pub(super) fn needs_exact_indices(func: &PrimFunc) -> bool {
    let mut bounds = Bounds::trusting();
    let mut wrapper = Wrapper::new(&mut bounds);
    wrapper.stmt(&func.body);
    let is_changed = |range: &Range, bounds: &mut Bounds| {
        let Range { min, extent } = range;
        let is_sum = min.as_int() != Some(0)
            && min.scalar() == extent.scalar()
            && distant_end(range).is_none();
        let counts_sizes = min.scalar() == Scalar::I64 && !func.sizes.is_empty();
        end_may_wrap(min, bounds)
            || end_may_wrap(extent, bounds)
            || is_sum && end_may_wrap(&(min + extent), bounds)
            || is_sum && !counts_sizes && bounds.sum_may_wrap(min, extent)
    };
    wrapper.wrapped > 0
        || func.body.any(|stmt| match stmt.kind() {
            StmtKind::For(inner) => is_changed(&inner.range, &mut bounds),
            _ => false,
        })
}

/// Whether the index arithmetic in the `end` of a range may overflow unseen. Lowering checks sums
/// and products of 64 bits.
pub(super) fn end_may_wrap(end: &Expr, bounds: &mut Bounds) -> bool {
    let mut wrapper = Wrapper::new(bounds);
    match end.scalar() {
        _ if !end.is_index() => {}
        Scalar::I32 => drop(wrapper.operand(end)),
        _ => drop(wrapper.index(end)),
    }
    wrapper.wrapped > 0
}

/// [`with_wrapping`], for one value or condition.
pub(super) fn wrapping_value(value: &Expr, bounds: &mut Bounds) -> Expr {
    Wrapper::new(bounds).operand(value)
}

/// `x` as data, whose arithmetic wraps even where that of an index is exact.
pub(super) fn as_data(x: &Expr) -> Expr {
    let var = Var::data("value", x.dtype());
    if x.is_index() {
        Expr::let_in(var.clone(), x.clone(), var.into())
    } else {
        x.clone()
    }
}

struct Wrapper<'a> {
    bounds: &'a mut Bounds,
    wrapped: usize,
}

impl<'a> Wrapper<'a> {
    fn new(bounds: &'a mut Bounds) -> Self {
        Self { bounds, wrapped: 0 }
    }

    /// A value of which every bit matters.
    fn operand(&mut self, value: &Expr) -> Expr {
        if !value.is_index() {
            return self.expr(value);
        }
        if !self.bounds.may_overflow(value) {
            return value.clone();
        }
        self.wrapped += 1;
        as_data(&self.expr(value))
    }

    fn index(&mut self, index: &Expr) -> Expr {
        use BinaryOp::{Add, Mul, Sub};
        match index.kind() {
            _ if !index.is_index() => self.expr(index),
            ExprKind::Binary(op, ..) if !matches!(op, Add | Sub | Mul) => {
                index.map_children(|operand| self.operand(operand))
            }
            _ => index.map_children(|part| self.index(part)),
        }
    }

    fn indices(&mut self, indices: &[Expr]) -> Vec<Expr> {
        indices.iter().map(|index| self.index(index)).collect()
    }

    fn binding(&mut self, var: &Var, value: &Expr) -> Expr {
        let value = match var.kind() {
            VarKind::Index if var.dtype() == value.dtype() => self.operand(value),
            _ => self.expr(value),
        };
        self.bounds.bind_value(var, &value);
        value
    }
}

impl Rewriter for Wrapper<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.descend(|| match expr.kind() {
            // A divisor is compared with zero.
            ExprKind::Binary(op, a, b) if op.is_division() && b.is_index() => {
                let operands = [self.expr(a), self.operand(b)];
                let mut operands = operands.into_iter();
                expr.map_children(|old| operands.next().unwrap_or_else(|| old.clone()))
            }
            _ if expr.is_index() && !expr.any(|it| it.variable_divisor().is_some()) => expr.clone(),
            ExprKind::Binary(op, a, b) if op.is_comparison() && a.is_index() && b.is_index() => {
                Expr::binary(*op, self.operand(a), self.operand(b))
            }
            ExprKind::Let(var, value, body) => {
                Expr::let_in(var.clone(), self.binding(var, value), self.expr(body))
            }
            ExprKind::Load(load) => Expr::from(Load {
                indices: self.indices(&load.indices),
                ..load.clone()
            })
            .at_line(expr.line()),
            _ => self.walk_expr(expr),
        })
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Let(var, value) => Stmt::bind(var.clone(), self.binding(var, value)),
            StmtKind::Store(store) => {
                self.bounds.note_store(store);
                Stmt::from(Store {
                    value: self.expr(&store.value),
                    indices: self.indices(&store.indices),
                    ..store.clone()
                })
            }
            StmtKind::For(inner) => {
                self.bounds.bind_range(&inner.var, &inner.range);
                self.walk_stmt(stmt)
            }
            // A header is no part of Rust.
            StmtKind::Block(block) => {
                for axis in &block.axes {
                    self.bounds.bind_range(&axis.var, &axis.domain);
                }
                let (before, mut block) = (self.wrapped, block.clone());
                crate::stack::with_stack(|| {
                    block.init = block.init.as_ref().map(|init| self.stmt(init));
                    block.body = self.stmt(&block.body);
                });
                if self.wrapped > before && !block.axes.is_empty() {
                    (block.reads, block.writes) = infer_regions(&block);
                }
                block.into()
            }
            _ => self.walk_stmt(stmt),
        }
    }

    /// The loops around a block must keep the extents of its axes.
    fn range(&mut self, range: &Range) -> Range {
        range.clone()
    }
}
