//! Instruction selection: control flow, and what the rules for each kind of value share.

use std::mem::offset_of;

use iced_x86::{Code, OpKind};
use regalloc2::VReg;
use tir_core::ir::{BinaryOp, DType, Scalar};
use tir_core::limits::with_stack;

use super::folding::Folding;
use super::mir::{
    Address, Arg, Body, Condition, Exit, Inst, Label, RDI, RSI, Reg, VECTOR, Width, imm32,
};
use super::opcodes::{self as x, Opcode};
use super::{Isa, constants, pressure};
use crate::abi::Context;
use crate::cpu::ssa::{Branch, Function, Loop, Node, Op, Region, Repeat, Value, bytes};

pub(super) struct Selector<'a> {
    pub function: &'a Function,
    pub isa: Isa,
    pub body: Body,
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
pub(super) fn select(function: &Function, isa: Isa, isolates_loops: bool) -> Body {
    let mut body = Body::default();
    let (block, parameters) = (body.block(), [(); 2].map(|()| body.reg(Width::Qword)));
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
    selector.push(
        Code::Zero_bytes,
        &[
            Arg::WriteIn(parameters[0], RDI),
            Arg::WriteIn(parameters[1], RSI),
        ],
    );
    selector.nodes(&function.body.nodes);
    selector.body
}

impl Selector<'_> {
    pub fn ty(&self, value: Value) -> DType {
        self.function[value].ty
    }

    /// The register that holds a `ty`. A scalar integer is always extended to 64 bits.
    pub fn width(&self, ty: DType) -> Width {
        match ty.scalar {
            Scalar::Bool if ty.is_vector() => Width::Mask,
            scalar if ty.is_vector() || scalar.is_float() => Width::vector(bytes(ty)),
            _ => Width::Qword,
        }
    }

    pub fn push(&mut self, code: Code, args: &[Arg]) {
        self.body[self.block].insts.push(Inst {
            code,
            args: args.into(),
        });
    }

    /// An instruction whose first operand is a new register, which it returns.
    pub fn write(&mut self, code: Code, width: Width, args: &[Arg]) -> Reg {
        let result = self.body.reg(width);
        let args = [Arg::Write(result)].iter().chain(args).copied().collect();
        self.body[self.block].insts.push(Inst { code, args });
        result
    }

    /// An instruction that overwrites its first operand.
    pub fn update(&mut self, code: Code, first: Reg, args: &[Arg]) -> Reg {
        let result = self.body.reg(first.width);
        let args = [Arg::Update(first, result)]
            .iter()
            .chain(args)
            .copied()
            .collect();
        self.body[self.block].insts.push(Inst { code, args });
        result
    }

    /// The form of `opcode` for the widest of `width` and the registers in `args`.
    pub fn code(&self, opcode: Opcode, mut width: Width, args: &[Arg]) -> Code {
        for mut arg in args.iter().copied() {
            arg.for_each_reg(|reg, _| width = width.max(reg.width));
        }
        opcode.code(self.isa.avx512, width.max(Width::Xmm))
    }

    /// [`Self::write`], for a vector instruction.
    pub fn vector(&mut self, opcode: Opcode, width: Width, args: &[Arg]) -> Reg {
        self.write(self.code(opcode, width, args), width, args)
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
        let inst = &self.function[value];
        let (ty, operand) = (inst.ty, self.function.operand_type(inst));
        match inst.op {
            Op::Constant(_) | Op::Lanes(_) => self.constant(value),
            Op::Parameter(nth) => self.parameters[usize::from(nth)],
            Op::Load(access) => self.load(inst, access),
            Op::Reinterpret => self.reinterpret(inst.args[0], ty),
            Op::Convert | Op::ConvertInRange | Op::FromHalf | Op::ToHalf => self.convert(inst),
            Op::Splat | Op::Extract(_) | Op::Insert(_) | Op::Shuffle(_) | Op::MaskBits => {
                self.move_lanes(inst)
            }
            Op::Binary(op) if op.is_comparison() && !operand.is_vector() => self.boolean(value),
            _ if self.width(operand) == Width::Qword => self.integer(inst),
            _ => self.lanewise(inst),
        }
    }

    /// What the abilities of this tier exclude. The encoder refuses it, and Cranelift takes over.
    pub fn unsupported(&mut self, ty: DType) -> Reg {
        self.write(Code::INVALID, self.width(ty), &[])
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
            Op::Store(access) => self.store(inst, access),
            Op::Prefetch(access) => {
                let address = self.address(inst, access);
                self.push(Code::Prefetcht0_m8, &[Arg::Memory(address)]);
            }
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
        let condition = self.condition(source.condition);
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
            Repeat::While(condition) => self.condition(condition),
            Repeat::Times(_) => {
                let left = self.body.reg(Width::Qword);
                self.body[header].params.push(left.vreg);
                yields.push(self.update(Code::Dec_rm64, left, &[]).vreg);
                Condition::NotEqual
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
            self.vector(x::MOVAPS, reg.width, &[Arg::Read(reg)])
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
        let condition = self.condition(condition);
        let [passed, failed] = self.fork(condition);
        self.block = failed;
        self.body.cold.push(failed);
        let context = self.parameters[1];
        for (&value, offset) in values
            .iter()
            .zip((offset_of!(Context, values) as i32..).step_by(8))
        {
            let args = [Arg::Memory(Address::at(context, offset)), self.read(value)];
            self.push(Code::Mov_rm64_r64, &args);
        }
        self.body[failed].exit = Exit::Return(site);
        self.start(passed);
    }

    /// A scalar integer as an immediate, if it is a constant that fits one.
    pub fn immediate(&self, value: Value) -> Option<Arg> {
        self.function
            .int(value)
            .and_then(|value| i32::try_from(value).ok())
            .map(imm32)
    }

    /// Unlike the usual `xor` for zero, this leaves the flags alone.
    pub fn word(&mut self, value: i64) -> Reg {
        match i32::try_from(value) {
            Ok(small) => self.write(Code::Mov_rm64_imm32, Width::Qword, &[imm32(small)]),
            Err(_) => self.write(
                Code::Mov_r64_imm64,
                Width::Qword,
                &[Arg::Immediate(OpKind::Immediate64, value)],
            ),
        }
    }
}
