//! Joins two loads, or two stores, of neighbouring registers' worth.
//!
//! ```text
//! x = load [p + 16]; y = load [p + 32]   =>   x, y = load pair [p + 16]
//! ```
//!
//! A load moves up past other loads, and a store down past nothing that touches memory.

use regalloc2::VReg;
use rustc_hash::FxHashMap;

use super::immediates::{is_offset, is_pair_offset};
use super::opcodes::{self as a, Code, Form};
use super::{HALF, WHOLE};
use crate::cpu::wide::mir::{Address, Arg, Block, Body, Inst, Label, Reg, Width};

/// The furthest that an access moves. Its register is taken for so much longer.
const REACH: usize = 4;

/// The register and the address of a load or a store that has no index.
fn parts(inst: &Inst<Code>) -> Option<(Arg, Address)> {
    match (inst.code.form, &inst.args[..]) {
        (Form::Access(_), &[data, Arg::Memory(at)] | &[Arg::Memory(at), data]) => {
            at.index.is_none().then_some((data, at))
        }
        _ => None,
    }
}

/// The one instruction that does both.
fn joined(first: &Inst<Code>, second: &Inst<Code>) -> Option<Inst<Code>> {
    let mut both = [
        parts(first)?,
        parts(second).filter(|_| first.code == second.code)?,
    ];
    both.sort_by_key(|(_, at)| at.offset);
    let [(low, at), (high, next)] = both;
    let code = a::pair(first.code).filter(|_| at.base == next.base)?;
    let Form::Pair(bytes) = code.form else {
        return None;
    };
    let suits = next.offset - at.offset == bytes as i32 && is_pair_offset(at.offset.into(), bytes);
    let args = match first.stores() {
        true => [Arg::Memory(at), low, high],
        false => [low, high, Arg::Memory(at)],
    };
    suits.then(|| Inst {
        code,
        args: args[..].into(),
    })
}

pub(super) fn join(block: &mut Block<Code>) {
    // Neoverse cores dispatch a pair of whole vectors in three slots, and two loads in two.
    let is_hot = block.is_aligned;
    let pays =
        |inst: &Inst<Code>| parts(inst).is_some() && !(is_hot && inst.code == a::load(true, WHOLE));
    let mut done: Vec<Inst<Code>> = Vec::new();
    'next: for inst in std::mem::take(&mut block.insts) {
        let nearby = (0..done.len()).rev().take(REACH);
        for at in nearby.filter(|_| pays(&inst)) {
            if let Some(pair) = joined(&done[at], &inst) {
                if inst.stores() {
                    done.remove(at);
                    done.push(pair);
                } else {
                    done[at] = pair;
                }
                continue 'next;
            }
            if done[at].stores() || inst.stores() && done[at].touches_memory() {
                break;
            }
        }
        done.push(inst);
    }
    block.insts = done;
}

/// Loads a pair of half vectors as one whole, if all that is done with each is to widen its `f16`s.
pub(super) fn widen_from_wholes(body: &mut Body<Code>, block: Label, uses: &FxHashMap<VReg, u32>) {
    for at in 0..body[block].insts.len() {
        let insts = &body[block].insts;
        let [Arg::Write(low), Arg::Write(high), Arg::Memory(address)] = insts[at].args[..] else {
            continue;
        };
        let widening = |half: Reg| {
            let is_it =
                |inst: &Inst<Code>| inst.code == a::FCVTL && inst.args[1] == Arg::Read(half);
            (at..insts.len())
                .find(|&it| is_it(&insts[it]))
                .filter(|_| uses.get(&half.vreg) == Some(&1))
        };
        if Some(insts[at].code) == a::pair(a::load(true, HALF))
            && is_offset(address.offset.into(), WHOLE)
            && let [Some(low), Some(high)] = [low, high].map(widening)
        {
            let whole = body.reg(Width::Vec128);
            let insts = &mut body[block].insts;
            insts[at] = Inst {
                code: a::load(true, WHOLE),
                args: [Arg::Write(whole), Arg::Memory(address)][..].into(),
            };
            (insts[low].args[1], insts[high].args[1]) = (Arg::Read(whole), Arg::Read(whole));
            insts[high].code = a::FCVTL.upper(true);
        }
    }
}
