//! Loops that visit a box of indices, cut to a bound by guards or by their extents.
//!
//! ```text
//! for k in 0..4 { … a[4 * i + k] … }   =>   for ax0 in 0..4 { if 4 * i + ax0 < N { … } }
//! ```
//!
//! `Footprint` finds the box, here `4 * i..4 * i + 4`, and `Tile` makes the loops. A box may hold more
//! than is touched and never less: an end that is unknown becomes the edge of the buffer, and a guard
//! that is ignored only widens it.

use super::site::Site;
use super::tree::conjunction;
use crate::analysis::Access;
use crate::arith::plus;
use crate::arith::{Analyzer, Interval};
use crate::ext::*;
use crate::ir::index_var;
use crate::ir::{Buffer, Expr, Range, Rewriter, Stmt, Substitution, Var, VarKind};

/// New loops `ax0`, `ax1`, …, and the point that each iteration stands for.
pub(super) struct Tile {
    pub(super) loops: Vec<(Var, Range)>,
    pub(super) point: Vec<Expr>,
    pub(super) guards: Vec<Expr>,
    /// Knows the new loops too.
    pub(super) analyzer: Analyzer,
}

impl Tile {
    /// Visits the points of `wanted` that lie in `bounds`. A dimension of one point has a loop only
    /// if `unit_loops` is set.
    pub(super) fn new(
        wanted: &[Range],
        bounds: &[Range],
        unit_loops: bool,
        analyzer: &Analyzer,
    ) -> Self {
        let mut tile = Self {
            loops: Vec::new(),
            point: Vec::new(),
            guards: Vec::new(),
            analyzer: analyzer.clone(),
        };
        for (wanted, bound) in wanted.iter().zip(bounds) {
            let Range { min, extent } = clipped(wanted, bound, analyzer);
            let scalar = bound.extent.scalar().max(min.scalar());
            let mut value = min.cast(scalar);
            if unit_loops || extent.as_int() != Some(1) {
                let var = index_var(format!("ax{}", tile.loops.len()), &value);
                let range = Range::up_to(extent.cast(var.dtype().scalar));
                value = plus(&value, &var.expr());
                tile.analyzer.bind_range(&var, &range);
                tile.loops.push((var, range));
            }
            if (&min, &extent) != (&bound.min, &bound.extent) {
                tile.require_within(&value, bound);
            }
            tile.point.push(value);
        }
        tile
    }

    /// Visits all of `domains`, with loops that count as they do.
    pub(super) fn over(domains: &[Range], analyzer: &Analyzer) -> Self {
        let axis = |(at, domain): (usize, &Range)| {
            (index_var(format!("ax{at}"), &domain.extent), domain.clone())
        };
        let loops: Vec<_> = domains.iter().enumerate().map(axis).collect();
        Self {
            point: loops.iter().map(|(var, _)| var.expr()).collect(),
            guards: Vec::new(),
            analyzer: analyzer.with_ranges(&loops),
            loops,
        }
    }

    /// Skips the iterations in which `value` is outside `range`.
    pub(super) fn require_within(&mut self, value: &Expr, range: &Range) {
        self.require(range.min.le(value));
        self.require(value.lt(range.end()));
    }

    /// Skips the iterations in which `condition` is false.
    pub(super) fn require(&mut self, condition: Expr) {
        if !self.analyzer.can_prove(&condition) {
            let guard = self.analyzer.simplify_index(&condition);
            // Later guards are tested only where this one holds.
            self.analyzer.assume(&guard);
            self.guards.push(guard);
        }
    }

    pub(super) fn predicate(&self) -> Option<Expr> {
        conjunction(self.guards.iter().cloned())
    }
}

/// `wanted` cut to `bound`, if that leaves a plain range. A tile that sticks out only in some
/// iterations keeps its constant extent, which serves vectors and registers better.
pub(super) fn clipped(wanted: &Range, bound: &Range, analyzer: &Analyzer) -> Range {
    if wanted == bound {
        return bound.clone();
    }
    let constant = |range: &Range| Some((range.min.as_int()?, range.end().as_int()?));
    if let (Some((min, end)), Some((lowest, highest))) = (constant(wanted), constant(bound)) {
        let (min, end) = (min.max(lowest), end.min(highest));
        return Range::new(
            wanted.min.like(min),
            wanted.extent.like(end.saturating_sub(min).max(0)),
        );
    }
    let is_point = wanted.extent.as_int() == Some(1);
    if !is_point && spans(wanted, bound, analyzer) {
        bound
    } else {
        wanted
    }
    .clone()
}

/// Whether `range` holds all of a `dimension`. A tile that moves never counts, which saves a proof.
pub(super) fn spans(range: &Range, dimension: &Range, analyzer: &Analyzer) -> bool {
    let moves = range.min.as_int().is_none() && range.extent.as_int().is_some();
    !moves && contains(range, dimension, analyzer)
}

pub(super) fn contains(outer: &Range, inner: &Range, analyzer: &Analyzer) -> bool {
    outer == inner
        || analyzer.can_prove_le(&outer.min, &inner.min)
            && analyzer.can_prove_le(&inner.end(), &outer.end())
}

/// Finds the box of a buffer that accesses touch during one run of a statement.
pub(super) struct Footprint {
    /// What is known as that run starts.
    pub(super) analyzer: Analyzer,
    /// The loop variables and axes that are fixed during the run.
    fixed: Vec<Var>,
    /// Outer loops that count as varying all the same.
    relaxed: Vec<(Var, Range)>,
    unit_loops: Vec<(Var, Expr)>,
    /// Whether to heed guards that depend on the fixed variables, which make extents vary.
    exact: bool,
}

