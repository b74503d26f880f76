//! Constants. The allocator cannot recompute them, so each use reads the pool, except that an
//! innermost loop keeps as many in registers as it has registers to spare.

use iced_x86::Code;
use regalloc2::VReg;
use rustc_hash::FxHashMap;

use super::mir::{Arg, Body, Constant, Inst, Label, Reg, Width};
use super::pressure::Lives;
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

/// Loads constants at the end of `before`, for the loop that is made of `blocks`.
pub(super) fn hoist(body: &mut Body, before: Label, blocks: &[Label], isa: Isa) {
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
    for (class, registers) in isa.registers() {
        let spare = registers.saturating_sub(Lives::of(body, blocks, class).pressure() + SLACK);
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
        .flat_map(|&block| body[block].exit.values())
        .copied()
        .collect();
    let mut renamed = FxHashMap::<VReg, VReg>::default();
    for &block in blocks {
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
