//! Copies of a loop around each of its stages, with an array for each scalar that passes between them.
//!
//! ```text
//! for i { let s = a(i); b(s) }   =>   for i { s[i] = a(i) }  for i { b(s[i]) }
//! ```

use super::prelude::*;
use crate::arith::is_modest;
use crate::ext::*;

/// Gives each iteration of `outer` an element of its own for each scalar.
pub(super) struct Expansion<'a> {
    outer: &'a Loop,
    /// The most iterations that it may have.
    length: Expr,
    wider: Vec<(Buffer, Buffer)>,
    lets: Substitution,
}

impl<'a> Expansion<'a> {
    pub fn new(outer: &'a Loop, length: Expr) -> Self {
        Self {
            outer,
            length,
            wider: Vec::new(),
            lets: Substitution::new(),
        }
    }

    /// A copy of the loop around each of `stages`.
    pub fn nests(&mut self, stages: &[&[Stmt]]) -> Vec<Stmt> {
        let nests = stages.iter().enumerate().filter_map(|(at, stage)| {
            let members = stage
                .iter()
                .filter_map(|stmt| self.member(stmt, &stages[at + 1..]));
            let body = Stmt::seq(members);
            (!body.is_empty()).then(|| Stmt::from(self.outer.with_body(body)).duplicate())
        });
        nests.collect()
    }

    /// The buffers that the nests need.
    pub fn temporaries(self) -> impl Iterator<Item = Buffer> {
        self.wider.into_iter().map(|(_, wide)| wide)
    }

    pub fn widen(&mut self, buffer: &Buffer) -> Buffer {
        let extent = &self.length;
        let length = if extent.as_var().is_some() {
            extent.clone()
        } else {
            extent.max(0)
        };
        let wide = buffer.with(|info| {
            info.shape.insert(
                0,
                extent
                    .as_int()
                    .map_or(length, |count| extent.like(count.max(0))),
            );
            info.scope = Scope::Global;
        });
        self.wider.push((buffer.clone(), wide.clone()));
        wide
    }

    fn position(&self) -> Expr {
        let Loop { var, range, .. } = self.outer;
        if range.min.as_int() == Some(0) {
            var.expr()
        } else {
            var - &range.min
        }
    }

    /// What becomes of one statement, given the stages that come `later`.
    fn member(&mut self, stmt: &Stmt, later: &[&[Stmt]]) -> Option<Stmt> {
        let later = || later.iter().copied().flatten();
        match stmt.kind() {
            StmtKind::Alloc(buffer) if later().any(|stmt| stmt.uses_buffer(buffer)) => {
                self.widen(buffer);
                None
            }
            StmtKind::Let(var, value) if later().any(|stmt| stmt.uses_var(var)) => {
                let value = self.expr(value);
                // As a part of an index it would be exact, so it must be unable to wrap.
                let never_wraps =
                    value.is_index() && var.dtype() == Scalar::I64 && is_modest(&value);
                if never_wraps && value.nodes() <= 16 {
                    self.lets.set_var(var, value);
                    return None;
                }
                let wide = self.widen(&Buffer::scratch(var.name(), var.dtype().scalar, [0; 0]));
                let position = self.position();
                self.lets.set_var(var, wide.load([&position]));
                Some(wide.store([position], value.cast(wide.elem)))
            }
            _ => Some(self.stmt(stmt)),
        }
    }

    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let (_, wide) = self.wider.iter().find(|(narrow, _)| narrow == buffer)?;
        Some((wide.clone(), [&[self.position()], indices].concat()))
    }
}

impl Rewriter for Expansion<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let expr = self.walk_expr(expr);
        match expr.kind() {
            ExprKind::Var(var) => self.lets.get(var).unwrap_or(&expr).clone(),
            _ => expr.redirected(|buffer, indices| self.element(buffer, indices)),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = self.walk_stmt(stmt);
        stmt.redirected(|buffer, indices| self.element(buffer, indices))
    }
}
