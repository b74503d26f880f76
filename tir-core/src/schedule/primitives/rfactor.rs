//! Splitting a reduction into partial results, and a second reduction over those.
//!
//! Each term goes into one partial result, and each of those is combined once. That regroups the terms,
//! which an associative and commutative operator allows. The partial results are also computed before
//! the old nest, so nothing in it may write their inputs.

use super::partials::Partials;
use super::prelude::*;
use super::reduction_nest::{ReductionNest, with_direct_updates};
use super::tile_copy::in_loops;
use crate::analysis::{Part, Reduction};
use crate::ext::*;

primitive! {
    /// Gives each iteration of a reduction loop its own partial result, so that the loop can run in parallel
    /// or in vector lanes. Returns the new block `NAME_rf`. The old block then combines the partial results.
    ///
    /// They live in `BUFFER_rf`, which has the loop as a new dimension at `factor_axis`; a negative one counts
    /// from the end. The loop must be serial, feed reduction axes alone, and hold one block. That block must
    /// be sums, products, minima, maxima or bitwise reductions, or a pair such as argmax, and its updates may go
    /// through `let`s. A pair keeps its rule for ties: where that rule is the order of the steps, the partial
    /// results record their positions.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "pub fn total(a: &Buffer<f32, 64>, y: &mut Buffer<f32, 1>) {
    ///         y.compute(|i| (0..64).map(|k| a[k]).sum());
    ///     }",
    /// )?);
    /// let [_, k] = s.get_loops("y")?;
    /// let [_, lane] = s.split(k, [None, Some(8)])?;
    /// s.rfactor(lane, -1)?;
    ///
    /// let after = parse(
    ///     "pub fn total(a: &Buffer<f32, 64>, y: &mut Buffer<f32, 1>) {
    ///         let mut y_rf = alloc::<f32>([1, 8]);
    ///         for (i, k, lane) in grid(1, 8, 8) {
    ///             'y_rf: {
    ///                 let (vl, vi, vk) = (spatial(8, lane), spatial(1, i), reduce(8, k));
    ///                 init(|| y_rf[[vi, vl]] = 0.0);
    ///                 y_rf[[vi, vl]] += a[vk * 8 + vl];
    ///             }
    ///         }
    ///         for (i, lane) in grid(1, 8) {
    ///             'y: {
    ///                 let (vl, vi) = (reduce(8, lane), spatial(1, i));
    ///                 init(|| y[vi] = 0.0);
    ///                 y[vi] += y_rf[[vi, vl]];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn rfactor(r#loop: LoopRef => input(Target), factor_axis: i64 => attr(Plain)) -> BlockRef;
    static RFACTOR = ("RFactor", rfactor);
}

