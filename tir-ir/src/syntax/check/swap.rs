//! `mem::swap` and its kin, and the assignments that do the same.
//!
//! ```text
//! (old, now, next) = (now, next, old);   =>   swap(&mut old, &mut now); swap(&mut now, &mut next);
//! ```
//!
//! Two variables exchange their buffers, as `moves` describes, where each buffer lives as long as the
//! other variable. Otherwise the elements are exchanged, which needs equal shapes.

use super::moves::{Movable, Role};
use super::{At, Checked, Checker, Value, View, advise, bare, counted, refuse};
use crate::ir::{Scalar, Stmt, nest};

/// An array of up to this many numbers is swapped by copying, so that it can stay in registers.
const FEW_NUMBERS: i64 = 64;

fn is_owner(variable: &Value) -> bool {
    match variable {
        Value::Movable(variable) => variable.is_owner,
        other => !matches!(other, Value::Reference(_)),
    }
}

/// The `place` of `&mut place`.
fn borrowed(expr: &syn::Expr) -> Option<&syn::Expr> {
    match bare(expr) {
        syn::Expr::Reference(borrow) if borrow.mutability.is_some() => Some(&borrow.expr),
        _ => None,
    }
}

pub(super) fn is_small(value: &Value) -> bool {
    let numbers = super::shape::Shape::of(value).and_then(|shape| shape.numbers());
    numbers.is_some_and(|numbers| numbers <= FEW_NUMBERS)
}

impl Checker<'_, '_> {
    /// `mem::swap(a, b)`.
    pub(super) fn mem_swap(&mut self, a: &syn::Expr, b: &syn::Expr, at: At) -> Checked<()> {
        if self.swap_lent([a, b], at)? {
            return Ok(());
        }
        if let [Some(a), Some(b)] = [a, b].map(borrowed)
            && self.swap_variables([a, b], at)?
        {
            return Ok(());
        }
        self.swap_places([a, b], at)
    }

    /// Whether `mem::swap` of these exchanges two references, or two `Vec`s.
    pub(super) fn are_variables(&self, sides: [&syn::Expr; 2]) -> bool {
        let [a, b] = sides.map(|side| Some(is_owner(&self.buffer_variable(borrowed(side)?)?.1)));
        a.is_some() && a == b
    }

    fn swap_places(&mut self, [a, b]: [&syn::Expr; 2], at: At) -> Checked<()> {
        let (a, b) = (self.eval(a)?, self.eval(b)?);
        match (a.as_view(), b.as_view()) {
            (Some(a), Some(b)) if a.rank() > 0 || b.rank() > 0 => self.swap_elements(a, b, at),
            (Some(a), Some(b)) => self.swap(a, b, at),
            _ => self.exchange([a, b], at),
        }
    }

    /// Exchanges two elements.
    pub(super) fn swap(&mut self, a: &View, b: &View, at: At) -> Checked<()> {
        let places = [self.frozen(a), self.frozen(b)].map(Value::Place);
        self.exchange(places, at)
    }

    fn exchange(&mut self, places: [Value; 2], at: At) -> Checked<()> {
        let values = self.read(Value::Tuple(places.iter().rev().cloned().collect()), at)?;
        let values = self.evaluated(values);
        self.write(&Value::Tuple(places.into()), at, values, at)
    }

    pub(super) fn expect_same_shape(
        &mut self,
        a: &View,
        b: &View,
        verb: &str,
        at: At,
    ) -> Checked<()> {
        if a.rank() != b.rank() {
            let (has, other) = (counted(a.rank(), "dimension", "dimensions"), b.rank());
            return Err(refuse(
                at,
                format!(
                    "`{}` has {has}, but `{}` has {other}",
                    a.buffer.name, b.buffer.name
                ),
            ));
        }
        for (ours, theirs) in a.shape().iter().zip(b.shape()) {
            let [ours, theirs] = [ours, &theirs].map(|dim| dim.cast(Scalar::I64));
            self.require(
                [ours.equals(&theirs)],
                &format!("cannot {verb} {{}} elements with {{}}"),
                [&ours, &theirs],
                at,
            )?;
        }
        Ok(())
    }

