//! Turns a layout into bytes, by iced: the prologue, the items, the epilogue and then the constants.
//!
//! Every jump and every read of a constant has a 32-bit distance, so that one pass fixes all sizes.
//! The padding before loops goes in afterwards, when their sizes are known.

use std::ops::Range;

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Mnemonic, OpKind, Register};
use regalloc2::{Allocation, PReg, RegClass};
use smallvec::SmallVec;

use super::calls::{self, LIBRARY_CALL};
use super::registers::register;
use super::{X86, opcodes as x};
use crate::cpu::wide::isa::{Encoded, InstructionSet, Moves};
use crate::cpu::wide::layout::{ALIGNMENT, Destination, Item, Layout};
use crate::cpu::wide::mir::{Arg, GENERAL, Inst, VECTOR, Width};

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

/// What an instruction names by its distance.
enum Referent {
    Code(Destination),
    Constant(usize),
}

/// A 32-bit distance to fill in, from the end of its instruction.
struct Fixup {
    field: usize,
    from: usize,
    to: Referent,
}

struct Assembler<'a> {
    layout: &'a Layout<'a, Code>,
    isa: X86,
    encoder: Encoder,
    position: usize,
    fixups: Vec<Fixup>,
}

pub(super) fn encode(layout: &Layout<Code>, isa: X86) -> Result<Encoded> {
    let mut out = Assembler {
        layout,
        isa,
        encoder: Encoder::new(64),
        position: 0,
        fixups: Vec::new(),
    };
    let (mut starts, mut loops) = (vec![0; layout.body.block_count()], Vec::new());
    let mut loop_start = 0;
    out.enter()?;
    for item in &layout.items {
        match *item {
            Item::LoopStart => loop_start = out.position,
            Item::LoopEnd => loops.push(loop_start..out.position),
            Item::Start(label) => starts[label.0] = out.position,
            Item::Inst(inst, places) => out.inst(inst, places)?,
            Item::Move { from, to } => out.transfer(from, to)?,
            Item::Jump(to) => out.jump(Code::Jmp_rel32_64, to)?,
            Item::JumpIf(condition, to) => out.jump(x::on(condition).jump, to)?,
            Item::Status(status) => out.put(Instruction::with2(
                Code::Mov_r32_imm32,
                Register::EAX,
                status,
            )?)?,
        }
    }
    let epilogue = out.position;
    out.leave()?;

    let (mut bytes, shifts) = pad(&out.encoder.take_buffer(), &loops);
    let moved = |at: usize| at + shifts[loops.partition_point(|span| span.start <= at)];
    let (text_bytes, entries) = (bytes.len(), layout.append_pool(&mut bytes));
    for Fixup { field, from, to } in out.fixups {
        let target = match to {
            Referent::Code(Destination::Block(label)) => moved(starts[label.0]),
            Referent::Code(Destination::Epilogue) => moved(epilogue),
            Referent::Constant(entry) => entries[entry],
        };
        let distance = target.wrapping_sub(moved(field) + from - field) as u32;
        bytes[moved(field)..][..4].copy_from_slice(&distance.to_le_bytes());
    }
    Ok(Encoded { bytes, text_bytes })
}

/// `text` with each of `loops` in as few cache lines as it can be, and how far the parts before,
/// between and after their starts have moved. Padding is run at each entry, so it is used sparingly.
fn pad(text: &[u8], loops: &[Range<usize>]) -> (Vec<u8>, Vec<usize>) {
    let (mut bytes, mut shifts, mut copied) = (Vec::new(), vec![0], 0);
    for span in loops {
        bytes.extend(&text[copied..span.start]);
        copied = span.start;
        let room = span.len().next_multiple_of(ALIGNMENT) - span.len();
        while bytes.len() % ALIGNMENT > room {
            bytes.extend(NOPS[(ALIGNMENT - bytes.len() % ALIGNMENT).min(NOPS.len()) - 1]);
        }
        shifts.push(bytes.len() - copied);
    }
    bytes.extend(&text[copied..]);
    (bytes, shifts)
}

/// The kind of field in which `code` has an immediate as its second or third `operand`.
fn immediate_kind(code: Code, operand: u32) -> Result<OpKind> {
    let example = match operand {
        1 => Instruction::with2(code, Register::None, 0)?,
        _ => Instruction::with3(code, Register::None, Register::None, 0)?,
    };
    Ok(example.op_kind(operand))
}

pub(super) fn stack(offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RSP, offset as i64)
}

