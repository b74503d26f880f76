//! Blocks: the units that schedules move.

use easy_ext::ext;

use super::{Attrs, Buffer, Expr, Range, Region, Stmt, StmtKind, Var, fresh_id, named_enum};

/// The identity of a block, which survives edits to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(u64);

impl BlockId {
    /// One that no block has yet.
    pub fn fresh() -> Self {
        Self(fresh_id())
    }
}

named_enum! {
    /// What a block claims about one of its axes.
    AxisKind {
        /// Each value computes other elements.
        Spatial = "spatial",
        /// Its values accumulate into the same elements.
        Reduce = "reduce",
        /// Its values depend on one another in order.
        Scan = "scan",
        /// Nothing is claimed.
        Opaque = "opaque",
    }
}

/// A variable of a block, with the value that the surrounding loops give it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Axis {
    /// An index variable.
    pub var: Var,
    /// A hint, except that it decides when `init` runs.
    pub kind: AxisKind,
    /// The values that it is declared to take.
    pub domain: Range,
    /// Its value, in terms of what is outside the block.
    pub value: Expr,
}

impl Axis {
    /// `var`, which ranges over `domain` and is bound to `value`.
    pub fn new(var: Var, kind: AxisKind, domain: Range, value: impl Into<Expr>) -> Self {
        Self {
            var,
            kind,
            domain,
            value: value.into(),
        }
    }
}

/// A buffer that names a region of another.
///
/// If it has fewer dimensions than the region, it drops that many of extent 1, the earliest first.
/// A variable that first appears as a whole dimension, stride or offset of it takes the region's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatchBuffer {
    /// The new name.
    pub buffer: Buffer,
    /// What it stands for.
    pub source: Region,
}

impl MatchBuffer {
    /// `buffer` as a name for `source`.
    pub fn new(buffer: Buffer, source: Region) -> Self {
        Self { buffer, source }
    }
}

/// What only the compiler needs of [`MatchBuffer`].
#[ext(MatchBufferExt)]
pub impl MatchBuffer
where
    Self: Sized,
{
    /// For each dimension of `buffer`, the dimension of the source that it runs along.
    fn source_dims(buffer: &Buffer, source: &Region) -> Vec<usize> {
        let mut to_drop = source.ranges.len().saturating_sub(buffer.rank());
        let mut kept = Vec::new();
        for (dim, range) in source.ranges.iter().enumerate() {
            if to_drop > 0 && range.extent.as_int() == Some(1) {
                to_drop -= 1;
            } else {
                kept.push(dim);
            }
        }
        // An extent such as `i + 1 - i` is 1 too; as in TVM, those are the leading ones.
        kept.split_off(to_drop)
    }

    /// The indices into the source that `indices` into the buffer stand for.
    fn source_indices(&self, indices: &[Expr]) -> Vec<Expr> {
        let mut result: Vec<Expr> = self
            .source
            .ranges
            .iter()
            .map(|range| range.min.clone())
            .collect();
        for (dim, index) in Self::source_dims(&self.buffer, &self.source)
            .into_iter()
            .zip(indices)
        {
            result[dim] = match result[dim].as_int() {
                Some(0) => index.clone(),
                _ => &result[dim] + index,
            };
        }
        result
    }
}

/// A named computation over axes.
///
/// If the predicate holds, the axes take their values, `allocs` and `matches` are made, `init` runs
/// if every reduction axis is at the start of its domain, and then the body runs. When a loop that
/// feeds a reduction axis is empty, `init` still runs, once for each spatial point.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Block {
    /// Unique within a function.
    pub id: BlockId,
    /// Any text; it may repeat.
    pub name: String,
    /// Empty in an opaque block.
    pub axes: Vec<Axis>,
    /// A guard, in terms of what is outside the block.
    pub predicate: Option<Expr>,
    /// A hint at what it reads. Parsers fill it in when it is left out.
    pub reads: Vec<Region>,
    /// A hint at what it writes. Parsers fill it in when it is left out.
    pub writes: Vec<Region>,
    /// Buffers that live for one run of the block.
    pub allocs: Vec<Buffer>,
    /// Names for regions of other buffers.
    pub matches: Vec<MatchBuffer>,
    /// Starts a reduction.
    pub init: Option<Stmt>,
    /// What it computes.
    pub body: Stmt,
    /// Hints.
    pub attrs: Attrs,
}

impl Block {
    /// The name of the block that is a function's whole body.
    pub const ROOT: &str = "root";

    /// A new opaque block that declares no regions.
    pub fn new(name: impl Into<String>, body: Stmt) -> Self {
        Self {
            id: BlockId::fresh(),
            name: name.into(),
            axes: Vec::new(),
            predicate: None,
            reads: Vec::new(),
            writes: Vec::new(),
            allocs: Vec::new(),
            matches: Vec::new(),
            init: None,
            body,
            attrs: Attrs::new(),
        }
    }

    /// The same block after `edit`.
    #[must_use]
    pub fn with(&self, edit: impl FnOnce(&mut Self)) -> Self {
        let mut block = self.clone();
        edit(&mut block);
        block
    }

    /// Its reduction axes.
    pub fn reduce_axes(&self) -> impl Iterator<Item = &Axis> {
        self.axes
            .iter()
            .filter(|axis| axis.kind == AxisKind::Reduce)
    }
}

/// What only the compiler needs of [`Axis`].
#[ext(AxisExt)]
pub impl Axis {
    /// Its variable, with its domain.
    fn counter(&self) -> (Var, Range) {
        (self.var.clone(), self.domain.clone())
    }
}

/// What only the compiler needs of [`Block`].
#[ext(BlockExt)]
pub impl Block {
    /// The variables and domains of its axes.
    fn axis_domains(&self) -> Vec<(Var, Range)> {
        self.axes.iter().map(Axis::counter).collect()
    }

    /// The buffers that it, or anything inside it, allocates.
    fn temporaries(&self) -> Vec<Buffer> {
        let mut own = self.allocs.clone();
        for part in self.init.iter().chain([&self.body]) {
            part.visit(|stmt| match stmt.kind() {
                StmtKind::Alloc(buffer) => own.push(buffer.clone()),
                StmtKind::Block(inner) => own.extend_from_slice(&inner.allocs),
                _ => {}
            });
        }
        own
    }

    /// Whether it is a root block with nothing but allocations and a body, as a parser makes.
    fn is_bare_root(&self) -> bool {
        self.name == Block::ROOT
            && (self.axes.is_empty() && self.matches.is_empty() && self.attrs.is_empty())
            && (self.reads.is_empty() && self.writes.is_empty())
            && (self.predicate.is_none() && self.init.is_none())
    }
}
