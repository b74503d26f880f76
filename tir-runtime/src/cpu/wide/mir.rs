//! Machine instructions on virtual registers, for any instruction set.
//!
//! An instruction is a code and its operands. The code, of type `C`, means nothing outside its own
//! instruction set. The operands say what is read and written, which is all that the other stages need.

use std::ops::{Index, IndexMut};

use regalloc2::{PReg, RegClass, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tir_core::ir::Scalar;

/// General registers.
pub(super) const GENERAL: RegClass = RegClass::Int;
/// The registers for masks, where they have their own. They take the class that regalloc2 has spare.
pub(super) const MASK: RegClass = RegClass::Float;
/// Vector registers, which hold scalar floats too.
pub(super) const VECTOR: RegClass = RegClass::Vector;
pub(super) const CLASSES: [RegClass; 3] = [GENERAL, MASK, VECTOR];

/// How much of a register an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Width {
    Int8,
    Int16,
    Int32,
    Int64,
    Mask,
    Vec128,
    Vec256,
    Vec512,
}

impl Width {
    /// The narrowest vector register that holds `bytes`.
    pub fn vector(bytes: usize) -> Self {
        match bytes {
            ..=16 => Self::Vec128,
            17..=32 => Self::Vec256,
            _ => Self::Vec512,
        }
    }

    /// The part of a general register that holds a `scalar`.
    pub fn general(scalar: Scalar) -> Self {
        [Self::Int8, Self::Int16, Self::Int32, Self::Int64][scalar.bytes().ilog2() as usize]
    }

    pub fn bytes(self) -> usize {
        [1, 2, 4, 8, 8, 16, 32, 64][self as usize]
    }

    pub fn class(self) -> RegClass {
        match self {
            Self::Vec128 | Self::Vec256 | Self::Vec512 => VECTOR,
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

#[derive(Clone, Copy, Debug, PartialEq)]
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

    pub fn plus(self, index: Reg, scale: u8) -> Self {
        let index = Some(index);
        Self {
            index,
            scale,
            ..self
        }
    }
}

/// An entry of the constant pool, which fills a register of its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Constant {
    pub entry: usize,
    pub width: Width,
}

#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// A number that picks lanes, a mode or a distance to shift by.
    Byte(i64),
    /// A number to compute with, in whatever field the instruction has for it.
    Immediate(i64),
    /// The lanes to write, and whether the others become zero.
    Mask(Reg, bool),
    /// Operands that the instruction implies.
    ReadIn(Reg, PReg),
    WriteIn(Reg, PReg),
}

impl Arg {
    /// Replaces each register that is among the keys of `names`.
    pub fn rename(&mut self, names: &FxHashMap<VReg, VReg>) {
        self.for_each_reg(|reg, _| reg.vreg = *names.get(&reg.vreg).unwrap_or(&reg.vreg));
    }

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
            Self::Again | Self::Slot(_) | Self::Constant(_) => {}
            Self::Byte(_) | Self::Immediate(_) => {}
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Inst<C> {
    pub code: C,
    pub args: SmallVec<[Arg; 4]>,
}

impl<C> Inst<C> {
    pub fn touches_memory(&self) -> bool {
        self.args.iter().any(|arg| matches!(arg, Arg::Memory(_)))
    }

    /// Whether it may write memory, which then comes first among its operands.
    pub fn stores(&self) -> bool {
        matches!(self.args.first(), Some(Arg::Memory(_)))
    }
}

/// A condition on the flags. `Less` and `Greater` are signed; `Below` and `Above` are unsigned.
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
    /// The same. The block that follows is never reached, but the allocator is told that it is.
    Leave(u32, Label),
}

impl Exit {
    /// What it passes to the next block.
    pub fn values(&self) -> &[VReg] {
        match self {
            Self::Jump(_, values) => values,
            _ => &[],
        }
    }
}

#[derive(Debug)]
pub(super) struct Block<C> {
    pub params: Vec<VReg>,
    pub insts: Vec<Inst<C>>,
    pub exit: Exit,
    /// The innermost loop around it, counting loops in the order that they start.
    pub within: Option<usize>,
    /// Whether an innermost loop starts here.
    pub is_aligned: bool,
    /// Whether it runs so seldom that it is laid out after the others.
    pub is_aside: bool,
}

impl<C> Block<C> {
    pub fn push(&mut self, code: C, args: &[Arg]) {
        let args = args.into();
        self.insts.push(Inst { code, args });
    }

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
pub(super) struct Body<C> {
    blocks: Vec<Block<C>>,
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

impl<C> Body<C> {
    pub fn new() -> Self {
        Self {
            blocks: Vec::new(),
            hot: Vec::new(),
            cold: Vec::new(),
            pool: Vec::new(),
            entries: FxHashMap::default(),
            vregs: 0,
            slots: 0,
            vector_bytes: 0,
            loops: 0,
            streams: false,
        }
    }

    /// The width that holds any of its registers of `class`.
    pub fn full_width(&self, class: RegClass) -> Width {
        match class {
            GENERAL => Width::Int64,
            MASK => Width::Mask,
            VECTOR => Width::vector(self.vector_bytes),
        }
    }

    pub fn block(&mut self) -> Label {
        let exit = Exit::Return(0);
        self.blocks.push(Block {
            params: Vec::new(),
            insts: Vec::new(),
            exit,
            within: None,
            is_aligned: false,
            is_aside: false,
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

impl<C> Index<Label> for Body<C> {
    type Output = Block<C>;

    fn index(&self, label: Label) -> &Block<C> {
        &self.blocks[label.0]
    }
}

impl<C> IndexMut<Label> for Body<C> {
    fn index_mut(&mut self, label: Label) -> &mut Block<C> {
        &mut self.blocks[label.0]
    }
}
