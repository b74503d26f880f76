//! `if` and `match`.

use syn::Pat;

use super::assigned::Unset;
use super::value::within_lets;
use super::{At, Checked, Checker, Operand, Ty, Value, advise, name_of, refuse};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, Scalar, Stmt, StmtKind};
use crate::syntax::source::is_disabled;

/// One of the ways that a choice can go.
pub(super) struct Arm {
    pub stmts: Vec<Stmt>,
    pub value: Value,
    /// What may have no value at its end, unless it changes nothing.
    pub unset: Option<Unset>,
}

impl Arm {
    pub(super) fn of(value: impl Into<Value>) -> Self {
        Self {
            stmts: Vec::new(),
            value: value.into(),
            unset: None,
        }
    }

    fn as_expr(&self) -> Option<Expr> {
        match &self.value {
            Value::Scalar(typed) => within_lets(&self.stmts, &typed.expr),
            _ => None,
        }
    }

    fn has_value(&self) -> bool {
        !self.value.is_unit() && !matches!(self.value, Value::Never)
    }
}

impl Checker<'_, '_> {
    pub(super) fn arm(
        &mut self,
        evaluate: impl FnOnce(&mut Self) -> Checked<Value>,
    ) -> Checked<Arm> {
        let in_branch = std::mem::replace(&mut self.in_branch, true);
        let (before, advanced) = (self.unset.clone(), self.advanced.clone());
        let (stmts, value) = self.capture(evaluate)?;
        if matches!(value, Value::Never) {
            self.advanced = advanced;
        }
        self.in_branch = in_branch;
        let unset = Some(std::mem::replace(&mut self.unset, before));
        Ok(Arm {
            stmts,
            value,
            unset,
        })
    }

    pub(super) fn if_else(&mut self, expr: &syn::ExprIf) -> Checked<Value> {
        let condition = self.mask(&expr.cond)?;
        let [if_false, if_true] =
            [false, true].map(|outcome| self.unset_where(&condition.expr, outcome));
        let (holds, fails) = ((&condition.expr, true), (&condition.expr, false));
        let advanced = self.advanced.clone();
        let then = self.arm_where(holds, if_true, |this| this.body(&expr.then_branch))?;
        let Some((_, otherwise)) = &expr.else_branch else {
            if then.has_value() {
                return advise(
                    expr.if_token,
                    "an `if` that gives a value needs an `else`",
                    "add `else { … }`, or end the branch with `;`",
                );
            }
            self.expect_lanes(&condition, 1, &expr.cond)?;
            self.unset = if_false
                .into_iter()
                .chain(then.unset.into_iter().flatten())
                .collect();
            if matches!(then.value, Value::Never) {
                self.facts.push(super::facts::Fact::Holds(!&condition.expr));
            }
            self.emit(Stmt::when(condition.expr, Stmt::seq(then.stmts)));
            return Ok(Value::UNIT);
        };
        let advanced = std::mem::replace(&mut self.advanced, advanced);
        let (arm, at): (Arm, At) = match &**otherwise {
            syn::Expr::Block(syn::ExprBlock { block, .. }) => (
                self.arm_where(fails, if_false, |this| this.body(block))?,
                block.stmts.last().map_or(block, |last| last),
            ),
            chained => (
                self.arm_where(fails, if_false, |this| this.eval(chained))?,
                chained,
            ),
        };
        self.advanced.extend(advanced);
        self.merge(condition.expr, then, arm, at)
    }

    /// Chooses between two arms, whose values must agree in type. Errors blame the second.
    pub(super) fn merge(
        &mut self,
        condition: Expr,
        mut then: Arm,
        mut otherwise: Arm,
        at: At,
    ) -> Checked<Value> {
        self.expect_alike(&otherwise.value, &then.value, at)?;
        let ends = [&mut then, &mut otherwise]
            .map(|arm| arm.unset.take().unwrap_or_else(|| self.unset.clone()));
        self.unset = ends.into_iter().flatten().collect();
        then.value = self.mixed(then.value, &otherwise.value);
        if let (Some(a), Some(b), Value::Scalar(first)) =
            (then.as_expr(), otherwise.as_expr(), &then.value)
        {
            return Ok(first.with(Expr::if_else(condition, a, b)).into());
        }
        let like = if matches!(then.value, Value::Never) {
            &otherwise.value
        } else {
            &then.value
        };
        let result = match like {
            Value::Never => Value::Never,
            like => self.variables("chosen", like, at)?,
        };
        for arm in [&mut then, &mut otherwise] {
            let (stores, ()) = self.capture(|this| {
                this.initialise(&result, arm.value.clone());
                Ok(())
            })?;
            arm.stmts.extend(stores);
        }
        self.emit(StmtKind::If(
            condition,
            Stmt::seq(then.stmts),
            Some(Stmt::seq(otherwise.stmts)),
        ));
        self.read(result, at)
    }

