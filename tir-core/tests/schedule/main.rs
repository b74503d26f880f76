//! Schedule primitives and traces.

mod caches;
mod harness;
mod inlining;
mod loops;
mod placement;
mod programs;
mod queries;
mod sampling;
mod traces;
mod traps;
