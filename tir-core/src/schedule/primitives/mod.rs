//! The primitives. Each is declared once, in its own file or that of its family, and listed here.

mod access_hints;
mod annotate;
mod arms;
mod block_layout;
mod blockize;
mod blockize_list;
mod cache_accumulator;
mod cache_index;
mod cache_read;
mod cache_write;
mod compute_at;
mod constants;
mod decompose_padding;
mod decompose_reduction;
mod diagonal;
mod distribute;
mod expansion;
mod float_classes;
mod fuse;
mod fuse_reduction_epilogue;
mod inline;
mod long_sums;
mod loop_kind;
mod loop_partition;
mod masks;
mod merge;
mod narrow;
mod normalize;
mod offset_factor;
mod pack;
mod pad_einsum;
mod partials;
mod query;
mod reduction_nest;
mod reindex;
mod relayout;
mod relocation;
mod remaining_loops;
mod reorder;
mod rfactor;
mod rolling_buffer;
mod sample;
mod separate;
mod set_scope;
mod solve;
mod specialize;
mod split;
mod staging;
mod tensorize;
mod tile_copy;
mod transform_layout;
mod wrap;

pub(super) use annotate::ENTER_POSTPROC;
pub(crate) use constants::divisor_of;
pub(crate) use distribute::{is_long_nest, started_nest};
pub(crate) use narrow::narrowed;
pub(crate) use offset_factor::summed_products;
pub(crate) use pack::{fits_i16, loads_of};
pub(super) use query::GET_BLOCK;
pub(crate) use remaining_loops::is_partly_marked;
pub(super) use specialize::SPECIALIZE;
pub use tensorize::TensorIntrinsic;

pub(super) static ALL: &[&super::declare::Primitive] = &[
    &access_hints::ANNOTATE_BUFFER_ACCESS,
    &access_hints::STORAGE_ALIGN,
    &access_hints::UNSAFE_HIDE_BUFFER_ACCESS,
    &access_hints::UNSAFE_SET_DTYPE,
    &annotate::ANNOTATE,
    &annotate::ENTER_POSTPROC,
    &annotate::UNANNOTATE,
    &arms::DROP_UNREAD_ARMS,
    &block_layout::TRANSFORM_BLOCK_LAYOUT,
    &blockize::BLOCKIZE,
    &cache_accumulator::CACHE_ACCUMULATOR,
    &cache_index::CACHE_INDEX,
    &cache_read::CACHE_READ,
    &cache_read::READ_AT,
    &cache_write::CACHE_INPLACE,
    &cache_write::CACHE_WRITE,
    &cache_write::WRITE_AT,
    &compute_at::COMPUTE_AT,
    &compute_at::REVERSE_COMPUTE_AT,
    &constants::MARK_CONSTANT,
    &constants::PACK_CONSTANT,
    &decompose_padding::DECOMPOSE_PADDING,
    &decompose_reduction::DECOMPOSE_REDUCTION,
    &diagonal::SPLIT_DIAGONAL,
    &diagonal::SQUARE_OFF,
    &distribute::DISTRIBUTE_LOOPS,
    &fuse::FUSE,
    &fuse_reduction_epilogue::FUSE_REDUCTION_EPILOGUE,
    &inline::COMPUTE_INLINE,
    &inline::REVERSE_COMPUTE_INLINE,
    &long_sums::SUM_IN_BLOCKS,
    &loop_kind::BIND,
    &loop_kind::PARALLEL,
    &loop_kind::UNROLL,
    &loop_kind::VECTORIZE,
    &loop_partition::LOOP_PARTITION,
    &masks::SKIP_MASKED_TERMS,
    &merge::MERGE,
    &narrow::NARROW_TEMPORARIES,
    &normalize::NORMALIZE,
    &offset_factor::OFFSET_FACTOR,
    &pack::PACK,
    &pack::PACK_AS_I16,
    &pad_einsum::PAD_EINSUM,
    &query::GET_BLOCK,
    &query::GET_CHILD_BLOCKS,
    &query::GET_CONSUMERS,
    &query::GET_LOOP,
    &query::GET_LOOPS,
    &query::GET_OUTPUT_BLOCKS,
    &query::GET_PRODUCERS,
    &reindex::REINDEX,
    &reindex::REINDEX_CACHE_READ,
    &reindex::REINDEX_CACHE_WRITE,
    &remaining_loops::BIND_REMAINING_LOOPS,
    &remaining_loops::KEEP_MARKED_NESTS,
    &remaining_loops::VECTORIZE_REMAINING_LOOPS,
    &reorder::REORDER,
    &reorder::REORDER_BLOCK_ITER_VAR,
    &rfactor::RFACTOR,
    &rolling_buffer::ROLLING_BUFFER,
    &sample::SAMPLE_CATEGORICAL,
    &sample::SAMPLE_COMPUTE_LOCATION,
    &sample::SAMPLE_PARTITIONED_TILE,
    &sample::SAMPLE_PERFECT_TILE,
    &separate::SEPARATE,
    &set_scope::SET_SCOPE,
    &specialize::SPECIALIZE,
    &split::ADD_UNIT_LOOP,
    &split::SPLIT,
    &tensorize::TENSORIZE,
    &transform_layout::TRANSFORM_LAYOUT,
    &wrap::WRAP_IN_BLOCKS,
    &wrap::WRAP_WHOLE_BODIES,
];

/// What nearly every primitive needs.
mod prelude {
    pub(super) use crate::analysis::{Access, Accesses};
    pub(super) use crate::arith::{Analyzer, IndexMap, plus, times};
    pub(super) use crate::ir::*;
    pub(super) use crate::schedule::arguments::*;
    pub(super) use crate::schedule::dataflow::*;
    pub(super) use crate::schedule::declare::primitive;
    pub(super) use crate::schedule::refusal::{OrHelp, keeps_float_order, refuse};
    pub(super) use crate::schedule::site::{BlockSite, LoopSite, Site};
    pub(super) use crate::schedule::step::Step;
    pub(super) use crate::schedule::tree::*;
    pub(super) use crate::schedule::{BlockRef, Handles, LoopRef};
    pub(super) use crate::{Result, ensure};
}
