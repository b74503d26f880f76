//! Iterators whose items have no place that can be worked out, as after `filter_map` or `take_while`.
//!
//! ```text
//! for v in x.iter().take_while(p) { … }   =>   while !stop && k < x.len() {
//!                                                  if p(x[k]) { … } else { stop = true; } k += 1; }
//! ```
//!
//! The loop at the source pushes each item through the steps, which keep their state in variables. A
//! step that wants no more sets a flag, which ends every loop before it, so closures run on just the
//! items that they would in Rust.

use std::rc::Rc;

use super::loops::{declared, until};
use super::sequence::{Sequence, callable, copied};
use super::value::Callable;
use super::{At, Checked, Checker, Operand, Value, advise};
use crate::ir::{Buffer, Expr, Scalar, Stmt, StmtKind, Var, nest};
use crate::syntax::rules::mutable_scalar;

/// The adapters that only a stream has.
pub(super) const ADAPTERS: &[&str] = &[
    "chain",
    "filter_map",
    "flat_map",
    "flatten",
    "inspect",
    "map_while",
    "scan",
    "skip_while",
    "take_while",
];

#[derive(Clone)]
pub(super) enum Stream {
    Chain(Sequence, Sequence),
    After(Sequence, Step),
}

#[derive(Clone)]
pub(super) enum Step {
    Map(Callable),
    Copy,
    Inspect(Callable),
    Filter(Callable),
    FilterMap(Callable),
    /// Puts each item after its key.
    Key(Callable),
    /// Gives the items of each item, which may be an `Option`.
    Flatten,
    /// Gives the payload of each item, up to the first `None`.
    WhileSome,
    TakeWhile(Callable),
    SkipWhile(Callable),
    /// Maps with a state that starts from this value.
    Scan(Value, Callable),
    Enumerate,
    /// Each of these counts in a `u64`.
    Take(Expr),
    Skip(Expr),
    Every(Expr),
    /// Pairs each item with one of these, which comes second unless the flag says first.
    Zip(Sequence, bool),
}

/// What ends the loops that are running.
#[derive(Clone, Default)]
pub(super) struct Stops {
    pub flags: Vec<Buffer>,
    /// The position of the `for` loop that they run, which has a flag only if its body needs one.
    pub exits: Option<usize>,
}

/// What takes the items.
pub(super) type Sink<'f, C> = &'f mut dyn FnMut(&mut C, Value) -> Checked<()>;

pub(super) fn get(variable: &Buffer) -> Expr {
    variable.load([0; 0])
}

pub(super) fn set(variable: &Buffer, value: impl Into<Expr>) -> Stmt {
    variable.store([0; 0], value.into())
}

impl Stream {
    pub(super) fn with_closures(self, change: &mut dyn FnMut(Callable) -> Callable) -> Self {
        use Step::*;
        match self {
            Self::Chain(a, b) => Self::Chain(a.with_closures(change), b.with_closures(change)),
            Self::After(items, mut step) => {
                match &mut step {
                    Map(f)
                    | Inspect(f)
                    | Filter(f)
                    | FilterMap(f)
                    | Key(f)
                    | TakeWhile(f)
                    | SkipWhile(f)
                    | Scan(_, f) => *f = change(f.clone()),
                    Zip(other, _) => *other = other.clone().with_closures(change),
                    Copy | Flatten | WhileSome | Enumerate | Take(_) | Skip(_) | Every(_) => {}
                }
                Self::After(items.with_closures(change), step)
            }
        }
    }
}

impl Sequence {
    pub(super) fn through(&self, step: Step) -> Self {
        Self::streamed(Rc::new(Stream::After(self.clone(), step)))
    }

    /// How many items there may be, unless only running it can tell.
    pub(super) fn most_items(&self) -> Option<Expr> {
        match self.stream() {
            None => Some(self.points()),
            Some(Stream::Chain(a, b)) => Some(a.most_items()? + b.most_items()?),
            Some(Stream::After(_, Step::Flatten)) => None,
            Some(Stream::After(items, Step::Take(count))) => {
                let count = count.min(crate::limits::SIZE).cast(Scalar::I64);
                Some(
                    items
                        .most_items()
                        .map_or(count.clone(), |most| most.min(count)),
                )
            }
            Some(Stream::After(items, _)) => items.most_items(),
        }
    }
}

