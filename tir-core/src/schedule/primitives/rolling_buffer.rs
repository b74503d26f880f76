//! Keeping the overlap between the tiles of a producer, instead of computing it again.
//!
//! ```text
//! tile t needs b[4 * t..4 * t + 6]   =>   it computes the last 4, or all 6 if t == 0, into b[i % 6]
//! ```
//!
//! What a tile skips, the one before it has computed, with the same value. A tile's readers need that
//! tile alone, and its elements differ modulo its extent, so a store overwrites only what is no longer
//! needed along that dimension.

use super::prelude::*;
use super::relayout::{axis_exprs, check_only_indexed, relayout};
use crate::ext::*;

primitive! {
    /// Has a block that is computed in overlapping tiles of its consumer skip what the previous tile
    /// left, in the buffer that it writes at `write_buffer_index`. Along the outermost overlapping
    /// dimension the buffer shrinks to one tile, and is indexed modulo that.
    ///
    /// The buffer must be a temporary that only this block writes, and all of its accesses must be
    /// in the loops over the tiles, which must be serial. Use `compute_at` first.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 10>, y: &mut Buffer<f32, 8>) {
    ///         let t = compute([10], |i| x[i] * 2.0);
    ///         y.compute(|i| (0..3).map(|k| t[i + k]).sum());
    ///     }",
    /// )?);
    /// let [i, _] = s.get_loops("y")?;
    /// s.compute_at("t", i)?;
    /// s.rolling_buffer("t", 0)?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 10>, y: &mut Buffer<f32, 8>) {
    ///         let mut t = alloc::<f32>([3]);
    ///         for i in 0..8 {
    ///             for ax0 in 0..3 {
    ///                 't: {
    ///                     let v_i = opaque(10, i + ax0);
    ///                     guard(i < 1 || 2 <= ax0);
    ///                     t[v_i.mod_floor(3)] = x[v_i] * 2.0;
    ///                 }
    ///             }
    ///             for k in 0..3 {
    ///                 'y: {
    ///                     let (v_i, v_k) = (opaque(8, i), reduce(3, k));
    ///                     init(|| y[v_i] = 0.0);
    ///                     y[v_i] += t[(v_i + v_k).mod_floor(3)];
    ///                 }
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn rolling_buffer(block: impl IntoBlock => input(Target), write_buffer_index: usize => attr(Plain));
    static ROLLING_BUFFER = ("RollingBuffer", rolling_buffer).attempt("roll what {} writes");
}

/// A dimension along which the tile `var` is `stride * var..stride * var + extent`.
struct Overlap {
    dim: usize,
    var: Var,
    stride: i64,
    extent: i64,
}

