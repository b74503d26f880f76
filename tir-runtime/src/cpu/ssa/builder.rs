//! Builds a function, numbering values and hoisting invariants as it goes.
//!
//! ```text
//! loop { s = s + a * b; t = t + a * b }   =>   p = a * b
//!                                              loop { s = s + p; t = t + p }
//! ```
//!
//! Two loads are equal only if no write to their memory lies between them: each is keyed by the
//! version of that memory, and a loop starts a new version of all that it may write. What can fail (a
//! load, a check, a division) leaves only loops that are sure to reach it, and never a branch.

use std::cell::{Ref, RefCell};

use rustc_hash::FxHashMap;
use tir_core::ext::*;
use tir_core::ir::{DType, Scalar};

use super::{Branch, Function, Inst, Label, Loop, Memory, Node, Op, Region, Repeat, Value};

/// Instructions that are cheaper to run needlessly than to branch around.
const FLATTENED_INSTS: usize = 6;

/// Rewrites the instructions that a machine lacks.
pub(in crate::cpu) trait Expand {
    /// What computes `inst` from other instructions, or `None` if it can stay.
    fn expand(&self, builder: &Builder, inst: &Inst) -> Option<Value>;
}

/// The memory that a region may write.
#[derive(Clone, Debug)]
pub(in crate::cpu) enum Writes {
    Only(Vec<Memory>),
    Anything,
}

impl Writes {
    fn add(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Only(these), Self::Only(those)) => these.extend(those),
            _ => *self = Self::Anything,
        }
    }
}

/// Builds a function. Its methods take `&self`, so that formulas nest as they read.
pub(in crate::cpu) struct Builder<'a> {
    state: RefCell<State>,
    expand: Option<&'a dyn Expand>,
    /// Whether a branch may become a choice between its results.
    flattens: bool,
}

#[derive(Default)]
struct State {
    function: Function,
    /// The regions being built, outermost first.
    open: Vec<Open>,
    /// The region that holds each value.
    homes: Vec<u32>,
    known: FxHashMap<(Inst, u32), Value>,
    /// The latest write to each memory, and to all of them.
    versions: FxHashMap<Memory, Version>,
    barrier: Version,
    /// What each change to `versions` replaced, so that one arm of a branch need not see the other's.
    replaced: Vec<(Memory, Version)>,
    /// The source of region ids and versions.
    clock: u32,
}

struct Open {
    id: u32,
    is_loop: bool,
    /// Whether the innermost loop around it is a `while` loop.
    in_while: bool,
    nodes: Vec<Node>,
    writes: Writes,
    /// Whether control may stop short of its end so far, so that what follows is guarded.
    may_stop: bool,
}

/// A state of memory. Loads of one version are equal, and invariant in the regions below `depth`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    time: u32,
    depth: u32,
}

/// How far out an instruction may move.
#[derive(PartialEq)]
enum Motion {
    /// Out of every region that its operands allow.
    Outermost,
    /// Out of loops, and of the branches within them.
    Speculative,
    /// Only out of loops that are sure to reach it.
    Guarded,
    Pinned,
}

/// A finished arm of a branch.
struct Arm(Open, Vec<Value>);

impl<'a> Builder<'a> {
    pub fn new() -> Self {
        let mut state = State::default();
        state.open(false);
        Self {
            state: RefCell::new(state),
            expand: None,
            flattens: true,
        }
    }

    /// A builder that lets `expand` replace each instruction.
    pub fn expanding(expand: &'a dyn Expand) -> Self {
        Self {
            expand: Some(expand),
            ..Self::new()
        }
    }

    /// A builder that makes no choices of branches, and adds no masks of its own.
    pub fn keeping_branches() -> Self {
        Self {
            flattens: false,
            ..Self::new()
        }
    }

    /// The function, without its dead code.
    pub fn finish(self) -> Function {
        let mut state = self.state.into_inner();
        state.function.body.nodes = state.open.swap_remove(0).nodes;
        state.function.prune();
        state.function
    }