fn rfactor(step: &mut Step, factor: LoopSite, factor_axis: i64) -> Result<BlockId> {
    let site = only_block(&factor)?;
    if Reduction::of(site.node()).is_none()
        && let Some(body) = with_direct_updates(&site.node().body)
    {
        step.edit_block(site.node().id, |block| block.body = body)?;
    }
    let factor = step.find_loop(&factor.node().var)?;
    let site = only_block(&factor)?;
    let (old, scope) = (site.node(), site.enclosing()?);
    let reduction = Reduction::of(old).filter(|_| {
        old.reduce_axes().next().is_some() && old.matches.is_empty() && old.allocs.is_empty()
    });
    let Some(reduction) = reduction else {
        return Err(refuse(
            format!("{} is not an associative and commutative reduction", *site),
            "write its update as `c[i] = c[i] + term`, with `*`, `min` or `max`, or as an argmax",
        ));
    };
    if !reduction.may_reorder(step.func.float_order()) {
        return Err(match reduction {
            Reduction::Updates(_) => keeps_float_order(),
            Reduction::Selection(_) => refuse(
                "it takes a NaN as the best so far, so its result depends on the order of its steps",
                "take a candidate only where a comparison holds, as in `if x > best`",
            ),
        });
    }
    let top = outermost_movable_loop(step, &site, &factor)?;
    let nest = ReductionNest::new(&top, &site)?;
    check_factor(&nest, &factor, &site)?;
    check_unaliased(&step.func, &scope, &site)?;
    let outside = top.analyzer(&step.func);
    nest.check_starts_every_point(&outside)?;
    check_results_exist(&nest, &outside)?;

    let is_first = |inner: &&Loop| {
        nest.reduces(inner)
            && (inner.var == factor.node().var || inner.range.extent.as_int() != Some(1))
    };
    // If it is the outermost loop of the reduction, each lane has a run of consecutive steps.
    let keeps_order = nest
        .steps()
        .find(is_first)
        .is_some_and(|first| first.var == factor.node().var);
    let partials = Partials::new(
        old,
        reduction,
        factor.node(),
        factor_axis,
        keeps_order,
        &outside,
    )?;
    if partials.records_positions() {
        // A position is counted in the domains of the axes.
        check_within_domain(&step.func, &site)?;
    }
    let combining = combining_block(&nest, factor.node(), &partials);
    let is_kept = |inner: &&Loop| !nest.reduces(inner) || inner.var == factor.node().var;
    let first_step = nest
        .loops
        .iter()
        .position(|inner| nest.reduces(inner) || inner.var == factor.node().var)
        .unwrap_or(0);
    let combined = around(
        nest.loops[first_step..].iter().copied().filter(is_kept),
        combining.into(),
    );
    step.replace(&*step.find_loop(&nest.loops[first_step].var)?, combined);
    // The site's ancestors are unchanged, even if the loop itself was removed.
    let top = step.block(old.id)?.at_depth(top.depth());

    // A partial result that has no terms must still start, so its guard may have to go inside the block.
    let attempts = [false, true].into_iter().filter_map(|guards_inside| {
        let partial = partial_block(&nest, factor.node(), &partials, guards_inside)?;
        Some(around(nest.loops.iter().copied(), partial.into()).duplicate())
    });
    let is_complete = |first: &Stmt| {
        let both = Accesses::under(&Stmt::seq([first.clone(), top.stmt.clone()]), &outside);
        partials
            .buffers()
            .all(|buffer| both.check_written_before_read(buffer, Part::All).is_ok())
    };
    let Some(first) = attempts.into_iter().find(is_complete) else {
        return Err(refuse(
            "its guards may leave a partial result without a first value",
            "split the loop by a factor that divides it",
        ));
    };
    let partial = Site {
        stmt: first.clone(),
        ancestors: Vec::new(),
    }
    .child_blocks()[0]
        .node()
        .id;
    let first_var = first.as_loop().map(|outermost| outermost.var.clone());
    step.replace(&top, Stmt::seq([first, top.stmt.clone()]));
    step.edit_block(scope.node().id, |scope| {
        scope.allocs.extend(partials.allocations())
    })?;
    first_var
        .iter()
        .try_for_each(|var| check_declarations_reach(&step.func, &*step.find_loop(var)?))?;
    step.check_marked_loops(&*step.block(partial)?)?;
    Ok(partial)
}

/// The partial results are combined even if there are no steps, when a block with no `init` touched nothing.
fn check_results_exist(nest: &ReductionNest, outside: &Analyzer) -> Result<()> {
    let points = nest.loops.iter().filter(|inner| !nest.reduces(inner));
    let mut known = outside.with_ranges(&Vec::from_iter(points.map(|it| it.counter())));
    known.assume_all(&nest.point_guards());
    let is_doubtful = |stmt: &Stmt| {
        let store = stmt.as_store().into_iter();
        let mut dims = store.flat_map(|it| it.indices.iter().zip(&it.buffer.shape));
        dims.any(|(index, extent)| {
            !unproved_bounds(&in_loops(index, nest.block), &Range::up_to(extent), &known).is_empty()
        })
    };
    let may_have_no_steps = nest.steps().any(|step| may_be_empty(&step.range, &known));
    match nest.block.init.is_none() && may_have_no_steps && nest.block.body.any(is_doubtful) {
        false => Ok(()),
        true => Err(refuse(
            "its reduction may be empty, and then its result need not be in bounds",
            "state how the sizes are related, in the signature or with `assert!`",
        )),
    }
}

