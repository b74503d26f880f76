//! Times formulas on a GPU beside cuBLAS, PyTorch or a copy, and checks their results against the CPU's.
//!
//! `cargo bench --features cuda --bench gpu -- --help`
//!
//! With no GPU it runs on the tests' stand-in, at small sizes. That tests the benchmark, and its times mean nothing.

mod arrays;
mod by_hand;
mod cublas;
#[path = "../../tests/cuda/formulas.rs"]
mod formulas;
#[allow(dead_code, reason = "the tests use the rest")]
mod kernels;
mod peers;
#[cfg(target_os = "linux")]
#[path = "../../tests/cuda/stand_in/mod.rs"]
mod stand_in;

use anyhow::{Result, ensure};
use clap::Parser;
use tir::ir::Module;
use tir::schedule::Schedule;
use tir::{Kernel, Target};

use arrays::Arrays;
use peers::{Peer, median};

#[derive(Parser)]
#[command(about = "Checks and times the automatic schedule on a GPU")]
struct Options {
    /// A part of the names of the cases. All of them by default
    #[arg(default_value = "")]
    filter: String,
    /// Also times the next best ways, and schedules written by hand
    #[arg(long)]
    variants: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

type Case = (&'static str, &'static [(&'static str, i64)], Peer);

const CUBE: &[(&str, i64)] = &[("M", 4096), ("N", 4096), ("K", 4096)];
/// These are far larger than the cache.
const MATRIX: &[(&str, i64)] = &[("M", 16384), ("N", 4096)];
const ROW: &[(&str, i64)] = &[("N", 1 << 26)];
const HEADS: &[(&str, i64)] = &[("H", 16), ("T", 4096), ("D", 64)];

const CASES: [Case; 13] = [
    ("matmul", CUBE, Peer::Cublas),
    (
        "matmul",
        &[("M", 128), ("N", 256), ("K", 65536)],
        Peer::Cublas,
    ),
    ("all_half_matmul", CUBE, Peer::Cublas),
    (
        "all_half_matmul",
        &[("M", 512), ("N", 3072), ("K", 768)],
        Peer::Cublas,
    ),
    ("bias_relu", MATRIX, Peer::Copy),
    ("softmax", MATRIX, Peer::Copy),
    ("layer_norm", MATRIX, Peer::Copy),
    ("transpose", MATRIX, Peer::Copy),
    ("dot", ROW, Peer::Copy),
    ("prefix_sum", ROW, Peer::Copy),
    ("histogram", &[("N", 1 << 28)], Peer::Copy),
    ("attention", HEADS, Peer::Torch { is_causal: false }),
    ("half_attention", HEADS, Peer::Torch { is_causal: true }),
];

/// No size is larger on the stand-in.
const SMALL: i64 = 64;

fn main() -> Result<()> {
    let (options, mut failures) = (Options::parse(), 0);
    #[cfg(target_os = "linux")]
    let is_real = stand_in::is_real() || !stand_in::has_gpu();
    #[cfg(not(target_os = "linux"))]
    let is_real = true;
    println!("{}", tir::cuda::default_stream()?.context().name()?);
    if !is_real {
        println!("There is no GPU. This runs on the stand-in, whose times mean nothing.");
    }
    for (name, sizes, peer) in CASES
        .into_iter()
        .filter(|it| it.0.contains(&options.filter))
    {
        let most = if is_real { i64::MAX } else { SMALL };
        let sizes = Vec::from_iter(sizes.iter().map(|&(size, full)| (size, full.min(most))));
        let [plain, automatic] = formulas::formula(name, &sizes, Target::cuda());
        let (mut arrays, mut variants) = (
            Arrays::random(plain.entry()?),
            vec![("automatic".into(), Ok(automatic))],
        );
        let wanted = arrays.outcome(&on_host(&plain)?)?;
        if options.variants {
            variants.extend(by_hand::variants(name, &plain, &sizes));
        }
        let theirs = peer.seconds(&sizes, &arrays, is_real);
        println!(
            "{name}, {}",
            Vec::from_iter(
                sizes
                    .iter()
                    .map(|(size, value)| format!("{size} = {value}"))
            )
            .join(", ")
        );
        match &theirs {
            Ok(seconds) => println!("  {:<40}{:9.3} ms", peer.name(), seconds * 1e3),
            Err(error) => println!("  {} was skipped: {error:#}", peer.name()),
        }
        for (variant, module) in variants {
            match module
                .map_err(Into::into)
                .and_then(|it| seconds(&it, &mut arrays, &wanted))
            {
                Ok(ours) => {
                    let ratio = (theirs.as_ref())
                        .map_or(String::new(), |it| format!("{:.2}× its speed", it / ours));
                    println!("  {variant:<40}{:9.3} ms  {ratio}", ours * 1e3);
                }
                Err(error) => {
                    println!("  {variant} FAILED: {error:#}");
                    failures += 1;
                }
            }
        }
    }
    ensure!(failures == 0, "{failures} kernels failed");
    Ok(())
}

fn on_host(plain: &Module) -> tir::Result<Kernel> {
    let mut s = Schedule::new(plain);
    s.auto(&Target::host().machine())?;
    Kernel::compile(&s, Target::host())
}

/// The time of one call, if its outcome is the one that is `wanted`.
fn seconds(module: &Module, arrays: &mut Arrays, wanted: &arrays::Outcome) -> Result<f64> {
    let kernel = Kernel::compile(module, Target::cuda())?;
    arrays.outcome(&kernel)?.compare(wanted)?;
    median(|calls| Ok(kernel.time(&mut arrays.arguments(), calls)?.as_secs_f64()))
}
