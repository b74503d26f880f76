//! Ranges and iterators: loops, with a recipe for the item at each of their points.

use syn::Pat;

use super::binding::{pattern_name, split_type};
use super::branch::Arm;
use super::value::Callable;
use super::view::shifted;
use super::{At, Checked, Checker, Operand, Sign, Ty, Typed, Value, View, advise, refuse};
use crate::ir::{Expr, Range, Scalar, Stmt, Var, VarKind};
use crate::syntax::rules::{offset_by, range_between};
use crate::syntax::stage::Loops;

#[derive(Clone)]
pub(super) struct Sequence {
    /// The range and the type of each loop variable. Only a grid has other than one.
    loops: Vec<(Range, Scalar)>,
    item: Item,
    /// What happens to each item, from the first filter on.
    steps: Vec<Step>,
}

#[derive(Clone)]
enum Item {
    /// The loop variable, as a value of this type.
    Counter(Scalar, Sign),
    /// The loop variables as a tuple.
    Point,
    Element(View),
    Pair(Box<Item>, Box<Item>),
    Mapped(Box<Item>, Callable),
    /// The item at `first + step * counter`.
    Moved {
        inner: Box<Item>,
        first: Expr,
        step: Expr,
    },
}

#[derive(Clone)]
enum Step {
    Map(Callable),
    Filter(Callable),
}

/// What to do with an item.
type Consumer<'f, C> = &'f mut dyn FnMut(&mut C, Value) -> Checked<Value>;

/// The type of the loop variable that counts through values of `ty`.
pub(super) fn counter_type(ty: Scalar) -> Scalar {
    if ty == Scalar::I32 { ty } else { Scalar::I64 }
}

impl Sequence {
    pub(super) fn counting(range: Range, ty: Scalar, sign: Sign) -> Self {
        Self {
            loops: vec![(range, counter_type(ty))],
            item: Item::Counter(ty, sign),
            steps: Vec::new(),
        }
    }

    pub(super) fn grid(ranges: impl IntoIterator<Item = Range>) -> Self {
        let typed = |range: Range| (counter_type(range.extent.scalar()), range);
        let loops = ranges
            .into_iter()
            .map(typed)
            .map(|(ty, range)| (range, ty))
            .collect();
        Self {
            loops,
            item: Item::Point,
            steps: Vec::new(),
        }
    }

    /// References to the elements of `view`, in row-major order.
    pub(super) fn elements(view: View) -> Self {
        let shape = view.shape();
        Self {
            item: Item::Element(view),
            ..Self::grid(shape.iter().map(Range::up_to))
        }
    }

    /// The range, if that is all it is.
    pub(super) fn as_range(&self) -> Option<&Range> {
        match (&self.loops[..], &self.item) {
            ([(range, _)], Item::Counter(..)) if self.steps.is_empty() => Some(range),
            _ => None,
        }
    }

    pub(super) fn mapped(mut self, function: Callable) -> Self {
        match self.steps.is_empty() {
            true => self.item = Item::Mapped(self.item.into(), function),
            false => self.steps.push(Step::Map(function)),
        }
        self
    }

    /// Its one range, for an adapter that needs to know where each item is.
    pub(super) fn line(&self, adapter: &syn::Ident) -> Checked<&Range> {
        match &self.loops[..] {
            _ if !self.steps.is_empty() => advise(
                adapter,
                format!("`{adapter}` cannot follow `filter` in a kernel"),
                "put it first, or use a loop with `if`",
            ),
            [(range, _)] => Ok(range),
            _ => advise(
                adapter,
                format!("`{adapter}` needs an iterator over one dimension"),
                "nest one range inside another",
            ),
        }
    }

    /// `length` of its items: the one whose counter is `first`, and then every `step`th.
    fn sampled(self, length: Expr, first: Expr, step: Expr) -> Self {
        let item = Item::Moved {
            inner: self.item.into(),
            first,
            step,
        };
        Self {
            item,
            ..Self::grid([Range::up_to(length)])
        }
    }

    /// The pattern of the first closure that sees the counters.
    fn first_pattern(&self) -> Option<&Pat> {
        let (mut item, mut first) = (
            &self.item,
            self.steps.first().map(|(Step::Map(f) | Step::Filter(f))| f),
        );
        while let Item::Mapped(inner, function) = item {
            (item, first) = (inner, Some(function));
        }
        match &*first?.syntax {
            syn::Expr::Closure(closure) => closure.inputs.first(),
            _ => None,
        }
    }

    fn is_counted_directly(&self) -> bool {
        let mut item = &self.item;
        while let Item::Mapped(inner, _) = item {
            item = inner;
        }
        matches!(item, Item::Counter(..) | Item::Point)
    }
}

