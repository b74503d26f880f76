//! Which instances of a block touch a given box of a buffer.
//!
//! ```text
//! b[2 * v + 1] within 8 * t..8 * t + 8   =>   v in 4 * t..4 * t + 4
//! ```
//!
//! Each axis is solved alone. A range may hold too many instances and never too few: a condition that
//! cannot be solved is dropped, which at worst leaves the whole domain.

use super::prelude::*;
use crate::ext::*;
use crate::schedule::tile::{between, spans};

/// An expression over a block's axes, and the range that it must lie in.
pub(super) struct Condition {
    pub(super) index: Expr,
    pub(super) range: Range,
    /// False if the range is the whole dimension.
    pub(super) is_needed: bool,
}

/// The conditions that each known index into `buffer` lies in its range of `region`.
pub(super) fn constraining(
    buffer: &Buffer,
    indices: &[Option<Expr>],
    region: &[Range],
    analyzer: &Analyzer,
) -> Vec<Condition> {
    let dimensions = indices.iter().zip(region).zip(&buffer.shape);
    let condition = |((index, range), extent): ((&Option<Expr>, &Range), &Expr)| {
        Some(Condition {
            index: index.clone()?,
            range: range.clone(),
            is_needed: !spans(range, &Range::up_to(extent), analyzer),
        })
    };
    dimensions.filter_map(condition).collect()
}

/// One instance of a block, with its accesses in terms of its axes.
pub(super) struct Instance<'a> {
    block: &'a Block,
    axes: Vec<(Var, Range)>,
    accesses: Accesses,
}

impl<'a> Instance<'a> {
    pub(super) fn of(func: &PrimFunc, site: &'a BlockSite) -> Self {
        Self {
            block: site.node(),
            axes: site.node().axis_domains(),
            accesses: instance_accesses(func, site).0,
        }
    }

    fn touched(&self, buffer: &Buffer, written: bool) -> Vec<Range> {
        let chosen = self
            .accesses
            .of_buffer(buffer)
            .filter(|access| access.is_write == written);
        self.accesses.region_of(chosen, &[]).unwrap_or_default()
    }

    /// For each axis, a range that holds every instance which writes some of `region`.
    pub(super) fn writers_of(
        &self,
        buffer: &Buffer,
        region: &[Range],
        analyzer: &Analyzer,
    ) -> Vec<Range> {
        // An instance that starts a little before the region still reaches into it.
        let widen = |(written, wanted): (Range, &Range)| {
            if written.extent.as_int() == Some(1) {
                return (Some(written.min), wanted.clone());
            }
            match analyzer.bounds_over(&(written.extent - 1), &self.axes).max {
                Some(slack) => (
                    Some(written.min),
                    Range::new(&wanted.min - &slack, &wanted.extent + slack),
                ),
                None => (None, wanted.clone()),
            }
        };
        let (starts, ranges): (Vec<_>, Vec<_>) = self
            .touched(buffer, true)
            .into_iter()
            .zip(region)
            .map(widen)
            .unzip();
        self.solve(&constraining(buffer, &starts, &ranges, analyzer), analyzer)
    }

    /// The greatest index that it reads in each dimension of `buffer`, where that is known. Where it
    /// pads the buffer, and reads nothing, it goes with the nearest edge.
    pub(super) fn last_read(&self, buffer: &Buffer, analyzer: &Analyzer) -> Vec<Option<Expr>> {
        let is_conditional = self
            .accesses
            .of_buffer(buffer)
            .any(|read| !read.guards.is_empty());
        let inside = analyzer.with_ranges(&self.axes);
        let last = |(read, extent): (Range, &Expr)| {
            let mut last = last_of_window(&(read.end() - 1), self.block, analyzer)?;
            if is_conditional && !inside.can_prove_le(&last.like(0), &last) {
                last = last.max(0);
            }
            if is_conditional && !inside.can_prove_lt(&last, extent) {
                last = last.min(extent - 1);
            }
            Some(last)
        };
        self.touched(buffer, false)
            .into_iter()
            .zip(&buffer.shape)
            .map(last)
            .collect()
    }

