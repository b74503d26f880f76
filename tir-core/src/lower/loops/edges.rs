//! Writes the body of a loop so that, in a vector at a fixed place, its indices and masks fold to constants.
//!
//! ```text
//! for k in 0..3 { if y > 0 && x + k > 0 { a } }   =>   for k unrolled { if y > 0 { if x + k > 0 { a } } }
//! ```
//!
//! Its loads are then shuffles of whole vectors. The parts of a condition change places only if none of them
//! reads memory or can fail.

use rustc_hash::FxHashSet;

use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Loop, LoopKind, Stmt, StmtKind, Var};
use crate::lower::context::{is_total, unrolled_size};

/// The nodes that the loops over a window may be written out to.
const WINDOW_NODES: usize = 1500;

/// The body of `whole` in that form, if it has one.
pub(super) fn with_constant_lanes(whole: &Loop) -> Option<Stmt> {
    let must_stay = |stmt: &Stmt| match stmt.kind() {
        StmtKind::For(inner) => inner.range.extent.as_int().is_none(),
        kind => matches!(kind, StmtKind::While(..)),
    };
    (!whole.body.any(must_stay)).then_some(())?;
    let mut edge = Edge {
        lane: &whole.var,
        constants: FxHashSet::from_iter([whole.var.clone()]),
        is_constant: true,
    };
    let body = edge.stmt(&whole.body);
    let is_small = edge.constants.len() == 1 || unrolled_size(&body) <= WINDOW_NODES;
    (edge.is_constant && is_small).then_some(body)
}

struct Edge<'a> {
    lane: &'a Var,
    /// The variables that will be constants.
    constants: FxHashSet<Var>,
    /// Whether every mask so far will be one.
    is_constant: bool,
}

impl Edge<'_> {
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        self.constants
            .extend(stmt.as_loop().map(|it| it.var.clone()));
        let stmt = (stmt.map_own_exprs(|expr| self.expr(expr))).map_children(|it| self.stmt(it));
        match stmt.kind() {
            StmtKind::For(inner) => inner.with_kind(LoopKind::Unrolled).into(),
            StmtKind::If(condition, then, otherwise) => {
                match self.separated(condition, otherwise.is_none().then_some(BinaryOp::And)) {
                    Some([shared, own]) => Stmt::when(shared, Stmt::when(own, then.clone())),
                    None => stmt,
                }
            }
            _ => stmt,
        }
    }

    fn expr(&mut self, expr: &Expr) -> Expr {
        if !expr.reads_memory() {
            return expr.clone();
        }
        let expr = expr.map_children(|operand| self.expr(operand));
        let ExprKind::If(condition, a, b) = expr.kind() else {
            return expr;
        };
        // The arm that is taken outside the border is written twice.
        let op = match [a, b].map(|arm| arm.depth() == 1) {
            [_, true] => Some(BinaryOp::And),
            [true, _] => Some(BinaryOp::Or),
            _ => None,
        };
        let Some([shared, own]) = self.separated(condition, op) else {
            return expr;
        };
        let inner = Expr::if_else(own, a.clone(), b.clone());
        match op {
            Some(BinaryOp::And) => Expr::if_else(shared, inner, b.clone()),
            _ => Expr::if_else(shared, a.clone(), inner),
        }
    }

    /// `condition` as `shared op own`, if it has both a part that the lanes share and one that is constant.
    fn separated(&mut self, condition: &Expr, op: Option<BinaryOp>) -> Option<[Expr; 2]> {
        let is_constant = |part: &Expr| {
            !part.reads_memory()
                && part
                    .free_vars()
                    .iter()
                    .all(|var| self.constants.contains(var))
        };
        if !condition.uses_var(self.lane) || is_constant(condition) {
            return None;
        }
        let (mut pending, mut parts) = (vec![condition], Vec::new());
        while let Some(next) = pending.pop() {
            match next.kind() {
                ExprKind::Binary(own, a, b) if Some(*own) == op => pending.extend([b, a]),
                _ => parts.push(next.clone()),
            }
        }
        let (own, shared): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|it| it.uses_var(self.lane));
        let is_apart = own.iter().all(is_constant) && is_total(condition, &Analyzer::new());
        // A condition on data makes the same masks in the interior.
        self.is_constant &= is_apart || condition.reads_memory();
        let op = op.filter(|_| is_apart)?;
        let join = |parts: Vec<Expr>| parts.into_iter().reduce(|a, b| Expr::binary(op, a, b));
        Some([join(shared)?, join(own)?])
    }
}
