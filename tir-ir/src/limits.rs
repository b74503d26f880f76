//! Limits on input, set well above real use. Past one, the refusal names it.

/// Bytes of `.tir`, TVMScript or trace text.
pub const SOURCE_BYTES: usize = 16 << 20;

/// Depth of brackets in text, and of statements within statements.
pub const NESTING: usize = 256;

/// Depth of an expression. A sum of `n` terms is `n` deep.
pub const EXPRESSION_DEPTH: usize = 2048;

/// Nodes in one expression, counting a shared one at each use.
pub const EXPRESSION_NODES: usize = 1 << 18;

/// Dimensions of a buffer.
pub const RANK: usize = 32;

/// Lanes of a vector.
pub const LANES: u16 = 1024;

/// Copies of a statement that unrolling may make.
pub const UNROLLED_COPIES: usize = 4096;

/// Statements and expression nodes in one lowered function.
pub const CODE_NODES: usize = 1 << 21;

/// Instructions in a trace.
pub const TRACE_INSTRUCTIONS: usize = 100_000;

/// Calls in progress within one kernel.
pub const CALL_DEPTH: usize = 1000;

/// The largest size, and the most elements in one buffer. The call checks it, so proofs may rely on it.
pub const SIZE: i64 = 1 << 48;

/// Elements of one buffer in the interpreter, which spends 24 bytes on each.
pub const INTERPRETED_ELEMENTS: usize = 1 << 27;

/// Values that one failed assertion reports.
pub const FAULT_VALUES: usize = 4;
