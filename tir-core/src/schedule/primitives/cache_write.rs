//! Writing a buffer through a copy.
//!
//! The copy back comes before the next use of the original, so no other statement can tell. But it
//! copies a box, and the block may not write all of that. So either the box is proved to be written, or
//! the original held nothing of value, or the cache is loaded first.

use super::cache_read::gap_in;
use super::prelude::*;
use super::staging::{
    Cache, Direction, Gap, Style, check_cacheable, is_own_temporary, is_sole_writer,
};
use crate::analysis::Part;
use crate::ext::*;

primitive! {
    /// Has `block` write a buffer in `storage_scope`, and adds a block that copies that to the original
    /// before anything else uses it. Both are named as in `c_local`. It returns the new block.
    ///
    /// [`reverse_compute_at`](Self::reverse_compute_at) brings the copy closer. If the block needs the
    /// buffer's old contents, or leaves gaps in what it writes, a block such as `c_local_load` fills the
    /// cache first. `block` must not take a handle to the buffer.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(a: &Buffer<f32, N, N>, b: &Buffer<f32, N, N>, c: &mut Buffer<f32, N, N>) {
    ///         c.compute(|i, j| (0..N).map(|k| a[[i, k]] * b[[k, j]]).sum());
    ///     }",
    /// )?);
    /// let copy = s.cache_write("c", 0, "local")?;
    ///
    /// let after = parse(
    ///     r#"fn f<N>(a: &Buffer<f32, N, N>, b: &Buffer<f32, N, N>, c: &mut Buffer<f32, N, N>) {
    ///         #[scope("local")]
    ///         let mut c_local = alloc::<f32>([N, N]);
    ///         for (i, j, k) in grid(N, N, N) {
    ///             'c: {
    ///                 let (v_i, v_j, v_k) = (spatial(N, i), spatial(N, j), reduce(N, k));
    ///                 init(|| c_local[[v_i, v_j]] = 0.0);
    ///                 c_local[[v_i, v_j]] += a[[v_i, v_k]] * b[[v_k, v_j]];
    ///             }
    ///         }
    ///         for (ax0, ax1) in grid(N, N) {
    ///             'c_local: {
    ///                 let (v0, v1) = (spatial(N, ax0), spatial(N, ax1));
    ///                 c[[v0, v1]] = c_local[[v0, v1]];
    ///             }
    ///         }
    ///     }"#,
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn cache_write(
        block: impl IntoBlock => input(Target),
        write_buffer_index: usize => attr(Plain),
        storage_scope: &str => attr(Plain),
    ) -> BlockRef;
    /// [`cache_write`](Self::cache_write), where the later blocks in `consumer_blocks` read the cache too.
    pub fn cache_write_with(.., consumer_blocks: impl List<BlockRef> = [0_i64; 0] => input(Consumers));
    static CACHE_WRITE = ("CacheWrite", cache_write).attempt("cache what {} writes");
}

fn cache_write(
    step: &mut Step,
    block: BlockSite,
    index: usize,
    storage: Scope,
    mut consumers: Vec<BlockSite>,
) -> Result<BlockId> {
    let scope = block.enclosing()?;
    let buffer = &block.region(BufferIndex::Write(index))?.buffer;
    consumers.retain(|consumer| !consumer.is(&block));
    let uses_original = |stmt: &Stmt| {
        let is_consumer = |inner: &Stmt| consumers.iter().any(|consumer| consumer.stmt.same(inner));
        stmt.replace(&mut |inner| is_consumer(inner).then(Stmt::empty))
            .uses_buffer(buffer)
    };
    let start = Gap::beside(&scope, &block, uses_original);
    let end = start.next(uses_original).position;
    let staged = Staged {
        scope: &scope,
        block: &block,
        buffer,
        storage,
        consumers: &consumers,
        start,
        end,
    };
    staged.write_back(step, Style::Elements)
}

