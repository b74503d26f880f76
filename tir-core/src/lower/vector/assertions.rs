//! Vector forms of checks.
//!
//! ```text
//! assert!(at + i < n)   =>   if !(at < n && at + 7 < n) { assert!(!any(at + [0..8] >= n)) }
//! ```

use super::lanes::{Lanes, affine, any};
use crate::ext::*;
use crate::ir::{Assert, BinaryOp, Expr, ExprKind, Scalar, Stmt, Var};
use crate::lower::fold;

/// Reports the values of the first lane that fails.
pub(super) fn assertion(check: &Assert, lanes: &mut Lanes) -> Stmt {
    let cond = lanes.expr(&check.cond);
    let values: Vec<Expr> = check.values.iter().map(|value| lanes.expr(value)).collect();
    if values.iter().chain([&cond]).all(|part| part.lanes() == 1) {
        lanes.needs_a_lane = true;
        return Stmt::assert(cond, &check.message, values);
    }
    let failing = Var::data("failing", Scalar::Bool.x(lanes.count));
    let numbers = lanes.numbers(lanes.counter);
    let beyond = numbers.like(lanes.count.into());
    let first = Expr::reduce(
        BinaryOp::Min,
        Expr::select(failing.expr(), numbers.clone(), beyond),
    );
    let of_first = |value: Expr| match value.lanes() {
        1 => value,
        _ => Expr::reduce(
            BinaryOp::Add,
            Expr::select(numbers.equals(&first), value.clone(), value.like(0)),
        ),
    };
    let values = values.into_iter().map(of_first).collect();
    let each = Stmt::seq([
        Stmt::bind(failing.clone(), lanes.running(&fold::not(&cond))),
        Stmt::assert(fold::not(&any(&failing.expr())), &check.message, values),
    ]);
    match at_both_ends(&check.cond, lanes) {
        Some(holds) => Stmt::when(fold::not(&holds), each),
        None => each,
    }
}

/// A test of scalars which shows that `condition` holds in every lane, if it only bounds positions that
/// step evenly. They cannot wrap between two ends that are not negative.
fn at_both_ends(condition: &Expr, lanes: &mut Lanes) -> Option<Expr> {
    use BinaryOp::*;
    let is_lazy = |node: &Expr| node.as_load().is_some() || node.variable_divisor().is_some();
    if !lanes.is_for_machine || condition.any(is_lazy) {
        return None;
    }
    let mut tests = Vec::new();
    for part in condition.conjuncts() {
        let ExprKind::Binary(op @ (Lt | Le | Gt | Ge), a, b) = part.kind() else {
            return None;
        };
        let sides = [a, b].map(|side| lanes.expr(side));
        if a.scalar() != Scalar::I64 || sides.iter().all(|it| it.lanes() > 1) {
            return None;
        }
        let mut ends = Vec::new();
        for side in &sides {
            let (first, step) = affine(side)?;
            let reach = i64::from(i16::try_from(step.as_int()?).ok()?) * i64::from(lanes.count - 1);
            let own = [first.clone(), fold::add(&first, &reach.into())];
            tests.extend(own.iter().filter(|_| reach != 0).map(|end| end.ge(0)));
            ends.push(own);
        }
        tests.extend([0, 1].map(|end| fold::binary(*op, &ends[0][end], &ends[1][end])));
    }
    tests
        .into_iter()
        .reduce(|all, test| fold::binary(BitAnd, &all, &test))
}