    /// `value` with the type that it has in common with `other`.
    fn mixed(&mut self, value: Value, other: &Value) -> Value {
        match (value, other) {
            (Value::Scalar(value), Value::Scalar(other)) => {
                let ty = self.common_type(&[&value, other]);
                super::Typed { ty, ..value }.into()
            }
            (Value::Tuple(items), Value::Tuple(others)) => Value::Tuple(
                items
                    .into_iter()
                    .zip(others)
                    .map(|(item, other)| self.mixed(item, other))
                    .collect(),
            ),
            (value, _) => value,
        }
    }

    pub(super) fn expect_alike(&mut self, value: &Value, other: &Value, at: At) -> Checked<()> {
        match (value, other) {
            (Value::Never, _) | (_, Value::Never) => Ok(()),
            (Value::Scalar(value), Value::Scalar(other)) => self.expect_like(value, other, at),
            (Value::Tuple(items), Value::Tuple(others)) if items.len() == others.len() => items
                .iter()
                .zip(others)
                .try_for_each(|(item, other)| self.expect_alike(item, other, at)),
            _ if !matches!(value, Value::Reference(_))
                && let Some(shape) =
                    super::shape::Shape::of(other).filter(|_| other.is_composite()) =>
            {
                self.expect_shape(value, &shape, at)
            }
            _ if value.as_view().is_some() => advise(
                at,
                "a kernel cannot choose between buffers",
                "choose between their elements instead",
            ),
            _ => Err(refuse(
                at,
                format!(
                    "expected {}, found {}",
                    other.description(),
                    value.description()
                ),
            )),
        }
    }

    pub(super) fn match_arms(&mut self, expr: &syn::ExprMatch) -> Checked<Value> {
        let (stmts, value) = self.capture(|this| {
            let subject = this.eval(&expr.expr)?;
            let subject = this.read(subject, &expr.expr)?;
            let subject = this.evaluated(subject);
            let arms: Vec<&syn::Arm> = expr
                .arms
                .iter()
                .filter(|arm| !is_disabled(&arm.attrs))
                .collect();
            this.first_arm(&subject, &arms, &mut Vec::new(), expr)
        })?;
        Ok(self.splice(stmts, value))
    }

    /// The first of `arms` that matches. `earlier` holds the tests of unguarded arms before them.
    fn first_arm(
        &mut self,
        subject: &Value,
        arms: &[&syn::Arm],
        earlier: &mut Vec<Expr>,
        whole: &syn::ExprMatch,
    ) -> Checked<Value> {
        let Some((arm, rest)) = arms.split_first() else {
            return advise(
                &whole.expr,
                "this `match` does not cover every value",
                "end it with an arm `_ => …`",
            );
        };
        let mark = self.scope.mark();
        let mut test = self.test(&arm.pat, subject)?;
        match &arm.guard {
            Some((_, guard)) => {
                let holds = self.pure(guard, |this| this.condition(guard).map(Into::into))?;
                test = Some(Expr::all(test.into_iter().chain([holds.expr])));
            }
            None => earlier.extend(test.clone()),
        }
        let advanced = self.advanced.clone();
        let taken = self.arm(|this| {
            let value = this.eval(&arm.body)?;
            this.leaving_scope(value, &arm.body)
        })?;
        self.scope.release(mark);
        match test {
            Some(test)
                if !(rest.is_empty() && arm.guard.is_none() && self.covers(subject, earlier)) =>
            {
                let advanced = std::mem::replace(&mut self.advanced, advanced);
                let others = self.arm(|this| {
                    this.nested(arm, |this| this.first_arm(subject, rest, earlier, whole))
                })?;
                self.advanced.extend(advanced);
                self.merge(
                    test,
                    taken,
                    others,
                    rest.first().map_or(&arm.body, |next| &next.body),
                )
            }
            _ => {
                self.unset = taken.unset.unwrap_or_default();
                Ok(self.splice(taken.stmts, taken.value))
            }
        }
    }

