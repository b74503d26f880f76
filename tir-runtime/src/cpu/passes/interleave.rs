//! Joins strided stores that fill whole vectors between them, such as those of a pixel's channels
//! or of a tile's columns, into shuffles and contiguous stores.
//!
//! ```text
//! store x[[0, 2, 4, 6]] = a   =>   store x[0..4] = shuffle(a, b, [0, 4, 1, 5])
//! store x[[1, 3, 5, 7]] = b        store x[4..8] = shuffle(a, b, [2, 6, 3, 7])
//! ```
//!
//! The vectors write just the elements that the group wrote, each once and under its own lane of the
//! mask. They are stored where its last member was, so an access that may touch what is waiting ends
//! the group, as do a call, a loop and a branch.

use rustc_hash::FxHashMap;

use super::Abilities;
use super::cells::Touch;
use super::permute::Permuter;
use super::weave::{Loom, Weave, start_of};
use crate::cpu::ssa::{
    Access, Builder, Copier, Function, Memory, Node, Op, Rewrite, VOID, Value, bytes,
};

/// How many instructions back from its last store a group looks for its loads.
const REACH: usize = 512;

pub(in crate::cpu) fn interleave(source: Function, abilities: &dyn Abilities) -> Function {
    let mut groups = FxHashMap::default();
    source
        .body
        .for_each_region(|region| find_groups(&source, &region.nodes, &mut groups));
    if groups.is_empty() {
        return source;
    }
    let (uses, mut weaves) = (source.use_counts(), FxHashMap::default());
    source.body.for_each_region(|region| {
        for (at, node) in region.nodes.iter().enumerate() {
            if let Node::Inst(last) = node
                && let Some(group) = groups.get(last).filter(|it| !it.is_empty())
            {
                let weave = weave(&source, &uses, &region.nodes[..at], group);
                weaves.extend(weave.map(|it| (*last, it)));
            }
        }
    });
    let builder = Builder::new();
    Interleave {
        weaves,
        copier: Copier::new(&source, &builder),
        abilities,
        groups,
    }
    .nodes(&source.body.nodes);
    builder.finish()
}

/// Maps the last store of each group to the whole group, and its other stores to nothing.
fn find_groups(function: &Function, nodes: &[Node], groups: &mut FxHashMap<Value, Vec<Touch>>) {
    let mut open = FxHashMap::<Memory, Vec<Touch>>::default();
    for node in nodes {
        let (value, access) = match node {
            Node::Inst(value) => match function[*value].op {
                Op::Load(access) | Op::Store(access) => (*value, access),
                Op::Call(..) | Op::Leave => {
                    open.clear();
                    continue;
                }
                _ => continue,
            },
            _ => {
                open.clear();
                continue;
            }
        };
        let args = &function[value].args;
        let Some(touch) = function[args[1]]
            .ty
            .is_vector()
            .then(|| Touch::of(function, value))
            .flatten()
        else {
            open.remove(&access.memory);
            continue;
        };
        // The stores so far can wait only if this access has nothing to do with them.
        let group = open.entry(access.memory).or_default();
        let is_beside = |other: &Touch| {
            function[other.value].args[..3] == args[..3]
                && other.offsets.iter().all(|at| !touch.offsets.contains(at))
        };
        if group.len() >= touch.offsets.len() || !group.iter().all(is_beside) {
            group.clear();
        }
        group.extend(Some(touch).filter(|touch| touch.is_store));
        if group.len() > 1 && fills_vectors(group) {
            groups.extend(group.iter().map(|member| (member.value, Vec::new())));
            groups.insert(value, std::mem::take(group));
        }
    }
}

/// The offset, store and lane of each element that `group` writes, in order of address.
fn elements(group: &[Touch]) -> Vec<(i64, Value, u16)> {
    let lanes = group.iter().flat_map(|store| {
        store
            .offsets
            .iter()
            .zip(0..)
            .map(|(&at, lane)| (at, store.value, lane))
    });
    let mut elements: Vec<_> = lanes.collect();
    elements.sort_unstable();
    elements
}

