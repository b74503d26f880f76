//! Moving the factors of a sum of integers by a constant, so that they fit the lanes of an instruction.
//!
//! ```text
//! s[[m, n]] = Σ (w[[n, k]] - 8) * x[[m, k]]   =>   offsets[m] = Σ -8 * x[[m, k]];
//!                                                  s[[m, n]] = offsets[m] + Σ w[[n, k]] * x[[m, k]]
//! ```
//!
//! Sound because integers wrap, so that products distribute over sums. Both blocks take every step of
//! the same range, the nest writes nothing that the new block reads, and that cannot fail.

use super::pack::load_at;
use super::prelude::*;
use super::tile_copy::whole_stage;
use crate::analysis::{Combiner, Update};
use crate::ext::*;

primitive! {
    /// Adds `by` to one factor of each product that a block sums, and starts the sum from minus what that adds.
    /// It returns the block that computes those starts, before the nest.
    ///
    /// `read` is as for [`pack`](Self::pack), and the factors that move are those which use its buffer.
    /// The sum must be of integers. This takes a zero point out of a dot product.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(w: &Buffer<u8, 40, 8>, x: &Buffer<i8, 8>, y: &mut Buffer<i32, 40>) {
    ///         y.compute(|n| (0..8).map(|k| (w[[n, k]] as i32 - 8) * x[k] as i32).sum());
    ///     }",
    /// )?);
    /// s.offset_factor("y", 1, 8)?;
    /// assert!(s.to_string().contains("+= (w[[v_n, v_k]] as i32) * (x[v_k] as i32)"));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn offset_factor(
        block: impl IntoBlock => input(Target),
        read: usize => attr(Plain),
        by: i64 => attr(Plain),
    ) -> BlockRef;
    static OFFSET_FACTOR = ("OffsetFactor", offset_factor).attempt("offset a factor of {}");
}

/// The factors of each product that `body` sums, if it does nothing else. Only integers may have several.
pub(crate) fn summed_products(body: &Stmt) -> Option<Vec<[Expr; 2]>> {
    let sum = Update::of(body.as_store()?).filter(|it| it.op == Combiner::Sum)?;
    let (mut terms, mut products) = (vec![&sum.term], Vec::new());
    while let Some(term) = terms.pop() {
        match term.kind() {
            ExprKind::Binary(BinaryOp::Add, a, b) if term.scalar().is_int() => terms.extend([b, a]),
            ExprKind::Binary(BinaryOp::Mul, a, b) => products.push([a.clone(), b.clone()]),
            _ => return None,
        }
    }
    Some(products)
}

fn offset_factor(step: &mut Step, block: BlockSite, read: usize, by: i64) -> Result<BlockId> {
    let node = block.node();
    let (_, moved) = load_at(node, read)?;
    let (start, update) = (node.init.as_ref(), node.body.as_store());
    let parts = (start.and_then(Stmt::as_store).zip(update))
        .filter(|(start, update)| {
            (&start.buffer, &start.indices) == (&update.buffer, &update.indices)
        })
        .filter(|(start, _)| start.mask.is_none() && start.value.lanes() == 1)
        .filter(|(start, _)| start.buffer.elem.is_int())
        .zip(summed_products(&node.body));
    let Some(((start, update), mut products)) = parts else {
        return Err(refuse(
            "it is not a sum of products of integers, with an `init`",
            "choose such a block, before `decompose_reduction`",
        ));
    };
    for factors in &mut products {
        factors.sort_by_key(|factor| !factor.uses_buffer(moved));
        ensure!(
            factors[0].uses_buffer(moved)
                && !factors[1].uses_buffer(moved)
                && !factors.iter().any(Expr::is_index),
            Schedule,
            "not every product has one factor of `{}`, and one of other data",
            moved.name
        );
    }
    let add = |terms: Vec<Expr>| terms.into_iter().reduce(|all, term| all + term);
    let number = |value: i128| Expr::from(Number::from_int(value, update.buffer.elem));
    let surplus =
        Vec::from_iter((products.iter()).map(|[_, other]| other * number(-i128::from(by))));
    let offset = |[factor, other]: &[Expr; 2]| match factor.kind() {
        ExprKind::Binary(BinaryOp::Sub, rest, zero) if *zero == number(by.into()) => rest * other,
        _ => (factor + number(by.into())) * other,
    };
    let terms = add(surplus).zip(add(products.iter().map(offset).collect()));
    let (surplus, term) = terms.ok_or_else(|| refuse("it sums nothing", "choose another block"))?;

    let (offsets, indices, summing) = sums_of(&step.func, &block, &surplus, &update.buffer)?;
    let (element, start) = (
        update.buffer.load(&update.indices),
        &start.value + offsets.load(indices),
    );
    let edited = with_inferred_regions(node.with(|block| {
        block.init = Some(update.buffer.store(&update.indices, start));
        block.body = update.buffer.store(&update.indices, element + term);
    }));
    let id = summing.id;
    step.replace(&block, edited.into());
    step.insert_before_nest(node.id, &surplus, whole_stage(summing))?;
    step.allocate_on_entry([offsets]);
    check_can_run_first(step, id)?;
    Ok(id)
}