    /// The condition under which `subject` matches `pattern`, unless it always does.
    fn test(&mut self, pattern: &Pat, subject: &Value) -> Checked<Option<Expr>> {
        let compare = |this: &mut Self, op, value| {
            let operand = |value| Operand { value, at: pattern };
            this.apply(op, &operand(subject.clone()), &operand(value))
                .map(|test| test.expr)
        };
        Ok(match (pattern, subject) {
            (Pat::Wild(_), _) => None,
            (Pat::Paren(inner), _) => self.test(&inner.pat, subject)?,
            (Pat::Ident(name), _) if name_of(&name.ident).starts_with(char::is_uppercase) => {
                let constant = self.path(&name.ident.clone().into())?;
                Some(compare(self, BinaryOp::Eq, constant)?)
            }
            (Pat::Ident(name), _) => {
                self.bind_name(name, subject.clone(), pattern)?;
                name.subpat
                    .as_ref()
                    .map_or(Ok(None), |(_, inner)| self.test(inner, subject))?
            }
            (Pat::Lit(literal), _) => {
                let constant = self.literal(&literal.lit, false, None)?;
                Some(compare(self, BinaryOp::Eq, constant.into())?)
            }
            (Pat::Path(path), _) => {
                let constant = self.qualified_path(path)?;
                Some(compare(self, BinaryOp::Eq, constant)?)
            }
            (Pat::Range(range), _) => {
                let below = if matches!(range.limits, syn::RangeLimits::Closed(_)) {
                    BinaryOp::Le
                } else {
                    BinaryOp::Lt
                };
                let mut tests = Vec::new();
                for (op, bound) in [(BinaryOp::Ge, &range.start), (below, &range.end)] {
                    if let Some(bound) = bound.as_ref().map(|bound| self.eval(bound)).transpose()? {
                        tests.push(compare(self, op, bound)?);
                    }
                }
                Some(Expr::all(tests))
            }
            (Pat::Or(cases), _) => {
                let mark = self.scope.mark();
                let tests: Vec<_> = cases
                    .cases
                    .iter()
                    .map(|case| self.test(case, subject))
                    .collect::<Checked<_>>()?;
                if self.scope.mark() != mark {
                    return advise(
                        pattern,
                        "alternatives cannot bind names here",
                        "write an arm for each",
                    );
                }
                tests.into_iter().reduce(|a, b| Some(a?.or(b?))).flatten()
            }
            (Pat::Reference(inner), _) => {
                let value = self.read(subject.clone().dereferenced(), pattern)?;
                let value = self.evaluated(value);
                self.test(&inner.pat, &value)?
            }
            (Pat::Rest(_), _) => None,
            _ if let Some(parts) = self.taken_apart(pattern, subject, pattern)? => {
                let tests: Vec<_> = parts
                    .iter()
                    .map(|(inner, item)| self.test(inner, item))
                    .collect::<Checked<_>>()?;
                tests.into_iter().flatten().reduce(|a, b| a.and(b))
            }
            _ => {
                return advise(
                    pattern,
                    format!("this pattern does not fit {}", subject.description()),
                    "match on literals, ranges, tuples, arrays, structs and `_`",
                );
            }
        })
    }

    /// Whether one of `tests` holds for every value of `subject`. They compare its parts with
    /// constants, so it is enough to try the values beside those.
    fn covers(&mut self, subject: &Value, tests: &[Expr]) -> bool {
        const MOST_CASES: usize = 1 << 12;
        if !self.memo.types.is_settled {
            return true;
        }
        let mut constants = vec![0];
        tests.iter().for_each(|test| {
            test.visit(|node| constants.extend(node.as_number().map(|n| n.to_int())))
        });
        let (mut cases, mut parts) = (vec![Vec::new()], vec![subject]);
        while let Some(part) = parts.pop() {
            match part {
                Value::Tuple(items) | Value::Struct(_, items) => parts.extend(items),
                Value::Scalar(part)
                    if let Some(mut values) = values_beside(&constants, part.expr.scalar()) =>
                {
                    if part.ty == Ty::Usize && self.is_natural(&part.expr) {
                        values.retain(|value| value.as_int() >= Some(0));
                    }
                    if cases.len() * values.len() > MOST_CASES {
                        return false;
                    }
                    let extended = |case: Vec<_>| {
                        values
                            .clone()
                            .into_iter()
                            .map(move |value| [&case[..], &[(&part.expr, value)]].concat())
                    };
                    cases = cases.into_iter().flat_map(extended).collect();
                }
                _ => return false,
            }
        }
        cases.iter().all(|case| {
            let mut fill = |node: &Expr| {
                case.iter()
                    .find(|(part, _)| *part == node)
                    .map(|(_, value)| value.clone())
            };
            tests.iter().any(|test| {
                crate::ir::evaluate(&test.replace(&mut fill), &|_| None)
                    .is_ok_and(|holds| holds.to_bits() != 0)
            })
        })
    }
}

/// The ends of the integer type `ty`, and its values at and next to `constants`.
fn values_beside(constants: &[i128], ty: Scalar) -> Option<Vec<Expr>> {
    let (min, max) = ty.int_range()?;
    let near = constants
        .iter()
        .flat_map(|constant| [constant - 1, *constant, constant + 1]);
    let values: std::collections::BTreeSet<i128> = near
        .chain([min, max])
        .map(|value| value.clamp(min, max))
        .collect();
    Some(
        values
            .into_iter()
            .map(|value| Expr::int(value as i64, ty))
            .collect(),
    )
}
