//! Changing where the elements of a buffer lie.
//!
//! The map has an inverse, so distinct elements stay distinct (`relayout.rs`). No old access reaches a
//! gap, so the gaps may be written at any time.

use super::prelude::*;
use super::relayout::{
    axes_over, axis_exprs, check_only_indexed, relayout, substitute_and_simplify, typed_map,
};
use super::specialize::check_not_called;
use crate::ext::*;
use crate::updated;

primitive! {
    /// Stores each element of one of the block's buffers where `index_map` sends it, throughout the
    /// function. No loop changes.
    ///
    /// The map must be one-to-one, and fill the new shape: if it leaves gaps, use
    /// [`transform_layout_with`](Self::transform_layout_with). The buffer must have no view or
    /// handle. On a parameter this changes the signature.
    ///
    /// ```
    /// # use tir_core::{index_map, ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 6, 8>, y: &mut Buffer<f32, 6, 8>) {
    ///         let t = compute([6, 8], |i, j| x[[i, j]] * 2.0);
    ///         y.compute(|i, j| t[[i, j]] + 1.0);
    ///     }",
    /// )?);
    /// let panels = index_map!(|i, j| [j.div_floor(4), i, j.mod_floor(4)]);
    /// s.transform_layout("t", BufferIndex::Write(0), panels)?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 6, 8>, y: &mut Buffer<f32, 6, 8>) {
    ///         let mut t = alloc::<f32>([2, 6, 4]);
    ///         for (i, j) in grid(6, 8) {
    ///             't: {
    ///                 let (v_i, v_j) = (spatial(6, i), spatial(8, j));
    ///                 t[[v_j.div_floor(4), v_i, v_j.mod_floor(4)]] = x[[v_i, v_j]] * 2.0;
    ///             }
    ///         }
    ///         for (i, j) in grid(6, 8) {
    ///             'y: {
    ///                 let (v_i, v_j) = (spatial(6, i), spatial(8, j));
    ///                 y[[v_i, v_j]] = t[[v_j.div_floor(4), v_i, v_j.mod_floor(4)]] + 1.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn transform_layout(
        block: impl IntoBlock => input(Target),
        buffer: BufferIndex => attr(Buffer),
        index_map: IndexMap => input(Map),
    );
    /// [`transform_layout`](Self::transform_layout), with the gaps set to `pad_value`.
    ///
    /// If one block computes the whole buffer, in loops that are its indices, those loops are
    /// replaced by loops over the new shape. Otherwise a block `buffer_NAME_padding` fills the gaps
    /// after the last write. With `assume_injective_transform` and no value they are left unwritten;
    /// the map is still proved one-to-one.
    ///
    /// ```
    /// # use tir_core::{index_map, ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// let rows = index_map!(|i| [i.div_floor(4), i.mod_floor(4)]);
    /// s.transform_layout_with("t", BufferIndex::Write(0), rows, 0.0, false)?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let mut t = alloc::<f32>([(N - 1).div_floor(4) + 1, 4]);
    ///         for (axis0, axis1) in grid((N - 1).div_floor(4) + 1, 4) {
    ///             't: {
    ///                 let (v_axis0, v_axis1) = (spatial((N - 1).div_floor(4) + 1, axis0), spatial(4, axis1));
    ///                 t[[v_axis0, v_axis1]] = if N <= v_axis0 * 4 + v_axis1 { 0.0 } else { x[v_axis0 * 4 + v_axis1] * 2.0 };
    ///             }
    ///         }
    ///         for i in 0..N {
    ///             'y: {
    ///                 let v_i = spatial(N, i);
    ///                 y[v_i] = t[[v_i.div_floor(4), v_i.mod_floor(4)]] + 1.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn transform_layout_with(
        ..,
        pad_value: impl IntoPadValue = None::<f64> => attr(PadValue),
        assume_injective_transform: bool = false => attr(Flag),
    );
    static TRANSFORM_LAYOUT = ("TransformLayout", transform_layout).attempt("change the layout of a buffer of {}");
}

