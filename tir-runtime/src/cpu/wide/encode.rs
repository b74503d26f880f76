//! Lays out allocated instructions as bytes: the frame, the blocks, and then the constant pool.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Mnemonic, OpKind, Register};
use regalloc2::{Allocation, Block, Edit, Function, InstOrEdit, Output, PReg};
use smallvec::SmallVec;

use super::allocate::{CALLEE_SAVED, Graph, SLOT_BYTES};
use super::mir::{Arg, Body, Exit, GENERAL, Inst, Label, Width};
use super::{Isa, MachineCode, opcodes as x};

/// Innermost loops, the frame and the pool start on a cache line.
pub(in crate::cpu) const ALIGNMENT: usize = 64;
/// A frame is touched this often as it grows, so that it cannot step over the guard page.
const PAGE: usize = 4096;

/// The no-operation instructions of one to eight bytes that Intel and AMD recommend.
const NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

type Result<T = ()> = std::result::Result<T, IcedError>;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Block(Label),
    Constant(usize),
    Epilogue,
}

/// A 32-bit distance to fill in, from the end of its instruction.
struct Fixup {
    field: usize,
    from: usize,
    to: Place,
}

struct Assembler<'a> {
    body: &'a Body,
    isa: Isa,
    encoder: Encoder,
    position: usize,
    fixups: Vec<Fixup>,
}

pub(super) fn encode(
    body: &Body,
    graph: &Graph,
    allocation: &Output,
    isa: Isa,
) -> Result<MachineCode> {
    let mut out = Assembler {
        body,
        isa,
        encoder: Encoder::new(64),
        position: 0,
        fixups: Vec::new(),
    };
    let items = |at: usize| allocation.block_insts_and_edits(graph, Block::new(at));
    // An edge that needed no moves is no block at all: jumps go straight to its target.
    let mut skips = vec![None; body.block_count()];
    for (at, &label) in graph.labels.iter().enumerate().skip(1) {
        if let (Exit::Jump(target, _), 1, false) =
            (&body[label].exit, items(at).count(), body[label].is_aligned)
        {
            skips[label.0] = Some(*target);
        }
    }
    let resolve = |label: Label| {
        Place::Block(
            std::iter::successors(Some(label), |label| skips[label.0])
                .last()
                .unwrap_or(label),
        )
    };
    let kept: Vec<_> = graph
        .labels
        .iter()
        .enumerate()
        .filter(|(_, label)| skips[label.0].is_none())
        .collect();

    let frame = Frame::of(body, allocation);
    out.enter(&frame)?;
    let (mut starts, mut spills) = (vec![0; body.block_count()], vec![0; body.loops]);
    for (nth, &(at, &label)) in kept.iter().enumerate() {
        let block = &body[label];
        if block.is_aligned {
            out.align();
        }
        starts[label.0] = out.position;
        let first = graph.block_insns(Block::new(at)).first().index();
        let mut spilled = 0;
        for item in items(at) {
            match item {
                InstOrEdit::Edit(&Edit::Move { from, to }) => {
                    spilled += usize::from(from.is_stack() || to.is_stack());
                    out.transfer(from, to)?;
                }
                InstOrEdit::Inst(inst) => {
                    if let Some(own) = block.insts.get(inst.index() - first) {
                        spilled +=
                            usize::from(own.args.iter().any(|arg| matches!(arg, Arg::Slot(_))));
                        out.inst(own, allocation.inst_allocs(inst))?;
                    }
                }
            }
        }
        if let Some(within) = block.within {
            spills[within] += spilled;
        }
        let next = kept
            .get(nth + 1)
            .map_or(Place::Epilogue, |&(_, &label)| Place::Block(label));
        out.exit(&block.exit, resolve, next)?;
    }
    let epilogue = out.position;
    out.leave(&frame)?;

    let (mut bytes, mut entries) = (out.encoder.take_buffer(), Vec::new());
    for data in &body.pool {
        bytes.resize(
            bytes.len().next_multiple_of(if entries.is_empty() {
                ALIGNMENT
            } else {
                data.len()
            }),
            0,
        );
        entries.push(bytes.len());
        bytes.extend(data);
    }
    for Fixup { field, from, to } in out.fixups {
        let target = match to {
            Place::Block(label) => starts[label.0],
            Place::Constant(entry) => entries[entry],
            Place::Epilogue => epilogue,
        };
        bytes[field..field + 4].copy_from_slice(&(target.wrapping_sub(from) as u32).to_le_bytes());
    }
    Ok(MachineCode {
        bytes,
        #[cfg(feature = "asm")]
        text_bytes: out.position,
        spills,
        frame_bytes: frame.spill_bytes,
    })
}

/// The registers that a function saves, and its stack: the body's slots, the allocator's, and
/// then the old stack pointer.
struct Frame {
    saved: Vec<Register>,
    spill_bytes: usize,
}

