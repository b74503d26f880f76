//! Ranges and iterators: loops, with a recipe for the item at each of their points.

use std::rc::Rc;

use syn::Pat;

use super::binding::{pattern_name, split_type};
use super::branch::Arm;
use super::range::{Count, Ends, LONGEST_LOOP};
use super::stream::Stream;
use super::value::Callable;
use super::view::shifted;
use super::{At, Checked, Checker, Operand, Ty, Typed, Value, View, advise};
use crate::ext::*;
use crate::ir::{Expr, ExprKind, Range, Scalar, Var, VarKind};
use crate::syntax::stage::{Loops, length_of_loop};
use crate::syntax::wrapping::as_data;

#[derive(Clone)]
pub(super) struct Sequence {
    /// The range and the type of each loop variable. Only a grid has other than one.
    loops: Vec<(Range, Scalar)>,
    item: Item,
    /// What happens to each item, from the first filter on.
    steps: Vec<Adapter>,
    /// Items that were skipped, whose effects come before the first one.
    pub prelude: Vec<Sequence>,
    /// Items that were cut off the end, which Rust passes through to reach the last one.
    pub tail: Vec<Sequence>,
    /// The id of the `mut` variable that it is the value of.
    holder: Option<u64>,
    /// How many items there are, if the loop may be cut short.
    count: Option<Count>,
    /// Its ends, if it is a range that no loop follows exactly.
    ends: Option<Ends>,
    /// The elements that exact chunks leave over.
    remainder: Option<Value>,
    /// The variable that counts the items that `next` has taken.
    cursor: Option<crate::ir::Buffer>,
}

#[derive(Clone)]
enum Item {
    /// The loop variable, as a value of this type.
    Counter(Ty),
    /// The same, from an `i64` that stands in for a type that the loop variable cannot have.
    Narrowed(Ty),
    /// The loop variables as a tuple.
    Point,
    Element(View),
    Made(Maker),
    /// A chunk that may be short, and the same if it is not. That is so for counters below the number.
    Ragged(Maker, Maker, Expr),
    /// The item at the counter modulo this.
    Cycled(Box<Item>, Expr),
    Pair(Box<Item>, Box<Item>),
    Mapped(Box<Item>, Callable),
    Copied(Box<Item>),
    /// The item at `first + step * counter`.
    Moved {
        inner: Box<Item>,
        first: Expr,
        step: Expr,
    },
}

#[derive(Clone)]
pub(super) enum Adapter {
    Map(Callable),
    Filter(Callable),
    Copy,
    /// `(first, step)`: keeps the items whose counter is `first + step * k`.
    Every(Expr, Expr),
    /// The only step of a sequence that has no loops of its own.
    Stream(Rc<Stream>),
}

/// Gives the item at a point, with no statements.
type Maker = Rc<dyn Fn(&[Expr]) -> Value>;

/// What to do with an item.
type Consumer<'f, C> = &'f mut dyn FnMut(&mut C, Value) -> Checked<Value>;

/// The type of the loop variable that counts through values of `ty`.
pub(super) fn counter_type(ty: Scalar) -> Scalar {
    if ty == Scalar::I32 { ty } else { Scalar::I64 }
}

impl Sequence {
    /// The values of `ty`, which is held as `scalar`, by a loop variable of type `counter`.
    pub(super) fn counting(range: Range, counter: Scalar, ty: Ty, scalar: Scalar) -> Self {
        Self {
            loops: vec![(range, counter)],
            item: if counter == scalar {
                Item::Counter(ty)
            } else {
                Item::Narrowed(ty)
            },
            ..Self::grid([])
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
            prelude: Vec::new(),
            tail: Vec::new(),
            holder: None,
            count: None,
            ends: None,
            remainder: None,
            cursor: None,
        }
    }

    /// What `make` gives for each point below `extents`.
    pub(super) fn made(
        extents: impl IntoIterator<Item = Expr>,
        make: impl Fn(&[Expr]) -> Value + 'static,
    ) -> Self {
        Self {
            item: Item::Made(Rc::new(make)),
            ..Self::grid(extents.into_iter().map(Range::up_to))
        }
    }

    /// The same made items, of which the first `count` are also what `full` gives.
    pub(super) fn mostly(mut self, count: Expr, full: impl Fn(&[Expr]) -> Value + 'static) -> Self {
        if let Item::Made(any) = self.item {
            self.item = Item::Ragged(any, Rc::new(full), count);
        }
        self
    }

    pub(super) fn streamed(stream: Rc<Stream>) -> Self {
        Self::grid([]).then(Adapter::Stream(stream))
    }