fn transform_layout(
    step: &mut Step,
    block: BlockSite,
    index: BufferIndex,
    map: IndexMap,
    pad_value: Option<IndexMap>,
    allows_gaps: bool,
) -> Result<()> {
    let old = &block.region(index)?.buffer;
    check_only_indexed(&step.func, old)?;
    let allocation = allocation_of(&step.func, old);
    let analyzer = allocation.as_ref().map_or_else(
        || Analyzer::for_func(&step.func),
        |site| site.analyzer(&step.func),
    );
    let map = typed_map(&map, &old.shape, &analyzer)?;
    let shape = map
        .map_shape(&old.shape, &analyzer)
        .or_help("add an offset to it")?;
    // That is the shape if the buffer has elements. If it has none, a size may come out negative.
    let natural = |size: Expr| {
        if analyzer.can_prove_le(&0.into(), &size) {
            size
        } else {
            size.max(0)
        }
    };
    let shape: Vec<Expr> = shape.into_iter().map(natural).collect();
    let (inverse, is_gap) = map
        .inverse(&old.full_region().ranges, &analyzer)
        .or_help("keep every index, or both its quotient and its remainder")?;
    let starts = map.map_ranges(&old.full_region().ranges, &analyzer)?;
    let before_start = inverse
        .params
        .iter()
        .zip(starts)
        .filter(|(_, range)| range.min.as_int() != Some(0));
    let is_gap = before_start
        .map(|(index, range)| index.expr().lt(range.min))
        .chain(is_gap.map(|is_gap| by_digits(&is_gap, &inverse.params, &shape)))
        .reduce(|a, b| a.or(b));
    let pad_value = pad_value
        .map(|value| padding_of(&value, &inverse.params, old.elem))
        .transpose()?;
    if let Some(value) = &pad_value {
        // TVM stores it as a function of the new indices, under these names.
        let numbered = inverse.params.iter().enumerate();
        let params: Vec<Var> = numbered
            .map(|(dim, var)| var.renamed(format!("indices_{dim}")))
            .collect();
        let at: Vec<Expr> = params.iter().map(Var::expr).collect();
        let results = IndexMap::new(inverse.params.clone(), vec![value.clone()]).apply(&at);
        step.record("pad_value", IndexMap::new(params, results));
    } else if is_gap.is_some() && !allows_gaps {
        let shape: Vec<_> = shape.iter().map(Expr::to_string).collect();
        return Err(refuse(
            format!(
                "`{}` would have gaps in its new shape [{}]",
                old.name,
                shape.join(", ")
            ),
            "give `transform_layout_with` a `pad_value`",
        ));
    }
    if map
        .results
        .iter()
        .map(Expr::as_var)
        .eq(map.params.iter().map(Some))
    {
        return Ok(());
    }
    if allocation.is_none() {
        check_not_called(step)?;
    }
    let new = old.with(|info| (info.shape, info.strides) = (shape, Vec::new()));
    let is_store = |stmt: &Stmt| stmt.stores_to(old);
    let stores = Site::root(&step.func).outermost(is_store);
    let padding = is_gap.zip(pad_value).map(|(is_gap, value)| Padding {
        buffer: &new,
        inverse,
        is_gap,
        value,
    });
    let producer = padding
        .as_ref()
        .and_then(|_| whole_producer(step, old, &stores));
    step.func = relayout(&step.func, old, &new, &map)?;
    match (padding, producer) {
        (None, _) => Ok(()),
        (Some(padding), Some((producer, axes))) => padding.compute_with(step, producer, &axes),
        (Some(padding), None) => padding.add_block(step),
    }
}

/// The value of the gap at `indices`.
fn padding_of(value: &IndexMap, indices: &[Var], elem: Scalar) -> Result<Expr> {
    let indices: Vec<Expr> = indices.iter().map(Var::expr).collect();
    let fits = value.params.is_empty() || value.params.len() == indices.len();
    let ([value], true) = (&value.apply(&indices)[..], fits) else {
        return Err(refuse(
            "`pad_value` is not one value for each new index",
            "pass a number",
        ));
    };
    ensure!(
        is_movable(value),
        Schedule,
        "`pad_value` may divide by zero"
    );
    Ok(match value.as_number() {
        Some(_) if value.scalar() == elem => value.clone(),
        Some(number) if elem.is_float() => Expr::float(number.to_float(), elem),
        Some(number) if !matches!(elem, Scalar::Param(..)) => {
            let converted = number.cast(elem);
            ensure!(
                converted.to_float() == number.to_float(),
                Schedule,
                "`pad_value` is {value}, which `{elem}` cannot hold"
            );
            converted.into()
        }
        _ => value.cast(elem),
    })
}

