//! Changing the order and the shape in which a block goes through its axes.
//!
//! The map is a bijection of the axes' values, so the same instances run, each once. Only their order
//! changes, which is what `check_order` is about.

use super::prelude::*;
use super::relayout::{axes_over, axis_exprs, substitute_and_simplify, typed_map};
use crate::analysis::Reduction;
use crate::ext::*;
use crate::updated;

primitive! {
    /// Replaces the block's axes by the results of `index_map`, and its loops by one for each.
    ///
    /// Each axis must be one of the loops, which hold nothing else. The map must be one-to-one with
    /// no gaps, and not mix spatial and reduction axes, and the new order must keep the result.
    ///
    /// ```
    /// # use tir_core::{index_map, ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 6, 8>, y: &mut Buffer<f32, 6, 8>) {
    ///         y.compute(|i, j| x[[i, j]] * 2.0);
    ///     }",
    /// )?);
    /// s.transform_block_layout("y", index_map!(|i, j| [j.div_floor(4), i, j.mod_floor(4)]))?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 6, 8>, y: &mut Buffer<f32, 6, 8>) {
    ///         for (ax0, ax1, ax2) in grid(2, 6, 4) {
    ///             'y: {
    ///                 let (v0, v1, v2) = (spatial(2, ax0), spatial(6, ax1), spatial(4, ax2));
    ///                 y[[v1, v0 * 4 + v2]] = x[[v1, v0 * 4 + v2]] * 2.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn transform_block_layout(
        block: impl IntoBlock => input(Target),
        index_map: IndexMap => attr(Map),
    );
    static TRANSFORM_BLOCK_LAYOUT = ("TransformBlockLayout", transform_block_layout).attempt("change the axes of {}");
}

fn transform_block_layout(step: &mut Step, site: BlockSite, map: IndexMap) -> Result<()> {
    let (block, loops) = (site.node(), site.loops());
    let outermost: &Site = loops.first().map_or(&site, |outer| outer);
    if site.depth() - outermost.depth() != loops.len() {
        return Err(refuse(
            "its loops hold other statements too",
            "change its axes before other blocks are computed there",
        ));
    }
    let analyzer = outermost.analyzer(&step.func);
    let ranges = ranges_of_axes(block, &loops, &analyzer)?;
    let map = typed_map(&map, &axis_exprs(&block.axes), &analyzer)?;
    let (inverse, is_gap) = map
        .inverse(&ranges, &analyzer)
        .or_help("keep every axis, or both its quotient and its remainder")?;
    if is_gap.is_some() {
        return Err(refuse(
            "the index map leaves gaps",
            "use factors that divide the axes, or `split` the loops",
        ));
    }
    let new_loops = map.map_ranges(&ranges, &analyzer)?.into_iter().enumerate();
    let new_loops: Vec<_> = new_loops
        .map(|(at, range)| (index_var(format!("ax{at}"), &range.extent), range))
        .collect();
    // Two negative extents are two empty loops, but their product is positive.
    let is_kept = |old: &Range| new_loops.iter().any(|(_, new)| new.extent == old.extent);
    if let Some(range) = ranges
        .iter()
        .find(|old| !is_kept(old) && !analyzer.can_prove_le(&0.into(), &old.extent))
    {
        return Err(refuse(
            format!("the extent `{}` may be negative", range.extent),
            "assert that it is not",
        ));
    }
    let known = analyzer.with_ranges(
        &map.params
            .iter()
            .cloned()
            .zip(ranges.iter().cloned())
            .collect::<Vec<_>>(),
    );
    let mut axes = axes_over(&new_loops, |at, _| format!("v{at}"));
    for (axis, result) in axes.iter_mut().zip(&map.results) {
        axis.kind = kind_of(&known.simplify_index(result), &map, block)?;
    }
    check_order(step, &site, &loops, &map)?;

    let over = |indices: Vec<Expr>| {
        let values = inverse.apply(&indices);
        let mut substitution: Substitution = loops
            .iter()
            .map(|outer| (outer.node().var.clone(), outer.node().range.min.clone()))
            .collect();
        for (axis, value) in block.axes.iter().zip(values) {
            let value = value.cast(axis.var.dtype().scalar);
            if let Some(var) = axis.value.as_var() {
                substitution.set_var(var, &value);
            }
            substitution.set_var(&axis.var, value);
        }
        substitution
    };
    let predicate = block
        .predicate
        .as_ref()
        .map(|guard| over(axes.iter().map(|axis| axis.value.clone()).collect()).expr(guard));
    let mut on_axes = over(axis_exprs(&axes));
    let bare = updated!(Block {
        axes,
        predicate,
        ..block.clone()
    });
    let inside = analyzer.with_ranges(&bare.axis_domains());
    step.replace(
        outermost,
        nest(
            &new_loops,
            substitute_and_simplify(&bare.into(), &mut on_axes, &inside),
        ),
    );
    Ok(())
}

