//! Selects what moves lanes: by an instruction with a fixed pattern if one fits, and else by a table.

use regalloc2::PReg;
use smallvec::SmallVec;

use super::super::{HALF, WHOLE};
use super::{Code, Selector, a, reads};
use crate::cpu::ssa::{Inst, Op, Value};
use crate::cpu::wide::mir::{Arg, Reg, VECTOR, Width};

/// The sizes of lanes.
const UNITS: [usize; 4] = [8, 4, 2, 1];
/// Where lists of neighbouring registers start. They take turns, so that several can be in use at once.
const LISTS: [usize; 6] = [28, 24, 20, 16, 4, 0];

/// Which source a byte comes from, and which byte of that it is.
pub(super) type Pick = (usize, usize);

/// The instruction on two sources that gives `picks`, and which sources those are.
fn two_sources(picks: &[Pick]) -> Option<(Code, [usize; 2])> {
    let widths = [WHOLE, HALF].into_iter().filter(|&it| picks.len() <= it);
    let orders = [[0, 0], [0, 1], [1, 0]].into_iter();
    let mut all = widths.flat_map(|width| orders.clone().map(move |order| (width, order)));
    all.find_map(|(width, order)| {
        // Whether each lane of this size is that lane of the two sources, end to end.
        let gives = |unit: usize, lane: &dyn Fn(usize) -> usize| {
            let byte = |at: usize| lane(at / unit) * unit + at % unit;
            (0..picks.len()).all(|at| picks[at] == (order[byte(at) / width], byte(at) % width))
        };
        let permutation = UNITS
            .into_iter()
            .filter(|&unit| unit < width)
            .find_map(|unit| {
                let count = width / unit;
                (0..2).find_map(|nth| {
                    let code = match () {
                        _ if gives(unit, &|at| 2 * at + nth) => [a::UZP1, a::UZP2],
                        _ if gives(unit, &|at| at % 2 * count + nth * count / 2 + at / 2) => {
                            [a::ZIP1, a::ZIP2]
                        }
                        _ if gives(unit, &|at| at % 2 * count + at / 2 * 2 + nth) => {
                            [a::TRN1, a::TRN2]
                        }
                        _ => return None,
                    };
                    Some(code[nth].sized(unit))
                })
            });
        let start = picks[0].1;
        let rotation =
            || (start < width && gives(1, &|at| start + at)).then(|| a::EXT.with(start as u32, 11));
        Some((permutation.or_else(rotation)?.upper(width == WHOLE), order))
    })
}

/// The instruction on the first source alone that gives `picks`.
fn one_source(picks: &[Pick]) -> Option<Code> {
    let gives =
        |byte: &dyn Fn(usize) -> usize| (0..picks.len()).all(|at| picks[at] == (0, byte(at)));
    UNITS.into_iter().find_map(|unit| {
        let lane = picks[0].1 / unit;
        if gives(&|at| lane * unit + at % unit) {
            return Some(a::DUP_LANE.whole().at_lane(unit, lane));
        }
        let reversals = [(2, a::REV16), (4, a::REV32), (8, a::REV64)].into_iter();
        let mut fitting =
            reversals.filter(|&(group, _)| group > unit && gives(&|at| at ^ (group - unit)));
        Some(fitting.next()?.1.whole().sized(unit))
    })
}

/// The source that `picks` keep but for one lane, the instruction that fills that, and where it comes from.
fn one_lane(picks: &[Pick]) -> Option<(usize, Code, usize)> {
    let mut all = (0..2).flat_map(|kept| UNITS.map(|unit| (kept, unit)));
    all.find_map(|(kept, unit)| {
        let mut changed = (0..picks.len()).filter(|&at| picks[at] != (kept, at));
        let start = changed.next()? / unit * unit;
        let (source, from) = picks[start];
        let is_lane = from % unit == 0
            && changed.all(|at| at < start + unit)
            && (0..unit).all(|at| picks.get(start + at) == Some(&(source, from + at)));
        is_lane.then(|| {
            (
                kept,
                a::INS_LANE
                    .at_lane(unit, start / unit)
                    .with(from as u32, 11),
                source,
            )
        })
    })
}