/// The block that does nothing but compute all of `buffer`, in a serial nest of its own whose outer
/// loops are the indices, with the axes that stand for those.
fn whole_producer(step: &Step, buffer: &Buffer, stores: &[Site]) -> Option<(BlockId, Vec<Var>)> {
    let site = stores.first()?.scope()?;
    let (block, indices) = (site.node(), &stores[0].stmt.as_store()?.indices);
    let parts: Vec<&Stmt> = block.init.iter().chain([&block.body]).collect();
    let is_alike = |part: &&Stmt| {
        part.as_store()
            .is_some_and(|store| store.buffer == *buffer && store.indices == *indices)
    };
    let axes: Vec<&Axis> = indices
        .iter()
        .map(|index| {
            block
                .axes
                .iter()
                .find(|axis| index.as_var() == Some(&axis.var))
        })
        .collect::<Option<_>>()?;
    let loops = site.loops();
    let first = loops.iter().position(|outer| {
        Some(&outer.node().var) == axes.first().and_then(|axis| axis.value.as_var())
    })?;
    let (own, inner) = loops[first..].split_at_checked(axes.len())?;
    let is_its_index = |((outer, axis), size): ((&LoopSite, &&Axis), &Expr)| {
        let Loop {
            var, range, kind, ..
        } = outer.node();
        let mut others = block.axes.iter().filter(|other| other.var != axis.var);
        (axis.value.as_var(), axis.kind, *kind) == (Some(var), AxisKind::Spatial, LoopKind::Serial)
            && *range == Range::up_to(size)
            && !others.any(|other| other.value.uses_var(var))
            && !inner.iter().any(|inner| {
                inner.node().range.min.uses_var(var) || inner.node().range.extent.uses_var(var)
            })
            && !block.predicate.iter().any(|guard| guard.uses_var(var))
            && !parts.iter().any(|part| part.uses_var(var))
    };
    let is_plain = parts.len() == stores.len()
        && parts.iter().all(is_alike)
        && (block.allocs.is_empty() && block.matches.is_empty())
        && site.depth() - own[0].depth() == own.len() + inner.len()
        && own.iter().zip(&axes).zip(&buffer.shape).all(is_its_index);
    // The elements will be computed in another order.
    let accesses = is_plain.then(|| step.accesses())?;
    own.iter()
        .try_for_each(|outer| accesses.check_race_free(&outer.node().var))
        .ok()?;
    Some((block.id, axes.iter().map(|axis| axis.var.clone()).collect()))
}

/// The gaps of a new layout. Its expressions are in terms of the parameters of `inverse`.
struct Padding<'a> {
    buffer: &'a Buffer,
    inverse: IndexMap,
    is_gap: Expr,
    value: Expr,
}

