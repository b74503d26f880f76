//! Caches that are indexed by a block's axes.

mod element;

use self::element::Element;
use super::prelude::*;

primitive! {
    /// Has `block` use a new buffer, such as `a_reindex`, with a dimension for each axis that it indexes
    /// `buffer` by. It returns the block that copies to or from it, which goes next to the loops of
    /// `block`, or inside those that it shares with the buffer's other users.
    ///
    /// The block must hold no other, and use one element of the buffer, which depends on its axes
    /// alone. To reindex a read, it must not write the buffer too.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// let copy = s.reindex("y", BufferIndex::Read(0))?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         let mut x_reindex = alloc::<f32>([12, 4]);
    ///         for (ax0, ax1) in grid(12, 4) {
    ///             'x_reindex_reindex: {
    ///                 let (v0, v1) = (spatial(12, ax0), spatial(4, ax1));
    ///                 x_reindex[[v0, v1]] = x[[v1, v0]];
    ///             }
    ///         }
    ///         for (i, j) in grid(12, 4) {
    ///             'y: {
    ///                 let (v_i, v_j) = (spatial(12, i), spatial(4, j));
    ///                 y[[v_i, v_j]] = x_reindex[[v_i, v_j]];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn reindex(block: impl IntoBlock => input(Target), buffer: BufferIndex => attr(Buffer)) -> BlockRef;
    static REINDEX = ("ReIndex", reindex);
}

fn reindex(step: &mut Step, block: BlockSite, index: BufferIndex) -> Result<BlockId> {
    let element = Element::of(step, &block, index)?;
    let axes = element.axes(&[]);
    let indices: Vec<Expr> = axes.iter().map(|axis| axis.var.expr()).collect();
    let name = format!("{}_reindex", element.buffer.name);
    let staged = element.staging_buffer(&name, element.buffer.scope, &axes, &indices)?;
    let (name, position) = match index {
        BufferIndex::Read(_) => (format!("{name}_reindex"), element.gap.position),
        BufferIndex::Write(_) => (name, element.gap.position + 1),
    };
    element.stage(step, &name, &axes, &staged, &indices, position)
}

primitive! {
    /// Like [`cache_read`](Self::cache_read), for `block` alone, into a cache whose layout is `index_map`
    /// of the block's axes. It packs an operand in the order that the block reads it.
    ///
    /// The conditions of [`reindex`](Self::reindex) apply, and the map must send different values of
    /// the axes that it and the read use to different elements.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// let copy = s.reindex_cache_read("y", 0, "local", index_map!(|i, j| [i.div_floor(4), j, i.mod_floor(4)]))?;
    ///
    /// let after = parse(
    ///     r#"fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         #[scope("local")]
    ///         let mut x_local = alloc::<f32>([3, 4, 4]);
    ///         for (ax0, ax1) in grid(12, 4) {
    ///             'x_local: {
    ///                 let (v0, v1) = (spatial(12, ax0), spatial(4, ax1));
    ///                 x_local[[v0.div_floor(4), v1, v0.mod_floor(4)]] = x[[v1, v0]];
    ///             }
    ///         }
    ///         for (i, j) in grid(12, 4) {
    ///             'y: {
    ///                 let (v_i, v_j) = (spatial(12, i), spatial(4, j));
    ///                 y[[v_i, v_j]] = x_local[[v_i.div_floor(4), v_j, v_i.mod_floor(4)]];
    ///             }
    ///         }
    ///     }"#,
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn reindex_cache_read(
        block: impl IntoBlock => input(Target),
        read_buffer_index: usize => attr(Plain),
        storage_scope: &str => attr(Plain),
        index_map: IndexMap => input(Map),
    ) -> BlockRef;
    static REINDEX_CACHE_READ = ("ReindexCacheRead", reindex_cache_read).attempt("cache what {} reads");
}

fn reindex_cache_read(
    step: &mut Step,
    block: BlockSite,
    index: usize,
    storage: Scope,
    map: IndexMap,
) -> Result<BlockId> {
    let element = Element::of(step, &block, BufferIndex::Read(index))?;
    let gap = &element.gap;
    let writes = |stmt: &Stmt| {
        element
            .sources()
            .iter()
            .any(|source| may_write(stmt, source))
    };
    let is_input = !gap.stmts()[..gap.position].iter().any(writes);
    let position = if is_input {
        gap.earliest().position
    } else {
        gap.position
    };
    element.stage_mapped(step, storage, &map, position)
}

primitive! {
    /// Like [`cache_write`](Self::cache_write), into a cache whose layout is `index_map` of the block's axes.
    ///
    /// The conditions of [`reindex_cache_read`](Self::reindex_cache_read) apply, and the map may use
    /// only the axes that the write does.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// let copy = s.reindex_cache_write("y", 0, "local", index_map!(|i, j| [j, i]))?;
    ///
    /// let after = parse(
    ///     r#"fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         #[scope("local")]
    ///         let mut y_local = alloc::<f32>([4, 12]);
    ///         for (i, j) in grid(12, 4) {
    ///             'y: {
    ///                 let (v_i, v_j) = (spatial(12, i), spatial(4, j));
    ///                 y_local[[v_j, v_i]] = x[[v_j, v_i]];
    ///             }
    ///         }
    ///         for (ax0, ax1) in grid(12, 4) {
    ///             'y_local: {
    ///                 let (v0, v1) = (spatial(12, ax0), spatial(4, ax1));
    ///                 y[[v0, v1]] = y_local[[v1, v0]];
    ///             }
    ///         }
    ///     }"#,
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn reindex_cache_write(
        block: impl IntoBlock => input(Target),
        write_buffer_index: usize => attr(Plain),
        storage_scope: &str => attr(Plain),
        index_map: IndexMap => input(Map),
    ) -> BlockRef;
    static REINDEX_CACHE_WRITE = ("ReindexCacheWrite", reindex_cache_write).attempt("cache what {} writes");
}

fn reindex_cache_write(
    step: &mut Step,
    block: BlockSite,
    index: usize,
    storage: Scope,
    map: IndexMap,
) -> Result<BlockId> {
    let element = Element::of(step, &block, BufferIndex::Write(index))?;
    let sources = element.sources();
    let conflicts = |stmt: &Stmt| {
        stmt.uses_buffer(element.buffer) || sources.iter().any(|s| may_write(stmt, s))
    };
    element.stage_mapped(step, storage, &map, element.gap.next(conflicts).position)
}
