//! A small structured SSA form, shared by both tiers.
//!
//! A function is a tree of regions. A value is visible in the rest of its region and in the
//! regions nested there. Every loop runs at least once, so a loop that may be empty sits in a
//! branch. Half-precision floats are held as their bits, and a `bool` in memory as a `u8`.
//!
//! A pass never edits a function: it copies it through a [`Builder`], which folds constants,
//! numbers values and hoists what is invariant as it goes.

mod bits;
mod builder;
mod fold;
mod frame;
mod lanes;
mod ops;
mod polynomial;
mod prune;
mod rewrite;

use std::ops::Index;
use std::rc::Rc;

use smallvec::SmallVec;
use tir_core::SourceLine;
use tir_core::ir::{BinaryOp, DType, Math, Number, Scalar, UnaryOp};
use tir_core::stack::with_stack;

pub(super) use crate::abi::LEFT;
pub(super) use builder::{Builder, Expand, Writes};
pub(super) use frame::Slots;
pub(super) use ops::{signed, unsigned};
pub(super) use polynomial::{Polynomial, Polynomials};
pub(super) use rewrite::{Copier, Rewrite};

/// The type of addresses, sizes and counters.
pub(super) const WORD: DType = DType::new(Scalar::I64, 1);
/// The type of an instruction that has only an effect.
pub(super) const VOID: DType = DType::new(Scalar::Void, 1);

/// The size of a value of type `ty`.
pub(super) fn bytes(ty: DType) -> usize {
    ty.scalar.bytes() * usize::from(ty.lanes)
}

/// An instruction, and what it computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Value(u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Memory that overlaps no other memory that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Memory(pub u32);

impl Memory {
    /// The slots that the function was called with.
    pub const ARGUMENTS: Self = Self(0);
    /// The slots that it passes to the functions it calls.
    pub const FRAMES: Self = Self(1);
    /// Those of its own slots that hold sizes, which are between zero and the limit on sizes.
    pub const SIZES: Self = Self(2);
    /// Where it leaves its result.
    pub const RESULT: Self = Self(3);
    /// Constants of the runtime, which nothing writes.
    pub const TABLES: Self = Self(4);
    /// The first that is free for buffers.
    pub const FIRST_BUFFER: Self = Self(5);
}

/// How a load, store or prefetch finds its address: `base + offset + index * scale`.
///
/// Its operands are `[base, index, mask]`, and then a store's value. With a scalar index the lanes
/// are contiguous. With no mask, that operand is the scalar `true`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Access {
    pub memory: Memory,
    pub offset: i32,
    pub scale: u8,
    pub streaming: Streaming,
}

/// Whether a store goes past the caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Streaming {
    No,
    IfAligned,
    Yes,
}

impl Access {
    /// Whether `offset` can be an access's. That leaves room to add another such, and those of lanes.
    pub fn is_near(offset: i64) -> bool {
        offset.unsigned_abs() < 1 << 29
    }

    pub const fn at(memory: Memory, offset: i32) -> Self {
        Self {
            memory,
            offset,
            scale: 1,
            streaming: Streaming::No,
        }
    }
}

/// A function of the program, by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FunctionId(pub usize);

/// How a function is called. Each takes a pointer to its slots, and a failure ends the caller too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Call {
    /// A loop nest that was cut out of the caller.
    Nest,
    /// A function of the module, which may recurse.
    Function,
    /// The body of a parallel loop. The second operand is the number of iterations.
    Parallel,
}