impl Frame {
    fn of(body: &Body, allocation: &Output) -> Self {
        let moved = allocation.edits.iter().map(|(_, Edit::Move { to, .. })| to);
        let used: regalloc2::PRegSet = allocation
            .allocs
            .iter()
            .chain(moved)
            .filter_map(|place| place.as_reg())
            .collect();
        let saved = CALLEE_SAVED
            .map(|number| PReg::new(number, GENERAL))
            .into_iter()
            .filter(|&reg| used.contains(reg));
        Self {
            saved: saved.map(|reg| register(reg, Width::Qword)).collect(),
            spill_bytes: body.slots * ALIGNMENT + allocation.num_spillslots * SLOT_BYTES,
        }
    }
}

fn register(reg: PReg, width: Width) -> Register {
    let number = reg.hw_enc() as u32;
    match width {
        // iced lists `ah` to `bh` in between.
        Width::Byte if number >= 4 => Register::SPL + (number - 4),
        Width::Byte => Register::AL + number,
        Width::Word => Register::AX + number,
        Width::Dword => Register::EAX + number,
        Width::Qword => Register::RAX + number,
        Width::Mask => Register::K0 + number,
        Width::Xmm => Register::XMM0 + number,
        Width::Ymm => Register::YMM0 + number,
        Width::Zmm => Register::ZMM0 + number,
    }
}

fn stack(offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RSP, offset as i64)
}