    /// The values so far. Let go of it before building more.
    pub fn function(&self) -> Ref<'_, Function> {
        Ref::map(self.state.borrow(), |state| &state.function)
    }

    /// Whether the region being built can use `value`.
    pub fn is_visible(&self, value: Value) -> bool {
        self.state.borrow().is_visible(value)
    }

    /// A value that a masked load gives in its own lanes: one that was loaded whole, or just stored under that mask.
    pub(super) fn loaded_without_mask(&self, masked: &Inst) -> Option<Value> {
        let access = masked.op.access().filter(|_| self.flattens)?;
        let (mut whole, mut stored) = (masked.clone(), masked.clone());
        (whole.args[2], stored.op) = (self.always(), Op::Store(access));
        let state = self.state.borrow();
        [whole, stored].into_iter().find_map(|inst| {
            let known = state.known.get(&(inst, state.version(access.memory).time));
            known.copied().filter(|&value| state.is_visible(value))
        })
    }

    /// A value equal to `op(args…)`.
    pub fn emit(&self, op: Op, ty: DType, args: &[Value]) -> Value {
        let mut inst = Inst {
            op,
            ty,
            args: args.into(),
        };
        self.fold(&mut inst)
            .or_else(|| self.expand?.expand(self, &inst))
            .unwrap_or_else(|| self.state.borrow_mut().place(inst))
    }

    /// A constant, which needs no folding and no place.
    pub(super) fn intern(&self, op: Op, ty: DType) -> Value {
        self.state.borrow_mut().place(Inst {
            op,
            ty,
            args: Default::default(),
        })
    }

    /// Builds a loop. `body` is given its parameters, and returns their next values.
    pub fn repeat(
        &self,
        name: &Label,
        inits: Vec<Value>,
        writes: &Writes,
        body: impl FnOnce(&[Value]) -> (Vec<Value>, Repeat),
    ) -> Vec<Value> {
        let params = {
            let mut state = self.state.borrow_mut();
            state.open(true);
            state.advance(writes);
            state.bind(&inits)
        };
        let (yields, repeat) = body(&params);
        let mut state = self.state.borrow_mut();
        let depth = state.depth();
        let mut open = state.close();
        // It may never end.
        open.may_stop |= matches!(repeat, Repeat::While(_));
        state.absorb(&open);
        // What was expected to be written took a version within the loop too.
        state.advance(writes);
        let results = state.bind(&inits);
        let (name, body, writes) = (
            name.clone(),
            Region {
                nodes: open.nodes,
                yields,
            },
            open.writes,
        );
        let inner = Loop {
            name,
            inits,
            params,
            body,
            repeat,
            results: results.clone(),
            depth,
            writes,
        };
        state.push(Node::Loop(Box::new(inner)));
        results
    }

    /// Builds a loop of the name and kind of `source`.
    pub fn repeat_like(
        &self,
        source: &Loop,
        inits: Vec<Value>,
        writes: &Writes,
        body: impl FnOnce(&[Value]) -> (Vec<Value>, Repeat),
    ) -> Vec<Value> {
        self.repeat(&source.name, inits, writes, |params| {
            self.state.borrow_mut().current().in_while = matches!(source.repeat, Repeat::While(_));
            body(params)
        })
    }

    /// Builds one arm of a branch. `body` returns what it yields.
    fn arm(&self, body: impl FnOnce() -> Vec<Value>) -> Arm {
        let (changes, barrier) = {
            let mut state = self.state.borrow_mut();
            state.open(false);
            (state.replaced.len(), state.barrier)
        };
        let yields = body();
        let state = &mut *self.state.borrow_mut();
        state.versions.extend(state.replaced.drain(changes..).rev());
        state.barrier = barrier;
        Arm(state.close(), yields)
    }

    /// Builds a branch. `body` is told which arm to build, and returns what that yields.
    pub fn branch(&self, condition: Value, mut body: impl FnMut(bool) -> Vec<Value>) -> Vec<Value> {
        if let Some(known) = self.int_of(condition) {
            return body(known != 0);
        }
        let arms = [true, false].map(|taken| self.arm(|| body(taken)));
        (arms.iter()).for_each(|Arm(open, _)| self.state.borrow_mut().absorb(open));
        if self.flattens && self.state.borrow().is_cheap(&arms) {
            let [then, otherwise] = arms.map(|arm| self.state.borrow_mut().flatten(arm));
            return then
                .iter()
                .zip(otherwise)
                .map(|(&a, b)| self.select(condition, a, b))
                .collect();
        }
        let mut state = self.state.borrow_mut();
        let results = state.bind(&arms[0].1);
        let merged = (results.iter().zip(&arms[0].1).zip(&arms[1].1))
            .map(|((&result, &a), &b)| if a == b { a } else { result })
            .collect();
        let arms = arms.map(|Arm(open, yields)| Region {
            nodes: open.nodes,
            yields,
        });
        state.push(Node::Branch(Box::new(Branch {
            condition,
            arms,
            results,
        })));
        merged
    }

    /// Builds a branch with one arm and no results.
    pub fn when(&self, condition: Value, mut body: impl FnMut()) {
        self.branch(condition, |taken| {
            if taken {
                body();
            }
            Vec::new()
        });
    }
}