/// A temporary for the sums of `term` over the reduction of `block`, where each is, and the block that fills it.
fn sums_of(
    func: &PrimFunc,
    block: &BlockSite,
    term: &Expr,
    like: &Buffer,
) -> Result<(Buffer, Vec<Expr>, Block)> {
    let (node, loops) = (block.node(), block.loop_ranges());
    check_within_domain(func, block)?;
    let takes_every_step = |axis: &Axis| {
        let is_own = |(var, range): &(Var, Range)| {
            let users = node.axes.iter().filter(|it| it.value.uses_var(var));
            axis.value.as_var() == Some(var) && *range == axis.domain && users.count() == 1
        };
        loops.iter().any(is_own)
    };
    let feeds_an_axis = |(var, _): &(Var, Range)| node.axes.iter().any(|it| it.value.uses_var(var));
    let is_plain =
        |stmt: &Stmt| stmt.as_loop().is_some() || matches!(stmt.kind(), StmtKind::Seq(_));
    let is_kept = |axis: &&Axis| axis.kind == AxisKind::Reduce || term.uses_var(&axis.var);
    let kept = Vec::from_iter(node.axes.iter().filter(is_kept));
    let is_known =
        |var: &Var| kept.iter().any(|it| it.var == *var) || is_of_sizes(&var.expr(), func);
    let has_fixed_domain = |axis: &&Axis| {
        matches!(axis.kind, AxisKind::Spatial | AxisKind::Reduce)
            && is_of_sizes(&axis.domain.min, func)
            && is_of_sizes(&axis.domain.extent, func)
    };
    let is_whole = node.predicate.is_none()
        && node.matches.is_empty()
        && node.allocs.is_empty()
        && block.ancestors.iter().skip(1).all(is_plain)
        && node.reduce_axes().all(takes_every_step)
        && loops.iter().all(feeds_an_axis)
        && kept.iter().all(has_fixed_domain)
        && term.free_vars().iter().all(is_known);
    if !is_whole {
        return Err(refuse(
            "its loops are not just its axes, or a factor uses more than those",
            "offset the factor before you change the loops",
        ));
    }
    let copy = |it: &&Axis| Axis::new(it.var.renamed(it.var.name()), it.kind, it.domain.clone(), 0);
    let own = Vec::from_iter(kept.iter().map(copy));
    let renaming = (kept.iter().zip(&own)).map(|(old, new)| (old.var.clone(), new.var.expr()));
    let term = Substitution::from_iter(renaming).expr(term);
    let place = |axes: Vec<&Axis>| {
        let spatial = axes.into_iter().filter(|it| it.kind == AxisKind::Spatial);
        Vec::from_iter(spatial.map(|it| crate::arith::minus(&it.var.expr(), &it.domain.min)))
    };
    let spatial = kept.iter().filter(|it| it.kind == AxisKind::Spatial);
    let shape = Vec::from_iter(
        spatial.map(|it| Analyzer::for_func(func).simplify_index(&it.domain.extent.max(0))),
    );
    let name = format!("{}_offset", like.name);
    let (sums, at) = (
        Buffer::scratch(&name, like.elem, shape),
        place(own.iter().collect()),
    );
    let mut summing = Block::new(name, sums.store(&at, sums.load(&at) + &term));
    (summing.init, summing.axes) = (Some(sums.store(&at, term.like(0))), own);
    Ok((sums, place(kept), summing))
}

/// The new block runs even where the old one had no instances, or had failed already.
fn check_can_run_first(step: &Step, block: BlockId) -> Result<()> {
    let site = step.block(block)?;
    check_declarations_reach(&step.func, &site)?;
    match can_fail(&step.func, &site) {
        false => Ok(()),
        true => Err(refuse(
            "the other factors are not known to be in bounds",
            "state how the sizes are related, in the signature or with `assert!`",
        )),
    }
}
