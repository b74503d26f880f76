//! Register allocation, by regalloc2.
//!
//! ```text
//! v2 = add v0, v1   =>   r0 = add r0, r3
//! ```
//!
//! This only describes a body to it. The description has no instruction codes, so the allocator is
//! compiled once, however many instruction sets there are.

use regalloc2::{
    Algorithm, Block, Inst, InstRange, MachineEnv, Operand, Output, PRegSet, RegClass,
    RegallocOptions, VReg,
};
use smallvec::SmallVec;
use tir_core::internal::COSTLY_CHECKS;

use super::isa::Registers;
use super::mir::{Arg, Body, CLASSES, Exit, Label, VECTOR};

/// Bytes in one of regalloc2's spill slots.
pub(super) const SLOT_BYTES: usize = 8;

/// A body as regalloc2 sees it. Each block's exit is its last instruction.
pub(super) struct Graph<'a> {
    vregs: usize,
    /// Bytes in a spilled vector.
    vector_bytes: usize,
    /// How many of the blocks come before the cold ones.
    hot_blocks: usize,
    /// The label of each block.
    pub labels: Vec<Label>,
    params: Vec<&'a [VReg]>,
    /// The first instruction of each block, and the first operand of each instruction.
    block_starts: Vec<usize>,
    inst_starts: Vec<usize>,
    operands: Vec<Operand>,
    exits: Vec<Option<&'a Exit>>,
    successors: Vec<SmallVec<[Block; 2]>>,
    predecessors: Vec<SmallVec<[Block; 2]>>,
}

impl<'a> Graph<'a> {
    pub fn new<C>(body: &'a Body<C>) -> Self {
        let labels: Vec<Label> = body.order().collect();
        let mut blocks = vec![Block::invalid(); body.block_count()];
        labels
            .iter()
            .enumerate()
            .for_each(|(at, label)| blocks[label.0] = Block::new(at));
        let mut graph = Self {
            vregs: body.vregs,
            vector_bytes: body.full_width(VECTOR).bytes(),
            hot_blocks: body.hot.len(),
            params: body.order().map(|label| &body[label].params[..]).collect(),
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
                Exit::Jump(target, _) | Exit::Leave(_, target) => std::slice::from_ref(target),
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

    /// With `verify`, tir's own tests also check its input, and the result by symbolic execution.
    pub fn allocate(&self, registers: &Registers, verify: bool) -> Result<Output, String> {
        let by_class = |set: PRegSet| {
            CLASSES.map(|class| set.into_iter().filter(|reg| reg.class() == class).collect())
        };
        let environment = MachineEnv {
            preferred_regs_by_class: by_class(registers.volatile),
            non_preferred_regs_by_class: by_class(registers.preserved),
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        };
        let options = RegallocOptions {
            verbose_log: false,
            validate_ssa: COSTLY_CHECKS && verify,
            algorithm: Algorithm::Ion,
        };
        let output =
            regalloc2::run(self, &environment, &options).map_err(|error| error.to_string())?;
        if COSTLY_CHECKS && verify {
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
        self.params[block.index()]
    }

    fn is_ret(&self, inst: Inst) -> bool {
        matches!(self.exits[inst.index()], Some(Exit::Return(_)))
    }

    fn is_branch(&self, inst: Inst) -> bool {
        matches!(
            self.exits[inst.index()],
            Some(Exit::Jump(..) | Exit::Branch(..) | Exit::Leave(..))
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
        self.vregs
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == VECTOR {
            self.vector_bytes / SLOT_BYTES
        } else {
            1
        }
    }

    fn is_block_cold(&self, block: Block) -> bool {
        block.index() >= self.hot_blocks
    }
}
