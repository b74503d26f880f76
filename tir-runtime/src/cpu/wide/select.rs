//! Instruction selection: what the rules of every instruction set share. The rules for values are
//! behind [`InstructionSet`], and those for control flow are in [`control`](super::control).

use rustc_hash::FxHashMap;
use tir_core::ir::{DType, Scalar};
use tir_core::stack::with_stack;

use super::extension::Extension;
use super::folding::Folding;
use super::isa::InstructionSet;
use super::mir::{Arg, Body, Condition, Inst, Label, Reg, Width};
use crate::cpu::library::{self, FloatFunction};
use crate::cpu::ssa::{self, Function, Node, Op, Value, bytes};

pub(super) struct Selector<'a, I: InstructionSet> {
    pub function: &'a Function,
    pub isa: I,
    pub body: Body<I::Code>,
    pub folding: Folding,
    pub extension: Extension,
    pub block: Label,
    pub regs: Vec<Option<Reg>>,
    /// The deferred values that this path has computed.
    computed: Vec<Value>,
    /// For the results of a branch whose arms never meet, what the current arm yields.
    pub aliases: FxHashMap<Value, Value>,
    /// The last value that was tested, how the flags tell it, and where that test ends.
    pub tested: Option<(Value, Condition, Label, usize)>,
    /// The pointers to the slots and to the context.
    pub parameters: [Reg; 2],
    /// The number of the innermost loop, and the depth of its body.
    pub within: Option<(usize, u32)>,
    pub isolates_loops: bool,
}

/// With `isolates_loops`, addresses are copied as they enter a loop, and accumulators as they enter and leave.
pub(super) fn select<I: InstructionSet>(
    function: &Function,
    isa: I,
    isolates_loops: bool,
) -> Body<I::Code> {
    let mut body = Body::new();
    let (block, parameters) = (body.block(), [(); 2].map(|()| body.reg(Width::Int64)));
    let (folding, regs) = (
        Folding::of(function, I::READS_MEMORY),
        vec![None; function.value_count()],
    );
    let mut selector = Selector {
        function,
        isa,
        body,
        folding,
        extension: Extension::of(function),
        block,
        regs,
        computed: Vec::new(),
        aliases: FxHashMap::default(),
        tested: None,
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
    isa.tidy(&mut selector.body);
    selector.body
}

impl<I: InstructionSet> Selector<'_, I> {
    pub fn ty(&self, value: Value) -> DType {
        self.function[value].ty
    }

    /// The register that holds a `ty`. For a scalar integer, see [`Extension`].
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

    /// `value` in a register. A constant, or a folded or deferred value, is computed here.
    pub fn reg(&mut self, value: Value) -> Reg {
        if let Some(reg) = self.regs[value.index()] {
            return reg;
        }
        let reg = with_stack(|| self.compute(value));
        if self.folding.is_deferred(value) {
            self.regs[value.index()] = Some(reg);
            self.computed.push(value);
        }
        reg
    }

    /// Selects code that other paths go around, so that what it computes on demand is lost after it.
    pub fn on_some_paths<T>(&mut self, select: impl FnOnce(&mut Self) -> T) -> T {
        let first = self.computed.len();
        let result = with_stack(|| select(self));
        for value in self.computed.drain(first..) {
            self.regs[value.index()] = None;
        }
        result
    }

    /// The register of a part of an address, and what to add to it. A counter that has stepped
    /// already is used as it is now, so that its old value need not be kept.
    pub fn stepped(&mut self, value: Value) -> (Reg, i32) {
        let stepped = self.folding.steps.get(&value).and_then(|&(next, step)| {
            Some((
                self.regs[next.index()]?,
                -i32::from(i16::try_from(step).ok()?),
            ))
        });
        stepped.unwrap_or_else(|| (self.reg(value), 0))
    }

    pub fn read(&mut self, value: Value) -> Arg {
        Arg::Read(self.reg(value))
    }

    /// Sets the flags unless they still tell `value`, and returns the condition on them under which it is true.
    pub fn condition(&mut self, value: Value) -> Condition {
        if let Some((tested, condition, block, end)) = self.tested
            && (tested, block) == (value, self.block)
            && let Some(since) = self.body[block].insts.get(end..)
            && since.iter().all(|inst| I::keeps_flags(inst.code))
        {
            return condition;
        }
        let sets_flags = |op: &Op| match op {
            Op::Binary(op) => op.is_comparison(),
            _ => matches!(op, Op::Unary(_)),
        };
        let condition = if self.folded(value, sets_flags).is_some() {
            I::evaluate(self, value)
        } else {
            I::test(self, value);
            Condition::NotEqual
        };
        let end = self.body[self.block].insts.len();
        self.tested = Some((value, condition, self.block, end));
        condition
    }

    /// The operands of `value`, if it is folded into its user and `test` accepts what it does.
    pub fn folded(&self, value: Value, test: impl Fn(&Op) -> bool) -> Option<&'_ [Value]> {
        let inst = &self.function[value];
        (self.folding.is_folded(value) && test(&inst.op)).then_some(&inst.args[..])
    }

    /// Whether the instruction being selected may overwrite the register of `value` at no cost.
    pub fn dies(&self, value: Value) -> bool {
        self.regs[value.index()].is_some()
            && self.is_local(value)
            && self.folding.is_last_use(value)
    }

    /// Whether the innermost loop around this point defines `value`.
    pub fn is_local(&self, value: Value) -> bool {
        self.function.depth(value) >= self.within.map_or(0, |(_, depth)| depth)
    }

    /// A call of `function` for each lane, as one instruction: its result, two operands, and then the
    /// last arguments of [`library::lane_by_lane`] and the address of that.
    pub fn call_library(
        &mut self,
        code: I::Code,
        inst: &ssa::Inst,
        function: FloatFunction,
    ) -> Reg {
        let each_lane = library::lane_by_lane(inst.ty.scalar);
        let operands = [0, inst.args.len() - 1].map(|nth| self.read(inst.args[nth]));
        let numbers = [function as usize, inst.ty.lanes.into(), each_lane as usize];
        let numbers = numbers.map(|it| Arg::Immediate(it as i64));
        self.write(
            code,
            self.width(inst.ty),
            &[&operands[..], &numbers].concat(),
        )
    }

    fn compute(&mut self, value: Value) -> Reg {
        match self.function[value].op {
            Op::Parameter(nth) => self.parameters[usize::from(nth)],
            Op::Bound => self.reg(self.aliases[&value]),
            _ => I::compute(self, value),
        }
    }

    pub fn nodes(&mut self, nodes: &[Node]) {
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
            _ if self.folding.is_deferred(value) => return,
            _ if self.folding.is_folded(value) => {}
            Op::Leave => self.leave(),
            Op::Store(_) | Op::Prefetch(_) => I::access(self, inst),
            Op::Check(site) => self.check(inst.args[0], site, &inst.args[1..]),
            _ => self.regs[value.index()] = Some(self.compute(value)),
        }
        self.folding.pass(inst);
    }
}
