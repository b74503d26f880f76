//! Short dot products in each lane, which some machines have one instruction for.
//!
//! ```text
//! for k in 0..4 { c[lane] += a[k] as i32 * b[4 * lane + k] as i32 }     // a: u8, b: i8
//! for k in 0..2 { c[lane] += a[k] as f32 * b[2 * lane + k] as f32 }     // both bf16
//! ```

use super::lanes::{Lanes, Masked, affine, defining};
use crate::Machine;
use crate::analysis::{Combiner, Update};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Load, Loop, Math, Scalar, Stmt, Store};
use crate::lower::fold;
use crate::updated;

/// The one statement that does what `inner` does in every lane, if there is one.
pub(super) fn product(inner: &Loop, lanes: &mut Lanes, machine: &Machine) -> Option<Stmt> {
    if !(machine.dot_u8_i8 || machine.dot_bf16) {
        return None;
    }
    let store = inner
        .body
        .as_store()
        .filter(|store| !store.indices[0].uses_var(&inner.var))?;
    let sum = Update::of(store).filter(|update| update.op == Combiner::Sum)?;
    let ExprKind::Binary(BinaryOp::Mul, a, b) = sum.term.kind() else {
        return None;
    };
    let mut factors = [widened_load(a)?, widened_load(b)?];
    factors.sort_by_key(|(load, _)| load.buffer.elem.is_signed());
    let types = factors.map(|(load, _)| load.buffer.elem);
    let (function, word, depth) = match (store.buffer.elem, types) {
        (Scalar::I32, [Scalar::U8, Scalar::I8]) if machine.dot_u8_i8 => {
            (Math::DotU8I8, Scalar::I32, 4)
        }
        (Scalar::F32, [Scalar::BF16, Scalar::BF16]) if machine.dot_bf16 => {
            (Math::DotBf16, Scalar::U32, 2)
        }
        _ => return None,
    };
    let (buffer, indices) = lanes.element(&store.buffer, &store.indices);
    let is_contiguous = affine(&indices[0]).is_some_and(|(_, step)| step.as_int() == Some(1));
    if !is_contiguous
        || (inner.range.min.as_int(), inner.range.extent.as_int()) != (Some(0), Some(depth.into()))
    {
        return None;
    }
    let [a, b] = factors.map(|(load, guard)| {
        let words = |lanes: &mut Lanes| packed(load, inner, depth, word, lanes);
        match guard {
            None => words(lanes),
            Some(guard) if guard.uses_var(&inner.var) || guard.reads_memory() => None,
            Some(guard) => {
                let guard = lanes.expr(guard);
                // A load that all lanes share takes no mask, and so gives no zeros.
                let Masked { built, test, named } = lanes.under(&guard, words);
                Some(defining(named, built.filter(|_| test.is_none())?))
            }
        }
    });
    let (a, b) = (a?, b?);

    let value = Expr::math(
        function,
        [lanes.expr(&store.buffer.load(&store.indices)), a, b],
    );
    Some(
        updated!(Store {
            buffer,
            indices,
            value,
            mask: lanes.mask.clone(),
            ..store.clone()
        })
        .into(),
    )
}

/// The load under conversions that lose nothing, and the guard outside which it is zero, as at
/// the edge of a tile.
fn widened_load(expr: &Expr) -> Option<(&Load, Option<&Expr>)> {
    let ExprKind::Cast(value) = expr.kind() else {
        return None;
    };
    match value.kind() {
        _ if value.scalar().is_float() != expr.scalar().is_float() => None,
        ExprKind::If(guard, then, otherwise) if otherwise.as_number()?.to_bits() == 0 => {
            Some((then.as_load()?, Some(guard)))
        }
        _ => Some((value.as_load()?, None)),
    }
}

/// The `depth` elements that each lane reads, as one `word`.
fn packed(load: &Load, inner: &Loop, depth: u16, word: Scalar, lanes: &mut Lanes) -> Option<Expr> {
    let (step, _) = Analyzer::new().stride_of(&load.indices[0], &inner.var)?;
    let first = fold::in_expr(&load.indices[0], &|expr| {
        (expr.as_var() == Some(&inner.var)).then(|| 0.into())
    });
    let (buffer, indices) = lanes.element(&load.buffer, &[first]);
    let (base, lane_step) =
        affine(&indices[0]).filter(|_| step.as_int() == Some(1) && buffer == load.buffer)?;
    let words = match lane_step.as_int()? {
        0 => 1,
        step if step == i64::from(depth) => lanes.count,
        _ => return None,
    };
    let mask = lanes.mask.clone().filter(|_| words > 1);
    lanes.needs_a_lane |= words == 1;
    let elements = Expr::from(Load::new(
        &buffer,
        vec![Expr::ramp(base, 1.into(), words * depth)],
        mask.map(|mask| {
            Expr::shuffle(
                vec![mask],
                (0..words * depth).map(|at| at / depth).collect(),
            )
        }),
    ));
    Some(lanes.spread(&elements.bitcast(word.x(words))))
}
