//! Lowering blocks to plain statements: their `init`s, axes, views and allocations.
//!
//! Each step is also a [pass](crate::transform::Pass) under TVM's name.

mod axes;
mod compact;
mod footprint;
mod init;
mod matches;
mod opaque;
mod sink;
mod views;
mod zero_fill;

use std::cell::{LazyCell, RefCell};

use rustc_hash::FxHashSet;

pub(crate) use self::axes::{convert, convert_blocks_to_opaque};
pub(crate) use self::compact::compact_buffer_allocation;
use self::compact::compact_to_tiles;
pub(crate) use self::init::{can_init_before, lower_init_block};
pub(crate) use self::matches::{lower_match_buffer, resolve_matches};
pub(crate) use self::opaque::{lower_opaque_block, remove, rooted};
pub(crate) use self::sink::plan_and_update_buffer_allocation_location;
pub(crate) use self::views::{Indices, Views};
use crate::Result;
use crate::analysis::{Accesses, Part};
use crate::ir::PrimFunc;
use crate::ir::keys::INTRINSIC;

/// Turns blocks into plain statements, with each temporary as far inside and as small as it can be.
///
/// This is what compilation runs: six of the other passes, trusting no hint, and bringing into bounds
/// no access that was out of them. Blocks that a built-in intrinsic computes stay, as bare markers.
/// A temporary that may be read before it is written is filled with zeros.
pub fn lower_blocks(func: &PrimFunc) -> Result<PrimFunc> {
    let func = init::hoist_inits(func);
    let func = axes::substitute_axes(&func);
    let func = matches::resolve_matches(&func, views::Indices::Checked)?;
    let alignments = compact::alignments(&func);
    let func = opaque::remove_blocks(&func, |block| block.attrs.contains_key(INTRINSIC));
    // Moving an allocation changes no access, so one collection serves both steps.
    let accesses = LazyCell::new(|| Accesses::of(&func));
    let private = RefCell::new(FxHashSet::default());
    let placed = sink::sink(&func, |buffer, var| {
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
