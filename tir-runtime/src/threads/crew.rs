//! How threads share out the chunks of a loop, and learn of the next loop.
//!
//! All that it uses to synchronise comes from its parent, so that `model.rs` can have loom check this very file.

use std::sync::PoisonError;
use std::sync::atomic::Ordering;

use super::{
    Arc, AtomicU64, AtomicUsize, CHUNKS_PER_THREAD, Mutex, Task, linger, spawn, spin_until,
};
use crate::abi::{Context, with_room};

/// On a cache line of its own, even Apple's.
#[repr(align(128))]
struct Counter(AtomicUsize);

/// One parallel loop. Each thread has its own run of chunks, so that it meets the same data in
/// successive loops, and takes from the others' when that is done.
pub(super) struct Job {
    task: Task,
    range: std::ops::Range<i64>,
    pub chunks: usize,
    next_chunk: Vec<Counter>,
    seats_taken: AtomicUsize,
    finished: AtomicUsize,
    /// The earliest chunk that failed, so that the error is the one that a serial loop gives.
    failure: Mutex<Option<(usize, u32, Context)>>,
}

impl Job {
    pub fn new(task: Task, range: std::ops::Range<i64>, threads: usize) -> Self {
        let chunks = (threads * CHUNKS_PER_THREAD).min((range.end - range.start) as usize);
        let next_chunk = (0..threads)
            .map(|seat| Counter((seat * chunks / threads).into()))
            .collect();
        Self {
            task,
            range,
            chunks,
            next_chunk,
            seats_taken: 1.into(),
            finished: 0.into(),
            failure: Mutex::new(None),
        }
    }

    /// Runs chunks until none is left to claim, and says how many.
    pub fn work(&self, seat: usize) -> usize {
        let (threads, mut claimed) = (self.next_chunk.len(), 0);
        for owner in (seat..threads).chain(0..seat) {
            let claim = || self.next_chunk[owner].0.fetch_add(1, Ordering::Relaxed);
            let end = (owner + 1) * self.chunks / threads;
            for chunk in std::iter::repeat_with(claim).take_while(|&chunk| chunk < end) {
                self.run(chunk);
                claimed += 1;
            }
        }
        self.finished.fetch_add(claimed, Ordering::Release);
        claimed
    }

    fn run(&self, chunk: usize) {
        let length = (self.range.end - self.range.start) as i128;
        let bound =
            |chunk: usize| self.range.start + (length * chunk as i128 / self.chunks as i128) as i64;
        let mut context = Context {
            threads: 1,
            frames: self.task.frames,
            ..Context::default()
        };
        let code = with_room(context.frames, || {
            self.task.run(&mut context, bound(chunk), bound(chunk + 1))
        });
        if code != 0 {
            let mut failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
            if failure.is_none_or(|(earliest, ..)| chunk < earliest) {
                *failure = Some((chunk, code, context));
            }
        }
    }

    pub fn finish(&self, context: &mut Context) -> u32 {
        spin_until(|| self.finished.load(Ordering::Acquire) == self.chunks);
        let failure = *self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        failure.map_or(0, |(_, code, failed)| {
            context.values = failed.values;
            code
        })
    }
}

/// The helpers of one calling thread.
#[derive(Default)]
pub(super) struct Crew {
    job: Mutex<Option<Arc<Job>>>,
    jobs_posted: AtomicU64,
    helpers: AtomicUsize,
}

impl Crew {
    pub fn post(crew: &Arc<Self>, job: &Arc<Job>) {
        *crew.job.lock().unwrap_or_else(PoisonError::into_inner) = Some(job.clone());
        crew.jobs_posted.fetch_add(1, Ordering::Release);
        for _ in crew.helpers.load(Ordering::Relaxed) + 1..job.next_chunk.len() {
            crew.helpers.fetch_add(1, Ordering::Relaxed);
            let crew = crew.clone();
            spawn(move || crew.help());
        }
    }

    fn help(&self) {
        let mut seen = 0;
        while self.jobs_posted.load(Ordering::Acquire) != seen {
            seen = self.jobs_posted.load(Ordering::Acquire);
            let job = self
                .job
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone();
            if let Some(job) = job {
                let seat = job.seats_taken.fetch_add(1, Ordering::Relaxed);
                if seat < job.next_chunk.len() {
                    job.work(seat);
                }
            }
            linger(|| self.jobs_posted.load(Ordering::Relaxed) != seen);
        }
        self.helpers.fetch_sub(1, Ordering::Relaxed);
    }
}