primitive! {
    /// Like [`cache_write`](Self::cache_write), but copies what one iteration of `loop` writes, inside
    /// that loop. The new block holds the copying loops, and is annotated `auto_copy`.
    ///
    /// `block` must be under the loop, and the only user of the buffer in its nest there.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// let [i, j] = s.get_loops("y")?;
    /// let copy = s.write_at(i, "y", 0, "local")?;
    ///
    /// let after = parse(
    ///     r#"fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         #[scope("local")]
    ///         let mut y_local = alloc::<f32>([12, 4]);
    ///         for i in 0..12 {
    ///             for j in 0..4 {
    ///                 'y: {
    ///                     let (v_i, v_j) = (spatial(12, i), spatial(4, j));
    ///                     y_local[[v_i, v_j]] = x[[v_j, v_i]];
    ///                 }
    ///             }
    ///             #[attr(auto_copy = true)]
    ///             'y_local: {
    ///                 let v0 = spatial(12, i);
    ///                 for (ax0, ax1) in grid(1, 4) {
    ///                     y[[v0 + ax0, ax1]] = y_local[[v0 + ax0, ax1]];
    ///                 }
    ///             }
    ///         }
    ///     }"#,
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn write_at(
        r#loop: LoopRef => input(Target),
        block: impl IntoBlock => input(Target),
        write_buffer_index: usize => attr(Plain),
        storage_scope: &str => attr(Plain),
    ) -> BlockRef;
    static WRITE_AT = ("WriteAt", write_at).attempt("cache at {} what {} writes");
}

fn write_at(
    step: &mut Step,
    target: LoopSite,
    block: BlockSite,
    index: usize,
    storage: Scope,
) -> Result<BlockId> {
    let buffer = &block.region(BufferIndex::Write(index))?.buffer;
    let (scope, start) = gap_in(&target, &block)?;
    let others =
        start.stmts()[start.position].replace(&mut |stmt| stmt.same(&block.stmt).then(Stmt::empty));
    if others.uses_buffer(buffer) {
        return Err(refuse(
            format!("something else uses `{}` in the same nest", buffer.name),
            "choose a loop further in",
        ));
    }
    let end = start.position + 1;
    let staged = Staged {
        scope: &scope,
        block: &block,
        buffer,
        storage,
        consumers: &[],
        start,
        end,
    };
    staged.write_back(step, Style::Whole)
}

primitive! {
    /// Has a block that both reads and writes a buffer work on a copy of the part that it touches. It
    /// returns the blocks that copy in and out, which run just before and after each instance.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(y: &mut Buffer<f32, N>) {
    ///         y.compute(|i| y[i] * y[i]);
    ///     }",
    /// )?);
    /// let [load, store] = s.cache_inplace("y", 0, "local")?;
    ///
    /// let after = parse(
    ///     r#"fn f<N>(y: &mut Buffer<f32, N>) {
    ///         #[scope("local")]
    ///         let mut y_local = alloc::<f32>([N]);
    ///         for i in 0..N {
    ///             for ax0 in 0..1 {
    ///                 'y_local: {
    ///                     let v0 = spatial(N, i + ax0);
    ///                     y_local[v0] = y[v0];
    ///                 }
    ///             }
    ///             'y: {
    ///                 let v_i = spatial(N, i);
    ///                 y_local[v_i] *= y_local[v_i];
    ///             }
    ///             for ax0 in 0..1 {
    ///                 'y_local: {
    ///                     let v0 = spatial(N, i + ax0);
    ///                     y[v0] = y_local[v0];
    ///                 }
    ///             }
    ///         }
    ///     }"#,
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn cache_inplace<R: Handles<BlockRef>>(
        block: impl IntoBlock => input(Target),
        read_buffer_index: usize => attr(Plain),
        storage_scope: &str => attr(Plain),
    ) -> R;
    static CACHE_INPLACE = ("CacheInplace", cache_inplace).many().attempt("cache what {} updates");
}

fn cache_inplace(
    step: &mut Step,
    block: BlockSite,
    index: usize,
    storage: Scope,
) -> Result<Vec<BlockId>> {
    let scope = block.enclosing()?;
    let buffer = &block.region(BufferIndex::Read(index))?.buffer;
    if !may_write(&block.stmt, buffer) {
        return Err(refuse(
            format!("it does not write `{}`", buffer.name),
            "use `cache_read`",
        ));
    }
    let start = Gap::beside(&scope, &block, |_| true);
    let start = if start.stmts()[start.position].same(&block.stmt) {
        start
    } else {
        Gap::before(Site::clone(&block), &block)
    };
    let end = start.position + 1;
    let staged = Staged {
        scope: &scope,
        block: &block,
        buffer,
        storage,
        consumers: &[],
        start,
        end,
    };
    staged.check(step)?;
    staged
        .load_and_store(step, Style::Elements, "")
        .map(Vec::from)
}

