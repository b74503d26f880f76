//! Strength reduction: in an innermost loop, each address becomes a register that steps, or an
//! invariant one plus a shared offset that steps, and a constant displacement.
//!
//! ```text
//! loop i { load a + i*n*4 + 8; load b + i*n*4 }   =>   o = 0
//!                                                      loop { load [a + o + 8]; load [b + o]; o += n*4 }
//! ```
//!
//! Sound since a [stream](super::streams) equals its address in every iteration. The step after the
//! last iteration may point anywhere, but nothing is accessed there. The loop is rebuilt once, with
//! its steppers and with the values that its [recurrences](super::recurrences) carry.

use rustc_hash::{FxHashMap, FxHashSet};

use super::recurrences;
use super::streams::{self, Origin, Stepper, Stream, Streams, origin};
use crate::cpu::ssa::{
    Access, Builder, Copier, Function, Inst, Loop, Node, Polynomial, Polynomials, Rewrite, Value,
    WORD,
};

pub(super) fn reduce_strength(source: &Function) -> Function {
    let builder = Builder::keeping_branches();
    let mut pass = Addresses {
        copier: Copier::new(source, &builder),
        polynomials: Polynomials::default(),
        planned: FxHashMap::default(),
        computed: FxHashMap::default(),
        steppers: Vec::new(),
    };
    pass.nodes(&source.body.nodes);
    builder.finish()
}

struct Addresses<'a> {
    copier: Copier<'a>,
    polynomials: Polynomials,
    /// How the current innermost loop finds each origin.
    planned: FxHashMap<Origin, Mode<Part>>,
    /// The origins that have been computed, in that loop or else since the last one.
    computed: FxHashMap<Origin, Mode<Value>>,
    /// The current values of that loop's steppers.
    steppers: Vec<Value>,
}

/// A register of an address, before it has a value.
enum Part {
    Computed(Polynomial),
    Stepper(usize),
}

/// `base + index * scale + offset`.
#[derive(Clone, Copy)]
struct Mode<T> {
    base: T,
    index: T,
    scale: u8,
    offset: i32,
}

/// The steppers of a loop, each with its position.
#[derive(Default)]
struct Steppers(FxHashMap<Stepper, usize>);

impl Steppers {
    fn part(&mut self, stepper: Stepper) -> Part {
        let next = self.0.len();
        Part::Stepper(*self.0.entry(stepper).or_insert(next))
    }

    /// A stepper from zero that can be scaled to `step`. Only if `create`, it may be a new one.
    fn offset(&mut self, step: &Polynomial, create: bool) -> Option<(Part, u8)> {
        let from_zero = |step| Stepper {
            start: Polynomial::default(),
            step,
        };
        let scaled = |scale: u8| {
            let step = step
                .as_constant()
                .filter(|step| step % i64::from(scale) == 0)?;
            Some((
                Part::Stepper(
                    *self
                        .0
                        .get(&from_zero(Polynomial::constant(step / i64::from(scale))))?,
                ),
                scale,
            ))
        };
        [1, 2, 4, 8].into_iter().find_map(scaled).or_else(|| {
            // Counting in elements lets it be the loop's own counter.
            let (scale, unit) = step.unscaled();
            let (step, scale) = if unit.as_constant() == Some(1) {
                (unit, scale)
            } else {
                (step.clone(), 1)
            };
            create.then(|| (self.part(from_zero(step)), scale))
        })
    }
}

/// One of `counters` that can be scaled to `step`. Unless that `is_shared`, it must be needed anyway.
fn counter_for<'a>(
    step: &Polynomial,
    counters: &[(&'a Stepper, bool)],
    is_shared: bool,
) -> Option<(&'a Stepper, u8)> {
    let mut usable = counters
        .iter()
        .filter(|(_, is_needed)| is_shared || *is_needed);
    usable.find_map(|&(counter, _)| {
        let is_scale = |&scale: &u8| counter.step.scaled(scale.into()) == *step;
        Some((counter, [1, 2, 4, 8].into_iter().find(is_scale)?))
    })
}

/// The values of `source` that something other than an address, or a counter's own step, depends on.
fn needed_as_data(
    function: &Function,
    source: &Loop,
    inductions: &[(Value, Stepper)],
) -> FxHashSet<Value> {
    let is_counter = |param| inductions.iter().any(|(own, _)| own == param);
    let carried = source.params.iter().zip(&source.body.yields);
    let mut pending: Vec<Value> = (carried.filter(|(param, _)| !is_counter(*param)))
        .map(|(_, &next)| next)
        .chain([source.repeat.value()])
        .collect();
    source.body.walk(&mut |node| match *node {
        Node::Inst(value) if function[value].op.has_effect() => pending.push(value),
        Node::Inst(_) => {}
        _ => node.for_each_use(function, |value| pending.push(value)),
    });
    let mut needed = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if function.depth(value) >= source.depth && needed.insert(value) {
            let Inst { op, args, .. } = &function[value];
            pending.extend(&args[if op.access().is_some() { 2 } else { 0 }..]);
        }
    }
    needed
}

