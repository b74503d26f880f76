//! Puts an assertion before every access, division and allocation that is not proved valid.
//!
//! ```text
//! y[i] = x[at] / d;   =>   assert!(0 <= at && at < n);
//!                          assert!(d != 0);
//!                          y[i] = x[at] / d;
//! ```
//!
//! `untangle` has taken loads out of indices and divisors, so a check tests the very value that is then
//! used. Checks come in the order of evaluation, so each may rely on those before it.

use std::ops::{Add, Mul};

use rustc_hash::FxHashSet;

use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::failures::{in_bounds, out_of_bounds, shown};
use crate::ir::{
    Arg, Assert, BinaryOp, Buffer, Expr, ExprKind, Param, PrimFunc, Region, Scalar, Stmt, StmtKind,
};
use crate::limits::{FAULT_VALUES, SIZE};
use crate::lower::context::{self, assuming};

pub(crate) fn insert_checks(func: &PrimFunc) -> PrimFunc {
    func.with_body(check(
        &func.body,
        &func.params,
        &mut context::on_entry(func),
    ))
}

/// The same for a part of a function that has had its checks.
pub(crate) fn with_checks(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    check(stmt, &[], facts)
}

fn check(stmt: &Stmt, params: &[Param], facts: &mut Analyzer) -> Stmt {
    let mut checker = Checker::default();
    stmt.for_each_expr(|expr| checker.expr(expr, facts));
    match stmt.kind() {
        StmtKind::Store(store) if params.contains(&Param::input(store.buffer.clone())) => {
            let message = format!("it writes to `{}`, which is an input", shown(&store.buffer));
            return Stmt::assert(false.into(), message, Vec::new());
        }
        StmtKind::Store(store) => checker.element(&store.buffer, &store.indices, facts),
        StmtKind::Alloc(buffer) => checker.allocation(buffer, facts),
        _ => {}
    }
    let stmt = map_within(stmt, facts, &mut |child, facts| check(child, params, facts));
    if checker.checks.is_empty() {
        return stmt;
    }
    Stmt::seq(checker.checks.into_iter().chain([stmt]))
}

/// The checks of one statement, in the order of evaluation.
#[derive(Default)]
struct Checker {
    checks: Vec<Stmt>,
    seen: FxHashSet<Expr>,
}

impl Checker {
    fn expr(&mut self, expr: &Expr, facts: &mut Analyzer) {
        let is_repeated = expr.reads_memory() && !self.seen.insert(expr.clone());
        if is_repeated || expr.depth() == 1 {
            return;
        }
        expr.descend(|| match expr.kind() {
            ExprKind::If(condition, then, otherwise) => {
                self.expr(condition, facts);
                self.lazy(condition, then, facts);
                self.lazy(&!condition, otherwise, facts);
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                self.expr(a, facts);
                self.lazy(&if *op == BinaryOp::And { a.clone() } else { !a }, b, facts);
            }
            kind => {
                kind.for_each_child(|child| self.expr(child, facts));
                let earlier = self.checks.len();
                self.node(expr, facts);
                let own = self.checks.split_off(earlier).into_iter();
                (self.checks).extend(own.map(|check| check.at_line(expr.line())));
            }
        });
    }

    /// Checks an operand that runs only under `condition`. What its checks show holds nowhere else.
    fn lazy(&mut self, condition: &Expr, operand: &Expr, facts: &mut Analyzer) {
        if context::is_total(operand, facts) {
            return;
        }
        let mut inner = Self::default();
        assuming(facts, condition, |facts| inner.expr(operand, facts));
        if !inner.checks.is_empty() {
            self.checks
                .push(Stmt::when(condition.clone(), Stmt::seq(inner.checks)));
        }
    }

    fn node(&mut self, expr: &Expr, facts: &mut Analyzer) {
        match expr.kind() {
            ExprKind::Load(load) => self.element(&load.buffer, &load.indices, facts),
            ExprKind::Call(call) => call.args.iter().for_each(|arg| {
                if let Arg::Buffer(region) = arg {
                    self.region(region, facts);
                }
            }),
            ExprKind::Binary(_, a, b) if expr.integer_divisor().is_some() => {
                self.division(a, b, facts)
            }
            _ => {}
        }
    }

