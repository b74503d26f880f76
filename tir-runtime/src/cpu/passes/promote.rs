//! Keeps memory in registers: a small temporary for its whole life, and an accumulator in any
//! buffer for the length of a loop. The temporaries that remain share one block of scratch.
//!
//! ```text
//! loop { store c[0] = load c[0] + x }   =>   s = load c[0]
//!                                            loop { s = s + x }
//!                                            store c[0] = s
//! ```
//!
//! A temporary can go if its address is used only by accesses at constant offsets. An accumulator can
//! if the loop makes no call, never returns, and reaches that memory only at constant offsets from one
//! invariant base; no other memory overlaps it. The added load and store cannot fault, since each
//! repeats an access that has been made, or that the loop is sure to make.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tir_core::ext::*;
use tir_core::stack::with_stack;

use super::cells::{Cell, Cells, Touch};
use crate::cpu::ssa::{
    Access, Branch, Builder, Copier, Function, Inst, Loop, Memory, Node, Op, Repeat, Rewrite,
    Streaming, VOID, Value, Values, WORD, Writes,
};

/// Every temporary starts a cache line.
const ALIGNMENT: i64 = 64;
/// How far back to look for an access that shows an address to be valid.
const RECENT_ACCESSES: usize = 64;
/// How deep to look for the zeroing of lanes that a store then ignores.
const MASKED_DEPTH: u32 = 4;

/// `no_scratch` is the site that fails, with the size, if there is no memory for the temporaries.
pub(in crate::cpu) fn promote(source: &Function, no_scratch: u32) -> Function {
    // The branches that leave a `while` loop must last until they have been threaded.
    let mut has_while = false;
    source.body.walk(&mut |node| {
        has_while |= matches!(node, Node::Loop(inner) if matches!(inner.repeat, Repeat::While(_)));
    });
    let builder = if has_while {
        Builder::keeping_branches()
    } else {
        Builder::new()
    };
    let mut pass = Promote {
        copier: Copier::new(source, &builder),
        planned: FxHashMap::default(),
        active: BTreeMap::new(),
        declared: FxHashSet::default(),
        recent: Vec::new(),
    };
    let in_memory = pass.plan_locals();
    pass.allocate(&in_memory, no_scratch);
    pass.nodes(&source.body.nodes);
    builder.finish()
}

struct Promote<'a> {
    copier: Copier<'a>,
    /// The temporaries that will live in registers.
    planned: FxHashMap<Memory, Cells>,
    /// The memory that is in registers now, with the value of each cell.
    active: BTreeMap<Memory, (Cells, Vec<Value>)>,
    /// The part of it that is whole temporaries.
    declared: FxHashSet<Memory>,
    /// Unmasked accesses that are sure to have happened.
    recent: Vec<Value>,
}

impl<'a> Promote<'a> {
    /// Returns the temporaries that must stay in memory, with their sizes.
    fn plan_locals(&mut self) -> Vec<(Value, u32)> {
        let source = self.copier.source;
        let mut locals = BTreeMap::<Value, Option<Vec<Touch>>>::new();
        let mut depths = FxHashMap::default();
        source.for_each_inst(&source.body.nodes, |value, inst| {
            match inst.op {
                Op::Local(..) => _ = locals.insert(value, Some(Vec::new())),
                Op::Declare(memory) => _ = depths.insert(memory, source.depth(value)),
                _ => {}
            }
            for (position, arg) in inst.args.iter().enumerate() {
                let Some(touches) = locals.get_mut(arg) else {
                    continue;
                };
                match (
                    touches.as_mut(),
                    Touch::of(source, value).filter(|_| position == 0),
                ) {
                    (Some(touches), Some(touch)) => touches.push(touch),
                    _ => *touches = None,
                }
            }
        });
        let in_memory = locals.into_iter().filter_map(|(local, touches)| {
            let Op::Local(memory, bytes) = source[local].op else {
                return None;
            };
            let plan = |touches: Vec<Touch>| {
                let cells = Cells::plan(source, &touches, depths[&memory])?;
                Some(cells.with_flags(source, &touches))
            };
            let Some(cells) = touches.and_then(plan) else {
                return Some((local, bytes));
            };
            self.planned.insert(memory, cells);
            None
        });
        in_memory.collect()
    }

