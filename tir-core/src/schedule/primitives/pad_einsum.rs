//! Rounding the axes of an einsum up to multiples, on padded copies of its buffers.
//!
//! There are two steps. A *mirror*, a longer copy, takes the place of each operand throughout the
//! block's nest, which changes no value. Then each loop that is just one axis grows. An added iteration
//! is harmless if each of its stores lands in the padding or adds zero. Where that is not proved, a
//! guard skips it.
//!
//! ```text
//! y[i] += a[[i, k]] * x[k]     more `i`: writes only the padding of `y`
//!                              more `k`: adds 0 * 0
//! y[i] = y[i].max(a[[i, k]])   more `k`: a zero might win, so it is guarded by `k < K`
//! ```

use super::prelude::*;
use super::relayout::{axes_over, axis_exprs, check_only_indexed};
use crate::analysis::{Combiner, Part, Update};
use crate::ext::*;
use crate::updated;

primitive! {
    /// Rounds the extent of each axis of `block` up to a multiple of its entry in `padding`, so that
    /// tiles divide it. Each buffer along a padded axis is replaced by a larger one, `NAME_pad`,
    /// which a block of that name fills, with zeros at the end, or copies back.
    ///
    /// Each index in the block must be an axis, or use none. Where steps on zeros might change the
    /// result, as in a maximum, or fail, as in an integer division, they are skipped by a guard. A loop
    /// that is split already, or shared with other blocks, keeps its extent.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(a: &Buffer<f32, 4, 7>, x: &Buffer<f32, 7>, y: &mut Buffer<f32, 4>) {
    ///         y.compute(|i| (0..7).map(|k| a[[i, k]] * x[k]).sum());
    ///     }",
    /// )?);
    /// s.pad_einsum("y", [1, 4])?;
    ///
    /// let after = parse(
    ///     "fn f(a: &Buffer<f32, 4, 7>, x: &Buffer<f32, 7>, y: &mut Buffer<f32, 4>) {
    ///         let mut a_pad = alloc::<f32>([4, 8]);
    ///         let mut x_pad = alloc::<f32>([8]);
    ///         for (i0, i1) in grid(4, 8) {
    ///             'a_pad: {
    ///                 let (v0, v1) = (spatial(4, i0), spatial(8, i1));
    ///                 a_pad[[v0, v1]] = if v1 < 7 { a[[v0, v1]] } else { 0.0 };
    ///             }
    ///         }
    ///         for i0 in 0..8 {
    ///             'x_pad: {
    ///                 let v0 = spatial(8, i0);
    ///                 x_pad[v0] = if v0 < 7 { x[v0] } else { 0.0 };
    ///             }
    ///         }
    ///         for (i, k) in grid(4, 8) {
    ///             'y: {
    ///                 let (v_i, v_k) = (spatial(4, i), reduce(8, k));
    ///                 init(|| y[v_i] = 0.0);
    ///                 y[v_i] += a_pad[[v_i, v_k]] * x_pad[v_k];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn pad_einsum(block: impl IntoBlock => input(Target), padding: impl List<i64> => attr(Plain));
    static PAD_EINSUM = ("PadEinsum", pad_einsum).attempt("pad {}");
}

fn pad_einsum(step: &mut Step, site: BlockSite, padding: Vec<i64>) -> Result<()> {
    let block = site.node();
    let (given, wanted) = (padding.len(), block.axes.len());
    ensure!(
        given == wanted,
        Schedule,
        "it has {wanted} axes, but `padding` has {given} entries"
    );
    ensure!(
        padding
            .iter()
            .all(|factor| (1..=i32::MAX.into()).contains(factor)),
        Schedule,
        "each entry of `padding` must be from 1 to {}",
        i32::MAX
    );
    let operands = operands_of(block)?;
    let analyzer = Analyzer::for_func(&step.func);
    let rounded = block.axes.iter().zip(padding).map(|(axis, factor)| {
        let extent = &axis.domain.extent;
        let padded = analyzer.simplify_index(&((extent + (factor - 1)).div_floor(factor) * factor));
        (!analyzer.can_prove_equal(&padded, extent)).then_some(padded)
    });
    let extents: Vec<Option<Expr>> = rounded.collect();
    if extents.iter().all(Option::is_none) {
        return Ok(());
    }
    // Adding a zero of the padding would turn −0.0 into 0.0.
    let pads_steps =
        |(axis, padded): (&Axis, &Option<Expr>)| axis.kind == AxisKind::Reduce && padded.is_some();
    if block.axes.iter().zip(&extents).any(pads_steps)
        && writes_ordered_floats(&step.func, &site.stmt)
    {
        return Err(keeps_float_order());
    }
    let scope = site.enclosing()?;
    let is_sequence = |depth: &usize| matches!(site.at_depth(*depth).stmt.kind(), StmtKind::Seq(_));
    // The statement of the scope that holds the block. The copies go around all of it, so that they run
    // once, and other blocks in it use the mirrors too.
    let nest = site.at_depth(
        (site.scope_depth()..)
            .find(|depth| !is_sequence(depth))
            .unwrap_or(0),
    );
    let is_padded = |operand: &&Operand| {
        operand
            .axes
            .iter()
            .flatten()
            .any(|&axis| extents[axis].is_some())
    };
    let mirrors = operands
        .iter()
        .filter(is_padded)
        .map(|operand| Mirror::new(step, &site, &nest, operand, &extents));
    let mirrors: Vec<Mirror> = mirrors.collect::<Result<_>>()?;

    let (mut before, mut after, mut swap) = (Vec::new(), Vec::new(), Substitution::new());
    for mirror in &mirrors {
        let (fills, copies_back) = mirror.traffic(step, &site, &nest);
        before.extend(fills.then(|| mirror.fill()));
        after.extend(copies_back.then(|| mirror.copy_back()));
        swap.set_buffer(mirror.old, mirror.new.clone());
    }
    let longer = swap.stmt(&lengthen(&site, &nest, &operands, &extents));
    step.replace(
        &nest,
        Stmt::seq(before.into_iter().chain([longer]).chain(after)),
    );
    step.edit_block(scope.node().id, |scope| {
        scope
            .allocs
            .extend(mirrors.iter().map(|mirror| mirror.new.clone()))
    })?;
    step.check_marked_loops(&*step.block(block.id)?)
}

