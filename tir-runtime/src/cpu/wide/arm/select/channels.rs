//! Selects the loads and stores that part interleaved channels, and join them.
//!
//! ```text
//! a = load [p]; b = load [p + 16]; c = load [p + 32]; green = unzip 1 of a, b, c   =>   _, green, _ = ld3 [p]
//! ```
//!
//! Where the vectors do not come straight from memory, or go straight there, they are shuffled.

use super::{Selector, a};
use crate::cpu::ssa::{Inst, Op, bytes};
use crate::cpu::wide::mir::{Address, Arg, Reg, Width};

impl Selector<'_> {
    pub(super) fn unzip(&mut self, inst: &Inst, channel: usize) -> Reg {
        self.load_channels(inst).map_or_else(
            || {
                self.shuffle(
                    &inst.args,
                    (channel..)
                        .step_by(inst.args.len())
                        .take(inst.ty.lanes.into()),
                )
            },
            |channels| channels[channel],
        )
    }

    pub(super) fn zip(&mut self, inst: &Inst, nth: usize) -> Reg {
        let (lanes, step) = (usize::from(inst.ty.lanes), inst.args.len());
        let positions = nth * lanes..(nth + 1) * lanes;
        self.shuffle(
            &inst.args,
            positions.map(|at| at % step * lanes + at / step),
        )
    }

    /// Every channel of the operands of `inst`, if they are fresh loads that lie end to end.
    fn load_channels(&mut self, inst: &Inst) -> Option<Vec<Reg>> {
        let Op::Load(first) = self.function[inst.args[0]].op else {
            return None;
        };
        let start = &self.function[inst.args[0]];
        for (nth, &arg) in inst.args.iter().enumerate() {
            let (load, offset) = (
                &self.function[arg],
                first.offset + (nth * bytes(inst.ty)) as i32,
            );
            let follows = load.args == start.args
                && load
                    .op
                    .access()
                    .is_some_and(|it| (it.offset, it.scale) == (offset, first.scale));
            self.fresh_load(arg).filter(|_| follows)?;
        }
        let (base, offset) = self.place(start);
        let memory = Arg::Memory(Address::at(self.plus(base, offset), 0));
        let code = a::channels(false, inst.args.len(), inst.ty);
        let earlier = (self.recent().take_while(|inst| !inst.stores()))
            .find(|inst| inst.code == code && inst.args.last() == Some(&memory));
        if let Some(earlier) = earlier {
            let written = earlier.args.iter().filter_map(|arg| match arg {
                Arg::WriteIn(reg, _) => Some(*reg),
                _ => None,
            });
            return Some(written.collect());
        }
        let channels = Vec::from_iter(inst.args.iter().map(|_| self.body.reg(Width::Vec128)));
        let mut args = self.list(&channels, Arg::WriteIn);
        args.push(memory);
        self.push(code, &args);
        Some(channels)
    }

    /// Replaces the stores of the other vectors of some channels, if `store` is of the last and follows them.
    pub(super) fn store_channels(&mut self, store: &Inst) -> Option<()> {
        let zip = &self.function[store.args[3]];
        let (count, size) = (zip.args.len(), bytes(zip.ty));
        (zip.op == Op::Zip(count.checked_sub(1)? as u8)).then_some(())?;
        let (base, last) = self.place(store);
        let start = last - ((count - 1) * size) as i64;
        let mut wanted = Vec::new();
        for nth in 0..count - 1 {
            let memory = self.displaced(base, start + (nth * size) as i64, size);
            wanted.push([memory, Arg::Read(self.zip(zip, nth))]);
        }
        let insts = &self.body[self.block].insts;
        let accesses = (0..insts.len())
            .rev()
            .filter(|&at| insts[at].touches_memory());
        let earlier = Vec::from_iter(accesses.take(count - 1));
        let is_wanted = |(&at, args): (&usize, &[Arg; 2])| {
            insts[at].code == a::store(true, size) && insts[at].args[..] == *args
        };
        (earlier.len() == count - 1 && earlier.iter().rev().zip(&wanted).all(is_wanted))
            .then_some(())?;
        for at in earlier {
            self.body[self.block].insts.remove(at);
        }
        self.tested = None;
        let channels = Vec::from_iter(zip.args.iter().map(|&it| self.reg(it)));
        let mut args = vec![Arg::Memory(Address::at(self.plus(base, start), 0))];
        args.extend(self.list(&channels, Arg::ReadIn));
        self.push(a::channels(true, count, zip.ty), &args);
        Some(())
    }
}
