//! Whether iterations or statements may change their order, or run at once.
//!
//! ```text
//! for i { a[i] += 1; }                          no two iterations meet: it may run in parallel
//! for i { for j { a[[i, j]] = a[[i - 1, j + 1]]; } }   swapped, the read would come before its write
//! ```
//!
//! A new order gives the same result if it keeps the order of every two accesses of one element of
//! which one writes. There are two exceptions: updates that commute, and temporaries of which each
//! iteration could have its own.

use super::access::distinct;
use super::meet::pinned_loops;
use super::{Access, Accesses, Part, Relation};
use crate::ir::{Buffer, Expr, LoopKind, Range, Rewriter, ThreadAxis, Var};
use crate::{Error, Result, bail, ensure, error};

/// A definite race is looked for between iterations up to this far apart.
const RACE_DISTANCE: i64 = 4;

impl Accesses {
    /// No two iterations of a loop touch one element that either writes, apart from temporaries that
    /// are [private](Self::is_private) to each.
    pub fn check_race_free(&self, var: &Var) -> Result<()> {
        self.check_races(var, |buffer| self.is_private(buffer, var), |_, _| false)
    }

    /// [`Accesses::check_race_free`] with the temporaries where they are allocated now.
    pub fn check_race_free_as_allocated(&self, var: &Var) -> Result<()> {
        self.check_races(var, |_| false, |_, _| false)
    }

    /// [`Accesses::check_race_free`], but iterations may also accumulate into one element, as the lanes
    /// of a vector reduction or the threads of a cross-thread one do.
    pub fn check_race_free_but_reductions(&self, var: &Var) -> Result<()> {
        let depth = self.depth(&var.into())?;
        // An `init` may meet the updates of its own block, if none of them is in an earlier iteration.
        let starts = |init: &Access, update: &Access| {
            let is_same_block = update
                .blocks
                .iter()
                .any(|block| init.blocks.last() == Some(block));
            init.in_init
                && init.is_write
                && update.role.is_some()
                && is_same_block
                && !self.is_carried(update, init, depth, Relation::Before)
        };
        self.check_races(
            var,
            |buffer| self.is_private(buffer, var),
            |a, b| commute(a, b) || starts(a, b) || starts(b, a),
        )
    }

    /// Checks that a loop of this kind computes what a serial one does.
    pub fn check_kind(&self, var: &Var, kind: LoopKind) -> Result<()> {
        match kind {
            LoopKind::Serial | LoopKind::Unrolled => Ok(()),
            // Lanes, and the threads of one block, can combine partial results.
            LoopKind::Vectorized | LoopKind::Bound(ThreadAxis::Thread(_)) => {
                self.check_race_free_but_reductions(var)
            }
            _ => self.check_race_free(var),
        }
    }

    fn check_races(
        &self,
        var: &Var,
        is_private: impl Fn(&Buffer) -> bool,
        may_meet: impl Fn(&Access, &Access) -> bool,
    ) -> Result<()> {
        let part = Part::from(var);
        let depth = self.depth(&part)?;
        self.check_transparent(&part)?;
        for buffer in self.written(var) {
            let races = |(a, b): &(&Access, &Access)| {
                // An access against itself is symmetric, so one direction is enough.
                let relation = if a.order == b.order {
                    Relation::Before
                } else {
                    Relation::Different
                };
                !may_meet(a, b) && self.is_carried(a, b, depth, relation)
            };
            if let Some((a, b)) = self
                .conflicts(buffer, &part)
                .find(races)
                .filter(|_| !is_private(buffer))
            {
                return Err(race(a, b, var));
            }
        }
        Ok(())
    }

    /// Whether two accesses may meet in iterations of the loop at `depth` that are so related.
    pub(super) fn is_carried(
        &self,
        a: &Access,
        b: &Access,
        depth: usize,
        relation: Relation,
    ) -> bool {
        if self.allocation_depth(a) > depth
            || pinned_loops(a, b, depth).is_none_or(|pinned| pinned[depth])
        {
            return false;
        }
        let mut pair = self.pair(a, b, depth);
        let apart = pair.related(depth, relation);
        pair.may_meet_when(apart)
    }

    /// Whether `a` may touch an element before `b` does, in one iteration of the first `shared` loops.
    pub fn may_precede(&self, a: &Access, b: &Access, shared: usize) -> bool {
        let common = a.common_depth(b);
        let meets_in_one_iteration = || {
            pinned_loops(a, b, common).is_some()
                && self.pair(a, b, common).may_meet_when(true.into())
        };
        a.buffer == b.buffer
            && ((shared..common).any(|depth| self.is_carried(a, b, depth, Relation::Before))
                || (a.order < b.order && meets_in_one_iteration()))
    }

