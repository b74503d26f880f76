//! Folding the block that follows a reduction into it.
//!
//! The epilogue's instances match the reduction's spatial points one to one, and both blocks cover
//! their domains, so each instance still runs once. It runs earlier, which is the question of
//! `span.rs`, asked before and after.

use super::inline::formula;
use super::prelude::*;
use crate::analysis::{Combiner, Update};
use crate::ext::*;
use crate::schedule::span::Span;
use crate::updated;

primitive! {
    /// Computes an elementwise consumer inside the reduction that produces its input, and removes the consumer.
    ///
    /// An epilogue that only adds to a sum, such as a bias, becomes the sum's first value, and the sum goes
    /// straight to the epilogue's buffer. Any other, such as a clamp, runs after the last step.
    ///
    /// The epilogue must be one store, and read one element of the reduction's result, indexed by its axes.
    /// Both blocks must visit the whole of the same domain, and the epilogue's other inputs must be ready
    /// when the reduction runs.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let signature = "pub fn f<M, N>(a: &Buffer<f32, M, N>, bias: &Buffer<f32, M>, y: &mut Buffer<f32, M>)";
    /// let mut s = Schedule::new(parse(&format!(
    ///     "{signature} {{
    ///         let t = compute([M], |i| (0..N).map(|k| a[[i, k]]).sum());
    ///         y.compute(|i| t[i] + bias[i]);
    ///     }}"
    /// ))?);
    /// s.fuse_reduction_epilogue("t", "y")?;
    ///
    /// let after = parse(&format!(
    ///     "{signature} {{
    ///         let mut t = alloc::<f32>([M]);
    ///         for (i, k) in grid(M, N) {{
    ///             't: {{
    ///                 let (vi, vk) = (spatial(M, i), reduce(N, k));
    ///                 init(|| y[vi] = bias[vi]);
    ///                 y[vi] += a[[vi, vk]];
    ///             }}
    ///         }}
    ///     }}"
    /// ))?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn fuse_reduction_epilogue(reduction_block: impl IntoBlock => input(Target), epilogue_block: impl IntoBlock => input(Target));
    static FUSE_REDUCTION_EPILOGUE = ("FuseReductionEpilogue", fuse_reduction_epilogue).attempt("fuse an epilogue into {}");
}

const INSTEAD: &str = "use `reverse_compute_at`";

fn fuse_reduction_epilogue(
    step: &mut Step,
    reduction: BlockSite,
    epilogue: BlockSite,
) -> Result<()> {
    let (scope, old) = (reduction.enclosing()?, reduction.node());
    let store = formula(epilogue.node())
        .map_err(|error| error.context(format_args!("the epilogue is {}", *epilogue)))?;
    if !epilogue.enclosing()?.is(&scope) {
        return Err(refuse(
            "the two blocks are not directly inside the same block",
            INSTEAD,
        ));
    }
    let span = Span::around(&epilogue, &[&reduction])?;
    for block in [&reduction, &epilogue] {
        check_unaliased(&step.func, &scope, block)?;
    }
    let accesses = span.accesses(step);
    accesses.check_reduction(old.id).or_help(INSTEAD)?;
    for block in [old, epilogue.node()] {
        let checks = accesses
            .check_recomputable(block.id)
            .and_then(|()| accesses.check_covers_domain(block.id));
        checks
            .and_then(|()| span.check_values_final(step, &accesses, block))
            .or_help(INSTEAD)?;
    }

    let (result, mut at_point) = shared_element(old, epilogue.node(), &store)?;
    let store = updated!(Store {
        indices: at_point.exprs(&store.indices),
        value: at_point.expr(&store.value),
        ..store
    });
    let is_scratch = allocation_of(&step.func, &result.buffer).is_some()
        && other_users(&step.func, &reduction, &result.buffer)
            .iter()
            .all(|user| epilogue.encloses(user));
    let may_reorder = Combiner::Sum.may_reorder(result.buffer.elem, step.func.float_order());
    // This form never stores the plain sum, and adds the epilogue's term first instead of last.
    let fused = as_first_value(old, &result, &store).filter(|_| is_scratch && may_reorder);
    let is_last_step = fused.is_none();
    let fused =
        with_inferred_regions(fused.unwrap_or_else(|| after_last_step(old, &store, &step.func)));
    step.replace(&reduction, fused.into());
    step.remove(&*step.block(epilogue.node().id)?);

    let fused = step.block(old.id)?;
    check_declarations_reach(&step.func, &fused)?;
    let accesses = span.accesses(step);
    span.check_values_final(step, &accesses, fused.node())
        .or_help(INSTEAD)?;
    if is_last_step {
        check_last_step_is_last(&accesses, old.id, &result.buffer)?;
    }
    step.check_marked_loops(&fused)
}