    pub(super) fn stream(&self) -> Option<&Stream> {
        match &self.steps[..] {
            [Adapter::Stream(stream)] => Some(stream),
            _ => None,
        }
    }

    /// Whether there is an item at each point of its loops.
    pub(super) fn has_places(&self) -> bool {
        self.steps.is_empty()
    }

    pub(super) fn is_line(&self) -> bool {
        self.loops.len() == 1
    }

    /// How many points its loops have.
    pub(super) fn points(&self) -> Expr {
        let length = |(range, _): &(Range, _)| length_of_loop(range).cast(Scalar::I64);
        self.loops
            .iter()
            .map(length)
            .reduce(|a, b| a * b)
            .unwrap_or(0.into())
    }

    /// Whether each item can be made on its own, from its position.
    pub(super) fn can_step(&self) -> bool {
        self.has_places() && self.is_line() && self.prelude.is_empty()
    }

    pub(super) fn with_cursor(self, cursor: crate::ir::Buffer) -> Self {
        Self {
            cursor: Some(cursor),
            ..self
        }
    }

    pub(super) fn cursor(&self) -> Option<&crate::ir::Buffer> {
        self.cursor.as_ref()
    }

    /// Each item with that of `other` at the same point, if both run over one grid.
    pub(super) fn alongside(&self, other: &Self) -> Option<Self> {
        let pair = |item| Item::Pair(item, other.item.clone().into());
        (self.loops.len() > 1 && self.loops == other.loops).then(|| self.clone().with_item(pair))
    }

    pub(super) fn leaving(self, remainder: Option<Value>) -> Self {
        Self { remainder, ..self }
    }

    pub(super) fn remainder(&self) -> Option<&Value> {
        self.remainder.as_ref()
    }

    /// Its `count` items, which start from zero, over and over.
    pub(super) fn cycled(self, count: Expr) -> Self {
        let length = Expr::select(count.gt(0), LONGEST_LOOP.into(), 0.into());
        Self {
            item: Item::Cycled(self.item.into(), count),
            ..Self::grid([Range::up_to(length)])
        }
    }

