//! Instruction selection: blocks for the control flow, and what the rules of every instruction set
//! share. The rules for values are behind [`InstructionSet`].
//!
//! ```text
//! loop n times { s = s + x }   =>   head(s, left): s2 = add s, x
//!                                                  left2 = count down left
//!                                                  if not zero, jump head(s2, left2)
//! ```
//!
//! Each target of a branch is a new block, so that the allocator has a place for the moves of that
//! edge. A loop is tested at its end, since every loop of the SSA form runs at least once.

use std::mem::offset_of;

use regalloc2::VReg;
use tir_core::ir::{BinaryOp, DType, Scalar};
use tir_core::stack::with_stack;

use super::folding::Folding;
use super::isa::InstructionSet;
use super::mir::{Address, Arg, Body, Condition, Exit, Inst, Label, Reg, VECTOR, Width};
use super::{constants, pressure};
use crate::abi::Context;
use crate::cpu::ssa::{Branch, Function, Loop, Node, Op, Region, Repeat, Value, bytes};

pub(super) struct Selector<'a, I: InstructionSet> {
    pub function: &'a Function,
    pub isa: I,
    pub body: Body<I::Code>,
    pub folding: Folding,
    block: Label,
    regs: Vec<Option<Reg>>,
    /// The pointers to the slots and to the context.
    parameters: [Reg; 2],
    /// The number of the innermost loop, and the depth of its body.
    within: Option<(usize, u32)>,
    isolates_loops: bool,
}

/// With `isolates_loops`, addresses are copied as they enter a loop, and accumulators as they enter and leave.
pub(super) fn select<I: InstructionSet>(
    function: &Function,
    isa: I,
    isolates_loops: bool,
) -> Body<I::Code> {
    let mut body = Body::new();
    let (block, parameters) = (body.block(), [(); 2].map(|()| body.reg(Width::Int64)));
    let (folding, regs) = (Folding::of(function), vec![None; function.value_count()]);
    let mut selector = Selector {
        function,
        isa,
        body,
        folding,
        block,
        regs,
        parameters,
        within: None,
        isolates_loops,
    };
    selector.start(block);
    let arguments = isa.registers().arguments;
    selector.push(
        I::NOTHING,
        &[0, 1].map(|nth| Arg::WriteIn(parameters[nth], arguments[nth])),
    );
    selector.nodes(&function.body.nodes);
    selector.body
}

