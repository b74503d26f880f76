//! Schedule primitives and traces.

mod blocks;
mod caches;
mod inlining;
mod layout;
mod loops;
mod nests;
mod placement;
mod programs;
mod queries;
mod reductions;
mod sampling;
mod tensorize;
mod traces;
mod traps;