    fn allocate(&mut self, locals: &[(Value, u32)], no_scratch: u32) {
        let b = self.copier.builder;
        let padded = |bytes: u32| (i64::from(bytes) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        if locals.is_empty() {
            return;
        }
        let size = b.word(locals.iter().map(|local| padded(local.1)).sum());
        let mut next = b.emit(Op::Allocate(Memory::FRAMES), WORD, &[size]);
        b.emit(Op::Check(no_scratch), VOID, &[b.ne(next, b.word(0)), size]);
        for &(local, bytes) in locals {
            self.copier.set(local, next);
            next = b.add(next, b.word(padded(bytes)));
        }
    }

    /// Replaces an access to memory that is in registers. Returns whether it was one.
    fn access(&mut self, value: Value, memory: Memory) -> bool {
        let (source, b) = (self.copier.source, self.copier.builder);
        let Some((cells, values)) = self.active.get_mut(&memory) else {
            return false;
        };
        let Some(touch) = Touch::of(source, value) else {
            return false;
        };
        let is_in_memory = self.copier.has(source[value].args[0]);
        let mask = touch.mask.map(|mask| self.copier.get(mask));
        if touch.is_store {
            let mut stored = self.copier.get(source[value].args[3]);
            if let Some(mask) = mask {
                stored = within_mask(b, stored, mask, MASKED_DEPTH);
                if cells
                    .exactly(&touch)
                    .is_none_or(|cell| cells.cells[cell].mask != touch.mask)
                {
                    stored = b.select(mask, stored, cells.read(b, values, &touch));
                }
            }
            cells.write(b, values, &touch, stored);
        } else if is_in_memory && cells.overlapping(&touch).is_empty() {
            return false;
        } else {
            let read = cells.read(b, values, &touch);
            self.copier.set(
                value,
                mask.map_or(read, |mask| b.select(mask, read, b.like(read, 0))),
            );
        }
        true
    }

    /// The memory that `nodes` store to, whether they make calls, and whether they return.
    fn stores(&self, nodes: &[Node]) -> (Vec<Memory>, bool, bool) {
        let (mut memories, mut calls, mut leaves) = (Vec::new(), false, false);
        self.copier
            .source
            .for_each_inst(nodes, |_, inst| match inst.op {
                Op::Store(access) => memories.push(access.memory),
                Op::Call(..) => calls = true,
                Op::Leave => leaves = true,
                _ => {}
            });
        memories.sort_unstable();
        memories.dedup();
        (memories, calls, leaves)
    }

    /// Appends the values of the cells of `memories`.
    fn with_cells(&self, mut values: Vec<Value>, memories: &[Memory]) -> Vec<Value> {
        values.extend(memories.iter().flat_map(|memory| &self.active[memory].1));
        values
    }

    fn set_cells(&mut self, memories: &[Memory], mut values: &[Value]) {
        for memory in memories {
            let cells = &mut self.active.get_mut(memory).expect("it is active").1;
            let (own, rest) = values.split_at(cells.len());
            cells.copy_from_slice(own);
            values = rest;
        }
    }

    /// Loads what `source` accumulates into registers. Returns each memory, with the access that
    /// loads and stores each of its cells.
    fn hold_accumulators(&mut self, source: &Loop, stored: &[Memory]) -> Vec<(Memory, Vec<Value>)> {
        let function = self.copier.source;
        let is_free = |memory: &&Memory| {
            !self.active.contains_key(memory) && !self.planned.contains_key(memory)
        };
        let mut accesses: BTreeMap<_, _> = stored
            .iter()
            .filter(is_free)
            .map(|&memory| (memory, Vec::new()))
            .collect();
        function.for_each_inst(&source.body.nodes, |value, inst| {
            if let Op::Load(access) | Op::Store(access) = inst.op {
                accesses
                    .entry(access.memory)
                    .and_modify(|values| values.push(value));
            }
        });
        let mut certain = self.recent[self.recent.len().saturating_sub(RECENT_ACCESSES)..].to_vec();
        certain_accesses(function, &source.body.nodes, &mut certain);
        let mut held = Vec::new();
        for (memory, accesses) in accesses {
            let Some((cells, anchors)) = plan_accumulators(function, source, &accesses, &certain)
            else {
                continue;
            };
            let load = |(&anchor, cell): (&Value, &Cell)| {
                let (mut access, args) = self.address(anchor);
                // The anchor may be a store, and only those stream.
                access.streaming = Streaming::No;
                self.copier.builder.emit(Op::Load(access), cell.ty, &args)
            };
            let values = anchors.iter().zip(&cells.cells).map(load).collect();
            self.active.insert(memory, (cells, values));
            held.push((memory, anchors));
        }
        held
    }

    fn address(&self, access: Value) -> (Access, Values) {
        let Inst { op, args, .. } = &self.copier.source[access];
        let args = args[..3].iter().map(|&arg| self.copier.get(arg)).collect();
        (op.access().expect("it is an access"), args)
    }
}

impl<'a> Rewrite<'a> for Promote<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn nodes(&mut self, nodes: &'a [Node]) {
        let (source, recent) = (self.copier.source, self.recent.len());
        nodes.iter().for_each(|node| self.node(node));
        self.recent.truncate(recent);
        for &value in nodes.iter().flat_map(Node::results) {
            if let Op::Declare(memory) = source[value].op
                && self.declared.remove(&memory)
            {
                self.active.remove(&memory);
            }
        }
    }

