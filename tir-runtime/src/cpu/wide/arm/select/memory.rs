//! Selects loads and stores. An address has an index or an offset, so with both it takes an addition,
//! which its neighbours share.

use super::super::immediates;
use super::{Code, Selector, a, reads};
use crate::cpu::ssa::{Inst, Op, Value, bytes};
use crate::cpu::wide::mir::{Address, Arg, Reg, Width};

impl Selector<'_> {
    /// `base + offset`, in a register.
    pub(super) fn plus(&mut self, base: Reg, offset: i64) -> Reg {
        match immediates::arithmetic([a::ADD_NUMBER, a::SUB_NUMBER], offset) {
            _ if offset == 0 => base,
            Some(code) => self.once(code.long(true), Width::Int64, &reads(&[base])),
            None => {
                let offset = self.pattern_once(&offset.to_le_bytes(), Width::Int64);
                self.once(a::ADD.long(true), Width::Int64, &reads(&[base, offset]))
            }
        }
    }

    /// The address of an access, as a register and any offset.
    pub(super) fn place(&mut self, inst: &Inst) -> (Reg, i64) {
        let access = inst.op.access().expect("it is an access");
        let (base, ahead) = self.stepped(inst.args[0]);
        let offset = i64::from(access.offset) + i64::from(ahead);
        if self.function.int(inst.args[1]) == Some(0) {
            return (base, offset);
        }
        let (index, steps) = self.stepped(inst.args[1]);
        let sum = a::ADD.long(true).with(access.scale.ilog2(), 10);
        (
            self.once(sum, Width::Int64, &reads(&[base, index])),
            offset + i64::from(steps) * i64::from(access.scale),
        )
    }

    /// The same, with an offset that an access of so many `bytes` can have.
    fn address(&mut self, inst: &Inst, bytes: usize) -> Arg {
        let (base, offset) = self.place(inst);
        self.displaced(base, offset, bytes)
    }

    pub(super) fn displaced(&mut self, base: Reg, offset: i64, bytes: usize) -> Arg {
        let rests = [offset, offset.rem_euclid(0x1000), offset.rem_euclid(0x100)];
        let rest = (rests
            .into_iter()
            .find(|&it| immediates::is_offset(it, bytes)))
        .unwrap_or(0);
        Arg::Memory(Address::at(self.plus(base, offset - rest), rest as i32))
    }

    pub(super) fn load(&mut self, inst: &Inst) -> Reg {
        let (size, is_general) = (bytes(inst.ty), self.is_general(inst.ty));
        let code = match is_general && inst.ty.scalar.is_signed() && size < 4 {
            true => a::load_signed(false, size),
            false => a::load(!is_general, size),
        };
        let memory = self.address(inst, size);
        self.write(code, self.width(inst.ty), &[memory])
    }

    /// The load that gave `value`, if it is recent and nothing has been stored since.
    pub(super) fn fresh_load(&mut self, value: Value) -> Option<Arg> {
        let is_load = matches!(self.function[value].op, Op::Load(_));
        let reg = is_load.then(|| self.reg(value))?;
        let mut fresh = self.recent().take_while(|inst| !inst.stores());
        fresh.find_map(|inst| match inst.args[..] {
            [Arg::Write(loaded), memory @ Arg::Memory(_)] if loaded == reg => Some(memory),
            _ => None,
        })
    }

    /// `value` as `code` would load it, if it is a [fresh load](Self::fresh_load) of as many bytes.
    pub(super) fn reload(&mut self, value: Value, code: Code, width: Width) -> Option<Reg> {
        let memory = self.fresh_load(value)?;
        let mut fresh = self.recent().take_while(|inst| !inst.stores());
        let earlier = fresh.find_map(|inst| match inst.args[..] {
            [Arg::Write(reg), at] if (inst.code, at) == (code, memory) => Some(reg),
            _ => None,
        });
        drop(fresh);
        Some(earlier.unwrap_or_else(|| self.write(code, width, &[memory])))
    }

    pub(in crate::cpu::wide::arm) fn store_or_prefetch(&mut self, inst: &Inst) {
        let Some(&value) = inst.args.get(3) else {
            let memory = self.address(inst, 8);
            // In place of a register, zero asks for the first cache.
            return self.push(a::PREFETCH, &[memory, Arg::Byte(0)]);
        };
        if self.store_channels(inst).is_some() {
            return;
        }
        let size = bytes(self.ty(value));
        let (is_vector, data) = match self.lane_of(value) {
            Some((vector, 0)) => (true, Arg::Read(vector)),
            Some((vector, lane)) => {
                let moved = self.vector(a::DUP_LANE.whole().at_lane(size, lane), &[vector]);
                (true, Arg::Read(moved))
            }
            None if self.is_general(self.ty(value)) => (false, self.or_zero(value)),
            None => (true, self.read(value)),
        };
        let memory = self.address(inst, size);
        self.push(a::store(is_vector, size), &[memory, data]);
    }
}