fn fills_vectors(group: &[Touch]) -> bool {
    let (size, elements) = (group[0].ty.scalar.bytes() as i64, elements(group));
    let is_contiguous =
        |vector: &[(i64, Value, u16)]| vector.is_sorted_by(|a, b| a.0 + size == b.0);
    elements.is_sorted_by(|a, b| a.0 < b.0 && Access::is_near(b.0))
        && elements.chunks(group[0].offsets.len()).all(is_contiguous)
}

/// Where `group` starts, and a better way to its elements than shuffling them. `earlier` lead to its last store.
fn weave(
    function: &Function,
    uses: &[u32],
    earlier: &[Node],
    group: &[Touch],
) -> Option<(i64, Weave)> {
    let mut channels = Vec::from_iter(group);
    channels.sort_by_key(|it| it.offsets[0]);
    let start = start_of(function, &channels)?;
    let (mut fresh, mut written) = (Vec::new(), Vec::new());
    for node in earlier.iter().rev().take(REACH) {
        let &Node::Inst(value) = node else { break };
        match function[value].op {
            Op::Load(access) if !written.contains(&access.memory) => fresh.push(value),
            Op::Store(access) if group.iter().all(|it| it.value != value) => {
                written.push(access.memory)
            }
            Op::Declare(memory) => written.push(memory),
            Op::Call(..) => break,
            _ => {}
        }
    }
    let loom = Loom {
        function,
        uses,
        fresh,
        carried: &[],
        depth: function.depth(group[0].value),
    };
    let stored = channels.iter().map(|it| function[it.value].args[3]);
    Some((start, loom.plan(stored.collect())?))
}

struct Interleave<'a> {
    weaves: FxHashMap<Value, (i64, Weave)>,
    copier: Copier<'a>,
    abilities: &'a dyn Abilities,
    groups: FxHashMap<Value, Vec<Touch>>,
}

impl<'a> Rewrite<'a> for Interleave<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        let (source, b) = (self.copier.source, self.copier.builder);
        let (Some(group), Op::Store(access)) = (self.groups.get(&value), &source[value].op) else {
            return self.copier.copy(value);
        };
        if group.is_empty() {
            return;
        }
        if let Some((start, weave)) = self.weaves.get(&value) {
            let base = self.copier.get(source[value].args[0]);
            let vectors = weave.build((group.len(), &[]), &self.copier, self.abilities);
            for (nth, vector) in vectors.into_iter().enumerate() {
                let offset = *start as i32 + (nth * bytes(group[0].ty)) as i32;
                b.store(vector, Access { offset, ..*access }, base);
            }
            return;
        }
        let (ty, elements) = (group[0].ty, elements(group));
        let permuter = Permuter::new(b, self.abilities, ty.scalar);
        let lanes = ty.lanes.min(permuter.register);
        let operand = |store: Value, nth: usize| self.copier.get(source[store].args[nth]);
        let base = operand(value, 0);
        for pixels in elements.chunks(usize::from(lanes) * group.len()) {
            let (channels, first) = (&pixels[..group.len()], pixels[0].2);
            let is_regular = (pixels.iter().zip(0..)).all(|(&(_, store, lane), at): (_, usize)| {
                (store, lane)
                    == (
                        channels[at % group.len()].1,
                        first + (at / group.len()) as u16,
                    )
            });
            // A whole square is transposed, by steps that `assemble` knows.
            let channel =
                |&(_, store, _): &(i64, Value, u16)| b.slice(operand(store, 3), first, lanes);
            let interleaved = (is_regular && group.len() < lanes.into())
                .then(|| permuter.interleaved(&Vec::from_iter(channels.iter().map(channel))))
                .flatten();
            for (nth, vector) in pixels.chunks(lanes.into()).enumerate() {
                let assembled = |nth: usize| {
                    let lane = |&(_, store, lane): &(i64, Value, u16)| (operand(store, nth), lane);
                    b.assemble(&Vec::from_iter(vector.iter().map(lane)))
                };
                let stored = (interleaved.as_ref()).map_or_else(|| assembled(3), |all| all[nth]);
                let access = Access {
                    offset: vector[0].0 as i32,
                    ..*access
                };
                b.emit(
                    Op::Store(access),
                    VOID,
                    &[base, b.word(0), assembled(2), stored],
                );
            }
        }
    }
}
