//! The language: the text of a `tir!` body and of a `.tir` file.

mod print;
mod rules;

pub use print::print;