/// The element of the reduction that the epilogue reads, and the epilogue's axes in terms of the reduction's.
fn shared_element(
    reduction: &Block,
    epilogue: &Block,
    store: &Store,
) -> Result<(Load, Substitution)> {
    let mut stores = Vec::new();
    reduction.body.visit(|stmt| stores.extend(stmt.as_store()));
    let mut reads: Vec<(&Load, &Store)> = Vec::new();
    for expr in store.indices.iter().chain([&store.value]) {
        expr.visit(|node| {
            reads.extend(node.as_load().and_then(|load| {
                Some((
                    load,
                    *stores.iter().find(|store| store.buffer == load.buffer)?,
                ))
            }))
        });
    }
    let matched = || {
        let &(read, written) = reads.first()?;
        let axis = |block: &'_ Block, index: &Expr| {
            block
                .axes
                .iter()
                .find(|axis| index.as_var() == Some(&axis.var))
                .cloned()
        };
        let (mut at_point, mut count) = (Substitution::fresh(), 0);
        for (ours, theirs) in read
            .indices
            .iter()
            .zip(&written.indices)
            .filter(|(ours, theirs)| ours != theirs)
        {
            let (ours, theirs) = (axis(epilogue, ours)?, axis(reduction, theirs)?);
            if ours.domain != theirs.domain
                || theirs.kind == AxisKind::Reduce
                || at_point.get(&ours.var).is_some()
            {
                return None;
            }
            at_point.set_var(&ours.var, &theirs.var);
            count += 1;
        }
        let is_one_element = reads.iter().all(|(other, to)| {
            other.indices == read.indices && to.indices == written.indices && other.mask.is_none()
        });
        let is_bijective = count == epilogue.axes.len()
            && count + reduction.reduce_axes().count() == reduction.axes.len();
        let result = updated!(Load {
            indices: written.indices.clone(),
            ..read.clone()
        });
        (is_one_element && is_bijective && reduction.matches.is_empty())
            .then_some((result, at_point))
    };
    matched().ok_or_else(|| refuse("the epilogue does not read one element of the result for each of the reduction's points", INSTEAD))
}

/// The reduction summing into the epilogue's element, if the epilogue only adds to the sum.
fn as_first_value(reduction: &Block, result: &Load, epilogue: &Store) -> Option<Block> {
    let (start, sum) = (
        reduction.init.as_ref()?.as_store()?,
        reduction.body.as_store()?,
    );
    let as_update = updated!(Store {
        buffer: result.buffer.clone(),
        indices: result.indices.clone(),
        ..epilogue.clone()
    });
    let (addition, update) = (Update::of(&as_update)?, Update::of(sum)?);
    let are_sums = addition.op == Combiner::Sum
        && update.op == Combiner::Sum
        && !epilogue.indices.iter().any(Expr::reads_memory);
    if !are_sums || (&start.buffer, &start.indices) != (&sum.buffer, &sum.indices) {
        return None;
    }
    let is_zero = start
        .value
        .as_number()
        .is_some_and(|number| number.to_float() == 0.0);
    let first = if is_zero {
        addition.term
    } else {
        &start.value + addition.term
    };
    let total = epilogue.buffer.load(&epilogue.indices);
    let next = sum
        .value
        .replace(&mut |node| (node.as_load() == Some(result)).then(|| total.clone()));
    Some(reduction.with(|block| {
        block.init = Some(epilogue.buffer.store(&epilogue.indices, first));
        block.body = epilogue.buffer.store(&epilogue.indices, next);
    }))
}

/// The reduction, followed by the epilogue at its last step, or at its start if it has no steps.
fn after_last_step(reduction: &Block, epilogue: &Store, func: &PrimFunc) -> Block {
    let known = Analyzer::for_func(func);
    let is_last = reduction.reduce_axes().map(|axis| {
        axis.var
            .expr()
            .equals(known.simplify_index(&(axis.domain.end() - 1)))
    });
    let empty = reduction
        .reduce_axes()
        .filter(|axis| may_be_empty(&axis.domain, &known))
        .map(|axis| axis.domain.extent.le(0));
    let when = |condition: Expr| Stmt::when(condition, Stmt::from(epilogue.clone()).duplicate());
    let if_empty = empty.reduce(|a, b| a.or(b)).map(when);
    reduction.with(|block| {
        block.init = Some(Stmt::seq(block.init.take().into_iter().chain(if_empty)));
        block.body = Stmt::seq([block.body.clone(), when(Expr::all(is_last))]);
    })
}

/// Checks that no update of an element follows the step at which the epilogue reads it.
fn check_last_step_is_last(accesses: &Accesses, block: BlockId, result: &Buffer) -> Result<()> {
    let steps = || {
        accesses
            .inside(block)
            .filter(|access| access.buffer == *result && !access.in_init)
    };
    let is_overtaken = steps().next_back().is_some_and(|read| {
        steps().any(|update| update.is_write && accesses.may_precede(read, update, 0))
    });
    if is_overtaken {
        return Err(refuse(
            "the loops do not end with the last step of the reduction",
            INSTEAD,
        ));
    }
    Ok(())
}
