//! Which instances of a block touch a given box of a buffer.

use super::prelude::*;
use crate::schedule::tile::{between, contains};

/// How the part of a buffer that an instance touches must lie to a box.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    /// It writes some of the box.
    Overlaps,
    /// The last element that it reads is in the box.
    EndsIn,
}

pub(super) struct Instances {
    /// For each axis, a range that holds them all. It may stick out of the domain.
    pub(super) ranges: Vec<Range>,
    /// For [`Relation::EndsIn`]: expressions over the axes, each with the range that it must lie in.
    pub(super) conditions: Vec<(Expr, Range)>,
}

/// The instances that have `relation` to `region`, given the accesses of one in terms of the axes.
pub(super) fn instances_for(
    block: &Block,
    own: &Accesses,
    buffer: &Buffer,
    region: &[Range],
    relation: Relation,
    analyzer: &Analyzer,
) -> Instances {
    let axes = axis_domains(block);
    let is_relevant = |access: &&Access| {
        access.buffer == *buffer && access.is_write == (relation == Relation::Overlaps)
    };
    let touched = own
        .region_of(own.iter().filter(is_relevant), &[])
        .unwrap_or_default();
    let mut conditions = Vec::new();
    for ((touched, wanted), extent) in touched.iter().zip(region).zip(&buffer.shape) {
        if contains(wanted, &Range::up_to(extent), analyzer) {
            continue;
        }
        let slack = analyzer.simplify_index(&(&touched.extent - 1));
        match relation {
            Relation::Overlaps if slack.as_int() == Some(0) => {
                conditions.push((touched.min.clone(), wanted.clone()))
            }
            Relation::Overlaps => {
                let slack = analyzer.bounds_over(&slack, &axes).max;
                let widened =
                    slack.map(|slack| Range::new(&wanted.min - &slack, &wanted.extent + slack));
                conditions.extend(widened.map(|widened| (touched.min.clone(), widened)));
            }
            Relation::EndsIn => {
                let last = last_of_window(&plus(&touched.min, &slack), block, analyzer);
                conditions.extend(last.map(|last| (last, wanted.clone())));
            }
        }
    }

    let mut solved: Vec<Option<Range>> = vec![None; axes.len()];
    let mut tangled = Vec::new();
    for (index, range) in &conditions {
        let mut used = (0..axes.len()).filter(|&at| index.uses_var(&axes[at].0));
        match (used.next(), used.next()) {
            (None, _) => {}
            (Some(at), None)
                if let Some(values) = solve_linear(index, &axes[at].0, range, analyzer) =>
            {
                solved[at].get_or_insert(values);
            }
            _ => tangled.push((index.clone(), range.clone())),
        }
    }
    if !tangled.is_empty() {
        let points = touched
            .iter()
            .zip(region)
            .filter(|(touched, _)| touched.extent.as_int() == Some(1));
        let points: Vec<_> = points
            .map(|(touched, wanted)| (touched.min.clone(), wanted.clone()))
            .collect();
        for (at, (var, _)) in axes
            .iter()
            .enumerate()
            .filter(|(at, _)| solved[*at].is_none())
            .collect::<Vec<_>>()
        {
            solved[at] = solve_by_inverse(&points, var, &axes, analyzer).or_else(|| {
                tangled
                    .iter()
                    .find_map(|(index, range)| solve_quotient(index, var, range, analyzer))
            });
        }
    }
    let ranges = solved
        .into_iter()
        .zip(axes)
        .map(|(values, (_, domain))| values.unwrap_or(domain));
    Instances {
        ranges: ranges.collect(),
        conditions: if relation == Relation::EndsIn {
            conditions
        } else {
            Vec::new()
        },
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
    let window: Vec<_> = window
        .iter()
        .map(|axis| (axis.var.clone(), axis.domain.clone()))
        .collect();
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
    Some(between(
        &(low + (stride - 1)).div_floor(stride),
        &high.div_floor(stride),
        analyzer,
    ))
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

/// The values of `var` for which each index lies in its range, if the indices that use it determine it.
fn solve_by_inverse(
    points: &[(Expr, Range)],
    var: &Var,
    axes: &[(Var, Range)],
    analyzer: &Analyzer,
) -> Option<Range> {
    let (indices, targets): (Vec<Expr>, Vec<(Var, Range)>) = (points.iter())
        .filter(|(index, _)| index.uses_var(var))
        .map(|(index, range)| (index.clone(), (index_var("at", index), range.clone())))
        .unzip();
    let mut used = axes.to_vec();
    used.retain(|(axis, _)| indices.iter().any(|index| index.uses_var(axis)));
    let position = used.iter().position(|(axis, _)| axis == var)?;
    let at: Vec<Expr> = targets.iter().map(|(target, _)| target.expr()).collect();
    let bounds = analyzer.bounds_over(&analyzer.inverse(&indices, &used, &at)?[position], &targets);
    Some(between(&bounds.min?, &bounds.max?, analyzer))
}
