//! `if` and `match`.

use super::assigned::Unset;
use super::value::within_lets;
use super::{At, Checked, Checker, Value, advise, refuse};
use crate::ir::{Expr, Stmt, StmtKind};
use crate::syntax::source::is_disabled;

/// The most numbers that are copied, to choose between references to them. They fit in registers.
const COPIED: i64 = 16;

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

    /// Whether its value is no reference, or a shared one to a few numbers.
    fn can_be_copied(&self) -> bool {
        let Value::Reference(view) = &self.value else {
            return true;
        };
        let numbers = || view.item_shape().numbers();
        view.read_only.is_some() && view.rank() == 0 && numbers().is_some_and(|it| it <= COPIED)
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
        if let Some(links) = super::refutable::let_chain(&expr.cond) {
            let otherwise = |this: &mut Self| match &expr.else_branch {
                Some((_, otherwise)) => this.eval(otherwise),
                None => Ok(Value::UNIT),
            };
            return self.if_let(&links, &|this| this.body(&expr.then_branch), &otherwise);
        }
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
        if [&then, &otherwise].iter().all(|arm| arm.can_be_copied()) {
            self.copy_referent(&mut then, at)?;
            self.copy_referent(&mut otherwise, at)?;
        }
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

    /// Makes `arm` give a copy of what its reference leads to. Nothing can change that while it is shared.
    fn copy_referent(&mut self, arm: &mut Arm, at: At) -> Checked<()> {
        if let Value::Reference(view) = &arm.value {
            let unset = arm.unset.clone().unwrap_or_else(|| self.unset.clone());
            let outer = std::mem::replace(&mut self.unset, unset);
            let copy = self.arm(|this| this.read(Value::Place(view.clone()), at))?;
            self.unset = outer;
            arm.stmts.extend(copy.stmts);
            arm.value = copy.value;
        }
        Ok(())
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
            (Value::Optional(a), b) | (b, Value::Optional(a)) => {
                let b = self.as_option(b, at)?;
                self.expect_same_payload(a, b, at)
            }
            (Value::Callable(_), Value::Callable(_)) => advise(
                at,
                "a kernel cannot choose between closures",
                "put the `if` inside one closure",
            ),
            (Value::Reference(view), _) if view.rank() == 0 && view.read_only.is_none() => {
                self.has_chosen_buffers = true;
                advise(
                    at,
                    "a kernel cannot choose between mutable references here",
                    "assign in each branch, or hold the values in an array and choose an index",
                )
            }
            _ if value.as_view().is_some() => {
                self.has_chosen_buffers = true;
                advise(
                    at,
                    "a kernel cannot choose between buffers here",
                    "write `let v = if … { &a } else { &b };`, or choose between their elements",
                )
            }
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
            let subject = this.subject(&expr.expr)?;
            let (mut arms, mut earlier) = (Vec::new(), Vec::new());
            for arm in expr.arms.iter().filter(|arm| !is_disabled(&arm.attrs)) {
                match this.is_hopeless(&arm.pat, &subject)? {
                    true => earlier.push(true.into()),
                    false => arms.push(arm),
                }
            }
            this.first_arm(&subject, &arms, &mut earlier, expr)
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
        let mut test = self.test(&arm.pat, subject)?;
        match &arm.guard {
            Some((_, guard)) => {
                let holds = self.arm(|this| {
                    this.bind_matched(&arm.pat, subject)?;
                    this.condition(guard).map(Into::into)
                })?;
                test = Some(self.both(test, holds, guard)?);
            }
            None => earlier.extend(test.clone()),
        }
        let advanced = self.advanced.clone();
        let taken = self.arm(|this| {
            this.bind_matched(&arm.pat, subject)?;
            let value = this.eval(&arm.body)?;
            this.leaving_scope(value, &arm.body)
        })?;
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
}
