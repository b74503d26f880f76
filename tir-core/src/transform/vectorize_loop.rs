//! `VectorizeLoop`.
//!
//! ```text
//! for i in vectorized(0..4) { b[i] = a[i] + x; }   =>   b[ramp(0, 1)] = a[ramp(0, 1)] + broadcast(x);
//! ```
//!
//! Each statement then runs for all lanes before the next one starts. That is sound when iterations
//! meet only in a reduction whose order is free.

use std::cell::LazyCell;

use crate::Result;
use crate::analysis::Accesses;
use crate::blocks::{convert, remove};
use crate::ext::*;
use crate::ir::{Expr, Loop, LoopKind, Module, PrimFunc, Stmt, Var, verify};
use crate::limits::LANES;
use crate::{ensure, lower};

/// Replaces each loop that is marked as vectorised by statements with a lane for each iteration.
///
/// Indices become `Ramp`s, what is the same in every lane is `Broadcast`, and a guard becomes a
/// mask. Nothing else changes. A marked loop is made serial if its extent is not a constant, or its
/// iterations depend on one another. Compilation does better on the first, by cutting the loop up.
///
/// ```
/// # use tir_core as tir;
/// use tir::{syntax::parse, transform::vectorize_loop};
///
/// let module = parse("fn f(x: &mut Buffer<f32, 4>) { #[vectorize] for i in 0..4 { x[i] = 1.0; } }")?;
/// let text = vectorize_loop(module.entry()?)?.to_string();
/// assert!(text.contains("x[ramp(0, 1, 4)] = broadcast("), "{text}");
/// # Ok::<(), tir::Error>(())
/// ```
pub fn vectorize_loop(func: &PrimFunc) -> Result<PrimFunc> {
    Ok(vectorize(func).0)
}

/// How many of the marked loops [`Pass::VectorizeLoop`](super::Pass::VectorizeLoop) turns into vectors.
pub fn count_vectorized_loops(module: &Module) -> Result<usize> {
    verify(module)?;
    Ok(module.funcs.iter().map(|func| vectorize(func).1).sum())
}

/// The new function, with the number of loops that became vectors.
fn vectorize(func: &PrimFunc) -> (PrimFunc, usize) {
    let accesses = LazyCell::new(|| Accesses::of(func));
    let mut count = 0;
    let body = visit(&func.body, &mut |marked| {
        let own = marked.body.allocated_buffers();
        let mut used = accesses.inside(&marked.var).map(|access| &access.buffer);
        // The check of races excuses a private temporary, but the lanes would share one from outside.
        let needs_copies =
            used.any(|buffer| !own.contains(buffer) && accesses.is_private(buffer, &marked.var));
        accesses
            .check_kind(&marked.var, marked.kind)
            .ok()
            .filter(|()| !needs_copies)?;
        let vectors =
            lower::vectorize_loop(&marked.with_body(without_blocks(&marked.body)?), None).ok()?;
        count += 1;
        Some(vectors)
    });
    (func.with_body(body), count)
}

/// The vector of the values that a scalar `expr` takes as `var` runs over `0..lanes`.
///
/// ```
/// # use tir_core as tir;
/// use tir::ir::{Expr, Var};
/// use tir::transform::vectorize_expr;
///
/// let (a, b) = (Var::index("a"), Var::index("b"));
/// assert_eq!(vectorize_expr(&(&a * 10 + &b), &a, 16)?, Expr::ramp(b.expr(), 10.into(), 16));
/// # Ok::<(), tir::Error>(())
/// ```
pub fn vectorize_expr(expr: &Expr, var: &Var, lanes: u16) -> Result<Expr> {
    ensure!(
        (2..=LANES).contains(&lanes),
        Limit,
        "a vector has from 2 to {LANES} lanes, not {lanes}"
    );
    ensure!(
        lower::has_vector_form(expr) && var.dtype().scalar.is_int(),
        Invalid,
        "only scalar arithmetic and loads can be vectorised, and only over an integer"
    );
    Ok(lower::vectorize_expr(expr, var, lanes))
}

/// Inner loops come first, so that of nested marks the innermost wins.
fn visit(stmt: &Stmt, vectorize: &mut dyn FnMut(&Loop) -> Option<Stmt>) -> Stmt {
    let stmt = stmt.map_children(|child| visit(child, vectorize));
    match stmt
        .as_loop()
        .filter(|inner| inner.kind == LoopKind::Vectorized)
    {
        Some(marked) => {
            vectorize(marked).unwrap_or_else(|| marked.with_kind(LoopKind::Serial).into())
        }
        None => stmt,
    }
}

/// An axis cannot hold a vector, so blocks give way to their bodies, if those say it all.
fn without_blocks(body: &Stmt) -> Option<Stmt> {
    let says_more = |stmt: &Stmt| {
        stmt.as_block()
            .is_some_and(|block| block.init.is_some() || !block.matches.is_empty())
    };
    (!body.any(says_more)).then(|| remove(&convert(body), |_| false))
}
