//! Rolls up a loop that was unrolled by hand.
//!
//! ```text
//! for i in 0..n { p[2 * i] += q[2 * i];  p[2 * i + 1] += q[2 * i + 1]; }   =>   for i in 0..2 * n { p[i] += q[i]; }
//! ```
//!
//! The body is copies of its first part, and each index moves as far from one copy to the next as from the
//! last copy to the next iteration's first. So the same statements run in the same order.
//!
//! `s = s + a + b` counts as two steps of a sum. So does `s += a + b` on integers, but floats would round
//! differently.

use rustc_hash::FxHashMap;

use super::effects::{element, is_loop, rewrite_loops};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Loop, Range, Scalar, Stmt, StmtKind, Var, VarKind};

/// Nobody writes out more copies than this.
const MOST_COPIES: usize = 64;

pub(super) fn reroll_loops(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let is_candidate = |inner: &Loop| {
        let is_nest = |stmt: &Stmt| is_loop(stmt) || stmt.as_block().is_some();
        let is_exact = |bound: &Expr| bound.is_index() && super::exact::is_small(bound);
        inner.var.dtype() == Scalar::I64
            && is_exact(&inner.range.min)
            && (is_exact(&inner.range.extent) || !inner.range.extent.is_index())
            && !inner.body.any(is_nest)
            && steps(inner).len() > 1
    };
    rewrite_loops(stmt, facts, &is_candidate, &mut |_, inner, _| {
        let stmts = steps(inner);
        let mut counts = (2..=stmts.len().min(MOST_COPIES)).rev();
        counts.find_map(|copies| rerolled(inner, &stmts, copies))
    })
}

/// The statements of the body, with a lone sum of several terms as one for each.
fn steps(inner: &Loop) -> Vec<Stmt> {
    let Some(store) = inner
        .body
        .as_store()
        .filter(|it| !element(it).uses_var(&inner.var))
    else {
        return inner.body.as_slice().to_vec();
    };
    let (target, mut terms, mut pending) = (element(store), Vec::new(), vec![&store.value]);
    while let Some(next) = pending.pop() {
        match next.kind() {
            ExprKind::Binary(BinaryOp::Add, a, b)
                if !next.is_index() && (terms.is_empty() || next.scalar().is_int()) =>
            {
                pending.extend([b, a]);
            }
            _ => terms.push(next),
        }
    }
    let is_apart = |expr: &Expr| !expr.uses_buffer(&store.buffer) && !expr.has_call();
    match terms.split_first() {
        Some((&first, terms))
            if *first == target && terms.iter().copied().chain(&store.indices).all(is_apart) =>
        {
            let step = |&term: &&Expr| store.buffer.store(&store.indices, &target + term);
            terms.iter().map(step).collect()
        }
        _ => Vec::new(),
    }
}

fn rerolled(old: &Loop, stmts: &[Stmt], copies: usize) -> Option<Stmt> {
    if !stmts.len().is_multiple_of(copies) {
        return None;
    }
    let mut parts = stmts.chunks(stmts.len() / copies);
    let (first, copies) = (parts.next()?, copies as i64);
    let mut matcher = Matcher {
        var: &old.var,
        copies,
        copy: 0,
        twins: FxHashMap::default(),
        moves: false,
    };
    let is_copy = |part: &[Stmt]| {
        matcher.copy += 1;
        matcher.stmts(first, part)
    };
    if !parts.all(is_copy) || !matcher.moves {
        return None;
    }
    let var = old.var.renamed(old.var.name());
    let body = Stmt::seq(first.iter().cloned()).map_exprs(&mut |expr| {
        expr.replace(&mut |node| {
            let stride = node.is_index().then(|| matcher.stride(node))??;
            Some(match node.uses_var(&old.var) {
                true => node.substitute(&old.var, 0) + &var * stride,
                false => node.clone(),
            })
        })
    });
    let extent = match old.range.extent.cast(Scalar::I64) {
        extent if extent.is_index() => extent,
        data => data.max(0).min(super::whiles::LONGEST_LOOP),
    };
    Some(Stmt::serial(
        var,
        Range::new(&old.range.min * copies, extent * copies),
        body,
    ))
}

