//! Names before a loop the integers and scalars that it does not change.
//!
//! ```text
//! for j in 0..n { let at = half + j; … }   =>   let half_0 = half;   // `half` is mutable
//!                                               for j in 0..n { let at = half_0 + j; … }
//! ```
//!
//! Later stages can then see that two indices share a part. A load moves only if it is in bounds, or if
//! the first iteration is sure to make it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Site;
use super::domain::Domain;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Buffer, Expr, Load, Stmt, StmtKind, Var, VarKind, holds_return};
use crate::lower::context::{is_total, is_within};

pub(super) fn hoist(stmts: &Stmt, domain: &mut Domain, site: &Site) -> Stmt {
    let mut written = FxHashSet::from_iter(stmts.allocated_buffers());
    stmts.visit(|stmt| written.extend(stmt.as_store().map(|it| it.buffer.clone())));
    let mut varying = stmts.defined_vars();
    varying.insert(domain.var.clone());
    let is_sure = domain.range.is_some() && !holds_return(stmts);
    let mut hoister = Hoister {
        domain,
        site,
        written,
        varying,
        names: FxHashMap::default(),
    };
    hoister.stmt(stmts, is_sure)
}

struct Hoister<'a> {
    domain: &'a mut Domain,
    site: &'a Site<'a>,
    written: FxHashSet<Buffer>,
    varying: FxHashSet<Var>,
    /// What stands for each variable and each value that has moved.
    names: FxHashMap<Expr, Expr>,
}

impl Hoister<'_> {
    /// `is_sure` says that `stmt` runs in every iteration.
    fn stmt(&mut self, stmt: &Stmt, is_sure: bool) -> Stmt {
        let stmt = stmt.map_own_exprs(|expr| self.expr(expr, is_sure));
        match stmt.kind() {
            StmtKind::Let(var, value) if self.is_invariant(value) => {
                let name = match (var.kind(), value.as_var()) {
                    (VarKind::Data, Some(other)) if other.kind() == VarKind::Data => value.clone(),
                    (VarKind::Data, _) => self.name(var.name(), value),
                    _ if value.is_index() => value.clone(),
                    _ => return stmt,
                };
                self.names.insert(var.expr(), name);
                Stmt::empty()
            }
            StmtKind::Seq(_) => stmt.map_children(|child| self.stmt(child, is_sure)),
            _ => stmt.map_children(|child| self.stmt(child, false)),
        }
    }

    fn is_invariant(&self, value: &Expr) -> bool {
        !value.uses_any(&self.varying) && is_total(value, &Analyzer::new())
    }

    fn name(&mut self, name: &str, value: &Expr) -> Expr {
        let hoisted = || self.domain.hoist(name, value.clone()).into();
        self.names
            .entry(value.clone())
            .or_insert_with(hoisted)
            .clone()
    }

    fn expr(&mut self, expr: &Expr, is_sure: bool) -> Expr {
        if expr.as_var().is_some() {
            return self.names.get(expr).unwrap_or(expr).clone();
        }
        let expr = expr.map_children(|operand| self.expr(operand, is_sure && !expr.is_lazy()));
        let Some(load) = expr.as_load().filter(|load| self.is_fixed(load)) else {
            return expr;
        };
        let mut dims = load.indices.iter().zip(&load.buffer.shape);
        let is_safe = self.site.is_undisturbed(&load.buffer)
            && dims.all(|(at, len)| is_within(at, len, &self.domain.outside));
        match is_safe || is_sure {
            true => self.name(&load.buffer.name, &expr),
            false => expr,
        }
    }

    /// Other floats stay, since they are part of no index and the back ends move them.
    fn is_fixed(&self, load: &Load) -> bool {
        !self.written.contains(&load.buffer)
            && (load.indices.is_empty() || load.buffer.elem.is_int())
            && load.indices.iter().all(|index| self.is_invariant(index))
    }
}
