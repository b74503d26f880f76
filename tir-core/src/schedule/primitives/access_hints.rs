//! Editing what a block says about its buffers: alignment, regions and element types.

use super::prelude::*;
use crate::ext::*;
use crate::ir::keys::{DIM_ALIGN, EXPLICIT_REGIONS};
use crate::updated;

primitive! {
    /// Asks that the stride of dimension `axis`, in the buffer that `block` writes at `buffer_index`,
    /// be `offset` more than a multiple of `factor`. It takes effect when the buffer is compacted,
    /// and serves to avoid bank conflicts. A negative `axis` counts from the end.
    ///
    /// The buffer must be a temporary, and `factor` positive.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 6, 8>, y: &mut Buffer<f32, 6, 8>) {
    ///         let t = compute([6, 8], |i, j| x[[i, j]] * 2.0);
    ///         y.compute(|i, j| t[[i, j]] + 1.0);
    ///     }",
    /// )?);
    /// s.storage_align("t", 0, 0, 32, 1)?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 6, 8>, y: &mut Buffer<f32, 6, 8>) {
    ///         let mut t = alloc::<f32>([6, 8]);
    ///         for (i, j) in grid(6, 8) {
    ///             #[attr(buffer_dim_align = [[0, 0, 32, 1]])]
    ///             't: {
    ///                 let (v_i, v_j) = (spatial(6, i), spatial(8, j));
    ///                 t[[v_i, v_j]] = x[[v_i, v_j]] * 2.0;
    ///             }
    ///         }
    ///         for (i, j) in grid(6, 8) {
    ///             'y: {
    ///                 let (v_i, v_j) = (spatial(6, i), spatial(8, j));
    ///                 y[[v_i, v_j]] = t[[v_i, v_j]] + 1.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn storage_align(
        block: impl IntoBlock => input(Target),
        buffer_index: usize => attr(Plain),
        axis: i64 => attr(Plain),
        factor: i64 => attr(Plain),
        offset: i64 => attr(Plain),
    );
    static STORAGE_ALIGN = ("StorageAlign", storage_align).attempt("align what {} writes");
}

fn storage_align(
    step: &mut Step,
    block: BlockSite,
    index: usize,
    axis: i64,
    factor: i64,
    offset: i64,
) -> Result<()> {
    let buffer = written_temporary(step, &block, index)?;
    let rank = buffer.rank() as i64;
    ensure!(
        (-rank..rank).contains(&axis),
        Schedule,
        "`{}` has {rank} dimensions, so no axis {axis}",
        buffer.name
    );
    ensure!(
        (1..=i32::MAX.into()).contains(&factor),
        Schedule,
        "`factor` must be from 1 to {}, not {factor}",
        i32::MAX
    );
    let entry = vec![
        index as i64,
        axis.rem_euclid(rank),
        factor,
        offset.rem_euclid(factor),
    ];
    let is_same_axis = |old: &Attr| {
        old.as_list().is_some_and(|old| {
            old.iter()
                .map(Attr::as_int)
                .take(2)
                .eq([Some(entry[0]), Some(entry[1])])
        })
    };
    let mut entries = listed(block.node(), DIM_ALIGN);
    match entries.iter().position(is_same_axis) {
        Some(position) => entries[position] = entry.into(),
        None => entries.push(entry.into()),
    }
    step.edit_block(block.node().id, |block| {
        drop(block.attrs.insert(DIM_ALIGN.into(), entries.into()))
    })
}

fn listed(block: &Block, key: &str) -> Vec<Attr> {
    block
        .attrs
        .get(key)
        .and_then(Attr::as_list)
        .unwrap_or_default()
        .to_vec()
}

fn written_temporary<'a>(step: &Step, block: &'a BlockSite, index: usize) -> Result<&'a Buffer> {
    let buffer = &block.region(BufferIndex::Write(index))?.buffer;
    allocation_of(&step.func, buffer)
        .map(|_| buffer)
        .ok_or_else(|| {
            refuse(
                format!(
                    "`{}` is a parameter or a view, not a temporary",
                    buffer.name
                ),
                "use `cache_write` to compute it in a temporary first",
            )
        })
}