impl Addresses<'_> {
    /// Chooses a mode for each stream, and returns the steppers that they need.
    /// `counters` are the loop's own inductions, each with whether it is needed for more than addresses.
    fn plan(&mut self, streams: Streams, counters: &[(&Stepper, bool)]) -> Vec<Stepper> {
        let function = self.copier.source;
        let has_index = |(origin, stream): &(Origin, Stream)| {
            !stream.rest.is_zero() || function[origin.1].ty.is_vector()
        };
        let mut streams = Vec::from_iter(streams);
        // For each step, its only start, or `None` if it has several.
        let mut starts = FxHashMap::default();
        for (_, Stream { steady, .. }) in streams.iter().filter(|stream| !has_index(stream)) {
            let only = starts
                .entry(steady.step.clone())
                .or_insert_with(|| Some(steady.start.clone()));
            only.take_if(|only| *only != steady.start);
        }
        // The smallest steps come first, so that larger ones can be their multiples.
        streams.sort_by_key(|(_, stream)| stream.steady.step.as_constant().map(i64::unsigned_abs));
        let mut steppers = Steppers::default();
        for stream in streams {
            let may_share = !has_index(&stream);
            let (
                origin,
                Stream {
                    steady,
                    rest,
                    mut offset,
                },
            ) = stream;
            let (scale, rest) = rest.unscaled();
            let (base, index, scale) = if steady.step.is_zero() {
                (Part::Computed(steady.start), Part::Computed(rest), scale)
            } else if may_share
                && let Some((counter, scale)) =
                    counter_for(&steady.step, counters, starts[&steady.step].is_none())
            {
                let base = steady.start.plus(&counter.start.scaled(-i64::from(scale)));
                let whole = base.plus(&Polynomial::constant(offset.into()));
                let base;
                (offset, base) = whole.split_offset();
                (Part::Computed(base), steppers.part(counter.clone()), scale)
            } else if may_share
                && let Some((index, scale)) =
                    steppers.offset(&steady.step, starts[&steady.step].is_none())
            {
                (Part::Computed(steady.start), index, scale)
            } else {
                (steppers.part(steady), Part::Computed(rest), scale)
            };
            self.planned.insert(
                origin,
                Mode {
                    base,
                    index,
                    scale,
                    offset,
                },
            );
        }
        let mut steppers: Vec<_> = steppers.0.into_iter().collect();
        steppers.sort_unstable_by_key(|(_, position)| *position);
        steppers.into_iter().map(|(stepper, _)| stepper).collect()
    }

    fn compute(&self, polynomial: &Polynomial) -> Value {
        self.copier
            .builder
            .materialize(polynomial, |atom| self.copier.get(atom))
    }

    fn mode(&mut self, origin: Origin, is_scalar: bool) -> Mode<Value> {
        let b = self.copier.builder;
        if let Some(&mode) = self
            .computed
            .get(&origin)
            .filter(|mode| b.is_visible(mode.base) && b.is_visible(mode.index))
        {
            return mode;
        }
        let part = |part: &Part| match part {
            Part::Computed(polynomial) => self.compute(polynomial),
            Part::Stepper(position) => self.steppers[*position],
        };
        let mode = if let Some(Mode {
            base,
            index,
            scale,
            offset,
        }) = self.planned.get(&origin)
        {
            Mode {
                base: part(base),
                index: part(index),
                scale: *scale,
                offset: *offset,
            }
        } else {
            let address = streams::address(self.copier.source, &mut self.polynomials, origin);
            let (offset, address) = address.split_offset();
            // What changes most often is the index. The vectors of a tile share more as whole addresses.
            let depth = |value: &Value| self.copier.source.depth(*value);
            let deepest = address.factors().map(depth).max().filter(|_| is_scalar);
            let (mut index, mut base) =
                address.partition(|factors| factors.iter().map(depth).max() == deepest);
            if base.is_zero() {
                (base, index) = (address, Polynomial::default());
            }
            let (scale, index) = index.unscaled();
            Mode {
                base: self.compute(&base),
                index: self.compute(&index),
                scale,
                offset,
            }
        };
        self.computed.insert(origin, mode);
        mode
    }
}

