//! Turns the variables of straight-line code into values.
//!
//! ```text
//! alloc s; s = 0; for j in 0..2 { s += x[j]; } y = s;   =>   let a = 0; let b = a + x[0]; let c = b + x[1]; y = c;
//! ```

use super::sweep::{is_loop, stores_to};
use crate::ext::*;
use crate::ir::*;

/// `body`, with each scalar that is set only by statements of the sequence which allocates it as `let`s.
pub(super) fn as_values(body: &Stmt) -> Stmt {
    let inner = |stmt: &Stmt| stmt.map_children(as_values);
    let mut stmts = Vec::from_iter(body.as_slice().iter().map(inner));
    for at in (0..stmts.len()).rev() {
        let StmtKind::Alloc(scalar) = stmts[at].kind().clone() else {
            continue;
        };
        let is_direct = |it: &Stmt| it.stores_to(&scalar) || stores_to(it, &scalar).is_empty();
        if scalar.rank() > 0 || !stmts[at..].iter().all(is_direct) {
            continue;
        }
        stmts.remove(at);
        let mut now = Expr::int(0, scalar.elem);
        for stmt in &mut stmts[at..] {
            let mut current = |node: &Expr| node.names_buffer(&scalar).then(|| now.clone());
            *stmt = stmt.map_exprs(&mut |expr| expr.replace(&mut current));
            if let Some(store) = stmt.as_store().filter(|it| it.buffer == scalar) {
                let var = Var::data(&scalar.name, scalar.elem);
                now = var.expr();
                *stmt = Stmt::bind(var, store.value.clone());
            }
        }
    }
    Stmt::seq(stmts)
}

/// `body` with its loops written out, if they have no more iterations than `most`.
pub(super) fn written_out(body: &Stmt, most: i64) -> Option<Stmt> {
    let write_out = |stmt: &Stmt| match stmt.as_loop() {
        None => (!stmt.any(is_loop)).then(|| stmt.clone()),
        Some(inner) => {
            let trips = inner
                .range
                .extent
                .as_int()
                .filter(|it| (1..=most).contains(it))?;
            let body = written_out(&inner.body, most / trips)?;
            let copy = |at| {
                body.duplicate()
                    .substitute(&inner.var, &inner.range.min + at)
            };
            Some(Stmt::seq((0..trips).map(copy)))
        }
    };
    (body
        .as_slice()
        .iter()
        .map(write_out)
        .collect::<Option<Vec<_>>>())
    .map(Stmt::seq)
}