impl Checker<'_, '_> {
    /// Decides `ty` now, because a loop variable's type does not depend on how it is used.
    pub(super) fn settled(&mut self, ty: Ty) -> Scalar {
        let scalar = self.scalar_of(ty);
        self.memo.types.unify(ty, scalar.into());
        scalar
    }

    /// `start..end` and the type of its items. In a slice, either end defaults to that of `dim`.
    pub(super) fn range(
        &mut self,
        range: &syn::ExprRange,
        dim: Option<&Expr>,
    ) -> Checked<(Range, Scalar, Sign)> {
        let operands = self.operands(
            range
                .start
                .as_deref()
                .into_iter()
                .chain(range.end.as_deref()),
        )?;
        let bounds: Vec<Typed> = operands
            .iter()
            .map(|bound| self.integer_in(bound, "a range"))
            .collect::<Checked<_>>()?;
        if let [start, end] = &bounds[..] {
            self.expect(start, end.ty, operands[0].at)?;
        }
        let ty = bounds.first().map(|bound| self.settled(bound.ty));
        let sign = match bounds.iter().map(|bound| bound.sign).max() {
            Some(Sign::Plain) => Sign::Plain,
            _ if ty == Some(Scalar::I64) => Sign::Size,
            _ => Sign::Plain,
        };
        let mut bounds = bounds
            .iter()
            .map(|bound| bound.expr.cast(counter_type(ty.unwrap_or(Scalar::I64))));
        let (start, end) = (
            range.start.as_ref().and_then(|_| bounds.next()),
            bounds.next(),
        );
        let end = end.map(|end| {
            if matches!(range.limits, syn::RangeLimits::Closed(_)) {
                offset_by(&end, 1)
            } else {
                end
            }
        });
        let Some(end) = end
            .or(dim.cloned())
            .filter(|_| start.is_some() || dim.is_some())
        else {
            return advise(range, "this range needs both of its ends", "write `0..N`");
        };
        let start = start.unwrap_or_else(|| end.like(0));
        let start = if start.has_call() {
            self.freeze(&start)
        } else {
            start
        };
        Ok((
            range_between(&start, &end),
            ty.unwrap_or(end.scalar()),
            sign,
        ))
    }

    pub(super) fn range_sequence(&mut self, range: &syn::ExprRange) -> Checked<Value> {
        let (range, ty, sign) = self.range(range, None)?;
        Ok(Value::Sequence(Sequence::counting(range, ty, sign).into()))
    }

    pub(super) fn sequence_in(&mut self, value: Value, at: At) -> Checked<Sequence> {
        match (&value, value.as_view()) {
            (Value::Sequence(items), _) => Ok(Sequence::clone(items)),
            (_, Some(view)) if view.rank() > 0 => Ok(Sequence::elements(self.frozen(view))),
            _ => advise(
                at,
                format!("cannot loop over {}", value.description()),
                "write a range, such as `0..N`",
            ),
        }
    }

