//! Indices that repeat a pattern, such as those of a loop over pixels and their channels at once.
//!
//! ```text
//! with f = 48 * s + l:   gain[f % 3]    =>   gain[[0, 1, 2, 0, …]]
//!                        chroma[f / 2]  =>   chroma[24 * s + [0, 0, 1, 1, …]]
//! ```
//!
//! A strip that is a whole number of periods has the same pattern each time, so each of its accesses is a
//! scalar plus constants: a plain load and a shuffle. A multiple of the divisor moves out of a quotient that
//! rounds down, whatever the signs are.

use super::lanes::{Lanes, affine};
use crate::arith::Analyzer;
use crate::cost::LONGEST_PERIOD;
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Loop, Scalar, Var};
use crate::lower::flatten::dense_index;
use crate::lower::fold;

const MOST_VECTORS: i64 = 9;

/// After how many iterations the positions in `inner` repeat their pattern, if a few vectors of so many
/// `lanes` cover that. Otherwise, and if they have none, it is 1.
pub(super) fn period(inner: &Loop, lanes: i64) -> i64 {
    let mut period = 1;
    let mut include = |index: &Expr| {
        index.visit(|node| {
            let by = divisor_of(node, &inner.var).filter(|by| *by <= LONGEST_PERIOD);
            period = least_multiple(period, by.unwrap_or(1)).min(i32::MAX.into());
        })
    };
    let divides = |expr: &Expr| expr.any(|node| divisor_of(node, &inner.var).is_some());
    inner.body.visit(|stmt| {
        let flat = |buffer: &Buffer, indices: &[Expr]| {
            (indices.iter().any(divides)).then(|| dense_index(&buffer.shape, indices))
        };
        let mut search = |expr: &Expr| {
            expr.walk(&mut |node| match node.as_load() {
                Some(load) => {
                    flat(&load.buffer, &load.indices).inspect(&mut include);
                    false
                }
                None if node.is_index() => {
                    include(node);
                    false
                }
                None => true,
            })
        };
        match stmt.as_store() {
            Some(store) => {
                search(&store.value);
                flat(&store.buffer, &store.indices).inspect(&mut include);
            }
            None => stmt.for_each_expr(search),
        }
    });
    let fits = period <= LONGEST_PERIOD && least_multiple(period, lanes) <= MOST_VECTORS * lanes;
    if fits { period } else { 1 }
}

/// The constant by which `node` divides a position that moves with `var`.
fn divisor_of(node: &Expr, var: &Var) -> Option<i64> {
    match node.kind() {
        ExprKind::Binary(BinaryOp::FloorDiv | BinaryOp::FloorMod, whole, by)
            if node.is_index() && whole.uses_var(var) =>
        {
            by.as_int().filter(|by| *by > 1)
        }
        _ => None,
    }
}

pub(super) fn least_multiple(a: i64, b: i64) -> i64 {
    (1..b)
        .map(|times| a * times)
        .find(|it| it % b == 0)
        .unwrap_or(a * b)
}

/// Whether `index` is known to be a multiple of `period`, as the bounds of an interior are.
pub(super) fn is_multiple(index: &Expr, period: i64) -> bool {
    let linear = Analyzer::new().linear(index);
    let is_whole = |(term, factor): (Expr, i64)| match term.kind() {
        _ if factor % period == 0 => true,
        ExprKind::Binary(BinaryOp::Min | BinaryOp::Max, a, b) => {
            is_multiple(a, period) && is_multiple(b, period)
        }
        _ => false,
    };
    linear.constant() % period == 0 && linear.terms().all(is_whole)
}

/// `value` as what its lanes share, and what each adds to that if it is a vector.
fn parts(value: &Expr) -> Option<(Expr, Option<Expr>)> {
    match (value.kind(), affine(value)) {
        _ if value.scalar() != Scalar::I64 => None,
        _ if value.lanes() == 1 => Some((value.clone(), None)),
        (_, Some((base, step))) => Some((base, Some(Expr::ramp(0.into(), step, value.lanes())))),
        (ExprKind::Binary(BinaryOp::Add, shared, own), _)
            if let ExprKind::Broadcast(shared) = shared.kind() =>
        {
            Some((shared.clone(), Some(own.clone())))
        }
        _ => Some((0.into(), Some(value.clone()))),
    }
}

impl Lanes {
    /// Exact arithmetic on vectors, with all that their lanes share kept as one scalar.
    pub fn repeating(&self, op: BinaryOp, x: &Expr, y: &Expr) -> Option<Expr> {
        use BinaryOp::*;
        self.is_for_machine.then_some(())?;
        let ((a, a_own), (b, b_own)) = (parts(x)?, parts(y)?);
        let (shared, own) = match (op, a_own, b_own) {
            (Add | Sub, Some(x), Some(y)) => (fold::binary(op, &a, &b), Expr::binary(op, x, y)),
            (Add | Sub, Some(own), None) | (Add, None, Some(own)) => {
                (fold::binary(op, &a, &b), own)
            }
            (Sub, None, Some(own)) => (fold::sub(&a, &b), -own),
            (Mul, Some(own), None) => (fold::mul(&a, &b), own * self.spread(&b)),
            (Mul, None, Some(own)) => (fold::mul(&a, &b), own * self.spread(&a)),
            (FloorDiv | FloorMod, Some(own), None) if a.is_index() => {
                let by = b.as_int().filter(|by| *by > 0)?;
                let (mut quotient, linear) = (Expr::from(0), Analyzer::new().linear(&a));
                let mut rest = Expr::from(linear.constant());
                for (term, factor) in linear.terms() {
                    let term = term.cast(Scalar::I64);
                    match factor % by {
                        0 => {
                            quotient =
                                fold::add(&quotient, &fold::mul(&term, &(factor / by).into()))
                        }
                        _ => rest = fold::add(&rest, &fold::mul(&term, &factor.into())),
                    }
                }
                let own = Expr::binary(op, self.joined(&rest, own), self.spread(&b));
                (if op == FloorDiv { quotient } else { 0.into() }, own)
            }
            _ => return None,
        };
        Some(self.joined(&shared, own))
    }

    fn joined(&self, shared: &Expr, own: Expr) -> Expr {
        match shared.as_int() {
            Some(0) => own,
            _ => Expr::binary(BinaryOp::Add, self.spread(shared), own),
        }
    }
}
