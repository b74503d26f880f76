//! Ranges and iterators: loops, with a recipe for the item at each of their points.

use std::rc::Rc;

use syn::Pat;

use super::range::{Count, Ends, LONGEST_LOOP};
use super::stream::Stream;
use super::value::Callable;
use super::{Checked, Operand, Ty, Value, View, advise};
use crate::ir::{Expr, Range, Scalar};
use crate::syntax::stage::length_of_loop;

#[derive(Clone)]
pub(super) struct Sequence {
    /// The range and the type of each loop variable. Only a grid has other than one.
    pub loops: Vec<(Range, Scalar)>,
    pub item: Item,
    /// What happens to each item, from the first filter on.
    pub steps: Vec<Adapter>,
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
pub(super) enum Item {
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
    pub(super) fn first_pattern(&self) -> Option<&Pat> {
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

    pub(super) fn is_counted_directly(&self) -> bool {
        let mut item = &self.item;
        while let Item::Mapped(inner, _) = item {
            item = inner;
        }
        matches!(item, Item::Counter(_) | Item::Narrowed(_) | Item::Point)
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
