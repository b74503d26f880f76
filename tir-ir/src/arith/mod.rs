//! Reasoning about integers: simplification, bounds, proofs and index maps.
//!
//! An [`Analyzer`] holds the facts at one point of a program. It turns expressions into [`Linear`]
//! normal forms, tries constant bounds on them, and only then asks its solver. A proof is always
//! right; a failure to prove says nothing. The facts may contradict each other, as they do in a loop
//! that never runs. Every question is still answered, and any answer is right, since no run gets there.
//!
//! Index arithmetic is exact, as [`Expr::is_index`](crate::ir::Expr::is_index) defines it. All other
//! arithmetic wraps, and is seen through only where its bounds show that it does not.

mod analyzer;
mod atom;
mod const_bounds;
mod formula;
mod growth;
mod index_map;
mod interval;
mod invert;
mod iter_map;
mod linear;
mod normalize;
mod opaque;
mod operators;
mod products;
mod rebuild;
mod rules;
mod simplify;
mod solver;
mod system;

pub use analyzer::Analyzer;
pub use const_bounds::ConstBounds;
pub use growth::is_modest;
pub use index_map::IndexMap;
pub use interval::Interval;
pub use linear::Linear;
pub use operators::{minus, plus, times};
pub use simplify::{FAR, is_far};

pub(crate) mod ext {
    pub use super::index_map::IndexMapExt as _;
}