impl Checker<'_, '_> {
    /// `items.method(args)`, if that is a stream.
    pub(super) fn adapt_stream(
        &mut self,
        items: &Sequence,
        method: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Sequence>> {
        let (name, is_stream) = (method.to_string(), items.stream().is_some());
        let step = match (name.as_str(), args) {
            ("chain", [other]) => {
                let (first, second) = (
                    self.frozen_sequence(items),
                    self.items_within(other.value.clone(), other.at)?,
                );
                // An array that is given by value gives values.
                let is_owned =
                    other.value.is_composite() && !matches!(other.value, Value::Reference(_));
                let second = if is_owned { second.copied() } else { second };
                let both = Stream::Chain(first, self.frozen_sequence(&second));
                return Ok(Some(Sequence::streamed(both.into())));
            }
            ("zip", [other]) => return self.zip_stream(items, other, method),
            ("filter_map", [function]) => Step::FilterMap(callable(function)?),
            ("flat_map" | "map_while", [function]) => {
                let mapped = self
                    .frozen_sequence(items)
                    .through(Step::Map(callable(function)?));
                return Ok(Some(mapped.through(if name == "flat_map" {
                    Step::Flatten
                } else {
                    Step::WhileSome
                })));
            }
            ("scan", [start, function]) => {
                let scan = Step::Scan(self.evaluated(start.value.clone()), callable(function)?);
                return Ok(Some(
                    self.frozen_sequence(items)
                        .through(scan)
                        .through(Step::WhileSome),
                ));
            }
            ("flatten", []) => Step::Flatten,
            ("inspect", [function]) => Step::Inspect(callable(function)?),
            ("take_while", [test]) => Step::TakeWhile(callable(test)?),
            ("skip_while", [test]) => Step::SkipWhile(callable(test)?),
            ("filter", [test]) if is_stream => Step::Filter(callable(test)?),
            ("copied" | "cloned", []) if is_stream => Step::Copy,
            _ if items.has_places() && items.is_line() => return Ok(None),
            ("enumerate", []) => Step::Enumerate,
            ("take", [count]) => Step::Take(self.stream_count(count, &name)?),
            ("skip", [count]) => Step::Skip(self.stream_count(count, &name)?),
            ("step_by", [count]) => Step::Every(self.stream_count(count, &name)?),
            _ => return Ok(None),
        };
        Ok(Some(self.frozen_sequence(items).through(step)))
    }

    pub(super) fn stream_count(&mut self, count: &Operand, adapter: &str) -> Checked<Expr> {
        Ok(self
            .amount(count, adapter, &0.into())?
            .expr
            .cast(Scalar::U64))
    }

    /// `items.zip(other)`, unless the items of both have places.
    fn zip_stream(
        &mut self,
        items: &Sequence,
        other: &Operand,
        method: &syn::Ident,
    ) -> Checked<Option<Sequence>> {
        let is_placed = !matches!(&other.value, Value::Sequence(other) if !other.has_places());
        if items.has_places() && is_placed {
            return Ok(None);
        }
        let other = self.sequence_in(other.value.clone(), other.at)?;
        let (stream, placed) = if is_placed {
            (items, &other)
        } else {
            (&other, items)
        };
        if !placed.has_places() || !is_placed && placed.is_mapped() {
            return advise(
                method,
                "kernels cannot `zip` these two iterators",
                "`.collect()` the second into a `Vec` first",
            );
        }
        let (mut stream, placed) = (
            self.frozen_sequence(stream),
            self.counted_from_zero(placed, method)?.0,
        );
        if !is_placed {
            // Rust asks the second for no item once the first has ended.
            stream = stream.through(Step::Take(placed.points().cast(Scalar::U64)));
        }
        Ok(Some(stream.through(Step::Zip(placed, !is_placed))))
    }

    /// The items of an iterator, a buffer or an `Option`.
    pub(super) fn items_within(&mut self, value: Value, at: At) -> Checked<Sequence> {
        let Value::Optional(option) = &value else {
            return self.sequence_in(value, at);
        };
        let count = self
            .scalar_in(option.flag.clone(), at)?
            .expr
            .cast(Scalar::I64);
        let payload = self.evaluated(option.payload.clone());
        Ok(Sequence::made([count], move |_| payload.clone()))
    }

    /// A new variable that starts from `value`.
    pub(super) fn state(&mut self, name: &str, value: impl Into<Expr>) -> Buffer {
        let value = value.into();
        let variable = mutable_scalar(name, value.scalar());
        self.emit(declared(&variable, value));
        variable
    }

    /// Runs `then` where `condition` holds, and otherwise `otherwise`.
    pub(super) fn when(
        &mut self,
        condition: &Expr,
        then: impl FnOnce(&mut Self) -> Checked<()>,
        otherwise: Option<Stmt>,
    ) -> Checked<()> {
        let run = |this: &mut Self| then(this).map(|()| Value::UNIT);
        let then = self.arm_where((condition, true), self.unset.clone(), run)?;
        self.unset.extend(then.unset.into_iter().flatten());
        // An empty `else` would hide a search from the passes that know its plain loop.
        self.emit(StmtKind::If(
            condition.clone(),
            Stmt::seq(then.stmts),
            otherwise,
        ));
        Ok(())
    }

    /// What the closure `test` says of `item`.
    pub(super) fn verdict(&mut self, test: &Callable, item: &Value, at: At) -> Checked<Expr> {
        let value = self.invoke(
            test,
            vec![Operand {
                value: item.clone(),
                at,
            }],
        )?;
        let value = self.scalar_in(value, &*test.syntax)?;
        self.expect(&value, Scalar::Bool, &*test.syntax)?;
        self.expect_lanes(&value, 1, &*test.syntax)
            .map(|()| value.expr)
    }

    /// Emits loops that hand each of `items` to `sink`, until one of `stops` is set.
    pub(super) fn drive(
        &mut self,
        items: &Sequence,
        stops: &Stops,
        sink: Sink<Self>,
        at: At,
    ) -> Checked<()> {
        self.nested(at, |this| match items.stream() {
            Some(Stream::Chain(first, second)) => {
                this.drive(first, stops, sink, at)?;
                this.drive(second, stops, sink, at)
            }
            Some(Stream::After(source, step)) => this.drive_step(source, step, stops, sink, at),
            None => {
                let (prelude, ()) = this.capture(|this| this.run_prelude(items, at))?;
                let loops = this.counters(items, None);
                let mut sink = |this: &mut Self, item| sink(this, item).map(|()| Value::UNIT);
                let (stmts, _) = this.capture(|this| {
                    this.visit(items, &loops, &mut sink, &|_, _| Value::UNIT, at)
                })?;
                let exit = stops.exits.and_then(|at| this.loops[at].stop.as_ref());
                let flags = Vec::from_iter(stops.flags.iter().chain(exit).cloned());
                if !prelude.is_empty() {
                    let goes_on = Expr::all(flags.iter().map(|flag| !get(flag)));
                    this.emit(Stmt::when(goes_on, Stmt::seq(prelude)));
                }
                this.emit(match flags.is_empty() {
                    true => nest(&loops, Stmt::seq(stmts)),
                    false => until(&loops, &flags, Stmt::seq(stmts)),
                });
                Ok(())
            }
        })
    }

    fn drive_step(
        &mut self,
        source: &Sequence,
        step: &Step,
        stops: &Stops,
        sink: Sink<Self>,
        at: At,
    ) -> Checked<()> {
        use Step::*;
        // Each step declares only those of these that it uses.
        let (flag, seen) = (
            mutable_scalar("done", Scalar::Bool),
            mutable_scalar("seen", Scalar::I64),
        );
        let (mut before, mut state) = (stops.clone(), Value::UNIT);
        match step {
            Take(count) => self.emit(declared(&flag, count.equals(0))),
            WhileSome | TakeWhile(_) | SkipWhile(_) | Zip(..) => {
                self.emit(declared(&flag, false.into()))
            }
            Scan(start, _) => {
                state = self.variables("state", start, at)?;
                self.initialise(&state, start.clone());
            }
            _ => {}
        }
        if matches!(step, Take(_) | WhileSome | TakeWhile(_) | Zip(..)) {
            before.flags.push(flag.clone());
        }
        let counts = matches!(step, Enumerate | Take(_) | Skip(_) | Every(_) | Zip(..));
        if counts {
            self.emit(declared(&seen, 0.into()));
        }
        if let Zip(other, _) = step {
            self.run_prelude(other, at)?;
        }
        let call = |this: &mut Self, function, values: &[&Value]| {
            let operand = |value: &&Value| Operand {
                value: Value::clone(value),
                at,
            };
            this.invoke(function, values.iter().map(operand).collect())
        };
        let mut take = |this: &mut Self, item: Value| {
            let item = if matches!(step, Map(_) | Copy) {
                item
            } else {
                this.evaluated(item)
            };
            let mut position = Expr::from(0);
            if counts {
                position = this.define_var(Var::data("position", Scalar::I64), &get(&seen));
                this.emit(set(&seen, &position + 1));
            }
            let (stop, passed) = (Some(set(&flag, true)), position.cast(Scalar::U64));
            match step {
                Copy => sink(this, copied(item)),
                Map(function) => call(this, function, &[&item]).and_then(|item| sink(this, item)),
                Scan(_, function) => {
                    let item = call(this, function, &[&borrowed(&state), &item])?;
                    sink(this, item)
                }
                Key(function) => {
                    let key = call(this, function, &[&item])?;
                    sink(this, Value::Tuple(vec![key, item]))
                }
                Inspect(function) => {
                    call(this, function, &[&item]).and_then(|unused| this.discard(unused, at))?;
                    sink(this, item)
                }
                Filter(test) | TakeWhile(test) => {
                    let (keeps, stop) = (
                        this.verdict(test, &item, at)?,
                        stop.filter(|_| matches!(step, TakeWhile(_))),
                    );
                    this.when(&keeps, |this| sink(this, item), stop)
                }
                SkipWhile(test) => {
                    let ask = |this: &mut Self| {
                        let skips = this.verdict(test, &item, at)?;
                        this.emit(set(&flag, !skips));
                        Ok(())
                    };
                    this.when(&!get(&flag), ask, None)?;
                    this.when(&get(&flag), |this| sink(this, item), None)
                }
                Flatten if !matches!(item, Value::Optional(_)) => {
                    let inner = this.sequence_in(item, at)?;
                    this.drive(&inner, stops, sink, at)
                }
                Flatten | WhileSome | FilterMap(_) => {
                    let item = match step {
                        FilterMap(function) => {
                            call(this, function, &[&item]).map(|it| this.evaluated(it))?
                        }
                        _ => item,
                    };
                    let (option, stop) = (
                        this.as_option(&item, at)?,
                        stop.filter(|_| matches!(step, WhileSome)),
                    );
                    let is_some = this.scalar_in(option.flag.clone(), at)?.expr;
                    this.when(&is_some, |this| sink(this, option.payload.clone()), stop)
                }
                Enumerate => {
                    let position = this.length_of(position);
                    sink(this, Value::Tuple(vec![position.into(), item]))
                }
                Take(count) => {
                    this.emit(set(&flag, (passed + 1).ge(count)));
                    sink(this, item)
                }
                Skip(count) | Every(count) => {
                    let keeps = if matches!(step, Skip(_)) {
                        passed.ge(count)
                    } else {
                        (passed % count).equals(0)
                    };
                    let item = this.forced_items(item);
                    this.when(&keeps, |this| sink(this, item), None)
                }
                Zip(other, is_first) => {
                    let pair = |this: &mut Self| {
                        let theirs = this.item_of(other, &position, at)?;
                        sink(
                            this,
                            Value::Tuple(if *is_first {
                                vec![theirs, item]
                            } else {
                                vec![item, theirs]
                            }),
                        )
                    };
                    this.when(&position.lt(other.points()), pair, stop)
                }
            }
        };
        self.drive(source, &before, &mut take, at)
    }
}

/// `&mut variables`.
fn borrowed(variables: &Value) -> Value {
    match variables {
        Value::Place(view) => Value::Reference(view.clone()),
        other => super::elements::as_one_place(other).map_or(other.clone(), Value::Reference),
    }
}
