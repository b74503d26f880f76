//! Cuts each vectorised loop to the lanes of one register, with a guard for what is left over.
//!
//! ```text
//! for i in vector 0..n { a(i) }
//!   =>  for s in 0..(n + 7) / 8 { for l in vector 0..8 { if s * 8 + l < n { a(s * 8 + l) } } }
//! ```
//!
//! A loop with reductions is first cut to several registers, so that their partial results form
//! independent chains. `cut.rs` has other ways to end a loop, for when masks are slow.

use super::cut;
use super::reductions::{self, VectorLoop};
use super::selections::{is_selection, split_selections};
use crate::Machine;
use crate::analysis::Update;
use crate::cost::{Guesses, Nest};
use crate::ext::*;
use crate::ir::{
    Buffer, Expr, ExprKind, Loop, LoopKind, Math, PrimFunc, Scalar, Stmt, StmtKind, Store,
};
use crate::limits::LANES;
use crate::lower::context;
use crate::variance::Variance;

/// Independent vectors that hide the latency of a reduction's operator.
const ACCUMULATORS: i64 = 4;

/// With fewer, two chains of a polynomial and its constants spill.
const REGISTERS_FOR_A_PAIR: usize = 32;

/// The annotation of a loop whose lanes have been chosen, whatever registers they take.
pub(crate) const FIXED_LANES: &str = "tir.lanes";

pub(crate) fn fixed_lanes(inner: &Loop) -> Option<i64> {
    let lanes = inner.attrs.get(FIXED_LANES)?.as_int()?;
    ((1..=LANES.into()).contains(&lanes) && lanes.count_ones() == 1).then_some(lanes)
}

pub(crate) fn strip_mine(func: &PrimFunc, machine: &Machine) -> PrimFunc {
    let (mut has_reductions, mut has_selections) = (false, false);
    let body = map_vectorized(&func.body, &mut |inner| {
        has_selections |= is_selection(inner);
        let count = reductions_in(inner);
        has_reductions |= count > 0;
        (count > 0).then(|| {
            let (lanes, chains) = (
                lanes(inner, machine),
                (ACCUMULATORS >> count.ilog2()).max(1),
            );
            let mut own = inner.clone();
            // Its partial results would make it look wider than it is.
            if lanes > (machine.vector_bytes / widest_data(inner)) as i64 {
                own.attrs.insert(FIXED_LANES.into(), lanes.into());
            }
            cut::masked(&own, fixed_lanes(inner).unwrap_or(lanes * chains))
        })
    });
    let mut func = func.with_body(body);
    if has_reductions {
        func = reductions::keep_partial_results(&func, machine);
    }
    let body = map_vectorized(&func.body, &mut |inner| {
        Some(cut::best(inner, interleaved_lanes(inner, machine), machine))
    });
    if !has_selections {
        return func.with_body(body);
    }
    let func = func.with_body(body);
    let contended = reductions::contended(&func);
    func.with_body(split_selections(
        &func.body,
        &contended,
        &mut context::on_entry(&func),
    ))
}

fn map_vectorized(stmt: &Stmt, map: &mut dyn FnMut(&Loop) -> Option<Stmt>) -> Stmt {
    stmt.replace(&mut |stmt| {
        map(stmt
            .as_loop()
            .filter(|inner| inner.kind == LoopKind::Vectorized)?)
    })
}

fn reductions_in(inner: &Loop) -> usize {
    let (vector, mut count) = (VectorLoop::new(inner), 0);
    inner.body.visit(|stmt| {
        count += usize::from(
            stmt.as_store()
                .and_then(|store| vector.reduction(store))
                .is_some(),
        )
    });
    count
}

/// The iterations that each strip of a long loop takes.
pub(crate) fn strip_length(inner: &Loop, machine: &Machine) -> i64 {
    cut::length(inner, interleaved_lanes(inner, machine))
}

/// A polynomial is one long chain of dependent steps, and so is an inner loop that updates a few
/// scalars. A loop that has either works on two registers at a time, if it is long enough to keep them busy.
fn interleaved_lanes(inner: &Loop, machine: &Machine) -> i64 {
    let lanes = lanes(inner, machine);
    let is_expanded = |expr: &Expr| {
        use Math::*;
        matches!(expr.kind(), ExprKind::Math(Exp | Exp2 | Sigmoid | Tanh | Erf | Ln | Log2, _) if expr.scalar() == Scalar::F32)
    };
    if machine.vector_registers < REGISTERS_FOR_A_PAIR
        || fixed_lanes(inner).is_some()
        || !(inner.body.any_expr(|expr| expr.any(is_expanded)) || has_recurrence(inner))
    {
        return lanes;
    }
    let pair = 2 * lanes;
    let is_long = |extent: i64| extent % pair == 0 || extent >= 8 * pair;
    if inner.range.extent.as_int().is_none_or(is_long) {
        pair
    } else {
        lanes
    }
}

