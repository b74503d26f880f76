//! Products of narrow elements, of which one instruction takes several steps in each lane.
//!
//! ```text
//! i32 += u8 * i8, or i8 * i8      four steps, on some machines
//! i32 += (u8 & 15) * i8           four, on all that can add two such products in 16 bits
//! i32 += (u8 - zero) * i8         two, on x86, for any factors that fit an `i16`
//! f32 += bf16 * bf16              two, on some machines
//! ```
//!
//! This file finds that depth, and pads the sum to a multiple of it. `tile.rs` and `pack.rs` then keep
//! those steps together, in the loops and in memory.

use super::stage::Stage;
use super::sweep::{Axis, Stride, Sweep};
use super::{Planner, unsuitable};
use crate::Result;
use crate::arith::Analyzer;
use crate::cost::Stream;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar};
use crate::schedule::{fits_i16, loads_of, summed_products};
use crate::span::Span;

/// A sum of fewer instructions than this is over before its copies have paid.
const FEWEST_INSTRUCTIONS: i64 = 4;

impl Sweep {
    /// The factors of the products that it sums, if it does nothing else. Those along `column` come first.
    pub(super) fn products(&self, column: &Axis) -> Option<Vec<[Expr; 2]>> {
        let mut stores = Vec::new();
        (self.body).visit(|stmt| stores.extend(stmt.as_store().map(|_| stmt)));
        let mut products = summed_products(stores.pop().filter(|_| stores.is_empty())?)?;
        for factors in &mut products {
            factors.sort_by_key(|factor| !factor.uses_var(&column.var));
        }
        let is_shared = |[_, other]: &[Expr; 2]| !other.uses_var(&column.var);
        products.iter().all(is_shared).then_some(products)
    }
}

/// The type of the load that `factor` only converts.
fn loaded_type(factor: &Expr) -> Option<Scalar> {
    match factor.kind() {
        ExprKind::Cast(value) if value.as_load().is_some() => Some(value.scalar()),
        _ => None,
    }
}