/// The values that each axis takes, if each is a loop of its own over its domain, or a constant.
fn ranges_of_axes(block: &Block, loops: &[LoopSite], analyzer: &Analyzer) -> Result<Vec<Range>> {
    let mut unused: Vec<&Loop> = loops.iter().map(LoopSite::node).collect();
    let range_of = |axis: &Axis| {
        let range = match unused
            .iter()
            .position(|outer| axis.value.as_var() == Some(&outer.var))
        {
            Some(position) => Some(unused.remove(position).range.clone()),
            None => axis.value.as_int().map(|_| Range::point(&axis.value)),
        };
        let is_fixed = |expr: &Expr| {
            expr.is_index() && !loops.iter().any(|outer| expr.uses_var(&outer.node().var))
        };
        // The new domains are the loops' ranges, and `init` runs at the start of a domain.
        let starts_right = |range: &Range| {
            axis.kind != AxisKind::Reduce || analyzer.can_prove_equal(&range.min, &axis.domain.min)
        };
        range
            .filter(|range| is_fixed(&range.min) && is_fixed(&range.extent) && starts_right(range))
            .ok_or_else(|| {
                refuse(
                    format!("axis `{}` is not simply a loop of its own", axis.var),
                    "change the axes before splitting or fusing the loops",
                )
            })
    };
    let ranges = block.axes.iter().map(range_of).collect::<Result<_>>()?;
    match unused
        .iter()
        .find(|outer| outer.range.extent.as_int() != Some(1) || !is_movable(&outer.range.min))
    {
        Some(outer) => Err(refuse(
            format!("loop `{}` is not one of its axes", outer.var),
            "give the block an axis for it",
        )),
        None => Ok(ranges),
    }
}

fn kind_of(result: &Expr, map: &IndexMap, block: &Block) -> Result<AxisKind> {
    let mut kinds = map
        .params
        .iter()
        .zip(&block.axes)
        .filter(|(param, _)| result.uses_var(param))
        .map(|(_, axis)| axis.kind);
    let kind = kinds.next().unwrap_or(AxisKind::Spatial);
    match kinds.find(|&other| other != kind) {
        Some(other) => Err(refuse(
            format!("`{result}` mixes a {kind} axis with a {other} one"),
            "keep the two kinds apart",
        )),
        None => Ok(kind),
    }
}

/// Whether `map` leaves the reduction axes as they are, and in their order.
fn keeps_steps(block: &Block, map: &IndexMap) -> bool {
    let axes = map.params.iter().zip(&block.axes);
    let steps: Vec<&Var> = axes
        .filter(|(_, axis)| axis.kind == AxisKind::Reduce)
        .map(|(param, _)| param)
        .collect();
    let mapped = map
        .results
        .iter()
        .filter(|result| steps.iter().any(|step| result.uses_var(step)));
    mapped.map(Expr::as_var).eq(steps.iter().copied().map(Some))
}

fn steps_commute(block: &Block, func: &PrimFunc) -> bool {
    Reduction::of(block).is_some_and(|reduction| {
        let ties_go_by_order =
            matches!(&reduction, Reduction::Selection(pair) if !pair.tie.is_by_index());
        !ties_go_by_order && reduction.may_reorder(func.float_order())
    })
}

/// Checks that the block's instances may run in the order that `map` gives them.
fn check_order(step: &Step, site: &BlockSite, loops: &[LoopSite], map: &IndexMap) -> Result<()> {
    let block = site.node();
    let loop_of = |result: &Expr| {
        let position = map
            .params
            .iter()
            .position(|param| result.as_var() == Some(param))?;
        block.axes[position].value.as_var().cloned()
    };
    let old: Vec<Var> = loops.iter().map(|outer| outer.node().var.clone()).collect();
    let permuted: Option<Vec<Var>> = map.results.iter().map(loop_of).collect();
    if old.is_empty() || permuted.as_ref() == Some(&old) {
        return Ok(());
    }
    let accesses = step.accesses();
    let verdict = match permuted
        .filter(|new| new.len() == old.len() && old.iter().all(|var| new.contains(var)))
    {
        Some(new) => accesses.check_iterations_commute(&old, &new),
        // Any other map may give any order. That suits independent instances, and a reduction whose
        // steps keep their order or commute.
        None if old.iter().all(|var| accesses.check_race_free(var).is_ok()) => Ok(()),
        None if !keeps_steps(block, map) && !steps_commute(block, &step.func) => Err(
            crate::error!(Schedule, "its result depends on the order of its steps"),
        ),
        None if block.init.is_some() => accesses.check_reduction(block.id),
        None => accesses.check_accumulation(block.id),
    };
    verdict.or_help("use a map that keeps the order of the dependent instances")
}