fn rolling_buffer(step: &mut Step, site: BlockSite, index: usize) -> Result<()> {
    let (block, old) = (site.node(), &site.region(BufferIndex::Write(index))?.buffer);
    if !allocation_of(&step.func, old).is_some_and(|allocation| {
        allocation.stmt.as_block().is_some() && allocation.encloses(&site)
    }) {
        return Err(refuse(
            format!("`{}` is an output or a view, not a temporary", old.name),
            "choose a block that feeds another",
        ));
    }
    check_only_indexed(&step.func, old)?;
    let accesses = step.accesses();
    let holds_all = |outer: &LoopSite| {
        let mut uses = accesses.iter().filter(|access| access.buffer == *old);
        uses.clone().any(|access| !is_in(access, block.id))
            && uses.all(|access| access.loops.iter().any(|(var, _)| *var == outer.node().var))
    };
    let tiles: Vec<LoopSite> = site.loops().into_iter().take_while(holds_all).collect();
    let Some(innermost) = tiles.last() else {
        return Err(refuse(
            format!("no loop holds both it and the readers of `{}`", old.name),
            "use `compute_at` first",
        ));
    };
    let (indices, inner) = (
        written_indices(block, old)?,
        &site.loop_ranges()[tiles.len()..],
    );
    let analyzer = innermost.child(&innermost.node().body).analyzer(&step.func);
    let window: Option<Vec<Range>> = indices
        .iter()
        .map(|index| analyzer.range_of(&analyzer.bounds_over(index, inner)))
        .collect();
    let window = window.unwrap_or_default();
    let overlaps = overlaps_of(&window, &tiles)?;
    check_tiles_are_whole(&site, old, &tiles, &window, &analyzer)?;
    check_values_are_final(
        &accesses,
        block,
        old,
        &innermost.node().var,
        &overlaps[0].var,
    )?;

    let mut skips: Vec<&Overlap> = overlaps.iter().collect();
    skips.sort_by_key(|overlap| overlap.dim);
    let is_new = skips.into_iter().map(
        |Overlap {
             dim,
             var,
             stride,
             extent,
         }| {
            let within =
                Analyzer::new().simplify_index(&indices[*dim].substitute(var, var.expr().like(0)));
            var.expr().lt(1).or(within.like(extent - stride).le(within))
        },
    );
    let predicate = conjunction(block.predicate.iter().cloned().chain(is_new));
    step.edit_block(block.id, |block| block.predicate = predicate)?;
    let Overlap { dim, extent, .. } = overlaps[0];
    let new = old
        .with(|info| (info.shape[dim], info.strides) = (old.shape[dim].like(extent), Vec::new()));
    let params: Vec<Var> = old.shape.iter().map(|size| index_var("i", size)).collect();
    let mut map = IndexMap::new(params.clone(), params.iter().map(Var::expr).collect());
    map.results[dim] = map.results[dim].mod_floor(extent);
    step.func = relayout(&step.func, old, &new, &map)?;
    let scope = step.block(site.enclosing()?.node().id)?;
    step.replace(
        &scope,
        scope.stmt.map_children(|body| make_opaque(body, dim)),
    );
    step.check_marked_loops(&*step.block(block.id)?)
}

/// The element of `buffer` that an instance writes, in terms of the loops.
fn written_indices(block: &Block, buffer: &Buffer) -> Result<Vec<Expr>> {
    let mut stores = Vec::new();
    block.init.iter().chain([&block.body]).for_each(|part| {
        stores.extend(
            part.as_slice()
                .iter()
                .filter(|stmt| !matches!(stmt.kind(), StmtKind::Let(..))),
        )
    });
    let axes = axis_exprs(&block.axes);
    let indices = stores
        .first()
        .and_then(|stmt| stmt.as_store())
        .map(|store| &store.indices);
    let is_alike = |stmt: &&Stmt| {
        stmt.as_store()
            .is_some_and(|store| store.buffer == *buffer && Some(&store.indices) == indices)
    };
    let Some(indices) = indices.filter(|indices| {
        stores.iter().all(is_alike) && indices.iter().all(|index| axes.contains(index))
    }) else {
        return Err(refuse(
            format!(
                "it does more than write the element of `{}` at its axes",
                buffer.name
            ),
            "use `reindex` first",
        ));
    };
    let mut values: Substitution = block
        .axes
        .iter()
        .map(|axis| (axis.var.clone(), axis.value.clone()))
        .collect();
    Ok(values.exprs(indices))
}

/// The dimensions in which one tile overlaps the next, by their loops, outermost first.
fn overlaps_of(window: &[Range], tiles: &[LoopSite]) -> Result<Vec<Overlap>> {
    let overlap_along = |tile: &LoopSite| {
        let Loop { var, range, .. } = tile.node();
        let moved = window
            .iter()
            .enumerate()
            .filter(|(_, range)| range.min.uses_var(var) || range.extent.uses_var(var));
        let [(dim, window)] = moved.collect::<Vec<_>>()[..] else {
            return None;
        };
        let (stride, start) = Analyzer::new().stride_of(&window.min, var)?;
        let (stride, extent) = (stride.as_int()?, window.extent.as_int()?);
        let is_regular = start.as_int() == Some(0)
            && range.min.as_int() == Some(0)
            && (1..extent).contains(&stride);
        is_regular.then(|| Overlap {
            dim,
            var: var.clone(),
            stride,
            extent,
        })
    };
    let overlaps: Vec<Overlap> = tiles.iter().filter_map(overlap_along).collect();
    if overlaps.is_empty() {
        return Err(refuse(
            "its tiles do not overlap in equal steps along any dimension",
            "leave it as it is: nothing is computed twice",
        ));
    }
    Ok(overlaps)
}