fn only_block(factor: &LoopSite) -> Result<BlockSite> {
    match <[BlockSite; 1]>::try_from(factor.child_blocks()) {
        Ok([only]) => Ok(only),
        Err(blocks) => Err(refuse(
            format!("it holds {} blocks, not one", blocks.len()),
            "use `rfactor` before computing other blocks in the loop",
        )),
    }
}

/// The outermost loop of the block before which all of its partial results can be computed.
fn outermost_movable_loop(step: &Step, site: &BlockSite, factor: &LoopSite) -> Result<LoopSite> {
    let block = site.node();
    let check = |top: &LoopSite| {
        let accesses = Accesses::under(&top.stmt, &top.analyzer(&step.func));
        accesses.check_transparent(&Part::All)?;
        if block.init.is_some() {
            accesses.check_reduction(block.id)?
        } else {
            accesses.check_accumulation(block.id)?
        }
        let outputs = buffers_of(&accesses, block, true);
        let mut inputs = buffers_of(&accesses, block, false)
            .into_iter()
            .filter(|input| !outputs.contains(input));
        match inputs.find(|input| accesses.of_buffer(input).any(|access| access.is_write)) {
            Some(input) => Err(refuse(
                format!("`{}` is written inside the reduction's loops", input.name),
                "",
            )),
            None => Ok(()),
        }
    };
    let is_step = |top: &LoopSite| {
        top.is(factor)
            || block
                .reduce_axes()
                .any(|axis| axis.value.uses_var(&top.node().var))
    };
    for top in site.loops() {
        match check(&top) {
            Ok(()) => return Ok(top),
            Err(error) if is_step(&top) => {
                return Err(
                    error.with_help("use `rfactor` before other changes to the reduction's loops")
                );
            }
            Err(_) => {}
        }
    }
    Ok(factor.clone())
}

fn check_factor(nest: &ReductionNest, factor: &LoopSite, site: &BlockSite) -> Result<()> {
    let node = factor.node();
    let is_single = node.range.extent.as_int() == Some(1);
    if nest.is_spatial(node) || !(nest.reduces(node) || is_single) {
        return Err(refuse(
            "it does not feed reduction axes alone",
            "choose one of the reduction's own loops",
        ));
    }
    if node.kind != LoopKind::Serial {
        return Err(refuse(
            "it is not a serial loop",
            "use `rfactor` first, and mark the loop afterwards",
        ));
    }
    if let Some(mixed) = nest
        .loops
        .iter()
        .find(|inner| nest.is_spatial(inner) && nest.reduces(inner))
    {
        return Err(refuse(
            format!(
                "loop `{}` feeds both a spatial and a reduction axis",
                mixed.var
            ),
            "use `rfactor` before fusing those loops",
        ));
    }
    // Both blocks stay under such a loop, which is right only if each pass does the same whole reduction.
    let is_whole_pass = |inner: &Loop| {
        let mut outer = nest.loops.iter().take_while(|outer| !nest.reduces(outer));
        outer.any(|outer| outer.var == inner.var)
            && !nest.guards.iter().any(|guard| guard.uses_var(&inner.var))
    };
    let repeats = |inner: &&Loop| {
        !nest.reduces(inner) && inner.range.extent.as_int() != Some(1) && !is_whole_pass(inner)
    };
    if let Some(idle) = nest.steps().find(repeats) {
        return Err(refuse(
            format!(
                "loop `{}` is part of the reduction, but feeds none of its axes",
                idle.var
            ),
            "use `rfactor` before splitting a loop by more than its extent",
        ));
    }
    let is_fixed = |bound: &Expr| {
        !bound.reads_memory()
            && !site
                .loop_ranges()
                .iter()
                .any(|(var, _)| bound.uses_var(var))
    };
    if !is_fixed(&node.range.min) || !is_fixed(&node.range.extent) {
        return Err(refuse(
            "its bounds depend on another loop or on data",
            "split it, and choose the part with a fixed extent",
        ));
    }
    let steps = site
        .ancestors
        .iter()
        .skip(site.scope_depth())
        .skip_while(|stmt| !stmt.as_loop().is_some_and(|inner| nest.reduces(inner)));
    if steps
        .into_iter()
        .any(|stmt| !matches!(stmt.kind(), StmtKind::For(_) | StmtKind::If(_, _, None)))
    {
        return Err(refuse(
            "the reduction's loops hold other statements too",
            "use `rfactor` before computing other blocks in them",
        ));
    }
    Ok(())
}