    fn require(&mut self, check: Assert, facts: &mut Analyzer) {
        facts.assume(&check.cond);
        self.checks.push(check.into());
    }

    fn element(&mut self, buffer: &Buffer, indices: &[Expr], facts: &mut Analyzer) {
        for (dim, (index, extent)) in indices.iter().zip(&buffer.shape).enumerate() {
            if !context::is_within(index, extent, facts) {
                self.require(in_bounds(buffer, dim, index), facts);
            }
        }
    }

    fn region(&mut self, region: &Region, facts: &mut Analyzer) {
        let buffer = &region.buffer;
        for (dim, (range, extent)) in region.ranges.iter().zip(&buffer.shape).enumerate() {
            let cond = Expr::all([range.min.ge(0), range.extent.ge(0), range.end().le(extent)]);
            if !facts.can_prove(&cond) {
                let message = out_of_bounds("range {}..{}", buffer, dim);
                let values = vec![range.min.clone(), range.end(), extent.clone()];
                self.require(Assert::new(cond, message, values), facts);
            }
        }
    }

    fn division(&mut self, dividend: &Expr, divisor: &Expr, facts: &mut Analyzer) {
        let is_never = |value: i64, facts: &Analyzer| match divisor.as_int() {
            Some(known) => known != value,
            None => facts.can_prove(&divisor.not_equals(divisor.like(value))),
        };
        let ty = divisor.scalar();
        if !is_never(0, facts) {
            let check = Assert::new(
                divisor.not_equals(divisor.like(0)),
                "attempt to divide {} by zero".into(),
                vec![dividend.clone()],
            );
            self.require(check, facts);
        }
        let least = i64::MIN >> (64 - ty.bits());
        if ty.is_signed()
            && dividend.as_int().is_none_or(|known| known == least)
            && !is_never(-1, facts)
        {
            // The exclusive or keeps this from being read as exact arithmetic.
            let cond = divisor.not_equals(-1).or((dividend ^ least).not_equals(0));
            let message = format!("attempt to divide {least} by -1, which overflows {ty}");
            self.checks.push(Stmt::assert(cond, message, Vec::new()));
        }
    }

    fn allocation(&mut self, buffer: &Buffer, facts: &mut Analyzer) {
        let name = shown(buffer);
        for stride in &buffer.strides {
            if !facts.can_prove(&stride.ge(0)) {
                let message = format!("cannot allocate `{name}` with a stride of {{}}");
                let (cond, values) = (stride.ge(0), vec![stride.clone()]);
                self.require(Assert::new(cond, message, values), facts);
            }
        }
        let most = |extent: &Expr| facts.const_bounds(extent).max.unwrap_or(i64::MAX).max(0) as f64;
        if size_of(buffer, most) <= SIZE as f64 {
            return;
        }
        // Floats are exact up to the limit, and cannot wrap past it.
        let size = size_of(buffer, |extent| extent.max(0).cast(Scalar::F64));
        let values: Vec<Expr> = buffer.shape.iter().take(FAULT_VALUES).cloned().collect();
        let more = if buffer.rank() > values.len() {
            ", …"
        } else {
            ""
        };
        let shape = vec!["{}"; values.len()].join(", ");
        let message = format!("cannot allocate `{name}` with shape [{shape}{more}]");
        self.checks
            .push(Stmt::assert(size.le(SIZE as f64), message, values));
    }
}

/// An upper bound on the elements of an allocation, given one on each part of its layout.
fn size_of<T: Add<T, Output = T> + Mul<T, Output = T>>(
    buffer: &Buffer,
    value: impl Fn(&Expr) -> T,
) -> T {
    let one = value(&1.into());
    if buffer.strides.is_empty() {
        return buffer
            .shape
            .iter()
            .fold(one, |size, extent| size * value(extent));
    }
    let dims = buffer.shape.iter().zip(&buffer.strides);
    dims.fold(one, |size, (extent, stride)| {
        size + value(extent) * value(stride)
    })
}
