//! Every back end and tier that this machine has, against the interpreter.

mod errors;
mod harness;
mod lanes;
mod limits;
mod loops;
mod math;
mod memory;
mod operators;
mod reductions;
mod remaining;
mod rounding;
mod scalars;
mod selects;
mod tiles;
mod zeros;