    /// The same, with `change` applied to each of its closures.
    pub(super) fn with_closures(mut self, change: &mut dyn FnMut(Callable) -> Callable) -> Self {
        let mut pending = vec![&mut self.item];
        while let Some(item) = pending.pop() {
            match item {
                Item::Pair(a, b) => pending.extend([&mut **a, &mut **b]),
                Item::Copied(inner) | Item::Cycled(inner, _) | Item::Moved { inner, .. } => {
                    pending.push(inner)
                }
                Item::Mapped(inner, function) => {
                    *function = change(function.clone());
                    pending.push(inner);
                }
                _ => {}
            }
        }
        for step in &mut self.steps {
            match step {
                Adapter::Map(function) | Adapter::Filter(function) => {
                    *function = change(function.clone())
                }
                Adapter::Stream(stream) => {
                    *stream = Stream::clone(stream).with_closures(change).into()
                }
                Adapter::Copy | Adapter::Every(..) => {}
            }
        }
        for other in self.prelude.iter_mut().chain(&mut self.tail) {
            *other = other.clone().with_closures(change);
        }
        self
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
            _ if let Some(ends) = &self.ends => Some(&ends.as_slice),
            ([(range, _)], Item::Counter(_) | Item::Narrowed(_)) if self.steps.is_empty() => {
                Some(range)
            }
            _ => None,
        }
    }

    pub(super) fn ends(&self) -> Option<&Ends> {
        self.ends.as_ref()
    }

    pub(super) fn count(&self) -> Option<&Count> {
        self.count.as_ref()
    }

    pub(super) fn holder(&self) -> Option<u64> {
        self.holder
    }

    pub(super) fn held_by(self, holder: Option<u64>) -> Self {
        Self { holder, ..self }
    }

    pub(super) fn between(self, ends: Ends) -> Self {
        Self {
            ends: Some(ends),
            ..self
        }
    }

    pub(super) fn counted(self, count: Count) -> Self {
        Self {
            count: Some(count),
            ..self
        }
    }

    fn with_item(self, item: impl FnOnce(Box<Item>) -> Item) -> Self {
        Self {
            item: item(self.item.into()),
            ends: None,
            ..self
        }
    }

    pub(super) fn then(mut self, step: Adapter) -> Self {
        self.steps.push(step);
        Self { ends: None, ..self }
    }

    pub(super) fn mapped(self, function: Callable) -> Self {
        match self.steps.is_empty() {
            _ if self.stream().is_some() => self.through(super::stream::Step::Map(function)),
            true => self.with_item(|item| Item::Mapped(item, function)),
            false => self.then(Adapter::Map(function)),
        }
    }

    pub(super) fn copied(self) -> Self {
        match self.steps.is_empty() {
            true => self.with_item(Item::Copied),
            false => self.then(Adapter::Copy),
        }
    }

    /// Each item after its counter, which starts from zero, as a `ty`.
    pub(super) fn numbered(self, ty: Ty) -> Self {
        self.with_item(|item| Item::Pair(Item::Counter(ty).into(), item))
    }

    /// The first `length` items, each with that of `other`. Both count from zero.
    pub(super) fn paired(mut self, other: Self, length: Expr) -> Self {
        self.loops = Self::grid([Range::up_to(length)]).loops;
        self.prelude.extend(other.prelude);
        self.tail.extend(other.tail);
        self.with_item(|item| Item::Pair(item, other.item.into()))
    }

    pub(super) fn without_prelude(&self) -> Self {
        Self {
            prelude: Vec::new(),
            tail: Vec::new(),
            ..self.clone()
        }
    }

    /// The same items where `condition` holds, and otherwise none.
    pub(super) fn only_if(&self, condition: &Expr) -> Self {
        let mut items = self.clone();
        for (Range { extent, .. }, _) in &mut items.loops {
            *extent = Expr::select(condition.clone(), extent.clone(), extent.like(0));
        }
        items
    }

    /// The parts of the recipe for an item.
    fn parts(&self) -> impl Iterator<Item = &Item> {
        let mut pending = vec![&self.item];
        std::iter::from_fn(move || {
            let item = pending.pop()?;
            match item {
                Item::Pair(a, b) => pending.extend([&**a, &**b]),
                Item::Mapped(inner, _)
                | Item::Copied(inner)
                | Item::Cycled(inner, _)
                | Item::Moved { inner, .. } => pending.push(inner),
                _ => {}
            }
            Some(item)
        })
    }

    pub(super) fn is_mapped(&self) -> bool {
        self.parts().any(|part| matches!(part, Item::Mapped(..)))
    }

    /// Whether no buffer bounds its length.
    pub(super) fn is_of_range(&self) -> bool {
        let is_endless =
            |(range, _): &(Range, _)| range.extent.any(|it| it.as_int() == Some(LONGEST_LOOP));
        let is_made = self
            .parts()
            .any(|part| matches!(part, Item::Made(_) | Item::Ragged(..)))
            && !self.loops.iter().any(is_endless);
        !is_made && !self.parts().any(|part| matches!(part, Item::Element(_)))
    }

    /// Its one range, for an adapter that needs to know where each item is.
    pub(super) fn line(&self, adapter: &syn::Ident) -> Checked<&Range> {
        match &self.loops[..] {
            _ if !self.steps.is_empty() => advise(
                adapter,
                format!(
                    "`{adapter}` cannot follow {} in a kernel",
                    match self.steps[0] {
                        Adapter::Every(..) => "`step_by`",
                        Adapter::Stream(_) => "an adapter that may drop or add items",
                        _ => "`filter`",
                    }
                ),
                "put it first, or `.collect()` the items into a `Vec` before it",
            ),
            [(range, _)] => Ok(range),
            _ => advise(
                adapter,
                format!("`{adapter}` needs an iterator over one dimension"),
                "nest one range inside another, or write `.flatten()` on a buffer",
            ),
        }
    }

    /// `length` of its items: the one whose counter is `first`, and then every `step`th.
    pub(super) fn sampled(self, length: Expr, first: Expr, step: Expr) -> Self {
        let item = Item::Moved {
            inner: self.item.into(),
            first,
            step,
        };
        Self {
            item,
            prelude: self.prelude,
            tail: self.tail,
            ..Self::grid([Range::up_to(length)])
        }
    }

    /// The pattern of the first closure that sees the counters.
    fn first_pattern(&self) -> Option<&Pat> {
        let (mut item, mut first) = (
            &self.item,
            self.steps.iter().find_map(|step| match step {
                Adapter::Map(f) | Adapter::Filter(f) => Some(f),
                _ => None,
            }),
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
        matches!(item, Item::Counter(_) | Item::Narrowed(_) | Item::Point)
    }
}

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

/// What a reference refers to. Nothing may write to it while it is borrowed, so it is read at each use.
pub(super) fn copied(item: Value) -> Value {
    match item {
        Value::Reference(view) => Value::Place(View {
            read_only: Some("it is a copy: write `mut` before its name"),
            ..view
        }),
        other => other,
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
