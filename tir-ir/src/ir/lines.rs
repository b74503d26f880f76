//! The line of the source that each statement, loop, load and division came from.
//!
//! A pass need do nothing about lines, since what it makes takes the line of what it replaces:
//!
//! ```text
//! 7 | y[i] = x[k[i]];   =>   7 | let at = k[i];
//!                            7 | assert!(0 <= at && at < n);
//!                            7 | y[i] = x[at];
//! ```
//!
//! The walks of a [`Rewriter`](super::Rewriter) see to that, and so does all that is built on them, such
//! as `map_children`. A loop keeps its line in its variable, so it follows `with_body` and `renamed`
//! wherever the loop goes. Any other new statement takes the line of what it is put in. Only a pass that
//! moves a check far from its place has reason to call `at_line`.
//!
//! A line is given to a node only while nothing else holds it. So no node is ever copied for the sake of
//! its line, and lines cannot change what a pass does.

use std::sync::Arc;

use easy_ext::ext;

use super::var::VarInfo;
use super::{Expr, ExprKind, Stmt, StmtKind, Var};
use crate::SourceLine;
use crate::ext::*;
use crate::stack::with_stack;

/// The line of a [`Stmt`].
#[ext(StmtLine)]
pub impl Stmt
where
    Self: Sized,
{
    /// Where it was written, if that is known.
    fn line(&self) -> Option<SourceLine> {
        self.0.line
    }

    /// The same statement, at `line` unless it has one. So are the new statements inside it.
    fn at_line(mut self, line: Option<SourceLine>) -> Self {
        if let Some(line) = line {
            place(&mut self, line);
        }
        self
    }
}

fn place(stmt: &mut Stmt, line: SourceLine) {
    if stmt.0.line.is_some() {
        return;
    }
    let Some(node) = Arc::get_mut(&mut stmt.0) else {
        return;
    };
    node.line = Some(line);
    let inside = |child: &mut Stmt| {
        if child.0.line.is_none() {
            with_stack(|| place(child, line));
        }
    };
    match &mut node.kind {
        StmtKind::Seq(stmts) => stmts.iter_mut().for_each(inside),
        StmtKind::For(inner) => {
            inner.var = inner.var.clone().at_line(Some(line));
            inside(&mut inner.body);
        }
        StmtKind::While(_, body) => inside(body),
        StmtKind::If(_, then, otherwise) => otherwise.iter_mut().chain([then]).for_each(inside),
        StmtKind::Block(block) => (block.init.iter_mut().chain([&mut block.body])).for_each(inside),
        _ => {}
    }
}

/// The line of an [`Expr`].
#[ext(ExprLine)]
pub impl Expr
where
    Self: Sized,
{
    /// Where it was written, if it is a load or an integer division and that is known.
    fn line(&self) -> Option<SourceLine> {
        self.0.line
    }

    /// The same expression, at `line` if it is a new load or integer division.
    fn at_line(mut self, line: Option<SourceLine>) -> Self {
        if line.is_some()
            && self.0.line.is_none()
            && (matches!(self.kind(), ExprKind::Load(_)) || self.integer_divisor().is_some())
            && let Some(node) = Arc::get_mut(&mut self.0)
        {
            node.line = line;
        }
        self
    }
}

/// The line of a loop's [`Var`].
#[ext(VarLine)]
pub impl Var
where
    Self: Sized,
{
    /// Where its loop was written, if that is known.
    fn line(&self) -> Option<SourceLine> {
        self.0.line
    }

    /// The same variable, at `line` unless it has one.
    fn at_line(self, line: Option<SourceLine>) -> Self {
        match (self.0.line, line) {
            (None, Some(_)) => Self(Arc::new(VarInfo {
                line,
                ..VarInfo::clone(&self.0)
            })),
            _ => self,
        }
    }
}
