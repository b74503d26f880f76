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
use crate::cpu::wide::mir::{Address, Arg, Body, CLASSES, GENERAL, Inst, Label, Width};
use crate::cpu::wide::pressure::Lives;

/// Registers that hoisting leaves to the constants of a loop.
const SLACK: usize = 4;
const FEW_ACCESSES: usize = 2;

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
    let mut uses = count_uses(body, blocks);
    for &block in blocks.iter().rev() {
        let insts = &mut body[block].insts;
        drop_unused(insts, &mut uses);
        if join_indices(insts, &mut uses) {
            drop_unused(insts, &mut uses);
        }
    }
}

pub(super) fn count_uses(body: &Body<Code>, blocks: &[Label]) -> FxHashMap<VReg, u32> {
    let mut uses = FxHashMap::<VReg, u32>::default();
    for block in blocks.iter().map(|&block| &body[block]) {
        let mut count = |vreg| *uses.entry(vreg).or_default() += 1;
        block.exit.values().iter().copied().for_each(&mut count);
        (block.insts.iter()).for_each(|inst| each_register(inst, false, &mut count));
    }
    uses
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

/// Gives an access whose offset is too large for it an index instead, which is set at the end of `before`. That saves a
/// loop the addition, if it has registers to spare and few accesses share that.
pub(super) fn index_far_offsets(
    body: &mut Body<Code>,
    before: Label,
    blocks: &[Label],
    failures: &[Label],
    registers: &Registers,
) {
    let far = |inst: &Inst<Code>| match (inst.code.far_addend()?, &inst.args[..]) {
        (addend, &[Arg::Write(sum), Arg::Read(base)]) => Some((sum.vreg, base, addend)),
        _ => None,
    };
    let sums = Vec::from_iter(
        blocks
            .iter()
            .flat_map(|&it| &body[it].insts)
            .filter_map(far),
    );
    if sums.is_empty() {
        return;
    }
    let all = [blocks, failures].concat();
    let (uses, pressure) = (
        count_uses(body, &all),
        Lives::of(body, blocks, GENERAL).pressure(),
    );
    let mut spare = registers.count(GENERAL).saturating_sub(pressure + SLACK);
    for (sum, base, addend) in sums {
        let mut accesses = Vec::new();
        for &block in blocks {
            for (at, inst) in body[block].insts.iter().enumerate() {
                let is_own = |arg: &Arg| matches!(arg, Arg::Memory(it) if (it.base.vreg, it.index) == (sum, None));
                let own = inst.args.iter().position(is_own);
                // Whole vectors are better in pairs.
                accesses.extend(
                    own.filter(|_| matches!(inst.code.form, Form::Access(..WHOLE)))
                        .map(|arg| (block, at, arg)),
                );
            }
        }
        if uses.get(&sum) != Some(&(accesses.len() as u32))
            || accesses.len() > FEW_ACCESSES.min(spare)
        {
            continue;
        }
        spare -= accesses.len();
        for (block, at, arg) in accesses {
            let index = body.reg(Width::Int64);
            if let Arg::Memory(address) = &mut body[block].insts[at].args[arg] {
                let old = std::mem::replace(address, Address::at(base, 0).plus(index, 1));
                let offset = body.constant(
                    &(i64::from(addend) + i64::from(old.offset)).to_le_bytes(),
                    Width::Int64,
                );
                body[before].push(
                    a::load(false, 8),
                    &[Arg::Write(index), Arg::Constant(offset)],
                );
            }
        }
    }
    simplify(body, &all);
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
