//! Asking for the loops that a schedule leaves unmarked to be vectorised, or shared out on a GPU.

use super::prelude::*;
use crate::ext::*;
use crate::ir::keys::{REMAINING_LOOPS, SCALAR_LOOP, UNBOUND_LOOPS};
use crate::ir::{LoopKind, Stmt, StmtKind};

primitive! {
    /// Has each innermost loop that is serial or parallel vectorised, where that keeps its result and is likely to
    /// be faster. That includes `while` loops, and the loops of the functions that this one calls.
    ///
    /// The vectors are made in lowering for a CPU, so the interpreter shows no change. Floats keep the rules
    /// of a plain call. A loop that is annotated `"tir.scalar" = 1` stays as it is, with all that is in it.
    ///
    /// ```
    /// # use tir_core::{Machine, lower::{Options, lower}, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn shift(p: &mut [i32]) { for i in 1..p.len() { p[i - 1] = p[i] + 1; } }",
    /// )?);
    /// s.vectorize_remaining_loops()?;
    /// # let lowered = lower(s.module(), "shift", &Options::new(Machine::cpu(32)))?;
    /// # assert_eq!(lowered.notes[0].lanes, 8);
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn vectorize_remaining_loops();
    static VECTORIZE_REMAINING_LOOPS = ("VectorizeRemainingLoops", vectorize_remaining_loops).names_function();
}

fn vectorize_remaining_loops(step: &mut Step) -> Result<()> {
    step.func.attrs.insert(REMAINING_LOOPS.into(), true.into());
    Ok(())
}

primitive! {
    /// Has each nest with no bound loop shared among a GPU's threads, in the way that keeps its result and is likely
    /// to be fastest. Nests may be joined, taken apart or tiled.
    ///
    /// That is done in lowering for CUDA, so the interpreter shows no change. Floats keep the rules of a plain call.
    ///
    /// ```
    /// # use tir_core::{Machine, lower::{Options, lower}, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse("fn clear(x: &mut [i32]) { x.fill(0); }")?);
    /// s.bind_remaining_loops()?;
    /// # let lowered = lower(s.module(), "clear", &Options::new(Machine::cuda()))?;
    /// # assert!(lowered.module.to_string().contains("blockIdx.x"));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn bind_remaining_loops();
    /// [`bind_remaining_loops`](Self::bind_remaining_loops), which passes over so many of the ways that seem fastest.
    pub fn bind_remaining_loops_with(.., passed_over: i64 = 0i64 => attr(Plain));
    static BIND_REMAINING_LOOPS = ("BindRemainingLoops", bind_remaining_loops).names_function();
}

fn bind_remaining_loops(step: &mut Step, passed_over: i64) -> Result<()> {
    ensure!(
        passed_over >= 0,
        Schedule,
        "it cannot pass over {passed_over} ways"
    );
    step.func
        .attrs
        .insert(UNBOUND_LOOPS.into(), passed_over.into());
    Ok(())
}

primitive! {
    /// Annotates with `"tir.scalar" = 1` each loop that is parallel by now, or is unrolled around a serial one, so
    /// that [`vectorize_remaining_loops`](Self::vectorize_remaining_loops) leaves those nests alone.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn clear<M, N>(a: &mut Buffer<f32, M, N>) {
    ///         #[parallel] for i in 0..M { for j in 0..N { a[[i, j]] = 0.0; } }
    ///     }",
    /// )?);
    /// s.keep_marked_nests()?;
    /// assert!(s.to_string().contains("tir.scalar"));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn keep_marked_nests();
    static KEEP_MARKED_NESTS = ("KeepMarkedNests", keep_marked_nests).names_function();
}

fn keep_marked_nests(step: &mut Step) -> Result<()> {
    step.func.body = step.func.body.replace(&mut |stmt| {
        let mut kept = stmt.as_loop().filter(|_| is_partly_marked(stmt))?.clone();
        kept.attrs.insert(SCALAR_LOOP.into(), 1.into());
        Some(kept.into())
    });
    Ok(())
}

/// Whether `stmt` is a marked loop in which `vectorize_remaining_loops` might make vectors.
pub(crate) fn is_partly_marked(stmt: &Stmt) -> bool {
    let is_plain = |stmt: &Stmt| match stmt.kind() {
        StmtKind::For(inner) => inner.kind == LoopKind::Serial,
        kind => matches!(kind, StmtKind::While(..)),
    };
    stmt.as_loop().is_some_and(|outer| {
        !matches!(outer.kind, LoopKind::Serial | LoopKind::Vectorized)
            && !outer.attrs.contains_key(SCALAR_LOOP)
            && (outer.kind == LoopKind::Parallel || outer.body.any(is_plain))
    })
}