    pub(super) fn swap_elements(&mut self, a: &View, b: &View, at: At) -> Checked<()> {
        let (a, b) = (self.inside(a), self.inside(b));
        self.expect_same_shape(&a, &b, "swap", at)?;
        let loops = self.loops_over(&a.shape(), None)?;
        let (stmts, ()) = self.capture(|this| {
            this.enter(&loops);
            let [a, b] = [&a, &b].map(|view| view.element(loops.iter().map(|(var, _)| var)));
            this.swap(&a, &b, at)
        })?;
        self.emit(nest(&loops, Stmt::seq(stmts)));
        Ok(())
    }

    /// Exchanges what two variables stand for, and says so, unless their elements must be exchanged.
    fn swap_variables(&mut self, sides: [&syn::Expr; 2], at: At) -> Checked<bool> {
        let [Some(a), Some(b)] = sides.map(|side| self.buffer_variable(side)) else {
            return Ok(false);
        };
        let values = [
            self.resolved(a.1.clone(), at)?,
            self.resolved(b.1.clone(), at)?,
        ];
        let [ours, theirs] = values
            .each_ref()
            .map(|value| value.as_view().map(View::shape));
        match [&a.1, &b.1].map(is_owner) {
            [false, false] => sides
                .iter()
                .try_for_each(|side| self.reference_variable(side).map(drop))?,
            [true, true] if ours != theirs || !is_small(&values[0]) => {
                self.learn(&a.0, Role::Moves, at)?;
                self.learn(&b.0, Role::Moves, at)?;
            }
            _ => return Ok(false),
        }
        let (Value::Movable(a), Value::Movable(b)) = (a.1, b.1) else {
            return Ok(false);
        };
        let can_take = |variable: &Movable, value: &Value| {
            self.is_in_reach(variable)
                && value
                    .as_view()
                    .is_some_and(|view| self.outlives(view, variable.level))
        };
        if a.is_owner && !(can_take(&a, &values[1]) && can_take(&b, &values[0])) {
            return Ok(false);
        }
        self.move_variable(&a, &values[1], at)?;
        self.move_variable(&b, &values[0], at).map(|()| true)
    }

    /// Does `assign` by swaps, and says so, if it only permutes variables that own buffers.
    pub(super) fn permute(&mut self, assign: &syn::ExprAssign) -> Checked<bool> {
        let (syn::Expr::Tuple(targets), syn::Expr::Tuple(sources)) =
            (bare(&assign.left), bare(&assign.right))
        else {
            return Ok(false);
        };
        let owner = |expr| {
            self.buffer_variable(expr)
                .filter(|(_, value)| is_owner(value))
        };
        let names = [targets, sources].map(|side| {
            side.elems
                .iter()
                .map(|it| Some(owner(it)?.0))
                .collect::<Option<Vec<_>>>()
        });
        let [Some(mut holds), Some(wanted)] = names else {
            return Ok(false);
        };
        let [ours, theirs] = [&holds, &wanted].map(std::collections::BTreeSet::from_iter);
        if ours != theirs || ours.len() != holds.len() || holds.len() != wanted.len() {
            return Ok(false);
        }
        for (to, name) in wanted.iter().enumerate() {
            if let Some(from) = holds
                .iter()
                .position(|it| it == name)
                .filter(|from| *from != to)
            {
                let sides = [&targets.elems[to], &targets.elems[from]];
                if !self.swap_variables(sides, assign)? {
                    self.swap_places(sides, assign)?;
                }
                holds.swap(to, from);
            }
        }
        Ok(true)
    }

    /// `mem::replace(place, new)`, or `mem::take(place)` if there is nothing new.
    pub(super) fn replace(&mut self, place: &syn::Expr, new: Option<&syn::Expr>) -> Checked<Value> {
        let target = self.eval(place)?;
        if target
            .as_view()
            .is_some_and(|view| view.rank() > 0 && (!view.is_array || new.is_none()))
        {
            return advise(
                place,
                "a buffer cannot be taken out of its variable",
                "exchange it for another with `mem::swap`",
            );
        }
        let target = self.evaluated(target).dereferenced();
        let given = self.values(new)?.pop().map(|new| self.evaluated(new.value));
        let old = self.read(target.clone(), place)?;
        let old = self.evaluated(old);
        let value = given.unwrap_or_else(|| self.zero_like(&old));
        self.write(&target, place, value, new.unwrap_or(place))
            .map(|()| old)
    }
}
