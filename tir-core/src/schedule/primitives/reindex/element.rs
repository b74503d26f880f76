//! Staging the one element of a buffer that a block uses.
//!
//! ```text
//! c[[i, j]] += a[[i + k, j]]   =>   a_reindex[[i, j, k]] = a[[i + k, j]]    in a nest of its own
//!                                   c[[i, j]] += a_reindex[[i, j, k]]
//! ```
//!
//! The element depends on the axes alone, so a copy over their domains has one for each instance.
//! Nothing else may change it between the copy and the block, nor use it, if the block writes it.

use crate::analysis::Part;
use crate::ext::*;
use crate::schedule::primitives::prelude::*;
use crate::schedule::primitives::staging::{
    Gap, allocate, check_cacheable, is_own_temporary, spatial_axes,
};
use crate::schedule::tile::Tile;

/// The one element of a buffer that each instance of a block uses.
pub(super) struct Element<'a> {
    block: &'a BlockSite,
    scope: BlockSite,
    pub buffer: &'a Buffer,
    indices: Vec<Expr>,
    is_write: bool,
    /// Before the outermost of the block's loops in which nothing else interferes with the element.
    pub gap: Gap,
    analyzer: Analyzer,
}

impl<'a> Element<'a> {
    pub fn of(step: &Step, block: &'a BlockSite, index: BufferIndex) -> Result<Self> {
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
    pub fn sources(&self) -> Vec<Buffer> {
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
    pub fn axes(&self, others: &[Expr]) -> Vec<&Axis> {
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
    pub fn staging_buffer(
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
        Ok(Buffer::scratch(name, self.buffer.elem, shape).with(|info| info.scope = scope))
    }

    pub fn stage_mapped(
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
    pub fn stage(
        &self,
        step: &mut Step,
        name: &str,
        axes: &[&Axis],
        staged: &Buffer,
        indices: &[Expr],
        position: usize,
    ) -> Result<BlockId> {
        let id = self.block.node().id;
        let is_empty_reduction = |axis: &&&Axis| {
            axis.kind == AxisKind::Reduce && may_be_empty(&axis.domain, &self.analyzer)
        };
        if let Some(init) = &self.block.node().init
            && let Some(axis) = axes.iter().find(is_empty_reduction)
            && init.uses_buffer(self.buffer)
        {
            // The copy would have no element for the `init`.
            return Err(empty_reduction(self.block.node(), &axis.var));
        }
        let is_gather = !self
            .indices
            .iter()
            .all(|index| index.is_index() && is_movable(index));
        if is_gather {
            // Its indices cannot be guarded, so the copy must evaluate only those that the block does.
            let (accesses, _) = instance_accesses(&step.func, self.block);
            let is_certain = accesses
                .iter()
                .any(|a| a.buffer == *self.buffer && a.guards.is_empty() && a.loops.is_empty())
                && !(self.block.stmt).any_expr(|expr| expr.any(|node| self.is_in_arm_of(node)));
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
        // Two staged copies of one element would not see each other's updates.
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
        let redirected = ToElement {
            old: self.buffer,
            new: &point,
        }
        .rewriter()
        .stmt(&self.block.stmt);
        step.insert(&self.gap.sequence, position, copy);
        step.replace(&*step.block(id)?, redirected);
        allocate(step, self.scope.node().id, staged)?;

        // The copy back must not overwrite an element that the block left alone.
        if needs_every_element {
            let around = step.block(id)?.common_ancestor(&*step.block(copy_id)?);
            (Accesses::under(&around.stmt, &around.analyzer(&step.func))
                .check_written_before_read(staged, Part::All))
            .or_help("use `cache_write`, which loads the old contents when they are needed")?;
        }
        step.check_placed(copy_id)?;
        Ok(copy_id)
    }

    /// Whether `expr` is a `select` that needs the buffer only if it takes some arm.
    fn is_in_arm_of(&self, expr: &Expr) -> bool {
        matches!(expr.kind(), ExprKind::Select(condition, ..)
            if expr.uses_buffer(self.buffer) && !condition.uses_buffer(self.buffer))
    }

    /// The values that each of `axes` takes in one run of the gap's sequence.
    fn values_from_gap(&self, axes: &[&Axis]) -> Vec<Range> {
        let inner = self
            .block
            .ancestors
            .iter()
            .skip(self.gap.sequence.depth())
            .filter_map(Stmt::as_loop);
        let inner: Vec<_> = inner.map(|inner| inner.counter()).collect();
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
        // The block may use the element only under a condition, which the copy does not have.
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
    axes.iter().map(|axis| axis.counter()).collect()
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
        None => is_plain &= !expr.names_buffer(buffer),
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
struct ToElement<'a> {
    old: &'a Buffer,
    new: &'a Region,
}

impl Redirect for ToElement<'_> {
    fn element(&self, buffer: &Buffer, _: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let indices = self.new.ranges.iter().map(|range| range.min.clone());
        (buffer == self.old).then(|| (self.new.buffer.clone(), indices.collect()))
    }

    fn region(&self, region: &Region) -> Option<Region> {
        (region.buffer == *self.old).then(|| self.new.clone())
    }
}
