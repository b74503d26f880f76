//! The one description of a nest, which the cost model and every proposer read.
//!
//! ```text
//! for i in 0..N {                      i: 1024 trips, carries x to later iterations
//!     for j in 0..i {                  j: 511 trips on average, carries a reduction
//!         x[i] -= l[[i, j]] * x[j];    x[i] steps by (1, 0), l by (1024, 1) and x[j] by (0, 1)
//! } }
//! ```

use std::cell::OnceCell;

use super::Guesses;
use super::operations::{Operation, Survey};
use super::streams::{self, Stream};
use crate::analysis::{Accesses, Relation};
use crate::arith::Analyzer;
use crate::ir::{LoopKind, Stmt, Var};

/// Some of a nest's loops, by their positions. Those past the last bit share it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Loops(u64);

impl Loops {
    pub fn only(level: usize) -> Self {
        Self(1 << level.min(63))
    }

    pub fn has(self, level: usize) -> bool {
        self.0 & Self::only(level).0 != 0
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl std::ops::BitOr for Loops {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A `for` or a `while`.
#[derive(Clone)]
pub(crate) struct Level {
    pub var: Var,
    /// The position of the loop around it.
    pub parent: Option<usize>,
    /// Its iterations, on average.
    pub trips: i64,
    /// Whether that is a constant.
    pub is_fixed: bool,
    /// The loops that its first iteration moves with.
    pub(super) start: Loops,
    /// Whether data decide its length.
    pub(super) is_ragged: bool,
    /// Whether it is a `while`, or may be left by a `return`.
    pub(super) stops_early: bool,
    pub(super) kind: LoopKind,
    pub(super) carried: OnceCell<Carried>,
}

/// What passes from one iteration of a loop to a later one. Each is worse for vectors than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Carried {
    Nothing,
    /// Only accumulators, whose order is free.
    Reductions,
    /// An element is read, and overwritten later.
    Overwrites,
    /// What each iteration makes of the same element, or of a scalar, in an order that is not free.
    State,
    /// A value, which is needed so many iterations later or more.
    Value(std::cmp::Reverse<i64>),
}

impl Carried {
    fn value_after(iterations: i64) -> Self {
        Self::Value(std::cmp::Reverse(iterations))
    }

    /// How many neighbouring iterations could run at once, a statement at a time.
    pub fn most_lanes(self) -> i64 {
        match self {
            Self::Value(distance) => distance.0,
            Self::State => 1,
            _ => i64::MAX,
        }
    }
}

pub(crate) struct Nest {
    /// Outer loops come before those inside them.
    pub levels: Vec<Level>,
    pub streams: Vec<Stream>,
    pub(super) operations: Vec<Operation>,
    accesses: Accesses,
}

impl Nest {
    pub fn of(stmt: &Stmt, guesses: &Guesses) -> Self {
        Self::under(stmt, guesses, &Analyzer::new())
    }

    /// With `facts` about what is around it, which may show that a loop carries less.
    pub fn under(stmt: &Stmt, guesses: &Guesses, facts: &Analyzer) -> Self {
        let accesses = Accesses::under(stmt, facts);
        let survey = Survey::of(stmt, &accesses, guesses.clone(), facts);
        Self {
            streams: streams::of(&accesses, &survey),
            levels: survey.levels,
            operations: survey.operations,
            accesses,
        }
    }

    pub fn position(&self, var: &Var) -> Option<usize> {
        self.levels.iter().position(|level| level.var == *var)
    }

    /// `level` and the loops around it, from the inside out.
    pub(super) fn outwards(&self, level: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(level, |&level| self.levels[level].parent)
    }

    pub(super) fn is_innermost(&self, level: usize) -> bool {
        (self.levels.get(level + 1)).is_none_or(|next| next.parent != Some(level))
    }

    /// Roughly the instructions of the arithmetic, each counted once.
    pub fn instructions(&self) -> i64 {
        let each = self.operations.iter().map(|it| it.class.instructions());
        each.sum::<f64>() as i64
    }

    /// How often the accesses within the loop over `var` are made, each with how far that loop moves it.
    fn accesses_along(&self, var: &Var) -> impl Iterator<Item = (&Stream, f64, Option<i64>)> {
        let level = self.position(var);
        let streams = self.streams.iter().filter(|it| !it.is_in_register);
        streams.filter_map(move |stream| {
            let level = self.outwards(stream.home).find(|it| Some(*it) == level)?;
            let trips = self
                .outwards(stream.home)
                .map(|it| self.levels[it].trips as f64);
            Some((stream, trips.product(), stream.step_along(level)))
        })
    }

    /// How well the loop over `var` runs along memory: the accesses that it moves by little, and most so the stores.
    pub fn closeness(&self, var: &Var) -> f64 {
        let score = |(stream, count, step): (&Stream, f64, Option<i64>)| match step?
            .saturating_abs()
        {
            step @ 1..=8 => Some(count * (1.0 + f64::from(stream.is_write) / 2.0) / step as f64),
            _ => None,
        };
        self.accesses_along(var).filter_map(score).sum()
    }

    /// How many reads of inputs are the same for each iteration of the loop over `var`.
    pub fn sharing(&self, var: &Var) -> f64 {
        let shared = self
            .accesses_along(var)
            .filter(|(it, _, step)| !it.is_private() && *step == Some(0));
        shared.map(|(_, count, _)| count).sum()
    }

    /// What the loop at `level` carries, within one iteration of those around it.
    pub fn carried(&self, level: usize) -> Carried {
        *self.levels[level].carried.get_or_init(|| {
            let inside = |stream: &&Stream| self.outwards(stream.home).any(|it| it == level);
            let streams = || self.streams.iter().filter(inside);
            let writes = streams().filter(|stream| stream.is_write && !stream.private.has(level));
            let pairs = writes.flat_map(|write| {
                let others = streams().filter(|other| other.buffer == write.buffer);
                others.map(move |other| self.carried_between(write, other, level))
            });
            let (worst, mut found) = (Carried::value_after(1), Carried::Nothing);
            let stops = self.levels[level].stops_early.then_some(worst);
            for carried in stops.into_iter().chain(pairs) {
                found = found.max(carried);
                if found == worst {
                    break;
                }
            }
            found
        })
    }

    fn carried_between(&self, write: &Stream, other: &Stream, level: usize) -> Carried {
        let is_itself = std::ptr::eq(write, other);
        if is_itself && !write.varies.has(level) {
            return match (write.is_reduction, write.is_read) {
                (true, _) => Carried::Reductions,
                (_, true) => Carried::State,
                _ => Carried::Overwrites,
            };
        }
        let precedes = |relation| {
            let outer = self.outwards(self.levels[level].parent);
            let mut loops =
                Vec::from_iter(outer.map(|it| (self.levels[it].var.clone(), Relation::Same)));
            loops.push((self.levels[level].var.clone(), relation));
            let [a, b] = [write, other].map(|it| &self.accesses.iter().as_slice()[it.order]);
            self.accesses.may_meet(a, b, &loops)
        };
        if other.is_read && precedes(Relation::Before) {
            Carried::value_after(write.distance_to(other, level).unwrap_or(1))
        } else if precedes(Relation::After) {
            Carried::Overwrites
        } else {
            Carried::Nothing
        }
    }
}