    fn inst(&mut self, value: Value) {
        let (source, b) = (self.copier.source, self.copier.builder);
        match source[value].op {
            Op::Local(..) => {}
            Op::Declare(memory) => {
                if let Some(cells) = self.planned.remove(&memory) {
                    let zeros = cells.cells.iter().map(|cell| b.int(0, cell.ty)).collect();
                    self.active.insert(memory, (cells, zeros));
                    self.declared.insert(memory);
                }
            }
            Op::Load(access) | Op::Store(access) => {
                if !self.access(value, access.memory) {
                    self.copier.copy(value);
                    if !source[source[value].args[2]].ty.is_vector() {
                        self.recent.push(value);
                    }
                }
            }
            _ => self.copier.copy(value),
        }
    }

    fn repeat(&mut self, source: &'a Loop) {
        let b = self.copier.builder;
        let (stored, calls, leaves) = self.stores(&source.body.nodes);
        let held = if calls || leaves {
            Vec::new()
        } else {
            self.hold_accumulators(source, &stored)
        };
        let (carried, written): (Vec<_>, _) = stored
            .iter()
            .partition(|memory| self.active.contains_key(memory));
        let writes = if calls {
            Writes::Anything
        } else {
            Writes::Only(written)
        };
        let (inits, own) = (self.carry(&source.inits), source.params.len());
        let results = b.repeat_like(
            source,
            self.with_cells(inits, &carried),
            &writes,
            |params| {
                self.bind(&source.params, params);
                self.set_cells(&carried, &params[own..]);
                self.nodes(&source.body.nodes);
                let yields = self.carry(&source.body.yields);
                (
                    self.with_cells(yields, &carried),
                    source.repeat.map(|value| self.copier.get(value)),
                )
            },
        );
        self.bind(&source.results, &results);
        self.set_cells(&carried, &results[own..]);
        for (memory, anchors) in held {
            let (_, values) = self.active.remove(&memory).expect("it is held");
            for (anchor, value) in anchors.into_iter().zip(values) {
                let (access, mut args) = self.address(anchor);
                args.push(value);
                b.emit(Op::Store(access), VOID, &args);
            }
        }
    }