impl Assembler<'_> {
    fn put(&mut self, instruction: Instruction) -> Result {
        self.position += self.encoder.encode(&instruction, self.position as u64)?;
        Ok(())
    }

    /// The preserved registers of `class` that the function overwrites.
    fn saved(&self, class: RegClass) -> Vec<PReg> {
        let saved = self.layout.saved.iter().copied();
        saved.filter(|reg| reg.class() == class).collect()
    }

    /// Where in the frame each preserved vector is kept, above the spills, and where they end.
    fn vector_slots(&self) -> (Vec<(Register, usize)>, usize) {
        let (saved, size) = (self.saved(VECTOR), Width::Vec128.bytes());
        let offset = |nth: usize| self.layout.frame_bytes + nth * size;
        let slots = (0..)
            .zip(&saved)
            .map(|(nth, &reg)| (register(reg, Width::Vec128), offset(nth)));
        (slots.collect(), offset(saved.len()))
    }

    /// Saves registers, and makes an aligned frame, with the old stack pointer just above it.
    fn enter(&mut self) -> Result {
        use Register::{RAX, RSP};
        for saved in self.saved(GENERAL) {
            self.put(Instruction::with1(
                Code::Push_r64,
                register(saved, Width::Int64),
            )?)?;
        }
        let (vectors, end) = self.vector_slots();
        if end > 0 {
            let size = (end + size_of::<u64>()).next_multiple_of(ALIGNMENT);
            self.put(Instruction::with2(Code::Mov_r64_rm64, RAX, RSP)?)?;
            self.put(Instruction::with2(
                Code::And_rm64_imm8,
                RSP,
                -(ALIGNMENT as i32),
            )?)?;
            for start in (0..size).step_by(PAGE / 2) {
                let step = (size - start).min(PAGE / 2) as i32;
                self.put(Instruction::with2(Code::Sub_rm64_imm32, RSP, step)?)?;
                self.put(Instruction::with2(Code::Mov_rm64_r64, stack(0), RAX)?)?;
            }
            self.put(Instruction::with2(Code::Mov_rm64_r64, stack(end), RAX)?)?;
        }
        for (vector, at) in vectors {
            self.put(Instruction::with2(
                Code::VEX_Vmovups_xmmm128_xmm,
                stack(at),
                vector,
            )?)?;
        }
        Ok(())
    }

    fn leave(&mut self) -> Result {
        if self.layout.body.streams {
            self.put(Instruction::with(Code::Sfence))?;
        }
        let (vectors, end) = self.vector_slots();
        for (vector, at) in vectors {
            self.put(Instruction::with2(
                Code::VEX_Vmovups_xmm_xmmm128,
                vector,
                stack(at),
            )?)?;
        }
        if end > 0 {
            self.put(Instruction::with2(
                Code::Mov_r64_rm64,
                Register::RSP,
                stack(end),
            )?)?;
        }
        for saved in self.saved(GENERAL).into_iter().rev() {
            self.put(Instruction::with1(
                Code::Pop_r64,
                register(saved, Width::Int64),
            )?)?;
        }
        self.put(Instruction::with(Code::VEX_Vzeroupper))?;
        self.put(Instruction::with(Code::Retnq))
    }

    fn jump(&mut self, code: Code, to: Destination) -> Result {
        self.put(Instruction::with_branch(code, 0)?)?;
        self.fixups.push(Fixup {
            field: self.position - 4,
            from: self.position,
            to: Referent::Code(to),
        });
        Ok(())
    }

    fn transfer(&mut self, from: Allocation, to: Allocation) -> Result {
        let class = from.as_reg().or(to.as_reg()).map_or(GENERAL, PReg::class);
        let width = self.layout.body.full_width(class);
        let Moves { copy, load, store } = self.isa.moves(width);
        let slot = |place| stack(self.layout.spill_offset(place));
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

    fn inst(&mut self, inst: &Inst<Code>, places: &[Allocation]) -> Result {
        let mut places = places.iter().filter_map(|place| place.as_reg());
        if inst.code == LIBRARY_CALL {
            let places = Vec::from_iter(places);
            let sequence = calls::sequence(self.isa, self.layout.body, inst, &places)?;
            return sequence.into_iter().try_for_each(|it| self.put(it));
        }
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
                    out.set_memory_displacement64(self.layout.slot_offset(nth) as u64);
                    out.set_memory_displ_size(1);
                }
                Arg::Constant(own) => {
                    out.try_set_op_kind(operand, OpKind::Memory)?;
                    out.set_memory_base(Register::RIP);
                    out.set_memory_displ_size(8);
                    constant = Some(own.entry);
                }
                Arg::Byte(value) => {
                    out.try_set_op_kind(operand, OpKind::Immediate8)?;
                    out.try_set_immediate_i64(operand, value)?;
                }
                Arg::Immediate(value) => {
                    out.try_set_op_kind(operand, immediate_kind(inst.code, operand)?)?;
                    out.try_set_immediate_i64(operand, value)?;
                }
            }
            operand += 1;
        }
        if (inst.code.mnemonic() == Mnemonic::Vmovaps || inst.code == Code::Mov_r64_rm64)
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
                to: Referent::Constant(entry),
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
        let clear = x::XORPS.code(self.isa.features.avx512, Width::vector(16 << result_width));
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
