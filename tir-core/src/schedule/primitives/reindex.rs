//! Caches that are indexed by a block's axes.

use super::prelude::*;
use super::staging::{Gap, allocate, check_cacheable, is_own_temporary, spatial_axes};
use crate::analysis::Part;
use crate::schedule::tile::Tile;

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

/// The one element of a buffer that each instance of a block uses.
struct Element<'a> {
    block: &'a BlockSite,
    scope: BlockSite,
    buffer: &'a Buffer,
    indices: Vec<Expr>,
    is_write: bool,
    /// Before the outermost of the block's loops in which nothing else interferes with the element.
    gap: Gap,
    analyzer: Analyzer,
}

impl<'a> Element<'a> {
    fn of(step: &Step, block: &'a BlockSite, index: BufferIndex) -> Result<Self> {
        let scope = block.enclosing()?;
        let buffer = &block.region(index)?.buffer;
        if !block.child_blocks().is_empty() {
            return Err(refuse("it holds other blocks", "choose one of those"));
        }
        check_cacheable(&step.func, &scope, std::slice::from_ref(block), buffer)?;
        check_within_domain(&step.func, block)?;
        let gap = Gap::before(block.at_depth(scope.depth() + 1), block);
        let mut element = Self {
            indices: sole_indices(&block.stmt, buffer)?,
            is_write: matches!(index, BufferIndex::Write(_)),
            analyzer: gap.sequence.analyzer(&step.func),
            block,
            scope,
            buffer,
            gap,
        };
        element.check_follows_axes()?;
        element.avoid_other_users(&step.func)?;
        Ok(element)
    }

    /// The buffer, and those that its indices read.
    fn sources(&self) -> Vec<Buffer> {
        let mut sources = vec![self.buffer.clone()];
        for index in &self.indices {
            index.visit(|expr| {
                expr.kind()
                    .for_each_buffer(|buffer| sources.push(buffer.clone()))
            });
        }
        sources
    }

    /// Moves the gap inside the loops in which the buffer changes, or is needed.
    fn avoid_other_users(&mut self, func: &PrimFunc) -> Result<()> {
        let nest = &self.gap.stmts()[self.gap.position];
        let changed = self
            .sources()
            .into_iter()
            .skip(1)
            .find(|source| may_write(nest, source));
        let updated = (!self.is_write && may_write(&self.block.stmt, self.buffer))
            .then(|| self.buffer.clone());
        if let Some(buffer) = changed.or(updated) {
            return Err(refuse(
                format!(
                    "`{}` is both written and read within its loops",
                    buffer.name
                ),
                "use `cache_read` or `cache_write`",
            ));
        }
        let interferes = |stmt: &Stmt| match self.is_write {
            true => stmt.uses_buffer(self.buffer),
            false => may_write(stmt, self.buffer),
        };
        self.gap = Gap::beside(&self.scope, self.block, interferes);
        self.analyzer = self.gap.sequence.analyzer(func);
        if self.is_write
            || self
                .block
                .node()
                .init
                .as_ref()
                .is_some_and(|init| may_read(init, self.buffer))
        {
            check_runs_with_init(func, &self.gap.sequence, self.block.node().id)?;
        }
        Ok(())
    }

    /// Checks that the axes alone decide which element it is.
    fn check_follows_axes(&self) -> Result<()> {
        let nest = &self.gap.stmts()[self.gap.position];
        ensure!(
            !holds_return(nest),
            Schedule,
            "a `return` may skip the copy"
        );
        let domains = self.block.node().axes.iter().map(|axis| axis.domain.end());
        let used: Vec<Expr> = self.indices.iter().cloned().chain(domains).collect();
        let is_local = |stmt: &Stmt| match stmt.kind() {
            StmtKind::Let(var, _) | StmtKind::For(Loop { var, .. }) => {
                used.iter().any(|expr| expr.uses_var(var))
            }
            _ => false,
        };
        let is_axis = |var: &Var| self.block.node().axes.iter().any(|axis| axis.var == *var);
        let is_bound_inside = |var: &Var| {
            !is_axis(var)
                && nest.any_expr(|expr| {
                    expr.any(|node| matches!(node.kind(), ExprKind::Let(bound, ..) if bound == var))
                })
        };
        if nest.any(is_local)
            || used
                .iter()
                .any(|expr| expr.has_call() || expr.free_vars().iter().any(is_bound_inside))
        {
            return Err(refuse(
                "the element depends on more than its axes",
                "use `cache_read` or `cache_write`",
            ));
        }
        Ok(())
    }