/// A buffer of the block.
#[derive(PartialEq)]
struct Operand<'a> {
    buffer: &'a Buffer,
    indices: Vec<&'a Expr>,
    /// For each index, the position of the axis that it is, unless it is the same for every instance.
    axes: Vec<Option<usize>>,
}

impl<'a> Operand<'a> {
    fn of(region: &'a Region, block: &Block) -> Option<Self> {
        let axis_of = |range: &Range| {
            let axis = block
                .axes
                .iter()
                .position(|axis| range.min.uses_var(&axis.var));
            let is_plain = range.min.is_index() && (axis.is_none() || range.min.as_var().is_some());
            (is_plain && range.extent.as_int() == Some(1)).then_some(axis)
        };
        Some(Self {
            buffer: &region.buffer,
            indices: region.ranges.iter().map(|range| &range.min).collect(),
            axes: region.ranges.iter().map(axis_of).collect::<Option<_>>()?,
        })
    }
}

/// The operands as the block's hints give them. `is_as_declared` checks the hints wherever one matters.
fn operands_of(block: &Block) -> Result<Vec<Operand<'_>>> {
    let mut operands: Vec<Operand> = Vec::new();
    for region in block.reads.iter().chain(&block.writes) {
        let earlier = operands.iter().find(|known| *known.buffer == region.buffer);
        match (Operand::of(region, block), earlier) {
            (Some(operand), None) => operands.push(operand),
            (Some(operand), Some(earlier)) if operand == *earlier => {}
            _ => {
                let name = &region.buffer.name;
                return Err(refuse(
                    format!("it is not an einsum: it indexes `{name}` by more than its axes"),
                    "use `reindex` on that buffer first",
                ));
            }
        }
    }
    Ok(operands)
}

/// Whether each access in the block to an operand, and none to another buffer, is as declared.
fn is_as_declared(block: &Block, operands: &[Operand]) -> bool {
    let is_declared = |buffer: &Buffer, indices: &[Expr]| {
        let operand = operands.iter().find(|operand| operand.buffer == buffer);
        operand.is_some_and(|operand| operand.indices.iter().copied().eq(indices))
    };
    let strays = |expr: &Expr| match expr.as_load() {
        Some(load) => !is_declared(&load.buffer, &load.indices),
        None => matches!(expr.kind(), ExprKind::RawLoad(..) | ExprKind::Call(_)),
    };
    let is_plain = |stmt: &Stmt| match stmt.kind() {
        StmtKind::Store(store) => is_declared(&store.buffer, &store.indices),
        kind => matches!(
            kind,
            StmtKind::Seq(_) | StmtKind::Let(..) | StmtKind::If(..)
        ),
    };
    let mut parts = block.init.iter().chain([&block.body]);
    parts.all(|part| !part.any(|stmt| !is_plain(stmt)) && !part.any_expr(|expr| expr.any(strays)))
}

