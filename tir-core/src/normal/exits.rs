//! Takes away the flags that stand for jumps, where plain control flow says the same.
//!
//! ```text
//! skip = false;  if c { a; skip = true; }  if !skip { b }   =>   if c { a } else { b }
//! while !stop { if c { stop = true; }  if !stop { b } }     =>   while !c { b }
//! for i in 0..n { if !found { b } }                         =>   the loop that a `break` would make
//! ```
//!
//! The first follows each path to the test, on which the flag's value is known.

use rustc_hash::FxHashSet;

use super::conditions::{branch, negated};
use super::effects::{assign, declare, local_scalars, may_step_reduction, new_scalar, read};
use crate::ext::*;
use crate::ir::{Buffer, Expr, ExprKind, Loop, Scalar, Stmt, StmtKind, UnaryOp, Var};
use crate::stack::with_stack;

/// What follows a test is copied to a second path only if it has at most this many nodes.
const COPIED_NODES: usize = 32;

pub(super) fn remove_flags(stmt: &Stmt) -> Stmt {
    let mut flags = local_scalars(stmt);
    flags.retain(|scalar| scalar.elem == Scalar::Bool);
    match flags.is_empty() {
        true => stmt.clone(),
        false => remove_in(stmt, &flags),
    }
}

fn remove_in(stmt: &Stmt, flags: &FxHashSet<Buffer>) -> Stmt {
    let mut stmt = stmt.map_children(|child| remove_in(child, flags));
    if let Some(stopped) = stmt
        .as_loop()
        .and_then(|inner| stop_when_idle(inner, flags))
    {
        return stopped;
    }
    let mut at = 0;
    while let [clear, rest @ ..] = &stmt.as_slice()[at.min(stmt.as_slice().len())..] {
        at += 1;
        let flag = clear
            .as_store()
            .filter(|it| it.value.as_bool() == Some(false));
        if let Some(flag) = flag.map(|it| &it.buffer).filter(|it| flags.contains(it))
            && let Some(rest) = with_test_first(flag, rest).or_else(|| {
                let is_declared =
                    |it: &Stmt| matches!(it.kind(), StmtKind::Alloc(it) if it == flag);
                let is_new = at > 1 && is_declared(&stmt.as_slice()[at - 2]);
                is_new.then(|| without_flag(flag, rest))?
            })
        {
            stmt = Stmt::seq(stmt.as_slice()[..at].iter().cloned().chain([rest]));
        }
    }
    stmt
}

fn sets(stmt: &Stmt, flag: &Buffer) -> bool {
    stmt.stores_to(flag)
        && stmt
            .as_store()
            .is_some_and(|it| it.value.as_bool() == Some(true))
}

/// The flag and the body of `if !flag { body }`.
fn guarded(stmt: &Stmt) -> Option<(&Buffer, &Stmt)> {
    match stmt.kind() {
        StmtKind::If(condition, body, None) => Some((cleared(condition)?, body)),
        _ => None,
    }
}

fn cleared(condition: &Expr) -> Option<&Buffer> {
    match condition.kind() {
        ExprKind::Unary(UnaryOp::Not, flag) => flag.as_load().map(|load| &load.buffer),
        _ => None,
    }
}

/// `stmts`, if they start with a loop that only its first statement leaves, with that as its condition.
fn with_test_first(flag: &Buffer, stmts: &[Stmt]) -> Option<Stmt> {
    let (first, later) = stmts.split_first()?;
    let StmtKind::While(running, body) = first.kind() else {
        return None;
    };
    let [test, rest] = body.as_slice() else {
        return None;
    };
    let (StmtKind::If(is_done, leave, None), (tested, rest)) = (test.kind(), guarded(rest)?) else {
        return None;
    };
    let is_only_exit = cleared(running) == Some(flag)
        && tested == flag
        && sets(leave, flag)
        && !rest.uses_buffer(flag);
    let repeated = StmtKind::While(negated(is_done), rest.clone()).into();
    let stmts = [repeated, leave.clone()]
        .into_iter()
        .chain(later.iter().cloned());
    is_only_exit.then(|| Stmt::seq(stmts))
}

