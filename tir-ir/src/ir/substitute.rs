//! Replacing variables and buffers, and making copies with identities of their own.

use rustc_hash::FxHashMap;

use super::expr::mention;
use super::{BlockId, Buffer, Expr, ExprKind, Rewriter, Stmt, StmtKind, Var, VarKind};
use crate::ext::*;

/// A [`Rewriter`] that replaces variables by expressions and buffers by buffers, all at once.
///
/// A buffer whose layout mentions a replaced variable is replaced too, from its definition on.
/// A value of another integer type than its variable is converted to that type, unless both are
/// index arithmetic, where the surrounding operators are widened instead.
#[derive(Clone, Debug, Default)]
pub struct Substitution {
    vars: FxHashMap<Var, Expr>,
    buffers: FxHashMap<Buffer, Buffer>,
    mentions: u64,
    fresh: bool,
}

impl Substitution {
    /// One that replaces nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// One that also gives a new identity to each variable, buffer and block that is defined in
    /// what it rewrites. Use it whenever a statement is duplicated.
    pub fn fresh() -> Self {
        Self {
            fresh: true,
            mentions: u64::MAX,
            ..Self::default()
        }
    }

    /// Replaces `var` by `value`.
    pub fn set_var(&mut self, var: &Var, value: impl Into<Expr>) -> &mut Self {
        self.mentions |= mention(var.id());
        self.vars.insert(var.clone(), value.into());
        self
    }

    /// Replaces `old` by `new`, at its definition and at each use.
    pub fn set_buffer(&mut self, old: &Buffer, new: Buffer) -> &mut Self {
        self.mentions |= mention(old.id());
        self.buffers.insert(old.clone(), new);
        self
    }

    /// What replaces `var`.
    pub fn get(&self, var: &Var) -> Option<&Expr> {
        self.vars.get(var)
    }
}

impl FromIterator<(Var, Expr)> for Substitution {
    fn from_iter<I: IntoIterator<Item = (Var, Expr)>>(pairs: I) -> Self {
        let mut substitution = Self::new();
        for (var, value) in pairs {
            substitution.set_var(&var, value);
        }
        substitution
    }
}

impl Rewriter for Substitution {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match expr.kind() {
            _ if !expr.may_mention(self.mentions) => expr.clone(),
            ExprKind::Var(var) => self
                .vars
                .get(var)
                .map_or_else(|| expr.clone(), |value| retype(value, var)),
            _ => self.walk_expr(expr),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = self.walk_stmt(stmt);
        match stmt.kind() {
            StmtKind::Block(block) if self.fresh => {
                block.with(|block| block.id = BlockId::fresh()).into()
            }
            _ => stmt,
        }
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        if let Some(new) = self.buffers.get(buffer).filter(|_| !self.fresh) {
            return new.clone();
        }
        let new = self.walk_layout(buffer);
        let new = if self.fresh { new.with(|_| {}) } else { new };
        if new != *buffer {
            self.set_buffer(buffer, new.clone());
        }
        new
    }

    fn define_var(&mut self, var: &Var) -> Var {
        if !self.fresh {
            return var.clone();
        }
        let new = var.renamed(var.name());
        self.set_var(var, &new);
        new
    }
}

fn retype(value: &Expr, var: &Var) -> Expr {
    let exact = var.kind() == VarKind::Index && value.is_index() && value.as_int().is_none();
    if exact || !value.scalar().is_int() {
        value.clone()
    } else {
        value.cast(var.dtype().scalar)
    }
}

impl Expr {
    /// Replaces `var` by `value`.
    #[must_use]
    pub fn substitute(&self, var: &Var, value: impl Into<Expr>) -> Expr {
        if !self.may_mention(mention(var.id())) {
            return self.clone();
        }
        Substitution::new().set_var(var, value).expr(self)
    }
}

impl Stmt {
    /// Replaces `var` by `value`.
    #[must_use]
    pub fn substitute(&self, var: &Var, value: impl Into<Expr>) -> Stmt {
        Substitution::new().set_var(var, value).stmt(self)
    }

    /// A copy in which every variable, buffer and block that it defines is new.
    #[must_use]
    pub fn duplicate(&self) -> Stmt {
        Substitution::fresh().stmt(self)
    }
}