/// Whether running the block past the end of an axis, on zeros, leaves the real elements alone.
fn may_overrun(block: &Block, operands: &[Operand], axis: &Axis) -> bool {
    let is_along = |indices: &[Expr]| {
        indices
            .iter()
            .any(|index| index.as_var() == Some(&axis.var))
    };
    let is_written = |buffer: &Buffer| {
        let is_store = |stmt: &Stmt| stmt.stores_to(buffer);
        block
            .init
            .iter()
            .chain([&block.body])
            .any(|part| part.any(is_store))
    };
    // Padding is known to be zero only in a buffer that the block does not write.
    let zero_of = |node: &Expr| {
        let load = node.as_load()?;
        (is_along(&load.indices) && !is_written(&load.buffer)).then(|| node.like(0))
    };
    let adds_zero = |store: &Store| {
        let sum = Update::of(store).filter(|update| update.op == Combiner::Sum);
        sum.is_some_and(|sum| {
            // The whole term must fold to a constant: zero times an unknown float may be NaN.
            let term = Analyzer::new().simplify(&sum.term.replace(&mut |node| zero_of(node)));
            crate::ir::evaluate(&term, &|_| None).is_ok_and(|value| value.to_float() == 0.0)
        })
    };
    let harms = |stmt: &Stmt| {
        stmt.as_store()
            .is_some_and(|store| !is_along(&store.indices) && !adds_zero(store))
    };
    // `init` runs at the first step, so a longer reduction does not repeat it. Another axis does.
    let restarts = |init: &Stmt| axis.kind != AxisKind::Reduce && init.any(harms);
    is_as_declared(block, operands)
        && !block
            .init
            .iter()
            .chain([&block.body])
            .any(|part| part.any_expr(|expr| expr.any(|node| node.failing_divisor().is_some())))
        && !block.body.any(harms)
        && !block.init.as_ref().is_some_and(restarts)
}

/// `nest`, with the padded extent for each loop that is just one axis of the block.
fn lengthen(site: &BlockSite, nest: &Site, operands: &[Operand], extents: &[Option<Expr>]) -> Stmt {
    let old = site.node();
    // These hold nothing but the block, so no other statement runs more often when they grow.
    let own_loops: Vec<&Loop> = site
        .ancestors
        .iter()
        .rev()
        .map_while(Stmt::as_loop)
        .collect();
    let (mut block, mut longer) = (old.clone(), Vec::new());
    for (position, (axis, extent)) in old.axes.iter().zip(extents).enumerate() {
        let is_its_loop = |outer: &&&Loop| {
            axis.value.as_var() == Some(&outer.var)
                && outer.range == axis.domain
                && axis.domain.min.as_int() == Some(0)
        };
        let (Some(extent), Some(outer)) = (extent, own_loops.iter().find(is_its_loop)) else {
            continue;
        };
        let mut uses = 0;
        outer
            .body
            .visit_exprs(|expr| uses += usize::from(expr.as_var() == Some(&outer.var)));
        // The one use is the axis. Another, such as an inner bound, would see the new values too.
        if uses > 1 {
            continue;
        }
        longer.push((&outer.var, Range::up_to(extent)));
        if may_overrun(old, operands, axis) {
            block.axes[position].domain = Range::up_to(extent);
        } else {
            block.predicate = conjunction(
                block
                    .predicate
                    .into_iter()
                    .chain([axis.value.lt(&axis.domain.extent)]),
            );
        }
    }
    let around = |body: Stmt, outer: &&Loop| {
        let range = longer
            .iter()
            .find(|(var, _)| **var == outer.var)
            .map_or(&outer.range, |(_, range)| range);
        updated!(Loop {
            range: range.clone(),
            ..outer.with_body(body)
        })
        .into()
    };
    let (outermost, new) = (
        site.at_depth(site.depth() - own_loops.len()),
        own_loops.iter().fold(block.into(), around),
    );
    nest.stmt
        .replace(&mut |stmt| stmt.same(&outermost.stmt).then(|| new.clone()))
}

/// A padded buffer that stands in for an operand throughout the block's nest.
struct Mirror<'a> {
    old: &'a Buffer,
    new: Buffer,
    /// The extents of the part of `old` that it holds.
    held: Vec<Expr>,
}

