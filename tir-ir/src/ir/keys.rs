//! The annotations that one stage leaves for another.

/// On a function that is written `#[strict]`.
pub const STRICT: &str = "tir.strict";

/// On a function that is written `#[varies(…)]`: the names of those sizes and integers.
pub const VARIES: &str = "tir.varies";

/// On a function while it is scheduled for a plain call, which reorders no floats but sums.
pub const SUMS_ONLY: &str = "tir.reorders_only_sums";

/// On a function whose long sums are to be taken in blocks.
pub const BLOCKED_SUMS: &str = "tir.blocked_sums";

/// On a lowered function: the position of the first parameter that was one of its sizes.
pub const FIRST_SIZE: &str = "tir.first_size";

/// On a function whose unmarked innermost loops are to be vectorised where that pays.
pub const REMAINING_LOOPS: &str = "tir.vectorize_remaining";

/// On a function whose unbound nests a GPU is to share out: how many of the best ways to pass over.
pub const UNBOUND_LOOPS: &str = "tir.bind_remaining";

/// On a loop that [`REMAINING_LOOPS`] does not apply to, nor to any inside it.
pub const SCALAR_LOOP: &str = "tir.scalar";

/// On a block whose body a hardware instruction may replace.
pub const INTRINSIC: &str = "tir.intrinsic";

/// On a block, from `storage_align`: `[write index, axis, factor, offset]` for each use.
pub const DIM_ALIGN: &str = "buffer_dim_align";

/// On a block: which of its `reads` and its `writes` were set by `annotate_buffer_access`.
pub const EXPLICIT_REGIONS: [&str; 2] = ["explicit_read_region", "explicit_write_region"];