/// The block that computes the partial results, still under the old loops.
///
/// An axis that the factored loop feeds gives way to one axis for each of the loops that feed it.
fn partial_block(
    nest: &ReductionNest,
    factor: &Loop,
    partials: &Partials,
    guards_inside: bool,
) -> Option<Block> {
    let axis_of = |inner: &Loop, kind| {
        Axis::new(
            inner.var.renamed(format!("v{}", inner.var)),
            kind,
            inner.range.clone(),
            inner.var.expr(),
        )
    };
    let mut axes = vec![axis_of(factor, AxisKind::Spatial)];
    let (mut to_axes, mut old_axes) = (Substitution::new(), Substitution::new());
    to_axes.set_var(&factor.var, &axes[0].var);
    for axis in &nest.block.axes {
        if !axis.value.uses_var(&factor.var) {
            axes.push(axis.clone());
            continue;
        }
        for var in axis.value.free_vars() {
            if let Some(inner) = nest
                .loops
                .iter()
                .find(|inner| inner.var == var && to_axes.get(&var).is_none())
            {
                axes.push(axis_of(inner, AxisKind::Reduce));
                to_axes.set_var(&var, &axes[axes.len() - 1].var);
            }
        }
        old_axes.set_var(&axis.var, to_axes.expr(&axis.value));
    }
    let (inside, outside): (Vec<Expr>, Vec<Expr>) = nest
        .guards
        .iter()
        .cloned()
        .partition(|guard| guards_inside && guard.uses_var(&factor.var));
    let guard = conjunction(to_axes.exprs(&inside));
    if guard
        .as_ref()
        .is_some_and(|guard| nest.steps().any(|step| guard.uses_var(&step.var)))
    {
        return None;
    }
    let lane = axes[0].var.clone();
    let (init, body) = match (axes.iter().any(|axis| axis.kind == AxisKind::Reduce), guard) {
        (true, None) => (Some(partials.start(&lane)), partials.step(&lane)),
        (true, Some(guard)) => (
            Some(partials.start(&lane)),
            Stmt::when(guard, partials.step(&lane)),
        ),
        (false, None) => (None, partials.only_step(&lane)),
        (false, Some(guard)) => (
            None,
            StmtKind::If(
                guard,
                partials.only_step(&lane),
                Some(partials.start(&lane)),
            )
            .into(),
        ),
    };
    let block = Block::new(format!("{}_rf", nest.block.name), old_axes.stmt(&body)).with(|block| {
        (block.axes, block.predicate, block.attrs) =
            (axes, conjunction(outside), nest.block.attrs.clone());
        block.init = init.map(|init| old_axes.stmt(&init));
    });
    // Traces name buffers by their positions, so the reads keep their order.
    let mut block = with_inferred_regions(block);
    let old_position = |read: &Region| {
        nest.block
            .reads
            .iter()
            .position(|old| old.buffer == read.buffer)
    };
    block.reads.sort_by_key(old_position);
    Some(block)
}

/// The old block, which now reduces the partial results over the factored loop.
fn combining_block(nest: &ReductionNest, factor: &Loop, partials: &Partials) -> Block {
    let lane = factor.var.renamed(format!("v{}", factor.var));
    let mut block = with_inferred_regions(nest.block.with(|block| {
        let axis = Axis::new(
            lane.clone(),
            AxisKind::Reduce,
            factor.range.clone(),
            factor.var.expr(),
        );
        block.axes = [axis]
            .into_iter()
            .chain(nest.spatial_axes().cloned())
            .collect();
        block.predicate = conjunction(nest.point_guards());
        (block.init, block.body) = partials.combine(&lane);
    }));
    block.reads.sort_by_key(|read| {
        partials
            .buffers()
            .position(|partial| *partial == read.buffer)
    });
    block
}
