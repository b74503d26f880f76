//! Random functions that are both Rust and tir, which must give the bits that rustc's build gives.
//!
//! Each is printed and parsed again. It runs on the interpreter, as written on the host, and under the automatic schedule
//! with symbolic sizes and with fixed ones; some run in C too. Any NaN equals any other, and an error must match a
//! panic. A refusal is a failure, but for an index that is out of bounds for every size.
//!
//! A short seeded run is part of the test suite. For a long one:
//!
//! ```text
//! TIR_DIFFERENTIAL_KERNELS=20000 cargo test --release --all-features --test differential -- --nocapture
//! ```
//!
//! `TIR_DIFFERENTIAL_SEED` is the first seed. A failure is printed as a function and a call.

mod call;
mod check;
mod generate;
mod reference;
mod ty;

use std::sync::Mutex;
use std::thread;

use call::Call;
use generate::Function;
use tir_testing::setting;

/// The functions that one run of rustc builds.
const BATCH: usize = 100;
/// A run stops after the batch in which this many functions have failed.
const FAILURES: usize = 50;

/// A function, and the calls that it is tried on.
struct Case {
    seed: u64,
    function: Function,
    calls: Vec<Call>,
}

impl Case {
    fn new(seed: u64) -> Self {
        let function = Function::new(seed);
        let calls = Call::all(&function.signature, seed);
        Self {
            seed,
            function,
            calls,
        }
    }
}

#[derive(Default)]
struct Tally {
    returned: usize,
    panicked: usize,
    failures: usize,
}

fn run_batch(seeds: &[u64], tally: &Mutex<Tally>) {
    let cases: Vec<Case> = seeds.iter().copied().map(Case::new).collect();
    for (case, wanted) in cases.iter().zip(reference::run(&cases)) {
        let verdict = check::agrees(case, &wanted);
        let mut tally = tally.lock().unwrap();
        tally.returned += wanted.iter().flatten().count();
        tally.panicked += wanted.iter().filter(|outcome| outcome.is_none()).count();
        if let Err(reason) = verdict {
            let (seed, source) = (case.seed, case.function.as_tir());
            println!("=== TIR_DIFFERENTIAL_SEED={seed}: {reason}\n{source}");
            tally.failures += 1;
        }
    }
    println!("ran seeds {}..={}", seeds[0], seeds[seeds.len() - 1]);
}

#[test]
fn kernels_mean_what_rust_means() {
    let first = setting("TIR_DIFFERENTIAL_SEED").unwrap_or(0);
    let count = setting("TIR_DIFFERENTIAL_KERNELS").unwrap_or(60);
    let seeds: Vec<u64> = (first..first + count).collect();
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let batches = Mutex::new(seeds.chunks(seeds.len().div_ceil(threads).clamp(1, BATCH)));
    let tally = Mutex::<Tally>::default();
    let next_batch = || {
        let goes_on = tally.lock().unwrap().failures < FAILURES;
        batches.lock().unwrap().next().filter(|_| goes_on)
    };
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                std::iter::from_fn(next_batch).for_each(|seeds| run_batch(seeds, &tally))
            });
        }
    });

    let tally = tally.into_inner().unwrap();
    let (returned, panicked) = (tally.returned, tally.panicked);
    println!("from seed {first}: {returned} calls returned in Rust, and {panicked} panicked");
    assert_eq!(tally.failures, 0, "kernels differ from Rust");
    assert!(count < 20 || returned > 2 * panicked, "too few results");
}
