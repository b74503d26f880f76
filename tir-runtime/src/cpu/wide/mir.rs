//! Machine instructions on virtual registers.

use std::ops::{Index, IndexMut};

use iced_x86::{Code, OpKind};
use regalloc2::{PReg, RegClass, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tir_core::ir::Scalar;

/// General registers.
pub(super) const GENERAL: RegClass = RegClass::Int;
/// `k1` to `k7`.
pub(super) const MASK: RegClass = RegClass::Float;
/// Vector registers, which hold scalar floats too.
pub(super) const VECTOR: RegClass = RegClass::Vector;

pub(super) const RAX: PReg = PReg::new(0, GENERAL);
pub(super) const RDX: PReg = PReg::new(2, GENERAL);
pub(super) const RSI: PReg = PReg::new(6, GENERAL);
pub(super) const RDI: PReg = PReg::new(7, GENERAL);

/// How much of a register an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Width {
    Byte,
    Word,
    Dword,
    Qword,
    Mask,
    Xmm,
    Ymm,
    Zmm,
}

impl Width {
    /// The narrowest vector register that holds `bytes`.
    pub fn vector(bytes: usize) -> Self {
        match bytes {
            ..=16 => Self::Xmm,
            17..=32 => Self::Ymm,
            _ => Self::Zmm,
        }
    }

    /// The part of a general register that holds a `scalar`.
    pub fn general(scalar: Scalar) -> Self {
        [Self::Byte, Self::Word, Self::Dword, Self::Qword][scalar.bytes().ilog2() as usize]
    }

    pub fn bytes(self) -> usize {
        [1, 2, 4, 8, 8, 16, 32, 64][self as usize]
    }

