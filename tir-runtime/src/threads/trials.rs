//! Whether a kernel's calls gain from threads, by trying them both ways.
//!
//! ```text
//! shared × 7, alone × 7, the faster × 128;   shared × 7, alone × 7, the faster × 256;   …
//! ```
//!
//! A call of some microseconds can lose more in moving its data between cores than it gains. That depends
//! on the machine and on what the program does between calls, which no model knows. The clock may decide
//! here, since which thread runs an iteration changes no result.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::sharing_only_above;

/// Calls of each kind in a trial. The first few of them move the data.
const TIMED: usize = 7;
/// Calls between trials, at first, and after the same verdict has come again and again.
const RESTS: std::ops::RangeInclusive<usize> = 128..=8192;
/// A call that running alone could delay by more than this always shares.
const LONGEST_DELAY: Duration = Duration::from_millis(16);

pub(super) struct Trials(Mutex<Round>);

#[derive(Default)]
struct Round {
    helpers: u32,
    calls: usize,
    shared: [Duration; TIMED],
    alone: [Duration; TIMED],
    prefers_alone: bool,
    rest: usize,
}

impl Trials {
    pub fn new(threads: usize) -> Self {
        Self(Round::new(threads).into())
    }

    /// Makes the call, in the way that is due.
    #[inline(never)]
    pub fn run<R>(&self, call: impl FnOnce() -> R) -> R {
        // Of calls at the same time, only one takes part.
        let Ok(mut round) = self.0.try_lock() else {
            return call();
        };
        let started = round.is_trial().then(Instant::now);
        let result = match round.patience() {
            Some(patience) => sharing_only_above(patience, call),
            None => call(),
        };
        round.record(started.map(|it| it.elapsed()).unwrap_or_default());
        result
    }
}

impl Round {
    fn new(threads: usize) -> Self {
        Self {
            helpers: threads as u32 - 1,
            ..Self::default()
        }
    }

    fn is_trial(&self) -> bool {
        self.calls < 2 * TIMED
    }

    /// For a call that runs alone, the length of a loop that shows it to be unlike those that were timed.
    fn patience(&self) -> Option<Duration> {
        let is_alone = match self.is_trial() {
            true => self.calls >= TIMED,
            false => self.prefers_alone,
        };
        is_alone.then(|| 3 * median(self.shared))
    }

    fn record(&mut self, took: Duration) {
        let at = self.calls;
        self.calls += 1;
        if at < TIMED {
            self.shared[at] = took;
            if self.calls == TIMED && median(self.shared) * self.helpers > LONGEST_DELAY {
                self.conclude(false);
            }
        } else if at < 2 * TIMED {
            self.alone[at - TIMED] = took;
            // By the second call, the data has come home.
            let is_hopeless = at > TIMED && took > median(self.shared).mul_f64(1.3);
            if is_hopeless || self.calls == 2 * TIMED {
                self.conclude(!is_hopeless && median(self.alone) < median(self.shared));
            }
        } else if self.calls >= 2 * TIMED + self.rest {
            self.calls = 0;
        }
    }

    fn conclude(&mut self, prefers_alone: bool) {
        let rest = match prefers_alone == self.prefers_alone {
            true => 2 * self.rest,
            false => 0,
        };
        self.rest = rest.clamp(*RESTS.start(), *RESTS.end());
        (self.calls, self.prefers_alone) = (2 * TIMED, prefers_alone);
    }
}

fn median(mut times: [Duration; TIMED]) -> Duration {
    times.sort_unstable();
    times[TIMED / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 20,000 calls run alone, if they take so many microseconds in each way.
    fn calls_alone(round: &mut Round, shared: u64, alone: u64) -> usize {
        let calls = (0..20_000).filter(|_| {
            let is_alone = round.patience().is_some();
            round.record(Duration::from_micros(if is_alone { alone } else { shared }));
            is_alone
        });
        calls.count()
    }

    #[test]
    fn calls_go_the_faster_way() {
        assert!(calls_alone(&mut Round::new(8), 20, 12) > 19_900);
        assert!(calls_alone(&mut Round::new(8), 20, 22) < 100);
        assert!(calls_alone(&mut Round::new(8), 20, 300) < 20);
    }

    #[test]
    fn a_long_call_never_runs_alone() {
        assert_eq!(calls_alone(&mut Round::new(8), 5000, 10), 0);
    }

    #[test]
    fn a_verdict_is_revised() {
        let mut round = Round::new(8);
        calls_alone(&mut round, 20, 12);
        assert!(calls_alone(&mut round, 8, 12) < 8300);
        assert!(calls_alone(&mut round, 8, 12) < 20);
    }
}