impl<I: InstructionSet> Selector<'_, I> {
    pub fn ty(&self, value: Value) -> DType {
        self.function[value].ty
    }

    /// The register that holds a `ty`. A scalar integer is always extended to 64 bits.
    pub fn width(&self, ty: DType) -> Width {
        match ty.scalar {
            Scalar::Bool if ty.is_vector() => Width::Mask,
            scalar if ty.is_vector() || scalar.is_float() => Width::vector(bytes(ty)),
            _ => Width::Int64,
        }
    }

    pub fn push(&mut self, code: I::Code, args: &[Arg]) {
        self.body[self.block].push(code, args);
    }

    /// An instruction whose first operand is a new register, which it returns.
    pub fn write(&mut self, code: I::Code, width: Width, args: &[Arg]) -> Reg {
        let result = self.body.reg(width);
        let args = [Arg::Write(result)].iter().chain(args).copied().collect();
        self.body[self.block].insts.push(Inst { code, args });
        result
    }

    /// An instruction that overwrites its first operand.
    pub fn update(&mut self, code: I::Code, first: Reg, args: &[Arg]) -> Reg {
        let result = self.body.reg(first.width);
        let args = [Arg::Update(first, result)]
            .iter()
            .chain(args)
            .copied()
            .collect();
        self.body[self.block].insts.push(Inst { code, args });
        result
    }

    /// `value` in a register. A constant or a folded value is computed here.
    pub fn reg(&mut self, value: Value) -> Reg {
        self.regs[value.index()].unwrap_or_else(|| with_stack(|| self.compute(value)))
    }

    pub fn read(&mut self, value: Value) -> Arg {
        Arg::Read(self.reg(value))
    }

    /// The operands of `value`, if it is folded into its user and `test` accepts what it does.
    pub fn folded(&self, value: Value, test: impl Fn(&Op) -> bool) -> Option<&'_ [Value]> {
        let inst = &self.function[value];
        (self.folding.is_folded(value) && test(&inst.op)).then_some(&inst.args[..])
    }

    /// Whether the instruction being selected may overwrite the register of `value` at no cost.
    pub fn dies(&self, value: Value) -> bool {
        let is_local = self.function.depth(value) >= self.within.map_or(0, |(_, depth)| depth);
        self.regs[value.index()].is_some() && is_local && self.folding.is_last_use(value)
    }

    fn compute(&mut self, value: Value) -> Reg {
        match self.function[value].op {
            Op::Parameter(nth) => self.parameters[usize::from(nth)],
            _ => I::compute(self, value),
        }
    }

    fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Inst(value) => self.inst(*value),
                Node::Loop(inner) => with_stack(|| self.repeat(inner)),
                Node::Branch(inner) => with_stack(|| self.branch(inner)),
            }
        }
    }

    fn inst(&mut self, value: Value) {
        let inst = &self.function[value];
        match inst.op {
            _ if self.folding.is_folded(value) => {}
            Op::Store(_) | Op::Prefetch(_) => I::access(self, inst),
            Op::Check(site) => self.check(inst.args[0], site, &inst.args[1..]),
            _ => self.regs[value.index()] = Some(self.compute(value)),
        }
        self.folding.pass(inst);
    }

    fn start(&mut self, block: Label) {
        self.block = block;
        self.body.hot.push(block);
        self.body[block].within = self.within.map(|(number, _)| number);
    }

    /// Ends the block in a branch, and returns its targets.
    fn fork(&mut self, condition: Condition) -> [Label; 2] {
        let targets = [(); 2].map(|()| self.body.block());
        self.body[self.block].exit = Exit::Branch(condition, targets);
        targets
    }

    fn vregs(&mut self, values: &[Value]) -> Vec<VReg> {
        values.iter().map(|&value| self.reg(value).vreg).collect()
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

    fn branch(&mut self, source: &Branch) {
        let condition = I::test(self, source.condition);
        let (targets, join) = (self.fork(condition), self.body.block());
        for (Region { nodes, yields }, target) in source.arms.iter().zip(targets) {
            self.start(target);
            self.nodes(nodes);
            let yields = self.vregs(yields);
            self.body[self.block].exit = Exit::Jump(join, yields);
        }
        self.start_with(join, &source.results);
    }

    fn repeat(&mut self, source: &Loop) {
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
        let outer = self.within.replace((self.body.loops, source.depth));
        self.body.loops += 1;
        self.start_with(header, &source.params);
        self.nodes(&source.body.nodes);

        let last: Vec<Reg> = source
            .body
            .yields
            .iter()
            .map(|&value| self.reg(value))
            .collect();
        let mut yields: Vec<VReg> = last.iter().map(|reg| reg.vreg).collect();
        let condition = match source.repeat {
            Repeat::While(condition) => I::test(self, condition),
            Repeat::Times(_) => {
                let left = self.body.reg(Width::Int64);
                self.body[header].params.push(left.vreg);
                let (left, is_not_zero) = I::count_down(self, left);
                yields.push(left.vreg);
                is_not_zero
            }
        };
        let [again, done] = self.fork(condition);
        self.start(again);
        self.body[again].exit = Exit::Jump(header, yields);
        let is_innermost = self
            .within
            .is_some_and(|(number, _)| number + 1 == self.body.loops);
        if is_innermost {
            self.body[header].is_aligned = true;
            let blocks = self.body.hot[first..].to_vec();
            constants::hoist(&mut self.body, before, &blocks, self.isa);
            pressure::relieve(&mut self.body, before, &blocks, self.isa);
            if self.isolates_loops {
                pressure::copy_invariants(&mut self.body, before, &blocks, self.isa);
            }
        }
        self.within = outer;
        self.start(done);
        for (&result, reg) in source.results.iter().zip(last) {
            self.regs[result.index()] = Some(self.isolated(reg));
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

    fn check(&mut self, condition: Value, site: u32, values: &[Value]) {
        if let Some(&[first, second]) =
            self.folded(condition, |op| *op == Op::Binary(BinaryOp::BitAnd))
        {
            with_stack(|| self.check(first, site, values));
            return self.check(second, site, values);
        }
        let condition = I::test(self, condition);
        let [passed, failed] = self.fork(condition);
        self.block = failed;
        self.body.cold.push(failed);
        let context = self.parameters[1];
        for (&value, offset) in values
            .iter()
            .zip((offset_of!(Context, values) as i32..).step_by(8))
        {
            let args = [Arg::Memory(Address::at(context, offset)), self.read(value)];
            self.push(self.isa.moves(Width::Int64).store, &args);
        }
        self.body[failed].exit = Exit::Return(site);
        self.start(passed);
    }
}