    pub fn class(self) -> RegClass {
        match self {
            Self::Xmm | Self::Ymm | Self::Zmm => VECTOR,
            Self::Mask => MASK,
            _ => GENERAL,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reg {
    pub vreg: VReg,
    pub width: Width,
}

impl Reg {
    pub fn at(self, width: Width) -> Self {
        Self { width, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    pub base: Reg,
    pub index: Option<Reg>,
    pub scale: u8,
    pub offset: i32,
}

impl Address {
    pub fn at(base: Reg, offset: i32) -> Self {
        Self {
            base,
            index: None,
            scale: 1,
            offset,
        }
    }
}

/// An entry of the constant pool, which fills a register of its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Constant {
    pub entry: usize,
    pub width: Width,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Arg {
    Read(Reg),
    /// A register that is read, where memory would do as well.
    Source(Reg),
    Write(Reg),
    /// A register that is written before the others are read.
    WriteEarly(Reg),
    /// One register that holds the first value before, and the second after.
    Update(Reg, Reg),
    /// The register of the first operand, whose old value does not matter.
    Again,
    Memory(Address),
    Constant(Constant),
    /// A place on the stack that is wide enough for any register.
    Slot(usize),
    Immediate(OpKind, i64),
    /// The lanes to write, and whether the others become zero.
    Mask(Reg, bool),
    /// Operands that the instruction implies.
    ReadIn(Reg, PReg),
    WriteIn(Reg, PReg),
}

pub(super) fn imm8(value: impl Into<i64>) -> Arg {
    Arg::Immediate(OpKind::Immediate8, value.into())
}

/// An immediate that is extended to 64 bits.
pub(super) fn imm32(value: i32) -> Arg {
    Arg::Immediate(OpKind::Immediate32to64, value.into())
}

impl Arg {
    /// Calls `visit` on each register, with whether it is written.
    pub fn for_each_reg(&mut self, mut visit: impl FnMut(&mut Reg, bool)) {
        match self {
            Self::Read(reg) | Self::Source(reg) | Self::Mask(reg, _) | Self::ReadIn(reg, _) => {
                visit(reg, false)
            }
            Self::Write(reg) | Self::WriteEarly(reg) | Self::WriteIn(reg, _) => visit(reg, true),
            Self::Update(before, after) => {
                visit(before, false);
                visit(after, true);
            }
            Self::Memory(Address { base, index, .. }) => {
                visit(base, false);
                index.iter_mut().for_each(|index| visit(index, false));
            }
            Self::Again | Self::Slot(_) | Self::Constant(_) | Self::Immediate(..) => {}
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Inst {
    pub code: Code,
    pub args: SmallVec<[Arg; 4]>,
}

/// A condition on the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Condition {
    Equal,
    NotEqual,
    Less,
    NotLess,
    Greater,
    NotGreater,
    Below,
    NotBelow,
    Above,
    NotAbove,
}

impl Condition {
    pub fn inverse(self) -> Self {
        use Condition::*;
        [
            NotEqual, Equal, NotLess, Less, NotGreater, Greater, NotBelow, Below, NotAbove, Above,
        ][self as usize]
    }

    /// The jump, the `set` and the move on this condition.
    pub fn codes(self) -> [Code; 3] {
        use Code::*;
        match self {
            Self::Equal => [Je_rel32_64, Sete_rm8, Cmove_r64_rm64],
            Self::NotEqual => [Jne_rel32_64, Setne_rm8, Cmovne_r64_rm64],
            Self::Less => [Jl_rel32_64, Setl_rm8, Cmovl_r64_rm64],
            Self::NotLess => [Jge_rel32_64, Setge_rm8, Cmovge_r64_rm64],
            Self::Greater => [Jg_rel32_64, Setg_rm8, Cmovg_r64_rm64],
            Self::NotGreater => [Jle_rel32_64, Setle_rm8, Cmovle_r64_rm64],
            Self::Below => [Jb_rel32_64, Setb_rm8, Cmovb_r64_rm64],
            Self::NotBelow => [Jae_rel32_64, Setae_rm8, Cmovae_r64_rm64],
            Self::Above => [Ja_rel32_64, Seta_rm8, Cmova_r64_rm64],
            Self::NotAbove => [Jbe_rel32_64, Setbe_rm8, Cmovbe_r64_rm64],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Label(pub usize);

/// How a block ends.
#[derive(Debug)]
pub(super) enum Exit {
    /// With the values of the target's parameters.
    Jump(Label, Vec<VReg>),
    /// To the first target if the condition holds. Each target is reached only from here.
    Branch(Condition, [Label; 2]),
    /// With this status.
    Return(u32),
}

#[derive(Debug)]
pub(super) struct Block {
    pub params: Vec<VReg>,
    pub insts: Vec<Inst>,
    pub exit: Exit,
    /// The innermost loop around it, counting loops in the order that they start.
    pub within: Option<usize>,
    /// Whether an innermost loop starts here.
    pub is_aligned: bool,
}

impl Block {
    /// Whether it starts a loop that carries several vectors.
    pub fn accumulates(&self) -> bool {
        self.params
            .iter()
            .filter(|param| param.class() == VECTOR)
            .count()
            > 1
    }
}

/// A function. It starts at its first block.
#[derive(Default)]
pub(super) struct Body {
    blocks: Vec<Block>,
    /// The blocks in the order of the code, and after them those that run only on a failure.
    pub hot: Vec<Label>,
    pub cold: Vec<Label>,
    pub pool: Vec<Vec<u8>>,
    entries: FxHashMap<Vec<u8>, usize>,
    pub vregs: usize,
    pub slots: usize,
    /// Bytes in the widest vector register that it uses.
    pub vector_bytes: usize,
    pub loops: usize,
    /// Whether it has stores that go past the caches, and so need a fence.
    pub streams: bool,
}

impl Body {
    pub fn block(&mut self) -> Label {
        let exit = Exit::Return(0);
        self.blocks.push(Block {
            params: Vec::new(),
            insts: Vec::new(),
            exit,
            within: None,
            is_aligned: false,
        });
        Label(self.blocks.len() - 1)
    }

    pub fn order(&self) -> impl Iterator<Item = Label> {
        self.hot.iter().chain(&self.cold).copied()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn reg(&mut self, width: Width) -> Reg {
        self.vregs += 1;
        self.vector_bytes = self.vector_bytes.max(width.bytes());
        Reg {
            vreg: VReg::new(self.vregs - 1, width.class()),
            width,
        }
    }

    /// The constant that repeats `pattern` to fill `width`.
    pub fn constant(&mut self, pattern: &[u8], width: Width) -> Constant {
        let data: Vec<u8> = pattern
            .iter()
            .copied()
            .cycle()
            .take(width.bytes())
            .collect();
        let entry = *self.entries.entry(data).or_insert_with_key(|data| {
            self.pool.push(data.clone());
            self.pool.len() - 1
        });
        Constant { entry, width }
    }
}

impl Index<Label> for Body {
    type Output = Block;

    fn index(&self, label: Label) -> &Block {
        &self.blocks[label.0]
    }
}

impl IndexMut<Label> for Body {
    fn index_mut(&mut self, label: Label) -> &mut Block {
        &mut self.blocks[label.0]
    }
}