    /// For each axis, a range that holds every instance which meets `conditions`. It may stick out of the domain.
    pub(super) fn solve(&self, conditions: &[Condition], analyzer: &Analyzer) -> Vec<Range> {
        let solve_for = |(var, domain): &(Var, Range)| {
            let own: Vec<&Condition> = conditions
                .iter()
                .filter(|c| c.index.uses_var(var))
                .collect();
            let is_alone = |c: &&&Condition| {
                self.axes
                    .iter()
                    .all(|(other, _)| other == var || !c.index.uses_var(other))
            };
            let needed = || own.iter().filter(|c| c.is_needed).filter(is_alone);
            let is_constrained = own.iter().any(|c| c.is_needed);
            (needed().find_map(|c| solve_linear(&c.index, var, &c.range, analyzer)))
                .or_else(|| {
                    is_constrained.then(|| solve_by_inverse(&own, var, &self.axes, analyzer))?
                })
                .or_else(|| {
                    needed().find_map(|c| solve_quotient(&c.index, var, &c.range, analyzer))
                })
                .unwrap_or_else(|| domain.clone())
        };
        self.axes.iter().map(solve_for).collect()
    }
}

/// Where an index mixes spatial and reduction axes, as in a convolution, its value at the last step.
fn last_of_window(index: &Expr, block: &Block, analyzer: &Analyzer) -> Option<Expr> {
    let used = block.axes.iter().filter(|axis| index.uses_var(&axis.var));
    let (window, spatial): (Vec<&Axis>, Vec<&Axis>) =
        used.partition(|axis| axis.kind == AxisKind::Reduce);
    if window.is_empty() || spatial.is_empty() {
        return Some(analyzer.simplify_index(index));
    }
    let window: Vec<_> = window.iter().map(|axis| axis.counter()).collect();
    analyzer.bounds_over(index, &window).max
}

/// The values of `var` for which `index`, a multiple of it plus an offset, lies in `range`.
fn solve_linear(index: &Expr, var: &Var, range: &Range, analyzer: &Analyzer) -> Option<Range> {
    if index.as_var() == Some(var) {
        return Some(between(&range.min, &(range.end() - 1), analyzer));
    }
    let (stride, base) = analyzer.stride_of(index, var)?;
    let stride = stride.as_int().filter(|&stride| stride != 0)?;
    let (low, high) = (&range.min - &base, range.end() - 1 - &base);
    let (low, high) = if stride > 0 {
        (low, high)
    } else {
        (-high, -low)
    };
    let stride = stride.checked_abs()?;
    let mut values = between(
        &(low + (stride - 1)).div_floor(stride),
        &high.div_floor(stride),
        analyzer,
    );
    if values.extent.as_int().is_none() && range.extent.as_int().is_some() {
        // How many multiples the range holds may vary. A constant extent allows for the most.
        values.extent = analyzer.simplify_index(&(&range.extent + (stride - 1)).div_floor(stride));
    }
    Some(values)
}

/// The values of `var` for which `index`, a quotient of it, lies in `range`.
fn solve_quotient(index: &Expr, var: &Var, range: &Range, analyzer: &Analyzer) -> Option<Range> {
    let ExprKind::Binary(BinaryOp::FloorDiv, dividend, divisor) = index.kind() else {
        return None;
    };
    let divisor = divisor.as_int().filter(|&divisor| divisor > 0)?;
    if dividend.free_vars() != [var.clone()] {
        return None;
    }
    solve_linear(
        dividend,
        var,
        &Range::new(&range.min * divisor, &range.extent * divisor),
        analyzer,
    )
}

/// The values of `var` that meet `conditions`, if their indices determine it.
fn solve_by_inverse(
    conditions: &[&Condition],
    var: &Var,
    axes: &[(Var, Range)],
    analyzer: &Analyzer,
) -> Option<Range> {
    let (indices, targets): (Vec<Expr>, Vec<(Var, Range)>) = (conditions.iter())
        .map(|c| {
            (
                c.index.clone(),
                (index_var("at", &c.index), c.range.clone()),
            )
        })
        .unzip();
    let mut used = axes.to_vec();
    used.retain(|(axis, _)| indices.iter().any(|index| index.uses_var(axis)));
    let position = used.iter().position(|(axis, _)| axis == var)?;
    let at: Vec<Expr> = targets.iter().map(|(target, _)| target.expr()).collect();
    let bounds = analyzer.bounds_over(&analyzer.inverse(&indices, &used, &at)?[position], &targets);
    Some(between(&bounds.min?, &bounds.max?, analyzer))
}
