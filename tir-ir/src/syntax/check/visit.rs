//! Running a sequence: its loop variables, and its item at one point of its loops.

use super::binding::{pattern_name, split_type};
use super::branch::Arm;
use super::sequence::{Adapter, Item, Sequence, copied};
use super::view::shifted;
use super::{At, Checked, Checker, Operand, Typed, Value, advise};
use crate::ext::*;
use crate::ir::{Expr, ExprKind, Range, Scalar, Var, VarKind};
use crate::syntax::stage::Loops;
use crate::syntax::wrapping::as_data;
use syn::Pat;

/// What to do with an item.
type Consumer<'f, C> = &'f mut dyn FnMut(&mut C, Value) -> Checked<Value>;

impl Checker<'_, '_> {
    /// Runs what must happen before the first of `items`.
    pub(super) fn run_prelude(&mut self, items: &Sequence, at: At) -> Checked<()> {
        items
            .prelude
            .iter()
            .try_for_each(|skipped| self.pass_over(skipped, at))
    }

    /// Makes each of `items`, for the sake of its effects and its failures.
    pub(super) fn pass_over(&mut self, items: &Sequence, at: At) -> Checked<()> {
        self.for_each(items, at, |this, item| {
            this.discard(with_data_divisors(item), at)
        })
    }

    pub(super) fn sequence_in(&mut self, value: Value, at: At) -> Checked<Sequence> {
        match (&value, value.as_view()) {
            (Value::Sequence(items), _) => Ok(Sequence::clone(items)),
            (_, Some(view)) if view.rank() > 0 => Ok(Sequence::elements(self.traversed(view))),
            _ => advise(
                at,
                format!("cannot loop over {}", value.description()),
                "write a range, such as `0..N`",
            ),
        }
    }

    /// `items` with its ranges evaluated.
    pub(super) fn frozen_sequence(&mut self, items: &Sequence) -> Sequence {
        let mut items = items.clone();
        for (range, _) in &mut items.loops {
            *range = self.frozen_range(range);
        }
        items
    }

    /// The `i64` index behind the item of a range over another type.
    pub(super) fn widened_loop_var(&self, item: &Expr) -> Option<Expr> {
        self.narrow_loop_vars.get(item).cloned()
    }

    /// New loop variables for `items`, named after the pattern that takes them.
    pub(super) fn counters(&mut self, items: &Sequence, pattern: Option<&Pat>) -> Loops {
        let pattern = items.first_pattern().or(pattern);
        let names: Vec<Option<String>> = match pattern.map(|pattern| split_type(pattern).0) {
            Some(Pat::Tuple(tuple)) => tuple.elems.iter().map(pattern_name).collect(),
            Some(single) if items.is_counted_directly() => vec![pattern_name(single)],
            _ => Vec::new(),
        };
        let mut names = names.into_iter();
        let counter = |(range, ty): &(Range, Scalar)| {
            let var = Var::new(
                names.next().flatten().unwrap_or("k".into()),
                *ty,
                VarKind::Index,
            )
            .at_line(self.line());
            if self.is_nonnegative(&range.min) {
                self.nonnegative.insert(var.clone());
            }
            (var, range.clone())
        };
        items.loops.iter().map(counter).collect()
    }

    /// Hands the item at `loops` to `consume`. Where a filter drops it, the result is what
    /// `skipped` makes of the result for an item that is kept.
    pub(super) fn visit(
        &mut self,
        items: &Sequence,
        loops: &Loops,
        consume: Consumer<Self>,
        skipped: &dyn Fn(&mut Self, &Value) -> Value,
        at: At,
    ) -> Checked<Value> {
        let counters: Vec<Expr> = loops.iter().map(|(var, _)| var.expr()).collect();
        self.enter(loops);
        let mut take = |this: &mut Self, item: &Item| {
            let item = this.item_at(item, &counters, at)?;
            this.take_steps(item, (&items.steps, &counters), consume, skipped, at)
        };
        let (mut full, mut conditions) = (items.item.clone(), Vec::new());
        if let [counter] = &counters[..] {
            full.fill_chunks(counter, &mut conditions);
        }
        if conditions.is_empty() {
            return take(self, &items.item);
        }
        // A loop over a chunk is much faster if its length is fixed, so full chunks get a copy of their own.
        let any = self.arm(|this| take(this, &items.item))?;
        if !any
            .stmts
            .iter()
            .any(|stmt| stmt.any(|it| matches!(it.kind(), crate::ir::StmtKind::For(_))))
        {
            self.unset = any.unset.unwrap_or_default();
            self.out.extend(any.stmts);
            return Ok(any.value);
        }
        let are_full = Expr::all(conditions);
        let full = self.arm_where((&are_full, true), self.unset.clone(), |this| {
            take(this, &full)
        })?;
        self.merge(are_full, full, any, at)
    }