/// `stmts`, which start with `flag` clear, if they can do without it.
fn without_flag(flag: &Buffer, stmts: &[Stmt]) -> Option<Stmt> {
    let last = stmts.iter().rposition(|stmt| stmt.uses_buffer(flag))?;
    let (using, later) = stmts.split_at(last + 1);
    let mut threader = Threader { flag, copies: 0 };
    let threaded = threader.thread(using, &mut Rest::new(Stmt::empty()))?;
    (!threaded.uses_buffer(flag))
        .then(|| Stmt::seq([threaded].into_iter().chain(later.iter().cloned())))
}

/// What runs next on each path that leaves the flag clear.
struct Rest {
    stmt: Stmt,
    is_placed: bool,
}

impl Rest {
    fn new(stmt: Stmt) -> Self {
        Self {
            stmt,
            is_placed: false,
        }
    }
}

struct Threader<'a> {
    flag: &'a Buffer,
    /// The nodes that have been copied.
    copies: usize,
}

impl Threader<'_> {
    fn thread(&mut self, stmts: &[Stmt], rest: &mut Rest) -> Option<Stmt> {
        let writes_flag = |stmt: &Stmt| stmt.any(|inner| inner.stores_to(self.flag));
        let Some(at) = stmts.iter().position(writes_flag) else {
            return Some(Stmt::seq(stmts.iter().cloned().chain([self.place(rest)?])));
        };
        let guarded_rest = match &stmts[at + 1..] {
            [] => None,
            [test] => Some(guarded(test).filter(|(flag, _)| *flag == self.flag)?.1),
            _ => return None,
        };
        let last = match stmts[at].kind() {
            _ if sets(&stmts[at], self.flag) => Stmt::empty(),
            StmtKind::If(condition, then, otherwise) => with_stack(|| {
                let mut own;
                let rest = match guarded_rest {
                    Some(body) => {
                        own = Rest::new(self.thread(body.as_slice(), rest)?);
                        &mut own
                    }
                    None => rest,
                };
                let then = self.thread(then.as_slice(), rest)?;
                let otherwise =
                    self.thread(otherwise.as_ref().map_or(&[], Stmt::as_slice), rest)?;
                Some(branch(condition, then, otherwise))
            })?,
            _ => return None,
        };
        Some(Stmt::seq(stmts[..at].iter().cloned().chain([last])))
    }

    fn place(&mut self, rest: &mut Rest) -> Option<Stmt> {
        if !std::mem::replace(&mut rest.is_placed, true) || rest.stmt.is_empty() {
            return Some(rest.stmt.clone());
        }
        self.copies += rest.stmt.nodes();
        (self.copies <= COPIED_NODES).then(|| rest.stmt.duplicate())
    }
}

/// A loop that does nothing more once it has set a flag, as one that ends there.
fn stop_when_idle(old: &Loop, flags: &FxHashSet<Buffer>) -> Option<Stmt> {
    let (flag, body) = guarded(&old.body).filter(|(flag, _)| flags.contains(flag))?;
    let can_stop = body.any(|stmt| stmt.stores_to(flag)) && !may_step_reduction(body);
    can_stop.then(|| until(flag, &old.with_body(body.clone())))
}

/// `counted`, ending as soon as `stop` is set. This is the form that the front end gives a `break`.
pub(super) fn until(stop: &Buffer, counted: &Loop) -> Stmt {
    let Loop {
        var, range, body, ..
    } = counted;
    let (next, end) = (
        new_scalar("next", var.dtype().scalar),
        Var::data("end", var.dtype()),
    );
    let step = [
        Stmt::bind(var.clone(), read(&next)),
        assign(&next, var + 1),
        body.clone(),
    ];
    Stmt::seq([
        declare(&next, range.min.cast(next.elem)),
        Stmt::bind(
            end.clone(),
            read(&next) + range.extent.max(0).cast(next.elem),
        ),
        StmtKind::While((!read(stop)).and(read(&next).lt(end)), Stmt::seq(step)).into(),
    ])
}
