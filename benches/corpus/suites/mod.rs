//! The kernels, each beside its form in plain Rust.
//!
//! A kernel is written as a new user would write it, and is never rewritten to make it fast. Some Rust
//! forms peel their borders or work on rows, as a competent programmer's would. Rust sums floats in
//! order, and calls `exp` for each element.

mod analytics;
mod codecs;
mod engineering;
mod image;
mod industry;
mod learning;
mod linalg;
mod loops;
mod nature;
mod samples;
mod science;
mod services;
mod signal;
mod structs;
mod studies;
mod tiny;

use crate::Bench;

type Suite = (&'static str, fn(&mut Bench));

pub const ALL: &[Suite] = &[
    ("loops", loops::run),
    ("linalg", linalg::run),
    ("signal", signal::run),
    ("image", image::run),
    ("tiny", tiny::run),
    ("science", science::run),
    ("analytics", analytics::run),
    ("learning", learning::run),
    ("samples", samples::run),
    ("industry", industry::run),
    ("codecs", codecs::run),
    ("engineering", engineering::run),
    ("services", services::run),
    ("nature", nature::run),
    ("studies", studies::run),
    ("structs", structs::run),
];