impl Assembler<'_> {
    fn put(&mut self, instruction: Instruction) -> Result {
        self.position += self.encoder.encode(&instruction, self.position as u64)?;
        Ok(())
    }

    fn align(&mut self) {
        while !self.position.is_multiple_of(ALIGNMENT) {
            let nop = NOPS[(ALIGNMENT - self.position % ALIGNMENT).min(NOPS.len()) - 1];
            nop.iter().for_each(|&byte| self.encoder.write_u8(byte));
            self.position += nop.len();
        }
    }

    fn enter(&mut self, frame: &Frame) -> Result {
        use Register::{RAX, RSP};
        for &saved in &frame.saved {
            self.put(Instruction::with1(Code::Push_r64, saved)?)?;
        }
        if frame.spill_bytes > 0 {
            let size = (frame.spill_bytes + SLOT_BYTES).next_multiple_of(ALIGNMENT);
            self.put(Instruction::with2(Code::Mov_r64_rm64, RAX, RSP)?)?;
            self.put(Instruction::with2(
                Code::And_rm64_imm8,
                RSP,
                -(ALIGNMENT as i32),
            )?)?;
            for start in (0..size).step_by(PAGE / 2) {
                self.put(Instruction::with2(
                    Code::Sub_rm64_imm32,
                    RSP,
                    (size - start).min(PAGE / 2) as i32,
                )?)?;
                self.put(Instruction::with2(Code::Mov_rm64_r64, stack(0), RAX)?)?;
            }
            self.put(Instruction::with2(
                Code::Mov_rm64_r64,
                stack(frame.spill_bytes),
                RAX,
            )?)?;
        }
        Ok(())
    }

    fn leave(&mut self, frame: &Frame) -> Result {
        if self.body.streams {
            self.put(Instruction::with(Code::Sfence))?;
        }
        if frame.spill_bytes > 0 {
            self.put(Instruction::with2(
                Code::Mov_r64_rm64,
                Register::RSP,
                stack(frame.spill_bytes),
            )?)?;
        }
        for &saved in frame.saved.iter().rev() {
            self.put(Instruction::with1(Code::Pop_r64, saved)?)?;
        }
        self.put(Instruction::with(Code::VEX_Vzeroupper))?;
        self.put(Instruction::with(Code::Retnq))
    }

    fn jump(&mut self, code: Code, to: Place) -> Result {
        self.put(Instruction::with_branch(code, 0)?)?;
        self.fixups.push(Fixup {
            field: self.position - 4,
            from: self.position,
            to,
        });
        Ok(())
    }

    fn exit(&mut self, exit: &Exit, resolve: impl Fn(Label) -> Place, next: Place) -> Result {
        let otherwise = match *exit {
            Exit::Jump(target, _) => resolve(target),
            Exit::Branch(condition, targets) => {
                let [yes, no] = targets.map(resolve);
                let (condition, taken, otherwise) = if yes == next {
                    (condition.inverse(), no, yes)
                } else {
                    (condition, yes, no)
                };
                self.jump(condition.codes()[0], taken)?;
                otherwise
            }
            Exit::Return(status) => {
                self.put(Instruction::with2(
                    Code::Mov_r32_imm32,
                    Register::EAX,
                    status,
                )?)?;
                Place::Epilogue
            }
        };
        if otherwise == next {
            Ok(())
        } else {
            self.jump(Code::Jmp_rel32_64, otherwise)
        }
    }

    /// A move that the allocator asked for. It never asks for one from stack to stack.
    fn transfer(&mut self, from: Allocation, to: Allocation) -> Result {
        let class = from.as_reg().or(to.as_reg()).map_or(GENERAL, PReg::class);
        let (width, [copy, load, store]) = self.isa.moves(class, self.body.vector_bytes);
        let slot =
            |place: Allocation| stack(self.body.slots * ALIGNMENT + place.index() * SLOT_BYTES);
        self.put(
            match [from, to].map(|place| place.as_reg().map(|reg| register(reg, width))) {
                [Some(from), Some(to)] => Instruction::with2(copy, to, from)?,
                [None, Some(to)] => Instruction::with2(load, to, slot(from))?,
                [from, None] => {
                    Instruction::with2(store, slot(to), from.unwrap_or(Register::None))?
                }
            },
        )
    }

    fn inst(&mut self, inst: &Inst, places: &[Allocation]) -> Result {
        let mut places = places.iter().filter_map(|place| place.as_reg());
        let (mut out, mut operand, mut constant) = (Instruction::new(), 0, None);
        out.set_code(inst.code);
        let mut temporaries = SmallVec::<[Register; 2]>::new();
        for mut arg in inst.args.iter().copied() {
            let mut regs = SmallVec::<[Register; 2]>::new();
            arg.for_each_reg(|reg, _| {
                regs.extend(places.next().map(|place| register(place, reg.width)))
            });
            match arg {
                Arg::ReadIn(..) | Arg::WriteIn(..) => continue,
                Arg::Mask(_, zeroes) if temporaries.is_empty() => {
                    out.set_op_mask(regs[0]);
                    out.set_zeroing_masking(zeroes);
                    continue;
                }
                Arg::Mask(mask, _) => {
                    self.prepare_gather(&mut out, &temporaries, regs[0], mask.width)?;
                    continue;
                }
                Arg::WriteEarly(reg) => {
                    temporaries.push(regs[0]);
                    if reg.width != Width::Mask {
                        out.try_set_op_register(operand, regs[0])?;
                    }
                }
                Arg::Read(_) | Arg::Source(_) | Arg::Write(_) | Arg::Update(..) => {
                    out.try_set_op_register(operand, regs[0])?
                }
                Arg::Again => out.try_set_op_register(operand, out.op0_register())?,
                Arg::Memory(address) => {
                    out.try_set_op_kind(operand, OpKind::Memory)?;
                    out.set_memory_base(regs[0]);
                    out.set_memory_index(regs.get(1).copied().unwrap_or(Register::None));
                    out.set_memory_index_scale(address.scale.into());
                    out.set_memory_displacement64(i64::from(address.offset) as u64);
                    out.set_memory_displ_size((address.offset != 0).into());
                }
                Arg::Slot(nth) => {
                    out.try_set_op_kind(operand, OpKind::Memory)?;
                    out.set_memory_base(Register::RSP);
                    out.set_memory_displacement64((nth * ALIGNMENT) as u64);
                    out.set_memory_displ_size(1);
                }
                Arg::Constant(own) => {
                    out.try_set_op_kind(operand, OpKind::Memory)?;
                    out.set_memory_base(Register::RIP);
                    out.set_memory_displ_size(8);
                    constant = Some(own.entry);
                }
                Arg::Immediate(kind, value) => {
                    out.try_set_op_kind(operand, kind)?;
                    out.try_set_immediate_i64(operand, value)?;
                }
            }
            operand += 1;
        }
        if inst.code.mnemonic() == Mnemonic::Vmovaps
            && out.op0_register() == out.op1_register()
            && !out.has_op_mask()
        {
            return Ok(());
        }
        let start = self.position;
        self.put(out)?;
        if let Some(entry) = constant {
            let field = start + self.encoder.get_constant_offsets().displacement_offset();
            self.fixups.push(Fixup {
                field,
                from: self.position,
                to: Place::Constant(entry),
            });
        }
        Ok(())
    }

    /// A gather merges into its result and uses up its mask, so it starts from zero and from a copy.
    fn prepare_gather(
        &mut self,
        gather: &mut Instruction,
        temporaries: &[Register],
        mask: Register,
        width: Width,
    ) -> Result {
        let (result, copy) = (temporaries[0], temporaries[1]);
        let result_width = [Register::YMM0, Register::ZMM0]
            .into_iter()
            .filter(|&first| result >= first)
            .count();
        let clear = x::XORPS.code(self.isa.avx512, Width::vector(16 << result_width));
        self.put(Instruction::with3(clear, result, result, result)?)?;
        if width == Width::Mask {
            gather.set_op_mask(copy);
            return self.put(Instruction::with2(Code::VEX_Kmovq_kr_km64, copy, mask)?);
        }
        self.put(Instruction::with2(
            x::MOVAPS.code(false, width),
            copy,
            mask,
        )?)
    }
}
