//! Makes every index variable, index and extent an `i64`, so that exact arithmetic does not wrap.
//!
//! ```text
//! for i in 0i32..8 { let j = i * 4; y[j + 1] = 0; }   =>   for i in 0i64..8 { y[i * 4 + 1] = 0; }
//! ```
//!
//! Loops of one iteration and names for small index expressions are replaced by their values on
//! the way, which leaves conditions and indices in terms of loop variables and sizes alone.

use rustc_hash::FxHashMap;

use crate::arith::is_modest;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, Load, LoopKind, PrimFunc, Range, Rewriter, Scalar, Stmt,
    StmtKind, Store, Var, VarKind,
};
use crate::updated;

/// The largest value that replaces its name. It keeps chains of `let` from growing into trees.
const INLINED_NODES: usize = 48;

pub(crate) fn widen(func: &PrimFunc) -> PrimFunc {
    Widener::default().func(func)
}

#[derive(Default)]
struct Widener {
    /// The `i64` value of each index variable that changes.
    values: FxHashMap<Var, Expr>,
    /// Data variables that only name index arithmetic.
    aliases: FxHashMap<Var, Expr>,
    buffers: FxHashMap<Buffer, Buffer>,
}

impl Widener {
    /// An integer in a place where index arithmetic is exact.
    fn index(&mut self, expr: &Expr) -> Expr {
        if expr.is_index() {
            return self.exact(expr);
        }
        let data = self.expr(expr).cast(Scalar::I64);
        // With only sums and products, wrapping changes no index that is in bounds.
        let seen_through = self.without_aliases(&data);
        let is_same = |index: &Expr| is_modest(index) || is_polynomial(index);
        seen_through.filter(is_same).unwrap_or(data)
    }

    fn indices(&mut self, indices: &[Expr]) -> Vec<Expr> {
        indices.iter().map(|index| self.index(index)).collect()
    }

    fn exact(&self, index: &Expr) -> Expr {
        match index.kind() {
            ExprKind::Int(_) => index.cast(Scalar::I64),
            ExprKind::Var(var) => self.values.get(var).unwrap_or(index).clone(),
            ExprKind::Cast(inner) => index.descend(|| self.exact(inner)),
            _ => index.map_children(|child| self.exact(child)),
        }
    }

    fn without_aliases(&self, data: &Expr) -> Option<Expr> {
        if data.reads_memory() || data.scalar() != Scalar::I64 {
            return None;
        }
        let replaced = data.replace(&mut |node| self.aliases.get(node.as_var()?).cloned());
        replaced.is_index().then_some(replaced)
    }

    fn comparison(&mut self, op: BinaryOp, a: &Expr, b: &Expr) -> Expr {
        if a.is_index() && b.is_index() {
            return Expr::binary(op, self.exact(a), self.exact(b));
        }
        let (a, b) = (self.expr(a), self.expr(b));
        // Data wraps and index arithmetic does not, so they compare alike only far from the limits.
        let modest = |side| self.without_aliases(side).filter(is_modest);
        let (a, b) = modest(&a).zip(modest(&b)).unwrap_or((a, b));
        Expr::binary(op, a, b)
    }

    fn binding(&mut self, var: &Var, value: &Expr) -> Stmt {
        // A value that may fail must be evaluated where it is named, even if nothing uses it.
        let is_small = |value: &Expr| value.nodes() <= INLINED_NODES && !may_fail(value);
        if var.kind() != VarKind::Index {
            let value = self.expr(value);
            if let Some(alias) = self.without_aliases(&value).filter(is_small) {
                self.aliases.insert(var.clone(), alias);
            }
            return Stmt::bind(var.clone(), value);
        }
        let value = self.index(value);
        if value.is_index() && is_small(&value) {
            self.values.insert(var.clone(), value);
            return Stmt::empty();
        }
        Stmt::bind(self.define_var(var), value)
    }
}

fn may_fail(expr: &Expr) -> bool {
    expr.any(|node| node.doubtful_divisor().is_some())
}

fn is_polynomial(index: &Expr) -> bool {
    use BinaryOp::{Add, Mul, Sub};
    !index.any(
        |node| matches!(node.kind(), ExprKind::Binary(op, ..) if !matches!(op, Add | Sub | Mul)),
    )
}

impl Rewriter for Widener {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.descend(|| match expr.kind() {
            ExprKind::Var(var) => match self.values.get(var) {
                Some(value) => value.cast(expr.scalar()),
                None => expr.clone(),
            },
            ExprKind::Binary(op, a, b) if op.is_comparison() => self.comparison(*op, a, b),
            ExprKind::Load(load) => Expr::from(Load::new(
                &self.buffer(&load.buffer),
                self.indices(&load.indices),
                load.mask.as_ref().map(|mask| self.expr(mask)),
            ))
            .at_line(expr.line()),
            ExprKind::AddressOf(buffer, indices) => {
                self.buffer(buffer).address_of(self.indices(indices))
            }
            ExprKind::Let(var, value, body) if var.kind() == VarKind::Index => {
                let value = self.index(value);
                Expr::let_in(self.define_var(var), value, self.expr(body))
            }
            _ => self.walk_expr(expr),
        })
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Let(var, value) => self.binding(var, value),
            StmtKind::Store(store) => Stmt::from(updated!(Store {
                value: self.expr(&store.value),
                buffer: self.buffer(&store.buffer),
                indices: self.indices(&store.indices),
                mask: store.mask.as_ref().map(|mask| self.expr(mask)),
                ..store.clone()
            })),
            StmtKind::For(inner)
                if inner.range.extent.as_int() == Some(1)
                    && inner.attrs.is_empty()
                    && !matches!(inner.kind, LoopKind::Bound(_)) =>
            {
                let first = self.binding(&inner.var, &inner.range.min);
                Stmt::seq([first, crate::stack::with_stack(|| self.stmt(&inner.body))])
            }
            _ => self.walk_stmt(stmt),
        }
    }

    fn range(&mut self, range: &Range) -> Range {
        Range::new(self.index(&range.min), self.index(&range.extent))
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        let (shape, strides) = (self.indices(&buffer.shape), self.indices(&buffer.strides));
        let wide =
            buffer.with(|info| (info.shape, info.strides, info.offset) = (shape, strides, None));
        self.buffers.insert(buffer.clone(), wide.clone());
        wide
    }

    fn define_var(&mut self, var: &Var) -> Var {
        if var.kind() != VarKind::Index || var.dtype() == Scalar::I64 {
            return var.clone();
        }
        let wide = var.retyped(Scalar::I64);
        self.values.insert(var.clone(), wide.expr());
        wide
    }
}
