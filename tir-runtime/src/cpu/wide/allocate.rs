//! Register allocation, by regalloc2.

use iced_x86::Code;
use regalloc2::{
    Algorithm, Block, Inst, InstRange, MachineEnv, Operand, Output, PReg, PRegSet, RegClass,
    RegallocOptions, VReg,
};
use smallvec::SmallVec;

use super::mir::{Arg, Body, Exit, GENERAL, Label, MASK, VECTOR, Width};
use super::{Isa, opcodes as x};
use crate::cpu::passes::Abilities;

/// The general registers that a function may overwrite, and those that it must restore.
const CALLER_SAVED: [usize; 9] = [0, 1, 2, 6, 7, 8, 9, 10, 11];
pub(super) const CALLEE_SAVED: [usize; 6] = [3, 5, 12, 13, 14, 15];
const MASK_REGISTERS: usize = 7;

/// Bytes in one of regalloc2's spill slots.
pub(super) const SLOT_BYTES: usize = 8;

impl Isa {
    /// How many registers of each class there are to allocate.
    pub(super) fn registers(self) -> [(RegClass, usize); 3] {
        [
            (GENERAL, CALLER_SAVED.len() + CALLEE_SAVED.len()),
            (MASK, MASK_REGISTERS),
            (VECTOR, self.vector_registers()),
        ]
    }

    /// The width at which a whole register of `class` moves, and how: as a copy, a load and a store.
    pub(super) fn moves(self, class: RegClass, vector_bytes: usize) -> (Width, [Code; 3]) {
        use Code::*;
        let width = Width::vector(vector_bytes);
        match class {
            GENERAL => (Width::Qword, [Mov_r64_rm64, Mov_r64_rm64, Mov_rm64_r64]),
            MASK => (
                Width::Mask,
                [VEX_Kmovq_kr_km64, VEX_Kmovq_kr_km64, VEX_Kmovq_m64_kr],
            ),
            _ => (
                width,
                [x::MOVAPS, x::MOVUPS, x::MOVUPS_STORE].map(|op| op.code(self.avx512, width)),
            ),
        }
    }
}

/// A body as regalloc2 sees it. Each block's exit is its last instruction.
pub(super) struct Graph<'a> {
    body: &'a Body,
    /// The label of each block.
    pub labels: Vec<Label>,
    /// The first instruction of each block, and the first operand of each instruction.
    block_starts: Vec<usize>,
    inst_starts: Vec<usize>,
    operands: Vec<Operand>,
    exits: Vec<Option<&'a Exit>>,
    successors: Vec<SmallVec<[Block; 2]>>,
    predecessors: Vec<SmallVec<[Block; 2]>>,
}

impl<'a> Graph<'a> {
    pub fn new(body: &'a Body) -> Self {
        let labels: Vec<Label> = body.order().collect();
        let mut blocks = vec![Block::invalid(); body.block_count()];
        labels
            .iter()
            .enumerate()
            .for_each(|(at, label)| blocks[label.0] = Block::new(at));
        let mut graph = Self {
            body,
            block_starts: vec![0],
            inst_starts: vec![0],
            operands: Vec::new(),
            exits: Vec::new(),
            successors: Vec::new(),
            predecessors: vec![SmallVec::new(); labels.len()],
            labels,
        };
        for label in body.order() {
            for inst in &body[label].insts {
                graph.add(&inst.args, None);
            }
            graph.add(&[], Some(&body[label].exit));
            graph.block_starts.push(graph.exits.len());
            let targets = match &body[label].exit {
                Exit::Jump(target, _) => std::slice::from_ref(target),
                Exit::Branch(_, targets) => targets,
                Exit::Return(_) => &[],
            };
            graph
                .successors
                .push(targets.iter().map(|target| blocks[target.0]).collect());
            targets.iter().for_each(|target| {
                graph.predecessors[blocks[target.0].index()].push(blocks[label.0])
            });
        }
        graph
    }

    /// Lists the operands in the order of [`Arg::for_each_reg`].
    fn add(&mut self, args: &[Arg], exit: Option<&'a Exit>) {
        let start = self.operands.len();
        for mut arg in args.iter().copied() {
            let (kind, reused) = (arg, self.operands.len() - start);
            arg.for_each_reg(|reg, is_written| {
                self.operands.push(match kind {
                    Arg::ReadIn(_, fixed) => Operand::reg_fixed_use(reg.vreg, fixed),
                    Arg::WriteIn(_, fixed) => Operand::reg_fixed_def(reg.vreg, fixed),
                    Arg::WriteEarly(_) => Operand::reg_temp(reg.vreg),
                    Arg::Update(..) if is_written => Operand::reg_reuse_def(reg.vreg, reused),
                    _ if is_written => Operand::reg_def(reg.vreg),
                    _ => Operand::reg_use(reg.vreg),
                });
            });
        }
        self.inst_starts.push(self.operands.len());
        self.exits.push(exit);
    }

    /// With `verify`, it also checks its input, and the result by symbolic execution.
    pub fn allocate(&self, isa: Isa, verify: bool) -> Result<Output, String> {
        let set = |class, numbers: &mut dyn Iterator<Item = usize>| {
            numbers.map(|n| PReg::new(n, class)).collect()
        };
        let environment = MachineEnv {
            preferred_regs_by_class: [
                set(GENERAL, &mut CALLER_SAVED.into_iter()),
                set(MASK, &mut (1..=MASK_REGISTERS)),
                set(VECTOR, &mut (0..isa.vector_registers())),
            ],
            non_preferred_regs_by_class: [
                set(GENERAL, &mut CALLEE_SAVED.into_iter()),
                PRegSet::empty(),
                PRegSet::empty(),
            ],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        };
        let options = RegallocOptions {
            verbose_log: false,
            validate_ssa: verify,
            algorithm: Algorithm::Ion,
        };
        let output =
            regalloc2::run(self, &environment, &options).map_err(|error| error.to_string())?;
        if verify {
            let mut checker = regalloc2::checker::Checker::new(self, &environment);
            checker.prepare(&output);
            checker.run().map_err(|errors| format!("{errors:?}"))?;
        }
        Ok(output)
    }
}

impl regalloc2::Function for Graph<'_> {
    fn num_insts(&self) -> usize {
        self.exits.len()
    }

    fn num_blocks(&self) -> usize {
        self.labels.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let start = |at: usize| Inst::new(self.block_starts[at]);
        InstRange::new(start(block.index()), start(block.index() + 1))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.successors[block.index()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.body[self.labels[block.index()]].params
    }

    fn is_ret(&self, inst: Inst) -> bool {
        matches!(self.exits[inst.index()], Some(Exit::Return(_)))
    }

    fn is_branch(&self, inst: Inst) -> bool {
        matches!(
            self.exits[inst.index()],
            Some(Exit::Jump(..) | Exit::Branch(..))
        )
    }

    fn branch_blockparams(&self, _: Block, inst: Inst, _: usize) -> &[VReg] {
        self.exits[inst.index()].map_or(&[], Exit::values)
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.operands[self.inst_starts[inst.index()]..self.inst_starts[inst.index() + 1]]
    }

    fn inst_clobbers(&self, _: Inst) -> PRegSet {
        PRegSet::empty()
    }

    fn num_vregs(&self) -> usize {
        self.body.vregs
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == VECTOR {
            self.body.vector_bytes.max(16) / SLOT_BYTES
        } else {
            1
        }
    }

    fn is_block_cold(&self, block: Block) -> bool {
        block.index() >= self.body.hot.len()
    }
}
