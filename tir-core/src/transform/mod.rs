//! Passes: rewrites of a whole function or module, under TVM's names.
//!
//! Each is a function, and a variant of [`Pass`]. Compilation runs the same code, but on the
//! accesses that a program really makes; only [`compact_buffer_allocation`] trusts a hint.

mod call_graph;
mod compact_buffer_allocation;
mod convert_blocks_to_opaque;
pub(crate) mod facts;
mod footprint;
mod inline_private_functions;
mod lower_init_block;
mod lower_match_buffer;
mod lower_opaque_block;
mod plan_allocations;
mod returns;
mod stmt_simplify;
mod unroll_loop;
mod vectorize_loop;
mod views;
mod zero_fill;

use std::cell::{LazyCell, RefCell};
use std::str::FromStr;

use rustc_hash::FxHashSet;

pub(crate) use call_graph::{CallGraph, pass_flags_down};
pub use compact_buffer_allocation::compact_buffer_allocation;
pub use convert_blocks_to_opaque::convert_blocks_to_opaque;
pub(crate) use inline_private_functions::inline_calls;
pub use inline_private_functions::inline_private_functions;
pub(crate) use lower_init_block::can_init_before;
pub use lower_init_block::lower_init_block;
pub use lower_match_buffer::lower_match_buffer;
pub use lower_opaque_block::lower_opaque_block;
pub use plan_allocations::plan_and_update_buffer_allocation_location;
pub use stmt_simplify::simplify;
pub(crate) use stmt_simplify::simplify_stmt;
pub use unroll_loop::unroll_loop;
pub use vectorize_loop::{count_vectorized_loops, vectorize_expr, vectorize_loop};

use self::compact_buffer_allocation::compact_to_tiles;
use crate::analysis::{Accesses, Part};
use crate::ir::{Module, PrimFunc, named_enum, verify};
use crate::{Error, Result, error};

/// The annotation of a block whose body a hardware instruction may replace.
pub(crate) const INTRINSIC: &str = "tir.intrinsic";

/// The annotation that `storage_align` leaves: `[write index, axis, factor, offset]` for each use.
pub(crate) const DIM_ALIGN: &str = "buffer_dim_align";

/// The annotations that list the `reads` and the `writes` set by `annotate_buffer_access`.
pub(crate) const EXPLICIT_REGIONS: [&str; 2] = ["explicit_read_region", "explicit_write_region"];

named_enum! {
    /// A pass, by TVM's name.
    Pass {
        /// Shrinks each allocation to what is accessed, and rebases its indices. It believes what a
        /// block declares about a buffer that it reaches through a handle.
        CompactBufferAllocation = "CompactBufferAllocation",
        /// Replaces the axes of blocks by their values.
        ConvertBlocksToOpaque = "ConvertBlocksToOpaque",
        /// Replaces calls of private functions by their bodies, and drops those left unused.
        InlinePrivateFunctions = "InlinePrivateFunctions",
        /// Turns blocks into plain statements, as compilation does. TVM has no such pass.
        LowerBlocks = "LowerBlocks",
        /// Turns each `init` into an `if` at the top of its block.
        LowerInitBlock = "LowerInitBlock",
        /// Replaces each matched buffer by its source.
        LowerMatchBuffer = "LowerMatchBuffer",
        /// Replaces blocks by plain statements.
        LowerOpaqueBlock = "LowerOpaqueBlock",
        /// Moves each allocation to the innermost loop or block that can own it.
        PlanAndUpdateBufferAllocationLocation = "PlanAndUpdateBufferAllocationLocation",
        /// Simplifies expressions, and drops what is decided. It is also parsed from `Simplify`.
        StmtSimplify = "StmtSimplify",
        /// Writes out each unrolled loop of a constant extent.
        UnrollLoop = "UnrollLoop",
        /// Turns each vectorised loop into operations on vectors, or else makes it serial.
        VectorizeLoop = "VectorizeLoop",
    }
}

impl Pass {
    /// Verifies `module`, and runs the pass on each of its functions.
    pub fn run(self, module: &Module) -> Result<Module> {
        verify(module)?;
        module.try_map(match self {
            Self::InlinePrivateFunctions => return inline_private_functions(module),
            Self::CompactBufferAllocation => compact_buffer_allocation,
            Self::ConvertBlocksToOpaque => convert_blocks_to_opaque,
            Self::LowerBlocks => lower_blocks,
            Self::LowerInitBlock => lower_init_block,
            Self::LowerMatchBuffer => lower_match_buffer,
            Self::LowerOpaqueBlock => lower_opaque_block,
            Self::PlanAndUpdateBufferAllocationLocation => {
                plan_and_update_buffer_allocation_location
            }
            Self::StmtSimplify => simplify,
            Self::UnrollLoop => unroll_loop,
            Self::VectorizeLoop => vectorize_loop,
        })
    }
}

impl FromStr for Pass {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let older = (name == "Simplify").then_some(Self::StmtSimplify);
        older.or_else(|| Self::from_name(name)).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|pass| pass.name()).collect();
            error!(Syntax, "there is no pass `{name}`")
                .with_help(format!("name one of {}", names.join(", ")))
        })
    }
}

/// Turns blocks into plain statements, with each temporary as far inside and as small as it can be.
///
/// This is what compilation runs: six of the other passes, trusting no hint, and bringing into bounds
/// no access that was out of them. Blocks that a built-in intrinsic computes stay, as bare markers.
/// A temporary that may be read before it is written is filled with zeros.
pub fn lower_blocks(func: &PrimFunc) -> Result<PrimFunc> {
    let func = lower_init_block::hoist_inits(func);
    let func = convert_blocks_to_opaque::substitute_axes(&func);
    let func = lower_match_buffer::resolve_matches(&func, views::Indices::Checked)?;
    let alignments = compact_buffer_allocation::alignments(&func);
    let func =
        lower_opaque_block::remove_blocks(&func, |block| block.attrs.contains_key(INTRINSIC));
    // Moving an allocation changes no access, so one collection serves both steps.
    let accesses = LazyCell::new(|| Accesses::of(&func));
    let private = RefCell::new(FxHashSet::default());
    let placed = plan_allocations::sink(&func, |buffer, var| {
        let is_private = accesses.is_private(buffer, var);
        private
            .borrow_mut()
            .extend(is_private.then(|| buffer.clone()));
        is_private
    });
    // A buffer that has moved into a loop was proved to be written first on the way.
    let filled = zero_fill::fill_where(&placed, |buffer| {
        !private.borrow().contains(buffer)
            && (accesses.check_written_before_read(buffer, Part::All)).is_err()
    });
    Ok(match filled {
        None => compact_to_tiles(&placed, &accesses, &alignments),
        Some(filled) => compact_to_tiles(
            &filled,
            &LazyCell::new(|| Accesses::of(&filled)),
            &alignments,
        ),
    })
}
