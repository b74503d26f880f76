//! Parallel loops, on the calling thread and on helpers from its `rayon` pool.
//!
//! The caller never waits for a helper to arrive, only for iterations that one has begun. So a busy
//! pool costs no more than running serially, and nothing can deadlock.

mod crew;
#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod model;
mod trials;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rayon_core::spawn;

use self::crew::{Crew, Job};
use self::trials::Trials;
use crate::abi::{Body, Context};
use crate::scratch;

/// Enough to even out threads of unequal speed.
const CHUNKS_PER_THREAD: usize = 16;
/// A loop that takes less gains nothing from another thread.
const WORTH_SHARING: Duration = Duration::from_micros(6);
/// How long a helper waits for the caller's next loop, since waking it again costs about as much.
const LINGER: Duration = Duration::from_micros(150);

thread_local! {
    static CREW: Arc<Crew> = Arc::default();
    /// Bodies, by a hash of their address, that were brief the last time that they ran here.
    static BRIEF: [Cell<usize>; 64] = const { [const { Cell::new(0) }; 64] };
    /// While set, every loop counts as brief until it is seen to be longer than this.
    static PATIENCE: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// The threads that the calls of one kernel may use.
#[derive(Clone)]
pub(crate) struct Threads {
    most: usize,
    trials: Option<Arc<Trials>>,
}

impl Threads {
    pub fn new(most: usize, has_parallel_loops: bool) -> Self {
        let trials = (most > 1 && has_parallel_loops).then(|| Trials::new(most).into());
        Self { most, trials }
    }

    /// Makes a call, which is told the most threads that it may use.
    #[inline(always)]
    pub fn run<R>(&self, call: impl FnOnce(usize) -> R) -> R {
        match &self.trials {
            None => call(self.most),
            Some(trials) => trials.run(|| call(self.most)),
        }
    }
}

fn sharing_only_above<R>(patience: Duration, call: impl FnOnce() -> R) -> R {
    let outer = PATIENCE.replace(Some(patience));
    let result = call();
    PATIENCE.set(outer);
    result
}

/// Runs `body` over `0..count`, and returns 0 or the code of a failure, whose values are in `context`.
///
/// # Safety
/// `context` is valid, and `body` may run disjoint ranges at once with these `captures`.
pub(crate) unsafe extern "C" fn parallel_for(
    context: *mut Context,
    body: Body,
    captures: *const u64,
    count: i64,
) -> u32 {
    // SAFETY: the caller passes its own context, and does not touch it until this returns.
    let context = unsafe { &mut *context };
    let task = Task {
        body,
        captures,
        frames: context.frames,
    };
    let threads = match context.threads.min(count.max(0) as usize) {
        0 | 1 => return task.run(context, 0, count),
        most => most.min(pool_size()),
    };

    let (address, started) = (body as usize, Instant::now());
    let slot = (address >> 4) % 64;
    let mut done = 0;
    let was_brief = BRIEF.with(|brief| brief[slot].get()) == address;
    let patience = PATIENCE.get().max(was_brief.then_some(WORTH_SHARING));
    if threads == 1 {
        return task.run(context, 0, count);
    } else if let Some(patience) = patience {
        // Sizes change between calls, so time a few iterations before trusting the last call.
        done = (count / CHUNKS_PER_THREAD as i64).max(1);
        let code = task.run(context, 0, done);
        if code != 0 {
            return code;
        }
        if started.elapsed() < patience.mul_f64(done as f64 / count as f64) {
            return task.run(context, done, count);
        }
    }

    let job = Arc::new(Job::new(task, done..count, threads));
    // While this thread exits it has no crew, and does all the work itself.
    let _ = CREW.try_with(|crew| Crew::post(crew, &job));
    let (working, own_chunks) = (Instant::now(), job.work(0));
    let whole = working
        .elapsed()
        .mul_f64(job.chunks as f64 / own_chunks.max(1) as f64);
    BRIEF.with(|brief| brief[slot].set(if whole < WORTH_SHARING { address } else { 0 }));
    job.finish(context)
}

/// `rayon` panics if it cannot start its threads, and a panic cannot pass through compiled code.
fn pool_size() -> usize {
    static HAS_NO_POOL: AtomicBool = AtomicBool::new(false);
    let size = (!HAS_NO_POOL.load(Ordering::Relaxed))
        .then(|| std::panic::catch_unwind(rayon_core::current_num_threads));
    size.and_then(|size| {
        size.inspect_err(|_| HAS_NO_POOL.store(true, Ordering::Relaxed))
            .ok()
    })
    .unwrap_or(1)
}

#[derive(Clone, Copy)]
struct Task {
    body: Body,
    captures: *const u64,
    frames: usize,
}

// SAFETY: a task is run only for a chunk that was claimed, and `parallel_for` does not return until
// every chunk has finished; its caller allows chunks to run at once.
unsafe impl Send for Task {}
// SAFETY: as for `Send`.
unsafe impl Sync for Task {}

impl Task {
    fn run(self, context: &mut Context, begin: i64, end: i64) -> u32 {
        if begin >= end {
            return 0;
        }
        // SAFETY: the contract of `parallel_for`, which is still in progress.
        scratch::scoped(|| unsafe { (self.body)(self.captures, context, begin, end) })
    }
}

/// Waits a little for `is_posted`.
fn linger(is_posted: impl Fn() -> bool) {
    let idle = Instant::now();
    spin_until(|| is_posted() || idle.elapsed() > LINGER);
}

/// Spins, and soon starts to yield, since the thread that is awaited may need this core.
fn spin_until(done: impl Fn() -> bool) {
    let mut spins = 0_u32;
    while !done() {
        spins = spins.saturating_add(1);
        if spins < 512 {
            std::hint::spin_loop()
        } else {
            std::thread::yield_now()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts each iteration in the captured counters, and fails at every multiple of 700 but 0.
    unsafe extern "C" fn count(
        captures: *const u64,
        context: *mut Context,
        begin: i64,
        end: i64,
    ) -> u32 {
        for at in begin..end {
            if at > 0 && at % 700 == 0 {
                // SAFETY: the context is this thread's own.
                unsafe { (*context).values[0] = at };
                return 7;
            }
            // SAFETY: the captures are as many atomic counters as there are iterations.
            unsafe { &*captures.cast::<AtomicU64>().add(at as usize) }
                .fetch_add(1, Ordering::Relaxed);
        }
        0
    }

    fn run(iterations: usize) -> (u32, i64, Vec<u64>) {
        let counters: Vec<_> = (0..iterations).map(|_| AtomicU64::new(0)).collect();
        let mut context = Context {
            threads: 4,
            ..Context::default()
        };
        // SAFETY: `count` touches only the counters of its own range.
        let code = unsafe {
            parallel_for(
                &raw mut context,
                count,
                counters.as_ptr().cast(),
                iterations as i64,
            )
        };
        (
            code,
            context.values[0],
            counters.into_iter().map(AtomicU64::into_inner).collect(),
        )
    }

    #[test]
    fn every_iteration_runs_once() {
        for iterations in (0..700).step_by(3).chain([1, 2, 1, 700]) {
            assert_eq!(run(iterations), (0, 0, vec![1; iterations]));
        }
    }

    #[test]
    fn the_earliest_failure_is_reported() {
        for _ in 0..20 {
            let (code, value, _) = run(50_000);
            assert_eq!((code, value), (7, 700));
        }
    }
}
