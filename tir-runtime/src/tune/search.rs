//! The search: try, time, and confirm.

use std::fmt;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use tir_core::Result;
use tir_core::ir::{Var, structural_hash, verify};
use tir_core::schedule::{Schedule, Trace};

use super::Record;
use super::bench::Bench;
use super::space::{Automatic, Sampled, Space};
use crate::kernel::{Checker, Slots};
use crate::plain::{Fixable, mark_constants, with_integers_fixed, with_sizes_fixed};
use crate::{Argument, Kernel, Program, Target};

/// The part of the budget that is kept for timing the finalists again.
const FINAL_SHARE: f64 = 0.15;
const FINALISTS: usize = 5;
/// A finalist must take at most this part of the automatic schedule's time, or the gain is noise.
const CLEAR_WIN: f64 = 0.99;
/// After this many proposals in a row with nothing new, the space counts as exhausted.
const EXHAUSTED: usize = 300;
const TRIAL_PATIENCE: Duration = Duration::from_millis(3);

type Observer<'a> = Box<dyn FnMut(&Progress) -> ControlFlow<()> + 'a>;

/// Searches for a schedule that is faster than the automatic one, for one set of sizes.
///
/// ```
/// # mod tir { pub use {tir_core::*, tir_runtime::{self as tune, *}}; }
/// use std::time::Duration;
/// use tir::{Argument, Target, tune::Tuner};
///
/// let module = tir::syntax::parse(
///     "fn square<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) { y.compute(|i| x[i] * x[i]); }",
/// )?;
/// let (x, mut y) = (vec![3.0_f32; 1000], vec![0.0_f32; 1000]);
/// let mut args = [Argument::input(&x), Argument::output(&mut y)];
/// let tuned = Tuner::new(Target::host()).with_budget(Duration::from_millis(50)).tune(&module, &args)?;
/// tuned.kernel().call(&mut args)?;
/// assert!(tuned.time() <= tuned.automatic_time() && y[999] == 9.0);
/// # Ok::<(), tir::Error>(())
/// ```
pub struct Tuner<'a> {
    target: Target,
    budget: Duration,
    seed: u64,
    observer: Option<Observer<'a>>,
}

/// How far a search has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The schedules that have been compiled and timed.
    pub trials: usize,
    /// The time since it began.
    pub elapsed: Duration,
    /// The time of one call under the best schedule so far.
    pub time: Duration,
    /// The same under the automatic schedule.
    pub automatic_time: Duration,
}

/// The outcome of a search.
#[derive(Clone, Debug)]
pub struct Tuned {
    winner: Candidate,
    progress: Progress,
    record: Record,
}

#[derive(Clone, Debug)]
struct Candidate {
    schedule: Schedule,
    kernel: Kernel,
    seconds: f64,
}

