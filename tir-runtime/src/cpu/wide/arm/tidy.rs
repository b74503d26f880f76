//! Cleans up after rules that reach past their operands, and that each make their own addresses.
//!
//! ```text
//! t = add p, i; x = load [t]; w = widen x; y = widening_multiply x, k   =>   x = load [p + i]
//!                                                                            y = widening_multiply x, k
//! ```

use regalloc2::VReg;
use rustc_hash::{FxHashMap, FxHashSet};

use super::WHOLE;
use super::opcodes::{self as a, Code, Form};
use crate::cpu::wide::isa::Registers;
use crate::cpu::wide::mir::{Address, Arg, Body, CLASSES, Inst, Label};
use crate::cpu::wide::pressure::Lives;

/// Registers that hoisting leaves to the constants of a loop.
const SLACK: usize = 4;

fn each_register(inst: &Inst<Code>, written: bool, mut visit: impl FnMut(VReg)) {
    for mut arg in inst.args.iter().copied() {
        arg.for_each_reg(|reg, is_written| {
            if is_written == written {
                visit(reg.vreg);
            }
        });
    }
}

/// Drops what nothing uses, and adds an index within the only access that needs the sum. `blocks` hold
/// every use of what they define, each after its definition.
pub(super) fn simplify(body: &mut Body<Code>, blocks: &[Label]) {
    let mut uses = FxHashMap::<VReg, u32>::default();
    for block in blocks.iter().map(|&block| &body[block]) {
        let mut count = |vreg| *uses.entry(vreg).or_default() += 1;
        block.exit.values().iter().copied().for_each(&mut count);
        (block.insts.iter()).for_each(|inst| each_register(inst, false, &mut count));
    }
    for &block in blocks.iter().rev() {
        let insts = &mut body[block].insts;
        drop_unused(insts, &mut uses);
        if join_indices(insts, &mut uses) {
            drop_unused(insts, &mut uses);
        }
    }
}

fn drop_unused(insts: &mut Vec<Inst<Code>>, uses: &mut FxHashMap<VReg, u32>) {
    insts.reverse();
    insts.retain(|inst| {
        let (mut has_result, mut is_used) = (false, inst.code == a::NOTHING);
        each_register(inst, true, |vreg| {
            (has_result, is_used) = (true, is_used || uses.get(&vreg) > Some(&0));
        });
        if has_result && !is_used {
            each_register(inst, false, |vreg| *uses.entry(vreg).or_default() -= 1);
        }
        is_used || !has_result
    });
    insts.reverse();
}

/// Returns whether it changed any address.
fn join_indices(insts: &mut [Inst<Code>], uses: &mut FxHashMap<VReg, u32>) -> bool {
    let (mut sums, mut has_changed) = (FxHashMap::default(), false);
    for inst in insts {
        let is_sum = |&shift: &u32| inst.code == a::ADD.long(true).with(shift, 10);
        if let [Arg::Write(sum), Arg::Read(base), Arg::Read(index)] = inst.args[..]
            && let Some(shift) = (0..4).find(is_sum)
            && uses.get(&sum.vreg) == Some(&1)
        {
            sums.insert(sum.vreg, Address::at(base, 0).plus(index, 1 << shift));
        }
        for arg in &mut inst.args {
            if let (Form::Access(bytes), Arg::Memory(address)) = (inst.code.form, arg)
                && (address.index, address.offset) == (None, 0)
                && let Some(&sum) = sums.get(&address.base.vreg)
                && (sum.scale == 1 || usize::from(sum.scale) == bytes && bytes < WHOLE)
            {
                uses.insert(address.base.vreg, 0);
                for part in [sum.base].iter().chain(&sum.index) {
                    *uses.entry(part.vreg).or_default() += 1;
                }
                (*address, has_changed) = (sum, true);
            }
        }
    }
    has_changed
}

/// Moves what a rule made of invariants to the end of `before`, while the loop has registers to spare.
pub(super) fn hoist(body: &mut Body<Code>, before: Label, blocks: &[Label], registers: &Registers) {
    let mut spare = CLASSES.map(|class| {
        (registers.count(class)).saturating_sub(Lives::of(body, blocks, class).pressure() + SLACK)
    });
    let (mut varying, mut passed) = (FxHashSet::default(), FxHashSet::<VReg>::default());
    (blocks.iter()).for_each(|&block| passed.extend(body[block].exit.values()));
    let mut hoisted = Vec::new();
    for &block in blocks {
        varying.extend(body[block].params.iter().copied());
        body[block].insts.retain(|inst| {
            let mut varies = !matches!(inst.code.form, Form::Plain | Form::FromZero);
            each_register(inst, false, |vreg| varies |= varying.contains(&vreg));
            if let (Some(Arg::Write(result)), false) = (inst.args.first(), varies)
                && !passed.contains(&result.vreg)
                && let spare @ 1.. = &mut spare[result.vreg.class() as usize]
            {
                *spare -= 1;
                hoisted.push(inst.clone());
                return false;
            }
            each_register(inst, true, |vreg| _ = varying.insert(vreg));
            true
        });
    }
    body[before].insts.extend(hoisted);
}
