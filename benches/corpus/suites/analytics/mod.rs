//! Statistics, finance, databases, graphs and text. rustc and tir compile the same tokens.

mod sequences;
mod series;
mod tables;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    sequences::run(bench);
    series::run(bench);
    tables::run(bench);
}
