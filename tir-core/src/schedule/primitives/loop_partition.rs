//! Cutting a loop into consecutive pieces.
//!
//! The pieces cover the range in its order, so no dependence matters. Only an `init` needs care: it
//! must still run once.

use super::prelude::*;
use super::split::{check_factors, check_replaceable};
use crate::ext::*;

primitive! {
    /// Replaces a loop by several in a row, of these lengths, each with its own copy of the body.
    ///
    /// One length may be `None`, and takes what the others leave; without one, a last piece does.
    /// The lengths must add up to less than the extent. For loop `i` around block `y`, the copies are
    /// named `y_i0`, `y_i1`, …, each within a block `y_i0_partition`, and all within `y_i_common`.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         y.compute(|i| x[i] * 2.0);
    ///     }",
    /// )?);
    /// let [i] = s.get_loops("y")?;
    /// let [head, rest] = s.loop_partition(i, [4])?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         'y_i_common: {
    ///             'y_i0_partition: {
    ///                 reads();
    ///                 writes();
    ///                 for i0 in 0..min(4, N) {
    ///                     'y_i0: {
    ///                         let v_i = spatial(min(4, N), i0);
    ///                         reads(x[0..min(4, N)]);
    ///                         writes(y[0..min(4, N)]);
    ///                         y[v_i] = x[v_i] * 2.0;
    ///                     }
    ///                 }
    ///             }
    ///             'y_i1_partition: {
    ///                 reads();
    ///                 writes();
    ///                 for i1 in min(4, N)..N {
    ///                     'y_i1: {
    ///                         let v_i = spatial(min(4, N)..N, i1);
    ///                         reads(x[min(4, N)..N]);
    ///                         writes(y[min(4, N)..N]);
    ///                         y[v_i] = x[v_i] * 2.0;
    ///                     }
    ///                 }
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn loop_partition<R: Handles<LoopRef>>(
        r#loop: LoopRef => input(Target),
        factors: impl Factors => input(Factors),
    ) -> R;
    /// [`loop_partition`](Self::loop_partition), with an option that TVM records and that has no effect.
    pub fn loop_partition_with(.., preserve_unit_iters: bool = true => attr(Flag));
    static LOOP_PARTITION = ("LoopPartition", loop_partition).many().attempt("partition {}");
}

fn loop_partition(
    step: &mut Step,
    target: LoopSite,
    lengths: Vec<Option<i64>>,
    _: bool,
) -> Result<Vec<Var>> {
    let old = target.node();
    check_replaceable(old)?;
    let analyzer = target.analyzer(&step.func);
    let pieces = pieces(old, lengths, &analyzer)?;
    let limit = crate::limits::CODE_NODES;
    let fits = old.body.nodes().saturating_mul(pieces.len()) <= limit;
    ensure!(
        fits,
        Limit,
        "the result is past the limit of {limit} nodes in a function"
    );

    let first_block = target.child_blocks().into_iter().next();
    let name = format!(
        "{}_{}",
        first_block
            .as_ref()
            .map_or("loop", |block| &block.node().name),
        old.var
    );
    let (mut vars, mut partitions) = (Vec::new(), Vec::new());
    for (position, range) in pieces.into_iter().enumerate() {
        let var = old.var.renamed(format!("{}{position}", old.var));
        let body = Substitution::fresh()
            .set_var(&old.var, &var)
            .stmt(&old.body);
        let inside = analyzer.with_ranges(&[(var.clone(), range.clone())]);
        let body = narrowed(&body, &var, &range, (position > 0).then_some(&inside));
        // An empty piece would run the `init` again, after the earlier pieces have added to it.
        if let Some(reduction) = reductions_over(&body, &var).first()
            && position > 0
            && may_be_empty(&range, &analyzer)
        {
            return Err(empty_reduction(reduction, &old.var));
        }
        let piece = Stmt::serial(var.clone(), range, body);
        partitions.push(Block::new(format!("{name}{position}_partition"), piece).into());
        vars.push(var);
    }
    let common = Block::new(format!("{name}_common"), Stmt::seq(partitions));
    step.replace(&target, common.into());
    Ok(vars)
}

