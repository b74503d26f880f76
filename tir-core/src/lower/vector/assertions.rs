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
        let (op, low, high) = match part.kind() {
            ExprKind::Binary(op @ (Lt | Le), a, b) => (*op, a, b),
            ExprKind::Binary(Gt, a, b) => (Lt, b, a),
            ExprKind::Binary(Ge, a, b) => (Le, b, a),
            _ => return None,
        };
        let before = tests.len();
        let mut ends = |side: &Expr| {
            let (first, step) =
                affine(&lanes.expr(side)).filter(|_| side.scalar() == Scalar::I64)?;
            let reach = i64::from(i16::try_from(step.as_int()?).ok()?) * i64::from(lanes.count - 1);
            let ends = [reach.min(0), reach.max(0)].map(|it| fold::add(&first, &it.into()));
            if reach != 0 {
                // Either is negative if their bits together are.
                tests.push(fold::binary(Le, &0.into(), &(&ends[0] | &ends[1])));
            }
            Some(ends)
        };
        let ([_, below], [above, _]) = (ends(low)?, ends(high)?);
        let is_implied = op == Le && below.as_int() == Some(0) && tests.len() > before;
        tests.extend((!is_implied).then(|| fold::binary(op, &below, &above)));
    }
    tests.dedup();
    tests
        .into_iter()
        .reduce(|all, test| fold::binary(BitAnd, &all, &test))
}
