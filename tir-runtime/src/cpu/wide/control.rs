//! Selects control flow: blocks for branches, loops and checks.
//!
//! ```text
//! loop n times { s = s + x }   =>   head(s, left): s2 = add s, x
//!                                                  left2 = count down left
//!                                                  if not zero, jump head(s2, left2)
//! ```
//!
//! Each target of a branch is a new block, so that the allocator has a place for the moves of that
//! edge. A loop is tested at its end, since every loop of the SSA form runs at least once. If a branch
//! there decides whether it goes on, each arm repeats or leaves the loop by itself.

use std::mem::offset_of;

use regalloc2::VReg;
use smallvec::{SmallVec, smallvec};
use tir_core::ir::{BinaryOp, UnaryOp};
use tir_core::stack::with_stack;

use super::folding::can_wait;
use super::isa::InstructionSet;
use super::mir::{Address, Arg, Condition, Exit, Label, Reg, VECTOR, Width};
use super::select::Selector;
use super::{constants, pressure};
use crate::abi::Context;
use crate::cpu::ssa::{Branch, Function, LEFT, Loop, Node, Op, Region, Repeat, Value};

/// The most instructions after a loop's last branch that are worth repeating in each arm.
const TRAILING_INSTS: usize = 12;

/// Blocks that have not been started, and that all lead to one place.
type Edges = SmallVec<[Label; 2]>;

/// A branch that gives a loop's condition, with only arithmetic after it.
pub(super) struct Tail<'a> {
    before: &'a [Node],
    branch: &'a Branch,
    /// The position of the condition among its results.
    pub result: usize,
}

impl<'a> Tail<'a> {
    pub fn of(function: &Function, nodes: &'a [Node], condition: Value) -> Option<Self> {
        let waits = |node: &&Node| matches!(node, Node::Inst(value) if can_wait(&function[*value]));
        let trailing = nodes.iter().rev().take(TRAILING_INSTS).take_while(waits);
        let [before @ .., Node::Branch(branch)] = &nodes[..nodes.len() - trailing.count()] else {
            return None;
        };
        let result = branch.results.iter().position(|&own| own == condition)?;
        Some(Self {
            before,
            branch,
            result,
        })
    }
}

/// A `while` loop that is being selected.
struct Cycle<'a> {
    source: &'a Loop,
    header: Label,
    done: Label,
    /// The positions of the results that are used.
    used: Vec<usize>,
}