    fn take_steps(
        &mut self,
        item: Value,
        (steps, counters): (&[Adapter], &[Expr]),
        consume: Consumer<Self>,
        skipped: &dyn Fn(&mut Self, &Value) -> Value,
        at: At,
    ) -> Checked<Value> {
        self.nested(at, |this| match steps.split_first() {
            None => consume(this, item),
            Some((Adapter::Map(function), rest)) => {
                let item = this.invoke(function, vec![Operand { value: item, at }])?;
                this.take_steps(item, (rest, counters), consume, skipped, at)
            }
            Some((Adapter::Stream(_), _)) => advise(
                at,
                "this iterator cannot be used here",
                "`.collect()` it into a `Vec` first",
            ),
            Some((Adapter::Copy, rest)) => {
                this.take_steps(copied(item), (rest, counters), consume, skipped, at)
            }
            Some((Adapter::Every(first, step), rest)) => {
                let item = this.evaluated(item);
                let keeps = (&counters[0] - first).mod_floor(step).equals(0);
                let kept =
                    this.arm(|this| this.take_steps(item, (rest, counters), consume, skipped, at))?;
                let dropped = Arm::of(skipped(this, &kept.value));
                this.merge(keeps, kept, dropped, at)
            }
            Some((Adapter::Filter(function), rest)) => {
                let item = this.evaluated(item);
                let keeps = this.invoke(
                    function,
                    vec![Operand {
                        value: item.clone(),
                        at,
                    }],
                )?;
                let keeps = this.scalar_in(keeps, &*function.syntax)?;
                this.expect(&keeps, Scalar::Bool, &*function.syntax)?;
                let unset = this.unset.clone();
                let kept = this.arm_where((&keeps.expr, true), unset, |this| {
                    this.take_steps(item, (rest, counters), consume, skipped, at)
                })?;
                let dropped = Arm::of(skipped(this, &kept.value));
                this.merge(keeps.expr, kept, dropped, at)
            }
        })
    }

    /// The item at `position` of a line of `items`, which must have one there.
    pub(super) fn item_of(&mut self, items: &Sequence, position: &Expr, at: At) -> Checked<Value> {
        let (range, counter) = &items.loops[0];
        self.item_at(
            &items.item,
            &[shifted(&range.min, position).cast(*counter)],
            at,
        )
    }

    fn item_at(&mut self, item: &Item, counters: &[Expr], at: At) -> Checked<Value> {
        self.nested(at, |this| match item {
            Item::Counter(ty) | Item::Narrowed(ty) => {
                let value = counters[0].cast(this.scalar_of(*ty));
                if matches!(item, Item::Narrowed(_)) {
                    this.narrow_loop_vars
                        .insert(value.clone(), counters[0].clone());
                }
                Ok(Typed::new(value, *ty).into())
            }
            Item::Point if counters.len() == 1 => Ok(Typed::size(&counters[0]).into()),
            Item::Point => Ok(Value::Tuple(
                counters
                    .iter()
                    .map(|counter| Typed::size(counter).into())
                    .collect(),
            )),
            Item::Element(view) => Ok(Value::Reference(view.element(counters))),
            Item::Made(make) | Item::Ragged(make, ..) => Ok(make(counters)),
            Item::Cycled(inner, count) => this.item_at(inner, &[counters[0].mod_floor(count)], at),
            Item::Pair(a, b) => {
                let (first, writes) = (this.item_at(a, counters, at)?, this.writes);
                let (stmts, second) = this.capture(|this| this.item_at(b, counters, at))?;
                let first = if writes == this.writes {
                    first
                } else {
                    this.evaluated(first)
                };
                this.out.extend(stmts);
                Ok(Value::Tuple(vec![first, second]))
            }
            Item::Copied(inner) => this.item_at(inner, counters, at).map(copied),
            Item::Mapped(inner, function) => {
                let value = this.item_at(inner, counters, at)?;
                this.invoke(function, vec![Operand { value, at }])
            }
            Item::Moved { inner, first, step } => {
                this.item_at(inner, &[moved(&counters[0], first, step)], at)
            }
        })
    }
}

impl Item {
    /// Takes each chunk in it for full, and adds the `conditions` on `counter` under which they are.
    fn fill_chunks(&mut self, counter: &Expr, conditions: &mut Vec<Expr>) {
        match self {
            Self::Ragged(_, full, count) => {
                conditions.push(counter.lt(&*count));
                *self = Self::Made(full.clone());
            }
            Self::Pair(a, b) => [a, b]
                .into_iter()
                .for_each(|side| side.fill_chunks(counter, conditions)),
            Self::Mapped(inner, _) | Self::Copied(inner) => inner.fill_chunks(counter, conditions),
            Self::Moved { inner, first, step } => {
                inner.fill_chunks(&moved(counter, first, step), conditions)
            }
            _ => {}
        }
    }
}

/// `first + step * counter`.
fn moved(counter: &Expr, first: &Expr, step: &Expr) -> Expr {
    match step.as_int() {
        Some(1) => shifted(first, counter),
        Some(-1) => first - counter,
        _ => shifted(first, &(counter * step)),
    }
}

/// `item` in a form whose divisions are kept though nothing uses it.
fn with_data_divisors(item: Value) -> Value {
    fn rewritten(expr: &Expr) -> Expr {
        let expr = expr.descend(|| expr.map_children(rewritten));
        match expr.kind() {
            ExprKind::Binary(op, a, by) if expr.variable_divisor().is_some() => {
                Expr::binary(*op, a.clone(), as_data(by))
            }
            _ => expr,
        }
    }
    match item {
        Value::Scalar(typed) => typed.with(rewritten(&typed.expr)).into(),
        other => other.map_parts(with_data_divisors),
    }
}