impl State {
    fn depth(&self) -> u32 {
        self.open.len() as u32 - 1
    }

    fn current(&mut self) -> &mut Open {
        self.open
            .last_mut()
            .expect("the function's own region stays open")
    }

    fn tick(&mut self) -> u32 {
        self.clock += 1;
        self.clock
    }

    fn open(&mut self, is_loop: bool) {
        let (id, writes) = (self.tick(), Writes::Only(Vec::new()));
        let in_while = !is_loop && self.open.last().is_some_and(|outer| outer.in_while);
        self.open.push(Open {
            id,
            is_loop,
            in_while,
            nodes: Vec::new(),
            writes,
            may_stop: false,
        });
    }

    fn close(&mut self) -> Open {
        let mut open = self.open.pop().expect("regions close as they opened");
        if let Writes::Only(memories) = &mut open.writes {
            memories.sort_unstable();
            memories.dedup();
        }
        open
    }

    /// Makes the effects of a closed region those of the current one.
    fn absorb(&mut self, inner: &Open) {
        self.current().may_stop |= inner.may_stop;
        self.current().writes.add(&inner.writes);
        self.advance(&inner.writes);
    }

    fn advance(&mut self, writes: &Writes) {
        let version = Version {
            time: self.tick(),
            depth: self.depth(),
        };
        match writes {
            Writes::Only(memories) => memories.iter().for_each(|&m| self.set_version(m, version)),
            Writes::Anything => self.barrier = version,
        }
    }

    fn set_version(&mut self, memory: Memory, version: Version) {
        let old = self.versions.insert(memory, version);
        self.replaced.push((memory, old.unwrap_or_default()));
    }

    fn version(&self, memory: Memory) -> Version {
        self.versions
            .get(&memory)
            .map_or(self.barrier, |&own| own.max(self.barrier))
    }

    fn push(&mut self, node: Node) {
        self.current().nodes.push(node);
    }

    fn define(&mut self, inst: Inst, depth: u32) -> Value {
        self.function.insts.push(inst);
        self.function.depths.push(depth);
        self.homes.push(self.open[depth as usize].id);
        Value(self.homes.len() as u32 - 1)
    }

    /// New values in the current region, typed as `like` are.
    fn bind(&mut self, like: &[Value]) -> Vec<Value> {
        let bound = |&value| {
            let inst = Inst {
                op: Op::Bound,
                ty: self.function[value].ty,
                args: Default::default(),
            };
            self.define(inst, self.depth())
        };
        like.iter().map(bound).collect()
    }

    fn is_visible(&self, value: Value) -> bool {
        let open = self.open.get(self.function.depth(value) as usize);
        open.is_some_and(|open| open.id == self.homes[value.index()])
    }

    fn motion(&self, inst: &Inst) -> Motion {
        match inst.op {
            Op::Binary(op) if op.is_division() && inst.ty.scalar.is_int() => {
                let is_safe = self
                    .function
                    .int(inst.args[1])
                    .is_some_and(|by| by != 0 && by != -1);
                if is_safe {
                    Motion::Speculative
                } else {
                    Motion::Guarded
                }
            }
            Op::Load(_) | Op::Check(_) => Motion::Guarded,
            Op::Parameter(_) | Op::Local(..) | Op::Allocate(_) => Motion::Outermost,
            // Its address is free to compute, and must not cross into a loop nest's function.
            Op::Frame(_) => Motion::Pinned,
            ref op if op.has_effect() => Motion::Pinned,
            _ => Motion::Speculative,
        }
    }