/// What an instruction does. Unless noted, it works lane by lane and means what it does in the IR.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    /// The same number in every lane. Constants belong to no region.
    Constant(Number),
    /// A constant whose lanes differ.
    Lanes(Rc<[Number]>),
    /// A parameter or result of a loop or a branch.
    Bound,
    /// A parameter of the machine function. The first points to the slots.
    Parameter(u8),

    Unary(UnaryOp),
    /// Never `And`, `Or`, `Gt` or `Ge`. A comparison gives `bool`, or else integers of all ones.
    Binary(BinaryOp),
    Math(Math),
    /// The upper half of a product. A scalar is unsigned.
    MulHigh,
    /// `(a * b + 0x4000) >> 15` of `i16`, computed in 32 bits.
    MulHighRounded,
    /// The product of the lower halves of 64-bit lanes, which have the sign of their type.
    MulLowHalves,
    /// `(a + b + 1) >> 1` of `u8` or `u16`, computed in more bits.
    Average,
    /// Rotates unsigned integers of 32 or 64 bits.
    RotateRight(u8),
    /// Multiplies the two `i16` in each `i32` of one operand by those of the other, and adds them.
    MulAddPairs,
    /// `[sum, a, b]`: adds what [`Op::MulAddPairs`] makes of `a` and `b`.
    DotPairs,
    /// Multiplies the two `u8` in each `i16` of one operand by the two `i8` of the other, and adds them.
    /// That sum must fit.
    MulAddBytes,
    /// `[sum, a, b]`: adds the products of the four bytes in each `i32` of `a` and of `b`, which have this type.
    DotBytes(Scalar),
    /// Adds up the distances between the eight `u8` in each `u64` of one operand and those of the other.
    SumDifferences,
    /// `if a < b { a } else { b }`.
    PickLess,
    /// `if a > b { a } else { b }`.
    PickGreater,
    /// The minimum or the maximum of floats, neither of which is a signalling NaN.
    Extremum(BinaryOp),
    Select,
    /// Rust's `as`.
    Convert,
    /// From a float to `i32` or `i64`. What is too low gives `MIN`; too high or NaN, anything.
    ConvertInRange,
    /// From `i16` or `i32` to the nearest number of a narrower type.
    Saturate,
    /// The same bits as another type.
    Reinterpret,
    /// From the bits of an `f16` to `f32`.
    FromHalf,
    /// From `f32` to the bits of an `f16`.
    ToHalf,

    Splat,
    Extract(u16),
    /// `[vector, scalar]`, for vectors of at most 16 bytes.
    Insert(u16),
    /// The chosen lanes of two vectors of one type, laid end to end.
    Shuffle(Rc<[u16]>),
    /// This channel of as many as it has operands, which hold them interleaved, end to end.
    Unzip(u8),
    /// The `n`th vector of its operands interleaved.
    Zip(u8),
    /// `[index, table]`: for each unsigned index, that lane of the table, or anything if it has none.
    Lookup,
    /// `[index, table…]`: the same, in up to four registers that are at least as long as the index.
    Permute,
    /// `[index, table]`: the same for bytes, each within its own block of 16.
    PermuteBlocks,
    /// Saturates signed lanes to half their size. Each block of 16 bytes comes from that block of one
    /// operand, and then of the other. Of shorter operands, it has only the first.
    Pack,
    Reduce(BinaryOp),
    /// `[vector, mask]`: the lanes that the mask chooses, in order, and then zeros.
    Compress,
    /// A `u64` with one bit for each lane of a mask.
    MaskBits,

    Load(Access),
    Store(Access),
    Prefetch(Access),
    /// The address of a temporary of this many bytes.
    Local(Memory, u32),
    /// Marks where a [`Op::Local`] starts to live. What it held before is forgotten.
    Declare(Memory),
    /// Scratch memory of as many bytes as the operand says, or null. It lives to the end of its region.
    Allocate(Memory),
    /// The address of this many bytes of stack, which all calls share.
    Frame(u32),

    /// `[condition, values…]`: unless the condition holds, fails at this site with the values.
    Check(u32),
    /// Returns, with success. From a nest, its caller returns too.
    Leave,
    Call(Call, FunctionId),
}