impl<'a> Mirror<'a> {
    fn new(
        step: &Step,
        site: &BlockSite,
        nest: &Site,
        operand: &Operand<'a>,
        extents: &[Option<Expr>],
    ) -> Result<Self> {
        let (old, block) = (operand.buffer, site.node());
        check_only_indexed(&step.func, old)?;
        let analyzer = Analyzer::for_func(&step.func);
        let is_known = |var: &Var| {
            step.func.sizes.contains(var) || step.func.params.contains(&Param::Scalar(var.clone()))
        };
        let dims = || operand.axes.iter().zip(&old.shape);
        let domain = |(axis, size): (&Option<usize>, &Expr)| {
            axis.map_or_else(
                || Range::up_to(size),
                |axis| block.axes[axis].domain.clone(),
            )
        };
        let held: Vec<Expr> = dims().map(|dim| domain(dim).extent).collect();
        // The mirror takes the same indices, is allocated outside the nest, and is copied without
        // guards. So what it holds must start at 0, have extents that are known there, and lie within
        // `old`.
        let fits = dims()
            .map(domain)
            .zip(&old.shape)
            .all(|(Range { min, extent }, size)| {
                min.as_int() == Some(0)
                    && (extent.is_index() && extent.free_vars().iter().all(is_known))
                    && (extent == *size || analyzer.can_prove_le(&min, &extent))
                    && analyzer.can_prove_le(&extent, size)
            });
        let is_whole = held
            .iter()
            .zip(&old.shape)
            .all(|(held, size)| analyzer.can_prove_equal(held, size));
        // A mirror of only a part will do if nothing in the nest can reach outside that part.
        let is_ours = || {
            let others = nest
                .stmt
                .replace(&mut |stmt| stmt.same(&site.stmt).then(Stmt::empty));
            !others.uses_buffer(old)
                && operands_of(block).is_ok_and(|operands| is_as_declared(block, &operands))
                && check_within_domain(&step.func, site).is_ok()
        };
        let is_inside = allocation_of(&step.func, old)
            .is_some_and(|allocation| nest.is(&allocation) || nest.encloses(&allocation));
        if !fits || is_inside || !is_whole && !is_ours() {
            return Err(refuse(
                format!(
                    "the axes do not span all that its nest uses of `{}`",
                    old.name
                ),
                "use `reindex` on that buffer first",
            ));
        }
        let shape = operand.axes.iter().zip(&held).map(|(&axis, held)| {
            axis.and_then(|axis| extents[axis].clone())
                .unwrap_or(held.clone())
        });
        let shape = shape.collect();
        let new = old.without_zeros().with(|info| {
            (info.name, info.shape) = (format!("{}_pad", old.name), shape);
            (info.strides, info.offset) = (Vec::new(), None);
        });
        Ok(Self { old, new, held })
    }

    /// Whether it must be filled before the nest, and whether it must be copied back after it.
    fn traffic(&self, step: &Step, site: &BlockSite, nest: &Site) -> (bool, bool) {
        let block = site.node();
        let is_store = |stmt: &Stmt| stmt.stores_to(self.old);
        let outside = step
            .func
            .body
            .replace(&mut |stmt| stmt.same(&nest.stmt).then(Stmt::empty));
        let is_temporary = allocation_of(&step.func, self.old).is_some();
        let is_repeated = nest
            .ancestors
            .iter()
            .any(|outer| matches!(outer.kind(), StmtKind::For(_) | StmtKind::While(..)));
        // What other blocks of the nest write may stay behind if nothing can read it afterwards.
        let copies_back = site.stmt.any(is_store)
            || nest.stmt.any(is_store)
                && (!is_temporary || is_repeated || outside.uses_buffer(self.old));
        // The copy back reads every real element, so unless the nest writes them all, the rest need
        // their old values.
        let is_overwritten = || {
            let copy = self.copy_back();
            let (old, new) = (self.old, &self.new);
            let trial = Stmt::seq([
                Substitution::new()
                    .set_buffer(old, new.clone())
                    .stmt(&nest.stmt),
                copy,
            ]);
            Accesses::under(&trial, &nest.analyzer(&step.func))
                .check_written_before_read(new, Part::All)
                .is_ok()
        };
        let reads_it = block.reads.iter().any(|region| region.buffer == *self.old);
        // An input is filled even if the nest computes it, since only the fill writes the zeros.
        (reads_it || !is_overwritten(), copies_back)
    }

    fn copy(&self, shape: &[Expr], body: impl FnOnce(&[Expr]) -> Stmt) -> Stmt {
        let loops = shape
            .iter()
            .enumerate()
            .map(|(dim, size)| (index_var(format!("i{dim}"), size), Range::up_to(size)));
        let loops: Vec<_> = loops.collect();
        let axes = axes_over(&loops, |dim, _| format!("v{dim}"));
        let block = Block::new(&self.new.name, body(&axis_exprs(&axes)));
        nest(
            &loops,
            with_inferred_regions(updated!(Block { axes, ..block })).into(),
        )
    }

    fn fill(&self) -> Stmt {
        self.copy(&self.new.shape, |indices| {
            let dims = indices.iter().zip(&self.held).zip(&self.new.shape);
            let is_real = Expr::all(
                dims.filter(|((_, held), size)| held != size)
                    .map(|((index, held), _)| index.lt(held)),
            );
            let value = self.old.load(indices);
            self.new.store(
                indices,
                Expr::if_else(is_real, value.clone(), value.like(0)),
            )
        })
    }

    fn copy_back(&self) -> Stmt {
        self.copy(&self.held, |indices| {
            self.old.store(indices, self.new.load(indices))
        })
    }
}