/// Checks that every tile is computed, each with all of its `window` that lies within the buffer.
/// Then what a tile skips is surely there from the one before.
fn check_tiles_are_whole(
    site: &BlockSite,
    buffer: &Buffer,
    tiles: &[LoopSite],
    window: &[Range],
    analyzer: &Analyzer,
) -> Result<()> {
    let block = site.node();
    let is_fixed = |bound: &Expr| {
        bound.is_index()
            && !site
                .loop_ranges()
                .iter()
                .any(|(var, _)| bound.uses_var(var))
    };
    let is_regular = |stmt: &Stmt| match stmt.kind() {
        StmtKind::For(outer) => is_fixed(&outer.range.min) && is_fixed(&outer.range.extent),
        kind => matches!(kind, StmtKind::Seq(_)),
    };
    let is_reducing = |var: &Var| block.reduce_axes().any(|axis| axis.value.uses_var(var));
    let mut inner = site.loop_ranges().split_off(tiles.len());
    inner.retain(|(var, _)| !is_reducing(var));
    let mut guards = block
        .predicate
        .as_ref()
        .map_or_else(Vec::new, Expr::conjuncts);
    guards.retain(|guard| !guard.free_vars().iter().any(is_reducing));
    let clipped = window
        .iter()
        .zip(&buffer.shape)
        .map(|(range, size)| Range::new(&range.min, range.extent.min(size - &range.min)));
    let is_whole = site.ancestors[tiles[0].depth()..].iter().all(is_regular)
        && !tiles.iter().any(|tile| is_reducing(&tile.node().var))
        && analyzer.is_onto(
            &written_indices(block, buffer)?,
            &inner,
            &guards,
            &clipped.collect::<Vec<_>>(),
        );
    if !is_whole {
        return Err(refuse(
            "it cannot be proved to compute the whole of every tile",
            "roll the buffer right after `compute_at`",
        ));
    }
    Ok(())
}

/// Checks that each tile's readers need that tile alone, and that an element comes out the same in
/// whichever tile of the loop `rolled` computes it.
fn check_values_are_final(
    accesses: &Accesses,
    block: &Block,
    buffer: &Buffer,
    innermost: &Var,
    rolled: &Var,
) -> Result<()> {
    let help = "roll a buffer that one block computes, from inputs that stay the same";
    accesses.check_recomputable(block.id).or_help(help)?;
    if !accesses.is_private(buffer, innermost) {
        return Err(refuse(
            format!(
                "a tile may read elements of `{}` that it does not compute",
                buffer.name
            ),
            help,
        ));
    }
    let is_written_inside = |input: &Buffer| {
        input != buffer
            && accesses
                .inside(rolled)
                .any(|access| access.is_write && access.buffer == *input)
    };
    let mut inputs = buffers_of(accesses, block, false)
        .into_iter()
        .filter(is_written_inside);
    inputs
        .try_for_each(|input| accesses.check_reads_final(block.id, &input))
        .or_help(help)
}

/// Withdraws the claim that the axis at the rolled position is spatial. TVM does so in every block
/// of the scope, and its later instructions count on it.
fn make_opaque(stmt: &Stmt, position: usize) -> Stmt {
    let stmt = stmt.map_children(|child| make_opaque(child, position));
    match stmt.as_block() {
        Some(block)
            if block
                .axes
                .get(position)
                .is_some_and(|axis| axis.kind == AxisKind::Spatial) =>
        {
            block
                .with(|block| block.axes[position].kind = AxisKind::Opaque)
                .into()
        }
        _ => stmt,
    }
}