impl Padding<'_> {
    fn loops(&self) -> Vec<(Var, Range)> {
        self.inverse
            .params
            .iter()
            .cloned()
            .zip(self.buffer.full_region().ranges)
            .collect()
    }

    /// Axes over the new shape, and what puts them in the place of the loops.
    fn axes(&self) -> (Vec<Axis>, Substitution) {
        let axes = axes_over(&self.loops(), |_, var| format!("v_{var}"));
        let on_axes = self
            .inverse
            .params
            .iter()
            .cloned()
            .zip(axis_exprs(&axes))
            .collect();
        (axes, on_axes)
    }

    /// Has the buffer's producer run over the new shape, and write the gaps as it goes.
    fn compute_with(&self, step: &mut Step, producer: BlockId, old_axes: &[Var]) -> Result<()> {
        let site = step.block(producer)?;
        let (axes, mut on_axes) = self.axes();
        let (indices, is_gap, value) = (
            axis_exprs(&axes),
            on_axes.expr(&self.is_gap),
            on_axes.expr(&self.value),
        );
        let mut old_values: Substitution = old_axes
            .iter()
            .cloned()
            .zip(on_axes.exprs(&self.inverse.results))
            .collect();
        let domains: Vec<_> = axes.iter().map(|axis| axis.counter()).collect();
        let analyzer = Analyzer::for_func(&step.func).with_ranges(&domains);
        let mut padded = |part: &Stmt| match substitute_and_simplify(
            part,
            &mut old_values,
            &analyzer,
        )
        .as_store()
        {
            Some(store) => {
                let value = Expr::if_else(is_gap.clone(), value.clone(), store.value.clone());
                updated!(Store {
                    indices: indices.clone(),
                    value,
                    ..store.clone()
                })
                .into()
            }
            None => part.clone(),
        };
        let block = site.node().with(|block| {
            (block.init, block.body) = (block.init.as_ref().map(&mut padded), padded(&block.body));
            block.axes.retain(|axis| !old_axes.contains(&axis.var));
            block.axes.splice(..0, axes);
        });
        let is_replaced = |outer: &LoopSite| {
            let mut replaced = site
                .node()
                .axes
                .iter()
                .filter(|axis| old_axes.contains(&axis.var));
            replaced.any(|axis| axis.value.as_var() == Some(&outer.node().var))
        };
        let loops = site.loops();
        let first = loops.iter().position(is_replaced).unwrap_or(0);
        let inner = loops[first + old_axes.len()..].iter();
        let body = inner.rfold(with_inferred_regions(block).into(), |body, inner| {
            inner.node().with_body(body).into()
        });
        step.replace(&loops[first], nest(&self.loops(), body));
        Ok(())
    }

    /// Fills the gaps after the last write, or states what they hold if nothing writes.
    fn add_block(&self, step: &mut Step) -> Result<()> {
        let (axes, mut on_axes) = self.axes();
        let (indices, value) = (axis_exprs(&axes), on_axes.expr(&self.value));
        let is_store = |stmt: &Stmt| stmt.stores_to(self.buffer);
        let Some(last) = Site::root(&step.func).outermost(is_store).pop() else {
            if allocation_of(&step.func, self.buffer).is_none() {
                let holds =
                    (!on_axes.expr(&self.is_gap)).or(self.buffer.load(indices).equals(value));
                let body =
                    StmtKind::Eval(Expr::builtin(Builtin::Assume, [holds], Scalar::Bool)).into();
                let block = updated!(Block {
                    axes,
                    ..Block::new(format!("buffer_{}_assumptions", self.buffer.name), body)
                });
                let root = Site::root(&step.func);
                let body = root.child(step.func.root().map_or(&root.stmt, |root| &root.body));
                let position = step.func.preconditions().count();
                step.insert(
                    &body,
                    position,
                    nest(&self.loops(), with_inferred_regions(block).into()),
                );
            }
            return Ok(());
        };
        let block = with_inferred_regions(updated!(Block {
            axes,
            predicate: Some(self.is_gap.clone()),
            ..Block::new(
                format!("buffer_{}_padding", self.buffer.name),
                self.buffer.store(indices, value),
            )
        }));
        let (id, anchor) = (block.id, self.statement_around(step, &last));
        step.replace(
            &anchor,
            Stmt::seq([anchor.stmt.clone(), nest(&self.loops(), block.into())]),
        );
        step.check_marked_loops(&*step.block(id)?)
    }

    /// The statement around `store` that the filling follows: the outermost loop that moves the
    /// store, or else the outermost statement within the buffer's scope.
    fn statement_around(&self, step: &Step, store: &Site) -> Site {
        let allocation = allocation_of(&step.func, self.buffer);
        let scope = allocation
            .as_ref()
            .map_or(0, |site| site.common_ancestor(store).depth());
        let is_sequence = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Seq(_));
        let inside = store
            .path()
            .enumerate()
            .skip(scope + 1)
            .filter(|(_, stmt)| !is_sequence(stmt));
        let accesses = step.accesses();
        let write = accesses
            .iter()
            .filter(|access| access.is_write && access.buffer == *self.buffer)
            .last();
        // Loops that only repeat the computation of a temporary may repeat the filling too.
        let only_repeats = |stmt: &Stmt| {
            let is_moved_by = |var| {
                write.is_some_and(|write| write.region.iter().any(|range| range.min.uses_var(var)))
            };
            allocation.is_some() && stmt.as_loop().is_some_and(|outer| !is_moved_by(&outer.var))
        };
        let depth = inside
            .clone()
            .find(|(_, stmt)| !only_repeats(stmt))
            .map_or(store.depth(), |(depth, _)| depth);
        store.at_depth(depth)
    }
}

/// Writes `8 <= i * 7 + j` as `i == 1 && 1 <= j`, as TVM does, where the gaps are all in the last tile.
fn by_digits(is_gap: &Expr, indices: &[Var], shape: &[Expr]) -> Expr {
    let size =
        |index: &Expr| shape[indices.iter().position(|var| index.as_var() == Some(var))?].as_int();
    let operands = |expr: &Expr, wanted: BinaryOp| match expr.kind() {
        ExprKind::Binary(op, a, b) if *op == wanted => Some((a.clone(), b.clone())),
        _ => None,
    };
    is_gap.replace(&mut |condition| {
        if let Some((index, zero)) = operands(condition, BinaryOp::Ne) {
            return (size(&index).is_some() && zero.as_int() == Some(0))
                .then(|| index.like(1).le(&index));
        }
        let (first_gap, position) = operands(condition, BinaryOp::Le)?;
        let (start, within) = operands(&position, BinaryOp::Add)?;
        let (tile, width) = operands(&start, BinaryOp::Mul)?;
        let (first_gap, width) = (
            first_gap.as_int()?,
            width.as_int().filter(|&width| width > 0)?,
        );
        let (last_tile, filled) = (first_gap.div_euclid(width), first_gap.rem_euclid(width));
        let is_past = if filled == width - 1 {
            within.equals(filled)
        } else {
            within.like(filled).le(&within)
        };
        (size(&tile)? == last_tile + 1 && size(&within)? == width)
            .then(|| tile.equals(last_tile).and(is_past))
    })
}
