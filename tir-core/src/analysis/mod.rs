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

mod access;
mod blocks;
mod collect;
mod coverage;
mod finality;
mod meet;
mod order;
mod reduction;
mod regions;
mod zeros;

pub use access::{Access, Accesses, Part};
pub use meet::Relation;
pub use reduction::{Combiner, Reduction, Selection, Tie, Update};
pub use regions::infer_regions;
pub(crate) use zeros::without_unseen_zeros;
