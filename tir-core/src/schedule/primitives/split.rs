//! Splitting a loop into a nest, and adding a loop of one iteration.
//!
//! The iterations keep their order, and a guard skips the added ones, so no dependence matters.

use super::prelude::*;
use crate::ext::*;
use crate::limits;

primitive! {
    /// Replaces a loop by a nest of serial loops with these extents, outermost first.
    ///
    /// One factor may be `None`, and is then the least that covers the loop. If the product may
    /// exceed the extent, a guard skips the rest; lowering keeps it out of the full tiles.
    ///
    /// The loop must have no annotation or thread binding, and its bounds must not read memory.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         y.compute(|i| x[i] * 2.0);
    ///     }",
    /// )?);
    /// let [i] = s.get_loops("y")?;
    /// let [outer, inner] = s.split(i, [None, Some(16)])?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         for (i_0, i_1) in grid((N + 15).div_floor(16), 16) {
    ///             'y: {
    ///                 let v_i = spatial(N, i_0 * 16 + i_1);
    ///                 guard(i_0 * 16 + i_1 < N);
    ///                 y[v_i] = x[v_i] * 2.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn split<F: Factors>(r#loop: LoopRef => input(Target), factors: F => input(Factors)) -> F::Loops;
    /// [`split`](Self::split), with TVM's options.
    ///
    /// Without `preserve_unit_iters`, loops of one iteration drop out of the axes' values. A guard
    /// that is needed stays whatever `disable_predication` says, since the result would change.
    pub fn split_with(
        ..,
        preserve_unit_iters: bool = true => attr(Flag),
        disable_predication: bool = false => attr(Flag),
    );
    static SPLIT = ("Split", split).many();
}

fn split(
    step: &mut Step,
    target: LoopSite,
    factors: Vec<Option<i64>>,
    preserve_unit_iters: bool,
    _disable_predication: bool,
) -> Result<Vec<Var>> {
    check_replaceable(target.node())?;
    let Loop {
        var, range, body, ..
    } = target.node();
    let analyzer = target.analyzer(&step.func);
    let extents = extents(target.node(), &factors, &analyzer)?;
    let numbered = extents.iter().enumerate();
    let loops: Vec<_> = numbered
        .map(|(position, extent)| {
            (
                var.renamed(format!("{var}_{position}")),
                Range::up_to(extent),
            )
        })
        .collect();
    let zero = var.expr().like(0);
    let offset = loops.iter().fold(zero, |outer, (var, range)| {
        plus(&times(&outer, &range.extent), &var.expr())
    });

    let mut body = body.substitute(var, plus(&range.min, &offset));
    let guard = offset.lt(&range.extent);
    if !divides_exactly(&range.extent, &extents) && !analyzer.with_ranges(&loops).can_prove(&guard)
    {
        body = guarded(&body, &guard);
    }
    let new = simplify_bindings(
        &nest(&loops, body),
        &target,
        &step.func,
        preserve_unit_iters,
    );
    step.replace(&target, new);
    Ok(loops.into_iter().map(|(var, _)| var).collect())
}

fn divides_exactly(extent: &Expr, extents: &[Expr]) -> bool {
    let product = extents
        .iter()
        .try_fold(1_i64, |product, next| product.checked_mul(next.as_int()?));
    product.is_some() && product == extent.as_int()
}

