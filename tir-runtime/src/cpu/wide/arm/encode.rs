//! Turns a layout into bytes: the prologue, the items, the epilogue and then the constants.
//!
//! A conditional jump and a read of a constant each reach a megabyte. A longer function is encoded
//! again, with a few instructions for each.

use regalloc2::{Allocation, PReg};
use smallvec::SmallVec;

use super::opcodes::{self as a, Code, Form, LAST_REGISTER};
use super::{Arm, HALF, WHOLE, calls, immediates};
use crate::cpu::wide::isa::{Encoded, InstructionSet};
use crate::cpu::wide::layout::{Destination, Item, Layout};
use crate::cpu::wide::mir::{Arg, Condition, Constant, GENERAL, Inst, VECTOR};

/// A frame is touched this often as it grows, so that it cannot step over the guard page.
const PAGE: usize = 4096;
/// The bytes that a near reference reaches, and a far one.
pub(super) const NEAR: usize = 1 << 20;
const FAR: usize = 1 << 24;
/// Innermost loops start at a multiple of so many instructions.
const LOOP_ALIGNMENT: usize = 4;

pub(super) const STACK: u32 = LAST_REGISTER;
pub(super) const LINK: u32 = 30;
/// Holds what an instruction has no room for. It is never allocated.
pub(super) const SCRATCH: u32 = 16;

/// A distance to fill in, from its own instruction.
enum Fixup {
    Jump(Destination),
    JumpIf(Destination),
    Constant(usize),
    /// In the two additions that follow.
    FarConstant(usize),
}

pub(super) struct Assembler<'a> {
    layout: &'a Layout<'a, Code>,
    pub isa: Arm,
    is_far: bool,
    words: Vec<u32>,
    fixups: Vec<(usize, Fixup)>,
    /// The position of the last label.
    labelled: usize,
}

pub(super) fn encode(layout: &Layout<Code>, isa: Arm) -> Result<Encoded, String> {
    for (is_far, reach) in [(false, isa.near), (true, FAR)] {
        let out = Assembler {
            layout,
            isa,
            is_far,
            words: Vec::new(),
            fixups: Vec::new(),
            labelled: 0,
        };
        let encoded = out.function()?;
        if encoded.bytes.len() < reach {
            return Ok(encoded);
        }
    }
    Err(format!("it takes more than {FAR} bytes"))
}

pub(super) fn number(reg: PReg) -> u32 {
    reg.hw_enc() as u32
}

