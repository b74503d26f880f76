//! Room on the stack for walks over deep trees.

/// Runs `recurse` with stack to spare, so that deep input cannot overflow a small thread's stack.
#[inline]
pub fn with_stack<R>(recurse: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(256 << 10, 4 << 20, recurse)
}

/// Runs `recurse`, which will not ask for more, with at least `bytes` of stack.
pub fn with_stack_of<R>(bytes: usize, recurse: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(bytes, bytes, recurse)
}
