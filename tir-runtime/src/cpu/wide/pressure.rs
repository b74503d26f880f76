//! Keeps an innermost loop within the registers. regalloc2 copes badly with a loop that needs even
//! one too many, so the invariants that are used least go to the stack before it sees them.
//!
//! ```text
//! loop { s = add s, x }   =>   slot0 = x
//!                              loop { s = add s, slot0 }
//! ```
//!
//! Sound since an invariant is never written in the loop, so its slot stays equal to it. Innermost
//! loops never overlap, so each numbers its slots from zero. The count of live registers is only an
//! estimate, on which nothing but speed depends.

use regalloc2::{RegClass, VReg};
use rustc_hash::FxHashMap;

use super::isa::InstructionSet;
use super::mir::{Arg, Body, CLASSES, GENERAL, Inst, Label, Reg, VECTOR};

/// A vector that waits for more instructions than this is better loaded again, if registers are short.
const LONGEST_WAIT: usize = 8;

/// What a loop does with one virtual register.
struct Life {
    /// When it is defined, unless that is before the loop.
    defined: Option<usize>,
    last_use: usize,
    uses: usize,
}

/// The registers of one class in a loop, taking its blocks as one straight line.
pub(super) struct Lives {
    lives: FxHashMap<VReg, Life>,
    end: usize,
}

