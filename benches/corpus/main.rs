//! Kernels as users write them: plain calls, checked and timed against plain Rust.
//!
//! ```sh
//! RUSTFLAGS="-C target-cpu=native" cargo bench --bench corpus -- --help
//! ```
//!
//! To add a suite, write a file in `suites/` and list it in `suites/mod.rs`:
//!
//! ```text
//! same_tokens! {
//!     fn smooth(weight: f32, x: &[f32], y: &mut [f32]) { … }
//! }
//!
//! pub fn run(bench: &mut Bench) {
//!     let n = bench.size(100_000);
//!     let x = f32s(1, [n]);
//!     race!(bench.case("smooth", vec![0.0; n]), |y| smooth(0.5_f32, &x, y));
//! }
//! ```

mod case;
#[cfg(all(feature = "cuda", target_os = "linux"))]
mod cuda;
mod data;
mod peer;
#[cfg(all(feature = "cuda", target_os = "linux"))]
#[path = "../../tests/cuda/stand_in/mod.rs"]
mod stand_in;
mod suites;
mod table;

use std::hint::black_box;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use fastrand::Rng;
use tir::Target;

use peer::Peer;
use table::Row;

#[derive(Parser)]
#[command(about = "Checks and times plain calls, against plain Rust and against no schedule")]
struct Options {
    /// Suites, or parts of the names of kernels. All of them by default
    #[arg(value_delimiter = ',')]
    filters: Vec<String>,
    /// Times nothing, and checks each kernel on so many sets of small random sizes
    #[arg(long, value_name = "ROUNDS")]
    sweep: Option<u32>,
    /// The seed of the sweep's sizes
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The largest of the sweep's sizes
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u8).range(1..))]
    largest: u8,
    /// The threads of tir and of the libraries. Plain Rust has one
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    threads: u8,
    /// Holds tir to AVX2. Build with `-C target-cpu=haswell` to hold plain Rust to it too
    #[arg(long)]
    avx2: bool,
    /// The width of the images, in pixels
    #[arg(long, default_value_t = 1280, value_parser = clap::value_parser!(u16).range(1..))]
    width: u16,
    /// Also times OpenBLAS, SciPy, numpy and OpenCV, in this Python
    #[arg(long, value_name = "PYTHON")]
    peers: Option<PathBuf>,
    /// Also checks and times each schedule that differs from the automatic one in one decision
    #[arg(long)]
    candidates: bool,
    /// Times nothing, and calls each kernel and then its Rust between marks, for an emulator to trace
    #[arg(long)]
    trace: bool,
    /// Times nothing, and lists each kernel's launches. In a sweep it runs them, on a GPU or on the stand-in
    #[cfg(all(feature = "cuda", target_os = "linux"))]
    #[arg(long)]
    cuda: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// A run in progress, which a suite asks for sizes and hands its cases.
pub struct Bench {
    options: Options,
    suite: &'static str,
    /// What draws the sizes, in a sweep.
    sweep: Option<Rng>,
    peer: Option<Peer>,
    rows: Vec<Row>,
    checked: usize,
    failures: usize,
}

impl Bench {
    /// A size that the Rust compiler cannot see. In a sweep it is small and random.
    pub fn size(&mut self, full: usize) -> usize {
        let Some(rng) = &mut self.sweep else {
            return black_box(full);
        };
        let most = [4, 20, 70, 200][rng.usize(..4)].min(self.options.largest.into());
        rng.usize(1..=full.min(most))
    }

    fn wants(&self, name: &str) -> bool {
        let filters = &self.options.filters;
        let matches = |filter: &String| filter == self.suite || name.contains(filter);
        filters.is_empty() || filters.iter().any(matches)
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let threads = options.threads.into();
    let target = match options.avx2 {
        true => Target::avx2(),
        false => Target::host(),
    };
    target.with_threads(threads).install()?;
    let python = options.peers.as_deref().filter(|_| options.sweep.is_none());
    let mut bench = Bench {
        suite: "",
        sweep: options.sweep.map(|_| Rng::with_seed(options.seed)),
        peer: python.map(|path| Peer::start(path, threads)).transpose()?,
        rows: Vec::new(),
        checked: 0,
        failures: 0,
        options,
    };
    for _ in 0..bench.options.sweep.unwrap_or(1) {
        for (name, run) in suites::ALL {
            bench.suite = name;
            run(&mut bench);
        }
    }
    table::print_summary(&bench.rows);
    ensure!(bench.checked > 0, "no kernel matches the filter");
    ensure!(bench.failures == 0, "{} checks failed", bench.failures);
    println!("{} checks passed", bench.checked);
    Ok(())
}

/// What comes before the first row of timings.
fn print_head() {
    warn_of_an_unfair_build();
    table::print_head(Target::installed());
}

fn warn_of_an_unfair_build() {
    if cfg!(debug_assertions) {
        eprintln!(
            "warning: this is a debug build, so only the ratio to no schedule means anything"
        );
    }
    if Target::avx2().check_available().is_ok() && !cfg!(target_feature = "avx2") {
        eprintln!("warning: plain Rust is held back; set RUSTFLAGS=\"-C target-cpu=native\"");
    }
}
