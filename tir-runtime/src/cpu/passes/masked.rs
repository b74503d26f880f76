//! Holds back a store under a mask while later accesses are to the same place, as the arms of a
//! vectorised `if` are. A load that follows such a store would wait for it to reach the cache.
//!
//! ```text
//! store p = a, under m            x = select(m & n, a, load p, under n)
//! x = load p, under n        =>   store p = select(n, b, a), under m | n
//! store p = b, under n
//! ```
//!
//! Sound when no other access to that memory, call, return, loop or branch lies between them. A check may:
//! after a failure, outputs are only partly written anyway.

use rustc_hash::FxHashMap;
use tir_core::ir::UnaryOp;

use crate::cpu::ssa::{Builder, Copier, Function, Memory, Node, Op, Rewrite, VOID, Value};

pub(in crate::cpu) fn join_masked_stores(source: Function) -> Function {
    let mut members = FxHashMap::default();
    (source.body).for_each_region(|region| find_runs(&source, &region.nodes, &mut members));
    if members.is_empty() {
        return source;
    }
    let builder = Builder::new();
    Joining {
        copier: Copier::new(&source, &builder),
        members,
        waiting: FxHashMap::default(),
    }
    .nodes(&source.body.nodes);
    builder.finish()
}

/// Maps each access of a run, which starts with a masked store, to that store and to the run's last access.
fn find_runs(function: &Function, nodes: &[Node], members: &mut FxHashMap<Value, [Value; 2]>) {
    let (mut open, mut runs) = (
        FxHashMap::<Memory, usize>::default(),
        Vec::<Vec<Value>>::new(),
    );
    let place = |value: Value| {
        let inst = &function[value];
        (
            inst.op.access(),
            &inst.args[..2],
            function.operand_type(inst),
        )
    };
    for node in nodes {
        let &Node::Inst(value) = node else {
            open.clear();
            continue;
        };
        let inst = &function[value];
        match inst.op {
            Op::Load(access) | Op::Store(access) => match open.get(&access.memory) {
                Some(&run) if place(runs[run][0]) == place(value) => runs[run].push(value),
                _ => {
                    let [has_lanes, is_masked] =
                        [1, 2].map(|at| function[inst.args[at]].ty.is_vector());
                    open.remove(&access.memory);
                    if inst.ty == VOID && is_masked && !has_lanes {
                        open.insert(access.memory, runs.len());
                        runs.push(vec![value]);
                    }
                }
            },
            Op::Call(..) | Op::Leave | Op::Declare(_) => open.clear(),
            _ => {}
        }
    }
    for run in runs.iter().filter(|run| run.len() > 1) {
        members.extend(
            run.iter()
                .map(|&value| (value, [run[0], run[run.len() - 1]])),
        );
    }
}

struct Joining<'a> {
    copier: Copier<'a>,
    members: FxHashMap<Value, [Value; 2]>,
    /// The mask and the value that each run has yet to store, by its first access.
    waiting: FxHashMap<Value, [Value; 2]>,
}

impl<'a> Rewrite<'a> for Joining<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        let Some(&[first, last]) = self.members.get(&value) else {
            return self.copier.copy(value);
        };
        let (source, b) = (self.copier.source, self.copier.builder);
        let (inst, lanes) = (&source[value], source.operand_type(&source[value]).lanes);
        let args = Vec::from_iter(inst.args.iter().map(|&arg| self.copier.get(arg)));
        let mask = b.splat(args[2], lanes);
        let [stored_mask, stored] = match (self.waiting.get(&first), args.get(3)) {
            (Some(&[earlier, old]), Some(&new)) => {
                let is_rest = b.operand_of(mask, &Op::Unary(UnaryOp::Not)) == Some(earlier);
                let either = if is_rest {
                    b.constant(true.into(), lanes)
                } else {
                    b.or(earlier, mask)
                };
                [either, b.select(mask, new, old)]
            }
            (Some(&[earlier, old]), None) => {
                let loaded = b.emit(inst.op.clone(), inst.ty, &args);
                self.copier
                    .set(value, b.select(b.and(earlier, mask), old, loaded));
                [earlier, old]
            }
            (None, _) => [mask, args[3]],
        };
        self.waiting.insert(first, [stored_mask, stored]);
        if value == last {
            b.emit(
                source[first].op.clone(),
                VOID,
                &[args[0], args[1], stored_mask, stored],
            );
        }
    }
}