primitive! {
    /// Replaces one of the regions that `block` declares. `gen_new_ranges` takes the block's axes,
    /// and gives the start and the end of each dimension in turn.
    ///
    /// A region is only a hint, so any will do, and the result cannot change.
    ///
    /// ```
    /// # use tir_core::{index_map, ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 8>, y: &mut Buffer<f32, 6>) {
    ///         y.compute(|i| x[i + 1]);
    ///     }",
    /// )?);
    /// s.annotate_buffer_access("y", BufferIndex::Read(0), index_map!(|i| [i, i + 3]))?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 8>, y: &mut Buffer<f32, 6>) {
    ///         for i in 0..6 {
    ///             #[attr(explicit_read_region = [0])]
    ///             'y: {
    ///                 let v_i = spatial(6, i);
    ///                 reads(x[v_i..v_i + 3]);
    ///                 y[v_i] = x[v_i + 1];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn annotate_buffer_access(
        block: impl IntoBlock => input(Target),
        buffer: BufferIndex => input(IndexAndKind),
        gen_new_ranges: IndexMap => input(Ranges),
    );
    static ANNOTATE_BUFFER_ACCESS = ("AnnotateBufferAccess", annotate_buffer_access).attempt("set a region of {}");
}

fn annotate_buffer_access(
    step: &mut Step,
    site: BlockSite,
    index: BufferIndex,
    map: IndexMap,
) -> Result<()> {
    let buffer = site.region(index)?.buffer.clone();
    let bounds = apply_map(&map, &super::relayout::axis_exprs(&site.node().axes))?;
    if bounds.len() != 2 * buffer.rank() || !bounds.iter().all(Expr::is_index) {
        return Err(refuse(
            format!(
                "the map must give {} indices for `{}`",
                2 * buffer.rank(),
                buffer.name
            ),
            "give the start and the end of each dimension in turn",
        ));
    }
    let analyzer = Analyzer::new();
    let range = |pair: &[Expr]| {
        Range::new(
            analyzer.simplify_index(&pair[0]),
            analyzer.simplify_index(&(&pair[1] - &pair[0])),
        )
    };
    let region = Region {
        buffer,
        ranges: bounds.chunks(2).map(range).collect(),
    };
    step.edit_block(site.node().id, |block| {
        let (regions, position, key) = match index {
            BufferIndex::Read(position) => (&mut block.reads, position, EXPLICIT_REGIONS[0]),
            BufferIndex::Write(position) => (&mut block.writes, position, EXPLICIT_REGIONS[1]),
        };
        regions[position] = region;
        let (mut explicit, entry) = (listed(block, key), Attr::Int(position as i64));
        if !explicit.contains(&entry) {
            explicit.push(entry);
        }
        block.attrs.insert(key.into(), explicit.into());
    })
}

primitive! {
    /// Removes regions from the `reads` or the `writes` of `block`, as `buf_type` is `"read"` or
    /// `"write"`.
    ///
    /// Primitives and compilation go by the true accesses all the same. A pass that follows hints,
    /// and TVM if the function is exported, may then give another result.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 8>, at: &Buffer<i64, 6>, y: &mut Buffer<f32, 6>) {
    ///         y.compute(|i| x[at[i]]);
    ///     }",
    /// )?);
    /// s.unsafe_hide_buffer_access("y", "read", [0])?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 8>, at: &Buffer<i64, 6>, y: &mut Buffer<f32, 6>) {
    ///         for i in 0..6 {
    ///             'y: {
    ///                 let v_i = spatial(6, i);
    ///                 reads(at[v_i]);
    ///                 y[v_i] = x[at[v_i]];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn unsafe_hide_buffer_access(
        block: impl IntoBlock => input(Target),
        buf_type: &str => input(Plain),
        buf_index_array: impl List<usize> => input(Plain),
    );
    static UNSAFE_HIDE_BUFFER_ACCESS = ("UnsafeHideBufferAccess", unsafe_hide_buffer_access).attempt("hide regions of {}");
}

