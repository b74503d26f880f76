//! Rewrites that carry along what is known at each point of a program.
//!
//! ```text
//! for i in 0..N {          0 <= i < N
//!     if i > 0 {           and i > 0
//!         let j = i - 1;   and j == i - 1, for the rest of this sequence
//! ```

use crate::Result;
use crate::arith::Analyzer;
use crate::ir::{BinaryOp, Block, Expr, ExprKind, Stmt, StmtKind};
use crate::stack::with_stack;

/// Replaces each statement directly inside `stmt`, telling `map` what holds there.
pub fn map_within(
    stmt: &Stmt,
    analyzer: &mut Analyzer,
    map: &mut dyn FnMut(&Stmt, &mut Analyzer) -> Stmt,
) -> Stmt {
    if let StmtKind::If(condition, ..) = stmt.kind() {
        let mut taken = [condition.clone(), !condition].into_iter();
        return stmt.map_children(|arm| {
            analyzer.scoped(|analyzer| {
                taken.next().inspect(|taken| analyzer.assume(taken));
                map(arm, analyzer)
            })
        });
    }
    analyzer.scoped(|analyzer| match stmt.kind() {
        StmtKind::Seq(_) => stmt.map_children(|child| {
            let mapped = map(child, analyzer);
            mapped
                .as_slice()
                .iter()
                .for_each(|done| learn(done, analyzer));
            mapped
        }),
        kind => {
            match kind {
                StmtKind::For(inner) => analyzer.bind_range(&inner.var, &inner.range),
                StmtKind::Block(block) => enter(block, analyzer),
                _ => {}
            }
            stmt.map_children(|child| map(child, analyzer))
        }
    })
}

/// [`map_within`] for a rewrite that may fail.
pub fn try_map_within(
    stmt: &Stmt,
    analyzer: &mut Analyzer,
    rewrite: &mut dyn FnMut(&Stmt, &mut Analyzer) -> Result<Stmt>,
) -> Result<Stmt> {
    let mut failure = None;
    let mapped = map_within(stmt, analyzer, &mut |child, analyzer| {
        let rewritten = failure.is_none().then(|| rewrite(child, analyzer));
        let rewritten = rewritten.and_then(|it| it.map_err(|error| failure = Some(error)).ok());
        rewritten.unwrap_or_else(|| child.clone())
    });
    failure.map_or(Ok(mapped), Err)
}

/// Replaces each operand of `expr`, telling `map` what holds there, and whether it always runs in
/// the scope that `expr` itself does.
pub fn map_operands(
    expr: &Expr,
    analyzer: &mut Analyzer,
    map: &mut dyn FnMut(&Expr, &mut Analyzer, bool) -> Expr,
) -> Expr {
    let mut position = 0;
    expr.map_children(|operand| {
        position += 1;
        let guard = match (expr.kind(), position) {
            (ExprKind::If(taken, ..) | ExprKind::Binary(BinaryOp::And, taken, _), 2) => {
                taken.clone()
            }
            (ExprKind::If(other, ..), 3) | (ExprKind::Binary(BinaryOp::Or, other, _), 2) => !other,
            (ExprKind::Let(var, value, _), 2) => var.expr().equals(value),
            _ => return map(operand, analyzer, true),
        };
        analyzer.scoped(|analyzer| {
            analyzer.assume(&guard);
            with_stack(|| map(operand, analyzer, false))
        })
    })
}

/// Adds what holds inside `block`. Its domains are only hints, so its axes are known by value.
pub fn enter(block: &Block, analyzer: &mut Analyzer) {
    if let Some(predicate) = &block.predicate {
        analyzer.assume(predicate);
    }
    for axis in &block.axes {
        analyzer.bind_value(&axis.var, &axis.value);
    }
}

/// Adds what `done` establishes for the rest of its sequence.
pub fn learn(done: &Stmt, analyzer: &mut Analyzer) {
    match done.kind() {
        StmtKind::Let(var, value) => analyzer.bind_value(var, value),
        StmtKind::Assert(check) => analyzer.assume(&check.cond),
        _ => {}
    }
}

/// Simplifies what serves as an index: exactly if it is index arithmetic, and else as data.
pub fn simplify_index(index: &Expr, analyzer: &Analyzer) -> Expr {
    if index.is_index() {
        analyzer.simplify_index(index)
    } else {
        analyzer.simplify(index)
    }
}