impl<'a> Rewrite<'a> for Addresses<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        let (inst, b) = (&self.copier.source[value], self.copier.builder);
        let Some((access, origin)) = inst.op.access().zip(origin(inst)) else {
            return self.copier.copy(value);
        };
        let is_recurrence = self.copier.has(value);
        if is_recurrence {
            return;
        }
        let (
            Mode {
                base,
                index,
                scale,
                offset,
            },
            mut args,
        ) = (
            self.mode(origin, !self.copier.source.operand_type(inst).is_vector()),
            self.copier.args(value),
        );
        // A vector of indices keeps its place, so the scalar index joins the base.
        let scale = if b.ty(args[1]).is_vector() {
            args[0] = b.add(base, b.mul(index, b.int(scale, WORD)));
            access.scale
        } else {
            (args[0], args[1]) = (base, index);
            scale
        };
        let op = inst.op.with_access(Access {
            offset: access.offset + offset,
            scale,
            ..access
        });
        self.copier.set(value, b.emit(op, inst.ty, &args));
    }

    fn repeat(&mut self, source: &'a Loop) {
        if source.body.has_loop() {
            return self.copy_loop(source);
        }
        let (function, b) = (self.copier.source, self.copier.builder);
        let inductions = streams::inductions(function, &mut self.polynomials, source);
        let streams = streams::streams(function, &mut self.polynomials, source, &inductions);
        let recurrences = recurrences::find(function, &mut self.polynomials, source, &streams);
        let firsts: Vec<Value> = (recurrences.iter())
            .flat_map(|recurrence| recurrence.load_firsts(&self.copier))
            .collect();
        let needed = needed_as_data(function, source, &inductions);
        let counters: Vec<_> = (inductions.iter())
            .map(|(param, counter)| (counter, needed.contains(param)))
            .collect();
        let steppers = self.plan(streams, &counters);
        self.computed = FxHashMap::default();
        let own = |stepper: &Stepper| {
            inductions
                .iter()
                .find(|(_, induction)| induction == stepper)
        };
        let added: Vec<_> = steppers
            .iter()
            .filter(|stepper| own(stepper).is_none())
            .collect();
        let mut inits = self.carry(&source.inits);
        inits.extend(added.iter().map(|stepper| self.compute(&stepper.start)));
        inits.extend(firsts);
        let results = b.repeat_like(source, inits, &source.writes, |params| {
            self.bind(&source.params, params);
            let (new_params, remembered) = params[source.params.len()..].split_at(added.len());
            let mut remembered = remembered.iter().copied();
            let queues: Vec<Vec<Value>> = (recurrences.iter())
                .map(|recurrence| remembered.by_ref().take(recurrence.steps()).collect())
                .collect();
            for (recurrence, queue) in recurrences.iter().zip(&queues) {
                self.copier.set(recurrence.load, queue[0]);
            }
            let mut next_new = new_params.iter().copied();
            let current = |stepper| {
                own(stepper)
                    .map(|(param, _)| self.copier.get(*param))
                    .or_else(|| next_new.next())
            };
            self.steppers = steppers.iter().filter_map(current).collect();
            self.nodes(&source.body.nodes);
            let mut yields = self.carry(&source.body.yields);
            yields.extend(
                new_params
                    .iter()
                    .zip(&added)
                    .map(|(&now, stepper)| b.add(now, self.compute(&stepper.step))),
            );
            for (recurrence, queue) in recurrences.iter().zip(&queues) {
                yields.extend(&queue[1..]);
                yields.push(self.copier.get(recurrence.stored));
            }
            (yields, source.repeat.map(|value| self.copier.get(value)))
        });
        self.bind(&source.results, &results);
        self.planned = FxHashMap::default();
    }
}
