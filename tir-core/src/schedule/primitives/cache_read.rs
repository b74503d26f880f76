//! Reading a buffer through a copy.
//!
//! A reader may use the copy if it holds all that the reader needs, and the original has not changed
//! since it was made. `Window` finds the readers for which the second is true, and the box that makes
//! the first so. A temporary that is never written again is *mirrored*: one copy of what was written
//! serves every reader.

use super::prelude::*;
use super::staging::{Cache, Direction, Gap, Style, box_contains, check_cacheable};
use crate::ext::*;

primitive! {
    /// Adds a block that copies a buffer which `block` reads into `storage_scope`, and has its readers
    /// use the copy. Block and copy are named after both, as in `a_local`. It returns the new block.
    ///
    /// The copy is made as soon as the data is ready; [`compute_at`](Self::compute_at) brings it
    /// closer. Readers that need other values of the buffer keep the original. So does a block that
    /// also writes it: the copy then follows that block, and serves later readers. No reader may
    /// take a handle to the buffer.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         y.compute(|i| x[i] * 2.0);
    ///     }",
    /// )?);
    /// let copy = s.cache_read("y", 0, "local")?;
    ///
    /// let after = parse(
    ///     r#"fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         #[scope("local")]
    ///         let mut x_local = alloc::<f32>([N]);
    ///         for ax0 in 0..N {
    ///             'x_local: {
    ///                 let v0 = spatial(N, ax0);
    ///                 x_local[v0] = x[v0];
    ///             }
    ///         }
    ///         for i in 0..N {
    ///             'y: {
    ///                 let v_i = spatial(N, i);
    ///                 y[v_i] = x_local[v_i] * 2.0;
    ///             }
    ///         }
    ///     }"#,
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn cache_read(
        block: impl IntoBlock => input(Target),
        read_buffer_index: usize => attr(Plain),
        storage_scope: &str => attr(Plain),
    ) -> BlockRef;
    /// [`cache_read`](Self::cache_read), for only the readers in `consumer_blocks`, unless that is empty.
    pub fn cache_read_with(.., consumer_blocks: impl List<BlockRef> = [0_i64; 0] => input(Consumers));
    static CACHE_READ = ("CacheRead", cache_read).attempt("cache what {} reads");
}

fn cache_read(
    step: &mut Step,
    block: BlockSite,
    index: usize,
    storage: Scope,
    mut readers: Vec<BlockSite>,
) -> Result<BlockId> {
    let scope = block.enclosing()?;
    let buffer = &block.region(BufferIndex::Read(index))?.buffer;
    let writes = |stmt: &Stmt| may_write(stmt, buffer);
    let anchor = readers.first().unwrap_or(&block).clone();
    if readers.is_empty() {
        readers = scope.child_blocks();
        readers.retain(|reader| reader.is(&block) || may_read(&reader.stmt, buffer));
    }
    readers.retain(|reader| !writes(&reader.stmt));
    check_cacheable(&step.func, &scope, &readers, buffer)?;

    let mirror = mirror_gap(step, &scope, buffer, &readers).filter(|_| !writes(&anchor.stmt));
    let is_mirror = mirror.is_some();
    let uses = |stmt: &Stmt| stmt.uses_buffer(buffer);
    let gap = mirror.unwrap_or_else(|| match writes(&anchor.stmt) {
        true => Gap::beside(&scope, &anchor, uses).next(uses),
        false => Gap::beside(&scope, &anchor, writes),
    });
    let window = Window::around(gap, buffer, &readers);
    let served = if is_mirror { &readers } else { &window.served };
    let needed = || window.needed(&step.func, buffer);
    let analyzer = window.gap.sequence.analyzer(&step.func);
    let earlier = &window.gap.stmts()[..window.gap.position];
    let (mut gap, mut region) = (window.gap.clone(), None);
    if earlier.iter().any(writes) {
        region = Some(gap.footprint(&step.func, earlier, buffer, false, |access| access.is_write));
    } else if gap.is_outermost() {
        let declared = scope
            .node()
            .reads
            .iter()
            .find(|region| region.buffer == *buffer);
        (gap, region) = (
            gap.earliest(),
            Some(
                declared
                    .cloned()
                    .unwrap_or_else(|| buffer.full_region())
                    .ranges,
            ),
        );
    }
    let whole = buffer.full_region().ranges;
    let suffices = |region: &Vec<Range>| {
        *region == whole
            || is_mirror
            || served.is_empty()
            || box_contains(region, &needed(), &analyzer)
    };
    // What was written, or declared, is TVM's choice of region. It stands only if it is enough.
    let region = region.filter(suffices).unwrap_or_else(needed);
    let cache = Cache::new(&step.func, buffer, storage, region, &gap).compacted(&scope, needed);
    install(step, &cache, &scope, &gap, served, Style::Elements)
}

primitive! {
    /// Like [`cache_read`](Self::cache_read), but copies what one iteration of `loop` reads, inside
    /// that loop. The new block holds the copying loops, and is annotated `auto_copy`.
    ///
    /// `block` must be under the loop, and its nest there must not write the buffer.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// let [i, j] = s.get_loops("y")?;
    /// let copy = s.read_at(i, "y", 0, "local")?;
    ///
    /// let after = parse(
    ///     r#"fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         #[scope("local")]
    ///         let mut x_local = alloc::<f32>([4, 12]);
    ///         for i in 0..12 {
    ///             #[attr(auto_copy = true)]
    ///             'x_local: {
    ///                 let v0 = spatial(12, i);
    ///                 for (ax0, ax1) in grid(4, 1) {
    ///                     x_local[[ax0, v0 + ax1]] = x[[ax0, v0 + ax1]];
    ///                 }
    ///             }
    ///             for j in 0..4 {
    ///                 'y: {
    ///                     let (v_i, v_j) = (spatial(12, i), spatial(4, j));
    ///                     y[[v_i, v_j]] = x_local[[v_j, v_i]];
    ///                 }
    ///             }
    ///         }
    ///     }"#,
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn read_at(
        r#loop: LoopRef => input(Target),
        block: impl IntoBlock => input(Target),
        read_buffer_index: usize => attr(Plain),
        storage_scope: &str => attr(Plain),
    ) -> BlockRef;
    static READ_AT = ("ReadAt", read_at).attempt("cache at {} what {} reads");
}