    fn branch(&mut self, source: &'a Branch) {
        if self.active.is_empty() {
            return self.copy_branch(source);
        }
        let mut carried: Vec<_> = source
            .arms
            .iter()
            .flat_map(|arm| self.stores(&arm.nodes).0)
            .collect();
        carried.retain(|memory| self.active.contains_key(memory));
        carried.sort_unstable();
        carried.dedup();
        let (b, before) = (self.copier.builder, self.with_cells(Vec::new(), &carried));
        let results = b.branch(self.copier.get(source.condition), |taken| {
            let arm = &source.arms[usize::from(!taken)];
            self.set_cells(&carried, &before);
            self.nodes(&arm.nodes);
            let yields = self.carry(&arm.yields);
            self.with_cells(yields, &carried)
        });
        self.bind(&source.results, &results);
        self.set_cells(&carried, &results[source.results.len()..]);
    }
}

/// Adds the accesses that happen whenever `nodes` start. Returns whether their end is always reached.
fn certain_accesses(function: &Function, nodes: &[Node], certain: &mut Vec<Value>) -> bool {
    nodes.iter().all(|node| match node {
        Node::Inst(value) => {
            if matches!(function[*value].op, Op::Load(_) | Op::Store(_)) {
                certain.push(*value);
            }
            !matches!(function[*value].op, Op::Check(_))
        }
        Node::Loop(inner) => {
            with_stack(|| certain_accesses(function, &inner.body.nodes, certain))
                && matches!(inner.repeat, Repeat::Times(_))
        }
        Node::Branch(inner) => (inner.arms.iter())
            .all(|arm| with_stack(|| certain_accesses(function, &arm.nodes, &mut Vec::new()))),
    })
}

/// Cells for `accesses`, which are all that `source` makes to one memory, and for each cell an
/// access among the `certain` ones that is safe to repeat before and after the loop.
fn plan_accumulators(
    function: &Function,
    source: &Loop,
    accesses: &[Value],
    certain: &[Value],
) -> Option<(Cells, Vec<Value>)> {
    let base = function[accesses[0]].args[0];
    let is_invariant = |value: Value| function.depth(value) < source.depth;
    let touch =
        |&value: &Value| (function[value].args[0] == base).then(|| Touch::of(function, value))?;
    if !is_invariant(base) {
        return None;
    }
    let touches: Vec<Touch> = accesses.iter().map(touch).collect::<Option<_>>()?;
    let cells = Cells::plan(function, &touches, source.depth - 1)?;
    let mut users = vec![Vec::new(); cells.cells.len()];
    for touch in &touches {
        let overlapped = cells.overlapping(touch);
        if !overlapped.is_empty() && overlapped.len() < touch.offsets.len() {
            return None;
        }
        overlapped
            .into_iter()
            .for_each(|cell| users[cell].push(touch));
    }
    let mut anchors = vec![None; cells.cells.len()];
    for anchor in certain.iter().filter_map(touch) {
        let Some(cell) = cells
            .exactly(&anchor)
            .filter(|&cell| cells.cells[cell].ty == anchor.ty)
        else {
            continue;
        };
        // Lanes that a cell ignores hold anything, so they must not be written back.
        let suits = match anchor.mask {
            None => cells.cells[cell].mask.is_none(),
            Some(mask) => {
                let agrees =
                    |user: &&Touch| user.mask == Some(mask) && cells.exactly(user) == Some(cell);
                is_invariant(mask) && users[cell].iter().all(agrees)
            }
        };
        if suits {
            anchors[cell] = Some(anchor.value);
        }
    }
    Some((cells, anchors.into_iter().collect::<Option<_>>()?))
}

/// A value that equals `value` in the lanes of `mask`, without the choices that `mask` decides.
fn within_mask(b: &Builder, value: Value, mask: Value, depth: u32) -> Value {
    let Inst { op, ty, args } = b.inst(value);
    let can_fail = matches!(op, Op::Binary(op) if op.is_division());
    if op == Op::Select && args[0] == mask {
        args[1]
    } else if depth > 0 && op.is_lanewise() && !can_fail {
        let inner: Values = args
            .iter()
            .map(|&arg| within_mask(b, arg, mask, depth - 1))
            .collect();
        if inner == args {
            value
        } else {
            b.emit(op, ty, &inner)
        }
    } else {
        value
    }
}