/// Whether each lane has a few scalars, and a loop in which one of them is made from itself or the others.
fn has_recurrence(inner: &Loop) -> bool {
    let own = inner.body.allocated_buffers();
    let is_link = |store: &Store| {
        let reads_own = || own.iter().any(|scalar| store.value.uses_buffer(scalar));
        own.contains(&store.buffer) && Update::of(store).is_none() && reads_own()
    };
    let repeats_link = |stmt: &Stmt| {
        matches!(stmt.kind(), StmtKind::For(_) | StmtKind::While(..))
            && stmt.any(|it| it.as_store().is_some_and(is_link))
    };
    own.len() <= REGISTERS_FOR_A_PAIR / 6
        && own.iter().all(|it| it.rank() == 0)
        && inner.body.any(repeats_link)
}

/// How many iterations make a vector. Only where widths are mixed is the cost model asked.
pub(crate) fn lanes(inner: &Loop, machine: &Machine) -> i64 {
    let filling = || {
        let widest = widest_data(inner);
        let is_mixed = narrowest_integers(inner).is_some_and(|narrowest| narrowest < widest)
            || widest == 8 && inner.body.any(is_long_total);
        let nest = || Nest::of(&inner.clone().into(), &Guesses::default());
        let lanes = if is_mixed {
            nest().lanes(0, machine)
        } else {
            1
        };
        lanes.max((machine.vector_bytes / widest) as i64)
    };
    fixed_lanes(inner).unwrap_or_else(filling).max(2)
}

fn is_long_total(stmt: &Stmt) -> bool {
    let is_long = |store: &&Store| matches!(store.buffer.elem, Scalar::I64 | Scalar::U64);
    stmt.as_store()
        .filter(is_long)
        .and_then(Update::of)
        .is_some()
}

/// The bytes in the lanes that masks are made in: those of the data that `count` lanes fill a register with.
pub(super) fn mask_bytes(inner: &Loop, count: u16, machine: &Machine) -> usize {
    let (widest, filling) = (
        widest_data(inner),
        machine.vector_bytes / usize::from(count),
    );
    narrowest_integers(inner).map_or(widest, |it| it.max(filling).min(widest))
}

/// The bytes in the narrowest integers or flags that the loop loads or stores in an array.
fn narrowest_integers(inner: &Loop) -> Option<usize> {
    let mut narrowest = None;
    let mut note = |buffer: &Buffer| {
        if buffer.rank() > 0 && !buffer.elem.is_float() {
            narrowest = Some(buffer.elem.bytes().min(narrowest.unwrap_or(usize::MAX)));
        }
    };
    (inner.body).visit(|stmt| stmt.as_store().into_iter().for_each(|it| note(&it.buffer)));
    (inner.body).visit_exprs(|node| node.as_load().into_iter().for_each(|it| note(&it.buffer)));
    narrowest
}

/// The bytes in the widest value that differs from lane to lane, indices aside.
fn widest_data(inner: &Loop) -> usize {
    let (variance, mut widest) = (Variance::of(&inner.clone().into()), 1);
    let is_changing = |node: &Expr| variance.is_changing(node, &inner.var);
    inner.body.visit(|stmt| {
        stmt.for_each_expr(|expr| widest = widest.max(widest_in(expr, &is_changing).unwrap_or(1)));
        let is_shared = |buffer| {
            variance
                .of_buffer(buffer)
                .is_some_and(|loops| !loops.contains(&inner.var))
        };
        if let Some(store) = stmt.as_store().filter(|store| !is_shared(&store.buffer)) {
            widest = widest.max(store.buffer.elem.bytes());
        }
    });
    widest
}

/// `None` if `expr` is the same in every lane.
fn widest_in(expr: &Expr, is_changing: &dyn Fn(&Expr) -> bool) -> Option<usize> {
    let own = match (expr.kind(), expr.scalar()) {
        (ExprKind::Var(_), _) => return is_changing(expr).then_some(1),
        _ if expr.is_index() => return expr.any(is_changing).then_some(1),
        (ExprKind::Load(_), ty) => return expr.any(is_changing).then_some(ty.bytes()),
        (ExprKind::Math(Math::Pow, _), _) => 8,
        (ExprKind::Binary(..) | ExprKind::Math(..), Scalar::F16 | Scalar::BF16) => 4,
        (_, Scalar::I64) => 1,
        (_, ty) => ty.bytes(),
    };
    let mut widest = None;
    expr.descend(|| {
        expr.kind()
            .for_each_child(|child| widest = widest.max(widest_in(child, is_changing)))
    });
    widest.map(|widest| widest.max(own))
}
