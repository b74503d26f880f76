//! Takes what the last iteration stored from a register, instead of loading it.
//!
//! ```text
//! for i in 1..n { x[i] = x[i - 1] * c; }   =>   let mut last = x[0];
//!                                               for i in 1..n { last *= c; x[i] = last; }
//! ```
//!
//! Sound when the loop has one store to that memory, makes it in full in every iteration, and makes
//! it one step ahead of the load. A step is at least the size of the value, so this iteration's store
//! cannot reach the load. The first load moves before the loop, so nothing that could stop the
//! first iteration may come before it.

use rustc_hash::FxHashMap;

use super::streams::{Streams, origin};
use crate::cpu::ssa::{Access, Copier, Function, Loop, Node, Op, Polynomial, Value, Writes, bytes};

/// A load of what the iteration before it stored.
pub(super) struct Recurrence {
    pub load: Value,
    pub stored: Value,
    /// Where the first iteration loads from.
    start: Polynomial,
    access: Access,
}

impl Recurrence {
    /// Makes the first iteration's load, in the new function.
    pub fn load_first(&self, copier: &Copier) -> Value {
        let b = copier.builder;
        let start = b.materialize(&self.start, |atom| copier.get(atom));
        b.load(copier.source[self.load].ty, self.access, start)
    }
}

/// The recurrences of `source`, which is an innermost loop with these `streams`.
pub(super) fn find(function: &Function, source: &Loop, streams: &Streams) -> Vec<Recurrence> {
    // A call might store.
    if let Writes::Anything = source.writes {
        return Vec::new();
    }
    // For each memory, its only store, or `None` if it has several.
    let mut stores = FxHashMap::default();
    function.for_each_inst(&source.body.nodes, |value, inst| {
        if let Op::Store(access) = inst.op {
            stores
                .entry(access.memory)
                .and_modify(|only| *only = None)
                .or_insert(Some(value));
        }
    });
    // The progress and whole offset of an access that is made in full in every iteration.
    let plain = |value: Value| {
        let (inst, stream) = (&function[value], &streams[&origin(&function[value])?]);
        let is_scalar = inst.args[1..3]
            .iter()
            .all(|&arg| !function[arg].ty.is_vector());
        let is_plain = is_scalar && stream.rest.is_zero() && function.depth(value) == source.depth;
        is_plain.then_some((&stream.steady, stream.offset + inst.op.access()?.offset))
    };
    let recurrence = |load: Value| {
        let Op::Load(access) = function[load].op else {
            return None;
        };
        let (store, ty) = (stores.get(&access.memory).copied()??, function[load].ty);
        let ((steady, offset), (store_steady, store_offset)) = (plain(load)?, plain(store)?);
        let (stored, step) = (function[store].args[3], steady.step.as_constant()?);
        let follows = steady == store_steady && i64::from(store_offset) - i64::from(offset) == step;
        let is_whole = function[stored].ty == ty && step.unsigned_abs() >= bytes(ty) as u64;
        (follows && is_whole).then(|| Recurrence {
            load,
            stored,
            start: steady.start.clone(),
            access: Access::at(access.memory, offset),
        })
    };
    // Past a check or a return, the first iteration might not make the load.
    let goes_on = |node: &&Node| {
        let mut stops = false;
        function.for_each_inst(std::slice::from_ref(node), |_, inst| {
            stops |= matches!(inst.op, Op::Check(_) | Op::Leave);
        });
        !stops
    };
    let unguarded = source.body.nodes.iter().take_while(goes_on);
    (unguarded.flat_map(Node::results).copied())
        .filter_map(recurrence)
        .collect()
}