/// The factors, with the missing one filled in.
fn extents(old: &Loop, factors: &[Option<i64>], analyzer: &Analyzer) -> Result<Vec<Expr>> {
    let (index, extent) = (old.var.expr(), &old.range.extent);
    let product = check_factors(
        factors,
        &index,
        |product, factor| product.checked_mul(factor),
        1,
    )?;
    if !factors.contains(&None) {
        if !analyzer.can_prove_le(extent, &index.like(product)) {
            return Err(refuse(
                format!("the factors cover {product} iterations, and it has {extent}"),
                "make one factor `None`, to have it inferred",
            ));
        }
        // With constant factors the new loops are never empty, and the guard would skip the `init`.
        if let Some(reduction) = reductions_over(&old.body, &old.var).first()
            && may_be_empty(&old.range, analyzer)
        {
            return Err(empty_reduction(reduction, &old.var));
        }
    }
    let inferred = || match extent.is_index() {
        true => analyzer.simplify_index(&(extent + (product - 1)).div_floor(product)),
        // Arithmetic on data wraps, and this form cannot.
        false => (extent.max(0) - 1).div_floor(product) + 1,
    };
    Ok(factors
        .iter()
        .map(|factor| factor.map_or_else(inferred, |f| index.like(f)))
        .collect())
}

/// Checks a list of factors for a loop over `index`, and combines the known ones.
pub(super) fn check_factors(
    factors: &[Option<i64>],
    index: &Expr,
    combine: fn(i64, i64) -> Option<i64>,
    identity: i64,
) -> Result<i64> {
    let limit = limits::NESTING;
    ensure!(
        factors.len() <= limit,
        Limit,
        "it is past the limit of {limit} factors"
    );
    if factors.is_empty() || factors.iter().filter(|factor| factor.is_none()).count() > 1 {
        return Err(refuse(
            "there must be a factor, and at most one can be inferred",
            "write factors such as `[None, Some(16)]`",
        ));
    }
    let known = || factors.iter().flatten().copied();
    if let Some(factor) = known().find(|&factor| factor <= 0) {
        return Err(refuse(
            format!("the factor {factor} is not positive"),
            "write `None` to have it inferred",
        ));
    }
    let largest = if index.scalar() == Scalar::I32 {
        i32::MAX.into()
    } else {
        limits::SIZE
    };
    let total = known()
        .try_fold(identity, combine)
        .filter(|&total| total <= largest);
    total.ok_or_else(|| {
        crate::error!(
            Limit,
            "together the factors are past the limit of {largest}"
        )
    })
}

/// Checks that nothing is lost when other loops take the place of this one.
pub(super) fn check_replaceable(old: &Loop) -> Result<()> {
    if !old.attrs.is_empty() || matches!(old.kind, LoopKind::Bound(_)) {
        return Err(refuse(
            format!("loop `{}` has an annotation or a thread binding", old.var),
            "annotate and bind loops once they have their final shape",
        ));
    }
    if old.range.min.reads_memory() || old.range.extent.reads_memory() {
        return Err(refuse(
            format!("the bounds of loop `{}` read memory", old.var),
            "bind them with `let` before the loop",
        ));
    }
    Ok(())
}

primitive! {
    /// Puts a loop of one iteration around a loop or a block, other than the root.
    ///
    /// It gives a block with no loops something to bind to a thread.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         y.compute(|i| x[i] * 2.0);
    ///     }",
    /// )?);
    /// let unit = s.add_unit_loop("y")?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         for (i, u) in grid(N, 1) {
    ///             'y: {
    ///                 let v_i = spatial(N, i);
    ///                 y[v_i] = x[v_i] * 2.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn add_unit_loop(block_or_loop: impl IntoNode => input(Target)) -> LoopRef;
    static ADD_UNIT_LOOP = ("AddUnitLoop", add_unit_loop).attempt("add a loop around {}");
}

fn add_unit_loop(step: &mut Step, target: Site) -> Result<Var> {
    if let Some(block) = target.clone().into_block() {
        block.enclosing()?;
    }
    let any_loop = Site::root(&step.func)
        .outermost(|stmt| stmt.as_loop().is_some())
        .pop();
    let any_index = any_loop.and_then(|site| Some(site.stmt.as_loop()?.var.expr()));
    let var = index_var("u", &any_index.unwrap_or_else(|| 0.into()));
    let once = Range::up_to(var.expr().like(1));
    step.replace(
        &target,
        Stmt::serial(var.clone(), once, target.stmt.clone()),
    );
    Ok(var)
}
