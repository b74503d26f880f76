//! Drops the stores that are overwritten before anything can read them, such as all but the last
//! of an unrolled reduction into memory.
//!
//! ```text
//! store y[i] = a; store y[i] = a + b   =>   store y[i] = a + b
//! ```
//!
//! Sound when both have the same address, mask and type, and no load of that memory, call, return, loop
//! or branch lies between them. A check may: after a failure, outputs are only partly written anyway.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::cpu::ssa::{Builder, Copier, Function, Memory, Node, Op, Rewrite, Value};

pub(in crate::cpu) fn drop_overwritten(source: Function) -> Function {
    let mut dead = FxHashSet::default();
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

fn find_dead(function: &Function, nodes: &[Node], dead: &mut FxHashSet<Value>) {
    // The last store to each place, since its memory was last read.
    let mut unread = FxHashMap::<Memory, FxHashMap<_, Value>>::default();
    for node in nodes {
        let &Node::Inst(value) = node else {
            unread.clear();
            continue;
        };
        let inst = &function[value];
        match inst.op {
            Op::Store(access) => {
                let place = (access, &inst.args[..3], function[inst.args[3]].ty);
                dead.extend(
                    unread
                        .entry(access.memory)
                        .or_default()
                        .insert(place, value),
                );
            }
            Op::Load(access) => drop(unread.remove(&access.memory)),
            Op::Call(..) | Op::Leave => unread.clear(),
            _ => {}
        }
    }
}

struct Dropping<'a> {
    copier: Copier<'a>,
    dead: FxHashSet<Value>,
}

impl<'a> Rewrite<'a> for Dropping<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        if !self.dead.contains(&value) {
            self.copier.copy(value);
        }
    }
}
