//! Removes from a loop the checks that could not be moved out, when one test before it implies them.
//!
//! ```text
//! for i in 0..n { assert!(i < m); if x[i] == 0 { return; } }
//!   =>  if n <= m { for i in 0..n { if x[i] == 0 { return; } } } else { the loop }
//! ```
//!
//! The test ignores early exits and may overlook guards, so failing it is no error: a plain copy of
//! the loop then runs, with its checks.

use rustc_hash::FxHashSet;

use super::hoist::has_checks;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, LoopKind, PrimFunc, Range, Scalar, Stmt, StmtKind, Var};
use crate::lower::context::{self, excess};
use crate::lower::fold;

/// The largest data value that a test reasons about. A product of two cannot overflow.
const LARGEST_OPERAND: i64 = 1 << 29;

pub(crate) fn pretest_checks(func: &PrimFunc) -> PrimFunc {
    func.with_body(pretest(&func.body, &mut context::on_entry(func)))
}

fn pretest(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    if !has_checks(stmt) {
        return stmt.clone();
    }
    let mut test = Test::default();
    let mut unchecked = stmt.clone();
    if stmt.as_loop().is_some() {
        test.varying = stmt.defined_vars();
        unchecked = test.without_checks(stmt, facts);
    }
    // A test inside vectors would differ by lane, and both copies would then run under masks.
    if stmt
        .as_loop()
        .is_none_or(|it| it.kind != LoopKind::Vectorized)
    {
        unchecked = map_within(&unchecked, facts, &mut pretest);
    }
    if test.conditions.is_empty() {
        return unchecked;
    }
    let mut stmts = Vec::new();
    // The test reasons about a clamped copy of each datum, so it also asks that clamping changed
    // nothing.
    for (value, operand) in test.operands {
        test.conditions.push(value.equals(&operand));
        stmts.push(Stmt::bind(
            operand,
            value.max(-LARGEST_OPERAND).min(LARGEST_OPERAND),
        ));
    }
    let checked = rolled_up(&stmt.duplicate());
    stmts.push(StmtKind::If(Expr::all(test.conditions), unchecked, Some(checked)).into());
    Stmt::seq(stmts)
}

/// Keeps the copy that should never run small.
fn rolled_up(stmt: &Stmt) -> Stmt {
    let stmt = stmt.map_children(rolled_up);
    match stmt.as_loop() {
        Some(inner) if inner.kind == LoopKind::Unrolled => inner.with_kind(LoopKind::Serial).into(),
        _ => stmt,
    }
}

/// Data, with the index variable that stands for it if it is small.
type Operands = Vec<(Expr, Var)>;

#[derive(Default)]
struct Test {
    /// What the loop defines.
    varying: FxHashSet<Var>,
    loops: Vec<(Var, Range)>,
    guards: Vec<Expr>,
    conditions: Vec<Expr>,
    operands: Operands,
}

impl Test {
    fn without_checks(&mut self, stmt: &Stmt, facts: &Analyzer) -> Stmt {
        let (loops, guards) = (self.loops.len(), self.guards.len());
        match stmt.kind() {
            StmtKind::Assert(check) if self.imply(&check.cond, facts).is_some() => {
                return Stmt::empty();
            }
            StmtKind::For(inner) => self.loops.push(inner.counter()),
            StmtKind::If(guard, _, None) => {
                let parts = guard.conjuncts().into_iter();
                self.guards
                    .extend(parts.filter(|part| excess(part).is_some()));
            }
            _ => {}
        }
        let stmt = stmt.map_children(|child| self.without_checks(child, facts));
        self.loops.truncate(loops);
        self.guards.truncate(guards);
        fold::statement(stmt)
    }

    /// Extends the test so that it implies `cond`, if it can.
    fn imply(&mut self, cond: &Expr, facts: &Analyzer) -> Option<()> {
        let mut operands = self.operands.clone();
        let mut needed = Vec::new();
        for part in cond.conjuncts() {
            let ExprKind::Binary(op, a, b) = part.kind() else {
                return None;
            };
            let excess = excess(&Expr::binary(
                *op,
                self.as_index(a, &mut operands)?,
                b.clone(),
            ))?;
            let bounds = facts.bounds_under(&excess, &self.loops, &self.guards);
            needed.push(bounds.max?.le(0));
            if !a.is_index() {
                // Data wraps, unless it is bounded on both sides.
                needed.push(bounds.min?.ge(-LARGEST_OPERAND * LARGEST_OPERAND));
            }
        }
        let is_useless = |test: &Expr| {
            test.uses_any(&self.varying)
                || !context::is_total(test, facts)
                || facts.can_prove(&!test)
        };
        if needed.iter().any(is_useless) {
            return None;
        }
        for test in needed {
            let is_implied = operands.is_empty() && facts.can_prove(&test);
            if !is_implied && !self.conditions.contains(&test) {
                self.conditions.push(test);
            }
        }
        self.operands = operands;
        Some(())
    }

    /// `expr` with an index variable for each piece of data in its sums and products.
    fn as_index(&self, expr: &Expr, operands: &mut Operands) -> Option<Expr> {
        use BinaryOp::{Add, Mul, Sub};
        match expr.kind() {
            _ if expr.is_index() => Some(expr.clone()),
            _ if expr.scalar() != Scalar::I64 => None,
            ExprKind::Binary(op @ (Add | Sub | Mul), a, b) => expr.descend(|| {
                let a = self.as_index(a, operands)?;
                Some(Expr::binary(*op, a, self.as_index(b, operands)?))
            }),
            _ if expr.uses_any(&self.varying) || !context::is_total(expr, &Analyzer::new()) => None,
            _ => {
                let at = operands
                    .iter()
                    .position(|(data, _)| data == expr)
                    .unwrap_or_else(|| {
                        operands.push((expr.clone(), Var::index("operand")));
                        operands.len() - 1
                    });
                Some(operands[at].1.expr())
            }
        }
    }
}