impl Selector<'_> {
    pub(super) fn move_lanes(&mut self, inst: &Inst) -> Reg {
        let (args, size) = (&inst.args[..], inst.ty.scalar.bytes());
        match inst.op {
            Op::Splat => self.spread(args[0], size),
            Op::Extract(lane) => {
                let vector = self.reg(args[0]);
                match lane {
                    _ if self.is_general(inst.ty) => self.lane(vector, inst.ty.scalar, lane.into()),
                    0 => vector,
                    _ => self.vector(a::DUP_LANE.whole().at_lane(size, lane.into()), &[vector]),
                }
            }
            Op::Insert(lane) => {
                let (code, source) = match self.element(args[1]) {
                    Some((reg, from)) => (a::INS_LANE.with((from * size) as u32, 11), reg),
                    None => (a::INS, self.reg(args[1])),
                };
                let vector = self.reg(args[0]);
                self.update(code.at_lane(size, lane.into()), vector, &reads(&[source]))
            }
            Op::Shuffle(ref lanes) => self.shuffle(args, lanes.iter().map(|&lane| lane.into())),
            _ => self.unsupported(inst.ty),
        }
    }

    /// The low `size` bytes of the scalar `value`, in every lane.
    pub(super) fn spread(&mut self, value: Value, size: usize) -> Reg {
        let (own, converted) = (self.ty(value).scalar.bytes(), self.source(value));
        let is_resized = converted.op == Op::Convert && self.is_general(converted.ty);
        if is_resized
            && own > size
            && self.is_general(self.ty(converted.args[0]))
            && self.ty(converted.args[0]).scalar.bytes() == size
        {
            return self.spread(converted.args[0], size);
        }
        let (code, source) = match self.element(value) {
            Some((reg, lane)) => (a::DUP_LANE.at_lane(size, lane * own / size), reg),
            None => (a::DUP.at_lane(size, 0), self.reg(value)),
        };
        self.once(code.whole(), Width::Vec128, &reads(&[source]))
    }

    /// These `lanes` of up to four vectors of one type, laid end to end.
    pub(super) fn shuffle(&mut self, vectors: &[Value], lanes: impl Iterator<Item = usize>) -> Reg {
        let ty = self.ty(vectors[0]);
        let (size, count) = (ty.scalar.bytes(), usize::from(ty.lanes));
        let (mut sources, mut picks) = (SmallVec::<[Value; 4]>::new(), Vec::new());
        for lane in lanes {
            let vector = vectors[lane / count];
            let nth = (sources.iter().position(|&it| it == vector)).unwrap_or_else(|| {
                sources.push(vector);
                sources.len() - 1
            });
            picks.extend((0..size).map(|byte| (nth, lane % count * size + byte)));
        }
        let regs: SmallVec<[Reg; 4]> = sources.iter().map(|&it| self.reg(it)).collect();
        if picks.iter().zip(0..).all(|(&pick, at)| pick == (0, at)) {
            return regs[0];
        }
        if let Some(code) = one_source(&picks) {
            return self.once(code, Width::Vec128, &reads(&regs));
        }
        if let Some((code, order)) = two_sources(&picks) {
            let truncated = UNITS
                .into_iter()
                .find(|&it| code == a::UZP1.whole().sized(it));
            return (truncated
                .and_then(|size| self.shift_and_truncate(order.map(|it| sources[it]), size)))
            .unwrap_or_else(|| self.once(code, Width::Vec128, &reads(&order.map(|it| regs[it]))));
        }
        if let Some((kept, code, source)) = one_lane(&picks) {
            return self.update(code, regs[kept], &reads(&[regs[source]]));
        }
        if regs.len() == 2 && picks.iter().zip(0..).all(|(pick, at)| pick.1 == at) {
            let mask = self.pattern(&Vec::from_iter(
                picks.iter().map(|pick| 0xff * pick.0 as u8),
            ));
            return self.update(a::BIT.whole(), regs[0], &reads(&[regs[1], mask]));
        }
        // In the order of `vectors`, so that shuffles of the same ones want the same registers.
        let mut table = sources.clone();
        table.sort_by_key(|source| vectors.iter().position(|it| it == source));
        let place = |nth: usize| table.iter().position(|&it| it == sources[nth]).unwrap_or(0);
        let bytes = picks
            .iter()
            .map(|&(nth, byte)| (place(nth) * WHOLE + byte) as u8);
        let index = self.pattern_once(&Vec::from_iter(bytes), Width::Vec128);
        let table = Vec::from_iter(table.iter().map(|&it| self.reg(it)));
        self.look_up(&table, index)
    }

    /// The bytes of up to four registers that those of `index` name.
    pub(super) fn look_up(&mut self, table: &[Reg], index: Reg) -> Reg {
        let mut args = match table {
            [_] => reads(table),
            _ => self.list(table, Arg::ReadIn),
        };
        args.push(Arg::Read(index));
        self.once(
            a::TBL.whole().with(table.len() as u32 - 1, 13),
            Width::Vec128,
            &args,
        )
    }

    /// `regs` as operands in neighbouring registers: where they were last, or else in the next list.
    pub(super) fn list(&self, regs: &[Reg], arg: fn(Reg, PReg) -> Arg) -> SmallVec<[Arg; 4]> {
        let starts = || {
            self.recent().filter_map(|inst| {
                inst.args.iter().find_map(|arg| match *arg {
                    Arg::ReadIn(reg, place) | Arg::WriteIn(reg, place)
                        if place.class() == VECTOR =>
                    {
                        Some((reg, place.hw_enc()))
                    }
                    _ => None,
                })
            })
        };
        let next = || {
            let mut firsts = Vec::from_iter(starts().map(|(reg, _)| reg.vreg));
            firsts.sort_unstable();
            firsts.dedup();
            LISTS[firsts.len() % LISTS.len()]
        };
        let start = starts()
            .find(|it| it.0 == regs[0])
            .map_or_else(next, |it| it.1);
        (start..)
            .zip(regs)
            .map(|(number, &reg)| arg(reg, PReg::new(number, VECTOR)))
            .collect()
    }
}
