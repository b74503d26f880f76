//! Writes out the rounds of a `while` that doubles or halves its counter, as a transform or a scan does.
//!
//! ```text
//! let mut half = 1;                               let mut half = 1;
//! while half < 8 { f(half); half *= 2; }   =>     f(1); half = 2;  f(2); half = 4;  f(4); half = 8;
//! ```
//!
//! Each round's loops then have fixed lengths and strides, which differ too much for one schedule to suit them
//! all. The rounds are found by running the counter from its known start, so they are those that the loop makes.

use super::effects::{Changes, is_loop, read, written_buffers};
use super::induction::step_of;
use crate::ext::*;
use crate::ir::{Buffer, Expr, Number, Stmt, StmtKind, Var, evaluate};

/// The most rounds, and the most nodes in all of them, that are worth the time to compile.
const MOST_ROUNDS: usize = 24;
const MOST_NODES: usize = 6000;

/// `start_of` gives the value that a scalar has before the loop, if that is known.
pub(super) fn written_out<'a>(
    stmt: &Stmt,
    start_of: impl Fn(&Buffer) -> Option<&'a Expr>,
) -> Option<Stmt> {
    let StmtKind::While(condition, body) = stmt.kind() else {
        return None;
    };
    let stmts = body.as_slice();
    let (at, update, start) = stmts.iter().enumerate().find_map(|(at, stmt)| {
        let store = stmt
            .as_store()
            .filter(|it| it.buffer.elem.is_int() && condition.uses_buffer(&it.buffer))?;
        Some((at, store, start_of(&store.buffer)?))
    })?;
    let counter = &update.buffer;
    let [before, after] = [&stmts[..at], &stmts[at + 1..]].map(|it| Stmt::seq(it.to_vec()));
    let is_other_update = |part: &Stmt| written_buffers(part).contains(counter);
    let has_inner_while = body.any(|stmt| matches!(stmt.kind(), StmtKind::While(..)));
    if is_other_update(&before)
        || is_other_update(&after)
        || has_inner_while
        || !body.any(is_loop)
        || !(before.uses_buffer(counter) || after.uses_buffer(counter))
        || step_of(counter, body, &Changes::of(stmt)).is_some()
    {
        return None;
    }
    // They stay data, so that arithmetic on them still wraps.
    let [old, new] = [(); 2].map(|()| Var::data(&counter.name, counter.elem));
    let named = |expr: &Expr, name: &Var| {
        expr.replace(&mut |it| (*it == read(counter)).then(|| name.expr()))
    };
    let given = |expr: &Expr, now: Number| {
        evaluate(&named(expr, &old), &|var| (*var == old).then_some(now)).ok()
    };
    let round = Stmt::seq([
        before.map_exprs(&mut |it| named(it, &old)),
        counter.store([0; 0], new.expr()),
        after.map_exprs(&mut |it| named(it, &new)),
    ]);
    let (mut now, mut rounds) = (evaluate(start, &|_| None).ok()?, Vec::new());
    while Expr::from(given(condition, now)?).as_bool()? {
        if rounds.len() == MOST_ROUNDS.min(MOST_NODES / body.nodes()) {
            return None;
        }
        let next = given(&update.value, now)?;
        let values = [
            Stmt::bind(old.clone(), now.into()),
            Stmt::bind(new.clone(), next.into()),
        ];
        rounds.push(Stmt::seq(values.into_iter().chain([round.clone()])).duplicate());
        now = next;
    }
    Some(Stmt::seq(rounds))
}