    /// The axes that the element, or one of `others`, depends on.
    fn axes(&self, others: &[Expr]) -> Vec<&Axis> {
        let axes = self.block.node().axes.iter();
        axes.filter(|axis| {
            self.indices
                .iter()
                .chain(others)
                .any(|index| index.uses_var(&axis.var))
        })
        .collect()
    }

    /// A buffer that holds `indices` for every value of `axes`.
    fn staging_buffer(
        &self,
        name: &str,
        scope: Scope,
        axes: &[&Axis],
        indices: &[Expr],
    ) -> Result<Buffer> {
        let domains = domains(axes);
        let inside = self.analyzer.with_ranges(&domains);
        let extent = |index: &Expr| {
            let last = self.analyzer.bounds_over(index, &domains).max;
            let last = last
                .filter(|_| inside.can_prove_le(&index.like(0), index))
                .ok_or_else(|| {
                    refuse(
                        format!("the new index `{index}` may be negative"),
                        "count the indices from 0",
                    )
                })?;
            Ok(self.analyzer.simplify_index(&(last + 1).max(0)))
        };
        let shape = indices.iter().map(extent).collect::<Result<Vec<_>>>()?;
        Ok(Buffer::new(name, self.buffer.elem, shape).with(|info| info.scope = scope))
    }

    fn stage_mapped(
        &self,
        step: &mut Step,
        storage: Scope,
        map: &IndexMap,
        position: usize,
    ) -> Result<BlockId> {
        let all: Vec<Expr> = self
            .block
            .node()
            .axes
            .iter()
            .map(|axis| axis.var.expr())
            .collect();
        let indices = apply_map(map, &all)?;
        let axes = self.axes(&indices);
        if !indices
            .iter()
            .all(|index| index.is_index() && is_movable(index))
            || !self.analyzer.is_injective(&indices, &domains(&axes), &[])
        {
            return Err(refuse(
                "the index map may send two values of the axes to one element",
                "have the map use every axis that the access does",
            ));
        }
        let name = format!("{}_{storage}", self.buffer.name);
        let staged = self.staging_buffer(&name, storage, &axes, &indices)?;
        self.stage(step, &name, &axes, &staged, &indices, position)
    }

    /// Has the block use `staged[indices]` for the element, and inserts the copy over `axes`.
    fn stage(
        &self,
        step: &mut Step,
        name: &str,
        axes: &[&Axis],
        staged: &Buffer,
        indices: &[Expr],
        position: usize,
    ) -> Result<BlockId> {
        let id = self.block.node().id;
        let is_gather = !self
            .indices
            .iter()
            .all(|index| index.is_index() && is_movable(index));
        if is_gather {
            // Its indices cannot be guarded, so the copy must evaluate only those that the block does.
            let (accesses, _) = instance_accesses(&step.func, self.block);
            let is_certain = accesses
                .iter()
                .any(|a| a.buffer == *self.buffer && a.guards.is_empty() && a.loops.is_empty());
            let others_run =
                self.block.node().axes.iter().all(|axis| {
                    axes.contains(&axis) || !may_be_empty(&axis.domain, &self.analyzer)
                });
            ensure!(
                is_certain && others_run && self.gap.is_outermost(),
                Schedule,
                "its indices come from data, and are not always used"
            );
            step.accesses()
                .check_covers_domain(id)
                .or_help("reindex before other placements")?;
        }
        if self.is_write
            && !self
                .analyzer
                .is_injective(&self.indices, &domains(axes), &[])
        {
            return Err(refuse(
                "different values of the axes may write one element",
                "use `cache_write`",
            ));
        }
        let needs_every_element =
            self.is_write && !is_own_temporary(&step.func, &self.scope, self.block, self.buffer);
        let (copy_id, copy) = self.copy(name, axes, staged, indices, !is_gather);
        let point = Region {
            buffer: staged.clone(),
            ranges: indices.iter().map(Range::point).collect(),
        };
        let redirected = Redirect {
            old: self.buffer,
            new: &point,
        }
        .stmt(&self.block.stmt);
        step.insert(&self.gap.sequence, position, copy);
        step.replace(&*step.block(id)?, redirected);
        allocate(step, self.scope.node().id, staged)?;

        if needs_every_element {
            let around = step.block(id)?.common_ancestor(&*step.block(copy_id)?);
            (Accesses::under(&around.stmt, &around.analyzer(&step.func))
                .check_written_before_read(staged, Part::All))
            .or_help("use `cache_write`, which loads the old contents when they are needed")?;
        }
        step.check_placed(copy_id)?;
        Ok(copy_id)
    }

