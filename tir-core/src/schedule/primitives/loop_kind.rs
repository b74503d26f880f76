//! Choosing how a loop runs.

use super::prelude::*;
use crate::schedule::step::check_kind;

primitive! {
    /// Runs the iterations of a loop on several threads.
    ///
    /// No iteration may touch an element that another writes. A temporary that each iteration
    /// writes before it reads is private to it, and does not count.
    ///
    /// EXAMPLE matmul
    /// let [i, j, k] = s.get_loops("c")?;
    /// assert!(s.parallel(k).is_err());
    /// s.parallel(i)?;
    /// AFTER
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
    /// EXAMPLE scale
    /// let [i] = s.get_loops("y")?;
    /// s.vectorize(i)?;
    /// AFTER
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
    /// EXAMPLE transpose
    /// let [i, j] = s.get_loops("y")?;
    /// s.unroll(j)?;
    /// AFTER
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
    /// EXAMPLE transpose
    /// let [i, j] = s.get_loops("y")?;
    /// s.bind(i, "blockIdx.x")?;
    /// s.bind(j, "threadIdx.x")?;
    /// AFTER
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
    check_kind(&step.accesses(), var, kind).map_err(|race| {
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
