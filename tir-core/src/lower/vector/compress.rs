//! Packing the chosen lanes of a strip, a register at a time.
//!
//! ```text
//! for l in 0..16 { packed[n] = v[l]; n += takes[l]; }
//!   =>  packed[0..16] = compress(v[0..16], takes[0..16] != 0);  n += the sum of takes[0..16];
//! ```
//!
//! Only a loop that lowering has made itself is taken. Its count starts at zero, each of `takes` is one or
//! zero, and nothing reads `packed` past the count.

use crate::Machine;
use crate::ir::{Arg, BinaryOp, Callee, Expr, ExprKind, Loop, Scalar, Stmt};

/// The annotation of such a loop: whether its lanes are those of one register.
pub(crate) const PACKS: &str = "tir.packs";

/// The lanes that are packed at a time from a strip of several registers. A table has a row for each mask of them.
const LANES_OF_A_PIECE: usize = 8;

pub(super) fn of(inner: &Loop, machine: &Machine) -> Option<Stmt> {
    let is_in_pieces = inner.attrs.get(PACKS)?.as_int() == Some(0);
    let width = u16::try_from(inner.range.extent.as_int()?).ok()?;
    let [_, copies @ .., count] = inner.body.as_slice() else {
        return None;
    };
    let count = count.as_store()?;
    let ExprKind::Binary(BinaryOp::Add, so_far, takes) = count.value.kind() else {
        return None;
    };
    let widest = copies.iter().filter_map(Stmt::as_store);
    let widest = widest.map(|it| it.buffer.elem.bytes()).max()?;
    let lanes = match is_in_pieces {
        true if !machine.packs_lanes() => return None,
        true => LANES_OF_A_PIECE.min(machine.vector_bytes / widest) as u16,
        false => width,
    };
    let mut stmts = Vec::new();
    for first in (0..width).step_by(lanes.into()) {
        let from = |start: Expr| [Expr::ramp(start, 1.into(), lanes)];
        let own = |element: &Expr| {
            Some(
                element
                    .as_load()?
                    .buffer
                    .load(from(i64::from(first).into())),
            )
        };
        let (takes, next) = (
            own(takes)?,
            if first == 0 {
                0.into()
            } else {
                so_far.cast(Scalar::I64)
            },
        );
        for copy in copies {
            let values = own(&copy.as_store()?.value)?;
            let args = [values.clone(), takes.not_equals(0)].map(Arg::Value);
            let packed = Expr::call(Callee::Compress, args.into(), values.dtype());
            stmts.push(copy.as_store()?.buffer.store(from(next.clone()), packed));
        }
        let flags = takes.not_equals(0).cast(takes.scalar());
        let counted = so_far + Expr::reduce(BinaryOp::Add, flags);
        stmts.push(count.buffer.store(&count.indices, counted));
    }
    Some(Stmt::seq(stmts))
}