    /// The values that each of `axes` takes in one run of the gap's sequence.
    fn values_from_gap(&self, axes: &[&Axis]) -> Vec<Range> {
        let inner = self
            .block
            .ancestors
            .iter()
            .skip(self.gap.sequence.depth())
            .filter_map(Stmt::as_loop);
        let inner: Vec<_> = inner
            .map(|inner| (inner.var.clone(), inner.range.clone()))
            .collect();
        let values = |axis: &&Axis| {
            let values = self
                .analyzer
                .range_of(&self.analyzer.bounds_over(&axis.value, &inner));
            values
                .filter(|values| values.end().is_index())
                .unwrap_or_else(|| axis.domain.clone())
        };
        axes.iter().map(values).collect()
    }

    /// The block that copies between the element and `staged[indices]`, in its loops.
    fn copy(
        &self,
        name: &str,
        axes: &[&Axis],
        staged: &Buffer,
        indices: &[Expr],
        guard: bool,
    ) -> (BlockId, Stmt) {
        let domains: Vec<Range> = axes.iter().map(|axis| axis.domain.clone()).collect();
        let mut tile = match self.gap.is_outermost() {
            true => Tile::over(&domains, &self.analyzer),
            false => Tile::new(&self.values_from_gap(axes), &domains, true, &self.analyzer),
        };
        let new_axes = spatial_axes(&domains, &tile.point);
        let old_vars = || axes.iter().map(|axis| axis.var.clone());
        let mut at_loops: Substitution = old_vars().zip(tile.point.clone()).collect();
        for (index, extent) in self
            .indices
            .iter()
            .zip(&self.buffer.shape)
            .filter(|_| guard)
        {
            tile.require_within(&at_loops.expr(index), &Range::up_to(extent));
        }
        let mut at_axes: Substitution = old_vars()
            .zip(new_axes.iter().map(|axis| axis.var.expr()))
            .collect();
        let (old, new) = (at_axes.exprs(&self.indices), at_axes.exprs(indices));
        let store = match self.is_write {
            true => self.buffer.store(old, staged.load(new)),
            false => staged.store(new, self.buffer.load(old)),
        };
        let block = Block::new(name, store)
            .with(|block| (block.axes, block.predicate) = (new_axes, tile.predicate()));
        (
            block.id,
            nest(&tile.loops, with_inferred_regions(block).into()),
        )
    }
}

fn domains(axes: &[&Axis]) -> Vec<(Var, Range)> {
    axes.iter()
        .map(|axis| (axis.var.clone(), axis.domain.clone()))
        .collect()
}

/// The indices of every access to `buffer` in `stmt`, if they are all the same scalars.
fn sole_indices(stmt: &Stmt, buffer: &Buffer) -> Result<Vec<Expr>> {
    let mut found: Vec<&[Expr]> = Vec::new();
    let mut is_plain = true;
    stmt.visit(|stmt| {
        found.extend(
            stmt.as_store()
                .filter(|store| store.buffer == *buffer)
                .map(|store| &store.indices[..]),
        );
        let matches = stmt.as_block().into_iter().flat_map(|block| &block.matches);
        is_plain &= matches
            .into_iter()
            .all(|matched| matched.source.buffer != *buffer);
    });
    stmt.visit_exprs(|expr| match expr.as_load() {
        Some(load) => found.extend((load.buffer == *buffer).then_some(&load.indices[..])),
        None => expr
            .kind()
            .for_each_buffer(|named| is_plain &= named != buffer),
    });
    found.dedup();
    match found[..] {
        [indices] if is_plain && indices.iter().all(|index| index.lanes() == 1) => {
            Ok(indices.to_vec())
        }
        _ => Err(refuse(
            format!("it does not use exactly one element of `{}`", buffer.name),
            "use `cache_read` or `cache_write`",
        )),
    }
}

/// Replaces every access to a buffer by one to a single element of another.
struct Redirect<'a> {
    old: &'a Buffer,
    new: &'a Region,
}

impl Redirect<'_> {
    fn element(&self) -> (Buffer, Vec<Expr>) {
        (
            self.new.buffer.clone(),
            self.new
                .ranges
                .iter()
                .map(|range| range.min.clone())
                .collect(),
        )
    }
}

impl Rewriter for Redirect<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let expr = self.walk_expr(expr);
        let Some(mut load) = expr
            .as_load()
            .filter(|load| load.buffer == *self.old)
            .cloned()
        else {
            return expr;
        };
        (load.buffer, load.indices) = self.element();
        load.into()
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = self.walk_stmt(stmt);
        let Some(mut store) = stmt
            .as_store()
            .filter(|store| store.buffer == *self.old)
            .cloned()
        else {
            return stmt;
        };
        (store.buffer, store.indices) = self.element();
        store.into()
    }

    fn region(&mut self, region: &Region) -> Region {
        if region.buffer == *self.old {
            self.new.clone()
        } else {
            self.walk_region(region)
        }
    }
}
