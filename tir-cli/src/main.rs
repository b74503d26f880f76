//! The `tir` command.

fn main() {}
