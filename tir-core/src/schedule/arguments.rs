//! What the methods of a schedule accept, and how a trace holds it.

use std::collections::BTreeMap;

use super::{BlockRef, Handles, LoopRef, ValueRef};
use crate::arith::IndexMap;
use crate::ir::{Attr, Expr, Var};

/// An input, attribute, output or decision of an [`Instruction`](super::Instruction).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operand {
    /// Nothing: an inferred factor, or an argument that was left out.
    None,
    /// A flag.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A float.
    Float(f64),
    /// Any text.
    Str(String),
    /// A block.
    Block(BlockRef),
    /// A loop.
    Loop(LoopRef),
    /// A sampled number.
    Value(ValueRef),
    /// Operands in order.
    List(Vec<Operand>),
    /// Operands by key.
    Map(BTreeMap<String, Operand>),
    /// A function from indices to indices.
    IndexMap(IndexMap),
}

impl Operand {
    /// The identity of the handle, if it is one.
    pub(super) fn handle(&self) -> Option<u64> {
        match self {
            Self::Block(BlockRef(id)) | Self::Loop(LoopRef(id)) | Self::Value(ValueRef(id)) => {
                Some(*id)
            }
            _ => None,
        }
    }

    /// The items of a list, or else just this one.
    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Calls `visit` on each handle inside.
    pub(super) fn for_each_handle(&self, visit: &mut impl FnMut(u64)) {
        match self {
            Self::List(items) => items.iter().for_each(|item| item.for_each_handle(visit)),
            Self::Map(items) => items.values().for_each(|item| item.for_each_handle(visit)),
            _ => self.handle().into_iter().for_each(visit),
        }
    }

    /// Replaces each operand inside that is neither a list nor a map.
    pub(super) fn map_leaves<E>(
        &self,
        map: &mut impl FnMut(&Self) -> Result<Self, E>,
    ) -> Result<Self, E> {
        Ok(match self {
            Self::List(items) => {
                let items = items.iter().map(|item| item.map_leaves(map));
                Self::List(items.collect::<Result<_, E>>()?)
            }
            Self::Map(items) => {
                let items = items
                    .iter()
                    .map(|(key, item)| Ok((key.clone(), item.map_leaves(map)?)));
                Self::Map(items.collect::<Result<_, E>>()?)
            }
            _ => map(self)?,
        })
    }
}

/// One of the regions that a block declares, by its position in `reads` or in `writes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BufferIndex {
    /// The buffers that a block reads are numbered in order of first use.
    Read(usize),
    /// Most blocks write one buffer, `Write(0)`.
    Write(usize),
}

/// A factor of a split, for lists that mix kinds. Otherwise `None`, `Some(4)` and `4` will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Factor {
    /// Whatever the other factors leave.
    Inferred,
    /// A constant.
    Fixed(i64),
    /// A sampled number.
    Sampled(ValueRef),
}

/// Turns an argument into what a trace holds.
pub trait Encode {
    fn encode(&self) -> Operand;
}

macro_rules! encodings {
    ($($ty:ty: |$value:pat_param| $operand:expr;)+) => {$(
        impl Encode for $ty {
            fn encode(&self) -> Operand {
                let $value = self;
                $operand
            }
        }
    )+};
}

encodings! {
    (): |_| Operand::None;
    bool: |flag| Operand::Bool(*flag);
    i64: |value| Operand::Int(*value);
    usize: |value| Operand::Int(i64::try_from(*value).unwrap_or(i64::MAX));
    f64: |value| Operand::Float(*value);
    str: |text| Operand::Str(text.to_owned());
    String: |text| Operand::Str(text.clone());
    BlockRef: |block| Operand::Block(*block);
    LoopRef: |target| Operand::Loop(*target);
    ValueRef: |value| Operand::Value(*value);
    IndexMap: |map| Operand::IndexMap(map.clone());
    Operand: |operand| operand.clone();
    BufferIndex: |index| match *index {
        BufferIndex::Read(index) => (index, 0_i64).encode(),
        BufferIndex::Write(index) => (index, 1_i64).encode(),
    };
    Factor: |factor| match factor {
        Factor::Inferred => Operand::None,
        Factor::Fixed(value) => value.encode(),
        Factor::Sampled(value) => value.encode(),
    };
    Attr: |attr| match attr {
        Attr::Bool(flag) => flag.encode(),
        Attr::Int(value) => value.encode(),
        Attr::Float(value) => value.encode(),
        Attr::Str(text) => text.encode(),
        Attr::Typed(value) => attr.as_int().map_or_else(|| value.as_float().encode(), Operand::Int),
        Attr::List(items) => items.encode(),
        Attr::Map(items) => {
            Operand::Map(items.iter().map(|(key, item)| (key.clone(), item.encode())).collect())
        }
        _ => unreachable!("tir-ir has no other kind of annotation"),
    };
}

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self) -> Operand {
        T::encode(self)
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self) -> Operand {
        self.as_ref().map_or(Operand::None, T::encode)
    }
}

