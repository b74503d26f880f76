//! Parameters that hold the same at every call, and what follows from them alone.
//!
//! | Question | File |
//! |---|---|
//! | Which statements and temporaries depend only on them? | `steady.rs` |
//! | How do those become functions of their own? | `hoist.rs` |
//!
//! The mark is a hint. A function that has it computes the same from any arguments.

mod hoist;
mod steady;

pub use self::hoist::{Hoisted, Preparation, hoist_constants};
pub(crate) use self::steady::Steady;
use crate::ext::*;
use crate::ir::{Attr, Buffer, PrimFunc};

/// On a function: the positions of its constant parameters.
pub(crate) const CONSTANT: &str = "tir.constant";

/// The inputs of `func` that are marked as constant, with their positions.
pub(crate) fn marked(func: &PrimFunc) -> impl Iterator<Item = (usize, &Buffer)> {
    let positions = func.attrs.get(CONSTANT).and_then(Attr::as_list);
    positions.into_iter().flatten().filter_map(|position| {
        let at = usize::try_from(position.as_int()?).ok()?;
        let input = func.params.get(at).filter(|param| !param.is_output())?;
        Some((at, input.as_buffer()?))
    })
}
