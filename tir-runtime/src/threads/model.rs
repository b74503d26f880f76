//! The crew under loom, which tries the interleavings and the stale reads that a weakly ordered CPU allows.

use std::rc::Rc;

use loom::cell::Cell;
use loom::sync::atomic::{AtomicU64, AtomicUsize};
use loom::sync::{Arc, Mutex};

use self::crew::{Crew, Job};
use crate::abi::Context;

#[allow(clippy::duplicate_mod, reason = "this copy is made of loom's types")]
#[path = "crew.rs"]
mod crew;

const CHUNKS_PER_THREAD: usize = 1;

/// A loop that adds its `input` to each element. Loom fails any two accesses of a cell that are not ordered.
#[derive(Clone)]
struct Task {
    input: Rc<Cell<i64>>,
    elements: Rc<[Cell<i64>]>,
    fails: bool,
    frames: usize,
}

impl Task {
    fn run(&self, context: &mut Context, begin: i64, end: i64) -> u32 {
        for element in &self.elements[begin as usize..end as usize] {
            element.set(element.get() + self.input.get());
        }
        context.values[0] = begin;
        self.fails.into()
    }
}

fn spawn(help: impl FnOnce() + 'static) {
    loom::thread::spawn(help);
}

/// One look, which may or may not come after the next loop is posted.
fn linger(is_posted: impl Fn() -> bool) {
    is_posted();
}

fn spin_until(done: impl Fn() -> bool) {
    while !done() {
        loom::thread::yield_now();
    }
}

/// Runs so many `loops` in turn on so many `threads`, with at most so many `preemptions`.
fn check(threads: usize, loops: i64, fails: bool, preemptions: usize) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let task = Task {
            input: Rc::new(Cell::new(1)),
            elements: (0..threads).map(|_| Cell::new(0)).collect(),
            fails,
            frames: 0,
        };
        let crew = Arc::new(Crew::default());
        for round in 1..=loops {
            let job = Arc::new(Job::new(task.clone(), 0..threads as i64, threads));
            Crew::post(&crew, &job);
            assert!(job.work(0) <= job.chunks);
            let mut context = Context::default();
            assert_eq!(
                (job.finish(&mut context), context.values[0]),
                (fails.into(), 0)
            );
            assert!(task.elements.iter().all(|it| it.get() == round));
            // The caller may now overwrite what the loop read.
            task.input.set(1);
        }
    });
}

#[test]
fn a_helper_sees_each_loop_whole_and_its_caller_sees_the_results() {
    check(2, 2, false, 3);
}

#[test]
fn the_earliest_failure_of_three_threads_is_reported() {
    check(3, 1, true, 2);
}
