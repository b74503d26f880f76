//! Selects what widens lanes, alone or as it adds, multiplies or shifts them. Each such instruction
//! takes the lower or the upper half of a register.
//!
//! ```text
//! s + (a[8..16] as u16) * 77   =>   umlal2 s, a, 77
//! ```

use smallvec::SmallVec;
use tir_core::ir::{Number, Scalar};

use super::super::{HALF, WHOLE};
use super::{Code, Selector, a, reads};
use crate::cpu::ssa::{Op, Value, bytes, signed, unsigned};
use crate::cpu::wide::mir::{Reg, Width};

/// The same half of some registers of narrow lanes.
pub(super) struct Halves {
    pub regs: SmallVec<[Reg; 2]>,
    scalar: Scalar,
    is_upper: bool,
}

impl Halves {
    /// The form of `code` that takes them.
    pub fn code(&self, code: Code) -> Code {
        (code.sized(self.scalar.bytes()).upper(self.is_upper)).unsigned(self.scalar.is_unsigned())
    }
}

/// What the lanes of a vector could be had from, in half their size.
#[derive(Clone, Copy)]
enum Narrow {
    /// Narrower lanes.
    Lanes(Value),
    /// A scalar that was converted from this type.
    Splat(Value, Scalar),
    Constant(Number),
}

fn holds(wide: Scalar, narrow: Scalar) -> bool {
    let ranges = wide.int_range().zip(narrow.int_range());
    ranges.is_some_and(|(wide, narrow)| wide.0 <= narrow.0 && narrow.1 <= wide.1)
}

