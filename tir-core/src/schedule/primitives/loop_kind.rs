//! Choosing how a loop runs.
//!
//! A kind changes no statement. It allows iterations to run in any order or at once, so the proof is
//! that they do not race: `check_kind`. Later primitives keep that true with
//! `Step::check_marked_loops`.

use super::prelude::*;
use crate::ext::*;

primitive! {
    /// Runs the iterations of a loop on several threads.
    ///
    /// No iteration may touch an element that another writes. A temporary that each iteration
    /// writes before it reads is private to it, and does not count.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(a: &Buffer<f32, N, N>, b: &Buffer<f32, N, N>, c: &mut Buffer<f32, N, N>) {
    ///         c.compute(|i, j| (0..N).map(|k| a[[i, k]] * b[[k, j]]).sum());
    ///     }",
    /// )?);
    /// let [i, j, k] = s.get_loops("c")?;
    /// assert!(s.parallel(k).is_err());
    /// s.parallel(i)?;
    ///
    /// let after = parse(
    ///     "fn f<N>(a: &Buffer<f32, N, N>, b: &Buffer<f32, N, N>, c: &mut Buffer<f32, N, N>) {
    ///         #[parallel]
    ///         for i in 0..N {
    ///             for (j, k) in grid(N, N) {
    ///                 'c: {
    ///                     let (v_i, v_j, v_k) = (spatial(N, i), spatial(N, j), reduce(N, k));
    ///                     init(|| c[[v_i, v_j]] = 0.0);
    ///                     c[[v_i, v_j]] += a[[v_i, v_k]] * b[[v_k, v_j]];
    ///                 }
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn parallel(r#loop: LoopRef => input(Target));
    static PARALLEL = ("Parallel", parallel).attempt("run {} in parallel");
}

fn parallel(step: &mut Step, target: LoopSite) -> Result<()> {
    set_kind(step, &target, LoopKind::Parallel)
}

primitive! {
    /// Runs the iterations of a loop in the lanes of vectors. Its extent may be long or symbolic.
    ///
    /// As for [`parallel`](Self::parallel), iterations must be independent, except that they may be
    /// steps of an associative reduction, which then keeps partial results in its lanes.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         y.compute(|i| x[i] * 2.0);
    ///     }",
    /// )?);
    /// let [i] = s.get_loops("y")?;
    /// s.vectorize(i)?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         #[vectorize]
    ///         for i in 0..N {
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
    pub fn vectorize(r#loop: LoopRef => input(Target));
    static VECTORIZE = ("Vectorize", vectorize);
}

fn vectorize(step: &mut Step, target: LoopSite) -> Result<()> {
    set_kind(step, &target, LoopKind::Vectorized)
}

primitive! {
    /// Has lowering write out the iterations of a loop one after another. Any loop is accepted, and
    /// one whose extent is not a constant by then stays a loop.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// let [i, j] = s.get_loops("y")?;
    /// s.unroll(j)?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         for i in 0..12 {
    ///             #[unroll]
    ///             for j in 0..4 {
    ///                 'y: {
    ///                     let (v_i, v_j) = (spatial(12, i), spatial(4, j));
    ///                     y[[v_i, v_j]] = x[[v_j, v_i]];
    ///                 }
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn unroll(r#loop: LoopRef => input(Target));
    static UNROLL = ("Unroll", unroll);
}

fn unroll(step: &mut Step, target: LoopSite) -> Result<()> {
    step.replace(&target, target.node().with_kind(LoopKind::Unrolled).into());
    Ok(())
}

primitive! {
    /// Spreads a loop over a GPU's blocks or threads: `"blockIdx.x"`, `"threadIdx.y"`, `"vthread.x"`.
    ///
    /// Iterations must be independent, as for [`parallel`](Self::parallel), but the threads of a
    /// block may share a reduction. Two nested loops cannot have the same axis, unless the inner one
    /// is a cooperative fetch: it writes only shared memory, and ignores the outer loop.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// let [i, j] = s.get_loops("y")?;
    /// s.bind(i, "blockIdx.x")?;
    /// s.bind(j, "threadIdx.x")?;
    ///
    /// let after = parse(
    ///     r#"fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         #[bind("blockIdx.x")]
    ///         for i in 0..12 {
    ///             #[bind("threadIdx.x")]
    ///             for j in 0..4 {
    ///                 'y: {
    ///                     let (v_i, v_j) = (spatial(12, i), spatial(4, j));
    ///                     y[[v_i, v_j]] = x[[v_j, v_i]];
    ///                 }
    ///             }
    ///         }
    ///     }"#,
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn bind(r#loop: LoopRef => input(Target), thread_axis: &str => attr(Plain));
    static BIND = ("Bind", bind);
}

fn bind(step: &mut Step, target: LoopSite, axis: ThreadAxis) -> Result<()> {
    set_kind(step, &target, LoopKind::Bound(axis))?;
    let target = step.find_loop(&target.node().var)?;
    check_axes_distinct(&step.func, &target)
}

fn set_kind(step: &mut Step, target: &LoopSite, kind: LoopKind) -> Result<()> {
    let Loop { var, body, .. } = target.node();
    ensure!(!holds_return(body), Schedule, "a `return` ends it early");
    step.accesses().check_kind(var, kind).map_err(|race| {
        race.with_help(match reductions_over(body, var)[..] {
            [] => "choose a loop whose iterations are independent",
            _ => "use `rfactor` to give each iteration its own partial result",
        })
    })?;
    step.replace(target, target.node().with_kind(kind).into());
    Ok(())
}

/// Checks the loops around and inside `site` for two, one within the other, on one thread axis.
pub(super) fn check_axes_distinct(func: &PrimFunc, site: &Site) -> Result<()> {
    let is_physical = |l: &&Loop| {
        matches!(
            l.kind,
            LoopKind::Bound(ThreadAxis::Block(_) | ThreadAxis::Thread(_))
        )
    };
    let mut bound: Vec<&Stmt> = site.ancestors.iter().collect();
    site.stmt.visit(|stmt| bound.push(stmt));
    bound.retain(|stmt| stmt.as_loop().filter(is_physical).is_some());
    let loops = || {
        bound
            .iter()
            .filter_map(|stmt| Some((*stmt, stmt.as_loop()?)))
    };
    for ((_, outer), (stmt, inner)) in
        loops().flat_map(|outer| loops().map(move |inner| (outer, inner)))
    {
        let (LoopKind::Bound(axis), true) = (outer.kind, outer.kind == inner.kind) else {
            continue;
        };
        if outer.body.any(|held| held.same(stmt)) && !is_cooperative(func, outer, stmt, axis) {
            return Err(refuse(
                format!(
                    "loops `{}` and `{}`, one inside the other, would both be `{}`",
                    outer.var,
                    inner.var,
                    axis.name()
                ),
                "bind one of them to another axis, or fuse them first",
            ));
        }
    }
    Ok(())
}

fn is_cooperative(func: &PrimFunc, outer: &Loop, inner: &Stmt, axis: ThreadAxis) -> bool {
    let accesses = Accesses::under(inner, &Analyzer::for_func(func));
    let is_shared =
        |buffer: &Buffer| matches!(buffer.scope, Scope::Shared | Scope::SharedDyn | Scope::Warp);
    let is_inside = |buffer: &Buffer| {
        allocation_of(func, buffer).is_some_and(|site| site.path().any(|stmt| stmt.same(inner)))
    };
    let mut written = accesses
        .iter()
        .filter(|access| access.is_write)
        .map(|access| &access.buffer);
    matches!(axis, ThreadAxis::Thread(_))
        && !inner.uses_var(&outer.var)
        && written.all(|buffer| is_shared(buffer) || is_inside(buffer))
}
