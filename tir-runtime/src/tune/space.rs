//! The sets of schedules that the tuner searches.

use std::collections::VecDeque;

use tir_core::auto::Choices;
use tir_core::schedule::{Schedule, Trace};
use tir_core::{Machine, Result};

/// A set of schedules, explored one point at a time.
pub(super) trait Space {
    /// The next schedule to try. An error passes over one point.
    fn propose(&mut self, random: &mut fastrand::Rng) -> Result<Schedule>;

    /// Says that the last one proposed is the fastest so far.
    fn improved(&mut self);
}

/// The automatic schedule's own decisions: it climbs one decision at a time, and jumps when stuck.
pub(super) struct Automatic<'a> {
    start: &'a Schedule,
    machine: Machine,
    best: Choices,
    last: Choices,
    untried: VecDeque<Choices>,
}

impl<'a> Automatic<'a> {
    /// The space, and the rules' own schedule.
    pub fn new(start: &'a Schedule, machine: Machine) -> Result<(Self, Schedule)> {
        let mut space = Self {
            start,
            machine,
            best: Choices::default(),
            last: Choices::default(),
            untried: VecDeque::new(),
        };
        let schedule = space.follow(Choices::default())?;
        space.improved();
        Ok((space, schedule))
    }

    fn follow(&mut self, choices: Choices) -> Result<Schedule> {
        let mut schedule = self.start.clone();
        self.last = choices;
        tir_core::auto::schedule_with(&mut schedule, &self.machine, true, &mut self.last)?;
        Ok(schedule)
    }
}

impl Space for Automatic<'_> {
    fn propose(&mut self, random: &mut fastrand::Rng) -> Result<Schedule> {
        let jump = || {
            let steps = random.usize(2..=4);
            (0..steps).fold(self.best.clone(), |from, _| {
                random.choice(from.neighbours()).unwrap_or(from)
            })
        };
        let choices = self.untried.pop_front().unwrap_or_else(jump);
        self.follow(choices)
    }

    fn improved(&mut self) {
        self.best = self.last.clone();
        self.untried = self.best.neighbours().into();
    }
}

/// What a user's function can draw with the sampling primitives.
pub(super) struct Sampled<'a, F> {
    start: &'a Schedule,
    draw: F,
    best: Option<Trace>,
    last: Trace,
}

impl<'a, F> Sampled<'a, F> {
    pub fn new(start: &'a Schedule, draw: F) -> Self {
        Self {
            start,
            draw,
            best: None,
            last: Trace::new(),
        }
    }
}

impl<F: FnMut(&mut Schedule) -> Result<()>> Space for Sampled<'_, F> {
    fn propose(&mut self, random: &mut fastrand::Rng) -> Result<Schedule> {
        let mut schedule = self.start.clone().with_seed(random.u64(..));
        // Half the time, one decision of the best trace is drawn again and the others are kept.
        let decisions = self
            .best
            .iter()
            .flat_map(Trace::decisions)
            .map(|(position, _)| position);
        match (&self.best, random.choice(decisions.collect::<Vec<_>>())) {
            (Some(best), Some(redrawn)) if random.bool() => {
                best.apply_with(&mut schedule, |position, step| {
                    step.decision().filter(|_| position != redrawn).cloned()
                })?;
            }
            _ => (self.draw)(&mut schedule)?,
        }
        self.last = Trace::new();
        let own = &schedule.trace().instructions()[self.start.trace().len()..];
        own.iter()
            .try_for_each(|step| self.last.append(step.clone()))?;
        Ok(schedule)
    }

    fn improved(&mut self) {
        self.best = Some(self.last.clone());
    }
}
