//! Writes out the short loops inside a long one, so that the long one is innermost.
//!
//! ```text
//! for i in 0..n {                              for i in 0..n {
//!     let mut s = 0;                      =>       let s0 = 0; let s1 = s0 + x[[i, 0]]; let s2 = s1 + x[[i, 1]];
//!     for w in 0..2 { s += x[[i, w]]; }            if s2 < best { … }
//!     if s < best { … }                        }
//! }
//! ```
//!
//! Everything runs in the same order. A scalar that is only stored at the top of the body becomes a name for each
//! of its values.

use crate::ext::*;
use crate::ir::{Buffer, Expr, Loop, LoopKind, Stmt, StmtKind, Var};

/// The most copies that are made of any statement.
const MOST_COPIES: i64 = 8;
/// The most nodes that the body may grow to.
const MOST_NODES: usize = 400;

/// `outer` with no loop inside, if all those are short and plain.
pub(super) fn written_out(outer: &Loop) -> Option<Loop> {
    let mut stmts = Vec::new();
    write_out(&outer.body, 1, &mut stmts)?;
    let mut nodes = 0;
    let body = Stmt::seq(stmts);
    body.visit(|stmt| stmt.for_each_expr(|expr| nodes += expr.nodes()));
    (nodes <= MOST_NODES).then(|| outer.with_body(name_values(&body)))
}

fn write_out(body: &Stmt, copies: i64, stmts: &mut Vec<Stmt>) -> Option<()> {
    for stmt in body.as_slice() {
        match stmt.kind() {
            StmtKind::For(inner) if inner.kind == LoopKind::Serial && inner.attrs.is_empty() => {
                let (first, count) = (inner.range.min.as_int()?, inner.range.extent.as_int()?);
                let copies = copies
                    .checked_mul(count)
                    .filter(|it| (1..=MOST_COPIES).contains(it))?;
                for at in first..first.checked_add(count)? {
                    let one = inner.body.substitute(&inner.var, Expr::from(at));
                    write_out(&one.duplicate(), copies, stmts)?;
                }
            }
            _ if stmt.any(super::is_loop) => return None,
            _ => stmts.push(stmt.clone()),
        }
    }
    Some(())
}

fn name_values(body: &Stmt) -> Stmt {
    let is_simple = |buffer: &Buffer| {
        let writes = |it: &Stmt| it.as_store().is_some_and(|store| store.buffer == *buffer);
        let mut users = (body.as_slice().iter())
            .filter(|it| it.any(writes) || it.any_expr(|expr| expr.uses_buffer(buffer)));
        let is_set_first =
            |first: &Stmt| writes(first) && !first.any_expr(|it| it.uses_buffer(buffer));
        buffer.rank() == 0
            && users.next().is_some_and(is_set_first)
            && users.all(|it| (writes(it) || !it.any(writes)) && !it.any_expr(Expr::has_call))
    };
    let (mut values, mut stmts) = (Vec::<(Buffer, Option<Var>)>::new(), Vec::new());
    for stmt in body.as_slice() {
        let named = |node: &Expr| {
            let (_, name) = values
                .iter()
                .find(|it| node.as_load().is_some_and(|load| load.buffer == it.0))?;
            name.as_ref().map(Var::expr)
        };
        let stmt = stmt.map_exprs(&mut |expr| expr.replace(&mut |node| named(node)));
        match stmt.kind() {
            StmtKind::Alloc(buffer) if is_simple(buffer) => values.push((buffer.clone(), None)),
            StmtKind::Store(store)
                if let Some(own) = values.iter_mut().find(|it| it.0 == store.buffer) =>
            {
                let name = Var::data(&store.buffer.name, store.value.dtype());
                stmts.push(Stmt::bind(name.clone(), store.value.clone()).at_line(stmt.line()));
                own.1 = Some(name);
            }
            _ => stmts.push(stmt),
        }
    }
    Stmt::seq(stmts)
}
