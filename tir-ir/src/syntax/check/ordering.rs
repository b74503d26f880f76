//! `Ordering`, which is held as the `i8` that Rust gives it: -1, 0 or 1.
//!
//! ```text
//! a.cmp(&b).is_lt()   =>   ((a > b) as i8 - (a < b) as i8) < 0
//! ```

use super::branch::Arm;
use super::method::check_arity;
use super::option::Optional;
use super::sequence::callable;
use super::shape::Record;
use super::traits::derives;
use super::{At, Checked, Checker, Class, Operand, Value, advise};
use crate::ir::{BinaryOp, Expr, Scalar};

pub(super) const METHODS: &[&str] = &["cmp", "partial_cmp", "total_cmp"];

/// The variant that `path` names.
pub(super) fn variant(path: &syn::Path) -> Option<Expr> {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    let (name, owner) = (names.next()?, names.next()?);
    let at = ["Less", "Equal", "Greater"]
        .iter()
        .position(|it| name == it)?;
    (owner == "Ordering").then(|| Expr::int(at as i64 - 1, Scalar::I8))
}

fn sign(is_greater: Expr, is_less: Expr) -> Expr {
    is_greater.cast(Scalar::I8) - is_less.cast(Scalar::I8)
}

/// `first`, unless that is `Equal`.
fn then(first: &Expr, second: Expr) -> Expr {
    Expr::select(first.equals(0), second, first.clone())
}

impl Checker<'_, '_> {
    /// `args[0].name(args[1..])`, if that makes or uses an ordering.
    pub(super) fn ordering_method(
        &mut self,
        name: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        let text = name.to_string();
        if METHODS.contains(&text.as_str()) {
            check_arity(name, args, 2)?;
            let (order, is_ordered) =
                self.order(&text, &args[0].value, &args[1].value, args[1].at)?;
            return Ok(Some(match text.as_str() {
                "partial_cmp" => Optional::of(is_ordered, order.into()),
                _ => order.into(),
            }));
        }
        let order = match &args[0].value {
            Value::Scalar(order) if order.ty == Scalar::I8.into() => order,
            _ => return Ok(None),
        };
        let test = |op| Expr::combine(op, order.expr.clone(), 0).into();
        Ok(Some(match (text.as_str(), &args[1..]) {
            ("is_lt", []) => test(BinaryOp::Lt),
            ("is_le", []) => test(BinaryOp::Le),
            ("is_gt", []) => test(BinaryOp::Gt),
            ("is_ge", []) => test(BinaryOp::Ge),
            ("is_eq", []) => test(BinaryOp::Eq),
            ("is_ne", []) => test(BinaryOp::Ne),
            ("reverse", []) => (-&order.expr).into(),
            ("then", [second]) => {
                let (first, next) = (
                    self.share(order),
                    self.scalar_in(second.value.clone(), second.at)?,
                );
                self.expect_like(&next, order, second.at)?;
                then(&first.expr, self.forced(&next.expr)).into()
            }
            ("then_with", [second]) => {
                let first = self.freeze(&order.expr);
                let next = self.arm(|this| this.invoke(&callable(second)?, Vec::new()))?;
                self.merge(first.not_equals(0), Arm::of(first), next, second.at)?
            }
            _ => return Ok(None),
        }))
    }

    /// [`Checker::order`] by an `impl` of `record`. None if it derives the order of its fields.
    fn own_order(
        &mut self,
        record: &Record,
        method: &str,
        values: [&Value; 2],
        at: At,
    ) -> Checked<Option<(Expr, Expr)>> {
        let shape = self.struct_shape(record, at)?;
        self.expect_shape(values[1], &shape, at)?;
        let trait_name = if method == "cmp" { "Ord" } else { "PartialOrd" };
        let methods = self.methods_of(record, method);
        let Some(own) = methods.into_iter().find(|it| it.is_of_trait) else {
            return match derives(record, trait_name) {
                true => Ok(None),
                false if !self.items.structs.contains_key(&record.name()) => advise(
                    at,
                    "complex numbers have no order",
                    "compare their `norm_sqr()`",
                ),
                false => advise(
                    at,
                    format!("`{}` has no order here", record.name()),
                    format!(
                        "compare fields, as in `max_by_key(|p| p.x)`, or derive or implement `{trait_name}` inside `tir!`"
                    ),
                ),
            };
        };
        let args = values.map(|value| Operand {
            value: value.clone(),
            at,
        });
        let (order, is_ordered) = match self.call_method(&own, args.into(), at)? {
            Value::Optional(order) => (order.payload, self.scalar_in(order.flag, at)?.expr),
            order => (order, true.into()),
        };
        Ok(Some((self.scalar_in(order, at)?.expr, is_ordered)))
    }

    /// How `a` stands to `b` under `method`, and whether they are ordered at all.
    pub(super) fn order(
        &mut self,
        method: &str,
        a: &Value,
        b: &Value,
        at: At,
    ) -> Checked<(Expr, Expr)> {
        if let Some(record) = a.record()
            && let Some(own) = self.own_order(&record, method, [a, b], at)?
        {
            return Ok(own);
        }
        let (a, b) = (&self.opened(a.clone(), at)?, &self.opened(b.clone(), at)?);
        let (ours, theirs) = (a.parts(), b.parts());
        if a.is_compound() && b.is_compound() && ours.len() == theirs.len() {
            let mut result = (Expr::int(0, Scalar::I8), Expr::from(true));
            for (a, b) in ours.iter().zip(theirs).rev() {
                let (first, is_ordered) = self.order(method, a, b, at)?;
                let first = self.freeze(&first);
                result = (
                    then(&first, result.0),
                    is_ordered.and(first.not_equals(0).or(result.1)),
                );
            }
            return Ok(result);
        }
        let [a, b] = [a, b].map(|value| self.scalar_in(value.clone(), at));
        let (mut a, mut b) = (a?, b?);
        self.expect_like(&b, &a, at)?;
        let scalar = self.scalar_of(a.ty);
        if method == "cmp" && scalar.is_float() {
            return advise(
                at,
                "floats have no `cmp`",
                "compare them with `total_cmp`, as in `sort_by(|a, b| a.total_cmp(b))`",
            );
        }
        for value in [&mut a, &mut b] {
            *value = self.updated(value);
            if method == "total_cmp" {
                self.expect_class(value, Class::Float, "`total_cmp`", at)?;
                // Widening keeps the order of the values of a type that is not known yet.
                let (float, bits) = match scalar {
                    Scalar::F16 | Scalar::BF16 => (scalar, Scalar::I16),
                    Scalar::F32 => (scalar, Scalar::I32),
                    _ => (Scalar::F64, Scalar::I64),
                };
                let signed = value
                    .expr
                    .cast(float)
                    .bitcast(value.expr.dtype().with_scalar(bits));
                let signed = self.freeze(&signed);
                let flipped = &signed ^ crate::syntax::stage::extreme(bits, true);
                *value = Expr::select(signed.lt(0), flipped, signed).into();
            }
            value.expr = self.freeze(&value.expr);
        }
        let [a, b] = [a, b].map(|value| Operand {
            value: value.into(),
            at,
        });
        let mut test = |op| self.apply(op, &a, &b).map(|holds| holds.expr);
        let is_ordered = match scalar.is_int() || method != "partial_cmp" {
            true => true.into(),
            false => test(BinaryOp::Le)?.or(test(BinaryOp::Gt)?),
        };
        Ok((sign(test(BinaryOp::Gt)?, test(BinaryOp::Lt)?), is_ordered))
    }
}
