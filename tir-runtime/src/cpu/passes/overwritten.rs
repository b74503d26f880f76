//! Drops the stores that are overwritten before anything can read them, such as all but the last
//! of an unrolled reduction into memory.
//!
//! ```text
//! store y[i] = a; store y[i] = a + b   =>   store y[i] = a + b
//! ```
//!
//! Sound when both have the same address, mask and type, and no load of that memory, call, return, loop
//! or branch lies between them. A check may: after a failure, outputs are only partly written anyway.
//!
//! The builder gives a contiguous load the value that was just stored. That is done here for strided
//! loads, so that a sum into channels is shuffled once, and not for each of its terms.

use rustc_hash::FxHashMap;
use tir_core::ir::Scalar;

use super::cells::Touch;
use crate::cpu::ssa::{Builder, Copier, Function, Memory, Node, Op, Rewrite, Value};

/// How many strided stores to one memory are remembered.
const CHANNELS: usize = 16;

/// The accesses that can go, with the value of each that is a load.
type Dead = FxHashMap<Value, Option<Value>>;

pub(in crate::cpu) fn drop_overwritten(source: Function) -> Function {
    let mut dead = Dead::default();
    source
        .body
        .for_each_region(|region| find_dead(&source, &region.nodes, &mut dead));
    if dead.is_empty() {
        return source;
    }
    let builder = Builder::new();
    let copier = Copier::new(&source, &builder);
    Dropping { copier, dead }.nodes(&source.body.nodes);
    builder.finish()
}

fn find_dead(function: &Function, nodes: &[Node], dead: &mut Dead) {
    // The last store to each place, since its memory was last read.
    let mut unread = FxHashMap::<Memory, FxHashMap<_, Value>>::default();
    // The strided stores whose values are still in place.
    let mut held = FxHashMap::<Memory, Vec<Touch>>::default();
    for node in nodes {
        let inst = match node {
            Node::Inst(value) => Some((*value, &function[*value])),
            _ => None,
        };
        let Some((value, inst)) = inst.filter(|(_, it)| !matches!(it.op, Op::Call(..) | Op::Leave))
        else {
            unread.clear();
            held.clear();
            continue;
        };
        let has_base = |other: &Touch| function[other.value].args[..3] == inst.args[..3];
        match inst.op {
            Op::Store(access) => {
                let place = (access, &inst.args[..3], function[inst.args[3]].ty);
                let unread = unread.entry(access.memory).or_default();
                dead.extend(unread.insert(place, value).map(|it| (it, None)));

                let (held, touch) = (
                    held.entry(access.memory).or_default(),
                    strided(function, value),
                );
                let is_apart = |new: &Touch, old: &Touch| {
                    new.ty == old.ty && old.offsets.iter().all(|at| !new.offsets.contains(at))
                };
                held.retain(|old| {
                    has_base(old) && touch.as_ref().is_some_and(|new| is_apart(new, old))
                });
                held.extend(touch.filter(|_| held.len() < CHANNELS));
            }
            Op::Load(access) => {
                let held = held.get(&access.memory).filter(|held| !held.is_empty());
                let store = held.and_then(|held| {
                    let load = strided(function, value)?;
                    (held.iter())
                        .find(|it| has_base(it) && (it.ty, &it.offsets) == (load.ty, &load.offsets))
                });
                match store {
                    Some(store) => drop(dead.insert(value, Some(function[store.value].args[3]))),
                    None => drop(unread.remove(&access.memory)),
                }
            }
            _ => {}
        }
    }
}

/// `access`, if it has no mask, and its lanes are at rising constant offsets.
fn strided(function: &Function, access: Value) -> Option<Touch> {
    let args = &function[access].args;
    let is_whole = function[args[1]].ty.is_vector() && function[args[2]].ty == Scalar::Bool;
    let touch = is_whole.then(|| Touch::of(function, access))??;
    (touch.offsets.is_sorted_by(|a, b| a < b)).then_some(touch)
}

struct Dropping<'a> {
    copier: Copier<'a>,
    dead: Dead,
}

impl<'a> Rewrite<'a> for Dropping<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        match self.dead.get(&value) {
            None => self.copier.copy(value),
            Some(&Some(stored)) => self.copier.set(value, self.copier.get(stored)),
            Some(None) => {}
        }
    }
}