impl Op {
    pub fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Lanes(_))
    }

    /// Whether it matters even if nothing uses its value.
    pub fn has_effect(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Store(_) | Prefetch(_) | Declare(_) | Check(_) | Leave | Call(..)
        )
    }

    /// Whether each lane of the result depends only on the same lane of each operand.
    pub fn is_lanewise(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Unary(_) | Binary(_) | Math(_) | MulHigh | PickLess | PickGreater | Select
        ) || matches!(
            self,
            Convert | ConvertInRange | FromHalf | ToHalf | MulAddPairs | RotateRight(_)
        ) || matches!(self, MulHighRounded | MulLowHalves | Average | Saturate)
            || matches!(
                self,
                DotPairs | DotBytes(_) | MulAddBytes | SumDifferences | Extremum(_)
            )
    }

    pub fn access(&self) -> Option<Access> {
        match self {
            Self::Load(access) | Self::Store(access) | Self::Prefetch(access) => Some(*access),
            _ => None,
        }
    }

    /// The same kind of access, to another address.
    pub fn with_access(&self, access: Access) -> Self {
        match self {
            Self::Load(_) => Self::Load(access),
            Self::Store(_) => Self::Store(access),
            _ => Self::Prefetch(access),
        }
    }
}

pub(super) type Values = SmallVec<[Value; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Inst {
    pub op: Op,
    pub ty: DType,
    pub args: Values,
}

#[derive(Debug, Default)]
pub(super) struct Region {
    pub nodes: Vec<Node>,
    /// The next values of a loop's parameters, or the results of a branch.
    pub yields: Vec<Value>,
}

#[derive(Debug)]
pub(super) enum Node {
    Inst(Value),
    Loop(Box<Loop>),
    Branch(Box<Branch>),
}

#[derive(Debug)]
pub(super) struct Loop {
    pub name: Label,
    pub inits: Vec<Value>,
    pub params: Vec<Value>,
    pub body: Region,
    pub repeat: Repeat,
    /// What the last iteration yielded.
    pub results: Vec<Value>,
    /// The depth of its body: what is shallower is invariant.
    pub depth: u32,
    pub writes: Writes,
}

/// The variable of a loop in the source, and its line.
#[derive(Clone, Debug)]
pub(super) struct Label(pub Rc<str>, pub Option<SourceLine>);

impl Label {
    pub fn new(name: &str, line: Option<SourceLine>) -> Self {
        Self(name.into(), line)
    }
}

/// How often a loop runs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Repeat {
    /// A positive number of times, known before it starts.
    Times(Value),
    /// Once, and again whenever the body computes this to be true.
    While(Value),
}

impl Repeat {
    pub fn value(self) -> Value {
        let (Self::Times(value) | Self::While(value)) = self;
        value
    }

    pub fn map(self, map: impl FnOnce(Value) -> Value) -> Self {
        match self {
            Self::Times(count) => Self::Times(map(count)),
            Self::While(condition) => Self::While(map(condition)),
        }
    }
}

#[derive(Debug)]
pub(super) struct Branch {
    pub condition: Value,
    /// What runs if it is true, and if it is false.
    pub arms: [Region; 2],
    pub results: Vec<Value>,
}

impl Node {
    pub fn regions(&self) -> &[Region] {
        match self {
            Self::Inst(_) => &[],
            Self::Loop(inner) => std::slice::from_ref(&inner.body),
            Self::Branch(inner) => &inner.arms,
        }
    }

    /// Calls `visit` on this node and on every node within it, in order.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        for region in self.regions() {
            with_stack(|| region.walk(visit));
        }
    }

    /// The values that it defines for the rest of its region.
    pub fn results(&self) -> &[Value] {
        match self {
            Self::Inst(value) => std::slice::from_ref(value),
            Self::Loop(inner) => &inner.results,
            Self::Branch(inner) => &inner.results,
        }
    }

    /// Calls `visit` on each value that it uses itself, and that its regions yield.
    pub fn for_each_use(&self, function: &Function, mut visit: impl FnMut(Value)) {
        match self {
            Self::Inst(value) => function[*value].args.iter().copied().for_each(&mut visit),
            Self::Loop(inner) => {
                inner
                    .inits
                    .iter()
                    .copied()
                    .chain([inner.repeat.value()])
                    .for_each(&mut visit);
            }
            Self::Branch(inner) => visit(inner.condition),
        }
        self.regions()
            .iter()
            .flat_map(|region| &region.yields)
            .copied()
            .for_each(visit);
    }
}

