//! Random programs under random schedules, compared with the unscheduled interpreter on a back end.
//!
//! A short seeded run is part of the test suite. For a long one:
//!
//! ```text
//! TIR_FUZZ_SCHEDULES=100000 cargo test --release --all-features --test fuzz -- --nocapture
//! ```
//!
//! `TIR_FUZZ_SEED` is the first seed, and `TIR_FUZZ_TARGETS=interp,avx2` limits the back ends.
//! `TIR_FUZZ_FAMILY` is `pipelines`, `nests` or `sweeps`, for programs of one kind only.
//! `TIR_FUZZ_REASONS=5` lists the commonest refusals of each primitive. A failure
//! is shrunk, and printed as a program and a schedule to paste into a test.

mod case;
mod cliffs;
mod moves;
mod oracle;
mod program;
mod signals;
#[cfg(all(feature = "cuda", target_os = "linux"))]
#[path = "../cuda/stand_in/mod.rs"]
mod stand_in;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use case::Case;
use tir::Target;
use tir_testing::{available, setting};

/// A run stops after this many different failures.
const FAILURES: usize = 8;

/// The back ends that this machine has, less those that were not asked for.
fn targets() -> Vec<Target> {
    let wanted = std::env::var("TIR_FUZZ_TARGETS").ok();
    // The stand-in builds each kernel with sanitizers, which is too slow unless it is asked for.
    #[cfg(all(feature = "cuda", target_os = "linux"))]
    if wanted.as_ref().is_some_and(|names| names.contains("cuda")) {
        stand_in::has_gpu();
    }
    let mut all = vec![
        Target::baseline(),
        Target::cranelift(),
        Target::avx2(),
        Target::avx512(),
        Target::neon(),
    ];
    #[cfg(feature = "cuda")]
    all.push(Target::cuda());
    // It is last, for `turn`.
    #[cfg(feature = "c")]
    all.push(Target::c());
    all.retain(|target| {
        wanted
            .as_ref()
            .is_none_or(|names| names.split(',').any(|name| name == target.to_string()))
    });
    available(all)
}

/// The back ends take turns, so that a run of one length reaches more schedules. One that starts a compiler
/// costs as much as many cases, and takes only some of its turns.
fn turn(targets: &[Target], seed: u64) -> &[Target] {
    const ROUNDS_PER_COMPILER: usize = 4;
    let in_process = targets.iter().filter(|target| target.to_string() != "c");
    let count = match in_process.count() {
        count @ 1.. if !(seed as usize / targets.len()).is_multiple_of(ROUNDS_PER_COMPILER) => {
            count
        }
        _ => targets.len(),
    };
    let at = seed as usize % count.max(1);
    targets.get(at..=at).unwrap_or_default()
}

/// How one primitive answered.
#[derive(Default)]
struct Tally {
    accepted: u64,
    /// By reason, with names left out.
    refused: BTreeMap<String, u64>,
}

impl Tally {
    fn add(&mut self, answer: &tir::Result<()>) {
        let Err(refusal) = answer else {
            return self.accepted += 1;
        };
        let reason = refusal
            .message()
            .split_once(": ")
            .map_or(refusal.message(), |(_, reason)| reason);
        *self
            .refused
            .entry(reason.split('`').step_by(2).collect::<Vec<_>>().join("_"))
            .or_default() += 1;
    }

    fn print(&self, name: &str) {
        println!(
            "{name:>24}: {:>6} accepted of {:>6}",
            self.accepted,
            self.accepted + self.refused.values().sum::<u64>()
        );
        let mut reasons: Vec<_> = self
            .refused
            .iter()
            .map(|(reason, count)| (count, reason))
            .collect();
        reasons.sort();
        for (count, reason) in reasons
            .iter()
            .rev()
            .take(setting("TIR_FUZZ_REASONS").unwrap_or(0) as usize)
        {
            println!("{count:>32} {reason}");
        }
    }
}

#[test]
fn schedules_keep_results() {
    let (first, wanted) = (
        setting("TIR_FUZZ_SEED").unwrap_or(0),
        setting("TIR_FUZZ_SCHEDULES").unwrap_or(400),
    );
    let targets = targets();
    let (mut counts, mut failures) = (BTreeMap::<&str, Tally>::new(), BTreeMap::new());
    let (mut seeds, mut schedules) = (first.., 0);
    let mut slowest = (Duration::ZERO, first);
    signals::report_faults();
    while schedules < wanted && failures.len() < FAILURES {
        let seed = seeds.next().unwrap();
        signals::now_running(seed);
        let case = Case::new(seed);
        let started = Instant::now();
        let outcome = case.run(turn(&targets, seed));
        slowest = slowest.max((started.elapsed(), seed));
        outcome
            .attempts
            .iter()
            .for_each(|(name, answer)| counts.entry(name).or_default().add(answer));
        schedules += u64::from(outcome.attempts.iter().any(|(_, answer)| answer.is_ok()));
        if let Some(failure) = outcome.failure {
            let (summary, report) = case.shrink(&targets, &failure);
            failures
                .entry(summary)
                .or_insert_with(|| println!("=== TIR_FUZZ_SEED={seed}\n{report}"));
        }
    }
    println!(
        "{schedules} accepted schedules, from seeds {first}..{}; the slowest, {}, took {:.1?}",
        seeds.start, slowest.1, slowest.0
    );
    counts.iter().for_each(|(name, tally)| tally.print(name));
    assert!(failures.is_empty(), "{:#?}", failures.keys());
}
