//! Ends a loop once a flag has left it nothing to do.
//!
//! ```text
//! for i in 0..n { if going { a } }   =>   while next < n && going { let i = next; next += 1; a }
//! ```
//!
//! The IR has no `break`, and earlier passes know more of a `for` than of a `while`. An iteration in which
//! the flag fails changes nothing, so it fails in all that follow.

use crate::ext::*;
use crate::ir::{Buffer, Expr, ExprKind, LoopKind, PrimFunc, Scalar, Stmt, StmtKind, UnaryOp, Var};
use crate::lower::context::when_all;

pub(crate) fn stop_when_idle(func: &PrimFunc) -> PrimFunc {
    func.with_body(rewrite(&func.body))
}

fn rewrite(stmt: &Stmt) -> Stmt {
    let stmt = stmt.map_children(rewrite);
    as_while(&stmt).unwrap_or(stmt)
}

fn as_while(stmt: &Stmt) -> Option<Stmt> {
    let inner = stmt.as_loop().filter(|it| it.kind == LoopKind::Serial)?;
    let StmtKind::If(guard, then, None) = inner.body.kind() else {
        return None;
    };
    let parts = guard.conjuncts();
    let (going, others) = parts.split_first().filter(|(going, _)| is_flag(going))?;
    let next = Buffer::scratch("next", Scalar::I64, [1]);
    let end = Var::data("end", Scalar::I64);
    let body = [
        Stmt::bind(inner.var.clone(), next.load([0])),
        next.store([0], &inner.var + 1),
        when_all(others.iter().cloned(), then.clone()),
    ];
    let repeated = StmtKind::While(next.load([0]).lt(&end).and(going), Stmt::seq(body));
    Some(Stmt::seq([
        StmtKind::Alloc(next.clone()).into(),
        next.store([0], inner.range.min.clone()),
        Stmt::bind(end, next.load([0]) + inner.range.extent.max(0)),
        Stmt::from(repeated).at_line(stmt.line()),
    ]))
}

fn is_flag(condition: &Expr) -> bool {
    match condition.kind() {
        ExprKind::Unary(UnaryOp::Not, inner) => inner.as_load().is_some() && is_flag(inner),
        ExprKind::Load(load) => load.indices.iter().all(|index| index.as_int().is_some()),
        _ => false,
    }
}