impl Footprint {
    pub(super) fn at(site: &Site, analyzer: Analyzer, exact: bool) -> Self {
        let loops = || site.ancestors.iter().filter_map(Stmt::as_loop);
        let axes = site
            .ancestors
            .iter()
            .filter_map(Stmt::as_block)
            .flat_map(|block| &block.axes);
        let unit_loops = loops().filter(|outer| outer.range.extent.as_int() == Some(1));
        Self {
            analyzer,
            fixed: loops()
                .map(|l| &l.var)
                .chain(axes.map(|axis| &axis.var))
                .cloned()
                .collect(),
            relaxed: Vec::new(),
            unit_loops: unit_loops
                .map(|l| (l.var.clone(), l.range.min.clone()))
                .collect(),
            exact,
        }
    }

    /// Takes in every iteration of an outer loop.
    pub(super) fn relax(&mut self, var: &Var, range: &Range) {
        self.fixed.retain(|fixed| fixed != var);
        self.relaxed.push((var.clone(), range.clone()));
    }

    /// The box around `accesses`, which are to `buffer`. It may stick out of the buffer.
    pub(super) fn of(&self, buffer: &Buffer, accesses: &[&Access]) -> Vec<Range> {
        let mut unit_loops: Substitution = self.unit_loops.iter().cloned().collect();
        let mut accesses = accesses.to_vec();
        accesses
            .dedup_by(|a, b| (&a.region, &a.loops, &a.guards) == (&b.region, &b.loops, &b.guards));
        let dimension = |(dim, extent): (usize, &Expr)| {
            let intervals = accesses.iter().map(|access| self.interval(access, dim));
            let hull = intervals.reduce(|a, b| self.analyzer.union(&a, &b));
            let Some(Interval { min, max }) = hull else {
                return Range::up_to(extent);
            };
            let min = unit_loops.expr(&min.unwrap_or_else(|| extent.like(0)));
            let max = unit_loops.expr(&max.unwrap_or_else(|| extent - 1));
            between(&min, &max, &self.analyzer)
        };
        buffer.shape.iter().enumerate().map(dimension).collect()
    }

    fn interval(&self, access: &Access, dim: usize) -> Interval {
        let is_inner = |(var, _): &&(Var, Range)| {
            !self.fixed.contains(var) && !self.relaxed.iter().any(|(relaxed, _)| relaxed == var)
        };
        let varying: Vec<_> = self
            .relaxed
            .iter()
            .chain(access.loops.iter().filter(is_inner))
            .cloned()
            .collect();
        let is_heeded =
            |guard: &Expr| self.exact || !self.fixed.iter().any(|var| guard.uses_var(var));
        let guards: Vec<Expr> = access
            .guards
            .iter()
            .flat_map(Expr::conjuncts)
            .filter(is_heeded)
            .collect();
        let Interval { min, max } = access.interval(dim, &varying, &guards, &self.analyzer);
        Interval {
            min: min.and_then(|min| self.before_the_run(min)),
            max: max.and_then(|max| self.before_the_run(max)),
        }
    }

    /// `bound`, in a form that can be computed as the run starts, unless it depends on data.
    fn before_the_run(&self, bound: Expr) -> Option<Expr> {
        // A fused loop's axes divide by an extent, which is zero only if they are never computed.
        let may_be_zero = |node: &Expr| {
            node.failing_divisor()
                .is_some_and(|by| !self.analyzer.can_prove(&by.gt(0)))
        };
        bound.is_index().then(|| match bound.any(may_be_zero) {
            true => bound.without_zero_divisors(&|_| true),
            false => bound,
        })
    }

    /// The guards under which `write` stores to `element` during the run. It is a guess, for the caller to check.
    pub(super) fn guards_at(&self, write: &Access, element: &[Expr]) -> Vec<Expr> {
        let mut inner = write.loops.clone();
        inner.retain(|(var, _)| !self.fixed.contains(var));
        let indices: Vec<Expr> = write.region.iter().map(|range| range.min.clone()).collect();
        let values = self.analyzer.invert(&indices, &inner, element);
        let mut at_element: Substitution =
            inner.into_iter().map(|(var, _)| var).zip(values).collect();
        let guards = write
            .guards
            .iter()
            .flat_map(Expr::conjuncts)
            .filter(is_about_indices);
        guards.map(|guard| at_element.expr(&guard)).collect()
    }

    /// The guards of all of `accesses` that have one value throughout the run.
    pub(super) fn shared_guards(&self, accesses: &[&Access]) -> Vec<Expr> {
        let guards = |access: &Access| {
            access
                .guards
                .iter()
                .flat_map(Expr::conjuncts)
                .collect::<Vec<_>>()
        };
        let mut shared = accesses
            .first()
            .map(|first| guards(first))
            .unwrap_or_default();
        for access in accesses {
            let inner = || {
                access
                    .loops
                    .iter()
                    .map(|(var, _)| var)
                    .filter(|var| !self.fixed.contains(var))
            };
            let own = guards(access);
            shared.retain(|guard| own.contains(guard) && !inner().any(|var| guard.uses_var(var)));
        }
        shared.retain(is_about_indices);
        shared
    }
}

/// Whether a guard of an access is free of the unknowns that stand for data.
fn is_about_indices(guard: &Expr) -> bool {
    guard
        .free_vars()
        .iter()
        .all(|var| var.kind() == VarKind::Index)
}

/// The range from `min` to `max`, inclusive.
pub(super) fn between(min: &Expr, max: &Expr, analyzer: &Analyzer) -> Range {
    if min == max {
        return Range::point(analyzer.simplify_index(min));
    }
    Range::new(
        analyzer.simplify_index(min),
        analyzer.simplify_index(&(max - min + 1)),
    )
}
