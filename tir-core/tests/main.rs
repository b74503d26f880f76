//! The compiler without a back end. It is one program, since each costs a link.

mod analysis;
mod arith;
mod ir;
mod normal;
mod schedule;
mod syntax;
mod transform;
mod tvmscript;
