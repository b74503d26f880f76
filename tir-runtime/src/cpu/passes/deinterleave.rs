//! Serves strided loads that read whole vectors between them, such as those of a pixel's channels
//! or of a pooling's taps, from contiguous loads that they share.
//!
//! ```text
//! even = load x[[0, 2, 4, 6]]   =>   a = load x[0..4]; b = load x[4..8]
//! odd = load x[[1, 3, 5, 7]]         even = shuffle(a, b, [0, 2, 4, 6]); odd = …
//! ```
//!
//! A group has every phase of its stride, under one mask, so the vectors read just what it read. They
//! are loaded where its first member was, which is sound since no store to that memory, check or call
//! lies between the members.

use rustc_hash::FxHashMap;

use super::cells::Touch;
use crate::cpu::ssa::{Access, Builder, Copier, Function, Memory, Node, Op, Rewrite, Value};

/// With more, the shuffles cost as much as single loads.
const LARGEST_STRIDE: i64 = 4;

pub(in crate::cpu) fn deinterleave(source: Function) -> Function {
    let mut members = FxHashMap::default();
    source
        .body
        .for_each_region(|region| find_groups(&source, &region.nodes, &mut members));
    if members.is_empty() {
        return source;
    }
    let builder = Builder::new();
    Deinterleave {
        copier: Copier::new(&source, &builder),
        members,
        loaded: FxHashMap::default(),
    }
    .nodes(&source.body.nodes);
    builder.finish()
}

/// One of `stride` loads that read every element of `stride` vectors.
#[derive(Clone, Copy)]
struct Member {
    /// The load with the lowest addresses, which names the group.
    leader: Value,
    /// The byte offset of the first vector.
    start: i64,
    stride: i64,
    /// How many elements after the leader's its own lie.
    phase: i64,
}

/// Groups the loads of `nodes` that have no store to their memory, no check and no control flow between them.
fn find_groups(function: &Function, nodes: &[Node], members: &mut FxHashMap<Value, Member>) {
    let mut open = FxHashMap::<Memory, Vec<Touch>>::default();
    for node in nodes {
        let ended: Vec<_> = match node {
            Node::Inst(value) => match function[*value].op {
                Op::Load(access) if function[function[*value].args[1]].ty.is_vector() => {
                    let loads = open.entry(access.memory).or_default();
                    loads.extend(Touch::of(function, *value));
                    continue;
                }
                Op::Store(access) => open.remove(&access.memory).into_iter().collect(),
                // A load must not run before the check that guards it.
                Op::Call(..) | Op::Leave | Op::Check(_) => {
                    open.drain().map(|(_, loads)| loads).collect()
                }
                _ => continue,
            },
            _ => open.drain().map(|(_, loads)| loads).collect(),
        };
        ended
            .iter()
            .for_each(|loads| group(function, loads, members));
    }
    open.values()
        .for_each(|loads| group(function, loads, members));
}

fn group(function: &Function, loads: &[Touch], members: &mut FxHashMap<Value, Member>) {
    let key = |load: &Touch, start: i64| {
        let args = &function[load.value].args;
        (args[0], args[2], load.ty, stride(load), start)
    };
    let mut unplaced: FxHashMap<_, Value> = (loads.iter())
        .map(|load| (key(load, load.offsets[0]), load.value))
        .collect();
    let mut leaders: Vec<&Touch> = loads.iter().collect();
    leaders.sort_by_key(|load| load.offsets[0]);
    for leader in leaders {
        let Some(stride) = stride(leader) else {
            continue;
        };
        let (start, size) = (leader.offsets[0], leader.ty.scalar.bytes() as i64);
        let keys = (0..stride).map(|phase| key(leader, start + phase * size));
        if keys.clone().all(|key| unplaced.contains_key(&key)) {
            let found = keys.filter_map(|key| unplaced.remove(&key));
            members.extend(found.zip(0..).map(|(load, phase)| {
                (
                    load,
                    Member {
                        leader: leader.value,
                        start,
                        stride,
                        phase,
                    },
                )
            }));
        }
    }
}

/// The elements from each lane to the next, if that is one small number.
fn stride(load: &Touch) -> Option<i64> {
    let size = load.ty.scalar.bytes() as i64;
    let is_near = Access::is_near(load.offsets[0]);
    (2..=LARGEST_STRIDE)
        .find(|stride| is_near && load.offsets.is_sorted_by(|a, b| a + stride * size == *b))
}

struct Deinterleave<'a> {
    copier: Copier<'a>,
    members: FxHashMap<Value, Member>,
    /// The vectors of each group, by its leader.
    loaded: FxHashMap<Value, Vec<Value>>,
}

impl<'a> Rewrite<'a> for Deinterleave<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        let (inst, b) = (&self.copier.source[value], self.copier.builder);
        let (Some(member), Op::Load(access)) = (self.members.get(&value), &inst.op) else {
            return self.copier.copy(value);
        };
        let (lanes, size) = (i64::from(inst.ty.lanes), inst.ty.scalar.bytes() as i64);
        let (base, mask) = (self.copier.get(inst.args[0]), self.copier.get(inst.args[2]));
        let vector = |nth: i64| {
            let owner = |at: i64| (mask, ((nth * lanes + at) / member.stride) as u16);
            let mask = match b.ty(mask).is_vector() {
                true => b.assemble(&(0..lanes).map(owner).collect::<Vec<_>>()),
                false => mask,
            };
            let access = Access::at(access.memory, (member.start + nth * lanes * size) as i32);
            b.emit(Op::Load(access), inst.ty, &[base, b.word(0), mask])
        };
        let vectors = (self.loaded.entry(member.leader))
            .or_insert_with(|| (0..member.stride).map(vector).collect());
        let pick = |lane: i64| {
            let at = lane * member.stride + member.phase;
            (vectors[(at / lanes) as usize], (at % lanes) as u16)
        };
        let picked = b.assemble(&(0..lanes).map(pick).collect::<Vec<_>>());
        self.copier.set(value, picked);
    }
}