    /// Each pair of a write and an access of one buffer in a part, once.
    fn conflicts<'a>(
        &'a self,
        buffer: &Buffer,
        part: &Part,
    ) -> impl Iterator<Item = (&'a Access, &'a Access)> + use<'a> {
        let (writes, reads): (Vec<_>, Vec<_>) = self
            .of_buffer_in(buffer, part)
            .partition(|access| access.is_write);
        // A read adds nothing to a write of the same element in the same place.
        let all = distinct(writes.into_iter().chain(reads), |a, b| {
            a.role == b.role && a.in_init == b.in_init
        });
        let count = all.len();
        let firsts = 0..all.partition_point(|access| access.is_write);
        firsts
            .flat_map(move |first| (first..count).map(move |second| (first, second)))
            .map(move |(first, second)| (all[first], all[second]))
    }

    /// The nested loops `old`, outermost first, may run in the order `new`: no dependence is reversed.
    /// Updates of an associative and commutative reduction may change places, but not with its `init`.
    pub fn check_iterations_commute(&self, old: &[Var], new: &[Var]) -> Result<()> {
        let (Some(outermost), Some(innermost)) = (old.first(), old.last()) else {
            return Ok(());
        };
        let (part, nest) = (Part::from(outermost), &self.place(innermost)?.loops);
        let depth_of = |var: &Var| {
            nest.iter()
                .position(|(other, _)| other == var)
                .ok_or_else(|| error!(Schedule, "the loops are not nested"))
        };
        let order: Vec<usize> = new.iter().map(depth_of).collect::<Result<_>>()?;
        let top = depth_of(outermost)?;
        ensure!(
            top + order.len() == nest.len(),
            Schedule,
            "the loops are not nested directly in one another"
        );
        self.check_transparent(&part)?;
        for buffer in self.written(outermost) {
            let reversed = |floor| {
                self.conflicts(buffer, &part)
                    .find(|(a, b)| !commute(a, b) && self.may_reverse(a, b, &order, floor))
            };
            let Some((a, b)) = reversed(top.max(self.allocated.get(buffer).copied().unwrap_or(0)))
            else {
                continue;
            };
            // Iterations that have a temporary to themselves may change places, but may not interleave.
            let keeps_outer_loops =
                |count: &usize| order[..*count].iter().all(|&depth| depth < top + count);
            let private = (1..=order.len())
                .rev()
                .filter(keeps_outer_loops)
                .find(|count| self.is_private(buffer, &nest[top + count - 1].0));
            if private.is_none_or(|count| reversed(top + count).is_some()) {
                bail!(
                    Schedule,
                    "that may change the order in which {}",
                    conflict(a, b)
                );
            }
        }
        Ok(())
    }

    /// Whether the loops at the depths `order`, in that order, may swap two runs that meet within the same
    /// iteration of the first `shared` loops.
    fn may_reverse(&self, a: &Access, b: &Access, order: &[usize], shared: usize) -> bool {
        if order.iter().any(|&depth| depth >= a.common_depth(b)) {
            return true;
        }
        let Some(pinned) = pinned_loops(a, b, shared.min(a.common_depth(b))) else {
            return false;
        };
        let open: Vec<usize> = order
            .iter()
            .copied()
            .filter(|&depth| !pinned[depth])
            .collect();
        // The loops in which the two runs can differ keep their order, so the same one decides.
        if open.is_sorted() {
            return false;
        }
        let mut pair = self.pair(a, b, shared);
        // One loop decides the order of the two runs now, and another, which was inside it, will decide it.
        for (at, &will) in open.iter().enumerate() {
            for &now in open[at + 1..].iter().filter(|&&now| now < will) {
                let same = pair.same((shared..now).chain(open[..at].iter().copied()));
                let mut crossed =
                    |now_is, will_be| pair.related(now, now_is).and(pair.related(will, will_be));
                let (forward, backward) = (
                    crossed(Relation::Before, Relation::After),
                    crossed(Relation::After, Relation::Before),
                );
                if pair.may_meet_when(same.and(forward))
                    || (a.order != b.order && pair.may_meet_when(same.and(backward)))
                {
                    return true;
                }
            }
        }
        false
    }

    /// Two parts may change places: in one iteration of the loops around both, neither touches an element
    /// that the other writes.
    pub fn check_independent(&self, first: Part, second: Part) -> Result<()> {
        self.check_apart(&first, &second, |a, b| {
            let shared = a.common_depth(b);
            pinned_loops(a, b, shared).is_some()
                && self.pair(a, b, shared).may_meet_when(true.into())
        })
    }

    /// Two loops may become one: no iteration of the second conflicts with a later iteration of the first.
    pub fn check_fusable(&self, first: &Var, second: &Var) -> Result<()> {
        let (ours, theirs) = (self.depth(&first.into())?, self.depth(&second.into())?);
        self.check_apart(&first.into(), &second.into(), |a, b| {
            let mut pair = self.pair(a, b, a.common_depth(b));
            let step = |(var, range): &(Var, Range)| var - &range.min;
            let is_earlier = pair
                .to_second
                .expr(&step(&b.loops[theirs]))
                .lt(step(&a.loops[ours]));
            pair.may_meet_when(is_earlier)
        })
    }

    fn check_apart(
        &self,
        first: &Part,
        second: &Part,
        clash: impl Fn(&Access, &Access) -> bool,
    ) -> Result<()> {
        self.check_transparent(first)?;
        self.check_transparent(second)?;
        let alike = |a: &Access, b: &Access| a.buffer == b.buffer && a.is_write == b.is_write;
        for a in distinct(self.inside(first.clone()), alike) {
            let others = self
                .of_buffer_in(&a.buffer, second)
                .filter(|b| a.is_write || b.is_write);
            if let Some(b) = distinct(others, alike).into_iter().find(|b| clash(a, b)) {
                bail!(
                    Schedule,
                    "that may change the order in which {}",
                    conflict(a, b)
                );
            }
        }
        Ok(())
    }

    /// A race that the loop has whenever it runs for a few iterations. `None` does not mean that it has none.
    pub fn definite_race(&self, var: &Var) -> Option<Error> {
        let (part, place) = (Part::from(var), self.place(var).ok()?);
        let (depth, analyzer) = (
            place.loops.len() - 1,
            self.facts(&place.loops, &place.guards),
        );
        let is_sure = |access: &Access| {
            access.exact
                && access.guards.len() == place.guards.len()
                && access.loops[depth + 1..].iter().all(|(_, range)| {
                    !range.min.uses_var(var)
                        && !range.extent.uses_var(var)
                        && !analyzer.can_prove_le(&range.extent, &0.into())
                })
        };
        let distances = (1..=RACE_DISTANCE).filter(|&distance| {
            !analyzer.can_prove_le(&place.loops[depth].1.extent, &distance.into())
        });
        let distances: Vec<i64> = distances
            .flat_map(|distance| [distance, -distance])
            .collect();
        let meet = |a: &Access, b: &Access| {
            let shifted = |index: &Expr, distance: i64| index.substitute(var, var + distance);
            let at = |distance: &i64| {
                a.indices()
                    .iter()
                    .zip(b.indices())
                    .all(|(a, b)| analyzer.can_prove_equal(&shifted(a, *distance), &b))
            };
            a.loops.len() == b.loops.len()
                && a.common_depth(b) == a.loops.len()
                && distances.iter().any(at)
        };
        self.written(var).into_iter().find_map(|buffer| {
            let mut inside = self.of_buffer_in(buffer, &part);
            let first = inside.next()?;
            let is_read_later = self
                .of_buffer(buffer)
                .any(|access| !access.is_write && access.order >= self.span(&part).end);
            let is_shared = self
                .allocated
                .get(buffer)
                .is_none_or(|&outer| outer <= depth && (is_read_later || !first.is_write));
            let (a, b) = self
                .conflicts(buffer, &part)
                .find(|(a, b)| is_shared && is_sure(a) && is_sure(b) && meet(a, b))?;
            Some(race(a, b, var))
        })
    }
}

/// Whether both belong to updates that give the same result in either order.
pub(super) fn commute(a: &Access, b: &Access) -> bool {
    a.role.is_some() && a.role == b.role
}

fn race(write: &Access, other: &Access, var: &Var) -> Error {
    let is_fixed = |access: &Access| {
        access.exact && !access.region.iter().any(|range| range.min.uses_var(var))
    };
    match (other.is_write, write.describe()) {
        (true, element) if write.region == other.region && is_fixed(write) => {
            error!(Schedule, "its iterations all write {element}")
        }
        (true, element) if element == other.describe() => error!(
            Schedule,
            "two of its iterations may write the same {element}"
        ),
        (true, element) => error!(
            Schedule,
            "one iteration may write {element} while another writes {}",
            other.describe()
        ),
        (false, element) => error!(
            Schedule,
            "one iteration may write {element} while another reads {}",
            other.describe()
        ),
    }
}

fn conflict(a: &Access, b: &Access) -> String {
    let done = |access: &Access| {
        format!(
            "{} is {}",
            access.describe(),
            if access.is_write { "written" } else { "read" }
        )
    };
    if done(a) == done(b) {
        done(a)
    } else {
        format!("{} and {}", done(a), done(b))
    }
}