impl<'a> Tuner<'a> {
    /// A tuner with a budget of ten seconds.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            budget: Duration::from_secs(10),
            seed: 0,
            observer: None,
        }
    }

    /// Searches for about this long, or until it runs out of schedules.
    #[must_use]
    pub fn with_budget(self, budget: Duration) -> Self {
        Self { budget, ..self }
    }

    /// Seeds its random choices. The timings, which also steer it, still vary from run to run.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Calls `observer` after each trial. If it breaks, the search ends with the best so far.
    #[must_use]
    pub fn on_progress(self, observer: impl FnMut(&Progress) -> ControlFlow<()> + 'a) -> Self {
        Self {
            observer: Some(Box::new(observer)),
            ..self
        }
    }

    /// Searches the decisions of the automatic schedule. It works on copies of `args`.
    pub fn tune(&mut self, program: &(impl Program + ?Sized), args: &[Argument]) -> Result<Tuned> {
        self.start(program, args, None::<fn(&mut Schedule) -> Result<()>>)
    }

    /// Searches the schedules that `space` makes with the sampling primitives.
    ///
    /// `space` gets a schedule whose sizes are fixed at those of `args`. If it fails for every
    /// sample, so does the search. The automatic schedule still wins where nothing beats it.
    pub fn tune_in(
        &mut self,
        program: &(impl Program + ?Sized),
        args: &[Argument],
        space: impl FnMut(&mut Schedule) -> Result<()>,
    ) -> Result<Tuned> {
        self.start(program, args, Some(space))
    }

    fn start(
        &mut self,
        program: &(impl Program + ?Sized),
        args: &[Argument],
        own_space: Option<impl FnMut(&mut Schedule) -> Result<()>>,
    ) -> Result<Tuned> {
        let started = Instant::now();
        let (module, name) = program.entry()?;
        verify(&module)?;
        let mut plain = Schedule::new(module);
        plain.work_on(&name)?;
        let (checker, mut slots) = (Checker::new(plain.func()?), Slots::new());
        checker.check(args, &mut slots)?;
        let fixable = Fixable::of(plain.module(), &checker.func);
        let value = |var: &Var| Some(slots[fixable.all().find(|(other, _)| other == var)?.1]);
        let mut sized = with_integers_fixed(&with_sizes_fixed(&plain, &fixable, value), value);
        mark_constants(&mut sized, args)?;

        let (mut automatic, schedule) = Automatic::new(&sized, self.target.machine())?;
        let mut search = Search::new(self, Bench::new(args)?, schedule, started)?;
        match own_space {
            Some(draw) => search.explore(&mut Sampled::new(&sized, draw), f64::INFINITY)?,
            None => search.explore(&mut automatic, search.automatic.seconds)?,
        }
        let (winner, progress) = search.confirm()?;
        let record = Record::new(
            &plain,
            args,
            self.target,
            &winner.schedule.trace().simplified(false),
            winner.seconds,
        )?;
        Ok(Tuned {
            winner,
            progress,
            record,
        })
    }
}

struct Search<'t, 'a> {
    tuner: &'t mut Tuner<'a>,
    bench: Bench,
    started: Instant,
    progress: Progress,
    automatic: Candidate,
    /// The fastest others, in order.
    finalists: Vec<Candidate>,
    interrupted: bool,
}

impl<'t, 'a> Search<'t, 'a> {
    fn new(
        tuner: &'t mut Tuner<'a>,
        mut bench: Bench,
        schedule: Schedule,
        started: Instant,
    ) -> Result<Self> {
        let kernel = Kernel::compile(&schedule, tuner.target)?;
        let seconds = bench.time(&kernel, 4 * TRIAL_PATIENCE, f64::INFINITY)?;
        let progress = Progress {
            trials: 1,
            elapsed: started.elapsed(),
            time: Duration::from_secs_f64(seconds),
            automatic_time: Duration::from_secs_f64(seconds),
        };
        let automatic = Candidate {
            schedule,
            kernel,
            seconds,
        };
        Ok(Self {
            tuner,
            bench,
            started,
            progress,
            automatic,
            finalists: Vec::new(),
            interrupted: false,
        })
    }

