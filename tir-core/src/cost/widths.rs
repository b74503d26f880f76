//! How wide the lanes of integer arithmetic are, and so how many lanes a loop of mixed widths gets.
//!
//! ```text
//! ((77 * r as u32 + 150 * g as u32) >> 8) as u8     reads and writes 1 byte, and computes in 2:
//!                                                   one register of bytes, and two of each product
//! ```
//!
//! The back end narrows each operation to the lanes that hold its values. This foresees that, and no result
//! depends on its being right.

use super::operations::Operation;
use super::pipeline::SHUFFLED_STEP;
use super::table::Class;
use super::{Nest, Stream};
use crate::Machine;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar};
use crate::span::Span;

/// The most bytes of a table that shuffles read, or four times that with AVX-512. Past it, a load for each lane
/// is as quick.
const TABLE_BYTES: i64 = 256;
/// An index has lanes of the size of an entry.
const TABLE_ENTRIES: i64 = 256;
/// A body of which this share or more is floats, or 64 bits wide, gains little from filling registers with the rest.
const MOSTLY: f64 = 1.0 / 3.0;
/// The values that a body typically keeps at once. Each takes as many registers as its width needs.
const LIVE_VALUES: usize = 8;

/// Whether so many `lanes` read a table of so many `entries` by shuffles, instead of one by one.
pub fn is_shuffled_table(elem: Scalar, entries: i64, lanes: i64, machine: &Machine) -> bool {
    let most = match (elem.bytes(), machine.vector_bytes) {
        (_, 64..) => 4 * TABLE_BYTES,
        (1 | 2, _) => TABLE_BYTES,
        (4, 32..) => TABLE_BYTES / 2,
        _ => 0,
    };
    (2..=TABLE_ENTRIES.min(most / elem.bytes() as i64)).contains(&entries)
        && table_parts(elem, entries, machine) <= lanes
}

/// The shuffles that each register of results takes.
pub(super) fn table_parts(elem: Scalar, entries: i64, machine: &Machine) -> i64 {
    let reach = match (elem.bytes(), machine.vector_bytes) {
        (_, 64..) => 128,
        (4, _) => 32,
        (_, _) if machine.is_neon() => 64,
        _ => 16,
    };
    (entries * elem.bytes() as i64 + reach - 1) / reach
}

/// What an integer can be, and the bytes of the lanes that it is made in.
#[derive(Clone, Copy, Default)]
pub(super) struct Width {
    span: Span,
    /// Zero for what is the same in every lane, which suits any.
    pub bytes: usize,
}

impl Width {
    /// Anything of type `ty`.
    pub fn of(ty: Scalar) -> Self {
        Self {
            span: Span::of(ty),
            bytes: ty.bytes(),
        }
    }

    pub fn constant(value: i64) -> Self {
        Self {
            span: Span::point(value.into()),
            bytes: 0,
        }
    }

    /// That of the integer or the comparison `expr`, from those of its `operands`.
    pub fn after(expr: &Expr, operands: &[Self]) -> Self {
        let span = Span::of_expr(expr, &Vec::from_iter(operands.iter().map(|it| it.span)));
        let widest = operands.iter().map(|it| it.bytes).max().unwrap_or(0);
        let bytes = match expr.kind() {
            _ if widest == 0 || expr.scalar() == Scalar::Bool => widest,
            ExprKind::Cast(_) => widest.min(expr.scalar().bytes()),
            ExprKind::Binary(op, ..) if *op == BinaryOp::Mul || op.is_division() => {
                widest.max(span.bytes()).max(2)
            }
            _ => widest.max(span.bytes()),
        };
        Self { span, bytes }
    }
}

impl Stream {
    /// The entries of the table that it reads by shuffles, if it does.
    pub(super) fn shuffled_entries(&self, lanes: i64, machine: &Machine) -> Option<i64> {
        self.entries.filter(|&entries| {
            !self.is_write && is_shuffled_table(self.buffer.elem, entries, lanes, machine)
        })
    }
}

impl Nest {
    /// How many iterations of the loop at `level` make a vector.
    ///
    /// Integers fill a register with the narrowest elements that they read or write, as far as the wider
    /// values still fit the registers. Anything else fills one with its widest.
    pub fn lanes(&self, level: usize, machine: &Machine) -> i64 {
        let streams = || {
            (self.streams.iter())
                .filter(|stream| self.outwards(stream.home).any(|around| around == level))
                .filter(|stream| stream.varies.has(level) || stream.is_write)
        };
        let operations = || self.operations.iter().filter(|it| it.varies.has(level));
        let types = (streams().map(|it| it.buffer.elem))
            .chain(operations().filter(|it| !it.is_on_indices).map(|it| it.ty));
        let by_widest = types.map(|ty| machine.lanes(ty)).min().unwrap_or(1);

        let moving = || streams().filter(|it| it.varies.has(level));
        // A count or a total of 64 bits is one addition, which does not hold the other work to half a register.
        let is_total = |it: &&Operation| it.accumulates && it.ty.is_int() && it.ty.bytes() == 8;
        let (wide, all) = (operations().filter(|it| !is_total(it)))
            .fold((0.0, 0.0), |(wide, all), it| {
                (wide + f64::from(it.bytes_along(level) == 8), all + 1.0)
            });
        let is_mostly_narrow = operations().any(|it| is_total(&it))
            && wide < MOSTLY * all
            && moving().all(|it| it.is_in_register || it.elem_bytes() < 8);
        let by_widest = by_widest.max(if is_mostly_narrow {
            machine.lanes(Scalar::I32)
        } else {
            1
        });
        let integers = moving().filter(|it| !it.buffer.elem.is_float() && !it.is_in_register);
        let by_narrowest = integers.map(|it| machine.lanes(it.buffer.elem)).max();
        let Some(by_narrowest) = by_narrowest.filter(|&lanes| lanes > by_widest) else {
            return by_widest;
        };
        let is_gathered = |stream: &Stream| match stream.step_along(level) {
            Some(step) => step.unsigned_abs() > SHUFFLED_STEP as u64,
            None => stream.is_indirect && stream.shuffled_entries(by_narrowest, machine).is_none(),
        };
        let floats = operations()
            .filter(|it| it.ty.is_float())
            .map(|it| it.class.instructions());
        let all = operations().map(|it| it.class.instructions());
        if floats.sum::<f64>() > MOSTLY * all.sum::<f64>()
            || moving().any(is_gathered)
            || operations().any(|it| it.class == Class::Call)
        {
            return by_widest;
        }
        // Wide elements that lie apart are all held until they have been shuffled.
        let held = |it: &Stream| match it.buffer.elem.bytes() {
            bytes @ 4.. => {
                bytes
                    * it.step_along(level)
                        .map_or(1, |step| step.unsigned_abs().max(1) as usize)
            }
            bytes => bytes,
        };
        let widths = (moving().map(held)).chain(operations().map(|it| it.bytes_along(level)));
        let room = machine.vector_bytes * (machine.vector_registers / LIVE_VALUES).max(1);
        let fitting = 1 << (room / widths.max().unwrap_or(1)).max(1).ilog2();
        by_narrowest.min(fitting).max(by_widest)
    }
}