impl Selector<'_> {
    /// The register and the offset at which the vector `value` lies, if it is only a part of another.
    pub(super) fn part_of(&mut self, value: Value) -> Option<(Reg, usize)> {
        let inst = &self.function[self.bare(value)];
        let Op::Shuffle(lanes) = &inst.op else {
            return None;
        };
        let (count, length) = (self.ty(inst.args[0]).lanes, lanes.len() as u16);
        let is_part =
            lanes.is_sorted_by(|a, b| a + 1 == *b) && length < count && lanes[0] % length == 0;
        is_part.then(|| {
            let whole = self.reg(inst.args[usize::from(lanes[0] / count)]);
            (
                whole,
                usize::from(lanes[0] % count) * inst.ty.scalar.bytes(),
            )
        })
    }

    /// A register that starts with what is at `offset` in `reg`.
    fn at_start(&mut self, (reg, offset): (Reg, usize)) -> Reg {
        match offset {
            0 => reg,
            _ => self.once(
                a::EXT.whole().with(offset as u32, 11),
                Width::Vec128,
                &reads(&[reg, reg]),
            ),
        }
    }

    /// The lanes of `value`, extended to this `size`.
    pub(super) fn widen(&mut self, value: Value, size: usize) -> Reg {
        let place = self.widened(value, size);
        self.at_start(place)
    }

    /// The same, at an offset in their register. Parts of one register share their steps.
    fn widened(&mut self, value: Value, to: usize) -> (Reg, usize) {
        let ty = self.ty(value);
        let (mut reg, mut offset) = self.part_of(value).unwrap_or_else(|| (self.reg(value), 0));
        let (mut size, is_unsigned) = (ty.scalar.bytes(), ty.scalar.is_unsigned());
        if is_unsigned && to >= 4 * size {
            let pick = |at: usize| match at % to < size && at / to < ty.lanes.into() {
                true => (offset + at / to * size + at % to) as u8,
                false => u8::MAX,
            };
            let picks = self.pattern_once(&Vec::from_iter((0..WHOLE).map(pick)), Width::Vec128);
            return (self.look_up(&[reg], picks), 0);
        }
        while size < to {
            let is_upper = offset >= HALF;
            // More of a core's units can interleave with zeros than can shift.
            let (code, operands) = match is_unsigned {
                true => {
                    let zip = if is_upper { a::ZIP2 } else { a::ZIP1 };
                    (
                        zip.whole().sized(size),
                        reads(&[reg, self.pattern_once(&[0], Width::Vec128)]),
                    )
                }
                false => (a::SSHLL.upper(is_upper).left(size, 0), reads(&[reg])),
            };
            reg = self.once(code, Width::Vec128, &operands);
            (offset, size) = (offset % HALF * 2, 2 * size);
        }
        (reg, offset)
    }

    fn narrow(&self, value: Value) -> Option<Narrow> {
        let inst = self.source(value);
        let converted = |value: Value| {
            let inst = self.source(value);
            let from = (inst.op == Op::Convert).then(|| inst.args[0])?;
            let scalar = self.ty(from).scalar;
            (scalar.is_int() && scalar.bytes() < inst.ty.scalar.bytes()).then_some(from)
        };
        match inst.op {
            Op::Constant(number) => Some(Narrow::Constant(number)),
            Op::Splat => Some(Narrow::Splat(
                inst.args[0],
                self.ty(converted(inst.args[0])?).scalar,
            )),
            _ => converted(value).map(Narrow::Lanes),
        }
    }

    /// What `values` are widened from, if they all are from one type.
    pub(super) fn halves(&mut self, values: &[Value]) -> Option<Halves> {
        let narrow: Option<SmallVec<[_; 2]>> = values.iter().map(|&it| self.narrow(it)).collect();
        self.halves_of(&narrow?, self.ty(values[0]).scalar.bytes())
    }

    fn halves_of(&mut self, narrow: &[Narrow], wide: usize) -> Option<Halves> {
        let size =
            Some(wide / 2).filter(|_| narrow.iter().any(|it| matches!(it, Narrow::Lanes(_))))?;
        let suits = |&scalar: &Scalar| {
            narrow.iter().all(|it| match *it {
                Narrow::Lanes(lanes) => holds(scalar, self.ty(lanes).scalar),
                Narrow::Splat(_, from) => holds(scalar, from),
                Narrow::Constant(number) => number.cast(scalar).cast(number.ty()) == number,
            })
        };
        let scalar = [unsigned(size), signed(size)].into_iter().find(suits)?;
        let places = Vec::from_iter(narrow.iter().map(|it| match *it {
            Narrow::Lanes(lanes) => {
                let (reg, offset) = self.widened(lanes, size);
                (reg, Some(offset))
            }
            Narrow::Splat(value, _) => (self.spread(value, size), None),
            Narrow::Constant(number) => {
                (self.pattern(&number.to_bits().to_le_bytes()[..size]), None)
            }
        }));
        let is_upper = places
            .iter()
            .all(|(_, offset)| offset.is_none_or(|it| it == HALF));
        let start = |(reg, offset): (Reg, Option<usize>)| {
            self.at_start((reg, offset.filter(|_| !is_upper).unwrap_or(0)))
        };
        Some(Halves {
            regs: places.into_iter().map(start).collect(),
            scalar,
            is_upper,
        })
    }

    /// `total + x * y`, or else their difference.
    pub(super) fn add_product(&mut self, is_sum: bool, total: Value, [x, y]: [Value; 2]) -> Reg {
        let ty = self.ty(total);
        // Unsigned lanes take a negative constant as the opposite operation.
        let negated = self
            .narrow(x)
            .zip(self.function.number(y))
            .map(|(lanes, factor)| {
                [
                    lanes,
                    Narrow::Constant(Number::from_int(-factor.to_int(), factor.ty())),
                ]
            });
        let widening = (self.halves(&[x, y]).map(|it| (it, is_sum)))
            .or_else(|| Some((self.halves_of(&negated?, ty.scalar.bytes())?, !is_sum)));
        let (code, factors) = match widening {
            Some((halves, is_sum)) => (
                halves.code(if is_sum { a::SMLAL } else { a::SMLSL }),
                reads(&halves.regs),
            ),
            None => (
                if is_sum { a::MLA } else { a::MLS }.lanes(ty),
                reads(&[self.reg(x), self.reg(y)]),
            ),
        };
        let total = self.reg(total);
        self.update(code, total, &factors)
    }

    /// `value << by` in one instruction, if it is widened first.
    pub(super) fn widen_and_shift(&mut self, value: Value, by: u32) -> Option<Reg> {
        let size = self.ty(value).scalar.bytes() / 2;
        let half = (by as usize <= 8 * size).then(|| self.halves(&[value]))??;
        if by as usize == 8 * size {
            let (zip, zeros) = (
                if half.is_upper { a::ZIP2 } else { a::ZIP1 },
                self.pattern(&[0]),
            );
            return Some(self.vector(zip.whole().sized(size), &[zeros, half.regs[0]]));
        }
        let code = a::SSHLL.upper(half.is_upper).left(size, by);
        Some(self.vector(code.unsigned(half.scalar.is_unsigned()), &half.regs))
    }

    /// The products of the lower halves of `factors`, and of the upper ones.
    pub(super) fn whole_products(&mut self, factors: &[Value]) -> [Reg; 2] {
        let (ty, regs) = (
            self.ty(factors[0]),
            [self.reg(factors[0]), self.reg(factors[1])],
        );
        let code = a::SMULL
            .sized(ty.scalar.bytes())
            .unsigned(ty.scalar.is_unsigned());
        let low = self.vector(code, &regs);
        match bytes(ty) > HALF {
            true => [low, self.vector(code.upper(true), &regs)],
            false => [low, low],
        }
    }

    pub(super) fn multiply_low_halves(&mut self, x: Value, y: Value) -> Reg {
        let is_unsigned = self.ty(x).scalar.is_unsigned();
        let (is_upper, regs) = match self.halves(&[x, y]) {
            Some(halves) => (halves.is_upper, halves.regs),
            None => {
                let low_words = |value| match self.function.int(value) {
                    Some(number) => self.pattern(&(number as u32).to_le_bytes()),
                    None => self.truncate(value, 4),
                };
                (false, [x, y].map(low_words).into())
            }
        };
        self.vector(
            a::SMULL.sized(4).unsigned(is_unsigned).upper(is_upper),
            &regs,
        )
    }
}
