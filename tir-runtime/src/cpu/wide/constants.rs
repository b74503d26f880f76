//! Constants. The allocator cannot recompute them, so each use reads the pool, except that an
//! innermost loop keeps as many in registers as it has registers to spare.

use iced_x86::Code;
use regalloc2::{RegClass, VReg};
use rustc_hash::FxHashMap;

use super::allocate::MASK_REGISTERS;
use super::mir::{Arg, Body, Constant, Exit, Inst, Label, MASK, Reg, VECTOR, Width};
use super::select::Selector;
use super::{Isa, opcodes as x};
use crate::cpu::ssa::Value;

/// Registers that a loop leaves free, for the copies that two-operand instructions need.
const SLACK: usize = 1;

impl Selector<'_> {
    pub fn constant(&mut self, value: Value) -> Reg {
        let width = self.width(self.ty(value));
        match (width, self.function.int(value)) {
            (Width::Qword, Some(number)) => self.word(number),
            (Width::Mask, _) => {
                let lanes = self.function.constant_bytes(value).unwrap_or_default();
                self.mask_constant(
                    lanes
                        .iter()
                        .rev()
                        .fold(0, |bits, &lane| bits << 1 | u64::from(lane)),
                )
            }
            _ => self.pattern(
                &self.function.constant_bytes(value).unwrap_or_default(),
                width,
            ),
        }
    }

    pub fn mask_constant(&mut self, bits: u64) -> Reg {
        let constant = self.body.constant(&bits.to_le_bytes(), Width::Mask);
        self.write(
            load_code(Width::Mask, self.isa),
            Width::Mask,
            &[Arg::Constant(constant)],
        )
    }

    /// A register filled with `pattern`.
    pub fn pattern(&mut self, pattern: &[u8], width: Width) -> Reg {
        if pattern.iter().all(|&byte| byte == 0) {
            return self.vector(x::XORPS, width, &[Arg::Again, Arg::Again]);
        }
        let constant = self.pooled(pattern, width);
        self.write(load_code(width, self.isa), width, &[constant])
    }

    /// A memory operand filled with `pattern`.
    pub fn pooled(&mut self, pattern: &[u8], width: Width) -> Arg {
        Arg::Constant(self.body.constant(pattern, width))
    }
}

fn load_code(width: Width, isa: Isa) -> Code {
    if width == Width::Mask {
        Code::VEX_Kmovq_kr_km64
    } else {
        x::MOVUPS.code(isa.avx512, width)
    }
}

/// Loads constants at the end of `before`, for the loop whose blocks are `body.hot[first..]`.
pub(super) fn hoist(body: &mut Body, before: Label, first: usize, isa: Isa) {
    let blocks = body.hot[first..].to_vec();
    let mut counts = Vec::<(Constant, usize)>::new();
    let mut positions = FxHashMap::default();
    for arg in blocks
        .iter()
        .flat_map(|&block| &body[block].insts)
        .flat_map(|inst| &inst.args)
    {
        if let Arg::Constant(constant) = *arg {
            let position = *positions.entry(constant).or_insert_with(|| {
                counts.push((constant, 0));
                counts.len() - 1
            });
            counts[position].1 += 1;
        }
    }
    if counts.is_empty() {
        return;
    }
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let mut held = FxHashMap::default();
    for (class, registers) in [(VECTOR, isa.vector_registers()), (MASK, MASK_REGISTERS)] {
        let spare = registers.saturating_sub(pressure(body, &blocks, class) + SLACK);
        for &(constant, _) in counts
            .iter()
            .filter(|(constant, _)| constant.width.class() == class)
            .take(spare)
        {
            let reg = body.reg(constant.width);
            let args = [Arg::Write(reg), Arg::Constant(constant)][..].into();
            body[before].insts.push(Inst {
                code: load_code(constant.width, isa),
                args,
            });
            held.insert(constant, reg);
        }
    }
    // A load of such a constant goes, unless it feeds a parameter, which needs a copy anyway.
    let passed: Vec<VReg> = blocks
        .iter()
        .flat_map(|&block| passed_on(&body[block].exit))
        .copied()
        .collect();
    let mut renamed = FxHashMap::<VReg, VReg>::default();
    for &block in &blocks {
        body[block].insts.retain_mut(|inst| {
            if let [Arg::Write(reg), Arg::Constant(constant)] = inst.args[..]
                && let Some(held) = held.get(&constant)
                && inst.code == load_code(constant.width, isa)
                && !passed.contains(&reg.vreg)
            {
                renamed.insert(reg.vreg, held.vreg);
                return false;
            }
            for arg in &mut inst.args {
                if let Arg::Constant(constant) = arg
                    && let Some(&reg) = held.get(constant)
                {
                    *arg = Arg::Read(reg);
                }
                arg.for_each_reg(|reg, _| {
                    reg.vreg = renamed.get(&reg.vreg).copied().unwrap_or(reg.vreg)
                });
            }
            true
        });
    }
}

fn passed_on(exit: &Exit) -> &[VReg] {
    match exit {
        Exit::Jump(_, values) => values,
        _ => &[],
    }
}

/// The most registers of `class` that the loop needs at once, taking its blocks as one straight line.
fn pressure(body: &Body, blocks: &[Label], class: RegClass) -> usize {
    // When each register is defined, if that is within the loop, and when it is last used.
    let mut lives = FxHashMap::<VReg, (Option<usize>, usize)>::default();
    let mut now = 0;
    let mut touch = |vreg: VReg, is_written: bool, now: usize| {
        if vreg.class() == class {
            lives
                .entry(vreg)
                .or_insert((is_written.then_some(now), now))
                .1 = now;
        }
    };
    for block in blocks.iter().map(|&block| &body[block]) {
        block
            .params
            .iter()
            .for_each(|&param| touch(param, true, now));
        for inst in &block.insts {
            now += 1;
            for mut arg in inst.args.iter().copied() {
                arg.for_each_reg(|reg, is_written| touch(reg.vreg, is_written, now));
            }
        }
        now += 1;
        passed_on(&block.exit)
            .iter()
            .for_each(|&value| touch(value, false, now));
    }
    let mut changes = vec![0isize; now + 2];
    for (defined, last) in lives.into_values() {
        let (start, end) = defined.map_or((0, now + 1), |start| (start, last));
        changes[start] += 1;
        changes[end] -= 1;
    }
    let running = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(*live)
    });
    running.max().unwrap_or(0) as usize
}
