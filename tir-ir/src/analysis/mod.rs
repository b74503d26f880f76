//! What a program reads and writes, and the checks that decide whether a rewrite keeps its result.
//!
//! [`Accesses`] lists what the statements really touch; hints play no part. Its `check_` methods are the
//! legality checks that schedules and lowering share. Each refuses what it cannot prove, with a reason.
//!
//! | Question | File |
//! |---|---|
//! | May two accesses touch one element? | `meet.rs` |
//! | May iterations or statements change order, or run at once? | `order.rs` |
//! | Is what is read written first? | `coverage.rs` |
//! | Is a block a function of its axes, and are they all visited? | `blocks.rs` |
//! | Does a reader see finished values? | `finality.rs` |
//! | Is an update associative and commutative? | `reduction.rs` |
//! | Which sums does a loop add to? | `sums.rs` |
//! | Are the zeros of a temporary ever seen? | `zeros.rs` |
//! | Which arrays hold only constants? | `tables.rs` |
//! | What holds at this statement? | `facts.rs` |
//! | Which functions call which? | `calls.rs` |

mod access;
mod blocks;
mod calls;
mod collect;
mod coverage;
pub mod facts;
mod finality;
mod meet;
mod order;
mod reduction;
mod regions;
mod sums;
mod tables;
mod zeros;

pub use access::{Access, Accesses, Part};
pub use calls::{CallGraph, called};
pub use meet::Relation;
pub use reduction::{Combiner, Reduction, Selection, Tie, Update};
pub use regions::infer_regions;
pub use sums::{
    Addition, RunningSum, SUM_BLOCK, adds_floats, float_term, may_have_long_sums, running_sums,
};
pub use tables::{ConstantTable, take_tables};
pub use zeros::without_unseen_zeros;
