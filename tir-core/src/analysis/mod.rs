//! What a program reads and writes, and the checks that decide whether a rewrite keeps its result.

mod regions;

pub use regions::infer_regions;