    /// `best` is the time of the point that `space` starts from.
    fn explore(&mut self, space: &mut dyn Space, mut best: f64) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(self.tuner.seed);
        let mut seen = FxHashSet::from_iter([structural_hash(self.automatic.schedule.module())]);
        let (mut fruitless, mut refusal, mut any_proposed) = (0, None, false);
        while !self.interrupted
            && fruitless < EXHAUSTED
            && self.started.elapsed().as_secs_f64()
                < self.tuner.budget.as_secs_f64() * (1.0 - FINAL_SHARE)
        {
            fruitless += 1;
            let proposed = space
                .propose(&mut random)
                .map_err(|error| refusal = Some(error))
                .ok();
            any_proposed |= proposed.is_some();
            let new = proposed.filter(|schedule| seen.insert(structural_hash(schedule.module())));
            if let Some(seconds) = new.and_then(|schedule| self.trial(schedule)) {
                fruitless = 0;
                if seconds < best * CLEAR_WIN {
                    best = seconds;
                    space.improved();
                }
            }
            self.progress.elapsed = self.started.elapsed();
            self.interrupted = self
                .tuner
                .observer
                .as_mut()
                .is_some_and(|observe| observe(&self.progress).is_break());
        }
        refusal.filter(|_| !any_proposed).map_or(Ok(()), |error| {
            Err(error.context("the search space made no schedule"))
        })
    }

    /// The seconds of a call under `schedule`, unless it cannot be compiled or run.
    fn trial(&mut self, schedule: Schedule) -> Option<f64> {
        let kernel = Kernel::compile(&schedule, self.tuner.target).ok()?;
        let seconds = self
            .bench
            .time(
                &kernel,
                TRIAL_PATIENCE,
                1.3 * self.progress.time.as_secs_f64(),
            )
            .ok()?;
        self.progress.trials += 1;
        self.progress.time = self.progress.time.min(Duration::from_secs_f64(seconds));
        let rank = self
            .finalists
            .partition_point(|other| other.seconds <= seconds);
        self.finalists.insert(
            rank,
            Candidate {
                schedule,
                kernel,
                seconds,
            },
        );
        self.finalists.truncate(FINALISTS);
        Some(seconds)
    }

    /// Times the finalists again, in turns, and gives the fastest whose numbers are right.
    fn confirm(mut self) -> Result<(Candidate, Progress)> {
        self.finalists
            .retain(|finalist| finalist.seconds < 1.1 * self.automatic.seconds);
        let allowed =
            self.started
                .elapsed()
                .mul_f64(if self.interrupted { 0.0 } else { FINAL_SHARE });
        let (began, mut all): (_, Vec<_>) = (
            Instant::now(),
            self.finalists
                .iter_mut()
                .chain([&mut self.automatic])
                .collect(),
        );
        all.iter_mut()
            .for_each(|candidate| candidate.seconds = f64::INFINITY);
        for _ in (0..200).take_while(|&round| round < 2 || began.elapsed() < allowed) {
            for candidate in &mut all {
                candidate.seconds = candidate.seconds.min(self.bench.time(
                    &candidate.kernel,
                    TRIAL_PATIENCE,
                    f64::INFINITY,
                )?);
            }
        }

        self.finalists
            .retain(|finalist| finalist.seconds < CLEAR_WIN * self.automatic.seconds);
        self.finalists
            .sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let expected = self.bench.outputs(&self.automatic.kernel)?;
        let is_right = |finalist: &Candidate| {
            self.bench
                .outputs(&finalist.kernel)
                .is_ok_and(|found| expected.agree(&found))
        };
        let automatic_time = Duration::from_secs_f64(self.automatic.seconds);
        let winner = self
            .finalists
            .into_iter()
            .find(is_right)
            .unwrap_or(self.automatic);
        let progress = Progress {
            elapsed: self.started.elapsed(),
            time: Duration::from_secs_f64(winner.seconds),
            automatic_time,
            ..self.progress
        };
        Ok((winner, progress))
    }
}

impl Tuned {
    /// The winning schedule. Its sizes are fixed, and so are integer arguments that reach an index or a bound.
    pub fn schedule(&self) -> &Schedule {
        &self.winner.schedule
    }

    /// Its trace, less the queries that nothing uses.
    pub fn trace(&self) -> Trace {
        self.winner.schedule.trace().simplified(false)
    }

    /// Its code.
    pub fn kernel(&self) -> &Kernel {
        &self.winner.kernel
    }

    /// The time of one call.
    pub fn time(&self) -> Duration {
        self.progress.time
    }

    /// The time of one call under the automatic schedule.
    pub fn automatic_time(&self) -> Duration {
        self.progress.automatic_time
    }

    /// The schedules that were compiled and timed.
    pub fn trials(&self) -> usize {
        self.progress.trials
    }

    /// What to store so that plain calls use this schedule.
    pub fn record(&self) -> &Record {
        &self.record
    }
}

impl fmt::Debug for Tuner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Tuner");
        fields
            .field("target", &self.target)
            .field("budget", &self.budget)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