impl Lives {
    pub fn of<C>(body: &Body<C>, blocks: &[Label], class: RegClass) -> Self {
        let (mut lives, mut now) = (FxHashMap::default(), 0);
        let mut touch = |vreg: VReg, is_written: bool, now: usize| {
            if vreg.class() == class {
                let life = lives.entry(vreg).or_insert(Life {
                    defined: is_written.then_some(now),
                    last_use: now,
                    uses: 0,
                });
                (life.last_use, life.uses) = (now, life.uses + 1);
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
            block
                .exit
                .values()
                .iter()
                .for_each(|&value| touch(value, false, now));
        }
        Self {
            lives,
            end: now + 1,
        }
    }

    /// Those that the loop's `blocks` only read, each after its count of uses, the least used first.
    fn invariants<C>(&self, body: &Body<C>, blocks: &[Label]) -> Vec<(usize, VReg)> {
        let is_passed = |vreg: &VReg| {
            blocks
                .iter()
                .any(|&block| body[block].exit.values().contains(vreg))
        };
        let mut invariants: Vec<_> = (self.lives.iter())
            .filter(|(vreg, life)| life.defined.is_none() && !is_passed(vreg))
            .map(|(&vreg, life)| (life.uses, vreg))
            .collect();
        invariants.sort_unstable();
        invariants
    }

    /// The most that are needed at once.
    pub fn pressure(&self) -> usize {
        let mut changes = vec![0isize; self.end + 1];
        for life in self.lives.values() {
            let (start, end) = life
                .defined
                .map_or((0, self.end), |start| (start, life.last_use));
            changes[start] += 1;
            changes[end] -= 1;
        }
        let running = changes.iter().scan(0, |live, change| {
            *live += change;
            Some(*live)
        });
        running.max().unwrap_or(0) as usize
    }
}

/// Gives the loop's `blocks` their own copies of the addresses and counts that they only read.
/// A value that lives long has little claim to a register, however hot the loop that uses it.
pub(super) fn copy_invariants<I: InstructionSet>(
    body: &mut Body<I::Code>,
    before: Label,
    blocks: &[Label],
    isa: I,
) {
    let width = body.full_width(GENERAL);
    let mut copies = FxHashMap::default();
    for (_, vreg) in Lives::of(body, blocks, GENERAL).invariants(body, blocks) {
        let copy = body.reg(width);
        let args = [Arg::Write(copy), Arg::Read(Reg { vreg, width })];
        body[before].push(isa.moves(width).copy, &args);
        copies.insert(vreg, copy.vreg);
    }
    for &block in blocks {
        for arg in body[block].insts.iter_mut().flat_map(|inst| &mut inst.args) {
            arg.rename(&copies);
        }
    }
}

/// Loads vectors again where they are needed after a wait, as a pixel is by the next tap of a window.
/// Only a block that stores nothing is changed, so memory still holds the same.
pub(super) fn load_again<I: InstructionSet>(body: &mut Body<I::Code>, blocks: &[Label], isa: I) {
    if Lives::of(body, blocks, VECTOR).pressure() <= isa.registers().count(VECTOR) {
        return;
    }
    let only_computes = |inst: &Inst<I::Code>| match inst.args.first() {
        Some(Arg::Write(_) | Arg::WriteEarly(_) | Arg::Update(..)) => true,
        Some(Arg::Read(_) | Arg::Source(_)) => !inst.touches_memory(),
        _ => false,
    };
    for &block in blocks {
        if !body[block].insts.iter().all(only_computes) {
            continue;
        }
        // For each loaded register: the latest load of its value, and when that was last used.
        let mut loads = FxHashMap::<VReg, (Inst<I::Code>, Reg, Option<usize>)>::default();
        let mut insts = Vec::new();
        for (now, mut inst) in std::mem::take(&mut body[block].insts)
            .into_iter()
            .enumerate()
        {
            for arg in &mut inst.args {
                arg.for_each_reg(|reg, _| {
                    let Some((load, latest, used)) = loads.get_mut(&reg.vreg) else {
                        return;
                    };
                    if used
                        .replace(now)
                        .is_some_and(|then| now - then > LONGEST_WAIT)
                    {
                        *latest = body.reg(latest.width);
                        load.args[0] = Arg::Write(*latest);
                        insts.push(load.clone());
                    }
                    reg.vreg = latest.vreg;
                });
            }
            if let [Arg::Write(reg), Arg::Memory(_)] = inst.args[..]
                && reg.width.class() == VECTOR
            {
                loads.insert(reg.vreg, (inst.clone(), reg, None));
            }
            insts.push(inst);
        }
        body[block].insts = insts;
    }
}

/// Stores invariants at the end of `before`, and makes the loop's `blocks` read them at each use.
pub(super) fn relieve<I: InstructionSet>(
    body: &mut Body<I::Code>,
    before: Label,
    blocks: &[Label],
    isa: I,
) {
    let mut slots = FxHashMap::default();
    let registers = isa.registers();
    for class in CLASSES {
        let lives = Lives::of(body, blocks, class);
        let Some(excess @ 1..) = lives.pressure().checked_sub(registers.count(class)) else {
            continue;
        };
        let invariants = lives.invariants(body, blocks);
        let width = body.full_width(class);
        let moves = isa.moves(width);
        // One more goes, to leave a register that the others can be read into.
        for (_, vreg) in invariants.into_iter().take(excess + 1) {
            let slot = Arg::Slot(slots.len());
            body[before].push(moves.store, &[slot, Arg::Read(Reg { vreg, width })]);
            slots.insert(vreg, (slot, moves.load, width));
        }
    }
    if slots.is_empty() {
        return;
    }
    body.slots = body.slots.max(slots.len());
    for &block in blocks {
        let mut insts = Vec::new();
        for mut inst in std::mem::take(&mut body[block].insts) {
            for arg in &mut inst.args {
                if let Arg::Source(reg) = arg
                    && let Some(&(slot, ..)) = slots.get(&reg.vreg)
                {
                    *arg = slot;
                }
                arg.for_each_reg(|reg, _| {
                    if let Some(&(slot, code, width)) = slots.get(&reg.vreg) {
                        let copy = body.reg(width);
                        insts.push(Inst {
                            code,
                            args: [Arg::Write(copy), slot][..].into(),
                        });
                        reg.vreg = copy.vreg;
                    }
                });
            }
            insts.push(inst);
        }
        body[block].insts = insts;
    }
}
