//! Passes: rewrites of a whole function or module, under TVM's names.
//!
//! Each is a variant of [`Pass`]. Compilation runs the same code, but on the accesses that a program
//! really makes; only [`Pass::CompactBufferAllocation`] trusts a hint.

mod unroll_loop;
mod vectorize_loop;

use std::str::FromStr;

use self::unroll_loop::unroll_loop;
pub use self::vectorize_loop::{count_vectorized_loops, vectorize_expr, vectorize_loop};
use crate::blocks::{
    compact_buffer_allocation, convert_blocks_to_opaque, lower_blocks, lower_init_block,
    lower_match_buffer, lower_opaque_block, plan_and_update_buffer_allocation_location,
};
use crate::ext::*;
use crate::inline::inline_private_functions;
use crate::ir::{Module, verify};
use crate::simplify::simplify;
use crate::{Error, Result, error};
use tir_ir::named_enum;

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
