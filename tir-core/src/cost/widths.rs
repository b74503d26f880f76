//! How wide the lanes of integer arithmetic are, and so how many lanes a loop of mixed widths gets.
//!
//! ```text
//! ((77 * r as u32 + 150 * g as u32) >> 8) as u8     reads and writes 1 byte, and computes in 2:
//!                                                   one register of bytes, and two of each product
//! ```
//!
//! The back end narrows each operation to the lanes that hold its values. This foresees that, and no result
//! depends on its being right.

use super::table::Class;
use super::{Nest, Stream};
use crate::Machine;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Math, Scalar, UnaryOp};

/// The most bytes of a table that shuffles read. Past that, a load for each lane is as quick.
const TABLE_BYTES: i64 = 256;
/// A body of which this share or more is floats gains little from filling registers with its integers.
const MOSTLY_FLOATS: f64 = 1.0 / 3.0;
/// The values that a body typically keeps at once. Each takes as many registers as its width needs.
const LIVE_VALUES: usize = 8;

/// Whether so many `lanes` read a table of so many `entries` by shuffles, instead of one by one.
pub fn is_shuffled_table(elem: Scalar, entries: i64, lanes: i64, machine: &Machine) -> bool {
    let most = match (elem.bytes(), machine.vector_bytes) {
        (1 | 2, _) | (_, 64..) => TABLE_BYTES,
        (4, 32..) => TABLE_BYTES / 2,
        _ => 0,
    };
    (2..=most / elem.bytes() as i64).contains(&entries)
        && table_parts(elem, entries, machine) <= lanes
}

/// The shuffles that each register of results takes.
pub(super) fn table_parts(elem: Scalar, entries: i64, machine: &Machine) -> i64 {
    let reach = match (elem.bytes(), machine.vector_bytes) {
        (_, 64..) => 128,
        (4, _) => 32,
        _ => 16,
    };
    (entries * elem.bytes() as i64 + reach - 1) / reach
}

/// What an integer can be, and the bytes of the lanes that it is made in.
#[derive(Clone, Copy, Default)]
pub(super) struct Width {
    low: f64,
    high: f64,
    /// Zero for what is the same in every lane, which suits any.
    pub bytes: usize,
}

impl Width {
    /// Anything of type `ty`.
    pub fn of(ty: Scalar) -> Self {
        let (low, high) = ty.int_range().unwrap_or((0, 1));
        Self {
            low: low as f64,
            high: high as f64,
            bytes: ty.bytes(),
        }
    }

    pub fn constant(value: i64) -> Self {
        Self {
            low: value as f64,
            high: value as f64,
            bytes: 0,
        }
    }

    fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// The fewest bytes that hold it.
    fn needs(self) -> usize {
        use Scalar::*;
        let holder = [U8, I8, U16, I16, U32, I32].map(Self::of);
        (holder.iter().find(|&&it| self.is_within(it))).map_or(8, |it| it.bytes)
    }

    /// That of the integer or the comparison `expr`, from those of its `operands`.
    pub fn after(expr: &Expr, operands: &[Self]) -> Self {
        use BinaryOp::*;
        let (all, widest) = (
            Self::of(expr.scalar()),
            operands.iter().map(|it| it.bytes).max(),
        );
        let (low, high) = match (expr.kind(), operands) {
            (ExprKind::Cast(value), [a]) if !value.scalar().is_float() => (a.low, a.high),
            (ExprKind::Unary(UnaryOp::Neg, _), [a]) => (-a.high, -a.low),
            (ExprKind::Math(Math::Abs, _), [a]) => (0.0, a.high.max(-a.low)),
            (ExprKind::Math(Math::CountOnes | Math::LeadingZeros | Math::TrailingZeros, _), _) => {
                (0.0, 64.0)
            }
            (ExprKind::Select(..) | ExprKind::If(..), [_, a, b]) => {
                (a.low.min(b.low), a.high.max(b.high))
            }
            (ExprKind::Binary(op, larger, _), [a, b]) => match op {
                Add => (a.low + b.low, a.high + b.high),
                // The greater of two, less the lesser.
                Sub if matches!(larger.kind(), ExprKind::Binary(Max, ..)) => (0.0, a.high - b.low),
                Sub => (a.low - b.high, a.high - b.low),
                Mul => {
                    let ends = [
                        a.low * b.low,
                        a.low * b.high,
                        a.high * b.low,
                        a.high * b.high,
                    ];
                    (
                        ends.into_iter().fold(f64::MAX, f64::min),
                        ends.into_iter().fold(f64::MIN, f64::max),
                    )
                }
                Min => (a.low.min(b.low), a.high.min(b.high)),
                Max => (a.low.max(b.low), a.high.max(b.high)),
                Shl => (
                    a.low.min(0.0) * b.high.exp2(),
                    a.high.max(0.0) * b.high.exp2(),
                ),
                Shr => (
                    a.low.min(0.0) / b.low.max(0.0).exp2(),
                    (a.high / b.low.max(0.0).exp2()).floor(),
                ),
                Div | FloorDiv if b.low >= 0.0 => (
                    a.low.min(0.0) / b.low.max(1.0),
                    (a.high / b.low.max(1.0)).floor(),
                ),
                BitAnd | Rem | FloorMod if b.low >= 0.0 => (0.0, b.high),
                BitOr | BitXor if a.low.min(b.low) >= 0.0 => {
                    (0.0, (a.high.max(b.high) + 1.0).log2().ceil().exp2() - 1.0)
                }
                _ => (all.low, all.high),
            },
            _ => (all.low, all.high),
        };
        let own = Some(Self { low, high, ..all }).filter(|it| it.is_within(all));
        let (own, widest) = (own.unwrap_or(all), widest.unwrap_or(0));
        let bytes = match expr.kind() {
            _ if widest == 0 => 0,
            _ if expr.scalar() == Scalar::Bool => widest,
            ExprKind::Cast(value) if value.scalar().is_float() => all.bytes,
            ExprKind::Cast(_) => widest.min(all.bytes),
            ExprKind::Binary(op, ..) if *op == Mul || op.is_division() => {
                widest.max(own.needs()).max(2)
            }
            _ => widest.max(own.needs()),
        };
        Self { bytes, ..own }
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
        let integers = moving().filter(|it| !it.buffer.elem.is_float() && !it.is_in_register);
        let by_narrowest = integers.map(|it| machine.lanes(it.buffer.elem)).max();
        let Some(by_narrowest) = by_narrowest.filter(|&lanes| lanes > by_widest) else {
            return by_widest;
        };
        let is_gathered = |stream: &Stream| match stream.step_along(level) {
            Some(step) => step.abs() * stream.elem_bytes() >= machine.vector_bytes as i64 / 2,
            None => stream.is_indirect && stream.shuffled_entries(by_narrowest, machine).is_none(),
        };
        let floats = operations()
            .filter(|it| it.ty.is_float())
            .map(|it| it.class.instructions());
        let all = operations().map(|it| it.class.instructions());
        if floats.sum::<f64>() > MOSTLY_FLOATS * all.sum::<f64>()
            || moving().any(is_gathered)
            || operations().any(|it| it.class == Class::Call)
        {
            return by_widest;
        }
        let widths = (moving().map(|it| it.buffer.elem.bytes()))
            .chain(operations().map(|it| it.bytes_along(level)));
        let room = machine.vector_bytes * (machine.vector_registers / LIVE_VALUES).max(1);
        let fitting = 1 << (room / widths.max().unwrap_or(1)).max(1).ilog2();
        by_narrowest.min(fitting).max(by_widest)
    }
}
