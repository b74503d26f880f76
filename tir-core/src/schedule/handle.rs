//! Names for the blocks, loops and sampled numbers of a schedule.

use super::Operand;
use crate::ir::{BlockId, Var, fresh_id};

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident as $variant:ident;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub(super) u64);

        impl $name {
            /// A handle that names nothing yet, for the output of a hand-made
            /// [`Instruction`](super::Instruction).
            pub fn fresh() -> Self {
                Self(fresh_id())
            }
        }

        impl Handle for $name {
            fn of(operand: &Operand) -> Option<Self> {
                match operand {
                    Operand::$variant(handle) => Some(*handle),
                    _ => None,
                }
            }
        }
    )+};
}

handles! {
    /// A block of a [`Schedule`](super::Schedule) and its clones. It stays valid while the block exists.
    BlockRef as Block;
    /// A loop of a [`Schedule`](super::Schedule) and its clones. It stays valid while the loop exists.
    LoopRef as Loop;
    /// A number that a sampling primitive drew. [`Schedule::value`](super::Schedule::value) reads it.
    ValueRef as Value;
}

/// What a handle stands for.
#[derive(Clone, Debug)]
pub(super) enum Referent {
    Block(BlockId),
    Loop(Var),
    /// The compute location that leaves a block where it is.
    InPlace,
    /// The compute location that inlines a block.
    Inlined,
    Int(i64),
    /// A factor that the loop's extent decides.
    Inferred,
}

impl Referent {
    pub(super) fn fresh_handle(&self) -> Operand {
        match self {
            Self::Block(_) => Operand::Block(BlockRef::fresh()),
            Self::Loop(_) | Self::InPlace | Self::Inlined => Operand::Loop(LoopRef::fresh()),
            Self::Int(_) | Self::Inferred => Operand::Value(ValueRef::fresh()),
        }
    }
}

/// One of the three kinds of handle.
pub trait Handle: Sized {
    fn of(operand: &Operand) -> Option<Self>;
}

/// What a primitive's method makes of the handles that it produced.
pub trait Returned: Sized {
    /// How many it takes, if that is fixed.
    const COUNT: Option<usize>;

    fn from_outputs(outputs: &[Operand]) -> Option<Self>;
}

impl Returned for () {
    const COUNT: Option<usize> = Some(0);

    fn from_outputs(_: &[Operand]) -> Option<Self> {
        Some(())
    }
}

impl<T: Handle> Returned for T {
    const COUNT: Option<usize> = Some(1);

    fn from_outputs(outputs: &[Operand]) -> Option<Self> {
        T::of(outputs.first()?)
    }
}

impl<T: Handle> Returned for Vec<T> {
    const COUNT: Option<usize> = None;

    fn from_outputs(outputs: &[Operand]) -> Option<Self> {
        outputs.iter().map(T::of).collect()
    }
}

impl<T: Handle, const N: usize> Returned for [T; N] {
    const COUNT: Option<usize> = Some(N);

    fn from_outputs(outputs: &[Operand]) -> Option<Self> {
        Vec::from_outputs(outputs)?.try_into().ok()
    }
}

/// Several handles, as an array or a `Vec`. As with `collect`, the caller chooses which.
///
/// An array of the wrong length is an error, and the primitive is not applied.
///
/// ```
/// # use tir_core::{schedule::Schedule, syntax};
/// # let mut s = Schedule::new(syntax::parse("fn f(x: &mut Buffer<f32, 4, 4>) { x.compute(|i, j| 0.0); }")?);
/// let [i, j] = s.get_loops("x")?;
/// let loops: Vec<_> = s.get_loops("x")?;
/// assert_eq!(loops.len(), 2);
/// # Ok::<(), tir_core::Error>(())
/// ```
pub trait Handles<T>: Returned {}

impl<T: Handle> Handles<T> for Vec<T> {}
impl<T: Handle, const N: usize> Handles<T> for [T; N] {}
