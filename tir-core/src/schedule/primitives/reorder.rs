//! Changing the order of loops, and of a block's axes.
//!
//! The same iterations run, since no bound depends on a loop that would be inside it.
//! `check_iterations_commute` proves that their new order gives the same result.

use super::prelude::*;
use crate::ext::*;

primitive! {
    /// Puts loops in the given order, outermost first. Loops between them stay where they are.
    ///
    /// They must lie in one chain of directly nested loops. It is refused if a loop's bounds depend
    /// on one that would be inside it, or if two iterations that touch the same element would swap,
    /// unless both are steps of an associative reduction.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(a: &Buffer<f32, N, N>, b: &Buffer<f32, N, N>, c: &mut Buffer<f32, N, N>) {
    ///         c.compute(|i, j| (0..N).map(|k| a[[i, k]] * b[[k, j]]).sum());
    ///     }",
    /// )?);
    /// let [i, j, k] = s.get_loops("c")?;
    /// s.reorder([k, j])?;
    ///
    /// let after = parse(
    ///     "fn f<N>(a: &Buffer<f32, N, N>, b: &Buffer<f32, N, N>, c: &mut Buffer<f32, N, N>) {
    ///         for (i, k, j) in grid(N, N, N) {
    ///             'c: {
    ///                 let (v_i, v_j, v_k) = (spatial(N, i), spatial(N, j), reduce(N, k));
    ///                 init(|| c[[v_i, v_j]] = 0.0);
    ///                 c[[v_i, v_j]] += a[[v_i, v_k]] * b[[v_k, v_j]];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn reorder(loops: impl List<LoopRef> => input(Loops));
    static REORDER = ("Reorder", reorder);
}

fn reorder(step: &mut Step, order: Vec<LoopSite>) -> Result<()> {
    let Some(top) = order.iter().min_by_key(|site| site.depth()) else {
        return Ok(());
    };
    let old = chain(top, &order)?;
    let mut chosen = order.iter().map(LoopSite::node);
    let is_chosen = |old: &Loop| order.iter().any(|site| site.node().var == old.var);
    let new: Vec<&Loop> = (old.iter())
        .filter_map(|&old| {
            if is_chosen(old) {
                chosen.next()
            } else {
                Some(old)
            }
        })
        .collect();
    let vars = |loops: &[&Loop]| loops.iter().map(|l| l.var.clone()).collect::<Vec<_>>();
    if vars(&old) == vars(&new) {
        return Ok(());
    }
    check_bounds_independent(&new)?;
    let body = &old[old.len() - 1].body;
    ensure!(
        !holds_return(body),
        Schedule,
        "a `return` ends the loops early"
    );
    (step
        .accesses()
        .check_iterations_commute(&vars(&old), &vars(&new)))
    .or_help("keep the loops that carry this dependence in their order")?;

    let nest = new
        .iter()
        .rev()
        .fold(body.clone(), |body, outer| outer.with_body(body).into());
    step.replace(top, nest);
    // A marked loop that moves outwards may now carry a dependence that an outer loop did.
    step.check_marked_loops(&*step.find_loop(&new[0].var)?)
}

/// The directly nested loops from `top` down to the innermost of `order`.
fn chain<'a>(top: &'a LoopSite, order: &[LoopSite]) -> Result<Vec<&'a Loop>> {
    let mut chain: Vec<&Loop> = top.stmt.nested_loops().collect();
    let mut positions = Vec::new();
    for site in order {
        let position = chain.iter().position(|link| link.var == site.node().var);
        let position = position.ok_or_else(|| {
            refuse(
                format!("{} is not in one chain of directly nested loops with {}", **site, **top),
                "reorder before `compute_at` or `decompose_reduction` puts other statements between them",
            )
        })?;
        if positions.contains(&position) {
            return Err(refuse(
                format!("{} is listed twice", **site),
                "list each loop once",
            ));
        }
        positions.push(position);
    }
    chain.truncate(positions.into_iter().max().unwrap_or(0) + 1);
    Ok(chain)
}

fn check_bounds_independent(new: &[&Loop]) -> Result<()> {
    for (position, outer) in new.iter().enumerate() {
        for bound in [&outer.range.min, &outer.range.extent] {
            let cause = match new[position..]
                .iter()
                .find(|inner| bound.uses_var(&inner.var))
            {
                Some(inner) => format!("`{}`, which would be inside it", inner.var),
                None if !is_movable(bound) => "data".to_owned(),
                None => continue,
            };
            return Err(refuse(
                format!("the bounds of loop `{}` depend on {cause}", outer.var),
                "give the loop fixed bounds, and guard its body",
            ));
        }
    }
    Ok(())
}

primitive! {
    /// Lists the axes of a block in another order: the new axis `n` is the old `new_order[n]`.
    ///
    /// `new_order` must hold each position once. The loops stay as they are, but those that
    /// [`compute_at`](Self::compute_at) makes later follow the new order.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// s.reorder_block_iter_var("y", [1, 0])?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         for (i, j) in grid(12, 4) {
    ///             'y: {
    ///                 let (v_j, v_i) = (spatial(4, j), spatial(12, i));
    ///                 y[[v_i, v_j]] = x[[v_j, v_i]];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn reorder_block_iter_var(
        block: impl IntoBlock => input(Target),
        new_order: impl List<usize> => input(Plain),
    );
    static REORDER_BLOCK_ITER_VAR = ("ReorderBlockIterVar", reorder_axes).attempt("reorder the axes of {}");
}

fn reorder_axes(step: &mut Step, block: BlockSite, order: Vec<usize>) -> Result<()> {
    let axes = &block.node().axes;
    if order.len() != axes.len() || !(0..axes.len()).all(|position| order.contains(&position)) {
        return Err(refuse(
            format!("{order:?} is not an order of its {} axes", axes.len()),
            "list each position once, counting from 0",
        ));
    }
    let depends = |axis: &Axis, other: &Axis| {
        axis.domain.min.uses_var(&other.var) || axis.domain.extent.uses_var(&other.var)
    };
    let dependent = axes
        .iter()
        .any(|axis| axes.iter().any(|other| depends(axis, other)));
    ensure!(
        !dependent,
        Schedule,
        "the domain of one axis depends on another"
    );
    let reordered = order
        .iter()
        .map(|&position| axes[position].clone())
        .collect();
    step.edit_block(block.node().id, |block| block.axes = reordered)
}