impl Region {
    /// Calls `visit` on every node within it, in order.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Node)) {
        self.nodes.iter().for_each(|node| node.walk(visit));
    }

    /// Calls `visit` on this region, and then on every region within it.
    pub fn for_each_region(&self, mut visit: impl FnMut(&Self)) {
        visit(self);
        self.walk(&mut |node| node.regions().iter().for_each(&mut visit));
    }

    pub fn has_loop(&self) -> bool {
        let is_or_has = |node: &Node| match node {
            Node::Loop(_) => true,
            _ => node
                .regions()
                .iter()
                .any(|region| with_stack(|| region.has_loop())),
        };
        self.nodes.iter().any(is_or_has)
    }
}

#[derive(Debug, Default)]
pub(super) struct Function {
    insts: Vec<Inst>,
    /// How many regions are around each value.
    depths: Vec<u32>,
    pub body: Region,
}

impl Index<Value> for Function {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}

impl Function {
    /// More than the index of any value.
    pub fn value_count(&self) -> usize {
        self.insts.len()
    }

    /// The values with these indices. Each comes after its operands.
    pub fn values(&self, indices: std::ops::Range<usize>) -> impl Iterator<Item = Value> + use<> {
        indices.map(|index| Value(index as u32))
    }

    /// How often each value is used, by its index.
    pub fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.value_count()];
        (self.body).walk(&mut |node| node.for_each_use(self, |value| counts[value.index()] += 1));
        counts
    }

    pub fn depth(&self, value: Value) -> u32 {
        self.depths[value.index()]
    }

    /// The number in every lane of `value`, if it is such a constant.
    pub fn number(&self, value: Value) -> Option<Number> {
        match self[value].op {
            Op::Constant(number) => Some(number),
            _ => None,
        }
    }

    /// The same, for an integer. A `u64` gives its bits.
    pub fn int(&self, value: Value) -> Option<i64> {
        self.number(value)
            .filter(|n| !n.ty().is_float())
            .map(|n| n.to_int() as i64)
    }

    /// One lane of `value`, if it is a constant.
    pub fn lane(&self, value: Value, lane: usize) -> Option<Number> {
        match &self[value].op {
            Op::Lanes(numbers) => Some(numbers[lane]),
            _ => self.number(value),
        }
    }

    /// Whether each lane of `value` is plainly less than its number of bits.
    pub fn is_shift_amount(&self, value: Value) -> bool {
        let Inst { op, ty, args } = &self[value];
        let is_small = |number: Number| (0..ty.scalar.bits().into()).contains(&number.to_int());
        match op {
            Op::Binary(BinaryOp::BitAnd) => self.number(args[1]).is_some_and(is_small),
            _ => (0..ty.lanes).all(|lane| self.lane(value, lane.into()).is_some_and(is_small)),
        }
    }

    /// The bytes of `value` as they would lie in memory, if it is a constant.
    pub fn constant_bytes(&self, value: Value) -> Option<Vec<u8>> {
        let ty = self[value].ty;
        let mut data = Vec::new();
        for lane in 0..usize::from(ty.lanes) {
            let bits = self.lane(value, lane)?.to_bits();
            data.extend_from_slice(&bits.to_le_bytes()[..ty.scalar.bytes()]);
        }
        Some(data)
    }

    /// The type that `inst` works on: its first operand's, or what it loads, stores or selects.
    pub fn operand_type(&self, inst: &Inst) -> DType {
        match (&inst.op, inst.args.first()) {
            (Op::Store(_), _) => self[inst.args[3]].ty,
            (Op::Load(_) | Op::Select, _) | (_, None) => inst.ty,
            (_, Some(&first)) => self[first].ty,
        }
    }

    /// Calls `visit` on every instruction within `nodes`, in order.
    pub fn for_each_inst(&self, nodes: &[Node], mut visit: impl FnMut(Value, &Inst)) {
        for node in nodes {
            node.walk(&mut |node| {
                if let Node::Inst(value) = node {
                    visit(*value, &self[*value]);
                }
            });
        }
    }
}