    /// Finds an equal value, or else adds `inst` to the outermost region that suits it.
    fn place(&mut self, inst: Inst) -> Value {
        let motion = self.motion(&inst);
        if motion == Motion::Pinned {
            return self.place_effect(inst);
        }
        let version = match inst.op {
            Op::Load(access) => self.version(access.memory),
            _ => Version::default(),
        };
        let mut key = (inst.clone(), version.time);
        if let Op::Check(site) = &mut key.0.op {
            // One check of a condition is enough, whatever another would report.
            *site = 0;
            key.0.args.truncate(1);
        }
        if let Some(&value) = self
            .known
            .get(&key)
            .filter(|&&value| self.is_visible(value))
        {
            return value;
        }

        let is_constant = inst.op.is_constant();
        let least = inst
            .args
            .iter()
            .map(|&arg| self.function.depth(arg))
            .fold(version.depth, u32::max);
        let mut inner = (least..self.depth()).map(|depth| (depth, &self.open[depth as usize + 1]));
        let depth = match motion {
            _ if is_constant => Some(0),
            Motion::Outermost => Some(least),
            Motion::Speculative => inner.find(|(_, open)| open.is_loop).map(|(depth, _)| depth),
            _ => (inner
                .rev()
                .take_while(|(_, open)| open.is_loop && !open.may_stop)
                .last())
            .map(|(depth, _)| depth),
        };
        let depth = depth.unwrap_or(self.depth());
        self.open[depth as usize].may_stop |= matches!(inst.op, Op::Check(_));
        let value = self.define(inst, depth);
        if !is_constant {
            self.open[depth as usize].nodes.push(Node::Inst(value));
        }
        self.known.insert(key, value);
        value
    }

    fn place_effect(&mut self, inst: Inst) -> Value {
        match inst.op {
            Op::Store(access) => {
                let version = Version {
                    time: self.tick(),
                    depth: self.depth(),
                };
                self.set_version(access.memory, version);
                if let Writes::Only(memories) = &mut self.current().writes {
                    memories.push(access.memory);
                }
                self.forward(&inst, version);
            }
            Op::Call(..) => {
                self.advance(&Writes::Anything);
                self.current().writes = Writes::Anything;
                self.current().may_stop = true;
            }
            Op::Leave => self.current().may_stop = true,
            _ => {}
        }
        let value = self.define(inst, self.depth());
        self.push(Node::Inst(value));
        value
    }

    /// Lets a load of what `store` just wrote be the value itself.
    fn forward(&mut self, store: &Inst, version: Version) {
        let (Op::Store(access), &[base, index, mask, value]) = (&store.op, &store.args[..]) else {
            return;
        };
        if !self.function[index].ty.is_vector() {
            // A masked load is zero in its other lanes, so it must not find the value as it is.
            let is_whole = self.function[mask].ty == Scalar::Bool;
            let args = [base, index, mask][..].into();
            let load = Inst {
                op: if is_whole {
                    Op::Load(*access)
                } else {
                    Op::Store(*access)
                },
                ty: self.function[value].ty,
                args,
            };
            self.known.insert((load, version.time), value);
        }
    }

    /// Whether both arms can run, whatever the condition, at little cost.
    fn is_cheap(&self, arms: &[Arm; 2]) -> bool {
        let is_light = |node: &Node| match node {
            Node::Inst(value) => {
                let inst = &self.function[*value];
                let is_slow = matches!(inst.op, Op::Math(math) if super::ops::is_slow(math))
                    || matches!(inst.op, Op::Binary(op) if op.is_division() && inst.ty.scalar.is_float());
                self.motion(inst) == Motion::Speculative && !is_slow
            }
            _ => false,
        };
        let size = arms[0].1.len() + arms.iter().map(|arm| arm.0.nodes.len()).sum::<usize>();
        // Leaving a loop takes a jump anyway, and choices would only lengthen its chains.
        let leaves = |Arm(open, yields): &Arm| {
            let is_false = |&value: &Value| self.function.number(value) == Some(false.into());
            open.in_while && yields.len() > 1 && yields.iter().any(is_false)
        };
        size <= FLATTENED_INSTS
            && !arms.iter().any(leaves)
            && arms.iter().flat_map(|arm| &arm.0.nodes).all(is_light)
    }

    /// Moves an arm's instructions into the current region.
    fn flatten(&mut self, Arm(open, yields): Arm) -> Vec<Value> {
        for &value in open.nodes.iter().flat_map(Node::results) {
            self.function.depths[value.index()] = self.depth();
            self.homes[value.index()] = self.current().id;
        }
        self.current().nodes.extend(open.nodes);
        yields
    }
}
