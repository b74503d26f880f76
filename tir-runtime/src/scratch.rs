//! Memory for temporaries: a stack of chunks for each thread, kept from one call to the next.
//!
//! A chunk is zeroed when it is made and never again, so it is always initialised and costs
//! nothing to reuse. It may hold any bytes, so code that loads a `bool` from it must compare with 0.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::RefCell;
use std::ptr::{NonNull, null_mut};

pub(crate) const CACHE_LINE: usize = 64;
pub(crate) const PAGE: usize = 4096;

/// Bytes that start on a cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Line([u8; CACHE_LINE]);

impl Line {
    pub const ZERO: Self = Self([0; CACHE_LINE]);
}

// SAFETY: a line is plain bytes, with no padding.
unsafe impl bytemuck::Zeroable for Line {}
// SAFETY: as for `Zeroable`.
unsafe impl bytemuck::Pod for Line {}
/// Between calls, a thread keeps no more than this.
const KEPT_BYTES: usize = 256 << 20;

struct Chunk {
    memory: NonNull<u8>,
    layout: Layout,
    start: *mut u8,
    bytes: usize,
}

impl Chunk {
    fn new(bytes: usize, depth: usize) -> Option<Self> {
        // With a small alignment the allocator hands out untouched pages, so a huge request is cheap.
        let layout = Layout::from_size_align(bytes.checked_add(PAGE + CACHE_LINE)?, 16).ok()?;
        // SAFETY: the layout is not empty.
        let memory = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        // Temporaries that start at one offset within a page would compete for cache sets.
        let stagger = depth * 9 * CACHE_LINE % PAGE;
        let start = memory
            .as_ptr()
            .wrapping_add(memory.align_offset(CACHE_LINE) + stagger);
        Some(Self {
            memory,
            layout,
            start,
            bytes,
        })
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: this chunk alone owns the memory, which was allocated with this layout.
        unsafe { dealloc(self.memory.as_ptr(), self.layout) }
    }
}

struct Stack {
    chunks: Vec<Chunk>,
    in_use: usize,
    total_bytes: usize,
}

thread_local! {
    static STACK: RefCell<Stack> = const { RefCell::new(Stack { chunks: Vec::new(), in_use: 0, total_bytes: 0 }) };
}

impl Stack {
    fn push(&mut self, bytes: usize) -> Option<*mut u8> {
        let depth = self.in_use;
        if self
            .chunks
            .get(depth)
            .is_none_or(|chunk| chunk.bytes < bytes)
        {
            self.chunks.push(Chunk::new(bytes, depth)?);
            if depth + 1 < self.chunks.len() {
                self.total_bytes -= self.chunks.swap_remove(depth).bytes;
            }
            self.total_bytes += bytes;
        }
        self.in_use += 1;
        Some(self.chunks[depth].start)
    }

    fn trim(&mut self) {
        while self.total_bytes > KEPT_BYTES && self.chunks.len() > self.in_use {
            self.total_bytes -= self.chunks.pop().map_or(0, |chunk| chunk.bytes);
        }
    }
}

/// A thread that is exiting has no stack, and then every allocation fails.
fn with_stack<T>(action: impl FnOnce(&mut Stack) -> T) -> Option<T> {
    STACK.try_with(|stack| action(&mut stack.borrow_mut())).ok()
}

/// `bytes` of initialised memory, aligned to 64, or null if there is not enough.
pub(crate) extern "C" fn acquire(bytes: u64) -> *mut u8 {
    let pushed = usize::try_from(bytes)
        .ok()
        .and_then(|bytes| with_stack(|stack| stack.push(bytes))?);
    pushed.unwrap_or(null_mut())
}

/// Gives back what [`acquire`] gave this thread, and everything that it acquired later.
pub(crate) extern "C" fn release(start: *mut u8) {
    with_stack(|stack| {
        let found = stack.chunks[..stack.in_use]
            .iter()
            .rposition(|chunk| chunk.start == start);
        stack.in_use = found.unwrap_or(stack.in_use);
    });
}

/// Runs `code`, and then gives back whatever it acquired and did not release.
#[inline]
pub(crate) fn scoped<T>(code: impl FnOnce() -> T) -> T {
    let in_use = with_stack(|stack| stack.in_use).unwrap_or(0);
    let result = code();
    with_stack(|stack| {
        stack.in_use = in_use;
        stack.trim();
    });
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_aligned_disjoint_and_reused() {
        let take_two = || scoped(|| (acquire(1000), acquire(70_000)));
        let (small, large) = take_two();
        assert_eq!((small.addr() % 64, large.addr() % 64), (0, 0));
        assert!(small.addr() + 1000 <= large.addr() || large.addr() + 70_000 <= small.addr());
        assert_eq!(take_two(), (small, large));
    }

    #[test]
    fn an_absurd_request_gives_null() {
        assert!(scoped(
            || acquire(1 << 60).is_null() && acquire(u64::MAX).is_null()
        ));
    }

    #[test]
    fn large_chunks_are_not_kept() {
        assert!(!scoped(|| acquire(2 * KEPT_BYTES as u64)).is_null());
        assert_eq!(with_stack(|stack| stack.total_bytes), Some(0));
    }
}
