//! The part of a temporary that one lifetime of it touches.
//!
//! ```text
//! t[4 * i + j] and t[4 * i + j + 1], `i` fixed, j in 0..4   =>   start 4 * i, extent 5
//! ```
//!
//! Each dimension is bounded alone, over the loops that run while the buffer lives. The start may
//! depend on the loops around the allocation, and the extent only on sizes. `None` keeps the whole
//! dimension, which is always safe.

use rustc_hash::FxHashSet;

use crate::analysis::Access;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Buffer, Expr, Range, Var};

/// The longest row that keeps its full tile when the buffer is shorter, so that vectors stay whole.
const SHORT_ROW: i64 = 256;

/// The longest constant extent that may stand in for a symbolic one, which could be far less.
const LONGEST_TILE: i64 = 1 << 16;

/// The accesses to one allocation, seen from where it is made.
pub(super) struct Lifetime<'a> {
    pub(super) buffer: &'a Buffer,
    pub(super) accesses: &'a [&'a Access],
    /// The loops around the allocation that keep one value during its life.
    pub(super) fixed: &'a [Var],
    /// The function's sizes and scalar parameters.
    pub(super) sizes: &'a FxHashSet<Var>,
    /// What holds at the allocation.
    pub(super) analyzer: &'a Analyzer,
}

impl Lifetime<'_> {
    /// The least range of `dim` that holds every access, if that is less than all of it.
    pub(super) fn tightest(&self, dim: usize) -> Option<Range> {
        let size = &self.buffer.shape[dim];
        let is_guarded = self.accesses.iter().any(|access| !access.guards.is_empty());
        let guarded = is_guarded.then(|| self.range(dim, true)).flatten();
        let ranges = self.range(dim, false).into_iter().chain(guarded);
        let mut range = ranges.min_by_key(|range| range.extent.as_int().unwrap_or(i64::MAX))?;
        if range.min.as_int().is_some_and(|min| min < 0) {
            range = Range::up_to(self.analyzer.simplify_index(&range.end()));
        }
        if self.analyzer.can_prove_le(size, &range.extent) {
            return None;
        }
        let is_tile = range
            .extent
            .as_int()
            .is_some_and(|extent| extent <= LONGEST_TILE);
        if !is_tile && !self.analyzer.can_prove_le(&range.extent, size) {
            // `size` elements reach the end only if they do not start before the buffer.
            if !self.analyzer.can_prove_le(&0.into(), &range.min) {
                range.min = range.min.max(0);
            }
            range.extent = range.extent.min(size);
        }
        Some(range)
    }

    /// As [`Lifetime::tightest`], but it prefers a whole tile to the part that guards leave of it,
    /// and never brings into bounds an index that was out of them.
    pub(super) fn tile(&self, dim: usize) -> Option<Range> {
        let longest = match self.buffer.shape[dim].as_int() {
            Some(size) if dim + 1 == self.buffer.rank() => size.max(SHORT_ROW),
            Some(size) => size,
            None => LONGEST_TILE,
        };
        let unguarded = self.range(dim, false);
        if unguarded.as_ref() == Some(&Range::up_to(&self.buffer.shape[dim])) {
            return None;
        }
        let tile = unguarded.filter(|range| {
            range
                .extent
                .as_int()
                .is_some_and(|extent| extent <= longest)
        });
        let range = tile.or_else(|| self.tightest(dim))?;
        self.distinct(dim)
            .all(|access| self.is_in_bounds(access, dim))
            .then_some(range)
    }

    /// The accesses, less those that repeat the one before in `dim`, as an update's store does.
    fn distinct(&self, dim: usize) -> impl Iterator<Item = &Access> {
        let alike = move |a: &&Access, b: &&Access| {
            a.region[dim] == b.region[dim] && a.loops == b.loops && a.guards == b.guards
        };
        self.accesses.chunk_by(alike).map(|run| run[0])
    }

    fn is_in_bounds(&self, access: &Access, dim: usize) -> bool {
        let mut analyzer = self.analyzer.clone();
        for (var, range) in self.varying(access) {
            analyzer.bind_range(&var, &range);
        }
        analyzer.assume_all(&access.guards);
        let range = &access.region[dim];
        analyzer.can_prove_le(&0.into(), &range.min)
            && analyzer.can_prove_le(&range.end(), &self.buffer.shape[dim])
    }

    fn varying(&self, access: &Access) -> Vec<(Var, Range)> {
        let loops = access
            .loops
            .iter()
            .filter(|(var, _)| !self.fixed.contains(var));
        loops.cloned().collect()
    }

    /// A range that holds every access, and whose extent is the same in every lifetime.
    fn range(&self, dim: usize, use_guards: bool) -> Option<Range> {
        let analyzer = self.analyzer;
        let intervals = self.distinct(dim).map(|access| {
            let guards: &[Expr] = if use_guards { &access.guards } else { &[] };
            access.interval(dim, &self.varying(access), guards, analyzer)
        });
        let Range { min, extent } =
            analyzer.range_of(&intervals.reduce(|a, b| analyzer.union(&a, &b))?)?;
        let known_over = |expr: &Expr, loops: &[Var]| {
            let is_known = |var: &Var| self.sizes.contains(var) || loops.contains(var);
            expr.is_index() && expr.free_vars().iter().all(is_known)
        };
        // The origin is copied into every index, so it must keep one value throughout the lifetime.
        if !known_over(&min, self.fixed) {
            return None;
        }
        let extent = match extent.as_int() {
            Some(constant) => extent.like(constant.max(0)),
            None if !known_over(&extent, &[])
                || extent.any(|node| node.variable_divisor().is_some()) =>
            {
                let most = analyzer
                    .const_bounds(&extent)
                    .max
                    .filter(|&most| most <= LONGEST_TILE)?;
                extent.like(most.max(0))
            }
            None if analyzer.can_prove_le(&0.into(), &extent) => extent,
            None => extent.max(0),
        };
        Some(Range::new(
            min,
            extent.cast(self.buffer.shape[dim].scalar()),
        ))
    }
}