impl Planner<'_> {
    /// How many steps of the last reduction axis one instruction takes, which is usually one.
    pub(super) fn dot_depth(&self, sweep: &Sweep) -> i64 {
        let divides = |&depth: &i64| {
            let step = sweep.reductions().next_back();
            step.is_some_and(|step| {
                Analyzer::new().can_prove(&step.range.extent.mod_floor(depth).equals(0))
            })
        };
        self.dot_instruction(sweep).filter(divides).unwrap_or(1)
    }

    /// Whether the factor that has `read` is best copied as an `i16`, which it is not yet.
    pub(super) fn wants_words(&self, sweep: &Sweep, read: &Stream) -> bool {
        let products = (sweep.column().filter(|_| self.dot_depth(sweep) == 2))
            .and_then(|column| sweep.products(column));
        let load = read.buffer.load(&read.indices);
        let factors = products.iter().flatten().flatten();
        let having = Vec::from_iter(factors.filter(|factor| factor.any(|node| *node == load)));
        matches!(having[..], [only] if only.scalar().is_int() && loaded_type(only) != Some(Scalar::I16))
    }

    /// Moves the factors along the columns to bytes of another sign, if one instruction then takes four steps,
    /// or if that takes their zero point away.
    pub(super) fn offset_to_bytes(&mut self, stage: &Stage) -> Result<Stage> {
        let column = stage.column().ok_or_else(unsuitable)?;
        let products = stage.products(column).ok_or_else(unsuitable)?;
        let lowest = products
            .iter()
            .filter_map(|[factor, _]| Span::by_types(factor));
        let to_unsigned = -lowest.map(|span| span.low).min().unwrap_or(0);
        let has_zero_point = |[factor, _]: &[Expr; 2]| matches!(factor.kind(), ExprKind::Binary(BinaryOp::Sub, _, zero) if zero.as_number().is_some());
        let gains = match self.dot_depth(stage) {
            4 => self.machine.dot_i8_i8 && products.iter().all(has_zero_point),
            depth => depth == 2 || self.machine.dot_i8_i8,
        };
        let to_signed = self.machine.dot_i8_i8.then_some(to_unsigned - 128);
        let mut offsets = [to_unsigned.max(0)]
            .into_iter()
            .chain(to_signed.filter(|_| self.dot_depth(stage) < 4));
        let by = (offsets.find(|&by| gains && by != 0 && self.are_bytes(&products, by)))
            .ok_or_else(unsuitable)?;
        let body = self.s.block_of(stage.block)?.body;
        let read = (loads_of(&body).iter()).position(|load| products[0][0].any(|it| it == *load));
        (self.s).offset_factor(stage.block, read.ok_or_else(unsuitable)?, by as i64)?;
        let offset = Stage::of(self.s, stage.block)?;
        (self.dot_depth(&offset) == 4)
            .then_some(offset)
            .ok_or_else(unsuitable)
    }

    /// Whether the machine multiplies all of `products` as bytes, when the first factors are moved `by` so much.
    fn are_bytes(&self, products: &[[Expr; 2]], by: i128) -> bool {
        let suit = |[first, second]: &[Expr; 2]| {
            let (a, b) = (
                Span::by_types(first)?.plus(Span::point(by)),
                Span::by_types(second)?,
            );
            let have_signs = |a: Span, b: Span| a.fits(Scalar::U8) && b.fits(Scalar::I8);
            let pair = a.times(b)?.times(Span::point(2))?;
            let is_exact =
                self.machine.dot_u8_i8 || self.machine.dot_i16() && pair.fits(Scalar::I16);
            let are_alike = [Scalar::I8, Scalar::U8]
                .iter()
                .any(|&it| a.fits(it) && b.fits(it));
            Some(
                is_exact && (have_signs(a, b) || have_signs(b, a))
                    || are_alike && self.machine.dot_i8_i8,
            )
        };
        products.iter().all(|factors| suit(factors) == Some(true))
    }

    /// Pads the operands with zeros, so that the reduction is a whole number of instructions.
    pub(super) fn pad_dot_products(&mut self, stage: &Stage) -> Result<()> {
        let depth = self.dot_instruction(stage).ok_or_else(unsuitable)?;
        let step = stage.reductions().next_back().ok_or_else(unsuitable)?;
        if self.dot_depth(stage) == depth {
            return Ok(());
        }
        let axes = self.s.block_of(stage.block)?.axes;
        let multiples = axes
            .iter()
            .map(|axis| if axis.var == step.var { depth } else { 1 });
        self.s
            .pad_einsum(stage.block, multiples.collect::<Vec<_>>())
    }

    fn dot_instruction(&self, stage: &Sweep) -> Option<i64> {
        use Scalar::{BF16, F32, I16, I32, U32};
        let (step, [sum]) = (stage.reductions().next_back()?, &stage.writes[..]) else {
            return None;
        };
        let moving = (stage.reads.iter()).filter(|read| read.uses(step) && !read.is_indirect);
        let widest = moving.clone().map(Stream::elem_bytes).max()?;
        let column = stage.column().filter(|_| widest <= 2 && self.dense)?;
        let products = stage.products(column)?;
        let are_loads_of = |ty| (products.iter().flatten()).all(|it| loaded_type(it) == Some(ty));
        let has_table = stage
            .reads
            .iter()
            .any(|read| read.uses(step) && read.is_indirect);
        let depth = match sum.buffer.elem {
            _ if has_table
                && (stage.reads.iter()).any(|it| it.is_indirect && it.elem_bytes() > 1) =>
            {
                return None;
            }
            I32 if widest == 1 && self.are_bytes(&products, 0) => 4,
            U32 if widest == 1 && self.machine.dot_i8_i8 && self.are_bytes(&products, 0) => 4,
            I32 | U32 if self.machine.dot_i16() && products.iter().flatten().all(fits_i16) => 2,
            F32 if are_loads_of(BF16)
                && self.machine.dot_bf16
                && !self.s.func().ok()?.is_strict() =>
            {
                2
            }
            _ => return None,
        };
        let (vectors, broadcasts): (Vec<_>, Vec<_>) = moving.partition(|read| read.uses(column));
        let is_packed = |vector: &&Stream| {
            let is_alone =
                |index: &Expr| !(index.uses_var(&step.var) && index.uses_var(&column.var));
            vector.indices.iter().all(is_alone)
                && vector.step_along(step.level).is_some()
                && stage.row(column).is_some_and(|row| !vector.uses(row))
                || self.can_prepare(stage, vector, column)
        };
        let is_filter = |vector: &&Stream| {
            are_loads_of(I16)
                && stage.row(column).is_none()
                && [column, step].map(|axis| vector.step_along(axis.level)) == [Some(1); 2]
        };
        let suits = step.length * products.len() as i64 >= FEWEST_INSTRUCTIONS * depth
            && !vectors.is_empty()
            && !broadcasts.is_empty()
            && (broadcasts.iter()).all(|read| read.step(step) == Stride::Near(1))
            && vectors.iter().all(|it| is_packed(it) || is_filter(it));
        suits.then_some(depth)
    }
}
