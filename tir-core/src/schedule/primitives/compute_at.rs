//! Moving a block under a loop of its consumers, or of its producers.
//!
//! Both directions rest on `span.rs`: a recomputable block gives the same values anywhere, if what it
//! reads is final there. What is left is to lose no instance. A producer must compute what its readers
//! need, all of which are under the loop. A consumer must still cover its whole domain.

use super::inline::{compute_inline, reverse_compute_inline};

use super::prelude::*;
use super::relocation::Move;
use crate::analysis::Part;
use crate::schedule::decode::Location;
use crate::schedule::span::stale_input;

primitive! {
    /// Moves a producer under a loop of its consumers, where it computes what one iteration needs.
    ///
    /// The block gets new loops, one for each axis that still varies. Where iterations need the same
    /// elements, each computes them. For a buffer in shared memory it computes what all the threads
    /// of a GPU block need.
    ///
    /// The block must be a pure map or a whole reduction, and the only writer of its buffers. Those
    /// must be temporaries that are read only under the loop. What the block reads must not change
    /// between its old place and its new one.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// let [i] = s.get_loops("y")?;
    /// let [outer, _] = s.split(i, [None, Some(8)])?;
    /// s.compute_at("t", outer)?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let mut t = alloc::<f32>([N]);
    ///         for i_0 in 0..(N + 7).div_floor(8) {
    ///             for ax0 in 0..8 {
    ///                 't: {
    ///                     let v_i = spatial(N, i_0 * 8 + ax0);
    ///                     guard(i_0 * 8 + ax0 < N);
    ///                     t[v_i] = x[v_i] * 2.0;
    ///                 }
    ///             }
    ///             for i_1 in 0..8 {
    ///                 'y: {
    ///                     let v_i = spatial(N, i_0 * 8 + i_1);
    ///                     guard(i_0 * 8 + i_1 < N);
    ///                     y[v_i] = t[v_i] + 1.0;
    ///                 }
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn compute_at(block: impl IntoBlock => input(Target), r#loop: LoopRef => input(Target));
    /// [`compute_at`](Self::compute_at), with TVM's options.
    ///
    /// With `preserve_unit_loops`, every axis gets a loop. `index` is the block's position in the
    /// loop's body: -1 is as late as possible, and -2 as early.
    pub fn compute_at_with(
        ..,
        preserve_unit_loops: bool = false => attr(Flag),
        index: i64 = -1_i64 => attr(Plain),
    );
    static COMPUTE_AT = ("ComputeAt", compute_at).attempt("compute {} at {}");
}

pub(super) fn compute_at(
    step: &mut Step,
    block: BlockSite,
    place: Location,
    unit_loops: bool,
    index: i64,
) -> Result<()> {
    let target = match place {
        Location::InPlace => return Ok(()),
        Location::Inlined => return compute_inline(step, block),
        Location::Loop(target) => target,
    };
    let moving = Move::new(step, block, target, unit_loops, index)?;
    let Move {
        block,
        target,
        span,
        accesses,
        ..
    } = &moving;
    let outputs = buffers_of(accesses, block.node(), true);
    for output in &outputs {
        check_read_only_under(&step.func, output, block, target)?;
        // A read that saw older contents would now see an element that the new loops compute.
        if !span.starts_afresh(&step.func, output) {
            (accesses.check_written_before_read(output, Part::All))
                .or_help("schedule the enclosing block or loop as a whole")?;
        }
    }
    if can_fail(&step.func, block) {
        // Instances that did not run before might stop the kernel.
        accesses
            .check_covers_domain(block.node().id)
            .or_help("move it before its other placements")?;
    }
    let needs = |access: &&Access| !access.is_write && outputs.contains(&access.buffer);
    let needed: Vec<&Access> = accesses.inside(&target.node().var).filter(needs).collect();

    for init in needed.iter().filter(|read| read.in_init) {
        let body = target.child(&target.node().body);
        init.blocks
            .iter()
            .try_for_each(|&reader| check_runs_with_init(&step.func, &body, reader))?;
    }
    // Its consumers need no check: it computes all that they read, just before they do.
    let tile = |func: &PrimFunc, exact| moving.producing(func, &needed, exact);
    moving.apply(step, tile, |step, accesses, moved| {
        stale_input(accesses, moved)
            .map_or(Ok(()), |_| span.check_values_final(step, accesses, moved))
    })
}

fn check_read_only_under(
    func: &PrimFunc,
    output: &Buffer,
    block: &BlockSite,
    target: &LoopSite,
) -> Result<()> {
    if allocation_of(func, output).is_none() {
        return Err(refuse(
            format!(
                "it writes `{}`, which is an output, and needed whole",
                output.name
            ),
            "use `cache_write` to compute it in a temporary first",
        ));
    }
    let users = other_users(func, block, output);
    let Some(outside) = users.iter().find(|user| !target.encloses(user)) else {
        return Ok(());
    };
    let user = outside
        .scope()
        .filter(|scope| scope.depth() > 0)
        .map_or(outside.clone(), Site::from);
    Err(refuse(
        format!(
            "{user} also uses `{}`, and is not under the loop",
            output.name
        ),
        "move that under the loop first, or choose a loop around every consumer",
    ))
}

primitive! {
    /// Moves a consumer under a loop of its producer, where it computes what that iteration makes possible.
    ///
    /// The block must be a pure map or a whole reduction that runs over all of its domain, and the
    /// only writer of its buffers. At its new place everything that it reads must be final, at least
    /// the last time that it computes each element.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// let [i] = s.get_loops("t")?;
    /// let [outer, _] = s.split(i, [None, Some(8)])?;
    /// s.reverse_compute_at("y", outer)?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let mut t = alloc::<f32>([N]);
    ///         for i_0 in 0..(N + 7).div_floor(8) {
    ///             for i_1 in 0..8 {
    ///                 't: {
    ///                     let v_i = spatial(N, i_0 * 8 + i_1);
    ///                     guard(i_0 * 8 + i_1 < N);
    ///                     t[v_i] = x[v_i] * 2.0;
    ///                 }
    ///             }
    ///             for ax0 in 0..8 {
    ///                 'y: {
    ///                     let v_i = spatial(N, i_0 * 8 + ax0);
    ///                     guard(i_0 * 8 + ax0 < N);
    ///                     y[v_i] = t[v_i] + 1.0;
    ///                 }
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn reverse_compute_at(block: impl IntoBlock => input(Target), r#loop: LoopRef => input(Target));
    /// [`reverse_compute_at`](Self::reverse_compute_at), with the options of
    /// [`compute_at_with`](Self::compute_at_with).
    pub fn reverse_compute_at_with(
        ..,
        preserve_unit_loops: bool = false => attr(Flag),
        index: i64 = -1_i64 => attr(Plain),
    );
    static REVERSE_COMPUTE_AT = ("ReverseComputeAt", reverse_compute_at).attempt("compute {} at {}");
}

fn reverse_compute_at(
    step: &mut Step,
    block: BlockSite,
    place: Location,
    unit_loops: bool,
    index: i64,
) -> Result<()> {
    let target = match place {
        Location::InPlace => return Ok(()),
        Location::Inlined => return reverse_compute_inline(step, block),
        Location::Loop(target) => target,
    };
    let moving = Move::new(step, block, target, unit_loops, index)?;
    let Move {
        block,
        target,
        span,
        accesses,
        ..
    } = &moving;
    span.check_may_run_whole(&step.func, accesses, block)?;
    let inputs = buffers_of(accesses, block.node(), false);
    let feeds = |access: &&Access| access.is_write && inputs.contains(&access.buffer);
    let mut produced: Vec<&Access> = accesses.inside(&target.node().var).filter(feeds).collect();
    // The input that is written last sets the pace. This is a guess, which the checks below judge.
    if let Some(&last) = produced.last() {
        produced.retain(|write| write.buffer == last.buffer);
    }
    let tile = |func: &PrimFunc, exact| moving.consuming(func, &produced, exact);
    moving.apply(step, tile, |step, accesses, moved| {
        span.check_values_final(step, accesses, moved)?;
        accesses.check_covers_domain(moved.id)?;
        // A pure map stays one wherever it runs.
        moved.init.as_ref().map_or(Ok(()), |_| {
            check_starts_if_empty(step, moved, block)?;
            accesses.check_recomputable(moved.id)
        })
    })
}

/// A reduction with no terms has no instances to cover, but its `init` must be reached all the same.
fn check_starts_if_empty(step: &Step, moved: &Block, old: &BlockSite) -> Result<()> {
    let site = step.block(moved.id)?;
    let knowing_outputs = |depth: usize| {
        let mut analyzer = site.at_depth(depth).analyzer(&step.func);
        for axis in moved
            .axes
            .iter()
            .filter(|axis| axis.kind != AxisKind::Reduce)
        {
            analyzer.assume(&axis.domain.extent.gt(0));
        }
        analyzer
    };
    let outside = knowing_outputs(site.scope_depth());
    if !(moved.reduce_axes()).any(|axis| may_be_empty(&axis.domain, &outside)) {
        return Ok(());
    }
    for (depth, stmt) in site.path().enumerate().skip(site.scope_depth()) {
        let was_around = |before: &Stmt| match (before.kind(), stmt.kind()) {
            (StmtKind::For(a), StmtKind::For(b)) => a.var == b.var,
            (StmtKind::If(a, ..), StmtKind::If(b, ..)) => a == b,
            _ => false,
        };
        let may_skip = match stmt.kind() {
            _ if old.ancestors.iter().any(was_around) => false,
            StmtKind::For(outer) => {
                let mut fed = (moved.axes.iter())
                    .filter(|axis| axis.value.uses_var(&outer.var))
                    .peekable();
                let only_reduces =
                    fed.peek().is_some() && fed.all(|axis| axis.kind == AxisKind::Reduce);
                !only_reduces && may_be_empty(&outer.range, &knowing_outputs(depth))
            }
            StmtKind::If(..) => true,
            _ => false,
        };
        ensure!(
            !may_skip,
            Schedule,
            "its reduction may be empty, and its `init` might then not be reached"
        );
    }
    Ok(())
}