impl Assembler<'_> {
    fn function(mut self) -> Result<Encoded, String> {
        let layout = self.layout;
        let mut starts = vec![0; layout.body.block_count()];
        self.enter();
        for item in &layout.items {
            match *item {
                Item::LoopStart => {
                    let aligned = self.words.len().next_multiple_of(LOOP_ALIGNMENT);
                    self.words.resize(aligned, a::NOP.word);
                }
                Item::LoopEnd => {}
                Item::Start(label) => {
                    (starts[label.0], self.labelled) = (self.words.len(), self.words.len())
                }
                Item::Inst(inst, places) => self.inst(inst, places)?,
                Item::Move { from, to } => self.transfer(from, to),
                Item::Jump(to) => self.refer(a::B, Fixup::Jump(to)),
                Item::JumpIf(condition, to) => self.jump_if(condition, to),
                Item::Status(status) => self.set(0, status.into()),
            }
        }
        let epilogue = self.words.len();
        self.leave();

        let text_bytes = 4 * self.words.len();
        let mut bytes = vec![0; text_bytes];
        let entries = layout.append_pool(&mut bytes);
        for (at, fixup) in self.fixups {
            let distance = |to: usize, bits: u32| to.wrapping_sub(at) as u32 & ((1 << bits) - 1);
            let start = |to| match to {
                Destination::Block(label) => starts[label.0],
                Destination::Epilogue => epilogue,
            };
            match fixup {
                Fixup::Jump(to) => self.words[at] |= distance(start(to), 26),
                Fixup::JumpIf(to) => self.words[at] |= distance(start(to), 19) << 5,
                Fixup::Constant(entry) => self.words[at] |= distance(entries[entry] / 4, 19) << 5,
                Fixup::FarConstant(entry) => {
                    let bytes = 4 * distance(entries[entry] / 4, 22);
                    self.words[at + 1] |= (bytes >> 12) << 10;
                    self.words[at + 2] |= (bytes & 0xfff) << 10;
                }
            }
        }
        for (place, word) in bytes.chunks_exact_mut(4).zip(self.words) {
            place.copy_from_slice(&word.to_le_bytes());
        }
        Ok(Encoded { bytes, text_bytes })
    }

    /// Adds `code`, with these `registers` in the fields of its form.
    pub fn put(&mut self, code: Code, registers: &[u32]) {
        let fields: &[u32] = match code.form {
            Form::FromZero => &[1, 1 << 16],
            Form::Doubled => &[1, 1 << 5 | 1 << 16],
            Form::Test => &[1 << 5, 1 << 16],
            Form::Pair(_) => &[1, 1 << 5, 1 << 10],
            _ => &[1, 1 << 5, 1 << 16, 1 << 10],
        };
        let placed = registers
            .iter()
            .zip(fields)
            .map(|(number, field)| number * field);
        self.words
            .push(placed.fold(code.word, |word, it| word | it));
    }

    fn refer(&mut self, code: Code, fixup: Fixup) {
        self.fixups.push((self.words.len(), fixup));
        self.put(code, &[]);
    }

    /// Puts `bits` in a general register.
    pub fn set(&mut self, register: u32, bits: u64) {
        for code in immediates::moves(bits) {
            self.put(code, &[register]);
        }
    }

    /// `to = from + bytes`, where either may be the stack pointer.
    pub fn offset(&mut self, to: u32, mut from: u32, mut bytes: i64) {
        const LARGEST: i64 = 0xfff << 12;
        while bytes != 0 || from != to {
            let pages = (bytes / 0x1000 * 0x1000).clamp(-LARGEST, LARGEST);
            let step = if pages == 0 { bytes } else { pages };
            let code = immediates::arithmetic([a::ADD_NUMBER, a::SUB_NUMBER], step);
            self.put(code.expect("a step fits").long(true), &[to, from]);
            (from, bytes) = (to, bytes - step);
        }
    }

    /// Loads or stores `register` at `offset` from `base`.
    pub fn access(&mut self, code: Code, register: u32, base: u32, offset: i64) {
        let Form::Access(bytes) = code.form else {
            unreachable!("{code:?} is no access");
        };
        if immediates::is_scaled_offset(offset, bytes) {
            self.put(
                code.with(offset as u32 / bytes as u32, 10),
                &[register, base],
            );
        } else if immediates::is_offset(offset, bytes) {
            let word = code.word ^ a::TO_UNSCALED;
            let code = Code { word, ..code }.with(offset as u32 & 0x1ff, 12);
            self.put(code, &[register, base]);
        } else {
            self.offset(SCRATCH, base, offset);
            self.put(code, &[register, SCRATCH]);
        }
    }

    /// The bytes of the preserved registers, of which only 64 bits count, and of the frame below them.
    fn frame(&self) -> [usize; 2] {
        [HALF * self.layout.saved.len(), self.layout.frame_bytes]
            .map(|it| it.next_multiple_of(WHOLE))
    }

    fn each_saved(&mut self, code: fn(bool, usize) -> Code) {
        for (nth, &reg) in self.layout.saved.iter().enumerate() {
            let code = code(reg.class() == VECTOR, HALF);
            self.access(code, number(reg), STACK, (nth * HALF) as i64);
        }
    }

    fn enter(&mut self) {
        let [saved, size] = self.frame();
        self.offset(STACK, STACK, -(saved as i64));
        self.each_saved(a::store);
        for start in (0..size).step_by(PAGE / 2) {
            self.offset(STACK, STACK, -((size - start).min(PAGE / 2) as i64));
            if size > PAGE / 2 {
                self.access(a::store(false, HALF), LAST_REGISTER, STACK, 0);
            }
        }
    }

    fn leave(&mut self) {
        let [saved, size] = self.frame();
        self.offset(STACK, STACK, size as i64);
        self.each_saved(a::load);
        self.offset(STACK, STACK, saved as i64);
        self.put(a::RET, &[0, LINK]);
    }

    fn jump_if(&mut self, condition: Condition, to: Destination) {
        let on = |condition| a::B_IF.with(a::condition_bits(condition), 0);
        if self.is_far {
            self.put(on(condition.inverse()).with(2, 5), &[]);
            return self.refer(a::B, Fixup::Jump(to));
        }
        let code = self.without_comparison(condition);
        self.refer(code.unwrap_or(on(condition)), Fixup::JumpIf(to));
    }

    /// Takes back a comparison with zero, if a jump can make it. No block uses another's flags.
    fn without_comparison(&mut self, condition: Condition) -> Option<Code> {
        let code = match condition {
            Condition::Equal => a::CBZ,
            Condition::NotEqual => a::CBNZ,
            _ => return None,
        };
        let last = *self.words[self.labelled..].last()?;
        let (register, is_long) = (last >> 5 & LAST_REGISTER, last >> 31 == 1);
        (last == a::CMP_NUMBER.long(is_long).with(register, 5).word).then(|| {
            self.words.pop();
            code.long(is_long).with(register, 0)
        })
    }

    fn transfer(&mut self, from: Allocation, to: Allocation) {
        let class = from.as_reg().or(to.as_reg()).map_or(GENERAL, PReg::class);
        let (layout, moves) = (
            self.layout,
            self.isa.moves(self.layout.body.full_width(class)),
        );
        let slot = |place| layout.spill_offset(place) as i64;
        match [from, to].map(|place| place.as_reg().map(number)) {
            [Some(from), Some(to)] => self.put(moves.copy, &[to, from]),
            [None, Some(to)] => self.access(moves.load, to, STACK, slot(from)),
            [Some(from), None] => self.access(moves.store, from, STACK, slot(to)),
            [None, None] => unreachable!("no move is from stack to stack"),
        }
    }

    fn constant(&mut self, register: u32, constant: Constant) {
        let data = &self.layout.body.pool[constant.entry];
        if let Ok(word) = data[..].try_into() {
            self.set(register, u64::from_le_bytes(word));
        } else if data.iter().all(|&byte| byte == data[0]) {
            let byte = u32::from(data[0]);
            let code = a::MOVI_BYTES.whole().with(byte >> 5, 16).with(byte & 31, 5);
            self.put(code, &[register]);
        } else if self.is_far {
            self.refer(a::ADR.with(SCRATCH, 0), Fixup::FarConstant(constant.entry));
            self.put(a::ADD_NUMBER.long(true).with(1, 22), &[SCRATCH; 2]);
            self.put(a::ADD_NUMBER.long(true), &[SCRATCH; 2]);
            self.access(a::load(true, WHOLE), register, SCRATCH, 0);
        } else {
            self.refer(
                a::LOAD_LITERAL.with(register, 0),
                Fixup::Constant(constant.entry),
            );
        }
    }

    fn inst(&mut self, inst: &Inst<Code>, places: &[Allocation]) -> Result<(), String> {
        let (code, mut places) = (inst.code, places.iter().filter_map(|place| place.as_reg()));
        // The registers of its fields, and those of its address.
        let (mut fields, mut address) = <(SmallVec<[u32; 4]>, SmallVec<[u32; 2]>)>::default();
        let (mut is_in_list, mut memory) = (false, None);
        for mut arg in inst.args.iter().copied() {
            let mut own = SmallVec::<[u32; 2]>::new();
            arg.for_each_reg(|_, _| own.extend(places.next().map(number)));
            let is_fixed = matches!(arg, Arg::ReadIn(..) | Arg::WriteIn(..));
            match arg {
                Arg::Memory(_) | Arg::Slot(_) | Arg::Constant(_) => {
                    (address, memory) = (own, Some(arg))
                }
                Arg::Byte(register) => fields.push(register as u32),
                // A list of registers is named by its first.
                _ if is_fixed && is_in_list => {}
                _ => fields.extend(own.first().copied()),
            }
            is_in_list = is_fixed;
        }
        match (code.form, memory) {
            (Form::Nothing, _) => {}
            (Form::Unsupported, _) => return Err("it has an operation that NEON lacks".into()),
            (Form::Call, _) => calls::sequence(self, inst, &fields),
            (_, Some(Arg::Constant(constant))) => self.constant(fields[0], constant),
            (_, Some(Arg::Slot(nth))) => {
                self.access(code, fields[0], STACK, self.layout.slot_offset(nth) as i64)
            }
            (Form::Access(_), Some(Arg::Memory(at))) if at.index.is_some() => {
                let word = code.word ^ a::TO_INDEXED;
                let code = Code { word, ..code }.with((at.scale > 1).into(), 12);
                self.put(code, &[fields[0], address[0], address[1]]);
            }
            (Form::Access(_), Some(Arg::Memory(at))) => {
                self.access(code, fields[0], address[0], at.offset.into())
            }
            (Form::Pair(bytes), Some(Arg::Memory(at))) => {
                let code = code.with((at.offset / bytes as i32) as u32 & 0x7f, 15);
                self.put(code, &[fields[0], address[0], fields[1]]);
            }
            (Form::Channels, _) => self.put(code, &[fields[0], address[0]]),
            // A constant that its loop keeps in a register.
            (Form::Access(bytes), _) => self.copy(bytes == WHOLE, fields[0], fields[1]),
            _ if code == a::COPY_VECTOR || code == a::MOV.long(true) => {
                self.copy(code == a::COPY_VECTOR, fields[0], fields[1])
            }
            _ => self.put(code, &fields),
        }
        Ok(())
    }

    fn copy(&mut self, is_vector: bool, to: u32, from: u32) {
        if to != from {
            let code = if is_vector {
                a::COPY_VECTOR
            } else {
                a::MOV.long(true)
            };
            self.put(code, &[to, from]);
        }
    }
}