impl<I: InstructionSet> Selector<'_, I> {
    pub(super) fn start(&mut self, block: Label) {
        self.block = block;
        self.body.hot.push(block);
        self.body[block].within = self.within.map(|(number, _)| number);
    }

    /// Starts a block whose parameters are `values`.
    fn start_with(&mut self, block: Label, values: &[Value]) {
        self.start(block);
        for &value in values {
            let param = self.body.reg(self.width(self.ty(value)));
            self.regs[value.index()] = Some(param);
            self.body[block].params.push(param.vreg);
        }
    }

    /// Starts the place that `edges` lead to.
    fn meet(&mut self, edges: &[Label]) {
        let target = match *edges {
            [only] => only,
            _ => {
                let join = self.body.block();
                self.jump_from(edges, join, &[]);
                join
            }
        };
        self.start(target);
    }

    fn jump_from(&mut self, edges: &[Label], target: Label, values: &[VReg]) {
        for &edge in edges {
            self.start(edge);
            self.body[edge].exit = Exit::Jump(target, values.to_vec());
        }
    }

    fn jump(&mut self, target: Label, values: &[Value]) {
        let values = self.vregs(values);
        self.body[self.block].exit = Exit::Jump(target, values);
    }

    fn vregs(&mut self, values: &[Value]) -> Vec<VReg> {
        values.iter().map(|&value| self.reg(value).vreg).collect()
    }

    /// Ends the block in a branch, and returns its targets.
    fn fork(&mut self, condition: Condition) -> [Label; 2] {
        let targets = [(); 2].map(|()| self.body.block());
        self.body[self.block].exit = Exit::Branch(condition, targets);
        targets
    }

    /// Branches on each part of `condition` in turn. Returns where it is true, and where it is false.
    fn decide(&mut self, condition: Value) -> [Edges; 2] {
        let function = self.function;
        let (inst, is_folded) = (&function[condition], self.folding.is_folded(condition));
        match inst.op {
            Op::Unary(UnaryOp::Not) if is_folded => {
                let [yes, no] = with_stack(|| self.decide(inst.args[0]));
                [no, yes]
            }
            Op::Binary(op @ (BinaryOp::BitAnd | BinaryOp::BitOr)) if is_folded => {
                let open = usize::from(op == BinaryOp::BitOr);
                let first = with_stack(|| self.decide(inst.args[0]));
                self.meet(&first[open]);
                let mut second = self.on_some_paths(|this| this.decide(inst.args[1]));
                second[1 - open].insert_from_slice(0, &first[1 - open]);
                second
            }
            _ => {
                let condition = self.condition(condition);
                self.fork(condition).map(|target| smallvec![target])
            }
        }
    }

    /// Selects an arm, and with `is_rare` lays it out of the way of the other.
    fn arm(&mut self, edges: &[Label], is_rare: bool, select: impl FnOnce(&mut Self)) {
        let first = self.body.hot.len();
        self.meet(edges);
        self.on_some_paths(select);
        if is_rare {
            self.set_aside(first);
        }
    }

    /// Marks the blocks from the `first` on as rare.
    fn set_aside(&mut self, first: usize) {
        for at in first..self.body.hot.len() {
            let block = self.body.hot[at];
            self.body[block].is_aside = true;
        }
    }

    pub(super) fn branch(&mut self, source: &Branch) {
        let (edges, join) = (self.decide(source.condition), self.body.block());
        let is_loop = |node: &Node| matches!(node, Node::Loop(_));
        let guards_loop = source.arms[0].nodes.iter().any(is_loop);
        for (Region { nodes, yields }, edges) in source.arms.iter().zip(edges) {
            let op = |node: &Node| match node {
                Node::Inst(value) => Some(&self.function[*value].op),
                _ => None,
            };
            let skips_loop = guards_loop && nodes.iter().all(|node| op(node).is_some());
            let is_rare = skips_loop || nodes.last().and_then(op) == Some(&Op::Leave);
            self.arm(&edges, is_rare, |this| {
                this.nodes(nodes);
                this.jump(join, yields);
            });
        }
        self.start_with(join, &source.results);
    }

    pub(super) fn repeat(&mut self, source: &Loop) {
        let inits = source.inits.iter().map(|&value| {
            let reg = self.reg(value);
            self.isolated(reg).vreg
        });
        let mut inits: Vec<VReg> = inits.collect();
        if let Repeat::Times(count) = source.repeat {
            inits.push(self.reg(count).vreg);
        }
        let (before, header, first) = (self.block, self.body.block(), self.body.hot.len());
        self.body[before].exit = Exit::Jump(header, inits);
        let first_failure = self.body.cold.len();
        let outer = self.within.replace((self.body.loops, source.depth));
        self.body.loops += 1;
        self.start_with(header, &source.params);
        let (done, results) = self.on_some_paths(|this| match source.repeat {
            Repeat::Times(_) => this.counted(source, header),
            Repeat::While(condition) => this.conditional(source, header, condition),
        });
        let is_innermost = self
            .within
            .is_some_and(|(number, _)| number + 1 == self.body.loops);
        if is_innermost {
            self.body[header].is_aligned = true;
            let blocks = self.body.hot[first..].to_vec();
            let failures = self.body.cold[first_failure..].to_vec();
            (self.isa).tidy_loop(&mut self.body, before, &blocks, &failures);
            pressure::load_again(&mut self.body, &blocks, self.isa);
            constants::hoist(&mut self.body, before, &blocks, self.isa);
            pressure::relieve(&mut self.body, before, &blocks, self.isa);
            if self.isolates_loops {
                pressure::copy_invariants(&mut self.body, before, &blocks, self.isa);
            }
        }
        self.within = outer;
        self.start(done);
        for (result, reg) in results {
            self.regs[result.index()] = Some(self.isolated(reg));
        }
    }

    /// Selects a loop's body. Returns the block after it, and the register of each result there.
    fn counted(&mut self, source: &Loop, header: Label) -> (Label, Vec<(Value, Reg)>) {
        self.nodes(&source.body.nodes);
        let last: Vec<Reg> = (source.body.yields.iter())
            .map(|&value| self.reg(value))
            .collect();
        let left = self.body.reg(Width::Int64);
        self.body[header].params.push(left.vreg);
        let (left, is_not_zero) = I::count_down(self, left);
        let yields: Vec<VReg> = last.iter().chain([&left]).map(|reg| reg.vreg).collect();
        let [again, done] = self.fork(is_not_zero);
        self.jump_from(&[again], header, &yields);
        (done, source.results.iter().copied().zip(last).collect())
    }

    /// The same for a `while` loop, which may be left from several places.
    fn conditional(
        &mut self,
        source: &Loop,
        header: Label,
        condition: Value,
    ) -> (Label, Vec<(Value, Reg)>) {
        let is_used = |&at: &usize| self.folding.is_used(source.results[at]);
        let cycle = Cycle {
            source,
            header,
            used: (0..source.results.len()).filter(is_used).collect(),
            done: self.body.block(),
        };
        self.until_tested(&cycle, &source.body.nodes, condition, false);
        let param = |&at: &usize| {
            let param = self.body.reg(self.width(self.ty(source.results[at])));
            self.body[cycle.done].params.push(param.vreg);
            (source.results[at], param)
        };
        (cycle.done, cycle.used.iter().map(param).collect())
    }

    /// Selects the last `nodes` of an iteration, and then repeats the loop if `condition` holds.
    fn until_tested(&mut self, cycle: &Cycle, nodes: &[Node], condition: Value, is_arm: bool) {
        let function = self.function;
        if let Some(tail) = Tail::of(function, nodes, condition) {
            self.nodes(tail.before);
            let edges = self.decide(tail.branch.condition);
            for (arm, edges) in tail.branch.arms.iter().zip(edges) {
                let condition = arm.yields[tail.result];
                self.arm(&edges, function.int(condition) == Some(0), |this| {
                    let pairs = tail.branch.results.iter().zip(&arm.yields);
                    (this.aliases).extend(pairs.map(|(&result, &value)| (result, value)));
                    this.until_tested(cycle, &arm.nodes, condition, true);
                });
            }
            return;
        }
        self.nodes(nodes);
        let yields = &cycle.source.body.yields;
        // Only beside another arm, so that the loop's head and end can both be reached.
        match function.int(condition).filter(|_| is_arm) {
            Some(0) => {
                let results: Vec<Value> = cycle.used.iter().map(|&at| yields[at]).collect();
                self.jump(cycle.done, &results);
            }
            Some(_) => self.jump(cycle.header, yields),
            None => {
                let yields = self.vregs(yields);
                let results: Vec<VReg> = cycle.used.iter().map(|&at| yields[at]).collect();
                let [again, done] = self.decide(condition);
                self.jump_from(&again, cycle.header, &yields);
                self.jump_from(&done, cycle.done, &results);
            }
        }
    }

    /// An accumulator at the edge of its loop.
    fn isolated(&mut self, reg: Reg) -> Reg {
        if self.isolates_loops && reg.width.class() == VECTOR {
            self.write(self.isa.moves(reg.width).copy, reg.width, &[Arg::Read(reg)])
        } else {
            reg
        }
    }

    pub(super) fn check(&mut self, condition: Value, site: u32, values: &[Value]) {
        let [passed, failed] = self.decide(condition);
        let (first, context) = (self.body.hot.len(), self.parameters[1]);
        self.arm(&failed, false, |this| {
            let offsets = (offset_of!(Context, values) as i32..).step_by(8);
            for (&value, offset) in values.iter().zip(offsets) {
                let args = [Arg::Memory(Address::at(context, offset)), this.read(value)];
                this.push(this.isa.moves(Width::Int64).store, &args);
            }
            this.body[this.block].exit = Exit::Return(site);
        });
        for block in self.body.hot.split_off(first) {
            self.body[block].within = None;
            self.body.cold.push(block);
        }
        self.meet(&passed);
    }

    /// Returns from the function that called this one.
    pub(super) fn leave(&mut self) {
        let unreached = self.body.block();
        self.body[self.block].exit = Exit::Leave(LEFT, unreached);
        self.start(unreached);
    }
}
