//! Fusing a nest of loops into one.
//!
//! The iterations keep their order, so no dependence matters. The checks are that the nest is a
//! rectangle, whose points a quotient and a remainder can number, and that an empty reduction still
//! starts.

use super::prelude::*;
use super::split::check_replaceable;
use crate::ext::*;

primitive! {
    /// Replaces directly nested loops, outermost first, by one serial loop with the same order.
    ///
    /// Each must be all that the one before it holds, with bounds that do not depend on the others,
    /// and with no annotation or thread binding. A loop of a reduction that may be empty fuses only
    /// with other loops of that reduction, inside it.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// let [i, j] = s.get_loops("y")?;
    /// let both = s.fuse([i, j])?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         for i_j_fused in 0..48 {
    ///             'y: {
    ///                 let v_i = spatial(12, i_j_fused.div_floor(4));
    ///                 let v_j = spatial(4, i_j_fused.mod_floor(4));
    ///                 y[[v_i, v_j]] = x[[v_j, v_i]];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn fuse(loops: impl List<LoopRef> => input(Loops)) -> LoopRef;
    /// [`fuse`](Self::fuse). Without `preserve_unit_iters`, loops of one iteration drop out of the
    /// axes' values.
    pub fn fuse_with(.., preserve_unit_iters: bool = true => attr(Flag));
    static FUSE = ("Fuse", fuse);
}

fn fuse(step: &mut Step, sites: Vec<LoopSite>, preserve_unit_iters: bool) -> Result<Var> {
    let [outermost, ..] = &sites[..] else {
        return Err(refuse(
            "there are no loops",
            "pass the loops, outermost first",
        ));
    };
    let loops: Vec<&Loop> = sites.iter().map(LoopSite::node).collect();
    let analyzer = outermost.analyzer(&step.func);
    check_rectangular_nest(&sites)?;
    check_inits_survive(&loops, &analyzer)?;

    // Two empty loops must not make a product that is positive.
    let extents = loops.iter().map(|old| match &old.range.extent {
        extent if analyzer.can_prove_le(&extent.like(0), extent) => extent.clone(),
        extent => extent.max(0),
    });
    let mut extents: Vec<Expr> = extents.collect();
    let constants = extents.iter().filter_map(Expr::as_int);
    let least = constants.fold(1_i64, i64::saturating_mul);
    let limit = crate::limits::SIZE;
    ensure!(
        least <= limit,
        Limit,
        "the fused loop is past the limit of {limit} iterations"
    );
    let widest = loops.iter().map(|old| old.var.dtype().scalar).max();
    let scalar = widest
        .filter(|_| least <= i32::MAX.into())
        .unwrap_or(Scalar::I64);
    extents
        .iter_mut()
        .for_each(|extent| *extent = extent.cast(scalar));

    let names: Vec<&str> = loops.iter().map(|old| old.var.name()).collect();
    let fused = Var::new(format!("{}_fused", names.join("_")), scalar, VarKind::Index)
        .at_line(loops[0].var.line());
    let (mut values, mut stride) = (Substitution::new(), fused.expr().like(1));
    for (position, (old, extent)) in loops.iter().zip(&extents).enumerate().rev() {
        let period = product(&extents[position..], &analyzer);
        let mut offset = fused.expr();
        if position > 0 {
            offset = offset.mod_floor(&period);
        }
        if stride.as_int() != Some(1) {
            offset = offset.div_floor(&stride);
        }
        if extent.as_int() == Some(1) {
            offset = offset.like(0);
        }
        values.set_var(
            &old.var,
            plus(&old.range.min, &offset).cast(old.var.dtype().scalar),
        );
        stride = period;
    }
    let body = values.stmt(&loops[loops.len() - 1].body);
    let new = Stmt::serial(fused.clone(), Range::up_to(stride), body);
    step.replace(
        outermost,
        simplify_bindings(&new, outermost, &step.func, preserve_unit_iters),
    );
    Ok(fused)
}

/// The product of `extents`. Sizes stay in the order of their loops.
fn product(extents: &[Expr], analyzer: &Analyzer) -> Expr {
    let (constants, sizes): (Vec<&Expr>, Vec<&Expr>) =
        extents.iter().partition(|extent| extent.as_int().is_some());
    let multiply = |factors: &[&Expr]| {
        factors
            .iter()
            .fold(extents[0].like(1), |all, next| times(&all, next))
    };
    let product = times(
        &multiply(&sizes),
        &analyzer.simplify_index(&multiply(&constants)),
    );
    if sizes.len() > 1 {
        product
    } else {
        analyzer.simplify_index(&product)
    }
}

fn check_rectangular_nest(sites: &[LoopSite]) -> Result<()> {
    for (position, site) in sites.iter().enumerate() {
        let Loop { var, range, .. } = site.node();
        check_replaceable(site.node())?;
        let outer = &sites[..position];
        if let Some(parent) = outer
            .last()
            .filter(|parent| !parent.node().body.same(&site.stmt))
        {
            return Err(refuse(
                format!("loop `{var}` is not all that {} holds", **parent),
                "pass directly nested loops, outermost first; `reorder` can bring them together",
            ));
        }
        let varies = |bound: &Expr| outer.iter().any(|outer| bound.uses_var(&outer.node().var));
        if varies(&range.min) || varies(&range.extent) {
            return Err(refuse(
                format!("the bounds of loop `{var}` depend on an outer one"),
                "fuse only loops whose bounds are independent",
            ));
        }
        if !range.extent.is_index() || position > 0 && !is_movable(&range.extent) {
            return Err(refuse(
                format!("the extent of loop `{var}` is computed from data"),
                "take the extent from a size",
            ));
        }
    }
    Ok(())
}

/// Once a spatial loop is fused with an empty reduction loop, it cannot be run for `init` alone. Nor
/// can the axes be found by dividing by an extent of zero.
fn check_inits_survive(loops: &[&Loop], analyzer: &Analyzer) -> Result<()> {
    let body = &loops[loops.len() - 1].body;
    for old in loops
        .iter()
        .filter(|old| may_be_empty(&old.range, analyzer))
    {
        for reduction in reductions_over(body, &old.var) {
            let is_reduced = |other: &&Loop| {
                other.range.extent.as_int() == Some(1)
                    || reductions_over(body, &other.var)
                        .iter()
                        .any(|block| block.id == reduction.id)
            };
            if old.var != loops[0].var || !loops.iter().all(is_reduced) {
                return Err(empty_reduction(reduction, &old.var));
            }
        }
    }
    Ok(())
}