/// The range of each piece. A loop that turns out shorter than the lengths leaves some empty.
fn pieces(old: &Loop, mut lengths: Vec<Option<i64>>, analyzer: &Analyzer) -> Result<Vec<Range>> {
    let Range { min, extent } = &old.range;
    let total = check_factors(&lengths, &old.var.expr(), i64::checked_add, 0)?;
    if analyzer.can_prove_le(extent, &extent.like(total)) {
        return Err(refuse(
            format!(
                "the lengths add up to {total}, which leaves nothing of its {extent} iterations"
            ),
            "leave out the last length",
        ));
    }
    if !lengths.contains(&None) {
        lengths.push(None);
    }
    let mut start = extent.like(0);
    let mut ranges = Vec::new();
    for (position, length) in lengths.iter().enumerate() {
        let end = match length {
            _ if position + 1 == lengths.len() => extent.clone(),
            Some(length) => (&start + *length).min(extent),
            None => (extent - lengths[position + 1..].iter().flatten().sum::<i64>()).max(&start),
        };
        let end = analyzer.simplify_index(&end);
        let [from, length] =
            [plus(min, &start), &end - &start].map(|bound| analyzer.simplify_index(&bound));
        ranges.push(Range::new(from, length));
        start = end;
    }
    Ok(ranges)
}

/// Renames the blocks of a piece, and narrows each axis that is just the loop's variable.
///
/// In all but the first piece, `later` knows the loop's range: there a reduction that has begun
/// must not begin again.
fn narrowed(stmt: &Stmt, var: &Var, range: &Range, later: Option<&Analyzer>) -> Stmt {
    if let (Some(inner), Some(analyzer)) = (stmt.as_loop(), later) {
        let analyzer = analyzer.with_ranges(&[inner.counter()]);
        return stmt.map_children(|child| narrowed(child, var, range, Some(&analyzer)));
    }
    let stmt = stmt.map_children(|child| narrowed(child, var, range, later));
    let Some(mut block) = stmt.as_block().cloned() else {
        return stmt;
    };
    block.name = format!("{}_{var}", block.name);
    // Anything can be proved of another loop that is empty in this piece, though its `init` must run.
    let has_begun = |axis: &Axis| {
        axis.value.uses_var(var)
            && later.is_some_and(|known| known.can_prove_lt(&axis.domain.min, &axis.value))
    };
    if block.reduce_axes().any(has_begun) {
        block.init = None;
    }
    // An `init` runs at the start of the domain, so that must not move.
    let keeps_start = |axis: &Axis| {
        axis.kind != AxisKind::Reduce || block.init.is_none() || axis.domain.min == range.min
    };
    let own = block
        .axes
        .iter()
        .position(|axis| axis.value.as_var() == Some(var) && keeps_start(axis));
    if let Some(own) = own {
        block.axes[own].domain = range.clone();
        let widened = |regions: &[Region]| {
            regions
                .iter()
                .map(|region| over_domains(&block, region))
                .collect()
        };
        (block.reads, block.writes) = (widened(&block.reads), widened(&block.writes));
    }
    block.into()
}

/// The region that TVM declares after a partition: the domains of the axes in the first access that
/// is indexed by axes alone. Like the empty regions of the blocks around it, it is only a hint.
fn over_domains(block: &Block, region: &Region) -> Region {
    let domain_of = |index: &Expr| {
        let axis = block
            .axes
            .iter()
            .find(|axis| index.as_var() == Some(&axis.var))?;
        Some(axis.domain.clone())
    };
    let mut accesses = Vec::new();
    block.body.visit(|stmt| {
        accesses.extend(stmt.as_store().map(|store| (&store.buffer, &store.indices)))
    });
    block.body.visit_exprs(|expr| {
        accesses.extend(expr.as_load().map(|load| (&load.buffer, &load.indices)))
    });
    accesses.retain(|(buffer, _)| **buffer == region.buffer);
    let ranges = accesses
        .iter()
        .find_map(|(_, indices)| indices.iter().map(domain_of).collect());
    ranges.map_or_else(
        || region.clone(),
        |ranges| Region {
            ranges,
            ..region.clone()
        },
    )
}