fn unsafe_hide_buffer_access(
    step: &mut Step,
    site: BlockSite,
    kind: String,
    hidden: Vec<usize>,
) -> Result<()> {
    let index = match &*kind {
        "read" => BufferIndex::Read,
        "write" => BufferIndex::Write,
        _ => {
            return Err(refuse(
                format!("`{kind}` is not a kind of access"),
                "use `read` or `write`",
            ));
        }
    };
    hidden
        .iter()
        .try_for_each(|&position| site.region(index(position)).map(drop))?;
    step.edit_block(site.node().id, |block| {
        let mut positions = 0..;
        let regions = if kind == "read" {
            &mut block.reads
        } else {
            &mut block.writes
        };
        regions.retain(|_| {
            positions
                .next()
                .is_some_and(|position| !hidden.contains(&position))
        });
    })
}

primitive! {
    /// Stores the buffer that `block` writes at `buffer_index` as another element type, such as
    /// `"f16"` or TVM's `"float16"`. Values are converted as they are stored and loaded, so **the
    /// result changes** wherever that type cannot hold them.
    ///
    /// The buffer must be a temporary with no handle. Views of it follow.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 8>, y: &mut Buffer<f32, 8>) {
    ///         let t = compute([8], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// s.unsafe_set_dtype("t", 0, "f16")?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 8>, y: &mut Buffer<f32, 8>) {
    ///         let mut t = alloc::<f16>([8]);
    ///         for i in 0..8 {
    ///             't: {
    ///                 let v_i = spatial(8, i);
    ///                 t[v_i] = (x[v_i] * 2.0) as f16;
    ///             }
    ///         }
    ///         for i in 0..8 {
    ///             'y: {
    ///                 let v_i = spatial(8, i);
    ///                 y[v_i] = (t[v_i] as f32) + 1.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn unsafe_set_dtype(
        block: impl IntoBlock => input(Target),
        buffer_index: usize => attr(Plain),
        dtype: &str => attr(Plain),
    );
    static UNSAFE_SET_DTYPE = ("UnsafeSetDType", unsafe_set_dtype).attempt("change the type of what {} writes");
}

fn unsafe_set_dtype(step: &mut Step, block: BlockSite, index: usize, elem: Scalar) -> Result<()> {
    let old = written_temporary(step, &block, index)?;
    step.record("dtype", crate::schedule::decode::tvm_type_name(elem));
    let mut retype = Retype {
        elem,
        buffers: vec![(old.clone(), old.with(|info| info.elem = elem))],
        escapes: false,
    };
    step.func.body = retype.stmt(&step.func.body);
    ensure!(
        !retype.escapes,
        Schedule,
        "`{}` is reached through a handle or a call",
        old.name
    );
    Ok(())
}

struct Retype {
    elem: Scalar,
    /// The buffer and its views, old and new.
    buffers: Vec<(Buffer, Buffer)>,
    escapes: bool,
}

impl Rewriter for Retype {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if expr.as_load().is_none() {
            self.escapes |= self.buffers.iter().any(|(old, _)| expr.names_buffer(old));
        }
        self.walk_expr(expr).cast(expr.scalar())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        for MatchBuffer { buffer, source, .. } in
            stmt.as_block().into_iter().flat_map(|block| &block.matches)
        {
            if self.buffers.iter().any(|(old, _)| *old == source.buffer) {
                self.buffers
                    .push((buffer.clone(), buffer.with(|info| info.elem = self.elem)));
            }
        }
        let stmt = self.walk_stmt(stmt);
        match stmt.as_store() {
            Some(store) => updated!(Store {
                value: store.value.cast(store.buffer.elem),
                ..store.clone()
            })
            .into(),
            None => stmt,
        }
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers
            .iter()
            .find(|(old, _)| old == buffer)
            .map_or(buffer, |(_, new)| new)
            .clone()
    }
}
