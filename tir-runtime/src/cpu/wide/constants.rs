//! Keeps constants in the registers that an innermost loop has to spare, the most used first.
//!
//! ```text
//! loop { y = mul x, pool[0] }   =>   c = pool[0]
//!                                    loop { y = mul x, c }
//! ```
//!
//! The allocator cannot recompute a constant, and would spill it, so selection reads the pool at each
//! use. An instruction that takes a constant must take a register in its place too.

use regalloc2::VReg;
use rustc_hash::FxHashMap;

use super::isa::InstructionSet;
use super::mir::{Arg, Body, CLASSES, Constant, Label};
use super::pressure::Lives;

/// Registers that a loop leaves free, for the copies that two-operand instructions need.
const SLACK: usize = 1;

/// Loads constants at the end of `before`, for the loop that is made of `blocks`.
pub(super) fn hoist<I: InstructionSet>(
    body: &mut Body<I::Code>,
    before: Label,
    blocks: &[Label],
    isa: I,
) {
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
    let registers = isa.registers();
    for class in CLASSES {
        let spare = registers
            .count(class)
            .saturating_sub(Lives::of(body, blocks, class).pressure() + SLACK);
        for &(constant, _) in counts
            .iter()
            .filter(|(constant, _)| constant.width.class() == class)
            .take(spare)
        {
            let reg = body.reg(constant.width);
            let args = [Arg::Write(reg), Arg::Constant(constant)];
            body[before].push(isa.moves(constant.width).load, &args);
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
                && inst.code == isa.moves(constant.width).load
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
                arg.rename(&renamed);
            }
            true
        });
    }
}
