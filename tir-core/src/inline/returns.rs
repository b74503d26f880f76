//! Rewriting a function's body so that it can stand inside another: with no `return`.
//!
//! ```text
//! if c { return a; }   =>   if c { result = a; }
//! rest; return b;           else { rest; result = b; }
//! ```
//!
//! Where the rest cannot become an `else`, as in a loop, a `return` also sets the flag `returned`, and
//! all that could run after it is put under `!returned`.

use crate::ir::{Buffer, Expr, Scalar, Stmt, StmtKind, holds_return};

/// `body` with no `return`, and the expression that gives its result afterwards.
pub(super) fn without_returns(body: &Stmt, ret: Option<Scalar>) -> (Stmt, Option<Expr>) {
    if !holds_return(body) {
        return (body.clone(), None);
    }
    if let Some((last, before)) = body.as_slice().split_last()
        && let StmtKind::Return(value) = last.kind()
        && !before.iter().any(holds_return)
    {
        return (Stmt::seq(before.iter().cloned()), value.clone());
    }
    let exits = Exits {
        result: ret.map(|ret| scalar("result", ret)),
        returned: scalar("returned", Scalar::Bool),
    };
    let mut stmts: Vec<Stmt> = exits.result.iter().map(allocate).collect();
    let body = exits.rewrite(body, true);
    if body.uses_buffer(&exits.returned) {
        stmts.extend([
            allocate(&exits.returned),
            assign(&exits.returned, false.into()),
        ]);
    }
    stmts.push(body);
    (Stmt::seq(stmts), exits.result.as_ref().map(read))
}

/// A mutable scalar.
pub(super) fn scalar(name: &str, ty: Scalar) -> Buffer {
    Buffer::new(name, ty, [0; 0])
}

pub(super) fn allocate(scalar: &Buffer) -> Stmt {
    StmtKind::Alloc(scalar.clone()).into()
}

pub(super) fn assign(scalar: &Buffer, value: Expr) -> Stmt {
    scalar.store([0; 0], value)
}

pub(super) fn read(scalar: &Buffer) -> Expr {
    scalar.load([0; 0])
}

fn always_returns(stmt: &Stmt) -> bool {
    stmt.as_slice()
        .last()
        .is_some_and(|last| match last.kind() {
            StmtKind::Return(_) => true,
            StmtKind::If(_, then, Some(otherwise)) => {
                always_returns(then) && always_returns(otherwise)
            }
            _ => false,
        })
}

struct Exits {
    result: Option<Buffer>,
    /// Set by a `return` that something else would run after.
    returned: Buffer,
}

impl Exits {
    /// `is_last` says that nothing of the function follows `stmt`.
    fn rewrite(&self, stmt: &Stmt, is_last: bool) -> Stmt {
        let running = || !read(&self.returned);
        match stmt.kind() {
            _ if !holds_return(stmt) => stmt.clone(),
            StmtKind::Return(value) => {
                let result = self
                    .result
                    .iter()
                    .zip(value)
                    .map(|(result, value)| assign(result, value.clone()));
                Stmt::seq(result.chain((!is_last).then(|| assign(&self.returned, true.into()))))
            }
            StmtKind::Seq(stmts) => crate::stack::with_stack(|| self.sequence(stmts, is_last)),
            StmtKind::If(..) => stmt.map_children(|arm| self.rewrite(arm, is_last)),
            StmtKind::While(condition, body) => {
                // The flag comes first: the condition must not be evaluated after a `return`.
                StmtKind::While(running().and(condition), self.rewrite(body, false)).into()
            }
            // There is no `break`, so a `for` runs to its end, with nothing to do.
            _ => stmt.map_children(|child| Stmt::when(running(), self.rewrite(child, false))),
        }
    }

    fn sequence(&self, stmts: &[Stmt], is_last: bool) -> Stmt {
        let (before, from_exit) = stmts.split_at(stmts.iter().position(holds_return).unwrap_or(0));
        let Some((exit, rest)) = from_exit.split_first() else {
            return Stmt::empty();
        };
        let rest = Stmt::seq(rest.iter().cloned());
        let tail = match exit.kind() {
            _ if rest.is_empty() || always_returns(exit) => self.rewrite(exit, is_last),
            StmtKind::If(condition, then, None) if always_returns(then) => self.rewrite(
                &StmtKind::If(condition.clone(), then.clone(), Some(rest)).into(),
                is_last,
            ),
            _ => Stmt::seq([
                self.rewrite(exit, false),
                Stmt::when(!read(&self.returned), self.rewrite(&rest, is_last)),
            ]),
        };
        Stmt::seq(before.iter().cloned().chain([tail]))
    }
}