/// A block that is to work on a cache from one gap to a later one.
struct Staged<'a> {
    scope: &'a BlockSite,
    block: &'a BlockSite,
    buffer: &'a Buffer,
    storage: Scope,
    consumers: &'a [BlockSite],
    start: Gap,
    end: usize,
}

impl Staged<'_> {
    fn users(&self) -> Vec<BlockSite> {
        [std::slice::from_ref(self.block), self.consumers].concat()
    }

    fn check(&self, step: &Step) -> Result<()> {
        let holder = &self.start.stmts()[self.start.position];
        ensure!(
            !holds_return(holder),
            Schedule,
            "a `return` may skip the copy"
        );
        check_cacheable(&step.func, self.scope, &self.users(), self.buffer)?;
        let mut blocks = Vec::new();
        self.block.stmt.visit(|stmt| blocks.extend(stmt.as_block()));
        blocks
            .iter()
            .try_for_each(|block| check_runs_with_init(&step.func, &self.start.sequence, block.id))
    }

    /// The box of the block's `chosen` accesses.
    fn footprint(
        &self,
        func: &PrimFunc,
        exact: bool,
        chosen: impl Fn(&Access) -> bool,
    ) -> Vec<Range> {
        let holder = std::slice::from_ref(&self.start.stmts()[self.start.position]);
        let is_chosen = |access: &Access| is_in(access, self.block.node().id) && chosen(access);
        self.start
            .footprint(func, holder, self.buffer, exact, is_chosen)
    }

    /// Copies back what the block writes, loading it first only if that is needed.
    fn write_back(&self, step: &mut Step, style: Style) -> Result<BlockId> {
        self.check(step)?;
        let is_mirror = is_own_temporary(&step.func, self.scope, self.block, self.buffer);
        let attempt = |exact: bool| -> Result<(PrimFunc, BlockId)> {
            let mut step = step.clone();
            let region = self.footprint(&step.func, exact, |access| access.is_write);
            let mut cache = Cache::new(&step.func, self.buffer, self.storage, region, &self.start);
            if self.consumers.is_empty() {
                cache = cache.compacted(self.scope, || self.footprint(&step.func, exact, |_| true));
            }
            let (id, copy) = cache.copy(&cache.buffer.name, Direction::Out, style);
            cache.install(&mut step, self.scope, vec![(self.end, copy)], &self.users())?;
            let copy = step.block(id)?;
            if !is_mirror {
                // The copy is one of the readers, so this also proves that the box has no gaps.
                let around = copy.common_ancestor(&*step.block(self.block.node().id)?);
                let around = if self.consumers.is_empty() {
                    around
                } else {
                    step.block(self.scope.node().id)?.into()
                };
                let accesses = Accesses::under(&around.stmt, &around.analyzer(&step.func));
                accesses.check_written_before_read(&cache.buffer, Part::All)?;
            }
            step.check_placed(id)?;
            Ok((step.func, id))
        };
        if !self.consumers.is_empty() && !is_sole_writer(&step.func, self.block, self.buffer) {
            return Err(refuse(
                format!("other blocks write `{}` too", self.buffer.name),
                "list no consumers",
            ));
        }
        // A box of constant size first. If that has gaps, one that follows the guards.
        match attempt(false).or_else(|_| attempt(true)) {
            Ok((func, id)) => {
                step.func = func;
                Ok(id)
            }
            Err(error) if !self.consumers.is_empty() => Err(error.with_help("list no consumers")),
            Err(_) => self
                .load_and_store(step, style, "_load")
                .map(|[_, store]| store),
        }
    }

    /// Copies all that the block touches in, and then out again.
    fn load_and_store(
        &self,
        step: &mut Step,
        style: Style,
        load_suffix: &str,
    ) -> Result<[BlockId; 2]> {
        let touched = self.footprint(&step.func, false, |_| true);
        let cache = Cache::new(
            &step.func,
            self.buffer,
            self.storage,
            touched.clone(),
            &self.start,
        );
        let cache = cache.compacted(self.scope, || touched);
        let (load_id, load) = cache.copy(
            &format!("{}{load_suffix}", cache.buffer.name),
            Direction::In,
            style,
        );
        let (store_id, store) = cache.copy(&cache.buffer.name, Direction::Out, style);
        cache.install(
            step,
            self.scope,
            vec![(self.start.position, load), (self.end, store)],
            &self.users(),
        )?;
        check_declarations_reach(&step.func, &*step.block(load_id)?)?;
        step.check_placed(store_id)?;
        Ok([load_id, store_id])
    }
}