fn read_at(
    step: &mut Step,
    target: LoopSite,
    block: BlockSite,
    index: usize,
    storage: Scope,
) -> Result<BlockId> {
    let buffer = &block.region(BufferIndex::Read(index))?.buffer;
    let (scope, gap) = gap_in(&target, &block)?;
    if may_write(&gap.stmts()[gap.position], buffer) {
        return Err(refuse(
            format!("`{}` changes while it is read there", buffer.name),
            "choose a loop further in",
        ));
    }
    let mut readers = target.child_blocks();
    readers.retain(|reader| may_read(&reader.stmt, buffer) || reader.is(&block));
    let window = Window::around(gap, buffer, &readers);
    check_cacheable(&step.func, &scope, &window.served, buffer)?;
    let cache = Cache::new(
        &step.func,
        buffer,
        storage,
        window.needed(&step.func, buffer),
        &window.gap,
    );
    install(
        step,
        &cache,
        &scope,
        &window.gap,
        &window.served,
        Style::Whole,
    )
}

/// The block around `target`, and the gap in the loop's body before `block`.
pub(super) fn gap_in(target: &LoopSite, block: &BlockSite) -> Result<(BlockSite, Gap)> {
    match target.scope().filter(|_| target.encloses(block)) {
        Some(scope) => Ok((scope, Gap::before(target.child(&target.node().body), block))),
        None => Err(refuse(
            "the block is not under the loop",
            "choose one of the block's own loops",
        )),
    }
}

/// The gap before the first of `readers`, if a copy there mirrors the buffer from then on: it is a
/// temporary, and all its writes come earlier in the same sequence.
fn mirror_gap(
    step: &Step,
    scope: &BlockSite,
    buffer: &Buffer,
    readers: &[BlockSite],
) -> Option<Gap> {
    let writes = |stmt: &Stmt| may_write(stmt, buffer);
    let in_order = scope.outermost(|stmt| readers.iter().any(|reader| reader.stmt.same(stmt)));
    let gap = Gap::beside(scope, in_order.first()?, writes);
    let mut rest = step.clone();
    rest.replace(
        &gap.sequence,
        Stmt::seq(gap.stmts()[gap.position..].iter().cloned()),
    );
    (is_fresh_in(&step.func, buffer, scope) && !writes(&rest.func.body)).then_some(gap)
}

fn install(
    step: &mut Step,
    cache: &Cache,
    scope: &BlockSite,
    gap: &Gap,
    served: &[BlockSite],
    style: Style,
) -> Result<BlockId> {
    for reader in served
        .iter()
        .filter(|reader| gap.sequence.is(reader) || gap.sequence.encloses(reader))
    {
        check_runs_with_init_if_read(step, gap, reader, &cache.original)?;
    }
    let (id, copy) = cache.copy(&cache.buffer.name, Direction::In, style);
    cache.install(step, scope, vec![(gap.position, copy)], served)?;
    step.check_placed(id)?;
    Ok(id)
}

/// An `init` that reads the cache needs the copy, even when its reduction is empty.
fn check_runs_with_init_if_read(
    step: &Step,
    gap: &Gap,
    reader: &BlockSite,
    buffer: &Buffer,
) -> Result<()> {
    let mut blocks = Vec::new();
    reader.stmt.visit(|stmt| blocks.extend(stmt.as_block()));
    blocks.retain(|block| {
        block
            .init
            .as_ref()
            .is_some_and(|init| may_read(init, buffer))
    });
    blocks
        .iter()
        .try_for_each(|block| check_runs_with_init(&step.func, &gap.sequence, block.id))
}

/// Neighbouring statements during which a buffer does not change.
struct Window {
    /// Before the first of them that holds a reader.
    gap: Gap,
    /// The readers among them.
    served: Vec<BlockSite>,
    end: usize,
}

impl Window {
    fn around(gap: Gap, buffer: &Buffer, readers: &[BlockSite]) -> Self {
        let writes = |stmt: &Stmt| may_write(stmt, buffer);
        let start = gap.stmts()[..gap.position]
            .iter()
            .rposition(writes)
            .map_or(0, |last| last + 1);
        let end = gap.position
            + gap.stmts()[gap.position..]
                .iter()
                .take_while(|stmt| !writes(stmt))
                .count();
        let position = |reader: &BlockSite| {
            let is_inside = gap.sequence.is(reader) || gap.sequence.encloses(reader);
            is_inside
                .then(|| Gap::before(gap.sequence.clone(), reader).position)
                .filter(|at| (start..end).contains(at))
        };
        Self {
            served: readers
                .iter()
                .filter(|reader| position(reader).is_some())
                .cloned()
                .collect(),
            gap: gap.at(readers
                .iter()
                .filter_map(position)
                .min()
                .unwrap_or(gap.position)),
            end,
        }
    }

    /// The box that the served readers read.
    fn needed(&self, func: &PrimFunc, buffer: &Buffer) -> Vec<Range> {
        let stmts = &self.gap.stmts()[self.gap.position..self.end];
        let is_served = |access: &Access| {
            self.served
                .iter()
                .any(|reader| is_in(access, reader.node().id))
        };
        self.gap.footprint(func, stmts, buffer, false, is_served)
    }
}