    /// `items` with its ranges evaluated.
    pub(super) fn frozen_sequence(&mut self, items: &Sequence) -> Sequence {
        let loops = items
            .loops
            .iter()
            .map(|(range, ty)| (self.frozen_range(range), *ty))
            .collect();
        Sequence {
            loops,
            ..items.clone()
        }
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
            );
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
        let item = self.item_at(&items.item, &counters, at)?;
        self.take_steps(item, &items.steps, consume, skipped, at)
    }

    fn take_steps(
        &mut self,
        item: Value,
        steps: &[Step],
        consume: Consumer<Self>,
        skipped: &dyn Fn(&mut Self, &Value) -> Value,
        at: At,
    ) -> Checked<Value> {
        self.nested(at, |this| match steps.split_first() {
            None => consume(this, item),
            Some((Step::Map(function), rest)) => {
                let item = this.invoke(function, vec![Operand { value: item, at }])?;
                this.take_steps(item, rest, consume, skipped, at)
            }
            Some((Step::Filter(function), rest)) => {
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
                let kept = this.arm(|this| this.take_steps(item, rest, consume, skipped, at))?;
                let dropped = Arm::of(skipped(this, &kept.value));
                this.merge(keeps.expr, kept, dropped, at)
            }
        })
    }

    fn item_at(&mut self, item: &Item, counters: &[Expr], at: At) -> Checked<Value> {
        self.nested(at, |this| match item {
            Item::Counter(ty, sign) => {
                let value = counters[0].cast(*ty);
                if counter_type(*ty) != *ty {
                    this.narrow_loop_vars
                        .insert(value.clone(), counters[0].clone());
                }
                Ok(Typed::from(value).signed(*sign).into())
            }
            Item::Point if counters.len() == 1 => Ok(counters[0].clone().into()),
            Item::Point => Ok(Value::Tuple(
                counters.iter().cloned().map(Into::into).collect(),
            )),
            Item::Element(view) => Ok(Value::Reference(view.element(counters))),
            Item::Pair(a, b) => Ok(Value::Tuple(vec![
                this.item_at(a, counters, at)?,
                this.item_at(b, counters, at)?,
            ])),
            Item::Mapped(inner, function) => {
                let value = this.item_at(inner, counters, at)?;
                this.invoke(function, vec![Operand { value, at }])
            }
            Item::Moved { inner, first, step } => {
                let moved = match step.as_int() {
                    Some(1) => shifted(first, &counters[0]),
                    Some(-1) => first - &counters[0],
                    _ => shifted(first, &(&counters[0] * step)),
                };
                this.item_at(inner, &[moved], at)
            }
        })
    }

    /// `items.method(args)`, if that is another iterator.
    pub(super) fn adapt(
        &mut self,
        items: &Sequence,
        method: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Sequence>> {
        let name = method.to_string();
        match (name.as_str(), args) {
            ("into_iter" | "copied" | "cloned" | "clone", []) => return Ok(Some(items.clone())),
            ("map", [function]) => return Ok(Some(items.clone().mapped(callable(function)?))),
            ("filter", [function]) => {
                let steps = [&items.steps[..], &[Step::Filter(callable(function)?)]].concat();
                return Ok(Some(Sequence {
                    steps,
                    ..items.clone()
                }));
            }
            ("rev" | "enumerate", []) | ("step_by" | "skip" | "take" | "zip", [_]) => {}
            _ => return Ok(None),
        }
        let items = self.frozen_sequence(items);
        let Range { min, extent } = items.line(method)?.clone();
        let (one, from_zero) = (min.like(1), |items: Sequence, length| {
            items.sampled(length, min.clone(), min.like(1))
        });
        Ok(Some(match (name.as_str(), args.first()) {
            ("rev", _) => items.sampled(
                extent.clone(),
                offset_by(&shifted(&min, &extent), -1),
                min.like(-1),
            ),
            ("zip", Some(other)) => {
                let other = self.sequence_in(other.value.clone(), other.at)?;
                let other = self.frozen_sequence(&other);
                let Range {
                    min: first,
                    extent: length,
                } = other.line(method)?.clone();
                let shorter = if length == extent {
                    length
                } else {
                    extent.min(length)
                };
                let (mut ours, theirs) = (
                    from_zero(items, shorter.clone()),
                    other.sampled(shorter, first, one),
                );
                ours.item = Item::Pair(ours.item.into(), theirs.item.into());
                ours
            }
            (_, Some(count)) => {
                let count = self.count(count, &name, &extent)?;
                match name.as_str() {
                    "take" => from_zero(items, extent.min(count)),
                    "skip" => items.sampled(
                        range_between(&count, &extent).extent,
                        shifted(&min, &count),
                        one,
                    ),
                    _ => items.sampled(steps_in(&extent, &count), min, count),
                }
            }
            _ => {
                let mut numbered = from_zero(items, extent);
                numbered.item = Item::Pair(
                    Item::Counter(Scalar::I64, Sign::Size).into(),
                    numbered.item.into(),
                );
                numbered
            }
        }))
    }

    /// The argument of `step_by`, `skip` or `take`, as an index like `extent`.
    fn count(&mut self, count: &Operand, adapter: &str, extent: &Expr) -> Checked<Expr> {
        let value = self.integer_in(count, &format!("`{adapter}`"))?.expr;
        let ty = if value.as_int().is_some() {
            extent.scalar()
        } else {
            counter_type(value.scalar())
        };
        let (value, least) = (
            self.freeze(&value.cast(ty)),
            i64::from(adapter == "step_by"),
        );
        let message = format!("`{adapter}` needs at least {least}");
        match value.as_int() {
            Some(constant) if constant < least => return Err(refuse(count.at, message)),
            None if least > 0 || !self.is_nonnegative(&value) => {
                self.emit(Stmt::assert(
                    value.ge(least),
                    message + ", not {}",
                    vec![value.clone()],
                ));
            }
            _ => {}
        }
        Ok(value)
    }
}

/// How many of `0, step, 2 * step, …` are below `extent`.
fn steps_in(extent: &Expr, step: &Expr) -> Expr {
    match (extent.as_int(), step.as_int()) {
        (Some(length), Some(step)) => extent.like(
            length
                .max(0)
                .cast_unsigned()
                .div_ceil(step.cast_unsigned())
                .cast_signed(),
        ),
        _ => shifted(extent, &offset_by(step, -1)).div_floor(step),
    }
}

pub(super) fn callable(operand: &Operand) -> Checked<Callable> {
    match &operand.value {
        Value::Callable(function) => Ok(function.clone()),
        other => advise(
            operand.at,
            format!("expected a closure, found {}", other.description()),
            "write `|i| …`",
        ),
    }
}