/// Compares the first part of a body with a later one.
struct Matcher<'a> {
    var: &'a Var,
    copies: i64,
    /// Which the later one is, counting from 0.
    copy: i64,
    /// Its variable for each that the first defines.
    twins: FxHashMap<Var, Var>,
    /// Whether any index depends on the loop.
    moves: bool,
}

impl Matcher<'_> {
    /// How far `index` must move from one copy to the next.
    fn stride(&self, index: &Expr) -> Option<i64> {
        let linear = Analyzer::new().linear(index);
        let step = linear.coefficient(self.var);
        let is_linear = !linear.without(self.var).uses(self.var) && super::exact::is_small(index);
        (!index.uses_var(self.var) || is_linear && step % self.copies == 0)
            .then(|| step / self.copies)
    }

    fn stmts(&mut self, first: &[Stmt], later: &[Stmt]) -> bool {
        first.len() == later.len() && first.iter().zip(later).all(|(a, b)| self.stmt(a, b))
    }

    fn stmt(&mut self, first: &Stmt, later: &Stmt) -> bool {
        let arms = |stmt: &Stmt| {
            let mut arms = Vec::new();
            stmt.for_each_child(|arm| arms.push(arm.clone()));
            arms
        };
        let is_alike = match (first.kind(), later.kind()) {
            (StmtKind::Let(a, _), StmtKind::Let(b, _)) => self.pair(a, b),
            (StmtKind::Store(a), StmtKind::Store(b)) => a.buffer == b.buffer,
            (StmtKind::Seq(_), StmtKind::Seq(_)) | (StmtKind::If(..), StmtKind::If(..)) => true,
            _ => false,
        };
        let [ours, theirs] = [first, later].map(|stmt| {
            let mut own = Vec::new();
            stmt.for_each_expr(|expr| own.push(expr));
            own
        });
        is_alike && self.exprs(&ours, &theirs) && self.stmts(&arms(first), &arms(later))
    }

    fn pair(&mut self, first: &Var, later: &Var) -> bool {
        self.twins.insert(first.clone(), later.clone());
        [first, later].map(Var::kind) == [VarKind::Data; 2] && first.dtype() == later.dtype()
    }

    fn exprs(&mut self, first: &[&Expr], later: &[&Expr]) -> bool {
        first.len() == later.len() && first.iter().zip(later).all(|(a, b)| self.expr(a, b))
    }

    fn expr(&mut self, first: &Expr, later: &Expr) -> bool {
        use ExprKind::*;
        if first.dtype() != later.dtype() || first.is_index() != later.is_index() {
            return false;
        }
        if first.is_index() {
            if first == later && !first.uses_var(self.var) {
                return true;
            }
            let (stride, facts) = (self.stride(first), Analyzer::new());
            self.moves |= stride != Some(0);
            let distance = (facts.linear(later) - &facts.linear(first)).as_constant();
            return super::exact::is_small(later)
                && stride.is_some_and(|it| distance == Some(it * self.copy));
        }
        let is_alike = match (first.kind(), later.kind()) {
            (Int(_) | Float(_), _) => first == later,
            (Var(a), Var(b)) => self.twins.get(a).unwrap_or(a) == b,
            (Let(a, ..), Let(b, ..)) => self.pair(a, b),
            (Load(a), Load(b)) => a.buffer == b.buffer,
            (Unary(a, _), Unary(b, _)) => a == b,
            (Binary(a, ..), Binary(b, ..)) => a == b,
            (Math(a, _), Math(b, _)) => a == b,
            (Cast(_), Cast(_)) | (Bitcast(_), Bitcast(_)) => true,
            (If(..), If(..)) | (Select(..), Select(..)) => true,
            _ => false,
        };
        is_alike && first.descend(|| self.exprs(&first.operands(), &later.operands()))
    }
}
