//! The analyzer, on chosen cases and against evaluation.

mod cases;
mod extremes;
mod maps;
mod properties;

use tir_core::arith::Analyzer;
use tir_core::ir::{Expr, Range, Var};

fn vars<const N: usize>(names: [&str; N]) -> [Expr; N] {
    names.map(|name| Var::index(name).expr())
}

/// Each variable from zero up to an extent.
fn loops(extents: &[(&Expr, Expr)]) -> Vec<(Var, Range)> {
    extents
        .iter()
        .map(|(var, extent)| (var.as_var().unwrap().clone(), Range::up_to(extent)))
        .collect()
}

/// An analyzer that knows these to be sizes.
fn with_sizes(sizes: &[&Expr]) -> Analyzer {
    let mut analyzer = Analyzer::new();
    sizes.iter().for_each(|size| analyzer.assume(&size.ge(0)));
    analyzer
}

/// How many random cases each property is tried on.
fn cases_wanted() -> u64 {
    tir_testing::setting("TIR_ARITH_CASES").unwrap_or(1000)
}