impl<A: Encode, B: Encode> Encode for (A, B) {
    fn encode(&self) -> Operand {
        Operand::List(vec![self.0.encode(), self.1.encode()])
    }
}

impl<T: Encode> Encode for [T] {
    fn encode(&self) -> Operand {
        Operand::List(self.iter().map(T::encode).collect())
    }
}

impl<T: Encode, const N: usize> Encode for [T; N] {
    fn encode(&self) -> Operand {
        self[..].encode()
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self) -> Operand {
        self[..].encode()
    }
}

macro_rules! accepted {
    ($($(#[$doc:meta])* $name:ident: $($ty:ty),+;)+) => {$(
        $(#[$doc])*
        pub trait $name: Encode {}
        $(impl $name for $ty {})+
    )+};
}

accepted! {
    /// A block, or its name.
    IntoBlock: BlockRef, &str, String, &String;
    /// A loop, a block, or a block's name.
    IntoNode: LoopRef, BlockRef, &str, String, &String;
    /// A loop, a block, or a list of blocks.
    IntoNodes: LoopRef, BlockRef, &str, Vec<BlockRef>, &[BlockRef];
    /// One factor of a split. `None` is inferred from the loop's extent.
    IntoFactor: i64, Option<i64>, ValueRef, Option<ValueRef>, Factor;
    /// The value of an annotation: a number, a flag, text, a sampled number, or a list of them.
    IntoAnnotation: bool, i64, f64, &str, String, ValueRef, Attr, Operand;
    /// What padding holds: a number, a function of the new indices, or `None` for no padding.
    IntoPadValue: i64, f64, Option<f64>, IndexMap;
}

impl<const N: usize> IntoNodes for [BlockRef; N] {}
impl<T: IntoAnnotation> IntoAnnotation for Vec<T> {}
impl<T: IntoAnnotation, const N: usize> IntoAnnotation for [T; N] {}

/// An array, a slice or a `Vec` of `T`.
pub trait List<T>: Encode {}

impl<T: Encode, const N: usize> List<T> for [T; N] {}
impl<T: Encode, const N: usize> List<T> for &[T; N] {}
impl<T: Encode> List<T> for &[T] {}
impl<T: Encode> List<T> for Vec<T> {}
impl<T: Encode> List<T> for &Vec<T> {}

/// The factors of a split. An array of them gives an array of loops, and a slice or a `Vec` gives a `Vec`.
pub trait Factors: Encode {
    /// One loop for each factor.
    type Loops: Handles<LoopRef>;
}

impl<T: IntoFactor, const N: usize> Factors for [T; N] {
    type Loops = [LoopRef; N];
}

impl<T: IntoFactor> Factors for &[T] {
    type Loops = Vec<LoopRef>;
}

impl<T: IntoFactor> Factors for Vec<T> {
    type Loops = Vec<LoopRef>;
}

impl<T: IntoFactor> Factors for &Vec<T> {
    type Loops = Vec<LoopRef>;
}

/// Stands, in an [`index_map!`](crate::index_map), for the scheduled function's size of this name.
pub fn size(name: &str) -> Expr {
    Var::index(name).into()
}

/// Makes an [`IndexMap`] from a closure over indices.
///
/// ```
/// # use tir_core as tir;
/// use tir::schedule::{index_map, size};
///
/// let tiled = index_map!(|i, j| [j.div_floor(16), i, j.mod_floor(16)]);
/// let mirrored = index_map!(|i| [size("N") - 1 - i]);
/// ```
#[macro_export]
macro_rules! index_map {
    (|| $results:tt) => { $crate::index_map!(| | $results) };
    (|$($index:ident),* $(,)?| [$($result:expr),* $(,)?]) => {{
        $(let $index = $crate::ir::Var::index(stringify!($index));)*
        let params = vec![$($index.clone()),*];
        $(#[allow(unused_variables)] let $index = &$index.expr();)*
        $crate::arith::IndexMap::new(params, vec![$($crate::ir::Expr::from($result)),*])
    }};
}
